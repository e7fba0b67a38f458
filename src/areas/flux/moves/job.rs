//! A move as it is journalled: its phases, worked out once from the state at its start. Undoing walks them backwards.

use std::path::PathBuf;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::accounts::sparing_accounts_in_use;
use super::baseline::Baseline;
use super::checkouts::{CommitDelivery, Workspace};
use super::custody::{Custody, CustodyStage, FileMove};
use super::declarers::Declarers;
use super::object_edit::{ObjectEdit, in_force, reverted};
use super::stage::{MoveContext, PROOF, SWEEP, StagePlanner, undone};
use super::transfer::{Transfer, TransferStage};
use crate::areas::flux::FluxSettings;
use crate::areas::tenancy::rbac::Subject;
use crate::engine::{Error, Job, JobOutline, LiveReader, Locks, Plan, Result, Risk, Section, Tone};
use crate::sources::{Action, ObjectRef, Write};

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum MovePhase {
    /// A whole move of namespaces. Journals of earlier releases have the other phases in its place.
    Custody(Custody),
    #[serde(rename = "amend")]
    Edit {
        title: String,
        #[serde(rename = "amendments")]
        edits: Vec<ObjectEdit>,
    },
    /// Copies a source's Secret into another namespace, or removes the copy. Its data is read when the stage runs.
    CopySecret {
        original: ObjectRef,
        copy: ObjectRef,
        present: bool,
    },
    /// Waits until an account may manage these objects.
    Rights {
        account: Subject,
        objects: Vec<ObjectRef>,
    },
    Transfer(Box<Transfer>),
    #[serde(rename = "refile")]
    MoveFiles(FileMove),
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MoveJob {
    pub title: String,
    pub target: ObjectRef,
    /// What confirms it, if not the target's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    pub repos: Vec<PathBuf>,
    #[serde(default)]
    pub delivery: CommitDelivery,
    #[serde(rename = "legs")]
    pub phases: Vec<MovePhase>,
    pub baseline: Baseline,
    /// Shown with the first stage.
    #[serde(skip)]
    pub impact: Vec<Section>,
    pub is_undo: bool,
    /// Beside its target and the two Kustomizations of each transfer, which it always holds.
    #[serde(default, rename = "claims")]
    pub locks: Locks,
    #[serde(default)]
    pub declarers: Declarers,
}

enum MoveStage<'a> {
    Custody(&'a Custody, CustodyStage),
    Edit(&'a [ObjectEdit]),
    /// The same edits again. A removal that Git made but Flux did not prune becomes a deletion in the cluster.
    Sweep(&'a [ObjectEdit]),
    CopySecret(&'a ObjectRef, &'a ObjectRef, bool),
    Rights(&'a Subject, &'a [ObjectRef]),
    Transfer(&'a Transfer, TransferStage),
    MoveFiles(&'a FileMove),
    Proof,
}

impl MoveJob {
    fn transfers(&self) -> impl Iterator<Item = &Transfer> {
        self.phases.iter().filter_map(|phase| if let MovePhase::Transfer(it) = phase { Some(&**it) } else { None })
    }

    fn stages(&self) -> Vec<(String, MoveStage<'_>)> {
        let mut stages = Vec::new();
        for phase in &self.phases {
            match phase {
                MovePhase::Custody(custody) => {
                    let all = custody.stages(self.is_undo).into_iter();
                    return all.map(|(title, stage)| (title, MoveStage::Custody(custody, stage))).collect();
                }
                MovePhase::Edit { edits, .. } if edits.is_empty() => {}
                MovePhase::Edit { title, edits } => {
                    stages.push((title.clone(), MoveStage::Edit(edits)));
                    stages.extend(
                        edits.iter().any(ObjectEdit::is_removal).then(|| (SWEEP.into(), MoveStage::Sweep(edits))),
                    );
                }
                MovePhase::CopySecret { original, copy, present } => {
                    let title = format!("{} {copy}", if *present { "Make" } else { "Remove" });
                    stages.push((title, MoveStage::CopySecret(original, copy, *present)))
                }
                MovePhase::Rights { account, objects } => {
                    stages.push((format!("Check the rights of {account}"), MoveStage::Rights(account, objects)))
                }
                MovePhase::Transfer(transfer) => stages.extend(
                    transfer.phases().into_iter().map(|it| (transfer.title(it), MoveStage::Transfer(transfer, it))),
                ),
                MovePhase::MoveFiles(file_move) => stages
                    .push((format!("Move the files to {}", file_move.to.display()), MoveStage::MoveFiles(file_move))),
            }
        }
        stages.push((PROOF.into(), MoveStage::Proof));
        // Journals count stages in this order, in which a check never comes first.
        let first_change = stages.iter().position(|(_, it)| !matches!(it, MoveStage::Rights(..))).unwrap_or(0);
        stages[..=first_change].rotate_right(1);
        stages
    }

    /// The edits of the stages before this one that no later one among them has replaced.
    fn edits_in_force(&self, stage: usize) -> Vec<&ObjectEdit> {
        let earlier = self.stages().into_iter().take(stage);
        in_force(&earlier.flat_map(|(_, it)| if let MoveStage::Edit(edits) = it { edits } else { &[] }).collect_vec())
    }

    fn context(&self, index: usize, live: &LiveReader) -> Result<MoveContext> {
        let titles = self.outline().stages;
        let message = format!("{}\n\nStage {} of {}: {}.\n", titles[index], index + 1, titles.len(), self.title);
        let listed: String = titles.iter().enumerate().map(|(at, title)| format!("{}. {title}\n", at + 1)).collect();
        let summary = format!("{}, with nothing recreated, in these stages:\n\n{listed}", self.title);
        let clusters = match &self.phases[..] {
            [MovePhase::Custody(custody)] => custody.readers(live)?,
            _ => vec![live.clone()],
        };
        let roots = live.settings().section::<FluxSettings>().checkouts_to_go_on_in(&self.repos)?;
        let workspace = Workspace { clusters, roots, delivery: self.delivery.clone() };
        Ok(MoveContext { workspace, is_undo: self.is_undo, message, summary })
    }

    fn plan_stage(&self, index: usize, context: &MoveContext) -> Result<Plan> {
        let (stages, mut planner) = (self.stages(), StagePlanner::new(context, &self.declarers)?);
        let (live, stage) = (&planner.live.clone(), &stages[index].1);
        match stage {
            MoveStage::Custody(custody, stage) => return custody.plan(*stage, planner, &context.workspace.clusters),
            MoveStage::Transfer(transfer, phase) => return transfer.plan(*phase, planner),
            MoveStage::Edit(edits) | MoveStage::Sweep(edits) => {
                let (free, in_use) = sparing_accounts_in_use(live, edits)?;
                let mut due = reverted(live, self.edits_in_force(index))?;
                due.retain(|earlier| !edits.iter().any(|edit| edit.supersedes(earlier)));
                planner.apply_edits(&[due, free].concat())?;
                // The old owner's protection need not wait for the new one's rights, so one merge brings both.
                if let Some(transfer) =
                    self.transfers().next().filter(|_| self.target.kind == "Kustomization" && !self.is_undo)
                {
                    transfer.protect_ahead(&mut planner)?;
                }
                let mut plan = planner.finish()?;
                // People lose their access first, so that none of them can hold the move up for good.
                match stage {
                    MoveStage::Edit(_) if plan.changes_anything() => {
                        plan.note(Tone::Warn, "Its account stays for now", in_use)
                    }
                    _ => plan.objections.extend(in_use),
                }
                return Ok(plan);
            }
            MoveStage::CopySecret(original, copy, present) => match (live.find(copy)?, present) {
                (None, true) => {
                    let original = live.require(original)?.json;
                    let metadata = serde_json::json!({"name": copy.key.name, "namespace": copy.key.namespace});
                    let [kind, data] = ["type", "data"].map(|field| &original[field]);
                    let secret = serde_json::json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": kind, "data": data});
                    planner.plan.write(live.creation(secret)?);
                }
                (Some(found), false) if !found.meta.is_terminating() => {
                    planner.plan.write(Write::new(found, Action::Delete))
                }
                _ => {}
            },
            MoveStage::Rights(account, objects) => {
                let wait = planner.await_rights(&[(account, objects)], self.edits_in_force(index))?;
                let mut plan = planner.finish()?;
                plan.append(wait);
                return Ok(plan);
            }
            MoveStage::MoveFiles(file_move) => {
                let staying = file_move.make(live, &mut planner.checkouts)?;
                planner.plan.note(Tone::Warn, "The files stay where they are", staying);
            }
            MoveStage::Proof if live.is_forecast() => {}
            MoveStage::Proof => {
                // By now no member can tell Flux to skip an object again.
                planner.settle_in_git(&self.edits_in_force(index))?;
                planner.plan.append(self.baseline.proof(live)?);
            }
        }
        planner.finish()
    }
}

impl Job for MoveJob {
    fn locks(&self) -> Locks {
        let sides = self.transfers().flat_map(|transfer| [transfer.from.object(), transfer.to.object()]);
        let holds = [self.target.clone()].into_iter().chain(self.locks.holds.clone()).chain(sides).unique().collect();
        Locks { holds, needs: self.locks.needs.clone() }
    }

    fn outline(&self) -> JobOutline {
        let stages = self.stages().into_iter().map(|(title, _)| title).collect();
        let single = JobOutline::single(self.title.clone(), self.target.clone());
        JobOutline { stages, name: self.name.clone().unwrap_or(single.name), ..single }
    }

    fn plan(&self, stage: usize, live: &LiveReader) -> Result<Plan> {
        let context = self.context(stage, live)?;
        let mut plan = match self.plan_stage(stage, &context) {
            // A move that cannot finish does not start.
            Err(Error::Refused(why)) if live.is_forecast() => Plan { objections: vec![why], ..Plan::default() },
            planned => planned?,
        };
        if stage == 0 {
            plan.risk = Risk::High;
            plan.steps.splice(0..0, context.workspace.withdraw_pull_requests()?.steps);
            plan.sections.splice(0..0, std::iter::once(self.baseline.section()).chain(self.impact.iter().cloned()));
        }
        Ok(plan)
    }

    fn undo(&self) -> Result<Self> {
        let reverse = |phase: &MovePhase| match phase.clone() {
            MovePhase::Custody(custody) => Some(MovePhase::Custody(custody.reversed())),
            MovePhase::Edit { title, edits } => Some(MovePhase::Edit {
                title: undone(&title),
                edits: edits.iter().rev().map(ObjectEdit::inverse).collect(),
            }),
            MovePhase::CopySecret { original, copy, present } => {
                Some(MovePhase::CopySecret { original, copy, present: !present })
            }
            MovePhase::Rights { .. } => None,
            MovePhase::Transfer(transfer) => Some(MovePhase::Transfer(transfer.reversed().into())),
            MovePhase::MoveFiles(file_move) => Some(MovePhase::MoveFiles(file_move.reversed())),
        };
        let (phases, delivery) = (self.phases.iter().rev().filter_map(reverse).collect(), self.delivery.of_the_undo());
        Ok(Self { title: undone(&self.title), phases, delivery, impact: Vec::new(), is_undo: true, ..self.clone() })
    }
}
