//! Reading and checking acc-provision's input file.

use std::path::Path;

use itertools::Itertools;
use serde_json::{Value, json};

use super::{Encap, ProvisionInput, Subnets, overlap, read_input};
use crate::areas::aci::Flavor;
use crate::sources::{BadInput, from_value};
use crate::text::is_typo_of;

/// Settings with which acc-provision makes other objects than those planned here.
const UNSUPPORTED: [&str; 13] = [
    "aci_config.cluster_l3out",
    "aci_config.disable_node_subnet_creation",
    "aci_config.dns_entries",
    "aci_config.isolation_segments",
    "aci_config.items",
    "aci_config.kube_api_entries",
    "aci_config.vmm_domain.injected_cluster_provider",
    "aci_config.vmm_domain.injected_cluster_type",
    "calico_config",
    "chained_cni_config",
    "rke_config.contracts",
    "rke_config.filters",
    "vmm_lite_config",
];

/// Settings that belong to another flavor than plain Kubernetes.
const OF_OTHER_FLAVORS: [(&str, &str); 6] = [
    ("aci_config.vmm_domain.nested_inside.installer_provisioned_lb_ip", "OpenShift"),
    ("agent_based_installer.enable", "OpenShift"),
    ("aci_config.preexisting_kube_bd", "OpenShift on OpenStack"),
    ("cilium_chaining.enable", "Cilium"),
    ("rke_config", "RKE"),
    ("rke2_config", "RKE2"),
];

const VLANS: [&str; 5] = [
    "/net_config/kubeapi_vlan",
    "/net_config/service_vlan",
    "/net_config/infra_vlan",
    "/aci_config/vmm_domain/vlan_range/start",
    "/aci_config/vmm_domain/vlan_range/end",
];

impl ProvisionInput {
    /// Without a flavor, the input must be one for plain Kubernetes.
    pub fn read(path: &Path, flavor: Option<&Flavor>) -> Result<Self, BadInput> {
        read_input(path, |document| Self::of(document, flavor))
    }

    fn of(mut document: Value, flavor: Option<&Flavor>) -> Result<Self, String> {
        let is_set = |key: &str| {
            document.pointer(&format!("/{}", key.replace('.', "/"))).is_some_and(|it| !it.is_null() && *it != false)
        };
        let unsupported = UNSUPPORTED.into_iter().filter(|key| is_set(key)).join(", ");
        if !unsupported.is_empty() {
            return Err(format!("not supported, so use acc-provision: {unsupported}"));
        }
        if let Some((key, other)) = OF_OTHER_FLAVORS.iter().find(|(key, _)| flavor.is_none() && is_set(key)) {
            return Err(format!("{key} is a setting of {other}, so say which flavor it is with --flavor"));
        }
        if flavor.is_none() && is_set("net_config.extern_dynamic") && !is_set("net_config.extern_static") {
            return Err(
                "only OpenShift may lack net_config.extern_static, so say which flavor it is with --flavor".into()
            );
        }
        // Templates often quote numbers, and acc-provision takes them so.
        for place in VLANS {
            let number =
                document.pointer(place).and_then(Value::as_str).and_then(|text| text.trim().parse::<u16>().ok());
            if let Some((vlan, number)) = document.pointer_mut(place).zip(number) {
                *vlan = number.into();
            }
        }
        let mut input: Self = from_value(&document).map_err(|error| error.to_string())?;
        let mut known = json!(input);
        known["aci_config"]["apic_login"] = json!({"username": null, "password": null});
        known["aci_config"]["apic_hosts"] = Value::Null;
        known["aci_config"]["apic_tls_cert"] = Value::Null;
        input.unread = unread(&document, &known, "")?;
        input.check_names()?;
        input.check_networks()?;
        input.check_dual_stack()?;
        input.check_flavor(flavor.unwrap_or(&Flavor::default()))?;
        Ok(input)
    }

    fn check_flavor(&self, flavor: &Flavor) -> Result<(), String> {
        let (id, provider) = (self.id(), flavor.provider);
        match self.aci_config.vmm_domain.r#type.as_deref() {
            Some(other) if other != provider => {
                Err(format!("aci_config.vmm_domain.type: {other} needs a --flavor of that type, not of {provider}"))
            }
            _ if flavor.is_openshift() && !id.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit()) => {
                Err(format!("aci_config.system_id: for OpenShift, {id:?} must be lower-case letters and digits"))
            }
            _ if flavor.gives_port_group(self) && self.vmware_domain().is_none() => {
                Err("aci_config.vmm_domain.nested_inside: a port group for the nodes needs its type and name".into())
            }
            _ => Ok(()),
        }
    }

    fn check_dual_stack(&self) -> Result<(), String> {
        let net = &self.net_config;
        let is_dual = |all: &[&Subnets]| !all.iter().flat_map(|it| &it.0).map(|it| it.addr().is_ipv4()).all_equal();
        let external = net.extern_dynamic.iter().chain(&net.extern_static).collect_vec();
        let lacking = match () {
            () if !is_dual(&[&[&net.node_subnet, &net.pod_subnet], &external[..]].concat()) => return Ok(()),
            () if !is_dual(&[&net.node_subnet]) => "node_subnet",
            () if !is_dual(&[&net.pod_subnet]) && external.iter().any(|it| is_dual(&[it])) => "pod_subnet",
            () => return Ok(()),
        };
        Err(format!("net_config.{lacking}: the input is dual-stack, so it needs an IPv4 and an IPv6 subnet"))
    }

    fn check_names(&self) -> Result<(), String> {
        let aci = &self.aci_config;
        let (id, nested) = (&aci.system_id, aci.vmm_domain.nested_inside.as_ref());
        let is_id = id.starts_with(|c: char| c.is_ascii_alphabetic())
            && (2..=31).contains(&id.len())
            && id.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if !is_id {
            return Err(format!("aci_config.system_id: {id:?} must be 2 to 31 letters, digits or _, a letter first"));
        }
        if aci.tenant.is_some() && aci.use_legacy_kube_naming_convention.is_some() {
            return Err("aci_config: tenant and use_legacy_kube_naming_convention cannot be given together".into());
        }
        if let Some(other) = nested.and_then(|it| it.r#type.as_ref()).filter(|it| !it.eq_ignore_ascii_case("vmware")) {
            return Err(format!("aci_config.vmm_domain.nested_inside.type: {other} is not supported; vmware is"));
        }
        if nested.is_some_and(|it| it.r#type.is_some() && it.name.is_none()) {
            return Err("aci_config.vmm_domain.nested_inside.name is missing".into());
        }
        check_name("tenant.name", self.tenant())?;
        check_name("aep", &aci.aep)?;
        check_name("vrf.name", &aci.vrf.name)?;
        check_name("vrf.tenant", &aci.vrf.tenant)?;
        check_name("l3out.name", &aci.l3out.name)?;
        check_name("sync_login.username", self.user())?;
        aci.l3out.external_networks.iter().try_for_each(|name| check_name("l3out.external_networks", name))?;
        aci.custom_epgs.iter().try_for_each(|name| check_name("custom_epgs", name))?;
        let (physical, vmm) = (&aci.physical_domain, &aci.vmm_domain);
        let custom = [
            ("physical_domain.domain", &physical.domain),
            ("physical_domain.vlan_pool", &physical.vlan_pool),
            ("vmm_domain.domain", &vmm.domain),
            ("vmm_domain.mcast_pool", &vmm.mcast_pool),
            ("vmm_domain.vlan_pool", &vmm.vlan_pool),
            ("dhcp_relay_label", &aci.dhcp_relay_label),
        ];
        let in_vmware = nested.into_iter().flat_map(|it| [&it.name, &it.portgroup, &it.elag_name]);
        let mut optional = custom.into_iter().chain(in_vmware.map(|name| ("vmm_domain.nested_inside", name)));
        optional.try_for_each(|(field, name)| name.iter().try_for_each(|name| check_name(field, name)))
    }

    fn check_networks(&self) -> Result<(), String> {
        let (net, vmm) = (&self.net_config, &self.aci_config.vmm_domain);
        let vlans = [net.kubeapi_vlan, net.service_vlan].into_iter().chain(net.infra_vlan).collect_vec();
        let range = vmm.vlan_range.filter(|_| vmm.encap_type == Encap::Vlan);
        let ends = range.iter().flat_map(|it| [&it.start, &it.end]);
        if let Some(vlan) = vlans.iter().chain(ends).find(|vlan| !(1..=4094).contains(*vlan)) {
            return Err(format!("VLAN {vlan}: a VLAN is a number from 1 to 4094"));
        }
        if !vlans.iter().all_unique() {
            return Err("net_config: kubeapi_vlan, service_vlan and infra_vlan must differ".into());
        }
        if vmm.encap_type == Encap::Vlan && range.is_none_or(|it| it.start > it.end) {
            return Err("aci_config.vmm_domain: encap_type vlan needs a vlan_range from its start up to its end".into());
        }
        let optional = [&net.extern_dynamic, &net.extern_static, &net.node_svc_subnet].into_iter().flatten();
        let subnets =
            [&net.node_subnet, &net.pod_subnet].into_iter().chain(optional).flat_map(|it| &it.0).collect_vec();
        let clash =
            subnets.iter().enumerate().find_map(|(at, b)| Some((subnets[..at].iter().find(|a| overlap(a, b))?, b)));
        clash.map_or(Ok(()), |(a, b)| Err(format!("net_config: {a} and {b} overlap")))
    }
}

fn check_name(field: &str, name: &str) -> Result<(), String> {
    let (longest, signs) = if field.contains("tenant") { (63, "_.-") } else { (64, "_.-:") };
    if (1..=longest).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || signs.contains(c)) {
        return Ok(());
    }
    Err(format!("aci_config.{field}: {name:?} must be 1 to {longest} letters, digits or any of {signs}"))
}

/// The keys of `given` that `known` lacks. acc-provision has hundreds, so only a likely slip is an error.
fn unread(given: &Value, known: &Value, place: &str) -> Result<Vec<String>, String> {
    let (Some(given), Some(known)) = (given.as_object(), known.as_object()) else { return Ok(Vec::new()) };
    let mut keys = Vec::new();
    for (key, value) in given {
        // At the top, a section's own key has lost its indentation.
        let home = known.iter().find(|(_, section)| place.is_empty() && section.get(key).is_some());
        match (known.get(key), known.keys().find(|meant| is_typo_of(key, meant)), home) {
            (Some(inner), ..) => keys.extend(unread(value, inner, &format!("{place}{key}."))?),
            (_, Some(meant), _) => return Err(format!("{place}{key} is unknown; did you mean {meant}?")),
            (_, _, Some((section, _))) => return Err(format!("{key} must be indented under {section}")),
            _ => keys.push(format!("{place}{key}")),
        }
    }
    Ok(keys)
}
