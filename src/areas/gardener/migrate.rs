//! `shoot migrate`.

use itertools::Itertools;

use super::hop::{Hop, plan_hops};
use super::{Seed, Shoot, find_shoot, shoot_form};
use crate::engine::{Form, Job, Live, Operation, Outline, Plan, Result, Row, World};
use crate::sources::{Key, Source, Whole};
use crate::{misuse, refuse};

#[derive(clap::Args)]
pub struct Which {
    /// The shoot
    name: String,
    /// Its namespace, if it is not the context's
    #[arg(short, long)]
    namespace: Option<String>,
}

impl Which {
    pub fn find(&self, live: &Live) -> Result<Whole> {
        find_shoot(live, &self.name, self.namespace.as_deref())
    }
}

/// Move a shoot's control plane to another seed
#[derive(clap::Args)]
pub struct Migrate {
    #[command(flatten)]
    shoot: Which,
    /// The seed; without it, the best eligible one
    #[arg(long, alias = "seed", value_name = "SEED")]
    to: Option<String>,
}

/// The seeds that offer what the form's shoot needs, those in its region first.
pub fn likely_seeds(form: &Form, world: &World, source: &Source) -> Vec<String> {
    let wanted = source
        .get::<Shoot>(&Key::parse(form.value("name"), form.value("namespace")))
        .map(|it| (it, it.restrictions(world.settings()).all()));
    let Some((shoot, wanted)) = wanted else { return Vec::new() };
    let offering = source
        .all::<Seed>()
        .filter(|it| it.metadata.name != shoot.spec.seed_name && wanted.is_subset(&it.offers(world.settings()).all()));
    offering
        .sorted_by_key(|it| it.spec.provider.region != shoot.spec.region)
        .map(|it| it.metadata.name.to_string())
        .collect()
}

impl Operation for Migrate {
    const NAME: &'static str = "shoot migrate";
    const EXAMPLE: &'static str = "tenure shoot migrate ledger -n garden-pay --to aws-eu1 --yes";
    type Job = Hop;

    fn offer(rows: &[&Row]) -> Option<Form> {
        shoot_form(rows)
    }

    fn suggest(field: &str, form: &Form, world: &World, source: &Source) -> Vec<String> {
        if field == "to" { likely_seeds(form, world, source) } else { Vec::new() }
    }

    fn begin(self, live: &Live) -> Result<Hop> {
        let whole = self.shoot.find(live)?;
        let hop = Hop::choose(live, &whole, self.to.as_deref(), &[])?;
        if hop.from == hop.to && whole.read::<Shoot>()?.migration().is_none() {
            misuse!("{} is on {} already", whole.reference(), hop.to);
        }
        Ok(hop)
    }
}

impl Job for Hop {
    fn outline(&self) -> Outline {
        Outline::single(format!("Migrate Shoot {self}"), self.object())
    }

    fn plan(&self, _: usize, live: &Live) -> Result<Plan> {
        plan_hops(live, std::slice::from_ref(self))
    }

    fn undo(&self) -> Result<Self> {
        if self.from.is_empty() {
            refuse!("a shoot cannot be unscheduled again");
        }
        Ok(Self { from: self.to.clone(), to: self.from.clone(), ..self.clone() })
    }
}
