//! The Kubernetes side: which ACI cluster a context is, and which EPG a namespace is in.

use serde::Deserialize;

use crate::areas::tenancy::Namespace;
use crate::areas::tenancy::TenancySettings;
use crate::engine::{LiveReader, Plan, Result, Section, Tone};
use crate::sources::apic::{Dn, Fabric};
use crate::sources::{Key, Kind, Meta, Projection, Source, meta_of};
use crate::{kind, shapes};

pub const KINDS: &[&Kind] = &[Fabric::KIND, CniConfig::KIND, Namespace::KIND];
pub const ENDPOINT_GROUP: &str = "opflex.cisco.com/endpoint-group";
const CONFIG: &str = "aci-containers-config";
const HOMES: [&str; 2] = ["aci-containers-system", "kube-system"];

shapes! {
    struct CniConfig { metadata: Meta, data: CniData }
    struct CniData { #[serde(rename = "controller-config")] controller_config: String }
}
kind!(
    CniConfig as "ConfigMap", "", "configmaps", namespaced,
    labelled("network-plugin"), with_content(), optional(&[], |_| true)
);

/// What a cluster's CNI says of itself.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Cni {
    aci_prefix: String,
    aci_vmm_domain: String,
    pub aci_policy_tenant: String,
}

impl Cni {
    fn read(config: &CniConfig) -> Option<Self> {
        serde_json::from_str(&config.data.controller_config).ok()
    }

    pub fn in_source(source: &Source) -> Option<Self> {
        HOMES.iter().find_map(|home| Self::read(source.get(&Key::new(home, CONFIG))?))
    }

    pub fn in_cluster(live: &LiveReader) -> Result<Option<Self>> {
        let configs: Result<Vec<_>> = HOMES.iter().map(|home| live.get(&Key::new(home, CONFIG))).collect();
        Ok(configs?.iter().flatten().find_map(Self::read))
    }

    pub fn is(&self, system_id: &str) -> bool {
        self.aci_prefix == system_id || self.aci_vmm_domain == system_id
    }
}

/// The EPG that a namespace's annotation names, in either of its forms.
pub fn endpoint_group(namespace: &Meta) -> Option<Result<Dn, &str>> {
    #[derive(Deserialize)]
    #[serde(rename_all = "kebab-case")]
    struct Annotation {
        #[serde(alias = "policy-space")]
        tenant: String,
        app_profile: Option<String>,
        name: String,
    }
    let text = namespace.annotations.get(ENDPOINT_GROUP)?;
    let dn = serde_json::from_str(text).ok().and_then(|Annotation { tenant, app_profile, name }| {
        let (profile, name) = app_profile.as_deref().map(|it| (it, name.as_str())).or(name.split_once('|'))?;
        Some(Dn::tenant(&tenant).child(&format!("ap-{profile}/epg-{name}")))
    });
    Some(dn.ok_or(text))
}

pub fn impact(live: &LiveReader, plan: &Plan) -> Result<Vec<Section>> {
    let (label, mut lines) = (&live.settings().section::<TenancySettings>().label, Vec::new());
    for write in plan.effects().filter(|it| it.object.resource.kind == "Namespace") {
        let Some(after) = write.before().and(write.after()).and_then(|it| meta_of(&it).ok()) else { continue };
        let Some(to) = after.labels.get(label).filter(|to| Some(*to) != write.object.meta.labels.get(label)) else {
            continue;
        };
        let (tenant, place) = match endpoint_group(&after).and_then(Result::ok) {
            Some(epg) => (epg.tenant_name().unwrap_or_default().to_owned(), epg.to_string()),
            // Whoever may not read the CNI's settings is told nothing, as in a cluster without it.
            None if let Ok(Some(cni)) = Cni::in_cluster(live) => {
                (cni.aci_policy_tenant, "the cluster's default EPG".into())
            }
            None => continue,
        };
        if live
            .settings()
            .section::<TenancySettings>()
            .aliases
            .get(tenant.as_str())
            .map_or(tenant.as_str(), |it| it.as_str())
            != to
        {
            lines.push(format!("{} stays in ACI tenant {tenant}, in {place}, with its contracts", after.name));
        }
    }
    Ok(vec![Section::new(Tone::Warn, "The network tenant does not follow", lines)])
}
