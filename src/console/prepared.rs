//! A table's rows with all that filtering and drawing need worked out, so that a key costs little.

use std::collections::HashSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use itertools::Itertools;
use jiff::Timestamp;
use unicode_width::UnicodeWidthStr;

use super::sorting::{Order, Sorting};
use crate::engine::{CellValue, Columns, TableData, Tone};
use crate::text::Str;

/// Names a row across rebuilds: its source, object and UID.
pub type RowId = u64;

/// What a column's cells ask for.
#[derive(Clone, Copy, Default)]
pub struct Extent {
    pub widest_text: usize,
    pub has_bar: bool,
    pub widest_status: usize,
    /// Some cell is faulty or unknown.
    pub alarming: bool,
}

pub struct Prepared {
    pub data: TableData,
    pub columns: Columns,
    pub ids: Vec<RowId>,
    pub texts: Vec<String>,
    /// Whether each row has a fault, an unknown or a finding.
    pub faulty: Vec<bool>,
    pub extents: Vec<Extent>,
    /// The source of every row, where a column would repeat it.
    pub only_source: Option<Str>,
    pub has_notes: bool,
    /// Some row has a finding, or a note of a fault or an unknown.
    pub has_alarms: bool,
    pub sorting: Sorting,
}

impl Prepared {
    pub fn new(data: TableData, sources: usize, order: Option<Order>) -> Self {
        let only_source = data.rows.iter().map(|row| &row.source).all_equal_value().ok().cloned();
        let sources = if only_source.is_some() { sources } else { sources.max(2) };
        let (columns, now) = (Columns::new(data.table.columns, &data.rows, sources), Timestamp::now());
        let mut extents = vec![Extent::default(); columns.titles.len()];
        let (mut ids, mut texts, mut taken) = (Vec::new(), Vec::new(), HashSet::with_capacity(data.rows.len()));
        for row in &data.rows {
            let mut text = String::new();
            for (at, (extent, (cell, tone))) in extents.iter_mut().zip(columns.cells(row, now)).enumerate() {
                match row.cells.get(at).map(|cell| &cell.value) {
                    Some(CellValue::Bar(_)) => extent.has_bar = true,
                    Some(CellValue::Status(..)) => extent.widest_status = extent.widest_status.max(cell.width()),
                    _ => extent.widest_text = extent.widest_text.max(cell.width()),
                }
                extent.alarming |= tone <= Tone::Unknown;
                text.extend([&*cell, "\n"]);
            }
            texts.push(text.to_lowercase());
            // One object can have several rows, such as one per finding.
            let first = BuildHasherDefault::<DefaultHasher>::new().hash_one((&row.source, &row.object, &row.uid));
            ids.extend((0..).map(|nth| first.wrapping_add(nth)).find(|id| taken.insert(*id)));
        }
        let faulty = data.rows.iter().map(|row| row.tone() <= Tone::Unknown || !row.findings.is_empty()).collect();
        let notes = || data.rows.iter().flat_map(|row| &row.notes.0);
        let has_notes = notes().next().is_some();
        let has_alarms =
            data.rows.iter().any(|row| !row.findings.is_empty()) || notes().any(|note| note.tone <= Tone::Unknown);
        let only_source = only_source.filter(|_| columns.titles.len() > data.table.columns.len());
        let sorting = Sorting::default();
        sorting.indexes(&data.rows, order);
        Self { data, columns, ids, texts, faulty, extents, only_source, has_notes, has_alarms, sorting }
    }

    /// Whether its first column groups the rows.
    pub fn is_sectioned(&self) -> bool {
        self.columns.titles[0] == "SECTION"
    }
}

/// The last to let go of a table is often a key's handler, and freeing a large one takes longer than a frame.
impl Drop for Prepared {
    fn drop(&mut self) {
        let bulk = (std::mem::take(&mut self.data.rows), std::mem::take(&mut self.texts));
        rayon::spawn(|| drop(bulk));
    }
}
