//! acc-provision's input file, as far as it decides what is made in the APIC.

use std::net::Ipv4Addr;
use std::path::PathBuf;

use ipnet::IpNet;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::names::{LEGACY_PROFILE, PREFIX, TenantMode, legacy_name};
use crate::sources::apic::Dn;

#[derive(Clone, Serialize, Deserialize)]
pub struct ProvisionInput {
    pub aci_config: Aci,
    pub net_config: Net,
    #[serde(default)]
    pub kube_config: KubeConfig,
    #[serde(skip)]
    pub unsupported: Vec<&'static str>,
    /// The file's keys that have no field here.
    #[serde(skip)]
    pub unread: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Aci {
    pub system_id: String,
    pub tenant: Option<NamedTenant>,
    pub use_legacy_kube_naming_convention: Option<bool>,
    #[serde(default)]
    pub apic_hosts: Vec<String>,
    /// Never journalled.
    #[serde(default, skip_serializing)]
    pub apic_login: ApicLogin,
    pub apic_tls_cert: Option<PathBuf>,
    pub aep: String,
    pub vrf: Vrf,
    pub l3out: L3Out,
    #[serde(default)]
    pub sync_login: SyncLogin,
    #[serde(default)]
    pub vmm_domain: VmmDomain,
    #[serde(default)]
    pub custom_epgs: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct NamedTenant {
    name: Option<String>,
}

#[derive(Clone, Default, Deserialize)]
pub struct ApicLogin {
    pub username: Option<String>,
    /// Any scalar, so that no error has cause to quote it.
    password: Option<Value>,
}

impl ApicLogin {
    pub fn password(&self) -> Option<String> {
        self.password.as_ref().map(|it| it.as_str().map_or_else(|| it.to_string(), Into::into))
    }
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
    r#type: Option<String>,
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

#[derive(Clone, Serialize, Deserialize)]
pub struct Nested {
    pub r#type: String,
    pub name: String,
    pub portgroup: Option<String>,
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
    pub allow_pods_external_access: bool,
}

impl ProvisionInput {
    /// The VMM domain's type, if it is not that of the base flavor.
    pub fn other_flavor(&self) -> Option<&str> {
        self.aci_config.vmm_domain.r#type.as_deref().filter(|it| *it != "Kubernetes")
    }

    pub fn id(&self) -> &str {
        &self.aci_config.system_id
    }

    fn named_tenant(&self) -> Option<&str> {
        Some(self.aci_config.tenant.as_ref()?.name.as_ref()?.trim()).filter(|name| !name.is_empty())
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

    fn is_legacy(&self) -> bool {
        self.aci_config.use_legacy_kube_naming_convention == Some(true)
    }

    /// The name of the cluster's bridge domain, contract or filter with this role.
    pub fn name(&self, role: &str) -> String {
        if self.is_legacy() { legacy_name(role) } else { format!("{PREFIX}{}-{role}", self.id()) }
    }

    /// The name of something that lies within one of those, and so needs no system id.
    pub fn inner_name(&self, role: &str) -> String {
        format!("{}{role}", if self.is_legacy() { "kube-" } else { PREFIX })
    }

    pub fn profile_name(&self) -> String {
        if self.is_legacy() { LEGACY_PROFILE.into() } else { format!("{PREFIX}{}", self.id()) }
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
