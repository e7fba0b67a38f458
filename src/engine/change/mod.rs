//! The one path for every change: plan, judge, confirm, record intent, run, verify, record outcome.
//!
//! A [`Run`] makes a [`Judged`] plan, only that makes a [`Confirmed`] one, and only that is executed.

mod cascade;
mod claims;
mod execute;
mod journal;
mod judge;
mod live;
mod mark;
mod operation;
mod plan;
mod review;
mod run;

pub use cascade::*;
pub use claims::*;
pub use execute::*;
pub use journal::*;
pub use judge::*;
pub use live::*;
pub use operation::*;
pub use plan::*;
pub use run::Run;
pub(super) use run::{append, blank_record, write_key};
