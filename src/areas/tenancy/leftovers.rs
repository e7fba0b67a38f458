//! What a change of tenants, made by hand, tends to leave behind.

use super::TenancySettings;
use jiff::{SignedDuration, Timestamp};

use super::{CapsuleTenant, Membership, Namespace, People, RoleBinding};
use crate::engine::{OperationObject, OperationRecord, Rule, RuleResult, Severity, StoreQuery, StoreView};
use crate::sources::{Key, Projection, Source};
use crate::text::{age, truncated_list};

pub fn foreign_access() -> Rule {
    Rule {
        id: "former-tenant-access",
        severity: Severity::Warning,
        summary: "no binding in a tenant's namespace is another tenant's",
        explanation: "Changing a namespace's label changes nobody's rights. A binding that is left behind lets the \
                      former tenant read its secrets, and with cluster-admin even delete it.",
        remedy: "Remove the binding, in Git if Flux applies it, and rotate the namespace's secrets.",
        findings: Some(StoreQuery { kinds: &[RoleBinding::KIND, OperationObject::KIND], answer: foreign_bindings }),
        knows_tenants: true,
        ..Rule::default()
    }
}

fn foreign_bindings(store: &StoreView, source: &Source, result: &mut RuleResult) {
    let people = People::of(store, source);
    let operations = OperationObject::all_in(source);
    for binding in source.all::<RoleBinding>() {
        let (meta, owners) = (&binding.metadata, people.owners.of_namespace(&binding.metadata.namespace));
        let is_foreign = |tenants: &[&str]| {
            !owners.is_empty() && !tenants.is_empty() && !owners.iter().any(|it| tenants.contains(&it.as_str()))
        };
        let labelled =
            meta.labels.get(&store.settings().section::<TenancySettings>().label).or(People::managed_for(meta));
        let strangers: Vec<_> = binding
            .subjects
            .iter()
            .map(|it| it.bound_in(&meta.namespace))
            .filter(|it| is_foreign(&people.tenants_of(it)))
            .collect();
        let (fault, tenants) = match (strangers.first(), labelled) {
            (Some(first), _) => {
                let (who, tenant, owners) =
                    (truncated_list(&strangers), truncated_list(people.tenants_of(first)), truncated_list(owners));
                let tenants = strangers.iter().flat_map(|it| people.tenants_of(it)).collect();
                (format!("gives {who} of tenant {tenant} access to a namespace of {owners}"), tenants)
            }
            (None, Some(tenant)) if is_foreign(&[tenant]) => {
                (format!("is labelled for {tenant}, in a namespace of {}", truncated_list(owners)), vec![tenant])
            }
            _ => continue,
        };
        // A move explains the access of its own two tenants only.
        let home = Namespace::KIND.named(Key::global(&meta.namespace));
        let explains = |OperationRecord { locks, .. }: &&OperationRecord| {
            locks.holds.contains(&home) && tenants.iter().all(|it| locks.concerns(&Membership::object(it)))
        };
        let hint = operations.iter().find(explains).map(OperationRecord::in_progress_hint);
        result.report(binding, fault + &hint.unwrap_or_default());
    }
}

pub fn half_marked() -> Rule {
    Rule {
        id: "capsule-half-marked",
        summary: "a Capsule namespace's label and owner name the same Tenant",
        explanation: "Capsule refuses to update or delete a namespace that has only one of its two marks, or two that \
                      disagree. An owner whose UID is gone gets the namespace deleted by the garbage collector.",
        remedy: "As a Capsule administrator, set the label and the owner reference, with the Tenant's UID, \
            in one patch.",
        findings: Some(StoreQuery { kinds: &[Namespace::KIND, CapsuleTenant::KIND], answer: half_marked_namespaces }),
        ..Rule::default()
    }
}

fn half_marked_namespaces(_: &StoreView, source: &Source, result: &mut RuleResult) {
    // A manifest has no UID, and gets its owner from Capsule when it is applied.
    for namespace in source.all::<Namespace>().filter(|it| !it.metadata.uid.is_empty()) {
        let owners: Vec<_> =
            namespace.metadata.owner_references.iter().filter(|owner| owner.is(super::CAPSULE, "Tenant")).collect();
        let is_outdated = |name: &str| {
            source.get::<CapsuleTenant>(&Key::global(name)).is_some_and(|it| it.metadata.uid != owners[0].uid)
        };
        let fault = match namespace.capsule_marks() {
            _ if owners.len() > 1 => {
                format!("is owned by several Tenants: {}", truncated_list(owners.iter().map(|owner| &owner.name)))
            }
            (Some(label), None) => format!("has the label of Tenant {label}, and no owner"),
            (None, Some(owner)) => format!("is owned by Tenant {owner}, and has no label"),
            (Some(label), Some(owner)) if label != owner => {
                format!("has the label of Tenant {label}, and is owned by {owner}")
            }
            (_, Some(owner)) if is_outdated(owner) => format!("is owned by an earlier Tenant named {owner}"),
            _ => continue,
        };
        result.report(namespace, fault);
    }
}

pub fn stuck_namespace() -> Rule {
    Rule {
        id: "namespace-stuck",
        summary: "no namespace stays in Terminating",
        explanation: "A namespace waits for every object in it, and for every API group to answer. Meanwhile its name \
                      is taken, and its members cannot help, as their bindings went first.",
        remedy: "Bring back the controller or the API that the finding names. If it is gone for good, use \
                 `tenure release` on the objects that it holds.",
        findings: Some(StoreQuery { kinds: &[Namespace::KIND], answer: stuck_namespaces }),
        ..Rule::default()
    }
}

fn stuck_namespaces(_: &StoreView, source: &Source, result: &mut RuleResult) {
    const STUCK_AFTER: SignedDuration = SignedDuration::from_mins(5);
    for namespace in source.all::<Namespace>() {
        let waited = namespace.metadata.deletion_timestamp.map(|since| Timestamp::now().duration_since(since));
        if let Some(waited) = waited.filter(|waited| *waited > STUCK_AFTER) {
            let holder = namespace.held_by().unwrap_or("the namespace controller has not reported on it".into());
            result.report(namespace, format!("has been terminating for {}: {holder}", age(waited)));
        }
    }
}
