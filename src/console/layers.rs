//! What can lie over the table. The topmost layer takes all input.

use super::actions::Deed;
use super::input::Input;
use super::keys::Motion;
use super::matrix::MatrixPage;
use super::task::{Task, Waker};
use super::wizard::Wizard;
use crate::engine::{Prose, Tone};

pub enum Layer {
    Filter(Input),
    Command(Input),
    Menu(Menu),
    Page(Page),
    Matrix(Box<MatrixPage>),
    Wizard(Box<Wizard>),
}

pub struct Menu {
    pub title: String,
    pub items: Vec<Item>,
    pub cursor: usize,
}

pub struct Item {
    pub label: String,
    pub about: String,
    pub deed: Deed,
}

/// Prose that scrolls. It is wrapped once per width.
#[derive(Default)]
pub struct Scroll {
    prose: Prose,
    wrapped: (usize, Prose),
    top: usize,
    height: usize,
}

impl Scroll {
    pub fn new(prose: Prose) -> Self {
        Self { prose, ..Self::default() }
    }

    pub fn text(&self) -> String {
        self.prose.to_string()
    }

    pub fn go(&mut self, motion: Motion) {
        self.top = motion.apply(self.top, self.wrapped.1.0.len().saturating_sub(self.height), self.height);
    }

    /// The lines in view, and how many more lie below.
    pub fn window(&mut self, width: usize, height: usize) -> (&[crate::engine::Line], usize) {
        if self.wrapped.0 != width {
            self.wrapped = (width, self.prose.wrapped(width));
        }
        self.height = height;
        self.go(Motion::Lines(0));
        let rest = &self.wrapped.1.0[self.top..];
        (&rest[..height.min(rest.len())], rest.len().saturating_sub(height))
    }
}

pub struct Page {
    pub title: String,
    pub scroll: Scroll,
    loading: Option<Task<Prose>>,
}

impl Page {
    pub fn new(title: impl Into<String>, prose: Prose) -> Self {
        Self { title: title.into(), scroll: Scroll::new(prose), loading: None }
    }

    pub fn fetching(title: String, waker: &Waker, fetch: impl FnOnce() -> Prose + Send + 'static) -> Self {
        let waiting = Prose::default().line(Tone::Busy, format!("{}loading", Tone::Busy.sign())).clone();
        Self { loading: Some(Task::spawn(waker, |send| send(fetch()))), ..Self::new(title, waiting) }
    }

    pub fn catch_up(&mut self) {
        if let Some(prose) = self.loading.as_ref().and_then(Task::next) {
            (self.scroll, self.loading) = (Scroll::new(prose), None);
        }
    }
}
