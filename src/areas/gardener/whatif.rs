//! `shoot whatif`: what rests on a seed's or region's restrictions.

use itertools::Itertools;

use super::compliance::{Compliance, ComplianceIndex, KINDS};
use super::{CloudProfile, Seed, Shoot, restriction_names};
use crate::engine::{Answer, Cell, Form, ReadCommand, Registry, Result, Row, StoreView, Tone};
use crate::sources::{Key, Kind, Projection, Source};
use crate::text::{Str, count};
use crate::{cells, misuse};

/// List the shoots that would stop complying if a seed or region dropped a restriction
#[derive(clap::Args)]
pub struct WhatIf {
    /// The seed that would drop it
    #[arg(long, required_unless_present = "region", conflicts_with = "region")]
    seed: Option<Str>,
    /// The region that would drop it, if not a seed
    #[arg(long)]
    region: Option<Str>,
    /// The restriction; without it, any
    #[arg(long, value_name = "RESTRICTION")]
    drops: Option<Str>,
}

impl ReadCommand for WhatIf {
    const NAME: &'static str = "shoot whatif";
    const EXAMPLE: &'static str = "tenure shoot whatif --seed aws-eu1 --drops eu-access-only";
    const TABLES: &'static [&'static str] = &["seeds", "compliance"];
    const READS: fn(&Registry) -> Vec<&'static Kind> = |_| KINDS.to_vec();

    fn offer(rows: &[&Row]) -> Option<Form> {
        let [row] = rows else { return None };
        Seed::KIND.describes(&row.object).then(|| Form::default().with("seed", &row.object.key.name))
    }

    fn suggest(field: &str, _: &Form, store: &StoreView, source: &Source) -> Vec<String> {
        if field == "drops" { restriction_names(store, source) } else { Vec::new() }
    }

    fn answer(self, store: &StoreView, source: &Source) -> Result<Answer> {
        let is_there = |shoot: &&Shoot| {
            self.region.as_ref() == Some(&shoot.spec.region)
                || shoot.seeds().any(|seed| Some(seed) == self.seed.as_ref())
        };
        let is_known_region = |name: &Str| {
            source.all::<CloudProfile>().any(|it| it.spec.regions.iter().any(|region| region.name == name))
        };
        let is_known = self.seed.as_ref().is_some_and(|name| source.get::<Seed>(&Key::global(name)).is_some())
            || self.region.as_ref().is_some_and(is_known_region);
        // A misspelt name must not read as "no shoot would be affected".
        if !is_known
            && !source.all::<Shoot>().any(|it| is_there(&it))
            && source.collection(Seed::KIND).state.gap_reason().is_none()
        {
            misuse!("{} has no such seed or region", source.name);
        }
        if let Some(name) =
            self.drops.as_ref().filter(|name| !restriction_names(store, source).contains(&name.to_string()))
        {
            misuse!("nothing in {} offers a restriction called {name}", source.name);
        }
        let judge = ComplianceIndex::new(store, source);
        let mut answer =
            Answer { columns: &["NAMESPACE", "NAME", "REGION", "SEED", "RESTRICTIONS", "NOW"], ..Answer::default() };
        for shoot in source.all::<Shoot>().filter(is_there) {
            let (wanted, now) = (shoot.restrictions(judge.settings).all(), judge.of(shoot));
            let is_out_already =
                matches!(now, Compliance::Broken { seed, region } if if self.seed.is_some() { seed } else { region });
            if !is_out_already && wanted.iter().any(|name| self.drops.as_ref().is_none_or(|dropped| dropped == name)) {
                let cells = cells![
                    &shoot.metadata.namespace,
                    &shoot.metadata.name,
                    &shoot.spec.region,
                    &shoot.spec.seed_name,
                    Cell::list(wanted),
                    now.cell()
                ];
                answer.rows.push(Row::of(source, shoot).cells(cells));
            }
        }
        answer.remarks.line(Tone::Plain, format!("{} would fall out of compliance", count(answer.rows.len(), "shoot")));
        if let Some(seed) = self.seed.as_ref().filter(|_| !answer.rows.is_empty()) {
            let names = answer.rows.iter().filter_map(|row| source.get::<Shoot>(&row.object.key));
            let needed = names.flat_map(|it| it.restrictions(judge.settings).all()).unique();
            for name in needed.filter(|name| self.drops.as_ref().is_none_or(|dropped| dropped == name)) {
                answer
                    .remarks
                    .line(Tone::Plain, format!("To move them first: tenure seed drain {seed} --restriction {name}"));
            }
        }
        Ok(answer)
    }
}
