//! `shoots/binding` exists only on Gardener's own API server, so these run against the stand-in.

use std::collections::HashMap;
use std::time::Duration;

use proptest::prelude::*;
use tenure::engine::{Run, RunOptions};
use tenure::sandbox::stand_ins::gardener as gardenlet;

use crate::support::objects::*;
use crate::support::*;

fn labelled(seed: Value) -> Value {
    merged(seed, json!({"metadata": {"labels": {LEGACY: "true"}}}))
}

pub(super) fn garden(more: Vec<Value>) -> Vec<Value> {
    [vec![namespace("p", ""), labelled(seed("eu", native())), seed("plain", json!({})), profile("aws")], more].concat()
}

fn tended(more: Vec<Value>) -> Lab {
    let lab = Lab::new(garden(more));
    RUNTIME.spawn(lab.user.0.clone().keep_running(vec![gardenlet::SHOOT], gardenlet::pass));
    lab
}

fn find(lab: &Lab, name: &str) -> Value {
    lab.user.find(&shoot(&format!("p/{name}"), "", "", json!({}))).unwrap()
}

#[test]
fn a_migration_goes_through_binding_and_is_followed_until_restore_has_succeeded() {
    let lab = Lab::new(garden(vec![shoot("p/a", "eu", "plain", native())]));
    assert_eq!(lab.user.patch(&find(&lab, "a"), json!({"spec": {"seedName": "eu"}})).0, 403);
    let at_once = |run| Lab::drive(run, Some(Duration::ZERO));
    assert!(at_once(lab.begin("shoot migrate p/a", None).unwrap()).unwrap_err().contains("accepted, and not started"));
    lab.refuses("shoot migrate p/a --to plain", "a migration is already running");

    let resume = || {
        at_once(
            Run::resume(&lab.engine(), lab.engine().journal.read().records.remove(0), RunOptions::default()).unwrap(),
        )
    };
    let mut seen = String::new();
    while let Err(progress) = resume() {
        seen += &progress;
        RUNTIME.block_on(gardenlet::pass(lab.user.0.clone())).unwrap();
    }
    assert!(seen.contains("50%: Migrate Succeeded") && seen.contains("90%: Restore Processing"), "{seen}");
    assert_eq!(
        find(&lab, "a")["status"],
        json!({"seedName": "eu", "lastOperation": {"type": "Restore", "state": "Succeeded", "progress": 100}})
    );
}

#[test]
fn a_legacy_shoot_is_not_migrated_to_a_seed_that_lacks_it_and_a_wrong_region_gets_no_migration() {
    let lab = tended(vec![shoot("p/a", "eu", "eu", legacy()), shoot("p/b", "us", "plain", native())]);
    lab.refuses(
        "shoot migrate p/a --to plain",
        "shoot-seed-restriction: Shoot p/a: needs eu-access-only; seed plain does not offer it",
    );
    let plan = lab.run("shoot remediate").unwrap();
    assert!(plan.contains("Migrate 0 shoots") && plan.contains("p/b: region us does not offer"), "{plan}");
}

#[test]
fn restricting_offers_to_migrate_first_and_knows_of_a_wrong_region_before_it_does() {
    let lab = tended(vec![shoot("p/a", "eu", "plain", json!({})), shoot("p/b", "us", "plain", json!({}))]);
    lab.refuses("shoot restrict p/a", "migrate the control plane first");
    lab.refuses("shoot restrict p/a", "With --migrate");
    lab.refuses("shoot restrict p/b --migrate", "region us does not comply");
    assert_eq!(find(&lab, "b")["spec"]["seedName"], "plain");
    assert!(lab.run("shoot restrict p/a --migrate --option nodes=true").unwrap().contains("API server is down"));
    let spec = find(&lab, "a")["spec"].clone();
    assert_eq!(
        (&spec["seedName"], &spec["accessRestrictions"]),
        (&json!("eu"), &json!([{"name": EU, "options": {"nodes": "true"}}]))
    );
}

#[test]
fn unrestricting_takes_break_glass_clears_both_forms_and_keeps_other_labels() {
    let both = merged(native(), json!({"seedSelector": {"matchLabels": {LEGACY: "true", "env": "prod"}}}));
    let mut objects = garden(vec![shoot("p/a", "eu", "eu", both)]);
    let is_its_seed = |it: &&mut Value| it["kind"] == "Seed" && it["metadata"]["name"] == "eu";
    objects.iter_mut().filter(is_its_seed).for_each(|seed| seed["metadata"]["labels"]["env"] = json!("prod"));
    let lab = Lab::new(objects);
    lab.refuses("shoot unrestrict p/a", "shoot-restriction-kept");
    Lab::drive(lab.begin("shoot unrestrict p/a", Some("shoot-restriction-kept")).unwrap(), None).unwrap();
    let spec = find(&lab, "a")["spec"].clone();
    assert_eq!(
        (&spec["accessRestrictions"], &spec["seedSelector"]),
        (&Value::Null, &json!({"matchLabels": {"env": "prod"}}))
    );
}

#[test]
fn converting_carries_options_over_and_minds_the_gardener_version() {
    let option = "support.gardener.cloud/eu-access-for-cluster-nodes";
    let on = |name, seed, minor: u32| {
        merged(
            shoot(name, "eu", seed, legacy()),
            json!({
                "metadata": {"annotations": {option: "false"}},
                "status": {"gardener": {"version": format!("v1.{minor}.0")}},
            }),
        )
    };
    let lab = Lab::new(garden(vec![
        on("p/synced", "eu", 110),
        on("p/frozen", "eu", 120),
        on("p/new", "eu", 140),
        on("p/wrong", "plain", 140),
        merged(
            on("p/both", "eu", 140),
            json!({"spec": {"accessRestrictions": [{"name": EU, "options": {option: "true"}}]}}),
        ),
    ]));
    assert!(lab.run("shoot convert --all").unwrap().contains("p/wrong: ✗ seed"));
    let selectors = ["synced", "frozen", "new"].map(|name| {
        assert_eq!(find(&lab, name)["spec"]["accessRestrictions"], json!([{"name": EU, "options": {option: "false"}}]));
        find(&lab, name)["spec"]["seedSelector"].clone()
    });
    assert_eq!(selectors, [legacy()["seedSelector"].clone(), Value::Null, json!({"matchLabels": {}})]);
    assert!(find(&lab, "wrong")["spec"]["accessRestrictions"].is_null());
    assert_eq!(find(&lab, "both")["spec"]["accessRestrictions"][0]["options"][option], "true");
    lab.refuses("shoot remediate -n typo", "has no shoots");
}

#[test]
fn remediation_halts_on_a_failure() {
    let lab = Lab::new(garden(["a", "b", "c"].map(|name| shoot(&format!("p/{name}"), "eu", "plain", native())).into()));
    let outcome = std::thread::scope(|scope| {
        let run = scope.spawn(|| lab.run("shoot remediate --batch 2"));
        eventually("the first batch is bound", || find(&lab, "b")["spec"]["seedName"] == "eu");
        lab.user.set_status(
            &find(&lab, "a"),
            json!({"lastOperation": {"type": "Migrate", "state": "Failed", "description": "no backup"}}),
        );
        run.join().unwrap()
    });
    assert!(outcome.unwrap_err().contains("Migrate of p/a failed: no backup"));
    assert_eq!(find(&lab, "c")["spec"]["seedName"], "plain");
}

#[test]
fn whatif_and_the_auditors_export() {
    let (home, objects) = (
        Home::new(),
        garden(vec![
            shoot("p/a", "eu", "eu", native()),
            shoot("p/b", "eu", "eu", json!({})),
            shoot("p/c", "eu", "plain", legacy()),
        ]),
    );
    home.run_on(&objects, "shoot whatif --seed eu --drops eu-access-only")
        .says("1 shoot would")
        .says("tenure seed drain eu --restriction eu-access-only");
    home.run_on(&objects, "shoot whatif --region eu").says("2 shoots would");
    home.run_on(&objects, "shoot whatif --seed ue").exits(2);
    let rows = home.run_on(&objects, "get compliance -o json").json();
    let tallies: Vec<_> = rows
        .as_array()
        .unwrap()
        .iter()
        .map(|it| format!("{} {} {}", it["name"].as_str().unwrap(), it["compliant"], it["not"]))
        .collect();
    assert_eq!(tallies, ["eu-access-only 1 1", "eu 1 0", "plain 0 1", "p 1 1"]);
    home.run_on(&objects, "get compliance -o csv").says("section,share,compliant,not,unknown");
}

#[test]
fn migration_and_remediation_are_finished_in_the_demo() {
    let home = Home::new();
    let mut console = Console::demo(&home, "compliance");
    console.resize(80, 24).shows("Compliance [8]").snapshot("compliance").resize(120, 40);
    console
        .press("6")
        .filter("ledger")
        .shows("[1/")
        .choose("shoot migrate")
        .press("enter")
        .shows("API server is down")
        .confirm("");
    console
        .shows("%: Migrate Processing")
        .shows("%: Restore Processing")
        .shows("✓ Done")
        .press("enter")
        .shows("✓ compliant");
    console.choose("shoot remediate").shows("garden-pay/ledger").press("esc esc");
    console
        .command("shoot remediate @demo-garden")
        .press("enter")
        .finish("")
        .press("enter ctrl-z")
        .shows("Shoots [1/9]");
}

#[test]
fn labels_that_gardener_does_not_read_cost_no_downtime_and_stop_no_batch() {
    let by_label = json!({"spec": {"regions": [{"name": "eu", "labels": {LEGACY: "true"}}]}});
    let other_terms = json!({"seedSelector": {"matchLabels": {LEGACY: "true", "env": "gone"}}});
    let lab = tended(vec![
        labelled(seed("old", json!({}))),
        merged(profile("dated"), by_label),
        shoot("p/region", "eu", "plain", json!({"cloudProfileName": "dated"})),
        shoot("p/seed", "eu", "old", json!({})),
        shoot("p/fine", "eu", "eu", legacy()),
        shoot("p/label", "eu", "old", legacy()),
        shoot("p/terms", "eu", "eu", other_terms),
        shoot("p/also", "eu", "eu", legacy()),
    ]);
    lab.refuses("shoot restrict p/region --migrate", "region eu lacks eu-access-only in its accessRestrictions");
    assert_eq!(find(&lab, "region")["spec"]["seedName"], "plain");
    lab.run("shoot restrict p/seed --migrate").unwrap();
    assert_eq!(find(&lab, "seed")["spec"]["seedName"], "eu");

    let plan = lab.run("shoot convert --all").unwrap();
    let said = ["p/label: seed old lacks", "p/terms: the rest of its seedSelector", "2 shoots reconcile at once"];
    assert!(said.iter().all(|it| plan.contains(it)), "{plan}");
    assert_eq!(
        ["fine", "label", "terms"].map(|it| find(&lab, it)["spec"]["accessRestrictions"].is_array()),
        [true, false, false]
    );
}

#[test]
fn a_drain_outlasts_a_restart_and_an_odd_shoot_and_keeps_others_off_its_seed() {
    let on = |name: &str, seed: &str, spec: Value| shoot(&format!("p/{name}"), "eu", seed, spec);
    let more = vec![
        seed("next", native()),
        on("a", "eu", native()),
        on("b", "eu", native()),
        on("c", "eu", native()),
        on("open", "eu", json!({})),
        on("wrong", "plain", native()),
    ];
    let lab = Lab::new(garden(more));
    lab.refuses("seed drain eu --restriction typo", "nothing in");
    let report = |name: &str, kind: &str, state: &str| {
        lab.user
            .set_status(&find(&lab, name), json!({"seedName": "next", "lastOperation": {"type": kind, "state": state}}))
    };
    let outcome = std::thread::scope(|scope| {
        let run = scope.spawn(|| lab.run("seed drain eu --restriction eu-access-only --batch 1"));
        eventually("the first is bound", || find(&lab, "a")["spec"]["seedName"] == "next");
        report("a", "Restore", "Aborted");
        lab.user.patch(&find(&lab, "b"), json!({"metadata": {"annotations": {"shoot.gardener.cloud/ignore": "true"}}}));
        lab.user.patch(&seed("next", json!({})), json!({"spec": {"provider": {"region": "far"}}}));
        lab.user.set_status(&seed("next", json!({})), json!({"observedGeneration": 2}));
        assert_eq!(lab.begin("shoot remediate p/wrong", None).unwrap().record().job["hops"][0]["to"], "next");
        std::thread::sleep(Duration::from_millis(300));
        report("a", "Restore", "Succeeded");
        eventually("the last is bound", || find(&lab, "c")["spec"]["seedName"] == "next");
        report("c", "Restore", "Succeeded");
        run.join().unwrap()
    });
    assert!(outcome.unwrap_err().contains("1 shoot stayed: p/b"));
    assert_eq!(find(&lab, "open")["spec"]["seedName"], "eu");
}

proptest! {
    #![proptest_config(seeded(25))]

    #[test]
    fn no_remediation_overfills_a_seed_or_picks_one_that_does_not_comply(
        seeds in prop::collection::vec((0..4usize, 0..7usize), 2..6),
        shoots in prop::collection::vec((0..4usize, 0..6usize), 1..20),
    ) {
        // The bits of a number are a set of two restrictions.
        let set = |bits: usize| {
            let names = (0..2).filter(|bit| bits >> bit & 1 == 1).map(|bit| json!({"name": format!("r{bit}")}));
            json!({"accessRestrictions": names.collect::<Value>()})
        };
        let mut objects = vec![
            namespace("p", ""),
            gardener("CloudProfile", "aws", json!({"spec": {"regions": [merged(json!({"name": "eu"}), set(3))]}})),
        ];
        objects.extend(seeds.iter().enumerate().map(|(n, (offers, room))| {
            merged(seed(&n.to_string(), set(*offers)), json!({"status": {"allocatable": {"shoots": room.to_string()}}}))
        }));
        objects.extend(
            shoots
                .iter()
                .enumerate()
                .map(|(n, (wants, on))| shoot(&format!("p/{n}"), "eu", &(on % seeds.len()).to_string(), set(*wants))),
        );
        let lab = Lab::new(objects);
        let job = lab.begin("shoot remediate", None).unwrap().record().job.clone();

        let mut usage: HashMap<usize, usize> =
            itertools::Itertools::counts(shoots.iter().map(|(_, on)| on % seeds.len()));
        let number = |text: &Value| text.as_str().unwrap().parse::<usize>().unwrap();
        for hop in job["hops"].as_array().unwrap() {
            let (wants, to) = (shoots[number(&hop["shoot"]["name"])].0, number(&hop["to"]));
            *usage.entry(to).or_default() += 1;
            prop_assert!(wants & !seeds[to].0 == 0 && usage[&to] <= seeds[to].1);
        }
        let misplaced = shoots.iter().filter(|(wants, on)| wants & !seeds[on % seeds.len()].0 != 0).count();
        prop_assert_eq!(job["hops"].as_array().unwrap().len() + job["unfixable"].as_array().unwrap().len(), misplaced);
    }
}

#[test]
fn a_first_stage_that_only_waits_still_needs_consent_for_the_later_ones() {
    let lab = Lab::new(garden(vec![shoot("p/a", "eu", "eu", json!({}))]));
    let run = lab.begin("shoot restrict p/a --to eu", None).unwrap();
    let waiting = run.judge().unwrap();
    assert!(tenure::engine::review(&run, &waiting).to_string().contains("- name: eu-access-only"));
    assert!(run.confirm(waiting, None).is_err_and(|it| it.to_string().contains("needs --yes")));
    assert_eq!(lab.home.outcomes(), ["not-confirmed"]);
}

#[test]
fn esc_stops_a_remediation_though_its_stage_ends_first() {
    let lab = Lab::new(garden(["a", "b"].map(|name| shoot(&format!("p/{name}"), "eu", "plain", native())).into()));
    let mut console = lab.console(&lab.home, "shoots");
    console.shows("Shoots [2]").command("shoot remediate --batch 1").press("enter").confirm("").shows("not started");
    // No frame is drawn meanwhile, so the console has yet to hear that the stage is over.
    lab.user.set_status(&find(&lab, "a"), json!({"seedName": "eu"}));
    eventually("the stage is over", || lab.home.outcomes().contains(&"done".into()));
    console.press("esc").shows("Stopped between stages");
    assert_eq!(find(&lab, "b")["spec"]["seedName"], "plain");
    lab.home.run("audit list --target p/a").says("done");
}

#[test]
fn a_migration_that_was_reversed_is_not_made_again_by_resuming_it() {
    let lab = Lab::new(garden(vec![shoot("p/a", "eu", "plain", json!({}))]));
    let at_once = |run| Lab::drive(run, Some(Duration::ZERO)).unwrap_err();
    at_once(lab.begin("shoot migrate p/a --to eu", None).unwrap());
    let id = lab.home.last_operation().id;
    let first = || lab.engine().journal.read().records.into_iter().find(|it| it.id == id).unwrap();
    let resume = || at_once(Run::resume(&lab.engine(), first(), RunOptions::default()).unwrap());
    assert!(resume().contains("not started"));
    lab.user.set_status(&find(&lab, "a"), json!({"seedName": "eu"}));
    RUNTIME.spawn(lab.user.0.clone().keep_running(vec![gardenlet::SHOOT], gardenlet::pass));
    lab.run("shoot migrate p/a --to plain").unwrap();
    assert!(resume().contains("has been reversed since"));
    Lab::drive(Run::undo(&lab.engine(), first(), RunOptions::default()).unwrap(), None).unwrap();
    assert_eq!(find(&lab, "a")["spec"]["seedName"], "plain");
}
