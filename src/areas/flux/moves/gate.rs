//! What a transfer waits for before each step that could destroy.

use std::collections::HashSet;

use serde::Serialize;

use super::checkouts::failure_of;
use super::object_edit::managing;
use crate::areas::flux::{Kustomization, applier};
use crate::engine::{Cascade, LiveReader, Result};
use crate::refuse;
use crate::sources::{Key, ObjectRef, Projection, RawObject};
use crate::text::truncated_list;

/// Objects that pass from one Kustomization to another.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct OwnerChange {
    pub from: Key,
    pub to: Key,
    pub objects: Vec<ObjectRef>,
    pub removes_old_owner: bool,
}

impl OwnerChange {
    /// Why the new owner does not own every object for good yet.
    pub(super) fn unadopted(&self, live: &LiveReader) -> Result<Option<String>> {
        self.unowned(live)?.map_or_else(|| self.unsettled(live), |why| Ok(Some(why)))
    }

    /// Being in an inventory proves no ownership, and labels alone flip while both sides apply.
    fn unowned(&self, live: &LiveReader) -> Result<Option<String>> {
        let (from, to) = (&self.from, &self.to);
        let Some(new_owner) = live.get::<Kustomization>(to)? else {
            return Ok(Some(format!("Kustomization {to} does not exist yet")));
        };
        let old_owner =
            live.get::<Kustomization>(from)?.filter(|old_owner| !(self.removes_old_owner && old_owner.spec.suspend));
        let (taken, kept): (HashSet<_>, HashSet<_>) =
            (new_owner.objects().collect(), old_owner.iter().flat_map(Kustomization::objects).collect());
        let is_adopted = |it: &RawObject| {
            applier(&it.meta).as_ref() == Some(to) && taken.contains(&it.reference()) && !kept.contains(&it.reference())
        };
        let waiting: Vec<_> =
            live.find_all(&self.objects)?.iter().filter(|it| !is_adopted(it)).map(RawObject::reference).collect();
        if !waiting.is_empty() {
            let failure =
                failure_of(&live.require(&Kustomization::KIND.named(to.clone()))?).map(|it| format!("; {it}"));
            // A generator's old ConfigMap is never adopted.
            let is_partly_done = self.objects.iter().any(|it| taken.contains(it));
            let hint = is_partly_done.then(|| " (delete any that Git no longer declares)".into());
            let remark = failure.or(hint).unwrap_or_default();
            return Ok(Some(format!("not yet {to}'s alone: {}{remark}", truncated_list(waiting))));
        }
        Ok(None)
    }

    /// A side that has yet to see its source's newest commit may still change its mind.
    fn unsettled(&self, live: &LiveReader) -> Result<Option<String>> {
        [&self.from, &self.to].iter().find_map(|side| lag(live, side).transpose()).transpose()
    }

    /// What the old owner has come to apply since the move began, and would leave with nothing to manage it.
    fn abandoned(&self, live: &LiveReader, old_owner: &RawObject) -> Result<Option<String>> {
        let known: HashSet<_> = self.objects.iter().collect();
        let later: Vec<_> = old_owner.read::<Kustomization>()?.objects().filter(|it| !known.contains(it)).collect();
        let left = live.find_all(&later)?.into_iter().filter(|it| applier(&it.meta) == Some(old_owner.meta.key()));
        let (left, to) = (truncated_list(left.map(|it| it.reference())), Kustomization::KIND.named(self.to.clone()));
        Ok((!left.is_empty())
            .then(|| format!("{} also applies {left}; move that to {to}, or delete it", old_owner.reference())))
    }

    /// Read again just before the step that could destroy. What passes by itself is awaited, and the rest refused.
    pub(super) fn release_pending(&self, live: &LiveReader) -> Result<Option<String>> {
        let Some(old_owner) = live.find(&Kustomization::KIND.named(self.from.clone()))? else { return Ok(None) };
        if let Some(why) = self.unowned(live)? {
            refuse!("it is not safe to release: {why}");
        }
        if self.removes_old_owner {
            if old_owner.read::<Kustomization>()?.prunes_when_deleted() {
                refuse!(
                    "{} is neither suspended nor Orphan any more, so removing it could prune",
                    old_owner.reference()
                );
            }
            if let Some(loss) = Cascade::of_pruning(live, [&old_owner])?.losses.get(1) {
                refuse!("removing {} would delete {}", old_owner.reference(), loss.object);
            }
            if let Some(why) = self.abandoned(live, &old_owner)? {
                return Ok(Some(why));
            }
        }
        self.unsettled(live)
    }
}

/// Says so if a running Kustomization is behind its source.
fn lag(live: &LiveReader, key: &Key) -> Result<Option<String>> {
    let Some(running) = live.get::<Kustomization>(key)?.filter(|it| !it.spec.suspend) else { return Ok(None) };
    let source = live.find(&running.source())?.map(|source| source.json["status"]["artifact"]["revision"].clone());
    let is_behind = source.is_some_and(|newest| newest.is_string() && newest != *running.status.last_applied_revision);
    Ok(is_behind.then(|| format!("{key} has not applied its source's newest revision")))
}

/// That the object exists is not enough: the commit that removes it may still be on its way.
pub fn reinstatement_pending(live: &LiveReader, parent: &Key, object: &ObjectRef) -> Result<Option<String>> {
    if let Some(why) = lag(live, parent)? {
        return Ok(Some(why));
    }
    let found = live.find(object)?.filter(|it| !it.meta.is_terminating());
    let owner = found.map(|it| managing(live, &it)).transpose()?.flatten();
    Ok(owner.is_none().then(|| format!("waiting for Git on {object}")))
}
