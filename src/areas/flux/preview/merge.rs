//! Every run that merging the checkouts would set off. Each Kustomization is rendered, untouched or unknown.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use itertools::Itertools;
use serde_json::Value;

use super::artifacts::{Artifact, Artifacts};
use super::builder::Builder;
use crate::areas::flux::merged::{MergedState, differing_fields, is_updated};
use crate::areas::flux::repo::{Filled, Rendered, Variables, clean};
use crate::areas::flux::{Kustomization, applier};
use crate::engine::{LiveReader, Result, reference_of};
use crate::sources::{Key, ObjectRef, Projection, RawObject, from_value};

/// How deep Kustomizations may define each other, or each other's variables, before the preview gives up.
const GENERATIONS: usize = 10;
/// The fields of a Kustomization that have no say in what it applies. Any other field, also a new one, may have.
const HARMLESS: [&str; 9] = [
    "interval",
    "retryInterval",
    "timeout",
    "wait",
    "dependsOn",
    "healthChecks",
    "healthCheckExprs",
    "serviceAccountName",
    "deletionPolicy",
];

/// One Kustomization's run on the new commit.
pub struct Reconciliation {
    pub kustomization: Kustomization,
    /// It has a spec or variables that the merge changes. Flux may make such a run before the change reaches it.
    pub is_early: bool,
    pub rendered: Rendered,
    /// Those of the objects that hold a variable whose value is not known.
    pub unfilled: BTreeSet<ObjectRef>,
    /// The objects whose very names hold one. They are not in `rendered`.
    pub unnamed: Vec<ObjectRef>,
}

/// One ResourceSet's run with its new spec or inputs.
pub struct SetReconciliation {
    pub set: ObjectRef,
    pub is_forced: bool,
    /// Its inventory as it is now.
    pub listed: Vec<ObjectRef>,
    pub rendered: Rendered,
}

pub struct Merge<'a> {
    pub live: &'a LiveReader,
    pub now: BTreeMap<Key, RawObject>,
    pub state: MergedState<'a>,
    pub runs: Vec<Reconciliation>,
    pub set_runs: Vec<SetReconciliation>,
    pub unknown: Vec<String>,
    /// Those whose files were not given, and that the merge does not reach.
    pub untouched: BTreeSet<Key>,
    /// Those whose files were given, and are as Flux applied them.
    pub resting: BTreeSet<Key>,
}

fn steering_changes(now: &Value, next: &Value) -> Vec<String> {
    let source = |it: &Value| from_value::<Kustomization>(it).ok().map(|it| it.source());
    let path = |it: &Value| clean(it["spec"]["path"].as_str().unwrap_or_default());
    let is_steering = |field: &str| match field {
        "sourceRef" => source(now) != source(next),
        "path" => path(now) != path(next),
        field => !HARMLESS.contains(&field),
    };
    differing_fields(&now["spec"], &next["spec"], is_steering)
}

impl<'a> Merge<'a> {
    /// What one Kustomization renders can steer another, so all are looked at again until nothing changes.
    pub fn of(live: &'a LiveReader, builder: &mut Builder, all: Vec<RawObject>) -> Result<Self> {
        let now = all.into_iter().filter(|it| !it.meta.is_terminating()).map(|it| (it.meta.key(), it)).collect();
        let (runs, set_runs, unknown, untouched, resting) = Default::default();
        let state = MergedState::before_the_merge(live);
        let mut merge = Self { live, now, state, runs, set_runs, unknown, untouched, resting };
        merge.state.read_ahead(merge.now.values().map(|it| &it.json));
        for _ in 0..GENERATIONS {
            (merge.runs, merge.set_runs, merge.unknown, merge.untouched, merge.resting) = Default::default();
            merge.render(builder)?;
            merge.render_resource_sets()?;
            let next = merge.state_after_the_runs();
            if next.rendered == merge.state.rendered && next.dropped == merge.state.dropped {
                return Ok(merge);
            }
            merge.state = next;
        }
        merge.unknown.push("Kustomizations define each other too deeply".into());
        Ok(merge)
    }

    pub fn active_runs(&self) -> impl Iterator<Item = &Reconciliation> {
        self.runs.iter().filter(|run| !run.kustomization.spec.suspend)
    }

    pub fn final_runs(&self) -> impl Iterator<Item = &Reconciliation> {
        self.active_runs().filter(|run| !run.is_early)
    }

    fn state_after_the_runs(&self) -> MergedState<'a> {
        let by_sets = self.set_runs.iter().flat_map(|run| &run.rendered);
        let all = self.final_runs().flat_map(|run| &run.rendered).chain(by_sets);
        let rendered: Rendered = all.map(|(object, content)| (object.clone(), content.clone())).collect();
        let pruning = self.final_runs().filter(|run| run.kustomization.spec.prune);
        let listed = pruning.flat_map(|run| run.kustomization.objects());
        let listed = listed.chain(self.set_runs.iter().flat_map(|run| run.listed.clone()));
        let dropped = listed.filter(|it| !rendered.contains_key(it)).collect();
        let unfilled = self.final_runs().flat_map(|run| run.unfilled.clone()).collect();
        MergedState { live: self.live, rendered, dropped, unfilled }
    }

    /// An overlay gives its namespace to cluster-scoped objects too.
    pub fn reference_of(&self, content: &Value) -> Result<ObjectRef> {
        let mut object = reference_of(content);
        if self.live.resource(&object.group, &object.kind)?.is_some_and(|resource| !resource.namespaced) {
            object.key.namespace.clear();
        }
        Ok(object)
    }

    /// Each Kustomization that the merge makes, or steers elsewhere, as it will be.
    fn steered(&self) -> BTreeMap<Key, Value> {
        let merged = self.state.rendered.iter().filter(|(it, _)| Kustomization::KIND.describes(it));
        let is_steered = |now, next| is_updated(now, next) && !steering_changes(&now.json, next).is_empty();
        let steered = merged.filter(|(it, next)| self.now.get(&it.key).is_none_or(|now| is_steered(now, next)));
        steered.map(|(it, next)| (it.key.clone(), next.clone())).collect()
    }

    fn render(&mut self, builder: &mut Builder) -> Result<()> {
        let (steered, entangled, mut pathless) = (self.steered(), self.entangled(), Vec::new());
        let manifests = self.now.values().map(|it| &it.json).chain(steered.values()).cloned().collect_vec();
        let read: Vec<(Kustomization, &Value)> =
            manifests.iter().map(|it| from_value(it).map(|read| (read, it))).try_collect()?;
        let by_source = read.into_iter().into_group_map_by(|(it, _)| it.source());
        for (source, mut users) in by_source.into_iter().sorted_by_key(|(source, _)| source.clone()) {
            match (Artifacts { given: &builder.given, state: &self.state }).of(&source)? {
                Artifact::Untouched => users.iter().try_for_each(|(it, manifest)| self.note_elsewhere(it, manifest))?,
                Artifact::Unknown(why) => {
                    let active = users.iter().filter(|(it, _)| !it.spec.suspend);
                    self.unknown
                        .extend(active.map(|(it, _)| format!("{} cannot be rendered: {why}", it.metadata.key())))
                }
                Artifact::Known { files, lacking, is_checkout } => {
                    let keys = users.iter().map(|(it, _)| it.metadata.key());
                    let unsteered = keys.filter(|key| is_checkout && !steered.contains_key(key));
                    let resting = self.at_rest(&files, unsteered, &entangled);
                    users.retain(|(it, _)| !resting.contains(&it.metadata.key()));
                    self.resting.extend(resting);
                    let built = builder.build(&files, &users.iter().map(|(_, it)| *it).collect_vec());
                    for ((kustomization, manifest), built) in users.into_iter().zip(built) {
                        let (key, path) = (kustomization.metadata.key(), clean(&*kustomization.spec.path));
                        let is_lacking = |folder: &&PathBuf| folder.starts_with(&path) || path.starts_with(folder);
                        match (built, lacking.iter().find(is_lacking)) {
                            (_, Some(folder)) => self.unknown.push(format!(
                                "{key} cannot be rendered: {} comes from an included repository; give it with --repo",
                                folder.display()
                            )),
                            (Ok(None), _) => pathless.push(kustomization),
                            (Err(why), _) => self.unknown.push(format!("{key} cannot be rendered: {why}")),
                            _ if kustomization.is_remote() => {
                                self.unknown.push(format!("{key} applies to another cluster"))
                            }
                            (Ok(Some(objects)), _) => {
                                let objects = self.with_applied_secrets(builder, &kustomization, objects)?;
                                let is_outdated = steered.get(&key).is_some_and(|next| next != manifest);
                                self.add_runs(kustomization, manifest, objects, is_outdated)?
                            }
                        }
                    }
                }
            }
        }
        pathless.retain(|it| !it.spec.suspend && self.keeps_path(it));
        self.unknown.extend(pathless.iter().map(|it| {
            let (key, path) = (it.metadata.key(), &it.spec.path);
            format!(
                "{key} cannot be rendered: its path {path} is not in the checkout, so it would fail and apply nothing"
            )
        }));
        Ok(())
    }

    /// A Kustomization whose files were not given is untouched, unless the merge changes how it renders them.
    fn note_elsewhere(&mut self, kustomization: &Kustomization, manifest: &Value) -> Result<()> {
        let key = kustomization.metadata.key();
        let Some(now) = self.now.get(&key) else {
            // Its first run prunes nothing.
            self.unknown.extend(
                kustomization
                    .spec
                    .force
                    .then(|| format!("{key} is new and has force on, and its files were not given")),
            );
            return Ok(());
        };
        let mut changes = steering_changes(&now.json, manifest);
        let is_resumed = |field: &str| field == "suspend" && now.json["spec"]["suspend"] == true;
        changes.retain(|field| !["prune", "commonMetadata", "suspend"].contains(&field.as_str()) || is_resumed(field));
        let mut changes = changes.iter().map(|field| format!("spec.{field}")).collect_vec();
        if self.state.changes_variables_of(manifest)? {
            changes.push("a variable".into());
        }
        if changes.is_empty() {
            self.untouched.insert(key);
        } else {
            let (changes, source) = (changes.join(", "), kustomization.source());
            self.untouched.remove(&key);
            self.unknown
                .push(format!("{key} may change in {changes}, and its files are in {source}; give them with --repo"));
        }
        Ok(())
    }

    fn add_runs(
        &mut self,
        kustomization: Kustomization,
        manifest: &Value,
        objects: Vec<Value>,
        is_outdated: bool,
    ) -> Result<()> {
        let variables = self.state.variables(manifest)?;
        let earlier = MergedState::before_the_merge(self.live).variables(manifest)?;
        if earlier != variables && !self.state.waits_for_its_variables(manifest)? {
            self.add_run(kustomization.clone(), manifest, (objects.clone(), earlier), true)?;
        }
        self.add_run(kustomization, manifest, (objects, variables), is_outdated)
    }

    fn add_run(
        &mut self,
        kustomization: Kustomization,
        manifest: &Value,
        (objects, variables): (Vec<Value>, Variables),
        is_early: bool,
    ) -> Result<()> {
        let (rendered, unfilled, unnamed) = Default::default();
        let mut run = Reconciliation { kustomization, is_early, rendered, unfilled, unnamed };
        for Filled { object: mut content, is_complete } in objects.into_iter().map(|it| variables.fill(it)) {
            if let common @ Value::Object(_) = &manifest["spec"]["commonMetadata"] {
                json_patch::merge(&mut content["metadata"], common);
            }
            let object = self.reference_of(&content)?;
            if object.key.to_string().contains("${") {
                run.unnamed.push(object);
                continue;
            }
            run.unfilled.extend((!is_complete).then(|| object.clone()));
            run.rendered.insert(object, content);
        }
        self.runs.push(run);
        Ok(())
    }

    /// Whether it is still there after the merge, with the same path.
    fn keeps_path(&self, kustomization: &Kustomization) -> bool {
        let (object, parent) =
            (Kustomization::KIND.named(kustomization.metadata.key()), applier(&kustomization.metadata));
        let is_pruner =
            |run: &Reconciliation| run.kustomization.spec.prune && Some(run.kustomization.metadata.key()) == parent;
        match self.state.rendered.get(&object) {
            Some(next) => clean(next["spec"]["path"].as_str().unwrap_or_default()) == clean(&*kustomization.spec.path),
            None => !self.runs.iter().any(is_pruner),
        }
    }
}
