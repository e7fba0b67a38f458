//! A large fabric in the APIC simulator.

use serde_json::{Value, json};
use tenure::areas::aci::{FabricFacts, Flavor, blueprint};
use tenure::sandbox::apic::{Simulator, merge};
use tenure::sources::apic::{Dn, ManagedObject};
use tenure::sources::from_value;

use crate::Result;

/// acc-provision's input for the nth cluster.
pub fn input(n: usize) -> Value {
    json!({
        "aci_config": {
            "system_id": format!("c{n}"), "tenant": {"name": "common"}, "aep": "kube-aep",
            "vrf": {"name": "kube", "tenant": "common"}, "l3out": {"name": "l3out", "external_networks": ["default"]},
        },
        "net_config": {
            "node_subnet": format!("10.{n}.0.1/24"), "pod_subnet": format!("10.{n}.1.1/24"),
            "kubeapi_vlan": n + 1, "service_vlan": n + 101,
        },
    })
}

/// Twenty clusters in `common`, and hand-made EPGs for the rest.
pub fn fill(apic: &Simulator, objects: usize) -> Result {
    let tree = &mut apic.state.lock().tree;
    let facts = FabricFacts { version: (6, 0, 8), infra_vlan: 4093, vmware_pool: None };
    for n in 0..20 {
        blueprint(&from_value(&input(n))?, &Flavor::default(), &facts, "").into_iter().for_each(|mo| merge(tree, mo));
    }
    for n in 0..objects.saturating_sub(tree.iter().count()) / 2 {
        let tenant = ManagedObject::under(&Dn::new("uni"), "fvTenant", &[("name", &format!("t{}", n / 500))]);
        let profile = ManagedObject::under(&tenant.dn, "fvAp", &[("name", "app")]);
        let epg = ManagedObject::under(&profile.dn, "fvAEPg", &[("name", &format!("e{n}"))]);
        let bridge = ManagedObject::under(&epg.dn, "fvRsBd", &[("tnFvBDName", "web")]);
        [tenant, profile, epg, bridge].into_iter().for_each(|mo| merge(tree, mo));
    }
    Ok(())
}
