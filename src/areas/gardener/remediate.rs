//! `shoot remediate`: every fixable shoot onto a compliant seed.

use std::num::NonZeroUsize;

use itertools::Itertools;

use super::batch::MigrationBatches;
use super::compliance::{Compliance, ComplianceIndex};
use super::landscape::{Landscape, PLACEMENT_KINDS};
use super::{Seed, Shoot, find_shoot, require_garden, shoots_form};
use crate::engine::{Form, LiveReader, Operation, Result, Row};
use crate::not_found;
use crate::sources::{Key, Object, Projection, Scope};
use crate::text::Str;

/// Migrate the shoots that are on the wrong seed, within each seed's capacity
#[derive(clap::Args)]
pub struct Remediate {
    /// Only these shoots, as NAME or NAMESPACE/NAME
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Only the shoots of this namespace
    #[arg(short, long)]
    namespace: Option<String>,
    /// Only the shoots on this seed, which then gets none; repeatable
    #[arg(long, value_name = "SEED")]
    seed: Vec<Str>,
    /// How many migrate at once
    #[arg(long, value_name = "N", default_value = "3")]
    batch: NonZeroUsize,
}

impl Operation for Remediate {
    const NAME: &'static str = "shoot remediate";
    const EXAMPLE: &'static str = "tenure shoot remediate --dry-run";
    const TABLES: &'static [&'static str] = &["shoots", "seeds", "compliance"];
    type Job = MigrationBatches;

    fn offer(rows: &[&Row]) -> Option<Form> {
        let are_seeds = !rows.is_empty() && rows.iter().all(|row| Seed::KIND.describes(&row.object));
        let of_seeds = || rows.iter().fold(Form::default(), |form, row| form.with("seed", &row.object.key.name));
        are_seeds.then(of_seeds).or(shoots_form(rows))
    }

    fn begin(self, live: &LiveReader) -> Result<MigrationBatches> {
        require_garden(live)?;
        // Usage counts every project's shoots, whatever is selected.
        let store = live.store_view(PLACEMENT_KINDS, &Scope::default().cached())?;
        let source = &store.sources[0];
        if let Some(name) = self.namespace.as_ref().filter(|name| source.within::<Shoot>(name).next().is_none()) {
            not_found!("namespace {name} has no shoots");
        }
        self.seed.iter().try_for_each(|name| live.require(&Seed::KIND.named(Key::global(name))).map(drop))?;
        let named: Vec<_> =
            self.names.iter().map(|it| find_shoot(live, it, self.namespace.as_deref())).try_collect()?;
        let is_selected = |it: &&Shoot| {
            self.namespace.as_ref().is_none_or(|name| it.metadata.namespace == name)
                && (named.is_empty() || named.iter().any(|named| named.meta.uid == it.metadata.uid))
                && (self.seed.is_empty() || self.seed.contains(&it.spec.seed_name))
        };
        let (judge, mut misplaced, mut unfixable) = (ComplianceIndex::new(&store, source), Vec::new(), Vec::new());
        for shoot in source.all::<Shoot>().filter(is_selected) {
            let why = match (judge.of(shoot), judge.results.unevaluated(&shoot.reference())) {
                (Compliance::Broken { region: true, .. }, _) => {
                    format!("region {} does not offer its restriction, and cannot be changed", shoot.spec.region)
                }
                (Compliance::Broken { .. }, _) => {
                    misplaced.push(shoot);
                    continue;
                }
                (_, Some(unevaluated)) => format!("cannot be judged: {unevaluated}"),
                _ => continue,
            };
            unfixable.push(format!("{}: {why}", shoot.metadata.key()));
        }
        let mut landscape = Landscape::of(source, live.settings());
        landscape.draining.extend(self.seed);
        let mut job = MigrationBatches::of(live, landscape, &misplaced, live.name(), self.batch)?;
        job.unfixable.splice(0..0, unfixable);
        Ok(job)
    }
}
