use tenure::sandbox::stand_ins::key_of;

use super::super::intermediates::denied;
use crate::support::controllers::clusternet::*;
use crate::support::controllers::*;
use crate::support::objects::*;
use crate::support::*;

const APPS: &str = "apps.clusternet.io/v1alpha1";
const TYPES: [&str; 7] = [
    "apps.clusternet.io/v1alpha1 Subscription",
    "apps.clusternet.io/v1alpha1 FeedInventory",
    "apps.clusternet.io/v1alpha1 Base",
    "apps.clusternet.io/v1alpha1 Description",
    "apps.clusternet.io/v1alpha1 HelmRelease",
    "v1 Secret",
    "v1 ConfigMap",
];

fn release(chart: &str) -> Value {
    object("v1 Secret", &format!("{chart}/sh.helm.release.v1.{chart}.v1"), json!({}))
}

fn generated(admin: &User, kind: &str, subscription: &Value) -> Vec<Value> {
    let all = RUNTIME.block_on(admin.0.list((APPS, kind))).unwrap().into_iter();
    all.filter(|it| it["metadata"]["labels"]["apps.clusternet.io/subs.uid"] == subscription["metadata"]["uid"])
        .collect()
}

/// Makes a Subscription to one chart and these other feeds, and waits until it is installed.
fn subscribe(admin: &User, name: &str, cluster: &str, chart: &str, others: &[Value]) -> Value {
    let feeds = [&[chart_feed(chart)], others].concat();
    let unbound = json!({"spec": {"feeds": feeds, "schedulingStrategy": "Replication"}, "status": null});
    let made = admin.create(merged(subscription(&format!("charts/{name}"), &[]), unbound));
    eventually("it is taken up", || admin.find(&made).unwrap()["metadata"]["finalizers"].is_array());
    admin.set_status(&made, json!({"bindingClusters": [format!("{cluster}/child")]}));
    eventually("it is installed", || {
        // Now and then, the real controller makes two Bases for one cluster.
        let are_all = |kind, phase: &str, least: usize| {
            let all = generated(admin, kind, &made);
            all.len() >= least && all.iter().all(|it| it["status"]["phase"] == phase)
        };
        are_all("HelmRelease", "deployed", 1)
            && are_all("Description", "Success", 1 + usize::from(others.iter().any(|it| it["kind"] != "HelmChart")))
            && admin.find(&release(chart)).is_some()
    });
    made
}

#[test]
#[ignore = "needs a control plane"]
fn a_subscription_takes_what_its_plan_lists_even_from_another_that_shares_it() {
    let Running { plane, .. } = &start();
    let admin = plane.admin();
    register(plane, "edge");
    let settings = [feed(&admin, config_map("default/settings"))];
    let first = subscribe(&admin, "first", "edge", "web", &settings);
    subscribe(&admin, "second", "edge", "web", &settings);
    subscribe(&admin, "other", "edge", "db", &[]);
    let base = key_of(&generated(&admin, "Base", &first)[0]).name;
    assert!(base.starts_with("first-") && base.len() == "first-".len() + 5, "{base}");

    plane.home().run("delete subscription charts/second --dry-run").says("which Subscription charts/first needs too");
    let lost = assert_deletes_as_planned(plane, &TYPES, "subscription charts/second");
    assert!(lost.contains("ConfigMap default/settings") && admin.find(&release("web")).is_none(), "{lost:?}");
    assert!(admin.find(&release("db")).is_some());
}

#[test]
#[ignore = "needs a control plane"]
fn nothing_is_uninstalled_from_a_cluster_that_is_out_of_reach() {
    let Running { plane, .. } = &start();
    let (admin, home) = (plane.admin(), plane.home());
    let [lost, silent] = ["lost", "silent"].map(|name| register(plane, name));
    subscribe(&admin, "lost", "lost", "web", &[]);
    subscribe(&admin, "silent", "silent", "db", &[]);

    // Its agent has gone, and Clusternet has not yet noticed.
    admin.patch(&silent, json!({"spec": {"syncMode": "Pull"}}));
    admin.set_status(&silent, json!({"appPusher": false}));
    let unknown = merged(lost["status"]["conditions"][0].clone(), json!({"status": "Unknown"}));
    admin.set_status(&lost, json!({"appPusher": false, "conditions": [unknown]}));

    home.run("delete subscription charts/lost --dry-run")
        .says("is not Ready, so Clusternet will likely leave this running");
    assert_deletes_as_planned(plane, &TYPES, "subscription charts/lost");
    home.run("delete subscription charts/silent --confirm silent --wait 3s").exits(4).says("HelmRelease silent/");
    assert!(CHARTS.iter().all(|chart| admin.find(&release(chart)).is_some()));
}

#[test]
#[ignore = "needs a control plane"]
fn under_enforcement_the_four_cascades_complete_and_the_controllers_mistake_is_refused() {
    let Running { plane, .. } = &start();
    let admin = plane.admin();
    let start = |name: &str| {
        register(plane, name);
        subscribe(&admin, name, name, "web", &[])
    };
    let are_gone = |kinds: &[&str], from: &Value| kinds.iter().all(|kind| generated(&admin, kind, from).is_empty());
    let all = ["Base", "Description", "HelmRelease"];

    let deleted = start("deleted");
    plane.home().run("enforce install --yes").exits(0);
    denied(
        plane.user("clusternet").delete(&generated(&admin, "Description", &deleted)[0]),
        "intermediate-still-wanted",
    );
    admin.delete(&deleted);
    eventually("a deleted Subscription takes all along", || are_gone(&all, &deleted) && admin.find(&deleted).is_none());
    let rescheduled = start("rescheduled");
    admin.set_status(&rescheduled, json!({"bindingClusters": []}));
    eventually("a cluster that left loses its Base", || are_gone(&all, &rescheduled));
    let unfed = start("unfed");
    admin.patch(&unfed, json!({"spec": {"feeds": []}}));
    admin.set_status(&unfed, json!({"specHash": 2}));
    eventually("a removed feed loses its Description", || {
        // Of two Bases for one cluster, only one follows the edit.
        let still_fed =
            generated(&admin, "Base", &unfed).iter().filter(|it| it["spec"]["feeds"][0].is_object()).count();
        let counts = all.map(|kind| generated(&admin, kind, &unfed).len());
        counts[0] > still_fed && counts[1..] == [still_fed; 2]
    });
    let evicted = start("evicted");
    denied(admin.delete(&namespace("evicted", "")), "intermediate-protected");
    // The scheduler unbinds a cluster that is deregistered.
    admin.delete(&managed_cluster("evicted"));
    admin.set_status(&evicted, json!({"bindingClusters": []}));
    eventually("its namespace may go", || are_gone(&all, &evicted) && admin.delete(&namespace("evicted", "")).0 == 200);
    eventually("its namespace is gone", || admin.find(&namespace("evicted", "")).is_none());
    assert!([rescheduled, unfed, evicted].iter().all(|it| admin.is_intact(it)));
}

#[test]
#[ignore = "needs a control plane"]
fn a_deleted_release_comes_back_and_a_deleted_description_does_not() {
    let Running { plane, .. } = &start();
    let admin = plane.admin();
    register(plane, "edge");
    let (web, db) = (subscribe(&admin, "web", "edge", "web", &[]), subscribe(&admin, "db", "edge", "db", &[]));
    admin.delete(&generated(&admin, "Description", &web)[0]);
    eventually("it is uninstalled", || {
        generated(&admin, "Description", &web).is_empty() && admin.find(&release("web")).is_none()
    });

    let installed = admin.find(&release("db")).unwrap();
    admin.delete(&generated(&admin, "HelmRelease", &db)[0]);
    eventually("it is installed anew", || admin.find(&installed).is_some() && !admin.is_intact(&installed));
    assert_eq!(generated(&admin, "Description", &web), [Value::Null; 0]);
}

#[test]
#[ignore = "needs a control plane"]
fn one_of_two_charts_goes_only_once_the_subscription_has_dropped_it() {
    let Running { plane, .. } = &start();
    let admin = plane.admin();
    register(plane, "edge");
    let both = subscribe(&admin, "both", "edge", "web", &[chart_feed("db")]);
    plane.home().run("enforce install --yes").exits(0);
    let description = generated(&admin, "Description", &both).remove(0);
    let shrunk = json!({"spec": {"charts": [description["spec"]["charts"][0]]}});
    denied(plane.user("clusternet").patch(&description, shrunk), "intermediate-still-wanted");

    admin.patch(&both, json!({"spec": {"feeds": [chart_feed("web")]}}));
    admin.set_status(&both, json!({"specHash": 2}));
    eventually("it is uninstalled", || admin.find(&release("db")).is_none());
    assert!(admin.find(&release("web")).is_some());
}

#[test]
#[ignore = "needs a control plane"]
fn breaking_glass_on_any_level_reinstalls_and_leaves_no_finding() {
    let Running { plane, .. } = &start();
    let (admin, home) = (plane.admin(), plane.home());
    register(plane, "edge");
    let web = subscribe(&admin, "web", "edge", "web", &[]);
    home.run("enforce install --yes").exits(0);
    let mut console = Console::open(&home, "findings");
    console.shows("admin ✓ live").hides("so far");
    for kind in ["HelmRelease", "Description", "Base"] {
        let installed = admin.find(&release("web")).unwrap();
        let names = generated(&admin, kind, &web).iter().map(|it| key_of(it).name.to_string()).collect::<Vec<_>>();
        let name = if let [only] = &names[..] { only.clone() } else { format!("{}-objects", names.len()) };
        let waiver = format!("--break-glass intermediate-protected --reason corrupt --confirm {name}");
        home.run(&format!("delete {kind}.apps.clusternet.io {} -n edge {waiver}", names.join(" "))).exits(0);
        eventually("it is installed anew", || {
            let releases = generated(&admin, "HelmRelease", &web);
            releases
                .iter()
                .all(|it| it["status"]["phase"] == "deployed" && it["metadata"]["deletionTimestamp"].is_null())
                && !releases.is_empty()
                && admin.find(&installed).is_some()
                && !admin.is_intact(&installed)
        });
    }
    console.hides("intermediate-recreated");
    home.run("check").exits(0);
}
