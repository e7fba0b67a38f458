use tenure::sandbox::stand_ins::clusternet;

use crate::support::objects::*;
use crate::support::*;

#[track_caller]
fn denied((code, reply): (u16, Value), rule: &str) {
    assert!(
        code == 403 && reply["message"].as_str().unwrap().contains(&format!("denied request: {rule}: ")),
        "{code} {reply}"
    );
}

#[test]
#[ignore = "needs a control plane"]
fn system_masters_cannot_delete_or_gut_generated_objects() {
    let admin = Plane::enforced().admin();
    let [top, generated @ ..] = plant_tree(&admin, "guarded");
    for object in &generated {
        let refusal = admin.delete(object);
        assert!(refusal.1["message"].as_str().unwrap().contains(top["metadata"]["uid"].as_str().unwrap()));
        denied(refusal, "intermediate-protected");
        denied(admin.send("DELETE", &admin.collection(object), &Value::Null), "intermediate-protected");
        for patch in [
            json!({"spec": {"feeds": [], "charts": []}}),
            json!({"metadata": {"labels": {"apps.clusternet.io/subs.uid": null}}}),
            owned_by(&top),
        ] {
            denied(admin.patch(object, patch), "intermediate-protected");
        }
        assert_eq!(admin.patch(object, json!({"metadata": {"labels": {"note": "x"}, "finalizers": []}})).0, 200);
        assert!(admin.is_intact(object));
    }
    let crds = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
    denied(
        admin.send("DELETE", &format!("{crds}/bases.apps.clusternet.io?dryRun=All"), &Value::Null),
        "intermediate-protected",
    );
    denied(
        admin.send(
            "DELETE",
            &format!("{crds}?dryRun=All&fieldSelector=metadata.name%3Dbases.apps.clusternet.io"),
            &Value::Null,
        ),
        "intermediate-protected",
    );
    assert_eq!(
        admin.delete(&admin.create(objects::clusternet("Localization", "guarded-child/by-hand", json!({})))).0,
        200
    );
}

#[test]
#[ignore = "needs a control plane"]
fn the_four_cascades_complete_and_the_controllers_mistake_is_refused() {
    let plane = Plane::start(&[tenure::sandbox::System::Clusternet]);
    let (admin, controller) = (plane.admin(), plane.user("clusternet"));
    let trees = ["deleted", "rescheduled", "unfed", "evicted", "mistaken"].map(|name| plant_tree(&admin, name));
    plane.home().run("enforce install --yes").exits(0);
    let settle = |what, done: &dyn Fn() -> bool| {
        eventually(what, || RUNTIME.block_on(clusternet::pass(controller.0.clone())).is_ok() && done())
    };
    let are_gone = |objects: &[Value]| objects.iter().all(|object| admin.find(object).is_none());
    settle("finalizers are on", &|| true);
    let [deleted, rescheduled, unfed, evicted, mistaken] = &trees;

    denied(controller.delete(&mistaken[2]), "intermediate-still-wanted");

    admin.delete(&deleted[0]);
    settle("a deleted Subscription takes all along", &|| are_gone(deleted));
    admin.set_status(&rescheduled[0], json!({"bindingClusters": []}));
    settle("a cluster that left loses its Base", &|| are_gone(&rescheduled[1..]));
    admin.patch(&unfed[0], json!({"spec": {"feeds": []}}));
    settle("a removed feed loses its Description", &|| are_gone(&unfed[2..]));
    admin.delete(&namespace("evicted-child", ""));
    settle("a cluster's namespace goes", &|| are_gone(&evicted[1..]) && are_gone(&[namespace("evicted-child", "")]));
    assert!(mistaken.iter().chain([&rescheduled[0], &unfed[1], &evicted[0]]).all(|object| admin.is_intact(object)));
}

#[test]
#[ignore = "needs a control plane"]
fn a_recreation_seen_to_happen_is_proven() {
    let (admin, home) = (Plane::shared().admin(), Plane::shared().home());
    let [.., description, release] = plant_tree(&admin, "witnessed");
    let mut console = Console::open(&home, "findings");
    console.shows("admin ✓ live").hides("so far").filter("witnessed");
    admin.delete(&release);
    admin.create(clusternet::children(&description).remove(0));
    console.shows("intermediate-recreated").shows(&format!(
        "proven: it was deleted and made again; its UID was {}",
        release["metadata"]["uid"].as_str().unwrap()
    ));
}
