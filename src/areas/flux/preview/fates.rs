//! What the runs do to each object, in the worst of their orders.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::merge::{Merge, Reconciliation};
use super::recreation::Recreation;
use crate::areas::flux::{KUSTOMIZE, Kustomization, applier, is_prunable_by};
use crate::engine::{Cascade, Cell, Result, Tone};
use crate::sources::{Key, ObjectRef, RawObject};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fate {
    Deleted,
    Orphaned,
    Adopted,
    Created,
    Kept,
}

type Prediction = (Fate, Key, ObjectRef, String);

impl Fate {
    pub fn cell(self) -> Cell {
        match self {
            Self::Deleted => Cell::status(Tone::Bad, "deleted"),
            Self::Orphaned => Cell::status(Tone::Warn, "orphaned"),
            Self::Adopted => Cell::status(Tone::Busy, "adopted"),
            Self::Created => Cell::status(Tone::Good, "created"),
            Self::Kept => Cell::status(Tone::Muted, "kept"),
        }
    }
}

impl Merge<'_> {
    pub fn verdicts(&mut self) -> Result<Vec<Prediction>> {
        let (mut verdicts, mut doomed): (Vec<Prediction>, Vec<(Key, RawObject)>) = Default::default();
        let (inventories, mut unevaluated) = (self.inventories()?, Vec::new());
        let listers =
            inventories.iter().flat_map(|(key, listed)| listed.iter().map(move |it| (it, *key))).into_group_map();
        for run in self.runs.iter().filter(|run| !run.kustomization.spec.suspend) {
            let key = run.kustomization.metadata.key();
            let listed = inventories.get(&key).map_or(&[][..], Vec::as_slice);
            let found: BTreeMap<_, _> = self
                .live
                .find_all(listed.iter().chain(run.rendered.keys()).unique())?
                .into_iter()
                .map(|it| (it.reference(), it))
                .collect();
            for (object, content) in &run.rendered {
                let Some(live) = found.get(object) else {
                    verdicts.push((Fate::Created, key.clone(), object.clone(), String::new()));
                    continue;
                };
                let recreation = self.recreation(run, live, content)?;
                if let Recreation::Unknown(why) = &recreation {
                    unevaluated.push(format!("{object} may be recreated, as force is on, and {why}"));
                }
                let (fate, why) = match (recreation, applier(&live.meta)) {
                    (Recreation::Certain(why), _) => (Fate::Deleted, why.into()),
                    (_, Some(own)) if own == key => (Fate::Kept, String::new()),
                    (_, other) => (Fate::Adopted, other.map(|from| format!("from {from}")).unwrap_or_default()),
                };
                verdicts.push((fate, key.clone(), object.clone(), why));
            }
            for live in listed.iter().filter(|it| !run.rendered.contains_key(it)).filter_map(|it| found.get(it)) {
                let (fate, why) = self.dropped(run, live, &listers[&live.reference()]);
                doomed.extend((fate == Fate::Deleted).then(|| (key.clone(), live.clone())));
                verdicts.push((fate, key.clone(), live.reference(), why));
            }
        }
        // A pruned Kustomization acts on the spec that it has now: a change in the same commit never reaches it.
        let losses = &Cascade::of(self.live, doomed.iter().map(|(_, object)| object))?.losses;
        let mut culprits: Vec<&Key> = doomed.iter().map(|(key, _)| key).collect();
        for loss in &losses[doomed.len()..] {
            let cause = loss.cause.unwrap_or_default();
            culprits.push(culprits[cause]);
            verdicts.push((
                Fate::Deleted,
                culprits[cause].clone(),
                loss.object.clone(),
                format!("goes with {}", losses[cause].object),
            ));
        }
        let removed = losses.iter().filter(|it| it.is(KUSTOMIZE, "Kustomization")).map(|it| &it.object.key);
        let removed = removed.collect_vec();
        for (fate, _, _, why) in verdicts.iter_mut().filter(|it| it.0 == Fate::Kept && removed.contains(&&it.1)) {
            (*fate, *why) = (Fate::Orphaned, "its Kustomization goes".into());
        }
        // Of all that can happen to an object, the worst counts. An orphan that another adopts is adopted.
        let adopted: Vec<ObjectRef> = verdicts
            .iter()
            .filter(|it| matches!(it.0, Fate::Adopted | Fate::Kept))
            .map(|it| it.2.clone())
            .sorted()
            .collect();
        verdicts.retain(|(fate, _, object, _)| *fate != Fate::Orphaned || adopted.binary_search(object).is_err());
        self.unevaluated.extend(unevaluated);
        Ok(verdicts.into_iter().sorted().unique_by(|(_, _, object, _)| object.clone()).collect())
    }

    fn inventories(&self) -> Result<BTreeMap<&Key, Vec<ObjectRef>>> {
        self.now.iter().map(|(key, it)| Ok((key, it.read::<Kustomization>()?.objects().collect()))).collect()
    }

    /// What becomes of an object that a run no longer renders, given the Kustomizations that list it.
    fn dropped(&self, run: &Reconciliation, live: &RawObject, listers: &[&Key]) -> (Fate, String) {
        let (key, object) = (run.kustomization.metadata.key(), live.reference());
        let new_owner = self
            .runs
            .iter()
            .find(|other| other.kustomization.metadata.key() != key && other.rendered.contains_key(&object));
        // While another lists it too, whoever ran last owns it, and may have erased its marker.
        let is_contested = applier(&live.meta).is_some_and(|other| other != key);
        let is_shared = is_contested || listers.iter().any(|other| **other != key);
        let is_outdated =
            self.runs.iter().any(|other| other.kustomization.metadata.key() == key && other.spec != run.spec);
        match new_owner.map(|new_owner| new_owner.kustomization.metadata.key()) {
            _ if !run.kustomization.spec.prune => (Fate::Orphaned, "prune is off".into()),
            _ if is_shared => (
                Fate::Deleted,
                format!("depends on the order: two Kustomizations list it, and {key} prunes it if it ran last"),
            ),
            _ if !is_prunable_by(&live.meta, &key) => (Fate::Orphaned, "marked not to be pruned".into()),
            Some(new_owner) => {
                (Fate::Deleted, format!("depends on the order: pruned if {key} runs before {new_owner} adopts it"))
            }
            None if is_outdated => {
                (Fate::Deleted, format!("pruned by {key}, whose own spec changes in this commit too"))
            }
            None => (Fate::Deleted, "no longer rendered".into()),
        }
    }
}
