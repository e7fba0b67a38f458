//! The settings file, with each area's section.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::clusternet::ClusternetSettings;
use super::flux::FluxSettings;
use super::gardener::GardenerSettings;
use super::tenancy::TenancySettings;
use crate::settings::{ContextSettings, Folders, Settings};
use crate::sources::{BadInput, read_toml};
use crate::text::Str;

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct SettingsFile {
    pub theme: Option<String>,
    pub readonly: bool,
    pub contexts: BTreeMap<Str, ContextSettings>,
    pub tenancy: TenancySettings,
    pub flux: FluxSettings,
    pub clusternet: ClusternetSettings,
    pub gardener: GardenerSettings,
}

impl SettingsFile {
    pub fn load(folders: &Folders) -> Result<Self, BadInput> {
        let path = folders.config.join("config.toml");
        // Only absence means defaults: an unreadable file may hold `readonly = true`.
        if path.symlink_metadata().is_err_and(|error| error.kind() == std::io::ErrorKind::NotFound) {
            return Ok(Self::default());
        }
        let mut file: Self = read_toml(&path)?;
        let checked = file.tenancy.check().and(file.clusternet.check()).and(file.gardener.check());
        checked.map_err(|cause| BadInput::new(path.display(), cause))?;
        file.flux.expand_home();
        Ok(file)
    }
}

impl From<SettingsFile> for Settings {
    fn from(SettingsFile { theme, readonly, contexts, tenancy, flux, clusternet, gardener }: SettingsFile) -> Self {
        let shape_rules = serde_json::json!({"tenancy": tenancy, "clusternet": clusternet, "gardener": gardener});
        let for_controller = toml::to_string(&shape_rules).expect("settings can be written as they were read");
        let mut sections = http::Extensions::new();
        sections.insert(tenancy);
        sections.insert(flux);
        sections.insert(clusternet);
        sections.insert(gardener);
        Self { theme, readonly, contexts, for_controller, sections }
    }
}
