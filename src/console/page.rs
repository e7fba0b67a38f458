//! Text that scrolls, and the pages that show it.

use super::keys::Motion;
use super::task::{Task, Waker};
use crate::engine::{Line, StyledText, Tone};

/// Prose that scrolls. It is wrapped once per width.
#[derive(Default)]
pub struct Scroll {
    styled: StyledText,
    /// Lines after the prose that may change while it is read.
    tail: StyledText,
    /// What takes its place below a width.
    narrow: Option<(usize, StyledText)>,
    wrapped: (usize, StyledText),
    top: usize,
    height: usize,
}

impl Scroll {
    pub fn new(styled: StyledText) -> Self {
        Self { styled, ..Self::default() }
    }

    pub fn or_below(self, width: usize, styled: StyledText) -> Self {
        Self { narrow: Some((width, styled)), ..self }
    }

    pub fn text(&self) -> String {
        format!("{}{}", self.styled, self.tail)
    }

    pub fn set_tail(&mut self, tail: StyledText) {
        if self.tail != tail {
            (self.tail, self.wrapped.0) = (tail, 0);
        }
    }

    pub fn go(&mut self, motion: Motion) {
        self.top = motion.apply(self.top, self.wrapped.1.0.len().saturating_sub(self.height), self.height);
    }

    /// The lines in view, and how many more lie below.
    pub fn window(&mut self, width: usize, height: usize) -> (&[Line], usize) {
        if self.wrapped.0 != width {
            let narrow = self.narrow.as_ref().filter(|(limit, _)| width < *limit);
            self.wrapped = (width, narrow.map_or(&self.styled, |(_, styled)| styled).wrapped(width));
            self.wrapped.1.append(&self.tail.wrapped(width));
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
    loading: Option<Task<StyledText>>,
}

impl Page {
    pub fn new(title: impl Into<String>, styled: StyledText) -> Self {
        Self { title: title.into(), scroll: Scroll::new(styled), loading: None }
    }

    pub fn fetching(title: String, waker: &Waker, fetch: impl FnOnce() -> StyledText + Send + 'static) -> Self {
        let waiting = StyledText::default().line(Tone::Busy, format!("{}loading", Tone::Busy.sign())).clone();
        Self { loading: Some(Task::spawn(waker, |send| send(fetch()))), ..Self::new(title, waiting) }
    }

    pub fn catch_up(&mut self) {
        if let Some(styled) = self.loading.as_ref().and_then(Task::next) {
            (self.scroll, self.loading) = (Scroll::new(styled), None);
        }
    }
}
