//! The made-up platform behind `--demo`: an in-memory API, stand-ins for upstream controllers, and their data.

mod api;
pub mod apic;
mod crds;
mod demo;
pub mod stand_ins;
pub mod tls;

pub use api::Api;
pub use crds::{System, crds};
pub use demo::Demo;
