//! The Tenants view, and a tenant's page: all that it owns in every area and source.

use std::collections::BTreeMap;

use itertools::Itertools;
use rayon::prelude::*;

use super::Membership;
use super::access::ACCESS;
use super::index::{Owners, Tenant};
use crate::engine::{Cell, Holding, Link, Query, Registry, Result, Row, Table, Term, Tone, World};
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
        registry.areas.iter().filter_map(|area| area.holdings).flat_map(|holdings| holdings.kinds.iter().copied());
    registry.tenant_kinds().into_iter().chain(held).unique().collect()
}

fn holdings(world: &World, source: &Source, tenant: &Tenant, surveys: &crate::engine::Surveys) -> Vec<Holding> {
    let areas = world.registry().areas.iter().filter_map(|area| area.holdings);
    let mut holdings = areas.flat_map(|holdings| (holdings.answer)(world, source, &tenant.estate)).collect_vec();
    for holding in &mut holdings {
        holding.row.findings = surveys.about(&holding.row.object);
    }
    holdings
}

fn tenants(world: &World, _: &Query) -> Result<Vec<Row>> {
    #[derive(Default)]
    struct Totals {
        sources: Vec<Str>,
        origins: Vec<&'static str>,
        namespaces: usize,
        findings: Vec<Tone>,
        nouns: BTreeMap<&'static str, usize>,
    }
    let kinds = reads(world.registry());
    let complete = world.gaps(&kinds).is_empty();
    let mut all: BTreeMap<Str, Totals> = BTreeMap::new();
    for source in &world.sources {
        let (owners, surveys) = (Owners::of(world, source), world.surveys(source, &kinds));
        let tally = |tenant| {
            let held = holdings(world, source, tenant, &surveys);
            let findings = held.iter().flat_map(|it| &it.row.findings).map(|finding| finding.severity.tone());
            (findings.collect_vec(), held.iter().counts_by(|it| it.noun))
        };
        let tallies: Vec<_> = owners.tenants.par_iter().map(|(_, tenant)| tally(tenant)).collect();
        for ((name, tenant), (findings, nouns)) in owners.tenants.iter().zip(tallies) {
            let totals = all.entry(name.clone()).or_default();
            totals.sources.push(source.name.clone());
            totals.origins.extend(tenant.claims.iter().map(|claim| claim.origin));
            totals.namespaces += tenant.estate.namespaces.len();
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

fn page(world: &World, query: &Query) -> Result<Vec<Row>> {
    let Some(name) = query.term("name") else { misuse!("say which tenant; `tenants` lists them") };
    let name = world.settings().tenancy.aliases.get(name).map_or(name, Str::as_str);
    let kinds = reads(world.registry());
    let mut all = Vec::new();
    for source in &world.sources {
        let owners = Owners::of(world, source);
        let Some(tenant) = owners.tenants.get(name) else { continue };
        for claim in &tenant.claims {
            let mut row = Row::named(&source.name, &claim.tenant);
            row.object = claim.object.clone().unwrap_or(row.object);
            let is_ours = row.object == Membership::object(&claim.tenant);
            // A member is no object: deleting the one that declares it would take the whole tenant.
            let member = |(who, role): &(String, String)| Holding {
                row: Row { owner: is_ours.then(|| claim.tenant.clone()), ..Row::named(&source.name, who) },
                noun: ACCESS,
                state: role.as_str().into(),
                detail: who.clone(),
            };
            all.extend(claim.members.iter().map(member));
            all.push(Holding {
                row,
                noun: "Origin",
                state: claim.origin.into(),
                detail: count(claim.namespaces.len(), "namespace"),
            });
        }
        all.extend(holdings(world, source, tenant, &world.surveys(source, &kinds)));
    }
    if all.is_empty() && world.gaps(&kinds).is_empty() {
        misuse!("no source knows a tenant named {name}; `tenants` lists them");
    }
    all.sort_by_key(|holding| {
        (holding.noun != "Origin", holding.noun != "Namespace", holding.noun == ACCESS, holding.noun)
    });
    let lay_out = |Holding { row, noun, state, detail }| {
        let cells = cells![noun, &row.object.key.namespace, &row.object.key.name, state, detail];
        row.cells(cells)
    };
    Ok(all.into_iter().map(lay_out).collect())
}
