//! What the stages of a move wait for.

use std::path::PathBuf;
use std::time::Duration;

use itertools::Itertools;
use serde::Serialize;

use super::access;
use super::gate::{OwnerChange, REQUESTED_AT, reinstatement_pending};
use super::object_edit::ObjectEdit;
use crate::areas::flux::Kustomization;
use crate::areas::tenancy::rbac::Subject;
use crate::engine::{LiveReader, Result, WaitCondition};
use crate::sources::{Checkout, Key, ObjectRef};
use crate::text::truncated_list;

/// The checkouts that some of them name are this machine's, and so no part of the stored plan.
#[derive(Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
pub enum MoveWait {
    Applied {
        edits: Vec<ObjectEdit>,
        #[serde(skip)]
        checkouts: Vec<PathBuf>,
    },
    Authorised {
        account: Subject,
        objects: Vec<ObjectRef>,
    },
    Suspended {
        kustomization: ObjectRef,
    },
    Adopted {
        #[serde(flatten)]
        change: OwnerChange,
        #[serde(skip)]
        checkouts: Vec<PathBuf>,
    },
    Releasable(OwnerChange),
    Reinstated {
        object: ObjectRef,
        parent: Key,
        #[serde(skip)]
        checkout: Checkout,
    },
    Pushed {
        #[serde(skip)]
        checkouts: Vec<PathBuf>,
    },
}

pub fn unpushed(checkouts: &[PathBuf]) -> impl Iterator<Item = &PathBuf> {
    checkouts.iter().filter(|root| Checkout { root: root.into() }.is_ahead())
}

fn push_reminder(checkouts: &[PathBuf]) -> String {
    let pushable = checkouts.iter().filter(|root| Checkout { root: root.into() }.may_be_unpushed());
    pushable.map(|root| format!("; push {}", root.display())).collect()
}

impl WaitCondition for MoveWait {
    fn name(&self) -> &'static str {
        match self {
            Self::Applied { .. } => "edits-applied",
            Self::Authorised { .. } => "account-authorised",
            Self::Suspended { .. } => "suspension-seen",
            Self::Adopted { .. } => "objects-adopted",
            Self::Releasable(_) => "safe-to-release",
            Self::Reinstated { .. } => "kustomization-reinstated",
            Self::Pushed { .. } => "commits-pushed",
        }
    }

    fn until(&self) -> String {
        match self {
            Self::Applied { .. } => "Git has it and Flux has applied it".into(),
            Self::Authorised { account, .. } => format!("{account} may manage every object"),
            Self::Suspended { .. } => "Flux has seen the suspension".into(),
            Self::Adopted { change, .. } => format!("{} owns every object", change.to),
            Self::Releasable(_) => "it is safe to release".into(),
            Self::Reinstated { object, .. } => format!("{} is here to stay", object.key),
            Self::Pushed { .. } => "the commits are pushed".into(),
        }
    }

    /// Long enough for a Flux that already has the commit. A person who must still push resumes later.
    fn timeout(&self) -> Duration {
        Duration::from_secs(10)
    }

    fn pending(&self, live: &LiveReader) -> Result<Option<String>> {
        Ok(match self {
            Self::Applied { edits, checkouts } => {
                let mut missing = Vec::new();
                for edit in edits {
                    missing.extend((!edit.is_shown(live, true)?).then(|| edit.object()));
                }
                let missing = Some(truncated_list(missing.iter().unique())).filter(|list| !list.is_empty());
                missing.map(|objects| format!("waiting for Git on {objects}{}", push_reminder(checkouts)))
            }
            Self::Authorised { account, objects } => {
                let lacking = access::lacking(live, account, objects)?;
                lacking.first().map(|_| format!("it may not {}", truncated_list(&lacking)))
            }
            Self::Suspended { kustomization } => {
                let Some(now) = live.get::<Kustomization>(&kustomization.key)? else { return Ok(None) };
                let is_echoed =
                    now.metadata.annotations.get(REQUESTED_AT) == Some(&now.status.last_handled_reconcile_at);
                (!(now.spec.suspend && is_echoed))
                    .then(|| format!("kustomize-controller has not yet answered for {kustomization}"))
            }
            Self::Adopted { change, checkouts } => {
                change.unadopted(live)?.map(|why| format!("waiting for Git: {why}{}", push_reminder(checkouts)))
            }
            Self::Releasable(change) => change.release_pending(live)?,
            Self::Reinstated { object, parent, checkout } => reinstatement_pending(live, checkout, parent, object)?,
            Self::Pushed { checkouts } => {
                unpushed(checkouts).next().map(|root| format!("waiting for Git: push {}", root.display()))
            }
        })
    }
}
