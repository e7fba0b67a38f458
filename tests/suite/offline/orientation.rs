//! Finding one's way: search, doctor and the demo's tour.

use crate::support::*;

fn has(rows: &Value, fields: Value) -> bool {
    let is_it = |row: &Value| fields.as_object().unwrap().iter().all(|(name, value)| row[name] == *value);
    rows.as_array().unwrap().iter().any(is_it)
}

#[test]
fn search_finds_each_kind_by_the_name_that_people_use() {
    let home = Home::new();
    let first = |table: &str, column: &str, kind: Option<&str>| {
        let rows = home.run(&format!("--demo get {table} -o json")).json();
        let row = rows.as_array().unwrap().iter().find(|row| kind.is_none_or(|kind| row["kind"] == kind)).unwrap();
        (row[column].as_str().unwrap().to_uppercase(), json!({"source": row["source"], "name": row["name"]}))
    };
    for (text, row) in [
        first("tenants", "name", None),
        first("namespaces", "name", None),
        first("shoots", "name", None),
        first("plans", "plan", None),
        first("apic", "object", Some("EPG")),
    ] {
        assert!(has(&home.run(&format!("--demo get search {text} -o json")).exits(0).json(), row), "{text}");
    }
    home.run("--demo get search no-such-thing").exits(0).says("Nothing has this text");
    home.run("--demo get search").exits(2);
}

#[test]
fn enter_on_a_search_result_leads_to_the_object() {
    let home = Home::new();
    let shoots = home.run("--demo get shoots -o json").json();
    let name = shoots.as_array().unwrap().last().unwrap()["name"].as_str().unwrap();
    let mut console = Console::demo(&home, "overview");
    console.command(&format!("search {name}")).shows(&format!("Search {name} [1]"));
    console.press("enter").shows("Shoots [9]");
    assert!(console.current().contains(name));
    console.command("search blue").shows("Search blue").hides("[loading]").hides("so far");
    console.press("enter").shows("Tenant blue");
}

#[test]
fn doctor_examines_clusters_and_an_apic_each_in_its_way() {
    let rows = Home::new().run("--demo doctor -o json").exits(0).json();
    assert!(has(&rows, json!({"source": "demo-eu", "check": "installed", "name": "flux", "state": "yes"})));
    assert!(has(&rows, json!({"source": "demo-eu", "check": "installed", "name": "gardener", "state": "no"})));
    assert!(has(&rows, json!({"source": "demo-apic", "check": "reachable", "state": "yes"})));
    assert!(!has(&rows, json!({"source": "demo-apic", "check": "enforced"})));
}

#[test]
fn an_unreachable_cluster_is_named_with_a_next_step() {
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let home = Home::with_kubeconfig(&json!({
        "current-context": "far",
        "clusters": [{"name": "far", "cluster": {"server": format!("http://{closed}")}}],
        "users": [{"name": "kim", "user": {}}],
        "contexts": [{"name": "far", "context": {"cluster": "far", "user": "kim"}}],
    }));
    let doctor = home.run("doctor").exits(4).says("check the network");
    assert_eq!(doctor.err.matches("could not see").count(), 1, "{}", doctor.err);
    home.run("namespace create shop --tenant blue --yes").exits(4).says("incomplete: far: ");
    home.run("get tenant nope").exits(4);
}

#[test]
fn the_demo_offers_a_tour() {
    let home = Home::new();
    let mut console = Console::demo(&home, "overview");
    console.shows("New here?").filter("New here").press("enter").shows("Tour [6]");
    for title in ["Tour › Overview", "Namespaces [", "Intermediates [", "Plans [", "Shoots [", "APIC ["] {
        console.shows("Enter opens the view").press("enter").shows(title).press("esc").shows("Tour [6]").press("j");
    }
    home.run_on(&[], "get overview").omits("New here?");
}

#[test]
fn the_demo_has_its_own_log_and_touches_none_of_the_users_state() {
    let home = Home::new();
    home.run("--demo --context demo-eu namespace create trial --tenant blue --yes").exits(0);
    home.run("--demo -v apic unprovision lab --confirm lab").exits(0);
    assert!(home.demo_audit().len() == 4 && !home.path("cache/tenure/demo/journal").exists());
    assert!(!home.path("state").exists());
}

#[test]
fn tables_say_what_they_mean() {
    let home = Home::new();
    home.run("--demo get tenant nope").exits(2).says("nope");
    home.run("--demo get compliance -o csv").says("%").omits("{");
    let rules = home.run("--demo get rules -o json").json();
    assert!(has(&rules, json!({"name": "intermediate-protected", "break_glass": "allowed"})));
    assert!(has(&rules, json!({"break_glass": null})) && has(&rules, json!({"break_glass": "never"})));
}

#[test]
fn an_epg_leads_to_its_cluster_and_to_its_tenant() {
    let home = Home::new();
    let mut console = Console::demo_with_apic(&home, "apic");
    console.shows("context demo-eu").filter("^epg$ ^cluster.lab$ istio").shows("[1/").press("J");
    console.until("the cluster is selected", |it| it.contains("APIC › APIC") && it.contains("│▌lab "));
    console.press("esc").choose("go to tenant").shows("Tenant platform");
}

#[test]
fn a_finding_leads_to_its_object() {
    let home = Home::new();
    let mut console = Console::demo(&home, "findings");
    console.shows("Findings [11]").filter("ledger").choose("go to").shows("Findings › Shoots [9]");
    assert!(console.current().contains("ledger"));
}

#[test]
fn a_jump_to_an_owner_that_is_gone_says_so() {
    let (home, shoot) = (Home::new(), objects::shoot("p/a", "eu", "gone", json!({})));
    let mut console = Console::on_objects(&home, &[shoot, objects::seed("other", json!({}))], "shoots");
    console.shows("Shoots [1").press("J").shows("Seed gone has no row here");
}
