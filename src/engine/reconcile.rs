//! Objects that the product keeps in place. An area says what should exist, as a pure function of state;
//! its operations and the controller both turn that into writes here.

use std::collections::HashSet;
use std::sync::Arc;

use itertools::Itertools;
use rayon::prelude::*;
use serde_json::{Value, json};

use super::audit::{Outcome, Record};
use super::{
    Error, Finding, LiveReader, PART, Result, RunOptions, StoreView, append, blank_record, is_as_desired, is_managed,
    reference_of, replacement, write_key,
};
use crate::refuse;
use crate::sources::{Action, Attribution, Key, Kind, ObjectRef, RawObject, Source, Write, contains};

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
    /// An Event for a finding that only a long-running process can make.
    Announce(Arc<Finding>),
}

#[derive(Clone, Copy)]
pub struct Reconciler {
    pub kinds: &'static [&'static Kind],
    /// Nothing, once all is as it should be.
    pub desired_changes: fn(&StoreView, &Source) -> Vec<DesiredChange>,
    /// The RBAC rules that the controller needs for it, beside reading its kinds.
    pub rights: fn() -> Value,
}

/// What it takes to make a part's objects of one kind exactly the desired ones.
pub fn differences(source: &Source, kind: &Kind, part: &str, desired: Vec<Value>) -> Vec<DesiredChange> {
    let held = &source.collection(kind).objects;
    let wanted: HashSet<Key> = desired.iter().map(|object| reference_of(object).key).collect();
    let is_in_place = |object: &Value| {
        let mut lean = json!(held.get(&reference_of(object).key)?);
        (lean["apiVersion"], lean["kind"]) = (object["apiVersion"].clone(), object["kind"].clone());
        Some(contains(&lean, object))
    };
    let ours = held.values().filter(|it| is_managed(it.meta()) && it.meta().labels.get(PART) == Some(part));
    let surplus = ours.filter(|it| !wanted.contains(&it.meta().key()) && !it.meta().is_terminating());
    let missing = desired.into_iter().filter(|object| is_in_place(object) != Some(true));
    missing.map(DesiredChange::Ensure).chain(surplus.map(|object| DesiredChange::Remove(object.reference()))).collect()
}

impl LiveReader {
    /// The writes that a chore takes, decided on fresh reads. Only managed objects are ever touched.
    pub fn writes_for(&self, change: &DesiredChange) -> Result<Vec<Write>> {
        let ours = |object: &ObjectRef| match self.find(object)? {
            Some(live) if !is_managed(&live.meta) => {
                refuse!("{object} exists and is not managed by tenure; rename or remove it")
            }
            live => Ok(live),
        };
        Ok(match change {
            DesiredChange::Remove(object) => {
                ours(object)?.into_iter().map(|live| Write::new(live, Action::Delete)).collect()
            }
            DesiredChange::Ensure(desired) => match ours(&reference_of(desired))? {
                None => vec![self.creation(desired.clone())?],
                Some(live) if is_as_desired(&live.json, desired) => Vec::new(),
                // A binding's role cannot be changed.
                Some(live) if !contains(&live.json["roleRef"], &desired["roleRef"]) => {
                    vec![Write::new(live, Action::Delete), self.creation(desired.clone())?]
                }
                Some(live) => vec![replacement(live, desired)],
            },
            DesiredChange::Afterwards(change) => return self.writes_for(change),
            DesiredChange::Adjust { object, patch, mandate } => {
                if mandate.group != "tenure.dev" || mandate.key != object.key || self.find(mandate)?.is_none() {
                    refuse!("{object} is not in tenure's care");
                }
                self.find(object)?
                    .filter(|live| !contains(&live.json, patch))
                    .map(|live| Write::patch(live, patch.clone()))
                    .into_iter()
                    .collect()
            }
            DesiredChange::Announce(finding) => {
                let event = self.event(
                    &finding.object,
                    &finding.uid,
                    "TenureFinding",
                    true,
                    &format!("{}: {}", finding.rule, finding.message),
                )?;
                self.find(&event.target())?.is_none().then_some(event).into_iter().collect()
            }
            DesiredChange::Report(object, _) if object.group != "tenure.dev" => {
                refuse!("{object} is not one of tenure's kinds")
            }
            DesiredChange::Report(object, status) => {
                let report = |live: RawObject| {
                    let mut desired = live.json.clone();
                    desired["status"] = status.clone();
                    Write::new(live, Action::Replace(desired)).through("status")
                };
                self.find(object)?.filter(|live| live.json["status"] != *status).map(report).into_iter().collect()
            }
        })
    }

    /// The write that creates an Event about an object. `id` makes its name.
    pub(super) fn event(
        &self,
        about: &ObjectRef,
        id: &str,
        reason: &str,
        warning: bool,
        message: &str,
    ) -> Result<Write> {
        let api_version = self.resource(&about.group, &about.kind)?.map(|resource| resource.api_version());
        let Key { namespace, name } = &about.key;
        let home = if namespace.is_empty() { "default" } else { namespace };
        self.creation(json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": format!("tenure.{id}"), "namespace": home},
            "involvedObject": {"apiVersion": api_version, "kind": about.kind, "namespace": namespace, "name": name},
            "type": if warning { "Warning" } else { "Normal" },
            "reason": reason,
            "message": crate::text::sanitize(message),
            "source": {"component": "tenure"},
            "lastTimestamp": format!("{:.0}", jiff::Timestamp::now()),
        }))
    }

    /// Does the controller's chores, under an audit record. One that fails does not hold up the others.
    pub fn do_chores(&self, area: &str, desired_changes: Vec<DesiredChange>) -> Result<Vec<Result<String>>> {
        let (later, first): (Vec<_>, Vec<_>) =
            desired_changes.into_iter().partition(|change| matches!(change, DesiredChange::Afterwards(_)));
        let mut results = self.do_together(area, &first)?;
        if results.iter().all(Result::is_ok) {
            results.extend(self.do_together(area, &later)?);
        }
        Ok(results)
    }

    fn do_together(&self, area: &str, desired_changes: &[DesiredChange]) -> Result<Vec<Result<String>>> {
        let key = write_key(self)?;
        let planned: Vec<_> = desired_changes.par_iter().map(|change| self.writes_for(change)).collect();
        let (batches, errors): (Vec<_>, Vec<_>) = planned.into_iter().partition_result();
        let summary = |write: &Write| format!("{} {}", write.verb(), write.target());
        let mut results: Vec<Result<String>> = errors.into_iter().map(Err).collect();
        let steps = batches.iter().flatten().map(summary).collect_vec();
        if steps.is_empty() {
            return Ok(results);
        }
        let (command, target) = ("tenure controller".into(), area.into());
        let record =
            Record { command, target, steps, outcome: Outcome::Intent, ..blank_record(self, &RunOptions::default()) };
        append(self, &record).map_err(Error::Refused)?;

        let attribution = &Attribution { acting_as: None, audit_id: record.id.to_string() };
        let sent = self.in_parallel(batches.iter().map(|batch| async move {
            let mut done = Vec::new();
            for write in batch {
                let result = self.cluster().write(key, write, attribution).await;
                done.push(
                    result
                        .map(|()| summary(write))
                        .map_err(|error| Error::Failed(format!("{}: {error}", summary(write)))),
                );
            }
            done
        }));
        results.extend(sent.into_iter().flatten());
        let (steps, failures): (Vec<_>, Vec<_>) = results.iter().cloned().partition_result();
        let outcome = if failures.is_empty() { Outcome::Done } else { Outcome::Failed };
        let detail = crate::text::truncated_list(failures);
        append(self, &Record { time: jiff::Timestamp::now(), outcome, steps, detail, ..record })
            .map_err(Error::Failed)?;
        Ok(results)
    }
}
