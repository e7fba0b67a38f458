//! The settings file, and where the product keeps things.

use std::collections::BTreeMap;
use std::path::PathBuf;

use etcetera::BaseStrategy;
use regex::Regex;
use serde::{Deserialize, Serialize};

use crate::sources::{BadInput, read_toml};
use crate::text::Str;

#[derive(Clone, Debug)]
pub struct Folders {
    pub config: PathBuf,
    pub state: PathBuf,
}

impl Folders {
    pub fn of_user() -> Result<Self, BadInput> {
        let xdg = etcetera::base_strategy::Xdg::new().map_err(|error| BadInput::new("home folder", error))?;
        let state = xdg.state_dir().unwrap_or_else(|| xdg.data_dir());
        Ok(Self { config: xdg.config_dir().join("tenure"), state: state.join("tenure") })
    }
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Settings {
    pub theme: Option<String>,
    pub readonly: bool,
    pub contexts: BTreeMap<Str, ContextSettings>,
    pub tenancy: Tenancy,
    pub flux: Flux,
    pub clusternet: Clusternet,
    pub gardener: Gardener,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct ContextSettings {
    pub theme: Option<String>,
    pub readonly: bool,
    /// Where to look when a cluster-wide list is forbidden.
    pub namespaces: Vec<Str>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Tenancy {
    pub label: Str,
    /// Another system's name for a tenant, to the tenant.
    pub aliases: BTreeMap<Str, Str>,
    /// Namespaces that can never be deleted, beside Kubernetes' own.
    pub system_namespaces: Vec<Str>,
    /// Prefixes of further namespace labels and annotations that only admins may change.
    pub protected_keys: Vec<Str>,
}

impl Default for Tenancy {
    fn default() -> Self {
        let system = ["flux-system", "clusternet-system", "clusternet-reserved", "capsule-system", "garden"];
        Self {
            label: "toolkit.fluxcd.io/tenant".into(),
            aliases: BTreeMap::new(),
            protected_keys: Vec::new(),
            system_namespaces: system.map(Str::from).into(),
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Clusternet {
    /// User names of Clusternet's controllers, beside the stock ones.
    pub controllers: Vec<Str>,
    /// Further generated resources to protect, as `plural.group`.
    pub generated: Vec<Str>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Gardener {
    /// A legacy selector label, to the access restriction that it stands for.
    pub legacy_labels: BTreeMap<Str, Str>,
}

impl Default for Gardener {
    fn default() -> Self {
        Self { legacy_labels: [("seed.gardener.cloud/eu-access".into(), "eu-access-only".into())].into() }
    }
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Flux {
    /// The checkouts that a move commits to when no `--repo` is given.
    pub checkouts: Vec<PathBuf>,
}

impl Settings {
    pub fn load(folders: &Folders) -> Result<Self, BadInput> {
        let path = folders.config.join("config.toml");
        // Only absence means defaults: an unreadable file may hold `readonly = true`.
        if path.symlink_metadata().is_err_and(|error| error.kind() == std::io::ErrorKind::NotFound) {
            return Ok(Self::default());
        }
        let mut settings: Self = read_toml(&path)?;
        settings.check().map_err(|cause| BadInput::new(path.display(), cause))?;
        for checkout in &mut settings.flux.checkouts {
            if let Some((home, rest)) = std::env::home_dir().zip(checkout.strip_prefix("~").ok()) {
                *checkout = home.join(rest);
            }
        }
        Ok(settings)
    }

    /// A name that nothing can have would switch its protection off unnoticed.
    fn check(&self) -> Result<(), String> {
        let Self { tenancy, clusternet, gardener, .. } = self;
        LABEL.check("tenancy.label", [&tenancy.label])?;
        NAMESPACE.check("tenancy.system-namespaces", &tenancy.system_namespaces)?;
        KEY_PREFIX.check("tenancy.protected-keys", &tenancy.protected_keys)?;
        RESOURCE.check("clusternet.generated", &clusternet.generated)?;
        LABEL.check("gardener.legacy-labels", gardener.legacy_labels.keys())
    }

    /// The settings that shape the rules, as a file for a controller that must agree with them.
    pub fn for_controller(&self) -> String {
        let shared =
            serde_json::json!({"tenancy": self.tenancy, "clusternet": self.clusternet, "gardener": self.gardener});
        toml::to_string(&shared).expect("settings can be written as they were read")
    }

    pub fn is_readonly(&self, context: &str) -> bool {
        self.readonly || self.contexts.get(context).is_some_and(|context| context.readonly)
    }

    pub fn readonly_contexts(&self) -> Vec<Str> {
        self.contexts.iter().filter(|(_, context)| context.readonly).map(|(name, _)| name.clone()).collect()
    }
}

/// What a kind of Kubernetes name looks like.
struct Shape {
    noun: &'static str,
    pattern: &'static str,
}

const LABEL: Shape = Shape { noun: "a label's key", pattern: "^([a-z0-9.-]+/)?[A-Za-z0-9_.-]+$" };
const KEY_PREFIX: Shape = Shape { noun: "the start of a key, with no wildcard", pattern: "^[A-Za-z0-9_./-]*$" };
const NAMESPACE: Shape = Shape { noun: "one namespace's name", pattern: "^[a-z0-9-]+$" };
const RESOURCE: Shape = Shape { noun: "a resource as plural.group", pattern: "^[a-z0-9.-]+$" };

impl Shape {
    fn check<'a>(&self, key: &str, values: impl IntoIterator<Item = &'a Str>) -> Result<(), String> {
        let pattern = Regex::new(self.pattern).expect("valid pattern");
        let misfit = values.into_iter().find(|value| !pattern.is_match(value));
        misfit.map_or(Ok(()), |value| Err(format!("{key}: {value:?} is not {}", self.noun)))
    }
}
