//! A policy's expressions, compiled, and evaluated in the API server's order.

use std::collections::{HashMap, HashSet};

use cel::{Context, ExecutionError, Program, Value};
use itertools::Itertools;

use super::field_usage::names_in;
use super::language::compile;
use crate::shapes;

shapes! {
    struct Expressions {
        match_conditions: Vec<CelExpression>,
        variables: Vec<CelExpression>,
        validations: Vec<CelExpression>,
    }
    struct CelExpression { name: String, expression: String, message: String, message_expression: String }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Decision {
    Allow,
    /// Which validation said no, and its message without the rule's id.
    Deny(usize, String),
    Unknown(String),
}

impl Decision {
    pub const UP_TO_THE_CALLER: &str = "that depends on who sends the request";

    /// The first refusal, or else the first unknown: an unknown hides no known harm.
    pub fn worst(decisions: impl IntoIterator<Item = Self>) -> Self {
        let mut worst = Self::Allow;
        for next in decisions {
            match next {
                Self::Deny(..) => return next,
                Self::Unknown(_) if worst == Self::Allow => worst = next,
                _ => {}
            }
        }
        worst
    }

    /// What is left of it where the policy may not apply, for this reason.
    pub fn unless(self, doubt: Option<String>) -> Self {
        doubt.filter(|_| self != Self::Allow).map_or(self, Self::Unknown)
    }
}

struct Validation {
    check: Program,
    message_expression: Option<Program>,
    message: String,
}

pub struct Programs {
    conditions: Vec<Program>,
    variables: Vec<(String, Program)>,
    validations: Vec<Validation>,
    /// Some expression asks `has(variables.x)`, which takes them all as one map.
    tests_variables: bool,
}

fn holds(program: &Program, scope: &Context) -> Result<bool, ExecutionError> {
    match program.execute(scope)? {
        Value::Bool(holds) => Ok(holds),
        _ => Err(ExecutionError::function_error("expression", "its value is not true or false")),
    }
}

fn asks_who(program: &Program) -> bool {
    names_in(program).iter().any(|name| ["userInfo", "authorizer"].contains(name))
}

impl Programs {
    /// An error names the expression's place in the policy's `spec`.
    pub fn compile(spec: &Expressions) -> Result<Self, String> {
        let at = |list: &str, index: usize, field: &str, source: &str| {
            compile(source).map_err(|errors| {
                let cause = errors.to_string();
                format!("spec.{list}[{index}].{field}: {}", cause.lines().next().unwrap_or_default())
            })
        };
        let validation = |(index, it): (usize, &CelExpression)| -> Result<_, String> {
            let message_expression = Some(&it.message_expression).filter(|source| !source.is_empty());
            Ok(Validation {
                check: at("validations", index, "expression", &it.expression)?,
                message_expression: message_expression
                    .map(|source| at("validations", index, "messageExpression", source))
                    .transpose()?,
                message: match it.message.trim() {
                    "" => format!("failed expression: {}", it.expression.split_whitespace().join(" ")),
                    message => message.into(),
                },
            })
        };
        let variable = |(index, it): (usize, &CelExpression)| {
            at("variables", index, "expression", &it.expression).map(|code| (format!("variables.{}", it.name), code))
        };
        let condition =
            |(index, it): (usize, &CelExpression)| at("matchConditions", index, "expression", &it.expression);
        Ok(Self {
            tests_variables: spec.validations.iter().any(|it| it.expression.contains("has(variables")),
            conditions: spec.match_conditions.iter().enumerate().map(condition).try_collect()?,
            variables: spec.variables.iter().enumerate().map(variable).try_collect()?,
            validations: spec.validations.iter().enumerate().map(validation).try_collect()?,
        })
    }

    /// Those that bear on the verdict.
    fn deciding(&self) -> impl Iterator<Item = &Program> {
        let variables = self.variables.iter().map(|(_, program)| program);
        self.conditions.iter().chain(variables).chain(self.validations.iter().map(|it| &it.check))
    }

    pub fn all(&self) -> impl Iterator<Item = &Program> {
        self.deciding().chain(self.validations.iter().flat_map(|it| &it.message_expression))
    }

    /// Every name that the verdict may depend on: of a variable, a field or a key.
    pub fn names(&self) -> HashSet<String> {
        self.deciding().flat_map(names_in).map(Into::into).collect()
    }

    /// A validation's message without anything of the object in it.
    pub fn fixed_message(&self, index: usize) -> &str {
        &self.validations[index].message
    }

    pub fn evaluate(&self, outer: &Context) -> Decision {
        // As in the server, one false condition outweighs another's error.
        let (mut failure, mut doubt) = (None, None);
        for condition in &self.conditions {
            match holds(condition, outer) {
                Ok(true) => {}
                Ok(false) => return Decision::Allow,
                // What passes the validations passes for every caller.
                Err(_) if asks_who(condition) => doubt = Some(Decision::UP_TO_THE_CALLER.into()),
                Err(error) => failure = Some(error),
            }
        }
        if let Some(error) = failure {
            return Decision::Unknown(error.to_string());
        }

        // The server's variables are lazy. Leaving a failed one undefined has the same effect: only its use fails.
        let mut scope = outer.new_inner_scope();
        let mut all = HashMap::new();
        for (name, program) in &self.variables {
            match program.execute(&scope) {
                Ok(value) => {
                    all.insert(name.trim_start_matches("variables."), value.clone());
                    scope.add_variable_from_value(name, value);
                }
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        if self.tests_variables && failure.is_none() {
            scope.add_variable_from_value("variables", all);
        }
        let validate = |(index, it): (usize, &Validation)| match holds(&it.check, &scope) {
            Ok(true) => Decision::Allow,
            Ok(false) => match it.message_expression.as_ref().map(|message| message.execute(&scope)) {
                Some(Ok(Value::String(text))) if !text.trim().is_empty() => Decision::Deny(index, text.trim().into()),
                _ => Decision::Deny(index, it.message.clone()),
            },
            Err(error) => Decision::Unknown(failure.as_ref().unwrap_or(&error).to_string()),
        };
        Decision::worst(self.validations.iter().enumerate().map(validate)).unless(doubt)
    }
}
