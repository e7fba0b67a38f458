//! `apic provision`: the difference between an input file and the fabric.

mod blueprint;
mod contracts;
mod flavor;
mod identity;

use std::path::PathBuf;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

pub use blueprint::{FabricFacts, blueprint};
pub use flavor::Flavor;
pub use identity::unused_password;

use self::identity::SyncUserFiles;
use super::clashes::{objections, port_groups};
use super::names::{BUILT_IN, TenantMode, TenantTag, cluster_target, vlan_of, vlans};
use super::ownership::topmost;
use super::steps::FabricChange;
use super::{Ownership, ProvisionInput};
use crate::engine::{Error, Job, JobOutline, LiveReader, Operation, Plan, Result, Tone};
use crate::sources::BackendKind;
use crate::sources::apic::{APIC, Dn, FabricTree, ManagedObject};
use crate::{misuse, refuse};

const INFRA_VLAN: &str = "uni/infra/attentp-default/provacc/rsfuncToEpg-[uni/tn-infra/ap-access/epg-default]";

/// Create a cluster's objects in the APIC, from acc-provision's input file
#[derive(clap::Args)]
pub struct Provision {
    /// acc-provision's input file
    #[arg(short, long, value_name = "INPUT")]
    file: PathBuf,
    /// acc-provision's flavor, such as openshift-4.20-baremetal; by default, plain Kubernetes
    #[arg(long, value_name = "NAME")]
    flavor: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Provisioning {
    input: ProvisionInput,
    flavor: Option<String>,
    identity: SyncUserFiles,
}

impl Operation for Provision {
    const NAME: &'static str = "apic provision";
    const EXAMPLE: &'static str = "tenure apic provision -f cluster.yaml --apic-ca apic.pem --dry-run";
    const TABLES: &'static [&'static str] = &["apic"];
    const BACKEND: BackendKind = APIC;
    type Job = Provisioning;

    fn begin(self, _: &LiveReader) -> Result<Provisioning> {
        let input = ProvisionInput::read(&self.file, flavor_named(self.flavor.as_deref())?.as_ref())?;
        Ok(Provisioning { identity: SyncUserFiles::of(&input)?, flavor: self.flavor, input })
    }
}

fn flavor_named(name: Option<&str>) -> Result<Option<Flavor>> {
    name.map(Flavor::named).transpose().map_err(Error::Usage)
}

/// That of the oldest controller. `6.1(2.115a)` is 6.1.2.
fn version(fabric: &FabricTree) -> Option<(u32, u32, u32)> {
    let numbers = |mo: &ManagedObject| {
        mo.get("version").split(|c: char| !c.is_ascii_digit()).filter_map(|it| it.parse().ok()).next_tuple()
    };
    fabric.of_class("firmwareCtrlrRunning").filter_map(numbers).min()
}

impl Provisioning {
    fn facts(&self, tree: &FabricTree, flavor: &Flavor) -> Result<FabricFacts> {
        let net = &self.input.net_config;
        let Some(version) = version(tree) else { refuse!("the APIC does not say which version it runs") };
        let fabrics_vlan = tree.get(&Dn::new(INFRA_VLAN)).and_then(|it| vlan_of(it.get("encap")));
        let Some(infra_vlan) = fabrics_vlan.or(net.infra_vlan) else {
            misuse!("the fabric shows no infra VLAN, so the input needs net_config.infra_vlan")
        };
        let host = self.input.vmware_domain().filter(|host| tree.has(host) && flavor.gives_port_group(&self.input));
        let pool = host.as_ref().and_then(|host| tree.target_of(tree.get(&host.child("rsvlanNs"))?));
        if let Some(host) = host.filter(|_| pool.is_none()) {
            refuse!("{host} has no VLAN pool, and the nodes' port group needs one")
        }
        let has_vlan = |pool: &Dn| tree.children(pool).filter_map(vlans).any(|it| it.contains(&net.kubeapi_vlan));
        Ok(FabricFacts { version, infra_vlan, vmware_pool: pool.map(|it| it.dn.clone()).filter(|it| !has_vlan(it)) })
    }

    fn tag(&self, fabric: &Ownership) -> ManagedObject {
        let (id, tenant) = (self.input.id(), Dn::tenant(self.input.tenant()));
        let created = match fabric.tree.has(&tenant) {
            false => Some(true),
            true if fabric.mode(self.input.tenant()) == TenantMode::Dedicated && id == self.input.tenant() => None,
            true => Some(false),
        };
        let first = TenantTag { system_id: id.into(), mode: self.input.mode(), created, user: None };
        let user = Some(self.input.user()).filter(|user| *user != id).map(Into::into);
        TenantTag { user, ..TenantTag::on(&fabric.tree, &tenant, id).unwrap_or(first) }.object(&tenant)
    }
}

/// What must be posted of an object. What exists keeps its annotation, but for a new cluster's tenant that has none.
fn lacking(fabric: &FabricTree, is_new: bool, mut wanted: ManagedObject) -> Option<ManagedObject> {
    let Some(there) = fabric.get(&wanted.dn) else {
        return Some(if wanted.class == "aaaUser" { wanted.with("pwd", &unused_password()) } else { wanted });
    };
    let takes_marker = match there.class.as_str() {
        "fvTenant" => is_new && there.get("annotation").is_empty() && !BUILT_IN.contains(&there.name()),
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
        let target = cluster_target(id);
        JobOutline {
            name: id.into(),
            ..JobOutline::single(format!("Provision cluster {id} in ACI tenant {tenant}"), target)
        }
    }

    fn plan(&self, _: usize, live: &LiveReader) -> Result<Plan> {
        let (input, fabric) = (&self.input, super::rules::ownership(live)?);
        let tree = &fabric.tree;
        let flavor = flavor_named(self.flavor.as_deref())?.unwrap_or_default();
        let facts @ FabricFacts { infra_vlan, .. } = self.facts(tree, &flavor)?;
        let mut wanted = blueprint(input, &flavor, &facts, &self.identity.certificate()?);
        let after_tenant = wanted.iter().position(|mo| mo.class == "fvTenant").map_or(0, |at| at + 1);
        wanted.insert(after_tenant, self.tag(&fabric));

        let mut plan = Plan { objections: objections(input, &wanted, &fabric), ..Plan::default() };
        plan.objections.extend(flavor::mismatch(&fabric, input.id(), &wanted, self.flavor.is_none()));
        let assumed = "plain Kubernetes, as no --flavor is given";
        plan.note(Tone::Plain, "Flavor", [self.flavor.as_deref().unwrap_or(assumed)]);
        plan.note(
            Tone::Warn,
            "Named in the input, and not in the fabric",
            input.enhanced_lag().filter(|it| !tree.has(it)),
        );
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
        let too_long = port_groups(&wanted).filter(|_| input.vmware_domain().is_none());
        plan.note(Tone::Warn, "These EPGs could never join a VMware domain", too_long);
        let surplus = fabric
            .objects_of(input.id())
            .filter(|mo| mo.class != "vmmInjectedClusterDetails")
            .filter(|mo| wanted.iter().any(|it| it.dn == mo.dn.parent()) && wanted.iter().all(|it| it.dn != mo.dn));
        plan.note(Tone::Warn, "On the fabric and not in the input; left as it is", topmost(surplus).map(|mo| &mo.dn));

        let is_new = fabric.root(input.id()).is_none();
        let missing = wanted.into_iter().filter_map(|mo| lacking(tree, is_new, mo)).collect_vec();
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
