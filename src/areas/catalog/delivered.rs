//! Whether a declaration has arrived: in the API server's policy, or in the plans that each namespace's broker lists.

use std::time::Duration;

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::declaration::Delivery;
use super::offers::CatalogIndex;
use super::policies::VISIBILITY;
use super::{PlanVisibility, SYNCED_KINDS, ServiceBroker};
use crate::engine::{DesiredChange, LiveReader, Result, WaitCondition, is_managed, prove, reference_of};
use crate::sources::{Key, ObjectRef, Scope, Source};
use crate::text::{Str, truncated_list};

/// Service Catalog answers for a new broker well within this. Where it does not, it is not running.
const ANSWER_TIME: SignedDuration = SignedDuration::from_secs(3);

fn object_of(change: &DesiredChange) -> Option<ObjectRef> {
    match change {
        DesiredChange::Ensure(object) => Some(reference_of(object)),
        DesiredChange::Remove(object) | DesiredChange::Report(object, _) | DesiredChange::Adjust { object, .. } => {
            Some(object.clone())
        }
        DesiredChange::Afterwards(change) => object_of(change),
        DesiredChange::Announce(_) | DesiredChange::Withheld(_) => None,
    }
}

/// Whether the change is to this broker, one of its copies or its declaration.
pub fn concerns(change: &DesiredChange, broker: &str) -> bool {
    object_of(change).is_some_and(|it| it.kind != "Secret" && it.key.name == broker)
}

/// Secrets and the policy are shared among brokers.
pub fn is_another_brokers(change: &DesiredChange, broker: &str) -> bool {
    let is_shared = |it: ObjectRef| ["Secret", "ValidatingAdmissionPolicy"].contains(&&*it.kind);
    !concerns(change, broker) && !object_of(change).is_some_and(is_shared)
}

fn copies<'a>(source: &'a Source, name: &'a str) -> impl Iterator<Item = &'a ServiceBroker> {
    source.all::<ServiceBroker>().filter(move |it| it.metadata.name == name && is_managed(&it.metadata))
}

/// Why a copy does not yet offer what its namespace may see, and no more.
fn unready(catalog_index: &CatalogIndex, copy: &ServiceBroker) -> Option<String> {
    let (meta, status) = (&copy.metadata, &copy.status);
    let broker = catalog_index.brokers.get(&meta.name)?;
    broker.declaration.as_ref()?.as_ref().ok().filter(|it| it.delivery == Delivery::Brokers)?;
    let viewer = catalog_index.viewer(&meta.namespace);
    let listed = catalog_index.local.get(&meta.namespace).into_iter().flatten();
    let listed = listed.filter(|(by, offer)| *by == meta.name && !offer.removed).map(|(_, offer)| offer);
    let hidden = truncated_list(listed.filter(|offer| !broker.shows(viewer, offer)));
    let why = match status.conditions.get("Ready") {
        Some(ready) if ready.status != "True" && !hidden.is_empty() => {
            format!("still offers {hidden}: {}", ready.message)
        }
        _ if !hidden.is_empty() => format!("still offers {hidden}"),
        _ if meta.is_terminating() => return None,
        Some(ready) if ready.status != "True" => format!("is not Ready: {}", ready.message),
        Some(_) if !(1..meta.generation).contains(&status.reconciled_generation) => return None,
        _ => "has not been read by Service Catalog yet".into(),
    };
    Some(format!("ServiceBroker {} {why}", meta.key()))
}

/// A new copy offers nothing until Service Catalog has read it.
fn is_unread_for(copy: &ServiceBroker, time: SignedDuration) -> bool {
    let age = copy.metadata.creation_timestamp.map(|born| Timestamp::now().duration_since(born));
    copy.status.conditions.get("Ready").is_none() && age.is_none_or(|age| age.abs() >= time)
}

/// New copies get `grace` to be read in.
pub fn unready_copies(source: &Source, index: &CatalogIndex, name: &str, grace: SignedDuration) -> Option<String> {
    let is_due = |it: &&ServiceBroker| it.status.conditions.get("Ready").is_some() || is_unread_for(it, grace);
    let reasons = copies(source, name).filter(is_due).filter_map(|it| unready(index, it));
    Some(truncated_list(reasons)).filter(|it| !it.is_empty())
}

#[derive(Serialize)]
pub struct Delivered {
    pub broker: Str,
    /// The server refuses these, and the plan has said so.
    #[serde(skip)]
    pub left_out: Vec<ObjectRef>,
}

impl WaitCondition for Delivered {
    fn name(&self) -> &'static str {
        "visibility-enforced"
    }

    fn until(&self) -> String {
        "the cluster goes by it".into()
    }

    fn timeout(&self) -> Duration {
        Duration::from_secs(60)
    }

    fn pending(&self, live: &LiveReader) -> Result<Option<String>> {
        let store = live.store_view(SYNCED_KINDS, &Scope::default())?;
        let (source, index) = (&store.sources[0], CatalogIndex::of(live.settings(), &store.sources[0]));
        let (Some(stored), Some(broker)) =
            (source.get::<PlanVisibility>(&Key::global(&self.broker)), index.brokers.get(&self.broker))
        else {
            return Ok(None);
        };
        let (changes, _) = super::brokers::desired_changes(&store, source, &index);
        let unwritten = changes.iter().filter(|it| concerns(it, &self.broker)).filter_map(object_of);
        let mut pending =
            unwritten.filter(|it| !self.left_out.contains(it)).map(|it| format!("{it} is out of date")).collect_vec();
        if stored.status["observedGeneration"] != stored.metadata.generation {
            pending.push("its status is out of date".into());
        }
        let written =
            copies(source, &self.broker).filter(|it| !self.left_out.iter().any(|out| out.key == it.metadata.key()));
        pending.extend(written.filter(|it| !is_unread_for(it, ANSWER_TIME)).filter_map(|it| unready(&index, it)));
        if broker.declaration.iter().flatten().any(|it| it.delivery == Delivery::Admission) {
            pending.extend(prove(live, &live.registry().rule(VISIBILITY)?.policies[0])?.pending());
        }
        Ok(pending.first().map(|_| truncated_list(&pending)))
    }
}
