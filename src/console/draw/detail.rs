//! A row in full.

use jiff::Timestamp;

use crate::engine::{Prose, Registry, Row, Table, Tone};

/// Findings come first, as a small pane shows only the top. With the registry, each rule is explained too.
pub fn details(table: &Table, row: &Row, registry: Option<&Registry>) -> Prose {
    let mut prose = Prose::default();
    for finding in &row.findings {
        let tone = finding.severity.tone();
        prose
            .line(tone, format!("{}{}", tone.sign(), finding.rule))
            .line(Tone::Plain, format!("  {}", finding.message));
    }
    prose.append(&row.notes);
    for finding in &row.findings {
        prose.line(Tone::Plain, format!("Next: {}", finding.remedy));
    }
    if !prose.0.is_empty() {
        prose.line(Tone::Plain, "");
    }
    let (now, width) =
        (Timestamp::now(), table.columns.iter().map(|title| title.len()).max().unwrap_or(0).max("source".len()));
    let is_news = |text: &str| text != "-" && row.findings.iter().all(|finding| finding.message != text);
    for (title, cell) in table.columns.iter().zip(&row.cells).filter(|(_, cell)| is_news(&cell.text(now))) {
        prose.line(cell.tone, format!("{:<width$}  {}", title.to_lowercase(), cell.text(now)));
    }
    if !row.source.is_empty() {
        prose.line(Tone::Plain, format!("{:<width$}  {}", "source", row.source));
    }
    for rule in
        registry.iter().flat_map(|registry| row.findings.iter().filter_map(|finding| registry.rule(finding.rule).ok()))
    {
        prose.heading(Tone::Heading, format!("Why {}", rule.id)).line(Tone::Plain, rule.explanation);
    }
    prose
}
