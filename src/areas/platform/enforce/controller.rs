//! The controller's Deployment, settings and RBAC.

use serde_json::{Value, json};

use super::roles::reading;
use crate::areas::tenancy::rbac::{self, Subject};
use crate::areas::tenancy::{CONTROLLER_NAME as NAME, CONTROLLER_NAMESPACE};
use crate::engine::approval::{ApprovalLedger, ApprovalRequest};
use crate::engine::audit::AuditRecord;
use crate::engine::triage::FindingLog;
use crate::engine::{HouseRules, OWN_GROUP, Registry, managed, to_yaml};
use crate::sources::{Key, Projection};

const PART: &str = "controller";

pub fn controller_objects(registry: &Registry, image: &str, with_secrets: bool) -> Vec<Value> {
    let namespace = CONTROLLER_NAMESPACE;
    let reconcilers = || registry.areas.iter().filter_map(|area| area.reconciler);
    let reconciled = reconcilers().flat_map(|reconciler| reconciler.kinds.iter().copied());
    let mut rules = reading(reconciled.chain(registry.surveyed_kinds()));
    rules.extend([
        rbac::rule(OWN_GROUP, &[AuditRecord::KIND.plural], &["get", "list", "create", "delete"]),
        rbac::rule(OWN_GROUP, &[FindingLog::KIND.plural], &["create", "update"]),
        rbac::rule(OWN_GROUP, &[ApprovalLedger::KIND.plural], &["patch"]),
        rbac::rule(OWN_GROUP, &[ApprovalRequest::KIND.plural], &["delete"]),
    ]);
    rules.extend(reconcilers().flat_map(|reconciler| (reconciler.rights)()));
    rules.extend(
        with_secrets.then(|| rbac::rule("", &["secrets"], &["get", "list", "watch", "create", "update", "delete"])),
    );
    let leases = [
        rbac::rule("coordination.k8s.io", &["leases"], &["create"]),
        rbac::named(rbac::rule("coordination.k8s.io", &["leases"], &["get", "update"]), [NAME]),
    ];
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
        "resources": {"requests": {"cpu": "20m", "memory": "256Mi"}},
        "volumeMounts": [{"name": "state", "mountPath": "/state"}, {"name": "settings", "mountPath": "/config/tenure"}],
        "securityContext": {
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": true,
            "capabilities": {"drop": ["ALL"]},
        },
    });
    let house_rules = &registry.settings.section::<HouseRules>().documents;
    let house_rules = house_rules.iter().map(|it| format!("---\n{}", to_yaml(it))).reduce(|all, next| all + &next);
    let settings = json!({"config.toml": registry.settings.for_controller, HouseRules::FILE: house_rules});
    let labels = json!({"app.kubernetes.io/name": NAME});
    let pod = json!({
        "serviceAccountName": NAME,
        "securityContext": {
            "runAsNonRoot": true,
            "runAsUser": 65532,
            "fsGroup": 65532,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "containers": [container],
        "volumes": [{"name": "state", "emptyDir": {}}, {"name": "settings", "configMap": {"name": NAME}}],
    });
    let spec = json!({
        "replicas": 2,
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": pod},
    });
    vec![
        managed("v1", "Namespace", &Key::global(namespace), PART, json!({})),
        managed("v1", "ServiceAccount", &key, PART, json!({})),
        managed("v1", "ConfigMap", &key, PART, json!({"data": settings})),
        rbac::role(&Key::global(NAME), PART, &rules),
        rbac::binding(&Key::global(NAME), PART, "ClusterRole", NAME, &account),
        rbac::role(&key, PART, &leases),
        rbac::binding(&key, PART, "Role", NAME, &account),
        managed("apps/v1", "Deployment", &key, PART, json!({"spec": spec})),
    ]
}
