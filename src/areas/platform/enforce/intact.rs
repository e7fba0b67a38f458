//! The `enforcement-intact` rule: what was handed to the API server is still there, unchanged.

use std::collections::HashSet;

use itertools::Itertools;
use serde_json::Value;

use super::{Setup, installed, objects_where, policies};
use crate::areas::tenancy::{ClusterRole, ClusterRoleBinding, Membership, Namespace, is_fenced};
use crate::engine::approval::{ApprovalLedger, ApprovalMode};
use crate::engine::{
    Area, DesiredChange, ENFORCEMENT, FILLED_IN, LiveReader, Objection, OperationObject, PART, POLICY_KINDS, Params,
    Placeholders, Plan, Policy, PolicyState, Probe, Registry, Result, Rule, RuleResult, StoreQuery, StoreView,
    ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding, differences, is_managed, reference_of,
};
use crate::sources::{Access, Action, Key, Kind, Meta, ObjectRef, Projection, Source, State, Write, qualified};

const ID: &str = "enforcement-intact";
const RBAC_KINDS: [&Kind; 2] = [ClusterRole::KIND, ClusterRoleBinding::KIND];
const EDITED: &str = "differs from what this release and these settings install";
const MISSING: &str = "is missing, though enforcement is installed";

/// It reads the kinds that say which of the other areas' policies a cluster should have.
pub fn rule(others: &[Area]) -> Rule {
    let policies = others.iter().flat_map(|area| &area.rules).flat_map(|rule| &rule.policies);
    let needed = policies.flat_map(|policy| [Some(policy.needs), policy.param_kind()]).flatten();
    let kinds = POLICY_KINDS
        .iter()
        .copied()
        .chain(RBAC_KINDS)
        .chain(needed)
        .chain([ApprovalLedger::KIND])
        .unique()
        .collect_vec();
    let yaml = include_str!("param_crds.yaml");
    let param_crds = Policy::new(ID, "", yaml, &Placeholders::default(), Namespace::KIND, probe).with_params(
        "admissionregistration.k8s.io/v1",
        Params { kind: ValidatingAdmissionPolicy::KIND, names: None, required: false },
    );
    Rule {
        id: ID,
        summary: "once enforcement is installed, its policies, and the roles and CRDs that they rest on, stay in place",
        explanation: "Without its policy and binding, the API server lets kubectl break a rule. Without the roles, \
                      namespaces hang when deleted, and without the CRD of its params a policy blocks writes. A policy \
                      also differs if it was installed by another release, or with other settings than yours.",
        remedy: "Run `tenure enforce install` to restore it, or `tenure enforce uninstall` to do without enforcement.",
        waivable: true,
        policies: vec![param_crds],
        findings: Some(StoreQuery { kinds: kinds.leak(), answer: evaluate }),
        guard: Some(partly_removed),
        ..Rule::default()
    }
}

pub fn crd_of(kind: &Kind) -> ObjectRef {
    ObjectRef::new("apiextensions.k8s.io", "CustomResourceDefinition", Key::global(&qualified(kind.plural, kind.group)))
}

fn probe(live: &LiveReader) -> Result<Option<Probe>> {
    let may_try = live.allows(None, &Access::to("delete", "apiextensions.k8s.io", "customresourcedefinitions"))?;
    let crd = may_try.then(|| live.find(&crd_of(OperationObject::KIND))).transpose()?.flatten();
    Ok(crd.map(|crd| Probe::refused(Write::new(crd, Action::Delete))))
}

/// Enforcement goes as a whole, with `enforce uninstall`, or stays. What no longer applies may go.
fn partly_removed(live: &LiveReader, plan: &Plan) -> Result<Vec<Objection>> {
    let lost: HashSet<_> = plan.losses.iter().filter(|it| !it.remote).map(|it| &it.object).collect();
    let is_concerned = |it: &&ObjectRef| {
        it.kind == "CustomResourceDefinition" || it.key.namespace.is_empty() && it.key.name.starts_with("tenure")
    };
    if !lost.iter().any(is_concerned) {
        return Ok(Vec::new());
    }
    let staying = installed(live, ENFORCEMENT)?.into_iter().filter(|it| !lost.contains(it)).collect_vec();
    let wanted = objects_where(live.registry(), &|kind| live.serves(kind), Setup::of(&live.after(plan)?)?)?;
    let wanted = wanted.iter().map(reference_of).filter(|_| !staying.is_empty());
    let is_installed = |it: &&Policy| staying.contains(&ValidatingAdmissionPolicy::KIND.named(Key::global(it.name())));
    let params = policies(live.registry()).filter(is_installed).filter_map(Policy::param_kind).map(crd_of);
    // A binding whose role changes is deleted and made again.
    let is_remade = |it: &ObjectRef| plan.writes().any(|write| write.action == Action::Create && write.target() == *it);
    let needed = wanted.chain(params).unique().filter(|it| lost.contains(it) && !is_remade(it));
    let message = "enforcement rests on this; `tenure enforce uninstall` removes all of it in a safe order";
    Ok(needed.map(|object| Objection { object: Some(object), message: message.into() }).collect())
}

/// Each policy and its binding, for a cluster that serves these kinds.
fn pairs(registry: &Registry, serves: impl Fn(&Kind) -> bool, setup: Setup) -> Vec<(Value, Value)> {
    let objects = objects_where(registry, &|kind| Ok(serves(kind)), setup).unwrap_or_default();
    objects.into_iter().filter(|it| POLICY_KINDS.iter().any(|kind| it["kind"] == kind.name)).tuples().collect()
}

/// `visibility apply` adds policies too, so of those only the one that is always installed counts.
fn was_installed(source: &Source) -> bool {
    let mut rbac = RBAC_KINDS.iter().flat_map(|kind| source.collection(kind).objects.values());
    rbac.any(|it| it.meta().labels.get(PART) == Some(ENFORCEMENT))
        || source.get::<ValidatingAdmissionPolicy>(&Key::global(&format!("tenure-{ID}"))).is_some()
}

/// The roles and bindings that the policies rest on, and each tenant's role.
fn check_rbac(registry: &Registry, source: &Source, result: &mut RuleResult) {
    let own =
        if was_installed(source) { objects_where(registry, &|_| Ok(true), Setup::default()) } else { Ok(Vec::new()) };
    let (own, is_fenced) = (own.unwrap_or_default(), is_fenced(registry, source));
    let tenants =
        source.all().filter_map(Membership::of).map(|it| Membership::role(&it.tenant, is_fenced)).collect_vec();
    for kind in RBAC_KINDS.into_iter().filter(|kind| source.knows_all(kind)) {
        let desired = own.iter().chain(&tenants).filter(|it| it["kind"] == kind.name).cloned().collect();
        for change in differences(source, kind, "", desired) {
            let DesiredChange::Ensure(object) = change else { continue };
            let key = reference_of(&object).key;
            let metadata = Meta { name: key.name.clone(), ..Meta::default() };
            match source.collection(kind).objects.get(&key) {
                Some(role) if !is_fenced && tenants.contains(&object) => {
                    result.report(&**role, "lets members create any namespace, as no policy holds them back")
                }
                Some(found) => result.report(&**found, EDITED),
                None if kind == ClusterRole::KIND => {
                    result.report(&ClusterRole { metadata, rules: Vec::new() }, MISSING)
                }
                None => result.report(&ClusterRoleBinding { metadata, ..Default::default() }, MISSING),
            }
        }
    }
}

/// The policy goes on working until the API server restarts.
fn lacks_its_params(source: &Source, policy: &ValidatingAdmissionPolicy) -> bool {
    let ParamKind { api_version, kind } = crate::sources::from_value(&policy.spec["paramKind"]).unwrap_or_default();
    let is_it = |known: &Kind| known.name == kind && known.group == crate::sources::group_of(&api_version);
    source.kinds().any(|(known, held)| is_it(known) && held.state == State::NotInstalled)
}

crate::shapes! {
    struct ParamKind { api_version: String, kind: String }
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
    check_rbac(registry, source, result);
    let serves = |kind: &Kind| !matches!(source.collection(kind).state, State::NotInstalled | State::Loading);
    for (rule, house) in registry.rules().filter_map(|rule| Some((rule, rule.house.as_ref()?))) {
        let installed = source.get::<ValidatingAdmissionPolicy>(&Key::global(rule.id));
        match (installed.filter(|it| is_managed(&it.metadata)), house.state(source)) {
            (Some(policy), PolicyState::Edited) => result.report(policy, "differs from the house rule in your files"),
            (Some(policy), PolicyState::Missing) if house.denies() => {
                result.report(policy, "lacks a binding of its house rule")
            }
            _ => {}
        }
    }
    let expected = if was_installed(source) { pairs(registry, serves, Setup::in_source(source)) } else { Vec::new() };
    let [denying, warning] = [false, true]
        .map(|warn_only| pairs(registry, |_| true, Setup { warn_only, approval: ApprovalMode::BreakGlass }));
    for (denying, warning) in denying.iter().zip(&warning) {
        let key = reference_of(&denying.0).key;
        match (source.get::<ValidatingAdmissionPolicy>(&key), source.get::<ValidatingAdmissionPolicyBinding>(&key)) {
            (None, None) if expected.contains(denying) => {
                let metadata = Meta { name: key.name, ..Meta::default() };
                let absent = ValidatingAdmissionPolicy { metadata, spec: Value::Null };
                result.report(&absent, MISSING);
            }
            (None, None) => {}
            (Some(policy), None) => result.report(policy, "has lost its binding, so it refuses nothing"),
            (None, Some(binding)) => result.report(binding, "has lost its policy, so it refuses nothing"),
            (Some(policy), Some(_))
                if store.engine.sources.cluster(&source.name).is_some() && lacks_its_params(source, policy) =>
            {
                result.report(policy, "reads a kind that is no longer served, and can block writes after a restart")
            }
            (Some(policy), Some(_))
                if policy.spec["paramKind"]["kind"] == ApprovalLedger::KIND.name
                    && policy.metadata.labels.get(PART) == Some(ENFORCEMENT)
                    && source.knows_all(ApprovalLedger::KIND)
                    && !Setup::in_source(source).has_approval() =>
            {
                result.report(policy, "asks for no approval: that was switched off by hand")
            }
            (Some(policy), Some(binding)) => {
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
