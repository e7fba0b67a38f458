//! What the stages of a move wait for.

use std::time::Duration;

use itertools::Itertools;
use serde::Serialize;

use super::access;
use super::checkouts::failure_of;
use super::gate::{OwnerChange, reinstatement_pending};
use super::object_edit::ObjectEdit;
use crate::areas::flux::Kustomization;
use crate::areas::tenancy::rbac::Subject;
use crate::engine::{LiveReader, Result, WaitCondition};
use crate::sources::{Key, ObjectRef, REQUESTED_AT};
use crate::text::truncated_list;

#[derive(Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
pub enum MoveWait {
    Applied { edits: Vec<ObjectEdit> },
    Authorised { account: Subject, objects: Vec<ObjectRef> },
    Suspended { kustomization: ObjectRef },
    Adopted(OwnerChange),
    Releasable(OwnerChange),
    Reinstated { object: ObjectRef, parent: Key },
}

impl WaitCondition for MoveWait {
    fn name(&self) -> &'static str {
        match self {
            Self::Applied { .. } => "edits-applied",
            Self::Authorised { .. } => "account-authorised",
            Self::Suspended { .. } => "suspension-seen",
            Self::Adopted(_) => "objects-adopted",
            Self::Releasable(_) => "safe-to-release",
            Self::Reinstated { .. } => "kustomization-reinstated",
        }
    }

    fn until(&self) -> String {
        match self {
            Self::Applied { .. } => "the cluster shows the edits".into(),
            Self::Authorised { account, .. } => format!("{account} may manage every object"),
            Self::Suspended { .. } => "Flux has seen the suspension".into(),
            Self::Adopted(change) => format!("{} owns every object", change.to),
            Self::Releasable(_) => "it is safe to release".into(),
            Self::Reinstated { object, .. } => format!("{} is here to stay", object.key),
        }
    }

    /// Long enough for a Flux that already has the commit. A person who must still push resumes later.
    fn timeout(&self) -> Duration {
        Duration::from_secs(10)
    }

    fn pending(&self, live: &LiveReader) -> Result<Option<String>> {
        Ok(match self {
            Self::Applied { edits } => {
                let (mut missing, mut failures) = (Vec::new(), Vec::new());
                for edit in edits {
                    if !edit.is_shown(live, true)? {
                        missing.push(edit.object());
                        failures.extend(edit.owner(live)?.as_ref().and_then(failure_of).map(|it| format!("; {it}")));
                    }
                }
                let (objects, failures) = (truncated_list(missing.iter().unique()), failures.iter().unique().join(""));
                missing.first().map(|_| format!("waiting for Git on {objects}{failures}"))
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
            Self::Adopted(change) => change.unadopted(live)?.map(|why| format!("waiting for Git: {why}")),
            Self::Releasable(change) => change.release_pending(live)?,
            Self::Reinstated { object, parent } => reinstatement_pending(live, parent, object)?,
        })
    }
}
