//! A step is a change to some backend, or a wait. Backends and areas bring their own types for both.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use super::{Loss, StepDocument};
use crate::engine::{LiveReader, Registry, Result};
use crate::sources::{Attribution, WriteKey};
use crate::text::Str;

#[derive(Clone)]
pub enum Step {
    Change(Arc<dyn Change>),
    Wait(Wait),
}

/// One change to one backend. It may hold secrets, so only its summary, its diff and its document leave the process.
pub trait Change: Any + Send + Sync {
    /// The connected source that it goes to. None for what is on this machine, such as a checkout.
    fn source(&self) -> Option<&Str>;

    /// One line, for the review and the audit log.
    fn summary(&self) -> String;

    fn diff(&self, registry: &Registry) -> String;

    fn document(&self, live: &LiveReader) -> Result<StepDocument>;

    /// What it removes itself. The engine adds what goes with that.
    fn losses(&self) -> Vec<Loss> {
        Vec::new()
    }

    /// Why the backend cannot try it beforehand, if the user should know that.
    fn no_dry_run(&self) -> Option<&'static str> {
        None
    }

    /// Makes the change, and succeeds only once it has been read back.
    fn apply(&self, live: &LiveReader, access: &WriteAccess) -> Result<()>;
}

/// What a change needs in order to be sent. Only the executor has one, and only after it has recorded the intent.
pub struct WriteAccess<'a> {
    pub key: &'a WriteKey,
    pub attribution: Attribution,
}

/// What a step waits for. It is plain data without secrets, since it is stored with the plan.
pub trait WaitCondition: erased_serde::Serialize + Send + Sync + 'static {
    /// As plans spell it, such as `objects-gone`.
    fn name(&self) -> &'static str;

    /// The end of the sentence "wait until".
    fn until(&self) -> String;

    /// How long the command line stays by default. After that the operation is left to be resumed.
    fn timeout(&self) -> Duration;

    /// What is still missing, or nothing once the condition holds. A refusal ends the stage.
    fn pending(&self, live: &LiveReader) -> Result<Option<String>>;
}

erased_serde::serialize_trait_object!(WaitCondition);

#[derive(Clone)]
pub struct Wait {
    pub source: Str,
    pub condition: Arc<dyn WaitCondition>,
}

impl Step {
    pub fn is_wait(&self) -> bool {
        matches!(self, Self::Wait(_))
    }

    /// Its change, if that is of this type.
    pub fn change<C: Change>(&self) -> Option<&C> {
        let Self::Change(change) = self else { return None };
        (&**change as &dyn Any).downcast_ref()
    }

    pub fn source(&self) -> Option<&Str> {
        match self {
            Self::Change(change) => change.source(),
            Self::Wait(wait) => Some(&wait.source),
        }
    }

    /// It names its source unless that is `home`, the one that the operation was started on.
    pub fn summary(&self, home: &str) -> String {
        let summary = match self {
            Self::Change(change) => change.summary(),
            Self::Wait(wait) => format!("wait until {}", wait.condition.until()),
        };
        match self.source().filter(|source| *source != home) {
            Some(source) => format!("{summary} in {source}"),
            None => summary,
        }
    }

    pub fn diff(&self, registry: &Registry) -> String {
        if let Self::Change(change) = self { change.diff(registry) } else { String::new() }
    }

    pub fn losses(&self) -> Vec<Loss> {
        if let Self::Change(change) = self { change.losses() } else { Vec::new() }
    }

    /// The reader for its source.
    pub fn reader(&self, home: &LiveReader) -> Result<LiveReader> {
        self.source().map_or_else(|| Ok(home.clone()), |source| home.in_source(source))
    }
}
