//! The demo's fabric: two running clusters and a retired one in a shared tenant, beside a hand-made profile.

use serde_json::json;

use super::object;
use crate::areas::aci::{FabricFacts, Flavor, ProvisionInput, blueprint};
use crate::engine::Result;
use crate::sandbox::Api;
use crate::sandbox::apic::{Simulator, merge};
use crate::sources::apic::{Dn, ManagedObject};
use crate::sources::from_value;

const TENANT: &str = "platform";

pub fn plant(apic: &Simulator, clusters: [(&Api, &str); 2]) -> Result<()> {
    let tree = &mut apic.state.lock().tree;
    let facts = FabricFacts { version: (6, 0, 8), infra_vlan: 4093, vmware_pool: None };
    for (n, id) in [(1, "eu"), (2, "us"), (3, "lab")] {
        let input: ProvisionInput = from_value(&json!({
            "aci_config": {
                "system_id": id, "tenant": {"name": TENANT}, "aep": "kube-aep",
                "vrf": {"name": "kube", "tenant": "common"},
                "l3out": {"name": "l3out", "external_networks": ["default"]},
            },
            "net_config": {
                "node_subnet": format!("10.{n}0.0.1/16"), "pod_subnet": format!("10.{n}1.0.1/16"),
                "kubeapi_vlan": 100 * n, "service_vlan": 100 * n + 1,
            },
        }))?;
        blueprint(&input, &Flavor::default(), &facts, "").into_iter().for_each(|mo| merge(tree, mo));
    }
    let profile = ManagedObject::under(&Dn::tenant(TENANT), "fvAp", &[("name", "mainframe")]);
    let epg = ManagedObject::under(&profile.dn, "fvAEPg", &[("name", "gateway")]);
    [profile, epg].into_iter().for_each(|mo| merge(tree, mo));
    for (api, id) in clusters {
        let config = json!({"aci-prefix": id, "aci-vmm-domain": id, "aci-policy-tenant": TENANT}).to_string();
        let rest = json!({
            "metadata": {"labels": {"network-plugin": "aci-containers"}},
            "data": {"controller-config": config},
        });
        api.plant(object("v1 ConfigMap", "kube-system/aci-containers-config", 400, rest));
    }
    Ok(())
}
