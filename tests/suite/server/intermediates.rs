use tenure::sandbox::stand_ins::clusternet;

use crate::support::objects::*;
use crate::support::*;

#[track_caller]
pub fn denied((code, reply): (u16, Value), rule: &str) {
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
        admin.send("DELETE", &format!("{crds}/helmreleases.apps.clusternet.io?dryRun=All"), &Value::Null),
        "intermediate-protected",
    );
    denied(
        admin.send(
            "DELETE",
            &format!("{crds}?dryRun=All&fieldSelector=metadata.name%3Dhelmreleases.apps.clusternet.io"),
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

#[test]
#[ignore = "needs a control plane"]
fn check_goes_by_what_the_controller_saw() {
    let plane = Plane::start(&[tenure::sandbox::System::Clusternet]);
    let (admin, home) = (plane.admin(), plane.home());
    let [top, base, ..] = plant_tree(&admin, "seen");
    let mut controller =
        home.command("controller --lease-namespace seen").stderr(std::process::Stdio::null()).spawn().unwrap();
    let (held, mut replaced) = (json!({"metadata": {"finalizers": ["example.com/hold"]}}), base);
    // Until the controller has listed them, it sees nothing of this.
    eventually("it is proven", || {
        admin.patch(&replaced, held.clone());
        admin.delete(&replaced);
        admin.patch(&replaced, json!({"metadata": {"finalizers": null}}));
        let renamed = json!({"metadata": {"name": format!("app-{}", uuid::Uuid::new_v4()), "finalizers": null}});
        replaced = admin.create(merged(clusternet::children(&top).remove(0), renamed));
        std::thread::sleep(std::time::Duration::from_millis(700));
        home.run("check").out.contains("proven: it was deleted and made again")
    });
    controller.kill().and(controller.wait()).unwrap();
    home.run("check").exits(1).says("Subscription seen/app");
}
