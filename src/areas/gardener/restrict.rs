//! `shoot restrict`, `unrestrict` and `convert`.

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::compliance::{Compliance, Judge, KINDS};
use super::forms::{Change, LEGACY_OPTIONS};
use super::hop::{Hop, plan_hops};
use super::migrate::{Which, likely_seeds};
use super::{Seed, Shoot, find_shoot, require_garden, restriction_names, shoot_form};
use crate::engine::{Form, Job, Live, Operation, Outline, Plan, Result, Row, Tone, World, to_yaml};
use crate::sources::{Key, Kind, Lean, Object, ObjectRef, Scope, Source, Whole, Write};
use crate::text::{Str, count};
use crate::{misuse, refuse};

/// Add an access restriction to a shoot, or set its options
#[derive(clap::Args)]
pub struct Restrict {
    #[command(flatten)]
    shoot: Which,
    /// The restriction, if the settings know more than one
    restriction: Option<Str>,
    /// An option of it; repeatable
    #[arg(long, value_name = "KEY=VALUE")]
    option: Vec<String>,
    /// If its seed does not offer it, first migrate to the best one that does
    #[arg(long)]
    migrate: bool,
    /// First migrate to this seed
    #[arg(long, value_name = "SEED")]
    to: Option<String>,
}

/// Drop an access restriction, in both its forms (break-glass)
#[derive(clap::Args)]
pub struct Unrestrict {
    #[command(flatten)]
    shoot: Which,
    /// The restriction, if it has more than one
    restriction: Option<Str>,
}

/// Convert legacy restrictions to the native form
#[derive(clap::Args)]
pub struct Convert {
    /// The shoot
    #[arg(required_unless_present = "all", conflicts_with = "all")]
    name: Option<String>,
    /// Its namespace; with --all, only this one
    #[arg(short, long)]
    namespace: Option<String>,
    /// Every shoot that has a legacy restriction
    #[arg(long)]
    all: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Restricting {
    shoots: Vec<(ObjectRef, Str)>,
    change: Change,
    first: Option<Hop>,
    left_out: Vec<String>,
}

impl Restricting {
    fn of(shoot: &Whole, change: Change) -> Self {
        Self { shoots: vec![(shoot.reference(), shoot.meta.uid.clone())], change, first: None, left_out: Vec::new() }
    }
}

fn only<'a>(names: impl IntoIterator<Item = &'a str>) -> Result<Str> {
    names
        .into_iter()
        .unique()
        .exactly_one()
        .map(Into::into)
        .or_else(|names| misuse!("name the restriction; there is: {}", crate::text::some_of(names)))
}

impl Operation for Restrict {
    const NAME: &'static str = "shoot restrict";
    const EXAMPLE: &'static str = "tenure shoot restrict staging -n garden-blue eu-access-only --migrate --yes";
    const MARKS: Option<&'static Kind> = Some(Shoot::KIND);
    type Job = Restricting;

    fn offer(rows: &[&Row]) -> Option<Form> {
        shoot_form(rows)
    }

    fn suggest(field: &str, form: &Form, world: &World, source: &Source) -> Vec<String> {
        match field {
            "restriction" => restriction_names(world, source),
            "option" => LEGACY_OPTIONS.map(|key| format!("{key}=true")).into(),
            "to" => likely_seeds(form, world, source),
            _ => Vec::new(),
        }
    }

    fn begin(self, live: &Live) -> Result<Restricting> {
        let whole = self.shoot.find(live)?;
        let name = self
            .restriction
            .map_or_else(|| only(live.settings().gardener.legacy_labels.values().map(Str::as_str)), Ok)?;
        let pair = |text: &String| {
            text.split_once('=')
                .map_or_else(|| misuse!("--option {text}: write it as KEY=VALUE"), |(k, v)| Ok((k.into(), v.into())))
        };
        let must_move = self.to.is_some() || (self.migrate && !is_offered(live, &whole, &name)?);
        let first = must_move
            .then(|| Hop::choose(live, &whole, self.to.as_deref(), std::slice::from_ref(&name)))
            .transpose()?;
        Ok(Restricting {
            first,
            ..Restricting::of(&whole, Change::Add { name, options: self.option.iter().map(pair).try_collect()? })
        })
    }
}

/// True also of a shoot that has no seed yet.
fn is_offered(live: &Live, shoot: &Whole, name: &str) -> Result<bool> {
    let seed = live.get::<Seed>(&Key::global(shoot.json["spec"]["seedName"].as_str().unwrap_or_default()))?;
    Ok(seed.is_none_or(|seed| seed.offers(live.settings()).all().contains(name)))
}

impl Operation for Unrestrict {
    const NAME: &'static str = "shoot unrestrict";
    const EXAMPLE: &'static str = "tenure shoot unrestrict fraud -n garden-pay --break-glass shoot-restriction-kept \
                                   --reason 'not EU data' --confirm fraud";
    type Job = Restricting;

    fn offer(rows: &[&Row]) -> Option<Form> {
        shoot_form(rows)
    }

    fn suggest(field: &str, _: &Form, world: &World, source: &Source) -> Vec<String> {
        if field == "restriction" { restriction_names(world, source) } else { Vec::new() }
    }

    fn begin(self, live: &Live) -> Result<Restricting> {
        let whole = self.shoot.find(live)?;
        let shoot: Shoot = whole.read()?;
        let held = shoot.restrictions(live.settings()).all();
        let name = match self.restriction {
            _ if held.is_empty() => misuse!("{} has no restriction", whole.reference()),
            Some(name) if !held.contains(&*name) => misuse!("{} has no restriction {name}", whole.reference()),
            named => named.map_or_else(|| only(held), Ok)?,
        };
        Ok(Restricting::of(&whole, Change::Drop { name }))
    }
}

impl Operation for Convert {
    const NAME: &'static str = "shoot convert";
    const EXAMPLE: &'static str = "tenure shoot convert --all --dry-run";
    const TABLES: &'static [&'static str] = &["shoots"];
    type Job = Restricting;

    fn offer(rows: &[&Row]) -> Option<Form> {
        shoot_form(rows)
    }

    fn begin(self, live: &Live) -> Result<Restricting> {
        if let Some(name) = &self.name {
            return Ok(Restricting::of(&find_shoot(live, name, self.namespace.as_deref())?, Change::Convert));
        }
        require_garden(live)?;
        let world = live.world(KINDS, &Scope::within(self.namespace.as_deref().unwrap_or_default()).cached())?;
        let (source, judge) = (&world.sources[0], Judge::new(&world, &world.sources[0]));
        let legacy = source.all::<Shoot>().filter(|it| !it.restrictions(live.settings()).legacy.is_empty());
        // Gardener refuses the native field where the seed or the region lacks it.
        let (ready, others): (Vec<_>, Vec<_>) =
            legacy.partition(|it| matches!(judge.of(it), Compliance::Compliant | Compliance::Unscheduled));
        let left_out = others
            .iter()
            .map(|it| format!("{}: {}", it.metadata.key(), judge.of(it).cell().text(jiff::Timestamp::UNIX_EPOCH)))
            .collect();
        Ok(Restricting {
            shoots: ready.iter().map(|it| (it.reference(), it.metadata.uid.clone())).collect(),
            change: Change::Convert,
            first: None,
            left_out,
        })
    }
}

impl Job for Restricting {
    fn outline(&self) -> Outline {
        let (target, subject) = match &self.shoots[..] {
            [(only, _)] => (only.clone(), only.to_string()),
            all => (Shoot::KIND.named(Key::global("*")), count(all.len(), "shoot")),
        };
        let title = match &self.change {
            Change::Add { name, .. } => format!("Restrict {subject} to {name}"),
            Change::Drop { name } => format!("Drop {name} from {subject}"),
            Change::Convert => format!("Convert {subject} to the native form"),
        };
        let single = Outline::single(title, target);
        let stages = self.first.iter().map(|hop| format!("Migrate Shoot {hop}")).chain(single.stages.clone()).collect();
        Outline { stages, approved_once: true, ..single }
    }

    fn plan(&self, stage: usize, live: &Live) -> Result<Plan> {
        let migrating = self.first.as_ref().filter(|_| stage == 0);
        let mut plan = migrating.map(|hop| plan_hops(live, std::slice::from_ref(hop))).transpose()?.unwrap_or_default();
        let (wholes, mut kept) = (live.find_all(self.shoots.iter().map(|(shoot, _)| shoot))?, Vec::new());
        if !wholes.iter().map(|it| &it.meta.uid).eq(self.shoots.iter().map(|(_, uid)| uid)) {
            refuse!("a shoot was deleted or recreated since this was planned");
        }
        for mut whole in wholes {
            let patch = self.change.patch(live.settings(), &whole, &mut kept)?;
            match (migrating, &self.change) {
                // Judged now, as it will be on the new seed, so that a wrong region is known before any downtime.
                (Some(hop), _) => {
                    json_patch::merge(
                        &mut whole.json,
                        &json!({"spec": {"seedName": hop.to}, "status": {"seedName": hop.to}}),
                    );
                    plan.note(Tone::Plain, "Then, on the new seed, this is set", to_yaml(&patch).lines());
                    plan.foreseen.push(Write::patch(whole, patch));
                }
                _ if crate::sources::contains(&whole.json, &patch) => {}
                (None, change) => {
                    if let Change::Add { name, .. } = change
                        && !is_offered(live, &whole, name)?
                    {
                        let way_out = "With --migrate, it is moved to a seed that offers it and then restricted, as \
                                       one operation.";
                        plan.note(Tone::Warn, "Its seed is what stands in the way", [way_out]);
                    }
                    plan.write(Write::patch(whole, patch));
                }
            }
        }
        plan.note(
            Tone::Warn,
            "The legacy selector stays, as its Gardener would refuse the edit or drop the native form with it",
            kept,
        );
        plan.note(Tone::Warn, "Left out until they comply", &self.left_out);
        Ok(plan)
    }
}
