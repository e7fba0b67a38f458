//! A deletion's plan lists what really goes, and `delete` is done only when all of that is gone.

use crate::support::catalog::*;
use crate::support::objects::*;
use crate::support::*;

fn held(object: Value) -> Value {
    merged(object, json!({"metadata": {"finalizers": ["example.test/hold"]}}))
}

fn annotated(object: Value, key: &str, value: &str) -> Value {
    merged(object, json!({"metadata": {"annotations": {key: value}}}))
}

/// The kind and name of each object that the plan deletes.
fn deleted(home: &Home, what: &str) -> Vec<String> {
    let plan = home.run(&format!("delete {what} --dry-run -o json")).json();
    let name =
        |it: &Value| format!("{} {}", it["object"]["kind"].as_str().unwrap(), it["object"]["name"].as_str().unwrap());
    plan["deleted"].as_array().unwrap().iter().map(name).collect()
}

#[test]
#[ignore = "needs a control plane"]
fn delete_waits_for_all_that_it_listed_and_names_what_holds_it() {
    let (admin, home) = (Plane::shared().admin(), Plane::shared().home());
    admin.create(namespace("lingering", ""));
    let parent = admin.create(config_map("lingering/parent"));
    let child = admin.create(held(merged(config_map("lingering/child"), owned_by(&parent))));
    let first = home.run("delete configmap lingering/parent --confirm parent --wait 0").exits(4);
    first.says("does not know what finalizer example.test/hold cleans up").omits("Done");
    eventually("the child is named", || {
        home.run("ops resume --wait 0")
            .exits(4)
            .err
            .contains("ConfigMap lingering/child is held by finalizer example.test/hold")
    });
    let other = Plane::shared().home();
    other.run("delete namespace lingering --confirm lingering --wait 0").exits(4);
    eventually("the namespace's holder is named", || {
        other.run("ops resume --wait 0").exits(4).err.contains("example.test/hold in 1 resource")
    });

    let long_ago = json!({"metadata": {"deletionTimestamp": "2020-01-01T00:00:00Z"}});
    let stuck = merged(admin.find(&namespace("lingering", "")).unwrap(), long_ago);
    Home::new().run_on(&[stuck], "check").exits(1).says("namespace-stuck").says("example.test/hold");
    admin.patch(&child, json!({"metadata": {"finalizers": null}}));
    home.run("ops resume --wait 90s").exits(0);
}

#[test]
#[ignore = "needs a control plane"]
fn a_volume_goes_by_its_reclaim_policy_and_only_with_its_own_claim() {
    let (admin, home) = (Plane::shared().admin(), Plane::shared().home());
    admin.create(namespace("stored", ""));
    let claim = |name: &str, volume: &str| {
        let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}, "volumeName": volume});
        admin.create(object("v1 PersistentVolumeClaim", &format!("stored/{name}"), json!({"spec": spec})))
    };
    for (name, policy) in [("scratch", "Delete"), ("archive", "Retain")] {
        let bound = json!({"namespace": "stored", "name": name, "uid": claim(name, name)["metadata"]["uid"]});
        let spec = json!({
            "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": "/tmp/none"},
            "persistentVolumeReclaimPolicy": policy, "claimRef": bound,
        });
        admin.create(object("v1 PersistentVolume", name, json!({"spec": spec})));
    }
    claim("impostor", "scratch");
    assert_eq!(deleted(&home, "pvc stored/scratch"), ["PersistentVolumeClaim scratch", "PersistentVolume scratch"]);
    assert_eq!(deleted(&home, "pvc stored/impostor"), ["PersistentVolumeClaim impostor"]);
    let with_namespace = deleted(&home, "namespace stored");
    assert_eq!(
        with_namespace.iter().filter(|it| it.starts_with("PersistentVolume ")).collect::<Vec<_>>(),
        ["PersistentVolume scratch"]
    );
    home.run("delete namespace stored --dry-run")
        .says("by reclaim policy Retain\n  PersistentVolume archive")
        .omits("Not known");
}

#[test]
#[ignore = "needs a control plane"]
fn helm_leaves_what_is_kept_and_a_release_without_an_inventory_is_found_by_its_labels() {
    let (admin, home) = (Plane::shared().admin(), Plane::shared().home());
    admin.create_all([
        namespace("charted", ""),
        object("helm.toolkit.fluxcd.io/v2 HelmRelease", "charted/db", json!({"spec": {}})),
    ]);
    let installed = |name: &str, release: &str| {
        let labels = json!({"app.kubernetes.io/managed-by": "Helm", "helm.toolkit.fluxcd.io/name": release, "helm.toolkit.fluxcd.io/namespace": "charted"});
        annotated(
            merged(config_map(&format!("charted/{name}")), json!({"metadata": {"labels": labels}})),
            "meta.helm.sh/release-name",
            release,
        )
    };
    admin.create_all([
        installed("goes", "db"),
        installed("others", "web"),
        annotated(installed("stays", "db"), "helm.sh/resource-policy", "keep"),
    ]);
    let release = "helmreleases.helm.toolkit.fluxcd.io charted/db";
    eventually("the cache has them", || {
        deleted(&home, release) == ["HelmRelease db", "Helm release db", "ConfigMap goes"]
    });
    home.run(&format!("delete {release} --dry-run")).says("Helm leaves ConfigMap charted/stays");
}

#[test]
fn any_object_with_a_finalizer_takes_its_inventory_along() {
    let inventory = json!({"status": {"inventory": {"entries": [{"id": "default_made__ConfigMap"}]}}});
    let applier = held(object("source.toolkit.fluxcd.io/v1 HelmRepository", "default/set", inventory));
    let (lab, _proxy) = Lab::with_proxy(vec![applier, config_map("default/made")]);
    assert_eq!(deleted(&lab.home, "helmrepository set"), ["HelmRepository set", "ConfigMap made"]);
}

#[test]
#[ignore = "needs a control plane"]
fn a_project_takes_only_a_namespace_that_it_adopted_and_that_is_not_kept() {
    let (admin, home) = (Plane::shared().admin(), Plane::shared().home());
    let keep = "namespace.gardener.cloud/keep-after-project-deletion";
    for (name, is_adopted, is_kept) in
        [("adopted", true, "false"), ("kept", true, "true"), ("unadopted", false, "false")]
    {
        let project = admin.create(gardener("Project", name, json!({"spec": {"namespace": format!("garden-{name}")}})));
        let owner = if is_adopted { owned_by(&project) } else { json!({}) };
        admin.create(annotated(merged(namespace(&format!("garden-{name}"), ""), owner), keep, is_kept));
        let takes_it = deleted(&home, &format!("project {name}")).contains(&format!("Namespace garden-{name}"));
        assert_eq!(takes_it, name == "adopted", "{name}");
    }
    let proxy = Proxy::new(Plane::shared());
    proxy.home().run("delete project unadopted --confirm unadopted").exits(0);
    let writes = proxy.applied();
    assert_eq!(writes[0].body["metadata"]["annotations"]["confirmation.gardener.cloud/deletion"], "true");
    assert_eq!(writes[1].method, "DELETE");
}

#[test]
fn an_instances_plan_names_its_bindings_and_one_of_no_class_holds_no_broker() {
    let binding = service("ServiceBinding", "default/login", json!({"instanceRef": {"name": "db"}}));
    let classless = service("ServiceInstance", "default/db", json!({"clusterServiceClassExternalName": "none"}));
    let (lab, _proxy) =
        Lab::with_proxy([stocked(broker("shared", json!({})), &two_plans()), vec![binding, classless]].concat());
    lab.home.run("delete serviceinstance db --dry-run").says("ServiceBinding default/login holds");
    lab.home.run("delete clusterservicebroker shared --dry-run").exits(0);
}

#[test]
fn a_brokers_plan_lists_its_copies_and_their_copied_secrets() {
    let objects = vec![
        tenure::areas::catalog::crd(),
        namespace("shop", "blue"),
        broker_secret("default"),
        broker("shared", locked()),
    ];
    let (lab, _proxy) = Lab::with_proxy(objects);
    lab.home.write("shared.json", visibility("shared", json!({"tenants": ["blue"]})).to_string());
    lab.home.run("visibility apply -f shared.json --delivery Brokers --credentials Copy --yes").exits(0);
    assert_eq!(
        deleted(&lab.home, "clusterservicebroker shared"),
        ["ClusterServiceBroker shared", "ServiceBroker shared", "Secret login"]
    );
}
