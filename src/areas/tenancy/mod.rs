//! Tenants and their namespaces: the ids and the index that every other area joins on.

mod access;
mod enrolment;
mod guards;
mod index;
mod kinds;
mod leftovers;
mod members;
mod namespace;
mod ownership;
mod people;
pub mod rbac;
mod tables;
mod tenant;

pub use guards::{CONTROLLER_NAMESPACE, system_namespaces};
pub use index::{Owners, Tenant};
pub use kinds::*;
pub use members::{Membership, tenant_bindings};
pub use namespace::check_name;
pub use people::{People, renamed};

use crate::engine::{Area, CommandDef, Reading};
use crate::settings::Settings;
use crate::sources::Lean;

pub fn area(settings: &Settings) -> Area {
    Area {
        kinds: &[Namespace::KIND, RoleBinding::KIND, ClusterRoleBinding::KIND, CapsuleTenant::KIND],
        rules: vec![
            ownership::rule(settings),
            guards::system_namespace(),
            guards::foreign_tenant(),
            leftovers::foreign_access(),
            leftovers::half_marked(),
        ],
        tables: vec![&tables::TENANTS, &tables::TENANT],
        commands: vec![
            CommandDef::of::<tenant::Create>(),
            CommandDef::of::<tenant::Change>(),
            CommandDef::of::<tenant::Dissolve>(),
            CommandDef::of::<namespace::Create>(),
        ],
        claims: Some(Reading {
            kinds: &[Namespace::KIND, CapsuleTenant::KIND, ClusterRoleBinding::KIND],
            answer: index::claims,
        }),
        holdings: Some(Reading { kinds: &[RoleBinding::KIND], answer: access::holdings }),
        cascade: guards::capsule_cascade,
        impact: ownership::rights_lost,
        installs: Some(Reading { kinds: &[Namespace::KIND], answer: |_| ownership::roles() }),
        operator_rights: members::operator_rights,
        upkeep: Some(members::UPKEEP),
        ..Area::named("tenancy")
    }
}

/// Set on a namespace while it changes tenants.
pub const MOVING: &str = "tenure.dev/moving-to";
