//! Objects that stay in the inventory, and are destroyed all the same.

use serde_json::{Value, json};

use super::merge::{Merge, Reconciliation};
use crate::areas::flux::merged::is_updated;
use crate::areas::flux::{FLUX_MANAGER, has_marker};
use crate::engine::Result;
use crate::sources::{Key, ObjectRef, RawObject, meta_of};

const IMMUTABLE: [&str; 2] = ["is immutable", "immutable field"];

pub enum Recreation {
    Spared,
    Certain(&'static str),
    /// Why it cannot be told.
    Unknown(String),
}

impl Reconciliation {
    pub fn is_forced(&self, rendered: &Value) -> bool {
        self.kustomization.spec.force || meta_of(rendered).is_ok_and(|meta| has_marker(&meta, "force", "enabled"))
    }
}

impl Merge<'_> {
    pub fn recreation(&self, run: &Reconciliation, live: &RawObject, rendered: &Value) -> Result<Recreation> {
        let is_forced = run.is_forced(rendered) || has_marker(&live.meta, "force", "enabled");
        if !is_forced || !is_updated(live, rendered) {
            return Ok(Recreation::Spared);
        }
        let content = (!run.unfilled.contains(&live.reference())).then(|| rendered.clone());
        match content.filter(|it| !it["sops"].is_object()) {
            Some(content) => self.try_update(live, content),
            None if holds_any_data(live, rendered) => Ok(Recreation::Spared),
            None => Ok(Recreation::Unknown("it is encrypted, or has a variable whose value is not known".into())),
        }
    }

    /// No error's own words are passed on, as they can quote a Secret's value.
    fn try_update(&self, live: &RawObject, mut content: Value) -> Result<Recreation> {
        // Flux always sends this map. Leaving it out would drop the labels that the server gave a Job's pods.
        if live.resource.kind == "Job" && live.resource.group == "batch" {
            json_patch::merge(&mut content, &json!({"spec": {"template": {"metadata": {}}}}));
        }
        let unknown = |why: &str| Recreation::Unknown(why.into());
        let Ok(write) = self.live.creation(content) else { return Ok(unknown("its metadata is malformed")) };
        let (cluster, applied) = (self.live.cluster(), RawObject { meta: live.meta.clone(), ..write.object });
        let Err(error) = cluster.wait(cluster.dry_apply(&applied, FLUX_MANAGER)) else { return Ok(Recreation::Spared) };
        let says = |words: &[&str]| words.iter().any(|it| error.to_string().contains(it));
        let crd = Key::global(&live.resource.qualified());
        let crd = ObjectRef::new("apiextensions.k8s.io", "CustomResourceDefinition", crd);
        Ok(match error.code() {
            None => return Err(error.into()),
            _ if self.runs.iter().any(|run| run.rendered.contains_key(&crd)) && !says(&IMMUTABLE) => {
                unknown("its CRD, which may change too, refuses its update")
            }
            _ if says(&["ValidatingAdmissionPolicy"]) && !says(&IMMUTABLE) => {
                unknown("a policy refuses its update, at least from you")
            }
            // These are the answers to its own dry run on which Flux deletes.
            Some(code) if [409, 422].contains(&code) || says(&IMMUTABLE) => {
                Recreation::Certain("recreated, if it is valid at all: the server refuses its update while force is on")
            }
            Some(403) => unknown("you may not try its update as a dry run"),
            Some(code) => unknown(&format!("a dry run ends with {code}")),
        })
    }
}

/// Whether it is a ConfigMap or a Secret that can take any new values.
fn holds_any_data(live: &RawObject, rendered: &Value) -> bool {
    let secret_type = |object: &Value| object["type"].as_str().unwrap_or("Opaque").to_owned();
    live.resource.group.is_empty()
        && ["ConfigMap", "Secret"].contains(&&*live.resource.kind)
        && live.json["immutable"] != true
        && secret_type(rendered) == secret_type(&live.json)
}
