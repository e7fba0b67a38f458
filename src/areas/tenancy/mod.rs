//! Tenants and their namespaces: the ids and the index that every other area joins on.

mod access;
mod fence_impact;
mod former_members;
mod gone;
mod guards;
mod index;
mod kept_access;
mod kinds;
mod leftovers;
mod members;
mod membership_change;
mod namespace;
mod ownership;
mod people;
pub mod rbac;
mod revocation;
mod selection;
mod settings;
mod steering;
mod tables;
mod tampering;
mod tenant;

pub use gone::{ObjectsGone, PinnedObject};
pub use guards::{CONTROLLER_NAME, CONTROLLER_NAMESPACE, controller_user, system_namespaces};
pub use index::{Owners, Tenant};
pub use kinds::{CAPSULE, CAPSULE_LABEL, CapsuleTenant, ClusterRole, ClusterRoleBinding, Namespace, RoleBinding};
pub use members::{Membership, tenant_bindings};
pub use membership_change::MembershipChange;
pub use namespace::check_name;
pub use ownership::is_fenced;
pub use people::{People, renamed};
pub use revocation::Revocation;
pub use selection::Selection;
pub use settings::TenancySettings;
pub use tenant::tenant_form;

use crate::engine::{Area, CommandDef, StoreQuery};
use crate::settings::Settings;
use crate::sources::Projection;

pub fn area(settings: &Settings) -> Area {
    Area {
        kinds: &[Namespace::KIND, RoleBinding::KIND, ClusterRoleBinding::KIND, ClusterRole::KIND, CapsuleTenant::KIND],
        rules: vec![
            ownership::rule(settings),
            tampering::rule(settings),
            guards::system_namespace(),
            guards::foreign_tenant(),
            leftovers::foreign_access(),
            former_members::rule(),
            leftovers::half_marked(),
            leftovers::stuck_namespace(),
        ],
        tables: vec![&tables::TENANTS, &tables::TENANT],
        commands: vec![
            CommandDef::of::<tenant::CreateTenant>(),
            CommandDef::of::<tenant::ChangeMembers>(),
            CommandDef::of::<namespace::CreateNamespace>(),
        ],
        tenant_declarations: Some(StoreQuery {
            kinds: &[Namespace::KIND, CapsuleTenant::KIND, ClusterRoleBinding::KIND],
            answer: index::tenant_declarations,
        }),
        resources: Some(StoreQuery { kinds: &[RoleBinding::KIND], answer: access::resources }),
        cascade: guards::capsule_cascade,
        finalizers: &["controller.projectcapsule.dev/"],
        impact: fence_impact::impact,
        installs: Some(StoreQuery { kinds: &[Namespace::KIND], answer: |_| ownership::roles() }),
        operator_rights: members::operator_rights,
        reconciler: Some(members::RECONCILER),
        ..Area::named("tenancy")
    }
}

/// Set on a namespace while it changes tenants.
pub const MOVING: &str = "tenure.dev/moving-to";
