//! acc-provision's input file, as far as it decides what is made in the APIC.

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};

use ipnet::IpNet;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::names::{LEGACY_PROFILE, Mode, PREFIX, legacy_name};
use crate::sources::apic::Dn;
use crate::sources::{BadInput, from_value, read_documents};

/// Settings with which acc-provision makes other objects than those planned here.
const UNSUPPORTED: [&str; 20] = [
    "aci_config.app_profile",
    "aci_config.cluster_l3out",
    "aci_config.disable_node_subnet_creation",
    "aci_config.isolation_segments",
    "aci_config.items",
    "aci_config.no_physdom_for_node_epg",
    "aci_config.physical_domain",
    "aci_config.vmm_domain.controller",
    "aci_config.vmm_domain.domain",
    "aci_config.vmm_domain.mcast_pool",
    "aci_config.vmm_domain.vlan_pool",
    "aci_config.vmm_domain.nested_inside.elag_name",
    "aci_config.vmm_domain.nested_inside.installer_provisioned_lb_ip",
    "calico_config",
    "chained_cni_config",
    "kube_config.allow_kube_api_default_epg",
    "kube_config.allow_pods_kube_api_access",
    "net_config.kubeapi_vlan_mode",
    "net_config.second_kubeapi_portgroup",
    "rke2_config",
];

const VLANS: [&str; 5] = [
    "/net_config/kubeapi_vlan",
    "/net_config/service_vlan",
    "/net_config/infra_vlan",
    "/aci_config/vmm_domain/vlan_range/start",
    "/aci_config/vmm_domain/vlan_range/end",
];

#[derive(Clone, Serialize, Deserialize)]
pub struct Input {
    pub aci_config: Aci,
    pub net_config: Net,
    #[serde(default)]
    pub kube_config: Kube,
    #[serde(skip)]
    pub unsupported: Vec<&'static str>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Aci {
    pub system_id: String,
    tenant: Option<Tenant>,
    use_legacy_kube_naming_convention: Option<bool>,
    #[serde(default)]
    pub apic_hosts: Vec<String>,
    /// Never journalled.
    #[serde(default, skip_serializing)]
    pub apic_login: Login,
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
struct Tenant {
    name: Option<String>,
}

#[derive(Clone, Default, Deserialize)]
pub struct Login {
    pub username: Option<String>,
    /// Any scalar, so that no error has cause to quote it.
    password: Option<Value>,
}

impl Login {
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
    r#type: String,
    pub name: String,
    pub portgroup: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Net {
    pub node_subnet: Subnets,
    pub pod_subnet: Subnets,
    extern_dynamic: Option<Subnets>,
    extern_static: Option<Subnets>,
    node_svc_subnet: Option<Subnets>,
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
pub struct Kube {
    pub allow_pods_external_access: bool,
}

impl Input {
    pub fn read(path: &Path) -> Result<Self, BadInput> {
        let bad = |cause: &dyn std::fmt::Display| BadInput::new(path.display(), cause);
        let documents = read_documents::<Value>(path)?.into_iter().filter(|it| !it.is_null());
        let mut document = documents.exactly_one().map_err(|_| bad(&"an input file holds exactly one document"))?;
        // Templates often quote numbers, and acc-provision takes them so.
        for place in VLANS {
            let number =
                document.pointer(place).and_then(Value::as_str).and_then(|text| text.trim().parse::<u16>().ok());
            if let Some((vlan, number)) = document.pointer_mut(place).zip(number) {
                *vlan = number.into();
            }
        }
        let mut input: Self = from_value(&document).map_err(|cause| bad(&cause))?;
        let is_set = |key: &&str| {
            document.pointer(&format!("/{}", key.replace('.', "/"))).is_some_and(|it| !it.is_null() && *it != false)
        };
        input.unsupported = UNSUPPORTED.into_iter().filter(is_set).collect();
        input.check().map_err(|cause| bad(&cause))?;
        Ok(input)
    }

    fn check(&self) -> Result<(), String> {
        let (aci, net, vmm) = (&self.aci_config, &self.net_config, &self.aci_config.vmm_domain);
        let (id, nested) = (&aci.system_id, vmm.nested_inside.as_ref());
        let is_id = id.starts_with(|c: char| c.is_ascii_alphabetic())
            && (2..=31).contains(&id.len())
            && id.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if !is_id {
            return Err(format!("aci_config.system_id: {id:?} must be 2 to 31 letters, digits or _, a letter first"));
        }
        let single = [
            ("tenant.name", self.tenant()),
            ("aep", &aci.aep),
            ("vrf.name", &aci.vrf.name),
            ("vrf.tenant", &aci.vrf.tenant),
            ("l3out.name", &aci.l3out.name),
            ("sync_login.username", self.user()),
        ];
        let names = single
            .into_iter()
            .chain(aci.l3out.external_networks.iter().map(|name| ("l3out.external_networks", name.as_str())))
            .chain(aci.custom_epgs.iter().map(|name| ("custom_epgs", name.as_str())))
            .chain(
                nested
                    .into_iter()
                    .flat_map(|it| [&it.name].into_iter().chain(&it.portgroup))
                    .map(|name| ("vmm_domain.nested_inside", name.as_str())),
            );
        for (field, name) in names {
            let (longest, signs) = if field.contains("tenant") { (63, "_.-") } else { (64, "_.-:") };
            if !(1..=longest).contains(&name.len())
                || !name.chars().all(|c| c.is_ascii_alphanumeric() || signs.contains(c))
            {
                return Err(format!(
                    "aci_config.{field}: {name:?} must be 1 to {longest} letters, digits or any of {signs}"
                ));
            }
        }
        let vlans = [net.kubeapi_vlan, net.service_vlan].into_iter().chain(net.infra_vlan).collect_vec();
        let range = vmm.vlan_range.filter(|_| vmm.encap_type == Encap::Vlan);
        let subnets = [
            Some(&net.node_subnet),
            Some(&net.pod_subnet),
            net.extern_dynamic.as_ref(),
            net.extern_static.as_ref(),
            net.node_svc_subnet.as_ref(),
        ];
        let subnets = subnets.into_iter().flatten().flat_map(|it| &it.0).collect_vec();
        let overlapping =
            subnets.iter().enumerate().find_map(|(at, a)| Some((a, subnets[..at].iter().find(|b| overlap(a, b))?)));
        Err(match () {
            () if aci.tenant.is_some() && aci.use_legacy_kube_naming_convention.is_some() => {
                "aci_config: tenant and use_legacy_kube_naming_convention cannot be given together".into()
            }
            () if vlans
                .iter()
                .chain(range.iter().flat_map(|it| [&it.start, &it.end]))
                .any(|vlan| !(1..=4094).contains(vlan)) =>
            {
                "a VLAN is a number from 1 to 4094".into()
            }
            () if !vlans.iter().all_unique() => {
                "net_config: kubeapi_vlan, service_vlan and infra_vlan must differ".into()
            }
            () if vmm.encap_type == Encap::Vlan && range.is_none_or(|it| it.start > it.end) => {
                "aci_config.vmm_domain: encap_type vlan needs a vlan_range from its start up to its end".into()
            }
            () if let Some((a, b)) = overlapping => format!("net_config: {b} and {a} overlap"),
            () if let Some(other) = nested.filter(|it| !it.r#type.eq_ignore_ascii_case("vmware")) => {
                format!("aci_config.vmm_domain.nested_inside.type: {} is not supported; vmware is", other.r#type)
            }
            () => return Ok(()),
        })
    }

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

    pub fn mode(&self) -> Mode {
        self.named_tenant().map_or(Mode::Dedicated, |_| Mode::PreExisting)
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
