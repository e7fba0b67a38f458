//! The cluster's objects as they will be once Flux has applied the merge, as far as it has been rendered.

use std::collections::{BTreeMap, BTreeSet};

use base64::prelude::{BASE64_STANDARD, Engine};
use itertools::Itertools;
use serde_json::Value;

use crate::areas::flux::operator::copied_from;
use crate::areas::flux::repo::{Rendered, Variables};
use crate::areas::flux::{Kustomization, applier, flux_owns, has_marker, is_skipped};
use crate::engine::{LiveReader, Result, if_allowed, reference_of};
use crate::sources::{Key, ObjectRef, Projection, RawObject, Scope, from_value, meta_of};

/// The keys of a ConfigMap or Secret. A value that is not known, such as an encrypted one, is `None`.
type Values = Vec<(String, Option<String>)>;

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

    /// Fetches these Kustomizations' variables side by side. Any error is met again where they are used.
    pub fn read_ahead<'k>(&self, kustomizations: impl Iterator<Item = &'k Value>) {
        let inputs = kustomizations.flat_map(variable_inputs).map(|(input, _)| input).unique().collect_vec();
        _ = self.live.find_all(&inputs);
    }

    pub fn changes_variables_of(&self, kustomization: &Value) -> Result<bool> {
        Ok(Self::before_the_merge(self.live).variables(kustomization)? != self.variables(kustomization)?)
    }

    /// Whether it depends on each Kustomization that applies its variables from the same source. Flux then holds it
    /// back until that one has applied the same commit.
    pub fn waits_for_its_variables(&self, manifest: &Value) -> Result<bool> {
        let source = |it: &Value| from_value::<Kustomization>(it).ok().map(|it| it.source());
        let home = reference_of(manifest).key.namespace;
        let dependencies = manifest["spec"]["dependsOn"].as_array().into_iter().flatten();
        let dependencies = dependencies
            .filter(|it| it["readyExpr"].is_null())
            .map(|it| Key::new(it["namespace"].as_str().unwrap_or(&home), it["name"].as_str().unwrap_or_default()));
        for (input, _) in variable_inputs(manifest) {
            let by = if_allowed(self.live.find(&input))?.flatten().and_then(|it| applier(&it.meta));
            let awaited = by.filter(|by| dependencies.clone().contains(by)).map(|by| Kustomization::KIND.named(by));
            if !self.live.find_all(&awaited)?.iter().any(|it| source(&it.json) == source(manifest)) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub fn variables(&self, kustomization: &Value) -> Result<Variables> {
        let values = |(input, is_optional): (ObjectRef, bool)| match is_optional && self.dropped.contains(&input) {
            true => Ok(Some(Vec::new())),
            // Without a required input Flux fails, and so deletes nothing.
            false => if_allowed(self.values(&input)).map(Option::flatten),
        };
        let inputs: Vec<_> = variable_inputs(kustomization).map(values).try_collect()?;
        Ok(Variables::of(&kustomization["spec"]["postBuild"], inputs))
    }

    /// What a ConfigMap or Secret will hold, if that can be told.
    fn values(&self, input: &ObjectRef) -> Result<Option<Values>> {
        let original = self.merged(input)?.and_then(|it| copied_from(&meta_of(&it).ok()?));
        let input = &original.map_or(input.clone(), |key| ObjectRef { key, ..input.clone() });
        let now = self.live.find(input)?;
        let Some(next) = self.rendered.get(input).filter(|next| now.as_ref().is_none_or(|now| is_updated(now, next)))
        else {
            let Some(now) = now else { return Ok(Some(Vec::new())) };
            return Ok((!self.may_be_made_anew(&now)?).then(|| values_of(&now.json)));
        };
        // A key that someone else has set outlives Flux's apply.
        let foreign = now.iter().flat_map(|now| {
            let is_foreign = |key: &String| {
                ["data", "stringData"]
                    .iter()
                    .all(|field| flux_owns(now, &[(*field).into(), key.clone()]) == Some(false))
            };
            values_of(&now.json).into_iter().filter(move |(key, _)| is_foreign(key))
        });
        let is_known = |value: &String| !self.unfilled.contains(input) || !value.contains("${");
        let applied = values_of(next).into_iter().map(|(key, value)| (key, value.filter(is_known)));
        Ok(Some(foreign.chain(applied).collect()))
    }

    /// Whether another controller may rewrite it: its owner changes, as an ExternalSecret may, or it looks like a
    /// copy, such as Kyverno makes, of one that changes.
    fn may_be_made_anew(&self, input: &RawObject) -> Result<bool> {
        let (name, held) = (input.reference(), values_of(&input.json));
        for (object, next) in &self.rendered {
            let is_owner = object.key.namespace == name.key.namespace
                && input.meta.owner(&object.group, &object.kind).is_some_and(|it| it.name == object.key.name);
            let is_namesake = (&object.kind, &object.key.name) == (&name.kind, &name.key.name) && *object != name;
            let Some(now) = (is_owner || is_namesake).then(|| self.live.find(object)).transpose()?.flatten() else {
                continue;
            };
            let has_new_values = || values_of(&now.json) == held && !values_of(next).iter().all(|it| held.contains(it));
            if (is_owner && changes_spec(&now, next)) || (is_namesake && has_new_values()) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// Whether Flux applies the new content to the object that exists.
pub fn is_updated(now: &RawObject, next: &Value) -> bool {
    let next = meta_of(next).unwrap_or_default();
    !is_skipped(&now.meta) && !is_skipped(&next) && !has_marker(&next, "ssa", "IfNotPresent")
}

/// A field that Flux has not applied is the server's default, or someone else's, and stays.
pub fn changes_spec(now: &RawObject, next: &Value) -> bool {
    let next = &next["spec"];
    let matters = |field: &str| !next[field].is_null() || flux_owns(now, &["spec".into(), field.into()]) != Some(false);
    !differing_fields(&now.json["spec"], next, matters).is_empty()
}

/// The ConfigMaps and Secrets that a Kustomization takes variables from, and whether each is optional.
pub fn variable_inputs(kustomization: &Value) -> impl Iterator<Item = (ObjectRef, bool)> {
    let namespace = reference_of(kustomization).key.namespace;
    kustomization["spec"]["postBuild"]["substituteFrom"].as_array().into_iter().flatten().map(move |input| {
        let [kind, name] = ["kind", "name"].map(|field| input[field].as_str().unwrap_or_default());
        (ObjectRef::new("", kind, Key::new(&namespace, name)), input["optional"] == true)
    })
}

/// Whether a value is encrypted, or is a file with encrypted values in it.
pub fn is_ciphertext(text: &str) -> bool {
    let has_mark = |text: &str| text.contains("ENC[AES256_GCM,");
    has_mark(text) || BASE64_STANDARD.decode(text).is_ok_and(|it| has_mark(&String::from_utf8_lossy(&it)))
}

fn values_of(input: &Value) -> Values {
    let fields = |name: &str| input[name].as_object().into_iter().flatten();
    let decoded = |text: &str| String::from_utf8(BASE64_STANDARD.decode(text).ok()?).ok();
    let data = fields("data").map(move |(name, value)| match input["kind"] == "Secret" {
        true => (name, value.as_str().and_then(decoded)),
        false => (name, value.as_str().map(Into::into)),
    });
    let all = data.chain(fields("stringData").map(|(name, value)| (name, value.as_str().map(Into::into))));
    all.map(|(name, text)| (name.clone(), text.filter(|it| !is_ciphertext(it)))).collect()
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
