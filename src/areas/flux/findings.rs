//! What careless or interrupted reorganisations leave behind.

use std::collections::{HashMap, HashSet};

use jiff::{SignedDuration, Timestamp};

use super::moves::SUSPENDED_BY;
use super::{APPLIED_KINDS, Kustomization, applier};
use crate::areas::tenancy::RoleBinding;
use crate::areas::tenancy::rbac::Subject;
use crate::engine::{Rule, RuleResult, Severity, StoreQuery, StoreView};
use crate::sources::{Key, Projection, Source};
use crate::text::age;

const STUCK_AFTER: SignedDuration = SignedDuration::from_mins(5);

pub fn orphan() -> Rule {
    Rule {
        id: "flux-orphan",
        severity: Severity::Warning,
        summary: "an object's Flux labels name a Kustomization that lists it",
        explanation: "An object that left an inventory without being pruned keeps its labels. It looks managed, but \
                      nothing updates it, and turning prune on later will not remove it.",
        remedy: "Render it from a Kustomization again, delete it, or take its owner labels off.",
        findings: Some(StoreQuery { kinds: APPLIED_KINDS, answer: orphans }),
        ..Rule::default()
    }
}

fn orphans(_: &StoreView, source: &Source, result: &mut RuleResult) {
    let mut inventories: HashMap<Key, Option<HashSet<_>>> = HashMap::new();
    let objects = APPLIED_KINDS
        .iter()
        .flat_map(|kind| source.collection(kind).objects.values())
        .filter(|_| source.knows_all(Kustomization::KIND));
    // Controllers copy labels onto what they make.
    for object in objects.filter(|it| it.meta().owner_references.is_empty() && !it.meta().is_terminating()) {
        let Some(key) = applier(object.meta()) else { continue };
        let parent = source.get::<Kustomization>(&key);
        // During a run, and after a failed one, objects are ahead of the inventory.
        let is_settled = parent.is_some_and(|it| it.status.conditions.holds("Ready"));
        match inventories.entry(key.clone()).or_insert_with(|| parent.map(|it| it.objects().collect())) {
            None => result.report(&**object, format!("its labels name Kustomization {key}, which does not exist")),
            Some(listed) if is_settled && !listed.contains(&object.reference()) => {
                result.report(&**object, format!("its labels name Kustomization {key}, which does not list it"));
            }
            Some(_) => {}
        }
    }
}

pub fn stuck() -> Rule {
    Rule {
        id: "kustomization-stuck",
        summary: "no Kustomization waits long to be deleted",
        explanation: "A deleted Kustomization prunes as its service account. If the account's binding went first, it \
                      retries for ever, and deletes its workloads the moment that the account has rights again.",
        remedy: "Two exits. Restore the binding: the workloads WILL be deleted. \
                 Or set spec.suspend: they stay, unmanaged.",
        findings: Some(StoreQuery { kinds: &[Kustomization::KIND, RoleBinding::KIND], answer: stuck_deleting }),
        ..Rule::default()
    }
}

fn stuck_deleting(_: &StoreView, source: &Source, result: &mut RuleResult) {
    for it in source.all::<Kustomization>() {
        let Some(waited) = it
            .metadata
            .deletion_timestamp
            .map(|since| Timestamp::now().duration_since(since))
            .filter(|waited| *waited > STUCK_AFTER)
        else {
            continue;
        };
        let account = Subject::service_account(&it.metadata.namespace, &it.spec.service_account_name);
        let is_bound = source
            .all::<RoleBinding>()
            .any(|binding| binding.subjects.iter().any(|it| it.bound_in(&binding.metadata.namespace) == account));
        let cause = if is_bound || account.name.is_empty() || !source.knows_all(RoleBinding::KIND) {
            String::new()
        } else {
            format!("; {account} has no RoleBinding left")
        };
        result.report(
            it,
            format!(
                "has been deleting for {}, with {} to prune{cause}",
                age(waited),
                crate::text::count(it.status.inventory.entries.len(), "object")
            ),
        );
    }
}

pub fn suspension_left() -> Rule {
    Rule {
        id: "suspension-left",
        severity: Severity::Warning,
        summary: "no suspension that tenure made is left behind",
        explanation: "A handover suspends the Kustomization that gives, until it is removed. While it is suspended it \
                      applies nothing, and deleting it prunes nothing.",
        remedy: "Finish the handover with `tenure ops resume`, or lift the suspension with `tenure ops undo`.",
        findings: Some(StoreQuery {
            kinds: &[Kustomization::KIND],
            answer: |_, source, result| {
                for it in source.all::<Kustomization>().filter(|it| it.spec.suspend) {
                    it.metadata
                        .annotations
                        .get(SUSPENDED_BY)
                        .into_iter()
                        .for_each(|user| result.report(it, format!("is suspended by a handover that {user} began")));
                }
            },
        }),
        ..Rule::default()
    }
}
