//! `shoot restrict`, `unrestrict` and `convert`.

use std::collections::HashSet;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::GardenerSettings;
use super::compliance::{Compliance, ComplianceIndex, KINDS};
use super::forms::{LEGACY_OPTIONS, RestrictionEdit};
use super::landscape::Landscape;
use super::migrate::{ShootName, likely_seeds};
use super::migration::{Migration, plan_migrations};
use super::readiness;
use super::restrictions::SEED;
use super::{Seed, Shoot, find_shoot, require_garden, restriction_names, shoot_form, shoots_form};
use crate::engine::{
    Form, Job, JobOutline, LiveReader, Locks, Operation, Plan, Result, Row, StoreView, Tone, concurrently,
};
use crate::sources::{Key, Object, ObjectRef, Projection, RawObject, Scope, Source, Write, contains, from_value};
use crate::text::{Str, count};
use crate::{misuse, refuse};

/// Add an access restriction to a shoot, or set its options
#[derive(clap::Args)]
pub struct Restrict {
    #[command(flatten)]
    shoot: ShootName,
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
    shoot: ShootName,
    /// The restriction, if it has more than one
    restriction: Option<Str>,
}

/// Convert legacy restrictions to the native form
#[derive(clap::Args)]
pub struct Convert {
    /// The shoots, as NAME or NAMESPACE/NAME
    #[arg(value_name = "NAME", required_unless_present = "all", conflicts_with = "all")]
    names: Vec<String>,
    /// Its namespace; with --all, only this one
    #[arg(short, long)]
    namespace: Option<String>,
    /// Every shoot that has a legacy restriction
    #[arg(long)]
    all: bool,
}

#[derive(Serialize, Deserialize)]
pub struct RestrictionChange {
    shoots: Vec<(ObjectRef, Str)>,
    change: RestrictionEdit,
    first: Option<Migration>,
    left_out: Vec<String>,
}

impl RestrictionChange {
    fn of(shoot: &RawObject, change: RestrictionEdit) -> Self {
        Self { shoots: vec![(shoot.reference(), shoot.meta.uid.clone())], change, first: None, left_out: Vec::new() }
    }
}

fn only<'a>(names: impl IntoIterator<Item = &'a str>) -> Result<Str> {
    names
        .into_iter()
        .unique()
        .exactly_one()
        .map(Into::into)
        .or_else(|names| misuse!("name the restriction; there is: {}", crate::text::truncated_list(names)))
}

impl Operation for Restrict {
    const NAME: &'static str = "shoot restrict";
    const EXAMPLE: &'static str = "tenure shoot restrict staging -n garden-blue eu-access-only --migrate --yes";
    type Job = RestrictionChange;

    fn offer(rows: &[&Row]) -> Option<Form> {
        shoot_form(rows)
    }

    fn suggest(field: &str, form: &Form, store: &StoreView, source: &Source) -> Vec<String> {
        match field {
            "restriction" => restriction_names(store, source),
            "option" => LEGACY_OPTIONS.map(|key| format!("{key}=true")).into(),
            "to" => likely_seeds(form, store, source),
            _ => Vec::new(),
        }
    }

    fn begin(self, live: &LiveReader) -> Result<RestrictionChange> {
        let raw_object = self.shoot.find(live)?;
        let name = self.restriction.map_or_else(
            || only(live.settings().section::<GardenerSettings>().legacy_labels.values().map(Str::as_str)),
            Ok,
        )?;
        let pair = |text: &String| {
            text.split_once('=')
                .map_or_else(|| misuse!("--option {text}: write it as KEY=VALUE"), |(k, v)| Ok((k.into(), v.into())))
        };
        let must_move = self.to.is_some() || (self.migrate && !is_offered(live, &raw_object, &name)?);
        let first = must_move
            .then(|| Migration::choose(live, &raw_object, self.to.as_deref(), std::slice::from_ref(&name)))
            .transpose()?;
        Ok(RestrictionChange {
            first,
            ..RestrictionChange::of(
                &raw_object,
                RestrictionEdit::Add { name, options: self.option.iter().map(pair).try_collect()? },
            )
        })
    }
}

/// In the form that Gardener reads. True also of a shoot that has no seed yet.
fn is_offered(live: &LiveReader, shoot: &RawObject, name: &str) -> Result<bool> {
    let seed = live.get::<Seed>(&Key::global(shoot.json["spec"]["seedName"].as_str().unwrap_or_default()))?;
    Ok(seed.is_none_or(|seed| seed.offers(live.settings()).native.contains(name)))
}

impl Operation for Unrestrict {
    const NAME: &'static str = "shoot unrestrict";
    const EXAMPLE: &'static str = "tenure shoot unrestrict fraud -n garden-pay --break-glass shoot-restriction-kept \
                                   --reason 'not EU data' --confirm fraud";
    type Job = RestrictionChange;

    fn offer(rows: &[&Row]) -> Option<Form> {
        shoot_form(rows)
    }

    fn suggest(field: &str, _: &Form, store: &StoreView, source: &Source) -> Vec<String> {
        if field == "restriction" { restriction_names(store, source) } else { Vec::new() }
    }

    fn begin(self, live: &LiveReader) -> Result<RestrictionChange> {
        let raw_object = self.shoot.find(live)?;
        let shoot: Shoot = raw_object.read()?;
        let held = shoot.restrictions(live.settings()).all();
        let name = match self.restriction {
            _ if held.is_empty() => misuse!("{} has no restriction", raw_object.reference()),
            Some(name) if !held.contains(&*name) => misuse!("{} has no restriction {name}", raw_object.reference()),
            named => named.map_or_else(|| only(held), Ok)?,
        };
        Ok(RestrictionChange::of(&raw_object, RestrictionEdit::Drop { name }))
    }
}

impl Operation for Convert {
    const NAME: &'static str = "shoot convert";
    const EXAMPLE: &'static str = "tenure shoot convert --all --dry-run";
    const TABLES: &'static [&'static str] = &["shoots"];
    type Job = RestrictionChange;

    fn offer(rows: &[&Row]) -> Option<Form> {
        shoots_form(rows)
    }

    fn begin(self, live: &LiveReader) -> Result<RestrictionChange> {
        if !self.all {
            let found: Vec<_> =
                self.names.iter().map(|it| find_shoot(live, it, self.namespace.as_deref())).try_collect()?;
            let shoots = found.iter().map(|it| (it.reference(), it.meta.uid.clone())).unique().collect();
            return Ok(RestrictionChange { shoots, ..RestrictionChange::of(&found[0], RestrictionEdit::Convert) });
        }
        require_garden(live)?;
        let store = live.store_view(KINDS, &Scope::within(self.namespace.as_deref().unwrap_or_default()).cached())?;
        let (source, judge) = (&store.sources[0], ComplianceIndex::new(&store, &store.sources[0]));
        let legacy = source.all::<Shoot>().filter(|it| !it.restrictions(live.settings()).legacy.is_empty());
        // Gardener refuses the native field where the seed or the region lacks it.
        let (ready, others): (Vec<_>, Vec<_>) =
            legacy.partition(|it| matches!(judge.of(it), Compliance::Compliant | Compliance::Unscheduled));
        let left_out = others
            .iter()
            .map(|it| format!("{}: {}", it.metadata.key(), judge.of(it).cell().text(jiff::Timestamp::UNIX_EPOCH)))
            .collect();
        Ok(RestrictionChange {
            shoots: ready.iter().map(|it| (it.reference(), it.metadata.uid.clone())).collect(),
            change: RestrictionEdit::Convert,
            first: None,
            left_out,
        })
    }
}

impl Job for RestrictionChange {
    fn outline(&self) -> JobOutline {
        let (target, subject) = match &self.shoots[..] {
            [(only, _)] => (only.clone(), only.to_string()),
            all => (Shoot::KIND.named(Key::global("*")), count(all.len(), "shoot")),
        };
        let title = match &self.change {
            RestrictionEdit::Add { name, .. } => format!("Restrict {subject} to {name}"),
            RestrictionEdit::Drop { name } => format!("Drop {name} from {subject}"),
            // Which of them Gardener takes is known only from the dry runs.
            RestrictionEdit::Convert if self.shoots.len() > 1 => format!("Convert up to {subject} to the native form"),
            RestrictionEdit::Convert => format!("Convert {subject} to the native form"),
        };
        let single = JobOutline::single(title, target);
        let stages = self
            .first
            .iter()
            .map(|migration| format!("Migrate Shoot {migration}"))
            .chain(single.stages.clone())
            .collect();
        JobOutline { stages, ..single }
    }

    fn locks(&self) -> Locks {
        Locks::holding(self.shoots.iter().map(|(shoot, _)| shoot.clone()))
    }

    fn plan(&self, stage: usize, live: &LiveReader) -> Result<Plan> {
        let mut shoots = live.find_all(self.shoots.iter().map(|(shoot, _)| shoot))?;
        let pinned: HashSet<_> = self.shoots.iter().map(|(_, uid)| uid).collect();
        shoots.retain(|it| pinned.contains(&it.meta.uid));
        // In a batch, one odd shoot is left out, and the others go on.
        let is_batch = self.shoots.len() > 1 || !self.left_out.is_empty();
        if shoots.len() < self.shoots.len() && !is_batch {
            refuse!("the shoot was deleted or recreated since this was planned");
        }
        let (mut writes, mut kept) = (Vec::new(), Vec::new());
        for shoot in shoots {
            let patch = self.change.patch(live.settings(), &shoot, &mut kept)?;
            writes.extend((!contains(&shoot.json, &patch)).then(|| Write::patch(shoot, patch)));
        }
        let store = live.store_view(&KINDS[1..], &Scope::default())?;
        let landscape = Landscape::of(&store.sources[0], live.settings());
        let first = self.first.as_ref().filter(|_| stage == 0);
        let refusals = concurrently(&writes, |write| refusal(live, &landscape, write, first, is_batch));

        let (mut plan, mut left_out) = (
            first.map(|it| plan_migrations(live, std::slice::from_ref(it))).transpose()?.unwrap_or_default(),
            Vec::new(),
        );
        for (write, refusal) in writes.into_iter().zip(refusals) {
            match refusal?.map(|why| format!("{}: {why}", write.object.meta.key())) {
                Some(why) if is_batch => {
                    left_out.push(why);
                    continue;
                }
                why => plan.objections.extend(why),
            }
            if first.is_some() {
                return Ok(plan);
            }
            if let RestrictionEdit::Add { name, .. } = &self.change
                && !is_offered(live, &write.object, name)?
            {
                let next_step = "With --migrate, it is moved to a seed that offers it and then restricted, as \
                                 one operation.";
                plan.note(Tone::Warn, "Its seed is what stands in the way", [next_step]);
            }
            plan.write(write);
        }
        let is_prompt = |it: &&Write| it.object.json["spec"]["maintenance"]["confineSpecUpdateRollout"] != true;
        let prompt = plan.writes().filter(|it| it.subresource.is_empty()).filter(is_prompt).count();
        let reconciles = (prompt > 1).then(|| {
            format!("{} reconcile at once. To spread that, convert one namespace at a time.", count(prompt, "shoot"))
        });
        plan.note(Tone::Warn, "Each edit starts a reconciliation", reconciles);
        plan.note(
            Tone::Warn,
            "The legacy selector stays, as its Gardener would refuse the edit or drop the native form with it",
            kept,
        );
        plan.note(Tone::Warn, "Left out until they comply", &self.left_out);
        plan.note(Tone::Warn, "Left out, as Gardener would refuse them", left_out);
        Ok(plan)
    }
}

/// Why Gardener would refuse the edit, once the migration that comes `first` is over. The server is asked too where
/// the plan's own dry run would come too late: after the downtime, or at the cost of a whole batch.
fn refusal(
    live: &LiveReader,
    landscape: &Landscape,
    write: &Write,
    first: Option<&Migration>,
    is_batch: bool,
) -> Result<Option<String>> {
    let (before, after): (Shoot, Shoot) = (write.object.read()?, from_value(&write.after().unwrap_or_default())?);
    let seed = first.map_or(&before.spec.seed_name, |it| &it.to);
    match readiness::refusal(landscape, [&before, &after], seed) {
        None if before.migration().is_some() => Ok(first.is_none().then(|| "a migration is running".into())),
        None if is_batch || first.is_some() => {
            // That the present seed is in the way is the reason for the migration.
            let is_the_seed = |why: &String| {
                let faults = why.matches("spec.").count();
                why.contains(SEED)
                    || faults > 0 && faults == why.matches("is not supported by the seed").count()
                    || why.contains("already marked for deletion")
            };
            Ok(live.refusal(write)?.filter(|why| first.is_none() || !is_the_seed(why)))
        }
        known => Ok(known),
    }
}
