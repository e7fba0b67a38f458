//! Every wizard has the same layout: a page, and under it whatever is asked.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType, Paragraph, Wrap};
use unicode_width::UnicodeWidthStr;

use super::{Hints, draw_scroll, panel, paragraph};
use crate::console::input::Input;
use crate::console::theme::Theme;
use crate::console::wizard::{Confirmation, Field, Focus, FormPage, Step, Wizard};
use crate::engine::{Prose, Tone};
use crate::text::inert;

/// Below this, a plan cannot be shown well enough to be approved.
const SMALLEST: (u16, u16) = (50, 14);

pub fn draw(frame: &mut Frame, area: Rect, wizard: &mut Wizard, theme: &Theme) -> Hints {
    let block = |step: &str| panel(&format!("{} › {step}", wizard.title), Tone::Heading, theme);
    match (&mut wizard.step, &mut wizard.form) {
        (Step::Form, Some(page)) => draw_form(frame, area, block("what"), page, theme),
        (Step::Form | Step::Planning(_), _) => {
            frame.render_widget(
                Paragraph::new("◐ reading live state and judging")
                    .style(theme.tone(Tone::Busy))
                    .block(block("planning")),
                area,
            );
            vec![("esc", "back")]
        }
        (Step::Review(confirmation), _) => draw_review(frame, area, block("review"), confirmation, theme),
        (Step::Running(running), _) => {
            let inner = block("").inner(area);
            let prose = running.window(inner.height.into()).wrapped(inner.width.into());
            frame.render_widget(paragraph(&prose.0, theme).block(block("running")), area);
            if running.is_detaching() {
                vec![("", "stopping at the next wait"), ("ctrl-c", "quit now")]
            } else {
                vec![("esc", "stop waiting; resume later from :ops")]
            }
        }
        (Step::End(scroll), _) => {
            draw_scroll(frame, area, block("result"), scroll, theme);
            vec![("enter", "close"), ("↑↓", "scroll"), ("c", "copy")]
        }
    }
}

fn draw_input(
    frame: &mut Frame,
    row: Rect,
    label: &str,
    input: Option<&mut Input>,
    focused: bool,
    theme: &Theme,
) -> Rect {
    let [left, right] =
        Layout::horizontal([Constraint::Length(label.width() as u16 + 2), Constraint::Fill(1)]).areas(row);
    let (sign, tone) = if focused { ("▌", Tone::Heading) } else { (" ", Tone::Plain) };
    frame.render_widget(Line::styled(format!("{sign}{label}"), theme.tone(tone)), left);
    if let Some(input) = input {
        input.draw(frame, right, theme.base().underlined(), focused);
    }
    right
}

fn draw_form(frame: &mut Frame, area: Rect, block: Block, page: &mut FormPage, theme: &Theme) -> Hints {
    let inner = block.inner(area);
    frame.render_widget(block, area);
    let mut intro = Prose::default();
    intro
        .line(Tone::Plain, page.command.about())
        .line(Tone::Muted, page.source.as_ref().map(|source| format!("on {source}")).unwrap_or_default());
    let intro = intro.wrapped(inner.width.into());
    let heights = [
        Constraint::Length(intro.0.len() as u16 + 1),
        Constraint::Length(page.fields.len() as u16 + 1),
        Constraint::Fill(1),
    ];
    let [top, fields, rest] = Layout::vertical(heights).areas(inner);
    frame.render_widget(paragraph(&intro.0, theme), top);

    let width = page.fields.iter().map(|field| field.label.width()).max().unwrap_or(0);
    for ((index, Field { label, input, checked, .. }), row) in page.fields.iter_mut().enumerate().zip(fields.rows()) {
        let value = draw_input(frame, row, &format!("{label:<width$} "), input.as_mut(), index == page.focus, theme);
        if input.is_none() {
            frame.render_widget(if *checked { "[x]" } else { "[ ]" }, value);
        }
    }
    let mut below = Prose::default();
    if let Some(error) = &page.error {
        below.block(Tone::Bad, "", &format!("✗ {error}")).line(Tone::Plain, "");
    }
    below.line(Tone::Plain, page.fields.get(page.focus).map_or("", |field| &field.help));
    if !page.suggestions.is_empty() {
        below.line(Tone::Busy, format!("→ {}", crate::text::some_of(&page.suggestions)));
    }
    below.heading(Tone::Muted, page.command_line());
    frame.render_widget(paragraph(&below.wrapped(rest.width.into()).0, theme), rest);
    let go = if page.command.is_operation() { "plan it" } else { "ask" };
    vec![("enter", go), ("tab", "complete or next"), ("↑↓", "field"), ("space", "toggle"), ("esc", "cancel")]
}

fn draw_review(frame: &mut Frame, area: Rect, mut block: Block, page: &mut Confirmation, theme: &Theme) -> Hints {
    let entry = page.run.entry();
    let place = inert(&format!("on {} as {}", entry.source, page.judged.user.username)).into_owned();
    let name_label = inert(&format!("Type {}:", page.judged.name_to_type().unwrap_or_default())).into_owned();
    let too_long = place.width().max(name_label.width()) + 6 > area.width.into();
    if area.width < SMALLEST.0 || area.height < SMALLEST.1 || (too_long && area.width < 76) {
        page.drawn = None;
        frame.render_widget(
            Paragraph::new("The terminal is too small to confirm this. Enlarge it, or press esc.")
                .wrap(Wrap { trim: true }),
            area,
        );
        return vec![("esc", "back")];
    }
    page.drawn = Some(page.focus);

    let (refused, waived) = (page.judged.is_refused(), page.judged.waived().is_some());
    let grave = refused || page.judged.name_to_type().is_some();
    let mut ask = panel(
        &if refused { format!("Refused {place}") } else { format!("Confirm {place}") },
        if grave { Tone::Bad } else { Tone::Heading },
        theme,
    );
    if waived {
        let alarm = theme.tone(Tone::Bad);
        let banner =
            Span::styled(format!(" BREAK GLASS: {} ", page.judged.waived().unwrap_or_default()), alarm.reversed());
        block = Block::bordered()
            .padding(ratatui::widgets::Padding::horizontal(1))
            .border_type(BorderType::Double)
            .border_style(alarm)
            .title(banner);
        ask = ask.border_type(BorderType::Double).border_style(alarm);
    }
    // A name too long for its label is in the plan's title, which wraps.
    let name_label =
        if name_label.width() * 2 > area.width.into() { "Type the target's name:".into() } else { name_label };
    let inputs = u16::from(page.reason.is_some()) + u16::from(page.name.is_some());
    let [plan, question] = Layout::vertical([Constraint::Fill(1), Constraint::Length(inputs + 3)]).areas(area);
    draw_scroll(frame, plan, block, &mut page.scroll, theme);
    let mut rows = ask.inner(question).rows().collect::<Vec<_>>().into_iter();
    frame.render_widget(ask, question);
    for (label, input, focus) in
        [("Reason:", &mut page.reason, Focus::Reason), (&*name_label, &mut page.name, Focus::Name)]
    {
        if let Some((input, row)) = input.as_mut().and_then(|input| Some((input, rows.next()?))) {
            draw_input(frame, row, label, Some(input), page.focus == focus, theme);
        }
    }
    let button = |word: &str, focus| match page.focus == focus {
        true => Span::styled(format!("▌[ {word} ]"), theme.tone(Tone::Heading).reversed()),
        false => Span::raw(format!(" [ {word} ]")),
    };
    let mut buttons = Line::from(vec![button(if refused { "Close" } else { "Cancel" }, Focus::Cancel), " ".into()]);
    if !refused {
        buttons.push_span(button(if waived { "Break glass" } else { "Confirm" }, Focus::Confirm));
    }
    let remark = page.lack.clone().or(page.glass.map(|rule| format!("b breaks glass for {rule}")));
    buttons.push_span(Span::styled(format!("  {}", inert(&remark.unwrap_or_default())), theme.tone(Tone::Warn)));
    rows.take(1).for_each(|row| frame.render_widget(&buttons, row));

    let mut hints = vec![("↑↓", "scroll"), ("tab", "next"), ("enter", "press"), ("esc", "back")];
    hints.extend(page.glass.map(|_| ("b", "break glass")));
    hints
}
