//! The kinds of tenancy.

use super::rbac::{self, PolicyRule, RoleRef, Subject};
use crate::engine::PART;
use crate::sources::{Conditions, Meta};
use crate::text::Str;
use crate::{kind, shapes};

pub const CAPSULE: &str = "capsule.clastix.io";
pub const CAPSULE_LABEL: &str = "capsule.clastix.io/tenant";

shapes! {
    struct Namespace { metadata: Meta, #[serde(skip_serializing)] status: NamespaceStatus }
    struct NamespaceStatus { conditions: Conditions }
    struct RoleBinding { metadata: Meta, role_ref: RoleRef, subjects: Box<[Subject]> }
    struct ClusterRoleBinding { metadata: Meta, role_ref: RoleRef, subjects: Box<[Subject]> }
    struct ClusterRole { metadata: Meta, rules: Vec<PolicyRule> }

    struct CapsuleTenant { metadata: Meta, spec: CapsuleSpec, status: CapsuleStatus }
    struct CapsuleSpec {
        owners: Vec<Subject>,
        cordoned: bool,
        force_tenant_prefix: Option<bool>,
        namespace_options: NamespaceOptions,
    }
    struct NamespaceOptions { quota: Option<usize> }
    struct CapsuleStatus { owners: Vec<Subject>, namespaces: Vec<Str>, spaces: Vec<crate::sources::Named> }
}
kind!(Namespace, "", "namespaces", global);
kind!(RoleBinding, rbac::GROUP, "rolebindings", namespaced);
kind!(ClusterRoleBinding, rbac::GROUP, "clusterrolebindings", global);
// Only tenure's own are loaded.
kind!(ClusterRole, rbac::GROUP, "clusterroles", global, labelled(PART), with_content());
kind!(CapsuleTenant as "Tenant", CAPSULE, "tenants", global);

impl Namespace {
    /// What keeps it in Terminating, in the namespace controller's own words.
    pub fn held_by(&self) -> Option<String> {
        let obstacles =
            ["DeletionDiscoveryFailure", "DeletionContentFailure", "ContentRemaining", "FinalizersRemaining"];
        let conditions = obstacles.iter().filter_map(|it| self.status.conditions.get(&format!("Namespace{it}")));
        let said = conditions.filter(|it| it.status == "True").map(|it| it.message.to_string());
        let own = self.metadata.finalizers.iter().map(|name| format!("its own finalizer {name}"));
        Some(said.chain(own).collect::<Vec<_>>().join("; ")).filter(|text| !text.is_empty())
    }

    /// The Capsule tenants that its label and its owner reference name. In a sound namespace they agree.
    pub fn capsule_marks(&self) -> (Option<&str>, Option<&str>) {
        (
            self.metadata.labels.get(CAPSULE_LABEL),
            self.metadata.owner(CAPSULE, "Tenant").map(|owner| owner.name.as_str()),
        )
    }
}

impl CapsuleTenant {
    /// The namespaces that Capsule deletes with it, whoever owns them by now.
    pub fn listed_namespaces(&self) -> impl Iterator<Item = &Str> {
        self.status.namespaces.iter().chain(self.status.spaces.iter().map(|space| &space.name))
    }
}
