use super::moves::*;
use crate::support::gitops::*;
use crate::support::*;

/// What `preview` says of an object once the edit is made, which must be what Flux then does in this order.
#[track_caller]
fn assert_pruned(fleet: &GitOps, edit: impl FnOnce(), why: &str, order: &[&str], victim: &str) {
    let before = fleet.get("apps/v1 Deployment", victim).unwrap();
    fleet.run("kustomization preview --repo repo").exits(0).omits("deleted");
    edit();
    let rows = fleet.run("kustomization preview --repo repo -o json").exits(1).says(why).json();
    assert!(
        rows.as_array()
            .unwrap()
            .iter()
            .any(|row| row["fate"] == "deleted" && row["name"] == before["metadata"]["name"]),
        "{rows}"
    );
    fleet.push();
    fleet.reconcile(order);
    eventually("the stand-in destroys it", || !fleet.admin.is_intact(&before));
}

#[test]
#[ignore = "needs a control plane"]
fn just_moving_the_files_prunes_the_namespace_and_all_in_it() {
    let fleet = GitOps::stepped(&two_parents_files());
    let move_files = || {
        fleet.git("mv tenants/blue-team/search.yaml tenants/green-team/");
        fleet.write(&[
            ("tenants/blue-team/kustomization.yaml", list(&["shop.yaml"])),
            ("tenants/green-team/kustomization.yaml", list(&["crm.yaml", "search.yaml"])),
        ]);
    };
    assert_pruned(&fleet, move_files, "depends on the order", &["blue"], "@search/index");
}

#[test]
#[ignore = "needs a control plane"]
fn just_renaming_prunes_even_with_prune_off_in_the_same_commit() {
    let fleet = GitOps::stepped(&two_parents_files());
    let renamed = sync("navy", "tenants/blue-team", "").replace("prune: true", "prune: false")
        + &sync("green", "tenants/green-team", "");
    assert_pruned(
        &fleet,
        || fleet.write(&[("clusters/tenants.yaml", renamed)]),
        "goes with Kustomization",
        &["root", "blue"],
        "@shop/web",
    );
}

#[test]
#[ignore = "needs a control plane"]
fn a_deletion_policy_prunes_with_prune_off_and_orphan_does_not_stop_pruning() {
    for (spec, drops_itself) in
        [("prune: false\n  deletionPolicy: Delete", true), ("prune: true\n  deletionPolicy: Orphan", false)]
    {
        let files = [
            ("clusters/all.yaml", sync("app", "app", "").replace("prune: true", spec)),
            ("app/all.yaml", deployment("@flux/web")),
        ];
        let fleet = GitOps::stepped(&[&files[..], &[("clusters/keep.yaml", deployment("@flux/keep"))]].concat());
        let edit = || fleet.write(&[(files[usize::from(!drops_itself)].0, String::new())]);
        assert_pruned(&fleet, edit, "deleted", &["root", "app"], "@flux/web");
    }
}

#[test]
#[ignore = "needs a control plane"]
fn a_marker_is_not_trusted_while_two_render_the_object() {
    let marked = deployment("@flux/web").replace(
        "spec:\n  selector",
        "  annotations: {kustomize.toolkit.fluxcd.io/prune: disabled}\nspec:\n  selector",
    );
    let fleet = GitOps::stepped(&[
        ("clusters/all.yaml", sync("one", "one", "") + &sync("two", "two", "")),
        ("one/a.yaml", marked),
        ("two/a.yaml", deployment("@flux/web")),
    ]);
    fleet.reconcile(&["one"]);
    fleet.run("check").exits(1).says("inventory-overlap");
    let drop_it = || {
        fleet.write(&[("two/a.yaml", String::new())]);
        fleet.run("kustomization preview --repo repo").exits(1);
        fleet.reconcile(&["two"]);
    };
    assert_pruned(&fleet, drop_it, "two Kustomizations list it", &["two"], "@flux/web");
}

#[test]
#[ignore = "needs a control plane"]
fn preview_sees_recreations_and_admits_what_it_cannot_render() {
    let release = "---\napiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\n\
        metadata: {name: db, namespace: @flux}\nspec: {interval: 1h}\n";
    let app = deployment("@flux/web") + release;
    let fleet =
        GitOps::new(&[("clusters/all.yaml", sync("app", "app", "  force: true\n")), ("app/all.yaml", app.clone())]);
    for (path, text, code, words) in [
        ("app/all.yaml", app.replace("{app: web}", "{app: web, team: green}"), 1, "while force is on"),
        ("app/all.yaml", app.replace("1h", "1h, targetNamespace: data"), 1, "uninstalled and installed anew"),
        ("app/all.yaml", deployment("@flux/web"), 1, "Helm release"),
        ("app/kustomization.yaml", list(&["all.yaml"]) + "namePrefix: green-\n", 1, "green-web"),
        ("app/more.yaml", deployment("@flux/more"), 0, "created"),
        ("app/all.yaml", app.replace("name: web\n", "name: ${NAME}\n"), 4, "by a variable"),
        ("app/kustomization.yaml", list(&["absent.yaml"]), 4, "cannot be rendered"),
    ] {
        fleet.write(&[(path, text)]);
        fleet.run("kustomization preview --repo repo").exits(code).says(words);
        fleet.git("stash -q --include-untracked");
    }
    fleet.git("rm -q -r app");
    fleet
        .run(&format!("kustomization preview --repo repo --source {}flux/fleet", fleet.id))
        .exits(4)
        .says("its path ./app is not in the checkout");
    fleet.write(&[("clusters/all.yaml", sync("app", "moved", "  force: true\n")), ("moved/all.yaml", app)]);
    fleet.run("kustomization preview --repo repo").exits(0);
    let source = "apiVersion: source.toolkit.fluxcd.io/v1\nkind: GitRepository\n\
        metadata: {name: fleet, namespace: @flux}\n\
                  spec: {url: 'https://git.example.com/@fleet.git', ignore: /moved}\n";
    fleet.write(&[("clusters/source.yaml", source.into())]);
    fleet.run("kustomization preview --repo repo").exits(4).says("its path ./moved is not in the checkout");
    fleet.home.write("unrelated/a.yaml", "");
    fleet.run("kustomization preview --repo unrelated").exits(4).says("--source");
}

#[test]
#[ignore = "needs a control plane"]
fn files_that_another_cluster_would_prune_are_not_moved() {
    let fleet = two_parents();
    fleet.write(&[("staging/tenants.yaml", sync("blue", "tenants/blue-team", ""))]);
    fleet.commit();
    let stays = fleet.attended(|| fleet.run(MOVE)).exits(0).says("The files stay in tenants/blue-team");
    stays.says(
        "Kustomization blue of staging/tenants.yaml, on ./tenants/blue-team, is another cluster's, and would lose",
    );
    assert!(fleet.read("tenants/blue-team/shop.yaml").contains("green # the owner"));
}
