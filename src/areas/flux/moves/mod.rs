//! Moving a system between tenants with nothing recreated.
//!
//! A move is stages of [`object_edit::ObjectEdit`]s. Each goes to the cluster, or to Git where Flux would revert it.

mod access;
mod accounts;
mod baseline;
mod capsule;
mod checkouts;
mod custody;
mod declarers;
mod forecast;
mod gate;
mod handover;
mod impact;
mod job;
mod namespace;
mod new_owner;
mod object_edit;
mod origin;
mod rename;
mod side;
mod stage;
mod transfer;
mod variables;
mod waits;
mod writes;

use std::path::PathBuf;

pub use checkouts::GitCommit;
pub use handover::HandOver;
pub use namespace::Move;
pub use side::SUSPENDED_BY;

use super::settings::{FluxSettings, checkout_roots};
use crate::engine::{LiveReader, Result};
use crate::misuse;
use checkouts::{CommitDelivery, Workspace};

#[derive(clap::Args)]
pub struct Repos {
    /// A checkout to commit the edits to; without one they are only shown
    #[arg(long, value_name = "DIR")]
    repo: Vec<PathBuf>,
    /// Push each commit on a branch of its own, and open a pull request for it
    #[arg(long)]
    pull_request: bool,
}

impl Repos {
    fn workspace(&self, clusters: Vec<LiveReader>) -> Result<Workspace> {
        let configured = &clusters[0].settings().section::<FluxSettings>().checkouts;
        let roots = checkout_roots(if self.repo.is_empty() { configured } else { &self.repo })?;
        if self.pull_request && roots.is_empty() {
            misuse!("--pull-request needs a checkout; give it with --repo");
        }
        Ok(Workspace { delivery: CommitDelivery::new(&clusters[0], &roots, self.pull_request)?, clusters, roots })
    }
}
