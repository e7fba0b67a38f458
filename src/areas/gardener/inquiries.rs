//! `shoot targets` and `shoot whatif`.

use std::path::PathBuf;

use serde_json::Value;

use super::compliance::{Compliance, Judge, KINDS};
use super::placement::{Candidate, Landscape};
use super::{Seed, Shoot, restriction_names, shoot_form};
use crate::engine::{Answer, Cell, Error, Form, Inquiry, Registry, Result, Row, Tone, World};
use crate::sources::{BadInput, Key, Kind, Lean, Source, read_documents};
use crate::text::{Str, count};
use crate::{cells, misuse};

/// List every seed for a shoot, best first, with the reason for each one rejected
#[derive(clap::Args)]
pub struct Targets {
    /// An existing shoot
    #[arg(required_unless_present = "file", conflicts_with = "file")]
    name: Option<String>,
    /// Its namespace
    #[arg(short, long)]
    namespace: Option<String>,
    /// A manifest of a new shoot instead
    #[arg(short, long)]
    file: Option<PathBuf>,
    /// A restriction that it does not have yet; repeatable
    #[arg(long, value_name = "RESTRICTION")]
    require: Vec<Str>,
}

impl Inquiry for Targets {
    const NAME: &'static str = "shoot targets";
    const EXAMPLE: &'static str = "tenure shoot targets ledger -n garden-pay";
    const READS: fn(&Registry) -> Vec<&'static Kind> = |_| KINDS.to_vec();

    fn offer(rows: &[&Row]) -> Option<Form> {
        shoot_form(rows)
    }

    fn suggest(field: &str, _: &Form, world: &World, source: &Source) -> Vec<String> {
        if field == "require" { restriction_names(world, source) } else { Vec::new() }
    }

    fn answer(self, world: &World, source: &Source) -> Result<Answer> {
        if source.collection(Seed::KIND).state == crate::sources::State::NotInstalled {
            misuse!("{} has no seeds", source.name);
        }
        let candidate = Candidate { required: self.require.clone(), ..self.candidate(world, source)? };
        let landscape = Landscape::of(source, world.settings());
        let mut answer =
            Answer { columns: &["SEED", "ELIGIBLE", "REGION", "SHOOTS", "CAPACITY", "REASONS"], ..Answer::default() };
        for target in landscape.targets(&candidate) {
            let (seed, eligible) = (target.seed, Cell::flag(target.is_eligible()));
            let reasons = Cell::list(target.reasons.iter().map(ToString::to_string));
            answer.rows.push(Row::of(source, seed).cells(cells![
                &seed.metadata.name,
                eligible,
                &seed.spec.provider.region,
                target.usage,
                seed.capacity(),
                reasons
            ]));
        }
        let (shoot, settings) = (&candidate.shoot, world.settings());
        let region =
            landscape.profile(shoot).and_then(|profile| profile.regions.iter().find(|it| it.name == shoot.spec.region));
        let offered = region.map(|region| region.offers(settings).all()).unwrap_or_default();
        for name in shoot
            .restrictions(settings)
            .all()
            .into_iter()
            .chain(self.require.iter().map(Str::as_str))
            .filter(|it| !offered.contains(it))
        {
            answer.remarks.line(
                Tone::Bad,
                format!("Region {} does not offer {name}, and no seed can mend that.", shoot.spec.region),
            );
        }
        Ok(answer)
    }
}

impl Targets {
    fn candidate(&self, world: &World, source: &Source) -> Result<Candidate> {
        if let Some(path) = &self.file {
            let shoots = read_documents::<Value>(path)?.into_iter().filter(|it| it["kind"] == "Shoot");
            let mut shoot = itertools::Itertools::exactly_one(shoots)
                .map_err(|_| BadInput::new(path.display(), "must hold exactly one Shoot"))?;
            json_patch::merge(&mut shoot, &serde_json::json!({"metadata": {"uid": null}}));
            return Ok(Candidate::of(&shoot).map_err(|cause| BadInput::new(path.display(), cause))?);
        }
        let default =
            world.engine.sources.cluster(&source.name).map_or("default", |cluster| &cluster.default_namespace);
        let shoot = Shoot::KIND
            .named(Key::parse(self.name.as_deref().unwrap_or_default(), self.namespace.as_deref().unwrap_or(default)));
        match world.engine.sources.whole(&source.name, &shoot)? {
            Some(whole) => Candidate::of(&whole).map_err(Error::Failed),
            None => misuse!("{shoot} does not exist in {}", source.name),
        }
    }
}

/// List the shoots that would stop complying if a seed or region dropped a restriction
#[derive(clap::Args)]
pub struct WhatIf {
    /// The seed that would drop it
    #[arg(long, required_unless_present = "region", conflicts_with = "region")]
    seed: Option<Str>,
    /// Or the region that would
    #[arg(long)]
    region: Option<Str>,
    /// The restriction; without it, any
    #[arg(long, value_name = "RESTRICTION")]
    drops: Option<Str>,
}

impl Inquiry for WhatIf {
    const NAME: &'static str = "shoot whatif";
    const EXAMPLE: &'static str = "tenure shoot whatif --seed aws-eu1 --drops eu-access-only";
    const TABLES: &'static [&'static str] = &["seeds", "compliance"];
    const READS: fn(&Registry) -> Vec<&'static Kind> = |_| KINDS.to_vec();

    fn offer(rows: &[&Row]) -> Option<Form> {
        let [row] = rows else { return None };
        Seed::KIND.describes(&row.object).then(|| Form::default().with("seed", &row.object.key.name))
    }

    fn suggest(field: &str, _: &Form, world: &World, source: &Source) -> Vec<String> {
        if field == "drops" { restriction_names(world, source) } else { Vec::new() }
    }

    fn answer(self, world: &World, source: &Source) -> Result<Answer> {
        let is_there = |shoot: &&Shoot| {
            self.region.as_ref() == Some(&shoot.spec.region)
                || shoot.seeds().any(|seed| Some(seed) == self.seed.as_ref())
        };
        let is_known_region = |name: &Str| {
            source.all::<super::CloudProfile>().any(|it| it.spec.regions.iter().any(|region| region.name == name))
        };
        let is_known = self.seed.as_ref().is_some_and(|name| source.get::<Seed>(&Key::global(name)).is_some())
            || self.region.as_ref().is_some_and(is_known_region);
        // A misspelt name must not read as "no shoot would be affected".
        if !is_known
            && !source.all::<Shoot>().any(|it| is_there(&it))
            && source.collection(Seed::KIND).state.shortfall().is_none()
        {
            misuse!("{} has no such seed or region", source.name);
        }
        if let Some(name) =
            self.drops.as_ref().filter(|name| !restriction_names(world, source).contains(&name.to_string()))
        {
            misuse!("nothing in {} offers a restriction called {name}", source.name);
        }
        let judge = Judge::new(world, source);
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
        Ok(answer)
    }
}
