//! Editing a shoot's access restrictions, in their native and their legacy form.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::GardenerSettings;
use super::Shoot;
use crate::engine::Result;
use crate::settings::Settings;
use crate::sources::{Key, RawObject};
use crate::text::Str;

/// In the legacy form, the options of the EU restriction are these annotations.
pub const LEGACY_OPTIONS: [&str; 2] =
    ["support.gardener.cloud/eu-access-for-cluster-addons", "support.gardener.cloud/eu-access-for-cluster-nodes"];
const EU_LABEL: &str = "seed.gardener.cloud/eu-access";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum RestrictionEdit {
    Add { name: Str, options: BTreeMap<String, String> },
    Drop { name: Str },
    Convert,
}

impl RestrictionEdit {
    /// `kept` gains the shoot if its legacy selector has to stay.
    pub fn patch(&self, settings: &Settings, raw_object: &RawObject, kept: &mut Vec<Key>) -> Result<Value> {
        let (shoot, mut entries): (Shoot, _) =
            (raw_object.read()?, raw_object.json["spec"]["accessRestrictions"].as_array().cloned().unwrap_or_default());
        let legacy = shoot.restrictions(settings).legacy;
        let labels_of = |name: &str| {
            settings
                .section::<GardenerSettings>()
                .legacy_labels
                .iter()
                .filter(|(_, it)| **it == name && legacy.contains(name))
                .map(|(label, _)| label.as_str())
                .collect_vec()
        };
        let mut add = |name: &str, options: Value| {
            let at = entries.iter().position(|it| it["name"] == name).unwrap_or_else(|| {
                entries.push(json!({"name": name}));
                entries.len() - 1
            });
            json_patch::merge(
                &mut entries[at],
                &if options == json!({}) { options } else { json!({"options": options}) },
            );
        };
        let mut patch = json!({});
        match self {
            RestrictionEdit::Add { name, options } => add(name, json!(options)),
            RestrictionEdit::Drop { name } => {
                entries.retain(|it| it["name"] != **name);
                patch = without_legacy(raw_object, &shoot, &labels_of(name));
            }
            RestrictionEdit::Convert => {
                for name in &legacy {
                    let options = LEGACY_OPTIONS.iter().filter(|_| labels_of(name).contains(&EU_LABEL));
                    // Gardener reads the native form, so an option that is set there stands.
                    let mut native = raw_object.json["spec"]["accessRestrictions"].as_array().into_iter().flatten();
                    let set = native.find(|it| it["name"] == *name).map_or(&Value::Null, |it| &it["options"]);
                    let options = options.filter(|key| set[**key].is_null());
                    add(name, options.filter_map(|key| Some((*key, shoot.metadata.annotations.get(key)?))).collect());
                }
                let labels = legacy.iter().flat_map(|name| labels_of(name)).collect_vec();
                let cleared = without_legacy(raw_object, &shoot, &labels);
                // Up to v1.117 Gardener keeps the two forms in step, and up to v1.135 a selector can only be removed entirely.
                match gardener_minor(raw_object) {
                    136.. => patch = cleared,
                    118.. if cleared["spec"].get("seedSelector") == Some(&Value::Null) => patch = cleared,
                    _ => kept.extend(labels.first().map(|_| shoot.metadata.key())),
                }
            }
        }
        patch["spec"]["accessRestrictions"] = if entries.is_empty() { Value::Null } else { entries.into() };
        Ok(patch)
    }
}

/// A shoot that no gardenlet has seen yet has no seed, and so none of the limits of older releases.
fn gardener_minor(shoot: &RawObject) -> u32 {
    shoot.json["status"]["gardener"]["version"]
        .as_str()
        .and_then(|version| version.split('.').nth(1)?.parse().ok())
        .unwrap_or(u32::MAX)
}

/// The patch that takes these labels out of the seed selector, and leaves the others.
fn without_legacy(raw_object: &RawObject, shoot: &Shoot, labels: &[&str]) -> Value {
    if labels.is_empty() {
        return json!({});
    }
    let selector = &shoot.spec.seed_selector;
    let expressions = selector.match_expressions.iter().filter(|it| !labels.contains(&&*it.key)).collect_vec();
    let is_emptied = expressions.is_empty()
        && selector.match_labels.iter().all(|(key, _)| labels.contains(&key))
        && raw_object.json["spec"]["seedSelector"]["providerTypes"].is_null();
    let mut edit = json!({"matchLabels": Value::from_iter(labels.iter().map(|label| (*label, Value::Null)))});
    if expressions.len() < selector.match_expressions.len() {
        edit["matchExpressions"] = json!(expressions);
    }
    // From v1.136 a scheduled shoot's selector can be edited, but no longer removed.
    let mut patch = json!({"spec": {"seedSelector": if is_emptied && gardener_minor(raw_object) < 136 { Value::Null } else { edit }}});
    for option in LEGACY_OPTIONS
        .into_iter()
        .filter(|key| labels.contains(&EU_LABEL) && shoot.metadata.annotations.get(key).is_some())
    {
        patch["metadata"]["annotations"][option] = Value::Null;
    }
    patch
}
