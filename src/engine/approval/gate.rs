//! Whether a plan needs a second person, and whether it has one.

use itertools::Itertools;

use super::{ApprovalLedger, ApprovalMode, ApprovalRequest, RequestSpec, Ruling, permits, withdrawal};
use crate::engine::{
    Check, ErrorClass, Judged, LiveReader, OWN_GROUP, OperationRecord, Plan, Result, StageDocument, Verdict,
    VerdictKind,
};
use crate::refuse;
use crate::sources::{Access, Projection, Scope, Write};
use crate::text::{Str, without_url_credentials};

/// etcd stores 1.5 MiB at most.
const LARGEST_REQUEST: usize = 1 << 20;

enum Standing {
    Unasked,
    /// With the request's id.
    Asked(Str),
    Answered(Str, Ruling),
}

/// How a plan stands in each cluster that wants it approved.
#[derive(Default)]
pub struct Gate {
    clusters: Vec<(LiveReader, Standing)>,
    pub verdicts: Vec<Verdict>,
}

fn verdict(kind: VerdictKind, message: String) -> Verdict {
    Verdict::new(Check::APPROVAL, kind, message)
}

/// Requests are served only where approval has been switched on, so nobody needs a right to find that it never was.
fn mode(live: &LiveReader) -> Result<ApprovalMode> {
    Ok(if live.serves(ApprovalRequest::KIND)? { ApprovalLedger::read(live)?.mode } else { ApprovalMode::None })
}

/// Whether the approval that an operation began with still lets a later stage's break-glass through.
pub fn has_standing_approval(live: &LiveReader, record: &OperationRecord, stage: &StageDocument) -> Result<bool> {
    if !live.is_cluster() || mode(live)? == ApprovalMode::None {
        return Ok(true);
    }
    let (rulings, needed) = (ApprovalLedger::read(live)?.rulings, permits(std::slice::from_ref(stage), &live.id()?));
    let mut own = record.approved_in.iter().filter_map(|(_, id)| rulings.get(id));
    Ok(own.any(|it| it.approved && !it.has_expired() && needed.iter().all(|permit| it.permits.contains(permit))))
}

fn standing(live: &LiveReader, judged: &Judged) -> Result<Standing> {
    let (actor, digest) = (live.actor()?, judged.document.digest());
    let (user, needed) = (&actor.user.username, permits(&judged.document.stages, &live.id()?));
    // Under `--as`, the caller is the requester too.
    let is_by_another = |it: &Ruling| it.by != user && actor.caller.iter().all(|caller| it.by != caller.username);
    let counts =
        |it: &Ruling| !it.approved || is_by_another(it) && needed.iter().all(|permit| it.permits.contains(permit));
    let rulings = ApprovalLedger::read(live)?.rulings;
    let answers =
        rulings.iter().filter(|(_, it)| it.to == user && it.digest == digest && !it.has_expired() && counts(it));
    if let Some((id, ruling)) = answers.min_by_key(|(_, it)| it.approved) {
        return Ok(Standing::Answered(id.clone(), ruling.clone()));
    }
    let requests = live.list::<ApprovalRequest>(&Scope::default())?;
    let mut open = requests.iter().filter(|it| !rulings.contains_key(it.id()) && !it.has_lapsed());
    let own = open.find(|it| it.spec.requester == user && it.plan().is_ok_and(|plan| plan.digest() == digest));
    Ok(own.map_or(Standing::Unasked, |it| Standing::Asked(it.id().clone())))
}

impl Gate {
    pub fn of(home: &LiveReader, judged: &Judged) -> Result<Self> {
        let needed_from = match () {
            () if judged.covered || judged.plan.needs_no_approval || !judged.plans().any(Plan::changes_anything) => {
                None
            }
            () if judged.waived().is_some() => Some(ApprovalMode::BreakGlass),
            () => judged.plans().any(Plan::is_destructive).then_some(ApprovalMode::Destructive),
        };
        let (mut gate, Some(needed_from)) = (Self::default(), needed_from) else { return Ok(Self::default()) };
        let changed = judged.plans().flat_map(|plan| plan.sources(home.name())).collect_vec();
        for (live, is_changed) in home.clusters_concerned(&changed)? {
            // One cluster's answer is enough for a change to another backend.
            if !is_changed && !gate.clusters.is_empty() {
                continue;
            }
            let place = if live.name() == home.name() { String::new() } else { format!("{}: ", live.name()) };
            match mode(&live).and_then(|mode| (mode >= needed_from).then(|| standing(&live, judged)).transpose()) {
                Ok(None) => {}
                Ok(Some(standing)) => {
                    let (kind, message) = standing.verdict(&live)?;
                    gate.verdicts.push(verdict(kind, format!("{place}{message}")));
                    gate.clusters.push((live, standing));
                }
                Err(error) => {
                    let is_bystander = !is_changed && error.class() == ErrorClass::Incomplete;
                    let kind = if is_bystander { VerdictKind::Untested } else { VerdictKind::Unknown };
                    gate.verdicts.push(verdict(kind, format!("{place}cannot tell whether this needs one: {error}")));
                }
            }
        }
        Ok(gate)
    }

    pub fn is_open(&self) -> bool {
        self.clusters.iter().all(|(_, standing)| matches!(standing, Standing::Answered(_, it) if it.approved))
    }

    /// The id under which this same plan was put forward before.
    pub fn request_id(&self) -> Option<&Str> {
        self.clusters.iter().find_map(|(_, standing)| match standing {
            Standing::Asked(id) | Standing::Answered(id, _) => Some(id),
            Standing::Unasked => None,
        })
    }

    /// Each approval, with its cluster's id and its request's.
    pub fn approvals(&self) -> Result<Vec<(Str, Str, &Ruling)>> {
        let answered = self.clusters.iter().filter_map(|(live, standing)| match standing {
            Standing::Answered(id, ruling) => Some(live.id().map(|cluster| (cluster, id.clone(), ruling))),
            _ => None,
        });
        answered.collect()
    }

    /// The writes that file the request wherever it is not yet, in place of an earlier one of this operation.
    pub fn filing(&self, record: &OperationRecord, judged: &Judged, reason: &str) -> Result<Vec<Write>> {
        let sections = judged.plans().flat_map(|plan| &plan.sections);
        let notes = sections.flat_map(|it| it.lines.iter().map(|line| format!("{}: {line}", it.heading)));
        let waived = judged.verdicts.iter().filter(|it| it.kind == VerdictKind::Waived).map(|it| it.message.clone());
        let losses = judged.plans().flat_map(|plan| &plan.losses).filter(|loss| !loss.note.is_empty());
        let notes = waived.chain(notes).chain(losses.map(|loss| format!("{}: {}", loss.object, loss.note)));
        let public = |text: &str| without_url_credentials(text).into_owned();
        let request = RequestSpec {
            requester: Str::default(),
            title: record.title.clone(),
            command: public(&record.command),
            reason: public(reason),
            name: judged.name.clone(),
            plan: serde_json::json!(judged.document).to_string(),
            notes: notes.unique().take(200).map(|note| public(&note)).collect(),
        };
        if request.plan.len() > LARGEST_REQUEST {
            refuse!("this plan is too large to be stored for approval; split it");
        }
        let mut writes = Vec::new();
        for (live, _) in self.clusters.iter().filter(|(_, standing)| matches!(standing, Standing::Unasked)) {
            let request = RequestSpec { requester: live.actor()?.user.username.as_str().into(), ..request.clone() };
            writes.extend(withdrawal(live, &record.id)?);
            writes.push(live.creation(ApprovalRequest::manifest(&record.id, &request))?);
        }
        Ok(writes)
    }
}

impl Standing {
    fn verdict(&self, live: &LiveReader) -> Result<(VerdictKind, String)> {
        let asking = Access::to("create", OWN_GROUP, ApprovalRequest::KIND.plural);
        Ok(match self {
            Self::Unasked if !live.allows(None, &asking)? => {
                (VerdictKind::Refused, format!("this needs a second person, and you may not {asking}"))
            }
            Self::Unasked => {
                (VerdictKind::Warned, "this needs a second person: confirming only asks for approval".into())
            }
            Self::Asked(_) => (VerdictKind::Warned, "you have asked for approval, and nobody has answered yet".into()),
            Self::Answered(_, it) if it.approved => {
                (VerdictKind::Passed, format!("{} approved this plan, until {:.0}", it.by, it.expires))
            }
            Self::Answered(_, it) => {
                let why = if it.reason.is_empty() { String::new() } else { format!(" ({})", it.reason) };
                (
                    VerdictKind::Refused,
                    format!("{} rejected this plan{why}; you can ask again after {:.0}", it.by, it.expires),
                )
            }
        })
    }
}
