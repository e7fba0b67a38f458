//! A wizard's form.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::{Line, Span};
use ratatui::widgets::Block;
use unicode_width::UnicodeWidthStr;

use super::columns::fitted;
use super::{Hints, paragraph};
use crate::console::keys::{FORM, FormKey};
use crate::console::theme::Theme;
use crate::console::wizard::{Field, FieldValue, FormPage};
use crate::engine::{StyledText, Tone};
use crate::text::truncated_list;

pub fn draw(frame: &mut Frame, area: Rect, block: Block, page: &mut FormPage, command: &str, theme: &Theme) -> Hints {
    let inner = block.inner(area);
    frame.render_widget(block, area);
    let mut intro = StyledText::default();
    intro.line(Tone::Plain, page.command.about());
    if let Some(source) = &page.settled {
        intro.line(Tone::Heading, format!("on {source}"));
    }
    let intro = intro.wrapped(inner.width.into());
    let [top, fields, rest] = Layout::vertical([
        Constraint::Length(intro.0.len() as u16 + 1),
        Constraint::Length(page.fields.len() as u16 + 1),
        Constraint::Fill(1),
    ])
    .areas(inner);
    frame.render_widget(paragraph(&intro.0, theme), top);
    let width = page.fields.iter().map(|field| field.label.width()).max().unwrap_or(0);
    for ((index, field), row) in page.fields.iter_mut().enumerate().zip(fields.rows()) {
        draw_field(frame, row, field, width, index == page.focus, theme);
    }

    let (mut below, field, suggestions) = (StyledText::default(), page.fields.get(page.focus), page.suggestions());
    if let Some(error) = &page.error {
        below.block(Tone::Bad, "", &format!("✗ {error}")).line(Tone::Plain, "");
    }
    if let Some(field) = field {
        below.line(Tone::Plain, format!("{}{}", field.help, if field.required { " (required)" } else { "" }));
    }
    if !suggestions.is_empty() {
        below.line(Tone::Busy, format!("→ {}", truncated_list(&suggestions)));
    }
    below.heading(Tone::Muted, command);
    let mut lines = below.wrapped(rest.width.into()).0;
    if lines.len() > rest.height.into() {
        lines.retain(|line| !line.text().is_empty());
    }
    frame.render_widget(paragraph(&lines, theme), rest);
    FORM.hints(|key| match key {
        FormKey::Complete | FormKey::Suggest => !suggestions.is_empty(),
        FormKey::Toggle => field.is_some_and(|field| matches!(field.value, FieldValue::Flag(_))),
        _ => true,
    })
}

/// A field that is empty and out of focus says what it is for.
fn draw_field(frame: &mut Frame, row: Rect, field: &mut Field, width: usize, focused: bool, theme: &Theme) {
    let label = format!("{:<width$} {}", field.label, if field.required { '*' } else { ' ' });
    let place = draw_label(frame, row, &label, focused, theme);
    let help = |room: u16| Span::styled(fitted(&field.help, room.into()), theme.tone(Tone::Muted));
    match &mut field.value {
        FieldValue::Flag(set) => {
            let mark = Span::raw(if *set { "[x] " } else { "[ ] " });
            frame.render_widget(Line::from(vec![mark, help(place.width.saturating_sub(4))]), place)
        }
        FieldValue::Text(input) if input.text().is_empty() && !focused => frame.render_widget(help(place.width), place),
        FieldValue::Text(input) => input.draw(frame, place, theme.base().bold(), focused),
    }
}

/// Gives the rest of the row.
pub fn draw_label(frame: &mut Frame, row: Rect, label: &str, focused: bool, theme: &Theme) -> Rect {
    let [left, right] =
        Layout::horizontal([Constraint::Length(label.width() as u16 + 2), Constraint::Fill(1)]).areas(row);
    let (sign, tone) = if focused { ("▌", Tone::Heading) } else { (" ", Tone::Plain) };
    frame.render_widget(Line::styled(format!("{sign}{label}"), theme.tone(tone)), left);
    right
}
