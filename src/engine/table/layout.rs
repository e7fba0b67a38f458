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
    pub titles: Vec<&'static str>,
    with_source: bool,
}

impl Columns {
    pub fn new(columns: &[&'static str], rows: &[Row], sources: usize) -> Self {
        let with_source = sources > 1 && rows.iter().all(|row| !row.source.is_empty());
        Self { titles: columns.iter().copied().chain(with_source.then_some("SOURCE")).collect(), with_source }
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
        let titles = self.titles.iter().map(|title| (Str::from(*title), Tone::Heading)).collect_vec();
        let grid = std::iter::once(titles).chain(rows.iter().map(|row| self.cells(row, now))).collect_vec();
        let widths = (0..self.titles.len())
            .map(|at| grid.iter().map(|cells| cells[at].0.width()).max().unwrap_or(0))
            .collect_vec();
        let mut page = StyledText::default();
        for cells in &grid {
            let padded = cells
                .iter()
                .zip(&widths)
                .map(|((text, _), width)| format!("{text}{}", " ".repeat(width - text.width())));
            let tone = cells.iter().map(|(_, tone)| *tone).min().filter(|tone| *tone != Tone::Good);
            page.line(tone.unwrap_or_default(), padded.collect_vec().join("  ").trim_end());
        }
        page
    }
}
