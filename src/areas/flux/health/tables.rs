//! The views of Flux's HelmReleases and sources.

use super::{KINDS, Reconciled, SOURCE_KINDS, as_source, inventory_link, state_of};
use crate::areas::flux::kinds::FluxRelease;
use crate::areas::flux::tables::{TENANT, in_one_namespace, is_of_tenant, reads};
use crate::areas::flux::{Kustomization, applier};
use crate::areas::tenancy::Owners;
use crate::cells;
use crate::engine::{Query, Result, Row, StoreView, Table, TenantResource, TenantScope};
use crate::sources::{Object, Projection, Source};

pub static RELEASES: Table = Table {
    name: "helmreleases",
    aliases: &["helmrelease", "hr"],
    title: "HelmReleases",
    about: "Flux HelmReleases with their tenant, chart and readiness",
    columns: &["NAMESPACE", "NAME", "TENANT", "READY", "CHART", "VERSION", "APPLIED BY", "AGE"],
    spare: &["AGE", "APPLIED BY", "VERSION", "CHART"],
    terms: &[TENANT],
    shows: &[FluxRelease::KIND],
    reads,
    rows: releases,
    empty: "There is no HelmRelease of Flux's here.",
    parts: |store, _, query| in_one_namespace(store, query, &[FluxRelease::KIND]),
    ..Table::DEFAULT
};

pub static SOURCES: Table = Table {
    name: "sources",
    aliases: &["source", "gitrepositories", "ocirepositories", "helmrepositories"],
    title: "Flux sources",
    about: "Flux's repositories, charts and buckets, with the revision that each has fetched",
    columns: &["KIND", "NAMESPACE", "NAME", "TENANT", "READY", "URL", "REVISION", "AGE"],
    spare: &["AGE", "REVISION", "URL", "TENANT"],
    terms: &[TENANT],
    shows: &SOURCE_KINDS,
    reads,
    rows: sources,
    empty: "There is no source of Flux's here.",
    parts: |store, _, query| in_one_namespace(store, query, &SOURCE_KINDS),
    ..Table::DEFAULT
};

fn chart(release: &FluxRelease) -> &str {
    let named = &release.spec.chart.spec.chart;
    if named.is_empty() { &release.spec.chart_ref.name } else { named }
}

fn releases(store: &StoreView, query: &Query) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for source in &store.sources {
        let (owners, results) = (Owners::of(store, source), store.results(source, &reads(store.registry())));
        for it in source.all::<FluxRelease>().filter(|it| is_of_tenant(query, &owners, &it.metadata.namespace)) {
            let (meta, version) = (&it.metadata, &it.status.last_attempted_revision);
            let (tenant, parent) = (owners.cell(&meta.namespace), applier(meta).map(|key| key.to_string()));
            let cells = cells![
                &meta.namespace,
                &meta.name,
                tenant,
                state_of(it),
                chart(it),
                version,
                parent,
                meta.creation_timestamp
            ];
            let link = inventory_link(source, &it.reference()).map(Into::into);
            rows.push(Row { link, ..Row::of(source, it).judged(&results).cells(cells) });
        }
    }
    Ok(rows)
}

fn sources(store: &StoreView, query: &Query) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for source in &store.sources {
        let (owners, results) = (Owners::of(store, source), store.results(source, &reads(store.registry())));
        for it in Reconciled::all(source, &SOURCE_KINDS) {
            let (kind, meta) = (it.object.kind().name, it.object.meta());
            let Some((spec, status)) = as_source(it.object).filter(|_| is_of_tenant(query, &owners, &meta.namespace))
            else {
                continue;
            };
            let (tenant, revision) = (owners.cell(&meta.namespace), &status.artifact.revision);
            let cells = cells![
                kind,
                &meta.namespace,
                &meta.name,
                tenant,
                it.cell(),
                &spec.url,
                revision,
                meta.creation_timestamp
            ];
            rows.push(Row::of(source, it.object).judged(&results).cells(cells));
        }
    }
    Ok(rows)
}

pub fn resources(_: &StoreView, source: &Source, scope: &TenantScope) -> Vec<TenantResource> {
    let detail = |object: &dyn Object| match (object.downcast::<Kustomization>(), object.downcast::<FluxRelease>()) {
        (Some(it), _) => format!("{} {}", it.origin(source), it.spec.path),
        (_, Some(it)) => format!("chart {} {}", chart(it), it.status.last_attempted_revision),
        _ => as_source(object).map(|(spec, _)| spec.url.to_string()).unwrap_or_default(),
    };
    let resource = |it: Reconciled| TenantResource {
        row: Row { link: inventory_link(source, &it.object.reference()).map(Into::into), ..Row::of(source, it.object) },
        noun: it.object.kind().name,
        state: it.cell(),
        detail: detail(it.object),
    };
    let held = KINDS
        .iter()
        .flat_map(|kind| scope.namespaces.iter().flat_map(|namespace| source.objects_within(kind, namespace)));
    held.filter_map(Reconciled::of).map(resource).collect()
}
