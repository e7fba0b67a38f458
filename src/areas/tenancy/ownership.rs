//! The `namespace-ownership` rule, the RBAC that it rests on, and whom it takes rights from.

use itertools::Itertools;
use serde_json::{Value, json};

use super::TenancySettings;
use super::guards::system_namespaces;
use super::rbac::{self, PolicyRule, Subject};
use super::{ClusterRoleBinding, Namespace, RoleBinding};
use crate::engine::{LiveReader, Placeholders, Plan, Policy, Probe, Result, Rule, Section, Tone, is_managed};
use crate::settings::Settings;
use crate::shapes;
use crate::sources::{Access, Identity, Key, Meta, Projection, Scope, Write};
use crate::text::{Str, truncated_list};

pub const ID: &str = "namespace-ownership";
/// On the bindings that tenure keeps for a tenant.
pub const TENANT: &str = "tenure.dev/tenant";
pub const OWNER_ROLE: &str = "tenure:namespace-owner";
const STEWARD_ROLE: &str = "tenure:steward";
const ADMIN_ROLE: &str = "tenure:admin";
/// Nobody can log in as this user. It may ask for namespaces, and the policy refuses it every one.
const PROBER: &str = "system:tenure:probe";

/// Keys that would take a namespace out of Flux's care, or into another tenant's network, nodes or project.
const STEERING: [&str; 10] = [
    "tenure.dev/",
    "kustomize.toolkit.fluxcd.io/prune",
    "kustomize.toolkit.fluxcd.io/reconcile",
    "kustomize.toolkit.fluxcd.io/ssa",
    "kustomize.toolkit.fluxcd.io/force",
    "capsule.clastix.io/",
    "gardener.cloud/",
    "project.gardener.cloud/",
    "opflex.cisco.com/",
    "scheduler.alpha.kubernetes.io/",
];

pub fn rule(settings: &Settings) -> Rule {
    let steering = STEERING
        .into_iter()
        .chain(settings.section::<TenancySettings>().protected_keys.iter().map(Str::as_str))
        .collect_vec();
    let placeholders = Placeholders::default()
        .literal("LABEL", &settings.section::<TenancySettings>().label)
        .literal("RESERVED", system_namespaces(settings))
        .literal("STEERING", steering);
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
    vec![
        role(ADMIN_ROLE, &[tenants_rule(&["administer"])]),
        role(STEWARD_ROLE, &[tenants_rule(&["manage"])]),
        bind(STEWARD_ROLE, &stewards),
        role(OWNER_ROLE, &[rbac::rule("", &["namespaces"], &["get", "update", "patch", "delete"])]),
        role("tenure:probe", &[rbac::rule("", &["namespaces"], &["create"]), tenants_rule(&["belong"])]),
        bind("tenure:probe", &[Subject::user(PROBER)]),
    ]
}

shapes! {
    struct RbacRole { metadata: Meta, rules: Vec<PolicyRule> }
}

impl RbacRole {
    fn grants(&self, group: &str, resources: &[&str], verbs: &[&str]) -> bool {
        let covers =
            |granted: &[String], wanted: &[&str]| granted.iter().any(|it| it == "*" || wanted.contains(&it.as_str()));
        self.rules.iter().any(|it| {
            covers(it.api_groups.as_deref().unwrap_or_default(), &[group])
                && covers(it.resources.as_deref().unwrap_or_default(), resources)
                && covers(&it.verbs, verbs)
        })
    }

    fn changes_namespaces(&self) -> bool {
        self.grants(
            "",
            &["namespaces", "namespaces/status", "namespaces/finalize"],
            &["create", "update", "patch", "delete"],
        )
    }
}

/// When a plan switches the policy on: who may change tenants' namespaces today, and would no longer.
pub fn rights_lost(live: &LiveReader, plan: &Plan) -> Result<Vec<Section>> {
    let name = format!("tenure-{ID}");
    if !plan.writes().any(|write| write.object.meta.name == name && write.after().is_some()) {
        return Ok(Vec::new());
    }
    let all = Scope::default();
    let roles = |kind| {
        live.list_raw(rbac::GROUP, kind, &all)?.iter().map(|it| Ok(it.read::<RbacRole>()?)).collect::<Result<Vec<_>>>()
    };
    let roles = [roles("ClusterRole")?, roles("Role")?].concat();
    let changing = roles
        .iter()
        .filter(|role| role.changes_namespaces() && !role.grants("tenure.dev", &["tenants"], &["manage", "belong"]));
    let changing = changing.map(|role| role.metadata.key()).collect_vec();
    let stewards = &self::roles()[2]["subjects"];

    let mut losers = Vec::new();
    let mut consider = |binding: &Meta, role: &rbac::RoleRef, subjects: &[Subject]| {
        if changing.contains(&Key::new(if role.kind == "Role" { &binding.namespace } else { "" }, &role.name)) {
            losers.extend(subjects.iter().map(|it| (it.bound_in(&binding.namespace), binding.key())));
        }
    };
    live.list::<ClusterRoleBinding>(&all)?.iter().for_each(|it| consider(&it.metadata, &it.role_ref, &it.subjects));
    // A tenant's members keep what tenure binds them to in their own namespaces.
    let is_members = |binding: &Meta| is_managed(binding) && binding.labels.get(TENANT).is_some();
    live.list::<RoleBinding>(&all)?
        .iter()
        .filter(|it| !is_members(&it.metadata))
        .for_each(|it| consider(&it.metadata, &it.role_ref, &it.subjects));

    let mut lines = Vec::new();
    let controllers_first = |(subject, _): &(Subject, _)| (!subject.is_account(), subject.clone());
    for (subject, bindings) in losers.into_iter().into_group_map().into_iter().sorted_by_key(controllers_first) {
        let passes = |verb| live.allows(Some(&subject.identity()), &Access::to(verb, "tenure.dev", "tenants"));
        let is_steward = stewards.as_array().is_some_and(|stewards| stewards.contains(&json!(subject)));
        if !is_steward && !passes("administer")? && !passes("manage")? {
            lines.push(format!("{subject}, through binding {}", truncated_list(bindings)));
        }
    }
    let exempting = [
        format!(
            "To let one edit any tenant's namespaces: kubectl create clusterrolebinding NAME --clusterrole \
             {STEWARD_ROLE} --serviceaccount NS:NAME"
        ),
        format!(
            "To let one change tenants and protected labels too, bind {ADMIN_ROLE} instead. \
             Either can be bound before installing."
        ),
    ];
    Ok(match lines.is_empty() {
        true => vec![Section::new(
            Tone::Plain,
            "Rights over namespaces",
            ["Nobody who may change a tenant's namespace today loses that right."],
        )],
        false => vec![
            Section::new(Tone::Warn, "Would lose their rights over tenants' namespaces", lines),
            Section::new(Tone::Plain, "Exempting them", exempting),
        ],
    })
}
