//! The Findings view, and setting a finding aside for the whole team.

mod accept;
mod table;

pub use accept::{Accept, Reopen};
pub use table::{TABLE, contents_of, tenants_of};
