//! Tests that need no server.

mod apic_client;
mod apic_clusters;
mod apic_neighbours;
mod architecture;
mod audit;
mod checkouts;
mod clusternet;
mod console;
mod dumps;
mod flux;
mod help;
mod input;
mod leaks;
mod limits;
mod manual;
mod migration;
mod orientation;
mod parsers;
mod plans;
mod screens;
mod settings;
mod several;
mod shoots;
mod typed_files;
mod visibility;
mod wizards;
