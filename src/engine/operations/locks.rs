//! What an unfinished operation keeps other operations away from.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::{OperationObject, OperationRecord};
use crate::engine::{Check, LiveReader, Loss, Result, Verdict, VerdictKind, if_allowed};
use crate::sources::{ObjectRef, Scope};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Locks {
    /// What it changes, so that no other operation may change it or rely on it.
    pub holds: Vec<ObjectRef>,
    /// What it relies on. Others may rely on it too, but not delete it.
    pub needs: Vec<ObjectRef>,
}

impl Locks {
    pub fn holding(objects: impl IntoIterator<Item = ObjectRef>) -> Self {
        Self { holds: objects.into_iter().collect(), needs: Vec::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.holds.is_empty() && self.needs.is_empty()
    }

    pub fn concerns(&self, object: &ObjectRef) -> bool {
        self.holds.contains(object) || self.needs.contains(object)
    }
}

/// The first object over which the two operations clash.
fn contested<'a>(own: &'a OperationRecord, lost: &[&'a ObjectRef], other: &Locks) -> Option<&'a ObjectRef> {
    let holds: HashSet<_> = other.holds.iter().collect();
    let concerns: HashSet<_> = other.holds.iter().chain(&other.needs).collect();
    // One that the cluster already knows of was there first, and only its deletions are news.
    let claimed = || {
        let relied_on = [&own.target].into_iter().chain(&own.locks.needs).find(|it| holds.contains(it));
        relied_on.or(own.locks.holds.iter().find(|it| concerns.contains(it)))
    };
    (!own.shared).then(claimed).flatten().or(lost.iter().copied().find(|it| concerns.contains(it)))
}

/// Refuses an operation that would disturb an unfinished one, and says if colleagues' cannot be seen.
pub fn lock_verdicts(live: &LiveReader, own: &OperationRecord, losses: &[Loss]) -> Result<Vec<Verdict>> {
    let verdict = |kind, message: String| Verdict::new(Check::LOCKS, kind, message);
    let mut verdicts = Vec::new();
    let objects = if_allowed(live.list::<OperationObject>(&Scope::default()))?;
    if objects.is_none() {
        let message = "you may not list Operations, so colleagues' unfinished ones are not taken into account";
        verdicts.push(verdict(VerdictKind::Untested, message.into()));
    }
    let mut shared = Vec::new();
    for object in objects.iter().flatten() {
        match object.record() {
            Ok(record) => shared.push(record),
            Err(error) => verdicts.push(verdict(VerdictKind::Untested, error.to_string())),
        }
    }
    let journal = live.engine().journal.read();
    verdicts.extend(journal.damaged.iter().map(|damage| verdict(VerdictKind::Untested, damage.to_string())));
    let is_local = |it: &&OperationRecord| !it.shared && it.stages > 1 && it.cluster == own.cluster;
    let others = shared.iter().chain(journal.records.iter().filter(is_local));
    let lost: Vec<_> = losses.iter().filter(|it| !it.remote && it.source == live.name()).map(|it| &it.object).collect();
    for other in others.filter(|other| other.phase.is_open() && !own.follows(other)) {
        if let Some(object) = contested(own, &lost, &other.locks) {
            let message = format!(
                "{object} has an unfinished operation by {}: {}. Resume or undo it first: `tenure ops resume {}`",
                other.author(),
                other.title,
                other.short_id()
            );
            verdicts.push(verdict(VerdictKind::Refused, message));
        }
    }
    Ok(verdicts)
}
