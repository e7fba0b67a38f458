//! Tests that need no server.

mod architecture;
mod audit;
mod clusternet;
mod console;
mod flux;
mod input;
mod migration;
mod orientation;
mod parsers;
mod screens;
mod shoots;
mod visibility;
