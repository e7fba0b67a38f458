//! What Flux deletes with its objects, and what it puts back.

use std::collections::HashSet;

use itertools::Itertools;

use super::helm::uninstalled;
use super::operator::{self, OPERATOR};
use super::{HELM, KUSTOMIZE, Kustomization, applier, has_marker, inventory_of, is_prunable_by};
use crate::engine::{LiveReader, Loss, Plan, Result, Section, Tone, if_allowed};
use crate::sources::{Key, Projection, RawObject, Scope};

pub const FINALIZERS: &[&str] = &["finalizers.fluxcd.io", "fluxcd.controlplane.io/"];

pub fn losses(live: &LiveReader, loss: &Loss) -> Result<Vec<Loss>> {
    if loss.is(KUSTOMIZE, "Kustomization") {
        pruned(live, &loss.object.key)
    } else if loss.is(HELM, "HelmRelease") {
        live.find(&loss.object)?.map_or(Ok(Vec::new()), |release| uninstalled(live, &release))
    } else if loss.object.group.contains('.') && (loss.cause.is_none() || !loss.meta.finalizers.is_empty()) {
        // A controller that prunes holds its object with a finalizer, so other dependents are not read whole.
        if_allowed(live.find(&loss.object))?.flatten().map_or(Ok(Vec::new()), |applier| inventoried(live, &applier))
    } else {
        Ok(Vec::new())
    }
}

/// What any other object with an inventory in Flux's format takes along.
fn inventoried(live: &LiveReader, applier: &RawObject) -> Result<Vec<Loss>> {
    let listed = live.find_all(&inventory_of(applier).objects().collect_vec())?;
    let lost = |object: &RawObject, note: &str| Loss::of(object.reference(), &object.meta, note);
    Ok(match (&*applier.resource.group, applier.meta.finalizers.is_empty()) {
        (OPERATOR, _) if operator::has_marker(&applier.meta, "reconcile", "disabled") => Vec::new(),
        (OPERATOR, _) => {
            let pruned = listed.iter().filter(|it| operator::is_prunable_by(&it.meta, &applier.meta.key()));
            pruned.map(|it| lost(it, "pruned by Flux Operator")).collect()
        }
        (_, false) => listed.iter().map(|it| lost(it, "in its inventory, so probably")).collect(),
        (_, true) => {
            let why =
                format!("it is in the inventory of {}, whose controller tenure does not know", applier.reference());
            listed.iter().map(|it| Loss::unknown(it.reference(), &why)).collect()
        }
    })
}

fn pruned(live: &LiveReader, key: &Key) -> Result<Vec<Loss>> {
    let Some(kustomization) = live.get::<Kustomization>(key)?.filter(Kustomization::prunes_when_deleted) else {
        return Ok(Vec::new());
    };
    if kustomization.is_remote() {
        return Ok(kustomization
            .objects()
            .map(|object| Loss::remote(object, "pruned in the cluster that it deploys to"))
            .collect());
    }
    let listed = live.find_all(&kustomization.objects().collect_vec())?;
    let owned = listed.iter().filter(|object| is_prunable_by(&object.meta, key));
    Ok(owned.map(|object| Loss::of(object.reference(), &object.meta, "pruned by Flux")).collect())
}

/// A deleted object that Git still declares comes back, empty.
pub fn undone_by_git(live: &LiveReader, plan: &Plan) -> Result<Vec<Section>> {
    let (mut recreated, mut orphaned) = (Vec::new(), Vec::new());
    let written: HashSet<_> = plan.writes().map(|write| &write.object.meta.uid).collect();
    let lost: HashSet<_> = plan.losses.iter().filter(|loss| !loss.remote).map(|loss| &loss.object).collect();
    let is_deleted_here = |loss: &&Loss| loss.cause.is_none() && written.contains(&loss.meta.uid);
    let goes = |key: &Key| lost.contains(&Kustomization::KIND.named(key.clone()));
    for root in plan.losses.iter().filter(is_deleted_here) {
        if let Some(key) =
            applier(&root.meta).filter(|key| !goes(key) && !has_marker(&root.meta, "reconcile", "disabled"))
        {
            let still_listed = match live.get::<Kustomization>(&key) {
                Ok(parent) => parent.is_some_and(|parent| parent.objects().contains(&root.object)),
                Err(error) if error.is_forbidden() => true,
                Err(error) => return Err(error),
            };
            recreated.extend(
                still_listed.then(|| format!("{} is applied by Kustomization {key}; remove it there", root.object)),
            );
        }
        if root.is(KUSTOMIZE, "Kustomization") {
            let sparing = live.get::<Kustomization>(&root.object.key)?.filter(|it| !it.prunes_when_deleted());
            orphaned.extend(sparing.iter().flat_map(Kustomization::objects));
        }
    }
    if !orphaned.is_empty() {
        let all = match live.list::<Kustomization>(&Scope::default()) {
            Err(error) if error.is_forbidden() => Vec::new(),
            all => all?,
        };
        let staying = all.iter().filter(|it| !it.is_remote() && !goes(&it.metadata.key()));
        let managed: HashSet<_> = staying.flat_map(|it| it.objects()).collect();
        orphaned.retain(|it| !managed.contains(it) && !lost.contains(it));
    }
    Ok(vec![
        Section::new(Tone::Warn, "Flux will create it anew", recreated),
        Section::new(Tone::Plain, "Kept, with nothing to manage them", orphaned),
    ])
}
