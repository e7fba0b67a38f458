//! Gardener: shoots, and whether their seeds and regions offer their access restrictions.

mod batch;
mod compliance;
mod drain;
mod forms;
mod health;
mod hosting;
mod impact;
mod kinds;
mod landscape;
mod migrate;
mod migration;
mod placement;
mod projects;
mod readiness;
mod remediate;
mod restrict;
mod restrictions;
mod settings;
mod suitability;
mod tables;
mod targets;
mod whatif;

pub use kinds::{
    API_VERSION, CORE, CloudProfile, Member, NamespacedCloudProfile, Networks, ProfileSpec, Project, Seed, Shoot, Taint,
};
pub use settings::GardenerSettings;

use crate::areas::tenancy::rbac;
use crate::engine::{Area, CommandDef, Form, LiveReader, Result, Row, StoreQuery, StoreView};
use crate::not_found;
use crate::settings::Settings;
use crate::sources::{Key, Projection, RawObject, Source};

pub fn area(settings: &Settings) -> Area {
    Area {
        kinds: &[
            Shoot::KIND,
            Seed::KIND,
            CloudProfile::KIND,
            NamespacedCloudProfile::KIND,
            Project::KIND,
            kinds::ManagedSeed::KIND,
            kinds::ExposureClass::KIND,
        ],
        rules: vec![
            restrictions::seed(settings),
            restrictions::region(settings),
            restrictions::kept(settings),
            projects::rule(),
            health::rule(),
        ],
        commands: vec![
            CommandDef::read_command::<targets::Targets>(),
            CommandDef::of::<migrate::Migrate>(),
            CommandDef::of::<restrict::Restrict>(),
            CommandDef::of::<restrict::Convert>(),
            CommandDef::of::<restrict::Unrestrict>(),
            CommandDef::of::<remediate::Remediate>(),
            CommandDef::read_command::<whatif::WhatIf>(),
            CommandDef::of::<drain::Drain>(),
        ],
        tables: vec![&tables::SHOOTS, &tables::SEEDS, &compliance::TABLE],
        tenant_declarations: Some(StoreQuery { kinds: &[Project::KIND], answer: projects::tenant_declarations }),
        resources: Some(StoreQuery { kinds: compliance::KINDS, answer: tables::resources }),
        cascade: projects::losses,
        spares: projects::spares,
        finalizers: &["gardener"],
        deletion: projects::confirmed_deletion,
        impact: impact::shoots_affected,
        owner: |_, object| Some(Seed::KIND.named(Key::global(object.downcast::<Shoot>()?.seeds().last()?))),
        gauges: tables::gauges,
        annotated_kinds: &[Shoot::KIND],
        operator_rights: || {
            vec![
                rbac::rule(CORE, &["shoots", "shoots/binding"], &["patch"]),
                rbac::rule("operations.gardener.cloud", &["bastions"], &["list"]),
            ]
        },
        ..Area::named("gardener")
    }
}

fn require_garden(live: &LiveReader) -> Result<()> {
    if !live.serves(Shoot::KIND)? {
        not_found!("{} is not a garden: it serves no shoots", live.name());
    }
    Ok(())
}

fn find_shoot(live: &LiveReader, name: &str, namespace: Option<&str>) -> Result<RawObject> {
    live.require(&Shoot::KIND.named(live.key(name, namespace)?))
}

fn shoot_form(rows: &[&Row]) -> Option<Form> {
    let [row] = rows else { return None };
    Shoot::KIND
        .describes(&row.object)
        .then(|| Form::default().with("name", &row.object.key.name).with("namespace", &row.object.key.namespace))
}

fn shoots_form(rows: &[&Row]) -> Option<Form> {
    let are_shoots = !rows.is_empty() && rows.iter().all(|row| Shoot::KIND.describes(&row.object));
    are_shoots.then(|| rows.iter().fold(Form::default(), |form, row| form.with("names", &row.object.key)))
}

/// Every restriction that a seed or region offers.
fn restriction_names(store: &StoreView, source: &Source) -> Vec<String> {
    let of_regions = source
        .all::<CloudProfile>()
        .flat_map(|profile| &profile.spec.regions)
        .map(|region| region.offers(store.settings()));
    let offers = source.all::<Seed>().map(|seed| seed.offers(store.settings())).chain(of_regions);
    offers
        .flat_map(|offer| offer.all())
        .collect::<std::collections::BTreeSet<_>>()
        .into_iter()
        .map(String::from)
        .collect()
}
