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
        let tree = &fabric.tree;
        let is_own = |dn: &Dn| fabric.cluster_of(dn) == Some(id);
        let is_other = |mo: &&ManagedObject| !is_own(&mo.dn) && *fabric.owner(&mo.dn) != FabricOwner::Implicit;
        let (mut kept, tenant) = (BTreeMap::new(), Dn::tenant(id));

        let others = tree.below(&tenant).filter(is_other).collect_vec();
        let is_clusters = |mo: &&&ManagedObject| fabric.cluster_of(&mo.dn).is_some();
        let mut users = tree.iter().filter(|mo| is_other(mo) && !mo.dn.is_within(&tenant));
        let user = users.find(|mo| tree.target_of(mo).is_some_and(|target| target.dn.is_within(&tenant)));
        let reason_to_stay = match () {
            () if BUILT_IN.contains(&id) => Some("it is built in".into()),
            () if !may_take_tenant => Some("the input names it, so it is not the cluster's".into()),
            () if fabric.mode(id) != TenantMode::Dedicated => {
                Some("it was there before, or was not made for the cluster".into())
            }
            () if let Some(mo) = others.iter().find(is_clusters) => {
                Some(format!("{} is in it", fabric.describe(&mo.dn)))
            }
            () if let Some(user) = user => Some(format!("{} refers to something in it", user.dn)),
            () if !others.is_empty() && !forced => Some(format!(
                "it holds what is not the cluster's: {}",
                truncated_list(topmost(others.iter().copied()).map(|it| it.dn.rn()))
            )),
            () => None,
        };
        let takes_tenant = tree.has(&tenant) && reason_to_stay.is_none();
        let holds_cluster = tree.below(&tenant).any(|mo| is_own(&mo.dn));
        kept.extend(reason_to_stay.filter(|_| holds_cluster).map(|reason| (tenant.clone(), reason)));
        let goes_anyway = |dn: &Dn| takes_tenant && dn.is_within(&tenant);

        // A profile is only a folder, so it is emptied. All else goes whole or stays whole.
        let own = fabric.objects_of(id).filter(|mo| !goes_anyway(&mo.dn));
        let (profiles, rest): (Vec<_>, Vec<_>) = own.partition(|mo| mo.class == "fvAp");
        let mut units = topmost(rest.into_iter()).collect_vec();
        let mut keep = |units: &mut Vec<&ManagedObject>, reason: &dyn Fn(&ManagedObject) -> Option<String>| {
            units.retain(|unit| reason(unit).map(|reason| kept.insert(unit.dn.clone(), reason)).is_none());
        };
        let holds_other = |unit: &ManagedObject| {
            Some(format!("it holds {}, which is not the cluster's", tree.below(&unit.dn).find(is_other)?.dn.rn()))
        };
        keep(&mut units, &holds_other);
        let borrowers = fabric.possible_borrowers();
        keep(&mut units, &|unit| {
            (unit.class == "aaaUser" && !borrowers.is_empty())
                .then(|| format!("it may be the login of {}, with no user of that name", truncated_list(&borrowers)))
        });
        // The APIC lets a contract or bridge domain go from under its users, and their traffic stops.
        let relations = tree.iter().filter(|mo| !mo.is_implicit() && !goes_anyway(&mo.dn));
        let relations = relations
            .filter_map(|mo| Some((&mo.dn, &tree.target_of(mo)?.dn)))
            .filter(|(_, to)| is_own(to))
            .collect_vec();
        loop {
            let going: HashSet<&Dn> = units.iter().flat_map(|unit| tree.subtree(&unit.dn)).map(|mo| &mo.dn).collect();
            let before = units.len();
            keep(&mut units, &|unit| {
                let (from, _) = relations.iter().find(|(from, to)| !going.contains(from) && to.is_within(&unit.dn))?;
                Some(format!("{} stays and uses it", from.parent()))
            });
            if units.len() == before {
                break;
            }
        }
        for profile in profiles {
            let goes = |mo: &ManagedObject| mo.is_implicit() || units.iter().any(|unit| mo.dn.is_within(&unit.dn));
            match tree.below(&profile.dn).find(|mo| !goes(mo)) {
                Some(staying) => drop(kept.insert(profile.dn.clone(), format!("{} stays in it", staying.dn.rn()))),
                None => {
                    units.retain(|unit| !unit.dn.is_within(&profile.dn));
                    units.push(profile);
                }
            }
        }
        // While any of the cluster stays in a tenant, so does the record of where that tenant came from.
        let stays_in = |tenant: &Dn| kept.keys().any(|dn| dn != tenant && dn.is_within(tenant));
        units.retain(|unit| TenantTag::owner_of(unit).is_none() || !stays_in(&unit.dn.parent()));
        // acc-provision's own record of that goes with the cluster's domain.
        let is_borrowed = !may_take_tenant || fabric.mode(id) == TenantMode::PreExisting;
        let reminder = (is_borrowed && stays_in(&tenant) && TenantTag::on(tree, &tenant, id).is_none())
            .then(|| TenantTag::pre_existing(id).object(&tenant));
        for home in fabric.tenants_of(id).into_iter().map(Dn::tenant).filter(|home| !goes_anyway(home)) {
            let unclaimed =
                tree.children(&home).filter(|mo| is_marked(mo) && *fabric.owner(&mo.dn) == FabricOwner::Unclaimed);
            kept.extend(unclaimed.map(|mo| (mo.dn.clone(), "a leftover that cannot be tied to one cluster".into())));
        }
        units.extend(tree.get(&tenant).filter(|_| takes_tenant));
        let roots = units.into_iter().sorted_by_key(|mo| turn(mo)).map(|mo| mo.dn.clone()).collect();
        Self { roots, kept, reminder }
    }
}

/// Referrers go before domains, and what proves whose other objects are goes after those, so a run can be repeated.
fn turn(mo: &ManagedObject) -> u8 {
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
