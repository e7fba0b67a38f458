//! Every run that merging a checkout would set off, and what cannot be known of them.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde_json::Value;

use crate::areas::flux::repo::{Rendered, WorkTree, clean, has_kustomize};
use crate::areas::flux::{GitRepository, KUSTOMIZE, Kustomization, applier};
use crate::engine::{Error, LiveReader, Result};
use crate::sources::{Key, ObjectRef, Projection, RawObject, from_value};

/// How deep Kustomizations may define each other before the preview gives up.
const GENERATIONS: usize = 10;
/// The fields by which a GitRepository's artifact differs from its checkout.
const RESHAPING: [&str; 3] = ["ignore", "include", "sparseCheckout"];

/// One Kustomization's run on the new commit, with the spec that it has now or one that it is about to get.
pub struct Reconciliation {
    pub kustomization: Kustomization,
    pub spec: Value,
    pub rendered: Rendered,
}

pub struct Merge<'a> {
    pub live: &'a LiveReader,
    sources: Vec<ObjectRef>,
    pub now: BTreeMap<Key, RawObject>,
    pub runs: Vec<Reconciliation>,
    pub unevaluated: Vec<String>,
}

impl<'a> Merge<'a> {
    pub fn of(live: &'a LiveReader, tree: &WorkTree, sources: Vec<ObjectRef>, all: Vec<RawObject>) -> Result<Self> {
        let mut merge = Self { live, sources, now: BTreeMap::new(), runs: Vec::new(), unevaluated: Vec::new() };
        merge.now = all.into_iter().filter(|it| merge.concerns(&it.json)).map(|it| (it.meta.key(), it)).collect();
        merge.render(tree)?;
        Ok(merge)
    }

    fn concerns(&self, manifest: &Value) -> bool {
        from_value::<Kustomization>(manifest).is_ok_and(|it| self.sources.contains(&it.source()))
    }

    fn render(&mut self, tree: &WorkTree) -> Result<()> {
        if !has_kustomize() {
            return Err(Error::Incomplete("the checkout cannot be rendered: install kustomize or kubectl".into()));
        }
        for source in self.live.find_all(&self.sources)? {
            let reshaping = RESHAPING.into_iter().filter(|field| !source.json["spec"][field].is_null());
            self.unevaluated.extend(
                reshaping.map(|field| {
                    format!("{} has spec.{field}, so Flux sees other files than these", source.reference())
                }),
            );
        }
        let copy = tree.copy().map_err(|error| Error::Incomplete(error.to_string()))?;
        let (mut waiting, mut tried) = (self.now.values().map(|it| it.json.clone()).collect_vec(), Vec::new());
        let mut pathless = Vec::new();
        for _ in 0..GENERATIONS {
            for manifest in std::mem::take(&mut waiting) {
                let kustomization: Kustomization = from_value(&manifest)?;
                let (key, spec) = (kustomization.metadata.key(), manifest["spec"].clone());
                // The live spec is the rendered one with the server's defaults added.
                if tried.iter().any(|(known, known_spec)| *known == key && is_same_spec(known_spec, &spec)) {
                    continue;
                }
                tried.push((key.clone(), spec.clone()));
                match copy.render(&manifest) {
                    Ok(None) => pathless.push(kustomization),
                    Err(why) => self.unevaluated.push(format!("{key} cannot be rendered: {why}")),
                    Ok(Some(_)) if kustomization.is_remote() => {
                        self.unevaluated.push(format!("{key} applies to another cluster"))
                    }
                    Ok(Some(rendered)) => {
                        let rendered = self.scoped(rendered)?;
                        let steering = rendered.iter().map(|(it, content)| {
                            format!(
                                "{it} {}",
                                if it.group == KUSTOMIZE { &content["spec"]["path"] } else { &Value::Null }
                            )
                        });
                        if let Some(unfilled) = steering.into_iter().find(|text| text.contains("${")) {
                            self.unevaluated.push(format!("{key} names {unfilled} by a variable from the cluster"));
                            continue;
                        }
                        waiting.extend(
                            rendered
                                .iter()
                                .filter(|(it, content)| it.group == KUSTOMIZE && self.concerns(content))
                                .map(|(_, it)| it.clone()),
                        );
                        self.note_new_sources(&rendered);
                        self.runs.push(Reconciliation { kustomization, spec, rendered });
                    }
                }
            }
        }
        self.unevaluated.extend(waiting.first().map(|_| "Kustomizations define each other too deeply".into()));
        pathless.retain(|it| !it.spec.suspend && self.keeps_path(it));
        self.unevaluated.extend(pathless.iter().map(|it| {
            let (key, path) = (it.metadata.key(), &it.spec.path);
            format!(
                "{key} cannot be rendered: its path {path} is not in the checkout, so it would fail and apply nothing"
            )
        }));
        Ok(())
    }

    /// Whether it is still there after the merge, with the same path.
    fn keeps_path(&self, kustomization: &Kustomization) -> bool {
        let object = Kustomization::KIND.named(kustomization.metadata.key());
        let parent = applier(&kustomization.metadata);
        let is_pruner =
            |run: &Reconciliation| run.kustomization.spec.prune && Some(run.kustomization.metadata.key()) == parent;
        match self.runs.iter().rev().find_map(|run| run.rendered.get(&object)) {
            Some(next) => clean(next["spec"]["path"].as_str().unwrap_or_default()) == clean(&*kustomization.spec.path),
            None => !self.runs.iter().any(is_pruner),
        }
    }

    /// A Kustomization that is pointed at another source will render files that are not here.
    fn note_new_sources(&mut self, rendered: &Rendered) {
        for (object, content) in rendered.iter().filter(|(it, _)| it.group == KUSTOMIZE) {
            let Some(now) = self.live.get::<Kustomization>(&object.key).ok().flatten() else { continue };
            let next: Kustomization = from_value(content).unwrap_or_default();
            let steers = |it: &Kustomization| (it.source(), clean(&*it.spec.path), it.spec.target_namespace.clone());
            if !self.concerns(content) && steers(&now) != steers(&next) {
                self.unevaluated.push(format!(
                    "{} changes its source, path or target, and its files are in {}",
                    object.key,
                    next.source()
                ));
            }
        }
        for (object, content) in rendered.iter().filter(|(it, _)| GitRepository::KIND.describes(it)) {
            let Some(now) = self.live.find(object).ok().flatten() else { continue };
            let (now, next) = (&now.json["spec"], &content["spec"]);
            if ["url", "ref"].iter().any(|it| !crate::sources::contains(&now[it], &next[it])) {
                self.unevaluated
                    .push(format!("{object} changes its URL or ref, so other files than these will be applied"));
            }
            let reshaped = RESHAPING.iter().filter(|field| now[field] != next[field]);
            self.unevaluated.extend(
                reshaped.map(|field| format!("{object} changes spec.{field}, so Flux will see other files than these")),
            );
        }
    }

    /// Drops the namespace that an overlay gave to cluster-scoped objects.
    fn scoped(&self, rendered: Rendered) -> Result<Rendered> {
        let scope = |(mut object, content): (ObjectRef, Value)| {
            if self.live.resource(&object.group, &object.kind)?.is_some_and(|resource| !resource.namespaced) {
                object.key.namespace.clear();
            }
            Ok((object, content))
        };
        rendered.into_iter().map(scope).collect()
    }
}

fn is_same_spec(known: &Value, rendered: &Value) -> bool {
    let steering = [
        "path",
        "prune",
        "suspend",
        "force",
        "targetNamespace",
        "namePrefix",
        "nameSuffix",
        "patches",
        "components",
        "images",
        "postBuild",
    ];
    steering.iter().all(|field| {
        known[field] == rendered[field]
            || [&known[field], &rendered[field]].iter().all(|it| it.is_null() || **it == false)
    })
}
