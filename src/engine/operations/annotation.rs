//! What release 0.1 left on the targets of unfinished operations. Tenants can write those annotations, so they are
//! shown, and never run or obeyed.

use jiff::Timestamp;
use serde::Deserialize;

use crate::sources::{Kind, OPERATION_ANNOTATION, ObjectRef, Source};
use crate::text::Str;

/// Only what is shown is read. The job is not.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct AnnotatedOperation {
    pub id: Str,
    pub title: String,
    pub user: String,
    pub started: Option<Timestamp>,
    #[serde(skip)]
    pub source: Str,
    #[serde(skip)]
    pub object: ObjectRef,
}

impl AnnotatedOperation {
    pub(super) fn all_in(source: &Source, kinds: &[&Kind]) -> Vec<Self> {
        let objects = kinds.iter().flat_map(|kind| source.collection(kind).objects.values());
        let annotated = objects.filter_map(|object| {
            let claimed = serde_json::from_str(object.meta().annotations.get(OPERATION_ANNOTATION)?).ok()?;
            Some(Self { source: source.name.clone(), object: object.reference(), ..claimed })
        });
        annotated.filter(|it| !it.id.is_empty()).collect()
    }

    pub fn short_id(&self) -> String {
        self.id.chars().take(8).collect()
    }

    pub fn explanation(&self) -> String {
        format!(
            "only an annotation on {} says so, and tenants can write those. Whoever began it can resume it from \
             their journal; otherwise remove the annotation {OPERATION_ANNOTATION}",
            self.object
        )
    }
}
