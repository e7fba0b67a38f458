//! Whether any object is up, by the conventions that Flux's health checks follow too.

use serde_json::Value;

use crate::engine::{Cell, Tone};
use crate::sources::{Condition, Conditions, RawObject, from_value};

/// Its state, and what its controller says if that is not good.
pub fn readiness(object: &RawObject) -> (Cell, String) {
    let (spec, status) = (&object.json["spec"], &object.json["status"]);
    let conditions: Conditions = from_value(&status["conditions"]).unwrap_or_default();
    let is = |name: &str, status: &str| conditions.get(name).filter(|it| it.status == status);
    let plain = |tone, word: &str| (Cell::status(tone, word), String::new());
    let failed = |it: &Condition| {
        (Cell::status(Tone::Bad, if it.reason.is_empty() { "failed" } else { &it.reason }), it.describe())
    };
    let number = |value: &Value, otherwise| value.as_i64().unwrap_or(otherwise);
    let replicas = |ready: &str, updated: &str, wanted: i64| {
        let failure = is("ReplicaFailure", "True").or(is("Progressing", "False")).or(is("Available", "False"));
        let (ready, updated) = (number(&status[ready], 0), number(&status[updated], wanted));
        let tone = match () {
            () if failure.is_some() || ready == 0 && wanted > 0 => Tone::Bad,
            () if ready < wanted => Tone::Warn,
            () if updated < wanted => Tone::Busy,
            () => Tone::Good,
        };
        (Cell::status(tone, format!("{ready}/{wanted} ready")), failure.map(Condition::describe).unwrap_or_default())
    };
    let (state, message) = match (object.resource.group.as_str(), object.resource.kind.as_str()) {
        _ if object.meta.is_terminating() => plain(Tone::Warn, "deleting"),
        ("apps", "Deployment" | "ReplicaSet" | "StatefulSet") => {
            replicas("readyReplicas", "updatedReplicas", number(&spec["replicas"], 1))
        }
        ("apps", "DaemonSet") => {
            replicas("numberReady", "updatedNumberScheduled", number(&status["desiredNumberScheduled"], 0))
        }
        _ if let Some(failure) = is("Failed", "True") => failed(failure),
        ("batch", "Job") if is("Complete", "True").is_some() => plain(Tone::Good, "complete"),
        ("batch", "Job") => plain(Tone::Busy, "running"),
        ("", "Pod") if status["phase"] == "Succeeded" => plain(Tone::Good, "complete"),
        ("", "PersistentVolumeClaim") if status["phase"] == "Bound" => plain(Tone::Good, "bound"),
        ("", "PersistentVolumeClaim") => plain(Tone::Warn, "not bound"),
        _ if let Some(failure) = is("Ready", "False").or(is("Stalled", "True")).or(is("Established", "False")) => {
            failed(failure)
        }
        _ if spec["suspend"] == true => plain(Tone::Warn, "suspended"),
        _ if is("Ready", "True").is_some() => plain(Tone::Good, "ready"),
        _ if conditions.get("Ready").is_some() => plain(Tone::Busy, "reconciling"),
        // Nothing says whether it works.
        _ => plain(Tone::Muted, "exists"),
    };
    let is_behind = status["observedGeneration"].as_i64().is_some_and(|seen| seen < object.meta.generation);
    if is_behind && state.tone == Tone::Good { plain(Tone::Busy, "reconciling") } else { (state, message) }
}
