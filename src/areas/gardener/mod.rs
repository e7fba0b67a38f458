//! Gardener: shoots, and whether their seeds and regions offer their access restrictions.

mod compliance;
mod kinds;
mod projects;
mod restrictions;
mod tables;

pub use kinds::*;

use crate::engine::{Area, Reading};
use crate::settings::Settings;
use crate::sources::{Key, Lean};

pub fn area(settings: &Settings) -> Area {
    Area {
        kinds: &[Shoot::KIND, Seed::KIND, CloudProfile::KIND, NamespacedCloudProfile::KIND, Project::KIND],
        rules: vec![restrictions::seed(settings), restrictions::region(settings), projects::rule()],
        tables: vec![&tables::SHOOTS, &tables::SEEDS],
        claims: Some(Reading { kinds: &[Project::KIND], answer: projects::claims }),
        holdings: Some(Reading { kinds: compliance::KINDS, answer: tables::holdings }),
        cascade: projects::losses,
        owner: |_, object| Some(Seed::KIND.named(Key::global(object.downcast::<Shoot>()?.seeds().last()?))),
        gauges: tables::gauges,
        ..Area::named("gardener")
    }
}
