use tenure::sandbox::System;
use tenure::sources::{ContextSelection, Identity};

use crate::support::objects::*;
use crate::support::*;

fn with_context(mut kubeconfig: Value, name: &str, cluster: Value, user: Value) -> Value {
    let mut add = |list: &str, entry: Value| kubeconfig[list].as_array_mut().unwrap().push(entry);
    add("clusters", json!({"name": name, "cluster": cluster}));
    add("users", json!({"name": name, "user": user}));
    add("contexts", json!({"name": name, "context": {"cluster": name, "user": name}}));
    kubeconfig
}

fn contexts(names: &[&str]) -> ContextSelection {
    ContextSelection { contexts: names.iter().map(|name| name.to_string()).collect(), ..ContextSelection::default() }
}

#[test]
#[ignore = "needs a control plane"]
fn changes_appear_live_and_a_tenants_page_joins_two_clusters() {
    let (one, two) = (Plane::shared(), Plane::start(&[System::Gardener]));
    let home = Home::with_kubeconfig(&with_context(
        one.kubeconfig(),
        "two",
        two.kubeconfig()["clusters"][0]["cluster"].clone(),
        json!({"token": "admin-token"}),
    ));
    one.admin().create(namespace("joined-a", "joined"));
    let project = gardener("Project", "joined", json!({"spec": {"namespace": "garden-x"}}));
    two.admin().create_all([namespace("joined-b", "joined"), namespace("garden-x", ""), project]);

    let mut console = Console::with(&home, contexts(&["admin", "two"]), "tenants");
    console.filter("joined").shows("admin,two").press("enter").shows("joined-a").shows("joined-b").shows("Gardener");
    let made = two.admin().create(shoot("garden-x/fresh", "eu", "", json!({})));
    console.shows("fresh");
    two.admin().delete(&made);
    console.hides("fresh");

    let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "admin"});
    let grant = json!({"roleRef": role, "subjects": [{"kind": "ServiceAccount", "name": "a", "namespace": "other"}]});
    let stray = object("rbac.authorization.k8s.io/v1 RoleBinding", "garden-x/stray", grant);
    two.admin().create_all([namespace("other", "other"), stray]);
    assert_eq!(home.run("--context two check -o json").findings("former-tenant-access"), ["garden-x/stray"]);

    // Its being wrong for one cluster does not make a command right for the other.
    let hold = |finalizers: Value| merged(config_map("default/twin"), json!({"metadata": {"finalizers": finalizers}}));
    for (plane, held) in [(one, json!(["a.io/a"])), (&two, json!(["a.io/a", "a.io/b"]))] {
        plane.admin().delete(&plane.admin().create(hold(held)));
    }
    home.run("--context admin --context two release cm twin --dry-run").exits(2).says("--context: admin, two");
    home.run("--context admin --context oncall get seeds").says("admin, oncall are one server");
}

#[test]
#[ignore = "needs a control plane"]
fn the_console_stays_on_its_cluster_when_the_kubeconfig_changes() {
    let (plane, home) = (Plane::shared(), Plane::shared().home());
    let target = plane.admin().create(namespace("bound-once", ""));
    let mut console = Console::open(&home, "namespaces");
    console.shows("admin ✓ live");
    let switched = merged(plane.kubeconfig(), json!({"current-context": "viewer"})).to_string();
    home.write("kubeconfig", &switched);
    console
        .filter("bound-once")
        .shows("[1/")
        .press("ctrl-d")
        .shows("Confirm on admin as admin")
        .confirm("bound-once")
        .shows("Done");
    assert_eq!(plane.admin().find(&target), None);
    assert!(home.audit().iter().all(|record| record["source"] == "admin" && record["server"] == plane.url()));
    assert_eq!(home.read("kubeconfig"), switched);
}

#[test]
#[ignore = "needs a control plane"]
fn merged_files_that_share_a_cluster_name_are_reported_and_the_first_wins() {
    let mut home = Plane::shared().home();
    let other = home.write(
        "other",
        json!({"clusters": [{"name": "local", "cluster": {"server": "https://127.0.0.1:1"}}]}).to_string(),
    );
    home.kubeconfig = format!("{}:{}:{}", home.kubeconfig, home.path("absent").display(), other.display());
    home.run("get namespaces").exits(0).says("kube-system").says("cluster local is defined in both");
}

#[test]
#[ignore = "needs a control plane"]
fn a_hanging_cluster_delays_no_other_and_the_totals_say_so() {
    let (plane, proxy) = (Plane::shared(), Proxy::new(Plane::shared()));
    proxy.freeze();
    plane.admin().create(namespace("four-of-five", "findable"));
    let mut kubeconfig = with_context(plane.kubeconfig(), "hangs", json!({"server": proxy.url}), json!({}));
    kubeconfig = with_context(
        kubeconfig,
        "fourth",
        plane.kubeconfig()["clusters"][0]["cluster"].clone(),
        json!({"token": "admin-token"}),
    );
    let home = Home::with_kubeconfig(&kubeconfig);
    let mut console =
        Console::with(&home, contexts(&["hangs", "admin", "operator", "clusternet", "fourth"]), "namespaces");
    console
        .filter("findable")
        .shows("Namespaces [4/")
        .shows("Complete for 4 of 5 sources")
        .shows("hangs ✗ unreachable")
        .shows("incomplete]");
}

#[test]
#[ignore = "needs a control plane"]
fn forbidden_names_the_permission_and_is_never_empty_or_compliant() {
    let home = Plane::shared().home();
    let report = home.run("--context viewer check -o json").exits(4).says(r#"cannot list resource \"shoots\""#);
    assert!(
        report.json()["gaps"].as_array().unwrap().iter().any(|gap| gap["kind"] == "Shoot" && gap["source"] == "viewer")
    );
    home.run("--context viewer get shoots").exits(4).says("forbidden").omits("There is no shoot");
    let mut console = Console::with(&home, contexts(&["viewer"]), "overview");
    assert!(!console.shows("? unknown").hides("loading").screen().contains("✓"));
    console.press("6").shows("Shoots [0, incomplete]").shows("cannot list resource \"shoots\"");
}

#[test]
#[ignore = "needs a control plane"]
fn rights_in_one_namespace_are_enough_to_ask_about_it() {
    let (admin, home) = (Plane::shared().admin(), Plane::shared().home());
    let reading =
        |resources: Value| json!([{"apiGroups": ["core.gardener.cloud"], "resources": resources, "verbs": ["list"]}]);
    admin.grant("member-reads", "green-team", reading(json!(["seeds", "cloudprofiles"])));
    let binding = json!({
        "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "Group", "name": "green-team"}],
    });
    admin.create_all([
        namespace("member", ""),
        shoot("member/mine", "eu", "", json!({})),
        object("rbac.authorization.k8s.io/v1 RoleBinding", "member/own", binding),
    ]);
    eventually("the rights apply", || home.run("--context green get shoots -n member").code == 0);
    home.run("--context green get shoots -n member").says("mine");
    home.settings("[contexts.green]\nnamespaces = ['member']");
    home.run("--context green get shoots").exits(4).says("mine").says("may list only in member");
    // A seed's row counts the shoots of every namespace.
    home.run("--context green get seeds -n member").exits(4).says("-n does not narrow seeds");
}

#[test]
#[ignore = "needs a control plane"]
fn a_failing_credential_plugin_is_tried_once_and_other_clusters_go_on() {
    let (plane, scratch) = (Plane::shared(), Home::new());
    let script = format!("echo run >>{}; echo hunter2; echo hunter2 >&2; exit 1", scratch.path("runs").display());
    let exec =
        json!({"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "sh", "args": ["-c", script]}});
    let home = Home::with_kubeconfig(&with_context(
        plane.kubeconfig(),
        "sso",
        plane.kubeconfig()["clusters"][0]["cluster"].clone(),
        exec,
    ));
    let mut console = Console::with(&home, contexts(&["sso", "admin"]), "namespaces");
    console
        .shows("sso ✗ login needed")
        .shows("press L to log in")
        .filter("kube-system")
        .shows("[1/")
        .press("6")
        .hides("loading");
    plane.admin().create(namespace("after-the-failure", ""));
    assert!(!console.press("3").filter("after-the").shows("after-the-failure").screen().contains("hunter2"));
    assert_eq!(scratch.read("runs"), "run\n");
}

#[test]
#[ignore = "needs a control plane"]
fn an_expired_token_is_renewed_through_the_plugin() {
    let (proxy, scratch) = (Proxy::with_tls(Plane::shared()), Home::new());
    let runs = scratch.path("runs").display().to_string();
    let script = format!(r#"echo >>{runs}; echo "{{\"status\": {{\"token\": \"t$(wc -l <{runs} | tr -d ' ')\"}}}}""#);
    let home = Home::with_kubeconfig(&proxy.kubeconfig(json!({"exec": {"command": "sh", "args": ["-c", script]}})));
    let mut console = Console::open(&home, "namespaces");
    console.shows("proxied ✓ live");
    proxy.on(|seen| if seen.token == "t1" { Fate::Reply(401, json!({})) } else { Fate::Pass });
    eventually("the second token is used", || !proxy.requests(|seen| seen.token == "t2").is_empty());
    Plane::shared().admin().create(namespace("renewed", ""));
    console.filter("renewed").shows("[1/").shows("proxied ✓ live");
    assert_eq!(scratch.read("runs").len(), 2);
}

#[test]
#[ignore = "needs a control plane"]
fn impersonation_holds_in_every_context_and_the_server_names_the_identity() {
    let home = Plane::shared().home();
    let choice = ContextSelection {
        impersonate: Some(Identity::user("kim", &["operators"])),
        ..contexts(&["admin", "operator"])
    };
    let mut console = Console::with(&home, choice, "overview");
    console.until("both say kim", |screen| screen.matches(" as kim").count() >= 2);
    home.run("--as kim --as-group operators delete ns kube-public --confirm kube-public").exits(3);
    assert_eq!(home.audit()[0]["user"], "kim");
    home.run("--as kim get namespaces").exits(4).says("User \"kim\" cannot list");
}

#[test]
#[ignore = "needs a control plane"]
fn filtering_drilling_down_and_going_back_list_nothing_again() {
    let (admin, proxy) = (Plane::shared().admin(), Proxy::new(Plane::shared()));
    admin.create(namespace("churn", "churning"));
    let home = proxy.home();
    let mut console = Console::open(&home, "namespaces");
    console.filter("churn").shows("[1/");
    for n in 0..50 {
        admin.create(kustomization(&format!("churn/k{n}"), json!({}), &[]));
    }
    console
        .press("enter")
        .shows("Kustomizations churn [50]")
        .press("esc")
        .shows("Namespaces [1/")
        .press("enter")
        .shows("[50]");
    for plural in ["/namespaces?", "/kustomizations?"] {
        assert_eq!(proxy.requests(|seen| seen.url.contains(plural) && !seen.url.contains("watch=")).len(), 1);
    }
}
