//! A ResourceSet's templates: Go's, between `<<` and `>>`, with the common functions of Sprig. One that uses any
//! other function fails, and so is unknown.

use base64::prelude::{BASE64_STANDARD, Engine};
use gotmpl::{MissingKey, Template, TemplateError, Value as Argument};
use serde_json::Value;

use crate::sources::{BadYaml, parse_yaml};

/// Far above what a list of inputs needs.
const MOST_TURNS: u64 = 100_000;
const LONGEST_INDENT: i64 = 1024;

#[derive(Debug, thiserror::Error)]
pub enum BadTemplate {
    #[error("its template cannot be run: {0}")]
    Template(#[from] TemplateError),
    #[error("its template does not give YAML")]
    Yaml(#[from] BadYaml),
}

/// The objects of a `resourcesTemplate`.
pub fn expand_text(template: &str, inputs: &Value) -> Result<Vec<Value>, BadTemplate> {
    let documents: Vec<Value> = parse_yaml(&run(template, inputs)?)?;
    Ok(documents.into_iter().filter(Value::is_object).collect())
}

/// An entry of `resources`. Flux Operator writes it as YAML, runs that, and reads the result. So what comes out of a
/// string that needs no quotes is YAML again, and can be a number or a mapping.
pub fn expand(template: &Value, inputs: &Value) -> Result<Value, BadTemplate> {
    Ok(match template {
        Value::Array(items) => items.iter().map(|it| expand(it, inputs)).collect::<Result<_, _>>()?,
        Value::Object(fields) => {
            let field = |(name, it): (&String, _)| Ok((run(name, inputs)?, expand(it, inputs)?));
            Value::Object(fields.iter().map(field).collect::<Result<_, BadTemplate>>()?)
        }
        Value::String(text) if text.contains("<<") && !needs_quotes(text) => {
            let documents: Vec<Value> = parse_yaml(&format!("value: {}", run(text, inputs)?))?;
            documents.first().map(|it| it["value"].clone()).unwrap_or_default()
        }
        Value::String(text) => run(text, inputs)?.into(),
        other => other.clone(),
    })
}

fn needs_quotes(text: &str) -> bool {
    text.starts_with(|first| " #,[]{}&*!|>'\"%@`".contains(first))
        || text.ends_with([' ', ':'])
        || ["\n", ": ", " #"].iter().any(|part| text.contains(part))
}

fn run(text: &str, inputs: &Value) -> Result<String, TemplateError> {
    if !text.contains("<<") {
        return Ok(text.into());
    }
    let inputs = gotmpl::to_value(inputs)?;
    let template = Template::new("resources").delims("<<", ">>").missing_key(MissingKey::Error);
    let template = FUNCTIONS.split_whitespace().fold(template, |template, name| {
        let unknown = move || TemplateError::Exec(format!("tenure does not know what {name} makes of these arguments"));
        template.func(name, move |arguments| call(name, arguments).ok_or_else(unknown))
    });
    let template = template.func("inputs", move |_| Ok(inputs.clone())).max_range_iters(MOST_TURNS);
    template.parse(text)?.execute_to_string(&Argument::Nil)
}

const FUNCTIONS: &str = "b64enc contains default get hasKey hasPrefix hasSuffix indent int list lower nindent quote \
    replace slugify squote ternary toJson toString toYaml trim trimPrefix trimSuffix trunc upper";

fn call(function: &str, arguments: &[Argument]) -> Option<Argument> {
    use Argument::{Bool, Float, Int, List, Map, Nil, String as Text, Uint};
    let text = |text: &str| Text(text.into());
    Some(match (function, arguments) {
        ("b64enc", [Text(it)]) => text(&BASE64_STANDARD.encode(&**it)),
        ("contains", [Text(part), Text(it)]) => Bool(it.contains(&**part)),
        ("default", [default, it]) => if it.is_truthy() { it } else { default }.clone(),
        ("get", [Map(map), Text(key)]) => map.get(key).cloned().unwrap_or(text("")),
        ("hasKey", [Map(map), Text(key)]) => Bool(map.contains_key(key)),
        ("hasPrefix", [Text(part), Text(it)]) => Bool(it.starts_with(&**part)),
        ("hasSuffix", [Text(part), Text(it)]) => Bool(it.ends_with(&**part)),
        ("indent" | "nindent", [Int(width @ 0..LONGEST_INDENT), Text(it)]) => {
            let indented = format!("\n{it}").replace('\n', &format!("\n{}", " ".repeat(*width as usize)));
            text(&indented[usize::from(function == "indent")..])
        }
        ("int", [it @ (Int(_) | Uint(_) | Text(_))]) => Int(it.to_string().parse().ok()?),
        ("list", items) => List(items.into()),
        ("lower", [Text(it)]) => text(&it.to_lowercase()),
        ("quote" | "squote", [Nil]) => text(""),
        ("quote", [it]) => text(&Value::from(it.to_string()).to_string()),
        ("replace", [Text(old), Text(new), Text(it)]) => text(&it.replace(&**old, new)),
        ("slugify", [Text(it)]) => text(&slug(it)?),
        ("squote", [it]) => text(&format!("'{it}'")),
        ("ternary", [yes, no, Bool(condition)]) => if *condition { yes } else { no }.clone(),
        ("toJson", [it]) => text(&json(it).to_string()),
        ("toString", [it @ (Bool(_) | Float(_) | Int(_) | Uint(_) | Text(_))]) => text(&it.to_string()),
        ("toYaml", [it]) => text(&crate::engine::to_yaml(&json(it))),
        ("trim", [Text(it)]) => text(it.trim()),
        ("trimPrefix", [Text(part), Text(it)]) => text(it.strip_prefix(&**part).unwrap_or(it)),
        ("trimSuffix", [Text(part), Text(it)]) => text(it.strip_suffix(&**part).unwrap_or(it)),
        ("trunc", [Int(length @ 0..), Text(it)]) => text(it.get(..it.len().min(*length as usize))?),
        ("upper", [Text(it)]) => text(&it.to_uppercase()),
        _ => return None,
    })
}

/// `None` where Flux Operator would transliterate, spell out a sign, or shorten.
fn slug(text: &str) -> Option<String> {
    let lower = text.to_lowercase();
    let words = lower.split(|it: char| !it.is_ascii_alphanumeric() && it != '_').filter(|it| !it.is_empty());
    let is_plain = text.is_ascii() && text.len() <= 63 && !text.contains(['&', '@', '"', '\'']);
    is_plain.then(|| words.collect::<Vec<_>>().join("-").trim_matches(['-', '_']).into())
}

fn json(argument: &Argument) -> Value {
    match argument {
        Argument::Bool(it) => (*it).into(),
        Argument::Int(it) => (*it).into(),
        Argument::Uint(it) => (*it).into(),
        Argument::Float(it) => (*it).into(),
        Argument::String(it) => (**it).into(),
        Argument::List(items) => items.iter().map(json).collect(),
        Argument::Map(fields) => fields.iter().map(|(name, it)| (name.to_string(), json(it))).collect(),
        _ => Value::Null,
    }
}
