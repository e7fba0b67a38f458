//! The Namespaces and Kustomizations views.

use itertools::Itertools;

use super::health::{self, Reconciled, inventory_link, state_of};
use super::{APPLIED_KINDS, GitRepository, Kustomization, OciRepository, applier};
use crate::areas::tenancy::{Namespace, Owners};
use crate::cells;
use crate::engine::{Cell, Gauge, Link, Query, Registry, Result, Row, StoreView, Table, Term, Tone};
use crate::sources::{Kind, Object, ObjectRef, Part, Projection, Source};

pub const TENANT: Term = Term { name: "tenant", help: "Only this tenant's" };

pub static NAMESPACES: Table = Table {
    name: "namespaces",
    aliases: &["namespace", "ns"],
    title: "Namespaces",
    short_title: Some("NS"),
    about: "Namespaces with their tenant, and what applies them from where",
    key: Some('3'),
    columns: &["NAME", "TENANT", "STATUS", "APPLIED BY", "READY", "REPOSITORY", "PATH", "AGE"],
    spare: &["AGE", "REPOSITORY", "PATH", "STATUS"],
    terms: &[TENANT],
    shows: &[Namespace::KIND],
    reads,
    rows: namespaces,
    empty: "There is no such namespace.",
    ..Table::DEFAULT
};

pub static KUSTOMIZATIONS: Table = Table {
    name: "kustomizations",
    aliases: &["kustomization", "ks"],
    title: "Kustomizations",
    about: "Flux Kustomizations with their tenant, source and readiness",
    columns: &["NAMESPACE", "NAME", "TENANT", "READY", "PRUNE", "OBJECTS", "REPOSITORY", "PATH", "APPLIED BY", "AGE"],
    spare: &["AGE", "APPLIED BY", "REPOSITORY", "PATH", "PRUNE", "OBJECTS"],
    terms: &[TENANT],
    shows: &[Kustomization::KIND],
    reads,
    rows: kustomizations,
    empty: "There is no Kustomization here.",
    parts: |store, source, query| {
        Some([in_one_namespace(store, query, &[Kustomization::KIND])?, referred_to(source)].concat())
    },
    ..Table::DEFAULT
};

pub fn reads(registry: &Registry) -> Vec<&'static Kind> {
    APPLIED_KINDS.iter().chain(health::KINDS).copied().chain(registry.tenant_kinds()).unique().collect()
}

/// For a table whose rows need only these kinds of one namespace, and whose that namespace is.
pub fn in_one_namespace(store: &StoreView, query: &Query, kinds: &[&'static Kind]) -> Option<Vec<Part>> {
    let namespace = query.namespace.as_ref()?;
    Some(kinds.iter().map(|kind| Part::within(kind, namespace)).chain(Owners::parts_for(store, namespace)).collect())
}

/// The repositories that the loaded Kustomizations name, for their URLs.
pub fn referred_to(source: &Source) -> Vec<Part> {
    let part = |named: ObjectRef| {
        let kind = [GitRepository::KIND, OciRepository::KIND].into_iter().find(|kind| kind.describes(&named))?;
        Some(Part::within(kind, &named.key.namespace))
            .filter(|_| !source.collection(kind).objects.contains_key(&named.key))
    };
    source.all().map(Kustomization::source).filter_map(part).unique().collect()
}

pub fn is_of_tenant(query: &Query, owners: &Owners, namespace: &str) -> bool {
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
                Some(parent) => state_of(parent),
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

fn kustomizations(store: &StoreView, query: &Query) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for source in &store.sources {
        let (owners, results) = (Owners::of(store, source), store.results(source, &reads(store.registry())));
        for it in source.all::<Kustomization>().filter(|it| is_of_tenant(query, &owners, &it.metadata.namespace)) {
            let cells = cells![
                &it.metadata.namespace,
                &it.metadata.name,
                owners.cell(&it.metadata.namespace),
                state_of(it),
                if it.spec.prune { "on" } else { "off" },
                it.status.inventory.entries.len(),
                it.origin(source),
                &it.spec.path,
                applier(&it.metadata).map(|key| key.to_string()),
                it.metadata.creation_timestamp,
            ];
            let link = inventory_link(source, &it.reference()).map(Into::into);
            rows.push(Row { link, ..Row::of(source, it).judged(&results).cells(cells) });
        }
    }
    Ok(rows)
}

pub fn gauges(store: &StoreView) -> Vec<Gauge> {
    let gauge = |label, table: &'static Table| {
        let states = store.sources.iter().flat_map(|source| Reconciled::all(source, table.shows));
        Gauge { label, share: states.map(|it| it.cell().tone).collect(), link: Link::to(table.name) }
    };
    vec![gauge("Kustomizations ready", &KUSTOMIZATIONS), gauge("HelmReleases ready", &health::RELEASES)]
}
