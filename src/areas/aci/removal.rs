//! What removing one cluster deletes, in which order, and what stays.

use std::collections::{BTreeMap, HashSet};

use itertools::Itertools;

use super::names::{BUILT_IN, TenantMode, TenantTag, is_marked};
use super::{FabricOwner, Ownership};
use crate::sources::apic::{Dn, ManagedObject};
use crate::text::truncated_list;

pub struct Removal {
    /// Subtrees, in the order in which they go.
    pub roots: Vec<Dn>,
    /// With the reason.
    pub kept: BTreeMap<Dn, String>,
    /// The tag that keeps a later run from taking a tenant that was there before.
    pub reminder: Option<ManagedObject>,
}

impl Removal {
    /// `may_take_tenant` is false if the input names the tenant. With `forced`, a dedicated tenant goes with what
    /// people have put in it.
    pub fn of(fabric: &Ownership, id: &str, may_take_tenant: bool, forced: bool) -> Self {
        let mut planner = RemovalPlanner {
            fabric,
            id,
            tenant: Dn::tenant(id),
            takes_tenant: false,
            units: Vec::new(),
            kept: BTreeMap::new(),
        };
        planner.decide_on_tenant(may_take_tenant, forced);
        // A profile is only a folder, so it is emptied. Anything else goes or stays with all that is inside it.
        let own = fabric.objects_of(id).filter(|mo| !planner.goes_with_tenant(&mo.dn));
        let (profiles, rest): (Vec<_>, Vec<_>) = own.partition(|mo| mo.class == "fvAp");
        planner.units = topmost(rest.into_iter()).collect();
        planner.keep_what_others_hold();
        planner.keep_what_is_still_used();
        profiles.into_iter().for_each(|profile| planner.decide_on_profile(profile));
        let reminder = planner.keep_tenants_origin(may_take_tenant);
        planner.note_leftovers();

        let units = planner.units.into_iter().chain(fabric.tree.get(&planner.tenant).filter(|_| planner.takes_tenant));
        Self {
            roots: units.sorted_by_key(|mo| deletion_order(mo)).map(|mo| mo.dn.clone()).collect(),
            kept: planner.kept,
            reminder,
        }
    }
}

struct RemovalPlanner<'a> {
    fabric: &'a Ownership,
    id: &'a str,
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
        !self.is_own(&mo.dn) && *self.fabric.owner(&mo.dn) != FabricOwner::Implicit
    }

    fn goes_with_tenant(&self, dn: &Dn) -> bool {
        self.takes_tenant && dn.is_within(&self.tenant)
    }

    fn decide_on_tenant(&mut self, may_take_tenant: bool, forced: bool) {
        let (fabric, tree, tenant) = (self.fabric, &self.fabric.tree, &self.tenant);
        let others = tree.below(tenant).filter(|mo| self.is_anothers(mo)).collect_vec();
        let mut outside = tree.iter().filter(|mo| self.is_anothers(mo) && !mo.dn.is_within(tenant));
        let referrer = outside.find(|mo| tree.target_of(mo).is_some_and(|target| target.dn.is_within(tenant)));
        let reason_to_stay = match () {
            () if BUILT_IN.contains(&self.id) => Some("it is built in".into()),
            () if !may_take_tenant => Some("the input names it, so it is not the cluster's".into()),
            () if fabric.mode(self.id) != TenantMode::Dedicated => {
                Some("it was there before, or was not made for the cluster".into())
            }
            () if let Some(mo) = others.iter().find(|mo| fabric.cluster_of(&mo.dn).is_some()) => {
                Some(format!("{} is in it", fabric.describe(&mo.dn)))
            }
            () if let Some(referrer) = referrer => Some(format!("{} refers to something in it", referrer.dn)),
            () if !others.is_empty() && !forced => Some(format!(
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
        let borrowers = self.fabric.possible_borrowers();
        self.keep(|_, unit| {
            (unit.class == "aaaUser" && !borrowers.is_empty())
                .then(|| format!("it may be the login of {}, with no user of that name", truncated_list(&borrowers)))
        });
    }

    /// The APIC lets a contract or bridge domain go from under its users, and their traffic stops.
    fn keep_what_is_still_used(&mut self) {
        let tree = &self.fabric.tree;
        let relations = tree.iter().filter(|mo| !mo.is_implicit() && !self.goes_with_tenant(&mo.dn));
        let relations = relations.filter_map(|mo| Some((&mo.dn, &tree.target_of(mo)?.dn)));
        let relations = relations.filter(|(_, to)| self.is_own(to)).collect_vec();
        // What stays may use more, so this goes on until nothing is added.
        loop {
            let going: HashSet<&Dn> =
                self.units.iter().flat_map(|unit| tree.subtree(&unit.dn)).map(|mo| &mo.dn).collect();
            let user = |_: &Self, unit: &ManagedObject| {
                let (from, _) = relations.iter().find(|(from, to)| !going.contains(from) && to.is_within(&unit.dn))?;
                Some(format!("{} stays and uses it", from.parent()))
            };
            if !self.keep(user) {
                return;
            }
        }
    }

    fn decide_on_profile(&mut self, profile: &'a ManagedObject) {
        let goes = |mo: &ManagedObject| mo.is_implicit() || self.units.iter().any(|unit| mo.dn.is_within(&unit.dn));
        match self.fabric.tree.below(&profile.dn).find(|mo| !goes(mo)) {
            Some(staying) => drop(self.kept.insert(profile.dn.clone(), format!("{} stays in it", staying.dn.rn()))),
            None => {
                self.units.retain(|unit| !unit.dn.is_within(&profile.dn));
                self.units.push(profile);
            }
        }
    }

    /// While any of the cluster stays in a tenant, so does the tag that says where that tenant came from. Gives a tag
    /// to add if there is none, since acc-provision's own record goes with the cluster's domain.
    fn keep_tenants_origin(&mut self, may_take_tenant: bool) -> Option<ManagedObject> {
        let stays_in = |tenant: &Dn| self.kept.keys().any(|dn| dn != tenant && dn.is_within(tenant));
        self.units.retain(|unit| TenantTag::owner_of(unit).is_none() || !stays_in(&unit.dn.parent()));
        let is_borrowed = !may_take_tenant || self.fabric.mode(self.id) == TenantMode::PreExisting;
        (is_borrowed && stays_in(&self.tenant) && TenantTag::on(&self.fabric.tree, &self.tenant, self.id).is_none())
            .then(|| TenantTag::pre_existing(self.id).object(&self.tenant))
    }

    fn note_leftovers(&mut self) {
        let fabric = self.fabric;
        let homes = fabric.tenants_of(self.id).into_iter().map(Dn::tenant).filter(|home| !self.goes_with_tenant(home));
        for home in homes.collect_vec() {
            let unclaimed = fabric
                .tree
                .children(&home)
                .filter(|mo| is_marked(mo) && *fabric.owner(&mo.dn) == FabricOwner::Unclaimed);
            self.kept
                .extend(unclaimed.map(|mo| (mo.dn.clone(), "a leftover that cannot be tied to one cluster".into())));
        }
    }
}

/// Referrers go before domains, and what proves whose other objects are goes after those, so a run can be repeated.
fn deletion_order(mo: &ManagedObject) -> u8 {
    match mo.class.as_str() {
        "fvAEPg" | "fvAp" | "fvRsDomAtt" => 1,
        "tagAnnotation" | "fvTenant" => 2,
        "vmmInjectedClusterInfo" | "physDomP" | "aaaUser" => 3,
        "vmmDomP" => 4,
        "fvnsVlanInstP" | "fvnsMcastAddrInstP" => 5,
        _ => 0,
    }
}

/// Those whose parents are not among them.
pub fn topmost<'a>(objects: impl Iterator<Item = &'a ManagedObject>) -> impl Iterator<Item = &'a ManagedObject> {
    let objects = objects.collect_vec();
    let all: HashSet<&Dn> = objects.iter().map(|mo| &mo.dn).collect();
    objects.into_iter().filter(move |mo| !all.contains(&mo.dn.parent()))
}
