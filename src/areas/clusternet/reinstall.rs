//! Deleting a generated object on purpose, which is how a reinstall is forced.

use jiff::Timestamp;
use serde_json::json;

use super::tree::LEVELS;
use super::{APPS, Base, Description, parent_uid};
use crate::areas::tenancy::{Namespace, ObjectsGone, PinnedObject};
use crate::engine::{LiveReader, Plan, Result, Tone};
use crate::sources::{Access, Action, Key, Meta, ObjectRef, Projection, RawObject, Scope, Write};

/// With the deleted object's UID, an annotation of the cluster's namespace, where no tenant can write. Its value is
/// the UID of the object's parent, and the time.
const ON_PURPOSE: &str = "tenure.dev/reinstalled-";
/// A label of a Base. From v0.17 only a change to the Base has Clusternet make a missing Description again.
const NUDGE: &str = "tenure.dev/reinstalled";

pub struct Reinstall<'a> {
    pub deleted_uid: &'a str,
    pub parent_uid: &'a str,
    pub time: Timestamp,
}

/// The deletions on purpose that a cluster's namespace records.
pub fn reinstalls(namespace: &Meta) -> impl Iterator<Item = Reinstall<'_>> {
    namespace.annotations.iter().filter_map(|(key, value)| {
        let (parent_uid, time) = value.split_once(' ')?;
        Some(Reinstall { deleted_uid: key.strip_prefix(ON_PURPOSE)?, parent_uid, time: time.parse().ok()? })
    })
}

pub fn deletion(live: &LiveReader, object: &ObjectRef, uid: &str) -> Result<Option<Plan>> {
    let Some(level) = (1..LEVELS.len()).find(|level| LEVELS[*level].describes(object)) else { return Ok(None) };
    let (name, mut plan) = (&object.key.namespace, Plan::default());
    let (found, may) = (live.find(object)?.filter(|it| it.meta.uid == uid), |access| live.allows(None, &access));
    // Whoever may break glass can do so without the rights to keep these books.
    let may_note = may(Access::to("patch", "", "namespaces").on(name, name))?
        && may(Access::to("administer", "tenure.dev", "tenants"))?;
    let home = may_note.then(|| live.find(&Namespace::KIND.named(Key::global(name)))).transpose()?.flatten();
    let noted = home.iter().flat_map(|it| reinstalls(&it.meta)).find(|it| it.deleted_uid == uid);
    let own = found.as_ref().and_then(|it| parent_uid(&it.meta, LEVELS[level - 1].name));
    let Some(parent) = own.or(noted.as_ref().map(|it| it.parent_uid)) else { return Ok(None) };

    match &home {
        Some(home) if noted.is_none() => {
            let value = format!("{parent} {}", Write::TIME);
            let patch = json!({"metadata": {"annotations": {format!("{ON_PURPOSE}{uid}"): value}}});
            plan.write(Write { is_stamped: true, ..Write::patch(home.clone(), patch) });
        }
        Some(_) => {}
        None => plan.note(
            Tone::Warn,
            "You may not note this on the namespace, so `check` will report the recreation",
            [name],
        ),
    }
    if let Some(found) = found.as_ref().filter(|it| !it.meta.is_terminating()) {
        if Base::KIND.describes(object) {
            uninstall_first(live, found, &mut plan)?;
        }
        plan.write(Write::new(found.clone(), Action::Delete));
    }
    if Description::KIND.describes(object) {
        let bases = live.list_raw(APPS, Base::KIND.name, &Scope::within(name))?;
        let is_due = |it: &RawObject| it.meta.uid == parent && it.meta.labels.get(NUDGE) != Some(uid);
        match bases.into_iter().find(is_due).filter(|it| !it.meta.is_terminating()) {
            Some(base) if may(Access::to("patch", APPS, "bases").on(name, &base.meta.name))? => {
                plan.wait(
                    live,
                    ObjectsGone { objects: vec![PinnedObject { object: object.clone(), uid: uid.into() }] },
                );
                plan.write(Write::patch(base, json!({"metadata": {"labels": {NUDGE: uid}}})));
            }
            base => plan.note(
                Tone::Warn,
                "It stays missing until someone changes a label of",
                base.map(|it| it.reference()),
            ),
        }
    }
    Ok(Some(plan))
}

/// A Base is made again at once. Were its Descriptions left to the garbage collector, the old release's uninstall
/// would run after the new one's install.
fn uninstall_first(live: &LiveReader, base: &RawObject, plan: &mut Plan) -> Result<()> {
    let mut own = live.list_raw(APPS, Description::KIND.name, &Scope::within(&base.meta.namespace))?;
    own.retain(|it| parent_uid(&it.meta, Base::KIND.name) == Some(&base.meta.uid));
    own.iter().filter(|it| !it.meta.is_terminating()).for_each(|it| plan.write(Write::new(it.clone(), Action::Delete)));
    if !own.is_empty() {
        plan.wait(live, ObjectsGone { objects: own.iter().map(PinnedObject::of).collect() });
    }
    Ok(())
}
