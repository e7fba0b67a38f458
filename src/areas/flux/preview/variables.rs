//! What Flux would fill in from the cluster's ConfigMaps and Secrets, once the checkout is merged.

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use regex::Captures;
use serde_json::Value;

use super::merge::{Merge, Reconciliation};
use crate::areas::flux::repo::VARIABLE;
use crate::engine::to_yaml;
use crate::sources::{Key, ObjectRef, parse_yaml};

/// An encrypted value is `None`.
type Values = HashMap<String, Option<String>>;

fn values_of(input: &Value) -> impl Iterator<Item = (String, Option<String>)> {
    let fields = |name: &str| input[name].as_object().into_iter().flatten();
    let decoded = |text: &str| String::from_utf8(BASE64_STANDARD.decode(text).ok()?).ok();
    let data = fields("data").map(move |(name, value)| match input["kind"] == "Secret" {
        true => (name, value.as_str().and_then(decoded)),
        false => (name, value.as_str().map(Into::into)),
    });
    let all = data.chain(fields("stringData").map(|(name, value)| (name, value.as_str().map(Into::into))));
    let is_known = |text: &String| !input["sops"].is_object() && !text.contains("${");
    all.map(move |(name, text)| (name.clone(), text.filter(is_known).map(|it| it.replace('\n', ""))))
}

impl Merge<'_> {
    /// `None` if the object needs a value that cannot be known.
    pub fn filled(&self, run: &Reconciliation, rendered: &Value) -> Option<Value> {
        let (values, mut is_known) = (self.values(run), true);
        let value = |found: &Captures| match (values.as_ref()?.get(found.get(1)?.as_str()), found.get(2)) {
            (Some(value), Some(default)) if value.as_deref() == Some("") => Some(default.as_str().into()),
            (Some(value), _) => value.clone(),
            (None, default) => default.map(|it| it.as_str().into()),
        };
        let fill = |found: &Captures| {
            let text = if &found[0] == "$$" { Some("$".into()) } else { value(found) };
            is_known &= text.is_some();
            text.unwrap_or_default()
        };
        let filled = parse_yaml(&VARIABLE.replace_all(&to_yaml(rendered), fill)).ok()?.pop();
        filled.filter(|_| is_known)
    }

    /// `None` if an input cannot be read, since it could set any variable.
    fn values(&self, run: &Reconciliation) -> Option<Values> {
        let mut values = Values::new();
        for input in run.spec["postBuild"]["substituteFrom"].as_array().into_iter().flatten() {
            let [kind, name] = ["kind", "name"].map(|field| input[field].as_str().unwrap_or_default());
            let input = ObjectRef::new("", kind, Key::new(&run.kustomization.metadata.namespace, name));
            match self.runs.iter().rev().find_map(|run| run.rendered.get(&input)) {
                Some(merged) => values.extend(values_of(merged)),
                None => values.extend(self.live.find(&input).ok()?.iter().flat_map(|it| values_of(&it.json))),
            }
        }
        Some(values)
    }
}
