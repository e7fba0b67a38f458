//! `seed drain`: for a seed that is retired, or is about to lose a restriction.

use std::num::NonZeroUsize;

use itertools::Itertools;

use super::batch::MigrationBatches;
use super::landscape::{Landscape, PLACEMENT_KINDS};
use super::{Seed, Shoot, require_garden, restriction_names};
use crate::engine::{Form, LiveReader, Operation, Result, Row, StoreView};
use crate::misuse;
use crate::sources::{Key, Projection, Scope, Source};
use crate::text::Str;

/// Migrate a seed's shoots to other seeds, a few at a time
#[derive(clap::Args)]
pub struct Drain {
    /// The seed
    name: Str,
    /// Only the shoots that need this restriction
    #[arg(long, value_name = "RESTRICTION")]
    restriction: Option<Str>,
    /// How many migrate at once
    #[arg(long, value_name = "N", default_value = "3")]
    batch: NonZeroUsize,
}

impl Operation for Drain {
    const NAME: &'static str = "seed drain";
    const EXAMPLE: &'static str = "tenure seed drain aws-eu1 --restriction eu-access-only --dry-run";
    type Job = MigrationBatches;

    fn offer(rows: &[&Row]) -> Option<Form> {
        let [row] = rows else { return None };
        Seed::KIND.describes(&row.object).then(|| Form::default().with("name", &row.object.key.name))
    }

    fn suggest(field: &str, _: &Form, store: &StoreView, source: &Source) -> Vec<String> {
        match field {
            "name" => source.all::<Seed>().map(|it| it.metadata.name.to_string()).collect(),
            "restriction" => restriction_names(store, source),
            _ => Vec::new(),
        }
    }

    fn begin(self, live: &LiveReader) -> Result<MigrationBatches> {
        require_garden(live)?;
        live.require(&Seed::KIND.named(Key::global(&self.name)))?;
        // Not from the server's cache: a shoot that was placed a moment ago must leave too.
        let store = live.store_view(PLACEMENT_KINDS, &Scope::default())?;
        let source = &store.sources[0];
        let must_leave = |it: &&Shoot| {
            let needs = |name: &Str| it.restrictions(live.settings()).all().contains(name.as_str());
            it.spec.seed_name == self.name && self.restriction.as_ref().is_none_or(needs)
        };
        let leaving = source.all::<Shoot>().filter(must_leave).collect_vec();
        let is_unknown =
            |name: &&Str| leaving.is_empty() && !restriction_names(&store, source).contains(&name.to_string());
        if let Some(name) = self.restriction.as_ref().filter(is_unknown) {
            misuse!("nothing in {} offers a restriction called {name}", source.name);
        }
        let mut job =
            MigrationBatches::of(live, Landscape::of(source, live.settings()), &leaving, &self.name, self.batch)?;
        job.drains = Some(self.name);
        Ok(job)
    }
}
