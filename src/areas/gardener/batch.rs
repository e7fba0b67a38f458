//! Many migrations as one operation: each shoot gets a seed within its capacity, and they go a few at a time.

use std::num::NonZeroUsize;

use itertools::Itertools;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::Shoot;
use super::landscape::{Candidate, Landscape};
use super::migration::{Migration, migration_blocker, plan_migrations};
use crate::engine::{Job, JobOutline, LiveReader, Locks, Plan, Result, Tone, concurrently};
use crate::sources::{Key, Object, Projection};
use crate::text::{Str, count, truncated_list};

#[derive(Serialize, Deserialize)]
pub struct MigrationBatches {
    /// What confirms it.
    #[serde(rename = "context")]
    name: Str,
    #[serde(rename = "hops")]
    migrations: Vec<Migration>,
    batch: NonZeroUsize,
    /// What no migration can mend, and why.
    pub unfixable: Vec<String>,
    /// It is done only if no shoot that had to leave this seed is left.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub drains: Option<Str>,
}

impl MigrationBatches {
    pub fn of(
        live: &LiveReader,
        mut landscape: Landscape,
        shoots: &[&Shoot],
        name: &Str,
        batch: NonZeroUsize,
    ) -> Result<Self> {
        let mut job = Self { name: name.clone(), migrations: Vec::new(), batch, unfixable: Vec::new(), drains: None };
        let mut movable = Vec::new();
        for shoot in shoots {
            match migration_blocker(live, shoot)? {
                Some(why) => job.unfixable.push(format!("{}: {why}", shoot.metadata.key())),
                None => movable.push(shoot.reference()),
            }
        }
        let mut candidates: Vec<Candidate> =
            live.find_all(&movable)?.iter().map(|it| Candidate::of(&it.json)).try_collect()?;
        // Those with the fewest ways out choose first. Room that a move frees comes only at its end, so it is not used.
        candidates
            .par_sort_by_cached_key(|it| landscape.targets(it).iter().filter(|target| target.is_eligible()).count());
        let mut chosen = Vec::new();
        for candidate in &candidates {
            let targets = landscape.targets(candidate);
            match targets.first().filter(|best| best.is_eligible()) {
                Some(best) => {
                    let migration = Migration::new(&candidate.shoot, &best.seed.metadata.name);
                    *landscape.usage.entry(migration.to.clone()).or_default() += 1;
                    landscape.hosting.assume(&migration.shoot, &migration.to);
                    chosen.push(migration);
                }
                None => {
                    let nearest = targets.iter().find(|it| it.offers_restrictions);
                    let why = nearest.map_or("no seed offers its restrictions".into(), |it| {
                        format!("no seed is eligible; as for seed {}, {}", it.seed.metadata.name, it.reasons[0])
                    });
                    job.unfixable.push(format!("{}: {why}", candidate.shoot.metadata.key()));
                }
            }
        }
        // While a seed's own shoot migrates, that seed can neither let go of others nor take them.
        chosen.sort_by_key(|it| landscape.hosting.seed_of(&it.shoot).is_some());
        let refusals = concurrently(&chosen, |it| live.refusal(&it.write(live.require(&it.object())?)));
        for (migration, refusal) in chosen.into_iter().zip(refusals) {
            match refusal? {
                Some(why) => job.unfixable.push(format!("{migration}: {why}")),
                None => job.migrations.push(migration),
            }
        }
        Ok(job)
    }

    fn batches(&self) -> std::slice::Chunks<'_, Migration> {
        self.migrations.chunks(self.batch.get())
    }

    /// The shoots of the earlier stages that were passed over.
    fn left_behind(&self, live: &LiveReader, stage: usize) -> Result<Vec<Key>> {
        let earlier = self.batches().take(stage).flatten().filter(|_| !live.is_forecast()).collect_vec();
        let shoots = live.find_all(&earlier.iter().map(|it| it.object()).collect_vec())?;
        let has_stayed = |it: &&&Migration| {
            shoots.iter().any(|shoot| shoot.meta.uid == it.uid && shoot.json["spec"]["seedName"] == *it.from)
        };
        Ok(earlier.iter().filter(has_stayed).map(|it| it.shoot.clone()).collect())
    }
}

impl Job for MigrationBatches {
    fn outline(&self) -> JobOutline {
        let left =
            self.unfixable.first().map(|_| format!(", leaving {} that no migration fixes", self.unfixable.len()));
        let whither = self.drains.as_ref().map_or("to compliant seeds".into(), |seed| format!("off seed {seed}"));
        let title = format!("Migrate {} {whither}{}", count(self.migrations.len(), "shoot"), left.unwrap_or_default());
        let stages = self
            .batches()
            .map(|batch| format!("Migrate {}", batch.iter().map(|it| &it.shoot).join(", ")))
            .collect_vec();
        let target = self.locks().holds.pop().unwrap_or(Shoot::KIND.named(Key::global("*")));
        let single = JobOutline::single(title, target);
        JobOutline {
            name: self.name.to_string(),
            stages: if stages.is_empty() { single.stages.clone() } else { stages },
            ..single
        }
    }

    /// A shoot that is stuck may still be migrated by hand meanwhile.
    fn locks(&self) -> Locks {
        let holds = self.drains.iter().map(|seed| super::Seed::KIND.named(Key::global(seed))).collect();
        Locks { holds, needs: self.migrations.iter().map(Migration::object).collect() }
    }

    fn plan(&self, stage: usize, live: &LiveReader) -> Result<Plan> {
        let (batch, mut able, mut odd) = (self.batches().nth(stage).unwrap_or_default(), Vec::new(), Vec::new());
        for migration in batch {
            let barred = match migration.binding(live, batch)? {
                Ok((Some(write), _)) => live.refusal(&write)?,
                bound => bound.err(),
            };
            match barred {
                Some(why) => odd.push((migration.shoot.clone(), why)),
                None => able.push(migration.clone()),
            }
        }
        let mut plan = if able.is_empty() { Plan::default() } else { plan_migrations(live, &able)? };
        plan.note(Tone::Bad, "Passed over", odd.iter().map(|(shoot, why)| format!("{shoot}: {why}")));
        if stage == 0 {
            plan.note(
                Tone::Plain,
                format!("All migrations, {} at a time, halting on a failure", self.batch),
                &self.migrations,
            );
            plan.note(
                Tone::Bad,
                format!("No migration can fix {}", count(self.unfixable.len(), "shoot")),
                &self.unfixable,
            );
            let heading =
                "The scheduler may go on placing shoots there; taint or hide it in its gardenlet's seedConfig";
            let seed =
                self.drains.as_ref().map(|name| live.get::<super::Seed>(&Key::global(name))).transpose()?.flatten();
            plan.note(
                Tone::Warn,
                heading,
                seed.filter(|it| it.spec.settings.scheduling.visible).map(|it| it.reference()),
            );
        }
        if stage + 1 >= self.batches().len() {
            let passed_over = self.left_behind(live, stage)?.into_iter().chain(odd.into_iter().map(|it| it.0));
            let stuck = self.unfixable.iter().filter(|_| self.drains.is_some()).cloned();
            let left = passed_over.map(|it| it.to_string()).chain(stuck).collect_vec();
            plan.failure =
                left.first().map(|_| format!("{} stayed: {}", count(left.len(), "shoot"), truncated_list(&left)));
        }
        Ok(plan)
    }
}
