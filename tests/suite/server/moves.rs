use crate::support::gitops::*;
use crate::support::objects::*;
use crate::support::*;

pub const MOVE: &str = "namespace move @shop --to green --repo repo --confirm @shop";
pub const HANDOVER: &str = "kustomization handover blue -n @flux --to @flux/green --repo repo --confirm blue";

pub fn system(tenant: &str, name: &str) -> String {
    tenancy(tenant, &format!("@{name}"))
        + &sync(&format!("@{name}/apps"), &format!("apps/{name}"), &format!("  serviceAccountName: {tenant}\n"))
}

/// `clusters` says which Kustomizations render the two tenant folders.
pub fn teams(clusters: String) -> [(&'static str, String); 7] {
    [
        ("clusters/tenants.yaml", clusters),
        ("tenants/blue-team/kustomization.yaml", list(&["search.yaml", "shop.yaml"])),
        ("tenants/blue-team/shop.yaml", system("blue", "shop")),
        ("tenants/blue-team/search.yaml", tenancy("blue", "@search") + &deployment("@search/index")),
        ("tenants/green-team/kustomization.yaml", list(&["crm.yaml"])),
        ("tenants/green-team/crm.yaml", tenancy("green", "@crm")),
        ("apps/shop/web.yaml", deployment("@shop/web")),
    ]
}

pub fn one_parent() -> GitOps {
    GitOps::new(&teams(sync("tenants", "tenants", "")))
}

pub fn two_parents() -> GitOps {
    GitOps::new(&two_parents_files())
}

pub fn two_parents_files() -> [(&'static str, String); 7] {
    teams(sync("blue", "tenants/blue-team", "") + &sync("green", "tenants/green-team", ""))
}

#[track_caller]
pub fn assert_shop_is(fleet: &GitOps, tenant: &str, other: &str) {
    fleet.settle();
    let can_act = |who: &str| plane().user(who).can("patch", "apps", "deployments", &fleet.fill("@shop"));
    eventually("only its tenant can act", || can_act(tenant) && !can_act(other));
    assert_eq!(fleet.get("v1 Namespace", "@shop").unwrap()["metadata"]["labels"][TENANT], tenant);
    assert_eq!(fleet.kustomization("@shop/apps").unwrap()["spec"]["serviceAccountName"], tenant);
    assert_eq!(
        [tenant, other].map(|name| fleet.get("v1 ServiceAccount", &format!("@shop/{name}")).is_some()),
        [true, false]
    );
    assert_eq!(fleet.operations(), [Value::Null; 0]);
}

#[test]
#[ignore = "needs a control plane"]
fn a_namespace_changes_tenants_and_its_files_follow() {
    for fleet in [one_parent(), two_parents()] {
        let before = fleet.uids();
        let selector =
            json!({"spec": {"ingress": [{"from": [{"namespaceSelector": {"matchLabels": {TENANT: "blue"}}}]}]}});
        let secret = object("v1 Secret", &fleet.fill("@shop/database"), json!({"stringData": {"password": "hunter2"}}));
        fleet.admin.create_all([
            secret,
            object("networking.k8s.io/v1 NetworkPolicy", &fleet.fill("@search/from-blue"), selector),
        ]);
        fleet
            .run("namespace move @shop --to green --repo repo --yes")
            .exits(3)
            .says("  database")
            .says("from-blue names blue")
            .omits("hunter2");

        fleet.attended(|| fleet.run(MOVE)).exits(0).says("pod template unchanged");
        assert_shop_is(&fleet, "green", "blue");
        assert_eq!(fleet.uids(), before);
        let moved = fleet.read("tenants/green-team/shop.yaml");
        assert!(
            moved.starts_with("# The @shop system.\n")
                && moved.contains("green # the owner")
                && !moved.contains("blue"),
            "{moved}"
        );
        assert_eq!(fleet.read("tenants/blue-team/kustomization.yaml"), list(&["search.yaml"]));
        assert_eq!(fleet.read("tenants/green-team/kustomization.yaml"), list(&["crm.yaml", "shop.yaml"]));
        assert_eq!(fleet.git("status --porcelain"), "");
        fleet.run("check").omits(&fleet.fill("@shop"));
    }
}

#[test]
#[ignore = "needs a control plane"]
fn a_move_waits_for_git_and_an_edit_by_hand_does_not_count() {
    let fleet = one_parent();
    let origin = fleet.git("rev-parse origin/main");
    fleet.write(&[("notes.txt", "mine".into())]);
    fleet.run(MOVE).exits(3).says("uncommitted work in notes.txt");
    fleet.commit();
    fleet.run(&format!("{MOVE} --wait 0")).exits(4).says("waiting for Git").says("push ").omits("Done");
    assert_eq!(fleet.git("rev-parse origin/main"), origin);
    fleet.run(MOVE).exits(3).says("has an unfinished operation by admin");
    fleet.run("delete kustomization @flux/tenants --dry-run").exits(3).says("has an unfinished operation by admin");
    fleet.git("push -q origin HEAD:main");
    fleet.settle();

    // A colleague has no journal and no checkout of it.
    let colleague = plane().home();
    let id = fleet.shared_operation(&colleague);
    Console::open(&colleague, "overview").shows("unfinished :ops").shows(&id);
    std::fs::rename(fleet.home.path("repo"), fleet.home.path("away")).unwrap();
    let resume = fleet.fill(&format!("ops resume {id} --confirm @shop --wait 0"));
    colleague.run(&resume).exits(4).says("/blue: remove it").says("under ./tenants");
    fleet.admin.delete(&fleet.get("v1 ServiceAccount", "@shop/blue").unwrap());
    colleague.run(&resume).exits(4).says("waiting for Git");

    std::fs::rename(fleet.home.path("away"), fleet.home.path("repo")).unwrap();
    fleet.attended(|| fleet.run("ops resume --confirm @shop")).exits(0);
    assert_shop_is(&fleet, "green", "blue");
    colleague.run(&resume).exits(2).says("finished or undone elsewhere");
}

#[test]
#[ignore = "needs a control plane"]
fn a_whole_handover_retires_the_old_owner_and_a_rename_keeps_the_workloads() {
    let fleet = two_parents();
    let before = fleet.uids();
    fleet.attended(|| fleet.run(HANDOVER)).exits(0);
    fleet.settle();
    assert_eq!((fleet.kustomization("blue"), fleet.applier("@search/index")), (None, json!("green")));

    fleet
        .attended(|| fleet.run("kustomization handover apps -n @shop --to storefront --repo repo --confirm apps"))
        .exits(0);
    fleet.settle();
    assert_eq!((fleet.kustomization("@shop/apps"), fleet.applier("@shop/web")), (None, json!("storefront")));
    let spec = fleet.kustomization("@shop/storefront").unwrap()["spec"].clone();
    assert_eq!(
        (&spec["prune"], &spec["deletionPolicy"], &spec["serviceAccountName"]),
        (&json!(true), &Value::Null, &json!("blue"))
    );
    assert_eq!(fleet.uids(), before);
}

/// A handover whose last commit, which removes the old owner, is made and not pushed.
/// The journal lacks the old owner's variables.
pub fn about_to_release() -> GitOps {
    let variables = "  postBuild: {substitute: {key: hunter2}}\n";
    let fleet =
        GitOps::new(&teams(sync("blue", "tenants/blue-team", variables) + &sync("green", "tenants/green-team", "")));
    fleet.run(&format!("{HANDOVER} --wait 0")).exits(4);
    for _ in 0..6 {
        if fleet.git("log -1 --format=%s").starts_with("Release") {
            return fleet;
        }
        fleet.git("push -q origin HEAD:main");
        fleet.settle();
        fleet.run("ops resume --confirm blue --wait 0").exits(4).omits("anew").omits("nothing to manage");
    }
    panic!("the release is never reached");
}

#[test]
#[ignore = "needs a control plane"]
fn an_undo_takes_back_the_commit_that_removed_the_old_owner() {
    for is_pruned in [false, true] {
        let fleet = about_to_release();
        let before = fleet.uids();
        let declared = fleet.git("show HEAD^{/^Change}:clusters/tenants.yaml");
        if is_pruned {
            fleet.git("push -q origin HEAD:main");
            fleet.settle();
        }
        fleet.attended(|| fleet.run("ops undo --confirm blue")).exits(0).omits("hunter2");
        fleet.settle();
        assert_eq!(fleet.git("show HEAD:clusters/tenants.yaml"), declared);
        assert_eq!((fleet.applier("@search/index"), fleet.uids()), (json!("blue"), before));
    }
}

#[test]
#[ignore = "needs a control plane"]
fn an_undo_that_cannot_restore_the_old_owner_names_the_commit_and_changes_nothing() {
    let fleet = about_to_release();
    let removal = fleet.git("log -1 --format=%h");
    fleet.write(&[("clusters/tenants.yaml", fleet.read("clusters/tenants.yaml").replace("10m", "5m"))]);
    fleet.commit();
    let head = fleet.git("rev-parse HEAD");
    fleet.run("ops undo --confirm blue").exits(3).says(&format!("revert commit {removal}"));
    assert_eq!(fleet.git("rev-parse HEAD"), head);
}

#[test]
#[ignore = "needs a control plane"]
fn one_object_goes_from_parent_to_child_and_to_another_tenants_account() {
    let fleet = GitOps::new(&[
        ("clusters/all.yaml", sync("outer", "outer", "")),
        (
            "outer/blue.yaml",
            tenancy("blue", "@shop")
                + &deployment("@shop/web")
                + &sync("@shop/inner", "inner", "  serviceAccountName: blue\n"),
        ),
        ("outer/green.yaml", tenancy("green", "@crm") + &sync("@crm/apps", "green", "  serviceAccountName: green\n")),
        ("inner/api.yaml", deployment("@shop/api")),
        ("green/crm.yaml", deployment("@crm/crm")),
    ]);
    let before = fleet.uids();
    let hand = |line: &str| {
        fleet
            .attended(|| fleet.run(&format!("kustomization handover {line} --only deployment/web --repo repo")))
            .exits(0)
    };
    hand("@flux/outer --to @shop/inner --confirm outer");
    hand("@shop/inner --to @crm/apps --confirm inner").says("Access gained");
    fleet.settle();
    assert_eq!(
        (fleet.applier("@shop/web"), fleet.applier("@shop/api"), fleet.uids()),
        (json!("apps"), json!("inner"), before)
    );
    assert!(["outer", "@shop/inner"].iter().all(|key| fleet.kustomization(key).unwrap()["spec"]["prune"] == true));
    assert!(fleet.read("clusters/all.yaml").contains("prune: true # keep it tidy"));
}

#[test]
#[ignore = "needs a control plane"]
fn protection_that_git_or_a_person_takes_back_stops_the_handover() {
    let fleet = GitOps::new(&teams(
        sync("blue", "tenants/blue-team", "  suspend: false\n") + &sync("green", "tenants/green-team", ""),
    ));
    let (before, resume) = (fleet.uids(), "ops resume --confirm blue --wait 0");
    fleet.run(&format!("{HANDOVER} --wait 0")).exits(4);
    fleet
        .admin
        .patch(&fleet.kustomization("blue").unwrap(), json!({"spec": {"prune": false, "deletionPolicy": "Orphan"}}));
    fleet.run(resume).exits(4).says("waiting for Git").omits("stage 2");

    assert!(fleet.read("clusters/tenants.yaml").contains("suspend: true"));
    fleet.push();
    fleet.settle();
    eventually("the files move", || {
        fleet.settle();
        fleet.run(resume).exits(4).out.contains("+tenants/green-team/search.yaml")
    });
    fleet.run("check").says("suspension-left");
    fleet.git("reset -q --hard origin/main");
    fleet.write(&[(
        "clusters/tenants.yaml",
        fleet.read("clusters/tenants.yaml").replace("suspend: true", "suspend: false"),
    )]);
    fleet.push();
    fleet.settle();
    fleet.run(resume).exits(3).says("is no longer protected");
    fleet.attended(|| fleet.run("ops undo --confirm blue")).exits(0);
    fleet.settle();
    assert_eq!((fleet.uids(), &fleet.kustomization("blue").unwrap()["spec"]["prune"]), (before, &json!(true)));
}

#[test]
#[ignore = "needs a control plane"]
fn what_would_be_recreated_or_never_adopted_is_refused_before_anything_changes() {
    let marked = |name: &str, marker: &str| {
        deployment(&format!("@shop/{name}")).replace(
            "spec:\n  selector",
            &format!("  annotations: {{kustomize.toolkit.fluxcd.io/{marker}}}\nspec:\n  selector"),
        )
    };
    let fleet = GitOps::stepped(&[
        (
            "clusters/all.yaml",
            [
                sync("blue", "blue", ""),
                sync("targeted", "targeted", "  targetNamespace: @flux\n"),
                sync("forcing", "forcing", "  force: true\n"),
                sync("overlaid", "overlaid", ""),
                sync("twin", "twin", ""),
            ]
            .concat(),
        ),
        (
            "blue/all.yaml",
            [
                tenancy("blue", "@shop"),
                deployment("@shop/web"),
                deployment("@shop/shared"),
                marked("once", "ssa: IfNotPresent"),
                deployment("@shop/frozen"),
            ]
            .concat(),
        ),
        ("targeted/a.yaml", deployment("@flux/a")),
        ("forcing/a.yaml", deployment("@flux/b")),
        ("overlaid/kustomization.yaml", list(&["a.yaml"]) + "commonLabels: {team: green}\n"),
        ("overlaid/a.yaml", deployment("@flux/c")),
        ("twin/a.yaml", deployment("@shop/shared")),
    ]);
    fleet.reconcile(&["blue"]);
    let skipped = json!({"metadata": {"annotations": {"kustomize.toolkit.fluxcd.io/reconcile": "disabled"}}});
    fleet.admin.patch(&fleet.get("apps/v1 Deployment", "@shop/frozen").unwrap(), skipped);
    let head = fleet.git("rev-parse HEAD");
    for (rest, words) in [
        ("targeted --only deployment/web", "tenure namespace move"),
        ("forcing --only deployment/web", "has force on"),
        ("overlaid --only deployment/web", "would be rendered differently"),
        ("twin --only deployment/once", "would never be adopted"),
        ("twin --only deployment/frozen", "would never be adopted"),
        ("overlaid --only deployment/shared", "inventory-overlap"),
    ] {
        fleet
            .run(&format!("kustomization handover @flux/blue --repo repo --confirm blue --to {rest}"))
            .exits(3)
            .says(words);
    }
    assert_eq!(fleet.git("rev-parse HEAD"), head);
}

#[test]
#[ignore = "needs a control plane"]
fn a_capsule_namespace_changes_both_marks_in_one_patch() {
    let (admin, proxy) = (plane().admin(), Proxy::new(plane()));
    let tenant = |name, spec| {
        admin.create(object(
            "capsule.clastix.io/v1beta2 Tenant",
            name,
            json!({"spec": spec, "status": {"namespaces": ["oil-app"]}}),
        ))
    };
    let [oil, gas, ..] = [
        tenant("oil", json!({})),
        tenant("gas", json!({})),
        tenant("full", json!({"namespaceOptions": {"quota": 0}})),
        tenant("strict", json!({"forceTenantPrefix": true})),
    ];
    let label = json!({"metadata": {"labels": {"capsule.clastix.io/tenant": "oil"}}});
    let app = admin.create(merged(merged(namespace("oil-app", ""), label.clone()), owned_by(&oil)));
    admin.create(merged(namespace("oil-half", ""), label));
    let home = proxy.home();
    assert_eq!(home.run("check -o json").findings("capsule-half-marked"), ["/oil-half"]);
    home.run("namespace move oil-app --to full --confirm oil-app").exits(3).says("quota of 0");
    home.run("namespace move oil-app --to strict --confirm oil-app").exits(3).says("start with strict-");

    let plan = home.run("namespace move oil-app --to gas --confirm oil-app -o json").exits(0).json();
    let steps =
        plan["earlier"].as_array().unwrap().iter().flat_map(|it| it["steps"].as_array().unwrap()).collect::<Vec<_>>();
    assert!(
        steps.len() == 1
            && ["+    capsule.clastix.io/tenant: gas", "name: gas"]
                .iter()
                .all(|it| steps[0]["diff"].as_str().unwrap().contains(it)),
        "{plan}"
    );
    assert_eq!(admin.find(&app).unwrap()["metadata"]["ownerReferences"], owned_by(&gas)["metadata"]["ownerReferences"]);
    home.run("delete tenant.capsule.clastix.io oil --confirm oil").exits(3).says("it reaches tenant gas, in oil-app");
}

#[test]
#[ignore = "needs a control plane"]
fn tenures_own_tenants_move_without_git_and_the_controller_keeps_out() {
    let plane = super::ownership::fenced();
    let (home, can_act) = (plane.home(), |who: &str| plane.user(who).can("create", "", "secrets", "handed"));
    home.run("namespace create handed --tenant blue --yes").exits(0);
    eventually("blue is bound", || can_act("blue"));
    home.run("namespace move handed --to green --confirm handed").exits(0);
    home.run("controller --once").omits("handed/");
    eventually("green has it", || can_act("green") && !can_act("blue"));
    home.run(&format!("ops undo {} --confirm handed", home.last_operation().id)).exits(0);
    eventually("blue has it back", || can_act("blue") && !can_act("green"));
}

#[test]
#[ignore = "needs a control plane"]
fn a_recreation_during_the_move_fails_its_proof() {
    let fleet = one_parent();
    fleet.run(&format!("{MOVE} --wait 0")).exits(4);
    fleet.admin.delete(&fleet.get("apps/v1 Deployment", "@shop/web").unwrap());
    fleet.attended(|| fleet.run("ops resume --confirm @shop")).exits(4).says("/web was recreated").omits("Done");
    assert_eq!(fleet.home.outcomes().pop().unwrap(), "failed");
}

#[test]
#[ignore = "needs a control plane"]
fn both_wizards_are_finished_by_keystrokes() {
    let fleet = two_parents();
    let (before, repo) = (fleet.uids(), fleet.home.path("repo").display().to_string());
    let mut console = Console::open(&fleet.home, "namespaces");
    fleet.attended(|| {
        console
            .filter(&fleet.fill("^@shop"))
            .shows("[1/")
            .choose("namespace move")
            .types("gre")
            .press("tab tab")
            .types(&repo)
            .press("enter");
        console
            .shows("Kept, with the same UID")
            .press("esc")
            .shows("--to green")
            .press("enter")
            .finish(&fleet.fill("@shop"))
            .shows("pod template unchanged");
        console
            .press("enter")
            .command("ks")
            .filter(&fleet.fill("^@flux$ ^blue$"))
            .shows("[1/")
            .choose("kustomization handover");
        console
            .types(&fleet.fill("@flux/green"))
            .press("down down down down")
            .types(&repo)
            .press("enter")
            .finish("blue");
    });
    assert_shop_is(&fleet, "green", "blue");
    assert_eq!((fleet.uids(), fleet.applier("@search/index")), (before, json!("green")));
}
