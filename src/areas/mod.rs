//! One folder per system. Areas import `tenancy`, and never each other.

pub mod aci;
pub mod catalog;
pub mod clusternet;
pub mod flux;
pub mod gardener;
pub mod platform;
pub mod tenancy;

use std::sync::Arc;

use crate::engine::Registry;
use crate::settings::Settings;

pub fn registry(settings: Settings) -> Arc<Registry> {
    let areas = [platform::area, tenancy::area, flux::area, clusternet::area, catalog::area, gardener::area, aci::area];
    Arc::new(Registry { areas: areas.iter().map(|area| area(&settings)).collect(), settings })
}
