use std::os::unix::fs::PermissionsExt;

use crate::support::objects::*;
use crate::support::*;

const RELEASE: &str = "helm.toolkit.fluxcd.io/v2 HelmRelease";
const REQUESTED_AT: &str = "reconcile.fluxcd.io/requestedAt";

fn condition(kind: &str, status: &str, reason: &str, message: &str) -> Value {
    json!({"type": kind, "status": status, "reason": reason, "message": message, "lastTransitionTime": "2020-01-01T00:00:00Z"})
}

/// A release of tenant blue's whose database does not start. Its helm-controller keeps no inventory.
fn plant_outage(admin: &User) -> Value {
    admin.create(namespace("shop", "blue"));
    admin.create(object(
        "source.toolkit.fluxcd.io/v1 OCIRepository",
        "shop/db",
        json!({"spec": {"url": "oci://charts.test/db"}}),
    ));
    let release = admin.create(object(
        RELEASE,
        "shop/db",
        json!({"spec": {"chartRef": {"kind": "OCIRepository", "name": "db"}}}),
    ));
    admin.set_status(
        &release,
        json!({"conditions": [condition("Ready", "False", "UpgradeFailed", "timed out waiting")]}),
    );
    let labels = json!({"helm.toolkit.fluxcd.io/name": "db", "helm.toolkit.fluxcd.io/namespace": "shop"});
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "db", "image": "db"}]}});
    for (name, ready) in [("admin-ui", 1), ("postgres", 0)] {
        let spec = json!({"selector": {"matchLabels": labels}, "template": template});
        let workload = object(
            "apps/v1 Deployment",
            &format!("shop/{name}"),
            json!({"metadata": {"labels": labels}, "spec": spec}),
        );
        let status = json!({"observedGeneration": 1, "replicas": 1, "updatedReplicas": 1, "readyReplicas": ready});
        admin.set_status(&admin.create(workload), status);
    }
    let pod = json!({"kind": "Pod", "namespace": "shop", "name": "postgres-5d8-x2k"});
    let event =
        json!({"involvedObject": pod, "type": "Warning", "reason": "BackOff", "message": "Back-off pulling image"});
    admin.create(object("v1 Event", "shop/pull", event));
    release
}

#[test]
#[ignore = "needs a control plane"]
fn one_key_leads_from_the_overview_to_the_failing_workload_and_a_reconcile_follows() {
    let plane = Plane::start(&[tenure::sandbox::System::Flux]);
    let (admin, home) = (plane.admin(), plane.home());
    let release = plant_outage(&admin);
    assert_eq!(home.run("get tenants -o json").json()[0]["findings"], 1);
    home.run("get inventory --of shop/db").exits(2).says("Kustomization shop/db does not exist");
    home.run("get search db").says("HelmRelease").says("OCIRepository");

    let mut console = Console::open(&home, "overview");
    assert!(console.resize(100, 24).shows("tenant blue").hides("so far").current().contains("shop/db"));
    let screen =
        console.press("enter").shows("0/1 ready").shows("timed out waiting").shows("Back-off pulling").screen();
    assert!(screen.find("postgres") < screen.find("admin-ui"), "{screen}");

    console.choose("reconcile").press("enter").confirm("").shows("has not run yet");
    let token = admin.find(&release).unwrap()["metadata"]["annotations"][REQUESTED_AT].clone();
    let ready = [condition("Ready", "True", "UpgradeSucceeded", "")];
    admin.set_status(&release, json!({"lastHandledReconcileAt": token, "observedGeneration": 1, "conditions": ready}));
    console.shows("Done: Reconcile HelmRelease shop/db").press("enter 1").hides("Failing");

    // Any kind, with the server's columns and a guarded delete.
    console
        .command("deploy shop")
        .shows("UP-TO-DATE")
        .shows("Objects deploy shop [2]")
        .press("y")
        .shows("kind: Deployment");
    console
        .press("/")
        .types("READYrep")
        .press("enter")
        .shows("match 1 of 1")
        .shows("readyReplicas")
        .press("esc ctrl-d");
    console.finish("admin-ui").press("enter").shows("Objects deploy shop [1]");
    console.command("depoly").shows("no view, command or kind");

    home.run("suspend helmrelease db -n shop --yes").exits(0);
    home.run("reconcile helmrelease db -n shop --yes").exits(3).says("resume it first");
    home.run("suspend deployment postgres -n shop --yes").exits(2).says("that is Flux's");
    assert_eq!(home.run("check -o json").findings("flux-suspended"), [""; 0]);
    home.run("resume helmrelease db -n shop --yes").exits(0);
    assert_eq!(admin.find(&release).unwrap()["spec"]["suspend"], false);
}

#[test]
fn what_is_down_is_a_warning_with_the_controllers_words_and_its_age() {
    let failing = |of: &str, key: &str, rest: Value, conditions: Value| {
        merged(object(of, key, rest), json!({"status": {"conditions": conditions}}))
    };
    let (ready, source) = (json!([condition("Ready", "True", "", "")]), "source.toolkit.fluxcd.io/v1 GitRepository");
    let needy = json!({"serviceAccountName": "gone", "dependsOn": [{"name": "absent"}], "sourceRef": {"kind": "GitRepository", "name": "git"}});
    let just_now =
        json!([{"manager": "flux", "time": jiff::Timestamp::now(), "fieldsV1": {"f:spec": {"f:suspend": {}}}}]);
    let objects = [
        object("v1 ServiceAccount", "a/default", json!({})),
        failing(source, "a/git", json!({}), json!([condition("Ready", "False", "GitOperationFailed", "no\nsuch ref")])),
        failing(RELEASE, "a/stalled", json!({}), json!([condition("Stalled", "True", "RetriesExceeded", "gave up")])),
        failing(RELEASE, "a/forgotten", json!({"spec": {"suspend": true}}), ready.clone()),
        failing(
            RELEASE,
            "a/paused",
            json!({"spec": {"suspend": true}, "metadata": {"managedFields": just_now}}),
            ready,
        ),
        kustomization("a/needy", needy, &[]),
        merged(
            shoot("a/broken", "eu", "", json!({})),
            json!({"status": {"lastOperation": {"type": "Create", "state": "Failed", "description": "no quota"}}}),
        ),
        failing(
            "servicecatalog.k8s.io/v1beta1 ServiceInstance",
            "a/lost",
            json!({}),
            json!([condition("Failed", "True", "ProvisionCallFailed", "500")]),
        ),
        failing(
            "servicecatalog.k8s.io/v1beta1 ServiceInstance",
            "a/busy",
            json!({}),
            json!([condition("Ready", "False", "Provisioning", "")]),
        ),
    ];
    let report = Home::new().run_on(&objects, "check -o json").exits(0).json();
    let age = regex::Regex::new(r"for \d+d").unwrap();
    let line = |it: &Value| {
        age.replace(&format!("{}: {}", it["name"].as_str().unwrap(), it["message"].as_str().unwrap()), "for AGE")
            .into_owned()
    };
    let expected = [
        "stalled: stalled, and not retried: RetriesExceeded for AGE: gave up",
        "git: GitOperationFailed for AGE: no such ref",
        "needy: needs ServiceAccount a/gone, Kustomization a/absent, which cannot be found",
        "forgotten: is suspended, and unchanged for AGE",
        "lost: ProvisionCallFailed for AGE: 500",
        "broken: Create is in state Failed: no quota",
    ];
    assert_eq!(report["findings"].as_array().unwrap().iter().map(line).collect::<Vec<_>>(), expected);
}

#[test]
fn keys_typed_ahead_are_kept_and_a_mistyped_term_is_an_error() {
    let home = Home::new();
    let mut console = Console::demo(&home, "overview");
    console.queue("5 enter").shows("Plans by tenant").press("esc").shows("Seen by");
    console.choose("show instances").shows("Instances broker=");
    console.command("findings severty=error").shows("Findings has no term severty");
    console.command("findings severity=warning").shows("Findings severity=warning [1]");
    console.press("8").filter("'does not offer' !region").shows("Findings [2/");
    console.command("search pay").shows("1 GitRepository, 1 Instance");
    console.press("9").resize(120, 30).shows("oncall@example.com").shows("REASON");
    console.press("4").resize(80, 24).shows("Intermediates [30]").shows("CLUSTER").shows("3 NS 4 Subs");
    console.command("shoot whatif --seed aws-eu1 @demo-garden").press("enter").shows("would fall out");
    assert!(console.press("m enter").shows("Shoots [9]").current().contains("aws-eu1"));
}

#[test]
fn one_huge_cell_pads_no_other_row() {
    let paths = (0..50)
        .map(|n| kustomization(&format!("a/k{n}"), json!({"path": "p".repeat(if n == 0 { 100_000 } else { 3 })}), &[]));
    let table = Home::new().run_on(&paths.collect::<Vec<_>>(), "get kustomizations").exits(0).out;
    assert_eq!(table.lines().filter(|line| line.len() > 200).count(), 1);
}

#[test]
#[ignore = "needs a control plane"]
fn the_console_changes_contexts_lends_its_terminal_and_survives_a_suspension() {
    let home = Plane::shared().home();
    let k9s = home.write("bin/k9s", "#!/bin/sh\necho \"k9s got $*\"; read _\n");
    std::fs::set_permissions(&k9s, std::fs::Permissions::from_mode(0o755)).unwrap();
    let terminal = Terminal::in_shell(&home, "--view namespaces");
    terminal.shows("admin ✓ live").command("ctx +operator").shows("operator ✓ live").shows("admin ✓ live");
    terminal.command("ctx absent").shows("no context named absent").shows("admin ✓ live");
    terminal.command("ctx operator").shows("Now on operator").hides("admin ✓ live");
    terminal.command("namespaces /^kube-public").shows("[1/").press("K");
    terminal
        .shows("k9s got --context=operator --namespace=kube-public --command=pods")
        .press("Enter")
        .shows("Namespaces [1/");

    terminal.signal("TSTP").shows("Stopped").press("f g Enter").shows("Namespaces [1/").press("9").shows("Audit [");
}
