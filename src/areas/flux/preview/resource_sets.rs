//! Flux Operator's ResourceSets. One whose spec or inputs the merge changes is rendered anew, and prunes the rest.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde_json::{Value, json};

use super::merge::{Merge, SetReconciliation};
use super::template::{BadTemplate, expand, expand_text};
use crate::areas::flux::inventory_of;
use crate::areas::flux::merged::changes_spec;
use crate::areas::flux::operator::{OPERATOR, has_marker};
use crate::engine::{Result, if_allowed};
use crate::sources::{ObjectRef, Selector, from_value, meta_of};

pub const RESOURCE_SET: &str = "ResourceSet";
const PROVIDER: &str = "ResourceSetInputProvider";

/// An input provider after the merge.
struct Provider {
    manifest: Value,
    is_changed: bool,
    /// `None` if only its next run can tell.
    inputs: Option<Vec<Value>>,
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn is_marked(object: &Value, name: &str, value: &str) -> bool {
    meta_of(object).is_ok_and(|meta| has_marker(&meta, name, value))
}

impl Merge<'_> {
    pub fn render_resource_sets(&mut self) -> Result<()> {
        let all = self.state.all_merged(OPERATOR, RESOURCE_SET).and_then(|sets| Ok((sets, self.providers()?)));
        let Some((sets, providers)) = if_allowed(all)? else {
            self.unknown.push("ResourceSets or their input providers may not be listed, so none was judged".into());
            return Ok(());
        };
        for (set, next) in sets {
            let now = self.live.find(&set)?;
            let own = providers.iter().filter(|(name, _)| name.key.namespace == set.key.namespace).map(|(_, it)| it);
            let is_as_it_was = now
                .as_ref()
                .is_some_and(|now| !changes_spec(now, &next) && !has_marker(&now.meta, "reconcile", "disabled"))
                && (items(&next["spec"]["inputsFrom"]).is_empty() || own.clone().all(|it| !it.is_changed));
            if is_as_it_was || is_marked(&next, "reconcile", "disabled") || self.state.dropped.contains(&set) {
                continue;
            }
            let objects = match self.state.unfilled.contains(&set) {
                true => Err("it holds a variable whose value is not known".into()),
                false => {
                    inputs_of(&next, own).and_then(|inputs| objects_of(&next, inputs).map_err(|it| it.to_string()))
                }
            };
            match objects {
                Err(why) => self.unknown.push(format!("{set} cannot be rendered: {why}")),
                Ok(objects) => {
                    let rendered = objects.into_iter().rev().map(|it| self.reference_of(&it).map(|name| (name, it)));
                    let rendered = rendered.try_collect()?;
                    let listed = now.iter().flat_map(|now| inventory_of(now).objects().collect_vec()).collect();
                    let is_forced = is_marked(&next, "force", "enabled");
                    self.set_runs.push(SetReconciliation { set, is_forced, listed, rendered });
                }
            }
        }
        Ok(())
    }

    fn providers(&self) -> Result<BTreeMap<ObjectRef, Provider>> {
        let mut providers = BTreeMap::new();
        for (name, manifest) in self.state.all_merged(OPERATOR, PROVIDER)? {
            let now = self.live.find(&name)?;
            let exported = now.as_ref().map_or(&[][..], |now| items(&now.json["status"]["exportedInputs"]));
            let is_relabelled = |now: &Value| {
                let labels = |it: &Value| {
                    let all = meta_of(it).unwrap_or_default().labels.to_map().into_iter();
                    all.filter(|(key, _)| !key.contains("fluxcd.")).collect_vec()
                };
                labels(now) != labels(&manifest)
            };
            let has_new_spec = now.as_ref().is_none_or(|now| changes_spec(now, &manifest));
            let is_dropped = self.state.dropped.contains(&name);
            let inputs = match () {
                () if is_dropped => None,
                () if !has_new_spec => Some(exported.to_vec()),
                () if manifest["spec"]["type"] == "Static" => {
                    let mut input = manifest["spec"]["defaultValues"].clone();
                    json_patch::merge(&mut input, &json!({"id": exported.first().map(|it| &it["id"])}));
                    Some(vec![input])
                }
                () => None,
            };
            let is_changed = has_new_spec || is_dropped || now.as_ref().is_some_and(|now| is_relabelled(&now.json));
            providers.insert(name, Provider { manifest, is_changed, inputs });
        }
        Ok(providers)
    }
}

/// Each input gives one copy of the resources. Fails with why they are not known.
fn inputs_of<'a>(set: &Value, providers: impl Iterator<Item = &'a Provider>) -> Result<Vec<Value>, String> {
    let spec = &set["spec"];
    if spec["inputStrategy"]["name"].as_str().is_some_and(|it| it != "Flatten") {
        return Err("tenure models only the input strategy Flatten".into());
    }
    let is_chosen = |provider: &&Provider| {
        let meta = meta_of(&provider.manifest).unwrap_or_default();
        items(&spec["inputsFrom"]).iter().any(|it| match it["name"].as_str() {
            Some(name) => name == meta.name,
            None => from_value::<Selector>(&it["selector"]).is_ok_and(|selector| selector.matches(&meta.labels)),
        })
    };
    let provided = providers.filter(is_chosen).map(|it| (&it.manifest, it.inputs.as_deref()));
    let mut all = Vec::new();
    for (from, inputs) in [(set, Some(items(&spec["inputs"])))].into_iter().chain(provided) {
        let (name, namespace) = (&from["metadata"]["name"], &from["metadata"]["namespace"]);
        let origin =
            json!({"apiVersion": from["apiVersion"], "kind": from["kind"], "name": name, "namespace": namespace});
        for mut input in inputs.ok_or_else(|| format!("its input provider {name} changes"))?.to_vec() {
            json_patch::merge(&mut input, &json!({"provider": origin}));
            all.push(input);
        }
    }
    // Without any source of inputs, the resources are made once.
    Ok(if all.is_empty() && items(&spec["inputsFrom"]).is_empty() { vec![Value::Null] } else { all })
}

/// Of two objects of one name, the first counts.
fn objects_of(set: &Value, inputs: Vec<Value>) -> Result<Vec<Value>, BadTemplate> {
    let mut objects = Vec::new();
    for step in [&set["spec"]].into_iter().chain(items(&set["spec"]["steps"])) {
        for (template, input) in items(&step["resources"]).iter().cartesian_product(&inputs) {
            objects.push(expand(template, input)?);
        }
        for (template, input) in step["resourcesTemplate"].as_str().into_iter().cartesian_product(&inputs) {
            objects.extend(expand_text(template, input)?);
        }
    }
    objects.retain(|it| !is_marked(it, "reconcile", "disabled"));
    Ok(objects)
}
