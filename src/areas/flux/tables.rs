//! The Namespaces and Kustomizations views.

use itertools::Itertools;

use super::{APPLIED_KINDS, GitRepository, Kustomization, OciRepository, applier};
use crate::areas::tenancy::{Namespace, Owners};
use crate::engine::{
    Cell, Gauge, Link, Query, Registry, Result, Row, StoreView, Table, TenantResource, TenantScope, Term, Tone,
};
use crate::sources::{Key, Kind, Projection, Source};
use crate::{cells, misuse};

pub const KINDS: &[&Kind] = &[Kustomization::KIND, GitRepository::KIND, OciRepository::KIND];
const TENANT: Term = Term { name: "tenant", help: "Only this tenant's" };

pub static NAMESPACES: Table = Table {
    name: "namespaces",
    aliases: &["namespace", "ns"],
    title: "Namespaces",
    about: "Namespaces with their tenant, and what applies them from where",
    key: Some('3'),
    columns: &["NAME", "TENANT", "STATUS", "APPLIED BY", "READY", "REPOSITORY", "PATH", "AGE"],
    spare: &["AGE", "REPOSITORY", "PATH", "STATUS"],
    terms: &[TENANT],
    shows: &[Namespace::KIND],
    reads,
    rows: namespaces,
    empty: "There is no such namespace.",
};

pub static KUSTOMIZATIONS: Table = Table {
    name: "kustomizations",
    aliases: &["kustomization", "ks"],
    title: "Kustomizations",
    about: "Flux Kustomizations with their tenant, source and readiness",
    key: None,
    columns: &["NAMESPACE", "NAME", "TENANT", "READY", "PRUNE", "OBJECTS", "REPOSITORY", "PATH", "APPLIED BY", "AGE"],
    spare: &["AGE", "APPLIED BY", "REPOSITORY", "PATH", "PRUNE", "OBJECTS"],
    terms: &[TENANT],
    shows: &[Kustomization::KIND],
    reads,
    rows: kustomizations,
    empty: "There is no Kustomization here.",
};

pub static INVENTORY: Table = Table {
    name: "inventory",
    aliases: &[],
    title: "Inventory",
    about: "The objects that one Kustomization applied",
    key: None,
    columns: &["KIND", "NAMESPACE", "NAME", "GROUP"],
    spare: &["GROUP"],
    terms: &[Term { name: "of", help: "The Kustomization, as NAMESPACE/NAME" }, Link::SOURCE],
    shows: &[Kustomization::KIND],
    reads: |_| vec![Kustomization::KIND],
    rows: inventory,
    empty: "It has applied nothing yet.",
};

fn reads(registry: &Registry) -> Vec<&'static Kind> {
    APPLIED_KINDS.iter().copied().chain(registry.tenant_kinds()).unique().collect()
}

fn readiness(kustomization: &Kustomization) -> Cell {
    match kustomization.status.conditions.get("Ready") {
        _ if kustomization.metadata.is_terminating() => Cell::status(Tone::Warn, "deleting"),
        _ if kustomization.spec.suspend => Cell::status(Tone::Warn, "suspended"),
        Some(ready) if ready.status == "False" => {
            Cell::status(Tone::Bad, if ready.reason.is_empty() { "failed" } else { &ready.reason })
        }
        Some(ready)
            if ready.status == "True"
                && kustomization.status.observed_generation >= kustomization.metadata.generation =>
        {
            Cell::status(Tone::Good, "ready")
        }
        Some(_) => Cell::status(Tone::Busy, "reconciling"),
        None => Cell::status(Tone::Unknown, "not run"),
    }
}

fn is_of_tenant(query: &Query, owners: &Owners, namespace: &str) -> bool {
    query.term("tenant").is_none_or(|tenant| owners.of_namespace(namespace).iter().any(|owner| owner == tenant))
}

fn namespaces(store: &StoreView, query: &Query) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for source in &store.sources {
        let (owners, results) = (Owners::of(store, source), store.results(source, &reads(store.registry())));
        for namespace in source.all::<Namespace>().filter(|it| is_of_tenant(query, &owners, &it.metadata.name)) {
            let meta = &namespace.metadata;
            let key = applier(meta);
            let parent = key.as_ref().and_then(|key| source.get::<Kustomization>(key));
            let ready = match parent {
                Some(parent) => readiness(parent),
                None if key.is_none() => Cell::default(),
                None if source.knows_all(Kustomization::KIND) => Cell::status(Tone::Warn, "gone"),
                None => Cell::unknown(),
            };
            let cells = cells![
                &meta.name,
                owners.cell(&meta.name),
                if meta.is_terminating() { Cell::status(Tone::Warn, "terminating") } else { "active".into() },
                key.map(|key| key.to_string()),
                ready,
                parent.map(|parent| parent.origin(source)),
                parent.map(|parent| &parent.spec.path),
                meta.creation_timestamp,
            ];
            let inside = Link::to("kustomizations").within(&meta.name);
            rows.push(Row::of(source, namespace).judged(&results).cells(cells).leading_to(inside));
        }
    }
    Ok(rows)
}

fn inventory_link(source: &Source, kustomization: &Kustomization) -> Link {
    Link::to("inventory").with("of", &kustomization.metadata.key().to_string()).in_source(source)
}

fn kustomizations(store: &StoreView, query: &Query) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for source in &store.sources {
        let (owners, results) = (Owners::of(store, source), store.results(source, &reads(store.registry())));
        for it in source.all::<Kustomization>().filter(|it| is_of_tenant(query, &owners, &it.metadata.namespace)) {
            let cells = cells![
                &it.metadata.namespace,
                &it.metadata.name,
                owners.cell(&it.metadata.namespace),
                readiness(it),
                if it.spec.prune { "on" } else { "off" },
                it.status.inventory.entries.len(),
                it.origin(source),
                &it.spec.path,
                applier(&it.metadata).map(|key| key.to_string()),
                it.metadata.creation_timestamp,
            ];
            let mut row = Row::of(source, it).judged(&results).cells(cells).leading_to(inventory_link(source, it));
            if let Some(failure) = it.status.conditions.get("Ready").filter(|ready| ready.status == "False") {
                row.notes.line(Tone::Bad, crate::text::without_url_credentials(&failure.message));
            }
            rows.push(row);
        }
    }
    Ok(rows)
}

fn inventory(store: &StoreView, query: &Query) -> Result<Vec<Row>> {
    let Some(key) = query.term("of").map(|text| Key::parse(text, "flux-system")) else {
        misuse!("say whose inventory, as NAMESPACE/NAME")
    };
    let mut rows = Vec::new();
    for source in query.sources(store) {
        let Some(kustomization) = source.get::<Kustomization>(&key) else { continue };
        for object in kustomization.objects() {
            let mut row = Row::named(&source.name, &object.key.name);
            row = row.cells(cells![&object.kind, &object.key.namespace, &object.key.name, &object.group]);
            // An object of another cluster must not be taken for its namesake here.
            rows.push(if kustomization.is_remote() { row } else { Row { object, ..row } });
        }
    }
    Ok(rows)
}

pub fn resources(_: &StoreView, source: &Source, scope: &TenantScope) -> Vec<TenantResource> {
    let resource = |it: &Kustomization| TenantResource {
        row: Row::of(source, it).leading_to(inventory_link(source, it)),
        noun: "Kustomization",
        state: readiness(it),
        detail: format!("{} {}", it.origin(source), it.spec.path),
    };
    scope.namespaces.iter().flat_map(|namespace| source.within(namespace)).map(resource).collect()
}

pub fn gauges(store: &StoreView) -> Vec<Gauge> {
    let share = store.sources.iter().flat_map(Source::all).map(|it| readiness(it).tone).collect();
    vec![Gauge { label: "Kustomizations ready", share, link: Link::to("kustomizations") }]
}
