//! The rules of a shared fabric. The guards check a plan's deletions afresh, whatever planned them.

use std::sync::Arc;

use itertools::Itertools;

use super::clusters::{Cni, ENDPOINT_GROUP, KINDS, endpoint_group};
use super::names::{BUILT_IN, LONGEST_PORT_GROUP, is_marked, overlong_port_group};
use super::ownership::topmost;
use super::steps::{deleted_by, unprovisioned_by};
use super::{FabricOwner, Ownership, liveness};
use crate::areas::tenancy::Namespace;
use crate::engine::{LiveReader, Objection, Plan, Result, Rule, RuleResult, Severity, StoreQuery, StoreView};
use crate::sources::apic::{APIC, Apic, ApicObject, Fabric, ManagedObject};
use crate::sources::{Projection, Source};
use crate::text::count;

pub const FOREIGN_OBJECT: &str = "apic-foreign-object";

/// The fabric as it is now, with whatever the APIC says refers to a cluster's object, of any class.
pub fn ownership(live: &LiveReader) -> Result<Arc<Ownership>> {
    let apic: &Apic = live.client();
    live.cached("ownership".into(), || {
        let mut tree = apic.wait(apic.fabric())?;
        let is_in_marked = |reverse: &&ManagedObject| tree.get(&reverse.dn.parent()).is_some_and(is_marked);
        let reverse = tree.iter().filter(|mo| mo.referrer().is_some()).filter(is_in_marked);
        let unread = reverse.filter_map(ManagedObject::referrer).filter(|dn| !tree.has(dn)).unique().collect_vec();
        tree.extend(apic.wait(apic.with_children(&unread))?.iter().cloned());
        Ok(Ownership::of(tree.into()))
    })
}

pub fn all() -> Vec<Rule> {
    vec![
        Rule {
            id: FOREIGN_OBJECT,
            summary: "unprovisioning takes nothing that the cluster does not own",
            explanation: "Deleting an ACI tenant deletes all that is in it, and people add their own profiles, VRFs \
                          and contracts to a cluster's tenant.",
            remedy: "Leave out --skip-app-profile-check: the cluster's objects go, and the tenant stays.",
            waivable: true,
            backend: APIC,
            guard: Some(foreign),
            ..Rule::default()
        },
        Rule {
            id: "apic-protected",
            summary: "no built-in tenant and no object of another cluster is deleted",
            explanation: "Other clusters and the fabric itself depend on them.",
            remedy: "Unprovision each cluster on its own.",
            backend: APIC,
            guard: Some(protected),
            ..Rule::default()
        },
        Rule {
            id: "apic-cluster-live",
            summary: "no cluster is unprovisioned while it runs or its EPGs are in use",
            explanation: "Its nodes and pods would lose their network at once. Signs of life are endpoints in its \
                          EPGs, BGP sessions with its L3Out, a connected cluster with its system id, and namespaces \
                          that name its EPGs.",
            remedy: "Shut the cluster down and let its endpoints age out. Leave a dead cluster's context out with \
                     --context, or all of them with KUBECONFIG=/nonexistent.",
            backend: APIC,
            guard: Some(liveness::signs_of_life),
            ..Rule::default()
        },
        Rule {
            id: "apic-cluster-unseen",
            summary: "no cluster is unprovisioned unless the fabric would show that it runs",
            explanation: "In chained mode, the nodes' network may be one that acc-provision did not make. Then no EPG \
                          of the cluster has its nodes, and a running cluster looks like a dead one.",
            remedy: "Make sure that the cluster is down, and break glass.",
            waivable: true,
            backend: APIC,
            guard: Some(liveness::blind_spots),
            ..Rule::default()
        },
        Rule {
            id: "apic-epg-missing",
            summary: "the EPG that a namespace names exists",
            explanation: "Pods in a namespace whose EPG is missing get no network.",
            remedy: "Create the EPG, or correct the namespace's opflex.cisco.com/endpoint-group annotation.",
            findings: Some(StoreQuery { kinds: KINDS, answer: missing_epgs }),
            ..Rule::default()
        },
        Rule {
            id: "apic-leftover",
            severity: Severity::Warning,
            summary: "nothing is left of a removed cluster",
            explanation: "Leftovers hold names, VLANs and subnets, and a leftover user is a fabric admin.",
            remedy: "Run `tenure apic unprovision SYSTEM_ID`. What is tied to no cluster may still be in use, as a \
                     user with a name of its own is: find out, and remove it in the APIC.",
            findings: Some(StoreQuery { kinds: &[Fabric::KIND], answer: leftovers }),
            ..Rule::default()
        },
        Rule {
            id: "apic-name-too-long",
            summary: "an EPG in a VMware domain has a port-group name of at most 80 characters",
            explanation: "vCenter refuses a longer one. The name joins those of the tenant, the profile and the EPG.",
            remedy: "Set a custom EPG name on the EPG's attachment to the VMware domain.",
            findings: Some(StoreQuery { kinds: &[Fabric::KIND], answer: overlong }),
            ..Rule::default()
        },
    ]
}

fn foreign(live: &LiveReader, plan: &Plan) -> Result<Vec<Objection>> {
    let fabric = ownership(live)?;
    let cluster = unprovisioned_by(plan);
    // The input file is the proof for a user that the fabric ties to no cluster.
    let user = fabric.untied_users().find(|user| cluster.is_some_and(|it| it.user.as_ref() == Some(&user.dn)));
    let is_foreign = |mo: &&ManagedObject| {
        !matches!(fabric.owner(&mo.dn), FabricOwner::Cluster(_) | FabricOwner::Implicit)
            && !user.is_some_and(|user| mo.dn.is_within(&user.dn))
            && (mo.class != "fvTenant" || cluster.is_none_or(|it| it.id != mo.name()))
    };
    let lost = deleted_by(plan).filter(is_foreign).collect_vec();
    let describe = |mo: &ManagedObject| match lost.iter().filter(|it| it.dn.is_within(&mo.dn)).count() - 1 {
        0 => format!("{} is not the cluster's", mo.dn),
        inside => format!("{} is not the cluster's, nor {} in it", mo.dn, count(inside, "object")),
    };
    Ok(topmost(lost.iter().copied()).map(describe).map(Objection::from).collect())
}

fn protected(live: &LiveReader, plan: &Plan) -> Result<Vec<Objection>> {
    let fabric = ownership(live)?;
    let is_protected = |mo: &&ManagedObject| {
        fabric.claimants(&mo.dn).any(|id| unprovisioned_by(plan).is_none_or(|it| it.id != id))
            || (mo.class == "fvTenant" && BUILT_IN.contains(&mo.name()))
    };
    Ok(topmost(deleted_by(plan).filter(is_protected))
        .map(|mo| format!("{} must stay: {}", mo.dn, fabric.describe(&mo.dn)).into())
        .collect())
}

fn missing_epgs(store: &StoreView, source: &Source, result: &mut RuleResult) {
    let fabric = store.sources.iter().find_map(Fabric::of);
    let runs_aci = Cni::in_source(source).is_some();
    for namespace in source.all::<Namespace>() {
        match (endpoint_group(&namespace.metadata), fabric) {
            (Some(Err(text)), _) => result.report(namespace, format!("its {ENDPOINT_GROUP} names no EPG: {text}")),
            (Some(Ok(epg)), Some(fabric)) if !fabric.has(&epg) => {
                result.report(namespace, format!("{epg} does not exist"))
            }
            (Some(Ok(_)), None) if runs_aci => {
                result.unevaluated(namespace, Fabric::KIND, "no APIC has been read; give --apic")
            }
            _ => {}
        }
    }
}

fn leftovers(_: &StoreView, source: &Source, result: &mut RuleResult) {
    let Some(fabric) = Ownership::in_source(source) else { return };
    for mo in topmost(fabric.tree.iter().filter(|mo| fabric.is_leftover(&mo.dn))) {
        let message = fabric.cluster_of(&mo.dn).map(|id| format!("left by cluster {id}, which has been removed"));
        result.report(&ApicObject::at(&mo.dn), message.unwrap_or("marked as a cluster's, but tied to none".into()));
    }
}

fn overlong(_: &StoreView, source: &Source, result: &mut RuleResult) {
    let attachments = Fabric::of(source).into_iter().flat_map(|tree| tree.of_class("fvRsDomAtt"));
    let in_vmware =
        attachments.filter(|it| it.get("tDn").starts_with("uni/vmmp-VMware/") && it.get("customEpgName").is_empty());
    for epg in in_vmware.map(|it| it.dn.parent()).dedup() {
        if let Some(name) = overlong_port_group(&epg) {
            result.report(
                &ApicObject::at(&epg),
                format!("its port group has {} characters of {LONGEST_PORT_GROUP}", name.len()),
            );
        }
    }
}
