//! Filling in a policy's text.

use serde_json::{Value, json};

/// Values for the `$NAME` placeholders in a policy's expressions.
#[derive(Clone, Default)]
pub struct Placeholders(Vec<(&'static str, String)>);

impl Placeholders {
    /// Settings enter only as literals: JSON is valid CEL, and cannot break out of its quotes.
    pub fn literal(self, name: &'static str, value: impl serde::Serialize) -> Self {
        self.code(name, json!(value).to_string())
    }

    pub fn code(mut self, name: &'static str, code: impl Into<String>) -> Self {
        self.0.push((name, code.into()));
        self
    }

    /// One pass, so that a filled-in value is never searched for placeholders.
    pub fn fill(&self, text: &str) -> String {
        let mut pieces = text.split('$');
        let start = pieces.next().unwrap_or_default().to_owned();
        pieces.fold(start, |filled, piece| match self.0.iter().find(|(name, _)| piece.starts_with(name)) {
            Some((name, value)) => filled + value + &piece[name.len()..],
            None => filled + "$" + piece,
        })
    }

    pub(super) fn fill_all(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.fill(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.fill_all(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.fill_all(field)),
            _ => {}
        }
    }
}
