use std::collections::BTreeSet;

use tenure::sandbox::System;

use crate::support::objects::*;
use crate::support::*;

const POLICIES: &str = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies";

fn state(rows: &Value, name: &str, column: &str) -> String {
    rows.as_array().unwrap().iter().find(|row| row["name"] == name).unwrap()[column].as_str().unwrap().into()
}

#[test]
#[ignore = "needs a control plane"]
fn install_status_and_uninstall() {
    let plane = Plane::start(&[System::Clusternet]);
    let (admin, home) = (plane.admin(), plane.home());
    plant_tree(&admin, "app");
    admin.grant("backup", "velero", json!([{"apiGroups": [""], "resources": ["*"], "verbs": ["*"]}]));
    let rules = || home.run("get rules -o json").json();
    assert_eq!(state(&rules(), "namespace-ownership", "enforcement"), "console only");
    home.run("enforce status").exits(1).says("missing");

    let plan = home
        .run("enforce install --dry-run")
        .exits(0)
        .says("Group velero, through binding backup")
        .says("tenure:steward");
    plan.omits("tenure-shoot").omits("Group operators").omits("namespace-controller, through");
    home.run("enforce install").exits(3);
    home.run("enforce install --yes").exits(0);
    home.run("enforce install --yes").exits(0).omits("create ").omits("update ");
    home.run("enforce status").exits(0).omits("unproved");
    assert_eq!(state(&rules(), "intermediate-protected", "enforcement"), "enforced");
    assert_eq!(state(&rules(), "shoot-seed-restriction", "enforcement"), "not installed");

    let narrowed = json!({"spec": {"matchConstraints": {"objectSelector": {"matchLabels": {"no": "where"}}}}});
    admin.send("PATCH", &format!("{POLICIES}/tenure-intermediate-protected"), &narrowed);
    assert_eq!(
        state(&home.run("enforce status -o json").exits(1).json(), "tenure-intermediate-protected", "state"),
        "edited"
    );
    home.run("enforce install --yes").exits(0).says("update ValidatingAdmissionPolicy tenure-intermediate-protected");
    home.run("enforce status").exits(0);

    let exported = home.run("enforce export").exits(0).out;
    home.run("enforce uninstall --yes").exits(3);
    home.run("enforce uninstall --confirm admin").exits(0);
    assert_eq!(admin.get(POLICIES).1["items"], json!([]));
    assert_eq!(admin.get("/apis/rbac.authorization.k8s.io/v1/clusterroles/backup").0, 200);
    admin.apply_all(&exported);
    eventually("what was exported is what is installed", || home.run("enforce status").code == 0);
}

#[test]
#[ignore = "needs a control plane"]
fn check_finds_a_policy_that_was_removed_or_altered_since_it_was_installed() {
    let plane = Plane::start(&[System::Clusternet, System::Catalog]);
    let (admin, home) = (plane.admin(), plane.home());
    let bindings = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings";
    let check = |code| home.run("check -o json").exits(code);
    let found = |code| check(code).findings("enforcement-intact");
    let delete = |path: String| assert_eq!(admin.send("DELETE", &path, &json!({})).0, 200);
    assert_eq!(found(0), [""; 0]);
    home.run("enforce install --warn --yes").exits(0);
    assert_eq!(found(0), [""; 0]);
    home.run("enforce install --yes").exits(0);
    assert_eq!(found(0), [""; 0]);

    let narrowed = json!({"objectSelector": {"matchLabels": {"no": "where"}}});
    let patch = |path: String, field: &str| admin.send("PATCH", &path, &json!({"spec": {field: narrowed}}));
    patch(format!("{POLICIES}/tenure-intermediate-protected"), "matchConstraints");
    patch(format!("{bindings}/tenure-plan-visibility"), "matchResources");
    delete(format!("{bindings}/tenure-namespace-ownership"));
    delete(format!("{POLICIES}/tenure-plan-visibility-new-classes"));
    let broken = ["plan-visibility-new-classes", "namespace-ownership", "intermediate-protected", "plan-visibility"];
    eventually("each is found", || {
        home.run("check -o json").findings("enforcement-intact") == broken.map(|name| format!("/tenure-{name}"))
    });
    check(1).says("lost its binding").says("lost its policy").says("differs from");
    home.run("get overview").says("4 enforcement-intact");

    [bindings, POLICIES].map(String::from).into_iter().for_each(delete);
    eventually("all are missed", || home.run("check").out.matches("is missing").count() == 13);
    home.run("enforce uninstall --confirm admin").exits(0);
    eventually("none is expected", || home.run("check").code == 0);
}

#[test]
#[ignore = "needs a control plane"]
fn an_install_that_would_lock_its_caller_out_is_rolled_back() {
    let plane = Plane::start(&[]);
    let groups = ["", "authorization.k8s.io", "rbac.authorization.k8s.io", "admissionregistration.k8s.io"];
    plane.admin().grant("almost-admin", "sre", json!([{"apiGroups": groups, "resources": ["*"], "verbs": ["*"]}]));
    let home = plane.home();
    eventually("the grant applies", || plane.user("oncall").can("create", "", "namespaces", ""));
    home.run("--context oncall enforce install --yes").exits(4).says("locked out").says("everything was rolled back");
    assert_eq!(plane.admin().get(POLICIES).1["items"], json!([]));
    assert_eq!(home.outcomes(), ["intent", "rolled-back"]);
}

#[test]
#[ignore = "needs a control plane"]
fn a_server_that_ignores_a_policy_shows_as_ineffective() {
    let proxy = Proxy::new(Plane::enforced());
    proxy.on(|seen| {
        if seen.method == "PATCH" && seen.url.contains("/shoots/") { Fate::Reply(201, json!({})) } else { Fate::Pass }
    });
    let rows = proxy.home().run("enforce status -o json").exits(1).json();
    assert_eq!(
        [state(&rows, "tenure-shoot-seed-restriction", "state"), state(&rows, "tenure-namespace-ownership", "state")],
        ["ineffective", "enforced"]
    );
}

#[test]
#[ignore = "needs a control plane"]
fn before_kubernetes_1_30_it_says_so() {
    let proxy = Proxy::new(Plane::shared());
    proxy.on(
        |seen| {
            if seen.url == "/version" { Fate::Reply(200, json!({"major": "1", "minor": "29+"})) } else { Fate::Pass }
        },
    );
    proxy.home().run("enforce install --yes").exits(3).says("Kubernetes 1.29").says("own guards still apply");
}

#[test]
#[ignore = "needs a control plane"]
fn all_that_enforcement_rests_on_is_guarded_and_watched() {
    let plane = Plane::start(&[System::Gardener, System::Catalog]);
    let (admin, home) = (plane.admin(), plane.home());
    home.run("enforce install --yes").exits(0);
    let crd = |name: &str| object("apiextensions.k8s.io/v1 CustomResourceDefinition", name, json!({}));
    for name in ["namespacedcloudprofiles.core.gardener.cloud", "planvisibilities.tenure.dev"] {
        home.run(&format!("delete crd {name} --confirm {name}")).exits(3).says("enforcement rests on this");
        super::intermediates::denied(admin.delete(&crd(name)), "enforcement-intact");
    }
    for target in [
        "clusterrole tenure:steward",
        "clusterrolebinding tenure:steward",
        "validatingadmissionpolicy tenure-plan-visibility",
    ] {
        home.run(&format!("delete {target} --dry-run")).exits(3).says("enforcement-intact");
    }

    let rbac = |kind: &str, name: &str| object(&format!("rbac.authorization.k8s.io/v1 {kind}"), name, json!({}));
    admin.delete(&rbac("ClusterRole", "tenure:namespace-owner"));
    admin.patch(&rbac("ClusterRoleBinding", "tenure:steward"), json!({"subjects": null}));
    admin.send("DELETE", &format!("{POLICIES}/tenure-enforcement-intact"), &json!({}));
    eventually("its guard is gone", || admin.delete(&crd("namespacedcloudprofiles.core.gardener.cloud")).0 == 200);
    let broken = [
        "/tenure:namespace-owner",
        "/tenure:steward",
        "/tenure-shoot-region-restriction-namespaced",
        "/tenure-enforcement-intact",
    ];
    let found = || home.run("check -o json").findings("enforcement-intact").into_iter().collect::<BTreeSet<_>>();
    eventually("each is found", || found() == broken.map(String::from).into());

    plane.kill_api();
    plane.start_api();
    assert_eq!(admin.post(&shoot("default/new", "eu", "", json!({}))).0, 201);
    home.run("enforce install --confirm admin").exits(0);
    assert_eq!(found(), BTreeSet::new());
}
