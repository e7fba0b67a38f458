//! House rules: the team's own ValidatingAdmissionPolicies, on any kind, with their bindings.

mod decide;
mod defaults;
mod findings;
mod load;
mod manifest;
mod matching;

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::{Value, json};

pub(super) use decide::verdicts_on;
pub(super) use findings::evaluate_house_rule;

use super::policy::{Programs, add_waiver};
use super::{
    Area, LiveReader, MANAGED_BY, PART, PolicyState, Result, Rule, Severity, ValidatingAdmissionPolicy,
    ValidatingAdmissionPolicyBinding, reference_of,
};
use crate::sources::{Key, Kind, Projection, Source};
use manifest::{BindingSpec, HousePolicySpec, NotFoundAction};

/// The area's name, and the part of the product that the installed copies belong to.
pub const HOUSE: &str = "house";

#[derive(Clone, Default)]
pub struct HouseRules {
    rules: Vec<Arc<HouseRule>>,
    /// The documents that they were read from.
    pub documents: Vec<Value>,
}

impl std::fmt::Debug for HouseRules {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_list().entries(self.rules.iter().map(|rule| rule.id)).finish()
    }
}

pub struct HouseRule {
    id: &'static str,
    annotations: manifest::Annotations,
    /// The policy and its bindings as they were written, with the server's defaults spelled out.
    policy: Value,
    bindings: Vec<(Value, BindingSpec)>,
    spec: HousePolicySpec,
    programs: Programs,
    /// The names that its expressions use.
    names: HashSet<String>,
    /// The objects of its param kind that were beside it in the files.
    params: Vec<Value>,
    /// The file that it came from.
    origin: String,
}

impl HouseRule {
    pub fn spec(&self) -> &Value {
        &self.policy["spec"]
    }

    /// The policy and its bindings, as `enforce install` writes them.
    pub fn objects(&self, warn_only: bool) -> Vec<Value> {
        let (mut policy, mut bindings) =
            (self.policy.clone(), Vec::from_iter(self.bindings.iter().map(|it| it.0.clone())));
        if self.annotations.is_waivable {
            add_waiver(&mut policy["spec"], self.id);
        }
        if warn_only {
            policy["spec"]["failurePolicy"] = "Ignore".into();
            bindings.iter_mut().for_each(|binding| binding["spec"]["validationActions"] = ["Warn", "Audit"].into());
        }
        let labels = json!({"metadata": {"labels": {MANAGED_BY: "tenure", PART: HOUSE}}});
        let mut objects = [vec![policy], bindings].concat();
        objects.iter_mut().for_each(|object| json_patch::merge(object, &labels));
        objects
    }

    pub fn state(&self, source: &Source) -> PolicyState {
        let stored = |object: &Value| {
            let key = reference_of(object).key;
            match object["kind"] == ValidatingAdmissionPolicy::KIND.name {
                true => source.get::<ValidatingAdmissionPolicy>(&key).map(|it| &it.spec),
                false => source.get::<ValidatingAdmissionPolicyBinding>(&key).map(|it| &it.spec),
            }
        };
        let is = |warn_only| self.objects(warn_only).iter().all(|object| stored(object) == Some(&object["spec"]));
        match () {
            () if self.bindings.is_empty() || self.objects(false).iter().any(|it| stored(it).is_none()) => {
                PolicyState::Missing
            }
            () if is(false) && self.denies() => PolicyState::Denying,
            () if is(false) || is(true) => PolicyState::Warning,
            () => PolicyState::Edited,
        }
    }

    /// Why the server, given this rule as it stands, would refuse every write that it matches.
    pub fn obstacles_to_enforcing(&self, live: &LiveReader) -> Result<Vec<String>> {
        let Some(of) = &self.spec.param_kind else { return Ok(Vec::new()) };
        let Some(resource) = live.resource(of.group(), &of.kind)? else {
            return Ok(vec![format!(
                "{} reads {}, which the cluster does not serve; install its CRD first",
                self.id, of.kind
            )]);
        };
        let mut obstacles = Vec::new();
        for wanted in self.bindings.iter().flat_map(|(_, binding)| &binding.param_ref) {
            let is_one_object = !wanted.name.is_empty() && resource.namespaced != wanted.namespace.is_empty();
            let param = resource.named(Key::new(&wanted.namespace, &wanted.name));
            if is_one_object
                && wanted.parameter_not_found_action == NotFoundAction::Deny
                && live.find(&param)?.is_none()
            {
                obstacles.push(format!("{} needs {param}, which is not in the cluster; apply that first", self.id));
            }
        }
        Ok(obstacles)
    }

    pub fn denies(&self) -> bool {
        self.bindings.iter().any(|(_, binding)| binding.denies())
    }
}

impl HouseRules {
    /// Beside the controller's settings.
    pub const FILE: &str = "rules.yaml";

    pub fn area(&self) -> Option<Area> {
        let patterns = self.rules.iter().flat_map(|rule| rule.patterns());
        let kind = Kind::matching("house rules", itertools::Itertools::unique(patterns).collect());
        let rule = |house: &Arc<HouseRule>| {
            let only_warns = !house.bindings.is_empty() && !house.denies();
            let text = |given: &Option<String>, otherwise: String| &*given.clone().unwrap_or(otherwise).leak();
            Rule {
                id: house.id,
                severity: house.annotations.severity.unwrap_or(if only_warns {
                    Severity::Warning
                } else {
                    Severity::Error
                }),
                summary: text(&house.annotations.summary, "objects pass this policy's validations".into()),
                explanation: format!("It is one of your team's own rules, from {}.", house.origin).leak(),
                remedy: text(&house.annotations.remedy, format!("Change the object so that it passes {}.", house.id)),
                waivable: house.annotations.is_waivable,
                house: Some(house.clone()),
                subject: Some(kind),
                ..Rule::default()
            }
        };
        let rules = self.rules.iter().map(rule).collect();
        (!self.rules.is_empty()).then(|| Area { kinds: vec![kind].leak(), rules, ..Area::named(HOUSE) })
    }
}
