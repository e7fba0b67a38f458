//! The bookkeeping that kustomize-controller will have done once a stage is over, so that the next can be planned.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::areas::flux::{Kustomization, OWNER_NAME, OWNER_NAMESPACE, inventory};
use crate::engine::{LiveReader, Plan, Result};
use crate::sources::{Key, ObjectRef, Projection, Write};

/// Assumes that a Kustomization has applied the objects: they carry its labels, and its inventory lists them.
pub fn assume_applied(live: &LiveReader, plan: &mut Plan, applier: &Key, objects: &[ObjectRef]) -> Result<()> {
    let labels = json!({OWNER_NAME: applier.name, OWNER_NAMESPACE: applier.namespace});
    for object in live.after(plan)?.find_all(objects)? {
        // Without recorded field managers, every field counts as Git's.
        plan.assumed.push(Write::patch(object, json!({"metadata": {"labels": labels, "managedFields": null}})));
    }
    edit_inventory(live, plan, applier, |listed| listed.extend(objects.iter().cloned()))
}

pub fn assume_dropped(live: &LiveReader, plan: &mut Plan, applier: &Key, objects: &[ObjectRef]) -> Result<()> {
    edit_inventory(live, plan, applier, |listed| objects.iter().for_each(|object| _ = listed.remove(object)))
}

fn edit_inventory(
    live: &LiveReader,
    plan: &mut Plan,
    applier: &Key,
    edit: impl Fn(&mut BTreeSet<ObjectRef>),
) -> Result<()> {
    if let Some(kustomization) = live.after(plan)?.find(&Kustomization::KIND.named(applier.clone()))? {
        let mut listed = kustomization.read::<Kustomization>()?.objects().collect();
        edit(&mut listed);
        let entries: Value = listed.iter().map(|object| json!({"id": inventory::id(object)})).collect();
        plan.assumed.push(Write::patch(kustomization, json!({"status": {"inventory": {"entries": entries}}})));
    }
    Ok(())
}
