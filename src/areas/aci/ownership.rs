//! Whose each object is. An object is a cluster's only by proof: an exact name with the marker, a tie to its
//! domain, or its controller's tag.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use itertools::Itertools;

use super::names::{LEGACY_PROFILE, PREFIX, TenantMode, TenantTag, is_marked, legacy_name, roles};
use crate::sources::apic::{Dn, Fabric, FabricTree, ManagedObject};
use crate::sources::{Projection, Source};
use crate::text::Str;

/// Clusters are put into these, and acc-provision marks them though they were there before.
const CONTAINERS: [&str; 9] = [
    "fvTenant",
    "fvCtx",
    "l3extOut",
    "l3extInstP",
    "infraAttEntityP",
    "infraGeneric",
    "infraProvAcc",
    "dhcpInfraProvP",
    "infraSetPol",
];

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
    owners: HashMap<Dn, FabricOwner>,
}

/// The cluster that an object's whole name spells.
fn named_for(mo: &ManagedObject) -> Option<&str> {
    let name = mo.name();
    let by_role = || {
        let rest = name.strip_prefix(PREFIX)?;
        roles(&mo.class).iter().find_map(|role| rest.strip_suffix(role)?.strip_suffix('-'))
    };
    let id = match mo.class.as_str() {
        "fvAp" => name.strip_prefix(PREFIX),
        "fvBD" | "ndPfxPol" => by_role(),
        "vzBrCP" => by_role().or(name.strip_suffix("-l3out-allow-all")),
        "vzFilter" => by_role().or(name.strip_suffix("-allow-all-filter")),
        "fvnsVlanInstP" => name.strip_suffix("-pool").or(name.strip_suffix("-vpool")),
        "fvnsMcastAddrInstP" => name.strip_suffix("-mpool"),
        "physDomP" => name.strip_suffix("-pdom"),
        "vmmDomP" if is_for_containers(&mo.dn) => Some(name),
        "aaaUser" => Some(name),
        _ => None,
    };
    id.filter(|id| !id.is_empty() && !id.contains('-'))
}

fn is_for_containers(domain: &Dn) -> bool {
    ["uni/vmmp-Kubernetes", "uni/vmmp-OpenShift"].contains(&domain.parent().as_str())
}

/// The cluster whose running controller made a tag's parent: `<system id>-<32 hex digits>`.
fn tagged_for<'a>(tree: &FabricTree, tag: &'a ManagedObject) -> Option<&'a str> {
    let text = match tag.class.as_str() {
        "tagInst" => tag.name(),
        "tagAnnotation" if tag.get("key") == "aci-containers-controller-tag" => {
            Some(tag.get("value")).filter(|_| tree.get(&tag.dn.parent()).is_some_and(is_marked))?
        }
        _ => return None,
    };
    let (id, hash) = text.rsplit_once('-')?;
    Some(id).filter(|_| hash.len() == 32 && hash.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

/// The cluster that a relation's target is named for, whether or not the target is still there.
fn pointing_at(relation: &ManagedObject) -> Option<&str> {
    let target = relation.get("tDn");
    let id = match relation.class.as_str() {
        "fvRsProv" => relation.get("tnVzBrCPName").strip_suffix("-l3out-allow-all"),
        "fvRsDomAtt" | "infraRsDomP" => ["uni/vmmp-Kubernetes/dom-", "uni/vmmp-OpenShift/dom-"]
            .iter()
            .find_map(|prefix| target.strip_prefix(prefix))
            .or_else(|| target.strip_prefix("uni/phys-")?.strip_suffix("-pdom")),
        "infraRsFuncToEpg" => target.split('/').nth(2)?.strip_prefix("ap-")?.strip_prefix(PREFIX),
        _ => None,
    };
    id.filter(|id| !id.contains('-'))
}

fn of_all(ids: BTreeSet<&str>) -> Option<FabricOwner> {
    ids.first().map(|id| if ids.len() == 1 { FabricOwner::Cluster((*id).into()) } else { FabricOwner::Shared })
}

impl Ownership {
    pub fn in_source(source: &Source) -> Option<Arc<Self>> {
        let tree = Fabric::of(source)?;
        Some(source.derive("ownership", source.revisions(&[Fabric::KIND]), |_| Self::of(tree.clone())))
    }

    pub fn of(tree: Arc<FabricTree>) -> Self {
        let mut tagged: HashMap<Dn, BTreeSet<&str>> = HashMap::new();
        for (tag, id) in tree.iter().filter_map(|tag| Some((tag, tagged_for(&tree, tag)?))) {
            tagged.entry(tag.dn.parent()).or_default().insert(id);
        }
        let mut ownership = Self { tree: tree.clone(), owners: HashMap::new() };
        for mo in tree.iter() {
            let owner = ownership.decide(mo, &tagged);
            ownership.owners.insert(mo.dn.clone(), owner);
        }
        ownership
    }

    /// The parent has been decided already.
    fn decide(&self, mo: &ManagedObject, tagged: &HashMap<Dn, BTreeSet<&str>>) -> FabricOwner {
        let cluster = |id: &str| FabricOwner::Cluster(id.into());
        let (parent, is_container) = (mo.dn.parent(), CONTAINERS.contains(&mo.class.as_str()));
        let inherited = self.owners.get(&parent).filter(|it| matches!(it, FabricOwner::Cluster(_)));
        // The cluster's controller writes what is injected, and its older releases marked nothing.
        let parent_is_unmarked = self.tree.get(&parent).is_some_and(|it| !is_marked(it));
        match () {
            () if mo.is_implicit() => FabricOwner::Implicit,
            () if let Some(id) = TenantTag::owner_of(mo) => cluster(id),
            () if mo.class == "vmmInjectedClusterInfo" => cluster(mo.name()),
            () if is_container && is_marked(mo) => FabricOwner::Shared,
            () if is_container => FabricOwner::Foreign,
            () if let Some(owner) = tagged.get(&mo.dn).cloned().and_then(of_all) => owner,
            () if let Some(owner) =
                inherited.filter(|_| parent_is_unmarked || tagged_for(&self.tree, mo).is_some()) =>
            {
                owner.clone()
            }
            () if !is_marked(mo) => FabricOwner::Foreign,
            () => self.owner_of_marked(mo, inherited),
        }
    }

    /// For an object that acc-provision's annotation marks as some cluster's, without a tag that says which.
    fn owner_of_marked(&self, mo: &ManagedObject, inherited: Option<&FabricOwner>) -> FabricOwner {
        let (cluster, parent) = (|id: &str| FabricOwner::Cluster(id.into()), mo.dn.parent());
        match () {
            // A user may be named anything, and be a running cluster's, so its name alone proves nothing.
            () if mo.class == "aaaUser" && self.domain(mo.name()).is_none() => {
                if self.nameless_users() <= self.userless_clusters().len() {
                    FabricOwner::Shared
                } else {
                    FabricOwner::Unclaimed
                }
            }
            () if let Some(id) = named_for(mo).or(pointing_at(mo)) => cluster(id),
            () if let Some(owner) = self.by_ties(mo) => owner,
            () if let Some(owner) = inherited => owner.clone(),
            () if self.owners.get(&parent) == Some(&FabricOwner::Shared) && parent.depth() > 1 => FabricOwner::Shared,
            () => FabricOwner::Unclaimed,
        }
    }

    /// The marked users that are named after no cluster.
    fn nameless_users(&self) -> usize {
        self.tree.of_class("aaaUser").filter(|user| is_marked(user) && self.domain(user.name()).is_none()).count()
    }

    /// The clusters that have no user of their own name.
    fn userless_clusters(&self) -> Vec<&str> {
        let clusters = self.tree.of_class("vmmDomP").filter(|it| is_marked(it)).filter_map(named_for);
        clusters.filter(|id| !self.tree.has(&Dn::new(format!("uni/userext/user-{id}")))).collect()
    }

    /// The clusters that may log in as another's user, since there are too few other users for them.
    pub fn possible_borrowers(&self) -> Vec<&str> {
        let mut clusters = self.userless_clusters();
        // A domain can outlast its cluster, where something foreign uses it.
        clusters.retain(|id| self.objects_of(id).any(|mo| mo.class == "fvAEPg"));
        if clusters.len() > self.nameless_users() { clusters } else { Vec::new() }
    }

    /// For names that say nothing of their cluster.
    fn by_ties(&self, mo: &ManagedObject) -> Option<FabricOwner> {
        let attached = |root: &Dn| {
            let attachments = self.tree.below(root).filter(|it| it.class == "fvRsDomAtt" && is_marked(it));
            of_all(attachments.filter_map(pointing_at).collect())
        };
        let legacy_profile = |dn: &Dn| Some(Dn::tenant(dn.tenant_name()?).child(&format!("ap-{LEGACY_PROFILE}")));
        match mo.class.as_str() {
            "fvAp" if mo.name() == LEGACY_PROFILE => attached(&mo.dn),
            "fvAEPg" => attached(&mo.dn),
            "infraRsFuncToEpg" => attached(&Dn::new(mo.get("tDn"))),
            "vmmUsrCustomAggr" => self.of_trunk(mo),
            class if roles(class).iter().any(|role| legacy_name(role) == mo.name()) => {
                attached(&legacy_profile(&mo.dn)?)
            }
            _ => None,
        }
    }

    /// A port group with a name of its own is the cluster's whose whole pool it carries. Clusters on different AEPs
    /// can have the same VLANs, so it must carry no other's.
    fn of_trunk(&self, trunk: &ManagedObject) -> Option<FabricOwner> {
        if self.domain(trunk.name()).is_some() {
            return Some(FabricOwner::Cluster(trunk.name().into()));
        }
        let blocks =
            |of: &ManagedObject| self.tree.children(&of.dn).filter(|it| it.class == "fvnsEncapBlk").collect_vec();
        let is_carried = |pool: &&ManagedObject| {
            !blocks(pool).is_empty() && blocks(pool).iter().all(|block| self.tree.has(&trunk.dn.child(block.dn.rn())))
        };
        let pools = self.tree.of_class("fvnsVlanInstP").filter(|it| is_marked(it) && it.name().ends_with("-pool"));
        let mut clusters: BTreeSet<_> = pools.filter(is_carried).filter_map(named_for).collect();
        clusters.first()?;
        let is_on_it =
            |nodes: &&ManagedObject| blocks(trunk).iter().any(|block| block.get("from") == nodes.get("encap"));
        clusters.extend(self.tree.of_class("infraRsFuncToEpg").filter(is_on_it).filter_map(pointing_at));
        of_all(clusters)
    }

    pub fn owner(&self, dn: &Dn) -> &FabricOwner {
        self.owners.get(dn).unwrap_or(&FabricOwner::Foreign)
    }

    pub fn cluster_of(&self, dn: &Dn) -> Option<&str> {
        if let FabricOwner::Cluster(id) = self.owner(dn) { Some(id) } else { None }
    }

    pub fn objects_of<'a>(&'a self, id: &'a str) -> impl Iterator<Item = &'a ManagedObject> {
        self.tree.iter().filter(move |mo| self.cluster_of(&mo.dn) == Some(id))
    }

    pub fn clusters(&self) -> BTreeSet<&str> {
        self.owners.keys().filter_map(|dn| self.cluster_of(dn)).collect()
    }

    /// A cluster without one has been removed.
    pub fn domain(&self, id: &str) -> Option<&ManagedObject> {
        ["Kubernetes", "OpenShift"].iter().find_map(|kind| self.tree.get(&Dn::new(format!("uni/vmmp-{kind}/dom-{id}"))))
    }

    /// The tenants that hold the cluster's application profile or tag.
    pub fn tenants_of<'a>(&'a self, id: &'a str) -> BTreeSet<&'a str> {
        let anchors = self.objects_of(id).filter(|mo| mo.class == "fvAEPg" || TenantTag::owner_of(mo).is_some());
        anchors.filter_map(|mo| mo.dn.tenant_name()).collect()
    }

    /// Dedicated only if nothing on the fabric says otherwise.
    pub fn mode(&self, tenant: &str) -> TenantMode {
        let dn = Dn::tenant(tenant);
        // acc-provision leaves a copy of its input.
        let injected = Dn::new(format!("comp/prov-Kubernetes/ctrlr-[{tenant}]-{tenant}/injcont/info"));
        let inputs =
            self.tree.below(&injected).filter_map(|mo| crate::sources::parse_yaml(mo.get("accProvisionInput")).ok());
        let was_named =
            inputs.flatten().any(|input: serde_json::Value| input["aci_config"]["tenant"]["name"] == tenant);
        let holds_namesake = self.tree.below(&dn).any(|mo| self.cluster_of(&mo.dn) == Some(tenant));
        match TenantTag::on(&self.tree, &dn, tenant) {
            Some(tag) if tag.created != Some(false) => tag.mode,
            None if holds_namesake && !was_named && self.tree.get(&dn).is_some_and(is_marked) => TenantMode::Dedicated,
            _ => TenantMode::PreExisting,
        }
    }

    pub fn is_leftover(&self, dn: &Dn) -> bool {
        match self.owner(dn) {
            FabricOwner::Cluster(id) => self.domain(id).is_none(),
            owner => *owner == FabricOwner::Unclaimed,
        }
    }

    /// How the owner is put to people.
    pub fn describe(&self, dn: &Dn) -> String {
        match self.owner(dn) {
            FabricOwner::Cluster(id) if self.domain(id).is_some() => format!("cluster {id}"),
            FabricOwner::Cluster(id) => format!("leftover of {id}"),
            FabricOwner::Unclaimed => "leftover".into(),
            FabricOwner::Shared => "shared".into(),
            FabricOwner::Foreign | FabricOwner::Implicit => "foreign".into(),
        }
    }
}
