//! What Flux fills in or decrypts as it applies. The checkout does not show it, and Git must never get it.

use std::cell::LazyCell;

use json_patch::PatchOperation;
use serde_json::Value;

use crate::areas::flux::has_marker;
use crate::areas::flux::repo::{Rendered, RepoError, RepoResult, Variables};
use crate::engine::{LiveReader, Result, reference_of};
use crate::refuse;
use crate::sources::{Key, ObjectRef, meta_of};

/// A manifest that was modelled on a live object, with the variables of that object's declaration put back.
pub fn as_declared(live: &LiveReader, manifest: &Value, applied: &Value, declared: &Value) -> RepoResult<Value> {
    let manifest = with_variables(manifest, applied, declared);
    let is_new_to_git =
        |hidden: &PatchOperation| manifest.pointer(hidden.path().as_str()) != declared.pointer(hidden.path().as_str());
    match json_patch::diff(&live.registry().redact(&manifest), &manifest).iter().find(|it| is_new_to_git(it)) {
        Some(hidden) => Err(RepoError::Unsafe(format!("its {} may be a secret, and is in no file yet", hidden.path()))),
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

/// Refuses objects that the new owner would fill in or decrypt otherwise than the old owner does.
pub fn check_inputs(live: &LiveReader, objects: &Rendered, [old_owner, new_owner]: [&Value; 2]) -> Result<()> {
    let to = reference_of(new_owner);
    if let Some((object, _)) = objects.iter().find(|(_, content)| content["sops"].is_object())
        && new_owner["spec"]["decryption"].is_null()
    {
        refuse!("{object} is encrypted, and {to} has no spec.decryption");
    }
    let is_exempt = |content: &Value| meta_of(content).is_ok_and(|meta| has_marker(&meta, "substitute", "disabled"));
    let have_same_inputs = LazyCell::new(|| have_same_inputs(live, [old_owner, new_owner]));
    for (object, content) in objects.iter().filter(|(_, content)| !is_exempt(content)) {
        for variable in Variables::used_in(&content.to_string()) {
            let [one, other] = [old_owner, new_owner].map(|side| &side["spec"]["postBuild"]["substitute"][variable]);
            if one != other || !Result::clone(&have_same_inputs)? {
                refuse!("{to} would fill in {variable} in {object} otherwise; align their spec.postBuild");
            }
        }
    }
    Ok(())
}

/// Whether both substitute or neither does, and from the same ConfigMaps and Secrets or equal ones.
fn have_same_inputs(live: &LiveReader, sides: [&Value; 2]) -> Result<bool> {
    let [old_owner, new_owner] = sides.map(|side| {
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
    Ok(old_owner == new_owner || (old_owner.0 == new_owner.0 && data(&old_owner.1)? == data(&new_owner.1)?))
}
