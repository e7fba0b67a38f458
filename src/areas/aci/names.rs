//! How acc-provision names and marks a cluster's objects, and how tenure tags its tenant.

use serde::{Deserialize, Serialize};

use crate::sources::apic::{Dn, FabricTree, ManagedObject};
use crate::text::Str;

/// It names no cluster, and acc-provision also puts it on objects that it merely uses.
pub const MARKER: &str = "orchestrator:aci-containers-controller";
pub const PREFIX: &str = "aci-containers-";
pub const BUILT_IN: [&str; 3] = ["common", "infra", "mgmt"];
pub const LEGACY_PROFILE: &str = "kubernetes";
pub const LONGEST_NAME: usize = 64;
pub const LONGEST_PORT_GROUP: usize = 80;
const TAG_PREFIX: &str = "tenure-cluster-";

pub fn is_marked(mo: &ManagedObject) -> bool {
    mo.get("annotation") == MARKER
}

/// What follows the cluster's prefix in the names of a tenant's children.
pub fn roles(class: &str) -> &'static [&'static str] {
    match class {
        "fvBD" => &["node-bd", "pod-bd"],
        "ndPfxPol" => &["nd-ra-policy"],
        "vzBrCP" => &["api", "dns", "icmp", "health-check", "istio", "prometheus-opflex-agent"],
        "vzFilter" => &[
            "api-filter",
            "dns-filter",
            "icmp-filter",
            "health-check-filter-in",
            "health-check-filter-out",
            "istio-filter",
            "prometheus-opflex-agent-filter",
        ],
        _ => &[],
    }
}

pub fn legacy_name(role: &str) -> String {
    let is_prefixed = ["node-bd", "pod-bd", "nd-ra-policy", "api", "api-filter"].contains(&role);
    format!("{}{role}", if is_prefixed { "kube-" } else { "" })
}

pub fn vmm_domain(system_id: &str) -> Dn {
    Dn::new(format!("uni/vmmp-Kubernetes/dom-{system_id}"))
}

/// The name that vCenter is given for an EPG, if it is too long.
pub fn overlong_port_group(epg: &Dn) -> Option<String> {
    let name = |dn: &Dn| dn.rn().split_once('-').map_or(String::new(), |(_, name)| name.to_owned());
    let joined = format!("{}|{}|{}", epg.tenant_name()?, name(&epg.parent()), name(epg));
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
        Self { system_id: system_id.into(), mode: TenantMode::PreExisting, created: Some(false) }
    }

    pub fn object(&self, tenant: &Dn) -> ManagedObject {
        let (key, value) = (format!("{TAG_PREFIX}{}", self.system_id), serde_json::json!(self).to_string());
        ManagedObject::under(tenant, "tagAnnotation", &[("key", &key), ("value", &value)])
    }
}
