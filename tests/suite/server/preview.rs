//! `kustomization preview` accounts for every Kustomization, and follows a checkout into all that it feeds.

use crate::support::gitops::*;
use crate::support::objects::*;
use crate::support::*;

const PREVIEW: &str = "kustomization preview --repo repo";

fn map(name: &str) -> String {
    format!("---\n{}\n", config_map(&format!("@flux/{name}")))
}

fn variables(value: &str) -> String {
    format!("---\n{}\n", object("v1 ConfigMap", "@flux/vars", json!({"data": {"SITE": value}})))
}

impl GitOps {
    /// Leaves the cluster as Flux would after a run of a Kustomization that no stand-in serves.
    fn has_applied(&self, name: &str, maps: &[&str]) {
        let owner = applied_by(&self.fill(&format!("@flux/{name}")));
        self.admin
            .create_all(maps.iter().map(|it| merged(config_map(&self.fill(&format!("@flux/{it}"))), owner.clone())));
        let entries: Value =
            maps.iter().map(|it| json!({"id": self.fill(&format!("@flux_{it}__ConfigMap"))})).collect();
        self.admin.set_status(&self.kustomization(name).unwrap(), json!({"inventory": {"entries": entries}}));
    }

    /// Previews one change, and takes it back.
    fn preview(&self, flags: &str, files: &[(&str, String)]) -> Output {
        self.write(files);
        let output = self.run(&format!("{PREVIEW} {flags}"));
        self.git("stash -q --include-untracked");
        output
    }

    /// Has the root apply these files without waiting for the Kustomizations in them.
    fn add_to_root(&self, files: &[(&str, String)]) {
        self.write(files);
        self.push();
        self.reconcile(&["root"]);
    }

    fn with_root(files: &[(&str, String)]) -> Self {
        let fleet = Self::new(&[("clusters/keep.yaml", map("keep"))]);
        fleet.add_to_root(files);
        fleet
    }
}

#[test]
#[ignore = "needs a control plane"]
fn what_steers_files_elsewhere_is_unknown_until_they_are_given() {
    let elsewhere = |extra: &str| {
        let inputs = "  postBuild: {substituteFrom: [{kind: ConfigMap, name: vars}]}\n";
        sync("app", "app", &format!("{inputs}{extra}"))
            .replace("kind: GitRepository, name: fleet", "kind: GitRepository, name: other")
    };
    let source = |branch: &str| {
        let spec = json!({"spec": {"url": "https://git.example.com/other.git", "ref": {"branch": branch}}});
        object("source.toolkit.fluxcd.io/v1 GitRepository", "@flux/other", spec).to_string()
    };
    let fleet = GitOps::with_root(&[
        ("clusters/app.yaml", elsewhere("")),
        ("clusters/vars.yaml", variables("eu")),
        ("clusters/source.yaml", source("main")),
    ]);
    fleet.has_applied("app", &["data-eu"]);
    fleet.home.write("other/app/data.yaml", fleet.fill(&map("data-${SITE}")));

    let given = "--source @flux/other=other";
    for flags in ["", given] {
        fleet.preview(flags, &[("clusters/app.yaml", elsewhere("").replace("10m", "5m"))]).exits(0);
    }
    for change in [("clusters/app.yaml", elsewhere("  namePrefix: new-\n")), ("clusters/vars.yaml", variables("us"))] {
        fleet.preview("", std::slice::from_ref(&change)).exits(4).says("give them with --repo");
        fleet.preview(given, &[change]).exits(1).says("data-eu");
    }
    fleet.preview(given, &[("clusters/source.yaml", source("next"))]).exits(4).says("changes spec.ref");
}

#[test]
#[ignore = "needs a control plane"]
fn a_checkout_is_followed_into_an_external_artifact() {
    let generators = json!(tenure::sandbox::crds(tenure::sandbox::System::Flux)[1]).to_string();
    let generators =
        generators.replace("source.toolkit", "source.extensions").replace("gitrepositories", "artifactgenerators");
    // Other tests' previews would take this artifact for theirs to explain.
    let plane = Plane::start(&[tenure::sandbox::System::Flux]);
    plane.install(vec![serde_json::from_str(&generators.replace("GitRepository", "ArtifactGenerator")).unwrap()]);
    let app = sync("app", "", "").replace("kind: GitRepository, name: fleet", "kind: ExternalArtifact, name: apps");
    let generator = |exclude: &str| {
        let copy = json!({"from": "%repo/apps/**", "to": "%artifact/", "exclude": [exclude]});
        let spec = json!({"sources": [{"alias": "repo", "kind": "GitRepository", "name": "fleet"}], "artifacts": [{"name": "apps", "copy": [copy]}]});
        object("source.extensions.fluxcd.io/v1 ArtifactGenerator", "@flux/all", json!({"spec": spec}))
            .to_string()
            .replace('%', "\\u0040")
    };
    let fleet = GitOps::on(&plane, "x-", URL);
    fleet.write(&[("clusters/keep.yaml", map("keep"))]);
    fleet.bootstrap("clusters");
    fleet.add_to_root(&[("clusters/app.yaml", app), ("apps/one.yaml", map("one")), ("apps/deep/two.yaml", map("two"))]);
    fleet.has_applied("app", &["one", "two"]);
    let preview = |files: &[(&str, String)]| {
        fleet.preview("-o csv", &[&[("clusters/generator.yaml", generator("*.md"))], files].concat())
    };

    fleet.preview("", &[]).exits(4).says("no ArtifactGenerator names");
    preview(&[]).exits(0).says(&fleet.fill("@flux,two,kept,ConfigMap"));
    preview(&[("apps/one.yaml", String::new())]).exits(1).says(&fleet.fill("@flux,one,deleted,ConfigMap"));
    preview(&[("clusters/generator.yaml", generator("deep/**"))])
        .exits(1)
        .says(&fleet.fill("@flux,two,deleted,ConfigMap"));
}

#[test]
#[ignore = "needs a control plane"]
fn nothing_outside_the_checkout_is_read() {
    let fleet = GitOps::new(&[("clusters/app.yaml", sync("app", "app", "")), ("app/one.yaml", map("one"))]);
    let outside = fleet.home.write("outside", "outside-text").display().to_string();
    let plugin =
        json!({"apiVersion": "builtin", "kind": "ConfigMapGenerator", "metadata": {"name": "a"}, "files": [&outside]});
    for (list, why) in [
        (json!({"configMapGenerator": [{"name": "a", "files": [format!("k={outside}")]}]}), "is outside the checkout"),
        (json!({"ConfigMapGenerator": [{"name": "a", "Envs": ["../../outside"]}]}), "is outside the checkout"),
        (json!({"generators": ["plugin.json"]}), "is outside the checkout"),
        (json!({"generators": [plugin.to_string()]}), "is outside the checkout"),
        (json!({"resources": ["inner"]}), "is outside the checkout"),
        (json!({"transformers": ["inner/.."]}), "must be a file"),
        (json!({"resources": ["https://127.0.0.1:1/base.yaml"]}), "--remote-bases"),
    ] {
        let inner = json!({"patches": [{"path": outside}]}).to_string();
        let files = [
            ("app/kustomization.yaml", list.to_string()),
            ("app/plugin.json", plugin.to_string()),
            ("app/inner/kustomization.yaml", inner),
        ];
        fleet.preview("", &files).exits(4).says(why).omits("outside-text");
    }
}

#[test]
#[ignore = "needs a control plane"]
fn a_release_is_reinstalled_only_if_its_chart_or_identity_really_changes() {
    let release = |name: &str| {
        let spec = json!({"releaseName": name, "chartRef": {"kind": "HelmRepository", "name": "db"}});
        object("helm.toolkit.fluxcd.io/v2 HelmRelease", "@flux/db", json!({"spec": spec})).to_string()
    };
    let chart = |url: &str| {
        object("source.toolkit.fluxcd.io/v1 HelmRepository", "@flux/db", json!({"spec": {"url": url}})).to_string()
    };
    let fleet = GitOps::new(&[
        ("clusters/app.yaml", sync("app", "app", "  postBuild: {substitute: {SITE: eu}}\n")),
        ("app/release.yaml", release("db-eu")),
        ("app/chart.yaml", chart("oci://127.0.0.1/charts/pgsql")),
    ]);
    fleet.preview("", &[("app/release.yaml", release("${NAME:=db}-${SITE}"))]).exits(0);
    fleet.preview("", &[("app/release.yaml", release("db-${UNSET}"))]).exits(4);
    fleet.preview("", &[("app/chart.yaml", chart("oci://127.0.0.1/mirror/pgsql"))]).exits(0);
    fleet
        .preview("", &[("app/chart.yaml", chart("oci://127.0.0.1/charts/fork"))])
        .exits(1)
        .says("its chart becomes fork");
}

#[test]
#[ignore = "needs a control plane"]
fn an_intended_deletion_is_listed_and_passes_and_a_new_error_fails() {
    let fleet = GitOps::new(&[
        ("clusters/app.yaml", sync("app", "app", "")),
        ("clusters/keep.yaml", map("keep")),
        ("app/one.yaml", map("one")),
    ]);
    fleet.preview("", &[("app/again.yaml", map("keep"))]).exits(1).says("inventory-overlap");

    let removal = [("clusters/app.yaml", String::new())];
    fleet.preview("--allow-delete configmap/@flux/one", &removal).exits(1);
    let comment = fleet.preview("--allow-delete kustomization/@flux/app -o markdown", &removal).exits(0).out;
    assert!(
        comment.starts_with("| FATE | KIND |") && comment.contains("intended: goes with") && !comment.contains("keep"),
        "{comment}"
    );
    fleet.write(&removal);
    fleet.git(&fleet.fill("commit -qam Retire --trailer Tenure-Allow-Delete:Kustomization/@flux/app"));
    fleet.run(PREVIEW).exits(0).says("intended: ");
}
