use tenure::sandbox::System;

use super::path;
use crate::support::gitops::GitOps;
use crate::support::objects::*;
use crate::support::*;

/// The tenant's repository predates the API versions that Flux serves today.
fn current(file: &std::path::Path) -> String {
    let text = std::fs::read_to_string(file).unwrap();
    regex::Regex::new(r"(fluxcd\.io/v\d)beta\d").unwrap().replace_all(&text, "$1").into()
}

/// The published layout: a base that two clusters share, an overlay that patches it, and the tenant's own repository.
#[test]
#[ignore = "needs ../shared/upstream and a control plane"]
fn both_moves_work_on_the_published_multi_tenancy_layout() {
    let plane = Plane::start(&[System::Flux]);
    let fleet = GitOps::on(&plane, "", "https://github.com/fluxcd/flux2-multi-tenancy");
    for (sample, folder) in [("flux2-multi-tenancy/tenants", "tenants/"), ("dev-team-repo", "")] {
        let root = path("samples/flux").join(sample);
        for file in walkdir::WalkDir::new(&root).into_iter().map(|it| it.unwrap().into_path()).filter(|it| it.is_file())
        {
            fleet.home.write(&format!("repo/{folder}{}", file.strip_prefix(&root).unwrap().display()), current(&file));
        }
    }
    fleet.write(&[("clusters/tenants.yaml", gitops::sync("tenants", "tenants/production", ""))]);
    fleet.bootstrap("clusters");
    let release = fleet.get("helm.toolkit.fluxcd.io/v2 HelmRelease", "apps/podinfo").unwrap();
    let before = fleet.uids();

    fleet
        .attended(|| fleet.run("namespace move apps --to green --group green-team --repo repo --confirm apps"))
        .exits(0)
        .says("Other clusters render these files");
    fleet
        .attended(|| fleet.run("kustomization handover apps/dev-team --to green --repo repo --confirm dev-team"))
        .exits(0);
    fleet.settle();
    let now = fleet.admin.find(&release).unwrap();
    assert_eq!(
        (&now["metadata"]["uid"], &now["spec"]["serviceAccountName"]),
        (&release["metadata"]["uid"], &json!("green"))
    );
    assert_eq!(
        (&now["metadata"]["labels"]["kustomize.toolkit.fluxcd.io/name"], fleet.uids()),
        (&json!("green"), before)
    );
    assert_eq!(fleet.get("v1 Namespace", "apps").unwrap()["metadata"]["labels"][TENANT], "green");
    let old_account = RUNTIME.block_on(async { User(fleet.admin.0.posing_as("system:serviceaccount:apps:dev-team")) });
    eventually("green can act, and the old account cannot", || {
        plane.user("green").can("get", "", "secrets", "apps") && !old_account.can("get", "", "secrets", "apps")
    });
    assert_eq!(fleet.kustomization("apps/dev-team"), None);
    let base = fleet.home.read("repo/tenants/base/dev-team/sync.yaml");
    assert!(
        base.contains("prune: true") && base.matches("kind: Kustomization").count() == 1,
        "staging keeps its own:\n{base}"
    );
}
