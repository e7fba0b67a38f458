//! What a row cannot say: its findings, its table's detail, and the cells that did not fit.

use jiff::Timestamp;
use unicode_width::UnicodeWidthStr;

use crate::engine::{CellValue, Row, StoreView, StyledText, TableData, Tone};

/// Findings come first, as a small pane shows only the top.
pub fn news(store: &StoreView, data: &TableData, row: &Row) -> StyledText {
    let mut styled = StyledText::default();
    for finding in &row.findings {
        let tone = finding.severity.tone();
        styled
            .line(tone, format!("{}{}", tone.sign(), finding.rule))
            .line(Tone::Plain, format!("  {}", finding.message));
    }
    styled.append(&row.notes);
    let detail = data.table.detail.map(|detail| detail(store, row)).unwrap_or_default();
    if !styled.0.is_empty() && detail.0.first().is_some_and(|line| line.tone == Tone::Heading) {
        styled.line(Tone::Plain, "");
    }
    styled.append(&detail);
    for finding in itertools::Itertools::unique_by(row.findings.iter(), |it| it.rule) {
        styled.line(Tone::Plain, format!("Next: {}", finding.remedy));
    }
    styled
}

/// The cells that are not whole on a screen with these column widths, by name.
pub fn add_cells(styled: &mut StyledText, data: &TableData, row: &Row, widths: &[Option<usize>]) {
    let (now, width) = (Timestamp::now(), data.columns.iter().map(|title| title.len()).max().unwrap_or(0));
    let mut is_first = !styled.0.is_empty();
    for (at, (title, cell)) in data.columns.iter().zip(&row.cells).enumerate() {
        let text = cell.text(now);
        let is_shown = widths
            .get(at)
            .copied()
            .flatten()
            .is_some_and(|room| text.width() <= room || matches!(cell.value, CellValue::Bar(_)));
        if is_shown || text == "-" || styled.0.iter().any(|line| line.text().trim() == text) {
            continue;
        }
        if std::mem::take(&mut is_first) {
            styled.line(Tone::Plain, "");
        }
        styled.line(cell.tone, format!("{:<width$}  {text}", title.to_lowercase()));
    }
}

/// A row in full, with each of its findings' rules explained.
pub fn details(store: &StoreView, data: &TableData, row: &Row) -> StyledText {
    let mut styled = news(store, data, row);
    add_cells(&mut styled, data, row, &[]);
    if !row.source.is_empty() {
        styled.line(Tone::Muted, format!("in {}", row.source));
    }
    for rule in row.findings.iter().filter_map(|finding| store.registry().rule(finding.rule).ok()) {
        styled.heading(Tone::Heading, format!("Why {}", rule.id)).line(Tone::Plain, rule.explanation);
    }
    styled
}
