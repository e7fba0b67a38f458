//! What one cluster's coming and going must not do to another's, against the simulator.

use crate::support::fabric::{Fabric, in_tenant};
use crate::support::*;

fn aci(patch: Value) -> Value {
    merged(in_tenant("team"), json!({"aci_config": patch}))
}

#[test]
fn a_user_that_a_neighbour_may_log_in_as_stays() {
    let fabric = Fabric::new();
    fabric.provision("aa", 1, in_tenant("team"));
    fabric.provision("bb", 2, aci(json!({"sync_login": {"username": "aa"}})));
    fabric.unprovision("aa", "--dry-run").exits(0).says("user-aa: it serves cluster bb too");
    fabric.remove("uni/tn-team/annotationKey-tenure-cluster-bb");
    fabric.unprovision("aa", "").exits(0).says("user-aa: it may be the login of bb");
    assert!(fabric.has("uni/userext/user-aa") && !fabric.has("uni/vmmp-Kubernetes/dom-aa"));
}

#[test]
fn a_port_group_does_not_go_with_a_neighbour_that_has_the_same_vlans() {
    for name in ["aa", "trunk"] {
        let (fabric, trunk) = (Fabric::new(), format!("uni/vmmp-VMware/dom-myvmware/usrcustomaggr-{name}"));
        fabric.make("uni/infra", "infraAttEntityP", &[("name", "other")]);
        let nested = json!({"nested_inside": {"type": "vmware", "name": "myvmware", "portgroup": name}});
        fabric.provision("aa", 1, aci(json!({"vmm_domain": nested})));
        let same_vlans = json!({"net_config": {"kubeapi_vlan": 102, "service_vlan": 103}});
        fabric.provision("bb", 2, merged(aci(json!({"aep": "other"})), same_vlans));
        // As if aa used a pool of the network team's.
        fabric.remove("uni/infra/vlanns-[aa-pool]-static");
        fabric.unprovision("bb", "").exits(0);
        assert!(fabric.has(&trunk), "{name}");
        fabric.unprovision("aa", "").exits(0);
        assert_eq!(fabric.has(&trunk), name != "aa");
    }
}

#[test]
fn a_restore_is_refused_where_its_place_is_taken_or_gone() {
    let fabric = Fabric::new();
    fabric.provision("aa", 1, in_tenant("team"));
    fabric.unprovision("aa", "").exits(0);
    fabric.provision("cc", 1, in_tenant("other"));
    fabric.remove("uni/tn-team");
    let before = fabric.tree();
    let refusal = fabric.run("apic restore --yes").exits(3).says("uni/tn-team must exist first");
    refusal.says("10.1.0.1/24 overlaps uni/tn-other").says("VLAN 102 is cluster cc's");
    assert_eq!(fabric.tree(), before);
}

#[test]
fn subnets_are_judged_in_the_vrf_that_they_land_in() {
    let fabric = Fabric::new();
    fabric.provision("aa", 1, in_tenant("team"));
    let own_service = "uni/tn-common/BD-aa_bd_kubernetes-service";
    fabric.make("uni/tn-common", "fvBD", &[("name", "aa_bd_kubernetes-service")]);
    fabric.make(own_service, "fvRsCtx", &[("tnFvCtxName", "kube")]);
    fabric.make(own_service, "fvSubnet", &[("ip", "172.16.2.1/24")]);
    fabric.provision("aa", 1, in_tenant("team")).says("Nothing to do");
    let service = json!({"net_config": {"node_svc_subnet": "10.1.0.1/24"}});
    fabric.try_provision("bb", 2, service).exits(3).says("10.1.0.1/24 overlaps");
    fabric.make("uni/tn-team", "fvCtx", &[("name", "kube")]);
    fabric.try_provision("bb", 2, in_tenant("team")).exits(3).says("would reach uni/tn-team/ctx-kube, not");
}

#[test]
fn an_endpoint_in_anyones_epg_on_the_clusters_domain_is_a_sign_of_life() {
    let fabric = Fabric::new();
    fabric.provision("aa", 1, in_tenant("team"));
    fabric.make("uni/tn-team", "fvAp", &[("name", "x")]);
    fabric.make("uni/tn-team/ap-x", "fvAEPg", &[("name", "e")]);
    fabric.make("uni/tn-team/ap-x/epg-e", "fvRsDomAtt", &[("tDn", "uni/vmmp-Kubernetes/dom-aa")]);
    fabric.make("uni/tn-team/ap-x/epg-e", "fvCEp", &[("name", "00:11:22:33:44:55")]);
    fabric.unprovision("aa", "").exits(3).says("ap-x/epg-e has 1 endpoint");
}

#[test]
fn a_tenant_that_only_acc_provisions_input_shows_to_be_older_outlasts_a_second_run() {
    let fabric = Fabric::new();
    fabric.provision("aa", 1, in_tenant("aa"));
    let (tag, user) = ("uni/tn-aa/annotationKey-tenure-cluster-aa", "uni/tn-aa/ap-theirs");
    fabric.remove(tag);
    let input = [("accProvisionInput", "aci_config: {system_id: aa, tenant: {name: aa}}")];
    fabric.make("comp/prov-Kubernetes/ctrlr-[aa]-aa/injcont/info", "vmmInjectedClusterDetails", &input);
    fabric.make("uni/tn-aa", "fvAp", &[("name", "theirs")]);
    fabric.make(user, "fvAEPg", &[("name", "e")]);
    fabric.make(&format!("{user}/epg-e"), "fvRsBd", &[("tnFvBDName", "aci-containers-aa-pod-bd")]);
    fabric.run("apic unprovision aa --confirm aa").exits(0).says("stays and uses it");
    fabric.remove(user);
    fabric.run("apic unprovision aa --confirm aa").exits(0).says("it was there before");
    assert!(fabric.has("uni/tn-aa") && !fabric.has(tag) && fabric.mentioning("aci-containers-aa").is_empty());
}

#[test]
fn a_view_of_one_cluster_still_says_who_shares_its_tenant() {
    let fabric = Fabric::new();
    fabric.provision("aa", 1, in_tenant("team"));
    fabric.provision("bb", 2, in_tenant("team"));
    fabric.run("get apic --cluster bb").exits(0).says("holds aa, bb").omits("aci-containers-aa");
}
