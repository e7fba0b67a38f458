//! Lean kinds: structs that name only the fields the product reads, under their API names.
//!
//! Policies see a projection as they would the full object, except that absent fields read as empty.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Key, KindPattern, Meta, MetaOnly, ObjectRef};
use crate::sources::{BackendKind, Source};

pub trait Object: Any + Send + Sync + erased_serde::Serialize {
    fn kind(&self) -> &'static Kind;
    fn meta(&self) -> &Meta;

    fn reference(&self) -> ObjectRef {
        self.kind().named(self.meta().key())
    }
}

erased_serde::serialize_trait_object!(Object);

impl dyn Object {
    pub fn downcast<T: Projection>(&self) -> Option<&T> {
        (self as &dyn Any).downcast_ref()
    }
}

pub trait Projection: Object + DeserializeOwned {
    const KIND: &'static Kind;
}

/// Decodes the object at the start of the bytes, and says how long it was.
type Decoder = fn(&'static Kind, &[u8]) -> serde_json::Result<(Arc<dyn Object>, usize)>;
type Projector = fn(&'static Kind, &Value) -> Result<Arc<dyn Object>, DecodeError>;

pub struct Kind {
    pub group: &'static str,
    pub name: &'static str,
    pub plural: &'static str,
    pub namespaced: bool,
    /// If set, only objects with this label are loaded.
    pub only_labelled: Option<&'static str>,
    pub only_metadata: bool,
    pub optional: Option<Optional>,
    /// It only adds hints to findings, so no finding is missed where it cannot be read.
    pub advisory: bool,
    pub backend: BackendKind,
    /// If set, the store lists only so many, in the order of their names, and watches from there.
    pub only_first: Option<usize>,
    /// If there are any, it has no objects of its own, and stands for each served kind that one of these matches.
    pub patterns: &'static [KindPattern],
    /// Set on a kind that a pattern has matched. Its objects are kept with all their fields, in this version.
    pub whole_in: Option<&'static str>,
    pub(super) decode_prefix: Decoder,
    pub(super) decode_value: Projector,
}

/// A kind that is loaded only where other kinds call for it, and that counts as absent where it is forbidden.
#[derive(Clone, Copy)]
pub struct Optional {
    pub after: &'static [&'static Kind],
    pub is_needed: fn(&Source) -> bool,
}

/// An object that does not have the shape of its kind.
#[derive(Clone, Debug)]
pub struct Malformed {
    pub key: Key,
    pub cause: String,
}

pub type Decoded = Result<Arc<dyn Object>, Malformed>;

impl Kind {
    pub const fn of<T: Projection>(
        group: &'static str,
        name: &'static str,
        plural: &'static str,
        namespaced: bool,
    ) -> Self {
        Self {
            group,
            name,
            plural,
            namespaced,
            only_labelled: None,
            only_metadata: false,
            optional: None,
            advisory: false,
            backend: BackendKind::CLUSTER,
            only_first: None,
            patterns: &[],
            whole_in: None,
            decode_prefix: |_, bytes| prefix::<T>(bytes).map(|(object, length)| (Arc::new(object) as _, length)),
            decode_value: |_, value| Ok(Arc::new(from_value::<T>(value)?)),
        }
    }

    /// Loads only the metadata, unless [`Self::with_content`] follows.
    pub const fn labelled(self, label: &'static str) -> Self {
        Self { only_labelled: Some(label), only_metadata: true, ..self }
    }

    pub const fn with_content(self) -> Self {
        Self { only_metadata: false, ..self }
    }

    pub const fn optional(self, after: &'static [&'static Kind], is_needed: fn(&Source) -> bool) -> Self {
        Self { optional: Some(Optional { after, is_needed }), ..self }
    }

    pub const fn advisory(self) -> Self {
        Self { advisory: true, ..self }
    }

    pub const fn first(self, count: usize) -> Self {
        Self { only_first: Some(count), ..self }
    }

    pub const fn in_backend(self, backend: BackendKind) -> Self {
        Self { backend, ..self }
    }

    pub fn named(&self, key: Key) -> ObjectRef {
        ObjectRef::new(self.group, self.name, key)
    }

    pub fn describes(&self, object: &ObjectRef) -> bool {
        object.kind == self.name && object.group == self.group
    }

    /// Decodes the object at the start of the bytes. Fails only if they do not start with a JSON value.
    pub fn decode(&'static self, bytes: &[u8]) -> serde_json::Result<(Decoded, usize)> {
        match (self.decode_prefix)(self, bytes) {
            Ok((object, length)) => Ok((Ok(object), length)),
            Err(error) if error.is_eof() => Err(error),
            Err(_) => {
                let (value, length) = prefix::<Value>(bytes)?;
                let text = |field: &str| value["metadata"][field].as_str().unwrap_or_default();
                let key = Key::new(text("namespace"), text("name"));
                Ok((self.project(&value).map_err(|error| Malformed { key, cause: error.to_string() }), length))
            }
        }
    }

    pub fn project(&'static self, object: &Value) -> Result<Arc<dyn Object>, DecodeError> {
        (self.decode_value)(self, object)
    }
}

/// The JSON value at the start of the bytes, and its length.
pub fn prefix<T: DeserializeOwned>(bytes: &[u8]) -> serde_json::Result<(T, usize)> {
    let mut stream = serde_json::Deserializer::from_slice(bytes).into_iter();
    // With nothing but white space left, the plain parser gives the end-of-input error.
    let value = stream.next().unwrap_or_else(|| serde_json::from_slice(bytes))?;
    Ok((value, stream.byte_offset()))
}

/// A field that does not have the type that its kind gives it.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{}{cause}", field.iter().map(|field| format!("{field}: ")).collect::<String>())]
pub struct DecodeError {
    /// Its path. None for the value as a whole.
    pub field: Option<String>,
    pub cause: String,
}

/// Decodes as Kubernetes does, where a null field is an absent one.
pub fn from_value<T: DeserializeOwned>(value: &Value) -> Result<T, DecodeError> {
    fn without_nulls(value: &Value) -> Value {
        match value {
            Value::Object(fields) => {
                fields.iter().filter(|(_, v)| !v.is_null()).map(|(k, v)| (k.clone(), without_nulls(v))).collect()
            }
            Value::Array(items) => items.iter().map(without_nulls).collect(),
            scalar => scalar.clone(),
        }
    }
    serde_path_to_error::deserialize(without_nulls(value)).map_err(|error| DecodeError {
        field: error.path().iter().next().map(|_| error.path().to_string()),
        cause: error.inner().to_string(),
    })
}

pub fn meta_of(value: &Value) -> Result<Meta, DecodeError> {
    from_value(&serde_json::json!({"metadata": value["metadata"]})).map(|only: MetaOnly| only.metadata)
}

impl PartialEq for Kind {
    fn eq(&self, other: &Self) -> bool {
        (self.name, self.group, self.only_labelled, self.whole_in)
            == (other.name, other.group, other.only_labelled, other.whole_in)
    }
}

impl Eq for Kind {}

impl std::hash::Hash for Kind {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        (self.name, self.group).hash(state);
    }
}

impl fmt::Debug for Kind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&qualified(self.plural, self.group))
    }
}

/// `plural.group`, as kubectl and RBAC errors spell a resource.
pub fn qualified(plural: &str, group: &str) -> String {
    if group.is_empty() { plural.to_owned() } else { format!("{plural}.{group}") }
}

/// Declares the parts of projections: camelCase, with every field public and optional.
#[macro_export]
macro_rules! shapes {
    ($($(#[$about:meta])* struct $name:ident { $($(#[$attr:meta])* $field:ident: $type:ty),* $(,)? })*) => {$(
        $(#[$about])*
        #[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        pub struct $name { $($(#[$attr])* pub $field: $type),* }
    )*};
}

/// Makes a shape with a `metadata` field the projection of an API kind.
#[macro_export]
macro_rules! kind {
    ($type:ident, $group:expr, $plural:literal, $scope:ident $(, $option:ident($($argument:expr),*))*) => {
        $crate::kind!($type as stringify!($type), $group, $plural, $scope $(, $option($($argument),*))*);
    };
    (
        $type:ident as $name:expr, $group:expr, $plural:literal, $scope:ident $(, $option:ident($($argument:expr),*))*
    ) => {
        impl $crate::sources::Projection for $type {
            const KIND: &'static $crate::sources::Kind =
                &$crate::sources::Kind::of::<$type>($group, $name, $plural, $crate::kind!(@ $scope))
                    $(.$option($($argument),*))*;
        }

        impl $crate::sources::Object for $type {
            fn kind(&self) -> &'static $crate::sources::Kind {
                <Self as $crate::sources::Projection>::KIND
            }

            fn meta(&self) -> &$crate::sources::Meta {
                &self.metadata
            }
        }
    };
    (@ namespaced) => {
        true
    };
    (@ global) => {
        false
    };
}
