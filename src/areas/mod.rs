//! One folder per system. Areas import `tenancy`, and never each other.

pub mod aci;
pub mod catalog;
pub mod clusternet;
pub mod flux;
pub mod gardener;
pub mod platform;
mod settings_file;
pub mod tenancy;

use std::sync::Arc;

pub use settings_file::SettingsFile;

use crate::engine::{Area, HouseRules, Registry};
use crate::settings::Settings;

pub fn all(settings: &Settings) -> Vec<Area> {
    let systems = [tenancy::area, flux::area, clusternet::area, catalog::area, gardener::area, aci::area];
    let house = settings.section::<HouseRules>().area();
    let others: Vec<_> = systems.into_iter().map(|area| area(settings)).chain(house).collect();
    std::iter::once(platform::area(&others)).chain(others).collect()
}

pub fn registry(file: SettingsFile) -> Arc<Registry> {
    let settings = file.into();
    Arc::new(Registry { areas: all(&settings), settings })
}
