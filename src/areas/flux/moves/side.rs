//! One of the two Kustomizations of a transfer, and the edits that make it harmless or restore it.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::object_edit::{ObjectEdit, flux_owns, managing, manifest_of, strings};
use crate::areas::flux::repo::clean;
use crate::engine::{LiveReader, Result, reference_of};
use crate::sources::{Key, ObjectRef, RawObject};

/// Marks a suspension as tenure's own, so that only those are lifted, and one left behind is noticed.
pub const SUSPENDED_BY: &str = "tenure.dev/suspended-by";

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Side {
    /// The Kustomization as it is outside the move, with secrets redacted.
    pub manifest: Value,
    /// It exists at one end of the move only: the old owner is removed, or the new owner created.
    pub transient: bool,
    pub parent: Option<Key>,
    /// Git declares `spec.suspend`, and so would undo a live suspension.
    pub suspend_in_git: bool,
    /// Where its share of the files lies.
    pub folder: PathBuf,
}

impl Side {
    pub fn of(live: &LiveReader, kustomization: &RawObject, transient: bool) -> Result<Self> {
        let parent = managing(live, kustomization)?.map(|parent| parent.meta.key());
        let declared = flux_owns(kustomization, &strings(&["spec", "suspend"]))
            .unwrap_or(!kustomization.json["spec"]["suspend"].is_null());
        let folder = clean(kustomization.json["spec"]["path"].as_str().unwrap_or_default());
        Ok(Self {
            manifest: live.registry().redact(&manifest_of(kustomization)),
            transient,
            suspend_in_git: parent.is_some() && declared,
            parent,
            folder,
        })
    }

    pub fn object(&self) -> ObjectRef {
        reference_of(&self.manifest)
    }

    fn set(&self, field: &str, value: impl Serialize) -> ObjectEdit {
        ObjectEdit::set_from(self.object(), &["spec", field], &Value::Null, value)
    }

    pub fn restore(&self, field: &str) -> ObjectEdit {
        self.set(field, &self.manifest["spec"][field])
    }

    /// `prune: false` covers what it stops rendering, and `Orphan` its own deletion. Neither covers the other.
    pub fn disarm(&self) -> Vec<ObjectEdit> {
        [Some(self.set("prune", false)), self.transient.then(|| self.set("deletionPolicy", "Orphan"))]
            .into_iter()
            .flatten()
            .collect()
    }

    pub fn suspension(&self, by: Option<&str>) -> Vec<ObjectEdit> {
        let suspend = if by.is_some() { self.set("suspend", true) } else { self.restore("suspend") };
        let note = ObjectEdit::set_from(self.object(), &["metadata", "annotations", SUSPENDED_BY], &Value::Null, by);
        vec![if self.suspend_in_git { suspend } else { suspend.in_cluster() }, note.in_cluster()]
    }

    pub fn presence(&self, manifest: Value, present: bool, other: &Self) -> ObjectEdit {
        ObjectEdit::Presence {
            manifest,
            present,
            beside: (other.parent == self.parent).then(|| other.object()),
            parent: self.parent.clone(),
        }
    }
}
