use crate::support::objects::*;
use crate::support::*;

const GLASS: &str = "--break-glass intermediate-protected --confirm app-helm";

#[track_caller]
fn assert_server_recorded(namespace: &str, user: &str, reason: &str) {
    let is_it = |it: &Value| {
        it["verb"] == "delete"
            && it["objectRef"]["namespace"] == namespace
            && it["impersonatedUser"]["extra"]["tenure.dev/reason"][0] == reason
    };
    eventually("the server's audit log has it", || Plane::enforced().audit_log().iter().any(is_it));
    let record = Plane::enforced().audit_log().into_iter().rfind(is_it).unwrap();
    assert_eq!((&record["user"]["username"], &record["responseStatus"]["code"]), (&json!(user), &json!(200)));
    assert!(
        record["impersonatedUser"]["groups"]
            .as_array()
            .unwrap()
            .contains(&json!("tenure:break-glass:intermediate-protected"))
    );
}

#[test]
#[ignore = "needs a control plane"]
fn it_waives_one_rule_for_one_plan_and_needs_a_reason() {
    let (admin, home) = (Plane::enforced().admin(), Plane::enforced().home());
    let [_, base, description, _] = plant_tree(&admin, "glass");
    let delete = |flags: &str| home.run(&format!("delete description app-helm -n glass-child {flags}"));
    delete(GLASS).exits(3).says("needs a reason");
    delete(&format!("{GLASS} --reason ' '")).exits(3);
    delete("--break-glass intermediate-protected --reason wedged --yes").exits(3);
    delete("--break-glass finalizer-kept --reason wedged --confirm app-helm").exits(3);
    assert!(admin.is_intact(&description));

    delete(&format!("{GLASS} --reason 'wedged\nsince 3 ä.m.'")).exits(0);
    assert_eq!(admin.find(&description), None);
    assert_server_recorded("glass-child", "admin", r"wedged\nsince 3 ä.m.");
    assert_eq!(home.audit().pop().unwrap()["breakGlass"], "intermediate-protected");
    assert_eq!(admin.delete(&base).0, 403);
    home.run("delete base app -n glass-child --confirm app").exits(3);
}

#[test]
#[ignore = "needs a control plane"]
fn a_non_admin_needs_the_exported_right_to_impersonate() {
    let (admin, home) = (Plane::enforced().admin(), Plane::enforced().home());
    let [.., description, _] = plant_tree(&admin, "rota");
    let groups = ["apps.clusternet.io", "clusters.clusternet.io"];
    admin.grant("rota", "sre", json!([{"apiGroups": groups, "resources": ["*"], "verbs": ["get", "list", "delete"]}]));
    let line = format!("--context oncall delete description app-helm -n rota-child {GLASS} --reason paged");
    home.run(&line).exits(3).says("oncall may not impersonate groups tenure:break-glass:intermediate-protected");
    assert!(admin.is_intact(&description));

    admin.apply_all(&home.run("enforce export --break-glass-for oncall=sre").exits(0).out);
    eventually("the right applies", || home.run(&format!("{line} --dry-run")).code == 0);
    home.run(&line).exits(0);
    assert_server_recorded("rota-child", "oncall", "paged");
    home.run("--context oncall --as admin get namespaces").exits(4).says("cannot impersonate");
}

#[test]
#[ignore = "needs a control plane"]
fn the_console_offers_it_on_a_refusal() {
    let (admin, home) = (Plane::enforced().admin(), Plane::enforced().home());
    let [.., description, _] = plant_tree(&admin, "typed");
    let mut console = Console::open(&home, "intermediates");
    console
        .filter("typed-child description")
        .shows("[1/")
        .press("ctrl-d")
        .shows("b breaks glass for intermediate-protected");
    console
        .press("b")
        .shows("BREAK GLASS")
        .shows("Helm release web/web")
        .press("tab tab")
        .types("app-helm")
        .press("tab enter")
        .shows("needs a reason");
    assert!(admin.is_intact(&description));
    console.press("tab").types("by keys").press("tab tab enter").shows("Done");
    assert_eq!(admin.find(&description), None);
    assert_server_recorded("typed-child", "admin", "by keys");
}

#[test]
#[ignore = "needs a control plane"]
fn nothing_is_sent_without_an_audit_record() {
    let (admin, home) = (Plane::enforced().admin(), Plane::enforced().home());
    let [.., description, _] = plant_tree(&admin, "unrecorded");
    std::fs::create_dir_all(home.path("state/tenure/audit.jsonl")).unwrap();
    home.run(&format!("delete description app-helm -n unrecorded-child {GLASS} --reason wedged"))
        .exits(3)
        .says("so nothing was sent");
    assert!(admin.is_intact(&description));
}
