//! A managed seed is itself a shoot, whose control plane runs on another seed. That must never lead in a circle.

use std::collections::{HashMap, HashSet};

use super::kinds::ManagedSeed;
use super::{Seed, Shoot};
use crate::sources::{Key, Projection, Source};
use crate::text::Str;

/// The shoots of managed seeds are all in this namespace.
pub const GARDEN: &str = "garden";
/// A seed has this label for itself and, if it is managed, for the seed that it runs on.
const SEED_LABEL: &str = "name.seed.gardener.cloud/";

pub struct Hosting {
    /// For each managed seed, its shoot's name. `None` if the ManagedSeeds cannot be seen to say which.
    shoots: HashMap<Str, Option<Str>>,
    /// For each shoot of the garden namespace, the seeds that it is on, is leaving, or is planned for.
    seeds: HashMap<Str, Vec<Str>>,
}

impl Hosting {
    pub fn of<'a>(source: &Source, shoots: impl Iterator<Item = &'a Shoot>) -> Self {
        let seeds: HashMap<Str, Vec<Str>> =
            shoots.map(|it| (it.metadata.name.clone(), it.seeds().cloned().collect())).collect();
        let shoots = source.all::<Seed>().map(|it| &it.metadata).filter_map(|meta| {
            let has_parent =
                meta.labels.iter().any(|(key, _)| key.strip_prefix(SEED_LABEL).is_some_and(|it| it != meta.name));
            let shoot = match source.get::<ManagedSeed>(&Key::new(GARDEN, &meta.name)) {
                Some(managed) => Some(managed.spec.shoot.name.clone()),
                None if source.knows_all(ManagedSeed::KIND) => return None,
                None if seeds.contains_key(&meta.name) => Some(meta.name.clone()),
                None if has_parent => None,
                None => return None,
            };
            Some((meta.name.clone(), shoot))
        });
        Self { shoots: shoots.collect(), seeds }
    }

    pub fn assume(&mut self, shoot: &Key, seed: &Str) {
        if shoot.namespace == GARDEN {
            self.seeds.entry(shoot.name.clone()).or_default().push(seed.clone());
        }
    }

    pub fn seed_of(&self, shoot: &Key) -> Option<&Str> {
        let is_it = |name: &Option<Str>| shoot.namespace == GARDEN && name.as_ref() == Some(&shoot.name);
        self.shoots.iter().find(|(_, name)| is_it(name)).map(|(seed, _)| seed)
    }

    /// How the seed runs on the shoot, if it does or may.
    pub fn circle(&self, shoot: &Key, seed: &Str) -> Option<String> {
        let (mut waiting, mut seen) = (Vec::from_iter((shoot.namespace == GARDEN).then_some(seed)), HashSet::new());
        while let Some(next) = waiting.pop() {
            let through = if next == seed { String::new() } else { format!(", through seed {next}") };
            match self.shoots.get(next).filter(|_| seen.insert(next)) {
                Some(None) => {
                    return Some(format!("it may run on this very shoot{through}: no ManagedSeed can be seen"));
                }
                Some(Some(name)) if *name == shoot.name => return Some(format!("it runs on this very shoot{through}")),
                Some(Some(name)) => waiting.extend(self.seeds.get(name).into_iter().flatten()),
                None => {}
            }
        }
        None
    }
}
