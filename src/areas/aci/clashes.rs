//! What stands in the way of provisioning a cluster into a fabric, or restoring one.

use ipnet::IpNet;
use itertools::Itertools;

use super::input::overlap;
use super::names::{LONGEST_NAME, LONGEST_PORT_GROUP, is_marked, overlong_port_group, user, vlans};
use super::ownership::topmost;
use super::{FabricOwner, Ownership, ProvisionInput};
use crate::sources::apic::{Dn, ManagedObject};

/// What a cluster's objects lie in, and a person can remove.
const HOMES: [&str; 3] = ["uni/tn-", "uni/infra/attentp-", "uni/vmmp-VMware/dom-"];

pub fn port_groups(wanted: &[ManagedObject]) -> impl Iterator<Item = String> {
    let names = wanted.iter().filter(|mo| mo.class == "fvAEPg").filter_map(|epg| overlong_port_group(&epg.dn));
    names.map(|name| {
        format!("the VMware port group {name} has {} characters, and {LONGEST_PORT_GROUP} are allowed", name.len())
    })
}

pub fn objections(input: &ProvisionInput, wanted: &[ManagedObject], fabric: &Ownership) -> Vec<String> {
    let (tree, id) = (&fabric.tree, input.id());
    let host = input.vmware_domain();

    let overlong = wanted.iter().map(ManagedObject::name).filter(|name| name.len() > LONGEST_NAME);
    let mut all = overlong
        .map(|name| {
            format!("{name} has {} characters, and {LONGEST_NAME} are allowed: shorten the system_id", name.len())
        })
        .collect_vec();
    all.extend(port_groups(wanted).filter(|_| host.is_some()));
    all.extend(wanted.iter().map(|mo| &mo.dn).duplicates().take(1).map(|dn| format!("the input asks for {dn} twice")));

    let needed = [input.aep(), input.vrf()].into_iter().chain(input.external_networks()).chain(host);
    all.extend(needed.filter(|dn| !tree.has(dn)).map(|dn| format!("{dn} must exist first")));

    let elsewhere = fabric.tenants_of(id).into_iter().filter(|tenant| *tenant != input.tenant());
    all.extend(elsewhere.map(|tenant| format!("a cluster named {id} is already in tenant {tenant}")));
    // Judged by itself, the blueprint says which of its objects are to be this cluster's alone.
    let alone = Ownership::of(std::sync::Arc::new(wanted.iter().cloned().collect()));
    let serves_another = |dn: &Dn| fabric.claimants(dn).any(|other| fabric.has_networks(other));
    let is_taken = |mo: &&ManagedObject| match (tree.get(&mo.dn), fabric.owner(&mo.dn)) {
        (None, _) | (_, FabricOwner::Implicit) => false,
        _ if fabric.serves(&mo.dn, id) => false,
        _ if mo.class == "aaaUser" => true,
        // Custom and legacy names have no tie to the cluster until its EPGs are made, and a run may have stopped before.
        (Some(there), _) if is_marked(there) && there.fulfils(mo) && !serves_another(&mo.dn) => false,
        _ => alone.cluster_of(&mo.dn) == Some(id),
    };
    let has_same_certificate =
        wanted.iter().any(|mo| mo.class == "aaaUserCert" && tree.get(&mo.dn).is_some_and(|it| it.fulfils(mo)));
    let is_own_login = |mo: &ManagedObject| has_same_certificate && mo.dn.is_within(&user(input.user()));
    let taken = wanted.iter().filter(is_taken).filter(|mo| !is_own_login(mo));
    all.extend(
        topmost(taken).map(|mo| format!("{} exists and is not this cluster's: {}", mo.dn, fabric.describe(&mo.dn))),
    );
    for certificate in wanted.iter().filter(|mo| mo.class == "aaaUserCert" && tree.has(&mo.dn) && !has_same_certificate)
    {
        all.push(format!(
            "{} is another certificate, and replacing it would lock out the running cluster: use that cluster's key \
             and certificate files",
            certificate.dn
        ));
    }

    // A bridge domain gives its VRF by name alone.
    let by_name =
        ManagedObject::under(&Dn::tenant(input.tenant()), "fvRsCtx", &[("tnFvCtxName", &input.aci_config.vrf.name)]);
    let reached = tree.target_of(&by_name).map(|vrf| vrf.dn.clone());
    if tree.has(&input.vrf()) && reached != Some(input.vrf()) {
        let instead = reached.map_or("no VRF".into(), |dn| dn.to_string());
        all.push(format!("bridge domains in tenant {} would reach {instead}, not {}", input.tenant(), input.vrf()));
    }
    // The cluster's controller makes the service subnet.
    let service = input.net_config.node_svc_subnet.iter().flat_map(|it| &it.0).map(|subnet| (*subnet, input.vrf()));
    all.extend(overlaps(id, wanted, service.collect(), fabric));
    all.extend(shared_vlans(id, wanted, fabric));
    all
}

/// What stands in the way of putting a cluster's objects back.
pub fn objections_to_return(id: &str, missing: &[ManagedObject], fabric: &Ownership) -> Vec<String> {
    let is_removable = |dn: &Dn| HOMES.iter().any(|home| dn.as_str().starts_with(home));
    let is_gone = |dn: &Dn| !fabric.tree.has(dn) && !missing.iter().any(|mo| dn.is_within(&mo.dn));
    let homes = topmost(missing.iter()).map(|mo| mo.dn.parent()).unique().filter(|dn| is_removable(dn) && is_gone(dn));
    let gone = homes.map(|dn| format!("{dn} must exist first"));
    gone.chain(overlaps(id, missing, Vec::new(), fabric)).chain(shared_vlans(id, missing, fabric)).collect()
}

/// `more` are subnets that no wanted object holds, each with its VRF.
fn overlaps(id: &str, wanted: &[ManagedObject], more: Vec<(IpNet, Dn)>, fabric: &Ownership) -> Vec<String> {
    let tree = &fabric.tree;
    let planned = |dn: &Dn| wanted.iter().find(|mo| mo.dn == *dn);
    let placed = |subnet: &ManagedObject| {
        let link = subnet.dn.parent().child("rsctx");
        let vrf = tree.target_of(planned(&link).or(tree.get(&link))?)?;
        Some((subnet.get("ip").parse::<IpNet>().ok()?, vrf.dn.clone()))
    };
    // The controller's service bridge domain need not be tagged.
    let service = format!("BD-{id}_bd_kubernetes-service");
    let is_own = |subnet: &ManagedObject| fabric.serves(&subnet.dn, id) || subnet.dn.parent().rn() == service;
    let own = wanted.iter().filter(|mo| mo.class == "fvSubnet").filter_map(placed).chain(more).collect_vec();
    let mut all = Vec::new();
    for other in tree.of_class("fvSubnet").filter(|mo| !is_own(mo) && planned(&mo.dn).is_none()) {
        let Some((taken, vrf)) = placed(other) else { continue };
        let clashing = own.iter().filter(|(subnet, own_vrf)| *own_vrf == vrf && overlap(subnet, &taken));
        let owner = || fabric.describe(&other.dn);
        all.extend(clashing.map(|(subnet, _)| format!("{subnet} overlaps {} ({}) in the same VRF", other.dn, owner())));
    }
    all
}

fn shared_vlans(id: &str, wanted: &[ManagedObject], fabric: &Ownership) -> Vec<String> {
    let tree = &fabric.tree;
    let aeps = wanted.iter().filter(|mo| mo.class == "infraRsDomP").map(|link| link.dn.parent()).unique();
    let links = aeps.flat_map(|aep| tree.children(&aep));
    let neighbours = links.filter_map(|link| fabric.cluster_of(&link.dn)).filter(|other| *other != id).collect_vec();
    let is_pooled = |mo: &&ManagedObject| mo.class == "fvnsEncapBlk" && mo.dn.as_str().starts_with("uni/infra/vlanns-");
    let mut all = Vec::new();
    for block in tree.iter().filter(is_pooled) {
        let Some((other, taken)) = fabric.cluster_of(&block.dn).filter(|it| neighbours.contains(it)).zip(vlans(block))
        else {
            continue;
        };
        let own = wanted.iter().filter(is_pooled).filter_map(vlans);
        let shared = own.filter(|own| own.start() <= taken.end() && taken.start() <= own.end());
        all.extend(
            shared.map(|own| format!("VLAN {} is cluster {other}'s on the same AEP", own.start().max(taken.start()))),
        );
    }
    all
}
