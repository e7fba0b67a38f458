//! `shoot remediate`: every fixable shoot onto a compliant seed, a few at a time.

use std::num::NonZeroUsize;

use itertools::Itertools;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::compliance::{Compliance, ComplianceIndex, KINDS};
use super::landscape::{Candidate, Landscape};
use super::migration::{Migration, migration_blocker, plan_migrations};
use super::{Shoot, require_garden};
use crate::engine::{Job, JobOutline, LiveReader, Locks, Operation, Plan, Result, Tone};
use crate::not_found;
use crate::sources::{Key, Object, Projection, Scope};
use crate::text::{Str, count};

/// Migrate every shoot that is on the wrong seed, within each seed's capacity
#[derive(clap::Args)]
pub struct Remediate {
    /// Only the shoots of this namespace
    #[arg(short, long)]
    namespace: Option<String>,
    /// How many migrate at once
    #[arg(long, value_name = "N", default_value = "3")]
    batch: NonZeroUsize,
}

#[derive(Serialize, Deserialize)]
pub struct Remediation {
    context: Str,
    #[serde(rename = "hops")]
    migrations: Vec<Migration>,
    batch: NonZeroUsize,
    /// What no migration can mend, and why.
    unfixable: Vec<String>,
}

impl Operation for Remediate {
    const NAME: &'static str = "shoot remediate";
    const EXAMPLE: &'static str = "tenure shoot remediate --dry-run";
    const TABLES: &'static [&'static str] = &["shoots", "seeds", "compliance"];
    type Job = Remediation;

    fn begin(self, live: &LiveReader) -> Result<Remediation> {
        require_garden(live)?;
        // Usage counts every project's shoots, whatever `--namespace` says.
        let store = live.store_view(KINDS, &Scope::default().cached())?;
        let source = &store.sources[0];
        if let Some(name) = self.namespace.as_ref().filter(|name| source.within::<Shoot>(name).next().is_none()) {
            not_found!("namespace {name} has no shoots");
        }
        let (judge, mut landscape) = (ComplianceIndex::new(&store, source), Landscape::of(source, live.settings()));
        let (mut misplaced, mut migrations, mut unfixable) = (Vec::new(), Vec::new(), Vec::new());
        for shoot in
            source.all::<Shoot>().filter(|it| self.namespace.as_ref().is_none_or(|name| it.metadata.namespace == name))
        {
            let why = match judge.of(shoot) {
                Compliance::Broken { region: true, .. } => {
                    Some(format!("region {} does not offer its restriction, and cannot be changed", shoot.spec.region))
                }
                Compliance::Broken { .. } => migration_blocker(live, shoot)?,
                Compliance::Unknown => judge
                    .results
                    .unevaluated(&shoot.reference())
                    .map(|unevaluated| format!("cannot be judged: {unevaluated}")),
                _ => continue,
            };
            match why {
                Some(why) => unfixable.push(format!("{}: {why}", shoot.metadata.key())),
                None => misplaced.push(shoot.reference()),
            }
        }

        let mut candidates: Vec<Candidate> =
            live.find_all(&misplaced)?.iter().map(|it| Candidate::of(&it.json)).try_collect()?;
        // Those with the fewest ways out choose first. Room that a move frees comes only at its end, so it is not used.
        candidates
            .par_sort_by_cached_key(|it| landscape.targets(it).iter().filter(|target| target.is_eligible()).count());
        for candidate in &candidates {
            let targets = landscape.targets(candidate);
            match targets.first().filter(|best| best.is_eligible()) {
                Some(best) => {
                    *landscape.usage.entry(best.seed.metadata.name.clone()).or_default() += 1;
                    migrations.push(Migration::new(&candidate.shoot, &best.seed.metadata.name));
                }
                None => {
                    let nearest = targets.iter().find(|it| it.offers_restrictions);
                    let why = nearest.map_or("no seed offers its restrictions".into(), |it| {
                        format!("no seed is eligible; {} {}", it.seed.metadata.name, it.reasons[0])
                    });
                    unfixable.push(format!("{}: {why}", candidate.shoot.metadata.key()));
                }
            }
        }
        Ok(Remediation { context: live.name().clone(), migrations, batch: self.batch, unfixable })
    }
}

impl Job for Remediation {
    fn outline(&self) -> JobOutline {
        let left =
            self.unfixable.first().map(|_| format!(", leaving {} that no migration fixes", self.unfixable.len()));
        let title =
            format!("Migrate {} to compliant seeds{}", count(self.migrations.len(), "shoot"), left.unwrap_or_default());
        let stages = self
            .migrations
            .chunks(self.batch.get())
            .map(|batch| format!("Migrate {}", batch.iter().map(|migration| &migration.shoot).join(", ")))
            .collect_vec();
        let single = JobOutline::single(title, Shoot::KIND.named(Key::global("*")));
        JobOutline {
            name: self.context.to_string(),
            stages: if stages.is_empty() { single.stages.clone() } else { stages },
            ..single
        }
    }

    /// A shoot that is stuck may still be migrated by hand meanwhile.
    fn locks(&self) -> Locks {
        Locks { needs: self.migrations.iter().map(Migration::object).collect(), ..Locks::default() }
    }

    fn plan(&self, stage: usize, live: &LiveReader) -> Result<Plan> {
        let mut plan = self
            .migrations
            .chunks(self.batch.get())
            .nth(stage)
            .map(|batch| plan_migrations(live, batch))
            .transpose()?
            .unwrap_or_default();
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
        }
        Ok(plan)
    }
}
