//! The APIC view, and the fabric's part of a tenant's page.

use itertools::Itertools;

use super::clusters::{Cni, KINDS, endpoint_group};
use super::names::{BUILT_IN, TenantMode};
use super::{FabricOwner, Ownership};
use crate::areas::tenancy::Namespace;
use crate::areas::tenancy::TenancySettings;
use crate::cells;
use crate::engine::{
    Cell, Link, Query, Result, Row, StoreView, Table, TenantDeclaration, TenantResource, TenantScope, Term, Tone,
};
use crate::sources::apic::{ApicObject, Dn, Fabric, ManagedObject};
use crate::sources::{Key, Object, ObjectRef, Projection, Source};

pub static TABLE: Table = Table {
    name: "apic",
    aliases: &["aci", "epgs"],
    title: "APIC",
    about: "ACI tenants as trees, with the cluster that owns each object",
    key: Some('7'),
    columns: &["OBJECT", "KIND", "OWNER", "DETAIL"],
    spare: &["DETAIL"],
    terms: &[
        Term { name: "tenant", help: "Only this ACI tenant" },
        Term { name: "cluster", help: "Only what this system id owns" },
        Link::SOURCE,
    ],
    shows: &[ApicObject::KIND],
    reads: |_| KINDS.to_vec(),
    rows,
    empty: "The APIC has no such tenant or cluster.",
    ..Table::DEFAULT
};

fn noun(class: &str) -> Option<&'static str> {
    Some(match class {
        "fvAp" => "profile",
        "fvAEPg" => "EPG",
        "fvBD" => "bridge domain",
        "vzBrCP" => "contract",
        "vzFilter" => "filter",
        "fvCtx" => "VRF",
        "l3extOut" => "L3Out",
        _ => return None,
    })
}

fn owner_cell(fabric: &Ownership, dn: &Dn) -> Cell {
    let tone = match fabric.owner(dn) {
        _ if fabric.is_leftover(dn) => Tone::Warn,
        FabricOwner::Cluster(_) => Tone::Plain,
        _ => Tone::Muted,
    };
    Cell::from(fabric.describe(dn)).toned(tone)
}

/// What stands for the cluster that owns the object.
pub fn owner(source: &Source, object: &dyn Object) -> Option<ObjectRef> {
    let fabric = Ownership::in_source(source)?;
    let root = fabric.root(fabric.cluster_of(&Dn::new(&*object.meta().name))?)?;
    Some(ApicObject::at(&root.dn).reference())
}

fn detail(fabric: &Ownership, mo: &ManagedObject) -> String {
    let of = |class: &str, attribute: &str| {
        fabric.tree.below(&mo.dn).filter(|it| it.class == class).map(|it| it.get(attribute)).join(", ")
    };
    match mo.class.as_str() {
        "fvAEPg" => of("fvRsBd", "tnFvBDName"),
        "fvBD" => of("fvSubnet", "ip"),
        "vzFilter" => of("vzEntry", "name"),
        "l3extOut" => of("l3extInstP", "name"),
        _ => String::new(),
    }
}

fn rows(store: &StoreView, query: &Query) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for (source, fabric) in query.sources(store).filter_map(|it| Some((it, Ownership::in_source(it)?))) {
        let results = store.results(source, KINDS);
        let row = |dn: &Dn, depth| {
            let owner = fabric.cluster_of(dn).map(Into::into);
            Row { depth, owner, ..Row::of(source, &ApicObject::at(dn)).judged(&results) }
        };
        let clusters = fabric.clusters().into_iter().filter(|id| query.admits("cluster", id));
        for (id, root) in clusters.filter_map(|id| Some((id, fabric.root(id)?))) {
            let homes = fabric.tenants_of(id);
            let contexts = store.sources.iter().filter(|it| Cni::in_source(it).is_some_and(|cni| cni.is(id)));
            let connected = contexts.map(|it| format!(", context {}", it.name)).join("");
            if query.term("tenant").is_none_or(|tenant| homes.contains(tenant)) {
                let detail = format!("in {}{connected}", homes.iter().join(", "));
                let cells = cells![id, "cluster", owner_cell(&fabric, &root.dn), detail];
                rows.push(Row { owner: Some(id.into()), ..row(&root.dn, 0) }.cells(cells));
            }
        }
        for tenant in fabric.tree.of_class("fvTenant").filter(|it| query.admits("tenant", it.name())) {
            let inside = fabric.tree.below(&tenant.dn).filter_map(|mo| Some((mo, noun(&mo.class)?)));
            let inside = inside.collect_vec();
            let clusters = inside.iter().flat_map(|(mo, _)| fabric.claimants(&mo.dn)).unique().sorted().join(", ");
            let inside =
                inside.into_iter().filter(|(mo, _)| query.term("cluster").is_none_or(|id| fabric.serves(&mo.dn, id)));
            // A name may be the start of its sibling's, and plain order would then put that one among its children.
            let inside = inside
                .sorted_by_cached_key(|(mo, _)| (!mo.dn.as_str().contains("/ap-"), mo.dn.as_str().replace('/', " ")))
                .collect_vec();
            if inside.is_empty() && query.term("cluster").is_some() {
                continue;
            }
            let (owner, whose, mode) = match fabric.mode(tenant.name()) {
                TenantMode::Dedicated => {
                    (Some(tenant.name().into()), format!("cluster {}", tenant.name()), "dedicated".into())
                }
                TenantMode::PreExisting if clusters.is_empty() => (None, "foreign".into(), "pre-existing".into()),
                TenantMode::PreExisting => (None, "shared".into(), format!("pre-existing, holds {clusters}")),
            };
            rows.push(Row { owner, ..row(&tenant.dn, 0) }.cells(cells![tenant.name(), "tenant", whose, mode]));
            for (mo, noun) in inside {
                let cells = cells![mo.name(), noun, owner_cell(&fabric, &mo.dn), detail(&fabric, mo)];
                rows.push(row(&mo.dn, if mo.class == "fvAEPg" { 2 } else { 1 }).cells(cells));
            }
        }
    }
    Ok(rows)
}

pub fn tenant_declarations(_: &StoreView, source: &Source) -> Vec<TenantDeclaration> {
    let tenants = Fabric::of(source).into_iter().flat_map(|tree| tree.of_class("fvTenant"));
    let declaration = |tenant: &ManagedObject| TenantDeclaration {
        tenant: tenant.name().into(),
        origin: "ACI",
        object: Some(ApicObject::at(&tenant.dn).reference()),
        namespaces: Vec::new(),
        members: Vec::new(),
    };
    tenants.filter(|tenant| !BUILT_IN.contains(&tenant.name())).map(declaration).collect()
}

/// In an APIC, the EPGs of the ACI tenant of that name. In a cluster, those that the tenant's namespaces name.
pub fn resources(store: &StoreView, source: &Source, scope: &TenantScope) -> Vec<TenantResource> {
    let resource = |source: &Source, epg: &Dn, state, detail| TenantResource {
        row: Row::of(source, &ApicObject::at(epg)),
        noun: "EPG",
        state,
        detail,
    };
    if let Some(fabric) = Ownership::in_source(source) {
        let aliases =
            store.settings().section::<TenancySettings>().aliases.iter().filter(|(_, tenant)| **tenant == scope.tenant);
        let names = aliases.map(|(alias, _)| alias).chain([&scope.tenant]);
        let epgs = names.flat_map(|name| fabric.tree.below(&Dn::tenant(name))).filter(|mo| mo.class == "fvAEPg");
        return epgs.map(|epg| resource(source, &epg.dn, owner_cell(&fabric, &epg.dn), detail(&fabric, epg))).collect();
    }
    let apic = store.sources.iter().find_map(|it| Some((it, Fabric::of(it)?)));
    let namespaces = scope.namespaces.iter().filter_map(|name| source.get::<Namespace>(&Key::global(name)));
    let named =
        namespaces.filter_map(|it| Some((endpoint_group(&it.metadata)?.ok()?, &it.metadata.name))).into_group_map();
    let of_namespaces = |(epg, users): (Dn, Vec<_>)| {
        let state = match apic {
            Some((_, tree)) if tree.has(&epg) => Cell::status(Tone::Good, "exists"),
            Some(_) => Cell::status(Tone::Bad, "missing"),
            None => Cell::unknown(),
        };
        resource(
            apic.map_or(source, |(apic, _)| apic),
            &epg,
            state,
            format!("of {}", crate::text::truncated_list(users)),
        )
    };
    named.into_iter().sorted().map(of_namespaces).collect()
}
