//! What others see of an unfinished move, and what it keeps them from.

use super::moves::*;
use crate::support::gitops::*;
use crate::support::objects::*;
use crate::support::*;

/// The messages of one rule's findings about this fleet.
fn findings(fleet: &GitOps, rule: &str) -> Vec<String> {
    let report = plane().home().run("check -o json").json();
    let is_ours = |it: &&Value| it["rule"] == rule && it["namespace"].as_str().unwrap().starts_with(&fleet.id);
    report["findings"].as_array().unwrap().iter().filter(is_ours).map(|it| it["message"].to_string()).collect()
}

#[test]
#[ignore = "needs a control plane"]
fn a_colleague_sees_and_finishes_a_handover_whose_old_owner_is_gone() {
    let (fleet, colleague) = (about_to_release(), plane().home());
    fleet.git("push -q origin HEAD:main");
    fleet.settle();
    assert_eq!(fleet.kustomization("blue"), None);
    fleet.run("delete kustomization @flux/green --dry-run").exits(3).says("has an unfinished operation by admin");

    let id = fleet.shared_operation(&colleague);
    fleet.attended(|| colleague.run(&format!("ops resume {id} --confirm blue --wait 90s"))).exits(0);
    assert_eq!(fleet.operations(), [Value::Null; 0]);
    fleet.run("ops resume --confirm blue").exits(2).says("admin: Hand ").says("finished or undone elsewhere");
}

#[test]
#[ignore = "needs a control plane"]
fn a_journal_of_format_1_without_its_optional_fields_is_resumed() {
    let fleet = two_parents();
    fleet.run(&format!("{HANDOVER} --wait 0")).exits(4);
    let entry = fleet.home.last_operation();
    let newer_fields =
        json!({"shared": null, "locks": null, "approval": null, "job": {"claims": null, "declarers": null}});
    let older = merged(merged(json!(entry), newer_fields), json!({"format": 1, "marked": true})).to_string();
    fleet.home.write(&format!("state/tenure/journal/{}.json", entry.id), &older);
    fleet.admin.delete(&fleet.operations()[0]);
    let patch = json!({"metadata": {"annotations": {"tenure.dev/operation": older}}});
    assert_eq!(fleet.admin.patch(&fleet.kustomization("blue").unwrap(), patch).0, 200);
    assert_eq!(fleet.shared_operation(&plane().home()), entry.short_id());
    fleet.attended(|| fleet.run("ops resume --confirm blue")).exits(0);
    assert_eq!(fleet.applier("@search/index"), "green");
}

#[test]
#[ignore = "needs a control plane"]
fn a_move_and_a_handover_that_meet_wait_for_each_other() {
    let fleet = two_parents();
    let rename = "kustomization handover apps -n @shop --to storefront --repo repo --confirm apps";
    fleet.run(&format!("{rename} --wait 0")).exits(4);
    fleet.run(MOVE).exits(3).says(&fleet.fill("Namespace @shop has an unfinished operation by admin"));
    fleet.run("namespace move @crm --to blue --dry-run").exits(0);
    fleet.attended(|| fleet.run("ops undo --confirm apps")).exits(0);
    fleet.settle();

    fleet.run(&format!("{MOVE} --wait 0")).exits(4);
    fleet.run(rename).exits(3).says("has an unfinished operation");
    fleet.run("ops resume --readonly").exits(3).says("is read-only");
    // Each move would turn the old owner's prune back on while the other still counts on its being off.
    let second = "namespace move @search --to green --repo repo --confirm @search";
    fleet.run(second).exits(3).says(&fleet.fill("Kustomization @flux/blue has an unfinished operation"));
}

#[test]
#[ignore = "needs a control plane"]
fn a_tenant_is_not_deleted_while_a_namespace_moves_to_or_from_it() {
    let proxy = Proxy::new(Plane::enforced());
    let home = proxy.home();
    for tenant in ["giving", "taking"] {
        home.run(&format!("tenant create {tenant} --group {tenant}-team --yes")).exits(0);
    }
    home.run("namespace create midway --tenant giving --yes").exits(0);
    proxy.on(|seen| match seen.is_write && seen.url.contains("rolebindings") {
        true => Fate::Reply(403, json!({"message": "not today"})),
        false => Fate::Pass,
    });
    home.run("namespace move midway --to taking --confirm midway").exits(4);
    home.run("ops resume --confirm midway").exits(4).says("incomplete: proxied: ");
    home.run("ops undo").exits(3).says("nothing was changed: proxied: ");
    proxy.on(|_| Fate::Pass);

    for line in ["tenant delete taking", "tenant delete giving", "delete clusterrolebinding tenure:tenant:taking"] {
        home.run(&format!("{line} --dry-run"))
            .exits(3)
            .says("has an unfinished operation by admin: Move namespace midway");
    }
    home.run("ops resume --confirm midway").exits(0);
    home.run("tenant delete giving --confirm giving").exits(0);
}

#[test]
#[ignore = "needs a control plane"]
fn access_that_a_move_explains_is_still_a_finding_and_says_how_to_go_on() {
    let fleet = one_parent();
    let stranger = json!({
        "metadata": {"labels": {TENANT: "red"}},
        "roleRef": {"kind": "ClusterRole", "name": "view"},
    });
    fleet.admin.create(object("rbac.authorization.k8s.io/v1 RoleBinding", &fleet.fill("@shop/stranger"), stranger));
    fleet.run(&format!("{MOVE} --wait 0")).exits(4);
    fleet.git("push -q origin HEAD:main");
    fleet.settle();

    let id = fleet.home.last_operation().short_id().to_owned();
    let (explained, plain): (Vec<_>, Vec<_>) =
        findings(&fleet, "former-tenant-access").into_iter().partition(|it| it.contains("in progress"));
    assert!(matches!(&plain[..], [only] if only.contains("labelled for red")), "{plain:?}");
    let ways = [format!("ops resume {id}"), format!("ops undo {id}"), "of tenant blue".into()];
    assert!(matches!(&explained[..], [only] if ways.iter().all(|it| only.contains(it))), "{explained:?}");
}

#[test]
#[ignore = "needs a control plane"]
fn an_overlap_that_a_handover_explains_is_still_an_error_and_says_how_to_go_on() {
    let fleet = about_to_release();
    let resume_hint = format!("ops resume {}", fleet.home.last_operation().short_id());
    let overlaps = findings(&fleet, "inventory-overlap");
    assert!(overlaps.len() == 2 && overlaps.iter().all(|it| it.contains(&resume_hint)), "{overlaps:?}");

    let sides = ["blue", "green"].map(|name| fleet.kustomization(name).unwrap());
    let third = kustomization(&fleet.fill("@flux/third"), json!({}), &[&fleet.fill("_@search__Namespace")]);
    let report = fleet.home.run_on(&[&sides[..], &[third], &fleet.operations()].concat(), "check -o json").json();
    let overlaps = report["findings"].as_array().unwrap().iter().filter(|it| it["rule"] == "inventory-overlap");
    let verdicts: Vec<_> = overlaps
        .map(|it| (it["severity"].as_str().unwrap(), it["message"].as_str().unwrap().contains(&resume_hint)))
        .collect();
    assert_eq!(verdicts, [("error", true), ("error", false), ("error", true), ("error", false)]);
}
