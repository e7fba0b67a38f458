//! The engine and the API server evaluate the same policy text. Here they must agree on every generated request.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tenure::engine::{Admission, Decision, Engine, LiveReader, decisions, reference_of, with_waiver};
use tenure::sources::{Action, Attribution, ContextSelection, Identity, Sources, Write, open_contexts};

use crate::support::catalog::*;
use crate::support::objects::*;
use crate::support::*;

/// Objects that exist, and the ways to vary them. Each request creates, patches or deletes one.
struct Family {
    existing: Vec<Value>,
    placeholders: Vec<Value>,
    patches: Vec<Value>,
    users: Vec<Identity>,
}

fn meta(field: &str, value: Value) -> Value {
    json!({"metadata": {field: value}})
}

fn user(name: &str, group: &str) -> Identity {
    Identity::user(name, &[group, "writers", "system:authenticated"])
}

fn namespaces(admin: &User) -> Family {
    let level = |level: Value| meta("labels", json!({"pod-security.kubernetes.io/enforce": level}));
    let existing = [
        namespace("d-blue", "blue"),
        namespace("d-green", "green"),
        namespace("d-none", ""),
        merged(namespace("d-open", "blue"), level(json!("privileged"))),
    ];
    let mut patches =
        [json!("blue"), json!("green"), Value::Null].map(|it| meta("labels", json!({TENANT: it}))).to_vec();
    patches.extend([json!("privileged"), json!("baseline"), json!("restricted"), Value::Null].map(level));
    patches.extend([
        meta("labels", json!({"a": "b"})),
        meta("annotations", json!({"note": "x"})),
        meta("annotations", json!({"openshift.io/node-selector": "", "kubernetes.io/description": "x"})),
        meta("labels", json!({"app.kubernetes.io/name": "x", "anistio.io/rev": "x"})),
        meta("annotations", json!({"opflex.cisco.com/endpoint-group": "{}"})),
        meta("ownerReferences", json!([{"apiVersion": "v1", "kind": "Namespace", "name": "x", "uid": "1"}])),
    ]);
    let placeholders = vec![
        namespace("d-new", "blue"),
        namespace("d-new", "blue"),
        namespace("d-new", ""),
        namespace("kube-new", "blue"),
        namespace("flux-system", "green"),
    ];
    let users = vec![
        user("blue", "blue-team"),
        user("blue", "blue-team"),
        user("green", "green-team"),
        user("backup", "backups"),
        user("root", "operators"),
    ];
    Family { existing: existing.map(|it| admin.create(it)).into(), placeholders, patches, users }
}

/// In the namespaces of the first family. Its members have rights there, and none across the cluster.
fn managed_objects(admin: &User) -> Family {
    let managed = meta("labels", json!({"app.kubernetes.io/managed-by": "tenure"}));
    let binding = |key: &str, group: &str| {
        let body = json!({"roleRef": {"kind": "ClusterRole", "name": "cluster-admin"}, "subjects": [{"kind": "Group", "name": group}]});
        object("rbac.authorization.k8s.io/v1 RoleBinding", key, body)
    };
    let existing = [
        binding("d-blue/own", "locals"),
        binding("d-none/own", "locals"),
        binding("d-blue/tenure:own", "others"),
        merged(config_map("d-blue/copy"), managed.clone()),
    ];
    Family {
        existing: existing.map(|it| admin.create(it)).into(),
        placeholders: vec![
            binding("d-blue/new", "system:authenticated"),
            binding("d-none/new", "system:authenticated"),
        ],
        patches: vec![
            managed.clone(),
            meta("finalizers", json!(["example.com/hold"])),
            meta("annotations", json!({"a": "b"})),
        ],
        users: vec![Identity::user("local", &["locals", "system:authenticated"]), user("root", "operators")],
    }
}

fn managed_brokers(admin: &User) -> Family {
    let managed = meta("labels", json!({"app.kubernetes.io/managed-by": "tenure"}));
    let broker = |key| merged(service("ServiceBroker", key, json!({"url": "http://127.0.0.1"})), managed.clone());
    let specs = [json!({"relistRequests": 1}), json!({"url": "http://127.0.0.2"}), json!({"url": null})];
    Family {
        existing: vec![admin.create(broker("d-blue/copy"))],
        placeholders: vec![broker("d-blue/new")],
        patches: specs.map(|spec| json!({"spec": spec})).into(),
        users: vec![Identity::user("local", &["locals", "system:authenticated"]), user("root", "operators")],
    }
}

fn intermediates(admin: &User) -> Family {
    let (wanted, unwanted) = (plant_tree(admin, "d-wanted"), plant_tree(admin, "d-unwanted"));
    admin.patch(&unwanted[1], json!({"spec": {"feeds": []}}));
    let localization = |name, by: &str| {
        clusternet(
            "Localization",
            &format!("d-wanted-child/{name}"),
            meta("labels", json!({"clusternet.io/created-by": by})),
        )
    };
    let mut existing = [&wanted[1..], &unwanted[1..3]].concat();
    existing.extend([localization("made", "clusternet-hub"), localization("own", "kim")].map(|it| admin.create(it)));
    existing.extend(["d-wanted", "d-wanted-child"].map(|name| namespace(name, "")));
    for name in ["bases.apps.clusternet.io", "operations.tenure.dev", "projects.core.gardener.cloud"] {
        existing.push(object("apiextensions.k8s.io/v1 CustomResourceDefinition", name, json!({})));
    }
    let patches = vec![
        json!({"spec": {"preserveUnknownFields": false}}),
        json!({"spec": {"charts": null}}),
        meta("labels", json!({"a": "b"})),
        meta("labels", json!({"apps.clusternet.io/subs.uid": null})),
        meta("labels", json!({"apps.clusternet.io/config.name": "x"})),
        meta("finalizers", json!(["example.com/hold"])),
        owned_by(&wanted[0]),
    ];
    let root = user("root", "operators");
    let mut unreasoned = with_waiver(&root, "intermediate-protected", "x");
    unreasoned.extra.clear();
    let controller = user(tenure::areas::clusternet::CONTROLLER, "controllers");
    let users =
        vec![with_waiver(&root, "intermediate-protected", "x"), unreasoned, root, controller.clone(), controller];
    Family { existing, placeholders: Vec::new(), patches, users }
}

fn shoots(admin: &User) -> Family {
    let own = json!({"cloudProfile": {"kind": "NamespacedCloudProfile", "name": "own"}});
    let specs = [native(), legacy(), json!({}), merged(native(), own.clone()), own.clone()];
    let places = [("eu", "eu"), ("eu", "plain"), ("us", "eu"), ("eu", "")];
    let all = |prefix: &str| {
        let shoots = itertools::iproduct!(&specs, places).enumerate();
        shoots
            .map(|(n, (spec, (region, seed)))| shoot(&format!("probed/{prefix}{n}"), region, seed, spec.clone()))
            .collect::<Vec<_>>()
    };
    let changes = [
        native(),
        legacy(),
        own,
        json!({"accessRestrictions": null}),
        json!({"seedSelector": null}),
        json!({"seedName": "plain"}),
        json!({"seedName": "eu"}),
        json!({"purpose": "testing"}),
    ];
    let root = user("root", "operators");
    Family {
        existing: all("old").into_iter().map(|it| admin.create(it)).collect(),
        placeholders: all("new").into_iter().map(|it| merged(it, json!({"status": null}))).collect(),
        patches: changes.map(|spec| json!({"spec": spec})).into(),
        users: vec![with_waiver(&root, "shoot-restriction-kept", "x"), root.clone(), root],
    }
}

/// In the namespaces of the first family.
fn instances(admin: &User) -> Family {
    let (declared, free) = (offers(&["db"], &["plan-A", "plan-B", "plan-C"]), offers(&["queue"], &["plan-A"]));
    admin.create_all(
        [stocked(broker("shared", json!({})), &declared), stocked(broker("free", json!({})), &free)].concat(),
    );
    let entries = ["spec.externalName==plan-A for namespace==[d-none]", "spec.externalName!=plan-B for tenant==[blue]"];
    admin.create(visibility("shared", json!({"namespaces": ["d-none"], "tenants": ["blue"], "servicePlan": entries, "grantedPlans": ["spec.externalName==plan-C for namespace==[d-none]"]})));
    let mut specs: Vec<_> =
        [declared, free, offers(&["db"], &["unheard-of"])].iter().flatten().flat_map(styles).collect();
    specs.extend([json!({"serviceClassExternalName": "db"}), json!({"parameters": {"a": "b"}})]);
    let all = |prefix: &str| {
        let instances = itertools::iproduct!(["d-blue", "d-green", "d-none"], specs.iter().enumerate());
        instances
            .map(|(home, (n, spec))| service("ServiceInstance", &format!("{home}/{prefix}{n}"), spec.clone()))
            .collect()
    };
    Family {
        placeholders: all("new"),
        existing: admin.create_all(all("old")),
        patches: specs.iter().map(|spec| json!({"spec": spec})).collect(),
        users: vec![user("root", "operators")],
    }
}

fn generate(dice: &mut Dice, family: &Family, live: &LiveReader) -> Write {
    let existing = live.require(&reference_of(&dice.pick(&family.existing))).unwrap();
    match dice.pick(&["create", "patch", "patch", "delete"]) {
        "create" if !family.placeholders.is_empty() => {
            let (blank, patch) = (dice.pick(&family.placeholders), dice.pick(&family.patches));
            live.creation(merged(blank, dice.pick(&[patch, json!({})]))).unwrap()
        }
        "delete" | "create" => Write::new(existing, Action::Delete),
        // The server refuses fields that a built-in kind lacks before any policy sees them.
        _ if existing.resource.kind == "Namespace" && family.placeholders.is_empty() => {
            Write::new(existing, Action::Delete)
        }
        _ => Write::patch(existing, dice.pick(&family.patches)),
    }
}

fn engine(home: &Home) -> Arc<Engine> {
    let choice = ContextSelection { kubeconfig: Some(home.kubeconfig.clone().into()), ..ContextSelection::default() };
    let (sources, _) = Sources::of_clusters(open_contexts(&choice, RUNTIME.handle()).unwrap().0);
    Engine::new(tenure::areas::registry(Default::default()), sources, None, home.folders())
}

#[test]
#[ignore = "needs a control plane"]
fn the_engines_verdict_equals_the_servers() {
    let plane = Plane::start(&SYSTEMS);
    let (admin, home) = (plane.admin(), plane.home());
    plant_probe_material(&admin);
    // Made before enforcement, so that violations exist to be edited.
    let families = [
        namespaces(&admin),
        intermediates(&admin),
        shoots(&admin),
        instances(&admin),
        managed_objects(&admin),
        managed_brokers(&admin),
    ];
    home.run("controller --once").exits(0);
    let groups = ["", "apps.clusternet.io", "apiextensions.k8s.io", "core.gardener.cloud", "servicecatalog.k8s.io"];
    admin.grant("writers", "writers", json!([{"apiGroups": groups, "resources": ["*"], "verbs": ["*"]}]));
    home.run("enforce install --yes").exits(0);
    for tenant in ["blue", "green"] {
        home.run(&format!("tenant create {tenant} --group {tenant}-team --yes")).exits(0);
    }

    let engine = engine(&home);
    let (live, mut dice) = (LiveReader::new(&engine, "admin").unwrap(), Dice::new(0x0707_0707_0707_0707));
    let mut outcomes: BTreeMap<&str, BTreeSet<Option<usize>>> = BTreeMap::new();
    let mut compare = |live: &LiveReader, family: &Family| {
        let (write, user) = (generate(&mut dice, family, live), dice.pick(&family.users));
        let mut denials = Vec::new();
        for rule in engine.registry.rules() {
            let covering = rule.policies.iter().filter(|policy| policy.covers(&Admission::of(&write, &user)));
            for (policy, decision) in covering.zip(decisions(live, rule, &write, &user, Some(&user))) {
                let validation = match decision {
                    Decision::Allow => None,
                    Decision::Deny(validation, message) => {
                        denials.push(format!(
                            "'{}' with binding '{0}' denied request: {}: {message}",
                            policy.name(),
                            rule.id
                        ));
                        Some(validation)
                    }
                    Decision::Unknown(cause) => panic!("{}: {cause}", policy.name()),
                };
                outcomes.entry(policy.name()).or_default().insert(validation);
            }
        }
        let request = format!("{} {:?} {:?} as {user:?}", write.target(), write.action, write.after());
        match live
            .cluster()
            .wait(live.cluster().dry_run(&write, &Attribution { acting_as: Some(user), ..Attribution::default() }))
        {
            Ok(()) => assert_eq!(denials, [""; 0], "the server allowed {request}"),
            Err(error) => assert!(
                error.is_forbidden() && denials.iter().any(|it| error.to_string().ends_with(it)),
                "{request}\nserver: {error}\nengine: {denials:?}"
            ),
        }
    };
    families.iter().cycle().take(3000).for_each(|family| compare(&live, family));
    // A declaration that was never synced refuses every plan, and so gets a round of its own.
    let status = format!("{}/status", admin.path(&visibility("shared", json!({}))));
    admin.send("PATCH", &status, &json!({"status": null}));
    eventually("the server knows", || !admin.admits(&instance("d-blue/new", &two_plans()[0])));
    let unsynced = LiveReader::new(&engine, "admin").unwrap();
    (0..40).for_each(|_| compare(&unsynced, &families[3]));
    // The tests of the history and of approvals put each validation of those two rules to the server.
    let generated = engine.registry.rules().filter(|rule| !["history-kept", "second-person"].contains(&rule.id));
    for policy in generated.flat_map(|rule| &rule.policies) {
        let every = (0..policy.validation_count()).map(Some).chain([None]).collect();
        assert_eq!(
            outcomes.get(policy.name()),
            Some(&every),
            "{} must both allow and deny by each validation",
            policy.name()
        );
    }
}

#[test]
#[ignore = "needs a control plane"]
fn lean_and_whole_objects_get_the_same_verdict() {
    let plane = Plane::start(&[tenure::sandbox::System::Gardener, tenure::sandbox::System::Clusternet]);
    plant_probe_material(&plane.admin());
    let (shoots, home) = (shoots(&plane.admin()).existing, plane.home());
    let (engine, nobody) = (engine(&home), Identity::default());
    let live = LiveReader::new(&engine, "admin").unwrap();
    let report = engine.store_view(RUNTIME.block_on(engine.sources.load(&engine.registry.judged_kinds()))).report();

    let mut raw_object = Vec::new();
    for (rule, shoot) in
        itertools::iproduct!(engine.registry.rules().filter(|rule| rule.subject.is_some()).collect::<Vec<_>>(), &shoots)
    {
        for decision in decisions(&live, rule, &live.creation(shoot.clone()).unwrap(), &nobody, None) {
            if let Decision::Deny(_, message) = decision {
                raw_object.push((rule.id, reference_of(shoot), message));
            }
        }
    }
    let lean: BTreeSet<_> = report.findings.iter().map(|it| (it.rule, it.object.clone(), it.message.clone())).collect();
    assert_eq!((lean.len(), lean), (6, raw_object.into_iter().collect()));
}
