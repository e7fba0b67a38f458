//! `suspend`, `resume` and `reconcile`.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::areas::flux::kinds::FluxRelease;
use crate::areas::flux::{Kustomization, applier, flux_owns};
use crate::areas::tenancy::{PinnedObject, Selection};
use crate::engine::{Error, Form, Job, JobOutline, LiveReader, Operation, Plan, Result, Row, Tone, WaitCondition};
use crate::refuse;
use crate::sources::{Conditions, ObjectRef, Projection, REQUESTED_AT, RawObject, Write, from_value};

/// Makes helm-controller try again after it has used up its retries. It must equal the request.
const RESET_AT: &str = "reconcile.fluxcd.io/resetAt";

/// Stop Flux from reconciling a Kustomization, HelmRelease or source
#[derive(clap::Args)]
pub struct Suspend {
    #[command(flatten)]
    selection: Selection,
}

/// Let Flux reconcile a suspended object again
#[derive(clap::Args)]
pub struct Resume {
    #[command(flatten)]
    selection: Selection,
}

/// Have Flux reconcile an object now, and wait for the result
#[derive(clap::Args)]
pub struct Reconcile {
    #[command(flatten)]
    selection: Selection,
    /// Fetch its source first, to pick up a new commit
    #[arg(long)]
    with_source: bool,
    /// For a HelmRelease that has used up its retries: try again
    #[arg(long)]
    reset: bool,
}

fn is_of_flux(group: &str) -> bool {
    group.ends_with(".toolkit.fluxcd.io")
}

fn targets(selection: Selection, live: &LiveReader) -> Result<Vec<PinnedObject>> {
    selection.resolve_among(live, |it| is_of_flux(&it.group)).map_err(|error| match error {
        Error::NotFound(message) if message.contains("serves no kind") => {
            Error::NotFound(format!("{message} that is Flux's"))
        }
        other => other,
    })
}

/// A row says that its object is suspended by its state.
fn offer(rows: &[&Row], for_suspended: bool) -> Option<Form> {
    let suspended = crate::engine::Cell::status(Tone::Warn, "suspended");
    let applies = |row: &&Row| {
        let is_suspended = row.cells.contains(&suspended) || row.findings.iter().any(|it| it.rule == "flux-suspended");
        is_of_flux(&row.object.group) && is_suspended == for_suspended
    };
    Selection::form(rows).filter(|_| rows.iter().all(applies))
}

fn require(target: &PinnedObject, live: &LiveReader) -> Result<RawObject> {
    target.find(live)?.map_or_else(|| refuse!("{} is gone", target.object), Ok)
}

#[derive(Serialize, Deserialize)]
pub struct SuspensionChange {
    targets: Vec<PinnedObject>,
    suspend: bool,
}

impl SuspensionChange {
    /// Those that are so already are left out, or an undo would change them.
    fn of(selection: Selection, suspend: bool, live: &LiveReader) -> Result<Self> {
        let (all, mut due) = (targets(selection, live)?, Vec::new());
        for target in &all {
            due.extend(((require(target, live)?.json["spec"]["suspend"] == true) != suspend).then(|| target.clone()));
        }
        Ok(Self { targets: if due.is_empty() { all } else { due }, suspend })
    }
}

impl Operation for Suspend {
    const NAME: &'static str = "suspend";
    const EXAMPLE: &'static str = "tenure suspend kustomization apps -n shop --reason INC-2041 --yes";
    type Job = SuspensionChange;

    fn offer(rows: &[&Row]) -> Option<Form> {
        offer(rows, false)
    }

    fn begin(self, live: &LiveReader) -> Result<SuspensionChange> {
        SuspensionChange::of(self.selection, true, live)
    }
}

impl Operation for Resume {
    const NAME: &'static str = "resume";
    const EXAMPLE: &'static str = "tenure resume kustomization apps -n shop --yes";
    type Job = SuspensionChange;

    fn offer(rows: &[&Row]) -> Option<Form> {
        offer(rows, true)
    }

    fn begin(self, live: &LiveReader) -> Result<SuspensionChange> {
        SuspensionChange::of(self.selection, false, live)
    }
}

impl Job for SuspensionChange {
    fn outline(&self) -> JobOutline {
        PinnedObject::outline(&self.targets, if self.suspend { "Suspend" } else { "Resume" })
    }

    fn plan(&self, _: usize, live: &LiveReader) -> Result<Plan> {
        let (mut plan, mut reverted, mut pruning) = (Plan::default(), Vec::new(), Vec::new());
        for target in &self.targets {
            let found = require(target, live)?;
            if (found.json["spec"]["suspend"] == true) == self.suspend {
                continue;
            }
            // A suspended Kustomization or HelmRelease that is being deleted lets go of all that it applied.
            if found.meta.is_terminating() {
                plan.objections
                    .push(format!("{} is being deleted, and this would change what goes with it", target.object));
            }
            let is_in_git = flux_owns(&found, &["spec".into(), "suspend".into()]) == Some(true);
            reverted.extend(
                applier(&found.meta)
                    .filter(|_| is_in_git)
                    .map(|by| format!("{}, by Kustomization {by}", target.object)),
            );
            pruning.extend((!self.suspend && found.json["spec"]["prune"] == true).then_some(&target.object));
            plan.write(Write::patch(found, json!({"spec": {"suspend": self.suspend}})));
        }
        plan.note(Tone::Warn, "Git sets spec.suspend, so this lasts only until the next run", reverted);
        note_pruning(&mut plan, pruning);
        Ok(plan)
    }

    fn undo(&self) -> Result<Self> {
        Ok(Self { targets: self.targets.clone(), suspend: !self.suspend })
    }
}

fn note_pruning(plan: &mut Plan, kustomizations: Vec<&ObjectRef>) {
    let heading = "Not known: these then prune whatever has left Git; `tenure kustomization preview` shows that";
    plan.note(Tone::Unknown, heading, kustomizations);
}

#[derive(Serialize, Deserialize)]
pub struct ReconcileRequest {
    sources: Vec<PinnedObject>,
    targets: Vec<PinnedObject>,
    /// Flux echoes it once it has run.
    token: String,
    reset: bool,
}

impl Operation for Reconcile {
    const NAME: &'static str = "reconcile";
    const EXAMPLE: &'static str = "tenure reconcile helmrelease db -n shop --with-source --yes";
    type Job = ReconcileRequest;

    fn offer(rows: &[&Row]) -> Option<Form> {
        offer(rows, false)
    }

    fn begin(self, live: &LiveReader) -> Result<ReconcileRequest> {
        let (targets, mut sources) = (targets(self.selection, live)?, Vec::<PinnedObject>::new());
        for target in targets.iter().filter(|_| self.with_source) {
            let found = require(target, live)?;
            let source = match () {
                () if Kustomization::KIND.describes(&target.object) => found.read::<Kustomization>()?.source(),
                () if FluxRelease::KIND.describes(&target.object) => found.read::<FluxRelease>()?.source(),
                () => continue,
            };
            let source = live.require(&source)?;
            let is_new = !is_static(&source) && sources.iter().all(|it| it.uid != source.meta.uid);
            sources.extend(is_new.then(|| PinnedObject::of(&source)));
        }
        Ok(ReconcileRequest { sources, targets, token: Timestamp::now().to_string(), reset: self.reset })
    }
}

/// These have no controller that would answer.
fn is_static(object: &RawObject) -> bool {
    object.json["spec"]["type"] == "oci" || ["Alert", "Provider"].contains(&&*object.resource.kind)
}

impl Job for ReconcileRequest {
    fn outline(&self) -> JobOutline {
        PinnedObject::outline(&self.targets, "Reconcile")
    }

    fn plan(&self, _: usize, live: &LiveReader) -> Result<Plan> {
        let (mut plan, mut pruning) = (Plan::default(), Vec::new());
        for group in [&self.sources, &self.targets].into_iter().filter(|group| !group.is_empty()) {
            for target in group {
                let (found, object) = (require(target, live)?, &target.object);
                match () {
                    () if found.json["spec"]["suspend"] == true => {
                        plan.objections.push(format!("{object} is suspended; resume it first"))
                    }
                    () if is_static(&found) => {
                        plan.objections.push(format!("{object} is only data, and Flux never reconciles it"))
                    }
                    () if found.meta.annotations.get(REQUESTED_AT) == Some(&self.token) => {}
                    () => {
                        let mut annotations = json!({REQUESTED_AT: self.token});
                        if self.reset && FluxRelease::KIND.describes(object) {
                            annotations[RESET_AT] = self.token.as_str().into();
                        }
                        pruning.extend((found.json["spec"]["prune"] == true).then_some(object));
                        plan.write(Write::patch(found, json!({"metadata": {"annotations": annotations}})));
                    }
                }
            }
            plan.wait(live, ReconciledAgain { objects: group.clone(), token: self.token.clone() });
        }
        note_pruning(&mut plan, pruning);
        Ok(plan)
    }
}

#[derive(Serialize)]
struct ReconciledAgain {
    objects: Vec<PinnedObject>,
    token: String,
}

impl WaitCondition for ReconciledAgain {
    fn name(&self) -> &'static str {
        "reconciled"
    }

    fn until(&self) -> String {
        format!("Flux has reconciled {}", crate::text::truncated_list(self.objects.iter().map(|it| &it.object)))
    }

    fn timeout(&self) -> Duration {
        Duration::from_secs(300)
    }

    fn pending(&self, live: &LiveReader) -> Result<Option<String>> {
        for target in &self.objects {
            let found = require(target, live)?;
            let conditions: Conditions = from_value(&found.json["status"]["conditions"]).unwrap_or_default();
            // Someone else may have asked again since, and that run counts too.
            let handled = found.json["status"]["lastHandledReconcileAt"].as_str();
            match conditions.get("Ready") {
                _ if handled != found.meta.annotations.get(REQUESTED_AT) => {
                    return Ok(Some(format!("{} has not run yet", target.object)));
                }
                Some(ready) if ready.status == "True" => {}
                Some(ready) if ready.status == "False" && ready.reason != "DependencyNotReady" => {
                    refuse!("{} ran, and is not ready: {}", target.object, ready.describe())
                }
                _ => return Ok(Some(format!("{} is being reconciled", target.object))),
            }
        }
        Ok(None)
    }
}
