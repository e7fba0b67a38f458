//! Judging a plan: every area's rules, access reviews, and the server's own dry run.

use itertools::Itertools;

use super::{Check, RunOptions, Verdict, VerdictKind};
use crate::engine::approval::SECOND_PERSON;
use crate::engine::audit::history_verdict;
use crate::engine::house::verdicts_on;
use crate::engine::{
    Admission, Cascade, CelInput, ClusterWrite, Decision, Error, LiveReader, Loss, Objection, Plan, Result, Rule,
    Section, Step, Tone, unknown_losses, waiver_group, waiving,
};
use crate::sources::{Access, Attribution, Identity, Key, ObjectRef, Scope, Write};
use crate::text::count;

/// How far deletions are followed.
#[derive(Clone, Copy, PartialEq)]
pub enum Cascades {
    Followed,
    /// For the controller, which deletes managed objects only and may not list much else.
    NotFollowed,
}

/// Fills in the plan's losses, and gives the rules' verdicts and what the plan means for each area. Each source's part
/// is judged by the rules of that kind of backend, on reads from that source.
pub fn judge_by_rules(
    home: &LiveReader,
    plan: &mut Plan,
    waiver: Option<&str>,
    cascades: Cascades,
) -> Result<(Vec<Verdict>, Vec<Section>)> {
    let (mut verdicts, mut impact) = (Vec::new(), Vec::new());
    for source in plan.sources(home.name()) {
        let (live, mut part) = (home.in_source(&source)?, plan.within(&source, home.name()));
        let predicted = part.predicted.iter().filter_map(Loss::of_write);
        part.losses = part.steps.iter().flat_map(Step::losses).chain(predicted).collect();
        if cascades == Cascades::Followed && live.is_cluster() {
            impact.extend(follow_cascades(&live, &mut part)?);
        }
        let rules = live.registry().rules().filter(|rule| rule.backend == live.backend().kind());
        let user = &live.actor()?.user;
        let found = rules.flat_map(|rule| rule_verdicts(&live, rule, &part, user)).unique();
        verdicts.extend(found.map(|verdict| if source == home.name() { verdict } else { verdict.about(&source) }));

        let offset = plan.losses.len();
        let placed = |loss: Loss| Loss { source: source.clone(), cause: loss.cause.map(|at| at + offset), ..loss };
        plan.losses.extend(part.losses.into_iter().map(placed));
        plan.unseen.extend(part.unseen);
    }
    for verdict in verdicts.iter_mut().filter(|it| it.kind == VerdictKind::Refused && waiver == Some(&it.check)) {
        verdict.kind = VerdictKind::Waived;
    }
    verdicts.extend(plan.objections.iter().map(|it| Verdict::new(Check::READINESS, VerdictKind::Refused, it)));
    Ok((verdicts, impact))
}

fn follow_cascades(live: &LiveReader, plan: &mut Plan) -> Result<Vec<Section>> {
    let Cascade { losses, unseen, abandoned } = Cascade::from_roots(live, std::mem::take(&mut plan.losses))?;
    let mut sections = vec![
        Section::new(Tone::Unknown, "Not known: more may go than is listed", unknown_losses(&losses)),
        Section::new(Tone::Warn, "Left behind, as far as its removal waits on this finalizer", abandoned),
        Section::new(
            Tone::Warn,
            "Could not be looked at, and may lose more",
            unseen.first().map(|_| unseen.join(", ")),
        ),
    ];
    (plan.losses, plan.unseen) = (losses, unseen);
    for area in &live.registry().areas {
        sections.extend((area.impact)(live, plan)?);
    }
    Ok(sections)
}

/// Asks each server whether the caller has the rights, and whether it would take the writes.
pub fn judge_by_servers(
    home: &LiveReader,
    plan: &Plan,
    earlier: &[Verdict],
    options: &RunOptions,
) -> Result<Vec<Verdict>> {
    let waived = earlier.iter().find(|it| it.kind == VerdictKind::Waived).map(|it| it.check.as_str());
    let untried = plan.steps.iter().filter_map(|step| if let Step::Change(it) = step { it.no_dry_run() } else { None });
    let mut verdicts =
        untried.unique().map(|why| Verdict::new(Check::DRY_RUN, VerdictKind::Untested, why)).collect_vec();
    for source in plan.sources(home.name()) {
        let (live, part) = (home.in_source(&source)?, plan.within(&source, home.name()));
        if part.writes().next().is_none() {
            continue;
        }
        let mut found = access_verdicts(&live, &part, waived)?;
        found.extend(history_verdict(&live, waived.is_some())?);
        if !earlier.iter().chain(&found).any(Verdict::blocks) {
            let reason = if options.reason.trim().is_empty() { "dry run" } else { &options.reason };
            let attribution = waived.map(|rule| waiving(&live, rule, reason)).transpose()?.unwrap_or_default();
            found.extend(dry_run_verdicts(&live, &part, &attribution, options.dry_run)?);
        }
        verdicts.extend(found.into_iter().map(|it| if source == home.name() { it } else { it.about(&source) }));
    }
    Ok(verdicts)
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
    // A request for a namespace counts as made inside it.
    let inside: &str = &write.access().namespace;
    let covering = rule.policies.iter().filter(|policy| policy.on_waiver_of.is_none() && policy.covers(&request));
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
                None => live.list_raw(kind.group, kind.name, &Scope::within(if kind.namespaced { inside } else { "" })),
            };
            Ok(found?.into_iter().map(|raw_object| raw_object.json).collect())
        })
    };
    covering.map(decide).collect()
}

fn rule_verdicts(live: &LiveReader, rule: &Rule, plan: &Plan, user: &Identity) -> Vec<Verdict> {
    let verdict = |kind, message: String| Verdict::new(rule.id, kind, message);
    let (objections, mut verdicts) = match rule.guard.map_or(Ok(Vec::new()), |guard| guard(live, plan)) {
        Ok(objections) => (objections, Vec::new()),
        Err(error) => (Vec::new(), vec![verdict(VerdictKind::Unknown, format!("cannot be judged: {error}"))]),
    };
    verdicts.extend(objections.iter().map(|objection| verdict(VerdictKind::Refused, objection.to_string())));
    for write in plan.effects() {
        let target = write.target();
        let by_house = rule.house.iter().flat_map(|house| verdicts_on(live, house, write, user));
        verdicts.extend(by_house.map(|(kind, message)| verdict(kind, message)));
        // A guard that names the object has put the refusal better than a policy can.
        let is_said = objections.iter().any(|it: &Objection| it.object.as_ref() == Some(&target));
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

/// The writes that depend on no earlier step, which alone can be reviewed and tried beforehand.
fn independent_writes(plan: &Plan) -> impl Iterator<Item = &Write> {
    plan.changes::<ClusterWrite>().filter(|it| !it.deferred).map(|it| &it.write)
}

pub(super) fn access_verdicts(live: &LiveReader, plan: &Plan, waived: Option<&str>) -> Result<Vec<Verdict>> {
    let user = &live.actor()?.user.username;
    let mut needed = independent_writes(plan).map(Write::access).unique().collect_vec();
    needed.extend(waived.map(|rule| Access::to("impersonate", "", "groups").on("", &waiver_group(rule))));
    let mut verdicts = Vec::new();
    for access in needed {
        if !live.allows(None, &access)? {
            verdicts.push(Verdict::new(Check::ACCESS, VerdictKind::Refused, format!("{user} may not {access}")));
        }
    }
    if verdicts.is_empty() {
        verdicts.push(Verdict::new(Check::ACCESS, VerdictKind::Passed, format!("{user} has the rights")));
    }
    Ok(verdicts)
}

fn dry_run_verdicts(live: &LiveReader, plan: &Plan, attribution: &Attribution, dry_run: bool) -> Result<Vec<Verdict>> {
    let tried = independent_writes(plan).collect_vec();
    let replies = live.in_parallel(tried.iter().map(|write| live.cluster().dry_run(write, attribution)));
    let mut verdicts = Vec::new();
    for (write, error) in tried.iter().zip(replies).filter_map(|(write, reply)| Some((write, reply.err()?))) {
        match error.code() {
            None => return Err(Error::from(error)),
            Some(404 | 409) if write.may_be_overtaken => continue,
            Some(_) => {}
        }
        verdicts.push(match write.subresource {
            // Whether it has its approval is a verdict of its own.
            _ if error.to_string().contains(&format!("denied request: {SECOND_PERSON}: break-glass")) => {
                Verdict::new(Check::DRY_RUN, VerdictKind::Untested, "the server takes this only once it is approved")
            }
            "" => Verdict::new(
                Check::DRY_RUN,
                VerdictKind::Refused,
                format!("{} {}: {error}", write.verb(), write.target()),
            ),
            subresource if error.is_not_found() => {
                let message = format!(
                    "this server does not serve {}/{subresource}, so this plan cannot be run here",
                    write.object.resource.plural
                );
                Verdict::new(
                    Check::DRY_RUN,
                    if dry_run { VerdictKind::Untested } else { VerdictKind::Refused },
                    message,
                )
            }
            subresource => Verdict::new(
                Check::DRY_RUN,
                VerdictKind::Refused,
                format!("{subresource} of {}: {error}", write.target()),
            ),
        });
    }
    verdicts.dedup();
    if verdicts.is_empty() && !tried.is_empty() {
        verdicts.push(Verdict::new(
            Check::DRY_RUN,
            VerdictKind::Passed,
            format!("the server accepts {}", count(tried.len(), "write")),
        ));
    }
    let untried = plan.writes().count() - tried.len();
    if untried > 0 {
        let message = format!("{} can be tried only after the steps before", count(untried, "write"));
        verdicts.push(Verdict::new(Check::DRY_RUN, VerdictKind::Untested, message));
    }
    Ok(verdicts)
}
