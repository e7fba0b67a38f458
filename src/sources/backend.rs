//! What the engine needs to know of any system that it sends changes to.

use std::any::Any;

use super::{ApiError, Identity};
use crate::text::Str;

/// One sort of backend, such as Kubernetes clusters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BackendKind {
    /// As plans spell it.
    pub name: &'static str,
    /// As a sentence spells it: "a cluster".
    pub noun: &'static str,
    /// How the user connects one.
    pub flags: &'static str,
    /// What a view says while none is connected.
    pub not_connected: &'static str,
}

impl BackendKind {
    pub const CLUSTER: Self =
        Self { name: "cluster", noun: "a cluster", flags: "--kubeconfig FILE", not_connected: "" };
}

impl Default for BackendKind {
    fn default() -> Self {
        Self::CLUSTER
    }
}

/// The person behind a connection.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Actor {
    /// Whom the server takes the requests for.
    pub user: Identity,
    /// Whose credentials they carry, if that is someone else, as under `--as`.
    pub caller: Option<Identity>,
}

/// A connected source that accepts changes. The calls block.
pub trait Backend: Any + Send + Sync {
    fn kind(&self) -> BackendKind;

    /// The name of its source, such as a kubeconfig context. A colleague may have another name for it.
    fn name(&self) -> &Str;

    fn address(&self) -> &Str;

    /// What tells it from all others, whatever people call it.
    fn id(&self) -> Result<Str, ApiError>;

    fn actor(&self) -> Result<Actor, ApiError>;
}
