//! The state that earlier stages will leave, so that later ones can be planned and shown before anything changes.

use std::sync::Arc;

use imbl::{OrdMap, Vector};
use serde_json::Value;

use super::{Change, Plan, Step};
use crate::engine::Result;
use crate::sources::{ObjectRef, RawObject, Resource, Write};
use crate::text::Str;

/// Its maps share their entries, so that each of many stages costs only what it adds.
#[derive(Clone, Default)]
pub struct Forecast {
    /// By cluster. `None` is an object that will be gone.
    objects: OrdMap<Str, OrdMap<ObjectRef, Option<Arc<RawObject>>>>,
    steps: Vector<Step>,
}

impl Forecast {
    pub fn after(mut self, plan: &Plan) -> Result<Self> {
        // Each write was planned on the state before the stage, so several on one object are applied in turn.
        for write in plan.effects().chain(&plan.assumed) {
            let objects = self.objects.entry(write.object.resource.cluster.clone()).or_default();
            let earlier = objects.get(&write.target()).cloned().flatten().filter(|_| write.before().is_some());
            let write = Write { object: earlier.as_deref().unwrap_or(&write.object).clone(), ..write.clone() };
            let after = write
                .after()
                .map(|json| with_generation(&write.object, json))
                .map(|json| RawObject::new(&write.object.resource, json))
                .transpose()?;
            objects.insert(write.target(), after.map(Arc::new));
        }
        self.steps.extend(plan.under_way.iter().chain(&plan.steps).cloned());
        Ok(self)
    }

    /// `None` if no stage touches it, and `Some(None)` if it will be gone.
    pub fn object(&self, cluster: &str, object: &ObjectRef) -> Option<Option<&RawObject>> {
        self.objects.get(cluster)?.get(object).map(Option::as_deref)
    }

    /// The objects of one kind that the stages create or change.
    pub fn objects(&self, cluster: &str, group: &str, kind: &str) -> impl Iterator<Item = &RawObject> {
        let all = self.objects.get(cluster).into_iter().flat_map(|objects| objects.values().flatten());
        all.map(|it| &**it).filter(move |it| it.resource.group == group && it.resource.kind == kind)
    }

    /// A kind whose CRD comes with an earlier stage is known by the objects that are made of it.
    pub fn resource(&self, cluster: &str, group: &str, kind: &str) -> Option<Arc<Resource>> {
        self.objects(cluster, group, kind).next().map(|it| it.resource.clone())
    }

    pub fn changes<C: Change>(&self) -> impl Iterator<Item = &C> {
        self.steps.iter().filter_map(Step::change)
    }
}

/// The API server counts each change of a spec.
fn with_generation(before: &RawObject, mut after: Value) -> Value {
    if before.meta.generation > 0 {
        let is_changed = before.json["spec"] != after["spec"];
        after["metadata"]["generation"] = (before.meta.generation + i64::from(is_changed)).into();
    }
    after
}
