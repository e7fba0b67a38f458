//! ValidatingAdmissionPolicies. The text that the API server is given is the text evaluated here.

mod evaluate;
mod field_usage;
mod findings;
mod language;
mod placeholders;
mod probe;
mod programs;
mod state;
mod waiver;

use std::sync::{Arc, OnceLock};

use serde_json::{Value, json};

pub use evaluate::{Admission, CelInput};
pub(super) use findings::evaluate_policies;
pub use language::Authorizer;
pub use placeholders::Placeholders;
pub use probe::{ProbeResult, prove, prove_waiver};
pub use programs::Decision;
pub(super) use programs::{Expressions, Programs};
pub use state::{
    ADMISSION, ENFORCEMENT, FILLED_IN, INEFFECTIVE, POLICY_KINDS, PolicyState, ValidatingAdmissionPolicy,
    ValidatingAdmissionPolicyBinding,
};
pub(super) use waiver::add_waiver;
pub use waiver::{REASON_EXTRA, right_to_waive_directly, unwaived, waiver_group, waiving, with_waiver};

use super::{LiveReader, MANAGED_BY, OWN_GROUP, Result};
use crate::shapes;
use crate::sources::{Identity, Kind, Write, from_value};
use crate::text::Str;

shapes! {
    struct PolicySpec {
        match_constraints: Constraints,
        #[serde(flatten)]
        expressions: Expressions,
    }
    struct Constraints { resource_rules: Vec<ResourceRule> }
    struct ResourceRule { api_groups: Vec<Str>, operations: Vec<Str>, resources: Vec<Str>, resource_names: Vec<Str> }
}

/// The live objects that a policy is judged against.
#[derive(Clone)]
pub struct Params {
    pub kind: &'static Kind,
    /// CEL for the names of the params that can matter. The server tries every param; the engine only these, or all.
    pub names: Option<String>,
    /// Whether an object cannot be judged when a named param does not exist. The server lets it pass.
    pub required: bool,
}

/// A request that the policy must refuse, to prove that the server applies it.
pub struct Probe {
    pub write: Write,
    pub acting_as: Option<Identity>,
    /// If not, the policy lets it pass, and it only shows whether the policy has loaded.
    pub conclusive: bool,
}

impl Probe {
    pub fn refused(write: Write) -> Self {
        Self { write, acting_as: None, conclusive: true }
    }
}

/// Finds a probe among what the cluster holds, if there is anything to try the policy on.
pub type Prober = fn(&LiveReader) -> Result<Option<Probe>>;

#[derive(Clone)]
pub struct Policy {
    pub rule: &'static str,
    /// The ValidatingAdmissionPolicy, with the server's defaults spelled out so that an edit shows as a difference.
    object: Value,
    /// The policy is installed only where this kind is served.
    pub needs: &'static Kind,
    pub params: Option<Params>,
    pub probe: Prober,
    /// A request that whoever installs the policy must still be able to make.
    pub lockout: Option<fn(&LiveReader) -> Result<Write>>,
    /// Its kind comes from an aggregated API server, which may not run admission policies.
    pub aggregated: bool,
    /// It looks only at requests that break glass for this rule.
    pub on_waiver_of: Option<&'static str>,
    spec: PolicySpec,
    programs: Arc<OnceLock<(Programs, Option<cel::Program>)>>,
}

impl Policy {
    /// `yaml` is the policy's `spec`. Every message is prefixed with the rule's id, and denies as Forbidden:
    /// the default, Invalid, makes a GitOps controller that forces its updates delete and recreate the object.
    pub fn new(
        rule: &'static str,
        suffix: &str,
        yaml: &str,
        placeholders: &Placeholders,
        needs: &'static Kind,
        probe: Prober,
    ) -> Self {
        let mut spec: Value = serde_saphyr::from_str(yaml).expect("a built-in policy is valid YAML");
        placeholders.fill_all(&mut spec);
        let defaults = json!({"matchPolicy": "Equivalent", "namespaceSelector": {}, "objectSelector": {}});
        json_patch::merge(&mut spec, &json!({"failurePolicy": "Fail", "matchConstraints": defaults}));
        for resource_rule in spec["matchConstraints"]["resourceRules"].as_array_mut().into_iter().flatten() {
            json_patch::merge(resource_rule, &json!({"apiVersions": ["*"], "scope": "*"}));
        }
        for validation in spec["validations"].as_array_mut().into_iter().flatten() {
            validation["reason"] = "Forbidden".into();
            validation["message"] = format!("{rule}: {}", validation["message"].as_str().unwrap_or_default()).into();
            if let Some(expression) = validation["messageExpression"].as_str() {
                validation["messageExpression"] = format!("'{rule}: ' + {expression}").into();
            }
        }
        let labels = json!({MANAGED_BY: "tenure", "tenure.dev/rule": rule});
        let object = json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "ValidatingAdmissionPolicy",
            "metadata": {"name": format!("tenure-{rule}{suffix}"), "labels": labels},
            "spec": spec,
        });
        Self {
            rule,
            object,
            needs,
            params: None,
            probe,
            lockout: None,
            aggregated: false,
            on_waiver_of: None,
            spec: PolicySpec::default(),
            programs: Arc::default(),
        }
        .edited(|_| {})
    }

    /// Changes the policy's `spec`.
    pub fn edited(mut self, edit: impl FnOnce(&mut Value)) -> Self {
        edit(&mut self.object["spec"]);
        let spec = from_value(&self.object["spec"]).expect("a built-in policy has a policy's shape");
        Self { spec, programs: Arc::default(), ..self }
    }

    pub fn with_params(self, api_version: &str, params: Params) -> Self {
        let param_kind = json!({"apiVersion": api_version, "kind": params.kind.name});
        Self { params: Some(params), ..self.edited(|spec| spec["paramKind"] = param_kind) }
    }

    /// Lets through a request that breaks glass for the rule.
    pub fn waivable(self) -> Self {
        let rule = self.rule;
        self.edited(|spec| add_waiver(spec, rule))
    }

    pub fn is_waivable(&self) -> bool {
        self.spec.expressions.match_conditions.iter().any(|it| it.name == waiver::CONDITION)
    }

    /// The policy's `spec`, as the server is given it.
    pub fn spec(&self) -> &Value {
        &self.object["spec"]
    }

    pub fn name(&self) -> &str {
        self.object["metadata"]["name"].as_str().unwrap_or_default()
    }

    pub fn param_kind(&self) -> Option<&'static Kind> {
        self.params.as_ref().map(|params| params.kind)
    }

    /// The param kind, unless it is the product's own and so is installed with the policy.
    pub fn foreign_params(&self) -> Option<&'static Kind> {
        self.param_kind().filter(|kind| kind.group != OWN_GROUP)
    }

    pub fn covers(&self, request: &Admission) -> bool {
        let slash = if request.subresource.is_empty() { "" } else { "/" };
        let resource = format!("{}{slash}{}", request.resource, request.subresource);
        let has = |list: &[Str], wanted: &str| list.iter().any(|item| item == wanted);
        self.spec.match_constraints.resource_rules.iter().any(|rule| {
            has(&rule.api_groups, request.group)
                && has(&rule.operations, request.operation)
                && has(&rule.resources, &resource)
                && (rule.resource_names.is_empty() || has(&rule.resource_names, &request.key.name))
        })
    }
}
