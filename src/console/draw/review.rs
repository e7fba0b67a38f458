//! A wizard's review: the plan, the command line that does the same, and the question.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Margin, Rect};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType, Padding, Paragraph, Wrap};
use unicode_width::UnicodeWidthStr;

use super::form::draw_label;
use super::{Hints, draw_scroll, panel, paragraph};
use crate::console::keys::{REVIEW, ReviewKey};
use crate::console::theme::Theme;
use crate::console::wizard::{Confirmation, Focus};
use crate::engine::{StyledText, Tone};
use crate::text::{acting_as, sanitize};

/// Below this, a plan cannot be shown well enough to be approved.
const SMALLEST: (u16, u16) = (50, 14);

pub fn draw(
    frame: &mut Frame,
    area: Rect,
    mut block: Block,
    page: &mut Confirmation,
    command: &str,
    theme: &Theme,
) -> Hints {
    let actor = &page.judged.actor;
    let place = sanitize(&format!(
        "on {} as {}",
        page.run.record().source,
        acting_as(actor.caller.as_ref().map(|it| &*it.username), &actor.user.username)
    ))
    .into_owned();
    let name_label = sanitize(&format!("Type {}:", page.judged.name_to_type().unwrap_or_default())).into_owned();
    let too_long = place.width().max(name_label.width()) + 6 > area.width.into();
    if area.width < SMALLEST.0 || area.height < SMALLEST.1 || (too_long && area.width < 76) {
        page.drawn = None;
        let plea = Paragraph::new("The terminal is too small to confirm this. Enlarge it, or press esc.");
        frame.render_widget(plea.wrap(Wrap { trim: true }), area);
        return vec!["esc back"];
    }
    page.note_frame();

    let refused = page.judged.is_refused();
    let tone = if refused || page.judged.name_to_type().is_some() { Tone::Bad } else { Tone::Heading };
    let mut ask = panel(&format!("{} {place}", if refused { "Refused" } else { "Confirm" }), tone, theme);
    if let Some(rule) = page.judged.waived() {
        let alarm = theme.tone(Tone::Bad);
        let banner = Span::styled(format!(" BREAK GLASS: {rule} "), alarm.reversed());
        block = Block::bordered()
            .padding(Padding::horizontal(1))
            .border_type(BorderType::Double)
            .border_style(alarm)
            .title(banner);
        ask = ask.border_type(BorderType::Double).border_style(alarm);
    }
    let pinned = place_command(page, command, area);
    let inputs = u16::from(page.reason.is_some()) + u16::from(page.name.is_some());
    let heights = [Constraint::Fill(1), Constraint::Length(pinned.0.len() as u16), Constraint::Length(inputs + 3)];
    let [plan, between, question] = Layout::vertical(heights).areas(area);
    draw_scroll(frame, plan, block, &mut page.scroll, theme);
    frame.render_widget(paragraph(&pinned.0, theme), between.inner(Margin::new(2, 0)));

    // A name too long for its label is in the plan's title, which wraps.
    let name_label = if name_label.width() * 2 > area.width.into() { "Type the target's name:" } else { &name_label };
    draw_question(frame, ask.inner(question), page, name_label, theme);
    frame.render_widget(ask, question);
    REVIEW.hints(|key| match key {
        ReviewKey::BreakGlass => page.waivable_rule.is_some(),
        ReviewKey::Next | ReviewKey::CopyCommand => !refused,
        ReviewKey::Reason => !refused && page.reason.is_none(),
        _ => true,
    })
}

/// A short command line stays in view. A long one ends the plan, since a part of one is not safe to run.
fn place_command(page: &mut Confirmation, command: &str, area: Rect) -> StyledText {
    let lines = StyledText::default().block(Tone::Muted, "", command).wrapped(usize::from(area.width) - 4);
    let (fits, mut tail) = (lines.0.len() <= usize::from(area.height) / 10, StyledText::default());
    if !fits {
        tail.line(Tone::Plain, "").line(Tone::Heading, "On the command line").block(Tone::Plain, "  ", command);
    }
    page.scroll.set_tail(tail);
    if fits { lines } else { StyledText::default() }
}

fn draw_question(frame: &mut Frame, area: Rect, page: &mut Confirmation, name_label: &str, theme: &Theme) {
    let mut rows = area.rows();
    for (label, input, focus) in
        [("Reason:", &mut page.reason, Focus::Reason), (name_label, &mut page.name, Focus::Name)]
    {
        if let Some((input, row)) = input.as_mut().and_then(|input| Some((input, rows.next()?))) {
            let place = draw_label(frame, row, label, page.focus == focus, theme);
            input.draw(frame, place, theme.base().underlined(), page.focus == focus);
        }
    }
    let button = |word: &str, focus| match page.focus == focus {
        true => Span::styled(format!("▌[ {word} ]"), theme.tone(Tone::Heading).reversed()),
        false => Span::raw(format!(" [ {word} ]")),
    };
    let mut buttons = Line::from(match page.judged.is_refused() {
        true => vec![button("Close", Focus::Cancel)],
        false => vec![button("Cancel", Focus::Cancel), " ".into(), button(page.button(), Focus::Confirm)],
    });
    let remark = page.lack.clone().or(page.next_step()).unwrap_or_default();
    buttons.push_span(Span::styled(format!("  {}", sanitize(&remark)), theme.tone(Tone::Warn)));
    rows.take(1).for_each(|row| frame.render_widget(&buttons, row));
}
