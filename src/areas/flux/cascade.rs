//! What Flux deletes with its objects, and what it puts back.

use itertools::Itertools;

use super::{HELM, Inventory, KUSTOMIZE, Kustomization, applier, has_marker, is_prunable_by};
use crate::engine::{Error, Live, Loss, Plan, Result, Section, Tone};
use crate::shapes;
use crate::sources::{Key, ObjectRef};
use crate::text::Str;

shapes! {
    struct HelmRelease { spec: ReleaseSpec, status: ReleaseStatus }
    struct ReleaseSpec { suspend: bool, release_name: Str, target_namespace: Str, kube_config: Option<serde_json::Value> }
    struct ReleaseStatus { inventory: Inventory }
}

pub fn losses(live: &Live, loss: &Loss) -> Result<Vec<Loss>> {
    if loss.is(KUSTOMIZE, "Kustomization") {
        pruned(live, &loss.object.key)
    } else if loss.is(HELM, "HelmRelease") {
        uninstalled(live, &loss.object)
    } else {
        Ok(Vec::new())
    }
}

fn pruned(live: &Live, key: &Key) -> Result<Vec<Loss>> {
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

fn uninstalled(live: &Live, object: &ObjectRef) -> Result<Vec<Loss>> {
    let release = live.find(object)?.map(|whole| whole.read::<HelmRelease>()).transpose()?;
    let Some(HelmRelease { spec, status }) = release.filter(|release| !release.spec.suspend) else {
        return Ok(Vec::new());
    };
    let key = match (spec.release_name.as_str(), spec.target_namespace.as_str()) {
        ("", "") => object.key.clone(),
        ("", target) => Key::new(target, &format!("{target}-{}", object.key.name)),
        (name, "") => Key::new(&object.key.namespace, name),
        (name, target) => Key::new(target, name),
    };
    let mut losses =
        vec![Loss::remote(ObjectRef::new("", "Helm release", key), "uninstalled, with all that its chart made")];
    if spec.kube_config.is_none() {
        let made = live.find_all(&status.inventory.objects().collect_vec())?;
        losses.extend(made.iter().map(|object| Loss::of(object.reference(), &object.meta, "uninstalled by Helm")));
    }
    Ok(losses)
}

/// A deleted object that Git still declares comes back, empty.
pub fn undone_by_git(live: &Live, plan: &Plan) -> Result<Vec<Section>> {
    let (mut recreated, mut orphaned) = (Vec::new(), Vec::new());
    for root in plan.losses.iter().filter(|loss| loss.cause.is_none()) {
        if let Some(key) = applier(&root.meta).filter(|_| !has_marker(&root.meta, "reconcile", "disabled")) {
            let still_listed = match live.get::<Kustomization>(&key) {
                Ok(parent) => parent.is_some_and(|parent| parent.objects().contains(&root.object)),
                Err(Error::Refused(_)) => true,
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
    Ok(vec![
        Section::new(Tone::Warn, "Flux will create it anew", recreated),
        Section::new(Tone::Plain, "Kept, with nothing to manage them", orphaned),
    ])
}
