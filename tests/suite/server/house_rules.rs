use crate::support::objects::*;
use crate::support::*;

const RULES: &str = r#"
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: modest}
spec:
  paramKind: {apiVersion: v1, kind: ResourceQuota}
  matchConstraints:
    resourceRules: [{apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments]}]
    namespaceSelector: {matchLabels: {tier: shared}}
  variables: [{name: containers, expression: object.spec.template.spec.containers}]
  validations:
    - expression: object.spec.replicas + 1 <= int(params.spec.hard.pods)
      messageExpression: "'it has ' + string(object.spec.replicas) + ' replicas'"
    - expression: >-
        variables.containers.all(c, c.imagePullPolicy != 'Always' && c.image.findAll('[0-9]+').size() > 0
        && quantity(c.resources.?limits.?memory.orValue('0')).isLessThan(quantity('1Gi')))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: modest}
spec:
  policyName: modest
  validationActions: [Deny]
  paramRef: {name: ceiling, namespace: default, parameterNotFoundAction: Deny}
  matchResources: {objectSelector: {matchExpressions: [{key: exempt, operator: DoesNotExist}]}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: keep-pinned
  annotations: {tenure.dev/break-glass: allowed, tenure.dev/remedy: Unpin it first.}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: ["*"], operations: [DELETE], resources: [configmaps]}]
  validations: [{expression: "!('pinned' in oldObject.metadata.?labels.orValue({}))", message: it is pinned}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: keep-pinned}
spec: {policyName: keep-pinned, validationActions: [Deny]}
"#;

fn deployment(key: &str, labels: Value, replicas: Value, container: Value) -> Value {
    let container = merged(json!({"name": "app", "image": "app:1"}), container);
    let template = json!({"metadata": {"labels": {"app": "it"}}, "spec": {"containers": [container]}});
    let spec = json!({"replicas": replicas, "selector": {"matchLabels": {"app": "it"}}, "template": template});
    object("apps/v1 Deployment", key, json!({"metadata": {"labels": labels}, "spec": spec}))
}

#[test]
#[ignore = "needs a control plane"]
fn a_house_rule_finds_judges_and_is_enforced_as_the_server_would() {
    let plane = Plane::for_a_team("");
    let (admin, home) = (plane.admin(), plane.home());
    let rules = format!("--rules {}", home.write("rules.yaml", RULES).display());
    let shared = object("v1 Namespace", "shared", json!({"metadata": {"labels": {"tier": "shared"}}}));
    let ceiling = object("v1 ResourceQuota", "default/ceiling", json!({"spec": {"hard": {"pods": "4"}}}));
    let (none, memory) = (|| Value::Null, |amount: &str| json!({"resources": {"limits": {"memory": amount}}}));
    let cases = [
        (deployment("shared/defaulted", none(), none(), json!({})), true),
        (deployment("shared/small", none(), json!(3), memory("1000Mi")), true),
        (deployment("shared/exempt", json!({"exempt": "yes"}), json!(9), json!({})), true),
        (deployment("default/elsewhere", none(), json!(9), json!({})), true),
        (deployment("shared/many", none(), json!(4), json!({})), false),
        (deployment("shared/large", none(), none(), memory("1.1G")), false),
        (deployment("shared/untagged", none(), none(), json!({"image": "app2"})), false),
    ];
    let (objects, expected) = (cases.iter().map(|(it, _)| it.clone()), ["large", "many", "untagged"]);
    let names = |output: Output| {
        let findings = output.exits(1).json()["findings"].as_array().unwrap().clone();
        findings
            .iter()
            .filter(|it| it["rule"] == "modest")
            .map(|it| it["name"].as_str().unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    let surroundings = [shared.clone(), namespace("default", ""), ceiling.clone()];
    let check = format!("{rules} check -o json");
    assert_eq!(names(home.run_on(&objects.clone().chain(surroundings).collect::<Vec<_>>(), &check)), expected);
    home.run_on(&[cases[4].0.clone(), ceiling.clone()], &check)
        .exits(4)
        .says("namespace shared, which cannot be found");
    home.run_on(&[cases[0].0.clone(), shared.clone()], &check).exits(4).says("its param cannot be found");

    admin.create(shared);
    home.run(&format!("{rules} enforce install --yes"))
        .exits(3)
        .says("ResourceQuota default/ceiling, which is not in the cluster");
    admin.create(ceiling);
    let stored = admin.create_all(objects);
    assert_eq!(names(home.run(&check)), expected);
    home.run(&format!("{rules} --context viewer check")).exits(4).says("Deployment");
    home.settings(&format!("rules = ['{}']", home.path("rules.yaml").display()));
    let mut console = Console::open(&home, "findings");
    console.filter("modest").shows("[3/").shows("untagged");
    stored.iter().for_each(|it| drop(admin.delete(it)));
    console.shows("[0/");

    let pinned =
        |name: &str| merged(config_map(&format!("default/{name}")), json!({"metadata": {"labels": {"pinned": "yes"}}}));
    let [first, second] = ["first", "second"].map(|name| admin.create(pinned(name)));
    home.run("delete configmap first --confirm first").exits(3).says("keep-pinned").says("Unpin it first.");
    home.run("enforce install --yes").exits(0);
    let dry_run = |it: &Value| admin.send("POST", &format!("{}?dryRun=All", admin.collection(it)), it).0 == 201;
    eventually("the server agrees", || cases.iter().all(|(object, passes)| dry_run(object) == *passes));
    assert_eq!(admin.delete(&first).0, 422);
    let glass = |name| format!("delete configmap {name} --break-glass keep-pinned --reason INC-7 --confirm {name}");
    home.run(&glass("first")).exits(0);
    home.run("enforce status").exits(0).says("keep-pinned");
    home.run("get rules").says("keep-pinned").omits("edited");

    // A colleague without the files leaves them in force.
    plane.home().run("enforce install --yes").exits(0).says("stay as they are");
    plane.home().run("enforce install --approval break-glass --yes").exits(3).says("give their --rules too");
    home.run("enforce install --approval break-glass --yes").exits(0);
    let id = home.run(&glass("second")).exits(4).err.split("ops approve ").nth(1).unwrap()[..8].to_owned();
    plane.home_of("operator").run(&format!("ops approve {id} --yes")).exits(0);
    home.run(&glass("second")).exits(0);
    assert_eq!(admin.find(&second), None);
    home.run("enforce uninstall --confirm admin").exits(0);
    eventually("nothing is enforced", || dry_run(&cases[4].0));
}

#[test]
fn a_bad_file_names_its_place_and_its_cause() {
    let home = Home::new();
    let faults = [
        ("  validations:\n", "  validation:\n", "ValidatingAdmissionPolicy modest: spec.validation: unknown field"),
        ("+ 1 <=", "+ 1 <= <=", "modest: spec.validations[0].expression: "),
        ("[CREATE, UPDATE]", "[create]", "operations[0]: unknown variant `create`"),
        ("[deployments]", "[Deployment]", "Deployment is no resource"),
        ("{matchLabels: {tier", "{matchLabel: {tier", "unknown field `matchLabel`"),
        ("DoesNotExist", "DoesntExist", "each expression needs a key"),
        ("policyName: modest", "policyName: immodest", "its policy \"immodest\" is in none of the files"),
        ("keep-pinned", "system-namespace", "that name is taken"),
        ("break-glass: allowed", "break-glass: sure", "write allowed or never"),
        ("kind: ValidatingAdmissionPolicy\n", "kind: ValidatingAdmisionPolicy\n", "document 1 is of an unknown kind"),
        ("  validationActions: [Deny]\n", "", "spec.validationActions is missing"),
    ];
    for (right, wrong, cause) in faults {
        let path = home.write("rules.yaml", RULES.replace(right, wrong));
        home.run(&format!("--demo --rules {} check", path.display())).exits(2).says("rules.yaml: ").says(cause);
    }
}

#[test]
fn what_cannot_be_evaluated_is_a_gap_and_no_secret_is_quoted() {
    let home = Home::new();
    let secret = object("v1 Secret", "default/key", json!({"stringData": {"key": "hunter2"}}));
    let judge = |extra: Value, bound: bool| {
        let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["*"], "resources": ["*"]});
        let spec = merged(json!({"matchConstraints": {"resourceRules": [rule]}}), extra);
        let policy = object("admissionregistration.k8s.io/v1 ValidatingAdmissionPolicy", "own", json!({"spec": spec}));
        let spec = json!({"policyName": "own", "validationActions": ["Deny"]});
        let binding =
            object("admissionregistration.k8s.io/v1 ValidatingAdmissionPolicyBinding", "own", json!({"spec": spec}));
        let path = home.write("rules.json", json!({"items": &[policy, binding][..1 + usize::from(bound)]}).to_string());
        home.run_on(std::slice::from_ref(&secret), &format!("--rules {} check", path.display())).omits("aHVudGVyMg")
    };
    let checks = |expressions: &[&str]| json!({"validations": expressions.iter().map(|it| json!({"expression": it})).collect::<Value>()});
    for unknown in [
        "isURL('x')",
        "object.data.key + 1 == 2",
        "object.absent == 1",
        "object.type",
        "request.userInfo.username == ''",
    ] {
        judge(checks(&[unknown]), true).exits(4).says("cannot be judged");
        judge(checks(&[unknown, "false"]), true).exits(1);
    }
    judge(checks(&["true"]), false).exits(4).says("has no binding");
    judge(json!({"validations": [{"expression": "false", "messageExpression": "object.data.key"}]}), true).exits(1);
    let for_people =
        json!({"matchConditions": [{"name": "people", "expression": "!('robots' in request.userInfo.groups)"}]});
    judge(merged(checks(&["object.type == 'Opaque'"]), for_people.clone()), true).exits(0);
    judge(merged(checks(&["false"]), for_people), true).exits(4).says("who sends the request");
}
