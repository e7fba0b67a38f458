//! What careless or interrupted reorganisations leave behind.

use std::collections::{HashMap, HashSet};

use jiff::{SignedDuration, Timestamp};

use super::moves::SUSPENDED_BY;
use super::repo::repository_id;
use super::{APPLIED_KINDS, GitRepository, Kustomization, OciRepository, applier};
use crate::areas::tenancy::rbac::Subject;
use crate::areas::tenancy::{Owners, RoleBinding, TenancySettings, system_namespaces};
use crate::engine::{Rule, RuleResult, Severity, StoreQuery, StoreView};
use crate::sources::{Key, Projection, Source};
use crate::text::{age, truncated_list};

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

pub fn former_tenant_source() -> Rule {
    Rule {
        id: "former-tenant-source",
        severity: Severity::Warning,
        summary: "no tenant's namespace gets its files from another tenant's repository",
        explanation: "Whoever can push to a repository can change and delete all that Flux applies from it, whatever \
                      the bindings say. tenure cannot see who may push. It goes by the source's tenant label, or else by \
                      a tenant's name in its URL.",
        remedy: "Point the source at the tenant's own repository. If this one has changed hands, give the source the \
                 new tenant's label.",
        findings: Some(StoreQuery {
            kinds: &[Kustomization::KIND, GitRepository::KIND, OciRepository::KIND],
            answer: foreign_sources,
        }),
        knows_tenants: true,
        ..Rule::default()
    }
}

fn foreign_sources(store: &StoreView, source: &Source, result: &mut RuleResult) {
    let (owners, label) = (Owners::of(store, source), &store.settings().section::<TenancySettings>().label);
    let is_platforms = |it: &&Kustomization| system_namespaces(store.settings()).contains(&&*it.metadata.namespace);
    let platform: HashSet<_> =
        source.all::<Kustomization>().filter(is_platforms).map(|it| repository_id(&it.origin(source))).collect();
    for it in source.all::<Kustomization>() {
        let (own, named, url) = (owners.of_namespace(&it.metadata.namespace), it.source(), it.origin(source));
        let repository = repository_id(&url);
        if own.is_empty() || platform.contains(&repository) {
            continue;
        }
        let meta = source.get::<GitRepository>(&named.key).map(|it| &it.metadata);
        let Some(meta) = meta.or(source.get::<OciRepository>(&named.key).map(|it| &it.metadata)) else { continue };
        // A host's name says nothing of a tenant.
        let path = repository.split_once('/').map_or("", |(_, path)| path);
        let claimed = meta.labels.get(label).map_or_else(|| owners.named_in(path).collect(), |tenant| vec![tenant]);
        if let Some(other) = claimed.first().filter(|_| !claimed.iter().any(|it| own.iter().any(|own| own == it))) {
            result.report(
                it,
                format!("is in a namespace of {}, and applies {url}, which looks like {other}'s", truncated_list(own)),
            );
        }
    }
}
