//! The shapes of a policy and a binding. An unknown field is an error: a misspelt one would switch a check off.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::engine::Severity;
use crate::sources::{Selector, group_of};

macro_rules! strict {
    ($(struct $name:ident { $($field:ident: $type:ty),* $(,)? })*) => {$(
        #[derive(Clone, Default, Deserialize)]
        #[serde(default, rename_all = "camelCase", deny_unknown_fields)]
        #[allow(dead_code, reason = "some fields are only checked, for the server to use")]
        pub struct $name { $(pub $field: $type),* }
    )*};
}

strict! {
    struct HousePolicySpec {
        param_kind: Option<ParamType>,
        match_constraints: MatchResources,
        failure_policy: Option<FailurePolicy>,
        match_conditions: Vec<NamedExpression>,
        variables: Vec<NamedExpression>,
        validations: Vec<HouseValidation>,
        audit_annotations: Vec<IgnoredAny>,
    }
    struct ParamType { api_version: String, kind: String }
    struct NamedExpression { name: String, expression: String }
    struct HouseValidation { expression: String, message: String, message_expression: String, reason: String }
    struct MatchResources {
        match_policy: MatchPolicy,
        namespace_selector: StrictSelector,
        object_selector: StrictSelector,
        resource_rules: Vec<NamedRule>,
        exclude_resource_rules: Vec<NamedRule>,
    }
    struct NamedRule {
        api_groups: Vec<String>,
        api_versions: Vec<String>,
        operations: Vec<AdmissionOperation>,
        resources: Vec<String>,
        resource_names: Vec<String>,
        scope: RuleScope,
    }
    struct BindingSpec {
        policy_name: String,
        param_ref: Option<ParamRef>,
        match_resources: MatchResources,
        validation_actions: Vec<ValidationAction>,
    }
    struct ParamRef {
        name: String,
        namespace: String,
        selector: Option<StrictSelector>,
        parameter_not_found_action: NotFoundAction,
    }
}

#[derive(Clone, Deserialize)]
pub enum FailurePolicy {
    Fail,
    Ignore,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
pub enum MatchPolicy {
    #[default]
    Equivalent,
    Exact,
}

#[derive(Clone, Default, Deserialize)]
pub enum RuleScope {
    #[default]
    #[serde(rename = "*")]
    Any,
    Cluster,
    Namespaced,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum AdmissionOperation {
    #[serde(rename = "*")]
    Any,
    Create,
    Update,
    Delete,
    Connect,
}

impl AdmissionOperation {
    pub fn covers(&self, operation: &str) -> bool {
        matches!(
            (self, operation),
            (Self::Any, _) | (Self::Create, "CREATE") | (Self::Update, "UPDATE") | (Self::Delete, "DELETE")
        )
    }
}

#[derive(Clone, PartialEq, Deserialize)]
pub enum ValidationAction {
    Deny,
    Warn,
    Audit,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
pub enum NotFoundAction {
    Allow,
    #[default]
    Deny,
}

/// A selector that Kubernetes would take. One that it would not matches nothing, and so would pass everything.
#[derive(Clone, Default, Deserialize)]
#[serde(try_from = "serde_json::Map<String, Value>")]
pub struct StrictSelector(pub Selector);

impl TryFrom<serde_json::Map<String, Value>> for StrictSelector {
    type Error = String;

    fn try_from(fields: serde_json::Map<String, Value>) -> Result<Self, String> {
        if let Some(unknown) = fields.keys().find(|it| !["matchLabels", "matchExpressions"].contains(&it.as_str())) {
            return Err(format!("unknown field `{unknown}`, expected `matchLabels` or `matchExpressions`"));
        }
        let selector: Selector = crate::sources::from_value(&fields.into()).map_err(|error| error.to_string())?;
        let is_valid = |it: &&crate::sources::Requirement| match it.operator.as_str() {
            "In" | "NotIn" => !it.values.is_empty(),
            "Exists" | "DoesNotExist" => it.values.is_empty(),
            _ => false,
        };
        match selector.match_expressions.iter().find(|it| it.key.is_empty() || !is_valid(it)) {
            Some(_) => {
                Err("each expression needs a key, and In or NotIn with values, or Exists or DoesNotExist".into())
            }
            None => Ok(Self(selector)),
        }
    }
}

impl ParamType {
    pub fn group(&self) -> &str {
        group_of(&self.api_version)
    }
}

impl BindingSpec {
    pub fn denies(&self) -> bool {
        self.validation_actions.contains(&ValidationAction::Deny)
    }

    pub fn check(&self) -> Result<(), String> {
        match &self.param_ref {
            _ if self.validation_actions.is_empty() => Err("spec.validationActions is missing".into()),
            Some(it) if it.name.is_empty() == it.selector.is_none() => {
                Err("spec.paramRef needs either a name or a selector".into())
            }
            _ => self.match_resources.check("matchResources"),
        }
    }
}

impl HousePolicySpec {
    pub fn check(&self) -> Result<(), String> {
        match () {
            () if self.match_constraints.resource_rules.is_empty() => {
                Err("spec.matchConstraints.resourceRules is missing".into())
            }
            () if self.validations.is_empty() && self.audit_annotations.is_empty() => {
                Err("spec.validations is missing".into())
            }
            () => self.match_constraints.check("matchConstraints"),
        }
    }
}

impl MatchResources {
    fn check(&self, place: &str) -> Result<(), String> {
        for rule in self.resource_rules.iter().chain(&self.exclude_resource_rules) {
            let lists = [&rule.api_groups, &rule.api_versions, &rule.resources];
            if rule.operations.is_empty() || lists.iter().any(|list| list.is_empty()) {
                return Err(format!("spec.{place}: each rule needs apiGroups, apiVersions, operations and resources"));
            }
            if let Some(kind) = rule.resources.iter().find(|it| it.contains(char::is_uppercase)) {
                return Err(format!("spec.{place}: {kind} is no resource; write the plural, in lower case"));
            }
        }
        Ok(())
    }
}

/// Adds the API server's defaults, so that an installed copy can be compared with what was written.
pub fn spell_out_defaults(spec: &mut Value) {
    fn fill(object: &mut Value, defaults: Value) {
        let Some(fields) = object.as_object_mut() else { return };
        fields.retain(|_, it| !it.is_null() && *it != json!([]) && it != "");
        for (name, default) in defaults.as_object().into_iter().flatten() {
            fields.entry(name).or_insert(default.clone());
        }
    }
    let is_policy = spec.get("matchConstraints").is_some();
    fill(spec, if is_policy { json!({"failurePolicy": "Fail"}) } else { json!({}) });
    spec.get_mut("paramRef").into_iter().for_each(|it| fill(it, json!({"parameterNotFoundAction": "Deny"})));
    if let Some(matching) = spec.get_mut(if is_policy { "matchConstraints" } else { "matchResources" }) {
        fill(matching, json!({"matchPolicy": "Equivalent", "namespaceSelector": {}, "objectSelector": {}}));
        for list in ["resourceRules", "excludeResourceRules"] {
            let rules = matching.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten();
            rules.for_each(|rule| fill(rule, json!({"scope": "*"})));
        }
    }
}

/// What a policy's `tenure.dev/` annotations say.
#[derive(Default)]
pub struct Annotations {
    pub severity: Option<Severity>,
    pub summary: Option<String>,
    pub remedy: Option<String>,
    pub is_waivable: bool,
}

impl Annotations {
    pub fn of(all: BTreeMap<String, String>) -> Result<Self, String> {
        let mut read = Self::default();
        for (key, value) in &all {
            let Some(name) = key.strip_prefix("tenure.dev/") else { continue };
            let text = || Some(crate::text::sanitize(value.trim()).into_owned());
            let bad = |expected: &str| Err(format!("annotation {key}: {expected}"));
            match (name, value.as_str()) {
                ("severity", "error") => read.severity = Some(Severity::Error),
                ("severity", "warning") => read.severity = Some(Severity::Warning),
                ("severity", _) => return bad("write error or warning"),
                ("break-glass", "allowed" | "never") => read.is_waivable = value == "allowed",
                ("break-glass", _) => return bad("write allowed or never"),
                ("summary", _) => read.summary = text(),
                ("remedy", _) => read.remedy = text(),
                _ => return bad("tenure reads only severity, summary, remedy and break-glass"),
            }
        }
        Ok(read)
    }
}
