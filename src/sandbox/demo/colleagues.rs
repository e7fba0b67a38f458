//! The rest of the team: what they did lately, and a plan that waits for a second person.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{Api, object};
use crate::engine::approval::{ApprovalLedger, ApprovalMode, ApprovalRequest, RequestSpec};
use crate::engine::audit::{AuditRecord, Outcome, Record, RecordCopy};
use crate::engine::triage::{FindingLog, finding_id};
use crate::sources::{Key, ObjectRef};

const ON_CALL: &str = "oncall@example.com";

fn hours_ago(hours: i64) -> Timestamp {
    Timestamp::now() - SignedDuration::from_hours(hours)
}

fn plant_at(api: &Api, time: Timestamp, mut object: Value) {
    object["metadata"]["creationTimestamp"] = format!("{time:.0}").into();
    api.plant(object);
}

pub fn plant_history(api: &Api) {
    let actions = [
        (
            30,
            ON_CALL,
            "delete description checkout-helm -n clusternet-5l82l",
            "Description clusternet-5l82l/checkout-helm",
            "INC-2041",
        ),
        (75, "platform@example.com", "namespace create search --tenant blue", "Namespace search", ""),
    ];
    for (hours, user, command, target, reason) in actions {
        let record = Record {
            time: hours_ago(hours),
            id: uuid::Uuid::new_v4().to_string().into(),
            outcome: Outcome::Done,
            user: user.into(),
            server: "in memory".into(),
            command: format!("tenure {command}"),
            target: target.into(),
            reason: reason.into(),
            break_glass: (!reason.is_empty()).then(|| "intermediate-protected".into()),
            ..Record::default()
        };
        let copy = RecordCopy { author: user.into(), seq: 1, hash: record.id.to_string(), record: json!(record) };
        plant_at(api, record.time, AuditRecord::manifest(&copy, record.time));
    }
}

pub fn plant_new_finding(garden: &Api) {
    let shoot = ObjectRef::new("core.gardener.cloud", "Shoot", Key::new("garden-pay", "ledger"));
    garden.plant(FindingLog::manifest([(finding_id("shoot-seed-restriction", &shoot), hours_ago(3))].into()));
}

/// Switches approval on, with a request to release a claim that is stuck.
pub fn plant_request(api: &Api, cluster_id: &Value) {
    let stuck =
        json!({"metadata": {"deletionTimestamp": super::days_ago(1), "finalizers": ["backup.example.com/final"]}});
    let claim = api.plant(object("v1 PersistentVolumeClaim", "default/scratch", 40, stuck));
    let (backend, uid) = (json!({"kind": "cluster", "id": cluster_id}), &claim["metadata"]["uid"]);
    let target = ObjectRef::new("", "PersistentVolumeClaim", Key::new("default", "scratch"));
    let step = json!({
        "backend": backend, "verb": "patch", "target": target.to_string(), "preconditions": {"uid": uid},
        "content": {"fields": {"metadata": {"finalizers": []}}},
    });
    let title = format!("Release {target}");
    let losses = [json!({"backend": backend, "object": target, "uid": uid})];
    let stage = json!({"number": 1, "title": title, "steps": [step], "predicted": [], "losses": losses, "waives": "finalizer-kept"});
    let request = RequestSpec {
        requester: ON_CALL.into(),
        title,
        command: "tenure release persistentvolumeclaim scratch -n default".into(),
        reason: "INC-2057: the backup operator is gone".into(),
        name: "scratch".into(),
        plan: json!({"format": 1, "operation": "release", "target": target, "stages": [stage]}).to_string(),
        notes: Vec::new(),
    };
    api.plant(ApprovalRequest::crd());
    api.plant(ApprovalLedger::manifest(ApprovalMode::BreakGlass));
    plant_at(api, hours_ago(2), ApprovalRequest::manifest("7c1e5b02-94d3-4c6a-8f17-2b9e0d4a6c35", &request));
}
