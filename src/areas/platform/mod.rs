//! What spans all areas: the overview, findings, rules and audit views, deleting, and enforcement.

mod approval;
mod delete;
mod doctor;
pub mod enforce;
mod findings;
mod history;
mod objects;
mod operations;
mod overview;
mod release;
mod rules;
mod search;
mod tenant_delete;
mod time;
mod volumes;

use crate::areas::tenancy::rbac;
use crate::engine::approval::{ApprovalLedger, ApprovalRequest};
use crate::engine::audit::{AuditRecord, history_crd};
use crate::engine::triage::{AcceptedFinding, FindingLog};
use crate::engine::{
    Area, CommandDef, OWN_GROUP, OperationObject, SecretFields, StoreQuery, ValidatingAdmissionPolicy,
    ValidatingAdmissionPolicyBinding, operation_crd,
};
use crate::sources::{Key, ObjectRef, Projection, group_of};

pub fn area(others: &[Area]) -> Area {
    Area {
        kinds: &[
            ValidatingAdmissionPolicy::KIND,
            ValidatingAdmissionPolicyBinding::KIND,
            OperationObject::KIND,
            ApprovalLedger::KIND,
            ApprovalRequest::KIND,
            AcceptedFinding::KIND,
            FindingLog::KIND,
            AuditRecord::KIND,
        ],
        secrets: &[SecretFields { group: "", kinds: &["Secret"], paths: &["data.*", "stringData.*"] }],
        rules: vec![release::rule(), enforce::rule(others), history::rule(), approval::rule(others)],
        tables: vec![
            &overview::TABLE,
            &findings::TABLE,
            &rules::RULES,
            &history::TABLE,
            &operations::TABLE,
            &search::TABLE,
            &objects::TABLE,
        ],
        commands: vec![
            CommandDef::read_command::<doctor::Doctor>(),
            CommandDef::of::<delete::Delete>(),
            CommandDef::of::<tenant_delete::DeleteTenant>(),
            CommandDef::of::<release::Release>(),
            CommandDef::of::<approval::Approve>(),
            CommandDef::of::<approval::Reject>(),
            CommandDef::of::<findings::Accept>(),
            CommandDef::of::<findings::Reopen>(),
            CommandDef::of::<enforce::Install>(),
            CommandDef::read_command::<enforce::EnforceStatus>(),
            CommandDef::read_command::<enforce::Export>(),
            CommandDef::of::<enforce::Uninstall>(),
        ],
        owner: |source, object| {
            let (meta, owner) = (object.meta(), object.meta().owner_references.first()?);
            let reference =
                ObjectRef::new(group_of(&owner.api_version), &owner.kind, Key::new(&meta.namespace, &owner.name));
            let is_global = source.kinds().any(|(kind, _)| kind.describes(&reference) && !kind.namespaced);
            Some(if is_global { ObjectRef { key: Key::global(&owner.name), ..reference } } else { reference })
        },
        cascade: volumes::losses,
        finalizers: volumes::FINALIZERS,
        impact: volumes::impact,
        installs: Some(StoreQuery {
            kinds: &[],
            answer: |_| {
                vec![operation_crd(), history_crd(), ApprovalLedger::crd(), AcceptedFinding::crd(), FindingLog::crd()]
            },
        }),
        operator_rights: || {
            let kept = [OperationObject::KIND.plural, AcceptedFinding::KIND.plural];
            let own = [
                rbac::rule(OWN_GROUP, &kept, &["create", "update", "delete"]),
                rbac::rule("", &["persistentvolumes"], &["get"]),
            ];
            own.into_iter().chain(enforce::rights_to_record_and_ask()).collect()
        },
        ..Area::named("platform")
    }
}
