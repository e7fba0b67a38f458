//! `ops approve` and `ops reject`. What is shown comes from the same document as the digest and the permits, so a
//! request cannot say one thing and allow another.

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::engine::approval::{ApprovalLedger, ApprovalRequest, Ruling, permits};
use crate::engine::{
    Content, Form, Job, JobOutline, LiveReader, Operation, Plan, PlanDocument, Result, Row, StepDocument, Tone, to_yaml,
};
use crate::settings::Period;
use crate::sources::{BadInput, Key, Object, Projection, Scope, Write};
use crate::text::{Str, age, count};
use crate::{misuse, not_found, refuse};

const AN_HOUR: SignedDuration = SignedDuration::from_hours(1);

/// Approve a colleague's plan, so that they can run it once
#[derive(clap::Args)]
pub struct Approve {
    /// The request's id, or the start of it
    id: String,
    /// How long they have to run it, up to 24h
    #[arg(long, value_name = "DURATION", default_value = "1h")]
    valid_for: Period,
}

/// Reject a colleague's plan, or withdraw your own request
#[derive(clap::Args)]
pub struct Reject {
    /// The request's id, or the start of it
    id: String,
}

#[derive(Serialize, Deserialize)]
pub struct RequestAnswer {
    id: Str,
    /// A request that is filed again may have the same id.
    uid: Str,
    title: String,
    name: String,
    ruling: Ruling,
}

fn offer(rows: &[&Row]) -> Option<Form> {
    let row = rows.iter().exactly_one().ok().filter(|row| ApprovalRequest::KIND.describes(&row.object))?;
    Some(Form::default().with("id", &row.object.key.name))
}

impl Operation for Approve {
    const NAME: &'static str = "ops approve";
    const EXAMPLE: &'static str = "tenure ops approve 7c1e --dry-run";
    type Job = RequestAnswer;

    fn offer(rows: &[&Row]) -> Option<Form> {
        offer(rows)
    }

    fn begin(self, live: &LiveReader) -> Result<RequestAnswer> {
        if self.valid_for.0 > 24 * AN_HOUR {
            misuse!("an approval is valid for 24h at most");
        }
        RequestAnswer::to(live, &self.id, true, self.valid_for.0)
    }
}

impl Operation for Reject {
    const NAME: &'static str = "ops reject";
    const EXAMPLE: &'static str = "tenure ops reject 7c1e --reason 'restart the agent first' --yes";
    type Job = RequestAnswer;

    fn offer(rows: &[&Row]) -> Option<Form> {
        offer(rows)
    }

    fn begin(self, live: &LiveReader) -> Result<RequestAnswer> {
        RequestAnswer::to(live, &self.id, false, AN_HOUR)
    }
}

fn plan_of(request: &ApprovalRequest) -> Result<PlanDocument> {
    Ok(request.plan().map_err(|cause| BadInput::new(request.reference(), cause))?)
}

impl RequestAnswer {
    fn to(live: &LiveReader, id: &str, approved: bool, valid_for: SignedDuration) -> Result<Self> {
        let requests = live.list::<ApprovalRequest>(&Scope::default())?;
        let request = match requests.iter().filter(|it| !id.is_empty() && it.id().starts_with(id)).at_most_one() {
            Ok(Some(request)) => request,
            Ok(None) => {
                not_found!("no request for approval in {} has the id {id}; `tenure ops list` shows them", live.name())
            }
            Err(several) => misuse!("say which: {}", several.map(|it| it.id()).join(", ")),
        };
        let (actor, to, plan) = (live.actor()?, request.spec.requester.clone(), plan_of(request)?);
        if approved && actor.caller.is_some() {
            refuse!("an approval is given in your own name, without --as");
        }
        let ruling = Ruling {
            approved,
            by: actor.user.username.as_str().into(),
            to,
            digest: plan.digest(),
            permits: if approved { permits(&plan.stages, &live.id()?) } else { Vec::new() },
            expires: Timestamp::from_second((Timestamp::now() + valid_for).as_second()).unwrap_or_default(),
            reason: String::new(),
        };
        if approved && ruling.by == ruling.to {
            refuse!("this is your own request, and nobody approves their own plan");
        }
        let title = format!("{}'s {} of {}", ruling.to, plan.operation, plan.target);
        Ok(Self {
            id: request.id().clone(),
            uid: request.metadata.uid.clone(),
            title,
            name: request.spec.name.clone(),
            ruling,
        })
    }
}

impl Job for RequestAnswer {
    fn outline(&self) -> JobOutline {
        let title = format!("{} {}", if self.ruling.approved { "Approve" } else { "Reject" }, self.title);
        JobOutline {
            name: self.name.clone(),
            ..JobOutline::single(title, ApprovalRequest::KIND.named(Key::global(&self.id)))
        }
    }

    fn take_reason(&mut self, reason: &str) -> Result<()> {
        self.ruling.reason = reason.into();
        Ok(())
    }

    fn plan(&self, _: usize, live: &LiveReader) -> Result<Plan> {
        let Some(request) =
            live.get::<ApprovalRequest>(&Key::global(&self.id))?.filter(|it| it.metadata.uid == self.uid)
        else {
            refuse!("the request has been used, withdrawn or replaced")
        };
        let mut plan = Plan::default();
        show(&mut plan, &request, &live.id()?)?;
        match ApprovalLedger::read(live)?.rulings.get(&self.id) {
            Some(given) if given.has_expired() => refuse!("its answer has expired; {} has to ask again", given.to),
            Some(given) if given.approved == self.ruling.approved => {
                plan.note(Tone::Plain, "It has that answer already", [format!("From {}.", given.by)]);
            }
            Some(given) if !given.approved => refuse!("{} has rejected it", given.by),
            None if request.has_lapsed() => {
                refuse!("the request is more than a day old; {} has to ask again", self.ruling.to)
            }
            _ => plan.write(Write::patch(
                live.require(&ApprovalLedger::reference())?,
                ApprovalLedger::patch(&self.id, Some(&self.ruling)),
            )),
        }
        Ok(plan)
    }
}

fn show(review: &mut Plan, request: &ApprovalRequest, cluster: &str) -> Result<()> {
    let (plan, spec) = (plan_of(request)?, &request.spec);
    let asked =
        request.metadata.creation_timestamp.map(|it| age(Timestamp::now().duration_since(it))).unwrap_or_default();
    let reason = if spec.reason.is_empty() { "none given" } else { &spec.reason };
    review.note(
        Tone::Plain,
        format!("{} asked {asked} ago", spec.requester),
        [&spec.command, &format!("Reason: {reason}")],
    );
    review.note(Tone::Bad, "It BREAKS GLASS for", plan.stages.iter().flat_map(|stage| &stage.waives).unique());
    let losses = plan.stages.iter().flat_map(|stage| &stage.losses).map(|loss| &loss.object).collect_vec();
    review.note(Tone::Bad, format!("It would DELETE {}", count(losses.len(), "object")), losses);
    for stage in &plan.stages {
        let steps = stage.steps.iter().chain(&stage.predicted).flat_map(|step| describe(step, cluster));
        let unknown = stage.unknown.iter().map(|why| format!("Not known yet, and not approved with this: {why}"));
        let heading = if plan.stages.len() > 1 {
            format!("Its stage {}: {}", stage.number, stage.title)
        } else {
            "Its steps".into()
        };
        review.note(Tone::Plain, heading, steps.chain(unknown));
    }
    review.note(Tone::Plain, "The requester's review also said", &spec.notes);
    review.note(Tone::Muted, "The plan's digest", [plan.digest()]);
    Ok(())
}

fn describe(step: &StepDocument, cluster: &str) -> Vec<String> {
    let place = if step.backend.id == cluster {
        String::new()
    } else {
        format!(" in {} {}", step.backend.kind, step.backend.id)
    };
    let content = match &step.content {
        Content::Fields(fields) => to_yaml(fields).lines().map(String::from).collect(),
        Content::Lines(lines) => lines.clone(),
        Content::None | Content::Removal | Content::Condition(_) => Vec::new(),
    };
    [format!("{} {}{place}", step.verb, step.target)]
        .into_iter()
        .chain(content.iter().map(|line| format!("    {line}")))
        .collect()
}
