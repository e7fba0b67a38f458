//! An operation: clap arguments that begin a job, which is planned one stage at a time.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::engine::{Form, LiveReader, Locks, Plan, Result, Row, StoreView};
use crate::refuse;
use crate::sources::{BackendKind, ObjectRef, Source};

pub trait Operation: clap::Args + clap::FromArgMatches {
    /// The subcommand, such as `namespace move`.
    const NAME: &'static str;
    const EXAMPLE: &'static str;
    /// The tables whose action menu always lists it.
    const TABLES: &'static [&'static str] = &[];
    const BACKEND: BackendKind = BackendKind::CLUSTER;
    type Job: Job;

    /// The form as these rows fill it in, if the operation applies to them.
    fn offer(_rows: &[&Row]) -> Option<Form> {
        None
    }

    /// Likely values for a field.
    fn suggest(_field: &str, _form: &Form, _store: &StoreView, _source: &Source) -> Vec<String> {
        Vec::new()
    }

    /// Checks the request, and reads all that must be remembered from before the first change.
    fn begin(self, live: &LiveReader) -> Result<Self::Job>;
}

/// An operation under way. It is journalled, so it holds no secret.
pub trait Job: Serialize + DeserializeOwned + Send + Sync + 'static {
    fn outline(&self) -> JobOutline;

    /// What is still to do in a stage, given what is live now. That makes a stage safe to run again.
    ///
    /// Before the user consents, the later stages are planned too, each with a reader that assumes the ones before.
    fn plan(&self, stage: usize, live: &LiveReader) -> Result<Plan>;

    /// Is told the user's reason when it begins, in case that is a part of the change.
    fn take_reason(&mut self, _reason: &str) -> Result<()> {
        Ok(())
    }

    /// The rule that the request itself asks to waive.
    fn waiver(&self) -> Option<&'static str> {
        None
    }

    /// What other operations must keep away from until this one ends. A job of several stages that locks something is
    /// kept in the cluster, for colleagues to see and resume.
    fn locks(&self) -> Locks {
        Locks::default()
    }

    /// The job that leads back to the start, from anywhere along the way.
    fn undo(&self) -> Result<Self> {
        refuse!("{} cannot be undone", self.outline().title)
    }

    /// Where there is no undo: another command that leads back, and its arguments.
    fn way_back(&self) -> Option<(&'static str, Form)> {
        None
    }
}

pub struct JobOutline {
    pub title: String,
    pub target: ObjectRef,
    /// What must be typed to confirm.
    pub name: String,
    pub stages: Vec<String>,
}

impl JobOutline {
    pub fn single(title: String, target: ObjectRef) -> Self {
        Self { name: target.key.name.to_string(), stages: vec![title.clone()], title, target }
    }
}

pub(in crate::engine) trait AnyJob: Send + Sync {
    fn outline(&self) -> JobOutline;
    fn plan(&self, stage: usize, live: &LiveReader) -> Result<Plan>;
    fn undo(&self) -> Result<Box<dyn AnyJob>>;
    fn take_reason(&mut self, reason: &str) -> Result<()>;
    fn waiver(&self) -> Option<&'static str>;
    fn locks(&self) -> Locks;
    fn way_back(&self) -> Option<(&'static str, Form)>;
    fn to_json(&self) -> Value;
}

impl<J: Job> AnyJob for J {
    fn outline(&self) -> JobOutline {
        Job::outline(self)
    }

    fn plan(&self, stage: usize, live: &LiveReader) -> Result<Plan> {
        Job::plan(self, stage, live)
    }

    fn undo(&self) -> Result<Box<dyn AnyJob>> {
        Ok(Box::new(Job::undo(self)?))
    }

    fn waiver(&self) -> Option<&'static str> {
        Job::waiver(self)
    }

    fn take_reason(&mut self, reason: &str) -> Result<()> {
        Job::take_reason(self, reason)
    }

    fn locks(&self) -> Locks {
        Job::locks(self)
    }

    fn way_back(&self) -> Option<(&'static str, Form)> {
        Job::way_back(self)
    }

    fn to_json(&self) -> Value {
        serde_json::json!(self)
    }
}
