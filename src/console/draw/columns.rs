//! How columns give way on a narrow screen.

use itertools::Itertools;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::console::prepared::Prepared;
use crate::engine::Cell;

pub const GUTTER: usize = 2;
/// A long column is cut down to this before any other is dropped.
const COMFORTABLE: usize = 34;
const NARROWEST: usize = 8;
/// Like a status, these say nothing once they are cut.
const WHOLE: [&str; 2] = ["TIME", "SECTION"];

/// Each column's width, or nothing for one that had to give way.
pub fn fit(prepared: &Prepared, sorted: Option<usize>, room: usize) -> Vec<Option<usize>> {
    let (titles, extents) = (&prepared.columns.titles, &prepared.extents);
    let bar = (room / 6).min(Cell::BAR_WIDTH);
    let natural = |at: usize| {
        let (extent, title) = (extents[at], titles[at].width() + usize::from(sorted == Some(at)));
        title.max(extent.widest_text).max(extent.widest_status).max(if extent.has_bar { bar } else { 0 })
    };
    let least = |at: usize| {
        if WHOLE.contains(&&*titles[at]) { natural(at) } else { extents[at].widest_status.min(COMFORTABLE) }
    };
    let capped = |widths: &[Option<usize>], cap: usize| {
        widths.iter().enumerate().map(|(at, width)| width.map(|width| width.min(cap.max(least(at))))).collect_vec()
    };
    let needed = |widths: &[Option<usize>], cap: usize| {
        capped(widths, cap).iter().flatten().map(|width| width + GUTTER).sum::<usize>().saturating_sub(GUTTER)
    };
    // A source that every row shares is in the frame as well. A column that shows a fault is the last to go.
    let spare = prepared.data.table.spare.iter().filter_map(|spare| titles.iter().position(|title| title == spare));
    let source = prepared.only_source.as_ref().map(|_| titles.len() - 1);
    let spare = source
        .into_iter()
        .chain(spare)
        .filter(|at| sorted != Some(*at) && !extents[*at].tells_apart)
        .sorted_by_key(|at| extents[*at].alarming)
        .collect_vec();

    let mut widths = (0..titles.len()).map(|at| Some(natural(at))).collect_vec();
    for at in &spare {
        if needed(&widths, COMFORTABLE) > room {
            widths[*at] = None;
        }
    }
    // Dropping a wide column can make room again for a narrow one.
    for at in spare.into_iter().rev() {
        let left = room.saturating_sub(needed(&widths, COMFORTABLE) + GUTTER);
        if widths[at].is_none() && left >= natural(at).min(COMFORTABLE / 2).max(least(at)) {
            widths[at] = Some(natural(at).min(left));
        }
    }
    let cap = (NARROWEST..=room.max(NARROWEST)).rev().find(|cap| needed(&widths, *cap) <= room).unwrap_or(NARROWEST);
    capped(&widths, cap)
}

/// Padded or cut to the width, with the gutter after it.
pub fn fitted(text: &str, width: usize) -> String {
    if text.width() <= width {
        return format!("{text}{}", " ".repeat(width - text.width() + GUTTER));
    }
    let mut used = 0;
    let mut fits = |c: &char| {
        used += c.width().unwrap_or(0);
        used < width
    };
    // Of `Kind namespace/name`, the end tells rows apart.
    let cut: String = match text.split(' ').collect_vec()[..] {
        [_, key] if key.contains('/') => {
            text.chars().rev().take_while(&mut fits).chain(['…']).collect_vec().into_iter().rev().collect()
        }
        _ => text.chars().take_while(fits).chain(['…']).collect(),
    };
    format!("{cut}{}", " ".repeat((width + GUTTER).saturating_sub(cut.width())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_keeps_the_start_of_a_text_and_the_name_of_an_object() {
        assert_eq!(fitted("needs eu-access-only", 8), "needs e…  ");
        assert_eq!(fitted("Shoot garden-pay/ledger", 8), "…/ledger  ");
    }
}
