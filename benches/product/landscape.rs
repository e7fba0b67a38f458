//! A platform with every area in it. docs/performance.md says what scale 1 holds.

use serde_json::{Value, json};
use tenure::sandbox::stand_ins::clusternet::children;
use tenure::sandbox::{Api, System, crds};
use tenure::sources::Key;

const TENANT: &str = "toolkit.fluxcd.io/tenant";

pub fn objects(scale: usize) -> Vec<Value> {
    [teams(scale), big_tenant(scale), garden(scale), fleet(scale), catalog(scale)].into_iter().flatten().collect()
}

pub fn api(objects: Vec<Value>) -> Api {
    let api = Api::new(&tenure::areas::registry(Default::default()));
    let kinds = [System::Flux, System::Clusternet, System::Gardener, System::Catalog].into_iter().flat_map(crds);
    kinds.chain(objects).for_each(|object| drop(api.plant(object)));
    api
}

fn object(api_version: &str, kind: &str, key: &str, rest: Value) -> Value {
    let Key { namespace, name } = Key::parse(key, "");
    let mut object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}});
    if !namespace.is_empty() {
        object["metadata"]["namespace"] = json!(namespace);
    }
    json_patch::merge(&mut object, &rest);
    object
}

fn namespace(name: &str, tenant: Option<&str>) -> Value {
    object("v1", "Namespace", name, json!({"metadata": {"labels": {TENANT: tenant}}}))
}

fn holding(conditions: &[&str]) -> Value {
    conditions.iter().map(|name| json!({"type": name, "status": "True"})).collect()
}

/// It has applied the ConfigMaps `c0`, `c1` and so on in its namespace.
fn kustomization(home: &str, name: &str, applied: usize) -> Value {
    let entries: Value = (0..applied).map(|n| json!({"id": format!("{home}_c{n}__ConfigMap"), "v": "v1"})).collect();
    let rest = json!({
        "spec": {"prune": true, "path": format!("./{home}"), "sourceRef": {"kind": "GitRepository", "name": "apps"}},
        "status": {"observedGeneration": 1, "conditions": holding(&["Ready"]), "inventory": {"entries": entries}},
    });
    object("kustomize.toolkit.fluxcd.io/v1", "Kustomization", &format!("{home}/{name}"), rest)
}

fn teams(scale: usize) -> Vec<Value> {
    let system = |n: usize| {
        let tenant = format!("team-{:04}", n / 10);
        let home = format!("{tenant}-{}", n % 10);
        let grant = json!({
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "admin"},
            "subjects": [{"apiGroup": "rbac.authorization.k8s.io", "kind": "Group", "name": tenant}],
        });
        let binding = object("rbac.authorization.k8s.io/v1", "RoleBinding", &format!("{home}/team"), grant);
        [namespace(&home, Some(&tenant)), binding, kustomization(&home, "apps", 3 + n % 22)]
    };
    let reader = |n: usize| {
        let grant = json!({
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "node-reader"},
            "subjects": [{"kind": "ServiceAccount", "namespace": format!("team-{n:04}-0"), "name": "monitor"}],
        });
        object("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", &format!("monitor-{n}"), grant)
    };
    (0..5_000 * scale).flat_map(system).chain((0..500 * scale).map(reader)).collect()
}

/// The lopsided shapes: one tenant with thousands of namespaces, and one inventory of as many objects.
fn big_tenant(scale: usize) -> Vec<Value> {
    let labels = json!({"kustomize.toolkit.fluxcd.io/name": "all", "kustomize.toolkit.fluxcd.io/namespace": "big-0"});
    let applied = |n| object("v1", "ConfigMap", &format!("big-0/c{n}"), json!({"metadata": {"labels": labels}}));
    let stuck = json!({"metadata": {"finalizers": ["example.com/hold"], "deletionTimestamp": "2026-01-01T00:00:00Z"}});
    let pairs = (0..5_000 * scale).flat_map(|n| [namespace(&format!("big-{n}"), Some("big")), applied(n)]);
    let others = [
        kustomization("big-0", "all", 5_000 * scale),
        object("source.toolkit.fluxcd.io/v1", "GitRepository", "big-0/apps", json!({})),
        object("v1", "ConfigMap", "big-2/stuck", stuck),
        namespace("default", None),
        namespace("kube-system", None),
    ];
    pairs.chain(others).collect()
}

/// A third of the shoots are restricted, and a tenth of the seeds do not offer it.
pub fn garden(scale: usize) -> Vec<Value> {
    let core = |kind, key: String, rest| object("core.gardener.cloud/v1beta1", kind, &key, rest);
    let eu = |is_so: bool| if is_so { json!([{"name": "eu-access-only"}]) } else { json!([]) };
    let reconciled = json!({"type": "Reconcile", "state": "Succeeded", "progress": 100});
    let (seeds, projects) = (100 * scale, 200 * scale);
    let regions = json!({"spec": {"type": "aws", "regions": [{"name": "eu", "accessRestrictions": eu(true)}]}});
    let seed = |n: usize| {
        let spec = json!({
            "provider": {"type": "aws", "region": "eu"}, "accessRestrictions": eu(!n.is_multiple_of(10)),
            "backup": {}, "settings": {"scheduling": {"visible": true}},
        });
        let status = json!({
            "observedGeneration": 1, "gardener": {"version": "v1.140.0"}, "lastOperation": reconciled,
            "conditions": holding(&["GardenletReady", "BackupBucketsReady", "SeedSystemComponentsHealthy"]),
        });
        core("Seed", format!("seed-{n}"), json!({"spec": spec, "status": status}))
    };
    let project = |n: usize| {
        let home = format!("garden-p{n}");
        [namespace(&home, None), core("Project", format!("p{n}"), json!({"spec": {"namespace": home}}))]
    };
    let shoot = |n: usize| {
        let seed = format!("seed-{}", n % seeds);
        let mut spec =
            json!({"cloudProfileName": "aws", "region": "eu", "seedName": seed, "provider": {"type": "aws"}});
        match n % 30 {
            27 => spec["seedSelector"] = json!({"matchLabels": {"seed.gardener.cloud/eu-access": "true"}}),
            _ => spec["accessRestrictions"] = eu(n.is_multiple_of(3)),
        }
        let rest = json!({"spec": spec, "status": {"seedName": seed, "lastOperation": reconciled}});
        core("Shoot", format!("garden-p{}/s{n}", n % projects), rest)
    };
    let around = (0..seeds).map(seed).chain((0..projects).flat_map(project));
    around.chain((0..10_000 * scale).map(shoot)).chain([core("CloudProfile", "aws".into(), regions)]).collect()
}

/// Each Subscription has a Base, a Description and a HelmRelease for each of ten clusters.
fn fleet(scale: usize) -> Vec<Value> {
    const APPS: &str = "apps.clusternet.io/v1alpha1";
    fn grow(mut parent: Value, all: &mut Vec<Value>) {
        parent["metadata"]["uid"] = format!("fleet-{}", all.len()).into();
        all.push(parent.clone());
        children(&parent).into_iter().for_each(|child| grow(child, all));
    }
    let mut all = vec![namespace("fleet", None), object(APPS, "HelmChart", "fleet/web", json!({}))];
    let clusters: Vec<_> = (0..10).map(|n| format!("clusternet-{n}/edge")).collect();
    all.extend((0..10).map(|n| namespace(&format!("clusternet-{n}"), None)));
    all.extend(clusters.iter().map(|key| object("clusters.clusternet.io/v1beta1", "ManagedCluster", key, json!({}))));
    let feed = json!({"apiVersion": APPS, "kind": "HelmChart", "namespace": "fleet", "name": "web"});
    let rest = json!({"spec": {"feeds": [feed]}, "status": {"bindingClusters": clusters}});
    (0..500 * scale)
        .for_each(|n| grow(object(APPS, "Subscription", &format!("fleet/app-{n:04}"), rest.clone()), &mut all));
    all
}

fn catalog(scale: usize) -> Vec<Value> {
    let of = |kind, key: String, spec| object("servicecatalog.k8s.io/v1beta1", kind, &key, json!({"spec": spec}));
    let classes = 20 * scale;
    let listed = |kind, id: String, name: String, mut spec: Value| {
        json_patch::merge(
            &mut spec,
            &json!({"clusterServiceBrokerName": "shared", "externalID": id, "externalName": name}),
        );
        of(kind, id, spec)
    };
    let class = |n| listed("ClusterServiceClass", format!("class-{n}"), format!("service-{n}"), json!({}));
    let plan = |n: usize| {
        let spec =
            json!({"free": n.is_multiple_of(10), "clusterServiceClassRef": {"name": format!("class-{}", n / 10)}});
        listed("ClusterServicePlan", format!("plan-{n}"), format!("tier-{}", n % 10), spec)
    };
    let instance = |n: usize| {
        let spec = json!({
            "clusterServiceClassExternalName": format!("service-{}", n % classes),
            "clusterServicePlanExternalName": format!("tier-{}", n % 7),
        });
        of("ServiceInstance", format!("big-{}/db", n + 10), spec)
    };
    let broker = of("ClusterServiceBroker", "shared".into(), json!({"url": "http://127.0.0.1:1"}));
    (0..classes)
        .map(class)
        .chain((0..10 * classes).map(plan))
        .chain((0..2_000 * scale).map(instance))
        .chain([broker])
        .collect()
}
