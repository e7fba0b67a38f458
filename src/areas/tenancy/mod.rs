//! Tenants and their namespaces: the ids and the index that every other area joins on.

mod access;
mod guards;
mod index;
mod kinds;
mod leftovers;
mod members;
mod membership_change;
mod namespace;
mod ownership;
mod people;
pub mod rbac;
mod settings;
mod tables;
mod tenant;

pub use guards::{CONTROLLER_NAMESPACE, system_namespaces};
pub use index::{Owners, Tenant};
pub use kinds::{CAPSULE, CAPSULE_LABEL, CapsuleTenant, ClusterRoleBinding, Namespace, RoleBinding};
pub use members::{Membership, tenant_bindings};
pub use namespace::check_name;
pub use people::{People, renamed};
pub use settings::TenancySettings;

use crate::engine::{Area, CommandDef, StoreQuery};
use crate::settings::Settings;
use crate::sources::Projection;

pub fn area(settings: &Settings) -> Area {
    Area {
        kinds: &[Namespace::KIND, RoleBinding::KIND, ClusterRoleBinding::KIND, CapsuleTenant::KIND],
        rules: vec![
            ownership::rule(settings),
            guards::system_namespace(),
            guards::foreign_tenant(),
            leftovers::foreign_access(),
            leftovers::half_marked(),
            leftovers::stuck_namespace(),
        ],
        tables: vec![&tables::TENANTS, &tables::TENANT],
        commands: vec![
            CommandDef::of::<tenant::CreateTenant>(),
            CommandDef::of::<tenant::ChangeMembers>(),
            CommandDef::of::<tenant::DeleteTenant>(),
            CommandDef::of::<namespace::CreateNamespace>(),
        ],
        tenant_declarations: Some(StoreQuery {
            kinds: &[Namespace::KIND, CapsuleTenant::KIND, ClusterRoleBinding::KIND],
            answer: index::tenant_declarations,
        }),
        resources: Some(StoreQuery { kinds: &[RoleBinding::KIND], answer: access::resources }),
        cascade: guards::capsule_cascade,
        finalizers: &["controller.projectcapsule.dev/"],
        impact: ownership::rights_lost,
        installs: Some(StoreQuery { kinds: &[Namespace::KIND], answer: |_| ownership::roles() }),
        operator_rights: members::operator_rights,
        reconciler: Some(members::RECONCILER),
        ..Area::named("tenancy")
    }
}

/// Set on a namespace while it changes tenants.
pub const MOVING: &str = "tenure.dev/moving-to";
