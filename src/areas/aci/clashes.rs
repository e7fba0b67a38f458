//! What stands in the way of provisioning a cluster into a fabric.

use std::ops::RangeInclusive;

use ipnet::IpNet;
use itertools::Itertools;

use super::input::overlap;
use super::names::{LONGEST_NAME, LONGEST_PORT_GROUP, is_marked, overlong_port_group};
use super::{Input, Owner, Ownership};
use crate::sources::apic::{Dn, Mo};

pub fn vlan_of(encap: &str) -> Option<u16> {
    encap.strip_prefix("vlan-")?.parse().ok()
}

fn vlans(block: &Mo) -> Option<RangeInclusive<u16>> {
    Some(vlan_of(block.get("from"))?..=vlan_of(block.get("to"))?)
}

pub fn port_groups(wanted: &[Mo]) -> impl Iterator<Item = String> {
    let names = wanted.iter().filter(|mo| mo.class == "fvAEPg").filter_map(|epg| overlong_port_group(&epg.dn));
    names.map(|name| {
        format!("the VMware port group {name} has {} characters, and {LONGEST_PORT_GROUP} are allowed", name.len())
    })
}

pub fn objections(input: &Input, wanted: &[Mo], fabric: &Ownership) -> Vec<String> {
    let (tree, id) = (&fabric.tree, input.id());
    let is_own = |dn: &Dn| fabric.cluster_of(dn) == Some(id);
    let nested = input.aci_config.vmm_domain.nested_inside.as_ref();

    let overlong = wanted.iter().map(Mo::name).filter(|name| name.len() > LONGEST_NAME);
    let mut all = overlong
        .map(|name| {
            format!("{name} has {} characters, and {LONGEST_NAME} are allowed: shorten the system_id", name.len())
        })
        .collect_vec();
    all.extend(port_groups(wanted).filter(|_| nested.is_some()));
    all.extend(wanted.iter().map(|mo| &mo.dn).duplicates().take(1).map(|dn| format!("the input asks for {dn} twice")));

    let host = nested.map(|it| Dn::new(format!("uni/vmmp-VMware/dom-{}", it.name)));
    let needed = [input.aep(), input.vrf()].into_iter().chain(input.external_networks()).chain(host);
    all.extend(needed.filter(|dn| !tree.has(dn)).map(|dn| format!("{dn} must exist first")));

    let elsewhere = fabric.tenants_of(id).into_iter().filter(|tenant| *tenant != input.tenant());
    all.extend(elsewhere.map(|tenant| format!("a cluster named {id} is already in tenant {tenant}")));
    // Judged by itself, the blueprint says which of its objects are to be this cluster's alone.
    let alone = Ownership::of(std::sync::Arc::new(wanted.iter().cloned().collect()));
    let is_taken = |mo: &&Mo| match (tree.get(&mo.dn), fabric.owner(&mo.dn)) {
        (None, _) | (_, Owner::Implicit) => false,
        // Legacy names have no tie to the cluster until its EPGs are made, and a run may have stopped before that.
        (Some(there), Owner::Unclaimed) if there.fulfils(mo) && fabric.domain(id).is_some() => false,
        (Some(there), Owner::Cluster(_)) if there.class == "aaaUser" => !is_marked(there) || there.name() != id,
        _ => alone.cluster_of(&mo.dn) == Some(id) && !is_own(&mo.dn) || mo.class == "aaaUser",
    };
    let has_same_certificate =
        wanted.iter().any(|mo| mo.class == "aaaUserCert" && tree.get(&mo.dn).is_some_and(|it| it.fulfils(mo)));
    let taken = wanted.iter().filter(is_taken).filter(|mo| !(mo.class == "aaaUser" && has_same_certificate));
    all.extend(
        super::removal::topmost(taken)
            .map(|mo| format!("{} exists and is not this cluster's: {}", mo.dn, fabric.describe(&mo.dn))),
    );
    for certificate in wanted.iter().filter(|mo| mo.class == "aaaUserCert" && tree.has(&mo.dn) && !has_same_certificate)
    {
        all.push(format!(
            "{} is another certificate, and replacing it would lock out the running cluster: use that cluster's key \
             and certificate files",
            certificate.dn
        ));
    }

    let in_vrf = |bridge: &Dn| {
        tree.get(&bridge.child("rsctx")).and_then(|it| tree.target_of(it)).is_some_and(|vrf| vrf.dn == input.vrf())
    };
    let subnets = input.net_config.node_subnet.0.iter().chain(&input.net_config.pod_subnet.0).collect_vec();
    let is_wanted = |mo: &Mo| wanted.iter().any(|it| it.dn == mo.dn);
    for other in tree.of_class("fvSubnet").filter(|mo| !is_own(&mo.dn) && in_vrf(&mo.dn.parent()) && !is_wanted(mo)) {
        let clashing = subnets.iter().filter(|own| other.get("ip").parse::<IpNet>().is_ok_and(|it| overlap(own, &it)));
        all.extend(
            clashing.map(|own| format!("{own} overlaps {} ({}) in the same VRF", other.dn, fabric.describe(&other.dn))),
        );
    }

    let neighbours = tree
        .children(&input.aep())
        .filter_map(|link| fabric.cluster_of(&link.dn))
        .filter(|other| *other != id)
        .collect_vec();
    let is_pooled = |mo: &&Mo| mo.class == "fvnsEncapBlk" && mo.dn.as_str().starts_with("uni/infra/vlanns-");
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
