//! Tenancy's part of a tenant's page: its namespaces, and who has access through which binding.

use itertools::Itertools;

use super::rbac::{RoleRef, Subject};
use super::{ClusterRoleBinding, Membership, Namespace, RoleBinding};
use crate::engine::{Cell, Estate, Holding, Link, Row, Tone, World};
use crate::sources::{Key, Object, Source};

/// Cluster-wide bindings of these roles reach into every tenant's namespaces.
const BROAD_ROLES: [&str; 4] = ["cluster-admin", "admin", "edit", "view"];
pub const ACCESS: &str = "Access";

pub fn holdings(_: &World, source: &Source, estate: &Estate) -> Vec<Holding> {
    let mut holdings = Vec::new();
    let grant = |binding: &dyn Object, role: &RoleRef, subjects: &[Subject]| Holding {
        row: Row::of(source, binding),
        noun: ACCESS,
        state: role.name.as_str().into(),
        detail: subjects.iter().map(|subject| subject.bound_in(&binding.meta().namespace)).join(", "),
    };
    for name in &estate.namespaces {
        if let Some(namespace) = source.get::<Namespace>(&Key::global(name)) {
            let state = if namespace.metadata.is_terminating() {
                Cell::status(Tone::Warn, "terminating")
            } else {
                Cell::default()
            };
            let row = Row::of(source, namespace).leading_to(Link::to("namespaces").with("tenant", &estate.tenant));
            holdings.push(Holding { row, noun: "Namespace", state, detail: String::new() });
        }
        holdings.extend(source.within::<RoleBinding>(name).map(|it| grant(it, &it.role_ref, &it.subjects)));
    }
    let concerns_tenant = |binding: &&ClusterRoleBinding| {
        let to_its_account = binding.subjects.iter().any(|subject| estate.namespaces.contains(&subject.namespace));
        let broad = BROAD_ROLES.contains(&binding.role_ref.name.as_str()) && !estate.namespaces.is_empty();
        (to_its_account || broad) && Membership::of(binding).is_none()
    };
    holdings.extend(
        source.all().filter(concerns_tenant).map(|it: &ClusterRoleBinding| grant(it, &it.role_ref, &it.subjects)),
    );
    holdings
}
