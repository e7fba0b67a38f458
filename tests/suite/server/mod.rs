//! Tests against a real API server. `tests/run` finds or installs one, and includes them.

mod break_glass;
mod bystanders;
mod controller;
mod delete;
mod differential;
mod enforce;
mod faults;
mod forced;
mod intermediates;
mod judged;
mod killed;
mod moves;
mod operations;
mod ownership;
mod preview;
mod pruning;
mod reach;
mod released;
mod roles;
mod shoots;
mod sources;
mod terminal;
mod unfinished;
mod visibility;
