//! Drawing. Every screen is a header, a body and a line of hints.

mod detail;
mod header;
mod matrix;
mod table;
mod wizard;

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType, Clear, Padding, Paragraph};
use unicode_width::UnicodeWidthStr;

pub use detail::details;

use super::app::App;
use super::keys;
use super::layers::{Layer, Menu, Scroll};
use super::theme::Theme;
use crate::engine::{self, Tone};

/// From this width on, details sit beside the table instead of under it.
const SIDE_BY_SIDE: u16 = 140;

type Hints = Vec<(&'static str, &'static str)>;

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
            None => keys::hints(),
            Some(Layer::Menu(menu)) => draw_menu(frame, body, menu, theme),
            Some(Layer::Wizard(wizard)) => wizard::draw(frame, body, wizard, theme),
            Some(Layer::Matrix(page)) => {
                matrix::draw(frame, body, page, self.view.prepared().map_or(&[], |it| &it.sheet.gaps), theme)
            }
            Some(Layer::Page(page)) => {
                draw_scroll(frame, body, panel(&page.title, Tone::Heading, theme), &mut page.scroll, theme);
                vec![("↑↓", "scroll"), ("c", "copy"), ("esc", "back")]
            }
            Some(Layer::Filter(input)) => return draw_prompt(frame, bottom, "/", input, &[], theme),
            Some(Layer::Command(input)) => return draw_prompt(frame, bottom, ":", input, &completions, theme),
        };
        match &self.notice {
            Some(notice) => {
                frame.render_widget(Line::styled(format!(" {}", notice.text()), theme.tone(notice.tone)), bottom)
            }
            None => draw_hints(frame, bottom, &hints, theme),
        }
    }

    fn draw_view(&mut self, frame: &mut Frame, area: Rect) {
        let has_details = self.view.prepared().is_some_and(|prepared| prepared.has_details);
        let [list, pane] = match () {
            () if self.wide || self.view.shown.is_empty() => [area, Rect::ZERO],
            () if area.width >= SIDE_BY_SIDE => {
                Layout::horizontal([Constraint::Fill(1), Constraint::Length(area.width * 3 / 10)]).areas(area)
            }
            () if has_details && area.height >= 18 => {
                Layout::vertical([Constraint::Fill(1), Constraint::Length(area.height / 3)]).areas(area)
            }
            () => [area, Rect::ZERO],
        };
        let trail: String = self.trail.iter().map(|view| format!("{} › ", view.table.title)).collect();
        table::draw(frame, list, &mut self.view, &trail, self.world.sources.len(), &self.theme);
        if let Some(row) = self.view.current().filter(|_| !pane.is_empty()) {
            let block = panel(&super::actions::label(row), Tone::Heading, &self.theme);
            draw_scroll(frame, pane, block, &mut Scroll::new(details(self.view.table, row, None)), &self.theme);
        }
    }
}

fn panel(title: &str, tone: Tone, theme: &Theme) -> Block<'static> {
    let title = Span::styled(format!(" {} ", crate::text::inert(title)), theme.tone(tone).not_dim());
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
    let (lines, below) = scroll.window(inner.width.into(), inner.height.into());
    let more = Line::styled(
        if below > 0 { format!(" ↓ {below} more ") } else { String::new() },
        theme.tone(Tone::Warn).not_dim(),
    );
    frame.render_widget(paragraph(lines, theme).block(block.title_bottom(more.right_aligned())), area);
}

fn draw_hints(frame: &mut Frame, area: Rect, hints: &Hints, theme: &Theme) {
    let mut line = Line::default();
    for (key, word) in hints {
        let spans = [Span::styled(format!(" {key}"), theme.tone(Tone::Heading)), Span::raw(format!(" {word}  "))];
        if line.width() + key.width() + word.width() + 2 <= area.width.into() {
            line.extend(spans);
        }
    }
    frame.render_widget(line, area);
}

fn draw_prompt(
    frame: &mut Frame,
    area: Rect,
    sign: &str,
    input: &mut super::input::Input,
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

fn draw_menu(frame: &mut Frame, body: Rect, menu: &Menu, theme: &Theme) -> Hints {
    let label_width = menu.items.iter().map(|item| item.label.width()).max().unwrap_or(0);
    let line = |(index, item): (usize, &super::layers::Item)| {
        let about = Span::styled(crate::text::inert(&item.about).into_owned(), theme.tone(Tone::Muted));
        let sign = if index == menu.cursor { "▌" } else { " " };
        let line = Line::from(vec![format!("{sign}{:<label_width$}  ", item.label).into(), about]);
        if index == menu.cursor { line.patch_style(theme.selected()) } else { line }
    };
    let lines: Vec<Line> = menu.items.iter().enumerate().map(line).collect();
    let width = lines.iter().map(Line::width).chain([menu.title.width()]).max().unwrap_or(0) + 4;
    let area = body
        .centered(Constraint::Length(width.try_into().unwrap_or(u16::MAX)), Constraint::Length(lines.len() as u16 + 2));
    let scroll = (menu.cursor as u16 + 3).saturating_sub(area.height);
    frame.render_widget(Clear, area);
    frame.render_widget(
        Paragraph::new(lines).scroll((scroll, 0)).style(theme.base()).block(panel(&menu.title, Tone::Heading, theme)),
        area,
    );
    vec![("↑↓", "choose"), ("enter", "open"), ("esc", "close")]
}
