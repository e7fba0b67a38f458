//! Whether a cluster that is about to be unprovisioned still runs.

use std::collections::HashSet;
use std::sync::Arc;

use itertools::Itertools;

use super::Ownership;
use super::clusters::{Cni, endpoint_group};
use super::names::CHAINED_PREFIX;
use super::ownership::tagged_for;
use super::rules::ownership;
use super::steps::{deleted_by, unprovisioned_by};
use crate::areas::tenancy::Namespace;
use crate::engine::{Error, LiveReader, Objection, Plan, Result};
use crate::sources::Scope;
use crate::sources::apic::{Apic, Dn, ManagedObject};
use crate::text::{count, truncated_list};

pub fn signs_of_life(live: &LiveReader, plan: &Plan) -> Result<Vec<Objection>> {
    let Some(id) = unprovisioned_by(plan).map(|it| it.id.as_str()) else { return Ok(Vec::new()) };
    let fabric = ownership(live)?;
    let epgs = epgs_of(&fabric, id, plan);
    let endpoints = fabric.tree.of_class("fvCEp").map(|mo| mo.dn.parent()).filter(|epg| epgs.contains(epg));
    let mut signs =
        endpoints.dedup_with_count().map(|(n, epg)| format!("{epg} has {}", count(n, "endpoint"))).collect_vec();
    signs.extend(bgp_sessions(live, &fabric, id)?);
    for name in live.engine().sources.clusters().map(|cluster| cluster.name.clone()) {
        let look = || {
            let cluster = LiveReader::new(live.engine(), &name)?;
            Result::<_>::Ok((Cni::in_cluster(&cluster)?, cluster.list::<Namespace>(&Scope::default())?))
        };
        let (cni, namespaces) = look().map_err(|error| Error::Incomplete(format!("context {name}: {error}")))?;
        signs.extend(cni.filter(|cni| cni.is(id)).map(|_| format!("context {name} is this cluster, and it answers")));
        let is_inside = |it: &&Arc<Namespace>| {
            endpoint_group(&it.metadata).is_some_and(|epg| epg.is_ok_and(|epg| epgs.contains(&epg)))
        };
        let users = namespaces.iter().filter(is_inside).map(|it| &it.metadata.name).collect_vec();
        signs.extend(
            users.first().map(|_| format!("in context {name}, its EPGs are used by {}", truncated_list(&users))),
        );
    }
    Ok(signs.into_iter().map(Objection::from).collect())
}

/// EPGs that stay count too, and other people's on its VMM domain: their pods would lose the cluster.
fn epgs_of(fabric: &Ownership, id: &str, plan: &Plan) -> HashSet<Dn> {
    let tree = &fabric.tree;
    let housed = fabric.objects_of(id).filter(|mo| mo.class == "fvAp").flat_map(|profile| tree.below(&profile.dn));
    let domain = fabric.root(id).map(|root| root.dn.as_str());
    let attachments = tree.of_class("fvRsDomAtt").filter(|it| Some(it.get("tDn")) == domain);
    let attached = attachments.filter_map(|it| tree.get(&it.dn.parent()));
    let is_a_neighbours = |epg: &Dn| fabric.cluster_of(epg).is_some_and(|owner| owner != id);
    let all = deleted_by(plan).chain(fabric.objects_of(id)).chain(housed).chain(attached);
    all.filter(|mo| mo.class == "fvAEPg" && !is_a_neighbours(&mo.dn)).map(|mo| mo.dn.clone()).collect()
}

/// Calico's nodes are in no EPG. They peer with the leaves, which list each session under the VRF and the peer's subnet.
fn bgp_sessions(live: &LiveReader, fabric: &Ownership, id: &str) -> Result<Option<String>> {
    let Some(l3out) = fabric.root(id).filter(|root| root.class == "l3extOut") else { return Ok(None) };
    let (apic, tree): (&Apic, _) = (live.client(), &fabric.tree);
    let vrf = tree.get(&l3out.dn.child("rsectx")).and_then(|it| tree.target_of(it));
    let vrf = vrf.and_then(|it| Some(format!("/dom-{}:{}", it.dn.tenant_name()?, it.name()))).unwrap_or_default();
    let peers = tree.below(&l3out.dn).filter(|mo| mo.class == "bgpPeerP");
    let places = peers.map(|peer| format!("{vrf}/peer-[{}]", peer.get("addr"))).collect_vec();
    let is_up = |it: &&ManagedObject| {
        it.get("operSt") == "established" && places.iter().any(|place| it.dn.as_str().contains(place))
    };
    let sessions = apic.wait(apic.of_class("bgpPeerEntry"))?.iter().filter(is_up).count();
    Ok((sessions > 0).then(|| format!("{} has {}", l3out.dn, count(sessions, "established BGP session"))))
}

/// A cluster whose operator has made nothing in the fabric loses nothing there that it runs on.
pub fn blind_spots(live: &LiveReader, plan: &Plan) -> Result<Vec<Objection>> {
    let Some(id) = unprovisioned_by(plan).map(|it| it.id.as_str()) else { return Ok(Vec::new()) };
    let (fabric, nodes) = (ownership(live)?, format!("epg-{CHAINED_PREFIX}nodes"));
    let profile = fabric.root(id).filter(|root| root.class == "fvAp" && !fabric.tree.has(&root.dn.child(&nodes)));
    let has_run = fabric.objects_of(id).any(|mo| tagged_for(&fabric.tree, mo).is_some());
    let objection = |it: &ManagedObject| format!("its operator has run, and {} has no EPG for its nodes", it.dn).into();
    Ok(profile.filter(|_| has_run).map(objection).into_iter().collect())
}
