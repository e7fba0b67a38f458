//! Flux: what applies what, and what a Kustomization takes with it.

mod cascade;
mod findings;
pub mod inventory;
mod kinds;
mod moves;
mod overlap;
mod preview;
pub mod repo;
mod tables;

pub use kinds::*;

use crate::engine::{Area, CommandDef, Reading, SecretFields};
use crate::settings::Settings;
use crate::sources::Lean;

pub fn area(_: &Settings) -> Area {
    Area {
        kinds: APPLIED_KINDS,
        secrets: &[
            SecretFields {
                group: KUSTOMIZE,
                kinds: &["Kustomization"],
                paths: &["spec.postBuild.substitute.*", "spec.patches.*.patch"],
            },
            SecretFields { group: HELM, kinds: &["HelmRelease"], paths: &["spec.values"] },
        ],
        rules: vec![overlap::rule(), findings::orphan(), findings::stuck(), findings::suspension_left()],
        commands: vec![
            CommandDef::of::<moves::Move>(),
            CommandDef::of::<moves::HandOver>(),
            CommandDef::inquiry::<preview::Preview>(),
        ],
        tables: vec![&tables::NAMESPACES, &tables::KUSTOMIZATIONS, &tables::INVENTORY],
        holdings: Some(Reading { kinds: tables::KINDS, answer: tables::holdings }),
        cascade: cascade::losses,
        impact: cascade::undone_by_git,
        owner: |_, object| applier(object.meta()).map(|key| Kustomization::KIND.named(key)),
        gauges: tables::gauges,
        ..Area::named("flux")
    }
}
