//! Flux and Capsule tenants. In the second cluster, two Kustomizations render one Namespace.

use serde_json::{Value, json};

use super::object;
use crate::areas::flux::{OWNER_NAME, OWNER_NAMESPACE, inventory};
use crate::areas::tenancy::CAPSULE_LABEL;
use crate::engine::reference_of;
use crate::sandbox::Api;
use crate::sources::Key;

/// Plants the objects as a Kustomization would have applied them, and returns that Kustomization.
fn applied(api: &Api, key: &str, repository: &str, path: &str, objects: Vec<Value>) -> Value {
    let Key { namespace, name } = Key::parse(key, "");
    let url = format!("https://git.example.com/{repository}.git");
    api.plant(object(
        "source.toolkit.fluxcd.io/v1 GitRepository",
        &format!("{namespace}/{repository}"),
        120,
        json!({"spec": {"url": url}}),
    ));
    let plant = |mut object: Value| {
        json_patch::merge(
            &mut object,
            &json!({"metadata": {"labels": {OWNER_NAME: name, OWNER_NAMESPACE: namespace}}}),
        );
        json!({"id": inventory::id(&reference_of(&api.plant(object))), "v": "v1"})
    };
    let entries: Value = objects.into_iter().map(plant).collect();
    object(
        "kustomize.toolkit.fluxcd.io/v1 Kustomization",
        key,
        120,
        json!({
            "spec": {"path": path, "prune": true, "sourceRef": {"kind": "GitRepository", "name": repository}},
            "status": {"observedGeneration": 1, "conditions": [{"type": "Ready", "status": "True"}], "inventory": {"entries": entries}},
        }),
    )
}

fn workload(namespace: &str, name: &str) -> Vec<Value> {
    let key = format!("{namespace}/{name}");
    let template =
        json!({"spec": {"containers": [{"name": name, "image": format!("registry.example.com/{name}:2.3")}]}});
    vec![
        object("apps/v1 Deployment", &key, 120, json!({"spec": {"template": template}})),
        object("v1 Service", &key, 120, json!({})),
    ]
}

fn system(api: &Api, label: &str, tenant: &str, namespace: &str) -> Vec<Value> {
    let subjects = json!([{"kind": "ServiceAccount", "name": tenant, "namespace": namespace}, {"kind": "Group", "name": format!("{tenant}-team")}]);
    let binding = json!({"roleRef": {"kind": "ClusterRole", "name": "cluster-admin"}, "subjects": subjects});
    vec![
        object("v1 Namespace", namespace, 120, json!({"metadata": {"labels": {label: tenant}}})),
        object("rbac.authorization.k8s.io/v1 RoleBinding", &format!("{namespace}/{tenant}-reconciler"), 120, binding),
        applied(
            api,
            &format!("{namespace}/apps"),
            &format!("{tenant}-apps"),
            &format!("./{namespace}"),
            workload(namespace, "web"),
        ),
    ]
}

pub fn plant_eu(api: &Api, label: &str) {
    api.plant(object("v1 Namespace", "flux-system", 400, json!({})));
    let systems = [("blue", "shop"), ("blue", "search"), ("green", "crm"), ("pay", "ledger")];
    let tenants = systems.iter().flat_map(|(tenant, namespace)| system(api, label, tenant, namespace)).collect();
    api.plant(applied(api, "flux-system/tenants", "platform", "./tenants", tenants));
}

pub fn plant_us(api: &Api, label: &str) {
    api.plant(object("v1 Namespace", "flux-system", 400, json!({})));
    let shop = system(api, label, "blue", "shop");
    api.plant(applied(api, "flux-system/infrastructure", "platform", "./infrastructure", shop[..1].to_vec()));
    api.plant(applied(api, "flux-system/tenants", "platform", "./tenants/us", shop));

    for (name, namespace) in [("green", "analytics"), ("violet", "labs")] {
        let rest = json!({"spec": {"owners": [{"kind": "Group", "name": format!("{name}-team")}]}, "status": {"namespaces": [namespace]}});
        let tenant = api.plant(object("capsule.clastix.io/v1beta2 Tenant", name, 250, rest));
        let owner = json!({"apiVersion": tenant["apiVersion"], "kind": "Tenant", "name": name, "uid": tenant["metadata"]["uid"]});
        api.plant(object(
            "v1 Namespace",
            namespace,
            250,
            json!({"metadata": {"labels": {CAPSULE_LABEL: name}, "ownerReferences": [owner]}}),
        ));
    }
}
