//! What the team has said and seen of findings: which are accepted, and when each was first seen. Both are kept in the
//! cluster. In files they would be claims, so there they count for nothing.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use jiff::Timestamp;
use regex::Regex;
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    Finding, LiveReader, OWN_GROUP, Report, Result, Severity, StoreView, own_crd, own_object, replacement, short_digest,
};
use crate::sources::{Attribution, BackendKind, Key, Kind, Meta, ObjectRef, Projection, Source};
use crate::text::Str;
use crate::{kind, shapes};

pub const TRIAGE_KINDS: [&Kind; 2] = [AcceptedFinding::KIND, FindingLog::KIND];
const PART: &str = "findings";
/// So many fit into one object. Errors come first.
const MOST_LOGGED: usize = 20_000;

shapes! {
    struct AcceptedFinding { metadata: Meta, spec: Acceptance }
    struct Acceptance {
        rule: Str,
        object: ObjectRef,
        uid: Str,
        /// Each finding as it was, with its severity.
        findings: Vec<String>,
        until: Timestamp,
        reason: String,
        by: Str,
    }

    struct FindingLog { metadata: Meta, spec: FindingLogSpec }
    struct FindingLogSpec { first_seen: BTreeMap<String, Timestamp> }
}

kind!(AcceptedFinding, OWN_GROUP, "acceptedfindings", global, advisory());
kind!(FindingLog, OWN_GROUP, "findinglogs", global, advisory());

/// A finding that does not count, for now.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Accepted {
    #[serde(flatten)]
    pub finding: Arc<Finding>,
    pub until: Timestamp,
    pub reason: String,
    pub accepted_by: Str,
}

/// Names one rule's findings on one object.
pub fn finding_id(rule: &str, object: &ObjectRef) -> String {
    short_digest(&json!([rule, object]).to_string())
}

/// A finding does not change by growing older.
fn without_ages(text: &str) -> Cow<'_, str> {
    static AGE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\bfor \d+[smhd]\b").expect("valid pattern"));
    AGE.replace_all(text, "")
}

impl Acceptance {
    pub fn describe(severity: Severity, message: &str) -> String {
        format!("{}: {message}", severity.word())
    }

    pub fn is_of(&self, finding: &Finding) -> bool {
        let now = Self::describe(finding.severity, &finding.message);
        (&*self.rule, &self.object, &self.uid) == (finding.rule, &finding.object, &finding.uid)
            && self.findings.iter().any(|then| without_ages(then) == without_ages(&now))
    }

    pub fn manifest(&self) -> Value {
        own_object(AcceptedFinding::KIND, &finding_id(&self.rule, &self.object), PART, self)
    }
}

impl AcceptedFinding {
    pub fn crd() -> Value {
        let columns = [("Rule", "rule"), ("Object", "object.name"), ("Until", "until"), ("By", "by")];
        let fields = json!({"until": {"type": "string", "format": "date-time"}});
        own_crd(Self::KIND, "A finding of tenure's that the team has set aside.", &columns, fields)
    }
}

impl FindingLog {
    const NAME: &str = "tenure";

    pub fn crd() -> Value {
        own_crd(Self::KIND, "When tenure's controller first saw each finding.", &[], Value::Null)
    }

    pub fn manifest(first_seen: BTreeMap<String, Timestamp>) -> Value {
        own_object(Self::KIND, Self::NAME, PART, FindingLogSpec { first_seen })
    }

    /// Adds the report's new findings, and forgets those that are gone. What a gap hides may not be gone.
    ///
    /// It is the controller's bookkeeping, like its Lease, and so is not audited.
    pub fn update(live: &LiveReader, source: &Source, report: &Report) -> Result<()> {
        let (now, log) =
            (Timestamp::from_second(Timestamp::now().as_second()).unwrap_or_default(), Key::global(Self::NAME));
        let updated = |known: &BTreeMap<String, Timestamp>| {
            let findings = report.findings.iter().chain(report.accepted.iter().map(|it| &it.finding));
            let ids = findings.map(|it| finding_id(it.rule, &it.object));
            let ids = ids.chain(known.keys().filter(|_| !report.gaps.is_empty()).cloned());
            let seen: BTreeMap<_, _> = itertools::Itertools::unique(ids)
                .take(MOST_LOGGED)
                .map(|id| (id.clone(), *known.get(&id).unwrap_or(&now)))
                .collect();
            (seen != *known).then_some(seen)
        };
        let held = source.get::<Self>(&log).cloned().unwrap_or_default();
        if !source.knows_all(Self::KIND) || updated(&held.spec.first_seen).is_none() {
            return Ok(());
        }
        // The store may lag behind the last write.
        let Some(first_seen) = updated(&live.get::<Self>(&log)?.unwrap_or_default().spec.first_seen) else {
            return Ok(());
        };
        let write = match live.find(&Self::KIND.named(log))? {
            Some(stored) => replacement(stored, &Self::manifest(first_seen)),
            None => live.creation(Self::manifest(first_seen))?,
        };
        let key = live.engine().write_key(live.name())?;
        Ok(live.cluster().wait(live.cluster().write(key, &write, &Attribution::default()))?)
    }
}

impl StoreView {
    /// The finding's own cluster, or for another backend's finding, any cluster.
    fn keepers_of<'a>(&'a self, finding: &'a Finding) -> impl Iterator<Item = &'a Source> {
        let is_foreign = self.source(&finding.source).is_some_and(|it| it.backend != BackendKind::CLUSTER);
        let clusters = self.sources.iter().filter(|it| self.engine.sources.cluster(&it.name).is_some());
        clusters.filter(move |it| is_foreign || it.name == finding.source)
    }

    /// The acceptance of this rule on this object, though it may have ended or be of what the finding was before.
    pub fn acceptance<'a>(&'a self, finding: &'a Finding) -> Option<&'a Acceptance> {
        let mut keepers = self.keepers_of(finding).filter(|it| it.all::<AcceptedFinding>().next().is_some());
        keepers
            .find_map(|it| it.get::<AcceptedFinding>(&Key::global(&finding_id(finding.rule, &finding.object))))
            .map(|it| &it.spec)
    }

    pub(super) fn accepted(&self, finding: &Arc<Finding>) -> Option<Accepted> {
        let it = self.acceptance(finding).filter(|it| it.until > Timestamp::now() && it.is_of(finding))?;
        Some(Accepted {
            finding: finding.clone(),
            until: it.until,
            reason: it.reason.clone(),
            accepted_by: it.by.clone(),
        })
    }

    pub fn first_seen(&self, finding: &Finding) -> Option<Timestamp> {
        let mut logs = self.keepers_of(finding).filter_map(|it| it.get::<FindingLog>(&Key::global(FindingLog::NAME)));
        logs.find_map(|log| log.spec.first_seen.get(&finding_id(finding.rule, &finding.object)).copied())
    }
}
