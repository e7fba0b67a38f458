//! Rules, operations and the audit log. The engine knows no area and no terminal.

mod area;
pub mod audit;
mod change;
mod command;
mod error;
mod managed;
mod policy;
mod reconcile;
mod redact;
mod rule;
mod store_view;
mod styled_text;
mod table;

use std::sync::Arc;

pub use area::*;
pub use change::*;
pub use command::*;
pub use error::*;
pub use managed::*;
pub use policy::*;
pub use reconcile::*;
pub use redact::*;
pub use rule::*;
pub use store_view::*;
pub use styled_text::*;
pub use table::*;

use crate::settings::Folders;
use crate::sources::{Snapshot, Sources, WriteKey};

pub struct Engine {
    pub registry: Arc<Registry>,
    pub sources: Sources,
    pub folders: Folders,
    pub audit: audit::AuditLog,
    pub journal: Journal,
    /// Absent when read-only. Only a confirmed plan and the keeper of managed objects use it.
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
    pub fn venues(&self, venue: Venue) -> Vec<String> {
        let is_apic = |name: &String| self.sources.apic().is_some_and(|apic| apic.name == name);
        let names = self.sources.store().snapshot().into_iter().map(|source| source.name.to_string());
        names.filter(|name| is_apic(name) == (venue == Venue::Apic)).collect()
    }

    pub fn is_readonly(&self, source: &str) -> bool {
        self.key.is_none() || self.registry.settings.is_readonly(source)
    }
}
