//! A move as it is journalled: its legs, worked out once from the state at its start. Undoing walks them backwards.

use std::path::PathBuf;
use std::time::Duration;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::access;
use super::baseline::Baseline;
use super::files::{Checkouts, Location};
use super::object_edit::{ObjectEdit, managing};
use super::stage::{StagePlanner, writes};
use super::transfer::{Transfer, TransferStage};
use crate::areas::flux::{Kustomization, RECONCILED};
use crate::areas::tenancy::Namespace;
use crate::areas::tenancy::rbac::Subject;
use crate::engine::{Claims, Job, JobOutline, LiveReader, Plan, Result, Section, Tone};
use crate::sources::{Kind, ObjectRef, Projection, Scope};
use crate::text::truncated_list;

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
    pub fn make(&self, live: &LiveReader, checkouts: &mut Checkouts) -> Result<Option<String>> {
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
    /// Shown with the first stage, which approves the whole move.
    #[serde(skip)]
    pub impact: Vec<Section>,
    pub is_undo: bool,
    /// Beside the two Kustomizations of each transfer, which it always holds.
    #[serde(default)]
    pub claims: Claims,
}

enum MoveStage<'a> {
    Edit(&'a [ObjectEdit]),
    Rights(&'a Subject, &'a [ObjectRef]),
    Transfer(&'a Transfer, TransferStage),
    MoveFiles(&'a FileMove),
    Proof,
}

/// The kinds on which moves leave their marks.
pub const MARKED: &[&Kind] = &[Namespace::KIND, Kustomization::KIND];

impl MoveJob {
    fn sides(&self) -> impl Iterator<Item = ObjectRef> {
        let transfers =
            self.phases.iter().filter_map(|phase| if let MovePhase::Transfer(it) = phase { Some(it) } else { None });
        transfers.flat_map(|transfer| [transfer.from.object(), transfer.to.object()])
    }

    fn parts(&self) -> Vec<(String, MoveStage<'_>)> {
        let mut parts = Vec::new();
        for phase in &self.phases {
            match phase {
                MovePhase::Edit { edits, .. } if edits.is_empty() => {}
                MovePhase::Edit { title, edits } => {
                    parts.push((title.clone(), MoveStage::Edit(edits)));
                    // Planned again, a removal that Git made but Flux did not prune becomes a deletion in the cluster.
                    if edits.iter().any(|it| matches!(it, ObjectEdit::Presence { present: false, .. })) {
                        parts.push(("Remove what Flux left behind".into(), MoveStage::Edit(edits)));
                    }
                }
                MovePhase::Rights { account, objects } => {
                    parts.push((format!("Check the rights of {account}"), MoveStage::Rights(account, objects)))
                }
                MovePhase::Transfer(transfer) => parts.extend(
                    transfer.phases().into_iter().map(|it| (transfer.title(it), MoveStage::Transfer(transfer, it))),
                ),
                MovePhase::MoveFiles(file_move) => parts
                    .push((format!("Move the files to {}", file_move.to.display()), MoveStage::MoveFiles(file_move))),
            }
        }
        parts.push(("Prove that nothing was recreated".into(), MoveStage::Proof));
        // The whole move is approved before its first change, so a check alone cannot come first.
        let first_change = parts.iter().position(|(_, part)| !matches!(part, MoveStage::Rights(..))).unwrap_or(0);
        parts[..=first_change].rotate_right(1);
        parts
    }
}

impl Job for MoveJob {
    const RIVALS: &'static [&'static Kind] = MARKED;

    fn claims(&self) -> Claims {
        let holds = self.claims.holds.iter().cloned().chain(self.sides()).unique().collect();
        Claims { holds, needs: self.claims.needs.clone() }
    }

    /// A handover's target is the old owner, which may be removed.
    fn heir(&self) -> Option<ObjectRef> {
        self.sides().find(|side| *side != self.target).filter(|_| Kustomization::KIND.describes(&self.target))
    }

    fn outline(&self) -> JobOutline {
        let stages = self.parts().into_iter().map(|(title, _)| title).collect();
        JobOutline { stages, ..JobOutline::single(self.title.clone(), self.target.clone()) }
    }

    fn plan(&self, stage: usize, live: &LiveReader) -> Result<Plan> {
        let parts = self.parts();
        let (title, part) = &parts[stage];
        let message = format!("{title}\n\nStage {} of {}: {}.\n", stage + 1, parts.len(), self.title);
        let mut plan = match part {
            MoveStage::Edit(edits) => {
                let mut stage = StagePlanner::new(live, &self.repos, self.is_undo)?;
                stage.apply_edits(edits)?;
                stage.plan.objections.extend(accounts_in_use(live, edits)?);
                stage.finish(&message)?
            }
            MoveStage::Rights(account, objects) => rights(live, account, objects)?,
            MoveStage::Transfer(transfer, phase) => transfer.plan(*phase, live, &self.repos, &message, self.is_undo)?,
            MoveStage::MoveFiles(file_move) => {
                let mut stage = StagePlanner::new(live, &self.repos, self.is_undo)?;
                let staying = file_move.make(live, &mut stage.checkouts)?;
                stage.plan.note(Tone::Warn, "The files stay where they are", staying);
                stage.finish(&message)?
            }
            MoveStage::Proof => {
                // No stage has waited for these commits, as they change nothing that the cluster shows.
                let has_unseen_commits =
                    self.is_undo || self.phases.iter().any(|phase| matches!(phase, MovePhase::MoveFiles(_)));
                self.baseline.proof(live, if has_unseen_commits { &self.repos } else { &[] })?
            }
        };
        if stage == 0 {
            // Every area judges the later stages now, so that a move that cannot finish does not start.
            let later = parts[1..]
                .iter()
                .filter_map(|(_, part)| if let MoveStage::Edit(edits) = part { Some(*edits) } else { None });
            let later = later.flatten().collect_vec();
            StagePlanner::new(live, &self.repos, self.is_undo)?.check_in_advance(&later)?;
            plan.predicted.extend(writes(live, &later)?.into_iter().unique_by(|write| (write.target(), write.verb())));
            plan.needs_typed_name = true;
            let kept = Section::new(Tone::Good, "Kept, with the same UID", [self.baseline.summary().join(", ")]);
            let stages = Section::new(
                Tone::Plain,
                "Stages",
                parts.iter().enumerate().map(|(n, (title, _))| format!("{}. {title}", n + 1)),
            );
            plan.sections.splice(0..0, std::iter::once(kept).chain(self.impact.iter().cloned()).chain([stages]));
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

fn rights(live: &LiveReader, account: &Subject, objects: &[ObjectRef]) -> Result<Plan> {
    let (until, account, objects) = (format!("{account} may manage every object"), account.clone(), objects.to_vec());
    let pending = move |live: &LiveReader| {
        Ok(Some(access::lacking(live, &account, &objects)?)
            .filter(|it| !it.is_empty())
            .map(|it| format!("it may not {}", truncated_list(it))))
    };
    let mut plan = Plan::default();
    if pending(live)?.is_some() {
        plan.wait(until, Duration::from_secs(10), pending);
    }
    Ok(plan)
}

/// Whoever took up an account since the move began would fail once it is gone.
fn accounts_in_use(live: &LiveReader, edits: &[ObjectEdit]) -> Result<Vec<String>> {
    let removed = edits.iter().filter(|it| matches!(it, ObjectEdit::Presence { present: false, .. }));
    let mut objections = Vec::new();
    for account in removed.map(ObjectEdit::object).filter(|it| it.kind == "ServiceAccount") {
        for (group, kind) in RECONCILED {
            let all = live.list_raw(group, kind, &Scope::within(&account.key.namespace))?;
            let users = all.iter().filter(|it| it.json["spec"]["serviceAccountName"] == *account.key.name);
            objections.extend(users.map(|it| format!("{} still runs as {account}; switch it first", it.reference())));
        }
    }
    Ok(objections)
}
