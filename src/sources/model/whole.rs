//! Kinds that are known only at run time, for rules that may read any field of any kind.

use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Kind, Meta, MetaOnly, Object, Projection, api_version, meta_of, prefix};

/// An API group, and a kind or a resource in it. Either may be `*`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct KindPattern {
    pub group: String,
    pub name: String,
}

impl KindPattern {
    pub fn covers_group(&self, group: &str) -> bool {
        ["*", group].contains(&self.group.as_str())
    }

    /// The one resource that it most likely stands for.
    pub fn resource(&self) -> Option<String> {
        let [plural, ..] = likely_plurals(&self.name);
        (self.name != "*").then(|| if self.name.contains(char::is_uppercase) { plural } else { self.name.clone() })
    }

    pub fn matches(&self, group: &str, kind: &str, plural: &str) -> bool {
        self.covers_group(group) && ["*", kind, plural].contains(&self.name.as_str())
    }
}

/// The resource names that a kind may have, likeliest first, for where there is no server to ask.
pub fn likely_plurals(kind: &str) -> [String; 4] {
    let kind = kind.to_lowercase();
    let regular = match kind.strip_suffix('y').filter(|stem| !stem.ends_with(['a', 'e', 'o', 'u'])) {
        Some(stem) => format!("{stem}ies"),
        None if kind == "endpoints" => kind.clone(),
        None if ["s", "x", "ch", "sh"].iter().any(|end| kind.ends_with(end)) => format!("{kind}es"),
        None => format!("{kind}s"),
    };
    [regular, format!("{kind}s"), format!("{kind}es"), kind]
}

/// An object with all its fields, as JSON text: a tree of values would take several times the memory.
#[derive(Serialize)]
#[serde(transparent)]
pub struct WholeObject {
    #[serde(skip)]
    kind: &'static Kind,
    #[serde(skip)]
    metadata: Meta,
    json: Box<RawValue>,
}

impl WholeObject {
    pub fn json(&self) -> Value {
        let mut json: Value = serde_json::from_str(self.json.get()).unwrap_or_default();
        // Items of a built-in kind's list come without these.
        json["apiVersion"] = api_version(self.kind.group, self.kind.whole_in.unwrap_or_default()).into();
        json["kind"] = self.kind.name.into();
        json
    }
}

impl Object for WholeObject {
    fn kind(&self) -> &'static Kind {
        self.kind
    }

    fn meta(&self) -> &Meta {
        &self.metadata
    }
}

/// What a kind with patterns is made from. No server has any.
#[derive(Deserialize, Serialize)]
struct Placeholder {
    metadata: Meta,
}

crate::kind!(Placeholder as "any kind", "", "any kind", global);

impl Kind {
    /// A kind that stands for all those that the patterns match. `name` says what they are for.
    pub fn matching(name: &'static str, patterns: Vec<KindPattern>) -> &'static Self {
        Box::leak(Box::new(Self { name, plural: name, patterns: patterns.leak(), ..*Placeholder::KIND }))
    }

    /// The kind whose objects are [`WholeObject`]s. The store's kinds are static, so each is made once and kept.
    pub fn whole(group: &str, version: &str, name: &str, plural: &str, namespaced: bool) -> &'static Self {
        static MADE: Mutex<Vec<&Kind>> = Mutex::new(Vec::new());
        let mut made = MADE.lock();
        let is_it = |kind: &&Kind| {
            (kind.group, kind.whole_in, kind.name, kind.plural, kind.namespaced)
                == (group, Some(version), name, plural, namespaced)
        };
        if let Some(known) = made.iter().copied().find(is_it) {
            return known;
        }
        let [group, version, name, plural] = [group, version, name, plural].map(|text| &*text.to_owned().leak());
        let kind = Box::leak(Box::new(Self {
            group,
            name,
            plural,
            namespaced,
            whole_in: Some(version),
            decode_prefix: |kind, bytes| {
                let (json, length) = prefix::<Box<RawValue>>(bytes)?;
                let MetaOnly { metadata } = serde_json::from_str(json.get())?;
                Ok((Arc::new(WholeObject { kind, metadata, json }), length))
            },
            decode_value: |kind, value| {
                let json = serde_json::value::to_raw_value(value).expect("a value can be written");
                Ok(Arc::new(WholeObject { kind, metadata: meta_of(value)?, json }))
            },
            ..*Placeholder::KIND
        }));
        made.push(kind);
        kind
    }
}
