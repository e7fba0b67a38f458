//! What peer consoles got wrong, where the in-memory API is enough to show it.

use ratatui::style::{Color, Modifier};

use crate::support::objects::*;
use crate::support::*;

fn sandbox(home: &Home, objects: Vec<Value>, view: &'static str) -> (Console, User) {
    let lab = Lab::new(objects);
    (lab.console(home, view), lab.user)
}

fn namespaces(names: &[&str]) -> Vec<Value> {
    names.iter().map(|name| namespace(name, "blue")).collect()
}

#[test]
fn cursor_and_marks_follow_objects_and_not_positions() {
    let home = Home::new();
    let (mut console, user) = sandbox(&home, namespaces(&["m1", "m2", "m3"]), "namespaces");
    console.shows("Namespaces [4]").press("j space j space j");
    user.create(namespace("a0", ""));
    assert!(console.shows("Namespaces [5]").current().contains("m3"));

    user.delete(&namespace("m1", ""));
    user.create(namespace("m1", "green"));
    console.shows("green").shows(" 1 marked ").filter("m3").shows("1 marked, 1 hidden");
    console.press("ctrl-d").shows("Delete Namespace m2");
}

#[test]
fn a_key_meant_for_a_row_that_has_gone_does_not_reach_the_next() {
    let home = Home::new();
    let (mut console, user) = sandbox(&home, namespaces(&["m1", "m2"]), "namespaces");
    assert!(console.shows("Namespaces [3]").press("j").current().contains("m1"));
    user.delete(&namespace("m1", ""));
    console.shows("Namespaces [2]").press("ctrl-d").shows("is gone; check the selection").hides("Delete Namespace");
    console.press("ctrl-d").shows("Delete Namespace m2");
}

#[test]
fn a_members_row_leads_to_the_members_and_deletes_nothing() {
    let (home, lab) = (Home::new(), Lab::new(namespaces(&["m1"])));
    let mut console = lab.console(&home, "tenants");
    console.command("enforce install").press("enter").finish("").press("esc");
    console.command("tenant create blue --user kim --user lee").press("enter").finish("").press("esc");
    console.command("tenant blue").filter("kim member !lee").shows("[1/").press("ctrl-d").shows("is not an object");
    console.press("m").hides("delete").press("esc").choose("tenant members").shows("blue").press("esc");
    console.command("delete clusterrolebinding tenure:tenant:blue").press("enter").shows("User kim, User lee; use");
}

#[test]
fn a_target_recreated_behind_the_dialog_is_refused() {
    let home = Home::new();
    let (mut console, user) = sandbox(&home, namespaces(&["shop"]), "namespaces");
    console.shows("Namespaces [2]").press("j ctrl-d").shows("Type shop:");
    user.delete(&namespace("shop", ""));
    let second = user.create(namespace("shop", "blue"));
    console.confirm("shop").shows("has changed since it was shown");
    assert!(user.is_intact(&second));
    assert_eq!(home.outcomes(), ["refused"]);
}

#[test]
fn slips_held_keys_and_pastes_never_confirm() {
    let home = Home::new();
    let (mut console, user) = sandbox(&home, namespaces(&["shop"]), "namespaces");
    let shop = user.find(&namespace("shop", "")).unwrap();
    console.shows("Namespaces [2]").press("j");
    console.press("ctrl-d").shows("Confirm on lab as kim").press("enter").shows("Namespaces [2]");
    console
        .press("ctrl-d")
        .shows("Type shop:")
        .types("shop")
        .press("enter enter enter enter")
        .shows("tab to Confirm, then")
        .press("esc");
    console.press("ctrl-d").shows("Type shop:").paste("shop\t\n\n").shows("Type shop: shop").press("esc");
    console.press("ctrl-d").shows("Type shop:").queue("s h o p tab enter enter").shows("▌[ Confirm ]").press("esc");
    console.press("ctrl-d").confirm("shpo").shows("is not the target's name").press("esc");
    assert!(user.is_intact(&shop));
    assert!(home.audit().is_empty());

    console.press("ctrl-d").confirm("shop").shows("Done");
    assert_eq!(user.find(&shop), None);
}

#[test]
fn escape_and_bidirectional_characters_stay_text_everywhere() {
    let (home, evil) = (Home::new(), "\x1b[2J\u{9b}\u{202e}x");
    let objects = [
        merged(shoot("p/a", evil, evil, native()), json!({"metadata": {"annotations": {"note": evil}}})),
        seed(evil, json!({})),
        profile("aws"),
    ];
    let mut console = Console::on_objects(&home, &objects, "shoots");
    let mut seen = console.shows(r"\u{1b}[2J").press("ctrl-s").screen() + &console.press("y").shows("note:").screen();
    let export = std::fs::read_dir(home.path("state/tenure/exports")).unwrap().next().unwrap().unwrap();
    seen += &home.read(export.path());
    for line in ["check", "check -o json", "check -o yaml", "check -o csv", "get seeds -o json", "get shoots"] {
        let output = home.run_on(&objects, line);
        seen += &(output.out + &output.err);
    }
    let refusal = home.run(&format!("--demo delete ns kube-system --context demo-eu --reason '{evil}'")).exits(3);
    seen += &[refusal.out, refusal.err, home.run("audit list").out, home.read("state/tenure/audit.jsonl")].concat();
    assert!(seen.matches("[2J").count() > 10);
    assert!(!seen.contains(['\x1b', '\u{9b}', '\u{202e}']));
}

#[test]
fn yaml_shows_no_secret() {
    let annotations = json!({"kubectl.kubernetes.io/last-applied-configuration": "hunter2"});
    let secret = json!({"metadata": {"annotations": annotations}, "spec": {"raw": ["hunter2"]}});
    let home = Home::new();
    let mut console = Console::on_objects(&home, &[clusternet("Description", "c/d", secret)], "intermediates");
    assert!(!console.shows("Intermediates [1]").press("y").shows("raw: <redacted>").screen().contains("hunter2"));
}

#[test]
fn selection_and_danger_are_legible_without_colour() {
    let home = Home::new();
    home.settings("theme = 'none'");
    home.write("config/tenure/themes/none.toml", "");
    let mut console = Console::demo(&home, "shoots");
    assert!(console.shows("Shoots [9]").shows("✓ compliant").current().contains("✗ seed"));
    let cells = &console.terminal.backend().buffer().content;
    assert!(cells.iter().all(|cell| (cell.fg, cell.bg) == (Color::Reset, Color::Reset)));
    assert!(
        cells[4 * 120 + 5].modifier.contains(Modifier::REVERSED)
            && !cells[5 * 120 + 5].modifier.contains(Modifier::REVERSED)
    );
}

#[test]
fn a_context_can_have_its_own_theme_and_be_read_only() {
    let home = Home::new();
    home.settings("theme = 'dark'\n[contexts.demo-eu]\ntheme = 'light'\nreadonly = true");
    let mut console = Console::demo(&home, "intermediates");
    console.shows("Intermediates [30]").press("ctrl-d").shows("This source is read-only");
    assert_eq!(console.terminal.backend().buffer().content[0].bg, Color::Rgb(0xfb, 0xfa, 0xf7));
}

#[test]
fn tiny_terminals_and_shrinking_lists_never_panic_and_never_confirm() {
    let home = Home::new();
    let (mut console, user) = sandbox(&home, namespaces(&["a", "b", "shop"]), "namespaces");
    let sizes = [(0, 0), (1, 1), (2, 30), (200, 2), (9, 5), (20, 8), (49, 13), (141, 6), (80, 24)];
    let shop = user.find(&namespace("shop", "")).unwrap();
    for keys in ["G", "m", "esc ?", "esc /", "esc :", "esc 1", "3", "m enter", "esc"] {
        console.press(keys);
        sizes.iter().for_each(|(width, height)| drop(console.resize(*width, *height).screen()));
    }
    console.shows("Namespaces [4]").press("G ctrl-d").shows("Type shop:").types("shop").press("tab");
    for (width, height) in &sizes[..8] {
        console.resize(*width, *height).screen();
        console.press("enter");
    }
    console.resize(49, 13).shows("too small to confirm").press("esc").resize(80, 24);
    assert!(user.is_intact(&shop) && home.audit().is_empty());

    namespaces(&["shop", "b"]).iter().for_each(|it| drop(user.delete(it)));
    assert!(console.shows("Namespaces [2]").current().contains("default"));
}

#[test]
fn filters_sorting_and_commands_behave_as_in_k9s() {
    let home = Home::new();
    let mut console = Console::demo(&home, "shoots");
    console.shows("Shoots [9]");
    for (filter, matches) in [("PAY", 4), ("pay eu-west", 2), ("!pay", 5), ("^s", 3), ("led(", 0), ("-f ldgr", 1)] {
        console.filter(filter).shows(&format!("Shoots [{matches}/9]"));
    }
    assert!(console.press("esc N").current().contains("analytics"));
    assert!(console.press("N").current().contains("staging"));
    console.press("ctrl-z").shows("[3/9]");
    console
        .press(":")
        .types("kust")
        .press("tab enter")
        .shows("Kustomizations [")
        .command("ns /-l toolkit.fluxcd.io/tenant=blue")
        .shows("Namespaces [3/");
    console
        .press("T")
        .shows("Tenant blue")
        .press("esc J")
        .shows("Namespaces › Kustomizations")
        .until("the owner is selected", |it| it.contains("▌flux-system  tenants"));
    console.command("shoots garden-pay").shows("Shoots garden-pay [4]").press("0").shows("Shoots [9]");
}

#[test]
fn a_column_that_shows_a_fault_is_the_last_to_give_way() {
    let home = Home::new();
    let release = |phase| {
        let status = json!({"status": {"phase": phase}});
        clusternet("HelmRelease", "clusternet-5l82l/checkout-helm-of-the-fleet", status)
    };
    for (phase, is_kept) in [("deployed", false), ("failed", true)] {
        let mut console = Console::on_objects(&home, &[release(phase)], "intermediates");
        assert_eq!(console.resize(70, 24).shows("Intermediates [1]").screen().contains("PHASE"), is_kept, "{phase}");
    }
}

#[test]
fn the_console_verifies_the_audit_log() {
    let home = Home::new();
    home.run("--demo --context demo-eu namespace create trial --tenant blue --yes").exits(0);
    for file in ["audit.jsonl", "audit.head"] {
        home.write(&format!("state/tenure/{file}"), home.read(format!("cache/tenure/demo/{file}")));
    }
    let mut console = Console::demo(&home, "audit");
    console.command("audit verify").shows("intact, 2 records");
    home.write("state/tenure/audit.jsonl", home.read("state/tenure/audit.jsonl").replace("trial", "other"));
    console.command("audit verify").shows("the chain is broken: ");
}

#[test]
fn no_finding_hides_behind_healthy_cells_the_fold_or_a_mistyped_namespace() {
    let home = Home::new();
    let mut console = Console::demo(&home, "kustomizations");
    console.resize(80, 24).shows("Kustomizations [10]").shows("│✗flux-system  infrastructure");
    console.resize(80, 23).command("tenant blue").shows("more, 1 with a fault").press("G").hides("with a fault");
    console.command("findings garden-pya").shows("Only namespace garden-pya was looked at");
    console.press("0").shows("Findings [11]");
}
