//! A shoot's standing under the rules, in a word.

use super::restrictions::{REGION, SEED};
use super::{CloudProfile, NamespacedCloudProfile, Seed, Shoot};
use crate::engine::{Cell, Surveys, Tone, World};
use crate::settings::Settings;
use crate::sources::{Kind, Lean, Object, Source};

pub const KINDS: &[&Kind] = &[Shoot::KIND, Seed::KIND, CloudProfile::KIND, NamespacedCloudProfile::KIND];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Compliance {
    Unrestricted,
    Compliant,
    Unscheduled,
    Moving(i64),
    Unknown,
    Broken { seed: bool, region: bool },
}

/// Reads the rules' findings over one source.
pub struct Judge<'a> {
    pub settings: &'a Settings,
    pub surveys: Surveys,
}

impl<'a> Judge<'a> {
    pub fn new(world: &'a World, source: &Source) -> Self {
        Self { settings: world.settings(), surveys: world.surveys(source, KINDS) }
    }

    pub fn of(&self, shoot: &Shoot) -> Compliance {
        let reference = shoot.reference();
        let findings = self.surveys.about(&reference);
        let [seed, region] = [SEED, REGION].map(|rule| findings.iter().any(|finding| finding.rule == rule));
        match shoot.migration() {
            _ if seed || region => Compliance::Broken { seed, region },
            _ if self.surveys.doubt(&reference).is_some() => Compliance::Unknown,
            Some(percent) => Compliance::Moving(percent),
            None if shoot.restrictions(self.settings).all().is_empty() => Compliance::Unrestricted,
            None if shoot.spec.seed_name.is_empty() => Compliance::Unscheduled,
            None => Compliance::Compliant,
        }
    }
}

impl Compliance {
    pub fn cell(self) -> Cell {
        match self {
            Self::Unrestricted => Cell::status(Tone::Muted, "unrestricted"),
            Self::Compliant => Cell::status(Tone::Good, "compliant"),
            Self::Unscheduled => Cell::status(Tone::Busy, "unscheduled"),
            Self::Moving(percent) => Cell::status(Tone::Busy, format!("moving {percent}%")),
            Self::Unknown => Cell::unknown(),
            Self::Broken { seed: true, region: true } => Cell::status(Tone::Bad, "seed+region"),
            Self::Broken { seed, .. } => Cell::status(Tone::Bad, if seed { "seed" } else { "region" }),
        }
    }
}
