use proptest::prelude::*;
use tenure::areas::flux::repo::{FieldEdit, WorkTree, repository_id};
use tenure::areas::tenancy::renamed;

use crate::support::objects::*;
use crate::support::*;

#[test]
fn orphans_are_objects_whose_labels_name_a_kustomization_that_lacks_them() {
    let ready = merged(
        kustomization("a/app", json!({}), &["a_listed__ConfigMap"]),
        json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}}),
    );
    let made_by = |name: &str, owner| merged(config_map(&format!("a/{name}")), applied_by(owner));
    let objects = [
        ready,
        made_by("listed", "a/app"),
        made_by("dropped", "a/app"),
        made_by("abandoned", "a/gone"),
        config_map("a/by-hand"),
    ];
    assert_eq!(
        Home::new().run_on(&objects, "check -o json").exits(0).findings("flux-orphan"),
        ["a/abandoned", "a/dropped"]
    );
}

#[test]
fn a_kustomization_stuck_deleting_is_explained_with_both_exits() {
    let mut stuck = aged(kustomization("a/app", json!({"serviceAccountName": "blue"}), &["a_web_apps_Deployment"]), 2);
    stuck["metadata"]["deletionTimestamp"] = stuck["metadata"]["creationTimestamp"].clone();
    let other = object("rbac.authorization.k8s.io/v1 RoleBinding", "a/other", json!({}));
    Home::new()
        .run_on(&[stuck, other], "check -o json")
        .exits(1)
        .says("a/blue has no RoleBinding left")
        .says("WILL be deleted")
        .says("spec.suspend");
}

#[test]
fn a_former_tenants_access_is_found_by_subject() {
    let binding = |name: &str, subject: Value| {
        object("rbac.authorization.k8s.io/v1 RoleBinding", &format!("shop/{name}"), json!({"subjects": [subject]}))
    };
    let objects = [
        namespace("shop", "green"),
        namespace("search", "blue"),
        binding("a", json!({"kind": "Group", "name": "oidc:blue-team"})),
        binding("b", json!({"kind": "ServiceAccount", "name": "ci", "namespace": "search"})),
        binding("blue", json!({"kind": "Group", "name": "green-team"})),
        binding("d", json!({"kind": "Group", "name": "blueprints"})),
        binding("e", json!({"kind": "User", "name": "kim@blue.example.com"})),
    ];
    assert_eq!(Home::new().run_on(&objects, "check -o json").findings("former-tenant-access"), ["shop/a", "shop/b"]);
}

#[test]
fn names_and_urls_are_matched_as_wholes() {
    assert_eq!(
        [renamed("dev-team-sa", "dev-team", "ops"), renamed("blueprint", "blue", "green")],
        [Some("ops-sa".into()), None]
    );
    let spellings = [
        "https://bot:x@Git.example.com/org/fleet.git",
        "ssh://git@git.example.com:22/org/fleet",
        "git@git.example.com:org/fleet.git",
    ];
    assert_eq!(spellings.map(repository_id), ["git.example.com/org/fleet"; 3]);
}

#[test]
fn a_folder_outside_the_applied_path_is_not_blamed_on_a_missing_list() {
    let home = Home::new();
    home.write("repo/production/kustomization.yaml", "resources: []\n");
    let [folder, root] = ["base/green", "production"].map(std::path::Path::new);
    let why = WorkTree::read(&home.path("repo")).unwrap().enlist(folder, folder, root).unwrap_err().to_string();
    assert!(why.starts_with("base/green lies outside production"), "{why}");
}

#[test]
fn both_wizards_are_finished_in_the_demo() {
    let home = Home::new();
    let mut console = Console::demo(&home, "namespaces");
    console
        .filter("^shop demo-eu")
        .shows("[1/")
        .choose("namespace move")
        .types("green")
        .resize(80, 24)
        .snapshot("move-form");
    console
        .press("enter")
        .shows("Type shop:")
        .resize(100, 60)
        .snapshot("move-impact")
        .finish("shop")
        .press("enter")
        .shows("green");
    console
        .command("ks")
        .filter("^ledger")
        .shows("[1/")
        .choose("kustomization handover")
        .types("books")
        .press("enter")
        .finish("apps");
    console
        .press("enter")
        .shows("books")
        .command("findings")
        .shows("Findings [")
        .hides("so far")
        .filter("demo-eu !intermediate !plan")
        .shows("[0/");
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn an_edit_changes_its_field_and_keeps_comments_other_documents_and_line_ends(
        labels in prop::sample::select(vec![
            "", "  labels:\n", "  labels: {}\n", "  labels: {a: b}\n",
            "  labels:\n    team: blue # mine\n", "  labels:\n    'team': \"blue\"\n",
        ]),
        subjects in prop::sample::select(vec![
            "", "subjects:\n", "subjects: []\n", "subjects: [x, y]\n", "subjects:\n- x\n", "subjects:\n  - y\n  - x\n",
        ]),
        value in prop::sample::select(vec!["green", "123", "true", "a: b", "no"]),
        (on_list, present, crlf) in any::<(bool, bool, bool)>(),
    ) {
        let (first, last) = ("# top\nkind: First\n---\n", "---\n# bottom\nkind:   Last\n");
        let text = format!("{first}kind: Second # second\nmetadata:\n  name: n\n{labels}{subjects}z: 1\n{last}");
        let ends = |text: &str| if crlf { text.replace('\n', "\r\n") } else { text.into() };
        let (home, path) = (Home::new(), std::path::Path::new("a.yaml"));
        home.write("repo/a.yaml", ends(&text));
        let edit = match on_list {
            true => FieldEdit::Item { list: "subjects".into(), item: json!("x"), present },
            false => FieldEdit::Field { path: ["metadata", "labels", "team"].map(String::from).into(), value: json!(value) },
        };
        let mut tree = WorkTree::read(&home.path("repo")).unwrap();
        prop_assert_eq!(tree.edit(path, 1, &edit).map_err(|error| error.to_string()), Ok(()));
        let after =
            tree.edits.get(path).map_or(ends(&text), |bytes| String::from_utf8(bytes.clone().unwrap()).unwrap());
        prop_assert!(
            after.starts_with(&ends(first)) && after.ends_with(&ends(last)) && after.contains("Second # second"),
            "{}",
            after
        );
        prop_assert_eq!(after.contains("# mine"), text.contains("# mine"));
        prop_assert!(edit.holds_in(&serde_saphyr::from_multiple::<Value>(&after).unwrap()[1]), "{}", after);
    }
}

#[test]
fn variables_are_filled_in_as_flux_does_or_left_unknown() {
    let variables = tenure::areas::flux::repo::Variables::of(
        &json!({"substitute": {"A": "eu-west", "EMPTY": ""}}),
        [Some(vec![("SECRET".into(), None)])],
    );
    for (text, filled) in [
        ("${A} $A $${A}", Some("eu-west $A ${A}")),
        ("${EMPTY:=x} ${UNSET:-${A}} ${A=x}", Some("x eu-west eu-west")),
        (
            "${A^^} ${#A} ${A:3} ${A:0:2} ${A/e/E} ${A//e/E} ${A#eu-} ${A%-west}",
            Some("EU-WEST 7 west eu Eu-west Eu-wEst west eu"),
        ),
        ("${UNSET}", None),
        ("${SECRET:=x}", None),
        ("${A##*-}", None),
    ] {
        let result = variables.fill(json!({"text": text}));
        assert_eq!((&result.object["text"], result.is_complete), (&json!(filled.unwrap_or(text)), filled.is_some()));
    }
}
