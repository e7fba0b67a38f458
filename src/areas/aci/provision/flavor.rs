//! acc-provision's flavors, as far as they decide what is made in the APIC.

use super::contracts::{self, Contract};
use crate::areas::aci::input::VlanMode;
use crate::areas::aci::{Ownership, ProvisionInput};
use crate::sources::apic::ManagedObject;

const SUPPORTED: &str = "kubernetes-1.10 to 1.36, RKE2-kubernetes-1.24 to 1.35, openshift-4.6 to 4.21 with -baremetal \
                         or -esx, and from 4.14 with -agent-based-baremetal or -agent-based-esx";

pub struct Flavor {
    /// The VMM provider.
    pub provider: &'static str,
    /// What the APIC is told of the cluster's type and vendor.
    pub distribution: (&'static str, &'static str),
    pub node_vlan_mode: VlanMode,
    /// The nodes' EPG is in the VMware domain, not the physical one.
    pub has_nodes_in_port_group: bool,
    pods_reach_api: bool,
    pods_reach_outside: bool,
    contracts: Vec<Contract>,
}

/// Plain Kubernetes, from 1.18.
impl Default for Flavor {
    fn default() -> Self {
        Self {
            provider: "Kubernetes",
            distribution: ("", ""),
            node_vlan_mode: VlanMode::Regular,
            has_nodes_in_port_group: false,
            pods_reach_api: true,
            pods_reach_outside: false,
            contracts: contracts::BASE.into(),
        }
    }
}

impl Flavor {
    pub fn named(name: &str) -> Result<Self, String> {
        let known = || {
            let (family, rest) = name.split_once('.')?;
            let (minor, platform) = rest.split_once('-').unwrap_or((rest, ""));
            let (minor, plain) = (minor.parse().ok()?, Self::default());
            Some(match (family, minor, platform) {
                ("kubernetes-1", 10..=17, "") => Self { pods_reach_api: false, ..plain },
                ("kubernetes-1", 18..=36, "") => plain,
                ("RKE2-kubernetes-1", 24..=35, "") => {
                    Self { distribution: ("RKE2", "Rancher"), pods_reach_outside: true, ..plain }.with(contracts::RKE2)
                }
                ("openshift-4", 6..=21, "baremetal") => Self::on_bare_metal(minor),
                ("openshift-4", 6..=21, "esx") => Self::on_esx(minor),
                ("openshift-4", 14..=21, "agent-based-baremetal") => {
                    Self::on_bare_metal(minor).with(contracts::AGENT_BASED_INSTALLER)
                }
                ("openshift-4", 14..=21, "agent-based-esx") => {
                    Self::on_esx(minor).with(contracts::AGENT_BASED_INSTALLER)
                }
                _ => return None,
            })
        };
        known().ok_or_else(|| format!("flavor {name} is not supported, so use acc-provision. These are: {SUPPORTED}"))
    }

    fn openshift(minor: u8) -> Self {
        let flavor = Self { provider: "OpenShift", pods_reach_outside: true, ..Self::default() };
        flavor.with(contracts::OPENSHIFT).with(if minor >= 8 { contracts::ISTIO_REACHES_OUTSIDE } else { &[] })
    }

    fn on_bare_metal(minor: u8) -> Self {
        Self { node_vlan_mode: VlanMode::Untagged, ..Self::openshift(minor) }.with(contracts::ETCD_ON_BARE_METAL)
    }

    fn on_esx(minor: u8) -> Self {
        Self { has_nodes_in_port_group: true, ..Self::openshift(minor) }.with(contracts::ETCD_ON_ESX)
    }

    fn with(mut self, contracts: &[Contract]) -> Self {
        self.contracts.extend(contracts);
        self
    }

    pub fn is_openshift(&self) -> bool {
        self.provider == "OpenShift"
    }

    pub fn gives_port_group(&self, input: &ProvisionInput) -> bool {
        input.net_config.second_kubeapi_portgroup.unwrap_or(self.has_nodes_in_port_group)
    }

    pub(super) fn lets_pods_out(&self, input: &ProvisionInput) -> bool {
        input.kube_config.allow_pods_external_access.unwrap_or(self.pods_reach_outside)
    }

    /// The flavor's own, and those that the input's settings add.
    pub(super) fn contracts(&self, input: &ProvisionInput) -> Vec<Contract> {
        let kube = &input.kube_config;
        let pods_reach_api = kube.allow_kube_api_default_epg.unwrap_or(self.pods_reach_api);
        let optional = [
            (pods_reach_api || kube.allow_pods_kube_api_access, contracts::PODS_REACH_API),
            (
                self.is_openshift() && input.aci_config.kube_default_provide_kube_api != Some(false),
                contracts::PODS_SERVE_API,
            ),
            (self.lets_pods_out(input), contracts::PODS_REACH_OUTSIDE),
            (input.cilium_chaining.enable, contracts::HUBBLE),
        ];
        self.contracts
            .iter()
            .copied()
            .chain(optional.into_iter().filter_map(|(is_on, it)| is_on.then_some(it)))
            .collect()
    }
}

/// Why the cluster that the fabric already has is not the one that is wanted. Without `--flavor`, a contract or filter
/// entry that plain Kubernetes lacks is reason enough.
pub fn mismatch(fabric: &Ownership, id: &str, wanted: &[ManagedObject], is_assumed: bool) -> Option<String> {
    let is_wanted = |mo: &ManagedObject| wanted.iter().any(|it| it.dn == mo.dn);
    let root = fabric.root(id)?;
    if !is_wanted(root) {
        return Some(format!("cluster {id} is already there, as {}: check --flavor and the domain's name", root.dn));
    }
    let shows_flavor = |mo: &&ManagedObject| match mo.class.as_str() {
        "vzEntry" => wanted.iter().any(|it| it.dn == mo.dn.parent()),
        "fvRsProv" | "fvRsCons" => {
            wanted.iter().any(|it| it.dn == mo.dn.parent())
                && fabric.tree.target_of(mo).is_some_and(|it| fabric.serves(&it.dn, id) && !is_wanted(it))
        }
        _ => false,
    };
    let odd = fabric.objects_of(id).filter(shows_flavor).find(|mo| is_assumed && !is_wanted(mo))?;
    Some(format!("cluster {id} has {}, which plain Kubernetes lacks: say which flavor it is with --flavor", odd.dn))
}
