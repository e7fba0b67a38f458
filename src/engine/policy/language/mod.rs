//! CEL as the API server offers it to policies, as far as the `cel` crate and the functions here go. Any other
//! function fails when it is called, which makes the verdict unknown.

mod authorizer;
mod quantity;

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use cel::common::value::Val;
use cel::extractors::This;
use cel::{Context, DeclarationError, Env, ExecutionError, ParseErrors, Program, Value, extensions};
use regex::Regex;

pub use authorizer::{Authorizer, ResourceCheck};

static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib().with_optional_support(true);
    let libraries = [
        extensions::strings,
        extensions::sets,
        extensions::lists,
        extensions::network,
        extensions::two_var_comprehensions,
    ];
    libraries.into_iter().try_for_each(|it| env.add_extension(it)).expect("the extensions fit the standard library");
    Arc::new(env)
});

pub static ROOT: LazyLock<Context<'static, 'static>> = LazyLock::new(|| {
    let mut root = Context::with_env(ENV.clone());
    let libraries = [ResourceCheck::declare, quantity::declare, declare_regex, declare_lists];
    libraries.into_iter().try_for_each(|declare| declare(&mut root)).expect("Kubernetes' functions are not taken");
    root
});

pub fn compile(source: &str) -> Result<Program, ParseErrors> {
    ENV.compile(source)
}

pub fn to_cel(json: Option<&serde_json::Value>) -> Box<dyn Val> {
    /// The crate's own conversion makes a `uint` of a positive number, where the server has an `int`.
    fn convert(json: &serde_json::Value) -> Value {
        use serde_json::Value as Json;
        match json {
            Json::Null => Value::Null,
            Json::Bool(flag) => Value::Bool(*flag),
            Json::Number(it) => it.as_i64().map_or_else(|| Value::Float(it.as_f64().unwrap_or(f64::NAN)), Value::Int),
            Json::String(text) => text.as_str().into(),
            Json::Array(items) => Value::List(Arc::new(items.iter().map(convert).collect())),
            Json::Object(fields) => {
                fields.iter().map(|(name, it)| (name.clone(), convert(it))).collect::<HashMap<_, _>>().into()
            }
        }
    }
    json.map_or(Value::Null, convert).try_into().expect("what can be JSON can be CEL")
}

fn declare_regex(root: &mut Context) -> Result<(), DeclarationError> {
    fn matches(text: &str, pattern: &str) -> Result<Vec<Value>, ExecutionError> {
        let pattern = Regex::new(pattern).map_err(|cause| ExecutionError::function_error("find", cause))?;
        Ok(pattern.find_iter(text).map(|found| found.as_str().into()).collect())
    }
    root.add_function("find", |This(text): This<Arc<String>>, pattern: Arc<String>| {
        matches(&text, &pattern).map(|all| all.into_iter().next().unwrap_or("".into()))
    })?;
    root.add_function("findAll", |This(text): This<Arc<String>>, arguments: cel::extractors::Arguments| {
        let (pattern, limit) = match &arguments.0[..] {
            [.., Value::String(pattern)] => (pattern, usize::MAX),
            [.., Value::String(pattern), Value::Int(limit)] => (pattern, usize::try_from(*limit).unwrap_or(usize::MAX)),
            _ => return Err(ExecutionError::function_error("findAll", "it takes a pattern, and perhaps a limit")),
        };
        Ok(Value::List(Arc::new(matches(&text, pattern)?.into_iter().take(limit).collect())))
    })
}

fn declare_lists(root: &mut Context) -> Result<(), DeclarationError> {
    type List = This<Arc<Vec<Value>>>;
    fn is_in_order(one: &Value, other: &Value) -> Result<bool, ExecutionError> {
        let order = one.partial_cmp(other);
        order.map(|it| it.is_le()).ok_or_else(|| ExecutionError::ValuesNotComparable(one.clone(), other.clone()))
    }
    for (name, wants_least) in [("min", true), ("max", false)] {
        root.add_function(name, move |This(list): List| {
            let first = list.first().ok_or_else(|| ExecutionError::function_error(name, "the list is empty"))?;
            let better = |best, next| Ok(if is_in_order(best, next)? == wants_least { best } else { next });
            list.iter().try_fold(first, better).cloned() as Result<Value, ExecutionError>
        })?;
    }
    root.add_function("isSorted", |This(list): List| {
        list.windows(2).try_fold(true, |all, pair| Ok(all && is_in_order(&pair[0], &pair[1])?)).map(Value::Bool)
            as Result<Value, ExecutionError>
    })?;
    root.add_function("sum", |This(list): List| {
        let mut items = list.iter().cloned();
        let first = items.next().unwrap_or(Value::Int(0));
        items.try_fold(first, |sum, next| sum + next)
    })
}
