//! Moving a system between tenants with nothing recreated.
//!
//! A move is stages of [`object_edit::ObjectEdit`]s. Each goes to the cluster, or to Git where Flux would revert it.

mod access;
mod baseline;
mod bystanders;
mod capsule;
mod files;
mod gate;
mod handover;
mod impact;
mod job;
mod namespace;
mod object_edit;
mod side;
mod stage;
mod transfer;
mod variables;

use std::path::PathBuf;

pub use handover::HandOver;
pub use job::MARKED;
pub use namespace::Move;
pub use side::SUSPENDED_BY;

use crate::engine::{LiveReader, Result};
use crate::sources::Checkout;

#[derive(clap::Args)]
pub struct Repos {
    /// A checkout to commit the edits to; without one they are only shown
    #[arg(long, value_name = "DIR")]
    repo: Vec<PathBuf>,
}

impl Repos {
    /// Absolute, because the move may be resumed from another folder.
    fn roots(&self, live: &LiveReader) -> Result<Vec<PathBuf>> {
        let folders = if self.repo.is_empty() { &live.settings().flux.checkouts } else { &self.repo };
        Ok(folders
            .iter()
            .map(|folder| Checkout::open(folder).map(|checkout| checkout.root))
            .collect::<Result<_, _>>()?)
    }
}
