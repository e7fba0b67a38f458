//! The table: a banner for what is missing, then only the rows in view.

use itertools::Itertools;
use jiff::Timestamp;
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::{Line, Span};
use ratatui::widgets::Padding;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::{panel, paragraph};
use crate::console::theme::Theme;
use crate::console::view::View;
use crate::console::worker::Prepared;
use crate::engine::{Cell, Datum, Prose, Sheet, Tone};
use crate::text::count;

const GUTTER: usize = 2;
/// A long column is cut down to this before any other is dropped.
const COMFORTABLE: usize = 34;
const NARROWEST: usize = 8;

pub fn draw(frame: &mut Frame, area: Rect, view: &mut View, trail: &str, sources: usize, theme: &Theme) {
    let mut block = panel(&format!("{trail}{}", view.title()), Tone::Heading, theme).padding(Padding::ZERO);
    let marks = match (view.marks.len(), view.hidden_marks()) {
        (0, _) => String::new(),
        (marked, 0) => format!("{marked} marked"),
        (marked, hidden) => format!("{marked} marked, {hidden} hidden"),
    };
    let filter = if view.filter.is_empty() { String::new() } else { format!("/{}", view.filter) };
    for badge in [&*filter, if view.faults_only { "faults only" } else { "" }, &marks]
        .into_iter()
        .filter(|badge| !badge.is_empty())
    {
        block = block.title(Span::styled(format!(" {badge} "), theme.tone(Tone::Warn).not_dim()));
    }
    let inner = block.inner(area);
    frame.render_widget(block, area);

    let mut banner = Prose::default();
    match &view.content {
        None => banner.line(Tone::Busy, " ◐ loading"),
        Some(Err(error)) => banner.line(Tone::Bad, format!(" ✗ {error}")),
        Some(Ok(prepared)) => banner.append(&shortfalls(&prepared.sheet, sources, view.shown.is_empty())),
    };
    let banner = banner.wrapped(inner.width.into());
    let most = if view.shown.is_empty() { inner.height } else { (inner.height / 4).max(1) };
    let [top, rows] =
        Layout::vertical([Constraint::Length(most.min(banner.0.len() as u16)), Constraint::Fill(1)]).areas(inner);
    frame.render_widget(paragraph(&banner.0, theme), top);
    if let Some(prepared) = view.prepared().filter(|_| !view.shown.is_empty()).cloned() {
        draw_rows(frame, rows, view, &prepared, theme);
    }
}

/// Loading, forbidden, unreachable, not installed and empty each read differently.
fn shortfalls(sheet: &Sheet, sources: usize, nothing_shown: bool) -> Prose {
    let mut prose = Prose::default();
    let blind = sheet.gaps.iter().map(|gap| &gap.source).unique().count();
    if blind > 0 && sources > 1 {
        prose.line(Tone::Warn, format!(" ! Complete for {} of {}", sources - blind, count(sources, "source")));
    }
    let gaps =
        sheet.gaps.iter().sorted_by_key(|gap| gap.loading).chunk_by(|gap| (&gap.source, &gap.reason, gap.loading));
    for ((source, reason, loading), gaps) in &gaps {
        let tone = if loading { Tone::Busy } else { Tone::Warn };
        let way_out = if reason.starts_with("login needed") { "; press L to log in" } else { "" };
        prose.line(
            tone,
            format!(" {}{source}: {}: {reason}{way_out}", tone.sign(), crate::text::some_of(gaps.map(|gap| gap.kind))),
        );
    }
    match () {
        () if nothing_shown && !sheet.rows.is_empty() => {
            prose.line(Tone::Plain, " No row matches; esc shows them all.")
        }
        () if nothing_shown && sheet.gaps.is_empty() => prose.line(Tone::Plain, format!(" {}", sheet.emptiness())),
        () => &mut prose,
    };
    prose
}

/// Each column's width, or nothing for one that had to give way.
fn fit(prepared: &Prepared, sorted: Option<usize>, room: usize) -> Vec<Option<usize>> {
    let titles = &prepared.columns.titles;
    let natural = |at: usize| prepared.widths[at].max(titles[at].width() + usize::from(sorted == Some(at)));
    let mut widths = (0..titles.len()).map(|at| Some(natural(at))).collect_vec();
    let needed = |widths: &[Option<usize>], cap: usize| {
        widths.iter().flatten().map(|width| cap.min(*width) + GUTTER).sum::<usize>().saturating_sub(GUTTER)
    };
    for spare in prepared.sheet.table.spare {
        if let Some(at) = titles
            .iter()
            .position(|title| title == spare)
            .filter(|at| needed(&widths, COMFORTABLE) > room && sorted != Some(*at))
        {
            widths[at] = None;
        }
    }
    // Dropping a wide column can make room again for a narrow one.
    for at in prepared.sheet.table.spare.iter().rev().filter_map(|spare| titles.iter().position(|title| title == spare))
    {
        if widths[at].is_none() && needed(&widths, COMFORTABLE) + natural(at).min(COMFORTABLE / 2) + GUTTER <= room {
            widths[at] = Some(natural(at).min(room - needed(&widths, COMFORTABLE) - GUTTER));
        }
    }
    let cap = (NARROWEST..=room.max(NARROWEST)).rev().find(|cap| needed(&widths, *cap) <= room).unwrap_or(NARROWEST);
    widths.iter().map(|width| width.map(|width| width.min(cap))).collect()
}

/// Padded or cut to the width, with the gutter after it.
pub fn fitted(text: &str, width: usize) -> String {
    if text.width() <= width {
        return format!("{text}{}", " ".repeat(width - text.width() + GUTTER));
    }
    let mut used = 0;
    let fits = |c: &char| {
        used += c.width().unwrap_or(0);
        used < width
    };
    let cut: String = text.chars().take_while(fits).collect();
    format!("{cut}…{}", " ".repeat((width + GUTTER).saturating_sub(cut.width() + 1)))
}

fn draw_rows(frame: &mut Frame, area: Rect, view: &mut View, prepared: &Prepared, theme: &Theme) {
    let sorted = view.order.and_then(|order| order.column);
    let widths = fit(prepared, sorted, usize::from(area.width).saturating_sub(2));
    let visible = || widths.iter().enumerate().filter_map(|(at, width)| Some((at, (*width)?)));
    let mut lines = area.rows();
    let Some(heading) = lines.next() else { return };
    let arrow = |at| {
        if sorted != Some(at) {
            ""
        } else if view.order.is_some_and(|order| order.reversed) {
            "↓"
        } else {
            "↑"
        }
    };
    let titles: String =
        visible().map(|(at, width)| fitted(&format!("{}{}", prepared.columns.titles[at], arrow(at)), width)).collect();
    frame.render_widget(Line::styled(format!(" {titles}"), theme.tone(Tone::Muted).bold()), heading);

    view.page = usize::from(area.height - 1).max(1);
    view.scroll = view
        .scroll
        .clamp((view.cursor + 1).saturating_sub(view.page), view.cursor)
        .min(view.shown.len().saturating_sub(view.page));
    let (now, is_sectioned) = (Timestamp::now(), prepared.columns.titles[0] == "SECTION");
    let mut section = None;
    for ((position, at), place) in view.shown.iter().enumerate().skip(view.scroll).zip(lines) {
        let row = &prepared.sheet.rows[*at];
        let mut cells = prepared.columns.cells(row, now);
        if is_sectioned {
            let repeated = section.replace(&row.cells[0]) == Some(&row.cells[0]);
            cells[0] = (if repeated { "".into() } else { cells[0].0.clone() }, Tone::Heading);
        }
        let (is_current, is_marked) = (position == view.cursor, view.marks.contains(&prepared.ids[*at]));
        let sign = if is_marked {
            "●"
        } else if is_current {
            "▌"
        } else {
            " "
        };
        let mut line = Line::from(Span::styled(sign, theme.tone(if is_marked { Tone::Warn } else { Tone::Heading })));
        for (column, width) in visible() {
            match row.cells.get(column).map(|cell| &cell.datum) {
                Some(Datum::Bar(share)) => {
                    let parts = [("█", Tone::Good), ("▒", Tone::Bad), ("░", Tone::Unknown)]
                        .into_iter()
                        .zip(share.widths(width.min(Cell::BAR_WIDTH)));
                    line.extend(parts.map(|((sign, tone), cells)| Span::styled(sign.repeat(cells), theme.tone(tone))));
                    line.push_span(fitted("", width.saturating_sub(Cell::BAR_WIDTH)));
                }
                _ => line.push_span(Span::styled(fitted(&cells[column].0, width), theme.tone(cells[column].1))),
            }
        }
        frame.render_widget(line, place);
        if is_current {
            frame
                .buffer_mut()
                .set_style(Rect { x: place.x + 1, width: place.width.saturating_sub(1), ..place }, theme.selected());
        }
    }
}
