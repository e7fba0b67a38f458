//! A house rule's decision on one request.

use std::cell::LazyCell;

use serde_json::Value;

use super::HouseRule;
use super::defaults::Defaulted;
use super::manifest::{BindingSpec, NotFoundAction, ParamType};
use super::matching::{Applies, Home, HouseRequest, labels_of};
use crate::engine::{
    Admission, Authorizer, CelInput, Decision, LiveReader, Registry, Result, VerdictKind, reference_of,
};
use crate::sources::{Identity, Key, ObjectRef, Scope, Write};

/// Where params are looked up.
pub trait ParamSource {
    /// Those in the key's namespace, or at cluster scope, with the key's name if it has one.
    fn params(&self, of: &ParamType, key: &Key) -> Result<Vec<Value>>;

    /// Whether what it lacks does not exist. Files may simply have left it out.
    fn is_complete(&self) -> bool;
}

/// One request, with what all rules share in judging it.
pub struct HouseCase<'a> {
    pub request: HouseRequest<'a>,
    /// The names of the fields that the API server would fill in, and that cannot be told here.
    pub unfilled: &'a [String],
    pub authorizer: Option<Authorizer>,
    pub source: &'a dyn ParamSource,
    pub registry: &'a Registry,
}

impl HouseCase<'_> {
    /// The decision of each rule, under those of its bindings that are chosen.
    pub fn decide<'r>(
        &self,
        rules: impl IntoIterator<Item = &'r HouseRule>,
        is_chosen: impl Fn(&BindingSpec) -> bool,
    ) -> Vec<Decision> {
        let HouseRequest { admission, home, object, old } = &self.request;
        let shared = CelInput::new(admission, self.authorizer.clone());
        // Left undefined, it fails only the expressions that use it.
        let shared = match home {
            Home::Cluster => shared.in_namespace(None),
            Home::Namespace(namespace) => shared.in_namespace(Some(namespace)),
            Home::Unseen | Home::Unsaid => shared,
        };
        let input = LazyCell::new(|| shared.with_objects(*object, *old));
        let decide = |rule: &HouseRule| {
            let constraints = rule.spec.match_constraints.applies(&self.request);
            if constraints == Applies::No {
                return Decision::Allow;
            }
            if rule.bindings.is_empty() {
                return Decision::Unknown("the policy has no binding, so nothing says where it applies".into());
            }
            let bindings = rule.bindings.iter().map(|(_, binding)| binding).filter(|it| is_chosen(it));
            Decision::worst(bindings.map(|binding| {
                // Only the policy's own rules say which version it is given.
                let bound =
                    Some(binding.match_resources.applies(&self.request)).filter(|it| *it != Applies::OnceConverted);
                match constraints.clone().min(bound.unwrap_or(Applies::Yes)) {
                    Applies::No => Decision::Allow,
                    _ if constraints == Applies::OnceConverted => {
                        Decision::Unknown(format!("the policy is for another version than {}", admission.version))
                    }
                    Applies::Perhaps(doubt) => self.evaluate(rule, binding, &input).unless(Some(doubt)),
                    _ => self.evaluate(rule, binding, &input),
                }
            }))
        };
        rules.into_iter().map(decide).collect()
    }

    fn evaluate(&self, rule: &HouseRule, binding: &BindingSpec, input: &CelInput) -> Decision {
        if let Some(field) = self.unfilled.iter().find(|field| rule.names.contains(*field)) {
            return Decision::Unknown(format!("the policy reads {field}, which the API server would fill in"));
        }
        let decision = match self.params(rule, binding) {
            Ok(params) => Decision::worst(params.iter().map(|param| input.evaluate(&rule.programs, param.as_ref()))),
            Err(cause) => return Decision::Unknown(cause),
        };
        // A message or an error may quote any field of the object or its param.
        let Admission { group, kind, .. } = &self.request.admission;
        let is_secret = self.registry.has_secret_fields(group, kind)
            || rule.spec.param_kind.iter().any(|of| self.registry.has_secret_fields(of.group(), &of.kind));
        match decision {
            Decision::Deny(index, _) if is_secret => Decision::Deny(index, rule.programs.fixed_message(index).into()),
            Decision::Unknown(cause) if is_secret && cause != Decision::UP_TO_THE_CALLER => {
                Decision::Unknown("an expression fails on it".into())
            }
            other => other,
        }
    }

    /// The policy is evaluated once for each. The files that hold the rule supply those that the source lacks.
    fn params(&self, rule: &HouseRule, binding: &BindingSpec) -> Result<Vec<Option<Value>>, String> {
        let (Some(of), Some(wanted)) = (&rule.spec.param_kind, &binding.param_ref) else { return Ok(vec![None]) };
        let namespace =
            if wanted.namespace.is_empty() { &*self.request.admission.key.namespace } else { &wanted.namespace };
        let key = Key::new(namespace, &wanted.name);
        let is_selected = |it: &Value| wanted.selector.iter().all(|selector| selector.0.matches(&labels_of(it)));
        let mut found = self.source.params(of, &key).map_err(|error| error.to_string())?;
        found.retain(is_selected);
        if found.is_empty() {
            let is_meant = |it: &&Value| is_within(&reference_of(it).key, &key) && is_selected(it);
            found.extend(rule.params.iter().filter(is_meant).cloned());
        }
        if found.is_empty()
            && !(wanted.parameter_not_found_action == NotFoundAction::Allow && self.source.is_complete())
        {
            return Err(format!("its param cannot be found: {} {}", of.kind, wanted.name).trim_end().into());
        }
        Ok(found.into_iter().map(Some).collect())
    }
}

/// Whether a param's key is one that [`ParamSource::params`] is asked for.
pub fn is_within(param: &Key, wanted: &Key) -> bool {
    (param.namespace.is_empty() || param.namespace == wanted.namespace)
        && (wanted.name.is_empty() || param.name == wanted.name)
}

impl ParamSource for LiveReader {
    fn params(&self, of: &ParamType, key: &Key) -> Result<Vec<Value>> {
        let found = match key.name.is_empty() {
            true => self.list_raw(of.group(), &of.kind, &Scope::within(&key.namespace))?,
            false => Vec::from_iter(self.find(&ObjectRef::new(of.group(), &of.kind, key.clone()))?),
        };
        Ok(found.into_iter().map(|it| it.json).collect())
    }

    fn is_complete(&self) -> bool {
        true
    }
}

/// What a house rule holds against one write of a plan. As in the server, only a binding that denies refuses it.
pub fn verdicts_on(live: &LiveReader, rule: &HouseRule, write: &Write, user: &Identity) -> Vec<(VerdictKind, String)> {
    let (admission, target) = (Admission::of(write, user), write.target());
    let after = write.after().map(Defaulted::of);
    let (object, unfilled) = after.as_ref().map_or((None, &[][..]), |it| (Some(&it.object), &it.unfilled));
    let mut request = HouseRequest { admission, home: Home::Cluster, object, old: write.before() };
    if write.object.resource.namespaced {
        request.home = Home::Unseen;
    }
    if rule.bindings.is_empty() || rule.spec.match_constraints.applies(&request) == Applies::No {
        return Vec::new();
    }
    if let Ok(Some(namespace)) = live.find(&ObjectRef::new("", "Namespace", Key::global(&target.key.namespace))) {
        request.home = Home::Namespace(namespace.json);
    }
    let authorizer = Some(live.authorizer(None));
    let case = HouseCase { request, unfilled, authorizer, source: live, registry: live.registry() };
    let verdict = |denies: bool| {
        let kind = |kind| if denies { kind } else { VerdictKind::Warned };
        match case.decide([rule], |binding| binding.denies() == denies).pop()? {
            Decision::Allow => None,
            Decision::Deny(_, message) => Some((kind(VerdictKind::Refused), format!("{target}: {message}"))),
            Decision::Unknown(cause) => {
                Some((kind(VerdictKind::Unknown), format!("{target} cannot be judged: {cause}")))
            }
        }
    };
    [true, false].into_iter().filter_map(verdict).collect()
}
