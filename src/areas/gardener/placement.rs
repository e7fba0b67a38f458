//! Where a shoot's control plane can go, best seed first.

use std::collections::HashMap;

use itertools::Itertools;

use super::suitability::{self, Obstacle, Reason};
use super::{CloudProfile, NamespacedCloudProfile, Networks, ProfileSpec, Seed, Shoot, Taint};
use crate::settings::Settings;
use crate::shapes;
use crate::sources::{DecodeError, Projection, Source, from_value};
use crate::text::Str;

shapes! {
    /// What placing reads of a shoot beyond its lean form. It is fetched for the few shoots that move.
    struct Needs { spec: NeedsSpec }
    struct NeedsSpec {
        provider: Provider,
        tolerations: Vec<Taint>,
        control_plane: ControlPlane,
        dns: Dns,
        networking: Networks,
    }
    struct Provider { r#type: Str, workers: Vec<Zoned> }
    struct Zoned { zones: Vec<Str> }
    struct ControlPlane { zones: Vec<Str>, high_availability: serde_json::Value }
    struct Dns { domain: Str }
}

pub struct Candidate {
    pub shoot: Shoot,
    pub needs: NeedsSpec,
    /// Restrictions that it is about to get.
    pub required: Vec<Str>,
}

impl Candidate {
    pub fn of(raw_object: &serde_json::Value) -> Result<Self, DecodeError> {
        Ok(Self { shoot: from_value(raw_object)?, needs: from_value::<Needs>(raw_object)?.spec, required: Vec::new() })
    }

    pub fn is_placed(&self) -> bool {
        !self.shoot.metadata.uid.is_empty() && !self.shoot.spec.seed_name.is_empty()
    }
}

pub struct Target<'a> {
    pub seed: &'a Seed,
    pub usage: usize,
    /// Never true of the seed that the shoot is on.
    pub offers_restrictions: bool,
    pub reasons: Vec<Reason>,
}

impl Target<'_> {
    pub fn is_eligible(&self) -> bool {
        self.reasons.iter().all(|reason| reason.0 == Obstacle::Caution)
    }
}

pub struct Landscape<'a> {
    pub source: &'a Source,
    pub settings: &'a Settings,
    /// Shoots per seed. A migrating shoot counts on both.
    pub usage: HashMap<Str, usize>,
}

impl<'a> Landscape<'a> {
    pub fn of(source: &'a Source, settings: &'a Settings) -> Self {
        Self { source, settings, usage: source.all::<Shoot>().flat_map(Shoot::seeds).cloned().counts() }
    }

    pub fn profile(&self, shoot: &Shoot) -> Option<&'a ProfileSpec> {
        let profile = shoot.profile();
        if NamespacedCloudProfile::KIND.describes(&profile) {
            return Some(&self.source.get::<NamespacedCloudProfile>(&profile.key)?.status.cloud_profile_spec);
        }
        Some(&self.source.get::<CloudProfile>(&profile.key)?.spec)
    }

    /// Every seed, best first: eligible, without cautions, near the shoot's region, and least used.
    pub fn targets(&self, candidate: &Candidate) -> Vec<Target<'a>> {
        let mut distances = HashMap::new();
        let mut targets = self.source.all().map(|seed| self.assess(candidate, seed)).collect_vec();
        targets.sort_by_cached_key(|it| {
            let region = &it.seed.spec.provider.region;
            let distance = *distances.entry(region).or_insert_with(|| distance(region, &candidate.shoot.spec.region));
            (!it.is_eligible(), it.reasons.len(), distance, it.usage)
        });
        targets
    }

    pub fn assess(&self, candidate: &Candidate, seed: &'a Seed) -> Target<'a> {
        let usage = self.usage.get(&seed.metadata.name).copied().unwrap_or(0);
        let (reasons, offers_restrictions) = suitability::examine(self, candidate, seed, usage);
        Target { seed, usage, offers_restrictions, reasons }
    }
}

/// The scheduler's distance between region names, when it has no table of them.
fn distance(one: &str, other: &str) -> usize {
    let split = |name: &str| {
        let direction = ["north", "south", "east", "west", "central"].into_iter().find(|it| name.contains(it));
        (direction.map_or(name.into(), |it| name.replacen(it, ":", 1)), direction)
    };
    let ((one, one_way), (other, other_way)) = (split(one), split(other));
    let turn = if one_way == other_way { 0 } else { usize::from(one_way.is_some()) + usize::from(other_way.is_some()) };
    2 * strsim::levenshtein(&one, &other) + turn
}
