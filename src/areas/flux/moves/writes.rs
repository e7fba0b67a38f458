//! A move's edits as writes to the cluster.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::access::{subjects, subjects_in};
use super::object_edit::ObjectEdit;
use crate::engine::{LiveReader, Result};
use crate::sources::{Action, ObjectRef, RawObject, Write};

/// The writes that would make the edits in the cluster.
pub fn writes(live: &LiveReader, edits: &[&ObjectEdit], is_undo: bool) -> Result<Vec<Write>> {
    let mut patches: BTreeMap<ObjectRef, (RawObject, Value, Value)> = BTreeMap::new();
    let mut writes = Vec::new();
    for object_edit in edits {
        match (object_edit, live.find(&object_edit.object())?) {
            (ObjectEdit::Change { object, edit, .. }, Some(found)) => {
                let (_, edited, patch) =
                    patches.entry(object.clone()).or_insert_with(|| (found.clone(), found.json, json!({})));
                if !edit.holds_in(edited) {
                    let part = edit.merge_patch(edited);
                    json_patch::merge(edited, &part);
                    combine(patch, part);
                }
            }
            (ObjectEdit::Presence { manifest, present: true, .. }, None) => {
                writes.push(live.creation(manifest.clone())?)
            }
            (ObjectEdit::Presence { present: false, .. }, Some(found)) if !found.meta.is_terminating() => {
                writes.push(Write::new(found, Action::Delete))
            }
            // A finalizer keeps a deleted binding in force, and whoever the binding lets in can add one.
            (ObjectEdit::Presence { present: false, .. }, Some(found)) if !subjects(&found).is_empty() => {
                writes.push(Write::patch(found, json!({"subjects": null})))
            }
            // The name was free when the move began, so someone has taken it since.
            (ObjectEdit::Presence { manifest, present: true, .. }, Some(found))
                if !is_undo
                    && (found.json["roleRef"]["name"] != manifest["roleRef"]["name"]
                        || subjects(&found) != subjects_in(manifest)) =>
            {
                writes.extend([Write::new(found, Action::Delete), live.creation(manifest.clone())?])
            }
            _ => {}
        }
    }
    let patches = patches
        .into_values()
        .filter(|(.., patch)| *patch != json!({}))
        .map(|(object, _, patch)| Write::patch(object, patch));
    Ok(patches.chain(writes).collect())
}

/// Joins merge patches. Merging one into the other would lose the nulls that remove fields.
fn combine(patch: &mut Value, part: Value) {
    match part {
        Value::Object(fields) if patch.is_object() => {
            fields.into_iter().for_each(|(name, part)| combine(&mut patch[name], part))
        }
        part => *patch = part,
    }
}
