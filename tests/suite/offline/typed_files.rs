//! PlanVisibility files, acc-provision inputs and kubeconfigs, with the slips that people make in them.

use tenure::areas::aci::ProvisionInput;

use crate::support::catalog::{broker, visibility};
use crate::support::fabric::{in_tenant, input};
use crate::support::*;

fn apply(documents: &[Value]) -> Output {
    let home = Home::new();
    home.write("shared.yaml", documents.iter().map(|it| format!("---\n{it}\n")).collect::<String>());
    home.run("--demo --context demo-eu visibility apply -f shared.yaml --dry-run")
}

#[test]
fn no_slip_in_a_declaration_opens_a_broker() {
    let declared = |lists| visibility("shared", lists);
    let blank = |pointer: &str| {
        let mut object = declared(json!({"tenants": ["blue"], "servicePlan": []}));
        *object.pointer_mut(pointer).unwrap() = Value::Null;
        object
    };
    let limited = json!({"catalogRestrictions": {"tenants": ["blue"]}});
    for (documents, cause) in [
        (vec![declared(json!({"tenant": ["blue"]}))], "unknown field `tenant`"),
        (vec![declared(json!({"namespaces": []}))], "namespaces is empty, which would serve nobody"),
        (vec![blank("/spec/catalogRestrictions/tenants")], "tenants is empty"),
        (vec![blank("/spec/catalogRestrictions/servicePlan")], "servicePlan has no value"),
        (vec![blank("/spec/catalogRestrictions")], "spec.catalogRestrictions has no value"),
        (vec![merged(declared(json!({})), limited.clone())], "document 1: unknown field `catalogRestrictions`"),
        (vec![broker("shared", json!({"catalogRestriction": {}}))], "unknown field `spec.catalogRestriction`"),
        (vec![declared(json!({})), broker("shared", limited)], "unknown field `spec.catalogRestrictions.tenants`"),
        (vec![merged(declared(json!({})), json!({"kind": "planVisibility"}))], "kind \"planVisibility\""),
        (vec![blank("/metadata/name")], "metadata.name is missing"),
        (vec![declared(json!({})), declared(json!({}))], "document 2: a second PlanVisibility"),
        (vec![], "must hold one PlanVisibility"),
    ] {
        apply(&documents).exits(2).says("shared.yaml").says(cause);
    }
    apply(&[declared(json!({"tenants": ["blue"], "namespaces": [], "servicePlan": []}))]).exits(0);
}

#[test]
fn an_entry_for_nobody_is_pointed_out() {
    let entries = json!({"servicePlan": ["spec.free==true for tenant==[gren, blue]"]});
    apply(&[visibility("shared", entries)]).exits(0).says("is not narrowed\n  tenant gren\n\n");
}

fn read_input(patch: Value) -> Result<ProvisionInput, String> {
    let home = Home::new();
    ProvisionInput::read(&home.write("c1.yaml", input("c1", 1, patch).to_string()), None)
        .map_err(|error| error.to_string())
}

#[test]
fn a_misspelt_or_misplaced_key_of_an_input_is_refused() {
    for (patch, cause) in [
        (json!({"aci_config": {"tennant": {"name": "t"}}}), "aci_config.tennant is unknown; did you mean tenant?"),
        (json!({"aci_config": {"tenant": {"Name": "t"}}}), "aci_config.tenant.Name is unknown"),
        (json!({"aci_config": {"apic_login": {"pasword": "t"}}}), "did you mean password?"),
        (json!({"net_config": {"infra-vlan": 7}}), "did you mean infra_vlan?"),
        (json!({"tenant": {"name": "t"}}), "tenant must be indented under aci_config"),
    ] {
        let error = read_input(patch).err().unwrap();
        assert!(error.contains("c1.yaml") && error.contains(cause), "{error}");
    }
}

#[test]
fn the_plan_says_what_it_passed_over_in_an_input() {
    let fabric = fabric::Fabric::new();
    let patch = json!({"aci_config": {"tenant": {}, "name": "shared"}, "registry": {"image_prefix": "noiro"}});
    fabric.provision("c1", 1, patch).says("aci_config.name, registry").says("aci_config.tenant has no name");
    fabric.provision("c2", 2, in_tenant("shared")).omits("Passed over");
}

#[test]
fn a_kubeconfig_may_come_through_a_pipe() {
    let home = Home::with_kubeconfig(&json!({"contexts": [{"name": "piped", "context": {"cluster": "far"}}]}));
    let mut cat = std::process::Command::new("cat");
    let mut cat = cat.arg(&home.kubeconfig).stdout(std::process::Stdio::piped()).spawn().unwrap();
    let mut command = home.command("--kubeconfig /dev/stdin --context other check");
    Home::output(command.stdin(cat.stdout.take().unwrap())).exits(2).says("there is piped");
    assert!(cat.wait().unwrap().success());
}
