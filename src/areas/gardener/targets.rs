//! `shoot targets`: every seed for one shoot.

use std::path::PathBuf;

use itertools::Itertools;
use serde_json::Value;

use super::landscape::{Candidate, Landscape, PLACEMENT_KINDS};
use super::{Seed, Shoot, restriction_names, shoot_form};
use crate::engine::{Answer, Cell, Form, ReadCommand, Registry, Result, Row, StoreView, Tone};
use crate::sources::{BadInput, Key, Kind, Projection, Source, State, read_documents};
use crate::text::Str;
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

impl ReadCommand for Targets {
    const NAME: &'static str = "shoot targets";
    const EXAMPLE: &'static str = "tenure shoot targets ledger -n garden-pay";
    const READS: fn(&Registry) -> Vec<&'static Kind> = |_| PLACEMENT_KINDS.to_vec();

    fn offer(rows: &[&Row]) -> Option<Form> {
        shoot_form(rows)
    }

    fn suggest(field: &str, _: &Form, store: &StoreView, source: &Source) -> Vec<String> {
        if field == "require" { restriction_names(store, source) } else { Vec::new() }
    }

    fn answer(self, store: &StoreView, source: &Source) -> Result<Answer> {
        if source.collection(Seed::KIND).state == State::NotInstalled {
            misuse!("{} has no seeds", source.name);
        }
        let candidate = Candidate { required: self.require.clone(), ..self.candidate(store, source)? };
        let landscape = Landscape::of(source, store.settings());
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
        let (shoot, settings) = (&candidate.shoot, store.settings());
        let region =
            landscape.profile(shoot).and_then(|profile| profile.regions.iter().find(|it| it.name == shoot.spec.region));
        let (asked, offers) = (shoot.restrictions(settings), region.map(|region| region.offers(settings)));
        let native = asked.native.iter().copied().chain(self.require.iter().map(Str::as_str));
        let lacking = native.filter(|it| offers.iter().all(|offers| !offers.native.contains(it)));
        for name in lacking
            .chain(asked.legacy.iter().copied().filter(|it| offers.iter().all(|offers| !offers.all().contains(it))))
            .unique()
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
    fn candidate(&self, store: &StoreView, source: &Source) -> Result<Candidate> {
        if let Some(path) = &self.file {
            let shoots = read_documents::<Value>(path)?.into_iter().filter(|it| it["kind"] == "Shoot");
            let mut shoot =
                shoots.exactly_one().map_err(|_| BadInput::new(path.display(), "must hold exactly one Shoot"))?;
            json_patch::merge(&mut shoot, &serde_json::json!({"metadata": {"uid": null}}));
            return Ok(Candidate::of(&shoot).map_err(|cause| BadInput::new(path.display(), cause))?);
        }
        let cluster = store.engine.sources.cluster(&source.name);
        let default = cluster.as_ref().map_or("default", |cluster| &cluster.default_namespace);
        let shoot = Shoot::KIND
            .named(Key::parse(self.name.as_deref().unwrap_or_default(), self.namespace.as_deref().unwrap_or(default)));
        match store.engine.sources.raw_object(&source.name, &shoot)? {
            Some(raw_object) => Ok(Candidate::of(&raw_object)?),
            None => misuse!("{shoot} does not exist in {}", source.name),
        }
    }
}
