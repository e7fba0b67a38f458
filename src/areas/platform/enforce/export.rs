//! `enforce export`: what `install` would write, and on request the controller's Deployment and the least RBAC for people.

use itertools::Itertools;
use serde_json::{Value, json};

use super::{objects, objects_where};
use crate::areas::tenancy::CONTROLLER_NAMESPACE;
use crate::areas::tenancy::rbac::{self, Subject};
use crate::engine::{
    Answer, Error, Inquiry, Live, REASON_EXTRA, Registry, Result, World, managed, to_yaml, waiver_group,
};
use crate::sources::{Key, Kind, Source, State};

const NAME: &str = "tenure-controller";
const PART: &str = "controller";

/// Print the policies and their RBAC as YAML, for GitOps
#[derive(clap::Args)]
pub struct Export {
    /// Only warn, for a gradual roll-out
    #[arg(long)]
    warn: bool,
    /// Add the controller's Deployment, running this image
    #[arg(long, value_name = "IMAGE")]
    controller: Option<String>,
    /// Let the controller read and copy Secrets, for brokers that have credentials
    #[arg(long, requires = "controller")]
    with_secrets: bool,
    /// Add the ClusterRoles tenure:viewer and tenure:operator
    #[arg(long)]
    roles: bool,
    /// Let this person break glass; name every group that they are in
    #[arg(long, value_name = "USER[=GROUP,...]")]
    break_glass_for: Vec<String>,
}

impl Inquiry for Export {
    const NAME: &'static str = "enforce export";
    const EXAMPLE: &'static str = "tenure enforce export --roles --break-glass-for kim@example.com=sre > tenure.yaml";
    const TABLES: &'static [&'static str] = &["rules"];

    fn answer(self, world: &World, source: &Source) -> Result<Answer> {
        let registry = world.registry();
        let mut objects = match Live::new(&world.engine, &source.name) {
            Ok(live) => objects(&live, self.warn)?,
            Err(error @ Error::Usage(_)) => return Err(error),
            Err(_) => objects_where(
                registry,
                &|kind| Ok(kind.group.is_empty() || source.collection(kind).state == State::Live),
                self.warn,
            )?,
        };
        objects.extend(self.controller.iter().flat_map(|image| controller_objects(registry, image, self.with_secrets)));
        objects.extend(self.roles.then(|| people_roles(registry)).into_iter().flatten());
        objects.extend(break_glass_roles(registry, &self.break_glass_for));
        Ok(Answer {
            document: Some(objects.iter().map(|object| format!("---\n{}", to_yaml(object))).collect()),
            ..Answer::default()
        })
    }
}

fn reading(kinds: impl IntoIterator<Item = &'static Kind>) -> Vec<Value> {
    let by_group = kinds
        .into_iter()
        .filter(|kind| kind.optional.is_none())
        .unique()
        .sorted_by_key(|kind| (kind.group, kind.plural))
        .chunk_by(|kind| kind.group);
    let rule = |(group, kinds): (&str, Vec<&str>)| rbac::rule(group, &kinds, &["get", "list", "watch"]);
    by_group.into_iter().map(|(group, kinds)| (group, kinds.map(|kind| kind.plural).collect())).map(rule).collect()
}

fn controller_objects(registry: &Registry, image: &str, with_secrets: bool) -> Vec<Value> {
    let namespace = CONTROLLER_NAMESPACE;
    let upkeeps = || registry.areas.iter().filter_map(|area| area.upkeep);
    let mut rules = reading(upkeeps().flat_map(|upkeep| upkeep.kinds.iter().copied()));
    rules.extend(upkeeps().flat_map(|upkeep| (upkeep.rights)().as_array().cloned().unwrap_or_default()));
    rules.extend(
        with_secrets.then(|| rbac::rule("", &["secrets"], &["get", "list", "watch", "create", "update", "delete"])),
    );
    let leases = json!([
        rbac::rule("coordination.k8s.io", &["leases"], &["create"]),
        rbac::named(rbac::rule("coordination.k8s.io", &["leases"], &["get", "update"]), [NAME]),
    ]);
    let (key, account) = (Key::new(namespace, NAME), [Subject::service_account(namespace, NAME)]);
    let probe = |path| json!({"httpGet": {"path": path, "port": "health"}});
    let container = json!({
        "name": "controller",
        "image": image,
        "args": ["controller", "--lease-namespace", namespace, "--health", "0.0.0.0:8081"],
        "env": [{"name": "XDG_STATE_HOME", "value": "/state"}, {"name": "XDG_CONFIG_HOME", "value": "/config"}],
        "ports": [{"name": "health", "containerPort": 8081}],
        "livenessProbe": probe("/healthz"),
        "readinessProbe": probe("/readyz"),
        "resources": {"requests": {"cpu": "20m", "memory": "128Mi"}},
        "volumeMounts": [{"name": "state", "mountPath": "/state"}, {"name": "settings", "mountPath": "/config/tenure"}],
        "securityContext": {"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}},
    });
    let labels = json!({"app.kubernetes.io/name": NAME});
    let pod = json!({
        "serviceAccountName": NAME,
        "securityContext": {"runAsNonRoot": true, "runAsUser": 65532, "fsGroup": 65532, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [container],
        "volumes": [{"name": "state", "emptyDir": {}}, {"name": "settings", "configMap": {"name": NAME}}],
    });
    let spec = json!({"replicas": 2, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
    vec![
        managed("v1", "Namespace", &Key::global(namespace), PART, json!({})),
        managed("v1", "ServiceAccount", &key, PART, json!({})),
        managed("v1", "ConfigMap", &key, PART, json!({"data": {"config.toml": registry.settings.for_controller()}})),
        rbac::role(&Key::global(NAME), PART, rules.into()),
        rbac::binding(&Key::global(NAME), PART, "ClusterRole", NAME, &account),
        rbac::role(&key, PART, leases),
        rbac::binding(&key, PART, "Role", NAME, &account),
        managed("apps/v1", "Deployment", &key, PART, json!({"spec": spec})),
    ]
}

fn role(name: &str, rules: Vec<Value>) -> Value {
    rbac::role(&Key::global(name), "people", rules.into())
}

fn people_roles(registry: &Registry) -> [Value; 2] {
    let mut operator = reading(registry.kinds());
    operator.push(rbac::rule("", &["events"], &["create", "get"]));
    operator.extend(
        registry.areas.iter().flat_map(|area| (area.operator_rights)().as_array().cloned().unwrap_or_default()),
    );
    [role("tenure:viewer", reading(registry.kinds())), role("tenure:operator", operator)]
}

fn break_glass_roles(registry: &Registry, people: &[String]) -> Vec<Value> {
    let glass = people.iter().map(|person| person.split_once('=').unwrap_or((person, ""))).collect_vec();
    let mut objects = Vec::new();
    let waivers = registry.rules().filter(|rule| rule.waivable).map(|rule| waiver_group(rule.id)).collect_vec();
    let impersonate = |group: &str, resource: &str| rbac::rule(group, &[resource], &["impersonate"]);
    let mut grant = |name: String, subject: Subject, rules: Vec<Value>| {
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
