//! Which clusters lay claim to each object. A claim starts where the fabric names a cluster beyond doubt, and follows
//! acc-provision's relations from there, so domains, pools and contracts are found whatever they are called.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use itertools::Itertools;

use super::{is_container, recorded_input};
use crate::areas::aci::names::{
    CHAINED_PREFIX, LEGACY_PROFILE, OUTSIDE_SUFFIX, OwnerTag, TenantTag, is_container_domain, is_marked, named_for,
    user,
};
use crate::sources::apic::{Dn, FabricTree, ManagedObject, Use};
use crate::text::Str;

pub type SystemIds = BTreeSet<Str>;

#[derive(Default)]
pub struct Claims {
    pub on: HashMap<Dn, SystemIds>,
    /// What stands for each cluster that has not been removed: its VMM domain, or else its profile or L3Out.
    pub roots: BTreeMap<Str, Dn>,
    /// Those of the clusters for which the fabric shows no user.
    pub without_user: Vec<Str>,
}

struct Tracer<'a> {
    tree: &'a FabricTree,
    claims: Claims,
    /// These name their cluster themselves, and take nothing from their parents.
    origins: HashSet<&'a Dn>,
}

impl Claims {
    pub fn of(tree: &FabricTree) -> Self {
        let origins = tree.iter().flat_map(|mo| origins(tree, mo)).collect_vec();
        let mut tracer = Tracer { tree, claims: Self::default(), origins: origins.iter().map(|it| &it.0.dn).collect() };
        origins.into_iter().for_each(|(mo, id)| tracer.claim(mo, id));
        tracer.claim_by_name();
        tracer.claim_additions();
        tracer.find_roots();
        tracer.claim_users();
        tracer.claims
    }
}

/// The objects that `mo` shows to be a cluster's, each with that cluster.
fn origins<'a>(tree: &'a FabricTree, mo: &'a ManagedObject) -> Vec<(&'a ManagedObject, &'a str)> {
    let with_epgs = |profile: &Dn, id| {
        let parts = tree.subtree(profile).filter(|it| ["fvAp", "fvAEPg"].contains(&&*it.class) && is_marked(it));
        parts.map(move |it| (it, id))
    };
    match mo.class.as_str() {
        _ if let Some(id) = TenantTag::owner_of(mo) => vec![(mo, id)],
        _ if let Some(id) = tagged_for(tree, mo) => {
            tree.get(&mo.dn.parent()).filter(|it| !is_container(it)).map(|it| (it, id)).into_iter().collect()
        }
        "fvAp" if let Some(id) = named_for(&mo.dn) => with_epgs(&mo.dn, id).collect(),
        // With legacy names, only the contract with the outside has the system id in it.
        "fvRsCons"
            if is_marked(mo)
                && let Some(id) = mo.get("tnVzBrCPName").strip_suffix(OUTSIDE_SUFFIX) =>
        {
            let profile = mo.dn.parent().parent();
            let is_legacy = profile.rn().strip_prefix("ap-") == Some(LEGACY_PROFILE);
            if is_legacy { with_epgs(&profile, id).chain([(mo, id)]).collect() } else { Vec::new() }
        }
        "l3extOut" if is_calico(tree, mo) => vec![(mo, mo.name())],
        _ => Vec::new(),
    }
}

/// A Calico cluster is an L3Out and goes by its name. Its system id is that name cut short, and often a neighbour's too.
fn is_calico(tree: &FabricTree, l3out: &ManagedObject) -> bool {
    let domain = tree.get(&l3out.dn.child("rsl3DomAtt")).filter(|it| is_marked(it) && is_marked(l3out));
    domain.is_some_and(|it| it.get("tDn") == format!("uni/l3dom-{}-L3-dom", l3out.name()))
}

/// The cluster whose running controller made a tag's parent: `<system id>-<32 hex digits>`.
pub fn tagged_for<'a>(tree: &FabricTree, tag: &'a ManagedObject) -> Option<&'a str> {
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

/// The block of just this VLAN in a VMware domain's pool.
pub fn vmware_block<'a>(tree: &'a FabricTree, domain: &Dn, vlan: &str) -> Option<&'a ManagedObject> {
    let pool = tree.target_of(tree.get(&domain.child("rsvlanNs"))?)?;
    tree.get(&pool.dn.child(&format!("from-[{vlan}]-to-[{vlan}]")))
}

/// An EPG that has a fixed VLAN in a VMware domain uses that VLAN's block.
pub fn vmware_vlan_uses(tree: &FabricTree) -> impl Iterator<Item = Use> {
    tree.of_class("fvRsDomAtt").filter(|it| it.get("tDn").starts_with("uni/vmmp-VMware/")).filter_map(|attachment| {
        let block = vmware_block(tree, &Dn::new(attachment.get("tDn")), attachment.get("encap"))?;
        Some(Use { user: attachment.dn.parent(), through: attachment.dn.clone(), target: block.dn.clone() })
    })
}

impl<'a> Tracer<'a> {
    fn ids(&self, dn: &Dn) -> SystemIds {
        self.claims.on.get(dn).cloned().unwrap_or_default()
    }

    fn is_unclaimed(&self, mo: &ManagedObject) -> bool {
        is_marked(mo) && !self.claims.on.contains_key(&mo.dn)
    }

    fn claim(&mut self, mo: &'a ManagedObject, id: &str) {
        let tree = self.tree;
        if !self.claims.on.entry(mo.dn.clone()).or_default().insert(id.into()) {
            return;
        }
        for child in tree.children(&mo.dn).filter(|it| !it.is_implicit()) {
            let is_tag = OwnerTag::is(child) || tagged_for(tree, child).is_some();
            // What is injected, and what older controllers made, has no marker on any of its parts. A VRF's parts
            // are those of whoever added them.
            let is_part = mo.class != "fvCtx" && (is_marked(child) || !is_marked(mo));
            if (is_tag || is_part) && !self.origins.contains(&child.dn) {
                self.claim(child, id);
            }
        }
        let is_made_for = |target: &&ManagedObject| match target.class.as_str() {
            "fvCtx" => mo.class == "l3extRsEctx",
            "fvAEPg" | "l3extOut" | "l3extInstP" => false,
            _ => !is_container(target),
        };
        if let Some(target) = tree.target_of(mo).filter(|it| is_marked(mo) && is_marked(it)).filter(is_made_for) {
            self.claim(target, id);
        }
    }

    fn claim_all(&mut self, mo: &'a ManagedObject, ids: SystemIds) {
        ids.iter().for_each(|id| self.claim(mo, id));
    }

    /// For what no relation leads to any more. Pools and filters come last, as what is claimed before may lead to them.
    fn claim_by_name(&mut self) {
        let tree = self.tree;
        let is_last = |mo: &ManagedObject| mo.class.starts_with("fvns") || mo.class == "vzFilter";
        let candidates = tree.iter().filter(|mo| self.is_unclaimed(mo));
        for mo in candidates.sorted_by_cached_key(|mo| (OwnerTag::on(tree, &mo.dn).is_none(), is_last(mo))) {
            let recorded = recorded_input(tree, &mo.dn).map(|input| input.id);
            let multicast = tree.get(&mo.dn.child("rsdomMcastAddrNs")).and_then(|it| tree.target_of(it));
            let by_name = || multicast.and_then(|pool| named_for(&pool.dn)).or(named_for(&mo.dn));
            let id = OwnerTag::on(tree, &mo.dn).or(recorded.as_deref()).or_else(by_name);
            if let Some(id) = id.filter(|_| self.is_unclaimed(mo)) {
                self.claim(mo, id);
            }
        }
    }

    /// What acc-provision puts into other people's objects is the cluster's that it serves.
    fn claim_additions(&mut self) {
        let tree = self.tree;
        for info in tree.of_class("vmmInjectedClusterInfo") {
            let domain = info.dn.injected_by().unwrap_or_default();
            let by_name = || recorded_input(tree, &domain).map_or(info.name().into(), |input| input.id.into());
            self.claim_all(info, self.claims.on.get(&domain).cloned().unwrap_or_else(|| [by_name()].into()));
        }
        for link in tree.iter().filter(|mo| mo.is_relation() && self.is_unclaimed(mo)).collect_vec() {
            self.claim_all(link, self.served_by_link(link));
        }
        for Use { through, target, .. } in vmware_vlan_uses(tree) {
            if let Some(block) = tree.get(&target).filter(|it| is_marked(it)) {
                self.claim_all(block, self.ids(&through));
            }
        }
        for trunk in tree.of_class("vmmUsrCustomAggr").filter(|it| self.is_unclaimed(it)).collect_vec() {
            self.claim_all(trunk, self.served_by_trunk(trunk));
        }
    }

    fn served_by_link(&self, link: &ManagedObject) -> SystemIds {
        let (target, found) = (Dn::new(link.get("tDn")), self.tree.target_of(link));
        let by_name = match link.class.as_str() {
            "infraRsDomP" => named_for(&target).map(Str::from),
            "infraRsFuncToEpg" => named_for(&target.parent()).map(Str::from),
            "fvRsProv" if link.dn.parent().rn().starts_with("instP-") => {
                link.get("tnVzBrCPName").strip_suffix(OUTSIDE_SUFFIX).map(Str::from)
            }
            "fvRsCtxToBgpCtxAfPol" => Some(link.get("tnBgpCtxAfPolName").into()),
            _ => return SystemIds::new(),
        };
        let mut ids = found.map(|it| self.ids(&it.dn)).unwrap_or_default();
        // In chained mode, the physical domain may be one that was there before.
        if ids.is_empty() && target.rn().starts_with("phys-") {
            let attachments = self.tree.of_class("fvRsDomAtt").filter(|it| it.get("tDn") == target.as_str());
            ids.extend(attachments.flat_map(|it| self.ids(&it.dn)));
        }
        if ids.is_empty() && found.is_none() { by_name.into_iter().collect() } else { ids }
    }

    /// A port group with a name of its own serves the cluster whose node and service VLANs it carries. Clusters on
    /// different AEPs can have the same VLANs, so any other whose nodes' VLAN it carries counts too.
    fn served_by_trunk(&self, trunk: &ManagedObject) -> SystemIds {
        if self.claims.on.values().any(|ids| ids.contains(trunk.name())) {
            return [trunk.name().into()].into();
        }
        let carries = |vlan: &str| self.tree.has(&trunk.dn.child(&format!("from-[{vlan}]-to-[{vlan}]")));
        let nodes = self.tree.of_class("infraRsFuncToEpg").filter(|it| carries(it.get("encap"))).collect_vec();
        let ids: SystemIds = nodes.iter().flat_map(|it| self.ids(&it.dn)).collect();
        let is_for_services = |block: &&ManagedObject| {
            block.dn.parent().as_str().ends_with("]-static")
                && nodes.iter().all(|it| it.get("encap") != block.get("from"))
        };
        let mut services = self.tree.of_class("fvnsEncapBlk").filter(is_for_services);
        let is_tied = services.any(|block| carries(block.get("from")) && !self.ids(&block.dn).is_disjoint(&ids));
        if is_tied { ids } else { SystemIds::new() }
    }

    fn find_roots(&mut self) {
        let is_root = |mo: &&ManagedObject| match mo.class.as_str() {
            "vmmDomP" => is_container_domain(&mo.dn),
            "fvAp" => mo.name().starts_with(CHAINED_PREFIX),
            "fvAEPg" => mo.name() == format!("{CHAINED_PREFIX}nodes"),
            "l3extOut" => is_calico(self.tree, mo),
            _ => false,
        };
        for root in self.tree.iter().filter(is_root).sorted_by_key(|mo| mo.class != "vmmDomP") {
            for id in self.ids(&root.dn) {
                self.claims.roots.entry(id).or_insert_with(|| root.dn.clone());
            }
        }
    }

    /// A user may be named anything, so its name counts only for a cluster that is still there and records no other.
    fn claim_users(&mut self) {
        let tree = self.tree;
        for (id, root) in self.claims.roots.clone() {
            let is_claimed = |mo: &&ManagedObject| self.claims.on.get(&mo.dn).is_some_and(|ids| ids.contains(&id));
            let tagged = tree.of_class("fvTenant").find_map(|tenant| TenantTag::on(tree, &tenant.dn, &id)?.user);
            let recorded = recorded_input(tree, &root).filter(|input| input.id == id).map(|input| input.user.into());
            let mut contracts = tree.of_class("vzBrCP").filter(is_claimed);
            let system_id = contracts.find_map(|it| it.name().strip_suffix(OUTSIDE_SUFFIX)).unwrap_or(&id);
            match tree.get(&user(&tagged.or(recorded).unwrap_or(system_id.into()))) {
                Some(login) if is_marked(login) => self.claim(login, &id),
                Some(_) => {}
                None => self.claims.without_user.push(id),
            }
        }
    }
}
