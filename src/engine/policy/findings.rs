//! Findings from policies: the verdict on creating each object as it stands.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use rayon::prelude::*;
use serde_json::{Value, json};

use super::field_usage::FieldUsage;
use super::{Admission, CelInput, Decision, Policy};
use crate::engine::{Error, Rule, RuleResult, StoreView};
use crate::sources::{Key, Kind, Object, Source};

type Held = Option<Arc<dyn Object>>;

/// A verdict and the params that it rests on.
#[derive(Default)]
struct CachedDecision {
    params: Vec<(&'static Kind, Key, Held)>,
    objections: Vec<(&'static Kind, Decision)>,
}

impl CachedDecision {
    fn still_holds(&self, source: &Source) -> bool {
        self.params.iter().all(|(kind, key, held)| match (held, source.collection(kind).objects.get(key)) {
            (Some(held), Some(now)) => Arc::ptr_eq(held, now),
            (held, now) => held.is_none() && now.is_none(),
        })
    }
}

/// While the very same object and params are in the store, their verdict is not reached again.
struct CachedDecisions(Vec<(Arc<dyn Object>, Arc<CachedDecision>)>);

/// Judges each distinct case once: a fleet's objects mostly differ in what no policy reads.
struct PolicyEvaluator<'a> {
    kind: &'static Kind,
    source: &'a Source,
    policies: Vec<&'a Policy>,
    request: CelInput<'static>,
    reach: FieldUsage,
    known_cases: Mutex<HashMap<String, Arc<CachedDecision>>>,
}

impl<'a> PolicyEvaluator<'a> {
    fn new(rule: &'a Rule, kind: &'static Kind, source: &'a Source) -> Self {
        let request = Admission::creating(kind, Key::default());
        let policies: Vec<_> = rule.policies.iter().filter(|policy| policy.covers(&request)).collect();
        let reach = FieldUsage::of(
            policies.iter().map(|it| it.programs()).flat_map(|(programs, names)| programs.all().chain(names)),
        );
        Self { kind, source, policies, request: CelInput::new(&request, None), reach, known_cases: Mutex::default() }
    }

    fn outcome(&self, object: &dyn Object) -> Arc<CachedDecision> {
        let mut facts = json!(object);
        self.reach.cut(&mut facts);
        let case = facts.to_string();
        if let Some(known) = self.known_cases.lock().get(&case) {
            return known.clone();
        }
        let outcome = Arc::new(self.decide(&facts, &object.meta().namespace));
        // In another namespace, the same name is another param.
        if outcome.params.iter().all(|(kind, ..)| !kind.namespaced) {
            self.known_cases.lock().insert(case, outcome.clone());
        }
        outcome
    }

    fn decide(&self, facts: &Value, namespace: &str) -> CachedDecision {
        let (input, mut outcome) = (self.request.with_objects(Some(facts), None), CachedDecision::default());
        for policy in &self.policies {
            let needs = policy.param_kind().unwrap_or(self.kind);
            let decision = policy.decide(&input, namespace, |key| {
                let Some(key) = key else {
                    return Err(Error::Incomplete("findings need a policy's params to be named".into()));
                };
                let param = self.source.collection(needs).objects.get(key);
                outcome.params.push((needs, key.clone(), param.cloned()));
                Ok(Vec::from_iter(param))
            });
            if decision != Decision::Allow {
                outcome.objections.push((needs, decision));
            }
        }
        outcome
    }
}

pub fn evaluate_policies(store: &StoreView, rule: &Rule, source: &Source, result: &mut RuleResult) {
    let Some(kind) = rule.subject else { return };
    let revisions = source.revisions(&rule.reads(store.registry()));
    let outcomes = source.derive(rule.id, revisions, |before: Option<&CachedDecisions>| {
        let address = |object: &Arc<dyn Object>| Arc::as_ptr(object).addr();
        let before = before.iter().flat_map(|before| &before.0);
        let known: HashMap<_, _> = before.map(|(object, outcome)| (address(object), outcome)).collect();
        let judge = PolicyEvaluator::new(rule, kind, source);
        let objects: Vec<_> = source.collection(kind).objects.values().cloned().collect();
        let outcomes = objects.into_par_iter().map(|object| {
            let kept = known.get(&address(&object)).copied().filter(|outcome| outcome.still_holds(source));
            let outcome = kept.cloned().unwrap_or_else(|| judge.outcome(&*object));
            (object, outcome)
        });
        CachedDecisions(outcomes.collect())
    });
    for (object, outcome) in &outcomes.0 {
        for (needs, decision) in &outcome.objections {
            match decision {
                Decision::Deny(_, message) => result.report(&**object, message),
                Decision::Unknown(reason) => result.unevaluated(&**object, needs, reason),
                Decision::Allow => {}
            }
        }
    }
}
