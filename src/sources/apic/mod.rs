//! Cisco APIC: its tree of managed objects, and a client that reads all of it or nothing.

mod attributes;
mod client;
mod dn;
mod edit;
pub(super) mod feed;
mod login;
mod read;
mod tree;
mod trust;

use std::sync::Arc;

pub use attributes::is_configurable;
pub use client::{Apic, Endpoint};
pub use dn::Dn;
pub use edit::ApicEdit;
pub use login::{AuthMethod, Credentials, rsa_key};
pub use tree::{FabricTree, ManagedObject, Use};
pub use trust::controller_trust;

use super::{BackendKind, Key, Meta, Source};
use crate::{kind, shapes};

pub const APIC: BackendKind = BackendKind {
    name: "apic",
    noun: "an APIC",
    flags: "--apic URL",
    not_connected: "No APIC is connected. Give --apic URL, with ACI_USERNAME and ACI_PASSWORD.",
};

shapes! {
    /// All that was read of one APIC. It is the only object of that source.
    struct Fabric { metadata: Meta, #[serde(skip)] tree: Arc<FabricTree> }
    /// Stands for one managed object in rows and findings. Its name is the DN.
    struct ApicObject { metadata: Meta }
}
kind!(Fabric, "apic.tenure.dev", "fabrics", global, in_backend(APIC));
kind!(ApicObject, "apic.tenure.dev", "apicobjects", global, in_backend(APIC));

impl Fabric {
    pub fn of(source: &Source) -> Option<&Arc<FabricTree>> {
        source.get::<Self>(&Key::default()).map(|fabric| &fabric.tree)
    }
}

impl ApicObject {
    pub fn at(dn: &Dn) -> Self {
        Self { metadata: Meta { name: dn.as_str().into(), ..Meta::default() } }
    }
}
