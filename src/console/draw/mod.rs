//! Drawing. Every screen is a header, a body and a line of hints.

mod columns;
mod detail;
mod form;
mod header;
mod matrix;
mod menu;
mod review;
mod table;
mod wizard;

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType, Clear, Padding, Paragraph};
use unicode_width::UnicodeWidthStr;

pub use detail::details;

use super::app::App;
use super::input::TextInput;
use super::keys::{self, KeyAction};
use super::layers::Layer;
use super::page::Scroll;
use super::theme::Theme;
use super::view::label;
use crate::engine::{self, StyledText, Tone};

/// From this width on, details sit beside the table instead of under it.
const SIDE_BY_SIDE: u16 = 140;

/// Each is a key, then what it does.
type Hints = Vec<&'static str>;

impl App {
    pub fn draw(&mut self, frame: &mut Frame) {
        frame.render_widget(Block::new().style(self.theme.base()), frame.area());
        let [top, body, bottom] =
            Layout::vertical([Constraint::Length(2), Constraint::Fill(1), Constraint::Length(1)]).areas(frame.area());
        header::draw(frame, top, self);
        if !matches!(self.layer, Some(Layer::Page(_) | Layer::Wizard(_) | Layer::Matrix(_))) {
            self.draw_view(frame, body);
        }
        let completions = if let Some(Layer::Command(input)) = &self.layer {
            self.command_completions(input.text())
        } else {
            Vec::new()
        };
        let theme = &self.theme;
        let hints = match &mut self.layer {
            None => {
                let goes_back = !self.trail.is_empty() || !self.view.filter.is_empty() || self.view.faults_only;
                keys::TABLES.hints(|action| action != if goes_back { KeyAction::Quit } else { KeyAction::Back })
            }
            Some(Layer::Menu(menu)) => menu::draw(frame, body, menu, theme),
            Some(Layer::Wizard(wizard)) => wizard::draw(frame, body, wizard, theme),
            Some(Layer::Matrix(page)) => {
                let hints =
                    matrix::draw(frame, body, page, self.view.prepared().map_or(&[], |it| &it.data.gaps), theme);
                match &mut page.sought {
                    Some(input) => return draw_prompt(frame, bottom, "/", input, &[], theme),
                    None => hints,
                }
            }
            Some(Layer::Page(page)) => {
                draw_scroll(frame, body, panel(&page.title, Tone::Heading, theme), &mut page.scroll, theme);
                match &mut page.sought {
                    Some(input) => return draw_prompt(frame, bottom, "/", input, &[], theme),
                    None => vec!["↑↓ scroll", "/ search", "n next", "N previous", "c copy", "esc back"],
                }
            }
            Some(Layer::Filter(input)) => return draw_prompt(frame, bottom, "/", input, &[], theme),
            Some(Layer::Command(input)) => return draw_prompt(frame, bottom, ":", input, &completions, theme),
        };
        match &self.notice {
            Some(notice) => draw_notice(frame, body.union(bottom), notice, theme),
            None => draw_hints(frame, bottom, &hints, theme),
        }
    }

    fn draw_view(&mut self, frame: &mut Frame, area: Rect) {
        let mut news = if self.wide {
            StyledText::default()
        } else {
            self.view.news(|data, row| detail::news(&self.store, data, row))
        };
        // With nothing to add, the pane gives its room to the table.
        let is_beside = !news.0.is_empty() && area.width >= SIDE_BY_SIDE;
        let side = if is_beside { area.width * 3 / 10 } else { 0 };
        let [mut list, mut pane] = Layout::horizontal([Constraint::Fill(1), Constraint::Length(side)]).areas(area);
        let banner = table::banner(&self.view).wrapped(list.width.saturating_sub(4).into());
        if let Some((prepared, row)) = self.view.prepared().zip(self.view.current()).filter(|_| !news.0.is_empty()) {
            let widths = table::widths(&self.view, prepared, list.width.saturating_sub(2));
            detail::add_cells(&mut news, &prepared.data, row, &widths);
        }
        let lines = news.wrapped(usize::from(if is_beside { side } else { area.width }).saturating_sub(4)).0;
        if !is_beside && !lines.is_empty() && area.height >= 18 {
            // It takes the room that the rows leave, and a third at most from them.
            let unused = usize::from(area.height).saturating_sub(table::full_height(&self.view, &banner));
            let height = (lines.len() + 2).min(unused.max(usize::from(area.height) / 3));
            [list, pane] = Layout::vertical([Constraint::Fill(1), Constraint::Length(height as u16)]).areas(area);
        }
        let trail: String = self.trail.iter().map(|view| format!("{} › ", view.table.title)).collect();
        table::draw(frame, list, &mut self.view, &trail, &banner, &self.theme);
        if let Some(row) = self.view.current().filter(|_| !pane.is_empty()) {
            let mut block = panel(&label(row), Tone::Heading, &self.theme);
            if lines.len() > block.inner(pane).height.into() {
                block = block.title_bottom(corner("d shows all", &self.theme));
            }
            frame.render_widget(paragraph(&lines, &self.theme).block(block), pane);
        }
    }
}

fn panel(title: &str, tone: Tone, theme: &Theme) -> Block<'static> {
    let title = Span::styled(format!(" {} ", crate::text::sanitize(title)), theme.tone(tone).not_dim());
    Block::bordered()
        .border_type(BorderType::Rounded)
        .border_style(theme.border())
        .title(title)
        .padding(Padding::horizontal(1))
}

fn paragraph<'a>(lines: &'a [engine::Line], theme: &Theme) -> Paragraph<'a> {
    Paragraph::new(lines.iter().map(|line| Line::styled(line.text(), theme.tone(line.tone))).collect::<Vec<_>>())
}

fn draw_scroll(frame: &mut Frame, area: Rect, block: Block, scroll: &mut Scroll, theme: &Theme) {
    let inner = block.inner(area);
    let (sought, verdict) = (scroll.sought().cloned(), scroll.search_summary());
    let (lines, below) = scroll.window(inner.width.into(), inner.height.into());
    let highlighted = |line: &engine::Line| {
        let (text, style, mut spans, mut end) = (line.text(), theme.tone(line.tone), Vec::new(), 0);
        for found in sought.iter().flat_map(|pattern| pattern.find_iter(text)) {
            spans.push(Span::styled(text[end..found.start()].to_owned(), style));
            spans.push(Span::styled(found.as_str().to_owned(), style.reversed()));
            end = found.end();
        }
        Line::from_iter(spans.into_iter().chain([Span::styled(text[end..].to_owned(), style)]))
    };
    let block = verdict
        .into_iter()
        .fold(block, |block, it| block.title(Span::styled(format!(" {it} "), theme.tone(Tone::Warn))));
    let page = Paragraph::new(lines.iter().map(highlighted).collect::<Vec<_>>());
    frame.render_widget(page.block(block.title_bottom(more_below(below, theme))), area);
}

/// A remark on a panel's lower edge.
fn corner(text: &str, theme: &Theme) -> Line<'static> {
    Line::styled(format!(" {text} "), theme.tone(Tone::Warn).not_dim()).right_aligned()
}

fn more_below(lines: usize, theme: &Theme) -> Line<'static> {
    if lines > 0 { corner(&format!("↓ {lines} more"), theme) } else { Line::default().right_aligned() }
}

/// A long notice grows upwards, over the page.
fn draw_notice(frame: &mut Frame, area: Rect, notice: &engine::Line, theme: &Theme) {
    let lines = StyledText(vec![notice.clone()]).wrapped(area.width.saturating_sub(2).into()).0;
    let height = Constraint::Length(lines.len().try_into().unwrap_or(u16::MAX));
    let [_, place] = Layout::vertical([Constraint::Fill(1), height]).areas(area);
    frame.render_widget(Clear, place);
    let block = Block::new().style(theme.base()).padding(Padding::horizontal(1));
    frame.render_widget(paragraph(&lines, theme).block(block), place);
}

fn draw_hints(frame: &mut Frame, area: Rect, hints: &Hints, theme: &Theme) {
    let mut line = Line::default();
    for (key, words) in hints.iter().filter_map(|hint| hint.split_once(' ')) {
        if line.width() + key.width() + words.width() + 2 > area.width.into() {
            break;
        }
        line.extend([Span::styled(format!(" {key}"), theme.tone(Tone::Heading)), Span::raw(format!(" {words} "))]);
    }
    frame.render_widget(line, area);
}

fn draw_prompt(
    frame: &mut Frame,
    area: Rect,
    sign: &str,
    input: &mut TextInput,
    completions: &[String],
    theme: &Theme,
) {
    let typed = u16::try_from(input.text().width() + 3).unwrap_or(u16::MAX);
    let [mark, text, rest] =
        Layout::horizontal([Constraint::Length(2), Constraint::Length(typed), Constraint::Fill(1)]).areas(area);
    frame.render_widget(Line::styled(format!(" {sign}"), theme.tone(Tone::Heading)), mark);
    input.draw(frame, text, theme.base(), true);
    frame.render_widget(Line::styled(completions.join(" · "), theme.tone(Tone::Muted)), rest);
}
