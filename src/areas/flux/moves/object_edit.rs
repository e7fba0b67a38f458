//! One change to one object, whether it is made in the cluster or in Git.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::areas::flux::repo::{FieldEdit, value_at};
use crate::areas::flux::{Kustomization, OWNER_NAME, OWNER_NAMESPACE, applier, flux_owns, is_skipped};
use crate::areas::tenancy::rbac::Subject;
use crate::engine::{LiveReader, Registry, Result, reference_of, to_yaml};
use crate::sources::{Key, ObjectRef, Projection, RawObject, Scope};
use crate::text::Str;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ObjectEdit {
    Change {
        object: ObjectRef,
        edit: FieldEdit,
        undo: FieldEdit,
        /// Made in the cluster even if Flux applies the object. It lasts, as Git does not declare the field.
        live: bool,
    },
    Presence {
        manifest: Value,
        present: bool,
        /// It is declared beside this object, and by the same Kustomization.
        beside: Option<ObjectRef>,
        /// The Kustomization that declares it, failing that.
        parent: Option<Key>,
    },
}

pub fn strings(path: &[&str]) -> Vec<String> {
    path.iter().map(|&key| key.into()).collect()
}

impl ObjectEdit {
    pub fn set(object: &RawObject, path: &[&str], value: impl Serialize) -> Self {
        Self::set_from(object.reference(), path, value_at(&object.json, &strings(path)), value)
    }

    pub fn set_from(object: ObjectRef, path: &[&str], old: &Value, new: impl Serialize) -> Self {
        let field = |value| FieldEdit::Field { path: strings(path), value };
        Self::Change { object, edit: field(json!(new)), undo: field(old.clone()), live: false }
    }

    pub fn unbind(binding: ObjectRef, subject: &Subject) -> Self {
        Self::item(binding, "subjects", &json!(subject), false)
    }

    /// Replaces a word in the texts below a field, or only in those under `key`.
    pub fn reword(object: ObjectRef, path: &[&str], key: Option<&str>, [old, new]: [&str; 2]) -> Self {
        let word = |old: &str, new: &str| FieldEdit::Word {
            path: strings(path),
            key: key.map(Into::into),
            old: old.into(),
            new: new.into(),
        };
        Self::Change { object, edit: word(old, new), undo: word(new, old), live: false }
    }

    pub fn item(object: ObjectRef, list: &str, item: &Value, present: bool) -> Self {
        let item = |present| FieldEdit::Item { list: list.into(), item: item.clone(), present };
        Self::Change { object, edit: item(present), undo: item(!present), live: false }
    }

    /// The text that it replaces, and by which.
    pub fn words(&self) -> Option<(&str, &str)> {
        match self {
            Self::Change { edit: FieldEdit::Word { old, new, .. }, .. } => Some((old, new)),
            Self::Change {
                edit: FieldEdit::Field { value: new, .. },
                undo: FieldEdit::Field { value: old, .. },
                ..
            } => old.as_str().zip(new.as_str()),
            _ => None,
        }
    }

    /// Whether it has taken effect in the object as it is rendered, or is not.
    pub fn holds_in(&self, rendered: Option<&Value>) -> bool {
        match self {
            Self::Change { edit, .. } => rendered.is_some_and(|it| edit.holds_in(it)),
            Self::Presence { present, .. } => rendered.is_some() == *present,
        }
    }

    /// The namespace that an object is in, or is.
    pub fn home_of(object: &ObjectRef) -> &Str {
        if object.kind == "Namespace" { &object.key.name } else { &object.key.namespace }
    }

    /// The namespaces in which these edits make the same change as this one.
    pub fn scope(&self, all: &[Self]) -> Vec<Str> {
        let is_alike = |other: &&Self| matches!((self, other), (Self::Change { edit, .. }, Self::Change { edit: same, .. }) if edit == same);
        all.iter().filter(is_alike).map(|it| Self::home_of(&it.object()).clone()).collect()
    }

    pub fn in_cluster(mut self) -> Self {
        if let Self::Change { live, .. } = &mut self {
            *live = true;
        }
        self
    }

    pub fn is_in_cluster(&self) -> bool {
        matches!(self, Self::Change { live: true, .. })
    }

    pub fn is_removal(&self) -> bool {
        matches!(self, Self::Presence { present: false, .. })
    }

    /// Whether this edit decides what becomes of all that the earlier one changed.
    pub fn supersedes(&self, earlier: &Self) -> bool {
        let is_elsewhere = match (self, earlier) {
            (
                Self::Change { edit: FieldEdit::Field { path, .. }, .. },
                Self::Change { edit: FieldEdit::Field { path: other, .. }, .. },
            ) => path != other,
            (
                Self::Change { edit: FieldEdit::Item { item, .. }, .. },
                Self::Change { edit: FieldEdit::Item { item: other, .. }, .. },
            ) => item != other,
            (Self::Change { edit: FieldEdit::Word { .. }, .. }, _) => return false,
            (Self::Change { .. }, _) => true,
            (Self::Presence { .. }, _) => false,
        };
        !is_elsewhere && self.object() == earlier.object()
    }

    /// With only as much of its manifest as names the object, since the rest can hold secrets.
    pub fn without_content(mut self) -> Self {
        if let Self::Presence { manifest, .. } = &mut self {
            let metadata =
                json!({"name": manifest["metadata"]["name"], "namespace": manifest["metadata"]["namespace"]});
            *manifest = json!({"apiVersion": manifest["apiVersion"], "kind": manifest["kind"], "metadata": metadata});
        }
        self
    }

    pub fn inverse(&self) -> Self {
        match self.clone() {
            Self::Change { object, edit, undo, live } => Self::Change { object, edit: undo, undo: edit, live },
            Self::Presence { manifest, present, beside, parent } => {
                Self::Presence { manifest, present: !present, beside, parent }
            }
        }
    }

    pub fn object(&self) -> ObjectRef {
        match self {
            Self::Change { object, .. } => object.clone(),
            Self::Presence { manifest, .. } => reference_of(manifest),
        }
    }

    /// The Kustomization whose Git must say it. Without one, it is made in the cluster.
    pub fn owner(&self, live: &LiveReader) -> Result<Option<RawObject>> {
        let of = |object: &ObjectRef| live.find(object)?.map(|raw_object| managing(live, &raw_object)).transpose();
        match self {
            Self::Change { live: true, .. } => Ok(None),
            Self::Change { object, .. } => Ok(of(object)?.flatten()),
            Self::Presence { beside, parent, .. } => {
                match (of(&self.object())?, beside.as_ref().map(of).transpose()?.flatten()) {
                    (Some(own), _) | (None, Some(own)) => Ok(own),
                    (None, None) => Ok(parent
                        .as_ref()
                        .map(|key| live.find(&Kustomization::KIND.named(key.clone())))
                        .transpose()?
                        .flatten()),
                }
            }
        }
    }

    /// Whether the cluster shows it.
    /// If Git must say it, the same edit made by hand does not count: Flux would revert it.
    pub fn is_shown(&self, live: &LiveReader, by_git: bool) -> Result<bool> {
        Ok(match (self, live.find(&self.object())?) {
            (Self::Change { .. }, None) => true,
            // Git has let go of the field. What is left of it is someone's own edit.
            (Self::Change { edit: FieldEdit::Field { path, value: Value::Null }, .. }, Some(object))
                if by_git && flux_owns(&object, path) == Some(false) =>
            {
                true
            }
            (Self::Change { edit, .. }, Some(object)) => {
                edit.holds_in(&object.json) && (!by_git || is_gits_doing(edit, &object))
            }
            (Self::Presence { present: true, .. }, found) => found.is_some(),
            // Only the inventory shows that Git has dropped it: anyone can delete it, and Flux would bring it back.
            // What Git has dropped but Flux did not prune is left for a later stage.
            (Self::Presence { parent, .. }, _) if by_git => !is_listed(live, &self.object(), parent.as_ref())?,
            (Self::Presence { .. }, found) => found.is_none(),
        })
    }

    /// The edit in words, exact enough to be made by hand.
    pub fn describe(&self, registry: &Registry) -> Vec<String> {
        let object = self.object();
        match self {
            Self::Change { edit: FieldEdit::Field { path, value: Value::Null }, .. } => {
                vec![format!("{object}: remove {}", path.join("."))]
            }
            Self::Change { edit: FieldEdit::Field { path, value }, .. } => {
                vec![format!("{object}: set {} to {value}", path.join("."))]
            }
            Self::Change { edit: FieldEdit::Item { list, item, present }, .. } => {
                vec![format!("{object}: {} {list}: {item}", if *present { "add to" } else { "remove from" })]
            }
            Self::Change { edit: FieldEdit::Word { path, old, new, .. }, .. } => {
                vec![format!("{object}: in {}, replace {old} with {new}", path.join("."))]
            }
            Self::Presence { present: false, .. } => vec![format!("{object}: remove it")],
            Self::Presence { manifest, .. } => {
                let yaml = to_yaml(&registry.redact(manifest));
                std::iter::once(format!("{object}: add it"))
                    .chain(yaml.lines().map(|line| format!("    {line}")))
                    .collect()
            }
        }
    }
}

/// Whether a Kustomization still applies the object. One beside it counts only if it is `parent`, as tenants write those.
fn is_listed(live: &LiveReader, object: &ObjectRef, parent: Option<&Key>) -> Result<bool> {
    let counts = |it: &Kustomization| {
        Some(&it.metadata.key()) == parent
            || (!it.is_remote() && !it.spec.suspend && it.metadata.namespace != object.key.namespace)
    };
    let all = live.list::<Kustomization>(&Scope::default())?;
    Ok(all.iter().any(|it| counts(it) && it.objects().any(|listed| listed == *object)))
}

/// The Kustomization that puts this object back when it is changed.
pub fn managing(live: &LiveReader, object: &RawObject) -> Result<Option<RawObject>> {
    let Some(key) = applier(&object.meta).filter(|_| !is_skipped(&object.meta)) else { return Ok(None) };
    let Some(parent) = live.find(&Kustomization::KIND.named(key.clone()))? else { return Ok(None) };
    let inventory = live.cached(format!("inventory {key}"), || {
        Ok(parent.read::<Kustomization>()?.objects().collect::<std::collections::HashSet<_>>())
    })?;
    Ok(inventory.contains(&object.reference()).then_some(parent))
}

fn is_gits_doing(edit: &FieldEdit, object: &RawObject) -> bool {
    let path = edit.path();
    matches!(edit, FieldEdit::Field { value: Value::Null, .. })
        || value_at(&object.json, &path).is_null()
        || flux_owns(object, &path) != Some(false)
}

/// The edits that have not taken effect, or that someone has taken back. The old tenant can, until its access is gone.
pub fn reverted<'a>(live: &LiveReader, edits: impl IntoIterator<Item = &'a ObjectEdit>) -> Result<Vec<ObjectEdit>> {
    let mut reverted = Vec::new();
    for edit in edits.into_iter().filter(|edit| !edit.is_removal()) {
        if !edit.is_shown(live, true)? && !edit.is_shown(live, false)? {
            reverted.push(edit.clone());
        }
    }
    Ok(reverted)
}

/// Those of the edits that no later one replaces.
pub fn in_force<'a>(edits: &[&'a ObjectEdit]) -> Vec<&'a ObjectEdit> {
    let is_last_word = |index: &usize| !edits[index + 1..].iter().any(|later| later.supersedes(edits[*index]));
    (0..edits.len()).filter(is_last_word).map(|index| edits[index]).collect()
}

/// An object as it would be written in Git: without what the server, Flux and tenure have added.
pub fn manifest_of(object: &RawObject) -> Value {
    let own = |labels: &crate::sources::Labels| {
        let is_added = |key: &str| {
            [OWNER_NAME, OWNER_NAMESPACE].contains(&key)
                || key.starts_with("tenure.dev/")
                || key.starts_with("reconcile.fluxcd.io/")
        };
        Some(Value::from_iter(labels.iter().filter(|(key, _)| !is_added(key)))).filter(|map| *map != json!({}))
    };
    let meta = &object.meta;
    let mut manifest =
        json!({"apiVersion": object.json["apiVersion"], "kind": object.json["kind"], "metadata": {"name": meta.name}});
    let namespace = Some(&meta.namespace).filter(|name| !name.is_empty());
    json_patch::merge(
        &mut manifest,
        &json!({
            "metadata": {"namespace": namespace, "labels": own(&meta.labels), "annotations": own(&meta.annotations)},
        }),
    );
    for (field, value) in object
        .json
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(field, _)| !["metadata", "status", "secrets"].contains(&field.as_str()))
    {
        manifest[field] = value.clone();
    }
    manifest
}
