//! How acc-provision names and marks a cluster's objects, and how tenure tags its tenant.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::sources::apic::{ApicObject, Dn, FabricTree, ManagedObject};
use crate::sources::{Object, ObjectRef};
use crate::text::Str;

/// It names no cluster, and acc-provision also puts it on objects that it merely uses.
pub const MARKER: &str = "orchestrator:aci-containers-controller";
pub const PREFIX: &str = "aci-containers-";
/// The prefix in chained and VMM-lite mode, where another CNI runs the pod network.
pub const CHAINED_PREFIX: &str = "netop-";
/// All clusters in those modes share it.
pub const CHAINED_COMMON_PROFILE: &str = "uni/tn-common/ap-netop-common";
/// What follows the system id in the name of a cluster's contract with the outside.
pub const OUTSIDE_SUFFIX: &str = "-l3out-allow-all";
pub const BUILT_IN: [&str; 3] = ["common", "infra", "mgmt"];
pub const LEGACY_PROFILE: &str = "kubernetes";
pub const LONGEST_NAME: usize = 64;
pub const LONGEST_PORT_GROUP: usize = 80;
const TAG_PREFIX: &str = "tenure-cluster-";
const OWNER_KEY: &str = "tenure-owner";

pub fn is_marked(mo: &ManagedObject) -> bool {
    mo.get("annotation") == MARKER
}

/// The cluster that a name spells, in acc-provision's default naming.
pub fn named_for(dn: &Dn) -> Option<&str> {
    let (name, kind) = (dn.name(), dn.rn().split('-').next()?);
    let by_prefix = || Some(name.strip_prefix(PREFIX)?.split_once('-')?.0);
    // People's own names end like these too, but a system id has no hyphen.
    let by_suffix =
        |suffixes: &[&str]| suffixes.iter().find_map(|it| name.strip_suffix(it)).filter(|id| !id.contains('-'));
    let id = match kind {
        "ap" if dn.as_str() != CHAINED_COMMON_PROFILE => {
            name.strip_prefix(PREFIX).or(name.strip_prefix(CHAINED_PREFIX))
        }
        "BD" | "ndpfxpol" => by_prefix(),
        "brc" => by_prefix().or(name.strip_suffix(OUTSIDE_SUFFIX)),
        "flt" => by_prefix().or(name.strip_suffix("-allow-all-filter")),
        "vlanns" => by_suffix(&["-pool", "-vpool"]),
        "maddrns" => by_suffix(&["-mpool"]),
        "phys" => by_suffix(&["-pdom", "-physdom"]),
        "dom" if is_container_domain(dn) => Some(name),
        "bgpCtxAfP" => Some(name),
        _ => None,
    };
    id.filter(|id| !id.is_empty())
}

pub fn is_container_domain(dn: &Dn) -> bool {
    ["uni/vmmp-Kubernetes", "uni/vmmp-OpenShift"].contains(&dn.parent().as_str())
}

pub fn user(name: &str) -> Dn {
    Dn::new(format!("uni/userext/user-{name}"))
}

pub fn vlan(number: u16) -> String {
    format!("vlan-{number}")
}

pub fn vlan_of(encap: &str) -> Option<u16> {
    encap.strip_prefix("vlan-")?.parse().ok()
}

/// The VLANs of a pool's or a port group's block.
pub fn vlans(block: &ManagedObject) -> Option<RangeInclusive<u16>> {
    Some(vlan_of(block.get("from"))?..=vlan_of(block.get("to"))?)
}

pub fn legacy_name(role: &str) -> String {
    let is_prefixed = ["node-bd", "pod-bd", "nd-ra-policy", "api", "api-filter"].contains(&role);
    format!("{}{role}", if is_prefixed { "kube-" } else { "" })
}

/// What stands for a cluster of any flavor in the journal and the audit log.
pub fn cluster_target(system_id: &str) -> ObjectRef {
    ApicObject::at(&Dn::new(format!("uni/vmmp-Kubernetes/dom-{system_id}"))).reference()
}

/// The name that vCenter is given for an EPG, if it is too long.
pub fn overlong_port_group(epg: &Dn) -> Option<String> {
    let joined = format!("{}|{}|{}", epg.tenant_name()?, epg.parent().name(), epg.name());
    Some(joined).filter(|joined| joined.len() > LONGEST_PORT_GROUP)
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TenantMode {
    /// The tenant is named after the cluster.
    Dedicated,
    /// The input named the tenant.
    PreExisting,
}

/// What the marker cannot say about a tenant.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TenantTag {
    pub system_id: Str,
    pub mode: TenantMode,
    /// Unknown if acc-provision was there first.
    pub created: Option<bool>,
    /// Who the cluster logs in as, if that is not its system id.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user: Option<Str>,
}

impl TenantTag {
    pub fn owner_of(mo: &ManagedObject) -> Option<&str> {
        mo.get("key").strip_prefix(TAG_PREFIX).filter(|_| mo.class == "tagAnnotation")
    }

    /// A tag that cannot be understood counts as the answer that deletes least.
    pub fn on(fabric: &FabricTree, tenant: &Dn, system_id: &str) -> Option<Self> {
        let tag = fabric.get(&tenant.child(&format!("annotationKey-{TAG_PREFIX}{system_id}")))?;
        Some(serde_json::from_str(tag.get("value")).unwrap_or_else(|_| Self::pre_existing(system_id)))
    }

    pub fn pre_existing(system_id: &str) -> Self {
        Self { system_id: system_id.into(), mode: TenantMode::PreExisting, created: Some(false), user: None }
    }

    pub fn object(&self, tenant: &Dn) -> ManagedObject {
        let (key, value) = (format!("{TAG_PREFIX}{}", self.system_id), serde_json::json!(self).to_string());
        ManagedObject::under(tenant, "tagAnnotation", &[("key", &key), ("value", &value)])
    }
}

/// Unprovisioning cuts the relations that say whose an object is. This tag says it from then on.
pub struct OwnerTag;

impl OwnerTag {
    pub fn object(on: &Dn, system_id: &str) -> ManagedObject {
        ManagedObject::under(on, "tagAnnotation", &[("key", OWNER_KEY), ("value", system_id)])
    }

    pub fn is(mo: &ManagedObject) -> bool {
        mo.class == "tagAnnotation" && mo.get("key") == OWNER_KEY
    }

    pub fn on<'a>(fabric: &'a FabricTree, dn: &Dn) -> Option<&'a str> {
        Some(fabric.get(&Self::object(dn, "").dn)?.get("value"))
    }
}
