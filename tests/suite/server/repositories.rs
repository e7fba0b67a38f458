//! Custody includes the repositories that apply to a namespace.

use tenure::sandbox::System;
use tenure::sources::Checkout;

use crate::support::gitops::*;
use crate::support::objects::*;
use crate::support::*;

const SOURCE: &str = "source.toolkit.fluxcd.io/v1 GitRepository";

/// A platform whose namespace `shop` gets its files from blue's repository. `green-apps` is a copy of that.
struct Teams {
    fleet: GitOps,
    server: String,
    _plane: Plane,
}

impl Teams {
    fn new(green_apps: &[(&str, String)]) -> Self {
        let plane = Plane::start(&[System::Flux]);
        let mut fleet = GitOps::on(&plane, "x-", URL);
        let server = serve_git(fleet.home.path(""));
        let files = [("shop/web.yaml", deployment("@shop/web")), ("shop/api.yaml", deployment("@shop/api"))];
        for (name, files) in [("blue-apps", &files[..]), ("green-apps", green_apps)] {
            files.iter().for_each(|(path, text)| drop(fleet.home.write(&format!("{name}/{path}"), fleet.fill(text))));
            let checkout = Checkout { root: fleet.home.path(name) };
            let url = format!("{server}/{name}");
            for line in [
                "init -qb main",
                "add .",
                "-c user.name=A -c user.email=a@example.com commit -qm Start",
                &format!("remote add hosted {url}"),
            ] {
                checkout.git(&line.split(' ').collect::<Vec<_>>()).unwrap();
            }
            fleet.mirror(&url, &checkout.root);
        }
        let own = |tenant: &str, home: &str, path: &str| {
            let spec = json!({"url": format!("{server}/{tenant}-apps"), "ref": {"branch": "main"}, "secretRef": {"name": "login"}});
            let sync = sync(&format!("@{home}/apps"), path, &format!("  serviceAccountName: {tenant}\n"));
            let source = object(SOURCE, &format!("@{home}/{tenant}"), json!({"spec": spec}));
            format!("---\n{source}\n{}", sync.replace("name: fleet, namespace: @flux", &format!("name: {tenant}")))
        };
        let crm = if fleet.home.path("green-apps/crm").exists() { own("green", "crm", "crm") } else { String::new() };
        fleet.write(&[
            ("clusters/shop.yaml", tenancy("blue", "@shop") + &own("blue", "shop", "shop")),
            ("clusters/crm.yaml", tenancy("green", "@crm") + &crm),
        ]);
        fleet.bootstrap("clusters");
        Self { fleet, server, _plane: plane }
    }
}

#[test]
#[ignore = "needs a control plane"]
fn the_old_teams_repository_is_repointed_or_kept_on_purpose() {
    let Teams { fleet, server, .. } = &Teams::new(&[("shop/web.yaml", deployment("@shop/web"))]);
    let (before, to_green) = (fleet.uids(), "namespace move @shop --to green --repo repo");
    let repointed = format!("{to_green} --source @shop/blue={server}/green-apps");
    fleet.run(&format!("{to_green} --dry-run")).exits(3).says("/blue-apps, where blue may be able to push");
    fleet.run(&format!("{to_green} --source @shop/none={server}/a --keep-sources --dry-run")).exits(2);
    fleet.run(&format!("{repointed} --dry-run")).exits(3).says("it lacks Deployment x-shop/api");

    fleet.home.write("green-apps/shop/api.yaml", fleet.fill(&deployment("@shop/api")).replace("web:1", "web:2"));
    let green = Checkout { root: fleet.home.path("green-apps") };
    green
        .git(&["add", "."])
        .and(green.git(&["-c", "user.name=A", "-c", "user.email=a@example.com", "commit", "-qm", "More"]))
        .unwrap();
    fleet.run(&format!("{repointed} --dry-run")).exits(0).says("recreates none\n  Deployment x-shop/api");
    fleet.home.write("green-apps/shop/api.yaml", fleet.fill(&deployment("@shop/api")));
    green.git(&["-c", "user.name=A", "-c", "user.email=a@example.com", "commit", "-qam", "Same"]).unwrap();
    fleet.attended(|| fleet.run(&format!("{repointed} --confirm @shop"))).exits(0);
    assert_eq!(fleet.get(SOURCE, "@shop/blue").unwrap()["spec"]["url"], format!("{server}/green-apps"));
    fleet.attended(|| fleet.run(&format!("ops undo {} --confirm @shop", fleet.home.last_operation().id))).exits(0);

    // Blue keeps a namespace, and so stays a tenant.
    fleet.admin.create(namespace("x-search", "blue"));
    fleet.attended(|| fleet.run(&format!("{to_green} --keep-sources --confirm @shop"))).exits(0).says("right to push");
    assert_eq!(
        (fleet.run("check -o json").findings("former-tenant-source"), fleet.uids().len()),
        (vec![], before.len() + 1)
    );
    fleet.admin.patch(&fleet.get(SOURCE, "@shop/blue").unwrap(), json!({"metadata": {"labels": {TENANT: null}}}));
    assert_eq!(fleet.run("check -o json").findings("former-tenant-source"), ["x-shop/apps"]);
}

#[test]
#[ignore = "needs a control plane"]
fn a_new_owner_in_another_namespace_gets_a_source_and_its_secret() {
    let Teams { fleet, .. } = &Teams::new(&[("none.yaml", String::new())]);
    let (before, login) = (fleet.uids(), json!({"data": {"password": "aHVudGVyMg=="}}));
    fleet.admin.create(object("v1 Secret", "x-shop/login", login.clone()));
    let start = fleet.git("rev-parse HEAD");
    let line = "kustomization handover apps -n @shop --to @crm/shop --repo repo --repo blue-apps --confirm apps";
    fleet.attended(|| fleet.run(line)).exits(0).omits("aHVudGVyMg").omits("edits in Git");
    assert_eq!(
        fleet.kustomization("@crm/shop").unwrap()["spec"]["sourceRef"],
        json!({"kind": "GitRepository", "name": "blue"})
    );
    assert_eq!(fleet.get("v1 Secret", "@crm/login").unwrap()["data"], login["data"]);
    assert_eq!((fleet.git(&format!("rev-list --count {start}..HEAD")), fleet.uids()), ("3".into(), before));
    assert!(!json!(fleet.home.last_operation()).to_string().contains("aHVudGVyMg"));
}

#[test]
#[ignore = "needs a control plane"]
fn files_move_between_repositories() {
    let Teams { fleet, .. } = &Teams::new(&[("crm/crm.yaml", deployment("@crm/crm"))]);
    let (before, repos) = (fleet.uids(), "--repo repo --repo blue-apps --repo green-apps");
    let line =
        format!("kustomization handover apps -n @shop --to @crm/apps --only deployment/web {repos} --confirm apps");
    fleet.attended(|| fleet.run(&line)).exits(0).omits("edits in Git");
    assert_eq!(fleet.home.read("green-apps/crm/web.yaml"), fleet.fill(&deployment("@shop/web")));
    assert!(!fleet.home.path("blue-apps/shop/web.yaml").exists());
    assert_eq!(
        fleet.get("apps/v1 Deployment", "@shop/web").unwrap()["metadata"]["labels"]["kustomize.toolkit.fluxcd.io/namespace"],
        "x-crm"
    );
    assert_eq!(fleet.uids(), before);
}

#[test]
#[ignore = "needs a control plane"]
fn an_included_repository_and_the_tenants_own_charts_need_an_answer_too() {
    let Teams { fleet, server, .. } = &Teams::new(&[("shop/web.yaml", deployment("@shop/web"))]);
    let source = |of: &str, key: &str, url: &str| fleet.admin.create(object(of, key, json!({"spec": {"url": url}})));
    source(SOURCE, "x-shop/parts", &format!("{server}/parts"));
    let include = json!({"spec": {"include": [{"repository": {"name": "parts"}}]}});
    fleet.admin.patch(&fleet.get(SOURCE, "@shop/blue").unwrap(), include);
    for owner in ["blue", "vendor"] {
        source(
            "source.toolkit.fluxcd.io/v1 OCIRepository",
            &format!("x-shop/{owner}"),
            &format!("oci://127.0.0.1/{owner}/db"),
        );
        let spec = json!({"spec": {"interval": "1h", "chartRef": {"kind": "OCIRepository", "name": owner}}});
        fleet.admin.create(object("helm.toolkit.fluxcd.io/v2 HelmRelease", &format!("x-shop/{owner}"), spec));
    }
    let refusal = fleet.run("namespace move @shop --to green --dry-run").exits(3);
    refusal.says("GitRepository x-shop/parts").says("oci://127.0.0.1/blue/db").omits("vendor");
}
