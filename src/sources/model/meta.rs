//! Identity and metadata.

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use kube::core::SelectorExt;
use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::text::{Str, excerpt, for_how_long};

/// kubectl's copy of a whole object: large, and for a Secret as secret as its data.
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// An object's place within its kind. The namespace is empty at cluster scope.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Key {
    pub namespace: Str,
    pub name: Str,
}

impl Key {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }

    pub fn global(name: &str) -> Self {
        Self::new("", name)
    }

    /// Reads `NAME` or `NAMESPACE/NAME`.
    pub fn parse(text: &str, default_namespace: &str) -> Self {
        let (namespace, name) = text.split_once('/').unwrap_or((default_namespace, text));
        Self::new(namespace, name)
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{}{slash}{}", self.namespace, self.name)
    }
}

/// An object's place within its cluster. The group is part of it: Flux and Clusternet both have a HelmRelease.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ObjectRef {
    pub group: Str,
    pub kind: Str,
    #[serde(flatten)]
    pub key: Key,
}

impl ObjectRef {
    pub fn new(group: &str, kind: &str, key: Key) -> Self {
        Self { group: group.into(), kind: kind.into(), key }
    }
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.key)
    }
}

/// The group of an `apiVersion`.
pub fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Meta {
    pub name: Str,
    pub namespace: Str,
    pub uid: Str,
    pub resource_version: Str,
    pub generation: i64,
    #[serde(skip_serializing)]
    pub creation_timestamp: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deletion_timestamp: Option<Timestamp>,
    pub labels: Labels,
    pub annotations: Labels,
    pub owner_references: Box<[Owner]>,
    pub finalizers: Box<[Str]>,
    /// When whoever set `spec.suspend` last wrote. Only `managedFields` tell how long something has been suspended.
    #[serde(rename = "managedFields", deserialize_with = "suspension_time", skip_serializing)]
    pub suspension_time: Option<Timestamp>,
}

fn suspension_time<'de, D: Deserializer<'de>>(managed_fields: D) -> Result<Option<Timestamp>, D::Error> {
    crate::shapes! {
        struct Manager { time: Option<Str>, fields_v1: ManagedFields }
        struct ManagedFields { #[serde(rename = "f:spec")] spec: ManagedSpec }
        struct ManagedSpec { #[serde(rename = "f:suspend", skip_serializing)] suspend: Option<IgnoredAny> }
    }
    let managers = Vec::<Manager>::deserialize(managed_fields)?.into_iter();
    Ok(managers.filter(|it| it.fields_v1.spec.suspend.is_some()).filter_map(|it| it.time?.parse().ok()).min())
}

impl Meta {
    pub fn key(&self) -> Key {
        Key::new(&self.namespace, &self.name)
    }

    /// Whether the garbage collector leaves what it owns when it goes.
    pub fn orphans(&self) -> bool {
        self.finalizers.iter().any(|it| it == "orphan")
    }

    pub fn is_terminating(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    pub fn owner(&self, group: &str, kind: &str) -> Option<&Owner> {
        self.owner_references.iter().find(|owner| owner.is(group, kind))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Owner {
    pub api_version: Str,
    pub kind: Str,
    pub name: Str,
    pub uid: Str,
}

impl Owner {
    pub fn is(&self, group: &str, kind: &str) -> bool {
        self.kind == kind && group_of(&self.api_version) == group
    }
}

/// A small map of strings, in a fraction of a `BTreeMap`'s memory.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Labels(Box<[(Str, Str)]>);

impl Labels {
    pub fn get(&self, key: &str) -> Option<&str> {
        self.iter().find(|(known, _)| *known == key).map(|(_, value)| value)
    }

    pub fn to_map(&self) -> BTreeMap<String, String> {
        self.iter().map(|(key, value)| (key.into(), value.into())).collect()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }
}

impl Serialize for Labels {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl<'de> Deserialize<'de> for Labels {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Pairs;
        impl<'de> Visitor<'de> for Pairs {
            type Value = Labels;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a map of strings")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Labels, A::Error> {
                let mut pairs = Vec::new();
                while let Some(key) = map.next_key::<Str>()? {
                    if key == LAST_APPLIED {
                        map.next_value::<IgnoredAny>()?;
                    } else {
                        pairs.push((key, map.next_value::<Option<Str>>()?.unwrap_or_default()));
                    }
                }
                pairs.sort();
                Ok(Labels(pairs.into()))
            }
        }
        deserializer.deserialize_map(Pairs)
    }
}

/// Any object, reduced to its metadata.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct MetaOnly {
    pub metadata: Meta,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Named {
    pub name: Str,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Condition {
    pub r#type: Str,
    pub status: Str,
    pub reason: Str,
    pub message: Str,
    #[serde(rename = "lastTransitionTime", skip_serializing)]
    pub since: Option<Timestamp>,
}

impl Condition {
    /// The controller's own words, and for how long they have held.
    pub fn describe(&self) -> String {
        let reason = if self.reason.is_empty() { "failed" } else { &self.reason };
        let message = if self.message.is_empty() { String::new() } else { format!(": {}", excerpt(&self.message)) };
        format!("{reason}{}{message}", for_how_long(self.since))
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Conditions(Box<[Condition]>);

impl Conditions {
    pub fn get(&self, name: &str) -> Option<&Condition> {
        self.0.iter().find(|condition| condition.r#type == name)
    }

    pub fn holds(&self, name: &str) -> bool {
        self.get(name).is_some_and(|condition| condition.status == "True")
    }
}

/// A Kubernetes label selector.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Selector {
    pub match_labels: Labels,
    pub match_expressions: Box<[Requirement]>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Requirement {
    pub key: Str,
    pub operator: Str,
    pub values: Box<[Str]>,
}

impl Selector {
    /// A selector that Kubernetes would reject matches nothing.
    pub fn matches(&self, labels: &Labels) -> bool {
        let requirement = |it: &Requirement| LabelSelectorRequirement {
            key: it.key.to_string(),
            operator: it.operator.to_string(),
            values: Some(it.values.iter().map(Str::to_string).collect()),
        };
        let selector = kube::core::Selector::try_from(LabelSelector {
            match_labels: Some(self.match_labels.to_map()),
            match_expressions: Some(self.match_expressions.iter().map(requirement).collect()),
        });
        selector.is_ok_and(|selector| selector.selects_all() || selector.matches(&labels.to_map()))
    }
}
