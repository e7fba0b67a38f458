//! No secret reaches a screen, an export or a record, and no foreign text steers a terminal or a spreadsheet.

use tenure::sandbox::stand_ins::key_of;

use crate::support::catalog::*;
use crate::support::fabric::*;
use crate::support::objects::*;
use crate::support::sweep::*;
use crate::support::*;

const SPELLED_OUT: &str = r"=evil()\u{1b}]0;x";

fn failing(place: &str) -> Value {
    let ready = json!({"type": "Ready", "status": "False", "reason": HOSTILE, "message": message(place)});
    json!({"status": {"conditions": [ready]}})
}

fn flux() -> Vec<Value> {
    let spec = json!({
        "path": HOSTILE,
        "postBuild": {"substitute": {"key": secret("substitute")}},
        "patches": [{"patch": secret("patch")}],
    });
    let inventory = ["shop_database__Secret", "shop_web_helm.toolkit.fluxcd.io_HelmRelease"];
    let renderers = json!([{"kustomize": {"patches": [{"patch": secret("post-renderer")}]}}]);
    let release = json!({"spec": {"values": {"key": secret("values")}, "postRenderers": renderers}});
    let login = json!({"data": {"token": encoded(&secret("data"))}, "stringData": {"key": secret("string-data")}});
    let binding = json!({
        "metadata": {"labels": {TENANT: "green"}},
        "roleRef": {"kind": "ClusterRole", "name": "admin"},
        "subjects": [{"kind": "Group", "name": HOSTILE}],
    });
    vec![
        merged(kustomization("shop/apps", spec, &inventory), failing("kustomization")),
        object(
            "source.toolkit.fluxcd.io/v1 GitRepository",
            "shop/repo",
            json!({"spec": {"url": url_with_secret("git")}}),
        ),
        object("helm.toolkit.fluxcd.io/v2 HelmRelease", "shop/web", merged(release, applied_by("shop/apps"))),
        object("v1 Secret", "shop/database", merged(login, applied_by("shop/apps"))),
        // RBAC's names are free text.
        object("rbac.authorization.k8s.io/v1 RoleBinding", &format!("shop/{HOSTILE}"), binding),
    ]
}

fn fleet() -> Vec<Value> {
    let held = object("v1 Secret", "foo/key", json!({"stringData": {"key": secret("raw")}}));
    let raw =
        json!({"deployer": "Generic", "raw": [encoded(&held.to_string())], "chartRaw": [encoded(&secret("chart"))]});
    let status = |place, phase| json!({"phase": phase, "reason": message(place), "description": message(place)});
    let release =
        json!({"repo": url_with_secret("chart-repo"), "chart": HOSTILE, "overrides": encoded(&secret("helm"))});
    let ended = merged(status("release", "failed"), json!({"notes": secret("notes")}));
    vec![
        clusternet("Description", "shop/generic", json!({"spec": raw, "status": status("description", "Failure")})),
        clusternet("HelmRelease", "shop/release", json!({"spec": release, "status": ended})),
        clusternet("Localization", "shop/local", json!({"spec": {"overrides": [{"value": secret("override")}]}})),
    ]
}

fn services() -> Vec<Value> {
    let parameters = |place| json!({"parameters": {"password": secret(place)}});
    let status = json!({"externalProperties": parameters("external"), "inProgressProperties": parameters("pending")});
    let instance = merged(instance("shop/db", &two_plans()[0]), failing("instance"));
    let binding =
        json!({"instanceRef": {"name": "db"}, "secretTransforms": [{"addKey": {"stringValue": secret("key")}}]});
    let mut all = stocked(merged(broker("shared", locked()), failing("broker")), &two_plans());
    all.extend([
        object("v1 Secret", "default/login", json!({"data": {"token": encoded(&secret("broker-token"))}})),
        broker("open", json!({"url": url_with_secret("broker-url")})),
        merged(instance, json!({"spec": parameters("instance-parameters"), "status": status})),
        service("ServiceBinding", "shop/db", merged(binding, parameters("binding-parameters"))),
    ]);
    all
}

fn garden() -> Vec<Value> {
    let failed = json!({"type": "Migrate", "state": "Failed", "description": message("shoot")});
    let stuck = json!({"status": {"seedName": "plain", "lastOperation": failed}});
    vec![
        seed("eu", native()),
        seed("plain", json!({"provider": {"region": HOSTILE}})),
        profile("aws"),
        merged(shoot("shop/stuck", "eu", "eu", native()), stuck),
        shoot("shop/free", "eu", "eu", json!({})),
    ]
}

fn planted() -> Vec<Value> {
    let annotations = json!({"note": HOSTILE, tenure::sources::LAST_APPLIED: secret("last-applied")});
    let metadata = json!({"metadata": {"labels": {"note": HOSTILE}, "annotations": annotations}});
    let namespaces = vec![namespace("shop", "blue"), namespace("crm", "green"), namespace("odd", HOSTILE)];
    let all = [namespaces, flux(), fleet(), services(), garden()].concat();
    all.into_iter().map(|object| aged(merged(object, metadata.clone()), 1)).collect()
}

/// The in-memory API takes labels that a real one would refuse, as a dump may hold them.
fn behind_proxy() -> (Lab, Proxy) {
    let lab = Lab::new([vec![tenure::areas::catalog::crd()], planted()].concat());
    let proxy = Proxy::before(lab.user.0.0.clone(), None);
    lab.home.write("kubeconfig", proxy.kubeconfig(json!({"token": secret("kubeconfig")})).to_string());
    (lab, proxy)
}

/// What a table needs to be told before it has rows.
fn terms(table: &str) -> &'static str {
    match table {
        "tenant" => "blue",
        "search" => "e",
        "objects" => "--kind namespaces",
        "inventory" => "--of shop/apps",
        _ => "",
    }
}

fn hostile_reason() -> String {
    format!("--reason {}", shlex::try_quote(&message("reason")).unwrap())
}

#[test]
fn in_no_export() {
    let (mut sweep, (lab, _proxy)) = (Sweep::default(), behind_proxy());
    let command = tenure::cli::command();
    let tables = command.find_subcommand("get").unwrap().get_subcommands().map(|it| it.get_name());
    for table in tables.filter(|it| *it != "help") {
        sweep.exports(&format!("get {table} {}", terms(table)), |line| lab.home.run(line));
    }
    for line in ["check", "doctor", "shoot targets free -n shop"] {
        sweep.exports(line, |line| lab.home.run(line));
    }
    sweep.exports("check", |line| lab.home.run_on(&planted(), line));
    sweep.is_clean(&[SPELLED_OUT, "'=evil()", "<redacted>@127.0.0.1", "generic", "former-tenant-access"]);
}

#[test]
fn in_no_whole_object() {
    let (mut sweep, registry) = (Sweep::default(), tenure::areas::registry(Default::default()));
    planted().iter().for_each(|object| sweep.text(&key_of(object).to_string(), &registry.redacted_yaml(object)));
    sweep.is_clean(&["values: <redacted>", "=evil()"]);
}

#[test]
fn on_no_screen() {
    let (mut sweep, lab) = (Sweep::default(), Lab::new(planted()));
    let mut console = lab.console(&lab.home, "overview");
    console.resize(200, 90);
    for table in tenure::areas::registry(Default::default()).tables() {
        let line = format!("{} {}", table.name, terms(table.name).replace("--of ", "of=").replace("--kind ", "kind="));
        sweep.text(&line, &console.command(line.trim()).hides("loading").press("ctrl-s").screen());
    }
    let rows = [
        ("namespaces", "shop"),
        ("kustomizations", "apps"),
        ("intermediates", "generic"),
        ("intermediates", "release"),
        ("instances", "db"),
        ("shoots", "stuck"),
    ];
    for (table, name) in rows {
        let mut console = lab.console(&lab.home, table);
        sweep.text(name, &console.resize(200, 90).hides("loading").filter(name).shows("[1/").screen());
        for (key, sign) in [("d", name), ("y", "apiVersion:"), ("ctrl-d", "Would be DELETED")] {
            sweep.text(&format!("{name}, {key}"), &console.press(key).shows(sign).screen());
            console.press("esc");
        }
    }
    sweep.state(&lab.home);
    sweep.is_clean(&[SPELLED_OUT, "raw: <redacted>", "parameters: <redacted>", "'=evil()"]);
}

#[test]
fn in_no_plan_record_operation_or_event() {
    let (mut sweep, (lab, proxy)) = (Sweep::default(), behind_proxy());
    let run = |line: &str| lab.home.run(&format!("{line} {}", hostile_reason()));
    lab.home.write("shared.json", visibility("shared", json!({"tenants": ["blue"]})).to_string());
    let handover = "kustomization handover apps -n shop --to renamed";
    let copying = "visibility apply -f shared.json --delivery Brokers --credentials Copy";
    for line in [
        "delete ns shop",
        "delete desc generic -n shop",
        "namespace move shop --to green --keep-sources",
        handover,
        copying,
    ] {
        sweep.plans(line, run);
    }

    let instance = instance("shop/db", &two_plans()[0]);
    lab.user.delete(&instance);
    let waived = "delete desc generic -n shop --break-glass intermediate-protected --confirm generic".to_owned();
    for (line, code) in [
        (format!("{copying} --yes"), 0),
        (waived, 0),
        ("shoot migrate stuck -n shop --to eu --yes".into(), 4),
        (format!("{handover} --confirm apps --wait 0"), 4),
    ] {
        sweep.output(&line, run(&line)).exits(code);
    }
    for write in proxy.applied().iter().filter(|it| it.is_event()) {
        sweep.text(&write.url, write.body["message"].as_str().unwrap());
    }
    for write in proxy.applied().iter().filter(|it| it.is_bookkeeping()) {
        sweep.text(&write.url, &tenure::text::sanitize_json(&write.body.to_string().replace("\\\"", "\"")));
    }
    for line in ["audit list", "ops list"] {
        sweep.exports(line, |line| lab.home.run(line));
    }
    sweep.state(&lab.home);
    sweep.is_clean(&["create Secret shop/", "audit head", r#""substitute":{"key":"<redacted>"}"#, "'=evil()"]);
}

#[test]
fn in_no_error_from_a_server() {
    let (mut sweep, (lab, proxy)) = (Sweep::default(), behind_proxy());
    let fails = |is_meant: fn(&Seen) -> bool| {
        let error = json!({"message": message("server-error")});
        proxy.on(move |seen| if is_meant(seen) { Fate::Reply(403, error.clone()) } else { Fate::Pass });
    };
    let restrict = "shoot restrict free -n shop --yes";
    fails(|seen| seen.url.contains("/shoots"));
    sweep.exports("check", |line| lab.home.run(line));
    sweep.text("console", &Console::open(&lab.home, "shoots").resize(200, 40).shows("forbidden").screen());
    sweep.output(restrict, lab.home.run(restrict)).exits(3);
    fails(|seen| seen.url.contains("dryRun"));
    sweep.plans("shoot restrict free -n shop", |line| lab.home.run(line));
    fails(|seen| seen.is_write);
    sweep.output(restrict, lab.home.run(restrict)).exits(4);
    sweep.state(&lab.home);
    sweep.is_clean(&[SPELLED_OUT, "<redacted>@127.0.0.1"]);
}

#[test]
fn in_nothing_about_an_apic() {
    let (mut sweep, fabric) = (Sweep::default(), Fabric::new());
    let run = |line: &str| fabric.run(&format!("{line} {}", hostile_reason()));
    let login = json!({"aci_config": {"apic_login": {"username": "admin", "password": secret("input")}}});
    fabric.home.write("c1.yaml", input("c1", 1, login).to_string());
    fabric.home.write("user.key", secret("private-key"));
    sweep.plans("apic provision -f c1.yaml", run);
    sweep.output("provision", run("apic provision -f c1.yaml --yes")).exits(0);
    fabric.make("uni/userext", "aaaUser", &[("name", "c1"), ("pwd", &secret("user")), ("descr", HOSTILE)]);
    fabric.make("uni", "fvTenant", &[("name", "c1"), ("descr", HOSTILE), ("accProvisionInput", &secret("stored"))]);

    sweep.exports("get apic", |line| fabric.run(line));
    sweep.exports("check", |line| fabric.run(line));
    sweep.plans("apic unprovision c1", run);
    sweep.output("unprovision", run("apic unprovision c1 --confirm c1")).exits(0);
    sweep.plans("apic restore", run);
    sweep.state(&fabric.home);
    sweep.is_clean(&["uni/userext/user-c1: pwd", "descr==evil()", r#""descr": "=evil()"#]);
    assert!(!sweep.has_seen(PASSWORD) && !sweep.has_seen(json!(PASSWORD).to_string().trim_matches('"')));
}
