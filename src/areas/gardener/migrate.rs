//! `shoot migrate`.

use itertools::Itertools;

use super::migration::{Migration, plan_migrations};
use super::{Seed, Shoot, find_shoot, shoot_form};
use crate::engine::{Form, Job, JobOutline, LiveReader, Operation, Plan, Result, Row, StoreView};
use crate::sources::{Key, RawObject, Source};
use crate::{misuse, refuse};

#[derive(clap::Args)]
pub struct ShootName {
    /// The shoot
    name: String,
    /// Its namespace, if it is not the context's
    #[arg(short, long)]
    namespace: Option<String>,
}

impl ShootName {
    pub fn find(&self, live: &LiveReader) -> Result<RawObject> {
        find_shoot(live, &self.name, self.namespace.as_deref())
    }
}

/// Move a shoot's control plane to another seed
#[derive(clap::Args)]
pub struct Migrate {
    #[command(flatten)]
    shoot: ShootName,
    /// The seed; without it, the best eligible one
    #[arg(long, alias = "seed", value_name = "SEED")]
    to: Option<String>,
}

/// The seeds that offer what the form's shoot needs, those in its region first.
pub fn likely_seeds(form: &Form, store: &StoreView, source: &Source) -> Vec<String> {
    let wanted = source
        .get::<Shoot>(&Key::parse(form.value("name"), form.value("namespace")))
        .map(|it| (it, it.restrictions(store.settings()).all()));
    let Some((shoot, wanted)) = wanted else { return Vec::new() };
    let offering = source
        .all::<Seed>()
        .filter(|it| it.metadata.name != shoot.spec.seed_name && wanted.is_subset(&it.offers(store.settings()).all()));
    offering
        .sorted_by_key(|it| it.spec.provider.region != shoot.spec.region)
        .map(|it| it.metadata.name.to_string())
        .collect()
}

impl Operation for Migrate {
    const NAME: &'static str = "shoot migrate";
    const EXAMPLE: &'static str = "tenure shoot migrate ledger -n garden-pay --to aws-eu1 --yes";
    type Job = Migration;

    fn offer(rows: &[&Row]) -> Option<Form> {
        shoot_form(rows)
    }

    fn suggest(field: &str, form: &Form, store: &StoreView, source: &Source) -> Vec<String> {
        if field == "to" { likely_seeds(form, store, source) } else { Vec::new() }
    }

    fn begin(self, live: &LiveReader) -> Result<Migration> {
        let raw_object = self.shoot.find(live)?;
        let migration = Migration::choose(live, &raw_object, self.to.as_deref(), &[])?;
        if migration.from == migration.to && raw_object.read::<Shoot>()?.migration().is_none() {
            misuse!("{} is on {} already", raw_object.reference(), migration.to);
        }
        Ok(migration)
    }
}

impl Job for Migration {
    fn outline(&self) -> JobOutline {
        JobOutline::single(format!("Migrate Shoot {self}"), self.object())
    }

    fn plan(&self, _: usize, live: &LiveReader) -> Result<Plan> {
        plan_migrations(live, std::slice::from_ref(self))
    }

    fn undo(&self) -> Result<Self> {
        if self.from.is_empty() {
            refuse!("a shoot cannot be unscheduled again");
        }
        Ok(Self { from: self.to.clone(), to: self.from.clone(), ..self.clone() })
    }
}
