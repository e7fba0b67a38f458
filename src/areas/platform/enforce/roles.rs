//! The least RBAC for viewers, operators and those who may break glass.

use itertools::Itertools;
use serde_json::Value;

use crate::areas::tenancy::rbac::{self, PolicyRule, Subject};
use crate::engine::approval::{ApprovalLedger, ApprovalRequest};
use crate::engine::audit::AuditRecord;
use crate::engine::{OWN_GROUP, REASON_EXTRA, Registry, waiver_group};
use crate::sources::{BackendKind, Key, Kind, Projection};

/// A house rule on Secrets, or on every resource, gives nobody the right to read them.
pub fn reading(kinds: impl IntoIterator<Item = &'static Kind>) -> Vec<PolicyRule> {
    let resources = |kind: &'static Kind| match kind.patterns {
        [] => vec![(kind.group, kind.plural.to_owned())],
        patterns => {
            patterns.iter().filter_map(|it| Some((&*it.group, it.resource().filter(|it| it != "secrets")?))).collect()
        }
    };
    let kinds =
        kinds.into_iter().filter(|it| (it.optional.is_none() || it.advisory) && it.backend == BackendKind::CLUSTER);
    let by_group = kinds.flat_map(resources).sorted().dedup().chunk_by(|(group, _)| *group);
    let rule = |group, plurals: Vec<String>| {
        rbac::rule(group, &plurals.iter().map(String::as_str).collect_vec(), &["get", "list", "watch"])
    };
    by_group.into_iter().map(|(group, resources)| rule(group, resources.map(|(_, plural)| plural).collect())).collect()
}

/// To add to the history, and to ask for, give and use approvals.
pub fn rights_to_record_and_ask() -> [PolicyRule; 3] {
    [
        rbac::rule(OWN_GROUP, &[AuditRecord::KIND.plural], &["create"]),
        rbac::rule(OWN_GROUP, &[ApprovalRequest::KIND.plural], &["get", "list", "create", "delete"]),
        rbac::rule(OWN_GROUP, &[ApprovalLedger::KIND.plural], &["get", "patch"]),
    ]
}

fn role(name: &str, rules: Vec<PolicyRule>) -> Value {
    rbac::role(&Key::global(name), "people", &rules)
}

pub fn people_roles(registry: &Registry) -> [Value; 2] {
    let viewer = reading(registry.kinds());
    let mut operator = viewer.clone();
    operator.push(rbac::rule("", &["events"], &["create", "get"]));
    operator.extend(registry.areas.iter().flat_map(|area| (area.operator_rights)()));
    [role("tenure:viewer", viewer), role("tenure:operator", operator)]
}

pub fn break_glass_roles(registry: &Registry, people: &[String]) -> Vec<Value> {
    let glass = people.iter().map(|person| person.split_once('=').unwrap_or((person, ""))).collect_vec();
    let mut objects = Vec::new();
    let waivers = registry.rules().filter(|rule| rule.waivable).map(|rule| waiver_group(rule.id)).collect_vec();
    let impersonate = |group: &str, resource: &str| rbac::rule(group, &[resource], &["impersonate"]);
    let mut grant = |name: String, subject: Subject, rules: Vec<PolicyRule>| {
        objects.extend([
            role(&name, rules),
            rbac::binding(&Key::global(&name), "people", "ClusterRole", &name, &[subject]),
        ]);
    };
    // One role per person, or they could pose as each other.
    for (user, _) in &glass {
        let rules = vec![
            rbac::named(impersonate("", "users"), [user]),
            rbac::named(impersonate("", "groups"), &waivers),
            impersonate("authentication.k8s.io", &format!("userextras/{REASON_EXTRA}")),
        ];
        grant(
            format!("tenure:break-glass:user:{user}"),
            Subject::user(user),
            [rules, rights_to_record_and_ask().into()].concat(),
        );
    }
    // The right to pose as a group is bound to that group, so that it ends with membership.
    for group in glass.iter().flat_map(|(_, groups)| groups.split_terminator(',')).unique() {
        grant(
            format!("tenure:break-glass:group:{group}"),
            Subject::group(group),
            vec![rbac::named(impersonate("", "groups"), [group])],
        );
    }
    objects
}
