//! `apic provision`: the difference between an input file and the fabric.

use std::path::PathBuf;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::clashes::{objections, port_groups, vlan_of};
use super::identity::{SyncUserFiles, unused_password};
use super::names::{BUILT_IN, TenantMode, TenantTag, vmm_domain};
use super::removal::topmost;
use super::steps::FabricChange;
use super::{Ownership, ProvisionInput, blueprint};
use crate::engine::{Job, JobOutline, LiveReader, Operation, Plan, Result, Tone};
use crate::sources::BackendKind;
use crate::sources::Object;
use crate::sources::apic::{APIC, ApicObject, Dn, FabricTree, ManagedObject};
use crate::{misuse, refuse};

const INFRA_VLAN: &str = "uni/infra/attentp-default/provacc/rsfuncToEpg-[uni/tn-infra/ap-access/epg-default]";

/// Create a cluster's objects in the APIC, from acc-provision's input file
#[derive(clap::Args)]
pub struct Provision {
    /// acc-provision's input file
    #[arg(short, long, value_name = "INPUT")]
    file: PathBuf,
    /// Only the base Kubernetes flavors, such as kubernetes-1.35, are supported
    #[arg(long, value_name = "NAME")]
    flavor: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Provisioning {
    input: ProvisionInput,
    identity: SyncUserFiles,
}

impl Operation for Provision {
    const NAME: &'static str = "apic provision";
    const EXAMPLE: &'static str = "tenure apic provision -f cluster.yaml --apic-ca apic.pem --dry-run";
    const TABLES: &'static [&'static str] = &["apic"];
    const BACKEND: BackendKind = APIC;
    type Job = Provisioning;

    fn begin(self, _: &LiveReader) -> Result<Provisioning> {
        let input = ProvisionInput::read(&self.file)?;
        let is_base =
            |flavor: &&str| flavor.strip_prefix("kubernetes-1.").is_some_and(|minor| minor.parse::<u32>().is_ok());
        if let Some(other) = self.flavor.as_deref().filter(|it| !is_base(it)).or(input.other_flavor()) {
            misuse!("flavor {other} is not supported; only the base Kubernetes flavors are");
        }
        if !input.unsupported.is_empty() {
            misuse!("{}: not supported, so use acc-provision: {}", self.file.display(), input.unsupported.join(", "));
        }
        Ok(Provisioning { identity: SyncUserFiles::of(&input)?, input })
    }
}

/// That of the oldest controller. `6.1(2.115a)` is 6.1.2.
fn version(fabric: &FabricTree) -> Option<(u32, u32, u32)> {
    let numbers = |mo: &ManagedObject| {
        mo.get("version").split(|c: char| !c.is_ascii_digit()).filter_map(|it| it.parse().ok()).next_tuple()
    };
    fabric.of_class("firmwareCtrlrRunning").filter_map(numbers).min()
}

impl Provisioning {
    fn tag(&self, fabric: &Ownership) -> ManagedObject {
        let (id, tenant) = (self.input.id(), Dn::tenant(self.input.tenant()));
        let created = match fabric.tree.has(&tenant) {
            false => Some(true),
            true if fabric.mode(self.input.tenant()) == TenantMode::Dedicated && id == self.input.tenant() => None,
            true => Some(false),
        };
        let first = TenantTag { system_id: id.into(), mode: self.input.mode(), created };
        TenantTag::on(&fabric.tree, &tenant, id).unwrap_or(first).object(&tenant)
    }
}

/// What must be posted of an object. What exists keeps its annotation, but for a tenant that has none.
fn lacking(fabric: &FabricTree, mut wanted: ManagedObject) -> Option<ManagedObject> {
    let Some(there) = fabric.get(&wanted.dn) else {
        return Some(if wanted.class == "aaaUser" { wanted.with("pwd", &unused_password()) } else { wanted });
    };
    let takes_marker = match there.class.as_str() {
        "fvTenant" => there.get("annotation").is_empty() && !BUILT_IN.contains(&there.name()),
        class => there.is_implicit() && class != "infraSetPol",
    };
    if !takes_marker {
        wanted.attributes.remove("annotation");
    }
    Some(wanted).filter(|wanted| !there.fulfils(wanted))
}

impl Job for Provisioning {
    fn outline(&self) -> JobOutline {
        let (id, tenant) = (self.input.id(), self.input.tenant());
        let target = ApicObject::at(&vmm_domain(id)).reference();
        JobOutline {
            name: id.into(),
            ..JobOutline::single(format!("Provision cluster {id} in ACI tenant {tenant}"), target)
        }
    }

    fn plan(&self, _: usize, live: &LiveReader) -> Result<Plan> {
        let (input, fabric) = (&self.input, super::rules::ownership(live)?);
        let tree = &fabric.tree;
        let Some(version) = version(tree) else { refuse!("the APIC does not say which version it runs") };
        let fabrics_vlan = tree.get(&Dn::new(INFRA_VLAN)).and_then(|it| vlan_of(it.get("encap")));
        let Some(infra_vlan) = fabrics_vlan.or(input.net_config.infra_vlan) else {
            misuse!("the fabric shows no infra VLAN, so the input needs net_config.infra_vlan")
        };
        let mut wanted = blueprint(input, version, infra_vlan, &self.identity.certificate()?);
        let after_tenant = wanted.iter().position(|mo| mo.class == "fvTenant").map_or(0, |at| at + 1);
        wanted.insert(after_tenant, self.tag(&fabric));

        let mut plan = Plan { objections: objections(input, &wanted, &fabric), ..Plan::default() };
        if [input.net_config.kubeapi_vlan, input.net_config.service_vlan].contains(&infra_vlan) {
            plan.objections.push(format!("VLAN {infra_vlan} is the fabric's infra VLAN"));
        }
        let given = input.net_config.infra_vlan.filter(|given| *given != infra_vlan);
        plan.note(
            Tone::Warn,
            "The fabric overrides the input",
            given.map(|it| format!("the infra VLAN is {infra_vlan}, not {it}")),
        );
        let is_blank = input.aci_config.tenant.is_some() && input.mode() == TenantMode::Dedicated;
        let blank = is_blank.then_some("aci_config.tenant has no name, so the cluster gets a tenant of its own");
        let unread = input.unread.first().map(|_| input.unread.join(", "));
        plan.note(Tone::Warn, "Passed over in the input", unread.as_deref().into_iter().chain(blank));
        let too_long = port_groups(&wanted).filter(|_| input.aci_config.vmm_domain.nested_inside.is_none());
        plan.note(Tone::Warn, "These EPGs could never join a VMware domain", too_long);
        let surplus = fabric
            .objects_of(input.id())
            .filter(|mo| wanted.iter().any(|it| it.dn == mo.dn.parent()) && wanted.iter().all(|it| it.dn != mo.dn));
        plan.note(Tone::Warn, "On the fabric and not in the input; left as it is", topmost(surplus).map(|mo| &mo.dn));

        let missing = wanted.into_iter().filter_map(|mo| lacking(tree, mo)).collect_vec();
        let settings = missing.iter().filter(|mo| mo.class == "infraSetPol").flat_map(|mo| &mo.attributes);
        let settings = settings.filter(|(key, _)| *key != "annotation").map(|(key, value)| format!("{key}={value}"));
        plan.note(
            Tone::Warn,
            "FABRIC-WIDE: this holds for every OpFlex client, and unprovisioning leaves it",
            settings,
        );
        self.identity.missing().for_each(|file| plan.change(file));
        FabricChange::add_posts(&mut plan, live, tree, missing);
        Ok(plan)
    }
}
