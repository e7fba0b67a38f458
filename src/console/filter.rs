//! The `/` filter.

use std::sync::LazyLock;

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
        static WORD: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r#"(!?)(?:"([^"]*)"?|'([^']*)'?|(\S+))"#).expect("valid pattern"));
        let term = |parts: regex::Captures| {
            let (quoted, negated) = (parts.get(2).or(parts.get(3)), !parts[1].is_empty());
            let word = quoted.or(parts.get(4)).map(|it| it.as_str()).filter(|word| !["", "!"].contains(word))?;
            // Rows are held in lower case, so a plain word is a plain search. Half a pattern is taken literally.
            let literal = || Regex::new(&regex::escape(&word.to_lowercase()));
            let is_plain = quoted.is_some() || word.chars().all(|c| c.is_alphanumeric() || c == '-');
            let pattern = if is_plain { literal() } else { Regex::new(&format!("(?im){word}")).or_else(|_| literal()) };
            Some((negated, pattern.ok()?))
        };
        Self::Terms(WORD.captures_iter(text).filter_map(term).collect())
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
