//! A renamed Kustomization keeps its text, and what names it follows.

use crate::support::gitops::*;
use crate::support::*;

/// Renames `app` to `site` with two commits, and then undoes that byte for byte. Gives the lines that the rename adds.
#[track_caller]
fn added_lines(files: &[(&str, String)]) -> Vec<String> {
    let own = [("app/web.yaml", deployment("@flux/web")), ("after/api.yaml", deployment("@flux/api"))];
    let fleet = GitOps::new(&[&own, files].concat());
    let (start, before) = (fleet.git("rev-parse HEAD"), fleet.uids());
    let spec = fleet.kustomization("app").unwrap()["spec"].clone();
    let line = "kustomization handover app -n @flux --to site --repo repo --confirm app";
    fleet.attended(|| fleet.run(line)).exits(0).omits("edits in Git").omits("consent again");
    fleet.settle();
    assert_eq!((fleet.kustomization("app"), fleet.applier("@flux/web")), (None, json!("site")));
    assert_eq!(fleet.kustomization("site").unwrap()["spec"], spec);
    assert_eq!(fleet.kustomization("after").unwrap()["spec"]["dependsOn"][0]["name"], "site");
    assert_eq!(fleet.git(&format!("rev-list --count {start}..HEAD")), "2");
    let diff = fleet.git(&format!("diff {start} HEAD")).replace(&fleet.id, "@");

    fleet.attended(|| fleet.run(&format!("ops undo {} --confirm app", fleet.home.last_operation().id))).exits(0);
    assert_eq!((fleet.git(&format!("diff {start} HEAD")), fleet.uids()), (String::new(), before));
    diff.lines()
        .filter(|it| !it.starts_with("+++"))
        .filter_map(|it| Some(it.strip_prefix('+')?.trim().into()))
        .collect()
}

fn both() -> String {
    sync("app", "app", "") + &sync("after", "after", "  dependsOn:\n    - name: app # first\n")
}

#[test]
#[ignore = "needs a control plane"]
fn only_the_name_changes_in_the_file_its_patches_and_its_dependents() {
    let patches = "patches:\n  - path: slow.yaml\n  - target: {kind: Kustomization, name: app}\n    patch: '- {op: add, path: /spec/timeout, value: 1m}'\n";
    let slow = "apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {name: app, namespace: @flux}\nspec: {interval: 1h}\n";
    let files = [
        ("clusters/all.yaml", both()),
        ("clusters/kustomization.yaml", list(&["all.yaml"]) + patches),
        ("clusters/slow.yaml", slow.into()),
    ];
    let expected = [
        "name: site",
        "- name: site # first",
        "- target: {kind: Kustomization, name: site}",
        "metadata: {name: site, namespace: @flux}",
    ];
    assert_eq!(added_lines(&files), expected);
}

#[test]
#[ignore = "needs a control plane"]
fn a_parents_patch_that_overrides_the_protection_is_outdone_for_a_while() {
    let patch = "  patches:\n    - target: {kind: Kustomization}\n      patch: '- {op: add, path: /spec/deletionPolicy, value: Delete}'\n";
    let files = [("clusters/all.yaml", sync("parent", "parent", patch)), ("parent/all.yaml", both())];
    assert_eq!(added_lines(&files), ["name: site", "- name: site # first"]);
}

#[test]
#[ignore = "needs a control plane"]
fn a_file_that_another_cluster_renders_is_left_alone() {
    let base = [("base/all.yaml", both()), ("base/kustomization.yaml", list(&["all.yaml"]))];
    let overlays =
        [("clusters/kustomization.yaml", list(&["../base"])), ("production/kustomization.yaml", list(&["../base"]))];
    let same_path =
        [("clusters/all.yaml", sync("parent", "base", "")), ("production/all.yaml", sync("parent", "base", ""))];
    for clusters in [overlays, same_path] {
        let added = added_lines(&[base.clone(), clusters].concat()).join("\n");
        assert!(
            added.contains("path: /metadata/name") && !added.contains("prune") && !added.contains("name: site\n"),
            "{added}"
        );
    }
}

#[test]
#[ignore = "needs a control plane"]
fn a_rename_is_undone_before_and_after_its_last_commit_is_pushed() {
    for stages in [0, 1] {
        let files = [("clusters/all.yaml", sync("app", "app", "")), ("app/web.yaml", deployment("@flux/web"))];
        let fleet = GitOps::new(&files);
        let (start, before) = (fleet.git("rev-parse HEAD"), fleet.uids());
        fleet.run("kustomization handover app -n @flux --to site --repo repo --confirm app --wait 0").exits(4);
        for _ in 0..stages {
            fleet.git("push -q origin HEAD:main");
            eventually("the rename is committed", || {
                fleet.settle();
                fleet.run("ops resume --wait 0").exits(4).out.contains("+  name: site")
            });
        }
        fleet.attended(|| fleet.run("ops undo --confirm app")).exits(0);
        fleet.settle();
        assert_eq!((fleet.git(&format!("diff {start} HEAD")), fleet.uids()), (String::new(), before));
        assert_eq!(
            (fleet.applier("@flux/web"), &fleet.kustomization("app").unwrap()["spec"]["suspend"]),
            (json!("app"), &Value::Null)
        );
    }
}
