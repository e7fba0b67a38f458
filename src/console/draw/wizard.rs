//! Every wizard has the same layout: a page, and under it whatever is asked.

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::widgets::Paragraph;

use super::{Hints, draw_scroll, form, panel, paragraph, review};
use crate::console::keys::RUNNING;
use crate::console::theme::Theme;
use crate::console::wizard::{Wizard, WizardPage};
use crate::engine::Tone;

pub fn draw(frame: &mut Frame, area: Rect, wizard: &mut Wizard, theme: &Theme) -> Hints {
    let command = wizard.command_line().unwrap_or_default();
    let has_rows = !wizard.answered_rows().is_empty();
    let block = |step: &str| panel(&format!("{} › {step}", wizard.title), Tone::Heading, theme);
    match (&mut wizard.step, &mut wizard.form) {
        (WizardPage::Form, Some(page)) => form::draw(frame, area, block("form"), page, &command, theme),
        (WizardPage::Form | WizardPage::Planning(_), _) => {
            let waiting = Paragraph::new("◐ reading live state and judging").style(theme.tone(Tone::Busy));
            frame.render_widget(waiting.block(block("planning")), area);
            vec!["esc back"]
        }
        (WizardPage::Review(page), _) => review::draw(frame, area, block("review"), page, &command, theme),
        (WizardPage::Running(running), _) => {
            let inner = block("").inner(area);
            let styled = running.window(inner.height.into()).wrapped(inner.width.into());
            frame.render_widget(paragraph(&styled.0, theme).block(block("running")), area);
            if running.is_detaching() {
                vec!["◐ stopping at the next wait", "ctrl-c quit now"]
            } else {
                RUNNING.hints(|_| true)
            }
        }
        (WizardPage::End(scroll), form) => {
            draw_scroll(frame, area, block("result"), scroll, theme);
            ["enter close", "↑↓ scroll", "c copy"]
                .into_iter()
                .chain(has_rows.then_some("m go to a row"))
                .chain(form.as_ref().map(|_| "esc back"))
                .collect()
        }
    }
}
