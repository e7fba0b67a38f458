//! The order of a table's rows, worked out once per table rather than once per key.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::engine::{CellValue, Row};

#[derive(Clone, Copy, PartialEq)]
pub struct Order {
    /// Without a column, by the rows' worst status.
    pub column: Option<usize>,
    pub reversed: bool,
}

/// An order, and the rows' indexes in it.
type Sorted = (Option<Order>, Arc<[usize]>);

/// Keeps the order that was last asked for.
#[derive(Default)]
pub struct Sorting(Mutex<Option<Sorted>>);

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
        Some(Some(cell)) => cell.value.clone(),
        Some(None) => CellValue::Text(row.source.clone()),
        None => CellValue::Status(row.tone(), Default::default()),
    };
    let mut keyed: Vec<_> = rows.iter().map(key).map(|value| (opening(&value), value)).enumerate().collect();
    keyed.sort_by(|(_, a), (_, b)| if reversed { b.cmp(a) } else { a.cmp(b) });
    keyed.into_iter().map(|(at, _)| at).collect()
}

/// Orders as the datum does, and settles most comparisons of texts without reading them.
fn opening(value: &CellValue) -> u128 {
    match value {
        CellValue::Nothing => 0,
        CellValue::Text(text) => {
            u128::from_be_bytes(std::array::from_fn(|at| text.as_bytes().get(at).copied().unwrap_or(0)))
        }
        _ => u128::MAX,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_opening_never_contradicts_the_order_of_data() {
        let texts = ["a", "a\0", "ab", "b", "sixteen-bytes-ok", "sixteen-bytes-ok-1", "sixteen-bytes-ok-2", "é"];
        let data =
            [vec![CellValue::Nothing], texts.map(|it| CellValue::Text(it.into())).into(), vec![CellValue::Count(0)]]
                .concat();
        assert!(data.is_sorted() && data.iter().map(opening).is_sorted());
    }
}
