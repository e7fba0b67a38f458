use itertools::Itertools;

use super::controller::Controller;
use crate::support::objects::*;
use crate::support::*;

const FINDING: &str = "shoot-seed-restriction shoot astray -n p";

#[test]
#[ignore = "needs a control plane"]
fn an_accepted_finding_stops_counting_for_everyone_until_its_date_or_a_change() {
    let plane = Plane::start(&[tenure::sandbox::System::Gardener]);
    let (admin, me, colleague) = (plane.admin(), plane.home(), plane.home_of("operator"));
    admin.create_all([namespace("p", ""), seed("plain", json!({})), seed("other", json!({})), profile("aws")]);
    let astray = admin.create(shoot("p/astray", "eu", "plain", native()));
    let accept = |flags: &str| me.run(&format!("finding accept {FINDING} {flags} --yes"));
    colleague.run("check").exits(1);
    accept("--until 30d").exits(2).says("needs a reason");
    accept("--until 2020-01-01 --reason OPS-412").exits(2).says("has passed");
    me.run("finding accept shoot-seed-restriction shoot absent --until 1d --reason OPS-412 --yes").exits(2);

    accept("--until 2099-03-31 --reason OPS-412").exits(0);
    let report = colleague.run("check -o json").exits(0).json();
    let accepted = &report["accepted"][0];
    assert_eq!(
        (&report["findings"], &accepted["name"], &accepted["acceptedBy"]),
        (&json!([]), &json!("astray"), &json!("admin"))
    );
    colleague.run("check").exits(0).says("accepted").says("astray");

    admin.patch(&astray, json!({"spec": {"seedName": "other"}}));
    colleague.run("check").exits(1);
    let mut console = Console::open(&colleague, "findings");
    console.shows("but it has changed since").press("a").shows("finding accept");
    console
        .types("30d")
        .press("tab")
        .types("by keys")
        .press("enter")
        .finish("")
        .press("enter")
        .hides("✗ error")
        .shows("accepted");
    me.run("check").exits(0);
    console.press("a enter").finish("");
    me.run("check").exits(1);

    accept("--until 3s --reason OPS-412").exits(0);
    eventually("its date passes", || colleague.run("check").code == 1);

    // In files it would be a claim.
    accept("--until 30d --reason OPS-412").exits(0);
    let dump = tool(&me, "kubectl get shoots,seeds,cloudprofiles,acceptedfindings -A -o json");
    me.run(&format!("check --from {}", me.write("dump.json", dump).display())).exits(1);

    me.run("get findings --since 24h").exits(4).says("no controller");
    me.run("enforce install --warn --yes").exits(0);
    admin.create(shoot("p/fresh", "eu", "plain", native()));
    let controller = Controller::start(&plane);
    controller.says("leading");
    eventually("both are first seen", || me.run("get findings --since 24h").code == 0);
    Console::open(&me, "overview").shows("since yesterday: Shoot p/fresh");
    me.run("get findings --since 2099-01-01").exits(0).omits("fresh");

    eventually("it sees all", || controller.get("/metrics").contains("\ntenure_gaps 0\n"));
    let metrics = controller.get("/metrics");
    let series = r#"{rule="shoot-seed-restriction",severity="error"} 1"#;
    let counted = metrics.lines().filter(|line| line.starts_with("tenure_") && !line.ends_with(" 0")).collect_vec();
    assert_eq!(counted, [format!("tenure_findings{series}"), format!("tenure_accepted_findings{series}")]);
}
