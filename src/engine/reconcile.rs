//! Objects that the product keeps in place. An area says what should exist, as a pure function of state;
//! its operations and the controller both turn that into writes here.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::SystemTime;

use itertools::Itertools;
use k8s_openapi::api::rbac::v1::PolicyRule;
use serde_json::{Value, json};

use super::audit::{Outcome, Record};
use super::change::{Cascades, Executor, judge_by_rules, new_record};
use super::{
    Confirmed, Error, Finding, Judged, KindServed, LiveReader, OWN_GROUP, PART, Plan, PlanDocument, Result, RunOptions,
    StageDocument, Step, StoreView, Verdict, concurrently, event, is_as_desired, is_managed, reference_of, replacement,
};
use crate::refuse;
use crate::sources::{Action, Key, Kind, ObjectRef, RawObject, Source, Write, contains};
use crate::text::{Str, truncated_list};

/// On the Event of a finding: its rule. The Event is named `tenure.UID`, after the object.
pub const FINDING: &str = "tenure.dev/finding";

pub enum DesiredChange {
    Ensure(Value),
    Remove(ObjectRef),
    /// The status of one of the product's own kinds.
    Report(ObjectRef, Value),
    /// A patch to someone else's object, which one of the product's own kinds, of the same name, puts in its care.
    Adjust {
        object: ObjectRef,
        patch: Value,
        mandate: ObjectRef,
    },
    /// Done only once all the others have been.
    Afterwards(Box<DesiredChange>),
    /// One that is due and must not be made now, and why.
    Withheld(String),
    /// An Event for a finding that only a long-running process can make.
    Announce(Arc<Finding>),
}

#[derive(Clone, Copy)]
pub struct Reconciler {
    pub kinds: &'static [&'static Kind],
    /// Nothing, once all is as it should be.
    pub desired_changes: fn(&StoreView, &Source) -> Vec<DesiredChange>,
    /// The RBAC rules that the controller needs for it, beside reading its kinds.
    pub rights: fn() -> Vec<PolicyRule>,
}

/// What it takes to make a part's objects of one kind exactly the desired ones.
pub fn differences(source: &Source, kind: &Kind, part: &str, desired: Vec<Value>) -> Vec<DesiredChange> {
    let held = &source.collection(kind).objects;
    let wanted: HashSet<Key> = desired.iter().map(|object| reference_of(object).key).collect();
    let is_in_place = |object: &Value| {
        let mut projected = json!(held.get(&reference_of(object).key)?);
        (projected["apiVersion"], projected["kind"]) = (object["apiVersion"].clone(), object["kind"].clone());
        Some(contains(&projected, object))
    };
    let ours = held.values().filter(|it| is_managed(it.meta()) && it.meta().labels.get(PART) == Some(part));
    let surplus = ours.filter(|it| !wanted.contains(&it.meta().key()) && !it.meta().is_terminating());
    let missing = desired.into_iter().filter(|object| is_in_place(object) != Some(true));
    missing.map(DesiredChange::Ensure).chain(surplus.map(|object| DesiredChange::Remove(object.reference()))).collect()
}

impl DesiredChange {
    /// The writes that it takes, decided on fresh reads. Only managed objects are ever touched.
    fn writes(&self, live: &LiveReader) -> Result<Vec<Write>> {
        let ours = |object: &ObjectRef| match live.find(object)? {
            // Inside a namespace, whoever can edit the object can take its labels off. Its name still tells.
            Some(found)
                if !is_managed(&found.meta)
                    && (object.key.namespace.is_empty() || !object.key.name.starts_with("tenure:")) =>
            {
                refuse!("{object} exists and is not managed by tenure; rename or remove it")
            }
            found => Ok(found),
        };
        Ok(match self {
            Self::Remove(object) => ours(object)?.into_iter().map(|found| Write::new(found, Action::Delete)).collect(),
            Self::Ensure(desired) => match ours(&reference_of(desired))? {
                None => vec![live.creation(desired.clone())?],
                Some(found) if is_as_desired(&found.json, desired) => Vec::new(),
                // A binding's role cannot be changed.
                Some(found) if !contains(&found.json["roleRef"], &desired["roleRef"]) => {
                    vec![Write::new(found, Action::Delete), live.creation(desired.clone())?]
                }
                Some(found) => vec![replacement(found, desired)],
            },
            Self::Withheld(why) => refuse!("{why}"),
            Self::Afterwards(change) => return change.writes(live),
            Self::Adjust { object, patch, mandate } => {
                if mandate.group != OWN_GROUP || mandate.key != object.key || live.find(mandate)?.is_none() {
                    refuse!("{object} is not in tenure's care");
                }
                live.find(object)?
                    .filter(|found| !contains(&found.json, patch))
                    .map(|found| Write::patch(found, patch.clone()))
                    .into_iter()
                    .collect()
            }
            Self::Announce(finding) => {
                let event = event(
                    live,
                    &finding.object,
                    &finding.uid,
                    &finding.uid,
                    "TenureFinding",
                    true,
                    &format!("{}: {}", finding.rule, finding.message),
                )?;
                let mut labelled = event.object.json.clone();
                labelled["metadata"]["labels"] = json!({FINDING: finding.rule});
                live.find(&event.target())?.is_none().then(|| live.creation(labelled)).into_iter().try_collect()?
            }
            Self::Report(object, _) if object.group != OWN_GROUP => {
                refuse!("{object} is not one of tenure's kinds")
            }
            Self::Report(object, status) => {
                let report = |found: RawObject| {
                    let mut desired = found.json.clone();
                    desired["status"] = status.clone();
                    Write::new(found, Action::Replace(desired)).through("status")
                };
                live.find(object)?.filter(|found| found.json["status"] != *status).map(report).into_iter().collect()
            }
        })
    }

    fn comes_last(&self) -> bool {
        matches!(self, Self::Afterwards(_))
    }
}

impl Plan {
    /// Adds the writes that the changes take.
    pub fn reconcile(&mut self, live: &LiveReader, changes: impl IntoIterator<Item = DesiredChange>) -> Result<()> {
        let changes = changes.into_iter().sorted_by_key(DesiredChange::comes_last).collect_vec();
        let created = self.writes().filter(|it| it.action == Action::Create && it.object.resource.kind == "Namespace");
        let new_namespaces = created.map(|write| write.object.meta.name.clone()).collect_vec();
        for writes in concurrently(&changes, |change| change.writes(live)) {
            for (index, write) in writes?.into_iter().enumerate() {
                let is_new_crd =
                    write.action == Action::Create && write.object.resource.kind == "CustomResourceDefinition";
                let text =
                    |pointer| Str::from(write.object.json.pointer(pointer).and_then(Value::as_str).unwrap_or_default());
                let served =
                    is_new_crd.then(|| KindServed { group: text("/spec/group"), kind: text("/spec/names/kind") });
                // The server reads a binding's policy to tell which rights over its params the caller needs.
                let is_new =
                    |it: &Write| it.action == Action::Create && it.object.meta.name == text("/spec/policyName");
                let awaits_policy = write.object.json["spec"]["paramRef"].is_object() && self.writes().any(is_new);
                if index > 0 || awaits_policy || new_namespaces.contains(&write.object.meta.namespace) {
                    self.deferred_write(write)
                } else {
                    self.write(write)
                }
                served.into_iter().for_each(|condition| self.wait(live, condition));
            }
        }
        Ok(())
    }
}

/// One pass of the controller over an area's changes. Each is judged by the rules and sent by the executor, as a
/// person's would be. One that is refused or fails does not hold up the others. Gives a line for each write.
pub fn run_controller_pass(live: &LiveReader, area: &str, changes: Vec<DesiredChange>) -> Result<Vec<Result<String>>> {
    let (last, first): (Vec<_>, Vec<_>) = changes.into_iter().partition(DesiredChange::comes_last);
    let mut results = run_together(live, area, &first)?;
    if results.iter().all(Result::is_ok) {
        results.extend(run_together(&live.uncached(), area, &last)?);
    }
    Ok(results)
}

fn judged_plan(live: &LiveReader, change: &DesiredChange) -> Result<Plan> {
    let mut plan = Plan::default();
    change.writes(live)?.into_iter().for_each(|write| plan.write(write));
    let (verdicts, _) = judge_by_rules(live, &mut plan, None, Cascades::NotFollowed)?;
    match verdicts.into_iter().find(Verdict::blocks) {
        Some(Verdict { check, message, .. }) => refuse!("refused by {check}: {message}"),
        None => Ok(plan),
    }
}

fn run_together(live: &LiveReader, area: &str, changes: &[DesiredChange]) -> Result<Vec<Result<String>>> {
    let (plans, refusals): (Vec<Plan>, Vec<Error>) =
        concurrently(changes, |change| judged_plan(live, change)).into_iter().partition_result();
    let mut results = refusals.into_iter().unique_by(ToString::to_string).map(Err).collect_vec();
    // The steps of one change run in order, and different changes side by side.
    let (mut plan, mut groups) = (Plan::default(), Vec::new());
    for part in plans {
        groups.push(plan.steps.len()..plan.steps.len() + part.steps.len());
        plan.steps.extend(part.steps);
        plan.losses.extend(part.losses);
    }
    if plan.steps.is_empty() {
        return Ok(results);
    }
    let stage = StageDocument::of(live, 1, area, &plan, None)?;
    let document = PlanDocument::new("controller".into(), ObjectRef::new("", "", Key::global(area)), vec![stage]);
    let (command, target, plan_digest) = ("tenure controller".into(), area.into(), Some(document.digest()));
    let record =
        Record { command, target, plan_digest, cluster: live.id()?, ..new_record(live, &RunOptions::default()) };
    let (later, verdicts, sharing, name) = Default::default();
    let (actor, shown) = (live.actor()?, SystemTime::now());
    let confirmed = Confirmed::by_controller(Judged {
        plan,
        later,
        verdicts,
        actor,
        document,
        covered: true,
        sharing,
        name,
        shown,
    });

    let executor = Executor::start(live, &confirmed, record)?;
    let send = |index: usize| {
        let step = &executor.plan.steps[index];
        let Step::Change(change) = step else { return Ok(index) };
        let failed = |cause: Error| Error::StepFailed { step: step.summary(live.name()), cause: cause.into() };
        executor.apply(&**change).map(|()| index).map_err(failed)
    };
    let sent = concurrently(&groups, |group| group.clone().map(send).take_while_inclusive(Result::is_ok).collect_vec());
    let done = sent.iter().flatten().flatten().copied().collect_vec();
    results.extend(sent.into_iter().flatten().map_ok(|index| executor.plan.steps[index].summary(live.name())));
    let failures = truncated_list(results.iter().filter_map(|result| result.as_ref().err()));
    let outcome = if failures.is_empty() { Outcome::Done } else { Outcome::Failed };
    executor.finish(outcome, &done, failures, &|error| tracing::warn!("{error}"))?;
    Ok(results)
}
