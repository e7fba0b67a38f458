//! The `namespace-ownership` rule, and the RBAC that it rests on.

use itertools::Itertools;
use serde_json::{Value, json};

use super::Namespace;
use super::TenancySettings;
use super::guards::system_namespaces;
use super::rbac::{self, PolicyRule, Subject};
use super::steering::{ADMINS_KEYS, OPEN_KEYS, platform_domains};
use crate::engine::{LiveReader, Placeholders, Policy, Probe, Registry, Result, Rule};
use crate::settings::Settings;
use crate::sources::{Identity, Key, Projection, Source, Write};
use crate::text::Str;

pub const ID: &str = "namespace-ownership";
/// On the bindings that tenure keeps for a tenant.
pub const TENANT: &str = "tenure.dev/tenant";
pub const OWNER_ROLE: &str = "tenure:namespace-owner";
pub const STEWARD_ROLE: &str = "tenure:steward";
pub const ADMIN_ROLE: &str = "tenure:admin";
/// There is no such ClusterRole, so binding it grants nothing.
pub const NO_ROLE: &str = "tenure:nothing";
/// Nobody can log in as this user. It makes the requests that prove the policies to work.
pub const PROBER: &str = "system:tenure:probe";

pub fn rule(settings: &Settings) -> Rule {
    let TenancySettings { label, protected_keys, open_keys, .. } = settings.section();
    let with = |own: &[&str], more: &[Str]| own.iter().copied().map(Str::from).chain(more.to_vec()).collect_vec();
    let placeholders = Placeholders::default()
        .literal("LABEL", label)
        .literal("RESERVED", system_namespaces(settings))
        .literal("ADMINS", with(&ADMINS_KEYS, protected_keys))
        .literal("DOMAINS", platform_domains())
        .literal("OPEN", with(&OPEN_KEYS, open_keys));
    let probe = |live: &LiveReader| {
        Ok(Some(Probe { acting_as: Some(Identity::user(PROBER, &[])), ..Probe::refused(new_namespace(live)?) }))
    };
    let mut policy = Policy::new(ID, "", include_str!("ownership.yaml"), &placeholders, Namespace::KIND, probe);
    policy.lockout = Some(new_namespace);
    Rule {
        id: ID,
        summary: "only a namespace's tenant edits or deletes it, and only an admin changes its tenant",
        explanation: "RBAC has no label selectors, so by itself it cannot keep a tenant with many namespaces out of \
                      another's. The policy asks RBAC whether the caller may manage the tenant that the namespace's \
                      label names. Cluster admins pass through their wildcard, so they cannot be locked out.",
        remedy: "Ask a member of the namespace's tenant, or an admin. Admins move it with `tenure namespace move`.",
        policies: vec![policy],
        ..Rule::default()
    }
}

/// Whether the API server holds members to the rule. Another release or other settings word its checks otherwise, which
/// `enforcement-intact` reports, and which is no reason to keep members out of their new namespaces.
pub fn is_fenced(registry: &Registry, source: &Source) -> bool {
    registry.rule(ID).is_ok_and(|rule| rule.policies.iter().all(|policy| policy.is_switched_on(source)))
}

/// A namespace of a tenant that has no members: only an admin may create it.
fn new_namespace(live: &LiveReader) -> Result<Write> {
    let labels = json!({live.settings().section::<TenancySettings>().label.as_str(): "tenure-probe"});
    let name = format!("tenure-probe-{}", &uuid::Uuid::new_v4().simple().to_string()[..8]);
    live.creation(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}))
}

pub fn tenants_rule(verbs: &[&str]) -> PolicyRule {
    rbac::rule("tenure.dev", &["tenants"], verbs)
}

pub fn roles() -> Vec<Value> {
    let role = |name, rules: &[PolicyRule]| rbac::role(&Key::global(name), "", rules);
    let bind = |name, subjects: &[Subject]| rbac::binding(&Key::global(name), "", "ClusterRole", name, subjects);
    // Without these, a deleted namespace hangs in Terminating.
    let stewards = [
        Subject::service_account("kube-system", "namespace-controller"),
        Subject::service_account("kube-system", "generic-garbage-collector"),
        Subject::user("system:kube-controller-manager"),
    ];
    // The prober gets past RBAC with these, so that a policy can refuse it.
    let probing = [
        rbac::rule("", &["namespaces", "configmaps"], &["create"]),
        rbac::rule(rbac::GROUP, &["rolebindings"], &["create"]),
        rbac::named(rbac::rule(rbac::GROUP, &["clusterroles"], &["bind"]), [NO_ROLE]),
        tenants_rule(&["belong"]),
    ];
    vec![
        role(ADMIN_ROLE, &[tenants_rule(&["administer"])]),
        role(STEWARD_ROLE, &[tenants_rule(&["manage"])]),
        bind(STEWARD_ROLE, &stewards),
        role(OWNER_ROLE, &[rbac::rule("", &["namespaces"], &["get", "update", "patch", "delete"])]),
        role("tenure:probe", &probing),
        bind("tenure:probe", &[Subject::user(PROBER)]),
    ]
}
