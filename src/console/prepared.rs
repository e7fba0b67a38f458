//! A table's rows with all that filtering and drawing need worked out, so that a key costs little.

use std::collections::HashSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use itertools::Itertools;
use jiff::Timestamp;
use unicode_width::UnicodeWidthStr;

use super::sorting::{Order, Sorting};
use crate::engine::{CellValue, Columns, TableData, Tone, usual_width};
use crate::text::Str;

const READABLE: usize = 48;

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
    /// Without it, some rows would look the same.
    pub tells_apart: bool,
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
    pub sorting: Sorting,
}

impl Prepared {
    pub fn new(data: TableData, sources: usize, order: Option<Order>) -> Self {
        let only_source = data.rows.iter().map(|row| &row.source).all_equal_value().ok().cloned();
        let sources = if only_source.is_some() { sources } else { sources.max(2) };
        let (columns, now) = (Columns::new(&data.titles(), &data.rows, sources), Timestamp::now());
        let mut extents = vec![Extent::default(); columns.titles.len()];
        let (mut widths, mut digests) = (vec![Vec::new(); extents.len()], vec![Vec::new(); extents.len()]);
        let hasher = BuildHasherDefault::<DefaultHasher>::new();
        let (mut ids, mut texts, mut taken) = (Vec::new(), Vec::new(), HashSet::with_capacity(data.rows.len()));
        for row in &data.rows {
            let mut text = String::new();
            for (at, (extent, (cell, tone))) in extents.iter_mut().zip(columns.cells(row, now)).enumerate() {
                match row.cells.get(at).map(|cell| &cell.value) {
                    Some(CellValue::Bar(_)) => extent.has_bar = true,
                    Some(CellValue::Status(..)) => extent.widest_status = extent.widest_status.max(cell.width()),
                    _ => widths[at].push(cell.width()),
                }
                let is_age = matches!(row.cells.get(at).map(|cell| &cell.value), Some(CellValue::Since(_)));
                digests[at].push(if is_age { 0 } else { hasher.hash_one((at, &cell)) });
                extent.alarming |= tone <= Tone::Unknown;
                text.extend([&*cell, "\n"]);
            }
            texts.push(text.to_lowercase());
            // One object can have several rows, such as one per finding.
            let first = hasher.hash_one((&row.source, &row.object, &row.uid));
            ids.extend((0..).map(|nth| first.wrapping_add(nth)).find(|id| taken.insert(*id)));
        }
        for (at, (extent, widths)) in extents.iter_mut().zip(widths).enumerate() {
            // The last column pads nothing, whatever its width.
            let is_last = at + 1 == columns.titles.len();
            let widest = widths.iter().copied().max().unwrap_or(0);
            // A screen cuts a huge cell, where the command line lets it overflow, so enough of it must show.
            extent.widest_text = if is_last { widest } else { usual_width(widths).max(widest.min(READABLE)) };
        }
        let spare = data.table.spare.iter().filter_map(|spare| columns.titles.iter().position(|title| title == spare));
        telling_columns(&digests, &spare.collect_vec()).into_iter().for_each(|at| extents[at].tells_apart = true);
        let faulty = data.rows.iter().map(|row| row.tone() <= Tone::Unknown || !row.findings.is_empty()).collect();
        let only_source = only_source.filter(|_| columns.titles.len() > data.columns.len());
        let sorting = Sorting::default();
        sorting.indexes(&data.rows, order);
        Self { data, columns, ids, texts, faulty, extents, only_source, sorting }
    }

    /// Whether its first column groups the rows.
    pub fn is_sectioned(&self) -> bool {
        self.columns.titles.first().is_some_and(|title| title == "SECTION")
    }
}

/// Those of the spare columns without which rows would look the same. The last to give way are tried first.
fn telling_columns(digests: &[Vec<u64>], spare: &[usize]) -> Vec<usize> {
    let with = |rows: &[u64], at: usize| {
        rows.iter().zip(&digests[at]).map(|(row, cell)| row.wrapping_add(*cell)).collect_vec()
    };
    let distinct = |rows: &[u64]| rows.iter().copied().sorted_unstable().dedup().count();
    let blank = vec![0; digests.first().map_or(0, Vec::len)];
    let mut rows = (0..digests.len()).filter(|at| !spare.contains(at)).fold(blank, |rows, at| with(&rows, at));
    let (mut told, mut telling) = (distinct(&rows), Vec::new());
    for at in spare.iter().rev() {
        if told == rows.len() {
            break;
        }
        let wider = with(&rows, *at);
        if distinct(&wider) > told {
            (told, rows) = (distinct(&wider), wider);
            telling.push(*at);
        }
    }
    telling
}

/// The last to let go of a table is often a key's handler, and freeing a large one takes longer than a frame.
impl Drop for Prepared {
    fn drop(&mut self) {
        let bulk = (std::mem::take(&mut self.data.rows), std::mem::take(&mut self.texts));
        rayon::spawn(|| drop(bulk));
    }
}
