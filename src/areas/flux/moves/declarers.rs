//! Which Kustomization declares each object that a move edits.
//!
//! An object's labels and Flux markers say so, but whoever may edit the object can change those. They are therefore
//! read once, when the move begins.

use serde::{Deserialize, Serialize};

use super::object_edit::ObjectEdit;
use crate::areas::flux::Kustomization;
use crate::areas::tenancy::system_namespaces;
use crate::engine::{LiveReader, Result};
use crate::sources::{Key, ObjectRef, Projection, RawObject};

/// For each object, the Kustomizations that declare it at some time during the move.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Declarers(Vec<(ObjectRef, Vec<Key>)>);

/// Where an edit has to be made.
pub enum Route {
    Cluster,
    /// In the Git of this Kustomization, which then applies it.
    Git(RawObject),
    /// In both, because the object has been marked or relabelled so that this Kustomization may pass it over.
    Both(RawObject),
}

impl Declarers {
    /// Notes who declares each edit's object, before a tenant knows of the move.
    pub fn note(&mut self, live: &LiveReader, edits: &[ObjectEdit]) -> Result<()> {
        for edit in edits.iter().filter(|edit| !edit.is_in_cluster()) {
            self.add(edit.object(), edit.owner(live)?.map(|owner| owner.meta.key()));
        }
        Ok(())
    }

    /// Notes that those of the objects that are known will pass to another.
    pub fn note_new_owner(&mut self, objects: &[ObjectRef], owner: &Key) {
        self.0.iter_mut().filter(|(object, _)| objects.contains(object)).for_each(|(_, all)| all.push(owner.clone()));
    }

    fn add(&mut self, object: ObjectRef, declarer: Option<Key>) {
        match self.0.iter_mut().find(|(known, _)| *known == object) {
            Some((_, all)) => all.extend(declarer.filter(|key| !all.contains(key))),
            None => self.0.push((object, Vec::from_iter(declarer))),
        }
    }

    pub fn route(&self, live: &LiveReader, edit: &ObjectEdit) -> Result<Route> {
        let (object, claimed) = (edit.object(), edit.owner(live)?);
        let expected = self.0.iter().find(|(known, _)| *known == object).map(|(_, all)| all);
        let Some(expected) = expected.filter(|_| !edit.is_in_cluster()) else {
            return Ok(claimed.map_or(Route::Cluster, Route::Git));
        };
        // No tenant can write the inventory of a Kustomization in a system namespace.
        let is_trusted = |it: &RawObject| {
            expected.contains(&it.meta.key()) || system_namespaces(live.settings()).contains(&&*it.meta.namespace)
        };
        if let Some(declarer) = claimed.filter(is_trusted) {
            return Ok(Route::Git(declarer));
        }
        let neighbour =
            if let ObjectEdit::Presence { present: true, beside, .. } = edit { beside.as_ref() } else { None };
        for key in expected {
            let Some(declarer) = live.find(&Kustomization::KIND.named(key.clone()))? else { continue };
            if declarer.read::<Kustomization>()?.objects().any(|it| it == object || Some(&it) == neighbour) {
                return Ok(Route::Both(declarer));
            }
        }
        Ok(Route::Cluster)
    }
}
