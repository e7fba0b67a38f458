//! `release`: taking a stuck finalizer off an object that is being deleted. It always takes break-glass.

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::areas::tenancy::{PinnedObject, Selection};
use crate::engine::{Form, Job, JobOutline, LiveReader, Operation, Plan, Result, Row, Rule};
use crate::sources::Write;
use crate::text::Str;
use crate::{misuse, refuse};

pub fn rule() -> Rule {
    Rule {
        id: "finalizer-kept",
        summary: "a finalizer is taken off only by its controller",
        explanation: "A finalizer holds an object until its controller has cleaned up. Taking it off by hand skips \
                      the clean-up, and whatever the object stood for is left running with nothing to manage it.",
        remedy: "Bring the controller back and let it finish. If it cannot, break glass and clean up by hand.",
        waivable: true,
        guard: Some(|_, plan| {
            let released = plan.writes().filter(|write| write.releases());
            Ok(released.map(|write| format!("{} would go without its clean-up", write.target()).into()).collect())
        }),
        ..Rule::default()
    }
}

/// Release a stuck finalizer, skipping its clean-up (break-glass)
#[derive(clap::Args)]
pub struct Release {
    #[command(flatten)]
    selection: Selection,
    /// The finalizer, if there are several
    #[arg(long)]
    finalizer: Option<Str>,
}

impl Operation for Release {
    const NAME: &'static str = "release";
    const EXAMPLE: &'static str = "tenure release base web -n clusternet-x7k2p --break-glass finalizer-kept \
                                   --reason 'cluster is gone' --confirm web";
    type Job = FinalizerRemoval;

    fn offer(rows: &[&Row]) -> Option<Form> {
        Selection::form(rows).filter(|_| rows.iter().all(|row| row.terminating))
    }

    fn begin(self, live: &LiveReader) -> Result<FinalizerRemoval> {
        let targets = self.selection.resolve(live)?;
        let mut held = Vec::new();
        for raw_object in targets.iter().filter_map(|target| target.find(live).transpose()) {
            let raw_object = raw_object?;
            if !raw_object.meta.is_terminating() {
                refuse!("{} is not being deleted, so no finalizer of it is stuck", raw_object.reference());
            }
            held.extend(raw_object.meta.finalizers);
        }
        let held = held.into_iter().unique().collect_vec();
        match (self.finalizer, &held[..]) {
            (Some(finalizer), _) if held.contains(&finalizer) => Ok(FinalizerRemoval { targets, finalizer }),
            (None, [only]) => Ok(FinalizerRemoval { targets, finalizer: only.clone() }),
            (_, []) => refuse!("no finalizer holds it; a namespace waits for the objects inside it"),
            _ => misuse!("choose one with --finalizer: {}", held.join(", ")),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct FinalizerRemoval {
    targets: Vec<PinnedObject>,
    finalizer: Str,
}

impl Job for FinalizerRemoval {
    fn outline(&self) -> JobOutline {
        PinnedObject::outline(&self.targets, &format!("Release {} from", self.finalizer))
    }

    fn plan(&self, _: usize, live: &LiveReader) -> Result<Plan> {
        let mut plan = Plan::default();
        for target in &self.targets {
            if let Some(raw_object) =
                target.find(live)?.filter(|raw_object| raw_object.meta.finalizers.contains(&self.finalizer))
            {
                let kept = raw_object.meta.finalizers.iter().filter(|other| **other != self.finalizer).collect_vec();
                let patch = json!({"metadata": {"finalizers": kept}});
                plan.write(Write::patch(raw_object, patch));
            }
        }
        Ok(plan)
    }
}
