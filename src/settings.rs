//! The settings that every layer shares, and where the product keeps things. Each area defines its own section.

use std::collections::BTreeMap;
use std::path::PathBuf;

use etcetera::BaseStrategy;
use jiff::{SignedDuration, Span, SpanRelativeTo};
use regex::Regex;
use serde::{Deserialize, Serialize};

use crate::sources::BadInput;
use crate::text::Str;

#[derive(Clone, Debug)]
pub struct Folders {
    pub config: PathBuf,
    pub state: PathBuf,
}

impl Folders {
    /// The demo has a state folder of its own, among what can be thrown away.
    pub fn of_user(is_demo: bool) -> Result<Self, BadInput> {
        let xdg = etcetera::base_strategy::Xdg::new().map_err(|error| BadInput::new("home folder", error))?;
        let state = match is_demo {
            true => xdg.cache_dir().join("tenure/demo"),
            false => xdg.state_dir().unwrap_or_else(|| xdg.data_dir()).join("tenure"),
        };
        Ok(Self { config: xdg.config_dir().join("tenure"), state })
    }
}

#[derive(Clone, Debug)]
pub struct Settings {
    pub theme: Option<String>,
    pub readonly: bool,
    pub contexts: BTreeMap<Str, ContextSettings>,
    pub audit: AuditSettings,
    /// The sections that shape the rules, as a file for a controller that must agree with them.
    pub for_controller: String,
    /// The areas' sections, by their type.
    pub sections: http::Extensions,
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
#[serde(default, deny_unknown_fields)]
pub struct AuditSettings {
    /// How long a cluster keeps audit records.
    pub retention: Period,
}

impl Default for AuditSettings {
    fn default() -> Self {
        // A year's audit, and time to carry it out.
        Self { retention: Period(SignedDuration::from_hours(400 * 24)) }
    }
}

/// A length of time as people write it, such as `90m` or `400d`.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
pub struct Period(pub SignedDuration);

impl std::str::FromStr for Period {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let length = text.parse::<Span>().and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
        let length = length.ok().filter(|it| it.is_positive() && it.as_hours() <= 100 * 365 * 24);
        length
            .map(Self)
            .ok_or(format!("{text:?} is not a length of time up to 100 years; write it like 90m, 12h or 400d"))
    }
}

impl TryFrom<String> for Period {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Period> for String {
    fn from(period: Period) -> Self {
        format!("{:#}", period.0)
    }
}

impl Settings {
    pub fn section<T: Send + Sync + 'static>(&self) -> &T {
        self.sections.get().expect("the settings file has every area's section")
    }

    pub fn is_readonly(&self, context: &str) -> bool {
        self.readonly || self.contexts.get(context).is_some_and(|context| context.readonly)
    }

    pub fn readonly_contexts(&self) -> Vec<Str> {
        self.contexts.iter().filter(|(_, context)| context.readonly).map(|(name, _)| name.clone()).collect()
    }
}

/// What one sort of Kubernetes name looks like. A name that nothing can have would switch a protection off unnoticed.
pub struct NameFormat {
    pub noun: &'static str,
    pub pattern: &'static str,
}

#[derive(Debug, thiserror::Error)]
#[error("{key}: {value:?} is not {noun}")]
pub struct InvalidSetting {
    key: &'static str,
    value: Str,
    noun: &'static str,
}

impl NameFormat {
    pub const LABEL: Self = Self { noun: "a label's key", pattern: "^([a-z0-9.-]+/)?[A-Za-z0-9_.-]+$" };

    pub fn check<'a>(
        &self,
        key: &'static str,
        values: impl IntoIterator<Item = &'a Str>,
    ) -> Result<(), InvalidSetting> {
        let pattern = Regex::new(self.pattern).expect("valid pattern");
        let misfit = values.into_iter().find(|value| !pattern.is_match(value));
        misfit.map_or(Ok(()), |value| Err(InvalidSetting { key, value: value.clone(), noun: self.noun }))
    }
}

/// Replaces a leading `~` with the home folder.
pub fn expand_home(path: &mut PathBuf) {
    if let Some((home, rest)) = std::env::home_dir().zip(path.strip_prefix("~").ok()) {
        *path = home.join(rest);
    }
}
