//! Moving a system between tenants with nothing recreated.
//!
//! A move is stages of [`object_edit::ObjectEdit`]s. Each goes to the cluster, or to Git where Flux would revert it.

mod access;
mod baseline;
mod bystanders;
mod capsule;
mod commit;
mod declarers;
mod files;
mod forecast;
mod gate;
mod handover;
mod impact;
mod job;
mod namespace;
mod new_owner;
mod object_edit;
mod side;
mod stage;
mod transfer;
mod variables;
mod waits;

use std::path::PathBuf;

pub use commit::GitCommit;
pub use handover::HandOver;
pub use namespace::Move;
pub use side::SUSPENDED_BY;

use super::settings::{FluxSettings, checkout_roots};
use crate::engine::{LiveReader, Result};

#[derive(clap::Args)]
pub struct Repos {
    /// A checkout to commit the edits to; without one they are only shown
    #[arg(long, value_name = "DIR")]
    repo: Vec<PathBuf>,
}

impl Repos {
    fn roots(&self, live: &LiveReader) -> Result<Vec<PathBuf>> {
        Ok(checkout_roots(if self.repo.is_empty() {
            &live.settings().section::<FluxSettings>().checkouts
        } else {
            &self.repo
        })?)
    }
}
