//! The `[clusternet]` section of the settings file.

use serde::{Deserialize, Serialize};

use crate::settings::{InvalidSetting, NameFormat};
use crate::text::Str;

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct ClusternetSettings {
    /// User names of Clusternet's controllers, beside the stock ones.
    pub controllers: Vec<Str>,
    /// Further generated resources to protect, as `plural.group`.
    pub generated: Vec<Str>,
}

impl ClusternetSettings {
    pub fn check(&self) -> Result<(), InvalidSetting> {
        const RESOURCE: NameFormat = NameFormat { noun: "a resource as plural.group", pattern: "^[a-z0-9.-]+$" };
        RESOURCE.check("clusternet.generated", &self.generated)
    }
}
