//! Rows as CSV, for `get` and the console's export.

use itertools::Itertools;
use serde_json::Value;

use super::{Cell, CellValue, Row};

pub fn write_csv<'a>(
    out: impl std::io::Write,
    columns: &[&str],
    rows: impl IntoIterator<Item = &'a Row>,
) -> std::io::Result<()> {
    let blank = Row { cells: vec![Default::default(); columns.len()], ..Row::default() };
    let record = |row: &Row| Row { cells: row.cells.iter().map(scalar).collect(), ..row.clone() }.to_json(columns);
    write_records(out, &blank.to_json(columns), rows.into_iter().map(record))
}

/// A bar becomes its good part, rounded down so that a single fault never reads as 100%.
fn scalar(cell: &Cell) -> Cell {
    let CellValue::Bar(share) = &cell.value else { return cell.clone() };
    (share.good * 100).checked_div(share.total()).map(|percent| format!("{percent}%")).into()
}

/// Writes JSON objects under the field names of `header`.
pub fn write_records(
    out: impl std::io::Write,
    header: &Value,
    records: impl Iterator<Item = Value>,
) -> std::io::Result<()> {
    let names = header.as_object().into_iter().flat_map(|fields| fields.keys()).collect_vec();
    let mut csv = csv::Writer::from_writer(out);
    csv.write_record(&names)?;
    for record in records {
        csv.write_record(names.iter().map(|name| defused(flat(&record[name]))))?;
    }
    csv.flush()
}

pub fn write_markdown(out: &mut dyn std::io::Write, columns: &[&str], rows: &[Row]) -> std::io::Result<()> {
    writeln!(out, "| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()))?;
    let now = jiff::Timestamp::now();
    rows.iter().try_for_each(|row| {
        writeln!(out, "| {} |", row.cells.iter().map(|it| markdown_text(&it.text(now))).format(" | "))
    })
}

/// Text that stays text: it cannot make a link, an image, a mention or a table cell.
pub fn markdown_text(text: &str) -> String {
    let escaped = |c: char| if "\\`*_[]<>|#!&~@$".contains(c) { format!("&#{};", c as u32) } else { c.into() };
    crate::text::sanitize(text).chars().map(escaped).collect()
}

fn flat(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(flat).join(" "),
        other => other.to_string(),
    }
}

/// Spreadsheets run a cell that starts like a formula; a leading quote keeps it text.
fn defused(cell: String) -> String {
    if cell.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{cell}") } else { cell }
}
