//! What removing one cluster deletes, in which order, and what stays.

use std::collections::{BTreeMap, HashSet};

use itertools::Itertools;
use serde::Serialize;

use crate::areas::aci::names::{
    BUILT_IN, CHAINED_COMMON_PROFILE, CHAINED_PREFIX, OwnerTag, TenantMode, TenantTag, is_marked, named_for,
};
use crate::areas::aci::ownership::{tagged_for, topmost, vmware_block, vmware_vlan_uses};
use crate::areas::aci::{FabricOwner, Ownership};
use crate::sources::apic::{Dn, ManagedObject, Use};
use crate::text::truncated_list;

#[derive(Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RemovalOptions {
    /// False if the input names the tenant.
    pub may_take_tenant: bool,
    /// A dedicated tenant goes with what people have put in it.
    pub forced: bool,
    /// The user that the input names.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
}

pub struct Removal {
    /// Subtrees, in the order in which they go.
    pub roots: Vec<Dn>,
    /// With the reason.
    pub kept: BTreeMap<Dn, String>,
    /// What a later run needs to know, and could no longer tell from the fabric. They are added first.
    pub tags: Vec<ManagedObject>,
}

impl Removal {
    pub fn of(fabric: &Ownership, id: &str, options: &RemovalOptions) -> Self {
        let tenant = Dn::tenant(id);
        let mut planner = RemovalPlanner {
            fabric,
            id,
            options,
            tenant,
            takes_tenant: false,
            units: Vec::new(),
            kept: BTreeMap::new(),
        };
        planner.decide_on_tenant();
        let own = fabric.objects_of(id).filter(|mo| planner.is_own(&mo.dn) && !planner.goes_with_tenant(&mo.dn));
        let own = own.collect_vec();
        // A profile is only a folder, so it is emptied. Anything else goes or stays with all that is inside it.
        let (profiles, rest): (Vec<_>, Vec<_>) = own.iter().partition(|mo| mo.class == "fvAp");
        planner.units = topmost(rest.into_iter()).collect();
        planner.keep_what_others_hold();
        planner.decide_on_user();
        planner.keep_what_is_still_used();
        profiles.into_iter().for_each(|profile| planner.decide_on_profile(profile));
        planner.keep_what_is_still_used();
        let origin = planner.keep_tenants_origin();
        let untold = topmost(own.into_iter()).filter(|mo| !planner.tells_its_owner(mo));
        let tags = untold.map(|mo| OwnerTag::object(&mo.dn, id)).chain(origin).collect();
        planner.note_what_is_not_its_alone();

        let units = planner.units.into_iter().chain(fabric.tree.get(&planner.tenant).filter(|_| planner.takes_tenant));
        let roots = units.sorted_by_key(|mo| deletion_order(mo)).map(|mo| mo.dn.clone()).collect();
        Self { roots, kept: planner.kept, tags }
    }
}

struct RemovalPlanner<'a> {
    fabric: &'a Ownership,
    id: &'a str,
    options: &'a RemovalOptions,
    /// The tenant that is named after the cluster. It may not exist.
    tenant: Dn,
    takes_tenant: bool,
    /// The subtrees that are still to go.
    units: Vec<&'a ManagedObject>,
    kept: BTreeMap<Dn, String>,
}

impl<'a> RemovalPlanner<'a> {
    fn is_own(&self, dn: &Dn) -> bool {
        self.fabric.cluster_of(dn) == Some(self.id)
    }

    fn is_anothers(&self, mo: &ManagedObject) -> bool {
        !self.is_own(&mo.dn) && !mo.is_implicit()
    }

    fn goes_with_tenant(&self, dn: &Dn) -> bool {
        self.takes_tenant && dn.is_within(&self.tenant)
    }

    fn decide_on_tenant(&mut self) {
        let (fabric, tree, tenant) = (self.fabric, &self.fabric.tree, &self.tenant);
        let others = tree.below(tenant).filter(|mo| self.is_anothers(mo)).collect_vec();
        let is_foreign_use = |it: &Use| !it.user.is_within(tenant) && !self.is_own(&it.through);
        let reason_to_stay = match () {
            () if BUILT_IN.contains(&self.id) => Some("it is built in".into()),
            () if !self.options.may_take_tenant => Some("the input names it, so it is not the cluster's".into()),
            () if fabric.mode(self.id) != TenantMode::Dedicated => {
                Some("it was there before, or was not made for the cluster".into())
            }
            () if let Some(other) = others.iter().flat_map(|mo| fabric.claimants(&mo.dn)).find(|it| *it != self.id) => {
                Some(format!("cluster {other} is in it"))
            }
            () if let Some(found) = tree.uses(|dn| dn.is_within(tenant)).into_iter().find(is_foreign_use) => {
                Some(format!("{} refers to something in it", found.through))
            }
            () if !others.is_empty() && !self.options.forced => Some(format!(
                "it holds what is not the cluster's: {}",
                truncated_list(topmost(others.iter().copied()).map(|it| it.dn.rn()))
            )),
            () => None,
        };
        let holds_cluster = tree.below(tenant).any(|mo| self.is_own(&mo.dn));
        self.takes_tenant = tree.has(tenant) && reason_to_stay.is_none();
        self.kept.extend(reason_to_stay.filter(|_| holds_cluster).map(|reason| (tenant.clone(), reason)));
    }

    /// Keeps each unit for which there is a reason, and says whether there was any.
    fn keep(&mut self, reason: impl Fn(&Self, &ManagedObject) -> Option<String>) -> bool {
        let staying: BTreeMap<_, _> =
            self.units.iter().filter_map(|unit| Some((unit.dn.clone(), reason(self, unit)?))).collect();
        self.units.retain(|unit| !staying.contains_key(&unit.dn));
        let is_any = !staying.is_empty();
        self.kept.extend(staying);
        is_any
    }

    fn keep_what_others_hold(&mut self) {
        self.keep(|planner, unit| {
            let other = planner.fabric.tree.below(&unit.dn).find(|mo| planner.is_anothers(mo))?;
            Some(format!("it holds {}, which is not the cluster's", other.dn.rn()))
        });
    }

    /// The input's word counts only where the fabric shows no user of the cluster.
    fn decide_on_user(&mut self) {
        let (fabric, id) = (self.fabric, self.id);
        if fabric.objects_of(id).all(|mo| mo.class != "aaaUser") && fabric.clusters().contains(id) {
            let is_as_made =
                |user: &ManagedObject| fabric.tree.below(&user.dn).all(|it| is_marked(it) || it.is_implicit());
            let named = fabric.untied_users().find(|it| Some(it.name()) == self.options.user.as_deref());
            self.units.extend(named.filter(|it| is_as_made(it)));
        }
        self.keep(|_, unit| {
            let borrowers = (unit.class == "aaaUser").then(|| fabric.possible_borrowers(id, &unit.dn))?;
            borrowers
                .first()
                .map(|_| format!("it may be the login of {}, which shows no other", truncated_list(&borrowers)))
        });
    }

    /// The APIC lets a contract or bridge domain go from under its users, and their traffic stops.
    fn keep_what_is_still_used(&mut self) {
        let tree = &self.fabric.tree;
        let linked: HashSet<&Dn> = self.units.iter().filter_map(|unit| Some(&tree.target_of(unit)?.dn)).collect();
        let mut uses = tree.uses(|dn| self.is_own(dn) || linked.contains(dn));
        uses.extend(vmware_vlan_uses(tree));
        uses.retain(|it| !self.goes_with_tenant(&it.through));
        // What stays may use more, so this goes on until nothing is added.
        loop {
            let going: HashSet<&Dn> =
                self.units.iter().flat_map(|unit| tree.subtree(&unit.dn)).map(|mo| &mo.dn).collect();
            let lasting = uses.iter().filter(|it| !going.contains(&it.through)).collect_vec();
            let reason = |planner: &Self, unit: &ManagedObject| {
                if let Some(found) = lasting.iter().find(|it| it.target.is_within(&unit.dn)) {
                    return Some(format!("{} stays and uses it", found.user));
                }
                // A domain works only through its link to the AEP, and a contract only with its provider.
                let target = &tree.target_of(unit)?.dn;
                let is_on_domain = |it: &&Use| it.target == *target && !it.through.rn().starts_with("rsdomP-");
                let is_needed = (planner.is_own(target) && planner.kept.contains_key(target))
                    || (unit.class == "infraRsDomP" && lasting.iter().any(is_on_domain));
                is_needed.then(|| format!("{target} stays in use, and needs it"))
            };
            if !self.keep(reason) {
                return;
            }
        }
    }

    fn decide_on_profile(&mut self, profile: &'a ManagedObject) {
        let goes = |mo: &ManagedObject| mo.is_implicit() || self.units.iter().any(|unit| mo.dn.is_within(&unit.dn));
        match self.fabric.tree.below(&profile.dn).find(|mo| !goes(mo)) {
            Some(staying) => {
                self.kept.insert(profile.dn.clone(), format!("{} stays in it", staying.dn.rn()));
                self.units.retain(|unit| !OwnerTag::is(unit));
            }
            None => {
                self.units.retain(|unit| !unit.dn.is_within(&profile.dn));
                self.units.push(profile);
            }
        }
    }

    /// While any of the cluster stays in a tenant, so does the tag that says where that tenant came from. Gives a tag
    /// to add if there is none, since acc-provision's own record goes with the cluster's domain.
    fn keep_tenants_origin(&mut self) -> Option<ManagedObject> {
        let stays_in = |tenant: &Dn| self.kept.keys().any(|dn| dn != tenant && dn.is_within(tenant));
        self.units.retain(|unit| TenantTag::owner_of(unit).is_none() || !stays_in(&unit.dn.parent()));
        let is_borrowed = !self.options.may_take_tenant || self.fabric.mode(self.id) == TenantMode::PreExisting;
        (is_borrowed && stays_in(&self.tenant) && TenantTag::on(&self.fabric.tree, &self.tenant, self.id).is_none())
            .then(|| TenantTag::pre_existing(self.id).object(&self.tenant))
    }

    /// Whether a later run would know it for the cluster's, once the cluster's EPGs are gone.
    fn tells_its_owner(&self, mo: &ManagedObject) -> bool {
        let tree = &self.fabric.tree;
        // These are known by what they serve, and go before it.
        let is_addition = mo.is_relation()
            || ["aaaUser", "fvnsEncapBlk", "tagAnnotation", "vmmInjectedClusterInfo"].contains(&&*mo.class)
            || (mo.class == "vmmUsrCustomAggr" && !self.kept.contains_key(&mo.dn));
        is_addition
            || [named_for(&mo.dn), named_for(&mo.dn.parent()), OwnerTag::on(tree, &mo.dn)].contains(&Some(self.id))
            || tree.children(&mo.dn).any(|tag| tagged_for(tree, tag).is_some())
    }

    /// Gives the reason for all that acc-provision made for the cluster, or may have, and that was never a unit.
    fn note_what_is_not_its_alone(&mut self) {
        let (fabric, tree, id) = (self.fabric, &self.fabric.tree, self.id);
        let mut notes: Vec<(Dn, String)> = Vec::new();
        let homes = fabric.tenants_of(id);
        let named = homes.iter().filter(|home| **home != id);
        notes.extend(named.map(|home| (Dn::tenant(home), "a named tenant is never deleted".into())));

        for shared in topmost(fabric.objects_of(id).filter(|mo| !self.is_own(&mo.dn))) {
            let others = truncated_list(fabric.claimants(&shared.dn).filter(|other| *other != id));
            notes.push((shared.dn.clone(), format!("it serves cluster {others} too")));
        }
        let of_class = |class| fabric.objects_of(id).filter(move |mo| mo.class == class);
        for (trunk, nodes) in of_class("vmmUsrCustomAggr").cartesian_product(of_class("infraRsFuncToEpg").collect_vec())
        {
            let block = vmware_block(tree, &trunk.dn.parent(), nodes.get("encap")).filter(|it| !is_marked(it));
            let reason = "the nodes' VLAN, but without the marker, so a person may have added it";
            notes.extend(block.map(|it| (it.dn.clone(), reason.into())));
        }
        let is_near = |mo: &&ManagedObject| is_marked(mo) && mo.dn.tenant_name().is_none_or(|it| homes.contains(it));
        let unclaimed = tree.iter().filter(is_near).filter(|mo| fabric.owner(&mo.dn) == FabricOwner::Unclaimed);
        notes.extend(
            topmost(unclaimed).map(|mo| (mo.dn.clone(), "a leftover that cannot be tied to one cluster".into())),
        );
        if fabric.objects_of(id).chain(self.units.iter().copied()).all(|mo| mo.class != "aaaUser") {
            let reason = "it may be the cluster's login, but only its input file can say";
            notes.extend(fabric.untied_users().map(|user| (user.dn.clone(), reason.into())));
        }

        let aeps = of_class("infraRsDomP").map(|link| link.dn.parent());
        let mut common = aeps.flat_map(|aep| [aep.child("provacc"), aep.child("gen-default")]).collect_vec();
        match fabric.root(id) {
            Some(root) if root.class == "vmmDomP" => common.push(Dn::new("uni/infra/settings")),
            Some(root) if root.name().starts_with(CHAINED_PREFIX) => common.push(Dn::new(CHAINED_COMMON_PROFILE)),
            _ => {}
        }
        notes.extend(common.into_iter().filter(|dn| tree.has(dn)).map(|dn| (dn, "all clusters share it".into())));

        notes.retain(|(dn, _)| !self.goes_with_tenant(dn) && !self.units.iter().any(|unit| dn.is_within(&unit.dn)));
        self.kept.extend(notes);
    }
}

/// Referrers go before domains, and what proves whose other objects are goes after those, so a run can be repeated.
fn deletion_order(mo: &ManagedObject) -> u8 {
    match mo.class.as_str() {
        "vmmUsrCustomAggr" => 0,
        _ if mo.is_relation() => 1,
        "fvAEPg" | "fvAp" | "l3extOut" => 3,
        "tagAnnotation" | "fvTenant" | "fvCtx" => 4,
        "vmmInjectedClusterInfo" | "physDomP" | "l3extDomP" => 5,
        "vmmDomP" => 6,
        "fvnsVlanInstP" | "fvnsMcastAddrInstP" => 7,
        _ => 2,
    }
}
