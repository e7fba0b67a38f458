//! `delete`: any object, with all that goes with it shown first.

use std::collections::HashSet;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::areas::tenancy::{ClusterRoleBinding, Membership, ObjectsGone, PinnedObject, Selection};
use crate::engine::{Cascade, Form, Job, JobOutline, LiveReader, Loss, Operation, Plan, Result, Row, Tone};
use crate::sources::{Action, Projection, RawObject, Write};
use crate::text::truncated_list;

/// Delete objects, after showing all that goes with them
#[derive(clap::Args)]
pub struct Delete {
    #[command(flatten)]
    pub selection: Selection,
}

impl Operation for Delete {
    const NAME: &'static str = "delete";
    const EXAMPLE: &'static str = "tenure delete subscription web -n fleet --dry-run";
    type Job = Deletion;

    fn offer(rows: &[&Row]) -> Option<Form> {
        Selection::form(rows)
    }

    fn begin(self, live: &LiveReader) -> Result<Deletion> {
        Deletion::of(live, self.selection.resolve(live)?)
    }
}

impl Deletion {
    pub fn of(live: &LiveReader, targets: Vec<PinnedObject>) -> Result<Self> {
        let found: Vec<_> = targets.iter().filter_map(|target| target.find(live).transpose()).try_collect()?;
        let roots = found.into_iter().filter_map(|it| Loss::of_write(&Write::new(it, Action::Delete)));
        let losses = Cascade::from_roots(live, roots.collect())?.losses;
        // A namespace is not gone until all that it holds is, so its contents need no look of their own.
        let emptied: HashSet<_> =
            losses.iter().filter(|it| it.is("", "Namespace")).map(|it| &it.object.key.name).collect();
        let dependents =
            losses.iter().filter(|it| it.cause.is_some() && !it.remote && !emptied.contains(&it.object.key.namespace));
        let dependents =
            dependents.map(|it| PinnedObject { object: it.object.clone(), uid: it.meta.uid.clone() }).collect();
        Ok(Self { targets, dependents })
    }
}

#[derive(Serialize, Deserialize)]
pub struct Deletion {
    pub targets: Vec<PinnedObject>,
    /// What goes with them. It is noted at the start, since it cannot be found once they are gone.
    #[serde(default)]
    dependents: Vec<PinnedObject>,
}

impl Job for Deletion {
    fn outline(&self) -> JobOutline {
        PinnedObject::outline(&self.targets, "Delete")
    }

    fn plan(&self, _: usize, live: &LiveReader) -> Result<Plan> {
        let mut plan = Plan::default();
        for target in &self.targets {
            let mut own_ways =
                live.registry().areas.iter().map(|area| (area.deletion)(live, &target.object, &target.uid));
            match (own_ways.find_map(Result::transpose).transpose()?, target.find(live)?) {
                (Some(steps), _) => plan.append(steps),
                (None, Some(found)) if !found.meta.is_terminating() => plan.write(Write::new(found, Action::Delete)),
                (None, _) => {}
            }
        }
        let dissolved = plan.writes().filter_map(|write| tenant_dissolved(&write.object)).collect_vec();
        plan.note(Tone::Bad, "This is all of a tenant's members, whose bindings in its namespaces stay", dissolved);
        plan.wait(live, ObjectsGone { objects: [&self.targets[..], &self.dependents].concat() });
        Ok(plan)
    }
}

fn tenant_dissolved(raw_object: &RawObject) -> Option<String> {
    let binding = ClusterRoleBinding::KIND.describes(&raw_object.reference()).then(|| raw_object.read().ok())??;
    let Membership { tenant, members } = Membership::of(&binding)?;
    Some(format!("{}; use `tenure tenant members {tenant} --remove`, or `tenant delete`", truncated_list(members)))
}
