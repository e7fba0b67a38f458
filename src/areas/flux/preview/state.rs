//! The cluster's objects as they will be once Flux has applied the merge, as far as it has been rendered.

use std::collections::{BTreeMap, BTreeSet};

use base64::prelude::{BASE64_STANDARD, Engine};
use itertools::Itertools;
use serde_json::Value;

use crate::areas::flux::repo::{Rendered, Variables};
use crate::engine::{LiveReader, Result, if_allowed, reference_of};
use crate::sources::{Key, ObjectRef, Scope};

#[derive(Clone)]
pub struct MergedState<'a> {
    pub live: &'a LiveReader,
    pub rendered: Rendered,
    /// Rendered objects that still hold a variable whose value is not known.
    pub unfilled: BTreeSet<ObjectRef>,
    /// What a pruning Kustomization lists, and nothing renders any more.
    pub dropped: BTreeSet<ObjectRef>,
}

impl<'a> MergedState<'a> {
    pub fn before_the_merge(live: &'a LiveReader) -> Self {
        Self { live, rendered: Rendered::new(), unfilled: BTreeSet::new(), dropped: BTreeSet::new() }
    }

    pub fn merged(&self, object: &ObjectRef) -> Result<Option<Value>> {
        match self.rendered.get(object) {
            Some(rendered) => Ok(Some(rendered.clone())),
            None => Ok(self.live.find(object)?.map(|it| it.json)),
        }
    }

    pub fn all_merged(&self, group: &str, kind: &str) -> Result<BTreeMap<ObjectRef, Value>> {
        let live = self.live.list_raw(group, kind, &Scope::default())?.into_iter().map(|it| (it.reference(), it.json));
        let rendered = self.rendered.iter().filter(|(it, _)| it.group == group && it.kind == kind);
        Ok(live.chain(rendered.map(|(name, it)| (name.clone(), it.clone()))).collect())
    }

    pub fn changes_variables_of(&self, kustomization: &Value) -> Result<bool> {
        let is_touched =
            |(input, _): (ObjectRef, bool)| self.rendered.contains_key(&input) || self.dropped.contains(&input);
        Ok(variable_inputs(kustomization).any(is_touched)
            && Self::before_the_merge(self.live).variables(kustomization)? != self.variables(kustomization)?)
    }

    pub fn variables(&self, kustomization: &Value) -> Result<Variables> {
        let input = |(input, is_optional): (ObjectRef, bool)| -> Result<_> {
            // Without a required input Flux fails, and so deletes nothing.
            if is_optional && self.dropped.contains(&input) {
                return Ok(Some(Vec::new()));
            }
            let Some(found) = if_allowed(self.merged(&input))? else { return Ok(None) };
            let is_known = |value: &String| !self.unfilled.contains(&input) || !value.contains("${");
            let values = found.iter().flat_map(values_of).map(|(name, value)| (name, value.filter(is_known)));
            Ok(Some(values.collect_vec()))
        };
        let inputs: Vec<_> = variable_inputs(kustomization).map(input).try_collect()?;
        Ok(Variables::of(&kustomization["spec"]["postBuild"], inputs))
    }
}

/// The ConfigMaps and Secrets that a Kustomization takes variables from, and whether each is optional.
fn variable_inputs(kustomization: &Value) -> impl Iterator<Item = (ObjectRef, bool)> {
    let namespace = reference_of(kustomization).key.namespace;
    kustomization["spec"]["postBuild"]["substituteFrom"].as_array().into_iter().flatten().map(move |input| {
        let [kind, name] = ["kind", "name"].map(|field| input[field].as_str().unwrap_or_default());
        (ObjectRef::new("", kind, Key::new(&namespace, name)), input["optional"] == true)
    })
}

/// An encrypted value is `None`.
fn values_of(input: &Value) -> impl Iterator<Item = (String, Option<String>)> {
    let fields = |name: &str| input[name].as_object().into_iter().flatten();
    let decoded = |text: &str| String::from_utf8(BASE64_STANDARD.decode(text).ok()?).ok();
    let data = fields("data").map(move |(name, value)| match input["kind"] == "Secret" {
        true => (name, value.as_str().and_then(decoded)),
        false => (name, value.as_str().map(Into::into)),
    });
    let all = data.chain(fields("stringData").map(|(name, value)| (name, value.as_str().map(Into::into))));
    all.map(|(name, text)| (name.clone(), text.filter(|_| !input["sops"].is_object())))
}

/// The chosen fields in which two specs differ. The server's defaults are empty or false, and count as absent.
pub fn differing_fields(one: &Value, other: &Value, is_chosen: impl Fn(&str) -> bool) -> Vec<String> {
    let names = [one, other].into_iter().filter_map(Value::as_object).flat_map(|fields| fields.keys()).unique();
    names.filter(|name| is_chosen(name) && significant(&one[*name]) != significant(&other[*name])).cloned().collect()
}

fn significant(value: &Value) -> Option<Value> {
    match value {
        Value::Null | Value::Bool(false) => None,
        Value::String(text) if text.is_empty() => None,
        Value::Array(items) => items.first().map(|_| items.iter().map(significant).collect()),
        Value::Object(fields) => {
            let kept: serde_json::Map<_, _> =
                fields.iter().filter_map(|(name, it)| Some((name.clone(), significant(it)?))).collect();
            (!kept.is_empty()).then_some(kept.into())
        }
        other => Some(other.clone()),
    }
}
