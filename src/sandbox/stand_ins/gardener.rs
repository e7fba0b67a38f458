//! The gardenlets of a migration: Migrate on the old seed, then Restore on the new one.

use serde_json::{Value, json};

use super::{Kube, Result, Type, text};

pub const SHOOT: Type = ("core.gardener.cloud/v1beta1", "Shoot");
const STRIDE: i64 = 20;

/// Takes each migration one step on. Says whether none is left.
pub async fn pass(kube: Kube) -> Result<bool> {
    let mut idle = true;
    for shoot in kube.list(SHOOT).await? {
        if let Some(status) = next_status(&shoot) {
            kube.set_status(&shoot, status).await?;
            idle = false;
        }
    }
    Ok(idle)
}

fn next_status(shoot: &Value) -> Option<Value> {
    let (target, last) = (text(shoot, "/spec/seedName"), &shoot["status"]["lastOperation"]);
    let progress = last["progress"].as_i64().unwrap_or(0) + STRIDE;
    let operation =
        |kind: &str, state: &str, progress: i64| json!({"type": kind, "state": state, "progress": progress});
    Some(match (text(last, "/type"), text(last, "/state"), text(shoot, "/status/seedName")) {
        (kind @ ("Migrate" | "Restore"), "Processing", _) if progress < 100 => {
            json!({"lastOperation": operation(kind, "Processing", progress)})
        }
        (kind @ ("Migrate" | "Restore"), "Processing", _) => {
            json!({"seedName": target, "lastOperation": operation(kind, "Succeeded", 100)})
        }
        ("Migrate", "Succeeded", _) => json!({"lastOperation": operation("Restore", "Processing", 0)}),
        (_, "Failed", _) => return None,
        (.., seed) if seed == target => return None,
        (.., "") => json!({"seedName": target}),
        _ => json!({"lastOperation": operation("Migrate", "Processing", 0)}),
    })
}
