//! Kubernetes objects as the product holds them: lean in the store, whole when one is changed.

mod kind;
mod meta;
mod raw;

pub use kind::*;
pub use meta::*;
pub use raw::*;
