//! What else uses a cluster's objects, and what a real controller does that its clients must allow for.

use tenure::sources::apic::{Dn, ManagedObject};

use crate::support::fabric::{Fabric, MARKER, in_tenant, input};
use crate::support::*;

const NODES: &str = "uni/tn-team/ap-aci-containers-aa/epg-aci-containers-nodes";

fn custom_names() -> Value {
    let physical = json!({"domain": "metal", "vlan_pool": "net-vlans"});
    merged(in_tenant("team"), json!({"aci_config": {"physical_domain": physical, "vmm_domain": {"domain": "k8s"}}}))
}

impl Fabric {
    /// An object of any class, with the APIC's own account as its maker if `uid` is 0.
    fn plant(&self, class: &str, dn: &str, attributes: &[(&str, &str)]) {
        let mo = ManagedObject { class: class.into(), dn: Dn::new(dn), ..ManagedObject::default() };
        self.simulator.state.lock().tree.insert(attributes.iter().fold(mo, |mo, (key, value)| mo.with(key, value)));
    }
}

#[test]
fn a_user_of_a_class_that_is_never_listed_keeps_what_it_uses() {
    let fabric = Fabric::new();
    fabric.provision("aa", 1, in_tenant("team"));
    let pool = "uni/infra/vlanns-[aa-pool]-static";
    fabric.plant("l2extDomP", "uni/l2dom-wan", &[]);
    fabric.plant("infraRsVlanNs", "uni/l2dom-wan/rsvlanNs", &[("tDn", pool)]);
    // The APIC's own copy of a domain refers to it too, and is no user.
    fabric.plant("compDom", "comp/prov-Kubernetes/dom-aa", &[("modTs", "never")]);
    let relation = [("tDn", "uni/vmmp-Kubernetes/dom-aa"), ("modTs", "never")];
    fabric.plant("compRsDomP", "comp/prov-Kubernetes/dom-aa/rsdomP", &relation);
    // A referrer that cannot be read may be anything.
    let multicast = "uni/infra/maddrns-aa-mpool";
    fabric.plant("fvnsRtMcastAddrNs", &format!("{multicast}/rtx-[uni/hidden]"), &[("tDn", "uni/hidden")]);
    let done = fabric.unprovision("aa", "").exits(0).says(&format!("{pool}: uni/l2dom-wan stays and uses it"));
    done.says(&format!("{multicast}: uni/hidden stays"));
    assert!(fabric.has(pool) && !fabric.has("uni/phys-aa-pdom") && !fabric.has("uni/vmmp-Kubernetes/dom-aa"));
}

#[test]
fn what_stays_in_use_keeps_its_links_and_goes_in_a_later_run() {
    let fabric = Fabric::new();
    fabric.provision("bb", 2, in_tenant("team"));
    let before = fabric.tree();
    fabric.provision("aa", 1, custom_names());
    fabric.make("uni/tn-team", "fvAp", &[("name", "x")]);
    fabric.make("uni/tn-team/ap-x", "fvAEPg", &[("name", "e")]);
    let epg = "uni/tn-team/ap-x/epg-e";
    fabric.make(epg, "fvRsDomAtt", &[("tDn", "uni/phys-metal")]);
    fabric.make(epg, "fvRsCons", &[("tnVzBrCPName", "aa-l3out-allow-all")]);
    // The APIC makes this relation itself, and a person then fills in the name.
    fabric.make(epg, "fvRsBd", &[("tnFvBDName", "aci-containers-aa-pod-bd"), ("uid", "0")]);
    fabric.unprovision("aa", "").exits(0).says("rsdomP-[uni/phys-metal]: uni/phys-metal stays in use, and needs it");
    for kept in [
        "uni/infra/attentp-kube-aep/rsdomP-[uni/phys-metal]",
        "uni/infra/vlanns-[net-vlans]-static",
        "uni/tn-common/out-l3out/instP-default/rsprov-aa-l3out-allow-all",
        "uni/tn-team/BD-aci-containers-aa-pod-bd",
    ] {
        assert!(fabric.has(kept), "{kept}");
    }
    fabric.remove("uni/tn-team/ap-x");
    fabric.run("apic unprovision aa --confirm aa").exits(0);
    assert_eq!(fabric.tree(), before);
}

#[test]
fn custom_names_survive_a_failure_at_every_write() {
    let fabric = Fabric::new();
    fabric.provision("bb", 2, in_tenant("team"));
    let before = fabric.tree();
    fabric.provision("aa", 1, custom_names());
    let full = fabric.tree();
    let one_at_a_time = |first: &str, next: &str| {
        let runs = (0..100).position(|run| {
            fabric.simulator.state.lock().faults.writes_left = Some(1);
            fabric.run(if run == 0 { first } else { next }).code == 0
        });
        assert!(runs.is_some_and(|runs| runs > 20), "{runs:?}");
        fabric.simulator.state.lock().faults.writes_left = None;
    };
    one_at_a_time("apic unprovision aa --confirm aa", "ops resume --confirm aa");
    assert_eq!(fabric.tree(), before);
    fabric.run("apic restore --yes").exits(0);
    assert_eq!(fabric.tree(), full);
    fabric.unprovision("aa", "").exits(0);
    one_at_a_time("apic provision -f aa.yaml --yes", "ops resume --yes");
    assert_eq!(fabric.tree(), full);
}

#[test]
fn a_domain_that_two_clusters_share_goes_with_the_last() {
    let fabric = Fabric::new();
    fabric.provision("aa", 1, custom_names());
    fabric.provision("bb", 2, in_tenant("team"));
    let nodes = NODES.replace("-aa/", "-bb/");
    fabric.make(&nodes, "fvRsDomAtt", &[("tDn", "uni/phys-metal"), ("annotation", MARKER)]);
    fabric.unprovision("aa", "").exits(0).says("uni/phys-metal: it serves cluster bb too");
    assert!(fabric.has("uni/infra/vlanns-[net-vlans]-static") && !fabric.has("uni/vmmp-Kubernetes/dom-k8s"));
    fabric.unprovision("bb", "").exits(0);
    assert_eq!([fabric.mentioning("metal"), fabric.mentioning("net-vlans")], [[""; 0]; 2]);
}

#[test]
fn a_running_cluster_with_legacy_and_custom_names_is_one_cluster_and_loses_nothing() {
    let fabric = Fabric::new();
    let names = json!({"use_legacy_kube_naming_convention": true, "vmm_domain": {"domain": "kdom"}});
    fabric.provision("aa", 1, json!({"aci_config": names}));
    fabric.make("uni/tn-aa/ap-kubernetes/epg-kube-nodes", "fvCEp", &[("name", "00:11:22:33:44:55"), ("uid", "0")]);
    fabric.unprovision("aa", "").exits(3).says("apic-cluster-live");
    fabric.run("apic unprovision kdom --confirm kdom").exits(2).says("it has: aa\n");
}

#[test]
fn a_chained_cluster_whose_nodes_the_fabric_cannot_show_needs_break_glass() {
    let fabric = Fabric::new();
    fabric.make("uni/tn-common", "fvAp", &[("name", "netop-aa"), ("annotation", MARKER)]);
    fabric.make("uni", "physDomP", &[("name", "aa-secondary")]);
    fabric.make("uni/phys-aa-secondary", "tagInst", &[("name", &format!("aa-{}", "a1".repeat(16)))]);
    fabric.run("apic unprovision aa --confirm aa").exits(3).says("apic-cluster-unseen");
    fabric.run("apic unprovision aa --confirm aa --break-glass apic-cluster-unseen --reason scrapped").exits(0);
    assert_eq!(fabric.mentioning("aa-secondary"), [""; 0]);
}

#[test]
fn a_snapshot_has_no_allocated_ids_and_one_that_has_them_still_restores() {
    let fabric = Fabric::new();
    fabric.provision("aa", 1, in_tenant("team"));
    let filter = "uni/tn-team/flt-aci-containers-aa-dns-filter";
    let full = fabric.tree();
    assert_ne!(full.get(&Dn::new(filter)).unwrap().get("fwdId"), "");
    fabric.unprovision("aa", "").exits(0);
    let path = std::fs::read_dir(fabric.home.path("state/tenure/apic")).unwrap().next().unwrap().unwrap().path();
    let text = std::fs::read_to_string(&path).unwrap();
    assert!(text.contains(filter) && !text.contains("fwdId") && !text.contains("pcTag"));

    let mut released: Value = serde_json::from_str(&text).unwrap();
    for mo in released["objects"].as_array_mut().unwrap().iter_mut().filter(|mo| mo["class"] == "vzFilter") {
        mo["attributes"] = merged(mo["attributes"].take(), json!({"fwdId": "7", "revId": "7", "id": "implicit"}));
    }
    std::fs::write(&path, released.to_string()).unwrap();
    fabric.run("apic restore --yes").exits(0);
    assert_eq!(fabric.tree(), full);
}

#[test]
fn a_port_that_reads_back_by_its_name_is_no_difference() {
    let fabric = Fabric::new();
    fabric.home.write("aa.yaml", input("aa", 1, json!({})).to_string());
    let provision = || fabric.run("apic provision -f aa.yaml --flavor RKE2-kubernetes-1.35 --yes").exits(0);
    provision();
    let entry = [("name", "aci-containers-aa-rancher-ui"), ("dFromPort", "https"), ("dToPort", "https")];
    fabric.make("uni/tn-aa/flt-aci-containers-aa-api-filter", "vzEntry", &entry);
    provision().says("Nothing to do");
}

#[test]
fn an_input_is_refused_by_the_setting_that_tenure_would_get_wrong() {
    let fabric = Fabric::new();
    let nested = json!({"aci_config": {"vmm_domain": {"nested_inside": {"installer_provisioned_lb_ip": "10.1.0.9"}}}});
    for (patch, cause) in [
        (nested, "installer_provisioned_lb_ip is a setting of OpenShift"),
        (json!({"rke2_config": {}}), "rke2_config is a setting of RKE2"),
        (json!({"aci_config": {"vmm_domain": {"type": "OpenShift"}}}), "needs a --flavor"),
        (json!({"aci_config": {"items": []}, "net_config": null}), "use acc-provision: aci_config.items"),
        (json!({"net_config": {"pod_subnet": ["10.9.0.1/16", "fd00::1/64"]}}), "node_subnet: the input is dual-stack"),
    ] {
        fabric.try_provision("aa", 1, patch).exits(2).says(cause);
    }
    fabric.provision("aa", 1, json!({"aci_config": {"client_cert": true}})).says("leafOpflexpAuthenticateClients=yes");
    fabric.home.write("aa.yaml", "aci_config: {system_id: aa, vmm_domain: 7}");
    fabric.unprovision("aa", "").exits(0).says("Done");
}
