//! Whether Flux is getting its work done: each of its objects' state, what they run, and suspending and reconciling.

mod control;
mod inventory;
mod readiness;
pub mod rules;
mod tables;

pub use control::{Reconcile, Resume, Suspend};
pub use inventory::{TABLE as INVENTORY, link as inventory_link};
pub use tables::{RELEASES, SOURCES, resources};

use super::kinds::{Bucket, FluxChart, FluxRelease, HelmRepository, RepositorySpec, RepositoryStatus, ServiceAccount};
use super::{GitRepository, Kustomization, OciRepository};
use crate::engine::{Cell, Tone};
use crate::sources::{Condition, Conditions, Kind, Object, Projection, Source};

pub const SOURCE_KINDS: [&Kind; 5] =
    [GitRepository::KIND, OciRepository::KIND, HelmRepository::KIND, FluxChart::KIND, Bucket::KIND];

/// All that Flux reconciles, and the accounts that it does so as.
pub const KINDS: &[&Kind] = &[
    Kustomization::KIND,
    FluxRelease::KIND,
    GitRepository::KIND,
    OciRepository::KIND,
    HelmRepository::KIND,
    FluxChart::KIND,
    Bucket::KIND,
    ServiceAccount::KIND,
];

/// What all of Flux's kinds have in common.
#[derive(Clone, Copy)]
pub struct Reconciled<'a> {
    pub object: &'a dyn Object,
    conditions: &'a Conditions,
    is_suspended: bool,
    observed_generation: i64,
    /// A HelmRepository of type oci is only data, and has no status.
    is_static: bool,
}

fn as_source(object: &dyn Object) -> Option<(&RepositorySpec, &RepositoryStatus)> {
    macro_rules! any_of {
        ($($kind:ty),*) => { None$(.or_else(|| object.downcast::<$kind>().map(|it| (&it.spec, &it.status))))* };
    }
    any_of!(GitRepository, OciRepository, HelmRepository, FluxChart, Bucket)
}

impl<'a> Reconciled<'a> {
    pub fn of(object: &'a dyn Object) -> Option<Self> {
        let with = |conditions, is_suspended, observed_generation| Self {
            object,
            conditions,
            is_suspended,
            observed_generation,
            is_static: false,
        };
        if let Some(it) = object.downcast::<Kustomization>() {
            return Some(with(&it.status.conditions, it.spec.suspend, it.status.observed_generation));
        }
        if let Some(it) = object.downcast::<FluxRelease>() {
            return Some(with(&it.status.conditions, it.spec.suspend, it.status.observed_generation));
        }
        let (spec, status) = as_source(object)?;
        Some(Self {
            is_static: spec.r#type == "oci",
            ..with(&status.conditions, spec.suspend, status.observed_generation)
        })
    }

    pub fn all(source: &'a Source, kinds: &'a [&Kind]) -> impl Iterator<Item = Self> {
        kinds.iter().flat_map(|kind| source.collection(kind).objects.values()).filter_map(|it| Self::of(&**it))
    }

    /// Ready says what went wrong. Stalled may say only that the controller has given up.
    pub fn failure(&self) -> Option<&'a Condition> {
        let stalled = || self.conditions.get("Stalled").filter(|it| it.status == "True");
        self.conditions.get("Ready").filter(|it| it.status == "False").or_else(stalled).filter(|_| !self.is_static)
    }

    pub fn cell(&self) -> Cell {
        let meta = self.object.meta();
        match (self.failure(), self.conditions.get("Ready")) {
            _ if meta.is_terminating() => Cell::status(Tone::Warn, "deleting"),
            _ if self.is_static => Cell::status(Tone::Muted, "static"),
            _ if self.is_suspended => Cell::status(Tone::Warn, "suspended"),
            (Some(failure), _) => {
                Cell::status(Tone::Bad, if failure.reason.is_empty() { "failed" } else { &failure.reason })
            }
            (_, Some(ready)) if ready.status == "True" && self.observed_generation >= meta.generation => {
                Cell::status(Tone::Good, "ready")
            }
            (_, Some(_)) => Cell::status(Tone::Busy, "reconciling"),
            (_, None) => Cell::status(Tone::Unknown, "not run"),
        }
    }
}

pub fn state_of(object: &dyn Object) -> Cell {
    Reconciled::of(object).map(|it| it.cell()).unwrap_or_default()
}
