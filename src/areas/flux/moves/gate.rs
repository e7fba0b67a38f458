//! What a transfer waits for before each step that could destroy.

use std::collections::HashSet;

use super::amendment::managing;
use super::transfer::Transfer;
use crate::areas::flux::{Kustomization, applier};
use crate::engine::{Cascade, Live, Result};
use crate::refuse;
use crate::sources::{Checkout, Key, ObjectRef, Whole};
use crate::text::some_of;

impl Transfer {
    /// Why the taker does not own every object for good yet.
    pub(super) fn unadopted(&self, live: &Live) -> Result<Option<String>> {
        self.unowned(live)?.map_or_else(|| self.unsettled(live), |why| Ok(Some(why)))
    }

    /// Being in an inventory proves no ownership, and labels alone flip while both sides apply.
    fn unowned(&self, live: &Live) -> Result<Option<String>> {
        let (from, to) = (self.from.object().key, self.to.object().key);
        let Some(taker) = live.get::<Kustomization>(&to)? else {
            return Ok(Some(format!("Kustomization {to} does not exist yet")));
        };
        let giver = live.get::<Kustomization>(&from)?.filter(|giver| !(self.from.transient && giver.spec.suspend));
        let (taken, kept): (HashSet<_>, HashSet<_>) =
            (taker.objects().collect(), giver.iter().flat_map(Kustomization::objects).collect());
        let is_adopted = |it: &Whole| {
            applier(&it.meta).as_ref() == Some(&to)
                && taken.contains(&it.reference())
                && !kept.contains(&it.reference())
        };
        let waiting: Vec<_> =
            live.find_all(&self.objects)?.iter().filter(|it| !is_adopted(it)).map(Whole::reference).collect();
        if !waiting.is_empty() {
            let failure = taker
                .status
                .conditions
                .get("Ready")
                .filter(|it| it.status == "False")
                .map(|it| format!(" ({}: {})", to, it.reason));
            // A generator's old ConfigMap is never adopted.
            let is_partly_done = self.objects.iter().any(|it| taken.contains(it));
            let hint = is_partly_done.then(|| " (delete any that Git no longer declares)".into());
            let remark = failure.or(hint).unwrap_or_default();
            return Ok(Some(format!("not yet {to}'s alone: {}{remark}", some_of(waiting))));
        }
        Ok(None)
    }

    /// A side that has yet to see its source's newest commit may still change its mind.
    fn unsettled(&self, live: &Live) -> Result<Option<String>> {
        [&self.from, &self.to].iter().find_map(|side| lag(live, &side.object().key).transpose()).transpose()
    }

    /// What the giver has come to apply since the move began, and would leave with nothing to manage it.
    fn abandoned(&self, live: &Live, giver: &Whole) -> Result<Option<String>> {
        let known: HashSet<_> = self.objects.iter().collect();
        let later: Vec<_> = giver.read::<Kustomization>()?.objects().filter(|it| !known.contains(it)).collect();
        let left = live.find_all(&later)?.into_iter().filter(|it| applier(&it.meta) == Some(giver.meta.key()));
        let (left, to) = (some_of(left.map(|it| it.reference())), self.to.object());
        Ok((!left.is_empty())
            .then(|| format!("{} also applies {left}; move that to {to}, or delete it", giver.reference())))
    }

    /// Read again just before the step that could destroy. What passes by itself is awaited, and the rest refused.
    pub(super) fn release_pending(&self, live: &Live) -> Result<Option<String>> {
        let Some(giver) = live.find(&self.from.object())? else { return Ok(None) };
        if let Some(why) = self.unowned(live)? {
            refuse!("it is not safe to release: {why}");
        }
        if self.from.transient {
            if giver.read::<Kustomization>()?.prunes_when_deleted() {
                refuse!("{} is neither suspended nor Orphan any more, so removing it could prune", giver.reference());
            }
            if let Some(loss) = Cascade::of(live, [&giver])?.losses.get(1) {
                refuse!("removing {} would delete {}", giver.reference(), loss.object);
            }
            if let Some(why) = self.abandoned(live, &giver)? {
                return Ok(Some(why));
            }
        }
        self.unsettled(live)
    }
}

/// Says so if a running Kustomization is behind its source.
fn lag(live: &Live, key: &Key) -> Result<Option<String>> {
    let Some(running) = live.get::<Kustomization>(key)?.filter(|it| !it.spec.suspend) else { return Ok(None) };
    let source = live.find(&running.source())?.map(|source| source.json["status"]["artifact"]["revision"].clone());
    let is_behind = source.is_some_and(|newest| newest.is_string() && newest != *running.status.last_applied_revision);
    Ok(is_behind.then(|| format!("{key} has not applied its source's newest revision")))
}

/// That the object exists is not enough: the commit that removes it may still be on its way.
pub fn reinstatement_pending(
    live: &Live,
    checkout: &Checkout,
    parent: &Key,
    object: &ObjectRef,
) -> Result<Option<String>> {
    if checkout.is_ahead() {
        return Ok(Some(format!("waiting for Git: push {}", checkout.root.display())));
    }
    if let Some(why) = lag(live, parent)? {
        return Ok(Some(why));
    }
    let found = live.find(object)?.filter(|it| !it.meta.is_terminating());
    let declarer = found.map(|it| managing(live, &it)).transpose()?.flatten();
    Ok(declarer.is_none().then(|| format!("waiting for Git on {object}")))
}
