//! One of the two Kustomizations of a transfer, and the edits that make it harmless or restore it.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::object_edit::{ObjectEdit, managing, manifest_of, strings};
use crate::areas::flux::Kustomization;
use crate::areas::flux::flux_owns;
use crate::areas::flux::repo::{clean, line_of};
use crate::engine::{LiveReader, Result, is_redacted, reference_of};
use crate::refuse;
use crate::sources::{Key, ObjectRef, RawObject};
use crate::text::Str;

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
    /// Pins what was redacted in its spec. None if nothing was.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub redacted: Option<RedactedFields>,
}

/// A salted digest of the spec's fields that the journal may not hold.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct RedactedFields {
    salt: Str,
    digest: String,
}

impl RedactedFields {
    fn of(salt: Str, redacted: &Value, real: &Value) -> Option<Self> {
        let fields = redacted["spec"].as_object()?.iter().filter(|(_, value)| is_redacted(value));
        let mut fields: Value = fields.map(|(name, _)| (name, real["spec"][name].clone())).collect();
        fields.sort_all_objects();
        (fields != json!({})).then(|| Self { digest: hex::encode(Sha256::digest(format!("{salt}{fields}"))), salt })
    }
}

impl Side {
    pub fn of(live: &LiveReader, kustomization: &RawObject, transient: bool) -> Result<Self> {
        let parent = managing(live, kustomization)?.map(|parent| parent.meta.key());
        let declared = flux_owns(kustomization, &strings(&["spec", "suspend"]))
            .unwrap_or(!kustomization.json["spec"]["suspend"].is_null());
        let folder = clean(kustomization.json["spec"]["path"].as_str().unwrap_or_default());
        let manifest = live.registry().redact(&manifest_of(kustomization));
        let redacted = RedactedFields::of(kustomization.meta.uid.clone(), &manifest, &kustomization.json);
        Ok(Self { manifest, transient, suspend_in_git: parent.is_some() && declared, parent, folder, redacted })
    }

    /// Its manifest with the secrets put back from its twin, the other side, whose tenant may have edited them since.
    pub fn full_manifest(&self, twin: &Self, twin_object: Option<&RawObject>) -> Result<Value> {
        let mut manifest = self.manifest.clone();
        for (field, value) in manifest["spec"].as_object_mut().into_iter().flatten().filter(|(_, it)| is_redacted(it)) {
            match twin_object.filter(|_| twin.manifest["spec"][field] == *value) {
                Some(object) => *value = object.json["spec"][field].clone(),
                None => refuse!(
                    "the journal does not hold spec.{field} of {}; restore it from Git's history first",
                    self.object()
                ),
            }
        }
        if let Some(pinned) = &self.redacted
            && RedactedFields::of(pinned.salt.clone(), &self.manifest, &manifest) != self.redacted
        {
            refuse!(
                "the patches or variables of {} have changed since the move began, and are not copied to {}; \
                 put them back first",
                twin.object(),
                self.object()
            );
        }
        Ok(manifest)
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

/// Whether both render the same branch of the same repository.
pub fn have_one_source(live: &LiveReader, one: &Kustomization, other: &Kustomization) -> Result<bool> {
    let line =
        |it: &Kustomization| Result::<_>::Ok(live.find(&it.source())?.map(|source| line_of(&source.json["spec"])));
    Ok(one.source() == other.source() || line(one)?.zip(line(other)?).is_some_and(|(one, other)| one == other))
}
