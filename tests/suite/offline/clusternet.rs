use tenure::sandbox::stand_ins::clusternet::children;

use crate::support::objects::*;
use crate::support::*;

const DAY: i64 = 24;

/// A Subscription 160 days old, and per cluster the ages in hours of its Base, Description and HelmRelease.
fn tree(ages: &[[i64; 3]]) -> Vec<Value> {
    let clusters: Vec<String> = (0..ages.len()).map(|n| format!("c{n}")).collect();
    let top = aged(subscription("fleet/internal", &clusters.iter().map(String::as_str).collect::<Vec<_>>()), 160 * DAY);
    let mut objects = vec![top.clone()];
    for (base, ages) in children(&top).into_iter().zip(ages) {
        objects.push(aged(base, ages[0]));
        for age in &ages[1..] {
            objects.push(aged(children(objects.last().unwrap()).remove(0), *age));
        }
    }
    objects.into_iter().chain(clusters.iter().map(|name| managed_cluster(name))).collect()
}

fn check(objects: &[Value]) -> Output {
    Home::new().run_on(objects, "check -o json")
}

#[test]
fn young_descriptions_under_old_bases_are_suspected_and_their_releases_folded_in() {
    let ages = [153, 153, 153, 131].map(|base| [base * DAY, 7 * DAY + 5, 7 * DAY + 5]);
    let report = check(&tree(&ages)).exits(1).says("suspected").says("Subscription fleet/internal").omits("proven");
    assert_eq!(
        report.findings("intermediate-recreated"),
        ["c0", "c1", "c2", "c3"].map(|it| format!("{it}/internal-helm"))
    );
    assert_eq!(report.json()["findings"].as_array().unwrap().len(), 4);
}

#[test]
fn a_young_release_under_an_old_description_is_a_finding_of_its_own_and_a_young_base_is_none() {
    let report = check(&tree(&[[100 * DAY, 100 * DAY, DAY], [DAY, DAY, DAY]]));
    assert_eq!(report.findings("intermediate-recreated"), ["c0/internal-helm-charts-web"]);
}

#[test]
fn a_late_chart_explains_a_young_description_and_an_edited_base_makes_it_a_warning() {
    let mut objects = tree(&[[100 * DAY, DAY, DAY]]);
    let chart = merged(
        clusternet("HelmChart", "charts/web", json!({})),
        json!({"metadata": {"creationTimestamp": objects[2]["metadata"]["creationTimestamp"]}}),
    );
    assert_eq!(check(&[&objects[..], &[chart]].concat()).exits(0).json()["findings"], json!([]));
    objects[1]["metadata"]["generation"] = 2.into();
    assert_eq!(check(&objects).exits(0).json()["findings"][0]["severity"], "warning");
}

#[test]
fn descriptions_without_their_bases_are_a_gap() {
    let objects: Vec<_> = tree(&[[DAY; 3]]).into_iter().filter(|it| it["kind"] != "Base").collect();
    assert_eq!(check(&objects).exits(4).json()["gaps"][0]["kind"], "Base");
}

#[test]
fn the_lowest_stuck_object_is_named_with_its_missing_cluster() {
    let mut objects: Vec<_> =
        tree(&[[DAY; 3], [DAY; 3]]).into_iter().filter(|it| *it != managed_cluster("c0")).collect();
    objects.remove(3);
    for object in &mut objects[..3] {
        object["metadata"]["finalizers"] = json!(["apps.clusternet.io/finalizer"]);
        object["metadata"]["deletionTimestamp"] = object["metadata"]["creationTimestamp"].clone();
    }
    assert_eq!(
        check(&objects).says("the ManagedCluster of c0 is missing").findings("intermediate-stuck"),
        ["c0/internal-helm"]
    );
}

#[test]
fn a_binding_to_a_gone_cluster_is_not_a_deleted_base() {
    let mut objects = tree(&[[DAY; 3]]);
    objects[0]["status"]["bindingClusters"] = json!(["c0/child", "clusternet-9jpn4/child2"]);
    let report = check(&objects).says("clusternet-9jpn4/child2, which no longer exists");
    assert_eq!(
        (report.findings("subscription-stale-binding").len(), report.findings("intermediate-missing").len()),
        (1, 0)
    );
}

#[test]
fn a_description_that_stays_missing_is_reported() {
    let mut objects = tree(&[[DAY; 3], [DAY; 3]]);
    objects.drain(2..4);
    assert_eq!(check(&objects).says("has no Helm Description").findings("intermediate-missing"), ["c0/internal"]);
}

#[test]
fn a_failed_release_shows_as_failed_and_no_finding_is_never_called_proof() {
    let mut objects = tree(&[[DAY; 3]]);
    objects[3]["status"]["phase"] = "failed".into();
    assert_eq!(check(&objects).exits(0).json()["findings"], json!([]));
    let rows = Home::new().run_on(&objects, "get intermediates -o json").json();
    assert_eq!((&rows[3]["phase"], &rows[3]["integrity"]), (&json!("failed"), &Value::Null));
    Home::new().run("explain intermediate-recreated").says("reinstalls a failed release in place");
}

#[test]
fn deleting_a_description_is_refused_once_with_its_subscriptions_name() {
    let plan = Home::new().run("--demo delete description internal-helm -n clusternet-5l82l --dry-run -o json");
    let verdicts = plan.exits(3).omits("UID").json()["verdicts"].clone();
    let refusals: Vec<_> = verdicts.as_array().unwrap().iter().filter(|it| it["ruling"] == "refused").collect();
    assert_eq!(refusals.len(), 1, "{verdicts}");
    assert!(refusals[0]["message"].as_str().unwrap().ends_with("change Subscription fleet/internal instead"));
}

#[test]
fn a_subscription_is_uninstalled_from_clusters_only() {
    let plan = Home::new().run("--demo delete subscription checkout -n fleet --dry-run -o json").exits(0).json();
    let lines = |heading: &str| {
        let mut sections = plan["impact"].as_array().unwrap().iter();
        sections.find(|it| it["heading"].as_str().unwrap().contains(heading)).unwrap()["lines"].clone()
    };
    let clusters = ["cluster clusternet-5l82l/edge-berlin", "cluster clusternet-9jpn4/edge-lyon"];
    assert_eq!(lines("uninstalled from 2 clusters"), json!(clusters));
    assert_eq!(lines("feeds themselves stay"), json!(["HelmChart fleet/checkout"]));
}

fn severities(objects: &[Value]) -> Vec<String> {
    let report = check(objects).json();
    report["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| format!("{} {}", it["severity"], it["rule"]).replace('"', ""))
        .collect()
}

#[test]
fn a_generation_that_clusternet_raises_itself_excuses_nothing_and_a_reinstall_on_purpose_does() {
    let mut objects = tree(&[[100 * DAY, 100 * DAY, DAY]]);
    objects[2]["metadata"]["generation"] = 2.into();
    assert_eq!(severities(&objects), ["error intermediate-recreated"]);
    let noted = |at: &Value| {
        let value =
            format!("{} {}", objects[2]["metadata"]["uid"], at["metadata"]["creationTimestamp"]).replace('"', "");
        let home =
            merged(namespace("c0", ""), json!({"metadata": {"annotations": {"tenure.dev/reinstalled-1": value}}}));
        severities(&[&objects[..], &[home]].concat())
    };
    assert_eq!((noted(&objects[3]).len(), noted(&objects[2]).len()), (0, 1));
}

#[test]
fn a_late_manifest_or_a_corrected_chart_is_no_error() {
    let mut objects = tree(&[[100 * DAY, DAY, DAY]]);
    let chart = merged(
        aged(clusternet("HelmChart", "charts/web", json!({})), 200 * DAY),
        json!({"metadata": {"generation": 3}}),
    );
    assert_eq!(severities(&[&objects[..], &[chart]].concat()), ["warning intermediate-recreated"]);

    objects[1]["spec"]["feeds"] = json!([chart_feed("web"), {"kind": "ConfigMap", "name": "late"}]);
    let labels = json!({"metadata": {"labels": {objects[1]["metadata"]["uid"].as_str().unwrap(): "Base"}}});
    let is_an_error = |hours: i64| {
        let mut manifest = aged(clusternet("Manifest", "clusternet-reserved/late", labels.clone()), hours);
        if hours == DAY {
            manifest["metadata"]["creationTimestamp"] = objects[2]["metadata"]["creationTimestamp"].clone();
        }
        severities(&[&objects[..], &[manifest]].concat()).contains(&"error intermediate-recreated".into())
    };
    assert_eq!([is_an_error(DAY), is_an_error(200 * DAY)], [false, true]);
}

#[test]
fn a_replaced_base_a_twin_and_a_lost_cluster_are_found() {
    let mut objects = tree(&[[DAY; 3]]);
    let installed = objects[0]["metadata"]["creationTimestamp"]
        .as_str()
        .unwrap()
        .replace('T', " ")
        .replace('Z', ".48 +0000 UTC m=+9.4");
    objects[3]["status"]["firstDeployed"] = installed.into();
    assert_eq!(check(&objects).exits(1).findings("intermediate-recreated"), ["c0/internal"]);

    let mut objects = tree(&[[DAY; 3]]);
    objects.push(merged(
        objects[1].clone(),
        json!({"metadata": {"name": "twin", "uid": "twin", "creationTimestamp": null}}),
    ));
    objects[4]["status"] = json!({"conditions": [{"type": "Ready", "status": "Unknown"}]});
    assert_eq!(severities(&objects), ["warning cluster-lost", "warning intermediate-duplicate"]);
}
