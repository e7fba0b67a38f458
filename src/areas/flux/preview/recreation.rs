//! Objects that stay in the inventory, and are destroyed all the same.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::merge::{Merge, Run};
use crate::areas::flux::repo::substitute;
use crate::areas::flux::{FLUX_MANAGER, HELM, has_marker, is_skipped, release_identity};
use crate::engine::{Result, to_yaml};
use crate::sources::{ApiError, Key, Meta, ObjectRef, Whole, meta_of, parse_yaml};

pub enum Recreation {
    Spared,
    Certain(&'static str),
    /// Why it cannot be told.
    Unknown(String),
}

/// Under force, Flux deletes an object whenever its own dry run gets one of these answers.
fn makes_flux_delete(error: &ApiError) -> bool {
    let is_about_immutability = ["is immutable", "immutable field"].iter().any(|it| error.to_string().contains(it));
    matches!(error.code(), Some(409 | 422)) || is_about_immutability
}

impl Merge<'_> {
    pub fn recreation(&self, run: &Run, live: &Whole, rendered: &Value) -> Result<Recreation> {
        if live.resource.group == HELM && release_identity(&live.json) != release_identity(rendered) {
            return Ok(Recreation::Certain(
                "uninstalled and installed anew: its release name, target or storage namespace, or chart changes",
            ));
        }
        let meta = meta_of(rendered).unwrap_or_default();
        let either = |holds: fn(&Meta) -> bool| holds(&live.meta) || holds(&meta);
        let is_forced = run.kustomization.spec.force || either(|it| has_marker(it, "force", "enabled"));
        if !is_forced || either(is_skipped) || has_marker(&meta, "ssa", "IfNotPresent") {
            return Ok(Recreation::Spared);
        }
        let Some(content) = self.as_applied(run, rendered, &meta) else {
            let is_plain_data =
                live.resource.group.is_empty() && ["ConfigMap", "Secret"].contains(&&*live.resource.kind);
            let keeps_type = rendered["type"].is_null() || rendered["type"] == live.json["type"];
            return Ok(match is_plain_data && keeps_type && live.json["immutable"] != true {
                true => Recreation::Spared,
                false => Recreation::Unknown("it is encrypted, or has a variable whose value is not known".into()),
            });
        };
        let mut applied = self.live.creation(content)?.object;
        applied.meta = live.meta.clone();
        let cluster = self.live.cluster();
        // The server's words are left out, as they can quote a Secret's value.
        Ok(match cluster.wait(cluster.dry_apply(&applied, FLUX_MANAGER)) {
            Ok(()) => Recreation::Spared,
            Err(error) if makes_flux_delete(&error) => {
                Recreation::Certain("recreated, if it is valid at all: the server refuses its update while force is on")
            }
            Err(error) if error.is_forbidden() => Recreation::Unknown("you may not try its update as a dry run".into()),
            Err(error) if let Some(code) = error.code() => Recreation::Unknown(format!("a dry run ends with {code}")),
            Err(error) => return Err(error.into()),
        })
    }

    /// With the cluster's variables filled in, if that is all that Flux does to it.
    fn as_applied(&self, run: &Run, rendered: &Value, meta: &Meta) -> Option<Value> {
        let post_build = &run.spec["postBuild"];
        if rendered["sops"].is_object() {
            return None;
        }
        if post_build.is_null() || has_marker(meta, "substitute", "disabled") {
            return Some(rendered.clone());
        }
        let mut values = json!({});
        for input in post_build["substituteFrom"].as_array().into_iter().flatten() {
            let [kind, name] = ["kind", "name"].map(|field| input[field].as_str().unwrap_or_default());
            let input = ObjectRef::new("", kind, Key::new(&run.kustomization.metadata.namespace, name));
            json_patch::merge(&mut values, &self.variables_in(&input).unwrap_or(json!({})));
        }
        let text = substitute(&to_yaml(rendered), &values);
        parse_yaml(&text).ok()?.pop().filter(|_| !text.replace("$${", "").contains("${"))
    }

    /// What a ConfigMap or a Secret will hold. A Secret that is in the checkout may be about to change unseen.
    fn variables_in(&self, input: &ObjectRef) -> Option<Value> {
        let stored = || Some(self.live.find(input).ok()??.json["data"].clone());
        let decoded = |value: &Value| String::from_utf8(BASE64_STANDARD.decode(value.as_str()?).ok()?).ok();
        let data = match (self.runs.iter().rev().find_map(|run| run.rendered.get(input)), &*input.kind) {
            (Some(_), "Secret") => return None,
            (None, "Secret") => stored()?.as_object()?.iter().map(|(name, it)| (name, decoded(it))).collect(),
            (Some(next), _) => next["data"].clone(),
            (None, _) => stored()?,
        };
        Some(data).filter(Value::is_object)
    }
}
