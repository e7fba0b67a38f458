//! The `[flux]` section of the settings file.

use std::path::PathBuf;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::sources::{BadInput, Checkout};

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct FluxSettings {
    /// The checkouts that a move commits to when no `--repo` is given.
    pub checkouts: Vec<PathBuf>,
    /// The `--repo` of `ops resume` and `ops undo`.
    #[serde(skip)]
    pub resumed_in: Vec<PathBuf>,
}

impl FluxSettings {
    /// A colleague who takes up a move may not have the checkouts that it began in, and then uses their own.
    pub fn checkouts_to_go_on_in(&self, began_in: &[PathBuf]) -> Result<Vec<PathBuf>, BadInput> {
        if !self.resumed_in.is_empty() {
            return checkout_roots(&self.resumed_in);
        }
        let here = began_in.iter().filter(|root| root.is_dir()).cloned().collect_vec();
        let own = if here.len() < began_in.len() { checkout_roots(&self.checkouts)? } else { Vec::new() };
        Ok(own.into_iter().chain(here).unique().collect())
    }
}

/// Absolute, because a move may be resumed from another folder.
pub fn checkout_roots(folders: &[PathBuf]) -> Result<Vec<PathBuf>, BadInput> {
    folders.iter().map(|folder| Ok(Checkout::open(folder)?.root)).collect()
}
