use jiff::{SignedDuration, Timestamp};
use tenure::engine::audit::{AuditRecord, RecordCopy};

use crate::support::objects::*;
use crate::support::*;

const RECORDS: &str = "/apis/tenure.dev/v1alpha1/auditrecords";

fn glass(tree: &str) -> String {
    format!(
        "delete description app-helm -n {tree}-child --break-glass intermediate-protected --reason INC-{tree} --confirm app-helm"
    )
}

fn copy(author: &str, user: &str, sent: Timestamp) -> Value {
    let id = uuid::Uuid::new_v4().to_string();
    let record = json!({"time": sent, "id": id, "outcome": "done", "user": user, "target": "made up"});
    AuditRecord::manifest(&RecordCopy { author: author.into(), seq: 1, hash: id, record }, sent)
}

fn column(rows: &Value, name: &str) -> Vec<String> {
    rows.as_array().unwrap().iter().map(|row| row[name].as_str().unwrap_or_default().to_owned()).collect()
}

#[test]
#[ignore = "needs a control plane"]
fn everyones_break_glass_is_in_one_history_that_nobody_can_falsify() {
    let plane = Plane::for_a_team("");
    let (admin, one, other, auditor) =
        (plane.admin(), plane.home(), plane.home_of("operator"), plane.home_of("viewer"));
    for (home, tree) in [(&one, "one"), (&other, "other")] {
        plant_tree(&admin, tree);
        home.run(&glass(tree)).exits(0);
    }
    auditor.run("audit list").exits(4).says("forbidden");
    admin.apply_all(&one.run("enforce export --roles").exits(0).out);
    admin.bind("viewers", "tenure:viewer", "viewers");
    eventually("the role applies", || auditor.run("audit list").code == 0);
    for home in [&auditor, &one] {
        let rows = home.run("audit list --break-glass --since 31d -o json").exits(0).json();
        assert_eq!(column(&rows, "user"), ["operator", "admin"]);
        assert_eq!(column(&rows, "reason"), ["INC-other", "INC-one"]);
        assert_eq!(column(&rows, "outcome"), ["done", "done"]);
    }
    Console::open(&auditor, "audit").shows("Audit [2]").shows("operator");

    let stored = admin.get(RECORDS).1["items"][0].clone();
    let now = Timestamp::now();
    assert_eq!(admin.post(&copy("operator", "operator", now)).0, 403);
    assert_eq!(admin.post(&copy("admin", "admin", now - SignedDuration::from_hours(48))).0, 403);
    let unlabelled = merged(copy("admin", "admin", now), json!({"spec": {"record": {"breakGlass": "finalizer-kept"}}}));
    assert_eq!(admin.post(&unlabelled).0, 403);
    assert_eq!(admin.patch(&stored, json!({"spec": {"record": {"reason": "routine"}}})).0, 403);
    assert_eq!(admin.delete(&stored).0, 403);
    assert_eq!(admin.send("DELETE", RECORDS, &json!({})).0, 403);
    assert_eq!(admin.delete(&tenure::engine::audit::history_crd()).0, 403);
    assert_eq!(plane.user("blue").post(&copy("blue", "blue", now)).0, 403);
    one.run(&format!("delete auditrecord {0} --confirm {0}", stored["metadata"]["name"].as_str().unwrap())).exits(3);
    assert_eq!(admin.get(RECORDS).1["items"].as_array().unwrap().len(), 5);

    // What is said inside a record is only its author's word.
    assert_eq!(admin.post(&copy("admin", "operator", now)).0, 201);
    assert_eq!(column(&auditor.run("audit list --target 'made up' -o json").json(), "user"), ["admin as operator"]);

    other.run("audit verify").exits(0).says("its copies of 2 records agree");
    std::fs::remove_dir_all(other.path("state")).unwrap();
    other.run("audit verify --local").exits(0);
    other.run("audit verify").exits(1).says("records of this log that the log lacks");
    other.run("namespace create afresh --tenant nobody --yes");
    other.run("audit verify").exits(1);

    // Only the controller prunes, and only what is overdue.
    admin.apply_all(&one.run("enforce export --controller tenure:test").exits(0).out);
    let (controller, count) = (plane.home_of("controller"), || admin.get(RECORDS).1["items"].as_array().unwrap().len());
    let before = count();
    eventually("its role applies", || controller.run("controller --once").code == 0);
    one.settings("audit.retention = '1s'");
    std::thread::sleep(std::time::Duration::from_secs(2));
    one.run("controller --once").exits(0);
    assert_eq!(count(), before);
    controller.settings("audit.retention = '1s'");
    controller.run("controller --once").exits(0);
    assert_eq!(column(&auditor.run("audit list -o json").json(), "command"), ["tenure controller"]);
    one.run("audit verify").exits(0);
    one.settings("");
    one.run("audit verify").exits(1).says("forged, or removed from the cluster: 1, 2, 3");
}

#[test]
fn nothing_is_sent_before_the_cluster_has_the_intent_and_an_outcome_is_never_lost() {
    let maps = ["default/one", "default/other"].map(config_map);
    let (lab, proxy) = Lab::with_proxy([&[tenure::engine::audit::history_crd()], &maps[..]].concat());
    let refuse = |outcome: &'static str| {
        proxy.on(move |seen| match seen.body["spec"]["record"]["outcome"] == outcome {
            true => Fate::Reply(500, json!({"kind": "Status", "message": "etcd is full"})),
            false => Fate::Pass,
        })
    };
    refuse("intent");
    lab.home
        .run("delete configmap one --confirm one")
        .exits(3)
        .says("did not take the audit record")
        .says("nothing was sent");
    assert!(lab.user.find(&maps[0]).is_some());

    refuse("done");
    lab.home.run("delete configmap one --confirm one").exits(0).says("will be sent with your next change");
    lab.home.run("audit verify").exits(0).says("1 record will be sent");
    refuse("nothing");
    lab.home.run("delete configmap other --confirm other").exits(0);
    lab.home.run("audit verify").exits(0).says("its copies of 6 records agree").omits("will be sent");
}

#[test]
#[ignore = "needs a control plane"]
fn the_view_opens_on_the_newest_and_the_command_reads_all() {
    let plane = Plane::with_crds(vec![tenure::engine::audit::history_crd()]);
    let (admin, home, now) = (plane.admin(), plane.home(), Timestamp::now());
    admin.create_all(
        (0..2100).map(|minutes| copy("admin", &format!("user-{minutes}"), now - SignedDuration::from_mins(minutes))),
    );
    let mut console = Console::open(&home, "audit");
    console.shows("incomplete").shows("user-0").shows("looks further back");
    console.command("audit user=user-2099").shows("[1]");
    let rows = home.run("audit list -o json").exits(0).json();
    assert_eq!((rows.as_array().unwrap().len(), &rows[0]["user"]), (2100, &json!("admin as user-0")));
}
