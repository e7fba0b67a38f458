//! Rules, operations and the audit log. The engine knows no area and no terminal.

pub mod approval;
mod area;
pub mod audit;
mod change;
mod command;
mod error;
mod house;
mod managed;
mod matrix;
mod operations;
mod plan;
mod policy;
mod reader;
mod reconcile;
mod redact;
mod rule;
mod store_view;
mod styled_text;
mod table;
pub mod triage;

use std::sync::Arc;

pub use area::{Area, Gauge, Registry, StoreQuery, TenantDeclaration, TenantResource, TenantScope};
use change::AnyJob;
pub use change::{
    Check, Confirmed, Consent, FollowUp, Job, JobOutline, Judged, LaterStage, Operation, Progress, Run, RunObserver,
    RunOptions, StageOutcome, Verdict, VerdictKind, checklist, decisions, review, review_json, says_something,
};
pub use command::{Answer, CommandDef, Form, ReadCommand, shell_words};
pub use error::{Error, ErrorClass, Result, if_allowed};
use house::evaluate_house_rule;
pub use house::{HOUSE, HouseRule, HouseRules};
pub use managed::{
    MANAGED_BY, OWN_GROUP, PART, is_as_desired, is_managed, is_own_crd, managed, managed_scope, own_crd, own_object,
    reference_of, replacement,
};
pub use matrix::{Invocation, Matrix, MatrixDef, MatrixLine};
pub use operations::{
    AnnotatedOperation, GivenConsent, Journal, JournalContents, Locks, OperationList, OperationObject, OperationRecord,
    Phase, operation_crd, replace_file,
};
use operations::{SharedCopy, Sharing, lock_verdicts};
pub use plan::{
    BackendRef, Cascade, Change, ClusterWrite, Content, Forecast, KindServed, Loss, LossDocument, Plan, PlanDocument,
    Preconditions, Recovery, Risk, Section, StageDocument, Step, StepDocument, Wait, WaitCondition, WriteAccess, event,
    loss_tree, merge_patch_between, short_digest, unknown_losses,
};
use policy::evaluate_policies;
pub use policy::{
    ADMISSION, Admission, Authorizer, CelInput, Decision, ENFORCEMENT, FILLED_IN, INEFFECTIVE, POLICY_KINDS, Params,
    Placeholders, Policy, PolicyState, Probe, ProbeResult, Prober, REASON_EXTRA, ValidatingAdmissionPolicy,
    ValidatingAdmissionPolicyBinding, prove, prove_waiver, right_to_waive_directly, unwaived, waiver_group, waiving,
    with_waiver,
};
pub use reader::{LiveReader, concurrently};
pub use reconcile::{DesiredChange, FINDING, Reconciler, differences, run_controller_pass};
pub use redact::{SecretFields, is_redacted, to_yaml};
pub use rule::{Finding, Gap, Objection, Rule, RuleEvaluator, RuleResult, Severity};
pub use store_view::{Report, RuleResults, StoreView, connection_cell, this_minute};
pub use styled_text::{Line, StyledText, Tone};
pub use table::{
    Cell, CellValue, Columns, Link, Query, Row, Share, Table, TableData, Term, markdown_text, usual_width, write_csv,
    write_markdown,
};

use crate::settings::Folders;
use crate::sources::{BackendKind, Snapshot, Sources, WriteKey};
use crate::text::Str;

pub struct Engine {
    pub registry: Arc<Registry>,
    pub sources: Sources,
    pub folders: Folders,
    pub audit: audit::AuditLog,
    pub journal: Journal,
    /// Absent when read-only. Only the executor uses it.
    key: Option<WriteKey>,
}

impl Engine {
    pub fn new(registry: Arc<Registry>, sources: Sources, key: Option<WriteKey>, folders: Folders) -> Arc<Self> {
        let journal = Journal::in_folder(&folders.state);
        Self::with_journal(registry, sources, key, folders, journal)
    }

    pub fn with_journal(
        registry: Arc<Registry>,
        sources: Sources,
        key: Option<WriteKey>,
        folders: Folders,
        journal: Journal,
    ) -> Arc<Self> {
        let audit = audit::AuditLog::in_folder(&folders.state);
        Arc::new(Self { registry, sources, folders, audit, journal, key })
    }

    pub fn store_view(self: &Arc<Self>, sources: Snapshot) -> StoreView {
        StoreView { engine: self.clone(), sources }
    }

    /// The names of the sources of one kind. Files count as a cluster.
    pub fn sources_of(&self, kind: BackendKind) -> Vec<Str> {
        self.sources.store().snapshot().into_iter().filter(|it| it.backend == kind).map(|it| it.name).collect()
    }

    fn write_key(&self, source: &str) -> Result<&WriteKey> {
        self.key.as_ref().filter(|_| !self.is_readonly(source)).ok_or_else(|| Error::ReadOnly(source.into()))
    }

    pub fn is_readonly(&self, source: &str) -> bool {
        self.key.is_none() || self.registry.settings.is_readonly(source)
    }
}
