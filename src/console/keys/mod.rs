//! Each kind of page has one key table, which drives dispatch, the hint bar, help and the manual.

mod pages;
mod tables;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

pub use pages::{EDITOR, EditorKey, FORM, FormKey, MATRIX, MatrixKey, REVIEW, RUNNING, ReviewKey};
pub use tables::{KeyAction, TABLES};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Motion {
    Lines(isize),
    Pages(isize),
    Top,
    Bottom,
}

impl Motion {
    /// Where it leads from `at`, among positions 0 to `last`.
    pub fn apply(self, at: usize, last: usize, page: usize) -> usize {
        match self {
            Self::Lines(lines) => at.saturating_add_signed(lines),
            Self::Pages(pages) => at.saturating_add_signed(pages * page.max(1) as isize),
            Self::Top => 0,
            Self::Bottom => last,
        }
        .min(last)
    }
}

struct Binding<A> {
    keys: &'static [&'static str],
    action: A,
    /// A key and a word or two for the hint bar, if it is shown there.
    hint: &'static str,
    help: &'static str,
}

const fn bind<A>(keys: &'static [&'static str], action: A, hint: &'static str, help: &'static str) -> Binding<A> {
    Binding { keys, action, hint, help }
}

pub struct Keymap<A: 'static>(&'static [Binding<A>]);

impl<A: Copy> Keymap<A> {
    pub fn action(&self, key: &str) -> Option<A> {
        self.0.iter().find(|binding| binding.keys.contains(&key)).map(|binding| binding.action)
    }

    /// The hints of the actions that are of use just now.
    pub fn hints(&self, applies: impl Fn(A) -> bool) -> Vec<&'static str> {
        self.0.iter().filter(|it| !it.hint.is_empty() && applies(it.action)).map(|it| it.hint).collect()
    }

    /// Each binding's keys, and what they do.
    pub fn reference(&self) -> Vec<(String, &'static str)> {
        self.0.iter().map(|binding| (binding.keys.join(", "), binding.help)).collect()
    }
}

/// A key as the table spells it.
pub fn name(key: KeyEvent) -> String {
    let held = |modifier, prefix| if key.modifiers.contains(modifier) { prefix } else { "" };
    let (control, alt) = (held(KeyModifiers::CONTROL, "ctrl-"), held(KeyModifiers::ALT, "alt-"));
    match key.code {
        KeyCode::Char(' ') => format!("{control}{alt}space"),
        KeyCode::Char(c) => format!("{control}{alt}{c}"),
        KeyCode::BackTab => "shift-tab".into(),
        code => format!("{control}{alt}{}{}", held(KeyModifiers::SHIFT, "shift-"), format!("{code:?}").to_lowercase()),
    }
}
