//! What Flux fills in or decrypts as it applies. The checkout does not show it, and Git must never get it.

use std::cell::LazyCell;
use std::sync::LazyLock;

use json_patch::PatchOperation;
use regex::Regex;
use serde_json::Value;

use crate::areas::flux::has_marker;
use crate::areas::flux::repo::{Outcome, Rendered};
use crate::engine::{Live, Result, reference_of};
use crate::refuse;
use crate::sources::{Key, ObjectRef, meta_of};

/// A manifest that was modelled on a live object, with the variables of that object's declaration put back.
pub fn as_declared(live: &Live, manifest: &Value, applied: &Value, declared: &Value) -> Outcome<Value> {
    let manifest = with_variables(manifest, applied, declared);
    let is_new_to_git =
        |hidden: &PatchOperation| manifest.pointer(hidden.path().as_str()) != declared.pointer(hidden.path().as_str());
    match json_patch::diff(&live.registry().redact(&manifest), &manifest).iter().find(|it| is_new_to_git(it)) {
        Some(hidden) => Err(format!("its {} may be a secret, and is in no file yet", hidden.path())),
        None => Ok(manifest),
    }
}

fn with_variables(wanted: &Value, applied: &Value, declared: &Value) -> Value {
    match wanted {
        _ if wanted == applied && declared.as_str().is_some_and(|text| text.contains("${")) => declared.clone(),
        Value::Object(fields) => {
            fields.iter().map(|(name, it)| (name, with_variables(it, &applied[name], &declared[name]))).collect()
        }
        Value::Array(items) => {
            items.iter().enumerate().map(|(at, it)| with_variables(it, &applied[at], &declared[at])).collect()
        }
        _ => wanted.clone(),
    }
}

/// Refuses objects that the taker would fill in or decrypt otherwise than the giver does.
pub fn check_inputs(live: &Live, objects: &Rendered, [giver, taker]: [&Value; 2]) -> Result<()> {
    let to = reference_of(taker);
    if let Some((object, _)) = objects.iter().find(|(_, content)| content["sops"].is_object())
        && taker["spec"]["decryption"].is_null()
    {
        refuse!("{object} is encrypted, and {to} has no spec.decryption");
    }
    static VARIABLE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\$\{#?(\w+)").expect("valid pattern"));
    let is_exempt = |content: &Value| meta_of(content).is_ok_and(|meta| has_marker(&meta, "substitute", "disabled"));
    let have_same_inputs = LazyCell::new(|| have_same_inputs(live, [giver, taker]));
    for (object, content) in objects.iter().filter(|(_, content)| !is_exempt(content)) {
        for variable in VARIABLE.captures_iter(&content.to_string()) {
            let [one, other] = [giver, taker].map(|side| &side["spec"]["postBuild"]["substitute"][&variable[1]]);
            if one != other || !Result::clone(&have_same_inputs)? {
                refuse!("{to} would fill in {} in {object} otherwise; align their spec.postBuild", &variable[1]);
            }
        }
    }
    Ok(())
}

/// Whether both substitute or neither does, and from the same ConfigMaps and Secrets or equal ones.
fn have_same_inputs(live: &Live, sides: [&Value; 2]) -> Result<bool> {
    let [giver, taker] = sides.map(|side| {
        let (post_build, home) = (&side["spec"]["postBuild"], reference_of(side).key.namespace);
        let input = |it: &Value| {
            let [kind, name] = ["kind", "name"].map(|field| it[field].as_str().unwrap_or_default());
            ObjectRef::new("", kind, Key::new(&home, name))
        };
        (post_build.is_null(), post_build["substituteFrom"].as_array().into_iter().flatten().map(input).collect())
    });
    let data = |inputs: &Vec<ObjectRef>| {
        Result::<Value>::Ok(live.find_all(inputs)?.iter().map(|it| it.json["data"].clone()).collect())
    };
    Ok(giver == taker || (giver.0 == taker.0 && data(&giver.1)? == data(&taker.1)?))
}
