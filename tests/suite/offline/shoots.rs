use proptest::prelude::*;

use crate::support::objects::*;
use crate::support::*;

fn garden(shoots: Vec<Value>) -> Vec<Value> {
    let labelled = merged(seed("labelled", json!({})), json!({"metadata": {"labels": {LEGACY: "true"}}}));
    [vec![seed("eu", native()), labelled, seed("plain", json!({})), profile("aws")], shoots].concat()
}

fn compliance(objects: &[Value]) -> Vec<String> {
    let rows = Home::new().run_on(objects, "get shoots -o json").json();
    rows.as_array().unwrap().iter().map(|row| row["compliance"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn either_form_is_judged_against_either_form() {
    let expression =
        json!({"seedSelector": {"matchExpressions": [{"key": LEGACY, "operator": "In", "values": ["true"]}]}});
    let cases = [
        (shoot("p/a", "eu", "eu", native()), "compliant"),
        (shoot("p/b", "eu", "labelled", native()), "compliant"),
        (shoot("p/c", "eu", "eu", legacy()), "compliant"),
        (shoot("p/d", "eu", "plain", legacy()), "seed"),
        (shoot("p/e", "us", "eu", native()), "region"),
        (shoot("p/f", "gone", "plain", native()), "seed+region"),
        (shoot("p/g", "us", "plain", json!({"seedSelector": {"matchLabels": {LEGACY: "false"}}})), "unrestricted"),
        (shoot("p/h", "eu", "", native()), "unscheduled"),
        (shoot("p/i", "eu", "plain", expression), "seed"),
        (shoot("p/j", "eu", "eu", json!({"accessRestrictions": [{"name": "EU-access-only"}]})), "seed+region"),
    ];
    assert_eq!(
        compliance(&garden(cases.iter().map(|(shoot, _)| shoot.clone()).collect())),
        cases.map(|(_, word)| word)
    );
}

#[test]
fn an_option_without_its_restriction_leaves_a_shoot_unrestricted() {
    let option = json!({"metadata": {"annotations": {"support.gardener.cloud/eu-access-for-cluster-nodes": "true"}}});
    assert_eq!(compliance(&garden(vec![merged(shoot("p/a", "us", "plain", json!({})), option)])), ["unrestricted"]);
}

#[test]
fn a_shoot_in_migration_is_judged_and_counted_on_both_seeds() {
    let objects = garden(vec![merged(shoot("p/a", "eu", "eu", native()), json!({"status": {"seedName": "plain"}}))]);
    let home = Home::new();
    home.run_on(&objects, "check").exits(1).says("seed plain does not offer it");
    let seeds = home.run_on(&objects, "get seeds -o json").json();
    let load = |at: usize| (seeds[at]["shoots"].as_u64().unwrap(), seeds[at]["misplaced"].as_u64().unwrap());
    assert_eq!([load(0), load(1), load(2)], [(1, 0), (0, 0), (1, 1)]);
    Console::on_objects(&home, &objects, "shoots").shows("Still on plain, moving to eu");
}

#[test]
fn a_restricted_shoot_whose_seed_or_profile_cannot_be_found_is_never_compliant() {
    let own_profile = merged(native(), json!({"cloudProfile": {"kind": "NamespacedCloudProfile", "name": "aws"}}));
    let objects = garden(vec![shoot("p/a", "eu", "nowhere", native()), shoot("p/b", "eu", "eu", own_profile)]);
    assert_eq!(compliance(&objects), ["unknown", "unknown"]);
    let gaps = Home::new().run_on(&objects, "check -o json").exits(4).json()["gaps"].clone();
    assert_eq!([&gaps[0]["kind"], &gaps[1]["kind"]], ["NamespacedCloudProfile", "Seed"]);
}

#[test]
fn a_kind_that_the_files_lack_is_no_gap_unless_an_object_needs_it() {
    Home::new().run_on(&[shoot("p/a", "us", "plain", json!({}))], "check").exits(0);
    Home::new().run_on(&[shoot("p/a", "us", "plain", native())], "check").exits(4).says("not an all clear");
}

#[test]
fn the_legacy_mapping_is_a_setting_and_stays_a_literal_in_cel() {
    let (home, label, name) = (Home::new(), "example.com/sovereign", "x'] || true || ['$HAD\"");
    home.settings(&format!("[gardener.legacy-labels]\n{} = {}", json!(label), json!(name)));
    let objects = garden(vec![shoot("p/a", "eu", "eu", json!({"seedSelector": {"matchLabels": {label: "true"}}}))]);
    home.run_on(&objects, "check").exits(1).says(&format!("needs {name}"));
}

proptest! {
    #![proptest_config(seeded(8))]

    #[test]
    fn check_reports_exactly_the_misplaced_shoots(
        choices in prop::collection::vec((0..3usize, 0..3usize, any::<bool>()), 60),
    ) {
        let (mut shoots, mut wrong_seed, mut wrong_region) = (Vec::new(), Vec::new(), Vec::new());
        for (n, (form, seed, in_eu)) in choices.into_iter().enumerate() {
            let key = format!("p/s{n:02}");
            shoots.push(shoot(
                &key,
                if in_eu { "eu" } else { "us" },
                ["plain", "eu", "labelled"][seed],
                [json!({}), native(), legacy()][form].clone(),
            ));
            wrong_seed.extend((form > 0 && seed == 0).then(|| key.clone()));
            wrong_region.extend((form > 0 && !in_eu).then_some(key));
        }
        let report = Home::new().run_on(&garden(shoots), "check -o json");
        prop_assert_eq!(report.findings("shoot-seed-restriction"), wrong_seed);
        prop_assert_eq!(report.findings("shoot-region-restriction"), wrong_region);
    }
}

#[test]
fn shoots_that_look_alike_are_judged_by_their_own_namespaces_profile() {
    let own = |key: &str, offers: Value| {
        let region = merged(json!({"name": "eu"}), offers);
        gardener("NamespacedCloudProfile", key, json!({"status": {"cloudProfileSpec": {"regions": [region]}}}))
    };
    let spec = merged(native(), json!({"cloudProfile": {"kind": "NamespacedCloudProfile", "name": "own"}}));
    let mut objects = vec![own("a/own", native()), own("b/own", json!({}))];
    objects.extend(["a/s", "b/s", "c/s"].map(|key| shoot(key, "eu", "eu", spec.clone())));
    assert_eq!(compliance(&garden(objects)), ["compliant", "region", "unknown"]);
}
