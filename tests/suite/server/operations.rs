//! Who can see, resume and influence an operation, and what its records say.

use tenure::sandbox::System;

use super::moves::*;
use crate::support::gitops::*;
use crate::support::objects::*;
use crate::support::*;

const BINDING: &str = "rbac.authorization.k8s.io/v1 RoleBinding";

/// Begins the move, and lets its first stage through.
fn begun() -> GitOps {
    let fleet = one_parent();
    fleet.run(&format!("{MOVE} --wait 0 --reason 'ticket 4711'")).exits(4);
    fleet.git("push -q origin HEAD:main");
    fleet.settle();
    fleet
}

#[test]
#[ignore = "needs a control plane"]
fn a_dry_run_shows_every_stage_and_one_consent_covers_them() {
    for (fleet, line) in [(one_parent(), MOVE), (two_parents(), MOVE), (two_parents(), HANDOVER)] {
        let head = fleet.git("rev-parse HEAD");
        let plan = fleet.run(&format!("{line} --dry-run -o json")).exits(0).omits("Not known yet").json();
        assert_eq!(plan["plan"]["stages"].as_array().unwrap().len(), plan["stages"].as_array().unwrap().len());
        assert_eq!((fleet.git("rev-parse HEAD"), fleet.operations()), (head.clone(), vec![]));
        let steps = plan["plan"]["stages"].as_array().unwrap().iter().flat_map(|it| it["steps"].as_array().unwrap());
        let commits = steps.filter(|step| step["backend"]["kind"] == "git").count();

        fleet.run(&format!("{line} --wait 0 --reason 'ticket 4711'")).exits(4);
        fleet.attended(|| fleet.run("ops resume --wait 90s")).exits(0).omits("consent again");
        assert_eq!(fleet.git(&format!("rev-list --count {head}..HEAD")), commits.to_string());
        for record in fleet.home.audit() {
            assert_eq!((&record["planDigest"], &record["reason"]), (&plan["digest"], &json!("ticket 4711")));
        }
    }
}

#[test]
#[ignore = "needs a control plane"]
fn an_annotation_is_shown_and_is_never_run_or_obeyed() {
    let (fleet, elsewhere) = (one_parent(), begun());
    let record = json!(elsewhere.home.last_operation()).to_string().replace(&elsewhere.id, &fleet.id);
    let forged = merged(serde_json::from_str(&record).unwrap(), json!({"id": "f0f0f0f0", "format": 1, "marked": true}));
    let patch = json!({"metadata": {"annotations": {"tenure.dev/operation": forged.to_string()}}});
    assert_eq!(plane().user("blue").patch(&fleet.get("v1 Namespace", "@shop").unwrap(), patch).0, 200);

    assert_eq!(fleet.shared_operation(&fleet.home), "f0f0f0f0");
    fleet.run("get overview").says("untrusted");
    for verb in ["resume", "undo", "abandon"] {
        fleet.run(&format!("ops {verb} f0f0 --confirm @shop")).exits(3).says("tenants can write those");
    }
    assert_eq!(fleet.home.outcomes(), [""; 0]);
    fleet.attended(|| fleet.run(MOVE)).exits(0);
    assert_shop_is(&fleet, "green", "blue");
}

#[test]
#[ignore = "needs a control plane"]
fn a_member_who_edits_all_they_can_does_not_change_where_a_move_ends() {
    let (fleet, member, colleague) = (begun(), plane().user("blue"), plane().home());
    let (before, operation) = (fleet.uids(), fleet.operations().remove(0));
    assert_eq!(member.patch(&operation, json!({"spec": {"stage": 5}})).0, 403);
    assert_eq!([member.delete(&operation).0, member.post(&operation).0], [403; 2]);

    // They tell Flux to skip the namespace and their own binding, which a finalizer keeps in force when it is deleted.
    let skipped = json!({"metadata": {"annotations": {"kustomize.toolkit.fluxcd.io/reconcile": "disabled"}}});
    let binding = fleet.get(BINDING, "@shop/blue-reconciler").unwrap();
    assert_eq!(member.patch(&binding, merged(skipped.clone(), json!({"metadata": {"finalizers": ["a/b"]}}))).0, 200);
    assert_eq!(member.patch(&fleet.get("v1 Namespace", "@shop").unwrap(), skipped).0, 200);
    // They claim that a Kustomization of their own declares the one that is to switch accounts.
    let apps = fleet.kustomization("@shop/apps").unwrap();
    let id = fleet.fill("@shop_apps_kustomize.toolkit.fluxcd.io_Kustomization");
    member.create(kustomization(&fleet.fill("@shop/decoy"), json!({"suspend": true}), &[&id]));
    assert_eq!(member.patch(&apps, applied_by(&fleet.fill("@shop/decoy"))).0, 200);

    let resume = format!("ops resume {} --confirm @shop", operation["metadata"]["name"].as_str().unwrap());
    fleet.attended(|| colleague.run(&fleet.patiently(&resume))).exits(0).omits("decoy").omits("warning");
    assert_shop_is(&fleet, "green", "blue");
    assert_eq!(fleet.uids(), before);
    assert!(!fleet.read("tenants/green-team/shop.yaml").contains("blue"));
}

#[test]
#[ignore = "needs a control plane"]
fn a_move_is_not_done_while_git_would_give_the_old_tenant_its_access_back() {
    let (fleet, colleague) = (begun(), plane().home());
    let skipped = json!({"metadata": {"annotations": {"kustomize.toolkit.fluxcd.io/reconcile": "disabled"}}});
    for (of, key) in
        [("v1 Namespace", "@shop"), ("v1 ServiceAccount", "@shop/blue"), (BINDING, "@shop/blue-reconciler")]
    {
        assert_eq!(plane().user("blue").patch(&fleet.get(of, key).unwrap(), skipped.clone()).0, 200);
    }
    plane().user("blue").patch(&fleet.kustomization("@shop/apps").unwrap(), skipped);
    std::fs::rename(fleet.home.path("repo"), fleet.home.path("away")).unwrap();
    let resume = fleet.fill(&format!("ops resume {} --confirm @shop", fleet.shared_operation(&colleague)));
    colleague.run(&format!("{resume} --wait 0")).exits(4).says("waiting for Git").omits("Done");

    std::fs::rename(fleet.home.path("away"), fleet.home.path("repo")).unwrap();
    fleet.attended(|| colleague.run(&fleet.patiently(&resume))).exits(0);
    assert_shop_is(&fleet, "green", "blue");
    assert!(!fleet.read("tenants/blue-team/shop.yaml").contains("blue"));
}

#[test]
#[ignore = "needs a control plane"]
fn what_a_colleague_gave_up_before_its_last_stage_is_not_resumed_or_called_done() {
    let (fleet, colleague) = (begun(), plane().home());
    let record = fleet.home.last_operation();
    let before_the_proof = merged(json!(record), json!({"stage": record.stages - 1, "phase": "unfinished"}));
    fleet.home.write(&format!("state/tenure/journal/{}.json", record.id), before_the_proof.to_string());
    colleague.run(&format!("ops abandon {0} --confirm {0}", record.short_id())).exits(0);
    let rows = fleet.run("ops list -o json").json();
    assert_eq!(rows.as_array().unwrap().iter().find(|it| it["name"] == record.short_id()).unwrap()["state"], "ended");
    fleet.run("ops resume --confirm @shop").exits(2).says("elsewhere").omits("Done");
}

#[test]
#[ignore = "needs a control plane"]
fn a_right_that_only_a_later_stage_needs_is_checked_before_the_first() {
    let proxy = Proxy::new(plane());
    let home = proxy.home();
    plane().admin().create(namespace("rightless", "blue"));
    let asks_to_patch = |seen: &Seen| seen.body["spec"]["resourceAttributes"]["verb"] == "patch";
    let refusal = json!({"status": {"allowed": false}, "spec": {}});
    proxy.on(move |seen| if asks_to_patch(seen) { Fate::Reply(201, refusal.clone()) } else { Fate::Pass });
    home.run("namespace move rightless --to green --group green-team --confirm rightless")
        .exits(3)
        .says("access: stage 3: admin may not patch");
    assert_eq!(proxy.requests(|seen| seen.is_write), [""; 0]);
}

#[test]
#[ignore = "needs a control plane"]
fn a_member_who_takes_up_the_old_account_still_loses_access() {
    let fleet = GitOps::new(&[("clusters/none.yaml", deployment("@flux/none"))]);
    let (home, member) = (fleet.fill("@shop"), plane().user("blue"));
    fleet.admin.create_all([namespace(&home, "blue"), object("v1 ServiceAccount", &format!("{home}/blue"), json!({}))]);
    for (name, subject) in [
        ("people", json!({"kind": "Group", "name": "blue-team"})),
        ("robot", json!({"kind": "ServiceAccount", "name": "blue"})),
    ] {
        let rest = json!({"roleRef": {"kind": "ClusterRole", "name": "cluster-admin"}, "subjects": [subject]});
        fleet.admin.create(object(BINDING, &format!("{home}/{name}"), rest));
    }
    let proxy = Proxy::new(plane());
    let operator = proxy.home();
    proxy.on(|seen| if seen.is_write && seen.method == "PATCH" { Fate::Reply(403, json!({})) } else { Fate::Pass });
    operator
        .run(&format!("namespace move {home} --to green --group green-team --revoke blue-team --confirm {home}"))
        .exits(4);
    let late = member.create(kustomization(&format!("{home}/late"), json!({"serviceAccountName": "blue"}), &[]));
    member.delete(&fleet.get(BINDING, "@shop/people-green").unwrap());

    proxy.on(|_| Fate::Pass);
    operator.run("ops resume").exits(4).says("still runs as");
    eventually("only green can act", || {
        !member.can("get", "", "secrets", &home) && plane().user("green").can("get", "", "secrets", &home)
    });
    fleet.admin.delete(&late);
    operator.run("ops resume").exits(0);
    assert_eq!(fleet.get("v1 ServiceAccount", "@shop/blue"), None);
}

#[test]
#[ignore = "needs a control plane"]
fn patches_that_a_member_changes_are_not_copied_to_the_new_owner() {
    let fleet =
        GitOps::new(&[("clusters/none.yaml", deployment("@flux/none")), ("apps/web.yaml", deployment("@flux/web"))]);
    let old_owner =
        fleet.admin.create(yaml(&fleet.fill(&sync("old", "apps", "  postBuild: {substitute: {key: hunter2}}\n"))));
    fleet.settle();
    fleet.run("kustomization handover old -n @flux --to new --confirm old --wait 0").exits(4).omits("hunter2");
    fleet.admin.patch(&old_owner, json!({"spec": {"postBuild": {"substitute": {"key": "hostile"}}}}));
    fleet.attended(|| fleet.run("ops resume --confirm old")).says("have changed since the move began").omits("Done");
    assert_eq!(fleet.kustomization("new"), None);
}

#[test]
#[ignore = "needs a control plane"]
fn a_group_is_not_taken_for_another_whose_name_starts_the_same() {
    let fleet = one_parent();
    let team = json!({"roleRef": {"kind": "ClusterRole", "name": "admin"}, "subjects": [{"kind": "Group", "name": "crew-team"}]});
    let labels = json!({"metadata": {"labels": {"app.kubernetes.io/managed-by": "tenure"}}});
    let tenant = fleet.fill("@green");
    let membership = object(
        "rbac.authorization.k8s.io/v1 ClusterRoleBinding",
        &format!("tenure:tenant:{tenant}"),
        merged(team, labels),
    );
    // Bound cluster-wide to a role that does not exist, it grants nothing.
    fleet.admin.create(merged(membership, json!({"roleRef": {"name": "none"}})));
    fleet.admin.create(namespace(&fleet.fill("@plain"), "blue"));
    fleet.run("namespace move @plain --to @green --group crew --dry-run").exits(0).says("Group crew: admin");
}

#[test]
#[ignore = "needs a control plane"]
fn an_abandoned_operation_lets_go_of_what_it_held() {
    let (fleet, colleague) = (begun(), plane().home());
    let abandon = fleet.fill(&format!("ops abandon {}", fleet.shared_operation(&colleague)));
    fleet
        .run("namespace move @shop --to blue --group blue-team --dry-run")
        .exits(3)
        .says("has an unfinished operation");
    colleague.run(&format!("{abandon} --yes")).exits(3).says("stays as it is");
    colleague.run(&format!("{abandon} --confirm {}", fleet.shared_operation(&colleague))).exits(0);
    fleet.run("ops resume --confirm @shop").exits(2).says("elsewhere");
    fleet.run("namespace move @shop --to blue --group blue-team --dry-run").exits(0);
}

#[test]
#[ignore = "needs a control plane"]
fn a_deletion_stops_if_operations_cannot_be_listed() {
    let (fleet, proxy) = (begun(), Proxy::new(plane()));
    proxy.on(|seen| if seen.is_bookkeeping() { Fate::Reply(500, json!({"message": "timed out"})) } else { Fate::Pass });
    let line = fleet.fill("delete namespace @shop --confirm @shop");
    proxy.home().run(&line).exits(4).says("timed out");
    assert_eq!(proxy.requests(|seen| seen.is_write), [""; 0]);
    plane().home().run(&line).exits(3).says("has an unfinished operation");
}

#[test]
#[ignore = "needs a control plane"]
fn the_first_operation_adds_the_crd_where_it_may_and_otherwise_stays_in_the_journal() {
    let plane = Plane::with_crds(tenure::sandbox::crds(System::Flux));
    let (admin, home, crd) = (plane.admin(), plane.home(), tenure::engine::operation_crd());
    let groups = ["", "apps", "tenure.dev", "batch", "rbac.authorization.k8s.io", "networking.k8s.io"];
    admin.grant(
        "movers",
        "sre",
        json!([
            {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]},
            {"apiGroups": groups, "resources": ["*"], "verbs": ["*"]},
        ]),
    );
    admin.create_all(["one", "two"].map(|name| namespace(name, "blue")));
    let line = |name| format!("namespace move {name} --to green --group green-team --confirm {name}");

    home.run(&format!("--context oncall {}", line("one"))).exits(0).says("Colleagues cannot see or resume");
    assert_eq!(admin.find(&crd), None);
    home.run(&format!("{} --dry-run", line("two")))
        .exits(0)
        .says("create CustomResourceDefinition operations.tenure.dev");
    home.run(&format!("{} --wait 0", line("two"))).exits(0).omits("Colleagues cannot");
    let is_stored = |it: &Value| it["verb"] == "create" && it["objectRef"]["resource"] == "operations";
    eventually("the Operation was stored", || plane.audit_log().iter().any(is_stored));

    admin.delete(&crd);
    eventually("the CRD is gone", || admin.find(&crd).is_none());
    home.run("enforce install --yes").exits(0);
    assert_eq!(admin.find(&crd).unwrap()["spec"]["scope"], "Cluster");
}

#[test]
#[ignore = "needs a control plane"]
fn a_record_names_the_caller_beside_the_impersonated_user() {
    let (admin, home) = (Plane::shared().admin(), Plane::shared().home());
    admin.create_all([namespace("posing", ""), config_map("posing/it")]);
    home.run("--as kim --as-group operators delete configmap posing/it --confirm it")
        .exits(0)
        .says("impersonated by admin");
    for record in home.audit() {
        assert_eq!((&record["user"], &record["caller"]), (&json!("kim"), &json!("admin")));
    }
    home.run("audit list --user admin").says("admin as kim");
    assert!(admin.get("/api/v1/namespaces/posing/events").1.to_string().contains("by admin as kim"));
}

#[test]
#[ignore = "needs a control plane"]
fn break_glass_needs_a_real_reason_and_leaves_an_event_on_every_target() {
    let (admin, home) = (Plane::shared().admin(), Plane::shared().home());
    admin.create(namespace("wedged", ""));
    for name in ["wedged/one", "wedged/two"] {
        admin.delete(&admin.create(merged(config_map(name), json!({"metadata": {"finalizers": ["a/b"]}}))));
    }
    let release = "release configmap one two -n wedged --break-glass finalizer-kept --confirm 2-objects --reason";
    for reason in ["x", "xxxxxx", "n/a", "..."] {
        home.run(&format!("{release} {reason}")).exits(3).says("needs a reason");
    }
    home.run(&format!("{release} INC-42")).exits(0);
    let events = admin.get("/api/v1/namespaces/wedged/events").1;
    let about = events["items"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| format!("{} {}", it["reason"], it["involvedObject"]["name"]));
    assert_eq!(about.collect::<Vec<_>>(), [r#""TenureBreakGlass" "one""#, r#""TenureBreakGlass" "two""#]);
}

#[test]
#[ignore = "needs a control plane"]
fn the_verbose_log_shows_requests_and_no_secret() {
    let (admin, home) = (Plane::shared().admin(), Plane::shared().home());
    admin.create_all([namespace("logged", ""), catalog::broker_secret("logged")]);
    home.run("get tenants").exits(0);
    assert!(!home.path("state/tenure/tenure.log").exists());
    let line = "-vv delete secret logged/login --confirm login --reason https://bot:hunter2/x@git.test";
    let output = home.run(line).exits(0).says("DELETE");
    let log = home.read("state/tenure/tenure.log");
    assert!(
        log.contains("delete Secret logged/login") && log.contains("/api/v1/namespaces/logged/secrets/login"),
        "{log}"
    );
    for secret in ["admin-token", "hunter2", "aHVudGVyMg"] {
        assert!(!log.contains(secret) && !output.err.contains(secret), "{secret}");
    }
    home.run("--log-file own.log --context viewer delete secret logged/login").exits(3).omits("INFO");
    assert!(home.read("own.log").contains("forbidden"));
}
