//! The simulator's object tree: what it starts with, and the rules of changing it.

use serde_json::Value;

use crate::sources::apic::{Dn, FabricTree, ManagedObject};

/// An APIC error code and its text.
pub struct ApicRefusal(pub u16, pub String);

const ADMIN_UID: &str = "15374";

/// What acc-provision's sample inputs expect to find.
pub fn small_fabric() -> FabricTree {
    let built_in = [
        ("polUni", "uni"),
        ("infraInfra", "uni/infra"),
        ("aaaUserEp", "uni/userext"),
        ("vmmProvP", "uni/vmmp-Kubernetes"),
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
    let configured: [(_, _, &[_]); 15] = [
        ("uni", "fvTenant", &[("name", "common")]),
        ("uni", "fvTenant", &[("name", "infra")]),
        ("uni", "fvTenant", &[("name", "mgmt")]),
        ("uni/userext", "aaaUser", &[("name", "admin")]),
        ("uni/vmmp-VMware", "vmmDomP", &[("name", "myvmware")]),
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
    let blank =
        || ManagedObject { attributes: Default::default(), ..mo.clone() }.with("annotation", "").with("uid", ADMIN_UID);
    let mut merged = known.unwrap_or_else(blank);
    merged.attributes.extend(mo.attributes);
    tree.insert(merged);
}

/// One transaction. The URL names the posted object or its parent.
pub fn post(tree: &mut FabricTree, url: &Dn, body: &Value) -> Result<(), ApicRefusal> {
    let flatten = |parent: &Dn| FabricTree::flatten(body, parent).map_err(|cause| ApicRefusal(122, cause));
    let as_itself = flatten(&url.parent())?;
    let objects = if as_itself.first().is_some_and(|mo| mo.dn == *url) { as_itself } else { flatten(url)? };
    let Some(root) = objects.first() else { return Err(ApicRefusal(400, "the body holds no object".into())) };
    // The APIC makes a VMM controller's container for what is injected.
    let is_injected = root.class == "vmmInjectedClusterInfo";
    let domain = root.dn.as_str().split(['[', ']']).nth(1).map(|name| format!("uni/vmmp-Kubernetes/dom-{name}"));
    let parent = domain.filter(|_| is_injected).map_or(root.dn.parent(), Dn::new);
    if !tree.has(&parent) {
        return Err(ApicRefusal(102, format!("configured object ((Dn0)) not found Dn0={parent}, ")));
    }
    for mo in &objects {
        let is_name =
            |name: &str| name.len() <= 64 && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.:-".contains(c));
        match (mo.get("status"), tree.has(&mo.dn)) {
            ("created", true) => return Err(ApicRefusal(103, format!("{} already exists", mo.dn))),
            ("modified", false) => return Err(ApicRefusal(102, format!("{} not found", mo.dn))),
            ("deleted", _) => check_deletable(tree, &mo.dn)?,
            _ if !is_name(mo.name()) => {
                return Err(ApicRefusal(801, format!("property name of {} failed validation", mo.dn)));
            }
            _ => {}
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
