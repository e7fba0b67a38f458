use itertools::Itertools;
use rayon::prelude::*;
use tenure::sandbox::System;

use super::controller::Controller;
use crate::support::catalog::*;
use crate::support::objects::*;
use crate::support::*;

fn apply(home: &Home, object: &Value, flags: &str) -> Output {
    home.write("declared.json", object.to_string());
    home.run(&format!("visibility apply -f declared.json --yes {flags}"))
}

fn copy_in(namespace: &str, name: &str) -> Value {
    service("ServiceBroker", &format!("{namespace}/{name}"), json!({}))
}

fn sync(home: &Home) {
    home.run("controller --once").exits(0);
}

#[test]
#[ignore = "needs a control plane"]
fn one_declaration_serves_a_thousand_namespaces_and_the_next_one() {
    let plane = Plane::start(&[System::Catalog]);
    let (admin, home, queue) = (plane.admin(), plane.home(), offers(&["queue"], &["small"]));
    let names = (0..1000).map(|n| format!("n{n}")).collect_vec();
    names.par_iter().for_each(|name| assert_eq!(admin.post(&namespace(name, "blue")).0, 201));
    admin.create_all(stocked(broker("admitted", json!({})), &queue));
    apply(&home, &visibility("admitted", json!({"namespaces": names, "tenants": ["green"]})), "").exits(0);
    apply(&home, &broker("copied", json!({"catalogRestrictions": {"tenants": ["blue"]}})), "").exits(0);

    let copies = admin.get("/apis/servicecatalog.k8s.io/v1beta1/servicebrokers").1;
    assert_eq!(copies["items"].as_array().unwrap().len(), 1000);
    let is_admitted = |name: &str| admin.admits(&instance(&format!("{name}/new"), &queue[0]));
    assert_eq!(["n0", "n999", "default"].map(is_admitted), [true, true, false]);
    sync(&home);
    let proxy = Proxy::new(&plane);
    sync(&proxy.home());
    assert_eq!(proxy.requests(|seen| seen.is_write), [""; 0]);

    let controller = Controller::start(&plane);
    controller.says("leading");
    admin.create_all([namespace("late-blue", "blue"), namespace("late-green", "green")]);
    eventually("the new namespace has a broker", || admin.find(&copy_in("late-blue", "copied")).is_some());
    assert_eq!(["late-green", "late-blue"].map(is_admitted), [true, false]);

    let grown = offers(&["queue", "topic"], &["small"]);
    admin.relist(&broker("admitted", json!({})), &grown);
    controller.says("tenure-plan-visibility-new-classes");
    eventually("the new class is judged", || admin.admits(&instance("n0/new", &grown[1])));
    assert!(!admin.admits(&instance("default/new", &grown[1])));
}

#[test]
#[ignore = "needs a control plane"]
fn admission_follows_the_catalog_and_never_widens() {
    let plane = Plane::start(&[System::Catalog]);
    let (admin, home, source) = (plane.admin(), plane.home(), broker("shared", json!({})));
    let classes = (0..12).map(|n| format!("c{n:02}")).collect_vec();
    let all = offers(&classes.iter().map(String::as_str).collect_vec(), &["default", "large"]);
    let (default, large) = (&all[0], &all[1]);
    admin.create_all([namespace("open", ""), namespace("narrow", "")]);
    admin.create_all(stocked(source.clone(), &all));
    let declared = visibility("shared", json!({"namespaces": ["open"]}));
    apply(&home, &declared, "").exits(0);
    let admits = |name: &str, offer| admin.admits(&instance(&format!("{name}/new"), offer));

    // One class's `default` is not the others'.
    home.run("visibility grant shared --plan default -n narrow --yes").exits(2).says("say which default");
    home.run("visibility grant shared --plan c00/default -n narrow --yes").exits(0);
    eventually("the grant applies", || admits("narrow", default));
    assert_eq!(all.iter().filter(|it| admits("narrow", it)).count(), 1);

    // Every style counts as a plan change.
    for (n, (from, to)) in styles(default).into_iter().zip(styles(large)).enumerate() {
        let change = |name| {
            let made = admin.create(service("ServiceInstance", &format!("{name}/style-{n}"), from.clone()));
            admin.patch(&made, json!({"spec": to})).0
        };
        assert_eq!([change("narrow"), change("open")], [403, 200], "{to}");
    }

    // A removed plan takes no new instance and keeps its old ones, until it comes back.
    let (kept, other) = (admin.create(instance("open/kept", large)), admin.create(instance("open/other", default)));
    admin.relist(&source, &all.iter().filter(|it| *it != large).cloned().collect_vec());
    sync(&home);
    eventually("the removed plan is refused", || !admits("open", large));
    assert_eq!(admin.patch(&other, json!({"spec": styles(large)[0]})).0, 403);
    assert_eq!(admin.patch(&kept, json!({"spec": {"parameters": {"a": "b"}}})).0, 200);
    home.run("get plans -n open -o csv").exits(0).says("c00,default").omits("c00,large");
    assert!(home.run("check -o json").findings("plan-removed").contains(&"open/kept".into()));
    admin.relist(&source, &all);
    sync(&home);
    eventually("the plan is back", || admits("open", large));
    assert!(admin.is_intact(&kept));
    home.run("check").exits(0);

    // What is new is refused until it is judged.
    let fresh = [offers(&["c00"], &["fresh"]), offers(&["fresh"], &["default"])].concat();
    admin.relist(&source, &[all.clone(), fresh.clone()].concat());
    eventually("neither is let through", || !fresh.iter().any(|it| admits("open", it)));
    assert_eq!(home.run("check -o json").exits(1).findings("plan-visibility"), ["/shared"]);
    sync(&home);
    eventually("both are judged", || fresh.iter().all(|it| admits("open", it)));

    // Neither a declaration that cannot be understood nor one that cannot be delivered opens the broker.
    for (spec, reason) in [
        (json!({"catalogRestrictions": {"namespace": ["default"]}}), "Invalid"),
        (json!({"delivery": "Brokers"}), "Invalid"),
        (json!({"catalogRestrictions": {"namespace": null}}), "ClusterInstancesExist"),
    ] {
        admin.patch(&declared, json!({"spec": spec}));
        sync(&home);
        assert_eq!(admin.find(&declared).unwrap()["status"]["conditions"][0]["reason"], reason);
        assert_eq!(home.run("check -o json").exits(1).findings("plan-visibility"), ["/shared"]);
        assert_eq!([admits("open", large), admits("narrow", large), admits("default", large)], [true, false, false]);
    }
}

#[test]
#[ignore = "needs a control plane"]
fn credentials_are_copied_only_when_asked_and_outlive_their_broker() {
    let plane = Plane::start(&[System::Catalog]);
    let (admin, home) = (plane.admin(), plane.home());
    admin.create_all([namespace("has", "blue"), namespace("lacks", "blue"), broker_secret("default")]);
    let own = admin.create(broker_secret("has"));
    let source = broker("shared", merged(locked(), json!({"catalogRestrictions": {"tenants": ["blue"]}})));
    let (declared, copy) = (visibility("shared", json!({})), copy_in("lacks", "shared"));
    apply(&home, &source, "").exits(3).says("choose credentials PerNamespace, or Copy");
    apply(&home, &source, "--credentials PerNamespace").exits(0);
    assert!(admin.find(&copy_in("has", "shared")).is_some() && admin.find(&copy).is_none());
    home.run("check").exits(1).says("lacks: it has no Secret login");

    let plan = apply(&home, &source, "--credentials Copy").exits(0).says("call the broker directly");
    plan.omits("hunter2").omits("aHVudGVyMg");
    assert_eq!(admin.find(&broker_secret("lacks")).unwrap()["data"], own["data"]);
    assert_eq!(admin.find(&declared).unwrap()["status"]["catalog"], json!(two_plans()));
    assert!(!home.read("state/tenure/audit.jsonl").contains("aHVudGVyMg"));
    home.run("controller --once").exits(0).omits("Secret").omits("ServiceBroker");

    admin.patch(&broker_secret("default"), json!({"data": {"spare": "YQ=="}}));
    sync(&home);
    assert_eq!(admin.find(&broker_secret("lacks")).unwrap()["data"]["spare"], "YQ==");

    admin.relist(&copy, &two_plans());
    let spec = json!({"serviceClassExternalName": "db", "servicePlanExternalName": "plan-A"});
    let live = admin.create(service("ServiceInstance", "lacks/live", spec));
    admin.patch(&namespace("lacks", ""), json!({"metadata": {"labels": {TENANT: "green"}}}));
    let what_is_left = || {
        sync(&home);
        [&copy, &broker_secret("lacks")].map(|it| admin.find(it).is_some())
    };
    assert_eq!([what_is_left(), what_is_left()], [[true, true]; 2]);
    assert!(stocked(admin.find(&copy).unwrap(), &two_plans()).len() == 1);
    admin.delete(&live);
    assert_eq!([what_is_left(), what_is_left()], [[false, true], [false, false]]);
    assert_eq!(admin.find(&own), Some(own));
}

#[test]
#[ignore = "needs a control plane"]
fn grants_reach_managed_brokers_and_the_delivery_can_be_changed() {
    let plane = Plane::start(&[System::Catalog]);
    let (admin, home, offers) = (plane.admin(), plane.home(), two_plans());
    admin.create_all([namespace("shop", "blue"), namespace("crm", "green"), namespace("own", "blue")]);
    let source = admin.create(broker("shared", json!({})));
    let by_hand = admin.create(merged(copy_in("own", "shared"), json!({"spec": source["spec"]})));
    let declared = visibility("shared", json!({"tenants": ["blue"]}));
    let plans_of = |broker: &Value| {
        let listed = stocked(admin.find(broker).unwrap(), &offers);
        listed.iter().skip(2).map(|plan| plan["spec"]["externalName"].as_str().unwrap().to_owned()).join(" ")
    };
    apply(&home, &declared, "--delivery Brokers").exits(0);
    home.run("check").exits(1).says("own: it has a hand-made broker of this name");
    home.run("visibility grant shared --plan plan-B --tenant green --yes").exits(0);
    home.run("visibility revoke shared --plan plan-B -n shop --yes").exits(0);
    let brokers = [copy_in("shop", "shared"), copy_in("crm", "shared"), source.clone()];
    assert_eq!(brokers.each_ref().map(plans_of), ["plan-A", "plan-B", ""]);

    apply(&home, &declared, "--delivery Admission").exits(0);
    assert_eq!([admin.find(&brokers[0]), admin.find(&brokers[1])], [None, None]);
    assert_eq!(plans_of(&source), "plan-A plan-B");
    admin.relist(&source, &offers);
    let admits = |name: &str| admin.admits(&instance(&format!("{name}/new"), &offers[0]));
    eventually("its class waits to be judged", || !admits("crm"));
    sync(&home);
    eventually("admission has taken over", || admits("shop") && !admits("crm"));
    assert_eq!(admin.find(&by_hand), Some(by_hand));
}

#[test]
#[ignore = "needs a control plane"]
fn neither_a_dropped_list_nor_a_renamed_class_leaves_a_plan_open() {
    let plane = Plane::start(&[System::Catalog]);
    let (admin, home, queue) = (plane.admin(), plane.home(), offers(&["queue"], &["small"]));
    admin.create_all([namespace("in", "blue"), namespace("out", "")]);
    let stock = admin.create_all(stocked(broker("shared", json!({})), &queue));
    let narrow = visibility("shared", json!({"tenants": ["blue"]}));
    let is_stored = || admin.find(&narrow).unwrap()["spec"] == narrow["spec"];
    apply(&home, &visibility("shared", json!({"tenants": ["blue"], "namespaces": ["out"]})), "").exits(0);
    apply(&home, &narrow, "").exits(0);
    assert!(is_stored());
    home.run("visibility grant shared --plan small -n out --yes").exits(0);
    home.run(&format!("ops undo {} --yes", home.last_operation().id)).exits(0);
    assert!(is_stored());
    eventually("the plan is hidden", || !admin.admits(&instance("out/new", &queue[0])));

    admin.patch(&stock[1], json!({"spec": {"externalName": "topic"}}));
    let renamed = tenure::areas::catalog::Offer { class: "topic".into(), ..queue[0].clone() };
    eventually("the new name is refused", || !admin.admits(&instance("out/new", &renamed)));
    sync(&home);
    eventually("the new name is judged", || admin.admits(&instance("in/new", &renamed)));
    assert!(!admin.admits(&instance("out/new", &renamed)));
}
