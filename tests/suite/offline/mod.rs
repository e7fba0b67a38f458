//! Tests that need no server.

mod apic_client;
mod apic_clusters;
mod architecture;
mod audit;
mod clusternet;
mod console;
mod flux;
mod input;
mod leaks;
mod manual;
mod migration;
mod orientation;
mod parsers;
mod screens;
mod shoots;
mod visibility;
