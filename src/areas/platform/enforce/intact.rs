//! The `enforcement-intact` rule: what was handed to the API server is still there, unchanged.

use itertools::Itertools;
use serde_json::Value;

use super::objects_where;
use crate::areas::tenancy::ClusterRoleBinding;
use crate::engine::{
    Area, ENFORCEMENT, FILLED_IN, PART, POLICY_KINDS, Registry, Rule, RuleResult, StoreQuery, StoreView,
    ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding, reference_of,
};
use crate::sources::{Kind, Meta, Projection, Source, State};

/// It reads the kinds that say which of the other areas' policies a cluster should have.
pub fn rule(others: &[Area]) -> Rule {
    let policies = others.iter().flat_map(|area| &area.rules).flat_map(|rule| &rule.policies);
    let needed = policies.flat_map(|policy| [Some(policy.needs), policy.foreign_params()]).flatten();
    let kinds = POLICY_KINDS.iter().copied().chain([ClusterRoleBinding::KIND]).chain(needed).unique().collect_vec();
    Rule {
        id: "enforcement-intact",
        summary: "once enforcement is installed, its policies and their bindings stay as they were written",
        explanation: "Without its policy and binding, the API server lets kubectl break a rule. A policy also \
                      differs if it was installed by another release, or with other settings than yours.",
        remedy: "Run `tenure enforce install` to restore it, or `tenure enforce uninstall` to do without enforcement.",
        findings: Some(StoreQuery { kinds: kinds.leak(), answer: evaluate }),
        ..Rule::default()
    }
}

/// Each policy and its binding, for a cluster that serves these kinds.
fn pairs(registry: &Registry, serves: impl Fn(&Kind) -> bool, warn_only: bool) -> Vec<(Value, Value)> {
    let objects = objects_where(registry, &|kind| Ok(serves(kind)), warn_only).unwrap_or_default();
    objects.into_iter().filter(|it| POLICY_KINDS.iter().any(|kind| it["kind"] == kind.name)).tuples().collect()
}

/// Goes by the RBAC: it outlasts the policies, and `visibility apply`, which adds policies too, makes none.
fn was_installed(source: &Source) -> bool {
    source.all::<ClusterRoleBinding>().any(|it| it.metadata.labels.get(PART) == Some(ENFORCEMENT))
}

fn evaluate(store: &StoreView, source: &Source, result: &mut RuleResult) {
    if let Some(lacking) = POLICY_KINDS.iter().find(|kind| !source.knows_all(kind)) {
        // A dump does not say whether the other half of each pair is gone, or was not asked for.
        let held = POLICY_KINDS.iter().flat_map(|kind| source.collection(kind).objects.values());
        for half in held.filter(|it| it.meta().labels.get(PART) == Some(ENFORCEMENT)) {
            result.unevaluated(&**half, lacking, format!("no {} can be found", lacking.name));
        }
        return;
    }
    let registry = store.registry();
    let serves = |kind: &Kind| !matches!(source.collection(kind).state, State::NotInstalled | State::Loading);
    let expected = if was_installed(source) { pairs(registry, serves, false) } else { Vec::new() };
    let [denying, warning] = [false, true].map(|warn_only| pairs(registry, |_| true, warn_only));
    for (denying, warning) in denying.iter().zip(&warning) {
        let key = reference_of(&denying.0).key;
        match (source.get::<ValidatingAdmissionPolicy>(&key), source.get::<ValidatingAdmissionPolicyBinding>(&key)) {
            (None, None) if expected.contains(denying) => {
                let metadata = Meta { name: key.name, ..Meta::default() };
                let absent = ValidatingAdmissionPolicy { metadata, spec: Value::Null };
                result.report(&absent, "is missing, though enforcement is installed");
            }
            (None, None) => {}
            (Some(policy), None) => result.report(policy, "has lost its binding, so it refuses nothing"),
            (None, Some(binding)) => result.report(binding, "has lost its policy, so it refuses nothing"),
            (Some(policy), Some(binding)) => {
                const EDITED: &str = "differs from what this release and these settings install";
                match [denying, warning].into_iter().find(|(_, wanted)| wanted["spec"] == binding.spec) {
                    None => result.report(binding, EDITED),
                    Some((wanted, _)) if wanted["metadata"]["annotations"][FILLED_IN] == "true" => {}
                    Some((wanted, _)) if wanted["spec"] != policy.spec => result.report(policy, EDITED),
                    Some(_) => {}
                }
            }
        }
    }
}
