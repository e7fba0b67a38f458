//! A move edits each value where it is really set, and leaves nothing without its account.

use super::moves::*;
use crate::support::gitops::*;
use crate::support::objects::*;
use crate::support::*;

const RELEASE: &str = "helm.toolkit.fluxcd.io/v2 HelmRelease";
const TO_GREEN: &str = "namespace move @shop --to green --group green-team --repo repo";

fn release(account: Option<&str>) -> String {
    object(RELEASE, "@shop/db", json!({"spec": {"interval": "1h", "serviceAccountName": account}})).to_string()
}

/// The namespace of blue, whose own Kustomization has this in its spec.
fn shop(spec: &str, files: &[(&str, String)]) -> GitOps {
    let all = tenancy("blue", "@shop") + &sync("@shop/apps", "apps", &format!("  serviceAccountName: blue\n{spec}"));
    let access = "---\napiVersion: rbac.authorization.k8s.io/v1\nkind: Role\nmetadata: {name: any, namespace: @shop}\n";
    let own = [
        ("clusters/all.yaml", sync("tenants", "staging", "")),
        ("base/shop.yaml", all + access),
        ("apps/web.yaml", deployment("@shop/web")),
    ];
    let lists = [("base/kustomization.yaml", list(&["shop.yaml"])), ("staging/kustomization.yaml", list(&["../base"]))];
    GitOps::new(&[&own[..], &lists, files].concat())
}

/// Moves it with two commits and no edit by hand, and then undoes that byte for byte. Gives the move's diff.
#[track_caller]
fn moves_and_returns(fleet: &GitOps) -> String {
    let (start, before) = (fleet.git("rev-parse HEAD"), fleet.uids());
    fleet
        .attended(|| fleet.run(&format!("{TO_GREEN} --confirm @shop")))
        .exits(0)
        .omits("edits in Git")
        .omits("consent again");
    assert_shop_is(fleet, "green", "blue");
    assert!(fleet.get(RELEASE, "@shop/db").is_none_or(|it| it["spec"]["serviceAccountName"] == "green"));
    assert_eq!(fleet.git(&format!("rev-list --count {start}..HEAD")), "2");
    let diff = fleet.git(&format!("diff {start} HEAD"));
    fleet.attended(|| fleet.run(&format!("ops undo {} --confirm @shop", fleet.home.last_operation().id))).exits(0);
    assert_eq!((fleet.git(&format!("diff {start} HEAD")), fleet.uids()), (String::new(), before));
    diff
}

#[test]
#[ignore = "needs a control plane"]
fn a_parents_patch_and_an_overlays_labels_are_edited() {
    let patch = "  patches:\n    - target: {kind: HelmRelease}\n      patch: |\n        - op: add # always\n          path: /spec/serviceAccountName\n          value: blue\n";
    let labels = list(&["../base"]) + &format!("labels:\n  - pairs: {{{TENANT}: blue}}\n");
    let diff =
        moves_and_returns(&shop(patch, &[("apps/db.yaml", release(None)), ("staging/kustomization.yaml", labels)]));
    assert!(
        diff.contains("+          value: green") && diff.contains("tenant: green}") && !diff.contains("apps/db.yaml"),
        "{diff}"
    );
}

#[test]
#[ignore = "needs a control plane"]
fn a_variable_and_a_component_are_edited() {
    let inline = shop("  postBuild: {substitute: {ACCOUNT: blue}}\n", &[("apps/db.yaml", release(Some("${ACCOUNT}")))]);
    assert!(!moves_and_returns(&inline).contains("apps/db.yaml"));

    let patch = json!([{"op": "add", "path": "/spec/serviceAccountName", "value": "blue"}]).to_string();
    let component = json!({"kind": "Component", "patches": [{"target": {"kind": "HelmRelease"}, "patch": patch}]});
    let files = [("apps/db.yaml", release(None)), ("account/kustomization.yaml", component.to_string())];
    let diff = moves_and_returns(&shop("  components: [../account]\n", &files));
    assert!(diff.contains("account/kustomization.yaml") && !diff.contains("apps/db.yaml"), "{diff}");
}

#[test]
#[ignore = "needs a control plane"]
fn sources_are_switched_and_the_new_account_carries_what_the_old_one_did() {
    let fleet = shop("", &[]);
    let carried = json!({"metadata": {"annotations": {"eks.amazonaws.com/role-arn": "arn:shop"}}, "imagePullSecrets": [{"name": "pull"}]});
    fleet.admin.patch(&fleet.get("v1 ServiceAccount", "@shop/blue").unwrap(), carried.clone());
    let spec = json!({"spec": {"url": "oci://127.0.0.1/charts", "serviceAccountName": "blue"}});
    let source =
        fleet.admin.create(object("source.toolkit.fluxcd.io/v1 OCIRepository", &fleet.fill("@shop/charts"), spec));
    let pods = json!({"spec": {"template": {"spec": {"serviceAccountName": "blue"}}}});
    let workload = fleet.admin.create(merged(yaml(&fleet.fill(&deployment("@shop/worker"))), pods));
    fleet.run(&format!("{TO_GREEN} --dry-run")).exits(3).says("/worker would be left without it");

    fleet.admin.delete(&workload);
    fleet
        .attended(|| fleet.run(&format!("{TO_GREEN} --confirm @shop")))
        .exits(0)
        .says("arn:shop")
        .says("pull secret pull");
    assert_eq!(fleet.admin.find(&source).unwrap()["spec"]["serviceAccountName"], "green");
    let account = fleet.get("v1 ServiceAccount", "@shop/green").unwrap();
    assert_eq!(merged(account.clone(), carried), account);
}

#[test]
#[ignore = "needs a control plane"]
fn another_cluster_is_shown_to_be_unharmed_or_stops_the_move() {
    let fleet = shop("", &[("production/kustomization.yaml", list(&["../base"]))]);
    let dry_run = |files: &[(&str, String)]| {
        fleet.write(files);
        fleet.commit();
        fleet.run(&format!("{TO_GREEN} --dry-run"))
    };
    dry_run(&[]).exits(0).says("unharmed as far as the checkout shows\n  production/kustomization.yaml");
    let extra = sync("@shop/dr", "dr", "  serviceAccountName: blue\n");
    let refusal =
        dry_run(&[("production/kustomization.yaml", list(&["../base", "dr.yaml"])), ("production/dr.yaml", extra)]);
    refusal.exits(3).says(&fleet.fill("would have Kustomization @shop/dr run as ServiceAccount @shop/blue"));

    // Another cluster applies the very same path, by a variable.
    fleet.git("rm -rq production");
    dry_run(&[("far/all.yaml", sync("tenants", "${STAGE}", ""))])
        .exits(0)
        .says("Kustomization tenants of far/all.yaml, on ./staging");
}

#[test]
#[ignore = "needs a control plane"]
fn what_a_release_makes_is_edited_at_its_source() {
    let fleet = GitOps::new(&[("clusters/all.yaml", release(None).replace("@shop", "@flux"))]);
    let made = json!({"helm.toolkit.fluxcd.io/name": "db", "helm.toolkit.fluxcd.io/namespace": fleet.fill("@flux")});
    fleet.admin.create(merged(namespace(&fleet.fill("@shop"), "blue"), json!({"metadata": {"labels": made}})));
    let refusal = fleet.run(&format!("{TO_GREEN} --dry-run")).exits(3).says("(under ./clusters of Kustomization");
    refusal.says(&format!("set metadata.labels.{TENANT} to \"green\""));
}

#[test]
#[ignore = "needs a control plane"]
fn a_wait_says_what_is_failing_and_done_waits_for_the_last_commit_of_a_branch() {
    let fleet = one_parent();
    fleet.git("checkout -qb work --no-track");
    fleet.run(&format!("{MOVE} --wait 0")).exits(4);
    fleet.write(&[("tenants/broken.yaml", "kind: [".into())]);
    fleet.commit();
    let resume = || fleet.run("ops resume --wait 0").exits(4);
    fleet.attended(|| {
        eventually("it is named", || resume().err.contains(&fleet.fill("Kustomization @flux/tenants is failing")))
    });

    fleet.git("revert --no-edit HEAD");
    fleet.git("push -q origin HEAD:main");
    fleet.settle();
    eventually("the last commit is made", || {
        resume().err.contains("push ") && fleet.git("log -1 --format=%s").starts_with("Take")
    });
    fleet.attended(|| fleet.run("ops resume --wait 90s")).exits(0);
    assert_eq!(fleet.git("log origin/main..HEAD"), "");
}

#[test]
fn a_reorganisations_file_is_checked_before_anything_is_read() {
    let home = Home::new();
    for (text, words) in [
        ("moves: [{namespaces: [shop], to: green}, {namespaces: [shop], to: pay}]", "shop is in two moves"),
        ("moves: [{namespace: [shop], to: green}]", "namespace"),
        ("moves: []", "no namespace is named"),
    ] {
        home.write("reorg.yaml", text);
        home.run("--demo --context demo-eu namespace move -f reorg.yaml --dry-run").exits(2).says(words);
    }
}

#[test]
#[ignore = "needs a control plane"]
fn a_generated_artifact_is_edited_in_its_repository() {
    let fleet = shop("", &[]);
    let copy = |folder: &str| json!({"from": format!("@git/{folder}/**"), "to": format!("@artifact/made/{folder}/")});
    let spec = json!({
        "sources": [{"alias": "git", "kind": "GitRepository", "name": "fleet"}],
        "artifacts": [{"name": "tenants", "copy": [copy("base"), copy("staging")]}],
    });
    let generator = "source.extensions.fluxcd.io/v1beta1 ArtifactGenerator";
    fleet.admin.create(object(generator, &fleet.fill("@flux/all"), json!({"spec": spec})));
    let generated = json!({"path": "./made/staging", "sourceRef": {"kind": "ExternalArtifact", "name": "tenants"}});
    fleet.admin.patch(&fleet.kustomization("tenants").unwrap(), json!({"spec": generated}));
    fleet.run(&format!("{TO_GREEN} --dry-run")).exits(0).says("base/shop.yaml").omits("edits in Git");
}
