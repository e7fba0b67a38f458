//! The table: a banner for what is missing, then only the rows in view.

use itertools::Itertools;
use jiff::Timestamp;
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Margin, Rect};
use ratatui::text::{Line, Span};
use ratatui::widgets::Padding;

use super::columns::{fit, fitted};
use super::{corner, more_below, panel, paragraph};
use crate::console::gaps;
use crate::console::prepared::Prepared;
use crate::console::theme::Theme;
use crate::console::view::View;
use crate::engine::{Cell, CellValue, Link, Share, StyledText, Tone};
use crate::text::{count, sanitize};

/// Two borders and the column titles.
const FRAME: usize = 3;

/// The height at which every row on show would fit.
pub fn full_height(view: &View, banner: &StyledText) -> usize {
    view.shown.len() + banner.0.len() + FRAME
}

/// Each column's width between the borders, or nothing for one that has to give way.
pub fn widths(view: &View, prepared: &Prepared, width: u16) -> Vec<Option<usize>> {
    fit(prepared, view.order.and_then(|order| order.column), usize::from(width).saturating_sub(2))
}

pub fn draw(frame: &mut Frame, area: Rect, view: &mut View, trail: &str, banner: &StyledText, theme: &Theme) {
    let mut block = panel(&format!("{trail}{}", view.title()), Tone::Heading, theme).padding(Padding::ZERO);
    let only_source = view.prepared().and_then(|prepared| prepared.only_source.as_deref());
    if let Some(source) = view.link.query.term(Link::SOURCE.name).or(only_source) {
        block =
            block.title_bottom(Span::styled(format!(" in {} ", sanitize(source)), theme.tone(Tone::Plain).not_dim()));
    }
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
    let most = if view.shown.is_empty() { inner.height } else { (inner.height / 3).max(2) };
    let [top, rows] =
        Layout::vertical([Constraint::Length(most.min(banner.0.len() as u16)), Constraint::Fill(1)]).areas(inner);
    frame.render_widget(paragraph(&banner.0, theme), top.inner(Margin::new(1, 0)));
    if let Some(prepared) = view.prepared().filter(|_| !view.shown.is_empty()).cloned() {
        draw_rows(frame, rows, view, &prepared, theme);
    }
    let below = match view.below() {
        (rows, 0) => more_below(rows, theme),
        (rows, faulty) => corner(&format!("↓ {rows} more, {faulty} with a fault"), theme),
    };
    frame.render_widget(block.title_bottom(below), area);
}

/// Loading, forbidden, unreachable, not installed and empty each read differently.
pub fn banner(view: &View) -> StyledText {
    let mut styled = StyledText::default();
    let data = match &view.content {
        None => return styled.line(Tone::Busy, "◐ loading").clone(),
        Some(Err(error)) => return styled.line(Tone::Bad, format!("✗ {error}")).clone(),
        Some(Ok(prepared)) => &prepared.data,
    };
    let (sources, blind) = (data.sources, data.gaps.iter().map(|gap| &gap.source).unique().count());
    if blind > 0 && sources > 1 {
        styled.line(Tone::Warn, format!("! Complete for {} of {}", sources - blind, count(sources, "source")));
    }
    styled.append(&gaps::describe(&data.gaps));
    match () {
        () if !view.shown.is_empty() => &mut styled,
        () if !data.rows.is_empty() => styled.heading(Tone::Plain, "No row matches; esc shows them all."),
        () if data.gaps.is_empty() => styled.heading(Tone::Plain, data.emptiness()),
        () if data.gaps.iter().all(|gap| gap.loading) => &mut styled,
        () => styled.heading(Tone::Plain, "There may be rows that cannot be seen. :doctor says what to check."),
    };
    // A mistyped namespace must not pass for a clean bill of health.
    if let Some(namespace) = view.table.namespace(&view.link.query).filter(|_| data.rows.is_empty()) {
        styled.line(Tone::Warn, format!("! Only namespace {namespace} was looked at; 0 shows them all."));
    }
    styled
}

fn draw_rows(frame: &mut Frame, area: Rect, view: &mut View, prepared: &Prepared, theme: &Theme) {
    let widths = widths(view, prepared, area.width);
    let visible = || widths.iter().enumerate().filter_map(|(at, width)| Some((at, (*width)?)));
    let mut lines = area.rows();
    let Some(heading) = lines.next() else { return };
    let arrow = |at| match view.order.filter(|order| order.column == Some(at)) {
        Some(order) if order.reversed => "↓",
        Some(_) => "↑",
        None => "",
    };
    let titles: String =
        visible().map(|(at, width)| fitted(&format!("{}{}", prepared.columns.titles[at], arrow(at)), width)).collect();
    frame.render_widget(Line::styled(format!(" {titles}"), theme.tone(Tone::Muted).bold()), heading);

    view.page = usize::from(area.height - 1).max(1);
    view.scroll = view
        .scroll
        .clamp((view.cursor + 1).saturating_sub(view.page), view.cursor)
        .min(view.shown.len().saturating_sub(view.page));
    let (now, is_sectioned) = (Timestamp::now(), prepared.is_sectioned());
    let mut section = None;
    for ((position, at), place) in view.shown.iter().enumerate().skip(view.scroll).zip(lines) {
        let row = &prepared.data.rows[*at];
        let mut cells = prepared.columns.cells(row, now);
        if is_sectioned {
            let repeated = section.replace(&row.cells[0]) == Some(&row.cells[0]);
            cells[0] = (if repeated { "".into() } else { cells[0].0.clone() }, Tone::Heading);
        }
        let (is_current, is_marked) = (position == view.cursor, view.marks.contains(&prepared.ids[*at]));
        // A finding need not show in any cell.
        let finding =
            row.findings.iter().map(|finding| finding.severity.tone()).min().filter(|_| row.tone() > Tone::Unknown);
        let (sign, tone) = match finding {
            _ if is_marked => ("●", Tone::Warn),
            _ if is_current => ("▌", finding.unwrap_or(Tone::Heading)),
            Some(tone) => (tone.sign().trim_end(), tone),
            None => (" ", Tone::Plain),
        };
        let mut line = Line::from(Span::styled(sign, theme.tone(tone)));
        for (column, width) in visible() {
            match row.cells.get(column).map(|cell| &cell.value) {
                Some(CellValue::Bar(share)) => {
                    let parts = Share::PARTS.into_iter().zip(share.widths(width.min(Cell::BAR_WIDTH)));
                    line.extend(parts.map(|((sign, tone), cells)| Span::styled(sign.repeat(cells), theme.tone(tone))));
                    line.push_span(fitted("", width.saturating_sub(Cell::BAR_WIDTH)));
                }
                _ => line.push_span(Span::styled(fitted(&cells[column].0, width), theme.tone(cells[column].1))),
            }
        }
        frame.render_widget(line, place);
        for position in place.positions().skip(1).filter(|_| is_current) {
            let cell = &mut frame.buffer_mut()[position];
            let is_bar = Share::PARTS.iter().any(|(sign, _)| cell.symbol() == *sign);
            cell.set_style(if is_bar { theme.selected_bar() } else { theme.selected() });
        }
    }
}
