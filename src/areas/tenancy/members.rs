//! Tenants with members. Cluster-wide they may only create namespaces; all else comes from bindings inside each one,
//! so that removing the policy or stopping the controller opens nothing.

use std::collections::HashMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::TenancySettings;
use super::guards::system_namespaces;
use super::ownership::{self, OWNER_ROLE, TENANT, is_fenced, tenants_rule};
use super::rbac::{self, PolicyRule, Subject};
use super::{ClusterRoleBinding, Namespace, RoleBinding};
use crate::engine::{
    DesiredChange, LiveReader, POLICY_KINDS, Reconciler, Result, StoreView, differences, is_managed, managed_scope,
    reference_of,
};
use crate::settings::Settings;
use crate::sources::{Key, ObjectRef, Projection, RawObject, Source};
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
    pub(super) fn held_bindings(live: &LiveReader, tenant: &str) -> Result<Vec<RawObject>> {
        live.list_raw(rbac::GROUP, RoleBinding::KIND.name, &managed_scope(PART_NAME).labelled(TENANT, tenant))
    }

    /// Without the fence, whoever may create a namespace may give it any name and labels, so then nobody may.
    pub fn role(tenant: &str, is_fenced: bool) -> Value {
        let rules = [rbac::named(tenants_rule(&["manage"]), [tenant]), tenants_rule(&["belong"])];
        let creation = is_fenced.then(|| rbac::rule("", &["namespaces"], &["create"]));
        rbac::role(&Self::key(tenant), PART_NAME, &rules.into_iter().chain(creation).collect_vec())
    }

    pub(super) fn binding(&self) -> Value {
        let key = Self::key(&self.tenant);
        rbac::binding(&key, PART_NAME, "ClusterRole", &key.name, &self.members)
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
    let served = namespaces
        .map(|it| &it.metadata)
        .filter(|meta| !meta.is_terminating() && !system.contains(&&*meta.name) && !meta.name.starts_with("kube-"));
    let bindings = served.filter_map(|meta| {
        Some(tenant_bindings(by_name.get(meta.labels.get(&settings.section::<TenancySettings>().label)?)?, &meta.name))
    });
    bindings.flatten().collect()
}

pub const RECONCILER: Reconciler = Reconciler {
    kinds: &[Namespace::KIND, ClusterRoleBinding::KIND, RoleBinding::KIND, POLICY_KINDS[0], POLICY_KINDS[1]],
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
        rbac::named(rbac::rule(rbac::GROUP, &["clusterroles"], &["bind"]), ROLES.iter().chain(&["edit", "view"])),
        // Taking someone out of a binding takes the right to grant its role.
        rbac::rule(rbac::GROUP, &["roles"], &["bind"]),
        rbac::rule("authorization.k8s.io", &["subjectaccessreviews"], &["create"]),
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
    if is_fenced(store.registry(), source) {
        return desired_changes;
    }
    // Members could then have given a namespace any name and labels. Taking access away goes on.
    let withhold = |change| match change {
        DesiredChange::Ensure(binding) if grants_more(source, &binding) => DesiredChange::Withheld(format!(
            "the API server does not deny under {}, so nobody gains access; run `tenure enforce install`",
            ownership::ID
        )),
        other => other,
    };
    desired_changes.into_iter().map(withhold).collect()
}

fn grants_more(source: &Source, desired: &Value) -> bool {
    let held = source.get::<RoleBinding>(&reference_of(desired).key).map_or(&[][..], |it| &it.subjects);
    desired["subjects"].as_array().into_iter().flatten().any(|wanted| held.iter().all(|it| json!(it) != *wanted))
}
