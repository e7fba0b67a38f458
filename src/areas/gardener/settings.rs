//! The `[gardener]` section of the settings file.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::settings::{InvalidSetting, NameFormat};
use crate::text::Str;

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct GardenerSettings {
    /// A legacy selector label, to the access restriction that it stands for.
    pub legacy_labels: BTreeMap<Str, Str>,
    /// The scheduler's `candidateDeterminationStrategy`, which no object shows.
    pub strategy: Strategy,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub enum Strategy {
    SameRegion,
    MinimalDistance,
}

impl Default for GardenerSettings {
    fn default() -> Self {
        Self {
            legacy_labels: [("seed.gardener.cloud/eu-access".into(), "eu-access-only".into())].into(),
            strategy: Strategy::SameRegion,
        }
    }
}

impl GardenerSettings {
    pub fn check(&self) -> Result<(), InvalidSetting> {
        NameFormat::LABEL.check("gardener.legacy-labels", self.legacy_labels.keys())
    }
}
