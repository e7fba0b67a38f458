//! The two top lines: where you are connected and as whom, and the numbered views.

use itertools::Itertools;
use jiff::Timestamp;
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use crate::console::app::App;
use crate::engine::{Table, Tone, connection_cell};
use crate::text::{count, sanitize};

pub fn draw(frame: &mut Frame, area: Rect, app: &App) {
    let mut rows = area.rows();
    if let Some(row) = rows.next() {
        draw_sources(frame, row, app);
    }
    if let Some(row) = rows.next() {
        frame.render_widget(tabs(app, row.width.into()), row);
    }
}

fn draw_sources(frame: &mut Frame, area: Rect, app: &App) {
    let (theme, sources, now) = (&app.theme, &app.store.sources, Timestamp::now());
    let mut right = Line::default();
    if app.operations.unfinished(&app.store).count() > 0 {
        right.push_span(Span::styled(
            format!("! {} unfinished :ops  ", app.operations.unfinished(&app.store).count()),
            theme.tone(Tone::Warn),
        ));
    }
    if sources.iter().all(|source| app.store.engine.is_readonly(&source.name)) {
        right.push_span(Span::styled("read-only  ", theme.tone(Tone::Warn)));
    }
    let users = sources.iter().filter_map(|source| Some(&source.identity.as_ref()?.username)).unique().collect_vec();
    let who =
        if users.len() > 2 { count(users.len(), "user") } else { users.iter().map(|user| sanitize(user)).join(", ") };
    right.push_span(format!("{who} "));

    let states =
        sources.iter().map(|source| (sanitize(&source.name).into_owned(), connection_cell(source, now))).collect_vec();
    let line = |states: &[&(String, crate::engine::Cell)], summary: String| {
        let mut line = Line::from(vec![
            Span::styled(" tenure", theme.tone(Tone::Heading)),
            Span::styled(summary, theme.tone(Tone::Good)),
        ]);
        for (name, state) in states {
            line.extend([
                Span::raw(format!("  {name} ")),
                Span::styled(state.text(now).to_string(), theme.tone(state.tone)),
            ]);
        }
        line
    };
    // When they do not all fit, the healthy ones give way.
    let mut left = line(&states.iter().collect_vec(), String::new());
    if left.width() + right.width() >= area.width.into() && states.len() > 1 {
        let (live, ailing): (Vec<_>, Vec<_>) = states.iter().partition(|(_, state)| state.tone == Tone::Good);
        left = line(&ailing, format!("  {} of {} live", live.len(), states.len()));
    }
    if left.width() + right.width() < area.width.into() {
        frame.render_widget(right.right_aligned(), area);
    }
    frame.render_widget(left, area);
}

fn tabs(app: &App, width: usize) -> Line<'static> {
    let current = app.trail.first().unwrap_or(&app.view).table.name;
    let tables = app
        .store
        .registry()
        .tables()
        .filter_map(|table| Some((table.key?, table)))
        .sorted_by_key(|(key, _)| *key)
        .collect_vec();
    let line = |title_of: &fn(&Table) -> &'static str| {
        let tab = |(key, table): &(char, &Table)| {
            let (accent, text) = (app.theme.tone(Tone::Heading), app.theme.base());
            let (accent, text) =
                if table.name == current { (accent.reversed(), accent.reversed()) } else { (accent, text) };
            let title = Some(title_of(table))
                .filter(|title| !title.is_empty())
                .or((table.name == current).then_some(table.title));
            let title = title.map(|title| format!(" {title}")).unwrap_or_default();
            [Span::raw(" "), Span::styled(key.to_string(), accent), Span::styled(title, text)]
        };
        Line::from_iter(tables.iter().flat_map(tab))
    };
    // Long titles give way first, and then all but the current one.
    let styles: [fn(&Table) -> &'static str; 3] = [|it| it.title, |it| it.short_title.unwrap_or(it.title), |_| ""];
    styles.iter().map(line).find_or_last(|line| line.width() <= width).unwrap_or_default()
}
