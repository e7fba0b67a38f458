//! Provisioning, unprovisioning and restoring, against the simulator.

use std::sync::Arc;

use proptest::prelude::*;
use serde_json::{Value, json};
use tenure::areas::aci::{FabricFacts, Flavor, Ownership, Removal, RemovalOptions, blueprint};
use tenure::sources::apic::{Dn, FabricTree, ManagedObject};
use tenure::sources::from_value;

use crate::support::fabric::{Fabric, MARKER, in_tenant, input};
use crate::support::{Console, Home, merged, seeded};

const FORCE: &str = "--skip-app-profile-check --reason cleanup";

fn legacy() -> Value {
    json!({"aci_config": {"use_legacy_kube_naming_convention": true}})
}

/// With all that a first cluster leaves for good on the AEP and the fabric.
fn used_fabric() -> Fabric {
    let fabric = Fabric::new();
    fabric.provision("first", 50, json!({}));
    fabric.unprovision("first", "").exits(0);
    fabric
}

#[test]
fn a_blank_tenant_is_the_system_id_and_a_second_run_changes_nothing() {
    let fabric = Fabric::new();
    fabric.provision("aa", 1, json!({})).says("FABRIC-WIDE");
    fabric.provision("bb", 2, in_tenant(" ")).omits("FABRIC-WIDE");
    fabric.provision("cc", 3, merged(in_tenant("common"), json!({"net_config": {"kubeapi_vlan": "7"}}))).says("vlan-7");
    fabric.provision("dd", 4, in_tenant("new"));
    let tree = fabric.tree();
    let annotation = |tenant| tree.get(&Dn::tenant(tenant)).unwrap().get("annotation");
    assert_eq!(["aa", "bb", "common", "new"].map(annotation), [MARKER, MARKER, "", MARKER]);
    let tag = tree.get(&Dn::new("uni/tn-new/annotationKey-tenure-cluster-dd")).unwrap();
    assert_eq!(tag.get("value"), r#"{"system_id":"dd","mode":"pre-existing","created":true}"#);

    let posts = fabric.requests("POST /api/mo");
    fabric.provision("aa", 1, json!({})).says("Nothing to do");
    fabric.provision("dd", 4, in_tenant("new")).says("Nothing to do");
    assert_eq!((fabric.requests("POST /api/mo"), fabric.tree()), (posts, tree));
}

#[test]
fn what_cannot_work_is_refused_before_anything_is_sent() {
    let fabric = Fabric::new();
    fabric.provision("kube", 1, in_tenant("shared"));
    let (before, aci) = (fabric.tree(), |patch: Value| json!({"aci_config": patch}));
    let nested = aci(json!({"vmm_domain": {"nested_inside": {"type": "vmware", "name": "myvmware"}}}));
    fabric.try_provision("other", 1, json!({})).exits(3).says("overlaps").says("VLAN 102 is cluster kube's");
    fabric.try_provision("kube", 1, in_tenant("elsewhere")).exits(3).says("already in tenant shared");
    fabric.try_provision("admin", 2, json!({})).exits(3).says("user-admin exists");
    fabric.try_provision("a234567890123456789", 2, json!({})).exits(3).says("64 are allowed");
    fabric.try_provision("nest", 2, merged(nested, in_tenant(&"t".repeat(40)))).exits(3).says("80 are allowed");
    fabric.try_provision("other", 2, aci(json!({"aep": "none"}))).exits(3).says("attentp-none must exist");
    fabric.try_provision("with-dash", 2, json!({})).exits(2).says("system_id");
    fabric.try_provision("other", 2, in_tenant("a/b")).exits(2).says("tenant.name");
    fabric.try_provision("other", 2, json!({"net_config": {"pod_subnet": "x"}})).exits(2).says("net_config.pod_subnet");
    fabric.try_provision("other", 2, json!({"calico_config": {}})).exits(2).says("calico_config");
    fabric.run("apic provision -f kube.yaml --flavor openshift-4.18-openstack").exits(2).says("4.18-openstack is not");
    fabric.run("apic unprovision kube --yes").exits(3).says("--confirm kube");
    fabric.run("apic unprovision kube --confirm kube --readonly").exits(3);
    assert_eq!(fabric.tree(), before);
}

#[test]
fn a_tenant_that_was_there_before_stays_whatever_the_flags() {
    for (tenant, patch) in [("shared", in_tenant("shared")), ("c1", json!({})), ("c1", in_tenant("c1"))] {
        let fabric = used_fabric();
        fabric.make("uni", "fvTenant", &[("name", tenant), ("annotation", MARKER)]);
        let before = fabric.tree();
        fabric.provision("c1", 1, patch);
        fabric.run(&format!("apic unprovision c1 --confirm c1 {FORCE}")).exits(0).says(&format!("uni/tn-{tenant}: "));
        assert_eq!(fabric.tree(), before);
    }
}

#[test]
fn removing_one_of_four_look_alikes_leaves_the_rest_byte_for_byte() {
    let ids = ["cluster1", "cluster10", "pod", "containers"];
    for removed in ids {
        let fabric = used_fabric();
        fabric.make("uni", "fvTenant", &[("name", "shared"), ("annotation", "terraform")]);
        fabric.make("uni/tn-shared", "fvBD", &[("name", &format!("my-{removed}-bd"))]);
        for (n, id) in ids.iter().enumerate().filter(|(_, id)| **id != removed) {
            fabric.provision(id, n, in_tenant("shared"));
        }
        let without = fabric.tree();
        fabric.provision(removed, 9, in_tenant("shared"));
        fabric.unprovision(removed, "").exits(0);
        assert_eq!(fabric.tree(), without, "{removed}");
        assert_eq!(fabric.mentioning("gen-default/rsfuncToEpg").len(), 3);
    }
}

#[test]
fn what_people_added_stays_with_all_that_it_needs() {
    let fabric = Fabric::new();
    fabric.provision("c1", 1, in_tenant("shared"));
    let profile = "uni/tn-shared/ap-aci-containers-c1";
    fabric.make(profile, "fvAEPg", &[("name", "mine")]);
    fabric.make(&format!("{profile}/epg-mine"), "fvRsCons", &[("tnVzBrCPName", "aci-containers-c1-dns")]);
    fabric.make("uni/tn-shared", "vzBrCP", &[("name", "openshift-api"), ("annotation", MARKER)]);
    fabric.unprovision("c1", FORCE).exits(0).says("epg-mine stays in it").says("brc-openshift-api: a leftover");
    for kept in [
        "ap-aci-containers-c1/epg-mine",
        "brc-aci-containers-c1-dns",
        "flt-aci-containers-c1-dns-filter",
        "brc-openshift-api",
    ] {
        assert!(fabric.has(&format!("uni/tn-shared/{kept}")), "{kept}");
    }
    assert!(fabric.mentioning("epg-aci-containers").is_empty() && fabric.mentioning("c1-api").is_empty());
    let left = fabric.run("check -o json").exits(0).findings("apic-leftover");
    assert!(
        left.contains(&"/uni/tn-shared/brc-openshift-api".into()) && left.contains(&format!("/{profile}")),
        "{left:?}"
    );
}

#[test]
fn a_dedicated_tenant_with_foreign_objects_goes_only_by_break_glass() {
    for (class, rn) in [("fvAp", "ap-app"), ("fvCtx", "ctx-app")] {
        let fabric = Fabric::new();
        fabric.provision("c1", 1, json!({}));
        fabric.make("uni/tn-c1", class, &[("name", "app")]);
        fabric.unprovision("c1", "").exits(0).says(&format!("not the cluster's: {rn}"));
        assert!(fabric.has(&format!("uni/tn-c1/{rn}")) && fabric.mentioning("aci-containers").is_empty());
        fabric.run("apic restore --yes").exits(0);
        fabric.unprovision("c1", "--skip-app-profile-check").exits(3).says("needs a reason");
        fabric.unprovision("c1", FORCE).exits(0).says(&format!("WAIVED: uni/tn-c1/{rn}"));
        assert!(!fabric.has("uni/tn-c1"));
        assert_eq!(fabric.home.audit().last().unwrap()["breakGlass"], "apic-foreign-object");
    }
}

#[test]
fn another_cluster_and_built_in_tenants_outlast_break_glass() {
    let fabric = Fabric::new();
    fabric.provision("c1", 1, json!({}));
    fabric.provision("c2", 2, in_tenant("c1"));
    fabric.provision("common", 3, json!({}));
    let of_c2 = fabric.mentioning("c2");
    fabric.unprovision("c1", FORCE).exits(0).says("cluster c2 is in it");
    fabric.unprovision("common", FORCE).exits(0).says("built in");
    fabric.unprovision("c2", "--break-glass apic-protected --reason needed").exits(3).says("never be waived");
    assert_eq!(fabric.mentioning("c2"), of_c2);
    assert!(fabric.has("uni/tn-common/ctx-kube"));
}

#[test]
fn legacy_names_and_tagged_objects_go_only_with_their_own_cluster() {
    let fabric = used_fabric();
    fabric.make("uni", "fvTenant", &[("name", "old"), ("annotation", MARKER)]);
    fabric.provision("bystander", 2, legacy());
    let tagged = |name: &str, id: &str| {
        fabric.make("uni/tn-common", "vzBrCP", &[("name", name)]);
        fabric.make(&format!("uni/tn-common/brc-{name}"), "tagInst", &[("name", &format!("{id}-{}", "a1".repeat(16)))]);
    };
    tagged("old1_svc_web", "old1");
    let before = fabric.tree();
    let vmware = json!({"type": "vmware", "name": "myvmware", "portgroup": "trunk"});
    let nested = json!({"aci_config": {"vmm_domain": {"nested_inside": vmware}}});
    fabric.provision("old", 1, merged(legacy(), nested));
    tagged("old_svc_web", "old");
    fabric.unprovision("old", "").exits(0);
    assert_eq!(fabric.tree(), before);
}

#[test]
fn an_input_that_does_not_match_the_fabric_is_shown_and_not_followed() {
    let fabric = Fabric::new();
    fabric.provision("c1", 1, in_tenant("shared"));
    fabric.home.write("c1.yaml", input("c1", 1, in_tenant("other")).to_string());
    fabric.unprovision("c1", "").exits(3).says("cluster c1 is in shared");
    let openshift = json!({"aci_config": {"vmm_domain": {"type": "OpenShift", "domain": "x"}}});
    fabric.home.write("c1.yaml", input("c1", 7, merged(in_tenant("shared"), openshift)).to_string());
    fabric.unprovision("c1", "").exits(0).says("a fresh read finds nothing more");
    assert_eq!(fabric.mentioning("c1"), [""; 0]);
}

#[test]
fn a_user_with_a_name_of_its_own_is_not_taken_for_a_cluster() {
    let fabric = Fabric::new();
    let patch = json!({"aci_config": {"sync_login": {"username": "robot"}}});
    fabric.provision("c1", 1, patch.clone());
    fabric.provision("c1", 1, patch).says("Nothing to do");
    fabric.run("apic unprovision robot --confirm robot").exits(2).says("no cluster named robot");
    let leftovers = || fabric.run("check -o json").exits(0).findings("apic-leftover");
    assert_eq!(leftovers(), [""; 0]);
    fabric.provision("c2", 2, json!({}));
    // Without tenure's tag, only the input file says whose the user is.
    fabric.remove("uni/tn-c1/annotationKey-tenure-cluster-c1");
    fabric.run("apic unprovision c1 --confirm c1").exits(0).says("user-robot: it may be the cluster's login");
    assert_eq!(leftovers(), ["/uni/userext/user-robot"]);
    fabric.run("apic restore --yes").exits(0);
    fabric.unprovision("c1", "").exits(0);
    assert!(leftovers().is_empty() && !fabric.has("uni/userext/user-robot"));
}

#[test]
fn a_diff_gives_an_annotation_only_where_it_is_not_the_parents() {
    let fabric = Fabric::new();
    let plan =
        fabric.provision("c1", 1, json!({})).says(&format!("+fvnsVlanInstP allocMode=static annotation={MARKER}"));
    plan.says("+  fvnsEncapBlk allocMode=static from=vlan-102");
    fabric.make("uni/tn-c1", "fvAp", &[("name", "mine")]);
    fabric.unprovision("c1", FORCE).exits(0).says("-  fvAp name=mine (no annotation)");
}

#[test]
fn a_cluster_with_endpoints_is_refused() {
    let fabric = Fabric::new();
    fabric.provision("c1", 1, json!({}));
    fabric.make("uni/tn-c1/ap-aci-containers-c1/epg-aci-containers-nodes", "fvCEp", &[("name", "00:11:22:33:44:55")]);
    fabric.unprovision("c1", FORCE).exits(3).says("apic-cluster-live").says("1 endpoint");
    assert_eq!((fabric.requests("DELETE"), fabric.home.outcomes().pop().unwrap()), (0, "refused".into()));
}

#[test]
fn a_run_that_fails_at_any_write_resumes_and_restoring_gives_the_same_tree() {
    let fabric = used_fabric();
    let empty = fabric.tree();
    let fail_after = |writes| fabric.simulator.state.lock().faults.writes_left = writes;
    for (patch, writes) in [(in_tenant("common"), [1, 9, 20, 22, 24]), (legacy(), [0, 3, 6, 8, 11])] {
        for writes in writes {
            fail_after(Some(writes));
            fabric.try_provision("c1", 1, patch.clone()).exits(4).says("tenure ops resume");
            fail_after(None);
            fabric.run("ops resume --yes").exits(0);
            let full = fabric.tree();

            fail_after(Some(writes));
            fabric.unprovision("c1", "").exits(4).says("tenure ops resume");
            assert_eq!(fabric.home.audit().last().unwrap()["steps"].as_array().unwrap().len(), writes + 1);
            fail_after(None);
            fabric.run("ops resume --confirm c1").exits(0);
            assert_eq!(fabric.tree(), empty);
            fabric.run("apic restore --yes").exits(0).says("uni/userext/user-c1: pwd");
            assert_eq!(fabric.tree(), full);
            fabric.unprovision("c1", "").exits(0);
        }
    }
}

#[test]
fn namespaces_and_tenants_are_joined_to_their_epgs() {
    let fabric = Fabric::new();
    fabric.provision("c1", 1, in_tenant("blue"));
    let namespace = |name: &str, epg: &str| {
        let annotation = json!({"tenant": "blue", "app-profile": "aci-containers-c1", "name": epg}).to_string();
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {
            "name": name, "labels": {"toolkit.fluxcd.io/tenant": "green"},
            "annotations": {"opflex.cisco.com/endpoint-group": annotation},
        }})
    };
    fabric
        .home
        .write("dump.yaml", format!("{}\n{}", namespace("shop", "aci-containers-default"), namespace("lost", "gone")));
    assert_eq!(fabric.run("check --from dump.yaml -o json").exits(1).findings("apic-epg-missing"), ["/lost"]);
    fabric
        .run("get tenant green --from dump.yaml")
        .says("epg-aci-containers-default")
        .says("of shop")
        .says("missing")
        .omits("epg-aci-containers-nodes");
    fabric.run("get tenant blue --from dump.yaml").says("epg-aci-containers-nodes").says("cluster c1");

    let long = "e".repeat(60);
    fabric.make("uni/tn-blue/ap-aci-containers-c1", "fvAEPg", &[("name", &long)]);
    fabric.make(
        &format!("uni/tn-blue/ap-aci-containers-c1/epg-{long}"),
        "fvRsDomAtt",
        &[("tDn", "uni/vmmp-VMware/dom-myvmware")],
    );
    assert_eq!(fabric.run("check -o json").exits(1).findings("apic-name-too-long").len(), 1);
}

#[test]
fn the_demo_refuses_a_connected_cluster_and_says_that_the_network_does_not_follow_a_move() {
    let home = Home::new();
    home.run("--demo apic unprovision eu --confirm eu").exits(3).says("context demo-eu is this cluster");
    home.run("--demo --context demo-eu namespace move shop --to green --dry-run").says("stays in ACI tenant platform");
}

#[test]
fn an_apic_is_not_one_of_the_clusters_to_choose_from() {
    Home::new().run("--demo --context demo-eu enforce export").exits(0).says("ValidatingAdmissionPolicy");
}

#[test]
fn both_wizards_are_finished_in_the_demo() {
    let Fabric { home, .. } = Fabric::new();
    let files = json!({"aci_config": {"sync_login": {"certfile": home.path("user.crt")}}});
    let file = home.write("new.yaml", input("fresh", 99, files).to_string());
    let mut console = Console::demo_with_apic(&home, "apic");
    console.shows("context demo-eu").resize(100, 24).snapshot("apic").resize(120, 40);
    console.filter("^lab").choose("apic unprovision").press("enter").shows("Type lab:").finish("lab").press("enter");
    console.command("apic").shows("context demo-us").hides("cluster lab");
    console.command("apic provision").types(file.to_str().unwrap()).press("enter").finish("fresh").press("enter");
    console.shows("in fresh");
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn removal_takes_exactly_what_one_cluster_added(
        ids in prop::collection::btree_set("(pod|node|api|dns|bd|filter|containers|aci|in|c1)(0|_pod|s)?", 2..5),
        flavor in prop::sample::select(&["kubernetes-1.36", "RKE2-kubernetes-1.35", "openshift-4.21-agent-based-baremetal"][..]),
        has_custom_names: bool,
        pick in any::<prop::sample::Index>(),
    ) {
        let removed = ids.iter().nth(pick.index(ids.len())).unwrap();
        let by_hand = ["fvBD", "vzBrCP", "fvAp"]
            .map(|class| ManagedObject::under(&Dn::tenant("t"), class, &[("name", &format!("aci-containers-{removed}-x"))]));
        let flavor = Flavor::named(flavor).unwrap();
        let facts = FabricFacts { version: (6, 0, 0), infra_vlan: 4093, vmware_pool: None };
        let names = |id: &str| json!({"aci_config": {
            "physical_domain": {"domain": format!("{id}-{id}"), "vlan_pool": format!("of-{id}-pool")},
            "vmm_domain": {"domain": format!("{id}{id}"), "mcast_pool": format!("{id}_mc")},
        }});
        let patch = |id: &str| if has_custom_names { merged(in_tenant("t"), names(id)) } else { in_tenant("t") };
        let build = |skipped: &str| -> FabricTree {
            let inputs =
                ids.iter().enumerate().filter(|(_, id)| *id != skipped).map(|(n, id)| input(id, n, patch(id)));
            inputs
                .flat_map(|it| blueprint(&from_value(&it).unwrap(), &flavor, &facts, ""))
                .chain(by_hand.clone())
                .collect()
        };
        let mut tree = build("");
        Removal::of(&Ownership::of(Arc::new(tree.clone())), removed, &RemovalOptions { may_take_tenant: true, forced: true, user: None })
            .roots
            .iter()
            .for_each(|root| tree.remove(root));
        prop_assert_eq!(tree, build(removed));
    }
}
