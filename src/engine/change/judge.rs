//! Judging a plan: every area's rules, access reviews, and the server's own dry run.

use std::time::SystemTime;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Cascade, LiveReader, Plan, Step, Venue};
use crate::engine::{Admission, CelInput, Decision, Error, REASON_EXTRA, Result, Rule, Tone, waiver_group};
use crate::refuse;
use crate::sources::{Access, Attribution, Identity, Key, ObjectRef, Scope, Write};
use crate::text::{Str, count, sanitize, truncated_list};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum VerdictKind {
    Passed,
    Refused,
    /// Data that the check reads could not be had. That refuses the plan, and no waiver helps.
    Unknown,
    Waived,
    Untested,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Verdict {
    /// A rule's id, or `rules`, `readiness`, `access` or `dry-run`.
    pub check: Str,
    pub ruling: VerdictKind,
    pub message: String,
}

impl Verdict {
    fn new(check: &str, ruling: VerdictKind, message: impl AsRef<str>) -> Self {
        Self { check: check.into(), ruling, message: sanitize(message.as_ref()).into_owned() }
    }

    pub fn blocks(&self) -> bool {
        matches!(self.ruling, VerdictKind::Refused | VerdictKind::Unknown)
    }
}

/// What the user adds to a request for a change.
#[derive(Clone, Debug, Default)]
pub struct RunOptions {
    pub reason: String,
    /// The one rule to waive.
    pub waiver: Option<String>,
    /// Only show and judge; record nothing.
    pub dry_run: bool,
}

pub struct Judged {
    pub plan: Plan,
    pub verdicts: Vec<Verdict>,
    pub user: Identity,
    /// An earlier stage's approval covers it.
    pub(super) covered: bool,
    pub(super) stage: usize,
    pub(super) name: String,
    pub(super) cluster_id: String,
    /// Wall-clock time, because a laptop's monotonic clock stops while it sleeps.
    pub(super) shown: SystemTime,
}

pub enum Consent {
    /// A plain yes.
    Given,
    /// The target's name was typed.
    Named(String),
}

/// A plan that passed judging and was approved. Nothing else can be executed.
pub struct Confirmed(pub(super) Judged);

impl Judged {
    pub fn is_refused(&self) -> bool {
        self.verdicts.iter().any(Verdict::blocks)
    }

    pub fn objections(&self) -> String {
        truncated_list(self.verdicts.iter().filter(|it| it.blocks()).map(|it| format!("{}: {}", it.check, it.message)))
    }

    /// The rule that break-glass waives in this plan.
    pub fn waived(&self) -> Option<&str> {
        self.verdicts.iter().find(|verdict| verdict.ruling == VerdictKind::Waived).map(|verdict| verdict.check.as_str())
    }

    /// The rule whose waiver would let the plan through, if there is one.
    pub fn waivable<'a>(&self, rules: impl IntoIterator<Item = &'a Rule>) -> Option<&'a Rule> {
        let blocking = self.verdicts.iter().filter(|verdict| verdict.blocks());
        let (check, ruling) = blocking.map(|verdict| (&verdict.check, verdict.ruling)).all_equal_value().ok()?;
        rules
            .into_iter()
            .find(|rule| rule.id == check && rule.waivable && ruling == VerdictKind::Refused && self.waived().is_none())
    }

    pub fn needs_consent(&self) -> bool {
        self.name_to_type().is_some() || (self.plan.changes_anything() && !self.covered)
    }

    /// The name that must be typed, for a destructive or break-glass plan.
    pub fn name_to_type(&self) -> Option<&str> {
        (self.plan.is_destructive() || self.waived().is_some()).then_some(&self.name)
    }

    /// Why this consent is not enough.
    pub fn lacks(&self, consent: Option<&Consent>, reason: &str) -> Option<String> {
        let name = &self.name;
        match consent {
            _ if self.is_refused() => Some(self.objections()),
            _ if self.waived().is_some() && reason.trim().is_empty() => Some("break-glass needs a reason".into()),
            Some(Consent::Named(typed)) if typed != name => {
                Some(format!("\"{typed}\" is not the target's name, {name}"))
            }
            Some(Consent::Named(_)) => None,
            _ if self.name_to_type().is_some() => Some(format!("this plan needs its target's name: --confirm {name}")),
            None if self.needs_consent() => Some("this plan needs --yes".into()),
            _ => None,
        }
    }

    /// Who the writes are sent as: under a waiver, the caller with its group and the reason added.
    pub(super) fn acting_as(&self, reason: &str) -> Option<Identity> {
        Some(with_waiver(&self.user, self.waived()?, reason))
    }
}

pub fn with_waiver(user: &Identity, rule: &str, reason: &str) -> Identity {
    // Impersonation drops the caller's groups, and the server adds `system:authenticated` by itself.
    let own = user.groups.iter().filter(|group| *group != "system:authenticated").cloned();
    let groups = own.chain([waiver_group(rule)]).collect();
    let extra = [(REASON_EXTRA.to_owned(), vec![sanitize(reason.trim()).into_owned()])].into();
    Identity { username: user.username.clone(), groups, extra }
}

pub(super) fn judge(
    live: &LiveReader,
    mut plan: Plan,
    options: &RunOptions,
    stage: usize,
    name: String,
) -> Result<Judged> {
    let registry = live.registry();
    if let Some(waiver) = &options.waiver
        && !registry.rule(waiver)?.waivable
    {
        refuse!("{waiver} can never be waived");
    }
    let user = Identity::clone(&*live.identity()?);

    let cascade = Cascade::of_writes(live, plan.effects())?;
    plan.losses = cascade.losses.iter().cloned().chain(plan.apic_losses()).collect();
    plan.unseen = cascade.unseen.clone();
    plan.note(Tone::Warn, "Left behind, as far as its removal waits on this finalizer", &cascade.abandoned);
    plan.note(
        Tone::Warn,
        "Could not be looked at, and may lose more",
        cascade.unseen.first().map(|_| cascade.unseen.join(", ")),
    );
    for area in registry.areas.iter().filter(|_| live.venue() == Venue::Cluster) {
        let sections = (area.impact)(live, &plan)?;
        plan.sections.extend(sections);
    }

    let rules = registry.rules().filter(|rule| rule.venue == live.venue());
    let mut verdicts = rules.flat_map(|rule| rule_verdicts(live, rule, &plan, &user)).unique().collect_vec();
    for verdict in &mut verdicts {
        if verdict.ruling == VerdictKind::Refused && options.waiver.as_deref() == Some(&verdict.check) {
            verdict.ruling = VerdictKind::Waived;
        }
    }
    verdicts.extend(plan.objections.iter().map(|objection| Verdict::new("readiness", VerdictKind::Refused, objection)));
    if verdicts.is_empty() && plan.changes_anything() {
        verdicts.push(Verdict::new("rules", VerdictKind::Passed, "no rule of any area objects"));
    }
    let mut judged = Judged {
        plan,
        verdicts,
        user,
        covered: false,
        stage,
        name,
        cluster_id: live.cluster_id()?,
        shown: SystemTime::now(),
    };
    if live.venue() == Venue::Apic && judged.plan.changes_anything() {
        judged.verdicts.push(Verdict::new("dry-run", VerdictKind::Untested, "an APIC offers none"));
    }
    if judged.plan.writes().next().is_some() {
        let access = access_verdicts(live, &judged)?;
        judged.verdicts.extend(access);
        if !judged.is_refused() {
            let reason = if options.reason.trim().is_empty() { "dry run" } else { &options.reason };
            let dry_run = dry_run_verdicts(live, &judged.plan, judged.acting_as(reason), options.dry_run)?;
            judged.verdicts.extend(dry_run);
        }
    }
    Ok(judged)
}

/// What a rule's policies make of one write by `user`.
pub fn decisions(
    live: &LiveReader,
    rule: &Rule,
    write: &Write,
    user: &Identity,
    reviewed: Option<&Identity>,
) -> Vec<Decision> {
    let request = Admission::of(write, user);
    let covering = rule.policies.iter().filter(|policy| policy.covers(&request));
    let decide = |policy: &crate::engine::Policy| {
        // Unreadable, it is null, and a policy that needs it cannot be judged.
        let home = live.find(&ObjectRef::new("", "Namespace", Key::global(&request.key.namespace))).ok().flatten();
        let shared = CelInput::new(&request, Some(live.authorizer(reviewed.cloned())))
            .in_namespace(home.as_ref().map(|it| &it.json));
        let input = shared.with_objects(write.after().as_ref(), write.before());
        policy.decide(&input, &request.key.namespace, |key| {
            let Some(kind) = policy.param_kind() else { return Ok(Vec::new()) };
            let found = match key {
                Some(key) => live.find(&kind.named(key.clone())).map(Vec::from_iter),
                None => live.list_raw(kind.group, kind.name, &Scope::default()),
            };
            Ok(found.map_err(|error| error.to_string())?.into_iter().map(|raw_object| raw_object.json).collect())
        })
    };
    covering.map(decide).collect()
}

fn rule_verdicts(live: &LiveReader, rule: &Rule, plan: &Plan, user: &Identity) -> Vec<Verdict> {
    let verdict = |ruling, message: String| Verdict::new(rule.id, ruling, message);
    let mut verdicts = match rule.guard.map(|guard| guard(live, plan)) {
        Some(Ok(objections)) => objections.into_iter().map(|message| verdict(VerdictKind::Refused, message)).collect(),
        Some(Err(error)) => vec![verdict(VerdictKind::Unknown, format!("cannot be judged: {error}"))],
        None => Vec::new(),
    };
    let of_guard = verdicts.len();
    for write in plan.effects() {
        let target = write.target();
        // A guard that names the object has put the refusal better than a policy can.
        let is_said = verdicts[..of_guard].iter().any(|it| it.message.starts_with(&format!("{target}: ")));
        verdicts.extend(decisions(live, rule, write, user, None).into_iter().filter_map(|decision| match decision {
            Decision::Allow => None,
            Decision::Deny(..) if is_said => None,
            Decision::Deny(_, message) => Some(verdict(VerdictKind::Refused, format!("{target}: {message}"))),
            Decision::Unknown(cause) => {
                Some(verdict(VerdictKind::Unknown, format!("{target} cannot be judged: {cause}")))
            }
        }));
    }
    verdicts
}

fn access_verdicts(live: &LiveReader, judged: &Judged) -> Result<Vec<Verdict>> {
    let user = &judged.user.username;
    // Rights that earlier steps grant cannot be reviewed yet.
    let reviewable = judged.plan.steps.iter().filter(|step| matches!(step, Step::Write(_)));
    let mut needed = reviewable.filter_map(Step::write).map(Write::access).unique().collect_vec();
    needed.extend(judged.waived().map(|rule| Access::to("impersonate", "", "groups").on("", &waiver_group(rule))));
    let mut verdicts = Vec::new();
    for access in needed {
        if !live.allows(None, &access)? {
            verdicts.push(Verdict::new("access", VerdictKind::Refused, format!("{user} may not {access}")));
        }
    }
    if verdicts.is_empty() {
        verdicts.push(Verdict::new("access", VerdictKind::Passed, format!("{user} has the rights")));
    }
    Ok(verdicts)
}

fn dry_run_verdicts(
    live: &LiveReader,
    plan: &Plan,
    acting_as: Option<Identity>,
    dry_run: bool,
) -> Result<Vec<Verdict>> {
    let attribution = Attribution { acting_as, ..Attribution::default() };
    let tried = plan.steps.iter().filter(|step| matches!(step, Step::Write(_))).filter_map(Step::write).collect_vec();
    let replies = live.in_parallel(tried.iter().map(|write| live.cluster().dry_run(write, &attribution)));
    let mut verdicts = Vec::new();
    for (write, error) in tried.iter().zip(replies).filter_map(|(write, reply)| Some((write, reply.err()?))) {
        if error.code().is_none() {
            return Err(Error::from(error));
        }
        verdicts.push(match write.subresource {
            "" => {
                Verdict::new("dry-run", VerdictKind::Refused, format!("{} {}: {error}", write.verb(), write.target()))
            }
            subresource if error.is_not_found() => {
                let message = format!(
                    "this server does not serve {}/{subresource}, so this plan cannot be run here",
                    write.object.resource.plural
                );
                Verdict::new("dry-run", if dry_run { VerdictKind::Untested } else { VerdictKind::Refused }, message)
            }
            subresource => {
                Verdict::new("dry-run", VerdictKind::Refused, format!("{subresource} of {}: {error}", write.target()))
            }
        });
    }
    verdicts.dedup();
    if verdicts.is_empty() && !tried.is_empty() {
        verdicts.push(Verdict::new(
            "dry-run",
            VerdictKind::Passed,
            format!("the server accepts {}", count(tried.len(), "write")),
        ));
    }
    let untried = plan.writes().count() - tried.len();
    if untried > 0 {
        let message = format!("{} can be tried only after the steps before", count(untried, "write"));
        verdicts.push(Verdict::new("dry-run", VerdictKind::Untested, message));
    }
    Ok(verdicts)
}
