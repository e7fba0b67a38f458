use tenure::engine::approval::{ApprovalLedger, ApprovalMode};

use super::controller::Controller;
use crate::support::objects::*;
use crate::support::*;

const RULE: &str = "intermediate-protected";

fn glass(tree: &str) -> String {
    format!("delete description app-helm -n {tree}-child --break-glass {RULE} --reason INC-7 --confirm app-helm")
}

#[track_caller]
fn ask(home: &Home, line: &str) -> String {
    let asked = home.run(line).exits(4).says("tenure ops approve ");
    asked.err.split("tenure ops approve ").nth(1).unwrap()[..8].into()
}

/// Whether the server takes kubectl's request when the admin breaks glass as the manual says.
fn waived_by_kubectl(plane: &Plane, arguments: &str) -> bool {
    let (home, mut kubeconfig) = (plane.home(), plane.kubeconfig());
    let groups = ["system:masters".to_owned(), format!("tenure:break-glass:{RULE}")];
    let waiver = json!({"as": "admin", "as-groups": groups, "as-user-extra": {"tenure.dev/reason": ["INC-7"]}});
    kubeconfig["users"][0]["user"] = merged(kubeconfig["users"][0]["user"].clone(), waiver);
    let mut kubectl = std::process::Command::new("kubectl");
    kubectl.arg("--kubeconfig").arg(home.write("waived", kubeconfig.to_string())).env("HOME", home.path(""));
    let output = Home::output(kubectl.args(shlex::split(arguments).unwrap()));
    assert!(output.code == 0 || output.err.contains("needs a colleague's approval"), "{}", output.err);
    output.code == 0
}

#[test]
#[ignore = "needs a control plane"]
fn break_glass_passes_once_after_a_colleagues_approval_and_in_no_other_way() {
    let plane = Plane::for_a_team("--approval break-glass");
    let (admin, me, colleague) = (plane.admin(), plane.home(), plane.home_of("operator"));
    let [one, other, late] = ["one", "other", "late"].map(|name| plant_tree(&admin, name)[2].clone());
    let delete =
        |tree: &str| waived_by_kubectl(&plane, &format!("delete description app-helm -n {tree}-child --wait=false"));
    me.run("enforce status").exits(0);
    me.run("get findings --rule enforcement-intact").says("No rule has a finding");
    me.run("enforce install --yes").exits(0).omits("delete ");

    // Alone, by either way of waiving.
    let id = ask(&me, &glass("one"));
    assert_eq!(ask(&me, &glass("one")), id);
    assert_eq!(ask(&me, &format!("ops resume {id} --confirm app-helm")), id);
    assert!(!delete("one"));
    let directly = format!("{}?fieldManager=tenure:break-glass:{RULE}", admin.path(&one));
    let refusal =
        admin.send("PUT", &directly, &merged(admin.find(&one).unwrap(), json!({"spec": {"deployer": "Generic"}})));
    assert!(refusal.1.to_string().contains("needs a colleague's approval"), "{refusal:?}");

    // With one's own approval, or one in another's name.
    me.run(&format!("ops approve {id} --yes")).exits(3).says("nobody approves their own");
    me.run(&format!("--as operator --as-group operators ops approve {id} --yes")).exits(3).says("without --as");
    let ledger = ApprovalLedger::manifest(ApprovalMode::BreakGlass);
    for by in ["admin", "operator"] {
        let ruling =
            json!({"approved": true, "by": by, "to": "admin", "digest": "", "expires": "2099-01-01T00:00:00Z"});
        assert_eq!(admin.patch(&ledger, json!({"spec": {"rulings": {"forged": ruling}}})).0, 403);
    }
    assert_eq!(admin.delete(&ledger).0, 403);

    // For another object, another person, or an earlier plan.
    colleague.run(&format!("ops approve {id} --yes")).exits(0).says("INC-7").says("Description one-child/app-helm");
    assert!(!delete("other"));
    let rejected = ask(&me, &glass("other"));
    ask(&colleague, &glass("one"));
    plane.user("clusternet").patch(&one, json!({"spec": {"deployer": "Changed"}}));
    let again = ask(&me, &glass("one"));
    assert!(admin.is_intact(&one) && again != id);

    colleague.run(&format!("ops reject {rejected} --reason 'restart the agent' --yes")).exits(0);
    me.run(&glass("other")).exits(3).says("operator rejected this plan (restart the agent)");
    assert!(!delete("other") && admin.is_intact(&other));

    // Once, and not for the next object of that name.
    colleague.run(&format!("ops approve {again} --yes")).exits(0);
    me.run(&format!("ops resume {again} --confirm app-helm")).exits(0).says("operator approved this plan");
    assert_eq!((admin.find(&one), &me.audit().pop().unwrap()["approvedBy"]), (None, &json!("operator")));
    admin.create(merged(one.clone(), json!({"metadata": {"uid": null, "resourceVersion": null}})));
    assert!(!delete("one"));
    me.run(&format!("ops resume {again} --confirm app-helm")).exits(2);

    // kubectl can use an approval too.
    colleague.run(&format!("ops approve {} --yes", ask(&me, &glass("one")))).exits(0);
    eventually("the server has the approval", || delete("one"));

    // After expiry.
    colleague.run(&format!("ops approve {} --valid-for 1s --yes", ask(&me, &glass("late")))).exits(0);
    std::thread::sleep(std::time::Duration::from_secs(1));
    let expired = ask(&me, &glass("late"));
    let _controller = Controller::start(&plane);
    colleague.run(&format!("ops approve {expired} --valid-for 3s --yes")).exits(0);
    let dry_run = "delete description app-helm -n late-child --dry-run=server";
    eventually("the controller ends it", || !waived_by_kubectl(&plane, dry_run));
    assert!(admin.is_intact(&late));

    // The way out, which is in the history.
    me.run("enforce install --approval none --confirm admin").exits(0);
    eventually("nobody else is needed", || me.run(&glass("late")).code == 0);
    colleague.run("audit list --target approval").says("tenure enforce install --approval none");
    me.run("get findings --rule enforcement-intact").says("No rule has a finding");
}

#[test]
#[ignore = "needs a control plane"]
fn two_consoles_ask_for_give_and_use_an_approval() {
    let plane = Plane::for_a_team("--approval destructive");
    let (admin, me, colleague) = (plane.admin(), plane.home(), plane.home_of("operator"));
    let description = plant_tree(&admin, "typed")[2].clone();
    let (mut mine, mut theirs) = (Console::open(&me, "intermediates"), Console::open(&colleague, "overview"));
    mine.filter("typed-child description").shows("[1/").press("ctrl-d").shows("b breaks glass").press("b");
    mine.shows("needs a second person").types("INC-7").press("tab").types("app-helm").press("tab enter");
    mine.shows("tenure ops approve").press("enter").command("ops").shows("awaits approval");
    assert!(admin.is_intact(&description));

    theirs.shows("needs approval").command("ops").shows("Operations [1]").choose("ops approve").press("enter");
    theirs.shows("BREAKS GLASS").shows("Description typed-child/app-helm").shows("INC-7").finish("");
    mine.shows("✓ approved").choose("ops resume").shows("operator approved this plan");
    mine.press("tab tab").types("app-helm").press("tab enter").shows("Done");
    assert_eq!(admin.find(&description), None);
    theirs.press("enter").hides("approval");

    // Any destructive plan waits, a routine one does not, and the same command goes on once it is approved.
    let map = admin.create(config_map("default/old"));
    let delete = "delete configmap old --confirm old";
    me.run(&format!("{delete} --dry-run")).exits(0).says("needs a second person");
    me.run("tenant create blue --group blue-team --yes").exits(0);
    colleague.run(&format!("ops approve {} --yes", ask(&me, delete))).exits(0);
    me.run(delete).exits(0);
    assert_eq!(admin.find(&map), None);
    me.run("ops list").exits(0).omits("approv");
    ask(&me, "enforce uninstall --confirm admin");
    me.run("enforce install --warn --yes").exits(2).says("--approval none");
}
