use itertools::Itertools;
use proptest::prelude::*;
use proptest::sample::{Index, select, subsequence};
use tenure::areas::catalog::declaration::{Declaration, Restriction, Viewer};
use tenure::areas::catalog::expression::{Clause, Expression, Group, Operator, PLAN_PROPERTIES};
use tenure::areas::catalog::{crd, kubernetes_name, lookup};
use tenure::text::Str;

use crate::support::catalog::*;
use crate::support::objects::*;
use crate::support::*;

const WORD: &str = "[a-zA-Z0-9]([a-z._-]{0,4}[a-z0-9])?|for|in|tenant";

fn expressions() -> impl Strategy<Value = Expression> {
    use Operator::*;
    let words = |pattern: &'static str, sizes| prop::collection::vec(pattern.prop_map(Str::from), sizes);
    let test = prop_oneof![
        (select(vec![Equals, Differs]), prop_oneof![words(WORD, 1..2), words("", 1..2)]),
        (select(vec![In, NotIn]), prop_oneof![words(WORD, 1..4), words("a?", 1..4)]),
        (select(vec![Above, Below]), words("[0-9]{1,5}", 1..2)),
        (select(vec![Exists, Absent]), Just(Vec::new())),
    ];
    let clause = (select(PLAN_PROPERTIES), test).prop_map(|(property, (operator, values))| Clause {
        property: property.into(),
        operator,
        values,
    });
    let audience = prop::option::of((select(vec![Group::Namespace, Group::Tenant]), words(WORD, 1..4)));
    (prop::collection::vec(clause, 1..4), audience).prop_map(|(clauses, audience)| Expression { clauses, audience })
}

const NAMESPACES: [Viewer; 5] = [
    Viewer { namespace: "a", tenant: "blue" },
    Viewer { namespace: "b", tenant: "blue" },
    Viewer { namespace: "c", tenant: "green" },
    Viewer { namespace: "d", tenant: "" },
    Viewer { namespace: "e", tenant: "" },
];

const TENANTS: [Viewer; 3] = [
    Viewer { namespace: "", tenant: "blue" },
    Viewer { namespace: "", tenant: "green" },
    Viewer { namespace: "", tenant: "red" },
];

fn declarations() -> impl Strategy<Value = Declaration> {
    let entry = (
        select(vec!["spec.externalName==small", "spec.externalName!=small", "spec.externalID in (P-db-large)"]),
        select(vec!["", " for namespace==[a]", " for namespace==[a, d]", " for tenant==[blue]"]),
    );
    let entries = prop::collection::vec(entry.prop_map(|(test, audience)| format!("{test}{audience}")), 0..3);
    let classes = subsequence(vec!["spec.externalName==db", "spec.externalName!=db for namespace==[d]"], 0..2);
    (subsequence(vec!["a", "c", "d"], 0..=3), subsequence(vec!["blue", "green"], 0..=2), classes, entries)
        .prop_filter_map("a `for` names what is not listed", |(namespaces, tenants, classes, plans)| {
            let mut lists = json!({"serviceClass": classes, "servicePlan": plans});
            if !namespaces.is_empty() || !tenants.is_empty() {
                (lists["namespaces"], lists["tenants"]) = (json!(namespaces), json!(tenants));
            }
            Declaration::parse(&json!({"catalogRestrictions": lists})).ok()
        })
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn printing_and_then_parsing_is_the_identity(expression in expressions()) {
        prop_assert_eq!(Expression::parse(&expression.to_string(), PLAN_PROPERTIES), Ok(expression));
    }

    #[test]
    fn any_text_is_an_expression_or_a_fault_with_its_spot(
        text in r"(name|spec\.free| for | in |notin|namespace|tenant|==|!=|[ ,!<>=()\[\]“a1-]|.){0,12}",
    ) {
        match Expression::parse(&text, PLAN_PROPERTIES) {
            Ok(parsed) => prop_assert_eq!(Expression::parse(&parsed.to_string(), PLAN_PROPERTIES), Ok(parsed)),
            Err(fault) => prop_assert!(fault.pointing_at(&text).ends_with('^')),
        }
    }

    #[test]
    fn the_policys_table_says_what_the_declaration_does(
        mut declaration in declarations(),
        toggles in prop::collection::vec((any::<Index>(), 0..4usize, any::<bool>()), 0..8),
    ) {
        let (catalog, viewers) = (offers(&["db", "queue"], &["small", "large"]), [&NAMESPACES[..], &TENANTS].concat());
        for (viewer, plan, visible) in toggles {
            _ = declaration.toggle(*viewer.get(&viewers), &catalog[plan], visible, &catalog);
        }
        let table = lookup(Some(&declaration), &catalog);
        for (viewer, (plan, offer)) in NAMESPACES.iter().cartesian_product(catalog.iter().enumerate()) {
            let flags = [&table["namespaces"][viewer.namespace], &table["tenants"][viewer.tenant]]
                .map(|at| table["audiences"][at.as_u64().unwrap_or(0) as usize].as_str().unwrap());
            let pair = flags.map(|it| &it[plan + 1..plan + 2]).concat();
            let is_admitted = flags.iter().any(|it| it.starts_with('1')) && ["11", "02", "12", "20", "21", "22"].contains(&&*pair);
            prop_assert_eq!(is_admitted, declaration.shows(*viewer, offer), "{:?} {}", viewer, pair);
        }
    }

    #[test]
    fn a_toggle_changes_exactly_its_own_cell(
        mut declaration in declarations(),
        viewers in select(vec![&NAMESPACES[..], &TENANTS]),
        toggles in prop::collection::vec((any::<Index>(), 0..4usize), 1..6),
    ) {
        let catalog = offers(&["db", "queue"], &["small", "large"]);
        let cells = |it: &Declaration| {
            viewers
                .iter()
                .map(|viewer| catalog.iter().map(|offer| it.shows(*viewer, offer)).collect_vec())
                .collect_vec()
        };
        for (viewer, plan) in toggles.into_iter().map(|(viewer, plan)| (viewer.index(viewers.len()), plan)) {
            let (mut expected, mut toggled) = (cells(&declaration), declaration.clone());
            expected[viewer][plan] ^= true;
            toggled.toggle(viewers[viewer], &catalog[plan], expected[viewer][plan], &catalog).unwrap();
            let is_a_rule = |it: &&Restriction| it.expression.clauses.iter().all(|it| it.property != "spec.externalID");
            prop_assert!(declaration.rules.iter().filter(is_a_rule).all(|it| toggled.rules.contains(it)));
            declaration = Declaration::parse(&toggled.to_spec()).unwrap();
            prop_assert_eq!(cells(&declaration), expected);
        }
    }
}

#[test]
fn objects_are_named_as_service_catalog_names_them() {
    assert_eq!(["a.b-c", "Zz", "-a..b-"].map(kubernetes_name), ["a.b-c", "z5azz7az", "z2dza.z2ezbz2dz"]);
    assert_eq!(kubernetes_name(&"a".repeat(64)), format!("{}-014842d480b571495a4a0363793f7367", "a".repeat(30)));
}

#[test]
fn a_bad_declaration_is_refused_with_its_spot() {
    let home = Home::new();
    for (entry, words) in [
        ("spec.externalName==“plan-A”", "servicePlan[0], column 20: “ is a quotation mark"),
        ("spec.externalNam!=plan-A", "column 1: expected one of name, "),
        ("name==a for namespace==[shop", "column 29: expected a comma or ]"),
        ("name==a for namespace==[shop, sho]", "column 31: namespace sho is not listed"),
    ] {
        let declared = visibility("shared", json!({"namespaces": ["shop"], "servicePlan": [entry]}));
        home.write("bad.json", declared.to_string());
        home.run("--demo --context demo-eu visibility apply -f bad.json --yes").exits(2).says("bad.json").says(words);
    }
}

#[test]
fn a_grant_and_a_revoke_are_finished_in_the_demo() {
    let home = Home::new();
    let mut console = Console::demo(&home, "plans");
    console.resize(80, 24).shows("Plans [6]").snapshot("plans").press("enter").shows("Plans by tenant in demo-eu");
    console.press("j l").shows("postgres/large for green is hidden by").press("space").snapshot("matrix");
    console.resize(120, 40).press("enter").shows("Becomes visible").finish("shared").press("esc");
    console.shows("postgres/large for green is visible").hides("1 cell");

    console
        .press("h space")
        .shows("1 cell to revoke")
        .press("enter")
        .shows("shop/orders")
        .finish("shared")
        .press("esc");
    console.shows("postgres/large for blue is hidden by").press("esc").hides("not synced");
    console.command("instances").filter("hidden").shows("[1/4]").shows("orders-web");
}

#[test]
fn the_matrix_shows_edited_entries_as_they_are_typed_and_leaves_hand_made_brokers_alone() {
    let home = Home::new();
    let mut console = Console::demo(&home, "plans");
    console.shows("Plans [6]").press("enter").shows("postgres/ha for blue is hidden by").press("G t");
    console.shows("Plans by namespace").shows("from hand-made ServiceBrokers, in search");
    console.press("space").shows("which tenure leaves alone").press("t g e").shows("spec of PlanVisibility shared");
    console.types("oops: 1").press("enter").shows("unknown field `oops`");
    console.press("up").types("#").hides("unknown field").press("down ctrl-e enter");
    console.paste("  serviceClass: [name==redis]").shows("for blue is hidden by \"name==redis\"");
    console.press("ctrl-s").shows("Becomes hidden").finish("shared").press("esc").hides("spec of PlanVisibility");
    console.shows("for blue is hidden by \"name==redis\"");
}

#[test]
fn a_tenants_page_and_a_namespace_move_show_plans_and_instances() {
    let home = Home::new();
    let mut console = Console::demo(&home, "tenants");
    console.command("tenant green").filter("postgres").shows("contacts").shows("plan hidden").shows("Service ");
    let moving = |line: &str| home.run(&format!("--demo --context demo-eu namespace move {line} --dry-run")).exits(0);
    moving("shop --to green").says("Plans that shop loses").says("postgres/large of shared, in use by orders");
    moving("shop --to pay").says("Plans that shop gains").says("postgres/ha of shared").omits("Plans that shop loses");
}

#[test]
fn nothing_is_deleted_from_under_a_live_instance_unless_glass_is_broken() {
    let live = instance("shop/orders", &two_plans()[0]);
    let rest = vec![crd(), namespace("shop", ""), broker_secret("default"), live.clone()];
    let lab = || Lab::new([stocked(broker("shared", locked()), &two_plans()), rest.clone()].concat());
    for line in ["delete clusterservicebroker shared", "delete secret login -n default", "delete ns shop"] {
        let (refusing, emptied) = (lab(), lab());
        refusing.refuses(line, "broker-in-use");
        refusing.refuses(line, "shop/orders");
        Lab::drive(refusing.begin(line, Some("broker-in-use")).unwrap(), Some(PATIENCE)).unwrap();
        emptied.run("delete serviceinstance orders -n shop").unwrap();
        let plan = emptied.run(line).unwrap();
        assert_eq!(plan.contains("delete them first"), line.contains("secret"), "{plan}");
    }
}

#[test]
fn findings_name_hidden_and_removed_plans_and_missing_secrets() {
    let offers = offers(&["db"], &["plan-A", "plan-B", "plan-C"]);
    let mut objects = stocked(broker("shared", locked()), &offers);
    objects.last_mut().unwrap()["status"] = json!({"removedFromBrokerCatalog": true});
    objects.extend([
        visibility("shared", example()),
        instance("namespace-1/fine", &offers[0]),
        instance("namespace-1/hidden", &offers[1]),
        instance("namespace-3/removed", &offers[2]),
        instance("namespace-4/unlisted", &offers[0]),
    ]);
    let report = Home::new().run_on(&objects, "check -o json").exits(1);
    assert_eq!(report.findings("plan-visibility"), ["namespace-1/hidden", "namespace-4/unlisted"]);
    assert_eq!(report.findings("plan-removed"), ["namespace-3/removed"]);
    // Files say nothing about Secrets, so there the broker's own condition counts.
    report.omits("broker-secret-missing");
    let failing = json!({"type": "Ready", "status": "False", "message": "secrets \"login\" not found"});
    let failing = merged(objects.remove(0), json!({"status": {"conditions": [failing]}}));
    assert_eq!(Home::new().run_on(&[failing], "check -o json").findings("broker-secret-missing"), ["/shared"]);

    let lab = Lab::new(vec![broker("shared", locked())]);
    let mut console = lab.console(&lab.home, "findings");
    console.shows("broker-secret-missing");
    lab.user.create(broker_secret("default"));
    console.hides("broker-secret-missing");
}

fn declare(lab: &Lab, object: Value, flags: &str) -> Result<String, String> {
    let file = lab.home.write("declared.json", object.to_string());
    lab.run(&format!("visibility apply -f {} {flags}", file.display()))
}

fn catalog_index(more: impl IntoIterator<Item = Value>) -> Lab {
    let homes = [crd(), namespace("shop", "blue"), namespace("crm", "green")];
    Lab::new(homes.into_iter().chain(stocked(broker("shared", json!({})), &two_plans())).chain(more).collect())
}

fn admitted(lab: &Lab, namespace: &str) -> Vec<bool> {
    two_plans().iter().map(|offer| lab.user.admits(&instance(&format!("{namespace}/new"), offer))).collect()
}

fn findings(lab: &Lab) -> String {
    let engine = lab.engine();
    let store = engine.store_view(RUNTIME.block_on(engine.sources.load(&engine.registry.judged_kinds())));
    store.report().findings.iter().map(|it| format!("{}: {}", it.rule, it.message)).join("\n")
}

#[test]
fn a_tenants_cell_reaches_its_namespaces_that_entries_name() {
    let lab = catalog_index([]);
    declare(&lab, visibility("shared", json!({"namespaces": ["crm"], "tenants": ["blue"]})), "").unwrap();
    lab.run("visibility revoke shared --plan plan-A --tenant green").unwrap();
    lab.run("visibility revoke shared --plan plan-B -n shop").unwrap();
    assert_eq!([admitted(&lab, "crm"), admitted(&lab, "shop")], [[false, true], [true, false]]);
    lab.run("visibility grant shared --plan plan-B --tenant blue").unwrap();
    assert_eq!([admitted(&lab, "crm"), admitted(&lab, "shop")], [[false, true], [true, true]]);
}

#[test]
fn a_plain_broker_does_not_open_a_declared_one() {
    let (lab, declared) = (catalog_index([]), visibility("shared", json!({"tenants": ["blue", "bleu"]})));
    assert!(declare(&lab, declared, "").unwrap().contains("have no namespace\n  bleu"));
    for stock in [json!({"relistBehavior": "Manual"}), json!({"catalogRestrictions": {"servicePlan": ["name!=a"]}})] {
        let refusal = declare(&lab, broker("shared", stock), "").unwrap_err();
        assert!(refusal.contains("open the broker to all"), "{refusal}");
    }
    assert_eq!(admitted(&lab, "crm"), [false, false]);
    declare(&lab, broker("shared", json!({"catalogRestrictions": {}, "insecureSkipTLSVerify": true})), "").unwrap();
    assert_eq!(admitted(&lab, "crm"), [true, true]);
    declare(&lab, broker("shared", json!({})), "").unwrap();
    assert!(lab.user.find(&broker("shared", json!({}))).unwrap()["spec"]["insecureSkipTLSVerify"].is_null());
}

#[test]
fn delivery_by_brokers_leaves_nothing_open_unreported() {
    let (lab, declared) = (catalog_index([]), visibility("shared", json!({"tenants": ["blue"]})));
    let source = broker("shared", json!({}));
    lab.user.patch(&source, json!({"spec": {"catalogRestrictions": {"servicePlan": ["spec.externalName==plan-A"]}}}));
    declare(&lab, declared.clone(), "").unwrap();
    declare(&lab, declared.clone(), "--delivery Brokers").unwrap();
    // No catalog controller has taken the cluster-wide plans away yet.
    assert_eq!(admitted(&lab, "crm"), [false, false]);
    let catalog = lab.user.find(&declared).unwrap()["status"]["catalog"].to_string();
    assert!(catalog.contains("plan-A") && !catalog.contains("plan-B"), "{catalog}");

    let slips = [
        (namespace("shop", ""), json!({"metadata": {"labels": {TENANT: "green"}}})),
        (source, json!({"spec": {"catalogRestrictions": {"serviceClass": null}}})),
    ];
    for (object, slip) in slips {
        assert_eq!(findings(&lab), "");
        lab.user.patch(&object, slip);
        assert!(findings(&lab).contains("is not synced"));
        declare(&lab, declared.clone(), "--delivery Brokers").unwrap();
    }
}

#[test]
fn a_copied_secret_is_neither_another_brokers_nor_a_namespaces_own() {
    let elsewhere = json!({"authInfo": {"bearer": {"secretRef": {"namespace": "crm"}}}});
    let other = merged(broker_secret("crm"), json!({"data": {"token": "b3RoZXI="}}));
    let brokers = [broker("one", locked()), broker("another", merged(locked(), elsewhere))];
    let lab = catalog_index(brokers.into_iter().chain([broker_secret("default"), other]));
    let deliver = |name, credentials| {
        let flags = format!("--delivery Brokers --credentials {credentials}");
        declare(&lab, visibility(name, json!({"tenants": ["blue"]})), &flags).unwrap()
    };
    deliver("one", "Copy");
    deliver("another", "Copy");
    assert_eq!(lab.user.find(&broker_secret("shop")).unwrap()["data"], broker_secret("shop")["data"]);
    assert!(findings(&lab).contains("shop: another broker logs in there with a Secret login"));
    let rename = |name| {
        lab.user.patch(
            &broker("another", json!({})),
            json!({"spec": {"authInfo": {"bearer": {"secretRef": {"name": name}}}}}),
        );
        deliver("another", "Copy");
    };
    lab.user.create(object("v1 Secret", "crm/own", json!({"data": {"token": "b3RoZXI="}})));
    ["own", "login"].into_iter().for_each(rename);
    let copy = lab.user.find(&service("ServiceBroker", "shop/another", json!({}))).unwrap();
    assert_eq!(copy["spec"]["authInfo"]["bearer"]["secretRef"]["name"], "own");
    deliver("one", "PerNamespace");
    assert!(findings(&lab).contains("shop: its Secret login is tenure's copy"));
}
