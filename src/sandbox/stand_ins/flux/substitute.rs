//! `postBuild`: the variables of a Kustomization, and the common forms of `${…}`.

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::sandbox::stand_ins::{Kube, items, key_of, text};
use crate::sources::Key;

pub async fn variables(kube: &Kube, kustomization: &Value) -> Result<HashMap<String, String>, String> {
    let mut variables = HashMap::new();
    let pairs =
        |map: &Value| map.as_object().cloned().into_iter().flatten().map(|(name, it)| (name, text(&it, "").to_owned()));
    for input in items(kustomization, "/spec/postBuild/substituteFrom") {
        let (kind, key) = (text(input, "/kind"), Key::new(&key_of(kustomization).namespace, text(input, "/name")));
        let decoded = |value: String| match kind {
            "Secret" => String::from_utf8_lossy(&BASE64_STANDARD.decode(value).unwrap_or_default()).into(),
            _ => value,
        };
        match kube.get(("v1", kind), &key).await.map_err(|it| it.to_string())? {
            Some(found) => variables.extend(pairs(&found["data"]).map(|(name, value)| (name, decoded(value)))),
            None if input["optional"] == true => {}
            None => return Err(format!("substitute from {kind} {key} failed: not found")),
        }
    }
    variables.extend(pairs(&kustomization["spec"]["postBuild"]["substitute"]));
    Ok(variables)
}

/// As from Flux 2.9, a variable with neither a value nor a default fails the run.
pub fn substitute(object: Value, variables: &HashMap<String, String>) -> Result<Value, String> {
    if variables.is_empty() || super::is_marked(&object, "substitute", "disabled") {
        return Ok(object);
    }
    let (json, mut filled) = (object.to_string(), String::new());
    let mut rest = json.as_str();
    while let Some((before, after)) = rest.split_once('$') {
        filled += before;
        let value;
        (value, rest) = match after.strip_prefix('{').and_then(|it| it.split_once('}')) {
            Some((expression, after)) => {
                (evaluate(expression, variables).ok_or(format!("variable not set (strict mode): {expression}"))?, after)
            }
            None => ("$".into(), after.strip_prefix('$').unwrap_or(after)),
        };
        filled += &value;
    }
    serde_json::from_str(&(filled + rest)).map_err(|it| it.to_string())
}

fn evaluate(expression: &str, variables: &HashMap<String, String>) -> Option<String> {
    if let Some(name) = expression.strip_suffix("^^") {
        return variables.get(name).map(|it| it.to_uppercase());
    }
    let Some((name, operand)) = expression.split_once(':') else { return variables.get(expression).cloned() };
    match operand.strip_prefix(['=', '-']) {
        Some(default) => Some(variables.get(name).filter(|it| !it.is_empty()).map_or(default, |it| it).into()),
        None => {
            let (start, length) = operand.split_once(':')?;
            Some(variables.get(name)?.chars().skip(start.parse().ok()?).take(length.parse().ok()?).collect())
        }
    }
}
