//! The stage that moves control planes. It goes through `shoots/binding` only: some Gardener releases accept a patch
//! of `spec.seedName` on the shoot itself, and silently drop it.

use std::time::Duration;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::hosting::{GARDEN, Hosting};
use super::landscape::{Candidate, Landscape, PLACEMENT_KINDS};
use super::suitability::Obstacle;
use super::{Seed, Shoot};
use crate::engine::{LiveReader, Plan, Recovery, Result, Tone, WaitCondition};
use crate::refuse;
use crate::sources::{Key, ObjectRef, Projection, RawObject, Scope, Write};
use crate::text::{Str, truncated_list};

const DOWNTIME: [&str; 2] = [
    "The shoot's API server is down from when the old seed lets go until the new one has restored it: minutes, or more \
     for a large etcd.",
    "Workloads keep running. There is no cancel; going back is another migration.",
];

/// One control plane's way from one seed to another.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Migration {
    pub shoot: Key,
    pub uid: Str,
    pub from: Str,
    pub to: Str,
}

impl std::fmt::Display for Migration {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}: {} → {}", self.shoot, if self.from.is_empty() { "unscheduled" } else { &self.from }, self.to)
    }
}

impl Migration {
    pub fn new(shoot: &Shoot, to: &str) -> Self {
        Self {
            shoot: shoot.metadata.key(),
            uid: shoot.metadata.uid.clone(),
            from: shoot.spec.seed_name.clone(),
            to: to.into(),
        }
    }

    /// To the named seed, or else to the best one for the shoot with the `required` restrictions added.
    pub fn choose(live: &LiveReader, raw_object: &RawObject, named: Option<&str>, required: &[Str]) -> Result<Self> {
        let candidate = Candidate { required: required.into(), ..Candidate::of(&raw_object.json)? };
        if let Some(seed) = named {
            live.require(&Seed::KIND.named(Key::global(seed)))?;
        }
        let store = live.store_view(PLACEMENT_KINDS, &Scope::default().cached())?;
        let targets = Landscape::of(&store.sources[0], live.settings()).targets(&candidate);
        match targets.iter().find(|it| named.map_or(it.is_eligible(), |seed| it.seed.metadata.name == seed)) {
            Some(target) if target.seed.capacity().is_some_and(|room| target.usage >= room) => {
                refuse!("seed {} is full", target.seed.metadata.name)
            }
            Some(target) => Ok(Self::new(&candidate.shoot, &target.seed.metadata.name)),
            None => refuse!("no seed is eligible for {}; `tenure shoot targets` says why", raw_object.reference()),
        }
    }

    pub fn object(&self) -> ObjectRef {
        Shoot::KIND.named(self.shoot.clone())
    }

    fn find(&self, live: &LiveReader) -> Result<RawObject> {
        live.find(&self.object())?
            .filter(|it| it.meta.uid == self.uid)
            .map_or_else(|| refuse!("{} is gone", self.object()), Ok)
    }

    /// What is still under way.
    fn pending(&self, live: &LiveReader) -> Result<Option<String>> {
        let raw_object = self.find(live)?;
        let (shoot, status): (Shoot, _) = (raw_object.read()?, &raw_object.json["status"]);
        let (operation, said) =
            (&shoot.status.last_operation, status["lastOperation"]["description"].as_str().unwrap_or_default());
        if shoot.spec.seed_name != self.to {
            refuse!("{} was bound to {} meanwhile", self.shoot, shoot.spec.seed_name);
        }
        let is_moving = ["Migrate", "Restore"].contains(&&*operation.r#type);
        let held_up = status["constraints"]
            .as_array()
            .into_iter()
            .flatten()
            .find(|it| it["type"] == "ReadyForMigration" && it["status"] == "False");
        match shoot.migration() {
            // A gardenlet that restarts marks its operations Aborted, and then goes on with them.
            _ if is_moving && operation.state == "Failed" => {
                refuse!(
                    "{} of {} failed: {said}. Annotate it gardener.cloud/operation=retry",
                    operation.r#type,
                    self.shoot
                )
            }
            Some(percent) if is_moving && (percent > 0 || operation.state != "Succeeded") => Ok(Some(format!(
                "{} {} {percent}%: {} {}",
                self.shoot,
                bar(percent),
                operation.r#type,
                operation.state
            ))),
            Some(_) => Ok(Some(format!(
                "{} is accepted, and not started{}",
                self.shoot,
                held_up.map(|it| format!(": {}", it["reason"])).unwrap_or_default()
            ))),
            None => Ok(None),
        }
    }
}

fn bar(percent: i64) -> String {
    (0..10).map(|tenth| if tenth < percent / 10 { '█' } else { '░' }).collect()
}

/// Why a shoot cannot be moved now, wherever to.
pub fn migration_blocker(live: &LiveReader, shoot: &Shoot) -> Result<Option<String>> {
    let meta = &shoot.metadata;
    let bastions =
        live.cached("bastions".into(), || live.list_raw("operations.gardener.cloud", "Bastion", &Scope::default()))?;
    let bastion = bastions
        .iter()
        .find(|it| it.meta.namespace == meta.namespace && it.json["spec"]["shootRef"]["name"] == *meta.name);
    Ok(match () {
        () if meta.is_terminating() => Some("it is being deleted".into()),
        () if shoot.migration().is_some() => Some("a migration is already running".into()),
        () if meta.annotations.get("shoot.gardener.cloud/ignore") == Some("true") => {
            Some("it is ignored by its gardenlet".into())
        }
        () => bastion.map(|it| format!("Bastion {} would stall it", it.meta.name)),
    })
}

/// The write that binds a shoot, unless that is done, and what to heed. The error says what bars it.
type Binding = Result<(Option<Write>, Vec<String>), String>;

impl Migration {
    /// It is stricter than the server.
    pub fn binding(&self, live: &LiveReader, batch: &[Self]) -> Result<Binding> {
        // Without shoots, this counts no usage. Room was checked when the seeds were chosen, and is in the dry run.
        let store = live.cached("seeds".into(), || live.store_view(&PLACEMENT_KINDS[1..], &Scope::default()))?;
        let Some(raw_object) = live.find(&self.object())?.filter(|it| it.meta.uid == self.uid) else {
            return Ok(Err("the shoot is gone".into()));
        };
        let (source, candidate) = (&store.sources[0], Candidate::of(&raw_object.json)?);
        let seed = match source.get::<Seed>(&Key::global(&self.to)) {
            _ if candidate.shoot.spec.seed_name == self.to => return Ok(Ok((None, Vec::new()))),
            Some(seed) if candidate.shoot.spec.seed_name == self.from => seed,
            _ => return Ok(Err("the shoot or the seed has changed since this was planned".into())),
        };
        let mut landscape = Landscape::of(source, live.settings());
        if self.shoot.namespace == GARDEN {
            landscape.hosting = Hosting::of(source, live.list::<Shoot>(&Scope::within(GARDEN))?.iter().map(|it| &**it));
            batch.iter().for_each(|it| landscape.hosting.assume(&it.shoot, &it.to));
        }
        let (barring, others): (Vec<_>, Vec<_>) =
            landscape.assess(&candidate, seed).reasons.into_iter().partition(|it| it.0 <= Obstacle::Stalls);
        let barring =
            barring.iter().map(ToString::to_string).chain(migration_blocker(live, &candidate.shoot)?).join("; ");
        let backed = landscape.hosting.seed_of(&self.shoot);
        let backed = backed
            .map(|seed| format!("{} is the cluster of seed {seed}, whose shoots nothing tends meanwhile", self.shoot));
        let cautions = others.iter().map(|it| format!("{}: {it}", self.to)).chain(backed).collect();
        Ok(if barring.is_empty() { Ok((Some(self.write(raw_object)), cautions)) } else { Err(barring) })
    }

    pub fn write(&self, shoot: RawObject) -> Write {
        Write::patch(shoot, json!({"spec": {"seedName": self.to}})).through("binding")
    }
}

/// Binds the shoots, and follows them until Restore has succeeded.
pub fn plan_migrations(live: &LiveReader, migrations: &[Migration]) -> Result<Plan> {
    let (mut plan, mut cautions) = (Plan { recovery: Recovery::ResumeWithoutRepeats, ..Plan::default() }, Vec::new());
    for migration in migrations {
        let (write, own) = match migration.binding(live, migrations)? {
            Ok(binding) => binding,
            Err(why) => {
                plan.objections.push(format!("{migration}: {why}"));
                // The rules still get to say their part.
                (Some(migration.write(migration.find(live)?)), Vec::new())
            }
        };
        cautions.extend(own);
        if let Some(write) = write {
            plan.assumed.push(Write::patch(write.object.clone(), json!({"status": {"seedName": migration.to}})));
            plan.write(write);
        }
    }
    plan.note(
        Tone::Warn,
        "Downtime",
        DOWNTIME.iter().filter(|_| migrations.iter().any(|migration| !migration.from.is_empty())),
    );
    plan.note(Tone::Warn, "Cautions", cautions);
    plan.wait(live, Restored { migrations: migrations.into() });
    Ok(plan)
}

#[derive(Serialize)]
struct Restored {
    migrations: Vec<Migration>,
}

impl WaitCondition for Restored {
    fn name(&self) -> &'static str {
        "shoots-restored"
    }

    fn until(&self) -> String {
        "Restore has succeeded".into()
    }

    fn timeout(&self) -> Duration {
        Duration::from_secs(2 * 3600)
    }

    fn pending(&self, live: &LiveReader) -> Result<Option<String>> {
        let pending: Vec<_> = self.migrations.iter().filter_map(|it| it.pending(live).transpose()).try_collect()?;
        Ok((!pending.is_empty()).then(|| truncated_list(pending)))
    }
}
