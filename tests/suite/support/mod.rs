pub mod catalog;
mod console;
pub mod controllers;
mod dice;
pub mod fabric;
pub mod gitops;
mod home;
pub mod kills;
mod lab;
pub mod objects;
pub mod pki;
mod plane;
mod proxy;
pub mod sweep;
mod terminal;
mod tunnel;
mod web;

use std::net::TcpListener;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

pub use console::Console;
pub use dice::Dice;
pub use home::{Home, Output};
pub use lab::Lab;
pub use plane::{Plane, SYSTEMS, User};
pub use proxy::{Fate, Proxy, Seen};
pub use serde_json::{Value, json};
pub use terminal::Terminal;
pub use tunnel::tunnel_to;
pub use web::{serve, serve_git, serve_json};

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

/// A port for a child process to listen on. It lies below those that the system hands out, so that no other test
/// is given it before the child has started.
pub fn free_port() -> u16 {
    // Two runs on one machine begin far apart.
    static NEXT: LazyLock<AtomicU32> = LazyLock::new(|| AtomicU32::new(std::process::id() % 100 * 200));
    let next = || 10_000 + (NEXT.fetch_add(1, Ordering::SeqCst) % 20_000) as u16;
    std::iter::repeat_with(next).find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}

/// Runs a program of the real system's, and gives what it prints.
#[track_caller]
pub fn tool(home: &Home, line: &str) -> String {
    let words = shlex::split(line).unwrap();
    let mut command = std::process::Command::new(&words[0]);
    command.args(&words[1..]).current_dir(home.path("")).env("KUBECONFIG", &home.kubeconfig).env("HOME", home.path(""));
    Home::output(&mut command).exits(0).out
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
