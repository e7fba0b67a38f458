//! The plan as a document: plain, versioned data without secrets. `docs/formats.md` has the format.
//!
//! It is what the user consents to. It is never executed: each stage is planned again from live reads, and that
//! plan's document is compared with this one.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{Change, ClusterWrite, Loss, Plan, Step};
use crate::engine::{LiveReader, Result};
use crate::sources::ObjectRef;
use crate::text::Str;

const FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PlanDocument {
    pub format: u32,
    /// The subcommand, such as `namespace move`.
    pub operation: Str,
    pub target: ObjectRef,
    /// The stages that were still to run when it was made.
    pub stages: Vec<StageDocument>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StageDocument {
    /// From 1.
    pub number: usize,
    pub title: String,
    pub steps: Vec<StepDocument>,
    /// What other controllers will do because of the steps.
    pub predicted: Vec<StepDocument>,
    pub losses: Vec<LossDocument>,
    /// The rule that break-glass waives.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waives: Option<Str>,
    /// Why the stage could not be planned ahead. Nothing of it is then consented to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unknown: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct BackendRef {
    pub kind: Str,
    /// The same for every colleague, such as a cluster's UID or a repository's URL.
    pub id: Str,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StepDocument {
    pub backend: BackendRef,
    pub verb: Str,
    pub target: String,
    pub preconditions: Preconditions,
    pub content: Content,
}

/// What a step was planned on. A stage is refused if any of it changes between the review and the run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Preconditions {
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub absent: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uid: Option<Str>,
    /// A digest of the fields that were read, but for secret ones.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fields: Option<String>,
    /// The backend's own version of the target, such as a commit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<Str>,
    /// For an update under break-glass: the object's generation, or its resource version if it has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub generation: Option<Str>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Content {
    /// There is none, or all of it is secret.
    None,
    /// The target goes.
    Removal,
    /// A JSON merge patch, or the whole of a new object.
    Fields(Value),
    /// The lines that are added and removed.
    Lines(Vec<String>),
    /// What a wait's condition is given.
    Condition(Value),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct LossDocument {
    pub backend: BackendRef,
    pub object: ObjectRef,
    /// Empty for what lies outside the backend, or does not exist yet.
    pub uid: Str,
}

/// The SHA-256 of a value's JSON with all keys sorted and no white space.
pub(super) fn canonical_digest(mut value: Value) -> String {
    value.sort_all_objects();
    format!("sha256:{}", hex::encode(Sha256::digest(value.to_string())))
}

/// Enough of a text's SHA-256 to name something after it.
pub fn short_digest(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..8])
}

impl BackendRef {
    pub fn of(live: &LiveReader) -> Result<Self> {
        Ok(Self { kind: live.backend().kind().name.into(), id: live.id()? })
    }
}

impl StageDocument {
    pub fn of(live: &LiveReader, number: usize, title: &str, plan: &Plan, waives: Option<Str>) -> Result<Self> {
        let step = |step: &Step| -> Result<_> {
            let live = step.reader(live)?;
            match step {
                Step::Change(change) => {
                    let (mut document, write) = (change.document(&live)?, step.change::<ClusterWrite>());
                    document.preconditions.generation =
                        write.filter(|_| waives.is_some()).and_then(|it| it.generation());
                    Ok(document)
                }
                Step::Wait(wait) => Ok(StepDocument {
                    backend: BackendRef::of(&live)?,
                    verb: "wait".into(),
                    target: wait.condition.name().into(),
                    preconditions: Preconditions::default(),
                    content: Content::Condition(json!(&*wait.condition)),
                }),
            }
        };
        let predicted = plan.predicted.iter().map(|write| {
            let live = live.in_source(&write.object.resource.cluster)?;
            ClusterWrite { write: write.clone(), deferred: false }.document(&live)
        });
        let loss = |loss: &Loss| -> Result<_> {
            let backend = BackendRef::of(&live.in_source(&loss.source)?)?;
            Ok(LossDocument { backend, object: loss.object.clone(), uid: loss.meta.uid.clone() })
        };
        let mut losses: Vec<_> = plan.losses.iter().filter(|it| !it.transient).map(loss).try_collect()?;
        losses.sort();
        let (steps, predicted) = (plan.steps.iter().map(step).try_collect()?, predicted.try_collect()?);
        Ok(Self { number, title: title.into(), steps, predicted, losses, waives, unknown: None })
    }
}

impl PlanDocument {
    pub fn new(operation: Str, target: ObjectRef, stages: Vec<StageDocument>) -> Self {
        Self { format: FORMAT, operation, target, stages }
    }

    pub fn digest(&self) -> String {
        canonical_digest(json!(self))
    }

    /// Whether the stage does and loses nothing beyond what this document shows. Work may shift between stages, and
    /// between tenure and the controller that was predicted to do it. What a controller does counts by its losses.
    pub fn covers(&self, stage: &StageDocument) -> bool {
        let shown: HashMap<_, Vec<_>> = self
            .stages
            .iter()
            .flat_map(|it| it.steps.iter().chain(&it.predicted))
            .into_group_map_by(|it| (&it.backend, &it.target));
        let is_shown = |step: &StepDocument| {
            shown.get(&(&step.backend, &step.target)).is_some_and(|all| all.iter().any(|it| it.covers(step)))
        };
        let lost: HashSet<_> = self.stages.iter().flat_map(|stage| &stage.losses).collect();
        let is_lost =
            |it: &LossDocument| lost.contains(it) || lost.contains(&LossDocument { uid: "".into(), ..it.clone() });
        let mut changes = stage.steps.iter().filter(|step| !matches!(step.content, Content::Condition(_)));
        let is_waived = stage.waives.is_none() || self.stages.iter().any(|it| it.waives == stage.waives);
        self.format == FORMAT && is_waived && changes.all(is_shown) && stage.losses.iter().all(is_lost)
    }
}

impl StepDocument {
    /// For two steps on one target.
    fn covers(&self, step: &Self) -> bool {
        // An object that an earlier stage was still to create had no UID to show.
        let is_same_object = self.preconditions.uid.is_none() || self.preconditions.uid == step.preconditions.uid;
        match (&self.content, &step.content) {
            _ if !is_same_object => false,
            // An edit of an object that was to go does no more than its removal would.
            (Content::Removal, Content::Fields(_)) if !step.preconditions.absent => true,
            _ if self.verb != step.verb => false,
            (Content::Fields(shown), Content::Fields(fields)) => has_fields(shown, fields),
            (Content::Lines(shown), Content::Lines(lines)) => {
                HashSet::<&String>::from_iter(shown).is_superset(&lines.iter().collect())
            }
            (shown, content) => shown == content,
        }
    }
}

/// Whether `shown` sets every field that `fields` sets, to the same value.
fn has_fields(shown: &Value, fields: &Value) -> bool {
    match (shown, fields) {
        (Value::Object(shown), Value::Object(fields)) => {
            fields.iter().all(|(name, field)| shown.get(name).is_some_and(|shown| has_fields(shown, field)))
        }
        _ => shown == fields,
    }
}
