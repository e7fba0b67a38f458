//! RBAC's shapes, and builders for the roles and bindings that the product manages.

use std::fmt;

pub use k8s_openapi::api::rbac::v1::PolicyRule;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::engine::managed;
use crate::shapes;
use crate::sources::{Identity, Key};
use crate::text::Str;

pub const GROUP: &str = "rbac.authorization.k8s.io";
const API_VERSION: &str = "rbac.authorization.k8s.io/v1";

shapes! {
    struct RoleRef { api_group: Str, kind: Str, name: Str }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Subject {
    pub kind: Str,
    pub name: Str,
    #[serde(skip_serializing_if = "Str::is_empty")]
    pub namespace: Str,
}

impl Subject {
    pub fn user(name: &str) -> Self {
        Self { kind: "User".into(), name: name.into(), namespace: Str::default() }
    }

    pub fn group(name: &str) -> Self {
        Self { kind: "Group".into(), ..Self::user(name) }
    }

    pub fn service_account(namespace: &str, name: &str) -> Self {
        Self { kind: "ServiceAccount".into(), name: name.into(), namespace: namespace.into() }
    }

    /// In a RoleBinding, an account without a namespace is in the binding's.
    pub fn bound_in(&self, namespace: &str) -> Self {
        if self.is_account() && self.namespace.is_empty() {
            Self::service_account(namespace, &self.name)
        } else {
            self.clone()
        }
    }

    pub fn is_account(&self) -> bool {
        self.kind == "ServiceAccount"
    }

    /// An account can also be bound as the user that it logs in as.
    pub fn is_same_as(&self, other: &Self) -> bool {
        match self.is_group() || other.is_group() {
            true => self == other,
            false => self.identity().username == other.identity().username,
        }
    }

    /// Whether a binding of this subject applies to the other, as a group such as `system:authenticated` does.
    pub fn includes(&self, other: &Self) -> bool {
        self.is_same_as(other) || self.is_group() && other.identity().groups.iter().any(|it| self.name == it)
    }

    pub fn is_group(&self) -> bool {
        self.kind == "Group"
    }

    /// Someone who is this subject and no more, for an access review.
    pub fn identity(&self) -> Identity {
        match self.kind.as_str() {
            "ServiceAccount" => Identity::service_account(&self.namespace, &self.name),
            "Group" => Identity::user("tenure:any-member", &[&self.name, "system:authenticated"]),
            _ => Identity::user(&self.name, &["system:authenticated"]),
        }
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.kind, Key::new(&self.namespace, &self.name))
    }
}

pub fn rule(group: &str, resources: &[&str], verbs: &[&str]) -> PolicyRule {
    let owned = |words: &[&str]| words.iter().map(ToString::to_string).collect();
    let (api_groups, resources) = (Some(owned(&[group])), Some(owned(resources)));
    PolicyRule { api_groups, resources, verbs: owned(verbs), ..PolicyRule::default() }
}

/// Narrows a rule to objects of these names.
pub fn named(rule: PolicyRule, names: impl IntoIterator<Item = impl ToString>) -> PolicyRule {
    PolicyRule { resource_names: Some(names.into_iter().map(|name| name.to_string()).collect()), ..rule }
}

/// A Role, or a ClusterRole if the key has no namespace.
pub fn role(key: &Key, part: &str, rules: &[PolicyRule]) -> Value {
    managed(
        API_VERSION,
        if key.namespace.is_empty() { "ClusterRole" } else { "Role" },
        key,
        part,
        json!({"rules": rules}),
    )
}

/// A RoleBinding, or a ClusterRoleBinding if the key has no namespace.
pub fn binding(key: &Key, part: &str, role_kind: &str, role: &str, subjects: &[Subject]) -> Value {
    let kind = if key.namespace.is_empty() { "ClusterRoleBinding" } else { "RoleBinding" };
    let body = json!({"roleRef": {"apiGroup": GROUP, "kind": role_kind, "name": role}, "subjects": subjects});
    managed(API_VERSION, kind, key, part, body)
}
