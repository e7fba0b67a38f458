//! A row in full.

use jiff::Timestamp;

use crate::engine::{Registry, Row, StyledText, Table, Tone};

/// Findings come first, as a small pane shows only the top. With the registry, each rule is explained too.
pub fn details(table: &Table, row: &Row, registry: Option<&Registry>) -> StyledText {
    let mut styled = StyledText::default();
    for finding in &row.findings {
        let tone = finding.severity.tone();
        styled
            .line(tone, format!("{}{}", tone.sign(), finding.rule))
            .line(Tone::Plain, format!("  {}", finding.message));
    }
    styled.append(&row.notes);
    for finding in &row.findings {
        styled.line(Tone::Plain, format!("Next: {}", finding.remedy));
    }
    if !styled.0.is_empty() {
        styled.line(Tone::Plain, "");
    }
    let (now, width) =
        (Timestamp::now(), table.columns.iter().map(|title| title.len()).max().unwrap_or(0).max("source".len()));
    let is_news = |text: &str| text != "-" && row.findings.iter().all(|finding| finding.message != text);
    for (title, cell) in table.columns.iter().zip(&row.cells).filter(|(_, cell)| is_news(&cell.text(now))) {
        styled.line(cell.tone, format!("{:<width$}  {}", title.to_lowercase(), cell.text(now)));
    }
    if !row.source.is_empty() {
        styled.line(Tone::Plain, format!("{:<width$}  {}", "source", row.source));
    }
    for rule in
        registry.iter().flat_map(|registry| row.findings.iter().filter_map(|finding| registry.rule(finding.rule).ok()))
    {
        styled.heading(Tone::Heading, format!("Why {}", rule.id)).line(Tone::Plain, rule.explanation);
    }
    styled
}
