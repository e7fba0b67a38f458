//! Findings from policies: the verdict on creating each object as it stands.

use std::collections::HashMap;
use std::sync::Arc;

use rayon::prelude::*;

use super::{Admission, Decision, Input};
use crate::engine::{Rule, Survey};
use crate::sources::{Identity, Key, Kind, Object, Source};

type Held = Option<Arc<dyn Object>>;

/// A verdict and all that it rests on. While those very objects are in the store, it is not reached again.
struct Judgement {
    object: Arc<dyn Object>,
    params: Vec<(&'static Kind, Key, Held)>,
    objections: Vec<(&'static Kind, Decision)>,
}

impl Judgement {
    fn still_holds(&self, object: &Arc<dyn Object>, source: &Source) -> bool {
        Arc::ptr_eq(&self.object, object)
            && self.params.iter().all(|(kind, key, held)| match (held, source.collection(kind).objects.get(key)) {
                (Some(held), Some(now)) => Arc::ptr_eq(held, now),
                (held, now) => held.is_none() && now.is_none(),
            })
    }
}

struct Judgements(HashMap<Key, Arc<Judgement>>);

pub fn survey_by_policies(rule: &Rule, source: &Source, survey: &mut Survey) {
    let Some(kind) = rule.subject else { return };
    let nobody = Identity::default();
    let (group, resource, key) = (kind.group, kind.plural, Key::default());
    let request = Admission { operation: "CREATE", group, resource, subresource: "", key, user: &nobody };
    let policies: Vec<_> = rule.policies.iter().filter(|policy| policy.covers(&request)).collect();
    let shared = Input::new(&request, None);

    let judge = |object: &Arc<dyn Object>| {
        let input = shared.with_objects(Some(&**object), None);
        let mut judgement = Judgement { object: object.clone(), params: Vec::new(), objections: Vec::new() };
        for policy in &policies {
            let needs = policy.param_kind().unwrap_or(kind);
            let decision = policy.decide(&input, &object.meta().namespace, |key| {
                let Some(key) = key else { return Err("a survey needs its params named".into()) };
                let param = source.collection(needs).objects.get(key);
                judgement.params.push((needs, key.clone(), param.cloned()));
                Ok(Vec::from_iter(param))
            });
            if decision != Decision::Allow {
                judgement.objections.push((needs, decision));
            }
        }
        Arc::new(judgement)
    };

    let objects: Vec<_> = source.collection(kind).objects.iter().collect();
    let judgements = source.derive(rule.id, source.revisions(&rule.reads()), |before: Option<&Judgements>| {
        let judgements = objects.par_iter().map(|(key, object)| {
            let kept = before.and_then(|before| before.0.get(key)).filter(|it| it.still_holds(object, source));
            ((*key).clone(), kept.cloned().unwrap_or_else(|| judge(object)))
        });
        Judgements(judgements.collect())
    });
    for (key, object) in objects {
        for (needs, decision) in &judgements.0[key].objections {
            match decision {
                Decision::Deny(_, message) => survey.report(&**object, message),
                Decision::Unknown(reason) => survey.doubt(&**object, needs, reason),
                Decision::Allow => {}
            }
        }
    }
}
