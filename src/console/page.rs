//! Text that scrolls, and the pages that show it.

use crossterm::event::Event;
use itertools::Itertools;
use regex::Regex;

use super::input::TextInput;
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
    /// What `/` looks for, and the wrapped line on which it was last found.
    search: Option<(Regex, Option<usize>)>,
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

    /// Looks for the text, in either case, from the top of the screen on.
    pub fn search(&mut self, text: &str) {
        let pattern = Regex::new(&format!("(?i){}", regex::escape(text))).ok().filter(|_| !text.is_empty());
        self.search = pattern.map(|pattern| (pattern, None));
        self.next_match(true);
    }

    fn matches(&self) -> Vec<usize> {
        let lines = self.wrapped.1.0.iter();
        self.sought().map(|pattern| lines.positions(|line| pattern.is_match(line.text())).collect()).unwrap_or_default()
    }

    /// It goes round at the end.
    pub fn next_match(&mut self, forward: bool) {
        let (all, top) = (self.matches(), self.top);
        let Some((_, current)) = &mut self.search else { return };
        *current = match forward {
            true => all.iter().find(|at| current.map_or(**at >= top, |current| **at > current)).or(all.first()),
            false => all.iter().rfind(|at| **at < current.unwrap_or(top)).or(all.last()),
        }
        .copied();
        self.top = current.map_or(top, |line| line.saturating_sub(2));
    }

    pub fn sought(&self) -> Option<&Regex> {
        self.search.as_ref().map(|(pattern, _)| pattern)
    }

    pub fn search_summary(&self) -> Option<String> {
        let (all, (_, current)) = (self.matches(), self.search.as_ref()?);
        let place = all.iter().position(|at| Some(*at) == *current).map_or(1, |at| at + 1);
        Some(if all.is_empty() { "no match".into() } else { format!("match {place} of {}", all.len()) })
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
    /// The `/` prompt, while it is open.
    pub sought: Option<TextInput>,
    loading: Option<Task<StyledText>>,
}

impl Page {
    pub fn new(title: impl Into<String>, styled: StyledText) -> Self {
        Self { title: title.into(), scroll: Scroll::new(styled), sought: None, loading: None }
    }

    pub fn fetching(title: String, waker: &Waker, fetch: impl FnOnce() -> StyledText + Send + 'static) -> Self {
        let waiting = StyledText::default().line(Tone::Busy, format!("{}loading", Tone::Busy.sign())).clone();
        Self { loading: Some(Task::spawn(waker, |send| send(fetch()))), ..Self::new(title, waiting) }
    }

    /// Says whether the key was for the search.
    pub fn search(&mut self, event: &Event, key: &str) -> bool {
        match (&mut self.sought, key) {
            (Some(_), "enter") => self.sought = None,
            (Some(_), "esc") => {
                self.sought = None;
                self.scroll.search("");
            }
            (Some(input), _) => {
                input.edit(event);
                self.scroll.search(input.text());
            }
            (None, "/") => self.sought = Some(TextInput::new("")),
            (None, "n" | "N") => self.scroll.next_match(key == "n"),
            (None, _) => return false,
        }
        true
    }

    pub fn catch_up(&mut self) {
        if let Some(styled) = self.loading.as_ref().and_then(Task::next) {
            (self.scroll, self.loading) = (Scroll::new(styled), None);
        }
    }
}
