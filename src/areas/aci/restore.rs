//! Snapshots of what unprovisioning deletes, and `apic restore`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::clashes::objections_to_return;
use super::names::{OwnerTag, cluster_target};
use super::provision::unused_password;
use super::rules::ownership;
use super::steps::FabricChange;
use crate::engine::{Job, JobOutline, LiveReader, Operation, Plan, Result, Risk, Tone};
use crate::misuse;
use crate::sources::BackendKind;
use crate::sources::apic::{APIC, Apic, Dn, FabricTree, ManagedObject};
use crate::sources::{BadInput, read_text};

const FORMAT: u32 = 1;

#[derive(Default, Serialize, Deserialize)]
pub struct ApicSnapshot {
    format: u32,
    apic: String,
    cluster: String,
    objects: Vec<ManagedObject>,
    /// What was left out, as `DN: attribute`.
    pub secrets: BTreeSet<String>,
}

fn folder(live: &LiveReader) -> PathBuf {
    live.engine().folders.state.join("apic")
}

impl ApicSnapshot {
    /// Names sort by time.
    pub fn new_path(live: &LiveReader, id: &str) -> PathBuf {
        let id: String = id.chars().filter(|c| c.is_ascii_alphanumeric() || *c == '_').collect();
        folder(live).join(format!("{}-{id}.json", Timestamp::now().strftime("%Y%m%dT%H%M%S%.3fZ")))
    }

    /// A run that goes on from an interrupted one adds to its snapshot.
    pub fn of(live: &LiveReader, id: &str, path: &Path, roots: &[Dn]) -> Result<Self> {
        let Self { objects, mut secrets, .. } = if path.exists() { Self::read(path)? } else { Self::default() };
        let mut all: FabricTree = objects.into_iter().collect();
        let (apic, fabric): (&Apic, _) = (live.client(), ownership(live)?);
        let configured = apic.wait(apic.configuration(roots))?;
        let doomed = roots.iter().flat_map(|root| fabric.tree.subtree(root));
        for mo in doomed.filter(|mo| !mo.is_implicit() && !OwnerTag::is(mo)) {
            let password = (mo.class == "aaaUser").then_some("pwd");
            secrets.extend(mo.secrets().chain(password).map(|secret| format!("{}: {secret}", mo.dn)));
            all.insert(configured.get(&mo.dn).unwrap_or(mo).configuration());
        }
        let (apic, objects) = (live.address().to_string(), all.iter().cloned().collect());
        Ok(Self { format: FORMAT, apic, cluster: id.into(), objects, secrets })
    }

    fn read(path: &Path) -> Result<Self> {
        let unreadable = |error| BadInput::new(path.display(), format!("not an APIC snapshot: {error}"));
        let snapshot: Self = serde_json::from_str(&read_text(path)?).map_err(unreadable)?;
        if snapshot.format != FORMAT {
            misuse!("{}: its format {} needs a newer tenure", path.display(), snapshot.format);
        }
        Ok(snapshot)
    }

    pub fn to_text(&self) -> String {
        crate::text::sanitize_json(&format!("{:#}\n", serde_json::json!(self))).into_owned()
    }
}

/// Put back what an unprovisioning deleted
#[derive(clap::Args)]
pub struct Restore {
    /// By default, the newest one taken of this APIC
    #[arg(value_name = "SNAPSHOT")]
    snapshot: Option<PathBuf>,
}

#[derive(Serialize, Deserialize)]
pub struct Restoration {
    cluster: String,
    snapshot: PathBuf,
}

impl Operation for Restore {
    const NAME: &'static str = "apic restore";
    const EXAMPLE: &'static str = "tenure apic restore --apic https://apic.example.com --dry-run";
    const TABLES: &'static [&'static str] = &["apic"];
    const BACKEND: BackendKind = APIC;
    type Job = Restoration;

    fn begin(self, live: &LiveReader) -> Result<Restoration> {
        let newest = || {
            let files = std::fs::read_dir(folder(live)).ok()?.flatten().map(|file| file.path());
            files.sorted().rev().find(|path| ApicSnapshot::read(path).is_ok_and(|it| it.apic == live.address()))
        };
        let Some(path) = self.snapshot.or_else(newest) else {
            misuse!("{} holds no snapshot of {}; name one", folder(live).display(), live.address())
        };
        let snapshot = std::path::absolute(&path).map_err(|error| BadInput::new(path.display(), error))?;
        Ok(Restoration { cluster: ApicSnapshot::read(&path)?.cluster, snapshot })
    }
}

impl Job for Restoration {
    fn outline(&self) -> JobOutline {
        let title = format!("Restore cluster {} from {}", self.cluster, self.snapshot.display());
        let target = cluster_target(&self.cluster);
        JobOutline { name: self.cluster.clone(), ..JobOutline::single(title, target) }
    }

    fn plan(&self, _: usize, live: &LiveReader) -> Result<Plan> {
        let (ApicSnapshot { apic, objects, secrets, .. }, fabric) =
            (ApicSnapshot::read(&self.snapshot)?, ownership(live)?);
        let (tree, mut plan) = (&fabric.tree, Plan::default());
        if apic != live.address() {
            plan.risk = Risk::High;
            plan.note(Tone::Bad, "The snapshot was taken at another address", [apic]);
        }
        let is_there = |mo: &ManagedObject| tree.get(&mo.dn).is_some_and(|it| !it.is_implicit());
        // Snapshots of release 0.1 also hold ids that the APIC allocates.
        let (present, missing): (Vec<_>, Vec<_>) = objects.iter().map(ManagedObject::configuration).partition(is_there);
        let changed = present.iter().filter(|mo| tree.get(&mo.dn).is_some_and(|it| !it.fulfils(mo)));
        plan.objections
            .extend(changed.map(|mo| format!("{} has been made anew, and differs from the snapshot", mo.dn)));
        plan.objections.extend(objections_to_return(&self.cluster, &missing, &fabric));
        plan.note(Tone::Warn, "Secrets that are not restored; a user gets a random password", &secrets);
        let with_password =
            |mo: ManagedObject| if mo.class == "aaaUser" { mo.with("pwd", &unused_password()) } else { mo };
        // What is injected can be posted only once its VMM domain is there.
        let missing = missing.into_iter().sorted_by_key(|mo| mo.dn.as_str().starts_with("comp/")).map(with_password);
        FabricChange::add_posts(&mut plan, live, tree, missing.collect());
        Ok(plan)
    }
}
