use crate::support::objects::*;
use crate::support::*;

fn misplaced() -> Vec<Value> {
    vec![seed("plain", json!({})), profile("aws"), shoot("p/a", "eu", "plain", native())]
}

fn check(text: String) -> Output {
    let home = Home::new();
    home.write("dump", text);
    home.run("check --from dump")
}

fn joined(objects: &[Value], between: &str) -> String {
    objects.iter().map(|object| format!("{object:#}")).collect::<Vec<_>>().join(between)
}

#[test]
fn json_documents_may_be_joined_as_yaml_ones_are() {
    for between in ["\n", "\n---\n", "\r\n---\r\n"] {
        check(joined(&misplaced(), between)).exits(1).says("seed plain does not offer it");
    }
}

#[test]
fn a_slip_in_a_kind_is_never_an_all_clear() {
    let slips = ["shoot", "SHOOT", "Shoots", "Shot", "Sohot", "Shoot "].map(|kind| json!({"kind": kind}));
    for slip in slips.into_iter().chain([json!({"apiVersion": "core.gardner.cloud/v1beta1"})]) {
        let mut objects = misplaced();
        objects[2] = merged(objects[2].clone(), slip);
        check(joined(&objects, "\n"))
            .exits(2)
            .says("document 3")
            .says(r#"is kind "Shoot" of core.gardener.cloud meant"#);
    }
    check(object("v1 Ｎａｍｅｓｐａｃｅ", "a", json!({})).to_string()).exits(2).says("is not ASCII");
    let others = ["v1 Pod", "v1 Service", "core.gardener.cloud/v1beta1 ShootState", "example.com/v1 Shoot"];
    check(joined(&others.map(|kind| object(kind, "p/a", json!({}))), "\n")).exits(0);
}

#[test]
fn a_list_is_whatever_has_items() {
    let list = |kind: &str, field: &str| json!({"apiVersion": "v1", "kind": kind, field: misplaced()}).to_string();
    check(list("list", "items")).exits(1);
    check(list("List", "item")).exits(2).says("the List has no items");
}

#[test]
fn lists_nest_up_to_a_limit() {
    let nested = |depth: usize| {
        let opening = r#"{"apiVersion": "v1", "kind": "List", "items": ["#;
        format!("{}{}{}", opening.repeat(depth), joined(&misplaced(), ","), "]}".repeat(depth))
    };
    check(nested(10)).exits(1);
    check(nested(100_000)).exits(2).says("deeper than the limit of 10");
}

#[test]
fn what_a_failed_kubectl_leaves_is_never_an_all_clear() {
    let empty = json!({"apiVersion": "v1", "kind": "List", "items": []}).to_string();
    check(empty.clone()).exits(2).says("holds no object");
    check(json!({"apiVersion": "v1", "kind": "Status", "code": 403}).to_string()).exits(2).says("request that failed");
    check(joined(&misplaced()[..2], "\n") + &empty).exits(0).says("the files hold: 1 cloudprofiles, 1 seeds\n");

    let home = Home::new();
    home.write("dump/seeds.json", misplaced()[0].to_string());
    home.write("dump/shoots.yaml", "");
    home.run("check --from dump").exits(2).says("shoots.yaml: is empty");
    home.write("dump/shoots.yaml", "# none");
    home.run("get findings --from dump -n typo").exits(0).says("Only this was looked at: namespace typo");
    home.run("check --from dump --all-contexts").exits(2).says("instead of any context");
}

#[test]
fn a_policy_in_a_dump_without_bindings_is_a_gap() {
    let ours = json!({"metadata": {"labels": {"tenure.dev/part": "enforcement"}}});
    let policy = object("admissionregistration.k8s.io/v1 ValidatingAdmissionPolicy", "tenure-plan-visibility", ours);
    check(policy.to_string()).exits(4).says("no ValidatingAdmissionPolicyBinding can be found");
}

#[test]
fn a_tenants_page_has_each_cluster_wide_binding_that_reaches_it_once() {
    let binding = |name, role, homes: &[&str]| {
        let subjects: Value =
            homes.iter().map(|home| json!({"kind": "ServiceAccount", "namespace": home, "name": "bot"})).collect();
        let grant = json!({"roleRef": {"kind": "ClusterRole", "name": role}, "subjects": subjects});
        object("rbac.authorization.k8s.io/v1 ClusterRoleBinding", name, grant)
    };
    let objects = [
        namespace("one", "blue"),
        namespace("two", "blue"),
        namespace("three", "green"),
        binding("auditors", "view", &["three"]),
        binding("blues", "node-reader", &["one", "two"]),
        binding("greens", "node-reader", &["three"]),
    ];
    let home = Home::new();
    home.write("dump", joined(&objects, "\n"));
    let rows = home.run("get tenant blue --from dump -o json").json();
    let access = rows.as_array().unwrap().iter().filter(|row| row["section"] == "Access");
    assert_eq!(access.map(|row| &row["name"]).collect::<Vec<_>>(), ["auditors", "blues"]);
}
