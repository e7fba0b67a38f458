//! Evaluates a policy as the API server's admission does.

use std::sync::{Arc, LazyLock};

use cel::common::value::Val;
use cel::{Context, Env, ExecutionError, Program, Value};
use serde::Serialize;
use serde_json::json;

use super::authorizer::{Authorizer, ResourceCheck};
use super::{CelExpression, Policy};
use crate::sources::{Action, Identity, Key, Write};

/// A request, apart from its objects.
#[derive(Clone)]
pub struct Admission<'a> {
    pub operation: &'static str,
    pub group: &'a str,
    pub resource: &'a str,
    pub subresource: &'a str,
    pub key: Key,
    pub user: &'a Identity,
}

impl<'a> Admission<'a> {
    pub fn of(write: &'a Write, user: &'a Identity) -> Self {
        let operation = match write.action {
            Action::Create => "CREATE",
            Action::Replace(_) | Action::Patch(_) => "UPDATE",
            Action::Delete => "DELETE",
        };
        let (resource, key) = (&write.object.resource, write.object.meta.key());
        Self {
            operation,
            group: &resource.group,
            resource: &resource.plural,
            subresource: write.subresource,
            key,
            user,
        }
    }

    /// The `request` variable. Names are left out: a collection delete has none, so policies read the objects'.
    fn variable(&self) -> serde_json::Value {
        let resource = json!({"group": self.group, "resource": self.resource});
        json!({
            "operation": self.operation, "resource": resource, "subResource": self.subresource, "userInfo": self.user,
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Decision {
    Allow,
    /// Which validation said no, and its message without the rule's id.
    Deny(usize, String),
    Unknown(String),
}

static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib().with_optional_support(true);
    env.add_extension(cel::extensions::strings).expect("the extension fits the standard library");
    Arc::new(env)
});

static ROOT: LazyLock<Context<'static, 'static>> = LazyLock::new(|| {
    let mut root = Context::with_env(ENV.clone());
    ResourceCheck::declare(&mut root).expect("the authorizer's functions are not taken");
    root
});

/// The variables of one request.
pub struct CelInput<'a>(Context<'a, 'static>);

fn to_cel(value: &(impl Serialize + ?Sized)) -> Box<dyn Val> {
    let converted = cel::to_value(value).ok().and_then(|value| value.try_into().ok());
    converted.expect("what can be JSON can be CEL")
}

impl CelInput<'_> {
    pub fn new(request: &Admission, authorizer: Option<Authorizer>) -> CelInput<'static> {
        let mut scope = ROOT.new_inner_scope();
        scope.add_variable_as_val("request", to_cel(&request.variable()));
        scope.add_variable_from_value("authorizer", ResourceCheck::start(authorizer));
        CelInput(scope)
    }

    pub fn in_namespace(mut self, namespace: Option<&serde_json::Value>) -> Self {
        self.0.add_variable_as_val("namespaceObject", to_cel(&namespace));
        self
    }

    pub fn with_objects<T: Serialize + ?Sized>(&self, object: Option<&T>, old: Option<&T>) -> CelInput<'_> {
        let mut scope = self.0.new_inner_scope();
        scope.add_variable_as_val("object", to_cel(&object));
        scope.add_variable_as_val("oldObject", to_cel(&old));
        CelInput(scope)
    }
}

pub struct Programs {
    param_names: Option<Program>,
    conditions: Vec<Program>,
    variables: Vec<(String, Program)>,
    validations: Vec<(Program, Option<Program>)>,
}

impl Programs {
    pub fn all(&self) -> impl Iterator<Item = &Program> {
        let variables = self.variables.iter().map(|(_, program)| program);
        let validations = self.validations.iter().flat_map(|(check, message)| std::iter::once(check).chain(message));
        self.param_names.iter().chain(&self.conditions).chain(variables).chain(validations)
    }
}

pub fn compile(source: &str) -> Program {
    ENV.compile(source).unwrap_or_else(|error| panic!("a built-in policy is valid CEL: {error}"))
}

fn holds(program: &Program, scope: &Context) -> Result<bool, ExecutionError> {
    Ok(program.execute(scope)? == Value::Bool(true))
}

impl Policy {
    pub(super) fn programs(&self) -> &Programs {
        let message = |it: &CelExpression| (!it.message_expression.is_empty()).then(|| compile(&it.message_expression));
        self.programs.get_or_init(|| Programs {
            param_names: self.params.as_ref().and_then(|params| params.names.as_deref()).map(compile),
            conditions: self.spec.match_conditions.iter().map(|it| compile(&it.expression)).collect(),
            variables: self
                .spec
                .variables
                .iter()
                .map(|it| (format!("variables.{}", it.name), compile(&it.expression)))
                .collect(),
            validations: self.spec.validations.iter().map(|it| (compile(&it.expression), message(it))).collect(),
        })
    }

    pub fn validation_count(&self) -> usize {
        self.spec.validations.len()
    }

    /// The policy's decision on a request in `namespace`. `find` looks up one param or all, or says why it cannot.
    pub fn decide<P: Serialize>(
        &self,
        input: &CelInput,
        namespace: &str,
        mut find: impl FnMut(Option<&Key>) -> crate::engine::Result<Vec<P>>,
    ) -> Decision {
        let Some(params) = &self.params else { return self.evaluate(&input.0) };
        let key = |name: &Value| match name {
            Value::String(name) => Some(Key::new(if params.kind.namespaced { namespace } else { "" }, name)),
            _ => None,
        };
        let keys = match self.programs().param_names.as_ref().map(|names| names.execute(&input.0)) {
            None => vec![None],
            Some(Ok(Value::List(names))) => names.iter().map(key).collect(),
            Some(other) => return Decision::Unknown(format!("its {} cannot be told: {other:?}", params.kind.name)),
        };
        let with = |param: P| {
            let mut scope = input.0.new_inner_scope();
            scope.add_variable_as_val("params", to_cel(&param));
            self.evaluate(&scope)
        };
        let decisions = keys.into_iter().flat_map(|key| match (find(key.as_ref()), key) {
            (Ok(found), Some(key)) if found.is_empty() && params.required => {
                vec![Decision::Unknown(format!("{} cannot be found", params.kind.named(key)))]
            }
            (Ok(found), _) => found.into_iter().map(with).collect(),
            (Err(cause), _) => vec![Decision::Unknown(cause.to_string())],
        });
        let mut decision = Decision::Allow;
        for next in decisions {
            match next {
                Decision::Deny(..) => return next,
                Decision::Unknown(_) => decision = next,
                Decision::Allow => {}
            }
        }
        decision
    }

    fn evaluate(&self, outer: &Context) -> Decision {
        let programs = self.programs();
        // As in the server, one false condition outweighs another's error.
        let mut failure = None;
        for condition in &programs.conditions {
            match holds(condition, outer) {
                Ok(true) => {}
                Ok(false) => return Decision::Allow,
                Err(error) => failure = Some(error),
            }
        }
        if let Some(error) = failure {
            return Decision::Unknown(error.to_string());
        }

        // The server's variables are lazy. Leaving a failed one undefined has the same effect: only its use fails.
        let mut scope = outer.new_inner_scope();
        for (name, program) in &programs.variables {
            match program.execute(&scope) {
                Ok(value) => scope.add_variable_from_value(name, value),
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        for (index, (validation, message)) in programs.validations.iter().enumerate() {
            match holds(validation, &scope) {
                Ok(true) => {}
                Ok(false) => {
                    let message = match message.as_ref().map(|message| message.execute(&scope)) {
                        Some(Ok(Value::String(text))) => text.to_string(),
                        _ => self.spec.validations[index].message.clone(),
                    };
                    return Decision::Deny(index, message[self.rule.len() + ": ".len()..].to_owned());
                }
                Err(error) => return Decision::Unknown(failure.unwrap_or(error).to_string()),
            }
        }
        Decision::Allow
    }
}
