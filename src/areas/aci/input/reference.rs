//! The little of an input file that every flavor has: which cluster it is about, and in which APIC.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use super::read_input;
use crate::areas::aci::names::TenantMode;
use crate::sources::{BadInput, as_typed, from_value};

pub struct ClusterReference {
    pub id: String,
    pub tenant: String,
    pub mode: TenantMode,
    pub user: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Names {
    aci_config: AciNames,
    vmm_lite_config: VmmLite,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct AciNames {
    system_id: Option<String>,
    cluster_tenant: Option<String>,
    tenant: NameAndTenant,
    use_pre_existing_tenant: bool,
    vrf: NameAndTenant,
    sync_login: ApicLogin,
    cluster_l3out: Option<CalicoL3Out>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NameAndTenant {
    name: Option<String>,
    tenant: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct VmmLite {
    apic_username: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CalicoL3Out {
    name: Option<String>,
    vrf: NameAndTenant,
    svi: Svi,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Svi {
    vlan_id: Option<Value>,
}

fn given(name: Option<String>) -> Option<String> {
    name.map(|it| it.trim().to_owned()).filter(|it| !it.is_empty())
}

impl ClusterReference {
    pub fn read(path: &Path) -> Result<Self, BadInput> {
        read_input(path, |document| Self::of(&document))
    }

    pub fn of(document: &Value) -> Result<Self, String> {
        let Names { aci_config: aci, vmm_lite_config } = from_value(document).map_err(|error| error.to_string())?;
        let (id, named_tenant) = match aci.cluster_l3out {
            Some(CalicoL3Out { name, vrf, svi }) => {
                let by_vlan = svi.vlan_id.map(|vlan| format!("calico-l3out-fsvi-vlan-{}", as_typed(&vlan)));
                let id = given(name).or(by_vlan).ok_or("aci_config.cluster_l3out has neither name nor svi.vlan_id")?;
                (id, given(vrf.tenant).or(aci.vrf.tenant))
            }
            None => {
                let id = given(aci.system_id).ok_or("aci_config.system_id is missing, so it names no cluster")?;
                (id, given(aci.cluster_tenant).or(given(aci.tenant.name)))
            }
        };
        let is_named = named_tenant.is_some() || aci.use_pre_existing_tenant;
        Ok(Self {
            tenant: named_tenant.unwrap_or(id.clone()),
            mode: if is_named { TenantMode::PreExisting } else { TenantMode::Dedicated },
            user: given(aci.sync_login.username).or(vmm_lite_config.apic_username).unwrap_or(id.clone()),
            id,
        })
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ApicAccess {
    pub apic_hosts: Vec<String>,
    pub apic_login: ApicLogin,
    pub apic_tls_cert: Option<PathBuf>,
}

#[derive(Default, Deserialize)]
pub struct ApicLogin {
    pub username: Option<String>,
    /// Any scalar, so that no error has cause to quote it.
    password: Option<Value>,
}

impl ApicLogin {
    pub fn password(&self) -> Option<String> {
        self.password.as_ref().map(as_typed)
    }
}

impl ApicAccess {
    pub fn read(path: &Path) -> Result<Self, BadInput> {
        #[derive(Deserialize)]
        struct Input {
            aci_config: ApicAccess,
        }
        read_input(path, |document| Ok(from_value::<Input>(&document).map_err(|error| error.to_string())?.aci_config))
    }
}
