//! Who owns which namespace. Tenants of different systems join by equal name, or by an alias in the settings.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use itertools::Itertools;

use super::TenancySettings;
use super::members::Membership;
use super::{CapsuleTenant, ClusterRoleBinding, Namespace};
use crate::engine::{Cell, StoreView, TenantDeclaration, TenantScope};
use crate::sources::{Key, Object, Part, Projection, Source};
use crate::text::Str;

/// One source's part of a tenant.
#[derive(Default)]
pub struct Tenant {
    pub scope: TenantScope,
    pub tenant_declarations: Vec<TenantDeclaration>,
}

pub struct Owners {
    pub tenants: BTreeMap<Str, Tenant>,
    by_namespace: HashMap<Str, Vec<Str>>,
    complete: bool,
}

impl Owners {
    pub fn of(store: &StoreView, source: &Source) -> Arc<Self> {
        let kinds = store.registry().tenant_kinds();
        source.derive("owners", source.revisions(&kinds), |_| {
            let complete = kinds.iter().all(|kind| source.collection(kind).state.gap_reason().is_none());
            let mut owners = Self { tenants: BTreeMap::new(), by_namespace: HashMap::new(), complete };
            let tenant_declarations = store.registry().areas.iter().filter_map(|area| area.tenant_declarations);
            for declaration in
                tenant_declarations.flat_map(|tenant_declarations| (tenant_declarations.answer)(store, source))
            {
                let name = store
                    .settings()
                    .section::<TenancySettings>()
                    .aliases
                    .get(&declaration.tenant)
                    .unwrap_or(&declaration.tenant)
                    .clone();
                let tenant = owners.tenants.entry(name.clone()).or_default();
                tenant.scope.tenant = name.clone();
                for namespace in
                    declaration.namespaces.iter().filter(|it| tenant.scope.namespaces.insert((*it).clone()))
                {
                    owners.by_namespace.entry(namespace.clone()).or_default().push(name.clone());
                }
                tenant.tenant_declarations.push(declaration);
            }
            owners
        })
    }

    /// All that [`Self::of_namespace`] needs loaded for this one namespace. Bindings declare members, not namespaces.
    pub fn parts_for(store: &StoreView, namespace: &str) -> impl Iterator<Item = Part> {
        let kinds = store.registry().tenant_kinds().into_iter().filter(|kind| *kind != ClusterRoleBinding::KIND);
        kinds.map(|kind| Part(kind, Key::global(if kind == Namespace::KIND { namespace } else { "" })))
    }

    /// Usually one. Two systems may disagree.
    pub fn of_namespace(&self, namespace: &str) -> &[Str] {
        self.by_namespace.get(namespace).map_or(&[], Vec::as_slice)
    }

    pub fn cell(&self, namespace: &str) -> Cell {
        match self.of_namespace(namespace) {
            [] if self.complete => Cell::default(),
            [] => Cell::unknown(),
            tenants => tenants.join(",").into(),
        }
    }
}

pub fn tenant_declarations(store: &StoreView, source: &Source) -> Vec<TenantDeclaration> {
    let label = &store.settings().section::<TenancySettings>().label;
    let by = |tenant_of: &dyn Fn(&Namespace) -> Vec<&str>| {
        let pairs = source
            .all::<Namespace>()
            .flat_map(|it| tenant_of(it).into_iter().map(|name| (name, it.metadata.name.clone())));
        pairs.into_group_map()
    };
    let labelled =
        by(&|namespace| namespace.metadata.labels.get(label).filter(|name| !name.is_empty()).into_iter().collect());
    let mut in_capsule =
        by(&|namespace| <[_; 2]>::from(namespace.capsule_marks()).into_iter().flatten().dedup().collect());

    let mut tenant_declarations = Vec::new();
    for (tenant, namespaces) in labelled {
        tenant_declarations.push(TenantDeclaration {
            tenant: tenant.into(),
            origin: "label",
            object: None,
            namespaces,
            members: Vec::new(),
        });
    }
    for (binding, membership) in source.all::<ClusterRoleBinding>().filter_map(|it| Some((it, Membership::of(it)?))) {
        let members = membership.members.iter().map(|member| (member.to_string(), "member".into())).collect();
        tenant_declarations.push(TenantDeclaration {
            tenant: membership.tenant,
            origin: "tenure",
            object: Some(binding.reference()),
            namespaces: Vec::new(),
            members,
        });
    }
    for tenant in source.all::<CapsuleTenant>() {
        let marked = in_capsule.remove(tenant.metadata.name.as_str()).unwrap_or_default();
        tenant_declarations.push(TenantDeclaration {
            tenant: tenant.metadata.name.clone(),
            origin: "Capsule",
            object: Some(tenant.reference()),
            namespaces: marked.into_iter().chain(tenant.listed_namespaces().cloned()).unique().collect(),
            members: tenant
                .spec
                .owners
                .iter()
                .chain(&tenant.status.owners)
                .unique()
                .map(|owner| (owner.to_string(), "owner".into()))
                .collect(),
        });
    }
    tenant_declarations
}
