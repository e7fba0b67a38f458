//! Tenants with members. Cluster-wide they may only create namespaces; all else comes from bindings inside each one,
//! so that removing the policy or stopping the controller opens nothing.

use std::collections::HashMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::TenancySettings;
use super::guards::system_namespaces;
use super::ownership::{OWNER_ROLE, TENANT, tenants_rule};
use super::rbac::{self, PolicyRule, Subject};
use super::{ClusterRoleBinding, Namespace, RoleBinding};
use crate::engine::{DesiredChange, LiveReader, Reconciler, Result, StoreView, differences, is_managed, managed_scope};
use crate::settings::Settings;
use crate::sources::{Key, ObjectRef, Projection, Source};
use crate::text::Str;

const PREFIX: &str = "tenure:tenant:";
pub(super) const PART_NAME: &str = "tenants";
const ROLES: [&str; 2] = ["admin", OWNER_ROLE];

/// A tenant's members. It is stored as the ClusterRoleBinding that gives them their rights.
#[derive(Clone, Serialize, Deserialize)]
pub struct Membership {
    pub tenant: Str,
    pub members: Vec<Subject>,
}

impl Membership {
    pub fn of(binding: &ClusterRoleBinding) -> Option<Self> {
        let tenant = binding.metadata.name.strip_prefix(PREFIX).filter(|_| is_managed(&binding.metadata))?;
        Some(Self { tenant: tenant.into(), members: binding.subjects.to_vec() })
    }

    pub fn find(live: &LiveReader, tenant: &str) -> Result<Option<Self>> {
        Ok(live.get(&Self::key(tenant))?.as_ref().and_then(Self::of))
    }

    fn key(tenant: &str) -> Key {
        Key::global(&format!("{PREFIX}{tenant}"))
    }

    /// Where a tenant's members are stored, or would be.
    pub fn object(tenant: &str) -> ObjectRef {
        ClusterRoleBinding::KIND.named(Self::key(tenant))
    }

    /// The bindings that are there now for a tenant, in any namespace.
    pub(super) fn held_bindings(live: &LiveReader, tenant: &str) -> Result<Source> {
        let ours = managed_scope(PART_NAME).labelled(TENANT, tenant);
        Ok(live.store_view(&[RoleBinding::KIND], &ours)?.sources.remove(0))
    }

    pub(super) fn cluster_objects(&self) -> [Value; 2] {
        let key = Self::key(&self.tenant);
        let rules = [
            rbac::named(tenants_rule(&["manage"]), [&self.tenant]),
            tenants_rule(&["belong"]),
            rbac::rule("", &["namespaces"], &["create"]),
        ];
        [rbac::role(&key, PART_NAME, &rules), rbac::binding(&key, PART_NAME, "ClusterRole", &key.name, &self.members)]
    }
}

/// The bindings that a tenant's namespace gets.
pub fn tenant_bindings(membership: &Membership, namespace: &str) -> [Value; 2] {
    ROLES.map(|role| {
        let name = format!("{PREFIX}{}:{}", membership.tenant, role.trim_start_matches("tenure:"));
        let mut binding =
            rbac::binding(&Key::new(namespace, &name), PART_NAME, "ClusterRole", role, &membership.members);
        binding["metadata"]["labels"][TENANT] = json!(membership.tenant);
        binding
    })
}

/// The bindings that should exist, given the tenants and the namespaces.
pub(super) fn desired<'a>(
    settings: &Settings,
    tenants: &[Membership],
    namespaces: impl Iterator<Item = &'a Namespace>,
) -> Vec<Value> {
    let by_name: HashMap<&str, _> = tenants.iter().map(|membership| (membership.tenant.as_str(), membership)).collect();
    let system = system_namespaces(settings);
    let served =
        namespaces.map(|it| &it.metadata).filter(|meta| !meta.is_terminating() && !system.contains(&&*meta.name));
    let bindings = served.filter_map(|meta| {
        Some(tenant_bindings(by_name.get(meta.labels.get(&settings.section::<TenancySettings>().label)?)?, &meta.name))
    });
    bindings.flatten().collect()
}

pub const RECONCILER: Reconciler = Reconciler {
    kinds: &[Namespace::KIND, ClusterRoleBinding::KIND, RoleBinding::KIND],
    desired_changes,
    rights: || {
        vec![
            rbac::rule(rbac::GROUP, &["rolebindings"], &["create", "update", "delete"]),
            rbac::named(rbac::rule(rbac::GROUP, &["clusterroles"], &["bind"]), ROLES),
        ]
    },
};

/// RBAC lets nobody grant a right that they lack, so an operator holds all that a tenant's role does.
pub fn operator_rights() -> Vec<PolicyRule> {
    vec![
        tenants_rule(&["administer", "manage", "belong"]),
        rbac::rule("", &["namespaces"], &["create", "patch", "delete"]),
        rbac::rule(rbac::GROUP, &["rolebindings", "clusterrolebindings"], &["create", "update", "patch", "delete"]),
        rbac::rule(rbac::GROUP, &["clusterroles"], &["get", "create", "update", "delete"]),
        rbac::named(rbac::rule(rbac::GROUP, &["clusterroles"], &["bind"]), ROLES),
    ]
}

fn desired_changes(store: &StoreView, source: &Source) -> Vec<DesiredChange> {
    let tenants = source.all().filter_map(Membership::of).collect_vec();
    let mut desired_changes =
        differences(source, RoleBinding::KIND, PART_NAME, desired(store.settings(), &tenants, source.all()));
    // A terminating namespace is the namespace controller's to empty. One that a move is under way in is the move's:
    // there both tenants have access for a while.
    let is_left_alone = |name: &str| {
        let namespace = source.get::<Namespace>(&Key::global(name)).map(|it| &it.metadata);
        namespace.is_none_or(|meta| meta.is_terminating() || meta.annotations.get(super::MOVING).is_some())
    };
    desired_changes
        .retain(|change| !matches!(change, DesiredChange::Remove(binding) if is_left_alone(&binding.key.namespace)));
    desired_changes
}
