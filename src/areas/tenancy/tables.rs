//! The Tenants view, and a tenant's page: all that it owns in every area and source.

use std::collections::BTreeMap;

use itertools::Itertools;
use rayon::prelude::*;

use super::Membership;
use super::TenancySettings;
use super::access::ACCESS;
use super::index::{Owners, Tenant};
use crate::engine::{Cell, Link, Query, Registry, Result, Row, StoreView, Table, TenantResource, Term, Tone};
use crate::sources::{Kind, Source};
use crate::text::{Str, count};
use crate::{cells, misuse};

pub static TENANTS: Table = Table {
    name: "tenants",
    aliases: &["tnt"],
    title: "Tenants",
    about: "Tenants from labels, Capsule and Gardener, joined by name",
    key: Some('2'),
    columns: &["NAME", "ORIGIN", "NAMESPACES", "FINDINGS", "HOLDS"],
    spare: &["ORIGIN", "HOLDS"],
    terms: &[],
    shows: &[],
    reads,
    rows: tenants,
    empty: "No namespace has the tenant label, and there is no Capsule Tenant or Gardener Project.",
};

pub static TENANT: Table = Table {
    name: "tenant",
    aliases: &[],
    title: "Tenant",
    about: "All that one tenant owns, and who has access",
    key: None,
    columns: &["SECTION", "NAMESPACE", "NAME", "STATE", "DETAIL"],
    spare: &["DETAIL"],
    terms: &[Term { name: "name", help: "The tenant" }],
    shows: &[],
    reads,
    rows: page,
    empty: "No source knows a tenant of this name.",
};

fn reads(registry: &Registry) -> Vec<&'static Kind> {
    let held =
        registry.areas.iter().filter_map(|area| area.resources).flat_map(|resources| resources.kinds.iter().copied());
    registry.tenant_kinds().into_iter().chain(held).unique().collect()
}

fn resources(
    store: &StoreView,
    source: &Source,
    tenant: &Tenant,
    results: &crate::engine::RuleResults,
) -> Vec<TenantResource> {
    let areas = store.registry().areas.iter().filter_map(|area| area.resources);
    let mut resources = areas.flat_map(|resources| (resources.answer)(store, source, &tenant.scope)).collect_vec();
    for resource in &mut resources {
        resource.row.findings = results.about(&resource.row.object);
    }
    resources
}

fn tenants(store: &StoreView, _: &Query) -> Result<Vec<Row>> {
    #[derive(Default)]
    struct Totals {
        sources: Vec<Str>,
        origins: Vec<&'static str>,
        namespaces: usize,
        findings: Vec<Tone>,
        nouns: BTreeMap<&'static str, usize>,
    }
    let kinds = reads(store.registry());
    let complete = store.gaps(&kinds).is_empty();
    let mut all: BTreeMap<Str, Totals> = BTreeMap::new();
    for source in &store.sources {
        let (owners, results) = (Owners::of(store, source), store.results(source, &kinds));
        let tally = |tenant| {
            let held = resources(store, source, tenant, &results);
            let findings = held.iter().flat_map(|it| &it.row.findings).map(|finding| finding.severity.tone());
            (findings.collect_vec(), held.iter().counts_by(|it| it.noun))
        };
        let tallies: Vec<_> = owners.tenants.par_iter().map(|(_, tenant)| tally(tenant)).collect();
        for ((name, tenant), (findings, nouns)) in owners.tenants.iter().zip(tallies) {
            let totals = all.entry(name.clone()).or_default();
            totals.sources.push(source.name.clone());
            totals.origins.extend(tenant.tenant_declarations.iter().map(|declaration| declaration.origin));
            totals.namespaces += tenant.scope.namespaces.len();
            totals.findings.extend(findings);
            nouns.into_iter().for_each(|(noun, n)| *totals.nouns.entry(noun).or_default() += n);
        }
    }
    let row = |(name, totals): (Str, Totals)| {
        let findings = match totals.findings.iter().min() {
            Some(worst) => Cell::from(totals.findings.len()).toned(*worst),
            None if complete => 0.into(),
            None => Cell::unknown(),
        };
        let held = totals.nouns.iter().filter(|(noun, _)| !["Namespace", ACCESS].contains(noun));
        let holds = held.map(|(noun, n)| count(*n, noun)).join(", ");
        let cells =
            cells![&name, Cell::list(totals.origins.iter().sorted().dedup()), totals.namespaces, findings, holds];
        Row::named(&totals.sources.join(","), &name).cells(cells).leading_to(Link::to("tenant").with("name", &name))
    };
    Ok(all.into_iter().map(row).collect())
}

fn page(store: &StoreView, query: &Query) -> Result<Vec<Row>> {
    let Some(name) = query.term("name") else { misuse!("say which tenant; `tenants` lists them") };
    let name = store.settings().section::<TenancySettings>().aliases.get(name).map_or(name, Str::as_str);
    let kinds = reads(store.registry());
    let mut all = Vec::new();
    for source in &store.sources {
        let owners = Owners::of(store, source);
        let Some(tenant) = owners.tenants.get(name) else { continue };
        for declaration in &tenant.tenant_declarations {
            let mut row = Row::named(&source.name, &declaration.tenant);
            row.object = declaration.object.clone().unwrap_or(row.object);
            let is_ours = row.object == Membership::object(&declaration.tenant);
            // A member is no object: deleting the one that declares it would take the whole tenant.
            let member = |(who, role): &(String, String)| TenantResource {
                row: Row { owner: is_ours.then(|| declaration.tenant.clone()), ..Row::named(&source.name, who) },
                noun: ACCESS,
                state: role.as_str().into(),
                detail: who.clone(),
            };
            all.extend(declaration.members.iter().map(member));
            all.push(TenantResource {
                row,
                noun: "Origin",
                state: declaration.origin.into(),
                detail: count(declaration.namespaces.len(), "namespace"),
            });
        }
        all.extend(resources(store, source, tenant, &store.results(source, &kinds)));
    }
    if all.is_empty() && store.gaps(&kinds).is_empty() {
        misuse!("no source knows a tenant named {name}; `tenants` lists them");
    }
    all.sort_by_key(|resource| {
        (resource.noun != "Origin", resource.noun != "Namespace", resource.noun == ACCESS, resource.noun)
    });
    let lay_out = |TenantResource { row, noun, state, detail }| {
        let cells = cells![noun, &row.object.key.namespace, &row.object.key.name, state, detail];
        row.cells(cells)
    };
    Ok(all.into_iter().map(lay_out).collect())
}
