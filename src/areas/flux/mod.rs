//! Flux: what applies what, and what a Kustomization takes with it.

mod cascade;
pub mod inventory;
mod kinds;
mod overlap;
mod tables;

pub use kinds::*;

use crate::engine::{Area, Reading, SecretFields};
use crate::settings::Settings;
use crate::sources::Lean;

pub fn area(_: &Settings) -> Area {
    Area {
        kinds: &[Kustomization::KIND, GitRepository::KIND, OciRepository::KIND],
        secrets: &[
            SecretFields {
                group: KUSTOMIZE,
                kinds: &["Kustomization"],
                paths: &["spec.postBuild.substitute.*", "spec.patches.*.patch"],
            },
            SecretFields { group: HELM, kinds: &["HelmRelease"], paths: &["spec.values"] },
        ],
        rules: vec![overlap::rule()],
        tables: vec![&tables::NAMESPACES, &tables::KUSTOMIZATIONS, &tables::INVENTORY],
        holdings: Some(Reading { kinds: tables::KINDS, answer: tables::holdings }),
        cascade: cascade::losses,
        impact: cascade::undone_by_git,
        owner: |_, object| applier(object.meta()).map(|key| Kustomization::KIND.named(key)),
        gauges: tables::gauges,
        ..Area::named("flux")
    }
}
