use tenure::areas::catalog::Offer;
use tenure::sandbox::stand_ins::text;

use crate::support::catalog::*;
use crate::support::controllers::catalog::start;
use crate::support::controllers::*;
use crate::support::objects::*;
use crate::support::*;

const TYPES: [&str; 9] = [
    "servicecatalog.k8s.io/v1beta1 ClusterServiceBroker",
    "servicecatalog.k8s.io/v1beta1 ClusterServiceClass",
    "servicecatalog.k8s.io/v1beta1 ClusterServicePlan",
    "servicecatalog.k8s.io/v1beta1 ServiceBroker",
    "servicecatalog.k8s.io/v1beta1 ServiceClass",
    "servicecatalog.k8s.io/v1beta1 ServicePlan",
    "servicecatalog.k8s.io/v1beta1 ServiceInstance",
    "servicecatalog.k8s.io/v1beta1 ServiceBinding",
    "v1 Secret",
];

#[track_caller]
fn once_ready(admin: &User, object: &Value) -> Value {
    let is_ready = |it: &Value| (text(it, "/type"), text(it, "/status")) == ("Ready", "True");
    eventually("it is Ready", || {
        admin
            .find(object)
            .is_some_and(|it| it["status"]["conditions"].as_array().is_some_and(|all| all.iter().any(is_ready)))
    });
    admin.find(object).unwrap()
}

#[test]
#[ignore = "needs a control plane"]
fn a_binding_holds_its_instance_and_takes_its_secret_along() {
    let Running { plane, .. } = &start();
    let (admin, home) = (plane.admin(), plane.home());
    once_ready(&admin, &admin.create(broker("shared", json!({}))));
    let instance = once_ready(&admin, &admin.create(instance("default/db", &two_plans()[0])));
    once_ready(
        &admin,
        &admin.create(service("ServiceBinding", "default/login", json!({"instanceRef": {"name": "db"}}))),
    );

    home.run("delete serviceinstance db --confirm db --wait 2s").exits(4).says("ServiceBinding default/login holds");
    assert!(admin.find(&instance).is_some());
    assert!(assert_deletes_as_planned(plane, &TYPES, "servicebinding login").contains("Secret default/login"));
    home.run("ops resume --wait 90s").exits(0);
    assert_eq!(assert_deletes_as_planned(plane, &TYPES, "clusterservicebroker shared").len(), 4);
}

#[test]
#[ignore = "needs a control plane"]
fn each_copy_of_a_broker_lists_what_tenure_says_and_goes_with_it() {
    let Running { plane, .. } = &start();
    let (admin, home) = (plane.admin(), plane.home());
    admin.create_all([namespace("shop", "blue"), namespace("crm", "green"), broker_secret("default")]);
    once_ready(&admin, &admin.create(broker("shared", locked())));
    let entries = ["spec.externalName==plan-B for tenant==[green]"];
    home.write(
        "shared.json",
        visibility("shared", json!({"tenants": ["blue", "green"], "servicePlan": entries})).to_string(),
    );
    home.run("visibility apply -f shared.json --delivery Brokers --credentials Copy --yes").exits(0);
    let [plan_a, plan_b] = [0, 1].map(|index| two_plans().remove(index).plan_object);
    for (name, plans) in [("shop", vec![&plan_a, &plan_b]), ("crm", vec![&plan_b])] {
        once_ready(&admin, &service("ServiceBroker", &format!("{name}/shared"), json!({})));
        let listed: Vec<_> = admin.census(&TYPES[5..6], name).into_keys().collect();
        assert_eq!(listed, plans.iter().map(|plan| format!("ServicePlan {name}/{plan}")).collect::<Vec<_>>());
        assert_eq!(home.run(&format!("get plans -n {name} -o json")).json().as_array().unwrap().len(), plans.len());
    }

    // Without a plan, an instance gets the only one.
    let made = admin.create(service("ServiceInstance", "crm/db", json!({"serviceClassExternalName": "db"})));
    assert_eq!(once_ready(&admin, &made)["spec"]["servicePlanExternalName"], "plan-B");
    assert_deletes_as_planned(plane, &TYPES, "serviceinstance crm/db");

    let mut controller =
        home.command("controller --lease-namespace default").stderr(std::process::Stdio::null()).spawn().unwrap();
    let lost = assert_deletes_as_planned(plane, &TYPES, "clusterservicebroker shared");
    controller.kill().and_then(|()| controller.wait()).unwrap();
    assert!(lost.contains("Secret crm/login") && lost.contains(&format!("ServicePlan shop/{plan_a}")), "{lost:?}");
}

#[test]
#[ignore = "needs a control plane"]
fn admission_delivery_lets_no_hidden_plan_through_and_a_relist_count_only_rises() {
    let Running { plane, .. } = &start();
    let (admin, home, offers) = (plane.admin(), plane.home(), two_plans());
    let source = once_ready(&admin, &admin.create(broker("shared", json!({"relistRequests": 5}))));
    admin.create_all([namespace("namespace-1", ""), namespace("namespace-2", ""), namespace("namespace-3", "")]);
    home.write("shared.json", visibility("shared", example()).to_string());
    home.run("visibility apply -f shared.json --yes").exits(0);
    eventually("the plan is hidden", || !admin.admits(&instance("namespace-1/db", &offers[1])));
    let allowed = once_ready(&admin, &admin.create(instance("namespace-1/db", &offers[0])));
    assert_eq!(admin.patch(&allowed, json!({"spec": {"clusterServicePlanExternalName": "plan-B"}})).0, 403);

    let (code, reply) = admin.patch(&source, json!({"spec": {"relistRequests": 4}}));
    assert!(code >= 400 && reply.to_string().contains("strictly increasing"), "{reply}");
}

/// A declaration under which green gets only plan A, which is free, and a running controller.
fn toggled_under(delivery: &str, is_usable: impl Fn(&User, &Offer) -> bool) {
    let Running { plane, .. } = &start();
    let (admin, home, offers) = (plane.admin(), plane.home(), two_plans());
    admin.create_all([namespace("shop", "blue"), namespace("crm", "green")]);
    once_ready(&admin, &admin.create(broker("shared", json!({}))));
    let entries = ["spec.externalName==plan-A for tenant==[green]"];
    let declared = visibility("shared", json!({"tenants": ["blue", "green"], "servicePlan": entries}));
    home.write("shared.json", declared.to_string());
    home.run(&format!("visibility apply -f shared.json --delivery {delivery} --yes")).exits(0);
    let mut controller =
        home.command("controller --lease-namespace default").stderr(std::process::Stdio::null()).spawn().unwrap();
    // Neither an instance of a cluster-wide plan nor a relisted copy may hold a revocation up.
    if delivery == "Brokers" {
        admin.create(instance("shop/stray", &offers[0]));
        assert_eq!(
            admin.patch(&service("ServiceBroker", "crm/shared", json!({})), json!({"spec": {"relistRequests": 3}})).0,
            200
        );
    }
    let outcomes = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        for (verb, is_granted) in [("grant", true), ("revoke", false)].repeat(4) {
            home.run(&format!("visibility {verb} shared --plan db/plan-B --tenant green --yes"))
                .exits(0)
                .omits("consent again");
            eventually("it holds", || is_usable(&admin, &offers[1]) == is_granted);
            assert!(is_usable(&admin, &offers[0]));
            assert_eq!(admin.find(&declared).unwrap()["spec"]["catalogRestrictions"]["servicePlan"], json!(entries));
        }
        assert_eq!(
            admin.find(&declared).unwrap()["spec"]["catalogRestrictions"],
            declared["spec"]["catalogRestrictions"]
        );
        once_ready(&admin, &declared);

        let nobody = json!({"spec": {"catalogRestrictions": {"tenants": [], "servicePlan": null}}});
        admin.patch(&declared, nobody);
        eventually("an empty list opens nothing", || !is_usable(&admin, &offers[0]));
    }));
    controller.kill().and_then(|()| controller.wait()).unwrap();
    outcomes.unwrap();
}

#[test]
#[ignore = "needs a control plane"]
fn grants_and_revocations_keep_the_rules_beside_a_running_controller() {
    toggled_under("Admission", |admin, offer| admin.admits(&instance("crm/db", offer)));
}

#[test]
#[ignore = "needs a control plane"]
fn grants_and_revocations_reach_the_copies_beside_a_running_controller() {
    toggled_under("Brokers", |admin, offer| {
        let plan = admin.find(&service("ServicePlan", &format!("crm/{}", offer.plan_object), json!({})));
        plan.is_some_and(|it| it["status"]["removedFromBrokerCatalog"] != true)
    });
}
