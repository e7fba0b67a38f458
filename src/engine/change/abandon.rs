//! Giving up an operation that can be neither resumed nor undone, so that its locks go.

use serde::{Deserialize, Serialize};

use super::{Job, JobOutline};
use crate::engine::{LiveReader, OperationRecord, Plan, Result, Risk, Tone};
use crate::sources::ObjectRef;

#[derive(Serialize, Deserialize)]
pub struct Abandonment {
    title: String,
    target: ObjectRef,
    id: String,
    progress: String,
}

impl Abandonment {
    pub const OPERATION: &str = "ops abandon";

    pub fn of(record: &OperationRecord) -> Self {
        let progress = format!("It stopped in stage {} of {}.", record.stage + 1, record.stages);
        Self { title: record.title.clone(), target: record.target.clone(), id: record.short_id().into(), progress }
    }
}

impl Job for Abandonment {
    fn outline(&self) -> JobOutline {
        JobOutline {
            name: self.id.clone(),
            ..JobOutline::single(format!("Abandon: {}", self.title), self.target.clone())
        }
    }

    fn plan(&self, _: usize, _: &LiveReader) -> Result<Plan> {
        let mut plan = Plan { risk: Risk::High, ..Plan::default() };
        let effects = [&self.progress, "Nobody can resume it afterwards, and it stops holding up other operations."];
        plan.note(Tone::Bad, "What it has changed so far stays as it is", effects);
        Ok(plan)
    }
}
