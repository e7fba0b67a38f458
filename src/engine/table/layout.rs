//! Rows as text, for `get` and the console alike.

use itertools::Itertools;
use jiff::Timestamp;
use unicode_width::UnicodeWidthStr;

use super::Row;
use crate::engine::{StyledText, Tone};
use crate::text::{Str, sanitize};

/// The columns on show. With several sources, each row says which it is from.
#[derive(Clone)]
pub struct Columns {
    pub titles: Vec<Str>,
    with_source: bool,
}

/// How wide a column is. One huge cell overflows it or is cut, and so pads no other row.
pub fn usual_width(cells: impl IntoIterator<Item = usize>) -> usize {
    const NEVER_HUGE: usize = 64;
    const ALWAYS_HUGE: usize = 256;
    let mut widths = cells.into_iter().collect_vec();
    let Some(last) = widths.len().checked_sub(1) else { return 0 };
    let usual = *widths.select_nth_unstable(last * 3 / 4).1;
    widths.into_iter().filter(|width| *width <= (2 * usual).clamp(NEVER_HUGE, ALWAYS_HUGE)).max().unwrap_or(ALWAYS_HUGE)
}

impl Columns {
    pub fn new(columns: &[&str], rows: &[Row], sources: usize) -> Self {
        let with_source = sources > 1 && rows.iter().all(|row| !row.source.is_empty());
        Self {
            titles: columns.iter().copied().chain(with_source.then_some("SOURCE")).map(Str::from).collect(),
            with_source,
        }
    }

    pub fn cells(&self, row: &Row, now: Timestamp) -> Vec<(Str, Tone)> {
        let mut cells = row.cells.iter().map(|cell| (cell.text(now), cell.tone)).collect_vec();
        if let Some((first, _)) = cells.first_mut().filter(|_| row.depth > 0) {
            first.insert_str(0, &format!("{}└ ", "  ".repeat(usize::from(row.depth) - 1)));
        }
        cells.extend(self.with_source.then(|| (sanitize(&row.source).into(), Tone::Muted)));
        cells
    }

    /// Aligned lines, under a line of titles.
    pub fn align(&self, rows: &[Row]) -> StyledText {
        let now = Timestamp::now();
        let titles = self.titles.iter().map(|title| (title.clone(), Tone::Heading)).collect_vec();
        let grid = std::iter::once(titles).chain(rows.iter().map(|row| self.cells(row, now))).collect_vec();
        let widths =
            (0..self.titles.len()).map(|at| usual_width(grid.iter().map(|cells| cells[at].0.width()))).collect_vec();
        let mut page = StyledText::default();
        for cells in &grid {
            let padded = cells
                .iter()
                .zip(&widths)
                .map(|((text, _), width)| format!("{text}{}", " ".repeat(width.saturating_sub(text.width()))));
            let tone = cells.iter().map(|(_, tone)| *tone).min().filter(|tone| *tone != Tone::Good);
            page.line(tone.unwrap_or_default(), padded.collect_vec().join("  ").trim_end());
        }
        page
    }
}
