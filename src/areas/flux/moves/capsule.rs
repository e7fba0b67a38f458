//! A Capsule namespace changes label and owner in one patch. Capsule skips the target's limits for an admin's move,
//! so they are checked here.

use serde_json::json;

use super::object_edit::{ObjectEdit, strings};
use crate::areas::flux::flux_owns;
use crate::areas::tenancy::{CAPSULE, CAPSULE_LABEL, CapsuleTenant};
use crate::engine::{LiveReader, Result};
use crate::refuse;
use crate::sources::{Key, Projection, RawObject, Scope};

pub fn relabelling(live: &LiveReader, namespaces: &[RawObject], to: &str) -> Result<Vec<ObjectEdit>> {
    let is_capsules =
        |it: &&RawObject| it.meta.labels.get(CAPSULE_LABEL).is_some() || it.meta.owner(CAPSULE, "Tenant").is_some();
    let moved: Vec<&RawObject> = namespaces.iter().filter(is_capsules).collect();
    if moved.is_empty() {
        return Ok(Vec::new());
    }
    let raw_object = live.require(&CapsuleTenant::KIND.named(Key::global(to)))?;
    let CapsuleTenant { spec, metadata, .. } = raw_object.read()?;
    let held = live.list_metadata("", "Namespace", &Scope::default().labelled(CAPSULE_LABEL, to))?.len();
    if spec.cordoned || metadata.is_terminating() {
        refuse!("Capsule Tenant {to} is cordoned or being deleted");
    }
    if let Some(quota) = spec.namespace_options.quota.filter(|quota| held + moved.len() > *quota) {
        refuse!("Capsule Tenant {to} has {held} of its quota of {quota} namespaces; raise the quota first");
    }
    let configurations = live.list_raw(CAPSULE, "CapsuleConfiguration", &Scope::default())?;
    let needs_prefix = spec
        .force_tenant_prefix
        .unwrap_or(configurations.iter().any(|it| it.json["spec"]["forceTenantPrefix"] == true));

    let mut edits = Vec::new();
    for namespace in moved {
        let (name, label) = (&namespace.meta.name, ["metadata", "labels", CAPSULE_LABEL]);
        if needs_prefix && !name.starts_with(&format!("{to}-")) {
            refuse!(
                "Capsule Tenant {to} wants its namespaces to start with {to}-, \
                 and {name} cannot be renamed without recreating it; lift forceTenantPrefix for {to}"
            );
        }
        if flux_owns(namespace, &strings(&label)) == Some(true) {
            refuse!(
                "Git declares {CAPSULE_LABEL} on {name}, but must change with an owner that only the cluster knows. \
                 Mark the Namespace kustomize.toolkit.fluxcd.io/reconcile: disabled in Git first"
            );
        }
        let others = namespace.json["metadata"]["ownerReferences"]
            .as_array()
            .into_iter()
            .flatten()
            .filter(|owner| owner["kind"] != "Tenant");
        let owner =
            json!({"apiVersion": raw_object.json["apiVersion"], "kind": "Tenant", "name": to, "uid": metadata.uid});
        let owners: Vec<_> = others.chain([&owner]).collect();
        edits.extend(
            [
                ObjectEdit::set(namespace, &label, to),
                ObjectEdit::set(namespace, &["metadata", "ownerReferences"], owners),
            ]
            .map(ObjectEdit::in_cluster),
        );
    }
    Ok(edits)
}
