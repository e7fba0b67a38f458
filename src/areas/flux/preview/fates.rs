//! What the runs do to each object, in the worst of their orders.

use std::collections::{BTreeMap, HashMap, HashSet};

use itertools::Itertools;
use serde_json::Value;

use super::merge::{Merge, Reconciliation, SetReconciliation};
use super::recreation::Recreation;
use crate::areas::flux::{KUSTOMIZE, Kustomization, applier, is_prunable_by, operator};
use crate::engine::{Cascade, Cell, Result, Tone, if_allowed, unknown_losses};
use crate::sources::{Key, Meta, ObjectRef, Projection, RawObject, contains, meta_of};
use crate::text::truncated_list;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fate {
    Deleted,
    Orphaned,
    Adopted,
    Created,
    Kept,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Prediction {
    pub fate: Fate,
    /// It happens only in some orders of Flux's runs.
    pub is_racy: bool,
    pub by: Key,
    pub object: ObjectRef,
    pub why: String,
    /// For what goes with another object, the one that Flux deletes.
    pub root: ObjectRef,
}

#[derive(Default)]
pub struct Readable {
    pub found: BTreeMap<ObjectRef, RawObject>,
    pub forbidden: Vec<ObjectRef>,
}

fn unreadable(object: &ObjectRef, by: &Key) -> String {
    format!("{object} may be deleted by {by}, and you may not read it")
}

impl Prediction {
    fn new(fate: Fate, by: &Key, object: &ObjectRef, why: impl Into<String>) -> Self {
        Self { fate, is_racy: false, by: by.clone(), object: object.clone(), why: why.into(), root: object.clone() }
    }

    fn racy(by: &Key, object: &ObjectRef, why: &str) -> Self {
        Self { is_racy: true, ..Self::new(Fate::Deleted, by, object, format!("depends on the order: {why}")) }
    }
}

impl Fate {
    pub fn word(self) -> &'static str {
        match self {
            Self::Deleted => "deleted",
            Self::Orphaned => "orphaned",
            Self::Adopted => "adopted",
            Self::Created => "created",
            Self::Kept => "kept",
        }
    }

    pub fn cell(self) -> Cell {
        let tone = match self {
            Self::Deleted => Tone::Bad,
            Self::Orphaned => Tone::Warn,
            Self::Adopted => Tone::Busy,
            Self::Created => Tone::Good,
            Self::Kept => Tone::Muted,
        };
        Cell::status(tone, self.word())
    }
}

impl Merge<'_> {
    pub fn predictions(&mut self) -> Result<Vec<Prediction>> {
        let (mut predictions, mut unknown) = (Vec::new(), Vec::new());
        let inventories = self.inventories()?;
        let listers =
            inventories.iter().flat_map(|(key, listed)| listed.iter().map(move |it| (it, *key))).into_group_map();
        for run in self.active_runs() {
            let listed = inventories.get(&run.kustomization.metadata.key()).map_or(&[][..], Vec::as_slice);
            let mut own = self.run_predictions(run, listed, &listers, &mut unknown)?;
            if run.is_early {
                own.retain(|it| it.fate == Fate::Deleted);
                for it in &mut own {
                    let why = format!("lost if {} runs before its new spec and variables reach it", it.by);
                    *it = Prediction::racy(&it.by, &it.object, &why);
                }
            }
            predictions.extend(own);
        }
        for key in &self.resting {
            predictions.extend(inventories[key].iter().map(|it| Prediction::new(Fate::Kept, key, it, "")));
        }
        for run in &self.set_runs {
            predictions.extend(self.set_predictions(run, &mut unknown)?);
        }
        self.unknown.extend(unknown);
        for (release, why) in self.reinstalled_releases()? {
            let (by, why) =
                (applier(&release.meta).unwrap_or_default(), format!("uninstalled and installed anew: {why}"));
            predictions.push(Prediction::new(Fate::Deleted, &by, &release.reference(), why));
        }
        self.add_cascades(&mut predictions)?;

        // Of all that can happen to an object, the worst counts. An orphan that another adopts is adopted.
        let is_applied = |it: &&Prediction| matches!(it.fate, Fate::Adopted | Fate::Kept);
        let applied: HashSet<_> = predictions.iter().filter(is_applied).map(|it| it.object.clone()).collect();
        predictions.retain(|it| it.fate != Fate::Orphaned || !applied.contains(&it.object));
        Ok(predictions.into_iter().sorted().unique_by(|it| it.object.clone()).collect())
    }

    /// `listed` is the Kustomization's inventory, and `listers` has the Kustomizations that list each object.
    fn run_predictions(
        &self,
        run: &Reconciliation,
        listed: &[ObjectRef],
        listers: &HashMap<&ObjectRef, Vec<&Key>>,
        unknown: &mut Vec<String>,
    ) -> Result<Vec<Prediction>> {
        let (key, mut predictions) = (run.kustomization.metadata.key(), Vec::new());
        let Readable { found, forbidden } = self.readable(listed.iter().chain(run.rendered.keys()).unique())?;
        for (object, content) in &run.rendered {
            let (fate, why) = match found.get(object) {
                Some(live) => self.applied(run, live, content, unknown)?,
                None if listed.contains(object) && forbidden.contains(object) => (Fate::Kept, String::new()),
                None => (Fate::Created, String::new()),
            };
            predictions.push(Prediction::new(fate, &key, object, why));
        }
        let missing = || listed.iter().filter(|it| !run.rendered.contains_key(it));
        let dropped = missing().filter(|it| !run.unnamed.iter().any(|name| may_be(name, it)));
        predictions.extend(dropped.filter_map(|it| Some(self.dropped(run, found.get(it)?, &listers[it]))));

        // An early run often lacks a variable that the change brings. That matters only if it could then prune.
        let unnamed = run.unnamed.iter().filter(|name| !run.is_early || missing().any(|it| may_be(name, it)));
        unknown.extend(unnamed.map(|it| format!("{key} names {it} by a variable whose value is not known")));
        let is_at_risk =
            |it: &&ObjectRef| run.rendered.get(it).map_or(run.kustomization.spec.prune, |it| run.is_forced(it));
        unknown.extend(forbidden.iter().filter(is_at_risk).map(|it| unreadable(it, &key)));
        Ok(predictions)
    }

    /// CI often may not read Secrets. That must not hide what becomes of the rest.
    pub fn readable<'o>(&self, objects: impl Iterator<Item = &'o ObjectRef>) -> Result<Readable> {
        let (objects, mut readable) = (objects.collect_vec(), Readable::default());
        // This reads them side by side, and the replies are kept.
        _ = self.live.find_all(objects.iter().copied());
        for object in objects {
            match if_allowed(self.live.find(object))? {
                Some(found) => readable.found.extend(found.map(|it| (object.clone(), it))),
                None => readable.forbidden.push(object.clone()),
            }
        }
        Ok(readable)
    }

    fn set_predictions(&self, run: &SetReconciliation, unknown: &mut Vec<String>) -> Result<Vec<Prediction>> {
        let (set, objects) = (&run.set, run.listed.iter().chain(run.rendered.keys()).unique());
        let Readable { found, forbidden } = self.readable(objects.clone())?;
        unknown.extend(forbidden.iter().filter(|it| !run.rendered.contains_key(it)).map(|it| unreadable(it, &set.key)));
        let mut predictions = Vec::new();
        for object in objects {
            let (fate, why) = match (found.get(object), run.rendered.get(object)) {
                (None, Some(_)) if !run.listed.contains(object) => (Fate::Created, "by"),
                (None, _) => continue,
                (Some(live), None) if operator::is_prunable_by(&live.meta, &set.key) => {
                    (Fate::Deleted, "no longer rendered by")
                }
                (Some(_), None) => (Fate::Orphaned, "left by"),
                (Some(live), Some(content)) => {
                    let is_forced = |meta: &Meta| operator::has_marker(meta, "force", "enabled");
                    let is_forced =
                        run.is_forced || is_forced(&live.meta) || meta_of(content).is_ok_and(|it| is_forced(&it));
                    if is_forced && !contains(&live.json, content) {
                        unknown.push(format!("{object} may be recreated, as {set} has force on"));
                    }
                    if run.listed.contains(object) { continue } else { (Fate::Adopted, "by") }
                }
            };
            predictions.push(Prediction::new(fate, &set.key, object, format!("{why} {set}")));
        }
        Ok(predictions)
    }

    /// What becomes of an object that exists, and that a run renders.
    fn applied(
        &self,
        run: &Reconciliation,
        live: &RawObject,
        content: &Value,
        unknown: &mut Vec<String>,
    ) -> Result<(Fate, String)> {
        let recreation = self.recreation(run, live, content)?;
        if let Recreation::Unknown(why) = &recreation {
            unknown.push(format!("{} may be recreated, as force is on, and {why}", live.reference()));
        }
        Ok(match (recreation, applier(&live.meta)) {
            (Recreation::Certain(why), _) => (Fate::Deleted, why.into()),
            (_, Some(own)) if own == run.kustomization.metadata.key() => (Fate::Kept, String::new()),
            (_, other) => (Fate::Adopted, other.map(|from| format!("from {from}")).unwrap_or_default()),
        })
    }

    /// A pruned Kustomization acts on the spec that it has now: a change in the same commit never reaches it.
    fn add_cascades(&mut self, predictions: &mut Vec<Prediction>) -> Result<()> {
        let deleted = predictions.iter().filter(|it| it.fate == Fate::Deleted).sorted().rev();
        let culprits: BTreeMap<_, _> = deleted.map(|it| (it.object.clone(), (it.by.clone(), it.is_racy))).collect();
        let Cascade { losses, unseen, .. } = Cascade::of_pruning(self.live, &self.live.find_all(culprits.keys())?)?;
        self.unknown.extend(unknown_losses(&losses));
        self.unknown.extend(unseen.first().map(|_| format!("more may go, among {}", truncated_list(&unseen))));
        // For each loss, the object that Flux deletes, and whether the order of its runs can spare the loss.
        let mut origins: Vec<(&ObjectRef, bool)> = Vec::new();
        for loss in &losses {
            let Some(cause) = loss.cause else {
                origins.push((&loss.object, culprits[&loss.object].1));
                continue;
            };
            let ((root, is_racy), with) = (origins[cause], &losses[cause].object);
            let adopter = Kustomization::KIND.describes(with).then(|| self.adopter(&loss.object, &with.key)).flatten();
            let (by, why) = (&culprits[root].0, format!("goes with {with}"));
            let prediction = match adopter {
                Some(adopter) => {
                    Prediction::racy(by, &loss.object, &format!("{why}, unless {adopter} adopts it first"))
                }
                None if is_racy => Prediction::racy(by, &loss.object, &why),
                None => Prediction::new(Fate::Deleted, by, &loss.object, why),
            };
            origins.push((root, prediction.is_racy));
            predictions.push(Prediction { root: root.clone(), ..prediction });
        }
        let removed =
            losses.iter().filter(|it| it.is(KUSTOMIZE, "Kustomization")).map(|it| &it.object.key).collect_vec();
        for it in predictions.iter_mut().filter(|it| it.fate == Fate::Kept && removed.contains(&&it.by)) {
            (it.fate, it.why) = (Fate::Orphaned, "its Kustomization goes".into());
        }
        Ok(())
    }

    fn inventories(&self) -> Result<BTreeMap<&Key, Vec<ObjectRef>>> {
        self.now.iter().map(|(key, it)| Ok((key, it.read::<Kustomization>()?.objects().collect()))).collect()
    }

    /// What becomes of an object that a run no longer renders, given the Kustomizations that list it.
    fn dropped(&self, run: &Reconciliation, live: &RawObject, listers: &[&Key]) -> Prediction {
        let (key, object) = (run.kustomization.metadata.key(), live.reference());
        // While another lists it too, whoever ran last owns it, and may have erased its marker.
        let is_contested = applier(&live.meta).is_some_and(|other| other != key);
        let is_shared = is_contested || listers.iter().any(|other| **other != key);
        let certain = |fate, why| Prediction::new(fate, &key, &object, why);
        let racy = |why: String| Prediction::racy(&key, &object, &why);
        match self.adopter(&object, &key) {
            _ if !run.kustomization.spec.prune => certain(Fate::Orphaned, "prune is off"),
            _ if is_shared => racy(format!("two Kustomizations list it, and {key} prunes it if it ran last")),
            _ if !is_prunable_by(&live.meta, &key) => certain(Fate::Orphaned, "marked not to be pruned"),
            Some(adopter) => racy(format!("pruned if {key} runs before {adopter} adopts it")),
            None => certain(Fate::Deleted, "no longer rendered"),
        }
    }

    /// Another Kustomization than its owner that will render the object.
    fn adopter(&self, object: &ObjectRef, owner: &Key) -> Option<Key> {
        let rendering = self.active_runs().filter(|run| run.rendered.contains_key(object));
        rendering.map(|run| run.kustomization.metadata.key()).find(|key| key != owner)
    }
}

/// Whether an object could be the one whose name holds an unknown variable.
fn may_be(unnamed: &ObjectRef, object: &ObjectRef) -> bool {
    let start = unnamed.key.name.split("${").next().unwrap_or_default();
    (&unnamed.group, &unnamed.kind) == (&object.group, &object.kind) && object.key.name.starts_with(start)
}
