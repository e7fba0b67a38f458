//! What release 0.1 stored must open in every later one. `tests/released/README.md` says what the fixtures hold.

use std::path::Path;

use super::moves::*;
use crate::support::catalog::*;
use crate::support::fabric::Fabric;
use crate::support::gitops::*;
use crate::support::objects::*;
use crate::support::*;

fn fixture(name: &str) -> String {
    std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released").join(name)).unwrap()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

/// The first lines of a released audit log, with the head that went with them.
fn restore_audit_log(home: &Home, name: &str, head: &Value) {
    let lines: String = fixture(name).split_inclusive('\n').take(head["seq"].as_u64().unwrap() as usize).collect();
    home.write("state/tenure/audit.jsonl", lines);
    home.write("state/tenure/audit.head", head.to_string());
    home.run("audit verify").exits(0).says(text(&head["hash"]));
}

/// A fleet as release 0.1 left it when it stopped in a stage. Only names, paths and UIDs are this run's.
fn stopped_in(operation: &str, stage: usize) -> GitOps {
    let (fleet, mut recording) = (two_parents(), fixture(&format!("{operation}.json")));
    let recorded: Value = serde_json::from_str(&recording).unwrap();
    recording = recording.replace(text(&recorded["prefix"]), &fleet.id);
    recording = recording.replace(text(&recorded["repo"]), &fleet.home.path("repo").display().to_string());
    for (path, uid) in recorded["uids"].as_object().unwrap() {
        let now = fleet.admin.get(&path.replace(text(&recorded["prefix"]), &fleet.id)).1;
        recording = recording.replace(text(uid), text(&now["metadata"]["uid"]));
    }
    let recording: Value = serde_json::from_str(&recording).unwrap();
    let stops = recording["stops"].as_array().unwrap();
    for (index, stop) in stops.iter().enumerate().take(stage + 1) {
        assert_eq!(stop["journal"]["stage"], index);
        fleet.git("push -q origin HEAD:main");
        fleet.settle();
        for patch in stop["patches"].as_array().unwrap() {
            assert_eq!(fleet.admin.send("PATCH", text(&patch["url"]), &patch["body"]).0, 200, "{patch}");
        }
        for commit in stop["commits"].as_array().unwrap() {
            fleet.home.write("commit.patch", format!("{}\n", text(commit)));
            fleet.git("am -q ../commit.patch");
        }
    }
    let (journal, head) = (&stops[stage]["journal"], &stops[stage]["head"]);
    let journal = merged(journal.clone(), json!({"server": plane().url()}));
    fleet.home.write(&format!("state/tenure/journal/{}.json", text(&journal["id"])), journal.to_string());
    restore_audit_log(&fleet.home, &format!("{operation}.audit.jsonl"), head);
    fleet
}

fn follow_up(operation: &str, stage: usize, line: &str) -> GitOps {
    let fleet = stopped_in(operation, stage);
    // Every test has the recording's id, and an Operation is named by it.
    let (old, new) = (fleet.home.last_operation().id, uuid::Uuid::new_v4().to_string());
    let file = |id: &str| format!("state/tenure/journal/{id}.json");
    fleet.home.write(&file(&new), fleet.home.read(file(&old)).replace(&*old, &new));
    std::fs::remove_file(fleet.home.path(&file(&old))).unwrap();

    let before = fleet.uids();
    // It starts while the last commit is still unpushed.
    let first = fleet.run(&format!("{line} --wait 0"));
    if first.code != 0 {
        first.exits(4).says("waiting");
        fleet.attended(|| fleet.run(&line.replace("undo", "resume"))).exits(0);
    }
    fleet.settle();
    assert_eq!((fleet.uids(), fleet.operations()), (before, vec![]));
    fleet.run("audit verify").exits(0);
    let targets = [fleet.get("v1 Namespace", "@shop"), fleet.kustomization("blue"), fleet.kustomization("green")];
    assert!(!json!(targets).to_string().contains("tenure.dev/operation"));
    fleet
}

fn move_in(stage: usize) {
    assert_shop_is(&follow_up("move", stage, "ops resume --confirm @shop"), "green", "blue");
    assert_shop_is(&follow_up("move", stage, "ops undo --confirm @shop"), "blue", "green");
}

fn handover_in(stage: usize) {
    let resumed = follow_up("handover", stage, "ops resume --confirm blue");
    assert_eq!((resumed.kustomization("blue"), resumed.applier("@search/index")), (None, json!("green")));
    let undone = follow_up("handover", stage, "ops undo --confirm blue");
    assert_eq!(undone.applier("@search/index"), "blue");
    assert_eq!(undone.kustomization("blue").unwrap()["spec"]["prune"], true);
}

macro_rules! resumes_and_undoes {
    ($operation:literal, $check:ident, $every:ident: $($name:ident $stage:literal)*) => {
        $(
            #[test]
            #[ignore = "needs a control plane"]
            fn $name() {
                $check($stage);
            }
        )*

        #[test]
        fn $every() {
            let recording: Value = serde_json::from_str(&fixture(concat!($operation, ".json"))).unwrap();
            assert_eq!(recording["stops"][0]["journal"]["stages"], [$($stage),*].len());
        }
    };
}

resumes_and_undoes! { "move", move_in, every_stage_of_the_move_has_a_test:
    move_stage_1 0 move_stage_2 1 move_stage_3 2 move_stage_4 3 move_stage_5 4 move_stage_6 5 move_stage_7 6
    move_stage_8 7 move_stage_9 8 move_stage_10 9 move_stage_11 10
}

resumes_and_undoes! { "handover", handover_in, every_stage_of_the_handover_has_a_test:
    handover_stage_1 0 handover_stage_2 1 handover_stage_3 2 handover_stage_4 3 handover_stage_5 4
    handover_stage_6 5 handover_stage_7 6
}

#[test]
#[ignore = "needs a control plane"]
fn an_annotation_without_its_journal_is_shown_and_never_run() {
    let (fleet, colleague) = (stopped_in("move", 1), plane().home());
    let (id, head) = (fleet.shared_operation(&colleague), fleet.git("rev-parse HEAD"));
    assert_eq!(id, fleet.home.last_operation().short_id());
    colleague.run(&fleet.fill(&format!("ops resume {id} --confirm @shop"))).exits(3).says("is not run");
    assert_eq!(fleet.git("rev-parse HEAD"), head);
}

#[test]
fn the_audit_log_opens_whole() {
    let (home, log) = (Home::new(), fixture("move.audit.jsonl"));
    restore_audit_log(&home, "move.audit.jsonl", &serde_json::from_str::<Value>(log.lines().last().unwrap()).unwrap());
    home.run("audit verify").exits(0).says(&format!("{} records", log.lines().count()));
    home.run("audit list").exits(0).says("done");
}

#[test]
fn the_settings_file_keeps_every_value() {
    let (home, file) = (Home::new(), fixture("config.toml"));
    home.settings(&file);
    let loaded = json!(tenure::areas::SettingsFile::load(&home.folders()).unwrap());
    assert!(tenure::sources::contains(&loaded, &toml::from_str::<Value>(&file).unwrap()), "{loaded}");
}

#[test]
fn an_apic_snapshot_restores_every_object() {
    let (fabric, snapshot) = (Fabric::new(), fixture("apic-snapshot.json"));
    // What clusters share outlives each of them, and is in no snapshot.
    fabric.provision("other", 2, json!({}));
    fabric.home.write("snapshot.json", &snapshot);
    fabric.run("apic restore snapshot.json --confirm kube").exits(0);
    let objects = serde_json::from_str::<Value>(&snapshot).unwrap()["objects"].as_array().unwrap().clone();
    assert!(objects.len() > 50 && objects.iter().all(|it| fabric.has(text(&it["dn"]))));
    fabric.run("apic unprovision kube --confirm kube").exits(0);
    assert!(!fabric.has("uni/tn-kube"));
}

#[test]
#[ignore = "needs a control plane"]
fn a_plan_visibility_is_enforced_as_it_was_stored_and_can_be_changed() {
    let (admin, home) = (Plane::enforced().admin(), Plane::enforced().home());
    let plans = offers(&["ledger"], &["plan-A", "plan-B"]);
    admin.create_all(["released-1", "released-2"].map(|name| namespace(name, "")));
    admin.create_all(stocked(broker("released", json!({})), &plans));
    let stored: Value = serde_json::from_str(&fixture("planvisibility.json")).unwrap();
    admin.create(stored.clone());
    home.run("controller --once");
    assert_eq!(admin.find(&stored).unwrap()["status"]["lookup"], stored["status"]["lookup"]);

    let admits = |plan: usize| admin.admits(&instance("released-1/new", &plans[plan]));
    eventually("only plan-A is admitted", || admits(0) && !admits(1));
    home.run("visibility grant released --plan ledger/plan-B -n released-1 --yes").exits(0);
    eventually("both are admitted", || admits(0) && admits(1));
}
