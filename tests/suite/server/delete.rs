use base64::prelude::{BASE64_STANDARD, Engine};

use crate::support::objects::*;
use crate::support::*;

#[test]
#[ignore = "needs a control plane"]
fn a_description_is_refused_with_a_pointer_and_nothing_is_sent() {
    let (admin, proxy) = (Plane::shared().admin(), Proxy::new(Plane::shared()));
    let (tree, home) = (plant_tree(&admin, "pointer"), proxy.home());
    home.run("delete description app-helm -n pointer-child --confirm app-helm")
        .exits(3)
        .says("Subscription pointer/app");
    home.run("delete ns pointer-child --confirm pointer-child")
        .exits(3)
        .says("3 generated objects from Subscription pointer/app");
    assert_eq!(proxy.requests(|seen| seen.is_write), [""; 0]);
    assert!(tree.iter().all(|object| admin.is_intact(object)));
    assert_eq!(home.outcomes(), ["refused", "refused"]);
    assert_eq!(home.audit()[0]["verdicts"][0]["check"], "intermediate-protected");
}

#[test]
#[ignore = "needs a control plane"]
fn a_subscription_lists_what_is_uninstalled_and_needs_its_name() {
    let (admin, home) = (Plane::shared().admin(), Plane::shared().home());
    let [top, base, description, release] = plant_tree(&admin, "uninstall");
    let raw = [namespace("foo", ""), object("v1 Secret", "foo/key", json!({"data": {"k": "hunter2"}}))]
        .map(|it| BASE64_STANDARD.encode(it.to_string()));
    let generic = admin.create(merged(
        clusternet("Description", "uninstall-child/app-generic", json!({"spec": {"deployer": "Generic", "raw": raw}})),
        owned_by(&base),
    ));
    admin.patch(
        &top,
        json!({"spec": {"feeds": [chart_feed("web"), {"apiVersion": "v1", "kind": "Namespace", "name": "foo"}]}}),
    );
    admin.set_status(&top, json!({"bindingClusters": ["uninstall-child/child", "gone/child2"]}));

    let delete = |flags: &str| home.run(&format!("delete subscriptions.apps.clusternet.io app -n uninstall {flags}"));
    let plan =
        delete("--dry-run").exits(0).says("Helm release web/web").says("uninstalled from 1 cluster").omits("hunter2");
    plan.says("Namespace foo: deleted in cluster uninstall-child/child, with everything in it").says("Secret foo/key");
    delete("").exits(3);
    delete("--yes").exits(3).says("--confirm app");
    delete("--confirm ap").exits(3);
    delete("--confirm app --readonly").exits(3).says("read-only");
    assert!(admin.is_intact(&top));
    std::thread::scope(|scope| {
        // Clusternet's part, which the deletion waits for.
        scope.spawn(|| {
            eventually("the Subscription is gone", || admin.find(&top).is_none());
            for dependent in [&release, &description, &generic, &base] {
                admin.delete(dependent);
            }
        });
        delete("--confirm app --reason 'retired'").exits(0);
    });
    assert_eq!(home.outcomes(), ["not-confirmed", "not-confirmed", "not-confirmed", "refused", "intent", "done"]);

    let last = home.audit().pop().unwrap();
    let events = admin.get("/api/v1/namespaces/uninstall/events").1.to_string();
    assert!(events.contains(last["hash"].as_str().unwrap()), "{events}");
    assert!(Plane::shared().audit_log().iter().any(|it| it["auditID"] == last["id"] && it["verb"] == "delete"));
    home.run("audit verify").exits(0);
}

#[test]
#[ignore = "needs a control plane"]
fn the_wizard_deletes_by_keystrokes_and_status_churn_is_no_change() {
    let (admin, home) = (Plane::shared().admin(), Plane::shared().home());
    admin.create(namespace("keys", ""));
    let target = admin.create(kustomization("keys/by-keys", json!({}), &[]));
    let mut console = Console::open(&home, "kustomizations");
    console.filter("by-keys").shows("[1/").press("ctrl-d").shows("Type by-keys:");
    admin.patch(&target, json!({"spec": {"path": "./elsewhere"}}));
    console.confirm("by-keys").shows("has changed since it was shown").press("enter");
    assert!(admin.is_intact(&target));

    console.press("ctrl-d").shows("Type by-keys:");
    admin.set_status(&target, json!({"lastAppliedRevision": "churned"}));
    admin.patch(&target, json!({"metadata": {"annotations": {"reconcile.fluxcd.io/requestedAt": "now"}}}));
    console.confirm("by-keys").shows("Done: Delete Kustomization keys/by-keys").press("enter").shows("[0/");
    assert_eq!(admin.find(&target), None);
    console.press("9").shows("✓ done");
}

#[test]
#[ignore = "needs a control plane"]
fn the_cascade_is_what_the_garbage_collector_then_takes() {
    let (admin, home) = (Plane::shared().admin(), Plane::shared().home());
    let [_, root, other] =
        [namespace("owners", ""), config_map("owners/root"), config_map("owners/other")].map(|it| admin.create(it));
    let child = admin.create(merged(config_map("owners/child"), owned_by(&root)));
    let grandchild = admin.create(merged(object("v1 Secret", "owners/grandchild", json!({})), owned_by(&child)));
    let both = [&root, &other].map(|it| owned_by(it)["metadata"]["ownerReferences"][0].clone());
    let shared = admin.create(merged(config_map("owners/shared"), json!({"metadata": {"ownerReferences": both}})));

    let plan = home.run("delete cm/root -n owners --confirm root -o json").exits(0).json();
    let names: Vec<_> =
        plan["deleted"].as_array().unwrap().iter().map(|loss| loss["object"]["name"].as_str().unwrap()).collect();
    assert_eq!(names, ["root", "child", "grandchild"]);
    eventually("the garbage collector is done", || admin.find(&grandchild).is_none());
    assert!(admin.is_intact(&shared));
}

#[test]
#[ignore = "needs a control plane"]
fn the_garbage_collectors_finalizers_and_dying_owners_count_as_they_do_for_it() {
    let (admin, home) = (Plane::shared().admin(), Plane::shared().home());
    admin.create(namespace("policies", ""));
    let holding = |name: &str, finalizer: &str| {
        admin.create(merged(config_map(&format!("policies/{name}")), json!({"metadata": {"finalizers": [finalizer]}})))
    };
    let dying = holding("dying", "example.com/hold");
    admin.delete(&dying);
    for (finalizer, is_kept) in [("orphan", true), ("foregroundDeletion", false)] {
        let name = finalizer.to_lowercase();
        let root = holding(&name, finalizer);
        let child = admin.create(merged(config_map(&format!("policies/of-{name}")), owned_by(&root)));
        let plan = home.run(&format!("delete cm {name} -n policies --confirm {name} -o json")).exits(0).json();
        assert_eq!(plan["deleted"].as_array().unwrap().len(), if is_kept { 1 } else { 2 });
        eventually("the child is as planned", || admin.find(&child).is_some() == is_kept);
    }
    // Flux prunes in the background, whatever the finalizer says.
    let pruned = merged(json!({"metadata": {"finalizers": ["orphan"]}}), applied_by("policies/app"));
    let pruned = admin.create(merged(config_map("policies/pruned"), pruned));
    admin.create(merged(config_map("policies/below"), owned_by(&pruned)));
    admin.create(kustomization("policies/app", json!({"prune": true}), &["policies_pruned__ConfigMap"]));
    home.run("delete kustomization app -n policies --dry-run").exits(0).says("ConfigMap policies/below");

    let both = [&admin.create(config_map("policies/root")), &dying];
    let both = both.map(|it| owned_by(it)["metadata"]["ownerReferences"][0].clone());
    admin.create(merged(config_map("policies/half"), json!({"metadata": {"ownerReferences": both}})));
    home.run("delete cm root -n policies --dry-run").exits(0).says("ConfigMap policies/half");
}

#[test]
#[ignore = "needs a control plane"]
fn a_kustomization_takes_only_what_flux_would_prune() {
    let (admin, home) = (Plane::shared().admin(), Plane::shared().home());
    admin.create(namespace("pruned", ""));
    let marked = json!({"metadata": {"annotations": {"kustomize.toolkit.fluxcd.io/prune": "Disabled"}}});
    for (name, owner, extra) in
        [("mine", "pruned/app", json!({})), ("adopted", "pruned/other", json!({})), ("marked", "pruned/app", marked)]
    {
        admin.create(merged(merged(config_map(&format!("pruned/{name}")), applied_by(owner)), extra));
    }
    let ids =
        ["pruned_mine__ConfigMap", "pruned_adopted__ConfigMap", "pruned_marked__ConfigMap", "pruned_absent__ConfigMap"];
    let app = admin.create(kustomization("pruned/app", json!({}), &ids));
    for (spec, lost) in [
        (json!({}), 2),
        (json!({"prune": false}), 1),
        (json!({"deletionPolicy": "Delete"}), 2),
        (json!({"suspend": true}), 1),
        (json!({"suspend": false, "prune": true, "deletionPolicy": "Orphan"}), 1),
    ] {
        admin.patch(&app, json!({"spec": spec}));
        assert_eq!(
            home.run("delete kustomization app -n pruned --dry-run -o json").json()["deleted"]
                .as_array()
                .unwrap()
                .len(),
            lost,
            "{spec}"
        );
    }
}

#[test]
#[ignore = "needs a control plane"]
fn a_cascade_may_reach_neither_a_system_namespace_nor_another_tenant_nor_a_shoot() {
    let (admin, home) = (Plane::shared().admin(), Plane::shared().home());
    admin.create(namespace("reach", "reacher"));
    for (name, tenant) in [("capsule-system", ""), ("reached", "victim")] {
        admin.create(merged(namespace(name, tenant), applied_by(&format!("reach/{name}"))));
        admin.create(config_map(&format!("{name}/inside")));
        admin.create(kustomization(
            &format!("reach/{name}"),
            json!({"targetNamespace": name}),
            &[&format!("_{name}__Namespace")],
        ));
    }
    let delete = |rest: &str| home.run(&format!("delete {rest}")).exits(3);
    delete("kustomization reach/capsule-system")
        .says("ConfigMap capsule-system/inside")
        .says("system-namespace: Namespace capsule-system would be");
    delete(
        "kustomization reach/capsule-system --break-glass system-namespace --reason needed --confirm capsule-system",
    )
    .says("never be waived");
    delete("kustomization reach/reached").says("it reaches tenant victim, in reached");
    admin.create(shoot("reached/cluster", "eu", "", json!({})));
    delete("ns reached").says("it takes 1 shoot along: reached/cluster");
}

#[test]
#[ignore = "needs a control plane"]
fn ambiguous_kinds_absent_objects_and_missing_rights_are_told_apart() {
    let (admin, home) = (Plane::shared().admin(), Plane::shared().home());
    home.run("delete helmrelease x")
        .exits(2)
        .says("helmreleases.apps.clusternet.io")
        .says("helmreleases.helm.toolkit.fluxcd.io");
    home.run("delete gadget x").exits(2).says("no kind called gadget");
    home.run("delete cm ../../secrets/x").exits(2).says("does not exist");
    admin.grant(
        "oncall-reads-maps",
        "sre",
        json!([{"apiGroups": [""], "resources": ["configmaps", "namespaces"], "verbs": ["get", "list"]}]),
    );
    admin.create_all([namespace("rights", ""), config_map("rights/map")]);
    home.run("--context oncall delete cm map -n rights --confirm map")
        .exits(3)
        .says("oncall may not delete configmaps map in rights")
        .says("1 object, and perhaps unseen persistentvolumeclaims, secrets");
    home.run("--context oncall delete ns rights --confirm rights")
        .exits(3)
        .says("cannot tell what namespace rights holds");
}

#[test]
#[ignore = "needs a control plane"]
fn a_held_object_is_not_reported_gone_and_its_finalizer_needs_break_glass() {
    let (admin, home) = (Plane::shared().admin(), Plane::shared().home());
    let [_, held] = [
        namespace("held", ""),
        merged(config_map("held/map"), json!({"metadata": {"finalizers": ["example.com/hold"]}})),
    ]
    .map(|it| admin.create(it));
    home.run("release cm map -n held --confirm map").exits(3).says("is not being deleted");
    home.run("delete cm map -n held --confirm map --wait 0")
        .exits(4)
        .says("held by finalizer example.com/hold")
        .omits("Done");
    home.run("ops list").says("waiting");
    home.run("release cm map -n held --confirm map").exits(3).says("--break-glass finalizer-kept");
    home.run("release cm map -n held --confirm map --break-glass finalizer-kept --reason 'controller is gone'")
        .exits(0);
    assert_eq!(admin.find(&held), None);
    home.run("ops resume").exits(0).says("Done");
    home.run("ops list").omits("waiting");
}

#[test]
#[ignore = "needs a control plane"]
fn flux_is_not_said_to_bring_back_what_goes_with_its_applier() {
    let (admin, home) = (Plane::shared().admin(), Plane::shared().home());
    let own =
        ["itself_root_kustomize.toolkit.fluxcd.io_Kustomization", "itself_taken__ConfigMap", "itself_left__ConfigMap"];
    admin.create(namespace("itself", ""));
    admin.create_all([
        merged(kustomization("itself/root", json!({"prune": false}), &own), applied_by("itself/root")),
        kustomization("itself/taker", json!({}), &own[1..2]),
        merged(config_map("itself/taken"), applied_by("itself/taker")),
    ]);
    let plan = |target: &str| home.run(&format!("delete {target} --dry-run")).exits(0);
    plan("kustomization itself/root").omits("anew").says("ConfigMap itself/left").omits("itself/taken");
    plan("cm itself/taken").says("Flux will create it anew");
}

#[test]
#[ignore = "needs a control plane"]
fn a_plan_names_what_depends_on_a_chart_a_cluster_a_seed_or_a_profile() {
    let (admin, home) = (Plane::shared().admin(), Plane::shared().home());
    let [top, ..] = plant_tree(&admin, "needed");
    let feed = merged(chart_feed("web"), json!({"namespace": "needed"}));
    admin.patch(&top, json!({"spec": {"feeds": [feed]}}));
    admin.set_status(&top, json!({"bindingClusters": ["needed-child/child"]}));
    admin.create_all([
        clusternet(
            "HelmChart",
            "needed/web",
            json!({"spec": {"repo": "https://charts.example.com", "chart": "web", "targetNamespace": "web"}}),
        ),
        seed("needed", json!({})),
        profile("needed"),
        gardener("NamespacedCloudProfile", "needed/needed", json!({})),
        shoot("needed/hosted", "eu", "needed", json!({"cloudProfileName": "needed"})),
        shoot("needed/own", "eu", "", json!({"cloudProfile": {"kind": "NamespacedCloudProfile", "name": "needed"}})),
    ]);
    for (target, words) in [
        ("helmcharts.apps.clusternet.io needed/web", "Subscription needed/app"),
        ("managedcluster needed-child/child", "Subscription needed/app"),
        ("seed needed", "Shoot needed/hosted"),
        ("namespacedcloudprofile needed/needed", "Shoot needed/own"),
    ] {
        home.run(&format!("delete {target} --dry-run")).says(words);
    }
    home.run("delete cloudprofile needed --dry-run").says("Shoot needed/hosted").omits("Shoot needed/own");
}

#[test]
#[ignore = "needs a control plane"]
fn a_name_never_overrules_the_namespace_flag() {
    let (admin, home) = (Plane::shared().admin(), Plane::shared().home());
    admin.create_all(["cm", "named"].map(|name| namespace(name, "")));
    admin.create_all(["cm/b", "named/a", "named/b"].map(config_map));
    home.run("delete cm/a cm/b -n named --dry-run").exits(0).says("named/a, named/b").omits("cm/b");
    home.run("delete cm/a secret/b -n named --dry-run").exits(2).says("one kind at a time");
    home.run("delete cm cm/b -n named --dry-run").exits(2).says("cm/b is not in namespace named");
}

#[test]
#[ignore = "needs a control plane"]
fn an_owner_elsewhere_spares_an_object_and_a_new_secret_voids_the_plan() {
    let (admin, home) = (Plane::shared().admin(), Plane::shared().home());
    let [far, near] = [namespace("spared", ""), config_map("spared/near")].map(|it| admin.create(it));
    let owners = [&far, &near].map(|it| owned_by(it)["metadata"]["ownerReferences"][0].clone());
    admin.create(merged(config_map("spared/shared"), json!({"metadata": {"ownerReferences": owners}})));
    home.run("delete cm near -n spared --dry-run").exits(0).omits("spared/shared");

    let mut console = Console::open(&home, "namespaces");
    console.filter("^spared").shows("[1/").press("ctrl-d").shows("Type spared:");
    admin.create(merged(object("v1 Secret", "spared/issued", json!({})), owned_by(&near)));
    console.confirm("spared").shows("has changed since it was shown");
    assert!(admin.is_intact(&far));
}

#[test]
#[ignore = "needs a control plane"]
fn a_release_leaves_behind_what_the_finalizer_would_have_taken() {
    let (admin, home) = (Plane::shared().admin(), Plane::shared().home());
    admin.create(namespace("stuck", ""));
    let listed = admin.create(merged(namespace("abandoned", "someone"), applied_by("stuck/all")));
    let held = json!({"metadata": {"finalizers": ["finalizers.fluxcd.io"]}});
    admin.delete(&admin.create(merged(kustomization("stuck/all", json!({}), &["_abandoned__Namespace"]), held)));
    let plan = home.run("release kustomization stuck/all --break-glass finalizer-kept --reason gone --confirm all");
    plan.exits(0).says("DELETED: 1 object").says("waits on this finalizer\n  Namespace abandoned");
    assert!(admin.is_intact(&listed));
}
