use crate::support::objects::*;
use crate::support::*;

const NAMESPACE: &str =
    "apiVersion: v1\nkind: Namespace\nmetadata:\n  name: shop\n  labels:\n    toolkit.fluxcd.io/tenant: blue\n";

#[test]
fn bad_files_name_the_file_the_place_and_the_cause() {
    let shoot = "apiVersion: core.gardener.cloud/v1beta1\nkind: Shoot\nmetadata: {name: a, namespace: p}\n";
    let cases = [
        ("a: 1\nb: [1, 2\nc: 3\n".to_owned(), "line 3"),
        ("{\"kind\": \"List\",\n \"items\": [}".into(), "line 2"),
        (
            format!("{NAMESPACE}---\n{shoot}spec: {{accessRestrictions: eu}}"),
            "document 2: Shoot p/a: spec.accessRestrictions: invalid type",
        ),
        (format!("{NAMESPACE}kind: Pod\n"), "duplicate"),
        ("apiVersion: v1\nkind: Namespace\n".into(), "has no metadata.name"),
        ("apiVersion: v1\nkind: List\nitems: [{a: 1}]".into(), "item 1: not a Kubernetes object"),
        ("error: You must be logged in to the server".into(), "not a Kubernetes object"),
        ("apiVersion: v1\nkind: List\nmetadata: {continue: abc}\nitems: []".into(), "one page of a longer list"),
        (String::new(), "is empty"),
    ];
    for (text, cause) in cases {
        let home = Home::new();
        home.write("bad.yaml", text);
        home.run("check --from bad.yaml").exits(2).says("bad.yaml").says(cause);
    }
    let home = Home::new();
    home.write("latin.yaml", b"\xef\xbb\xbfa: 1\nb: caf\xe9");
    home.run("check --from latin.yaml").exits(2).says("latin.yaml: line 2 is not UTF-8");
    home.run("check --from nothing.yaml").exits(2).says("nothing.yaml: No such file");
}

#[test]
fn bad_settings_themes_and_flags_exit_2() {
    let home = Home::new();
    home.run("get shoots --demo -o xml").exits(2).says("--output");
    home.run("explain no-such-rule").exits(2).says("shoot-seed-restriction");
    home.run("--demo --view nothing").exits(2).says("--view nothing");
    home.run("check").exits(2).says("kubeconfig: none found");
    home.settings("theme = 'mine'");
    home.write("config/tenure/themes/mine.toml", "good = 'green'\nbad = 'redish'");
    home.run("--demo").exits(2).says("mine.toml").says("line 2");
    home.settings("[tenancy]\nlable = 'team'");
    home.run("--demo check").exits(2).says("config.toml").says("line 2").says("unknown field `lable`");
}

#[test]
fn files_as_people_save_them_read_the_same() {
    let utf16 = [0xfeff].into_iter().chain(NAMESPACE.encode_utf16()).flat_map(u16::to_le_bytes).collect();
    let items = json!([{"metadata": yaml(NAMESPACE)["metadata"]}]);
    let typed_list = json!({"apiVersion": "v1", "kind": "NamespaceList", "metadata": {"continue": ""}, "items": items});
    let variants: [Vec<u8>; 7] = [
        NAMESPACE.into(),
        NAMESPACE.replace('\n', "\r\n").into(),
        format!("\u{feff}{NAMESPACE}").into(),
        utf16,
        format!("---\n# nothing\n---\n{NAMESPACE}  annotations:\n  creationTimestamp: null\n---\n").into(),
        format!("\u{feff}{:#}", yaml(NAMESPACE)).into(),
        typed_list.to_string().into(),
    ];
    for variant in variants {
        let home = Home::new();
        home.write("folder/deep/ns.YML", variant);
        home.write("folder/values.yaml", "replicas: 2");
        assert_eq!(home.run("get namespaces --from folder -o json").exits(0).json()[0]["tenant"], "blue");
    }
}

#[test]
fn standard_input_is_a_source_and_files_are_read_only() {
    let home = Home::new();
    let file = std::fs::File::open(home.write("ns.yaml", NAMESPACE)).unwrap();
    Home::output(home.command("get tenants --from -").stdin(file)).exits(0).says("blue");
    home.run("--from ns.yaml delete ns shop --confirm shop").exits(3).says("read-only");
}

#[test]
fn an_object_given_twice_must_agree_with_itself() {
    let home = Home::new();
    home.write("a.yaml", NAMESPACE);
    home.write("b.yaml", NAMESPACE.replace("blue", "green"));
    home.run("get tenants --from a.yaml --from a.yaml").exits(0);
    home.run("--from a.yaml get tenants --from b.yaml").exits(2).says("Namespace shop is also in a.yaml");
}

#[test]
fn deep_nesting_and_alias_bombs_are_refused() {
    let levels = (1..12).map(|n| format!("l{n}: &l{n} [{}]\n", format!("*l{}, ", n - 1).repeat(9)));
    for text in
        [format!("l0: &l0 x\n{}", levels.collect::<String>()), format!("a: {}{}", "[".repeat(5000), "]".repeat(5000))]
    {
        let home = Home::new();
        home.write("bomb.yaml", text);
        home.run("check --from bomb.yaml").exits(2).says("bomb.yaml");
    }
}

#[test]
fn tenants_join_by_configured_label_and_alias() {
    let home = Home::new();
    home.settings("[tenancy]\nlabel = 'team'\naliases = { payments = 'pay' }");
    let labelled = object("v1 Namespace", "ledger", json!({"metadata": {"labels": {"team": "pay"}}}));
    let project = gardener("Project", "payments", json!({"spec": {"namespace": "garden-x1"}}));
    let rows = home.run_on(&[labelled, project, namespace("other", "blue")], "get tenants -o json").json();
    assert_eq!(
        (rows.as_array().unwrap().len(), &rows[0]["name"], &rows[0]["origin"]),
        (1, &json!("pay"), &json!(["Gardener", "label"]))
    );
}

#[test]
fn an_id_in_two_inventories_is_a_finding_unless_the_clusters_differ() {
    let remote =
        kustomization("a/remote", json!({"kubeConfig": {"secretRef": {"name": "edge"}}}), &["_shop__Namespace"]);
    let objects = [
        kustomization("a/one", json!({}), &["_shop__Namespace", "shop_x__Service"]),
        kustomization("b/two", json!({}), &["_shop__Namespace"]),
        remote,
    ];
    let report = Home::new().run_on(&objects, "check -o json").exits(1).says("critical");
    assert_eq!(report.findings("inventory-overlap"), ["a/one", "b/two"]);
}
