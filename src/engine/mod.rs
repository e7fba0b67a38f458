//! Rules, operations and the audit log. The engine knows no area and no terminal.

mod area;
pub mod audit;
mod change;
mod command;
mod error;
mod managed;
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

use std::sync::Arc;

pub use area::*;
pub use change::*;
pub use command::*;
pub use error::*;
pub use managed::*;
pub use operations::*;
pub use plan::*;
pub use policy::*;
pub use reader::*;
pub use reconcile::*;
pub use redact::*;
pub use rule::*;
pub use store_view::*;
pub use styled_text::*;
pub use table::*;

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

    fn append_audit(&self, record: &audit::Record) -> Result<audit::Head> {
        self.audit
            .append(record)
            .map_err(Error::io(format!("the audit log {} cannot be written", self.audit.path.display())))
    }

    pub fn is_readonly(&self, source: &str) -> bool {
        self.key.is_none() || self.registry.settings.is_readonly(source)
    }
}
