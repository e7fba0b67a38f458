//! What a command that changes nothing has to say.

use itertools::Itertools;
use jiff::Timestamp;

use crate::console::gaps;
use crate::console::page::Scroll;
use crate::engine::{Answer, Columns, CommandDef, Form, Result, Row, StoreView, StyledText, Tone};
use crate::misuse;

pub fn ask(
    command: &CommandDef,
    form: &Form,
    store: &StoreView,
    source: &str,
    command_line: &str,
) -> Result<(Scroll, Vec<Row>)> {
    let Some(source) = store.source(source) else { misuse!("there is no source named {source}") };
    let answer = command.answer(form, store, source)?;
    let page = |rows: &StyledText| {
        let mut styled = StyledText::default();
        styled.line(Tone::Muted, command_line).append(&gaps::describe(&answer.gaps)).line(Tone::Plain, "");
        styled.block(Tone::Plain, "", answer.document.as_deref().unwrap_or_default());
        if !answer.rows.is_empty() {
            styled.append(rows).line(Tone::Plain, "");
        }
        styled.append(&answer.remarks).clone()
    };
    let table = Columns::new(answer.columns, &answer.rows, 1).align(&answer.rows);
    let scroll = Scroll::new(page(&table)).or_below(table.narrowest(), page(&records(&answer)));
    Ok((scroll, answer.rows.into_iter().filter(|row| store.registry().home_of(&row.object).is_some()).collect()))
}

/// The rows for a screen too narrow for their columns: under each first cell, the others by name.
fn records(answer: &Answer) -> StyledText {
    let (mut styled, now) = (StyledText::default(), Timestamp::now());
    for (first, rows) in &answer.rows.iter().chunk_by(|row| row.cells.first().map(|cell| cell.text(now))) {
        styled.line(Tone::Heading, first.unwrap_or_default());
        for row in rows {
            let cells = answer.columns.iter().zip(&row.cells).skip(1).filter(|(_, cell)| cell.text(now) != "-");
            let named = cells.map(|(title, cell)| format!("{}: {}", title.to_lowercase(), cell.text(now))).join("; ");
            styled.line(if row.tone() < Tone::Good { row.tone() } else { Tone::Plain }, format!("  {named}"));
        }
    }
    styled
}
