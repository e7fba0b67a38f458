//! The `former-member-access` rule. A namespace records who was to lose access to it and may not have.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::kept_access::KeptAccess;
use super::rbac::Subject;
use super::{ClusterRoleBinding, Membership, Namespace, RoleBinding, TenancySettings};
use crate::engine::{Rule, RuleResult, Severity, StoreQuery, StoreView};
use crate::settings::Settings;
use crate::sources::{Key, Meta, Object, Projection, Source};
use crate::text::{Str, truncated_list};

/// Only admins can change it, as all of tenure's keys on a namespace.
pub const KEPT_ACCESS: &str = "tenure.dev/former-members";

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FormerMembers {
    /// The namespace's tenant when they left. The record lapses if that changes.
    tenant: Str,
    subjects: BTreeSet<Subject>,
    /// Those that were seen to reach into the namespace.
    cluster_role_bindings: BTreeSet<Str>,
}

impl FormerMembers {
    fn of(settings: &Settings, namespace: &Meta) -> Self {
        let tenant = namespace.labels.get(&settings.section::<TenancySettings>().label).unwrap_or_default();
        let stored = namespace.annotations.get(KEPT_ACCESS).and_then(|text| serde_json::from_str::<Self>(text).ok());
        stored.filter(|it| it.tenant == tenant).unwrap_or(Self { tenant: tenant.into(), ..Self::default() })
    }

    /// The namespace's annotation, with these added.
    pub fn with(settings: &Settings, namespace: &Meta, leaving: &[Subject], kept: &[&KeptAccess]) -> String {
        let mut record = Self::of(settings, namespace);
        record.subjects.extend(leaving.iter().cloned());
        for access in kept.iter().filter(|it| it.reaches(&namespace.name)) {
            let cluster_wide = access.binding.as_ref().filter(|it| it.key.namespace.is_empty());
            record.cluster_role_bindings.extend(cluster_wide.map(|it| it.key.name.clone()));
            record.subjects.insert(access.subject.clone());
        }
        serde_json::json!(record).to_string()
    }
}

pub fn rule() -> Rule {
    Rule {
        id: "former-member-access",
        severity: Severity::Warning,
        summary: "nobody keeps access to a namespace after it was taken from them",
        explanation: "A binding of everyone, a cluster-wide one, or one that Git puts back lets a former member in. \
                      tenure notes on the namespace who has left, wherever it saw such a binding.",
        remedy: "Remove the binding, in Git if Flux applies it. If it is meant, take the annotation \
                 tenure.dev/former-members off the namespace.",
        findings: Some(StoreQuery {
            kinds: &[Namespace::KIND, RoleBinding::KIND, ClusterRoleBinding::KIND],
            answer: evaluate,
        }),
        ..Rule::default()
    }
}

fn evaluate(store: &StoreView, source: &Source, result: &mut RuleResult) {
    for namespace in source.all::<Namespace>().filter(|it| it.metadata.annotations.get(KEPT_ACCESS).is_some()) {
        let (name, record) = (&namespace.metadata.name, FormerMembers::of(store.settings(), &namespace.metadata));
        let membership = source.get(&Membership::object(&record.tenant).key).and_then(Membership::of);
        let is_back = |it: &&Subject| membership.iter().flat_map(|it| &it.members).any(|member| member.is_same_as(it));
        let local = source.within::<RoleBinding>(name).map(|it| (it as &dyn Object, &it.subjects));
        let global =
            record.cluster_role_bindings.iter().filter_map(|it| source.get::<ClusterRoleBinding>(&Key::global(it)));
        for (binding, bound) in local.chain(global.map(|it| (it as &dyn Object, &it.subjects))) {
            let is_let_in = |former: &&Subject| bound.iter().any(|it| it.bound_in(name).includes(former));
            let let_in = record.subjects.iter().filter(|it| !is_back(it)).filter(is_let_in).collect_vec();
            if !let_in.is_empty() {
                result.report(binding, format!("still gives {} access to namespace {name}", truncated_list(let_in)));
            }
        }
    }
}
