//! The `/` filter.

use nucleo_matcher::pattern::{CaseMatching, Normalization, Pattern};
use nucleo_matcher::{Matcher, Utf32Str};
use regex::Regex;

use crate::sources::Labels;

pub enum Filter {
    /// Each must match, or with `true` must not.
    Terms(Vec<(bool, Regex)>),
    Fuzzy(Pattern, Box<Matcher>),
    /// `key`, `!key`, `key=value` and `key!=value`.
    Labels(Vec<String>),
}

impl Filter {
    pub fn parse(text: &str) -> Self {
        if let Some(rest) = text.strip_prefix("-f ") {
            return Self::Fuzzy(Pattern::parse(rest, CaseMatching::Ignore, Normalization::Smart), Box::default());
        }
        if let Some(rest) = text.strip_prefix("-l ") {
            return Self::Labels(
                rest.split([',', ' ']).filter(|term| !term.is_empty()).map(|term| term.replace("==", "=")).collect(),
            );
        }
        let term = |word: &str| {
            let (negated, word) = word.strip_prefix('!').map_or((false, word), |rest| (true, rest));
            // Rows are held in lower case, so a plain word is a plain search. Half a pattern is taken literally.
            let literal = || Regex::new(&regex::escape(&word.to_lowercase()));
            let pattern = if word.chars().all(|c| c.is_alphanumeric() || c == '-') {
                literal()
            } else {
                Regex::new(&format!("(?im){word}")).or_else(|_| literal())
            };
            pattern.ok().filter(|_| !word.is_empty()).map(|pattern| (negated, pattern))
        };
        Self::Terms(text.split_whitespace().filter_map(term).collect())
    }

    /// `text` has one cell per line, so that `^` and `$` anchor to a cell.
    pub fn admits<'a>(&mut self, text: &str, labels: impl FnOnce() -> Option<&'a Labels>) -> bool {
        match self {
            Self::Terms(terms) => terms.iter().all(|(negated, pattern)| pattern.is_match(text) != *negated),
            Self::Fuzzy(pattern, matcher) => {
                text.lines().any(|cell| pattern.score(Utf32Str::new(cell, &mut Vec::new()), matcher).is_some())
            }
            Self::Labels(terms) => labels().is_some_and(|labels| {
                terms.iter().all(|term| match (term.split_once("!="), term.split_once('='), term.strip_prefix('!')) {
                    (Some((key, value)), ..) => labels.get(key) != Some(value),
                    (_, Some((key, value)), _) => labels.get(key) == Some(value),
                    (.., Some(key)) => labels.get(key).is_none(),
                    _ => labels.get(term).is_some(),
                })
            }),
        }
    }
}
