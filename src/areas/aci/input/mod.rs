//! acc-provision's input file, as far as it decides what is made in the APIC.

mod checks;
mod reference;

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};

use ipnet::IpNet;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use reference::{ApicAccess, ClusterReference};

use super::names::{LEGACY_PROFILE, PREFIX, TenantMode, legacy_name};
use crate::sources::apic::Dn;
use crate::sources::{BadInput, read_documents};

fn read_input<T>(path: &Path, parse: impl FnOnce(Value) -> Result<T, String>) -> Result<T, BadInput> {
    let documents = read_documents::<Value>(path)?.into_iter().exactly_one();
    let document = documents.map_err(|all| format!("holds {} documents, and an input file has one", all.count()));
    document.and_then(parse).map_err(|cause| BadInput::new(path.display(), cause))
}

/// A setting that is `None` takes its value from the flavor, or its name from the system id.
#[derive(Clone, Serialize, Deserialize)]
pub struct ProvisionInput {
    pub aci_config: Aci,
    pub net_config: Net,
    #[serde(default)]
    pub kube_config: KubeConfig,
    #[serde(default)]
    pub cilium_chaining: CiliumChaining,
    /// The file's keys that have no field here.
    #[serde(skip)]
    pub unread: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Aci {
    pub system_id: String,
    pub tenant: Option<NamedTenant>,
    cluster_tenant: Option<String>,
    use_pre_existing_tenant: Option<bool>,
    pub use_legacy_kube_naming_convention: Option<bool>,
    pub aep: String,
    pub vrf: Vrf,
    pub l3out: L3Out,
    #[serde(default)]
    pub sync_login: SyncLogin,
    #[serde(default)]
    pub physical_domain: PhysicalDomain,
    #[serde(default)]
    pub vmm_domain: VmmDomain,
    #[serde(default)]
    pub custom_epgs: Vec<String>,
    pub dhcp_relay_label: Option<String>,
    pub client_cert: Option<bool>,
    pub client_ssl: Option<bool>,
    pub kube_default_provide_kube_api: Option<bool>,
    pub no_physdom_for_node_epg: Option<bool>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct NamedTenant {
    name: Option<String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct PhysicalDomain {
    pub domain: Option<String>,
    pub vlan_pool: Option<String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct CiliumChaining {
    pub enable: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Vrf {
    pub name: String,
    pub tenant: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct L3Out {
    pub name: String,
    pub external_networks: Vec<String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SyncLogin {
    pub username: Option<String>,
    pub certfile: Option<PathBuf>,
    pub keyfile: Option<PathBuf>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct VmmDomain {
    pub r#type: Option<String>,
    pub domain: Option<String>,
    pub mcast_pool: Option<String>,
    pub vlan_pool: Option<String>,
    pub encap_type: Encap,
    pub mcast_fabric: Option<Ipv4Addr>,
    pub mcast_range: Option<Range<Ipv4Addr>>,
    pub vlan_range: Option<Range<u16>>,
    pub nested_inside: Option<Nested>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Encap {
    #[default]
    Vxlan,
    Vlan,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Range<T> {
    pub start: T,
    pub end: T,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Nested {
    pub r#type: Option<String>,
    pub name: Option<String>,
    pub portgroup: Option<String>,
    pub elag_name: Option<String>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum VlanMode {
    Regular,
    Native,
    Untagged,
}

impl VlanMode {
    pub fn name(self) -> &'static str {
        match self {
            Self::Regular => "regular",
            Self::Native => "native",
            Self::Untagged => "untagged",
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Net {
    pub node_subnet: Subnets,
    pub pod_subnet: Subnets,
    pub extern_dynamic: Option<Subnets>,
    pub extern_static: Option<Subnets>,
    pub node_svc_subnet: Option<Subnets>,
    pub kubeapi_vlan: u16,
    pub service_vlan: u16,
    pub infra_vlan: Option<u16>,
    pub kubeapi_vlan_mode: Option<VlanMode>,
    pub second_kubeapi_portgroup: Option<bool>,
}

/// One, or a list.
#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "Value")]
pub struct Subnets(pub Vec<IpNet>);

impl TryFrom<Value> for Subnets {
    type Error = String;

    fn try_from(given: Value) -> Result<Self, String> {
        let parse = |it: &Value| {
            it.as_str()
                .and_then(|text| text.trim().parse().ok())
                .ok_or_else(|| format!("{it} is not a gateway with a prefix length, such as 10.1.0.1/16"))
        };
        given.as_array().map_or(std::slice::from_ref(&given), Vec::as_slice).iter().map(parse).try_collect().map(Self)
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct KubeConfig {
    pub allow_pods_external_access: Option<bool>,
    pub allow_kube_api_default_epg: Option<bool>,
    pub allow_pods_kube_api_access: bool,
    /// The address that the VMM controller is shown with. Nothing connects to it.
    pub controller: Option<String>,
}

impl ProvisionInput {
    pub fn id(&self) -> &str {
        &self.aci_config.system_id
    }

    fn named_tenant(&self) -> Option<&str> {
        let aci = &self.aci_config;
        let names = aci.cluster_tenant.iter().chain(aci.tenant.iter().flat_map(|it| &it.name));
        let own = (aci.use_pre_existing_tenant == Some(true)).then_some(self.id());
        names.map(|name| name.trim()).find(|name| !name.is_empty()).or(own)
    }

    pub fn tenant(&self) -> &str {
        self.named_tenant().unwrap_or(self.id())
    }

    pub fn mode(&self) -> TenantMode {
        self.named_tenant().map_or(TenantMode::Dedicated, |_| TenantMode::PreExisting)
    }

    pub fn user(&self) -> &str {
        self.aci_config.sync_login.username.as_deref().unwrap_or(self.id())
    }

    pub fn is_legacy(&self) -> bool {
        self.aci_config.use_legacy_kube_naming_convention == Some(true)
    }

    /// The name of the cluster's bridge domain, contract or filter with this role.
    pub fn name(&self, role: &str) -> String {
        if self.is_legacy() { legacy_name(role) } else { self.cluster_prefix() + role }
    }

    pub fn cluster_prefix(&self) -> String {
        format!("{PREFIX}{}-", self.id())
    }

    /// The name of something that lies within one of those, and so needs no system id.
    pub fn inner_name(&self, role: &str) -> String {
        format!("{}{role}", if self.is_legacy() { "kube-" } else { PREFIX })
    }

    pub fn profile_name(&self) -> String {
        if self.is_legacy() { LEGACY_PROFILE.into() } else { format!("{PREFIX}{}", self.id()) }
    }

    /// The VMware domain that the nodes run in, as virtual machines.
    pub fn vmware_domain(&self) -> Option<Dn> {
        let nested = self.aci_config.vmm_domain.nested_inside.as_ref().filter(|it| it.r#type.is_some())?;
        Some(Dn::new(format!("uni/vmmp-VMware/dom-{}", nested.name.as_ref()?)))
    }

    pub fn enhanced_lag(&self) -> Option<Dn> {
        let name = self.aci_config.vmm_domain.nested_inside.as_ref()?.elag_name.as_ref()?;
        Some(self.vmware_domain()?.child(&format!("vswitchpolcont/enlacplagp-{name}")))
    }

    pub fn aep(&self) -> Dn {
        Dn::new(format!("uni/infra/attentp-{}", self.aci_config.aep))
    }

    pub fn vrf(&self) -> Dn {
        Dn::tenant(&self.aci_config.vrf.tenant).child(&format!("ctx-{}", self.aci_config.vrf.name))
    }

    pub fn external_networks(&self) -> impl Iterator<Item = Dn> {
        let (tenant, l3out) = (Dn::tenant(&self.aci_config.vrf.tenant), &self.aci_config.l3out);
        l3out.external_networks.iter().map(move |name| tenant.child(&format!("out-{}/instP-{name}", l3out.name)))
    }
}

pub fn overlap(a: &IpNet, b: &IpNet) -> bool {
    a.contains(b) || b.contains(a)
}
