//! The controller's Deployment, settings and RBAC.

use serde_json::{Value, json};

use super::roles::reading;
use crate::areas::tenancy::CONTROLLER_NAMESPACE;
use crate::areas::tenancy::rbac::{self, Subject};
use crate::engine::{Registry, managed};
use crate::sources::Key;

const NAME: &str = "tenure-controller";
const PART: &str = "controller";

pub fn controller_objects(registry: &Registry, image: &str, with_secrets: bool) -> Vec<Value> {
    let namespace = CONTROLLER_NAMESPACE;
    let reconcilers = || registry.areas.iter().filter_map(|area| area.reconciler);
    let mut rules = reading(reconcilers().flat_map(|reconciler| reconciler.kinds.iter().copied()));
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
        "resources": {"requests": {"cpu": "20m", "memory": "128Mi"}},
        "volumeMounts": [{"name": "state", "mountPath": "/state"}, {"name": "settings", "mountPath": "/config/tenure"}],
        "securityContext": {
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": true,
            "capabilities": {"drop": ["ALL"]},
        },
    });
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
        managed("v1", "ConfigMap", &key, PART, json!({"data": {"config.toml": registry.settings.for_controller}})),
        rbac::role(&Key::global(NAME), PART, &rules),
        rbac::binding(&Key::global(NAME), PART, "ClusterRole", NAME, &account),
        rbac::role(&key, PART, &leases),
        rbac::binding(&key, PART, "Role", NAME, &account),
        managed("apps/v1", "Deployment", &key, PART, json!({"spec": spec})),
    ]
}
