//! `apic unprovision`: planned from what the fabric holds, whatever the input file says.

mod removal;

use std::path::PathBuf;
use std::time::Duration;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

pub use removal::{Removal, RemovalOptions};

use super::names::{self, TenantMode, cluster_target};
use super::restore::ApicSnapshot;
use super::rules::{FOREIGN_OBJECT, ownership};
use super::steps::{FabricChange, PrivateFile, Unprovisioned};
use super::{ClusterReference, Ownership};
use crate::engine::{
    Form, Job, JobOutline, LiveReader, Operation, Plan, Result, Risk, Row, StoreView, Tone, WaitCondition,
};
use crate::sources::apic::{APIC, Apic, ApicEdit, ApicObject};
use crate::sources::{BackendKind, Projection, Source};
use crate::text::truncated_list;
use crate::{misuse, refuse};

/// Remove exactly one cluster's objects from the APIC, after a snapshot
#[derive(clap::Args)]
pub struct Unprovision {
    /// The cluster, if no input file is given
    #[arg(value_name = "SYSTEM_ID", required_unless_present = "file", conflicts_with = "file")]
    cluster: Option<String>,
    /// acc-provision's input file
    #[arg(short, long, value_name = "INPUT")]
    file: Option<PathBuf>,
    /// Break glass: delete a dedicated tenant with what people have put in it
    #[arg(long)]
    skip_app_profile_check: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Unprovisioning {
    id: String,
    /// The tenant and mode that the input file gives.
    declared: Option<(String, TenantMode)>,
    /// The user that the input file gives.
    user: Option<String>,
    forced: bool,
    snapshot: PathBuf,
}

impl Operation for Unprovision {
    const NAME: &'static str = "apic unprovision";
    const EXAMPLE: &'static str = "tenure apic unprovision -f cluster.yaml --apic-ca apic.pem --dry-run";
    const TABLES: &'static [&'static str] = &["apic"];
    const BACKEND: BackendKind = APIC;
    type Job = Unprovisioning;

    fn offer(rows: &[&Row]) -> Option<Form> {
        let [row] = rows else { return None };
        let cluster = row.owner.as_ref().filter(|_| ApicObject::KIND.describes(&row.object))?;
        Some(Form::default().with("cluster", cluster))
    }

    fn suggest(field: &str, _: &Form, _: &StoreView, source: &Source) -> Vec<String> {
        let fabric = Ownership::in_source(source).filter(|_| field == "cluster");
        fabric.iter().flat_map(|fabric| fabric.clusters()).map(Into::into).collect()
    }

    fn begin(self, live: &LiveReader) -> Result<Unprovisioning> {
        let input = self.file.as_deref().map(ClusterReference::read).transpose()?;
        let id = input.as_ref().map(|it| it.id.clone()).or(self.cluster).unwrap_or_default();
        let fabric = ownership(live)?;
        if input.is_none() && !fabric.clusters().contains(id.as_str()) {
            misuse!("the fabric has no cluster named {id}; it has: {}", truncated_list(fabric.clusters()));
        }
        Ok(Unprovisioning {
            user: input.as_ref().map(|it| it.user.clone()),
            declared: input.map(|it| (it.tenant, it.mode)),
            forced: self.skip_app_profile_check,
            snapshot: interrupted(live, &id)?
                .map_or_else(|| ApicSnapshot::new_path(live, &id), |earlier| earlier.snapshot),
            id,
        })
    }
}

/// The unprovisioning that was the last thing done to this cluster, if it did not finish. Only its snapshot has what
/// is already gone.
fn interrupted(live: &LiveReader, id: &str) -> Result<Option<Unprovisioning>> {
    let target = cluster_target(id);
    let last =
        live.engine().journal.read().records.into_iter().find(|it| it.target == target && it.server == live.address());
    let unfinished = last.filter(|it| it.operation == Unprovision::NAME && it.phase.is_open());
    Ok(unfinished.and_then(|it| serde_json::from_value(it.job).ok()))
}

impl Job for Unprovisioning {
    fn outline(&self) -> JobOutline {
        let target = cluster_target(&self.id);
        JobOutline { name: self.id.clone(), ..JobOutline::single(format!("Unprovision cluster {}", self.id), target) }
    }

    fn waiver(&self) -> Option<&'static str> {
        self.forced.then_some(FOREIGN_OBJECT)
    }

    fn plan(&self, _: usize, live: &LiveReader) -> Result<Plan> {
        let (id, fabric) = (&self.id, ownership(live)?);
        let may_take_tenant = self.declared.as_ref().is_none_or(|(_, mode)| *mode == TenantMode::Dedicated);
        let options = RemovalOptions { may_take_tenant, forced: self.forced, user: self.user.clone() };
        let Removal { roots, kept, tags } = Removal::of(&fabric, id, &options);
        let homes = fabric.tenants_of(id);

        let mut plan = Plan::default();
        if let Some((declared, _)) =
            self.declared.as_ref().filter(|(it, _)| !homes.is_empty() && !homes.contains(it.as_str()))
        {
            plan.objections.push(format!(
                "the input says tenant {declared}, but cluster {id} is in {}. If that is the one, run `tenure apic \
                 unprovision {id}`",
                homes.iter().join(", ")
            ));
        }
        let login = live.client::<Apic>().user();
        if roots.contains(&names::user(&login)) {
            plan.objections.push(format!("you are logged in as {login}, the cluster's own user: use another account"));
        }
        plan.note(Tone::Warn, "Stays", kept.iter().map(|(dn, reason)| format!("{dn}: {reason}")));
        if roots.is_empty() {
            return Ok(plan);
        }
        plan.risk = Risk::High;
        let snapshot = ApicSnapshot::of(live, id, &self.snapshot, &roots)?;
        plan.note(Tone::Plain, "The way back", [format!("tenure apic restore {}", self.snapshot.display())]);
        plan.note(Tone::Warn, "Secrets that the snapshot leaves out", &snapshot.secrets);
        plan.change(PrivateFile { path: self.snapshot.clone(), content: snapshot.to_text() });
        let deletions = roots.iter().map(|root| ApicEdit::delete(&fabric.tree, root));
        let cluster = Unprovisioned { id: id.into(), user: self.user.as_deref().map(names::user) };
        for edit in ApicEdit::posts(&fabric.tree, tags).into_iter().chain(deletions) {
            plan.change(FabricChange::unprovisioning(live, cluster.clone(), edit));
        }
        plan.wait(live, NothingLeft { system_id: id.clone(), options });
        Ok(plan)
    }

    fn undo(&self) -> Result<Self> {
        refuse!("the way back is `tenure apic restore {}`", self.snapshot.display())
    }

    fn way_back(&self) -> Option<(&'static str, Form)> {
        Some((super::restore::Restore::NAME, Form::default().with("snapshot", self.snapshot.display())))
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct NothingLeft {
    system_id: String,
    #[serde(flatten)]
    options: RemovalOptions,
}

impl WaitCondition for NothingLeft {
    fn name(&self) -> &'static str {
        "cluster-unprovisioned"
    }

    fn until(&self) -> String {
        "a fresh read finds nothing more to remove".into()
    }

    fn timeout(&self) -> Duration {
        Duration::from_secs(10)
    }

    fn pending(&self, live: &LiveReader) -> Result<Option<String>> {
        let left = Removal::of(&*ownership(live)?, &self.system_id, &self.options).roots;
        Ok(left.first().map(|_| format!("still there: {}", truncated_list(&left))))
    }
}
