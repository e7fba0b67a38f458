//! What a move must not do to others who share its files, nor put into Git.

use std::os::unix::fs::PermissionsExt;

use super::moves::*;
use crate::support::gitops::*;
use crate::support::*;

fn handover(rest: &str) -> String {
    format!("kustomization handover giver -n @flux --to @flux/taker --repo repo --confirm giver {rest}")
}

/// Two Kustomizations with a Deployment each.
pub fn pair(old_owner: &str, new_owner: &str, files: &[(&str, String)]) -> GitOps {
    let own = [
        ("clusters/all.yaml", sync("giver", "giver", old_owner) + &sync("taker", "taker", new_owner)),
        ("giver/web/web.yaml", deployment("@flux/web")),
        ("taker/api.yaml", deployment("@flux/api")),
    ];
    let fleet = GitOps::new(&[&own, files].concat());
    fleet.git(&format!("remote add hosted {}", fleet.fill(URL)));
    fleet
}

#[track_caller]
fn assert_refused(fleet: &GitOps, line: &str, words: &str) {
    let (head, before) = (fleet.git("rev-parse HEAD"), fleet.uids());
    fleet.attended(|| fleet.run(line)).exits(3).says(&fleet.fill(words));
    assert_eq!((fleet.git("rev-parse HEAD"), fleet.uids()), (head, before));
}

/// A Kustomization that is declared in no file of the checkout.
fn add_by_hand(fleet: &GitOps, key: &str, path: &str, extra: &str) {
    fleet.admin.create(yaml(&fleet.fill(&sync(key, path, extra))));
    fleet.settle();
}

#[test]
#[ignore = "needs a control plane"]
fn files_that_another_kustomization_here_renders_are_not_moved() {
    let fleet = pair("", "", &[("clusters/prod.yaml", tenancy("blue", "@prod"))]);
    add_by_hand(&fleet, "prod", "giver", "  targetNamespace: @prod\n");
    let words = "Kustomization @flux/prod renders the same files, and there Deployment @prod/web would no longer";
    assert_refused(&fleet, &handover("--only Deployment/web"), words);
    // Flux may get files that the checkout lacks.
    fleet.admin.patch(&fleet.kustomization("prod").unwrap(), json!({"spec": {"components": ["../included"]}}));
    assert_refused(&fleet, &handover("--only Deployment/web"), words);
}

#[test]
#[ignore = "needs a control plane"]
fn a_folder_with_another_kustomizations_component_or_generator_file_is_not_moved() {
    let generator = "configMapGenerator: [{name: conf, namespace: @flux, files: [conf=../giver/web/app.conf]}]\n";
    for (in_list, in_spec) in [(generator, ""), ("", "  components: [../giver/web/extra]\n")] {
        let component = "kind: Component\napiVersion: kustomize.config.k8s.io/v1alpha1\ncommonAnnotations: {a: b}\n";
        let files = [
            ("giver/web/kustomization.yaml", list(&["web.yaml"])),
            ("giver/web/app.conf", "a = b\n".into()),
            ("giver/web/extra/kustomization.yaml", component.into()),
            ("other/kustomization.yaml", list(&["job.yaml"]) + in_list),
            ("other/job.yaml", deployment("@flux/job")),
        ];
        let fleet = pair("", "", &files);
        add_by_hand(&fleet, "other", "other", in_spec);
        assert_refused(&fleet, &handover(""), "Kustomization @flux/other renders the same files");
    }
}

#[test]
#[ignore = "needs a control plane"]
fn a_base_of_two_namespaces_is_not_edited_for_one() {
    let overlay = |name: &str| list(&["../base"]) + &format!("namespace: {name}\n");
    let fleet = GitOps::new(&[
        ("clusters/all.yaml", sync("one", "one", "") + &sync("two", "two", "")),
        ("base/kustomization.yaml", list(&["rbac.yaml"])),
        ("base/rbac.yaml", tenancy("blue", "any")),
        ("one/kustomization.yaml", overlay("@one")),
        ("two/kustomization.yaml", overlay("@two")),
    ]);
    let line = "namespace move @one --to green --group green-team --repo repo --confirm @one";
    assert_refused(&fleet, line, "Kustomization @flux/two renders the same files");
}

#[test]
#[ignore = "needs a control plane"]
fn a_rename_commits_variables_and_not_what_they_stood_for() {
    let old_owner = sync("giver", "giver", "  postBuild:\n    substitute:\n      PASSWORD: ${PASSWORD}\n");
    let added = [("/spec/postBuild/substitute/AGAIN", "${PASSWORD}"), ("/spec/postBuild/substitute/CLUSTER", "prod")];
    let patch = json!(added.map(|(path, value)| json!({"op": "add", "path": path, "value": value})));
    let patches = json!([{"target": {"name": "giver"}, "patch": patch.to_string()}]);
    let fleet = GitOps::new(&[
        ("clusters/parent.yaml", sync("parent", "parent", "  postBuild: {substitute: {PASSWORD: hunter2}}\n")),
        ("parent/giver.yaml", old_owner),
        ("parent/kustomization.yaml", list(&["giver.yaml"]) + &format!("patches: {patches}\n")),
        ("giver/web.yaml", deployment("@flux/web")),
    ]);
    fleet.attended(|| fleet.run(&handover(""))).exits(0);
    assert_eq!(fleet.kustomization("taker").unwrap()["spec"]["postBuild"]["substitute"]["PASSWORD"], "hunter2");
    assert!(!fleet.git("log -p -- parent").contains("hunter2"));
}

#[test]
#[ignore = "needs a control plane"]
fn a_new_owner_that_would_fill_in_or_wait_otherwise_is_refused() {
    let from_cluster = "  postBuild: {substituteFrom: [{kind: ConfigMap, name: settings, optional: true}]}\n";
    let variable = ("giver/web/web.yaml", deployment("@flux/web").replace("web:1", "'web:${TAG}'"));
    assert_refused(&pair(from_cluster, "", &[variable]), &handover(""), "align their spec.postBuild");
    let [prod, dev] = ["prod", "dev"].map(|value| format!("  postBuild: {{substitute: {{ENV: {value}}}}}\n"));
    let shouting = deployment("@flux/web").replace("web:1", "'web:${ENV^^}'");
    assert_refused(
        &pair(&prod, &dev, &[("giver/web/web.yaml", shouting.clone())]),
        &handover(""),
        "rendered differently",
    );
    let exempt =
        shouting.replacen("\nspec:", "\n  labels: {kustomize.toolkit.fluxcd.io/substitute: disabled}\nspec:", 1);
    pair(&prod, &dev, &[("giver/web/web.yaml", exempt)]).run(&handover("--dry-run")).exits(0);
    assert_refused(&pair("", "  dependsOn: [{name: giver}]\n", &[]), &handover(""), "out of its dependsOn");
}

#[test]
#[ignore = "needs a control plane"]
fn a_moved_folder_takes_its_modes_along_and_nothing_that_git_ignores() {
    let extras = [(".gitignore", "*.dec.yaml\n"), (".sourceignore", "!/giver/**\n"), ("giver/web/seal.sh", "true\n")];
    let fleet = pair("", "", &extras.map(|(path, text)| (path, text.into())));
    std::fs::set_permissions(fleet.home.path("repo/giver/web/seal.sh"), PermissionsExt::from_mode(0o755)).unwrap();
    fleet.write(&[("giver/web/kustomization.yaml", list(&["web.yaml"])), ("giver/web/db.dec.yaml", "a: b".into())]);
    fleet.push();
    fleet.settle();
    fleet.attended(|| fleet.run(&handover(""))).exits(0);
    assert!(fleet.git("ls-tree HEAD taker/web/seal.sh").starts_with("100755"));
    assert!(!fleet.git("log --stat").contains("db.dec.yaml"));
}

#[test]
#[ignore = "needs a control plane"]
fn the_last_file_of_a_parent_can_go_and_come_back() {
    let parents = sync("parent", "parent", "") + &sync("taker", "taker", "");
    let fleet = pair("", "", &[("clusters/all.yaml", parents), ("parent/giver.yaml", sync("giver", "giver", ""))]);
    let before = fleet.uids();
    fleet.attended(|| fleet.run(&handover(""))).exits(0);
    assert_eq!(fleet.kustomization("giver"), None);
    fleet.attended(|| fleet.run(&format!("ops undo {} --confirm giver", fleet.home.last_operation().id))).exits(0);
    assert_eq!((fleet.applier("@flux/web"), fleet.uids()), (json!("giver"), before));
}

#[test]
#[ignore = "needs a control plane"]
fn what_a_colleague_adds_in_mid_move_is_not_left_broken() {
    let fleet = pair("", "", &[]);
    fleet.run(&handover("--wait 0")).exits(4);
    fleet.write(&[("giver/worker.yaml", deployment("@flux/worker"))]);
    fleet.push();
    fleet.settle();
    let resume = |flags: &str| fleet.attended(|| fleet.run(&format!("ops resume --confirm giver {flags}")));
    eventually("the release waits", || resume("--wait 2s").err.contains("also applies Deployment"));
    fleet.git("mv giver/worker.yaml taker/");
    fleet.push();
    resume("").exits(0);
    assert_eq!(fleet.applier("@flux/worker"), "taker");

    let fleet = one_parent();
    fleet.run(&format!("{MOVE} --wait 0")).exits(4);
    add_by_hand(&fleet, "@shop/late", "apps/late", "  serviceAccountName: blue\n  suspend: true\n");
    fleet.attended(|| fleet.run("ops resume --confirm @shop")).exits(4).says("late still runs as ServiceAccount");
    assert!(fleet.get("v1 ServiceAccount", "@shop/blue").is_some());
}

#[test]
#[ignore = "needs a control plane"]
fn a_base_that_another_overlay_includes_keeps_its_objects() {
    let fleet = GitOps::new(&[
        ("clusters/all.yaml", sync("giver", "staging", "") + &sync("taker", "taker", "")),
        ("base/kustomization.yaml", list(&["web.yaml", "db.yaml"])),
        ("base/web.yaml", deployment("@flux/web")),
        ("base/db.yaml", deployment("@flux/db")),
        ("staging/kustomization.yaml", list(&["../base"])),
        ("production/kustomization.yaml", list(&["../base"])),
        ("taker/kustomization.yaml", list(&["api.yaml"])),
        ("taker/api.yaml", deployment("@flux/api")),
    ]);
    let words = "production/kustomization.yaml is another cluster's, and would lose Deployment @flux/web";
    assert_refused(&fleet, &handover("--only Deployment/web"), words);
}

#[test]
#[ignore = "needs a control plane"]
fn no_file_is_moved_to_where_the_source_would_leave_it_out() {
    let fleet = pair("", "", &[]);
    let source = fleet.get("source.toolkit.fluxcd.io/v1 GitRepository", "@flux/fleet").unwrap();
    let unset = json!({"ignore": null, "sparseCheckout": null});
    let rules = "/taker/*\n!/taker/api.yaml\n";
    for (spec, words) in [
        (json!({"ignore": rules}), "the source's ignore would keep taker/web/web.yaml from Flux"),
        (json!({"sparseCheckout": ["clusters", "./giver"]}), "the source's sparseCheckout would keep"),
    ] {
        fleet.admin.patch(&source, json!({"spec": spec}));
        assert_refused(&fleet, &handover(""), words);
        fleet.admin.patch(&source, json!({"spec": unset}));
    }
    fleet.write(&[(".sourceignore", rules.into())]);
    fleet.push();
    assert_refused(&fleet, &handover(""), ".sourceignore would keep");
    fleet.admin.patch(&source, json!({"spec": {"ignore": "!/taker/"}}));
    fleet.run(&handover("--dry-run")).exits(0);
}

#[test]
#[ignore = "needs a control plane"]
fn what_the_parent_patches_in_is_not_written_into_a_new_owner() {
    let added = json!([{"op": "add", "path": "/spec/images/-", "value": {"name": "web", "newTag": "2"}}]);
    let patches = json!([{"target": {"kind": "Kustomization"}, "patch": added.to_string()}]);
    let fleet = GitOps::new(&[
        ("clusters/giver.yaml", sync("giver", "giver", "  images: []\n")),
        ("clusters/kustomization.yaml", list(&["giver.yaml"]) + &format!("patches: {patches}\n")),
        ("giver/web.yaml", deployment("@flux/web")),
    ]);
    fleet.attended(|| fleet.run(&handover("--path taker"))).exits(0);
    assert_eq!(fleet.kustomization("taker").unwrap()["spec"]["images"].as_array().unwrap().len(), 1);
    assert!(!fleet.read("clusters/giver.yaml").contains("newTag"));
}
