//! What spans all areas: the overview, findings, rules and audit views, deleting, and enforcement.

mod audit;
mod delete;
mod doctor;
pub mod enforce;
mod operations;
mod overview;
mod release;
mod rules;
mod search;
mod tenant_delete;
mod volumes;

use crate::areas::tenancy::rbac;
use crate::engine::{
    Area, CommandDef, OperationObject, SecretFields, StoreQuery, ValidatingAdmissionPolicy,
    ValidatingAdmissionPolicyBinding, operation_crd,
};
use crate::sources::{Key, ObjectRef, Projection, group_of};

pub fn area(others: &[Area]) -> Area {
    Area {
        kinds: &[ValidatingAdmissionPolicy::KIND, ValidatingAdmissionPolicyBinding::KIND, OperationObject::KIND],
        secrets: &[SecretFields { group: "", kinds: &["Secret"], paths: &["data.*", "stringData.*"] }],
        rules: vec![release::rule(), enforce::rule(others)],
        tables: vec![
            &overview::TABLE,
            &rules::FINDINGS,
            &rules::RULES,
            &audit::TABLE,
            &operations::TABLE,
            &search::TABLE,
        ],
        commands: vec![
            CommandDef::read_command::<doctor::Doctor>(),
            CommandDef::of::<delete::Delete>(),
            CommandDef::of::<tenant_delete::DeleteTenant>(),
            CommandDef::of::<release::Release>(),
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
        installs: Some(StoreQuery { kinds: &[], answer: |_| vec![operation_crd()] }),
        operator_rights: || {
            let kind = OperationObject::KIND;
            vec![
                rbac::rule(kind.group, &[kind.plural], &["create", "update", "delete"]),
                rbac::rule("", &["persistentvolumes"], &["get"]),
            ]
        },
        ..Area::named("platform")
    }
}
