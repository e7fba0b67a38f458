//! A menu, over the middle of the table.

use ratatui::Frame;
use ratatui::layout::{Constraint, Rect};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Clear, Padding, Paragraph};
use unicode_width::UnicodeWidthStr;

use super::columns::{GUTTER, fitted};
use super::{Hints, more_below, panel};
use crate::console::menu::{Menu, MenuItem};
use crate::console::theme::Theme;
use crate::engine::Tone;
use crate::text::sanitize;

/// The borders, the cursor's sign and the gutters.
const TRIM: usize = 3 + 2 * GUTTER;

pub fn draw(frame: &mut Frame, body: Rect, menu: &Menu, theme: &Theme) -> Hints {
    let widest = |text: fn(&MenuItem) -> &str| menu.items.iter().map(|item| text(item).width()).max().unwrap_or(0);
    let labels = widest(|item| &item.label);
    let abouts = widest(|item| &item.about).max(menu.title.width().saturating_sub(labels));
    let abouts = abouts.min(usize::from(body.width).saturating_sub(labels + TRIM));
    let line = |(index, item): (usize, &MenuItem)| {
        let (label, about) = (fitted(&item.label, labels), fitted(&sanitize(&item.about), abouts));
        match index == menu.cursor {
            true => Line::from(vec![
                Span::styled("▌", theme.tone(Tone::Heading)),
                Span::styled(label + &about, theme.selected()),
            ]),
            false => Line::from(vec![format!(" {label}").into(), Span::styled(about, theme.tone(Tone::Muted))]),
        }
    };
    let lines: Vec<Line> = menu.items.iter().enumerate().map(line).collect();
    let length = |cells: usize| Constraint::Length(cells.try_into().unwrap_or(u16::MAX));
    let area = body.centered(length(labels + abouts + TRIM), length(lines.len() + 2));
    let scroll = (menu.cursor as u16 + 3).saturating_sub(area.height);
    let below = more_below((lines.len() + 2).saturating_sub((area.height + scroll).into()), theme);
    let block = panel(&menu.title, Tone::Heading, theme)
        .padding(Padding::ZERO)
        .border_style(theme.tone(Tone::Heading).not_bold());
    frame.render_widget(Clear, area);
    frame.render_widget(
        Paragraph::new(lines).scroll((scroll, 0)).style(theme.base()).block(block.title_bottom(below)),
        area,
    );
    vec!["↑↓ choose", "enter open", "esc close"]
}
