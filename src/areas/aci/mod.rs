//! Cisco ACI: which cluster owns what in a fabric, and adding or removing exactly one cluster.

mod clashes;
mod clusters;
mod input;
mod liveness;
mod names;
mod ownership;
mod provision;
mod restore;
mod rules;
mod steps;
mod table;
mod unprovision;

pub use input::{ApicAccess, ClusterReference, ProvisionInput};
pub use ownership::{FabricOwner, Ownership};
pub use provision::{FabricFacts, Flavor, blueprint};
pub use unprovision::{Removal, RemovalOptions};

use crate::engine::{Area, CommandDef, StoreQuery};
use crate::settings::Settings;
use crate::sources::Projection;
use crate::sources::apic::Fabric;

pub fn area(_: &Settings) -> Area {
    Area {
        kinds: &[Fabric::KIND, clusters::CniConfig::KIND],
        rules: rules::all(),
        tables: vec![&table::TABLE],
        commands: vec![
            CommandDef::of::<provision::Provision>(),
            CommandDef::of::<unprovision::Unprovision>(),
            CommandDef::of::<restore::Restore>(),
        ],
        tenant_declarations: Some(StoreQuery { kinds: &[Fabric::KIND], answer: table::tenant_declarations }),
        resources: Some(StoreQuery { kinds: clusters::KINDS, answer: table::resources }),
        impact: clusters::impact,
        owner: table::owner,
        ..Area::named("aci")
    }
}
