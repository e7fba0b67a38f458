//! What an unfinished operation keeps others away from, beyond its target. Claims travel in its mark.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{LiveReader, OperationRecord, Run};
use crate::engine::{Error, Result};
use crate::refuse;
use crate::sources::{Kind, Meta, ObjectRef, Scope, Source};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Claims {
    /// What it changes, so that no other operation may change it or rely on it.
    pub holds: Vec<ObjectRef>,
    /// What it relies on. Others may rely on it too.
    pub needs: Vec<ObjectRef>,
}

impl Claims {
    pub fn is_empty(&self) -> bool {
        self.holds.is_empty() && self.needs.is_empty()
    }
}

/// An unfinished operation, and the object on which it was found.
pub struct Mark {
    pub carrier: ObjectRef,
    pub entry: OperationRecord,
}

impl Mark {
    /// Anyone who may edit an object can write a mark, so one counts only on an object that it names.
    pub fn on(carrier: ObjectRef, meta: &Meta) -> Option<Self> {
        let entry = OperationRecord::marked_on(meta).filter(|entry| entry.carriers().contains(&carrier))?;
        Some(Self { carrier, entry })
    }

    pub fn all_in(source: &Source, kinds: &[&Kind]) -> Vec<Self> {
        let objects = kinds.iter().flat_map(|kind| source.collection(kind).objects.values());
        objects.filter_map(|object| Self::on(object.reference(), object.meta())).collect()
    }

    pub fn holds(&self, object: &ObjectRef) -> bool {
        self.entry.target == *object || self.entry.claims.holds.contains(object)
    }

    pub fn concerns(&self, object: &ObjectRef) -> bool {
        self.holds(object) || self.entry.claims.needs.contains(object)
    }

    /// Why the object is not to be touched, and the way on.
    pub fn obstacle(&self, object: &ObjectRef) -> String {
        let (OperationRecord { user, title, .. }, id) = (&self.entry, self.entry.short_id());
        let place = if self.carrier == *object { String::new() } else { format!(", marked on {}", self.carrier) };
        format!(
            "{object} has an unfinished operation by {user}{place}: {title}. \
             Resume or undo it first: `tenure ops resume {id}`"
        )
    }

    /// What a finding adds when this operation may be its cause. The finding stands: the operation may never end.
    pub fn in_progress(&self) -> String {
        let (OperationRecord { user, title, .. }, id) = (&self.entry, self.entry.short_id());
        format!(
            "; in progress, by {user}: {title}. Do not mend it by hand: \
             go on with `tenure ops resume {id}`, or back with `tenure ops undo {id}`"
        )
    }
}

impl LiveReader {
    /// The unfinished operations that are marked on objects of one kind.
    pub fn marks(&self, kind: &Kind) -> Result<Vec<Mark>> {
        let all = self.list_metadata(kind.group, kind.name, &Scope::default())?;
        Ok(all.iter().filter_map(|meta| Mark::on(kind.named(meta.key()), meta)).collect())
    }
}

impl Run {
    /// Refuses to start on what another operation has claimed. One that has left its mark was there first.
    pub(super) fn check_claims(&self, live: &LiveReader) -> Result<()> {
        let Claims { holds, needs } = &self.entry.claims;
        if self.entry.marked || self.entry.claims.is_empty() {
            return Ok(());
        }
        let mut marks = Vec::new();
        for kind in self.job.rivals() {
            match live.marks(kind) {
                // Someone whose rights end at their own namespaces still meets the marks on their own objects.
                Err(Error::Refused(_)) => {}
                found => marks.extend(found?),
            }
        }
        if marks.iter().any(|mark| self.entry.follows(&mark.entry)) {
            return Ok(());
        }
        for mark in &marks {
            let contested = holds.iter().find(|it| mark.concerns(it)).or(needs.iter().find(|it| mark.holds(it)));
            if let Some(object) = contested {
                refuse!("{}", mark.obstacle(object));
            }
        }
        Ok(())
    }
}
