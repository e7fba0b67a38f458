//! An admin console for shared Kubernetes platforms. Imports point one way:
//!
//! ```text
//! cli -> console, controller, sandbox -> areas -> engine -> sources
//! ```

pub mod areas;
pub mod cli;
pub mod console;
pub mod controller;
pub mod engine;
pub mod sandbox;
pub mod settings;
pub mod sources;
pub mod text;
