//! What `kustomization preview` says where `force` is on.

use super::bystanders::pair;
use crate::support::gitops::*;
use crate::support::objects::*;
use crate::support::*;

#[test]
#[ignore = "needs a control plane"]
fn preview_reads_the_files_that_flux_gets_and_knows_what_force_destroys() {
    let claim = json!({"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}});
    let claim = object("v1 PersistentVolumeClaim", "@flux/data", claim).to_string();
    let quota =
        object("v1 ResourceQuota", "@flux/all", json!({"spec": {"scopes": ["Terminating"], "hard": {"pods": 10}}}))
            .to_string();
    let secret = json!({"immutable": true, "stringData": {"key": "value"}});
    let secret = object("v1 Secret", "@flux/fixed", secret).to_string();
    let container = json!({"name": "job", "image": "job", "args": ["once"], "resources": {"limits": {"cpu": 0.5}}});
    let job = json!({"spec": {"template": {"spec": {"restartPolicy": "Never", "containers": [container]}}}});
    let job = object("batch/v1 Job", "@flux/job", job).to_string();
    let files = [
        ("giver/.hidden/claim.yaml", claim.clone()),
        ("giver/quota.yaml", quota.clone()),
        ("giver/job.yaml", job.clone()),
        ("giver/secret.yaml", secret),
    ];
    let fleet = pair("  force: true\n", "", &files);
    let preview = || {
        let output = fleet.run("kustomization preview --repo repo");
        fleet.git("stash -q --include-untracked");
        output
    };
    fleet.write(&[(".gitignore", "quota.yaml\n".into())]);
    fleet.run("kustomization preview --repo repo -o csv").says("kept,PersistentVolumeClaim");
    preview().exits(0).omits("PersistentVolumeClaim").says("not yet added to Git: .gitignore");
    fleet.write(&[(files[0].0, claim.replace("Once", "Many"))]);
    preview().exits(1).says("the server refuses its update");
    fleet.write(&[(files[2].0, job.replace(r#""args":["once"],"#, ""))]);
    preview().exits(1).says("the server refuses its update");
    fleet.write(&[(files[1].0, quota.replace("Terminating", "NotTerminating"))]);
    preview().exits(1).says("the server refuses its update");
    let too_much = "'web:1', \"resources\": {requests: {cpu: 2}, limits: {cpu: 1}}";
    fleet.write(&[("giver/web/web.yaml", deployment("@flux/web").replace("\"web:1\"", too_much))]);
    preview().exits(1).says("the server refuses its update");
    fleet.git("mv giver/web/web.yaml web.yaml");
    std::os::unix::fs::symlink("../../web.yaml", fleet.home.path("repo/giver/web/web.yaml")).unwrap();
    preview().exits(1).says("no longer rendered");

    // The same branch, spelled another way.
    let spec = json!({"spec": {"url": fleet.fill(URL), "ref": {"name": "refs/heads/master"}}});
    fleet.admin.create(object("source.toolkit.fluxcd.io/v1 GitRepository", &fleet.fill("@flux/twin"), spec));
    fleet.admin.patch(&fleet.kustomization("taker").unwrap(), json!({"spec": {"sourceRef": {"name": "twin"}}}));
    fleet.write(&[("taker/api.yaml", deployment("@flux/other"))]);
    preview().exits(1).says("no longer rendered").says(" 0 not rendered");
}

#[test]
#[ignore = "needs a control plane"]
fn preview_fills_in_the_clusters_variables_and_images_before_it_judges_force() {
    let container = json!({"name": "job", "image": "job:0", "args": ["${MODE}", "$$HOME", "${LEVEL:=info}"]});
    let template = json!({"metadata": {}, "spec": {"restartPolicy": "Never", "containers": [container]}});
    let job = json!({"spec": {"template": template}});
    let job = |mode: &str| object("batch/v1 Job", "@flux/job", job.clone()).to_string().replace("${MODE}", mode);
    let as_filled = job("a").replace("$$", "$").replace("${LEVEL:=info}", "info");
    let settings = |mode: &str| object("v1 ConfigMap", "@flux/vars", json!({"data": {"MODE": mode}})).to_string();
    let overriding =
        |rest: Value| object("v1 Secret", "@flux/more", merged(json!({"stringData": {"MODE": "b"}}), rest)).to_string();
    let spec = |tag: &str| {
        let inputs = "  postBuild: {substituteFrom: [{kind: ConfigMap, name: vars}, {kind: Secret, name: more, optional: true}]}\n";
        sync("jobs", "jobs", &format!("  force: true\n  images: [{{name: job, newTag: '{tag}'}}]\n{inputs}"))
    };
    let files = [("clusters/all.yaml", spec("1")), ("clusters/vars.yaml", settings("a")), ("jobs/job.yaml", as_filled)];
    let fleet = GitOps::new(&files);
    fleet.write(&[("jobs/job.yaml", job("${MODE}").replace(r#""metadata":{},"#, ""))]);
    fleet.commit();
    for (path, text, code) in [
        ("clusters/vars.yaml", settings("a"), 0),
        ("clusters/vars.yaml", settings("b"), 1),
        ("clusters/more.yaml", overriding(json!({})), 1),
        ("clusters/more.yaml", overriding(json!({"sops": {}, "stringData": {"MODE": "ENC[AES256_GCM,data:Yg==]"}})), 4),
        ("clusters/all.yaml", spec("2"), 1),
        ("jobs/job.yaml", job("${OTHER}"), 4),
    ] {
        fleet.write(&[(path, text)]);
        fleet.run("kustomization preview --repo repo").exits(code);
        fleet.git("stash -q --include-untracked");
    }
}
