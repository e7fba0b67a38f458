//! The `[tenancy]` section of the settings file.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::settings::{InvalidSetting, NameFormat};
use crate::text::Str;

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct TenancySettings {
    pub label: Str,
    /// Another system's name for a tenant, to the tenant.
    pub aliases: BTreeMap<Str, Str>,
    /// Namespaces that can never be deleted, beside Kubernetes' own.
    pub system_namespaces: Vec<Str>,
    /// Prefixes of further namespace labels and annotations that only admins may change.
    pub protected_keys: Vec<Str>,
    /// Prefixes of keys that members may change, though they are in a platform's domain.
    pub open_keys: Vec<Str>,
    /// ClusterRoleBindings that are meant to outlast a membership, such as a view for everyone in the company.
    pub lasting_bindings: Vec<Str>,
}

impl Default for TenancySettings {
    fn default() -> Self {
        let system = ["flux-system", "clusternet-system", "clusternet-reserved", "capsule-system", "garden"];
        Self {
            label: "toolkit.fluxcd.io/tenant".into(),
            aliases: BTreeMap::new(),
            protected_keys: Vec::new(),
            open_keys: Vec::new(),
            lasting_bindings: Vec::new(),
            system_namespaces: system.map(Str::from).into(),
        }
    }
}

impl TenancySettings {
    pub fn check(&self) -> Result<(), InvalidSetting> {
        const NAMESPACE: NameFormat = NameFormat { noun: "one namespace's name", pattern: "^[a-z0-9-]+$" };
        const KEY_PREFIX: NameFormat =
            NameFormat { noun: "the start of a key, with no wildcard", pattern: "^[A-Za-z0-9_./-]*$" };
        NameFormat::LABEL.check("tenancy.label", [&self.label])?;
        NAMESPACE.check("tenancy.system-namespaces", &self.system_namespaces)?;
        KEY_PREFIX.check("tenancy.open-keys", &self.open_keys)?;
        KEY_PREFIX.check("tenancy.protected-keys", &self.protected_keys)
    }
}
