//! The real acc-provision against the simulator: tenure makes what it makes, and removes what it made.

use std::process::Command;

use tenure::sources::apic::{Dn, FabricTree, ManagedObject};

use crate::support::fabric::{Fabric, MARKER, PASSWORD, in_tenant, input};
use crate::support::*;

fn aci(patch: Value) -> Value {
    json!({"aci_config": patch})
}

#[track_caller]
fn acc_provision(fabric: &Fabric, flavor: &str, (id, n): (&str, usize), patch: Value, flag: &str) {
    let mut input = input(id, n, patch);
    input["aci_config"]["apic_hosts"] = json!([fabric.simulator.address.to_string()]);
    // Now and then, the password that it makes up would fail the strength check.
    let login = json!({"certfile": format!("{id}.crt"), "keyfile": format!("{id}.key"), "password": "Unused-42"});
    input["aci_config"]["sync_login"] = merged(input["aci_config"]["sync_login"].clone(), login);
    let file = fabric.home.write(&format!("{id}.yaml"), input.to_string());
    // It pastes the password into JSON as it is.
    let escaped = PASSWORD.escape_default().to_string();
    let mut command = Command::new("acc-provision");
    command
        .args(["-f", flavor, "-o", "out.yaml", "-z", "out.tar.gz", "-u", "admin", "-p", &escaped, flag, "-c"])
        .arg(file);
    Home::output(command.current_dir(fabric.home.path("")).env("NO_PROXY", "127.0.0.1")).exits(0).omits("ERR");
}

/// With a neighbour in tenant `team`, and so with all that a first cluster leaves for good.
fn fabric_with_neighbour() -> Fabric {
    let fabric = Fabric::new();
    acc_provision(&fabric, "kubernetes-1.35", ("east1", 50), in_tenant("team"), "-a");
    fabric
}

/// Without the differences that docs/apic-in-detail.md lists.
fn comparable(tree: &FabricTree) -> Vec<ManagedObject> {
    let is_compared = |mo: &&ManagedObject| !["vmmInjectedClusterDetails", "tagAnnotation"].contains(&&*mo.class);
    let is_marked_differently = |mo: &ManagedObject| mo.class == "fvTenant" || mo.dn.as_str().contains("[myvmware]");
    let plain = |mo: ManagedObject| if is_marked_differently(&mo) { mo.with("annotation", "") } else { mo };
    tree.iter().filter(is_compared).map(ManagedObject::configuration).map(plain).collect()
}

#[track_caller]
fn assert_same(one: &FabricTree, other: &FabricTree) {
    let (one, other) = (comparable(one), comparable(other));
    let odd: Vec<_> = one.iter().chain(&other).filter(|mo| one.contains(mo) != other.contains(mo)).collect();
    assert!(odd.is_empty(), "{odd:#?}");
}

fn is_made_and_removed_alike(flavor: &str, patch: Value) {
    let fabric = fabric_with_neighbour();
    let before = fabric.tree();
    acc_provision(&fabric, flavor, ("east", 1), merged(in_tenant("team"), patch), "-a");
    let theirs = fabric.tree();
    let key = fabric.home.read("east.key");
    let secret = key.lines().nth(2).unwrap();
    let provision = format!("apic provision -f east.yaml --flavor {flavor}");
    fabric.run(&format!("{provision} --dry-run")).exits(0).says("1. create uni/tn-team/annotationKey").omits("  2. ");

    fabric.run("apic unprovision east --confirm east").exits(0).says("userKey").omits(secret);
    let left = fabric.tree();
    fabric.run("apic restore --yes").exits(0);
    assert_same(&fabric.tree(), &theirs);
    fabric.simulator.state.lock().tree = left;
    // acc-provision does not mark the block that it adds to VMware's pool.
    let block = "uni/infra/vlanns-[myvmware]-dynamic/from-[vlan-102]-to-[vlan-102]";
    assert_eq!(fabric.has(block), flavor.ends_with("esx"));
    fabric.remove(block);
    assert_eq!(fabric.tree(), before);
    for stored in walkdir::WalkDir::new(fabric.home.path("state")) {
        assert!(!std::fs::read_to_string(stored.unwrap().path()).unwrap_or_default().contains(secret));
    }

    fabric.run(&format!("{provision} --yes")).exits(0);
    assert_same(&fabric.tree(), &theirs);
    fabric.run("apic unprovision east --confirm east").exits(0);
    assert_same(&fabric.tree(), &before);
}

#[test]
#[ignore = "needs acc-provision"]
fn kubernetes_with_names_of_its_own() {
    let vmm = json!({
        "domain": "k-dom", "mcast_pool": "groups", "vlan_pool": "pod-vlans", "encap_type": "vlan",
        "vlan_range": {"start": 1000, "end": 1099},
        "nested_inside": {"type": "vmware", "name": "myvmware", "portgroup": "trunk", "elag_name": "lag"},
    });
    let names = json!({
        "vmm_domain": vmm, "physical_domain": {"domain": "metal", "vlan_pool": "west-pool"},
        "sync_login": {"username": "robot"}, "custom_epgs": ["web"], "dhcp_relay_label": "relay",
    });
    let settings = json!({"kube_config": {"allow_pods_external_access": true}, "cilium_chaining": {"enable": true}});
    is_made_and_removed_alike("kubernetes-1.36", merged(aci(names), settings));
}

#[test]
#[ignore = "needs acc-provision"]
fn rke2() {
    is_made_and_removed_alike("RKE2-kubernetes-1.35", json!({}));
}

#[test]
#[ignore = "needs acc-provision"]
fn openshift_on_bare_metal() {
    let balancer = json!({"vmm_domain": {"nested_inside": {"installer_provisioned_lb_ip": "10.1.0.9"}}});
    is_made_and_removed_alike("openshift-4.21-baremetal", aci(balancer));
}

#[test]
#[ignore = "needs acc-provision"]
fn openshift_on_esx_with_the_agent_based_installer() {
    let vmware = json!({"vmm_domain": {"nested_inside": {"type": "vmware", "name": "myvmware", "elag_name": "lag"}}});
    let agent = json!({"agent_based_installer": {"enable": true}});
    is_made_and_removed_alike("openshift-4.21-agent-based-esx", merged(aci(vmware), agent));
}

#[test]
#[ignore = "needs acc-provision"]
fn a_flavor_that_only_the_fabric_shows_is_not_taken_for_plain_kubernetes() {
    for flavor in ["RKE2-kubernetes-1.35", "openshift-4.21-openstack"] {
        let fabric = Fabric::new();
        acc_provision(&fabric, flavor, ("east", 1), json!({}), "-a");
        fabric.run("apic provision -f east.yaml --dry-run").exits(3).says("--flavor");
    }
}

#[test]
#[ignore = "needs acc-provision"]
fn a_chained_cluster_leaves_only_what_all_such_clusters_share() {
    let fabric = fabric_with_neighbour();
    let before = fabric.tree();
    let chained = json!({
        "aci_config": {"secondary_aep": "kube-aep"},
        "chained_cni_config": {"secondary_interface_chaining": true, "primary_interface_chaining": false, "secondary_vlans": [901]},
    });
    acc_provision(&fabric, "openshift-sdn-ovn-baremetal", ("east", 1), merged(in_tenant("team"), chained), "-a");
    let nodes = "uni/tn-team/ap-netop-east/epg-netop-nodes";
    fabric.make(nodes, "fvCEp", &[("name", "00:11:22:33:44:55"), ("uid", "0")]);
    fabric.unprovision("east", "").exits(3).says("1 endpoint");
    fabric.remove(&format!("{nodes}/cep-00:11:22:33:44:55"));
    fabric.unprovision("east", "").exits(0).says("ap-netop-common: all clusters share it");
    fabric.remove("uni/tn-common/ap-netop-common");
    assert_eq!(fabric.tree(), before);
}

#[test]
#[ignore = "needs acc-provision"]
fn calico_clusters_with_the_same_system_id_go_one_at_a_time() {
    let fabric = fabric_with_neighbour();
    let l3out = "uni/tn-common/out-l3out";
    fabric.make(l3out, "l3extLNodeP", &[("name", "leaves")]);
    let leaf = [("tDn", "topology/pod-1/node-101"), ("rtrId", "127.0.0.101")];
    fabric.make(&format!("{l3out}/lnodep-leaves"), "l3extRsNodeL3OutAtt", &leaf);
    let mut trees = Vec::new();
    for n in [1, 2] {
        trees.push(fabric.tree());
        let address = |host: u8| format!("10.{n}.0.{host}/24");
        let svi = json!({"vlan_id": 10 + n, "floating_ip": address(100), "secondary_ip": address(254)});
        let leaves = json!([{"id": 101, "local_ip": format!("10.{n}.0.201")}]);
        let calico = json!({
            "aci_config": {"cluster_l3out": {
                "aep": "kube-aep", "svi": svi, "bgp": {"secret": "hush-hush", "peering": {"aci_as_number": 2}},
            }},
            "net_config": {"node_subnet": format!("10.{n}.0.0/24"), "cluster_svc_subnet": "10.96.0.0/12"},
            "topology": {"rack": [{"id": 1, "aci_pod_id": 1, "leaf": leaves, "node": [{"name": "a"}]}]},
        });
        acc_provision(&fabric, "calico-3.26.3", (&format!("c{n}"), n), calico, "-a");
    }
    let dn = Dn::new("topology/pod-1/node-101/sys/bgp/inst/dom-common:kube/peer-[10.1.0.0/24]/ent-[10.1.0.7]");
    let session = ManagedObject { class: "bgpPeerEntry".into(), dn: dn.clone(), ..ManagedObject::default() };
    fabric.simulator.state.lock().tree.insert(session.with("operSt", "established"));
    let unprovision = |n| fabric.run(&format!("apic unprovision -f c{n}.yaml --confirm calico-l3out-fsvi-vlan-1{n}"));
    unprovision(1).exits(3).says("1 established BGP session");
    unprovision(2)
        .exits(0)
        .says("user-calico-l3out-fsvi-vl: it serves cluster calico-l3out-fsvi-vlan-11")
        .omits("hush");
    fabric.remove(dn.as_str());
    // The second cluster has replaced the certificate of the user that the two share.
    let dns = |tree: FabricTree| tree.iter().map(|mo| mo.dn.clone()).collect::<Vec<_>>();
    assert_eq!(dns(fabric.tree()), dns(trees.pop().unwrap()));
    unprovision(1).exits(0);
    assert_eq!(fabric.tree(), trees.pop().unwrap());
}

#[test]
#[ignore = "needs acc-provision"]
fn each_way_to_choose_a_tenant_is_undone() {
    let (fabric, flavor) = (Fabric::new(), "kubernetes-1.35");
    acc_provision(&fabric, flavor, ("first", 1), json!({}), "-a");
    assert!(fabric.has("uni/tn-first/ap-aci-containers-first"));
    acc_provision(&fabric, flavor, ("first", 1), json!({}), "-d");
    assert_eq!(fabric.mentioning("first"), [""; 0]);

    let before = fabric.tree();
    let legacy = aci(json!({"use_legacy_kube_naming_convention": true, "vmm_domain": {"domain": "first"}}));
    for (id, patch) in [("second", json!({})), ("third", in_tenant("common")), ("fourth", legacy)] {
        acc_provision(&fabric, flavor, (id, 2), patch, "-a");
        fabric.run(&format!("apic provision -f {id}.yaml --dry-run")).exits(0).says("1. create uni/tn-").omits("  2. ");
        fabric.run(&format!("apic unprovision {id} --confirm {id}")).exits(0);
        assert_eq!(fabric.tree(), before, "{id}");
    }

    // The input named the tenant, and only acc-provision's copy of the input says so.
    acc_provision(&fabric, flavor, ("fifth", 2), in_tenant("fifth"), "-a");
    fabric.make("uni", "fvTenant", &[("name", "fifth"), ("annotation", MARKER)]);
    fabric.run("apic unprovision fifth --confirm fifth").exits(0);
    assert!(fabric.has("uni/tn-fifth"));
}
