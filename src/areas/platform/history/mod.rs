//! The team's one history: the Audit view, and the rule that keeps the cluster's records true.

mod actions;
mod table;

use jiff::Timestamp;
use serde_json::Value;

pub use table::TABLE;

use super::enforce::crd_of;
use crate::areas::tenancy::{Namespace, controller_user};
use crate::engine::audit::{AuditRecord, RecordCopy};
use crate::engine::triage::{Acceptance, AcceptedFinding};
use crate::engine::{LiveReader, Placeholders, Policy, Probe, Result, Rule, if_allowed};
use crate::sources::{Kind, Projection, Write};

const ID: &str = "history-kept";
/// No authenticator gives a user this name.
pub const SOMEONE_ELSE: &str = "tenure:probe";

pub fn rule() -> Rule {
    let placeholders = Placeholders::default().literal("CONTROLLER", controller_user());
    let records = Policy::new(ID, "", include_str!("records.yaml"), &placeholders, Namespace::KIND, |live| {
        let copy = RecordCopy { author: SOMEONE_ELSE.into(), record: serde_json::json!({}), ..RecordCopy::default() };
        creation_probe(live, AuditRecord::KIND, AuditRecord::manifest(&copy, Timestamp::now()))
    });
    let yaml = include_str!("acceptances.yaml");
    let acceptances = Policy::new(ID, "-acceptances", yaml, &placeholders, Namespace::KIND, |live| {
        creation_probe(
            live,
            AcceptedFinding::KIND,
            Acceptance { by: SOMEONE_ELSE.into(), ..Default::default() }.manifest(),
        )
    });
    Rule {
        id: ID,
        summary: "audit records are only ever added, and they and accepted findings bear their author's own name",
        explanation: "A history that someone can edit, or write in a colleague's name, proves nothing to an auditor.",
        remedy: "Leave the records as they are. The controller prunes them once they are older than `audit.retention`.",
        policies: vec![records, acceptances],
        ..Rule::default()
    }
}

/// Tries to create an object of one of tenure's kinds, where the caller may and its CRD is there or about to be.
pub fn creation_probe(live: &LiveReader, kind: &Kind, object: Value) -> Result<Option<Probe>> {
    let write = Write::creation_of(live.name(), kind, object)?;
    let is_installed = live.serves(kind)? || if_allowed(live.find(&crd_of(kind)))?.flatten().is_some();
    Ok((is_installed && live.allows(None, &write.access())?).then(|| Probe::refused(write)))
}
