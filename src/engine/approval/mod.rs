//! A second person. Whoever needs one files an `ApprovalRequest`, and a colleague answers it in the cluster's one
//! `ApprovalLedger` object. That is a single object because a policy must hold for every param that it is given.

mod gate;
mod permits;

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub(super) use gate::{Gate, has_standing_approval};
pub use permits::permits;

use super::{DesiredChange, LiveReader, OWN_GROUP, PlanDocument, Result, own_crd, own_object};
use crate::sources::{Action, Key, Kind, Meta, Object, ObjectRef, Projection, Source, Write};
use crate::text::Str;
use crate::{kind, shapes};

/// The rule whose policies hold break-glass to an approval.
pub const SECOND_PERSON: &str = "second-person";
pub const APPROVAL_KINDS: [&Kind; 2] = [ApprovalLedger::KIND, ApprovalRequest::KIND];
const PART: &str = "approval";
const UNANSWERED_FOR: SignedDuration = SignedDuration::from_hours(24);

/// Which plans wait for a second person.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum ApprovalMode {
    #[default]
    None,
    BreakGlass,
    // Break-glass too.
    Destructive,
}

shapes! {
    struct ApprovalLedger { metadata: Meta, spec: LedgerSpec }
    struct LedgerSpec {
        mode: ApprovalMode,
        /// By the id of the request.
        rulings: BTreeMap<Str, Ruling>,
    }
    struct Ruling {
        approved: bool,
        /// The server vouches for this, and that an approval is not to the same person.
        by: Str,
        to: Str,
        digest: String,
        /// The waived requests that the server lets through.
        permits: Vec<String>,
        expires: Timestamp,
        reason: String,
    }

    struct ApprovalRequest { metadata: Meta, spec: RequestSpec }
    struct RequestSpec {
        /// The server vouches for this.
        requester: Str,
        title: String,
        command: String,
        reason: String,
        /// The target's name, as it is typed to confirm.
        name: String,
        /// The plan's document. As text it keeps its nulls, which the API server would not.
        plan: String,
        /// What the requester's review said beside the plan.
        notes: Vec<String>,
    }
}

kind!(ApprovalLedger, OWN_GROUP, "approvalledgers", global, advisory());
kind!(ApprovalRequest, OWN_GROUP, "approvalrequests", global, advisory());

impl ApprovalLedger {
    pub const NAME: &str = "tenure";

    pub fn reference() -> ObjectRef {
        Self::KIND.named(Key::global(Self::NAME))
    }

    pub fn crd() -> Value {
        let (text, time) = (json!({"type": "string"}), json!({"type": "string", "format": "date-time"}));
        let ruling = json!({
            "type": "object",
            "required": ["approved", "by", "to", "digest", "expires"],
            "properties": {
                "approved": {"type": "boolean"}, "by": text, "to": text, "digest": text, "expires": time, "reason": text,
                "permits": {"type": "array", "items": text},
            },
        });
        let fields = json!({
            "mode": {"type": "string", "enum": ["none", "break-glass", "destructive"]},
            "rulings": {"type": "object", "additionalProperties": ruling},
        });
        own_crd(
            Self::KIND,
            "Which of tenure's plans need a second person, and their answers.",
            &[("Mode", "mode")],
            fields,
        )
    }

    pub fn manifest(mode: ApprovalMode) -> Value {
        own_object(Self::KIND, Self::NAME, PART, json!({"mode": mode}))
    }

    pub fn read(live: &LiveReader) -> Result<LedgerSpec> {
        Ok(live.get::<Self>(&Key::global(Self::NAME))?.unwrap_or_default().spec)
    }

    pub fn in_source(source: &Source) -> Option<&LedgerSpec> {
        source.get::<Self>(&Key::global(Self::NAME)).map(|it| &it.spec)
    }

    /// The merge patch that sets or removes one ruling.
    pub fn patch(id: &str, ruling: Option<&Ruling>) -> Value {
        json!({"spec": {"rulings": {id: ruling}}})
    }
}

impl Ruling {
    pub fn has_expired(&self) -> bool {
        self.expires <= Timestamp::now()
    }
}

impl ApprovalRequest {
    pub fn crd() -> Value {
        let about = "A plan of tenure's that waits for a second person.";
        own_crd(Self::KIND, about, &[("Requester", "requester"), ("Title", "title")], Value::Null)
    }

    pub fn manifest(id: &str, spec: &RequestSpec) -> Value {
        own_object(Self::KIND, id, PART, spec)
    }

    pub fn id(&self) -> &Str {
        &self.metadata.name
    }

    pub fn short_id(&self) -> &str {
        self.id().get(..8).unwrap_or(self.id())
    }

    pub fn plan(&self) -> serde_json::Result<PlanDocument> {
        serde_json::from_str(&self.spec.plan)
    }

    /// Nobody answered it in time.
    pub fn has_lapsed(&self) -> bool {
        self.metadata.creation_timestamp.is_some_and(|asked| asked + UNANSWERED_FOR < Timestamp::now())
    }
}

/// The writes that take a request and its answer out of the cluster.
pub(super) fn withdrawal(live: &LiveReader, id: &str) -> Result<Vec<Write>> {
    let answered = live.find(&ApprovalLedger::reference())?.filter(|it| !it.json["spec"]["rulings"][id].is_null());
    let request = live.find(&ApprovalRequest::KIND.named(Key::global(id)))?;
    let writes = answered.map(|it| Write::patch(it, ApprovalLedger::patch(id, None)));
    let writes = writes.into_iter().chain(request.map(|it| Write::new(it, Action::Delete)));
    Ok(writes.map(|write| Write { may_be_overtaken: true, ..write }).collect())
}

/// A policy has no clock, so the controller removes what has expired.
pub fn expired_approvals(source: &Source) -> Vec<DesiredChange> {
    let Some(LedgerSpec { rulings, .. }) = ApprovalLedger::in_source(source) else { return Vec::new() };
    let expired = rulings.iter().filter(|(_, ruling)| ruling.has_expired()).map(|(id, _)| DesiredChange::Adjust {
        object: ApprovalLedger::reference(),
        patch: ApprovalLedger::patch(id, None),
        mandate: ApprovalLedger::reference(),
    });
    let is_over = |it: &&ApprovalRequest| rulings.get(it.id()).map_or(it.has_lapsed(), Ruling::has_expired);
    expired.chain(source.all().filter(is_over).map(|it| DesiredChange::Remove(it.reference()))).collect()
}
