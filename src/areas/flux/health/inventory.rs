//! What a Kustomization or a HelmRelease applies, with each object's live readiness and Events. Failing ones come first.

use std::collections::HashMap;
use std::time::Duration;

use itertools::Itertools;
use jiff::Timestamp;

use super::readiness::readiness;
use super::{KINDS, state_of};
use crate::areas::flux::kinds::FluxRelease;
use crate::areas::flux::{HELM, Inventory, Kustomization};
use crate::engine::{
    Cell, Gap, Link, LiveReader, Query, Result, Row, StoreView, StyledText, Table, Term, Tone, concurrently,
};
use crate::sources::{Key, ObjectRef, Projection, RawObject, Scope, Source, State};
use crate::text::{Str, ago, excerpt};
use crate::{cells, misuse, shapes};

/// From so many objects of one kind in one namespace on, they are listed rather than asked for one by one.
const LISTED_FROM: usize = 4;
/// Where a helm-controller keeps no inventory, these are searched for its labels.
const CHARTED: [(&str, &str); 8] = [
    ("apps", "Deployment"),
    ("apps", "StatefulSet"),
    ("apps", "DaemonSet"),
    ("batch", "Job"),
    ("batch", "CronJob"),
    ("", "PersistentVolumeClaim"),
    ("", "Service"),
    ("networking.k8s.io", "Ingress"),
];

pub static TABLE: Table = Table {
    name: "inventory",
    title: "Inventory",
    about: "The objects that one Kustomization or HelmRelease applied, failing ones first",
    columns: &["KIND", "NAMESPACE", "NAME", "READY", "MESSAGE", "GROUP"],
    spare: &["GROUP", "NAMESPACE", "MESSAGE"],
    terms: &[
        Term { name: "of", help: "The Kustomization, as NAMESPACE/NAME" },
        Term { name: "release", help: "Or the HelmRelease, as NAMESPACE/NAME" },
        Link::SOURCE,
    ],
    shows: &[Kustomization::KIND, FluxRelease::KIND],
    reads: |_| KINDS.to_vec(),
    rows,
    empty: "It has applied nothing yet.",
    poll: Some(Duration::from_secs(3)),
    ..Table::DEFAULT
};

shapes! {
    struct ClusterEvent {
        involved_object: Involved,
        r#type: Str,
        reason: Str,
        message: String,
        last_timestamp: Option<Timestamp>,
        event_time: Option<Timestamp>,
    }
    struct Involved { kind: Str, name: Str }
}

pub fn link(source: &Source, applier: &ObjectRef) -> Option<Link> {
    let terms = [("of", Kustomization::KIND), ("release", FluxRelease::KIND)];
    let (term, _) = terms.into_iter().find(|(_, kind)| kind.describes(applier))?;
    Some(Link::to(TABLE.name).with(term, &applier.key.to_string()).in_source(source))
}

fn rows(store: &StoreView, query: &Query) -> Result<Vec<Row>> {
    let (kind, key) = match (query.term("of"), query.term("release")) {
        (Some(key), None) => (Kustomization::KIND, Key::parse(key, "flux-system")),
        (None, Some(key)) => (FluxRelease::KIND, Key::parse(key, "flux-system")),
        _ => misuse!("say whose inventory: of=NAMESPACE/NAME, or release=NAMESPACE/NAME"),
    };
    let lacks_it = |source: &Source| {
        let held = source.collection(kind);
        held.state.gap_reason().is_none() && held.objects.get(&key).is_none()
    };
    if query.sources(store).all(lacks_it) {
        crate::not_found!("{} does not exist", kind.named(key));
    }
    let mut rows = Vec::new();
    for source in query.sources(store) {
        let Some(applier) = source.collection(kind).objects.get(&key) else { continue };
        let mut survey = InventorySurvey::new(store, source);
        let applied = survey.applied_by(&applier.reference()).unwrap_or_else(|error| {
            survey.gaps.push(Gap::of_objects(source, &error.to_string()));
            Vec::new()
        });
        // On a screen it heads the list itself, with what Flux says of it.
        if query.is_for_a_screen {
            let row = Row::of(source, &**applier).judged(&store.results(source, KINDS));
            let message = row.findings.first().map(|it| it.message.clone()).unwrap_or_default();
            rows.push(survey.row(row, state_of(&**applier), message));
        }
        let depth = u8::from(query.is_for_a_screen);
        rows.extend(
            applied.into_iter().sorted_by_key(|row| row.tone().min(Tone::Good)).map(|row| Row { depth, ..row }),
        );
        rows.extend(survey.gaps.into_iter().unique().map(Row::unseen));
    }
    Ok(rows)
}

struct InventorySurvey<'a> {
    store: &'a StoreView,
    source: &'a Source,
    /// None for files, and for a cluster that does not answer.
    live: Option<LiveReader>,
    /// By namespace, newest first.
    events: HashMap<Str, Vec<ClusterEvent>>,
    gaps: Vec<Gap>,
}

impl<'a> InventorySurvey<'a> {
    fn new(store: &'a StoreView, source: &'a Source) -> Self {
        let is_up = matches!(source.connection, State::Live | State::Loading);
        let live = LiveReader::new(&store.engine, &source.name).ok().filter(|_| is_up);
        Self { store, source, live, events: HashMap::new(), gaps: Vec::new() }
    }

    fn applied_by(&mut self, applier: &ObjectRef) -> Result<Vec<Row>> {
        let Some(json) = self.store.engine.sources.raw_object(&self.source.name, applier)? else {
            return Ok(Vec::new());
        };
        let (mut objects, is_remote) =
            (Inventory::of(&json).objects().collect_vec(), !json["spec"]["kubeConfig"].is_null());
        let Some(live) = self.live.clone().filter(|_| !is_remote) else {
            let row = |object: ObjectRef| {
                let cells = cells![&object.kind, &object.key.namespace, &object.key.name, "", "", &object.group];
                let row = Row::named(&self.source.name, &object.key.name).cells(cells);
                // An object of another cluster must not be taken for its namesake here.
                if is_remote { row } else { Row { object, ..row } }
            };
            return Ok(objects.into_iter().map(row).collect());
        };
        let mut found = HashMap::new();
        if objects.is_empty() && FluxRelease::KIND.describes(applier) {
            let Key { namespace, name } = &applier.key;
            let home = json["spec"]["targetNamespace"].as_str().unwrap_or(namespace);
            let labelled = Scope::within(home)
                .labelled(&format!("{HELM}/name"), name)
                .labelled(&format!("{HELM}/namespace"), namespace);
            for list in concurrently(&CHARTED, |(group, kind)| live.list_raw(group, kind, &labelled)) {
                found.extend(self.or_gap(list).into_iter().flatten().map(|it| (it.reference(), Some(it))));
            }
            objects = found.keys().cloned().sorted().collect();
        } else {
            found = self.read(&live, &objects);
        }
        let row = |object: ObjectRef| {
            let (state, message) = match found.get(&object) {
                Some(Some(it)) => readiness(it),
                Some(None) => (Cell::status(Tone::Bad, "missing"), "it is not in the cluster".into()),
                None => (Cell::unknown(), String::new()),
            };
            let uid = found.get(&object).into_iter().flatten().map(|it| it.meta.uid.clone()).next().unwrap_or_default();
            let link = link(self.source, &object).map(Into::into);
            self.row(Row { source: self.source.name.clone(), object, uid, link, ..Row::default() }, state, message)
        };
        Ok(objects.into_iter().map(row).collect())
    }

    fn or_gap<T>(&mut self, read: Result<T>) -> Option<T> {
        read.map_err(|error| self.gaps.push(Gap::of_objects(self.source, &error.to_string()))).ok()
    }

    /// `None` for one that does not exist. One that cannot be read is left out.
    fn read(&mut self, live: &LiveReader, objects: &[ObjectRef]) -> HashMap<ObjectRef, Option<RawObject>> {
        let groups =
            objects.iter().into_group_map_by(|it| (&it.group, &it.kind, &it.key.namespace)).into_iter().collect_vec();
        let lists = concurrently(&groups, |((group, kind, namespace), wanted)| match wanted.len() {
            LISTED_FROM.. => live.list_raw(group, kind, &Scope::within(namespace)),
            _ => live.find_all(wanted.iter().copied()),
        });
        let mut found = HashMap::new();
        for ((_, wanted), list) in groups.iter().zip(lists) {
            match list {
                // Whoever may see the inventory need not be allowed to read all that is in it.
                Err(error) if error.is_forbidden() => {}
                list => {
                    let Some(list) = self.or_gap(list) else { continue };
                    found.extend(wanted.iter().map(|object| ((*object).clone(), None)));
                    found.extend(list.into_iter().map(|it| (it.reference(), Some(it))));
                }
            }
        }
        found
    }

    fn row(&mut self, row: Row, state: Cell, mut message: String) -> Row {
        let (object, mut notes) = (row.object.clone(), StyledText::default());
        if row.findings.is_empty() && !message.is_empty() {
            notes.line(state.tone, &message);
        }
        if state.tone < Tone::Good && state != Cell::unknown() {
            // A workload's pods and ReplicaSets are named after it, and it is their Events that say what is wrong.
            let start = format!("{}-", object.key.name);
            let is_workload = ["apps", "batch"].contains(&&*object.group);
            let concerns = |it: &&ClusterEvent| {
                let Involved { kind, name } = &it.involved_object;
                (kind, name) == (&object.kind, &object.key.name)
                    || is_workload && ["Pod", "ReplicaSet"].contains(&&**kind) && name.starts_with(&start)
            };
            let events = self.events_in(&object.key.namespace).iter().filter(concerns).take(5).collect_vec();
            if let Some(warning) = events.iter().find(|it| message.is_empty() && it.r#type == "Warning") {
                message = format!("{}: {}", warning.reason, excerpt(&warning.message));
            }
            notes.section("Events", events.into_iter().map(ClusterEvent::line));
        }
        Row {
            notes,
            ..row.cells(cells![&object.kind, &object.key.namespace, &object.key.name, state, message, &object.group])
        }
    }

    fn events_in(&mut self, namespace: &Str) -> &[ClusterEvent] {
        if !self.events.contains_key(namespace) {
            let scope = Scope::within(if namespace.is_empty() { "default" } else { namespace });
            let listed = self.live.as_ref().map(|live| crate::engine::if_allowed(live.list_raw("", "Event", &scope)));
            let listed = listed.and_then(|it| self.or_gap(it)).flatten().unwrap_or_default();
            let events = listed.iter().filter_map(|it| it.read().ok()).sorted_by_key(ClusterEvent::time).rev();
            self.events.insert(namespace.clone(), events.collect());
        }
        &self.events[namespace]
    }
}

impl ClusterEvent {
    fn time(&self) -> Option<Timestamp> {
        self.last_timestamp.or(self.event_time)
    }

    fn line(&self) -> (Tone, String) {
        let (Involved { kind, name }, when) = (&self.involved_object, self.time().map(ago).unwrap_or_default());
        let tone = if self.r#type == "Warning" { Tone::Warn } else { Tone::Plain };
        (tone, format!("{when} {kind} {name}: {}: {}", self.reason, excerpt(&self.message)).trim_start().into())
    }
}
