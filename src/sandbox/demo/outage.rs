//! A tenant's database is down: its HelmRelease fails, because its pod's image cannot be pulled.

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::{Api, object};

pub fn plant(api: &Api) {
    let minutes_ago = |minutes| format!("{:.0}", Timestamp::now() - SignedDuration::from_mins(minutes));
    let ready = json!([{"type": "Ready", "status": "True"}]);
    let fetched = json!({"observedGeneration": 1, "conditions": ready, "artifact": {"revision": "sha256:9f2c41d7"}});
    let charts = json!({"spec": {"url": "https://charts.example.com"}, "status": fetched});
    let message =
        "Helm upgrade failed for release analytics/warehouse with chart postgres@16.4.0: context deadline exceeded";
    let failure = json!({"type": "Ready", "status": "False", "reason": "UpgradeFailed", "message": message, "lastTransitionTime": minutes_ago(190)});
    let entries = ["__Service", "_apps_StatefulSet"].map(|kind| json!({"id": format!("analytics_warehouse{kind}")}));
    let release = json!({
        "spec": {"chart": {"spec": {"chart": "postgres", "sourceRef": {"kind": "HelmRepository", "name": "charts"}}}},
        "status": {"observedGeneration": 1, "lastAttemptedRevision": "16.4.0", "conditions": [failure], "inventory": {"entries": entries}},
    });
    let event = json!({
        "involvedObject": {"kind": "Pod", "name": "warehouse-0"},
        "type": "Warning",
        "reason": "Failed",
        "message": "Failed to pull image \"registry.example.com/postgres:16.4\": not found",
        "lastTimestamp": minutes_ago(150),
    });
    let objects = [
        ("source.toolkit.fluxcd.io/v1 HelmRepository", "charts", charts),
        ("helm.toolkit.fluxcd.io/v2 HelmRelease", "warehouse", release),
        ("v1 Service", "warehouse", json!({})),
        ("apps/v1 StatefulSet", "warehouse", json!({"spec": {"replicas": 1}, "status": {"readyReplicas": 0}})),
        ("v1 Pod", "warehouse-0", json!({"status": {"phase": "Pending"}})),
        ("v1 Event", "warehouse-0.pull", event),
    ];
    objects
        .into_iter()
        .for_each(|(of, name, rest)| drop(api.plant(object(of, &format!("analytics/{name}"), 90, rest))));
}
