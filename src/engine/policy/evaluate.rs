//! Evaluates a policy as the API server's admission does.

use cel::{Context, Program, Value};
use serde::Serialize;
use serde_json::{Value as Json, json};

use super::language::{Authorizer, ROOT, ResourceCheck, compile, to_cel};
use super::{Decision, Policy, Programs};
use crate::sources::{Action, Identity, Key, Kind, Resource, Write};

/// A request, apart from its objects.
#[derive(Clone)]
pub struct Admission<'a> {
    pub operation: &'static str,
    pub group: &'a str,
    pub version: &'a str,
    pub kind: &'a str,
    pub resource: &'a str,
    pub subresource: &'a str,
    pub key: Key,
    /// Nobody knows who made what is only found to exist.
    pub user: Option<&'a Identity>,
}

impl<'a> Admission<'a> {
    pub fn new(operation: &'static str, resource: &'a Resource, key: Key, user: &'a Identity) -> Self {
        let Resource { group, version, kind, plural, .. } = resource;
        Self { operation, group, version, kind, resource: plural, subresource: "", key, user: Some(user) }
    }

    pub fn of(write: &'a Write, user: &'a Identity) -> Self {
        let operation = match write.action {
            Action::Create => "CREATE",
            Action::Replace(_) | Action::Patch(_) => "UPDATE",
            Action::Delete => "DELETE",
        };
        let request = Self::new(operation, &write.object.resource, write.object.meta.key(), user);
        Self { subresource: write.subresource, ..request }
    }

    /// The request that would create an object that exists.
    pub fn creating(kind: &Kind, key: Key) -> Self {
        let (Kind { group, name, plural, .. }, version) = (kind, kind.whole_in.unwrap_or_default());
        Self { operation: "CREATE", group, version, kind: name, resource: plural, subresource: "", key, user: None }
    }

    /// The `request` variable. As in the server, empty fields are left out.
    fn variable(&self) -> Json {
        let resource = json!({"group": self.group, "version": self.version, "resource": self.resource});
        let kind = json!({"group": self.group, "version": self.version, "kind": self.kind});
        let mut request = json!({
            "operation": self.operation, "userInfo": self.user, "dryRun": false,
            "name": self.key.name, "namespace": self.key.namespace,
            "kind": kind, "resource": resource, "subResource": self.subresource,
            "requestKind": kind, "requestResource": resource, "requestSubResource": self.subresource,
        });
        request.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, it| !it.is_null() && it != ""));
        request
    }
}

/// The variables of one request.
pub struct CelInput<'a>(Context<'a, 'static>);

impl CelInput<'_> {
    pub fn new(request: &Admission, authorizer: Option<Authorizer>) -> CelInput<'static> {
        let mut scope = ROOT.new_inner_scope();
        scope.add_variable_as_val("request", to_cel(Some(&request.variable())));
        scope.add_variable_from_value("authorizer", ResourceCheck::start(authorizer));
        CelInput(scope)
    }

    pub fn in_namespace(mut self, namespace: Option<&Json>) -> Self {
        self.0.add_variable_as_val("namespaceObject", to_cel(namespace));
        self
    }

    pub fn with_objects(&self, object: Option<&Json>, old: Option<&Json>) -> CelInput<'_> {
        let mut scope = self.0.new_inner_scope();
        scope.add_variable_as_val("object", to_cel(object));
        scope.add_variable_as_val("oldObject", to_cel(old));
        CelInput(scope)
    }

    pub(in crate::engine) fn evaluate(&self, programs: &Programs, param: Option<&Json>) -> Decision {
        let mut scope = self.0.new_inner_scope();
        scope.add_variable_as_val("params", to_cel(param));
        programs.evaluate(&scope)
    }
}

impl Policy {
    /// Its expressions, and the one that names its params.
    pub(super) fn programs(&self) -> &(Programs, Option<Program>) {
        self.programs.get_or_init(|| {
            let names = self.params.as_ref().and_then(|params| params.names.as_deref());
            let names = names.map(|source| compile(source).expect("a built-in policy names its params in CEL"));
            (Programs::compile(&self.spec.expressions).expect("a built-in policy is valid CEL"), names)
        })
    }

    pub fn validation_count(&self) -> usize {
        self.spec.expressions.validations.len()
    }

    /// The policy's decision on a request in `namespace`. `find` looks up one param or all, or says why it cannot.
    pub fn decide<P: Serialize>(
        &self,
        input: &CelInput,
        namespace: &str,
        mut find: impl FnMut(Option<&Key>) -> crate::engine::Result<Vec<P>>,
    ) -> Decision {
        let (programs, param_names) = self.programs();
        let with = |param: Option<Json>| match input.evaluate(programs, param.as_ref()) {
            Decision::Deny(index, message) => Decision::Deny(index, message[self.rule.len() + ": ".len()..].into()),
            other => other,
        };
        let Some(params) = &self.params else { return with(None) };
        let key = |name: &Value| match name {
            Value::String(name) => Some(Key::new(if params.kind.namespaced { namespace } else { "" }, name)),
            _ => None,
        };
        let keys = match param_names.as_ref().map(|names| names.execute(&input.0)) {
            None => vec![None],
            Some(Ok(Value::List(names))) => names.iter().map(key).collect(),
            Some(other) => return Decision::Unknown(format!("its {} cannot be told: {other:?}", params.kind.name)),
        };
        Decision::worst(keys.into_iter().flat_map(|key| match (find(key.as_ref()), key) {
            (Ok(found), Some(key)) if found.is_empty() && params.required => {
                vec![Decision::Unknown(format!("{} cannot be found", params.kind.named(key)))]
            }
            (Ok(found), _) => found.into_iter().map(|param| with(Some(json!(param)))).collect(),
            (Err(cause), _) => vec![Decision::Unknown(cause.to_string())],
        }))
    }
}
