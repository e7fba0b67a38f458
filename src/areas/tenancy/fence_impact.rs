//! Whose rights over tenants' namespaces change when the ownership policy is switched on or off.

use itertools::Itertools;
use serde_json::json;

use super::ownership::{ADMIN_ROLE, ID, STEWARD_ROLE, TENANT, roles};
use super::rbac::{self, PolicyRule, Subject};
use super::{ClusterRoleBinding, RoleBinding};
use crate::engine::{LiveReader, Plan, Result, Section, Tone, is_managed};
use crate::shapes;
use crate::sources::{Access, Key, Meta, Scope};
use crate::text::truncated_list;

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

/// Names those who may change tenants' namespaces by RBAC, and whom only the policy holds back.
pub fn impact(live: &LiveReader, plan: &Plan) -> Result<Vec<Section>> {
    let name = format!("tenure-{ID}");
    let Some(switch) = plan.writes().find(|write| write.object.meta.name == name) else { return Ok(Vec::new()) };
    let all = Scope::default();
    let listed = |kind| {
        live.list_raw(rbac::GROUP, kind, &all)?.iter().map(|it| Ok(it.read::<RbacRole>()?)).collect::<Result<Vec<_>>>()
    };
    let existing = [listed("ClusterRole")?, listed("Role")?].concat();
    let changing = existing
        .iter()
        .filter(|role| role.changes_namespaces() && !role.grants("tenure.dev", &["tenants"], &["manage", "belong"]));
    let changing = changing.map(|role| role.metadata.key()).collect_vec();
    let stewards = &roles()[2]["subjects"];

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
    if switch.after().is_none() {
        let heading = "Could then set any label on the namespaces that they may edit, through bindings that stay";
        return Ok(vec![Section::new(Tone::Bad, heading, lines)]);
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
