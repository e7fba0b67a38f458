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

#[test]
fn an_inventory_of_an_unknown_controller_is_unknown_even_without_a_finalizer() {
    let inventory = json!({"status": {"inventory": {"entries": [{"id": "default_made__ConfigMap"}]}}});
    let applier = object("source.toolkit.fluxcd.io/v1 HelmRepository", "default/set", inventory);
    let (lab, _proxy) = Lab::with_proxy(vec![applier, config_map("default/made")]);
    lab.home.run("delete helmrepository set --dry-run").says("ConfigMap default/made: it is in the inventory of");
}
