//! A move as it is journalled: its legs, worked out once from the state at its start. Undoing walks them backwards.

use std::path::PathBuf;
use std::time::Duration;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::access;
use super::amendment::{Amendment, managing};
use super::baseline::Baseline;
use super::files::{Checkouts, Place};
use super::stage::{Stage, writes};
use super::transfer::{Phase, Transfer};
use crate::areas::flux::{Kustomization, RECONCILED};
use crate::areas::tenancy::Namespace;
use crate::areas::tenancy::rbac::Subject;
use crate::engine::{Claims, Job, Live, Outline, Plan, Result, Section, Tone};
use crate::sources::{Kind, Lean, ObjectRef, Scope};
use crate::text::some_of;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Leg {
    Amend {
        title: String,
        amendments: Vec<Amendment>,
    },
    /// Waits until an account may manage these objects.
    Rights {
        account: Subject,
        objects: Vec<ObjectRef>,
    },
    Transfer(Box<Transfer>),
    Refile(Refiling),
}

/// Files that move between folders of one Kustomization, which changes nothing in the cluster.
#[derive(Clone, Serialize, Deserialize)]
pub struct Refiling {
    pub objects: Vec<ObjectRef>,
    pub from: PathBuf,
    pub to: PathBuf,
}

impl Refiling {
    /// Says why the files have to stay, if they do.
    pub fn make(&self, live: &Live, checkouts: &mut Checkouts) -> Result<Option<String>> {
        let anchor = live.find_all(self.objects.first())?.pop();
        let Some(parent) = anchor.map(|it| managing(live, &it)).transpose()?.flatten() else { return Ok(None) };
        let place = |folder: &PathBuf| Place { manifest: &parent.json, folder: folder.clone() };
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
pub struct Journey {
    pub title: String,
    pub target: ObjectRef,
    pub repos: Vec<PathBuf>,
    pub legs: Vec<Leg>,
    pub baseline: Baseline,
    /// Shown with the first stage, which approves the whole move.
    #[serde(skip)]
    pub impact: Vec<Section>,
    pub is_undo: bool,
    /// Beside the two Kustomizations of each transfer, which it always holds.
    #[serde(default)]
    pub claims: Claims,
}

enum Part<'a> {
    Amend(&'a [Amendment]),
    Rights(&'a Subject, &'a [ObjectRef]),
    Transfer(&'a Transfer, Phase),
    Refile(&'a Refiling),
    Proof,
}

/// The kinds on which moves leave their marks.
pub const MARKED: &[&Kind] = &[Namespace::KIND, Kustomization::KIND];

impl Journey {
    fn sides(&self) -> impl Iterator<Item = ObjectRef> {
        let transfers = self.legs.iter().filter_map(|leg| if let Leg::Transfer(it) = leg { Some(it) } else { None });
        transfers.flat_map(|transfer| [transfer.from.object(), transfer.to.object()])
    }

    fn parts(&self) -> Vec<(String, Part<'_>)> {
        let mut parts = Vec::new();
        for leg in &self.legs {
            match leg {
                Leg::Amend { amendments, .. } if amendments.is_empty() => {}
                Leg::Amend { title, amendments } => {
                    parts.push((title.clone(), Part::Amend(amendments)));
                    // Planned again, a removal that Git made but Flux did not prune becomes a deletion in the cluster.
                    if amendments.iter().any(|it| matches!(it, Amendment::Presence { present: false, .. })) {
                        parts.push(("Remove what Flux left behind".into(), Part::Amend(amendments)));
                    }
                }
                Leg::Rights { account, objects } => {
                    parts.push((format!("Check the rights of {account}"), Part::Rights(account, objects)))
                }
                Leg::Transfer(transfer) => parts
                    .extend(transfer.phases().into_iter().map(|it| (transfer.title(it), Part::Transfer(transfer, it)))),
                Leg::Refile(refiling) => {
                    parts.push((format!("Move the files to {}", refiling.to.display()), Part::Refile(refiling)))
                }
            }
        }
        parts.push(("Prove that nothing was recreated".into(), Part::Proof));
        // The whole move is approved before its first change, so a check alone cannot come first.
        let first_change = parts.iter().position(|(_, part)| !matches!(part, Part::Rights(..))).unwrap_or(0);
        parts[..=first_change].rotate_right(1);
        parts
    }
}

impl Job for Journey {
    const RIVALS: &'static [&'static Kind] = MARKED;

    fn claims(&self) -> Claims {
        let holds = self.claims.holds.iter().cloned().chain(self.sides()).unique().collect();
        Claims { holds, needs: self.claims.needs.clone() }
    }

    /// A handover's target is the giver, which may be removed.
    fn heir(&self) -> Option<ObjectRef> {
        self.sides().find(|side| *side != self.target).filter(|_| Kustomization::KIND.describes(&self.target))
    }

    fn outline(&self) -> Outline {
        let stages = self.parts().into_iter().map(|(title, _)| title).collect();
        Outline { stages, ..Outline::single(self.title.clone(), self.target.clone()) }
    }

    fn plan(&self, stage: usize, live: &Live) -> Result<Plan> {
        let parts = self.parts();
        let (title, part) = &parts[stage];
        let message = format!("{title}\n\nStage {} of {}: {}.\n", stage + 1, parts.len(), self.title);
        let mut plan = match part {
            Part::Amend(amendments) => {
                let mut stage = Stage::new(live, &self.repos, self.is_undo)?;
                stage.amend(amendments)?;
                stage.plan.objections.extend(accounts_in_use(live, amendments)?);
                stage.finish(&message)?
            }
            Part::Rights(account, objects) => rights(live, account, objects)?,
            Part::Transfer(transfer, phase) => transfer.plan(*phase, live, &self.repos, &message, self.is_undo)?,
            Part::Refile(refiling) => {
                let mut stage = Stage::new(live, &self.repos, self.is_undo)?;
                let staying = refiling.make(live, &mut stage.checkouts)?;
                stage.plan.note(Tone::Warn, "The files stay where they are", staying);
                stage.finish(&message)?
            }
            Part::Proof => {
                // No stage has waited for these commits, as they change nothing that the cluster shows.
                let has_unseen_commits = self.is_undo || self.legs.iter().any(|leg| matches!(leg, Leg::Refile(_)));
                self.baseline.proof(live, if has_unseen_commits { &self.repos } else { &[] })?
            }
        };
        if stage == 0 {
            // Every area judges the later stages now, so that a move that cannot finish does not start.
            let later = parts[1..]
                .iter()
                .filter_map(|(_, part)| if let Part::Amend(amendments) = part { Some(*amendments) } else { None });
            let later = later.flatten().collect_vec();
            Stage::new(live, &self.repos, self.is_undo)?.rehearse(&later)?;
            plan.foreseen.extend(writes(live, &later)?.into_iter().unique_by(|write| (write.target(), write.verb())));
            plan.grave = true;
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
        let reverse = |leg: &Leg| match leg {
            Leg::Amend { title, amendments } => Some(Leg::Amend {
                title: undone(title),
                amendments: amendments.iter().rev().map(Amendment::inverse).collect(),
            }),
            Leg::Rights { .. } => None,
            Leg::Transfer(transfer) => Some(Leg::Transfer(transfer.reversed().into())),
            Leg::Refile(it) => {
                Some(Leg::Refile(Refiling { objects: it.objects.clone(), from: it.to.clone(), to: it.from.clone() }))
            }
        };
        let legs = self.legs.iter().rev().filter_map(reverse).collect();
        Ok(Self { title: undone(&self.title), legs, impact: Vec::new(), is_undo: true, ..self.clone() })
    }
}

fn rights(live: &Live, account: &Subject, objects: &[ObjectRef]) -> Result<Plan> {
    let (until, account, objects) = (format!("{account} may manage every object"), account.clone(), objects.to_vec());
    let pending = move |live: &Live| {
        Ok(Some(access::lacking(live, &account, &objects)?)
            .filter(|it| !it.is_empty())
            .map(|it| format!("it may not {}", some_of(it))))
    };
    let mut plan = Plan::default();
    if pending(live)?.is_some() {
        plan.wait(until, Duration::from_secs(10), pending);
    }
    Ok(plan)
}

/// Whoever took up an account since the move began would fail once it is gone.
fn accounts_in_use(live: &Live, amendments: &[Amendment]) -> Result<Vec<String>> {
    let removed = amendments.iter().filter(|it| matches!(it, Amendment::Presence { present: false, .. }));
    let mut objections = Vec::new();
    for account in removed.map(Amendment::object).filter(|it| it.kind == "ServiceAccount") {
        for (group, kind) in RECONCILED {
            let all = live.list_whole(group, kind, &Scope::within(&account.key.namespace))?;
            let users = all.iter().filter(|it| it.json["spec"]["serviceAccountName"] == *account.key.name);
            objections.extend(users.map(|it| format!("{} still runs as {account}; switch it first", it.reference())));
        }
    }
    Ok(objections)
}
