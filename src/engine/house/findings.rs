//! Findings from house rules: the verdict on creating each object as it stands.

use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;

use itertools::Itertools;
use rayon::prelude::*;
use serde_json::Value;

use super::HouseRule;
use super::decide::{HouseCase, ParamSource, is_within};
use super::defaults::Defaulted;
use super::manifest::ParamType;
use super::matching::{Home, HouseRequest};
use crate::engine::{Admission, Decision, Error, Result, Rule, RuleResult, StoreView};
use crate::sources::{Key, Kind, Object, Source, WholeObject};

/// The rules that do not allow an object, by their ids.
type Objections = Arc<[(&'static str, Decision)]>;

/// All rules are evaluated together, so that an object is decoded once.
struct Survey {
    /// Of the namespaces and params. While they and an object stay the same, so does its verdict.
    context: Vec<u64>,
    objects: Vec<(Arc<dyn Object>, Objections)>,
}

struct StoredObjects<'a> {
    source: &'a Source,
    kinds: Vec<&'static Kind>,
    is_live: bool,
}

fn json_of(object: &dyn Object) -> Value {
    (object as &dyn Any).downcast_ref().map(WholeObject::json).unwrap_or_default()
}

impl StoredObjects<'_> {
    fn kinds_named<'a>(&'a self, group: &'a str, name: &'a str) -> impl Iterator<Item = &'static Kind> {
        self.kinds.iter().copied().filter(move |kind| kind.group == group && kind.name == name)
    }

    fn home_of(&self, object: &dyn Object) -> Home {
        let meta = object.meta();
        let key = Key::global(&meta.namespace);
        match self.kinds_named("", "Namespace").find_map(|kind| self.source.collection(kind).objects.get(&key)) {
            Some(namespace) => Home::Namespace(Defaulted::of(json_of(&**namespace)).object),
            None if !meta.namespace.is_empty() => Home::Unseen,
            None if meta.uid.is_empty() && object.kind().name != "Namespace" => Home::Unsaid,
            None => Home::Cluster,
        }
    }
}

impl ParamSource for StoredObjects<'_> {
    fn params(&self, of: &ParamType, key: &Key) -> Result<Vec<Value>> {
        let mut found = Vec::new();
        for held in self.kinds_named(of.group(), &of.kind).map(|kind| self.source.collection(kind)) {
            if let Some(reason) = held.state.gap_reason() {
                return Err(Error::Incomplete(format!("its {} cannot be read: {reason}", of.kind)));
            }
            for namespace in ["", &key.namespace].into_iter().dedup() {
                let from_here = held.objects.range(Key::new(namespace, &key.name)..);
                let meant = from_here.take_while(|(at, _)| at.namespace == namespace && is_within(at, key));
                found.extend(meant.map(|(_, param)| json_of(&**param)));
            }
        }
        Ok(found)
    }

    fn is_complete(&self) -> bool {
        self.is_live
    }
}

fn survey(store: &StoreView, source: &Source, before: Option<&Survey>) -> Survey {
    let registry = store.registry();
    let rules: Vec<&HouseRule> = registry.rules().filter_map(|rule| rule.house.as_deref()).collect();
    let kinds = source.kinds().map(|(kind, _)| kind).filter(|kind| kind.whole_in.is_some());
    let kinds = kinds.sorted_by_key(|kind| (kind.group, kind.name)).collect();
    let stored = StoredObjects { source, kinds, is_live: store.engine.sources.cluster(&source.name).is_some() };

    let params = rules.iter().flat_map(|rule| &rule.spec.param_kind).map(|of| (of.group(), &*of.kind));
    let context = params.chain([("", "Namespace")]).flat_map(|(group, name)| stored.kinds_named(group, name));
    let context = source.revisions(&context.collect_vec());
    let address = |object: &Arc<dyn Object>| Arc::as_ptr(object).addr();
    let before = before.iter().filter(|it| it.context == context).flat_map(|it| &it.objects);
    let known: HashMap<_, _> = before.map(|(object, objections)| (address(object), objections)).collect();

    let judge = |object: &dyn Object| -> Objections {
        let Defaulted { object: json, unfilled } = Defaulted::of(json_of(object));
        let admission = Admission::creating(object.kind(), object.meta().key());
        let request = HouseRequest { admission, home: stored.home_of(object), object: Some(&json), old: None };
        let case = HouseCase { request, unfilled: &unfilled, authorizer: None, source: &stored, registry };
        let decisions = rules.iter().map(|rule| rule.id).zip(case.decide(rules.iter().copied(), |_| true));
        decisions.filter(|(_, decision)| *decision != Decision::Allow).collect()
    };
    let objects = stored.kinds.iter().flat_map(|kind| source.collection(kind).objects.values()).cloned().collect_vec();
    let judged = objects.into_par_iter().map(|object| {
        let objections = known.get(&address(&object)).map_or_else(|| judge(&*object), |kept| Objections::clone(kept));
        (object, objections)
    });
    Survey { objects: judged.collect(), context }
}

pub fn evaluate_house_rule(store: &StoreView, rule: &Rule, source: &Source, result: &mut RuleResult) {
    let revisions = source.revisions(&rule.reads(store.registry()));
    let survey = source.derive(super::HOUSE, revisions, |before| survey(store, source, before));
    for (object, objections) in &survey.objects {
        match objections.iter().find(|(id, _)| *id == rule.id) {
            Some((_, Decision::Deny(_, message))) => result.report(&**object, message),
            Some((id, Decision::Unknown(cause))) => {
                result.unevaluated(&**object, object.kind(), format!("{id}: {cause}"))
            }
            _ => {}
        }
    }
}
