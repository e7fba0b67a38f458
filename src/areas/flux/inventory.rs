//! Inventory ids: `<namespace>_<name>_<group>_<Kind>`.

use crate::areas::tenancy::rbac;
use crate::sources::{Key, ObjectRef};

/// Names may hold underscores, so the namespace is cut from the front, and kind and group from the end.
pub fn parse(id: &str) -> Option<ObjectRef> {
    let (namespace, rest) = id.split_once('_')?;
    let (rest, kind) = rest.rsplit_once('_')?;
    let (name, group) = rest.rsplit_once('_')?;
    Some(ObjectRef::new(group, kind, Key::new(namespace, &name.replace("__", ":"))))
}

pub fn id(object: &ObjectRef) -> String {
    let ObjectRef { group, kind, key } = object;
    let name = if group == rbac::GROUP { key.name.replace(':', "__") } else { key.name.to_string() };
    format!("{}_{name}_{group}_{kind}", key.namespace)
}
