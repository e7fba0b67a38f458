//! Whether a cluster holds a policy as this release and these settings would write it.

use serde_json::Value;

use super::Policy;
use crate::engine::{LiveReader, Result, Rule};
use crate::sources::{Key, Kind, Meta, Projection, Scope, Source};
use crate::{kind, shapes};

pub const ADMISSION: &str = "admissionregistration.k8s.io";
pub const POLICY_KINDS: &[&Kind] = &[ValidatingAdmissionPolicy::KIND, ValidatingAdmissionPolicyBinding::KIND];
/// The part of the product that policies and their RBAC belong to.
pub const ENFORCEMENT: &str = "enforcement";
/// Set on a policy whose text the controller keeps current.
pub const FILLED_IN: &str = "tenure.dev/filled-in-by-controller";
/// Set on a binding whose policy the server was seen not to apply.
pub const INEFFECTIVE: &str = "tenure.dev/ineffective";

shapes! {
    struct ValidatingAdmissionPolicy { metadata: Meta, spec: Value }
    struct ValidatingAdmissionPolicyBinding { metadata: Meta, spec: Value }
}
kind!(ValidatingAdmissionPolicy, ADMISSION, "validatingadmissionpolicies", global);
kind!(ValidatingAdmissionPolicyBinding, ADMISSION, "validatingadmissionpolicybindings", global);

/// Worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PolicyState {
    Ineffective,
    Edited,
    Missing,
    Warning,
    Denying,
}

impl Policy {
    /// The policy and the binding that switches it on.
    pub fn objects(&self, warn_only: bool) -> [Value; 2] {
        let (mut policy, mut binding) = (self.object.clone(), self.object.clone());
        binding["kind"] = ValidatingAdmissionPolicyBinding::KIND.name.into();
        binding["spec"] = serde_json::json!({"policyName": self.name(), "validationActions": ["Deny"]});
        if self.params.is_some() {
            // With `Deny`, a cluster that has no such object yet would refuse every matched write.
            binding["spec"]["paramRef"] = serde_json::json!({"selector": {}, "parameterNotFoundAction": "Allow"});
        }
        if warn_only {
            binding["spec"]["validationActions"] = ["Warn", "Audit"].into();
            // A policy that cannot be evaluated blocks writes even under a Warn binding.
            policy["spec"]["failurePolicy"] = "Ignore".into();
        }
        [policy, binding]
    }

    /// Whether it denies all the requests that it should look at, however its checks are worded.
    pub fn is_switched_on(&self, source: &Source) -> bool {
        let (key, [wanted, binding]) = (Key::global(self.name()), self.objects(false));
        let has_its_reach = |stored: &ValidatingAdmissionPolicy| {
            let fields = ["matchConstraints", "matchConditions", "failurePolicy", "paramKind"];
            fields.iter().all(|field| stored.spec[field] == wanted["spec"][field])
        };
        source.get(&key).is_some_and(has_its_reach)
            && source.get::<ValidatingAdmissionPolicyBinding>(&key).is_some_and(|it| it.spec == binding["spec"])
    }

    pub fn state(&self, source: &Source) -> PolicyState {
        let key = Key::global(self.name());
        let stored =
            source.get::<ValidatingAdmissionPolicy>(&key).zip(source.get::<ValidatingAdmissionPolicyBinding>(&key));
        let Some((policy, binding)) = stored else { return PolicyState::Missing };
        let is =
            |warn_only| self.objects(warn_only).iter().map(|object| &object["spec"]).eq([&policy.spec, &binding.spec]);
        match () {
            () if is(true) => PolicyState::Warning,
            () if !is(false) => PolicyState::Edited,
            () if binding.metadata.annotations.get(INEFFECTIVE).is_some() => PolicyState::Ineffective,
            () => PolicyState::Denying,
        }
    }
}

impl LiveReader {
    pub fn stored_policies(&self) -> Result<Source> {
        Ok(self.store_view(POLICY_KINDS, &Scope::default())?.sources.remove(0))
    }

    pub fn enforces(&self, rule: &Rule) -> Result<bool> {
        let stored = self.stored_policies()?;
        Ok(rule.policies.iter().all(|policy| policy.state(&stored) == PolicyState::Denying))
    }
}
