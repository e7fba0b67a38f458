//! The least RBAC for viewers, operators and those who may break glass.

use itertools::Itertools;
use serde_json::Value;

use crate::areas::tenancy::rbac::{self, PolicyRule, Subject};
use crate::engine::{REASON_EXTRA, Registry, waiver_group};
use crate::sources::{BackendKind, Key, Kind};

pub fn reading(kinds: impl IntoIterator<Item = &'static Kind>) -> Vec<PolicyRule> {
    let by_group = kinds
        .into_iter()
        .filter(|kind| (kind.optional.is_none() || kind.advisory) && kind.backend == BackendKind::CLUSTER)
        .unique()
        .sorted_by_key(|kind| (kind.group, kind.plural))
        .chunk_by(|kind| kind.group);
    let rule = |(group, kinds): (&str, Vec<&str>)| rbac::rule(group, &kinds, &["get", "list", "watch"]);
    by_group.into_iter().map(|(group, kinds)| (group, kinds.map(|kind| kind.plural).collect())).map(rule).collect()
}

fn role(name: &str, rules: Vec<PolicyRule>) -> Value {
    rbac::role(&Key::global(name), "people", &rules)
}

pub fn people_roles(registry: &Registry) -> [Value; 2] {
    let mut operator = reading(registry.kinds());
    operator.push(rbac::rule("", &["events"], &["create", "get"]));
    operator.extend(registry.areas.iter().flat_map(|area| (area.operator_rights)()));
    [role("tenure:viewer", reading(registry.kinds())), role("tenure:operator", operator)]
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
        grant(format!("tenure:break-glass:user:{user}"), Subject::user(user), rules);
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
