//! A move as it is journalled: its phases, worked out once from the state at its start. Undoing walks them backwards.

use std::path::PathBuf;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::access::{lacking, subjects_in};
use super::baseline::Baseline;
use super::declarers::Declarers;
use super::files::{Checkouts, Location};
use super::object_edit::{ObjectEdit, managing};
use super::stage::{MoveContext, StagePlanner};
use super::transfer::{Transfer, TransferStage};
use super::waits::MoveWait;
use crate::areas::flux::repo::{FieldEdit, RepoError};
use crate::areas::flux::{FluxSettings, RECONCILED};
use crate::areas::tenancy::rbac::Subject;
use crate::engine::{Error, Job, JobOutline, LiveReader, Locks, Plan, Result, Risk, Section, Tone};
use crate::sources::{ObjectRef, Scope, from_value};

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum MovePhase {
    #[serde(rename = "amend")]
    Edit {
        title: String,
        #[serde(rename = "amendments")]
        edits: Vec<ObjectEdit>,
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

/// Files that move between folders of one Kustomization, which changes nothing in the cluster.
#[derive(Clone, Serialize, Deserialize)]
pub struct FileMove {
    pub objects: Vec<ObjectRef>,
    pub from: PathBuf,
    pub to: PathBuf,
}

impl FileMove {
    /// Says why the files have to stay, if they do.
    pub fn make(&self, live: &LiveReader, checkouts: &mut Checkouts) -> Result<Option<RepoError>> {
        let anchor = live.find_all(self.objects.first())?.pop();
        let Some(parent) = anchor.map(|it| managing(live, &it)).transpose()?.flatten() else { return Ok(None) };
        let place = |folder: &PathBuf| Location { manifest: &parent.json, folder: folder.clone() };
        let index = checkouts.of(live, &parent.read()?);
        Ok(index
            .and_then(|index| {
                checkouts.relocate(live, index, &place(&self.from), &place(&self.to), &self.objects, true)
            })
            .err())
    }
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MoveJob {
    pub title: String,
    pub target: ObjectRef,
    pub repos: Vec<PathBuf>,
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
    Edit(&'a [ObjectEdit]),
    /// The same edits again. A removal that Git made but Flux did not prune becomes a deletion in the cluster.
    Sweep(&'a [ObjectEdit]),
    Rights(&'a Subject, &'a [ObjectRef]),
    Transfer(&'a Transfer, TransferStage),
    MoveFiles(&'a FileMove),
    Proof,
}

impl MoveJob {
    fn transfers(&self) -> impl Iterator<Item = &Transfer> {
        self.phases.iter().filter_map(|phase| if let MovePhase::Transfer(it) = phase { Some(&**it) } else { None })
    }

    /// Notes who declares each object that it edits, before a tenant knows of the move.
    pub fn pinned(mut self, live: &LiveReader) -> Result<Self> {
        let mut declarers = Declarers::default();
        for phase in &self.phases {
            let MovePhase::Edit { edits, .. } = phase else { continue };
            for edit in edits.iter().filter(|edit| !edit.is_in_cluster()) {
                declarers.add(edit.object(), edit.owner(live)?.map(|owner| owner.meta.key()));
                for transfer in self.transfers().filter(|it| it.objects.contains(&edit.object())) {
                    declarers.add(edit.object(), Some(transfer.to.object().key));
                }
            }
        }
        self.declarers = declarers;
        Ok(self)
    }

    fn stages(&self) -> Vec<(String, MoveStage<'_>)> {
        let mut stages = Vec::new();
        for phase in &self.phases {
            match phase {
                MovePhase::Edit { edits, .. } if edits.is_empty() => {}
                MovePhase::Edit { title, edits } => {
                    stages.push((title.clone(), MoveStage::Edit(edits)));
                    if edits.iter().any(ObjectEdit::is_removal) {
                        stages.push(("Remove what Flux left behind".into(), MoveStage::Sweep(edits)));
                    }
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
        stages.push(("Prove that nothing was recreated".into(), MoveStage::Proof));
        // Journals count stages in this order, in which a check never comes first.
        let first_change = stages.iter().position(|(_, it)| !matches!(it, MoveStage::Rights(..))).unwrap_or(0);
        stages[..=first_change].rotate_right(1);
        stages
    }

    /// The edits of the stages before this one that no later one among them has replaced.
    fn edits_in_force(&self, stage: usize) -> Vec<&ObjectEdit> {
        let earlier = self.stages().into_iter().take(stage);
        let edits = earlier.flat_map(|(_, it)| if let MoveStage::Edit(edits) = it { edits } else { &[] }).collect_vec();
        let is_last_word = |index: &usize| !edits[index + 1..].iter().any(|later| later.supersedes(edits[*index]));
        (0..edits.len()).filter(is_last_word).map(|index| edits[index]).collect()
    }

    /// The edits of earlier stages that someone has taken back since. The old tenant can, until its access is gone.
    fn reverted(&self, live: &LiveReader, stage: usize) -> Result<Vec<ObjectEdit>> {
        let mut reverted = Vec::new();
        for edit in self.edits_in_force(stage).into_iter().filter(|edit| !edit.is_removal()) {
            if !edit.is_shown(live, true)? && !edit.is_shown(live, false)? {
                reverted.push(edit.clone());
            }
        }
        Ok(reverted)
    }

    fn plan_stage(&self, index: usize, live: &LiveReader) -> Result<Plan> {
        let stages = self.stages();
        let (title, stage) = &stages[index];
        let message = format!("{title}\n\nStage {} of {}: {}.\n", index + 1, stages.len(), self.title);
        let repos = live.settings().section::<FluxSettings>().checkouts_to_go_on_in(&self.repos)?;
        let context = MoveContext { live, repos, declarers: &self.declarers, is_undo: self.is_undo };
        let editing = |edits: Vec<ObjectEdit>| {
            let mut planner = StagePlanner::new(&context)?;
            planner.apply_edits(&edits)?;
            planner.finish(&message)
        };
        match stage {
            MoveStage::Edit(edits) | MoveStage::Sweep(edits) => {
                let in_use = accounts_in_use(live, edits)?;
                let is_free = |edit: &&ObjectEdit| !in_use.iter().any(|(account, _)| concerns(edit, account));
                let mut due = self.reverted(live, index)?;
                due.retain(|earlier| !edits.iter().any(|edit| edit.supersedes(earlier)));
                due.extend(edits.iter().filter(is_free).cloned());
                let (mut plan, users) = (editing(due)?, in_use.into_iter().map(|(_, user)| user));
                // People lose their access first, so that none of them can hold the move up for good.
                match stage {
                    MoveStage::Edit(_) if plan.changes_anything() => {
                        plan.note(Tone::Warn, "Its account stays for now", users)
                    }
                    _ => plan.objections.extend(users),
                }
                Ok(plan)
            }
            MoveStage::Rights(account, _) if live.is_forecast() => {
                let mut plan = Plan::default();
                plan.note(Tone::Plain, "Checked by access reviews", [format!("{account} may manage every object")]);
                Ok(plan)
            }
            MoveStage::Rights(account, objects) if lacking(live, account, objects)?.is_empty() => Ok(Plan::default()),
            MoveStage::Rights(account, objects) => {
                let mut plan = editing(self.reverted(live, index)?)?;
                plan.wait(live, MoveWait::Authorised { account: (*account).clone(), objects: objects.to_vec() });
                Ok(plan)
            }
            MoveStage::Transfer(transfer, phase) => transfer.plan(*phase, &context, &message),
            MoveStage::MoveFiles(file_move) => {
                let mut planner = StagePlanner::new(&context)?;
                let staying = file_move.make(live, &mut planner.checkouts)?;
                planner.plan.note(Tone::Warn, "The files stay where they are", staying);
                planner.finish(&message)
            }
            MoveStage::Proof if live.is_forecast() => Ok(Plan::default()),
            MoveStage::Proof => {
                // No stage has waited for these commits, as they change nothing that the cluster shows.
                let has_unseen_commits =
                    self.is_undo || self.phases.iter().any(|phase| matches!(phase, MovePhase::MoveFiles(_)));
                let proof = self.baseline.proof(live, if has_unseen_commits { &context.repos } else { &[] })?;
                // By now no member can tell Flux to skip an object again.
                let mut planner = StagePlanner::new(&context)?;
                planner.settle_in_git(&self.edits_in_force(index))?;
                let Plan { steps, sections, .. } = planner.finish(&message)?;
                Ok(Plan {
                    steps: [steps, proof.steps].concat(),
                    sections: [sections, proof.sections].concat(),
                    ..proof
                })
            }
        }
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
        JobOutline { stages, ..JobOutline::single(self.title.clone(), self.target.clone()) }
    }

    fn plan(&self, stage: usize, live: &LiveReader) -> Result<Plan> {
        let mut plan = match self.plan_stage(stage, live) {
            // A move that cannot finish does not start.
            Err(Error::Refused(why)) if live.is_forecast() => Plan { objections: vec![why], ..Plan::default() },
            planned => planned?,
        };
        if stage == 0 {
            plan.risk = Risk::High;
            let kept = Section::new(Tone::Good, "Kept, with the same UID", [self.baseline.summary().join(", ")]);
            plan.sections.splice(0..0, std::iter::once(kept).chain(self.impact.iter().cloned()));
        }
        Ok(plan)
    }

    fn undo(&self) -> Result<Self> {
        let undone = |title: &str| title.strip_prefix("Undo: ").map_or(format!("Undo: {title}"), String::from);
        let reverse = |phase: &MovePhase| match phase {
            MovePhase::Edit { title, edits } => Some(MovePhase::Edit {
                title: undone(title),
                edits: edits.iter().rev().map(ObjectEdit::inverse).collect(),
            }),
            MovePhase::Rights { .. } => None,
            MovePhase::Transfer(transfer) => Some(MovePhase::Transfer(transfer.reversed().into())),
            MovePhase::MoveFiles(it) => Some(MovePhase::MoveFiles(FileMove {
                objects: it.objects.clone(),
                from: it.to.clone(),
                to: it.from.clone(),
            })),
        };
        let phases = self.phases.iter().rev().filter_map(reverse).collect();
        Ok(Self { title: undone(&self.title), phases, impact: Vec::new(), is_undo: true, ..self.clone() })
    }
}

/// The accounts that the edits remove and that something has taken up since the move began, each with what uses it.
fn accounts_in_use(live: &LiveReader, edits: &[ObjectEdit]) -> Result<Vec<(ObjectRef, String)>> {
    let (removed, mut in_use) = (edits.iter().filter(|edit| edit.is_removal()).map(ObjectEdit::object), Vec::new());
    for account in removed.filter(|it| it.kind == "ServiceAccount") {
        for (group, kind) in RECONCILED {
            let all = live.list_raw(group, kind, &Scope::within(&account.key.namespace))?;
            for user in all.iter().filter(|it| it.json["spec"]["serviceAccountName"] == *account.key.name) {
                in_use
                    .push((account.clone(), format!("{} still runs as {account}; switch it first", user.reference())));
            }
        }
    }
    Ok(in_use)
}

/// Whether the edit is to a service account, or to a binding of it.
fn concerns(edit: &ObjectEdit, account: &ObjectRef) -> bool {
    let subjects = match edit {
        ObjectEdit::Presence { manifest, .. } => subjects_in(manifest),
        ObjectEdit::Change { edit: FieldEdit::Item { item, .. }, .. } => Vec::from_iter(from_value(item).ok()),
        ObjectEdit::Change { .. } => Vec::new(),
    };
    let (object, subject) = (edit.object(), Subject::service_account(&account.key.namespace, &account.key.name));
    object == *account || subjects.iter().any(|it| it.bound_in(&object.key.namespace) == subject)
}
