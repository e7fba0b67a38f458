//! Findings from policies: the verdict on creating each object as it stands.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use rayon::prelude::*;
use serde_json::{Value, json};

use super::reach::Reach;
use super::{Admission, Decision, Input, Policy};
use crate::engine::{Rule, Survey, World};
use crate::sources::{Identity, Key, Kind, Object, Source};

type Held = Option<Arc<dyn Object>>;

/// A verdict and the params that it rests on.
#[derive(Default)]
struct Verdict {
    params: Vec<(&'static Kind, Key, Held)>,
    objections: Vec<(&'static Kind, Decision)>,
}

impl Verdict {
    fn still_holds(&self, source: &Source) -> bool {
        self.params.iter().all(|(kind, key, held)| match (held, source.collection(kind).objects.get(key)) {
            (Some(held), Some(now)) => Arc::ptr_eq(held, now),
            (held, now) => held.is_none() && now.is_none(),
        })
    }
}

/// While the very same object and params are in the store, their verdict is not reached again.
struct Verdicts(Vec<(Arc<dyn Object>, Arc<Verdict>)>);

/// Judges each distinct case once: a fleet's objects mostly differ in what no policy reads.
struct Judge<'a> {
    kind: &'static Kind,
    source: &'a Source,
    policies: Vec<&'a Policy>,
    request: Input<'static>,
    reach: Reach,
    precedents: Mutex<HashMap<String, Arc<Verdict>>>,
}

impl<'a> Judge<'a> {
    fn new(rule: &'a Rule, kind: &'static Kind, source: &'a Source) -> Self {
        let nobody = Identity::default();
        let (group, resource, key) = (kind.group, kind.plural, Key::default());
        let request = Admission { operation: "CREATE", group, resource, subresource: "", key, user: &nobody };
        let policies: Vec<_> = rule.policies.iter().filter(|policy| policy.covers(&request)).collect();
        let reach = Reach::of(policies.iter().flat_map(|policy| policy.programs().all()));
        Self { kind, source, policies, request: Input::new(&request, None), reach, precedents: Mutex::default() }
    }

    fn verdict(&self, object: &dyn Object) -> Arc<Verdict> {
        let mut facts = json!(object);
        self.reach.cut(&mut facts);
        let case = facts.to_string();
        if let Some(precedent) = self.precedents.lock().get(&case) {
            return precedent.clone();
        }
        let verdict = Arc::new(self.decide(&facts, &object.meta().namespace));
        // In another namespace, the same name is another param.
        if verdict.params.iter().all(|(kind, ..)| !kind.namespaced) {
            self.precedents.lock().insert(case, verdict.clone());
        }
        verdict
    }

    fn decide(&self, facts: &Value, namespace: &str) -> Verdict {
        let (input, mut verdict) = (self.request.with_objects(Some(facts), None), Verdict::default());
        for policy in &self.policies {
            let needs = policy.param_kind().unwrap_or(self.kind);
            let decision = policy.decide(&input, namespace, |key| {
                let Some(key) = key else { return Err("a survey needs its params named".into()) };
                let param = self.source.collection(needs).objects.get(key);
                verdict.params.push((needs, key.clone(), param.cloned()));
                Ok(Vec::from_iter(param))
            });
            if decision != Decision::Allow {
                verdict.objections.push((needs, decision));
            }
        }
        verdict
    }
}

pub fn survey_by_policies(world: &World, rule: &Rule, source: &Source, survey: &mut Survey) {
    let Some(kind) = rule.subject else { return };
    let revisions = source.revisions(&rule.reads(world.registry()));
    let verdicts = source.derive(rule.id, revisions, |before: Option<&Verdicts>| {
        let address = |object: &Arc<dyn Object>| Arc::as_ptr(object).addr();
        let before = before.iter().flat_map(|before| &before.0);
        let known: HashMap<_, _> = before.map(|(object, verdict)| (address(object), verdict)).collect();
        let judge = Judge::new(rule, kind, source);
        let objects: Vec<_> = source.collection(kind).objects.values().cloned().collect();
        let verdicts = objects.into_par_iter().map(|object| {
            let kept = known.get(&address(&object)).copied().filter(|verdict| verdict.still_holds(source));
            let verdict = kept.cloned().unwrap_or_else(|| judge.verdict(&*object));
            (object, verdict)
        });
        Verdicts(verdicts.collect())
    });
    for (object, verdict) in &verdicts.0 {
        for (needs, decision) in &verdict.objections {
            match decision {
                Decision::Deny(_, message) => survey.report(&**object, message),
                Decision::Unknown(reason) => survey.doubt(&**object, needs, reason),
                Decision::Allow => {}
            }
        }
    }
}
