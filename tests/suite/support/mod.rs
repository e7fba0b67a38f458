pub mod catalog;
mod console;
pub mod fabric;
pub mod gitops;
mod home;
pub mod kills;
mod lab;
pub mod objects;
mod plane;
mod proxy;
pub mod sweep;
mod terminal;

use std::sync::LazyLock;
use std::time::{Duration, Instant};

pub use console::Console;
pub use home::{Home, Output};
pub use lab::Lab;
pub use plane::{Plane, SYSTEMS, User};
pub use proxy::{Fate, Proxy, Seen};
pub use serde_json::{Value, json};
pub use terminal::Terminal;

pub static RUNTIME: LazyLock<tokio::runtime::Runtime> = LazyLock::new(|| tokio::runtime::Runtime::new().unwrap());

/// Generous, because it only bounds a failure.
pub const PATIENCE: Duration = Duration::from_secs(90);

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "never happened: {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}

pub fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(7);
    proptest::test_runner::Config { cases, rng_seed, failure_persistence: None, ..Default::default() }
}

pub fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap()
}

pub fn merged(mut object: Value, patch: Value) -> Value {
    json_patch::merge(&mut object, &patch);
    object
}
