//! Each exported role, held by someone who has no other.

use crate::support::catalog::*;
use crate::support::objects::*;
use crate::support::*;

#[test]
#[ignore = "needs a control plane"]
fn a_viewer_reads_an_operator_changes_and_only_an_admin_on_call_breaks_glass() {
    // A plane of its own, since other tests give these people other rights.
    let plane = Plane::start(&SYSTEMS);
    let (admin, home) = (plane.admin(), plane.home());
    plant_probe_material(&admin);
    home.run("--context operator enforce install --yes").exits(0);
    let [.., description, _] = plant_tree(&admin, "roles");
    home.run("--context viewer doctor").exits(4).says("ask for tenure:viewer");

    admin.apply_all(&home.run("enforce export --roles --break-glass-for oncall=sre").exits(0).out);
    admin.bind("viewers", "tenure:viewer", "viewers");
    admin.bind("green", "tenure:operator", "green-team");
    admin.bind("sre", "tenure:operator", "sre");
    eventually("the roles apply", || plane.user("oncall").can("create", "", "namespaces", ""));
    let [viewer, operator, on_call] = ["viewer", "green", "oncall"]
        .map(|context| (context, &home))
        .map(|(context, home)| move |line: &str| home.run(&format!("--context {context} {line}")));

    viewer("get search roles").exits(0).says("roles-child");
    viewer("doctor").exits(0).says("ask for tenure:operator").omits("tenure enforce install");
    viewer("tenant create shop --group shoppers --yes").exits(3).says("forbidden");
    viewer("delete subscription app -n roles --confirm app").exits(3).says("viewer may not delete");

    operator("doctor").exits(0).omits("ask for tenure:operator").says("--break-glass-for");
    admin.create_all(stocked(broker("shared", json!({})), &two_plans()));
    admin.create(shoot("probed/open", "eu", "eu", json!({})));
    home.write("admitted.json", visibility("shared", json!({"tenants": ["shop"]})).to_string());
    home.write("copied.json", broker("copied", json!({"catalogRestrictions": {"tenants": ["shop"]}})).to_string());
    let operations = [
        "tenant create shop --group shoppers --yes",
        "tenant create mall --group mall-team --yes",
        "namespace create till --tenant shop --yes",
        "tenant members shop --user kim --yes",
        "visibility apply -f admitted.json --yes --wait 15s",
        "visibility apply -f copied.json --yes --wait 15s",
        "shoot restrict open -n probed eu-access-only --yes",
        "namespace move till --to mall --confirm till",
        "delete subscription app -n roles --dry-run",
        "delete namespace till --dry-run",
        "tenant delete shop --confirm shop",
    ];
    let failures = operations.map(|line| (line, operator(line))).into_iter().filter(|(_, output)| output.code != 0);
    let failures: Vec<_> = failures.map(|(line, output)| format!("{line}\n{}", output.err)).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    home.run("enforce install --warn --dry-run").exits(0).says("ights over").omits("till/tenure:tenant:");
    assert!(!plane.user("green").can("delete", "admissionregistration.k8s.io", "validatingadmissionpolicies", ""));

    let glass = "delete description app-helm -n roles-child --break-glass intermediate-protected --confirm app-helm \
        --reason paged";
    operator(glass).exits(3).says("green may not impersonate");
    assert_eq!(admin.find(&description).map(|_| plane.user("green").delete(&description).0), Some(403));
    on_call("doctor").exits(0).omits("--break-glass-for");
    on_call(glass).exits(0);
    assert_eq!(admin.find(&description), None);
}
