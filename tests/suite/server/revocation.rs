//! Whatever a member has done with their rights, they end with no access that the plan did not name.

use itertools::Itertools;
use tenure::sandbox::System;

use super::ownership::fenced;
use crate::support::catalog::*;
use crate::support::objects::*;
use crate::support::*;

const BINDING: &str = "rbac.authorization.k8s.io/v1 RoleBinding";

fn binding(key: &str, (kind, role): (&str, &str), subjects: &[Value]) -> Value {
    object(BINDING, key, json!({"roleRef": {"kind": kind, "name": role}, "subjects": subjects}))
}

fn user(name: &str) -> Value {
    json!({"kind": "User", "name": name})
}

fn group(name: &str) -> Value {
    json!({"kind": "Group", "name": name})
}

pub fn posing(plane: &Plane, name: &str) -> User {
    let admin = plane.admin();
    RUNTIME.block_on(async { User(admin.0.posing_as(name)) })
}

/// A tenant with the members NAME-a and NAME-b, and a namespace of its name. Gives the first member.
fn enrol(plane: &Plane, name: &str) -> User {
    let (home, member) = (plane.home(), posing(plane, &format!("{name}-a")));
    home.run(&format!("tenant create {name} --user {name}-a --user {name}-b --yes")).exits(0);
    home.run(&format!("namespace create {name} --tenant {name} --yes")).exits(0);
    eventually("they are bound", || {
        member.can("get", "", "secrets", name) && member.can("patch", "", "namespaces", name)
    });
    member
}

/// All that the server lets someone do in a namespace.
fn rights(who: &User, namespace: &str) -> Vec<String> {
    let review = json!({"spec": {"namespace": namespace}});
    let reply = who.send("POST", "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews", &review).1;
    reply["status"]["resourceRules"].as_array().unwrap().iter().map(Value::to_string).sorted().dedup().collect()
}

/// One write that a member might try. Gives whether the server took it.
fn meddle(dice: &mut Dice, member: &User, home: &str, number: usize) -> bool {
    let existing = member.get(&member.collection(&object(BINDING, &format!("{home}/any"), json!({})))).1;
    let Some(existing) = existing["items"].as_array().filter(|it| !it.is_empty()) else { return false };
    let target =
        merged(dice.pick(existing), json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding"}));
    let account = json!({"kind": "ServiceAccount", "name": "default", "namespace": home});
    let people =
        [user(&format!("{home}-a")), user(&format!("{home}-a")), user("alias"), group("system:authenticated"), account];
    let subjects = (0..=dice.below(2)).map(|_| dice.pick(&people)).unique_by(Value::to_string).collect_vec();
    let meta = |field: &str, value: Value| json!({"metadata": {field: value}});
    let (code, _) = match dice.below(10) {
        0..=3 => {
            let role = dice.pick(&[
                ("ClusterRole", "admin"),
                ("ClusterRole", "view"),
                ("ClusterRole", "tenure:namespace-owner"),
                ("Role", "own"),
            ]);
            let name = dice.pick(&["extra", "extra", "tenure:tenant:new:admin"]);
            member.post(&binding(&format!("{home}/{name}{number}"), role, &subjects))
        }
        4 => member.patch(&target, meta("finalizers", json!(["example.com/keep"]))),
        5 => member.patch(
            &target,
            meta(
                "labels",
                dice.pick(&[Value::Null, json!({"tenure.dev/tenant": home, "app.kubernetes.io/managed-by": "tenure"})]),
            ),
        ),
        6 => member.patch(&target, json!({"subjects": subjects})),
        7 => member.delete(&target),
        8 => member.post(&merged(config_map(&format!("{home}/data{number}")), owned_by(&target))),
        _ => member.patch(&namespace(home, ""), meta("finalizers", json!(["example.com/keep"]))),
    };
    code < 300
}

#[test]
#[ignore = "needs a control plane"]
fn random_writes_of_a_member_do_not_outlast_their_removal_or_a_move() {
    let (plane, mut taken) = (fenced(), 0);
    let seeds = std::env::var("TENURE_TEST_SEEDS").unwrap_or("0..9".into());
    let (first, end) = seeds.split("..").map(|it| it.parse::<u64>().unwrap()).collect_tuple().unwrap();
    for seed in first..end {
        let (name, mut dice, home) = (format!("meddled{seed}"), Dice::new(seed), plane.home());
        let member = enrol(plane, &name);
        let rules = json!({"rules": [{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get"]}]});
        member.create(object("rbac.authorization.k8s.io/v1 Role", &format!("{name}/own"), rules));
        taken += (0..25).filter(|number| meddle(&mut dice, &member, &name, *number)).count();
        let data = plane.admin().census(&["v1 ConfigMap"], &name);

        let line = match seed % 3 {
            0 => format!("tenant members {name} --remove --user {name}-a --yes"),
            1 => format!("tenant delete {name} --confirm {name}"),
            _ => format!("namespace move {name} --to green --confirm {name}"),
        };
        let output = home.run(&line);
        let bindings = plane.admin().get(&member.collection(&object(BINDING, &format!("{name}/any"), json!({})))).1;
        for binding in bindings["items"].as_array().unwrap() {
            let (own, subjects) = (&binding["metadata"]["name"].as_str().unwrap(), binding["subjects"].as_array());
            let is_named = own.starts_with("tenure:") || output.out.contains(&format!("RoleBinding {name}/{own}"));
            assert!(subjects.is_none() || is_named, "{line} does not name {own}:\n{}", output.out);
        }
        let leaves_a_guest = seed % 3 == 1 && bindings.to_string().contains(r#""name":"alias""#);
        output.exits(if leaves_a_guest { 4 } else { 0 });
        let stranger = rights(&posing(plane, "stranger"), &name);
        let left = rights(&member, &name).into_iter().filter(|it| !stranger.contains(it)).collect_vec();
        // After a move they are still members of their tenant, which is all that these say.
        assert!(
            left.iter().all(|it| seed % 3 == 2 && (it.contains("tenants") || it.contains(r#"["create"]"#))),
            "{line}: {left:?}"
        );
        assert!(!stranger.iter().any(|it| it.contains("configmaps")), "{line}");
        assert!(seed % 3 == 2 || data == plane.admin().census(&["v1 ConfigMap"], &name), "{line}");
    }
    assert!(taken as u64 > 8 * (end - first), "{taken}");
}

#[test]
#[ignore = "needs a control plane"]
fn access_that_remains_is_named_is_a_finding_and_is_not_done() {
    let (plane, home, admin) = (fenced(), fenced().home(), fenced().admin());
    let member = enrol(plane, "lingering");
    let own = admin.find(&object(BINDING, "lingering/tenure:tenant:lingering:admin", json!({}))).unwrap();
    admin.patch(&own, json!({"metadata": {"labels": null, "finalizers": ["example.com/keep"]}}));
    admin.create(binding("lingering/public", ("ClusterRole", "view"), &[group("system:authenticated")]));
    let cluster_wide = |name: &str, role: &str| {
        let body = json!({"roleRef": {"kind": "ClusterRole", "name": role}, "subjects": [user("lingering-a")]});
        admin.create(object("rbac.authorization.k8s.io/v1 ClusterRoleBinding", name, body))
    };
    let (viewer, _) =
        (cluster_wide("lingering-view", "view"), cluster_wide("lingering-nodes", "system:node-proxier-none"));
    let found = || {
        home.run("check -o json")
            .findings("former-member-access")
            .into_iter()
            .filter(|it| it.contains("lingering"))
            .collect_vec()
    };

    let output = home.run("tenant members lingering --remove --user lingering-a --yes").exits(4).omits("Done");
    output
        .says("through RoleBinding lingering/public")
        .says("through ClusterRoleBinding lingering-view")
        .omits("lingering-nodes");
    assert!(!member.can("get", "", "secrets", "lingering"));
    assert_eq!(found(), ["lingering/public", "/lingering-view"]);

    admin.delete(&viewer);
    home.run("tenant members lingering --remove --group system:authenticated --yes").exits(0);
    assert_eq!(found(), [""; 0]);
    // As Flux would put it back.
    admin.create(binding("lingering/from-git", ("ClusterRole", "edit"), &[user("lingering-a")]));
    assert_eq!(found(), ["lingering/from-git"]);

    cluster_wide("lingering-view", "view");
    home.settings("[tenancy]\nlasting-bindings = ['lingering-view']");
    home.run("tenant members lingering --remove --user lingering-a --yes").exits(0).says("lasting-bindings intend");
}

#[test]
#[ignore = "needs a control plane"]
fn a_tenant_goes_with_its_bindings_instances_and_namespaces_in_that_order() {
    let plane = Plane::start(&[System::Catalog]);
    let (home, admin) = (plane.home(), plane.admin());
    admin.create_all(stocked(broker("shared", json!({})), &two_plans()));
    admin.create_all([namespace("shop", "blue"), namespace("search", "blue"), namespace("crm", "green")]);
    let held = json!({"metadata": {"finalizers": ["kubernetes-incubator/service-catalog"]}});
    let bound =
        admin.create(merged(service("ServiceBinding", "shop/db", json!({"instanceRef": {"name": "db"}})), held));
    let [own, others] = ["shop/db", "crm/db"].map(|key| admin.create(instance(key, &two_plans()[0])));

    home.run("tenant delete bleu --with-namespaces --dry-run").exits(2);
    home.run("tenant delete blue --dry-run").exits(2).says("--with-namespaces");
    let line = "tenant delete blue --with-namespaces --confirm blue --wait 1s";
    home.run(line).exits(4).says("Namespace search").says("ServiceBinding shop/db is held by");
    assert!(admin.is_intact(&own));
    admin.patch(&bound, json!({"metadata": {"finalizers": null}}));
    home.run("ops resume").exits(0).omits("consent again");
    assert_eq!(["shop", "search"].map(|name| admin.find(&namespace(name, ""))), [None, None]);
    assert!(admin.is_intact(&others));
}
