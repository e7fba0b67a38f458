//! Kubernetes objects as the product holds them: projections in the store, and raw objects when one is changed.

mod kind;
mod meta;
mod raw;
mod whole;

pub use kind::{DecodeError, Decoded, Kind, Malformed, Object, Projection, from_value, meta_of, prefix, qualified};
pub use meta::{
    Condition, Conditions, Key, LAST_APPLIED, Labels, Meta, MetaOnly, Named, ObjectRef, Owner, Requirement, Selector,
    group_of,
};
pub use raw::{
    OPERATION_ANNOTATION, REQUESTED_AT, RawObject, Resource, api_version, path_segment, without_volatile_fields,
};
pub use whole::{KindPattern, WholeObject, likely_plurals};
