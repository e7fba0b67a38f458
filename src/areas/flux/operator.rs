//! Flux Operator's markers. Its objects prune their inventories as Kustomizations do, under names of their own.

use crate::sources::{Key, Meta};

pub const OPERATOR: &str = "fluxcd.controlplane.io";

pub fn has_marker(meta: &Meta, name: &str, value: &str) -> bool {
    let key = format!("{OPERATOR}/{name}");
    [&meta.labels, &meta.annotations].iter().any(|map| map.get(&key).is_some_and(|it| it.eq_ignore_ascii_case(value)))
}

/// Whether an applier of Flux Operator's that drops this object deletes it. It spares one that another has adopted.
pub fn is_prunable_by(meta: &Meta, applier: &Key) -> bool {
    let label = |name: &str| meta.labels.get(&format!("resourceset.{OPERATOR}/{name}"));
    let owner = label("namespace").zip(label("name")).map(|(namespace, name)| Key::new(namespace, name));
    owner.is_none_or(|owner| owner == *applier) && !has_marker(meta, "prune", "disabled")
}

/// The ConfigMap or Secret whose data Flux Operator keeps copying into this one.
pub fn copied_from(meta: &Meta) -> Option<Key> {
    meta.annotations.get(&format!("{OPERATOR}/copyFrom")).map(|original| Key::parse(original, ""))
}
