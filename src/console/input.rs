//! One line of text entry.

use crossterm::event::{Event, KeyCode};
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::Style;
use tui_textarea::{CursorMove, TextArea};

use super::keys;
use crate::text::sanitize;

pub struct TextInput(TextArea<'static>);

impl TextInput {
    pub fn new(text: &str) -> Self {
        let mut area = TextArea::new(vec![sanitize(text).into_owned()]);
        area.set_cursor_line_style(Style::new());
        area.move_cursor(CursorMove::End);
        Self(area)
    }

    pub fn text(&self) -> &str {
        self.0.lines().first().map_or("", String::as_str)
    }

    pub fn is_at_end(&self) -> bool {
        self.0.cursor().1 == self.text().chars().count()
    }

    /// A paste is text and nothing else: its line breaks neither submit nor confirm.
    pub fn edit(&mut self, event: &Event) {
        match event {
            Event::Paste(text) => {
                _ = self.0.insert_str(sanitize(&text.split_whitespace().collect::<Vec<_>>().join(" ")));
            }
            Event::Key(key) if keys::name(*key) == "ctrl-u" => *self = Self::new(""),
            Event::Key(key) if matches!(key.code, KeyCode::Enter | KeyCode::Tab) || keys::name(*key) == "ctrl-m" => {}
            Event::Key(key) => _ = self.0.input(*key),
            _ => {}
        }
    }

    pub fn draw(&mut self, frame: &mut Frame, area: Rect, style: Style, focused: bool) {
        self.0.set_style(style);
        self.0.set_cursor_style(if focused { style.reversed() } else { style });
        if !area.is_empty() {
            frame.render_widget(&self.0, area);
        }
    }
}

/// The candidates that the text could become, best first.
pub fn completions(text: &str, candidates: Vec<String>) -> Vec<String> {
    use nucleo_matcher::pattern::{AtomKind, CaseMatching, Normalization, Pattern};
    let pattern = Pattern::new(text, CaseMatching::Ignore, Normalization::Smart, AtomKind::Fuzzy);
    let mut matches: Vec<_> =
        pattern.match_list(candidates, &mut Default::default()).into_iter().map(|(word, _)| word).collect();
    matches.sort_by_key(|word| (word != text, !word.starts_with(text)));
    matches
}
