//! What a move must leave untouched, recorded before it starts and proved at its end.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::areas::flux::{KUSTOMIZE, Kustomization, has_marker};
use crate::engine::{LiveReader, Plan, Result, Section, Tone};
use crate::refuse;
use crate::sources::{ObjectRef, RawObject};
use crate::text::{Str, count, truncated_list};

#[derive(Clone, Serialize, Deserialize)]
struct ObjectFingerprint {
    #[serde(flatten)]
    object: ObjectRef,
    uid: Str,
    /// A digest of its pod template, if it has one.
    #[serde(default, skip_serializing_if = "Str::is_empty")]
    pods: Str,
}

impl ObjectFingerprint {
    fn of(object: &RawObject) -> Self {
        let digest = |mut template: serde_json::Value| {
            template.sort_all_objects();
            hex::encode(&Sha256::digest(template.to_string())[..8]).into()
        };
        Self {
            object: object.reference(),
            uid: object.meta.uid.clone(),
            pods: pod_template(&object.json).cloned().map(digest).unwrap_or_default(),
        }
    }
}

pub fn pod_template(object: &serde_json::Value) -> Option<&serde_json::Value> {
    ["/spec/template", "/spec/jobTemplate/spec/template"].iter().find_map(|pointer| object.pointer(pointer))
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Baseline(Vec<ObjectFingerprint>);

/// The objects, and all that the Kustomizations among them apply, to any depth.
pub fn with_applied(live: &LiveReader, mut objects: Vec<RawObject>) -> Result<Vec<RawObject>> {
    let mut known: BTreeSet<ObjectRef> = BTreeSet::new();
    objects.retain(|object| known.insert(object.reference()));
    let mut next = 0;
    while let Some(object) = objects.get(next) {
        next += 1;
        if object.resource.group == KUSTOMIZE {
            let kustomization: Kustomization = object.read()?;
            let applied = kustomization
                .objects()
                .filter(|it| !kustomization.is_remote() && known.insert(it.clone()))
                .collect_vec();
            objects.extend(live.find_all(&applied)?);
        }
    }
    Ok(objects)
}

/// Refuses to start from a state in which even a careful move can destroy.
pub fn check_preconditions(live: &LiveReader, objects: &[RawObject], appliers: &[&Kustomization]) -> Result<()> {
    if let Some(object) = objects.iter().find(|object| object.meta.is_terminating()) {
        refuse!("{} is being deleted; let that finish first", object.reference());
    }
    let forced = objects.iter().filter(|it| has_marker(&it.meta, "force", "enabled")).map(RawObject::reference);
    if let Some(object) =
        appliers.iter().filter(|it| it.spec.force).map(|it| crate::sources::Object::reference(*it)).chain(forced).next()
    {
        refuse!(
            "{object} has force on, so Flux would answer any conflict by deleting and recreating; turn it off first"
        );
    }
    let all = live.list::<Kustomization>(&Default::default())?;
    let moved: BTreeSet<_> = objects.iter().map(RawObject::reference).collect();
    let listings = all
        .iter()
        .filter(|it| !it.is_remote())
        .flat_map(|it| it.objects().filter(|object| moved.contains(object)).map(|object| (object, it.metadata.key())));
    match listings.into_group_map().into_iter().filter(|(_, listers)| listers.len() > 1).min() {
        Some((object, listers)) => {
            refuse!(
                "{object} is in the inventories of {}; settle that first (inventory-overlap)",
                truncated_list(listers)
            )
        }
        None => Ok(()),
    }
}

impl Baseline {
    pub fn of<'a>(objects: impl IntoIterator<Item = &'a RawObject>) -> Self {
        Self(objects.into_iter().map(ObjectFingerprint::of).collect())
    }

    pub fn section(&self) -> Section {
        Section::new(Tone::Good, "Kept, with the same UID", self.0.first().map(|_| self.summary().join(", ")))
    }

    /// "2 Deployments", and so on.
    fn summary(&self) -> Vec<String> {
        self.0
            .iter()
            .map(|print| &print.object.kind)
            .sorted()
            .dedup_with_count()
            .map(|(n, kind)| count(n, kind))
            .collect()
    }

    /// The last stage.
    pub fn proof(&self, live: &LiveReader) -> Result<Plan> {
        let now =
            live.find_all(self.0.iter().map(|print| &print.object))?.into_iter().filter(|it| !it.meta.is_terminating());
        let now: std::collections::BTreeMap<_, _> =
            now.map(|it| (it.reference(), ObjectFingerprint::of(&it))).collect();
        let fault = |before: &ObjectFingerprint| match now.get(&before.object) {
            None => Some(format!("{} is gone", before.object)),
            Some(after) if after.uid != before.uid => Some(format!("{} was recreated", before.object)),
            Some(after) => (after.pods != before.pods).then(|| format!("{} has another pod template", before.object)),
        };
        let (faults, mut plan) = (self.0.iter().filter_map(fault).collect_vec(), Plan::default());
        let templates = self.0.iter().filter(|print| !print.pods.is_empty()).count();
        let proved = format!("{} and {} unchanged", count(self.0.len(), "UID"), count(templates, "pod template"));
        plan.note(Tone::Good, "Proof", faults.is_empty().then_some(&proved));
        plan.note(Tone::Bad, "Changed since the move began", &faults);
        plan.failure = (!faults.is_empty())
            .then(|| format!("the move is made, but not proved harmless: {}", truncated_list(&faults)));
        Ok(plan)
    }
}
