//! Small objects for tests.

use serde_json::{Value, json};
use tenure::areas::flux::{OWNER_NAME, OWNER_NAMESPACE};
use tenure::sandbox::stand_ins::clusternet::children;
use tenure::sources::Key;

use super::{User, merged};

pub const TENANT: &str = "toolkit.fluxcd.io/tenant";
pub const EU: &str = "eu-access-only";
pub const LEGACY: &str = "seed.gardener.cloud/eu-access";

/// From "apiVersion Kind" and "namespace/name".
pub fn object(of: &str, key: &str, rest: Value) -> Value {
    let ((api_version, kind), key) = (of.split_once(' ').unwrap(), Key::parse(key, ""));
    let namespace = Some(&key.namespace).filter(|it| !it.is_empty());
    let named = merged(
        json!({"apiVersion": api_version, "kind": kind}),
        json!({"metadata": {"name": key.name, "namespace": namespace}}),
    );
    merged(named, rest)
}

pub fn namespace(name: &str, tenant: &str) -> Value {
    object("v1 Namespace", name, json!({"metadata": {"labels": {TENANT: Some(tenant).filter(|it| !it.is_empty())}}}))
}

pub fn config_map(key: &str) -> Value {
    object("v1 ConfigMap", key, json!({"data": {"a": "b"}}))
}

pub fn owned_by(owner: &Value) -> Value {
    let meta = &owner["metadata"];
    let (api_version, kind) = (&owner["apiVersion"], &owner["kind"]);
    let reference = json!({"apiVersion": api_version, "kind": kind, "name": meta["name"], "uid": meta["uid"]});
    json!({"metadata": {"ownerReferences": [reference]}})
}

pub fn aged(object: Value, hours: i64) -> Value {
    let born = jiff::Timestamp::now() - jiff::SignedDuration::from_hours(hours);
    merged(object, json!({"metadata": {"creationTimestamp": format!("{born:.0}"), "uid": uuid::Uuid::new_v4()}}))
}

pub fn kustomization(key: &str, spec: Value, inventory: &[&str]) -> Value {
    let entries: Value = inventory.iter().map(|id| json!({"id": id, "v": "v1"})).collect();
    let spec =
        merged(json!({"interval": "10m", "prune": true, "sourceRef": {"kind": "GitRepository", "name": "repo"}}), spec);
    object(
        "kustomize.toolkit.fluxcd.io/v1 Kustomization",
        key,
        json!({"spec": spec, "status": {"inventory": {"entries": entries}}}),
    )
}

pub fn applied_by(key: &str) -> Value {
    let key = Key::parse(key, "");
    json!({"metadata": {"labels": {OWNER_NAME: key.name, OWNER_NAMESPACE: key.namespace}}})
}

pub fn gardener(kind: &str, key: &str, rest: Value) -> Value {
    object(&format!("core.gardener.cloud/v1beta1 {kind}"), key, rest)
}

pub fn native() -> Value {
    json!({"accessRestrictions": [{"name": EU}]})
}

pub fn legacy() -> Value {
    json!({"seedSelector": {"matchLabels": {LEGACY: "true"}}})
}

/// A healthy seed in region `eu`.
pub fn seed(name: &str, spec: Value) -> Value {
    let healthy = ["GardenletReady", "BackupBucketsReady", "SeedSystemComponentsHealthy"]
        .map(|it| json!({"type": it, "status": "True"}));
    let base = json!({
        "provider": {"type": "aws", "region": "eu"},
        "backup": {"provider": "aws"},
        "settings": {"scheduling": {"visible": true}},
    });
    let status = json!({
        "conditions": healthy,
        "observedGeneration": 1,
        "gardener": {"version": "v1.140.0"},
        "lastOperation": {"type": "Reconcile"},
    });
    gardener("Seed", name, json!({"spec": merged(base, spec), "status": status}))
}

/// Region `eu` offers the restriction, and `us` does not.
pub fn profile(name: &str) -> Value {
    gardener(
        "CloudProfile",
        name,
        json!({"spec": {"regions": [merged(json!({"name": "eu"}), native()), {"name": "us"}]}}),
    )
}

pub fn shoot(key: &str, region: &str, seed: &str, spec: Value) -> Value {
    let seed = Some(seed).filter(|it| !it.is_empty());
    let base = merged(
        json!({"cloudProfileName": "aws", "region": region, "provider": {"type": "aws"}}),
        json!({"seedName": seed}),
    );
    gardener("Shoot", key, json!({"spec": merged(base, spec), "status": {"seedName": seed}}))
}

pub fn clusternet(kind: &str, key: &str, rest: Value) -> Value {
    object(&format!("apps.clusternet.io/v1alpha1 {kind}"), key, rest)
}

pub fn managed_cluster(namespace: &str) -> Value {
    let spec = json!({"clusterId": "00000000-0000-4000-8000-000000000000", "syncMode": "Pull"});
    object("clusters.clusternet.io/v1beta1 ManagedCluster", &format!("{namespace}/child"), json!({"spec": spec}))
}

pub fn chart_feed(name: &str) -> Value {
    json!({"apiVersion": "apps.clusternet.io/v1alpha1", "kind": "HelmChart", "namespace": "charts", "name": name})
}

pub fn subscription(key: &str, clusters: &[&str]) -> Value {
    let bound: Value = clusters.iter().map(|namespace| format!("{namespace}/child")).collect();
    let spec = json!({"subscribers": [{"clusterAffinity": {}}], "feeds": [chart_feed("web")]});
    clusternet("Subscription", key, json!({"spec": spec, "status": {"bindingClusters": bound}}))
}

/// A Subscription in namespace `name` with its Base, Description and HelmRelease in `name-child`.
pub fn plant_tree(admin: &User, name: &str) -> [Value; 4] {
    let cluster = format!("{name}-child");
    admin.create_all([namespace(name, ""), namespace(&cluster, ""), managed_cluster(&cluster)]);
    let below =
        |parent: &Value| admin.create(merged(children(parent).remove(0), json!({"metadata": {"finalizers": null}})));
    let subscription = admin.create(subscription(&format!("{name}/app"), &[&cluster]));
    let base = below(&subscription);
    let description = below(&base);
    let release = below(&description);
    [subscription, base, description, release]
}

/// Something for each policy's probe to be tried on.
pub fn plant_probe_material(admin: &User) {
    plant_tree(admin, "probed");
    let merged_profile = json!({"status": {"cloudProfileSpec": profile("aws")["spec"]}});
    admin.create_all([
        seed("eu", native()),
        seed("plain", json!({})),
        profile("aws"),
        gardener("NamespacedCloudProfile", "probed/own", merged_profile),
        shoot("probed/one", "eu", "eu", native()),
        shoot("probed/two", "eu", "eu", json!({"cloudProfile": {"kind": "NamespacedCloudProfile", "name": "own"}})),
    ]);
}
