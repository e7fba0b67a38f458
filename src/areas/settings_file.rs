//! The settings file, with each area's section.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::clusternet::ClusternetSettings;
use super::flux::FluxSettings;
use super::gardener::GardenerSettings;
use super::tenancy::TenancySettings;
use crate::engine::HouseRules;
use crate::settings::{AuditSettings, ContextSettings, Folders, Settings, expand_home};
use crate::sources::{BadInput, read_toml};
use crate::text::Str;

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct SettingsFile {
    pub theme: Option<String>,
    pub readonly: bool,
    pub contexts: BTreeMap<Str, ContextSettings>,
    /// Files and folders of house rules.
    pub rules: Vec<PathBuf>,
    #[serde(skip)]
    pub house_rules: HouseRules,
    pub audit: AuditSettings,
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
        file.flux.checkouts.iter_mut().for_each(expand_home);
        for path in &mut file.rules {
            expand_home(path);
            *path = folders.config.join(&path);
        }
        Ok(file)
    }

    /// Reads the house rules that the settings name, and those at these paths.
    pub fn with_rules(mut self, paths: &[PathBuf]) -> Result<Self, BadInput> {
        self.rules.extend_from_slice(paths);
        if !self.rules.is_empty() {
            self.house_rules = HouseRules::load(&self.rules, &super::registry(self.clone()))?;
        }
        Ok(self)
    }
}

impl From<SettingsFile> for Settings {
    fn from(file: SettingsFile) -> Self {
        let SettingsFile { theme, readonly, contexts, house_rules, audit, tenancy, flux, clusternet, gardener, .. } =
            file;
        let rules = Vec::from_iter((!house_rules.documents.is_empty()).then_some(HouseRules::FILE));
        let shape_rules = serde_json::json!({
            "rules": rules, "audit": audit, "tenancy": tenancy, "clusternet": clusternet, "gardener": gardener,
        });
        let for_controller = toml::to_string(&shape_rules).expect("settings can be written as they were read");
        let mut sections = http::Extensions::new();
        sections.insert(house_rules);
        sections.insert(tenancy);
        sections.insert(flux);
        sections.insert(clusternet);
        sections.insert(gardener);
        Self { theme, readonly, contexts, audit, for_controller, sections }
    }
}
