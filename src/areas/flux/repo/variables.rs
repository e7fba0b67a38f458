//! Flux's post-build variable substitution, for previews and moves alike.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

use crate::areas::flux::KUSTOMIZE;
use crate::engine::to_yaml;
use crate::sources::parse_yaml;

/// An escaped dollar; an expression, with its variable and the rest; or the start of one that is nested too deeply.
static EXPRESSION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\$\$|\$\{(?<length>#)?(?<name>\w+)(?<rest>(?:[^{}]|\{[^{}]*\})*)\}|\$\{").expect("valid pattern")
});

/// The variables of one Kustomization.
#[derive(Clone, Default, PartialEq)]
pub struct Variables {
    /// `None` is a value that cannot be known, such as an encrypted one.
    values: BTreeMap<String, Option<String>>,
    /// Some input was not read, so a variable that is not listed may have a value too.
    is_partial: bool,
    /// It substitutes even if there is no variable.
    always: bool,
}

/// An object with its variables filled in. Those that cannot be known stay as they were written.
pub struct Filled {
    pub object: Value,
    pub is_complete: bool,
}

impl Variables {
    /// `inputs` has what each entry of `substituteFrom` holds, or `None` if it was not read. Later ones win, and
    /// `substitute` wins over all.
    pub fn of(post_build: &Value, inputs: impl IntoIterator<Item = Option<Vec<(String, Option<String>)>>>) -> Self {
        let mut variables = Self { always: post_build["substituteStrategy"] == "Always", ..Self::default() };
        for input in inputs {
            match input {
                Some(values) => variables.values.extend(values),
                None => (variables.values, variables.is_partial) = (BTreeMap::new(), true),
            }
        }
        let inline = post_build["substitute"].as_object().into_iter().flatten();
        variables.values.extend(inline.map(|(name, value)| (name.clone(), value.as_str().map(Into::into))));
        variables
    }

    /// Only those that the Kustomization's own spec sets.
    pub fn inline(post_build: &Value) -> Self {
        Self::of(post_build, post_build["substituteFrom"].as_array().into_iter().flatten().map(|_| None))
    }

    /// The names of the variables that a text uses.
    pub fn used_in(text: &str) -> impl Iterator<Item = &str> {
        let names = text.split("${").skip(1).map(|rest| rest.trim_start_matches('#'));
        names.filter_map(|rest| {
            rest.split(|c: char| !c.is_alphanumeric() && c != '_').next().filter(|it| !it.is_empty())
        })
    }

    /// The text with those variables filled in that are known.
    pub fn fill_text(&self, text: &str) -> String {
        self.substitute(text, &mut true)
    }

    pub fn fill(&self, object: Value) -> Filled {
        let is_exempt = ["labels", "annotations"]
            .iter()
            .any(|map| object["metadata"][map][format!("{KUSTOMIZE}/substitute")] == "disabled");
        if is_exempt || (self.values.is_empty() && !self.is_partial && !self.always) || !has_dollar(&object) {
            return Filled { object, is_complete: true };
        }
        // Flux substitutes in the YAML text, so a value can turn into a number or a list.
        let mut is_complete = true;
        match parse_yaml(&self.substitute(&to_yaml(&object), &mut is_complete)).ok().and_then(|mut all| all.pop()) {
            Some(object) => Filled { object, is_complete },
            None => Filled { object, is_complete: false },
        }
    }

    fn substitute(&self, text: &str, is_complete: &mut bool) -> String {
        let replace = |found: &Captures| {
            let value = self.evaluate(found);
            *is_complete &= value.is_some();
            value.unwrap_or_else(|| found[0].into())
        };
        EXPRESSION.replace_all(text, replace).into_owned()
    }

    /// An unset variable without a default is unknown too: Flux 2.9 fails on it, and older releases leave it empty.
    fn evaluate(&self, found: &Captures) -> Option<String> {
        if &found[0] == "$$" {
            return Some("$".into());
        }
        let value = match self.values.get(found.name("name")?.as_str()) {
            Some(value) => Some(value.as_ref()?.replace('\n', "")),
            None if self.is_partial => return None,
            None => None,
        };
        let (rest, mut is_complete) = (&found["rest"], true);
        if let Some(default) = [":=", ":-", "="].iter().find_map(|operator| rest.strip_prefix(operator)) {
            let value = value.filter(|it| !it.is_empty()).unwrap_or_else(|| self.substitute(default, &mut is_complete));
            return is_complete.then_some(value);
        }
        transform(&value?, found.name("length").is_some(), rest)
    }
}

/// `None` for an operator that is not modelled.
fn transform(value: &str, is_length: bool, operator: &str) -> Option<String> {
    let is_literal = !operator.contains(['*', '?', '[', '$', '\\']);
    let number = |text: &str| text.parse::<usize>().ok();
    match operator.split(['/', ':']).collect::<Vec<_>>()[..] {
        [""] if is_length => Some(value.len().to_string()),
        [""] => Some(value.into()),
        _ if is_length || !is_literal => None,
        ["^^"] => Some(value.to_uppercase()),
        [",,"] => Some(value.to_lowercase()),
        ["", start] if operator.starts_with(':') => value.get(number(start)?.min(value.len())..).map(Into::into),
        ["", start, length] if operator.starts_with(':') => {
            let rest = value.get(number(start)?.min(value.len())..)?;
            rest.get(..number(length)?.min(rest.len())).map(Into::into)
        }
        _ if operator.contains(':') => None,
        ["", "", old, new] => Some(value.replace(old, new)),
        ["", old, new] if !old.is_empty() && !old.starts_with(['#', '%']) => Some(value.replacen(old, new, 1)),
        [suffix] if suffix.starts_with('%') => {
            Some(value.strip_suffix(suffix.trim_start_matches('%')).unwrap_or(value).into())
        }
        [prefix] if prefix.starts_with('#') => {
            Some(value.strip_prefix(prefix.trim_start_matches('#')).unwrap_or(value).into())
        }
        _ => None,
    }
}

fn has_dollar(value: &Value) -> bool {
    match value {
        Value::String(text) => text.contains('$'),
        Value::Array(items) => items.iter().any(has_dollar),
        Value::Object(fields) => fields.iter().any(|(name, it)| name.contains('$') || has_dollar(it)),
        _ => false,
    }
}
