//! The Tenants view, and a tenant's page: all that it owns in every area and source.

use std::collections::BTreeMap;

use itertools::Itertools;
use rayon::prelude::*;

use super::TenancySettings;
use super::access::ACCESS;
use super::index::{Owners, Tenant};
use super::{Membership, RoleBinding};
use crate::engine::audit::recent_changes;
use crate::engine::{
    Cell, Link, Query, Registry, Result, Row, StoreView, StyledText, Table, TenantResource, Term, Tone,
};
use crate::sources::{Key, Kind, Part, Source};
use crate::text::{Str, ago, count, truncated_list, truncated_list_of};
use crate::{cells, misuse};

/// Beyond so many namespaces, a tenant's are not gone through one by one.
const SUMMED_UP: usize = 40;
const FEW: usize = 5;

pub static TENANTS: Table = Table {
    name: "tenants",
    aliases: &["tnt"],
    title: "Tenants",
    about: "Tenants from labels, Capsule and Gardener, joined by name",
    key: Some('2'),
    columns: &["NAME", "ORIGIN", "NAMESPACES", "FINDINGS", "HOLDS"],
    spare: &["ORIGIN", "HOLDS"],
    reads,
    rows: tenants,
    empty: "No namespace has the tenant label, and there is no Capsule Tenant or Gardener Project.",
    detail: Some(summary),
    related: |row| {
        let of_tenant = |table| Link::to(table).with("tenant", &row.object.key.name);
        vec![("namespaces", of_tenant("namespaces")), ("findings", of_tenant("findings"))]
    },
    ..Table::DEFAULT
};

pub static TENANT: Table = Table {
    name: "tenant",
    title: "Tenant",
    about: "All that one tenant owns, and who has access",
    columns: &["SECTION", "NAMESPACE", "NAME", "STATE", "DETAIL"],
    spare: &["DETAIL"],
    terms: &[Term { name: "name", help: "The tenant" }],
    reads,
    rows: page,
    empty: "No source knows a tenant of this name.",
    parts,
    ..Table::DEFAULT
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

/// The pane beside a tenant: its health, people, clusters and last changes.
fn summary(store: &StoreView, row: &Row) -> StyledText {
    let (name, kinds) = (&row.object.key.name, reads(store.registry()));
    let (mut health, mut people, mut clusters, mut changes) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for source in &store.sources {
        let owners = Owners::of(store, source);
        let Some(tenant) = owners.tenants.get(name) else { continue };
        let namespaces = &tenant.scope.namespaces;
        let (results, is_inside) = (store.results(source, &kinds), |key: &Key| namespaces.contains(&key.namespace));
        let own = results.findings().filter(|it| {
            is_inside(&it.object.key) || it.object.kind == "Namespace" && namespaces.contains(&it.object.key.name)
        });
        health.extend(
            own.map(|it| (it.severity.tone(), format!("{}{}: {}", it.severity.tone().sign(), it.object, it.message))),
        );
        people.extend(
            tenant.tenant_declarations.iter().flat_map(|it| &it.members).map(|(who, role)| format!("{who} ({role})")),
        );
        let bindings = namespaces.iter().take(SUMMED_UP).flat_map(|it| source.within::<RoleBinding>(it));
        people.extend(bindings.flat_map(|it| &it.subjects).filter(|it| !it.is_account()).map(ToString::to_string));
        clusters.extend(
            (!namespaces.is_empty())
                .then(|| format!("{}: {}", source.name, truncated_list_of(namespaces, namespaces.len()))),
        );
        changes.extend(recent_changes(source, |target| {
            let place = target.rsplit(' ').next().and_then(|key| key.split('/').next()).unwrap_or_default();
            namespaces.contains(place) || place.rsplit(':').next() == Some(name)
        }));
    }
    let (faults, is_complete) = (health.len(), store.gaps(&kinds).is_empty());
    health.sort();
    health.truncate(FEW);
    health.extend((faults > FEW).then(|| (Tone::Plain, format!("and {} more", faults - FEW))));
    health.extend((faults == 0 && is_complete).then(|| (Tone::Good, "✓ no finding".into())));
    let people = people.iter().unique_by(|it| it.split(" (").next()).collect_vec();
    let changes = changes
        .into_iter()
        .sorted()
        .rev()
        .take(FEW)
        .map(|(time, change)| (Tone::Plain, format!("{}: {change}", ago(time))));
    let mut page = StyledText::default();
    page.section("Health", health)
        .section("People", people.first().map(|_| (Tone::Plain, truncated_list(&people))))
        .section("Clusters", clusters.into_iter().map(|it| (Tone::Plain, it)))
        .section("Last changes", changes);
    page
}

/// First who the tenant is, and then what is in its namespaces.
fn parts(store: &StoreView, source: &Source, query: &Query) -> Option<Vec<Part>> {
    let (name, declaring) = (query.term("name")?, store.registry().tenant_kinds());
    let name = store.settings().section::<TenancySettings>().aliases.get(name).map_or(name, Str::as_str);
    let mut parts = declaring.iter().copied().map(Part::all).collect_vec();
    let owners = Owners::of(store, source);
    let namespaces = owners.tenants.get(name).iter().flat_map(|it| &it.scope.namespaces).collect_vec();
    for kind in reads(store.registry()).into_iter().filter(|kind| !namespaces.is_empty() && !declaring.contains(kind)) {
        match namespaces.len() > SUMMED_UP {
            _ if kind.optional.is_some() || kind.advisory => {}
            true => parts.push(Part::all(kind)),
            false => parts.extend(namespaces.iter().map(|namespace| Part::within(kind, namespace))),
        }
    }
    let referred = store.registry().areas.iter().flat_map(|area| (area.referred_to)(source));
    Some(parts.into_iter().chain(referred).collect())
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
