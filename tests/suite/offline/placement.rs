//! Which seeds a shoot may go to, and in which order.

use super::migration::garden;
use crate::support::objects::*;
use crate::support::*;

fn targets(objects: &[Value], flags: &str) -> Vec<(String, bool, String)> {
    let objects: Vec<_> = objects.iter().map(|it| aged(it.clone(), 1)).collect();
    let rows = Home::new().run_on(&objects, &format!("shoot targets a -n p -o json {flags}")).exits(0).json();
    rows.as_array()
        .unwrap()
        .iter()
        .map(|it| (it["seed"].as_str().unwrap().into(), it["eligible"].as_bool().unwrap(), it["reasons"].to_string()))
        .collect()
}

#[test]
fn each_rejected_seed_says_who_would_reject_it_and_why() {
    let only_two = ["GardenletReady", "BackupBucketsReady"].map(|name| json!({"type": name, "status": "True"}));
    let sick = json!({"status": {"conditions": only_two}});
    let cases = [
        (json!({"spec": {"accessRestrictions": null}}), "refused: it does not offer eu-access-only"),
        (
            json!({"metadata": {"labels": {LEGACY: "true"}}, "spec": {"accessRestrictions": null}}),
            "by its legacy label only",
        ),
        (json!({"spec": {"taints": [{"key": "protected"}]}}), "does not tolerate taint protected"),
        (json!({"status": {"allocatable": {"shoots": "0"}}}), "it is full"),
        (json!({"metadata": {"labels": {"env": "dev"}}}), "cloud profile's seedSelector"),
        (json!({"spec": {"backup": null}}), "has no backup"),
        (json!({"spec": {"dns": {"internal": {"domain": "other"}}}}), "internal DNS domain"),
        (json!({"spec": {"networks": {"pods": "2001:db8::/32"}}}), "overlaps"),
        (json!({"status": {"gardener": {"version": "v1.141.0"}}}), "would stall: it runs Gardener v1.141.0"),
        (sick, "would stall: it is not healthy: SeedSystemComponentsHealthy"),
        (json!({"spec": {"settings": {"scheduling": {"visible": false}}}}), "would not pick it: it is not visible"),
    ];
    let prod = json!({"metadata": {"labels": {"env": "prod"}}});
    let mut objects = vec![
        seed("plain", json!({})),
        merged(profile("aws"), json!({"spec": {"seedSelector": {"matchLabels": {"env": "prod"}}}})),
    ];
    objects.push(shoot("p/a", "eu", "plain", merged(native(), json!({"networking": {"pods": "2001:db8:1::/48"}}))));
    objects.extend(
        cases
            .iter()
            .enumerate()
            .map(|(n, (fault, _))| merged(merged(seed(&format!("s{n}"), native()), prod.clone()), fault.clone())),
    );
    let ranked = targets(&objects, "");
    for (n, (_, words)) in cases.iter().enumerate() {
        assert!(
            ranked
                .iter()
                .any(|(seed, eligible, reasons)| *seed == format!("s{n}") && !eligible && reasons.contains(words)),
            "{words} in {ranked:?}"
        );
    }
}

#[test]
fn near_and_empty_seeds_rank_first_and_another_provider_is_offered_with_a_caution() {
    let elsewhere = |name, provider: Value| seed(name, merged(native(), json!({"provider": provider})));
    let objects = garden(vec![
        elsewhere("far", json!({"region": "ap-south-1"})),
        elsewhere("gcp", json!({"type": "gcp"})),
        elsewhere("idle", json!({})),
        shoot("p/a", "eu", "plain", json!({})),
        shoot("p/b", "eu", "eu", json!({})),
    ]);
    let ranked = targets(&objects, "--require eu-access-only");
    assert_eq!(
        ranked.iter().map(|it| (&*it.0, it.1)).collect::<Vec<_>>(),
        [("idle", true), ("eu", true), ("far", true), ("gcp", true), ("plain", false)]
    );
    assert!(ranked[3].2.contains("backup store"));

    let home = Home::new();
    home.write("new.json", shoot("p/new", "us", "", native()).to_string());
    home.run_on(&objects, "shoot targets -f new.json")
        .exits(0)
        .says("its provider is not the shoot's")
        .says("Region us does not offer");
}

fn managed(seed: &str, by: &str) -> Value {
    object(
        "seedmanagement.gardener.cloud/v1alpha1 ManagedSeed",
        &format!("garden/{seed}"),
        json!({"spec": {"shoot": {"name": by}}}),
    )
}

#[test]
fn no_shoot_is_placed_on_a_seed_that_it_backs_even_through_others_or_one_plan() {
    let host = |name: &str, on: &str| shoot(&format!("garden/{name}"), "eu", on, native());
    let seeds = ["near", "far"].map(|name| seed(name, native()));
    let common = [
        &seeds[..],
        &[namespace("garden", ""), seed("plain", json!({})), profile("aws"), managed("near", "a"), managed("far", "b")],
    ]
    .concat();
    let chain = Lab::new([common.clone(), vec![host("a", "plain"), host("b", "near")]].concat());
    chain.refuses("shoot migrate garden/a --to near", "it runs on this very shoot");
    chain.refuses("shoot migrate garden/a --to far", "through seed near");
    assert!(chain.run("shoot remediate").unwrap().contains("Migrate 0 shoots"));

    // Each could go onto the other's seed, but not both.
    let pair = Lab::new([common, vec![host("a", "plain"), host("b", "plain")]].concat());
    assert_eq!(pair.begin("shoot remediate", None).unwrap().record().job["hops"].as_array().unwrap().len(), 1);

    let unseen =
        [seed("plain", json!({})), seed("a", native()), profile("aws"), host("a", "plain")].map(|it| aged(it, 1));
    Home::new().run_on(&unseen, "shoot targets a -n garden").says("runs on this very shoot");
}

#[test]
fn a_new_shoot_is_held_to_the_strategy_and_its_exposure_class() {
    let (home, class) = (Home::new(), json!({"scheduling": {"seedSelector": {"matchLabels": {"net": "inner"}}}}));
    let inner = merged(seed("inner", json!({})), json!({"metadata": {"labels": {"net": "inner"}}}));
    let objects = garden(vec![inner, gardener("ExposureClass", "inner", class)]);
    let eligible = |region: &str, spec: Value| {
        home.write("new.json", shoot("p/new", region, "", spec).to_string());
        let rows = home.run_on(&objects, "shoot targets -f new.json -o json").json();
        rows.as_array().unwrap().iter().filter(|it| it["eligible"] == true).count()
    };
    assert_eq!(
        [eligible("eu", json!({})), eligible("us", json!({})), eligible("us", json!({"purpose": "testing"}))],
        [3, 0, 3]
    );
    assert_eq!(eligible("eu", json!({"exposureClassName": "inner"})), 1);
    assert_eq!(eligible("eu", json!({"provider": {"workers": [{"controlPlane": {}}]}})), 0);
    home.settings("[gardener]\nstrategy = 'MinimalDistance'");
    assert_eq!(eligible("us", json!({})), 3);
}
