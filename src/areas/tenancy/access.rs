//! Tenancy's part of a tenant's page: its namespaces, and who has access through which binding.

use std::collections::HashMap;
use std::sync::Arc;

use itertools::Itertools;

use super::rbac::{RoleRef, Subject};
use super::{ClusterRoleBinding, Membership, Namespace, RoleBinding};
use crate::engine::{Cell, Link, Row, StoreView, TenantResource, TenantScope, Tone};
use crate::sources::{Key, Object, Projection, Source};
use crate::text::Str;

/// Cluster-wide bindings of these roles reach into every tenant's namespaces.
const BROAD_ROLES: [&str; 4] = ["cluster-admin", "admin", "edit", "view"];
pub const ACCESS: &str = "Access";

pub fn resources(_: &StoreView, source: &Source, scope: &TenantScope) -> Vec<TenantResource> {
    let mut resources = Vec::new();
    let grant = |binding: &dyn Object, role: &RoleRef, subjects: &[Subject]| TenantResource {
        row: Row::of(source, binding),
        noun: ACCESS,
        state: role.name.as_str().into(),
        detail: subjects.iter().map(|subject| subject.bound_in(&binding.meta().namespace)).join(", "),
    };
    for name in &scope.namespaces {
        if let Some(namespace) = source.get::<Namespace>(&Key::global(name)) {
            let state = if namespace.metadata.is_terminating() {
                Cell::status(Tone::Warn, "terminating")
            } else {
                Cell::default()
            };
            let row = Row::of(source, namespace).leading_to(Link::to("namespaces").with("tenant", &scope.tenant));
            resources.push(TenantResource { row, noun: "Namespace", state, detail: String::new() });
        }
        resources.extend(source.within::<RoleBinding>(name).map(|it| grant(it, &it.role_ref, &it.subjects)));
    }
    let wide = ClusterWide::of(source);
    let of_accounts = scope.namespaces.iter().filter_map(|name| wide.by_account_namespace.get(name)).flatten();
    let broad = wide.broad.iter().filter(|_| !scope.namespaces.is_empty());
    let bindings = of_accounts.chain(broad).sorted().dedup().filter_map(|key| source.get::<ClusterRoleBinding>(key));
    resources.extend(bindings.map(|it| grant(it, &it.role_ref, &it.subjects)));
    resources
}

/// The ClusterRoleBindings that can concern a tenant, so that each tenant need not read them all.
#[derive(Default)]
struct ClusterWide {
    broad: Vec<Key>,
    by_account_namespace: HashMap<Str, Vec<Key>>,
}

impl ClusterWide {
    fn of(source: &Source) -> Arc<Self> {
        source.derive("cluster-wide", source.revisions(&[ClusterRoleBinding::KIND]), |_| {
            let mut wide = Self::default();
            for binding in source.all::<ClusterRoleBinding>().filter(|it| Membership::of(it).is_none()) {
                let key = binding.metadata.key();
                for subject in &binding.subjects {
                    wide.by_account_namespace.entry(subject.namespace.clone()).or_default().push(key.clone());
                }
                wide.broad.extend(BROAD_ROLES.contains(&binding.role_ref.name.as_str()).then_some(key));
            }
            wide
        })
    }
}
