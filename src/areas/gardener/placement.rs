//! Where a shoot's control plane can go, best seed first.

use std::collections::HashMap;

use itertools::Itertools;

use super::Seed;
use super::landscape::{Candidate, Landscape};
use super::suitability::{self, Obstacle, Reason};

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

impl<'a> Landscape<'a> {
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
