//! `shoot remediate`: every fixable shoot onto a compliant seed, a few at a time.

use std::num::NonZeroUsize;

use itertools::Itertools;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::compliance::{Compliance, Judge, KINDS};
use super::hop::{Hop, immobility, plan_hops};
use super::placement::{Candidate, Landscape};
use super::{Shoot, require_garden};
use crate::absent;
use crate::engine::{Error, Job, Live, Operation, Outline, Plan, Result, Tone};
use crate::sources::{Key, Lean, Object, Scope};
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
    hops: Vec<Hop>,
    batch: NonZeroUsize,
    /// What no migration can mend, and why.
    unfixable: Vec<String>,
}

impl Operation for Remediate {
    const NAME: &'static str = "shoot remediate";
    const EXAMPLE: &'static str = "tenure shoot remediate --dry-run";
    const TABLES: &'static [&'static str] = &["shoots", "seeds", "compliance"];
    type Job = Remediation;

    fn begin(self, live: &Live) -> Result<Remediation> {
        require_garden(live)?;
        // Usage counts every project's shoots, whatever `--namespace` says.
        let world = live.world(KINDS, &Scope::default().cached())?;
        let source = &world.sources[0];
        if let Some(name) = self.namespace.as_ref().filter(|name| source.within::<Shoot>(name).next().is_none()) {
            absent!("namespace {name} has no shoots");
        }
        let (judge, mut landscape) = (Judge::new(&world, source), Landscape::of(source, live.settings()));
        let (mut misplaced, mut hops, mut unfixable) = (Vec::new(), Vec::new(), Vec::new());
        for shoot in
            source.all::<Shoot>().filter(|it| self.namespace.as_ref().is_none_or(|name| it.metadata.namespace == name))
        {
            let why = match judge.of(shoot) {
                Compliance::Broken { region: true, .. } => {
                    Some(format!("region {} does not offer its restriction, and cannot be changed", shoot.spec.region))
                }
                Compliance::Broken { .. } => immobility(live, shoot)?,
                Compliance::Unknown => {
                    judge.surveys.doubt(&shoot.reference()).map(|doubt| format!("cannot be judged: {doubt}"))
                }
                _ => continue,
            };
            match why {
                Some(why) => unfixable.push(format!("{}: {why}", shoot.metadata.key())),
                None => misplaced.push(shoot.reference()),
            }
        }

        let mut candidates: Vec<Candidate> =
            live.find_all(&misplaced)?.iter().map(|it| Candidate::of(&it.json)).try_collect().map_err(Error::Failed)?;
        // Those with the fewest ways out choose first. Room that a move frees comes only at its end, so it is not used.
        candidates
            .par_sort_by_cached_key(|it| landscape.targets(it).iter().filter(|target| target.is_eligible()).count());
        for candidate in &candidates {
            let targets = landscape.targets(candidate);
            match targets.first().filter(|best| best.is_eligible()) {
                Some(best) => {
                    *landscape.usage.entry(best.seed.metadata.name.clone()).or_default() += 1;
                    hops.push(Hop::new(&candidate.shoot, &best.seed.metadata.name));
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
        Ok(Remediation { context: live.name().clone(), hops, batch: self.batch, unfixable })
    }
}

impl Job for Remediation {
    fn outline(&self) -> Outline {
        let left =
            self.unfixable.first().map(|_| format!(", leaving {} that no migration fixes", self.unfixable.len()));
        let title =
            format!("Migrate {} to compliant seeds{}", count(self.hops.len(), "shoot"), left.unwrap_or_default());
        let stages = self
            .hops
            .chunks(self.batch.get())
            .map(|batch| format!("Migrate {}", batch.iter().map(|hop| &hop.shoot).join(", ")))
            .collect_vec();
        let single = Outline::single(title, Shoot::KIND.named(Key::global("*")));
        Outline {
            name: self.context.to_string(),
            stages: if stages.is_empty() { single.stages.clone() } else { stages },
            approved_once: true,
            ..single
        }
    }

    fn plan(&self, stage: usize, live: &Live) -> Result<Plan> {
        let mut plan = self
            .hops
            .chunks(self.batch.get())
            .nth(stage)
            .map(|batch| plan_hops(live, batch))
            .transpose()?
            .unwrap_or_default();
        if stage == 0 {
            plan.note(
                Tone::Plain,
                format!("All migrations, {} at a time, halting on a failure", self.batch),
                &self.hops,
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
