//! Gardener: shoots, and whether their seeds and regions offer their access restrictions.

mod compliance;
mod impact;
mod inquiries;
mod kinds;
mod migrate;
mod placement;
mod projects;
mod remediate;
mod restrict;
mod restrictions;
mod tables;

pub use kinds::*;

use serde_json::json;

use crate::areas::tenancy::rbac;
use crate::engine::{Area, CommandDef, Form, Reading, Row, World};
use crate::settings::Settings;
use crate::sources::{Key, Lean, Source};

pub fn area(settings: &Settings) -> Area {
    Area {
        kinds: &[Shoot::KIND, Seed::KIND, CloudProfile::KIND, NamespacedCloudProfile::KIND, Project::KIND],
        rules: vec![
            restrictions::seed(settings),
            restrictions::region(settings),
            restrictions::kept(settings),
            projects::rule(),
        ],
        commands: vec![
            CommandDef::inquiry::<inquiries::Targets>(),
            CommandDef::of::<migrate::Migrate>(),
            CommandDef::of::<restrict::Restrict>(),
            CommandDef::of::<restrict::Convert>(),
            CommandDef::of::<restrict::Unrestrict>(),
            CommandDef::of::<remediate::Remediate>(),
            CommandDef::inquiry::<inquiries::WhatIf>(),
        ],
        tables: vec![&tables::SHOOTS, &tables::SEEDS, &compliance::TABLE],
        claims: Some(Reading { kinds: &[Project::KIND], answer: projects::claims }),
        holdings: Some(Reading { kinds: compliance::KINDS, answer: tables::holdings }),
        cascade: projects::losses,
        impact: impact::shoots_hosted,
        owner: |_, object| Some(Seed::KIND.named(Key::global(object.downcast::<Shoot>()?.seeds().last()?))),
        gauges: tables::gauges,
        operator_rights: || {
            json!([
                rbac::rule(CORE, &["shoots", "shoots/binding"], &["patch"]),
                rbac::rule("operations.gardener.cloud", &["bastions"], &["list"]),
            ])
        },
        ..Area::named("gardener")
    }
}

fn shoot_form(rows: &[&Row]) -> Option<Form> {
    let [row] = rows else { return None };
    Shoot::KIND
        .describes(&row.object)
        .then(|| Form::default().with("name", &row.object.key.name).with("namespace", &row.object.key.namespace))
}

/// Every restriction that a seed or region offers.
fn restriction_names(world: &World, source: &Source) -> Vec<String> {
    let of_regions = source
        .all::<CloudProfile>()
        .flat_map(|profile| &profile.spec.regions)
        .map(|region| region.offers(world.settings()));
    let offers = source.all::<Seed>().map(|seed| seed.offers(world.settings())).chain(of_regions);
    offers
        .flat_map(|offer| offer.all())
        .collect::<std::collections::BTreeSet<_>>()
        .into_iter()
        .map(String::from)
        .collect()
}
