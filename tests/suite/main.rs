//! One test binary, so that it links once and its tests share API servers. `tests/run` runs what this machine can.
#![allow(clippy::unwrap_used)]

mod offline;
mod server;
mod support;
mod upstream;
