//! The simulator's object tree: what it starts with, and the rules of changing it.

use std::collections::HashSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use itertools::Itertools;
use serde_json::Value;

use crate::sources::apic::{Dn, FabricTree, ManagedObject, is_configurable};

/// An APIC error code and its text.
pub struct ApicRefusal(pub u16, pub String);

const ADMIN_UID: &str = "15374";

/// What acc-provision's sample inputs expect to find.
pub fn small_fabric() -> FabricTree {
    let built_in = [
        ("polUni", "uni"),
        ("infraInfra", "uni/infra"),
        ("fabricInst", "uni/fabric"),
        ("bgpInstPol", "uni/fabric/bgpInstP-default"),
        ("aaaUserEp", "uni/userext"),
        ("vmmProvP", "uni/vmmp-Kubernetes"),
        ("vmmProvP", "uni/vmmp-OpenShift"),
        ("vmmProvP", "uni/vmmp-OpenStack"),
        ("vmmProvP", "uni/vmmp-VMware"),
        ("infraSetPol", "uni/infra/settings"),
        ("firmwareCtrlrRunning", "topology/pod-1/node-1/sys/ctrlrfwstatuscont/ctrlrrunning"),
    ];
    let built_in =
        built_in.map(|(class, dn)| ManagedObject { class: class.into(), dn: Dn::new(dn), ..ManagedObject::default() });
    let versioned =
        |mo: ManagedObject| if mo.class == "firmwareCtrlrRunning" { mo.with("version", "6.0(8e)") } else { mo };
    let mut tree: FabricTree = built_in.into_iter().map(|mo| versioned(mo).with("uid", "0")).collect();
    let infra_epg = "uni/tn-infra/ap-access/epg-default";
    let configured: [(_, _, &[_]); 18] = [
        ("uni", "fvTenant", &[("name", "common")]),
        ("uni", "fvTenant", &[("name", "infra")]),
        ("uni", "fvTenant", &[("name", "mgmt")]),
        ("uni/fabric/bgpInstP-default", "bgpAsP", &[("asn", "2")]),
        ("uni/userext", "aaaUser", &[("name", "admin")]),
        ("uni/vmmp-VMware", "vmmDomP", &[("name", "myvmware")]),
        ("uni/infra", "fvnsVlanInstP", &[("name", "myvmware"), ("allocMode", "dynamic")]),
        ("uni/vmmp-VMware/dom-myvmware", "infraRsVlanNs", &[("tDn", "uni/infra/vlanns-[myvmware]-dynamic")]),
        ("uni/tn-infra", "fvAp", &[("name", "access")]),
        ("uni/tn-infra/ap-access", "fvAEPg", &[("name", "default")]),
        ("uni/infra", "infraAttEntityP", &[("name", "kube-aep")]),
        ("uni/infra", "infraAttEntityP", &[("name", "default")]),
        ("uni/infra/attentp-default", "infraProvAcc", &[("name", "provacc")]),
        ("uni/infra/attentp-default/provacc", "infraRsFuncToEpg", &[("tDn", infra_epg), ("encap", "vlan-4093")]),
        ("uni/tn-common", "fvCtx", &[("name", "kube")]),
        ("uni/tn-common", "l3extOut", &[("name", "l3out")]),
        ("uni/tn-common/out-l3out", "l3extRsEctx", &[("tnFvCtxName", "kube"), ("tDn", "uni/tn-common/ctx-kube")]),
        ("uni/tn-common/out-l3out", "l3extInstP", &[("name", "default")]),
    ];
    for (parent, class, attributes) in configured {
        merge(&mut tree, ManagedObject::under(&Dn::new(parent), class, attributes));
    }
    tree
}

pub fn merge(tree: &mut FabricTree, mut mo: ManagedObject) {
    mo.attributes.retain(|key, _| key != "status" && key != "pwd");
    let known = tree.get(&mo.dn).cloned();
    if known.is_none() && mo.class == "fvTenant" {
        for class in ["fvRsTenantMonPol", "vnsSvcCont", "fvEpTags"] {
            tree.insert(ManagedObject::under(&mo.dn, class, &[("annotation", ""), ("uid", "0")]));
        }
    }
    let mut merged = known.unwrap_or_else(|| newly_made(&mo));
    merged.attributes.extend(mo.attributes);
    tree.insert(merged);
}

/// What the APIC fills in before it takes the posted attributes.
fn newly_made(mo: &ManagedObject) -> ManagedObject {
    let allocated: &[&str] = match mo.class.as_str() {
        "vzFilter" => &["fwdId", "revId"],
        "fvAEPg" | "l3extInstP" => &["pcTag", "scope"],
        "fvBD" | "fvCtx" => &["pcTag", "scope", "seg"],
        _ => &[],
    };
    // An id follows from the DN, so that two fabrics with the same configuration compare equal.
    let id = (BuildHasherDefault::<DefaultHasher>::default().hash_one(&mo.dn) as u16).to_string();
    let blank = ManagedObject { attributes: Default::default(), ..mo.clone() }.with("annotation", "");
    allocated.iter().fold(blank.with("uid", ADMIN_UID), |made, attribute| made.with(attribute, &id))
}

/// What the APIC adds to each of these objects, for each relation to it.
pub fn reverse_relations(tree: &FabricTree, targets: &FabricTree) -> Vec<ManagedObject> {
    // Resolving a name is slow, and most relations name none of the targets.
    let names: HashSet<&str> =
        targets.iter().flat_map(|it| [it.name(), it.dn.as_str()]).filter(|it| !it.is_empty()).collect();
    let may_match = |mo: &&ManagedObject| mo.is_relation() && mo.attributes.values().any(|it| names.contains(&**it));
    let reverse = |relation: &ManagedObject| {
        let (target, user) = (tree.target_of(relation).filter(|it| targets.has(&it.dn))?, relation.dn.parent());
        let (package, name) = relation.class.split_once("Rs")?;
        let at = target.class.split(|c: char| c.is_ascii_uppercase()).next()?;
        let dn = target.dn.child(&format!("rt{package}{name}-[{user}]"));
        let reverse = ManagedObject { class: format!("{at}Rt{name}").into(), dn, ..ManagedObject::default() };
        Some(reverse.with("tDn", user.as_str()).with("tCl", &tree.get(&user)?.class))
    };
    tree.iter().filter(may_match).filter_map(reverse).collect()
}

/// The APIC's default check of a local user's password.
fn is_strong(password: &str, user: &str) -> bool {
    let kind = |c: char| (c.is_ascii_lowercase(), c.is_ascii_uppercase(), c.is_ascii_digit());
    (8..=64).contains(&password.len())
        && password.chars().dedup_with_count().all(|(in_a_row, _)| in_a_row < 3)
        && password.chars().map(kind).unique().count() >= 3
        && password != user
        && password.chars().rev().ne(user.chars())
}

fn check_attributes(mo: &ManagedObject) -> Result<(), ApicRefusal> {
    let is_name = mo.name().len() <= 64 && mo.name().chars().all(|c| c.is_ascii_alphanumeric() || "_.:-".contains(c));
    // With `uid` 0, a trial plants what the APIC would have learned, such as an endpoint.
    let is_accepted = |key: &str| is_configurable(&mo.class, key) || key == "status" || key == "uid";
    let read_only = mo.attributes.keys().find(|key| !is_accepted(key) && mo.get("uid") != "0");
    match () {
        () if !is_name => Err(ApicRefusal(801, format!("property name of {} failed validation", mo.dn))),
        () if let Some(key) = read_only => Err(ApicRefusal(170, format!("{key} of {} is not configurable", mo.dn))),
        () if mo.class == "aaaUser" && mo.attributes.get("pwd").is_some_and(|it| !is_strong(it, mo.dn.name())) => {
            Err(ApicRefusal(1, format!("the password of {} fails the strength check", mo.dn)))
        }
        () => Ok(()),
    }
}

/// One transaction. The URL names the posted object or its parent.
pub fn post(tree: &mut FabricTree, url: &Dn, body: &Value) -> Result<(), ApicRefusal> {
    let flatten = FabricTree::flatten;
    let objects = match flatten(body, &url.parent()) {
        Ok(as_itself) if as_itself.first().is_some_and(|mo| mo.dn == *url) => Ok(as_itself),
        Ok(_) => flatten(body, url),
        // An object that the URL names needs no naming attributes.
        Err(_) => {
            let mut named = body.clone();
            let tops = named.as_object_mut().into_iter().flat_map(|it| it.values_mut());
            tops.filter_map(|top| top.get_mut("attributes")?.as_object_mut()).for_each(|attributes| {
                attributes.insert("dn".into(), url.as_str().into());
            });
            flatten(&named, &url.parent())
        }
    };
    let objects = objects.map_err(|cause| ApicRefusal(122, cause))?;
    let Some(root) = objects.first() else { return Err(ApicRefusal(400, "the body holds no object".into())) };
    // The APIC makes a VMM controller's container for what is injected.
    let parent = root.dn.injected_by().filter(|_| root.class == "vmmInjectedClusterInfo").unwrap_or(root.dn.parent());
    if !tree.has(&parent) {
        return Err(ApicRefusal(102, format!("configured object ((Dn0)) not found Dn0={parent}, ")));
    }
    for mo in &objects {
        match (mo.get("status"), tree.has(&mo.dn)) {
            ("created", true) => return Err(ApicRefusal(103, format!("{} already exists", mo.dn))),
            ("modified", false) => return Err(ApicRefusal(102, format!("{} not found", mo.dn))),
            ("deleted", _) => check_deletable(tree, &mo.dn)?,
            _ => check_attributes(mo)?,
        }
    }
    let deleted: Vec<_> = objects.iter().filter(|mo| mo.get("status") == "deleted").map(|mo| mo.dn.clone()).collect();
    objects.into_iter().for_each(|mo| merge(tree, mo));
    deleted.iter().for_each(|dn| tree.remove(dn));
    Ok(())
}

pub fn delete(tree: &mut FabricTree, dn: &Dn) -> Result<(), ApicRefusal> {
    check_deletable(tree, dn)?;
    tree.remove(dn);
    Ok(())
}

fn check_deletable(tree: &FabricTree, dn: &Dn) -> Result<(), ApicRefusal> {
    let Some(mo) = tree.get(dn) else { return Ok(()) };
    let is_built_in = mo.get("uid") == "0" || ["common", "infra", "mgmt"].map(Dn::tenant).contains(dn);
    // As from ACI 6.1.1.
    let is_referred_to = mo.class == "physDomP" && tree.iter().any(|it| it.get("tDn") == dn.as_str());
    if is_built_in || is_referred_to { Err(ApicRefusal(107, format!("Cannot delete object {dn}"))) } else { Ok(()) }
}
