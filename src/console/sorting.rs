//! The order of a table's rows, worked out once per table rather than once per key.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::engine::{Datum, Row};

#[derive(Clone, Copy, PartialEq)]
pub struct Order {
    /// Without a column, by the rows' worst status.
    pub column: Option<usize>,
    pub reversed: bool,
}

/// The order that was last asked for, and the rows' indexes in it.
#[derive(Default)]
pub struct Sorting(Mutex<Option<(Option<Order>, Arc<[usize]>)>>);

impl Sorting {
    pub fn order(&self) -> Option<Order> {
        self.0.lock().as_ref()?.0
    }

    pub fn indexes(&self, rows: &[Row], order: Option<Order>) -> Arc<[usize]> {
        match &mut *self.0.lock() {
            Some((held, indexes)) if *held == order => indexes.clone(),
            other => other.insert((order, sorted(rows, order))).1.clone(),
        }
    }
}

fn sorted(rows: &[Row], order: Option<Order>) -> Arc<[usize]> {
    let Some(Order { column, reversed }) = order else { return (0..rows.len()).collect() };
    let key = |row: &Row| match column.map(|at| row.cells.get(at)) {
        Some(Some(cell)) => cell.datum.clone(),
        Some(None) => Datum::Text(row.source.clone()),
        None => Datum::Status(row.tone(), Default::default()),
    };
    let mut keyed: Vec<_> = rows.iter().map(key).enumerate().collect();
    keyed.sort_by(|(_, a), (_, b)| if reversed { b.cmp(a) } else { a.cmp(b) });
    keyed.into_iter().map(|(at, _)| at).collect()
}
