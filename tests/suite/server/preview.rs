//! `kustomization preview` accounts for every Kustomization, and follows a checkout into all that it feeds.

use crate::support::gitops::*;
use crate::support::objects::*;
use crate::support::*;

const PREVIEW: &str = "kustomization preview --repo repo";
const FROM_VARS: &str = "  postBuild: {substituteFrom: [{kind: ConfigMap, name: vars}]}\n";

/// A schemaless CRD of a namespaced kind.
fn crd_of(group: &str, kind: &str) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    let spec = json!({"group": group, "names": {"kind": kind, "plural": plural}});
    let like = tenure::sandbox::crds(tenure::sandbox::System::Flux).remove(0);
    merged(like, json!({"metadata": {"name": format!("{plural}.{group}")}, "spec": spec}))
}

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
        let fleet = Self::stepped(&[("clusters/keep.yaml", map("keep"))]);
        fleet.add_to_root(files);
        fleet
    }
}

#[test]
#[ignore = "needs a control plane"]
fn what_steers_files_elsewhere_is_unknown_until_they_are_given() {
    let elsewhere = |extra: &str| {
        sync("app", "app", &format!("{FROM_VARS}{extra}"))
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
    // Other tests' previews would take this artifact for theirs to explain.
    let plane = Plane::start(&[tenure::sandbox::System::Flux]);
    let app = sync("app", "", "").replace("kind: GitRepository, name: fleet", "kind: ExternalArtifact, name: apps");
    let generator = |exclude: &str| {
        let copy = json!({"from": "%repo/apps/**", "to": "%artifact/", "exclude": [exclude]});
        let spec = json!({"sources": [{"alias": "repo", "kind": "GitRepository", "name": "fleet"}], "artifacts": [{"name": "apps", "copy": [copy]}]});
        object("source.extensions.fluxcd.io/v1beta1 ArtifactGenerator", "@flux/all", json!({"spec": spec}))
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

#[test]
#[ignore = "needs a control plane"]
fn a_run_with_the_old_variables_counts_unless_it_waits_for_the_new_ones() {
    for (order, code) in [("", 1), ("  dependsOn: [{name: vars}]\n", 0)] {
        let app = sync("app", "app", &format!("{FROM_VARS}{order}"));
        let fleet = GitOps::stepped(&[
            ("clusters/all.yaml", app + &sync("vars", "vars", "")),
            ("vars/vars.yaml", variables("us")),
            ("app/data.yaml", map("data-eu")),
        ]);
        let data = fleet.get("v1 ConfigMap", "@flux/data-eu").unwrap();
        fleet.write(&[("vars/vars.yaml", variables("eu")), ("app/data.yaml", map("data-${SITE}"))]);
        fleet.run(&format!("{PREVIEW} --source @flux/fleet")).exits(code);
        fleet.push();
        fleet.reconcile(if order.is_empty() { &["app", "vars"] } else { &["vars", "app"] });
        assert_eq!(fleet.admin.is_intact(&data), code == 0);
    }
}

#[test]
#[ignore = "needs a control plane"]
fn variables_are_followed_into_copies_and_keep_the_keys_of_others() {
    let fleet =
        GitOps::stepped(&[("clusters/vars.yaml", variables("eu")), ("app/data.yaml", map("data-${SITE}-${ZONE:=a}"))]);
    let copy = fleet.admin.create_all([
        namespace(&fleet.fill("@team"), ""),
        object("v1 ConfigMap", &fleet.fill("@team/vars"), json!({"data": {"SITE": "eu", "ZONE": "b"}})),
    ]);
    fleet.admin.patch(&config_map(&fleet.fill("@flux/vars")), json!({"data": {"ZONE": "b"}}));
    fleet.add_to_root(&[("clusters/app.yaml", sync("@team/app", "app", FROM_VARS))]);
    fleet.settle();
    let change = [("clusters/vars.yaml", variables("us"))];
    fleet.preview("", &change).exits(4).says("by a variable whose value is not known");

    let annotations = json!({"fluxcd.controlplane.io/copyFrom": fleet.fill("@flux/vars")});
    fleet.admin.patch(&copy[1], json!({"metadata": {"annotations": annotations}}));
    fleet.preview("", &[]).exits(0);
    fleet.preview("", &change).exits(1).says("data-eu-b").says("data-us-b");
}

#[test]
#[ignore = "needs a control plane"]
fn an_encrypted_variable_is_known_while_its_ciphertext_is_the_applied_one() {
    let secret = |site: &str, token: &str| {
        let [site, token] = [site, token].map(|it| format!("ENC[AES256_GCM,data:{it},type:str]"));
        object("v1 Secret", "@flux/vars", json!({"stringData": {"SITE": site, "TOKEN": token}})).to_string()
    };
    let fleet =
        GitOps::with_root(&[("clusters/vars.yaml", secret("one", "one")), ("app/data.yaml", map("data-${SITE}"))]);
    fleet.add_to_root(&[("clusters/app.yaml", sync("app", "app", &FROM_VARS.replace("ConfigMap", "Secret")))]);
    // As Flux would have decrypted it.
    fleet.admin.patch(&fleet.get("v1 Secret", "@flux/vars").unwrap(), json!({"stringData": {"SITE": "eu"}}));
    fleet.reconcile(&["app"]);

    fleet.preview("", &[]).exits(0);
    fleet.preview("", &[("clusters/vars.yaml", secret("one", "two"))]).exits(0);
    fleet.preview("", &[("app/data.yaml", map("other-${SITE}"))]).exits(1).says("data-eu");
    fleet.preview("", &[("clusters/vars.yaml", secret("two", "one"))]).exits(4).says("by a variable").omits("ENC[");
}

#[test]
#[ignore = "needs a control plane"]
fn a_secret_that_may_not_be_read_hides_no_other_deletion() {
    let plane = Plane::start(&[tenure::sandbox::System::Flux]);
    let fleet = GitOps::on(&plane, "x-", URL);
    let secret = object("v1 Secret", "@flux/key", json!({})).to_string();
    fleet.write(&[("clusters/maps.yaml", map("one") + &map("two")), ("clusters/key.yaml", secret)]);
    fleet.bootstrap("clusters");
    let groups = ["kustomize.toolkit.fluxcd.io", "source.toolkit.fluxcd.io", "helm.toolkit.fluxcd.io"];
    fleet.admin.grant("ci", "viewers", json!([{"apiGroups": groups, "resources": ["*"], "verbs": ["get", "list"]}]));
    fleet.admin.bind("ci-views", "view", "viewers");
    fleet.preview("--context viewer", &[]).exits(0);
    let removal = [("clusters/maps.yaml", map("one")), ("clusters/key.yaml", String::new())];
    let output = fleet.preview("--context viewer -o csv", &removal).exits(4);
    output.says("two,deleted").says("Secret x-flux/key may be deleted");
}

#[test]
#[ignore = "needs a control plane"]
fn a_changed_resource_set_is_rendered_or_unknown() {
    let plane = Plane::start(&[tenure::sandbox::System::Flux]);
    plane
        .install(["ResourceSet", "ResourceSetInputProvider"].map(|kind| crd_of("fluxcd.controlplane.io", kind)).into());
    let set = |teams: &[&str], name: &str| {
        let inputs: Value = teams.iter().map(|team| json!({"team": team})).collect();
        let spec = json!({"inputs": inputs, "inputsFrom": [{"name": "more"}], "resources": [namespace(name, "")]});
        (
            "clusters/set.yaml",
            object("fluxcd.controlplane.io/v1 ResourceSet", "@flux/teams", json!({"spec": spec})).to_string(),
        )
    };
    let provider = |spec: Value| {
        object("fluxcd.controlplane.io/v1 ResourceSetInputProvider", "x-flux/more", json!({"spec": spec}))
    };
    let fixed = |team: &str| provider(json!({"type": "Static", "defaultValues": {"team": team}}));
    const NAME: &str = "team-<< inputs.team >>";
    let fleet = GitOps::on(&plane, "x-", URL);
    fleet.write(&[set(&["blue", "green"], NAME), ("clusters/more.yaml", fixed("pay").to_string())]);
    fleet.bootstrap("clusters");
    // What Flux Operator makes of them.
    let made = fleet.admin.create_all(["team-blue", "team-green", "team-pay"].map(|name| namespace(name, "")));
    fleet.admin.create(config_map("team-green/data"));
    let live = fleet.get("fluxcd.controlplane.io/v1 ResourceSet", "@flux/teams").unwrap();
    fleet.admin.set_status(&live, json!({"inventory": tenure::sandbox::stand_ins::flux::inventory_of(&made)}));
    fleet.admin.set_status(&fixed("pay"), json!({"exportedInputs": [{"id": "1", "team": "pay"}]}));

    fleet.preview("", &[]).exits(0);
    fleet.preview("", &[set(&["blue", "green", "new"], NAME)]).exits(0).says("team-new");
    fleet.preview("", &[set(&["Blue", "green"], r#"<< printf "team-%s" inputs.team | lower | quote >>"#)]).exits(0);
    fleet.preview("", &[set(&["blue"], NAME)]).exits(1).says("goes with Namespace team-green").omits("team-pay");
    fleet.preview("", &[("clusters/more.yaml", fixed("cards").to_string())]).exits(1).says("team-pay");
    fleet.preview("", &[("clusters/more.yaml", provider(json!({"type": "GitHubBranch"})).to_string())]).exits(4);
    fleet.preview("", &[set(&["blue"], "<< inputs.team | sha256sum >>")]).exits(4).says("sha256sum");
}

#[test]
#[ignore = "needs a control plane"]
fn only_what_a_change_can_touch_is_built() {
    let fleet = GitOps::stepped(&[
        ("clusters/apps.yaml", ["a", "b", "c"].map(|name| sync(name, name, "")).concat()),
        ("a/kustomization.yaml", list(&["../base"])),
        ("base/kustomization.yaml", list(&["../deep/one.yaml"])),
        ("deep/one.yaml", map("one") + &map("spare")),
        ("b/two.yaml", map("two") + &map("three")),
        ("c/four.yaml", map("four")),
    ]);
    let preview = |path: &str, text: String| fleet.preview("", &[(path, text)]);
    fleet.preview("-o csv", &[]).exits(0).says(": 1 rendered").says("four,kept");
    preview("deep/one.yaml", map("one")).exits(1).says("spare").says(": 2 rendered");
    preview("b/kustomization.yaml", list(&["../c/four.yaml"])).exits(1).says("three").says(": 3 rendered");
    preview(".sourceignore", "deep/\nb/two.yaml".into()).says("a cannot be rendered");
    preview("clusters/apps.yaml", [sync("a", "a", ""), sync("b", "c", ""), sync("c", "c", "")].concat()).says("three");

    // A run that fails its health checks leaves its inventory, beside the revision before it.
    let failed = json!({"lastAttemptedRevision": "main@sha1:0123", "inventory": {"entries": [{"id": fleet.fill("@flux_late__ConfigMap")}]}});
    fleet.has_applied("c", &["late"]);
    fleet.admin.set_status(&fleet.kustomization("c").unwrap(), failed);
    fleet.preview("", &[]).exits(1).says("late");
}
