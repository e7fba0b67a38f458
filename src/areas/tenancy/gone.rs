//! Objects pinned by their UIDs, and the wait until they are gone.

use std::collections::HashSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Namespace;
use crate::engine::{JobOutline, LiveReader, Result, WaitCondition};
use crate::sources::{ObjectRef, Projection, RawObject};
use crate::text::{Str, count, truncated_list};

/// An object, and not another that has taken its name.
#[derive(Clone, Serialize, Deserialize)]
pub struct PinnedObject {
    pub object: ObjectRef,
    pub uid: Str,
}

impl PinnedObject {
    pub fn of(object: &RawObject) -> Self {
        Self { object: object.reference(), uid: object.meta.uid.clone() }
    }

    pub fn find(&self, live: &LiveReader) -> Result<Option<RawObject>> {
        Ok(live.find(&self.object)?.filter(|raw_object| raw_object.meta.uid == self.uid))
    }

    pub fn outline(all: &[Self], verb: &str) -> JobOutline {
        let first = all.first().map(|pinned| pinned.object.clone()).unwrap_or_default();
        if all.len() == 1 {
            return JobOutline::single(format!("{verb} {first}"), first);
        }
        let title = format!(
            "{verb} {}: {}",
            count(all.len(), &first.kind),
            truncated_list(all.iter().map(|it| &it.object.key))
        );
        JobOutline { name: format!("{}-objects", all.len()), ..JobOutline::single(title, first) }
    }
}

#[derive(Serialize)]
pub struct ObjectsGone {
    pub objects: Vec<PinnedObject>,
}

impl WaitCondition for ObjectsGone {
    fn name(&self) -> &'static str {
        "objects-gone"
    }

    fn until(&self) -> String {
        if self.objects.len() == 1 { "it is gone" } else { "they are gone" }.into()
    }

    fn timeout(&self) -> Duration {
        Duration::from_secs(30)
    }

    fn pending(&self, live: &LiveReader) -> Result<Option<String>> {
        let uids: HashSet<_> = self.objects.iter().map(|it| &it.uid).collect();
        let mut remaining = live.find_all(self.objects.iter().map(|it| &it.object))?;
        remaining.retain(|it| uids.contains(&it.meta.uid));
        // What holds the others up is usually the last of them.
        Ok((!remaining.is_empty()).then(|| truncated_list(remaining.iter().rev().map(why_it_remains))))
    }
}

fn why_it_remains(object: &RawObject) -> String {
    let (name, finalizers) = (object.reference(), truncated_list(&object.meta.finalizers));
    let namespace = Namespace::KIND.describes(&name).then(|| object.read::<Namespace>().ok()).flatten();
    match namespace.and_then(|it| it.held_by()) {
        _ if !object.meta.is_terminating() => format!("{name} has not been deleted yet by its controller"),
        Some(holders) => format!("{name} is held: {holders}"),
        None if finalizers.is_empty() => format!("{name} is terminating"),
        None => format!("{name} is held by finalizer {finalizers}"),
    }
}
