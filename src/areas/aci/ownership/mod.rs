//! Whose each object is.

mod claims;

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use itertools::Itertools;

pub use claims::{tagged_for, vmware_block, vmware_vlan_uses};

use self::claims::Claims;
use super::ClusterReference;
use super::names::{CHAINED_COMMON_PROFILE, TenantMode, TenantTag, is_container_domain, is_marked};
use crate::sources::apic::{Dn, Fabric, FabricTree, ManagedObject};
use crate::sources::{Projection, Source, parse_yaml};
use crate::text::Str;

#[derive(Clone, Debug, PartialEq)]
pub enum FabricOwner {
    Cluster(Str),
    /// Clusters use it together, or sit in it.
    Shared,
    /// Made by a person or another tool.
    Foreign,
    /// Marked, but tied to no cluster.
    Unclaimed,
    /// Made by the APIC.
    Implicit,
}

pub struct Ownership {
    pub tree: Arc<FabricTree>,
    claims: Claims,
}

/// Clusters are put into these, and acc-provision marks them though they were there before.
fn is_container(mo: &ManagedObject) -> bool {
    let classes = ["fvTenant", "infraAttEntityP", "infraGeneric", "infraProvAcc", "dhcpInfraProvP", "infraSetPol"];
    classes.contains(&mo.class.as_str()) || mo.dn.as_str() == CHAINED_COMMON_PROFILE
}

/// From APIC 5.0, acc-provision leaves a copy of its input with the cluster's VMM domain.
fn recorded_text<'a>(tree: &'a FabricTree, domain: &Dn) -> Option<&'a str> {
    let provider = Some(domain.parent()).filter(|_| is_container_domain(domain))?;
    let details = format!("comp/prov-{}/ctrlr-[{1}]-{1}/injcont/info/details", provider.name(), domain.name());
    Some(tree.get(&Dn::new(details))?.get("accProvisionInput")).filter(|text| !text.is_empty())
}

fn recorded_input(tree: &FabricTree, domain: &Dn) -> Option<ClusterReference> {
    ClusterReference::of(parse_yaml(recorded_text(tree, domain)?).ok()?.first()?).ok()
}

/// Those whose parents are not among them.
pub fn topmost<'a>(objects: impl Iterator<Item = &'a ManagedObject>) -> impl Iterator<Item = &'a ManagedObject> {
    let objects = objects.collect_vec();
    let all: HashSet<&Dn> = objects.iter().map(|mo| &mo.dn).collect();
    objects.into_iter().filter(move |mo| !all.contains(&mo.dn.parent()))
}

impl Ownership {
    pub fn in_source(source: &Source) -> Option<Arc<Self>> {
        let tree = Fabric::of(source)?;
        Some(source.derive("ownership", source.revisions(&[Fabric::KIND]), |_| Self::of(tree.clone())))
    }

    pub fn of(tree: Arc<FabricTree>) -> Self {
        Self { claims: Claims::of(&tree), tree }
    }

    /// Every cluster that the object serves.
    pub fn claimants(&self, dn: &Dn) -> impl Iterator<Item = &str> + use<'_> {
        self.claims.on.get(dn).into_iter().flatten().map(Str::as_str)
    }

    pub fn serves(&self, dn: &Dn, id: &str) -> bool {
        self.claimants(dn).contains(id)
    }

    pub fn cluster_of(&self, dn: &Dn) -> Option<&str> {
        self.claimants(dn).exactly_one().ok()
    }

    pub fn owner(&self, dn: &Dn) -> FabricOwner {
        let Some(mo) = self.tree.get(dn) else { return FabricOwner::Foreign };
        let is_in_shared = || dn.depth() > 2 && self.owner(&dn.parent()) == FabricOwner::Shared;
        match () {
            () if let Some(id) = self.cluster_of(dn) => FabricOwner::Cluster(id.into()),
            () if self.claims.on.contains_key(dn) => FabricOwner::Shared,
            () if mo.is_implicit() => FabricOwner::Implicit,
            () if !is_marked(mo) => FabricOwner::Foreign,
            () if is_container(mo) || is_in_shared() => FabricOwner::Shared,
            // Only Calico marks a VRF, and does so even if it was there before.
            () if mo.class == "fvCtx" => FabricOwner::Shared,
            () if mo.class == "aaaUser" && self.untied_users().count() <= self.claims.without_user.len() => {
                FabricOwner::Shared
            }
            () => FabricOwner::Unclaimed,
        }
    }

    /// The marked users that the fabric ties to no cluster.
    pub fn untied_users(&self) -> impl Iterator<Item = &ManagedObject> {
        self.tree.of_class("aaaUser").filter(|user| is_marked(user) && !self.claims.on.contains_key(&user.dn))
    }

    /// The other clusters that may log in as a user that is to go, since too few other users are left for them.
    pub fn possible_borrowers(&self, id: &str, user: &Dn) -> Vec<&Str> {
        let others = self.claims.without_user.iter().filter(|other| *other != id && self.has_networks(other));
        let others = others.collect_vec();
        if others.len() > self.untied_users().filter(|it| it.dn != *user).count() { others } else { Vec::new() }
    }

    /// All that serves the cluster, whether or not it serves others too.
    pub fn objects_of<'a>(&'a self, id: &'a str) -> impl Iterator<Item = &'a ManagedObject> {
        let claimed = self.claims.on.iter().filter(move |(_, ids)| ids.contains(id));
        claimed.map(|(dn, _)| dn).sorted().filter_map(|dn| self.tree.get(dn))
    }

    /// A domain can outlast its cluster, where something foreign uses it. What the nodes are attached to does not.
    pub fn has_networks(&self, id: &str) -> bool {
        self.objects_of(id).any(|mo| ["fvAp", "fvAEPg", "l3extOut"].contains(&mo.class.as_str()))
    }

    pub fn clusters(&self) -> BTreeSet<&str> {
        self.claims.on.values().flatten().map(Str::as_str).collect()
    }

    /// Its VMM domain or, in a flavor without one, its profile or L3Out. A cluster without it has been removed.
    pub fn root(&self, id: &str) -> Option<&ManagedObject> {
        self.tree.get(self.claims.roots.get(id)?)
    }

    /// The tenants that hold the cluster's EPGs, L3Out or tag.
    pub fn tenants_of<'a>(&'a self, id: &'a str) -> BTreeSet<&'a str> {
        let is_home = |mo: &&ManagedObject| {
            let is_standard = mo.class == "fvAEPg" && mo.dn.parent().as_str() != CHAINED_COMMON_PROFILE;
            is_standard || Some(*mo) == self.root(id) || TenantTag::owner_of(mo).is_some()
        };
        self.objects_of(id).filter(is_home).filter_map(|mo| mo.dn.tenant_name()).collect()
    }

    /// Dedicated only if nothing on the fabric says otherwise.
    pub fn mode(&self, tenant: &str) -> TenantMode {
        let dn = Dn::tenant(tenant);
        // A copy of the input that cannot be understood counts as the answer that deletes least.
        let recorded = self.root(tenant).filter(|root| recorded_text(&self.tree, &root.dn).is_some());
        let was_named = recorded.is_some_and(|root| {
            recorded_input(&self.tree, &root.dn).is_none_or(|input| input.mode == TenantMode::PreExisting)
        });
        let holds_namesake = || self.objects_of(tenant).any(|mo| mo.dn.is_within(&dn));
        match TenantTag::on(&self.tree, &dn, tenant) {
            Some(tag) if tag.created != Some(false) => tag.mode,
            None if !was_named && self.tree.get(&dn).is_some_and(is_marked) && holds_namesake() => {
                TenantMode::Dedicated
            }
            _ => TenantMode::PreExisting,
        }
    }

    pub fn is_leftover(&self, dn: &Dn) -> bool {
        match self.owner(dn) {
            FabricOwner::Cluster(id) => self.root(&id).is_none(),
            owner => owner == FabricOwner::Unclaimed,
        }
    }

    /// How the owner is put to people.
    pub fn describe(&self, dn: &Dn) -> String {
        match self.owner(dn) {
            FabricOwner::Cluster(id) if self.root(&id).is_some() => format!("cluster {id}"),
            FabricOwner::Cluster(id) => format!("leftover of {id}"),
            FabricOwner::Unclaimed => "leftover".into(),
            FabricOwner::Shared if self.claims.on.contains_key(dn) => {
                format!("clusters {}", self.claimants(dn).join(", "))
            }
            FabricOwner::Shared => "shared".into(),
            FabricOwner::Foreign | FabricOwner::Implicit => "foreign".into(),
        }
    }
}
