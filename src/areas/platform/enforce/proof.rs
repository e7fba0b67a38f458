//! How `enforce install` shows that its policies work, and that they have not locked the caller out.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use serde::Serialize;
use serde_json::json;

use super::applicable;
use crate::engine::{
    ClusterWrite, INEFFECTIVE, LiveReader, Plan, ProbeResult, Result, Tone, ValidatingAdmissionPolicyBinding,
    WaitCondition, prove,
};
use crate::sources::{Attribution, Key, Projection, Write};
use crate::text::truncated_list;

/// A new policy is loaded within a second or two, but a new param kind can take most of a minute.
const LOAD_TIME: Duration = Duration::from_secs(60);

pub fn add_proof(live: &LiveReader, plan: &mut Plan) -> Result<()> {
    let (mut unprobed, installed) = (Vec::new(), live.after(plan)?);
    for policy in applicable(&installed)? {
        // What the plan itself adds is there to try it on.
        unprobed.extend((policy.probe)(&installed)?.is_none_or(|probe| !probe.conclusive).then(|| policy.name()));
    }
    plan.note(
        Tone::Unknown,
        "Installed, and not shown to work: the cluster holds nothing to try them on yet",
        unprobed,
    );
    plan.wait(live, PoliciesDeny::default());
    plan.wait(live, NotLockedOut {});
    Ok(())
}

#[derive(Default, Serialize)]
struct PoliciesDeny {
    #[serde(skip)]
    first_asked: OnceLock<Instant>,
}

impl WaitCondition for PoliciesDeny {
    fn name(&self) -> &'static str {
        "policies-deny"
    }

    fn until(&self) -> String {
        "each policy refuses its probe".into()
    }

    fn timeout(&self) -> Duration {
        2 * LOAD_TIME
    }

    fn pending(&self, live: &LiveReader) -> Result<Option<String>> {
        let (is_overdue, mut idle) = (self.first_asked.get_or_init(Instant::now).elapsed() > LOAD_TIME, Vec::new());
        for policy in applicable(live)? {
            idle.extend(match prove(live, policy)? {
                // Such a server may not run policies at all. The next stage notes that, and the other policies stay.
                ProbeResult::Admitted | ProbeResult::Unproved(_) if policy.aggregated && is_overdue => None,
                proof => proof.pending().map(|why| format!("{}: {why}", policy.name())),
            });
        }
        Ok((!idle.is_empty()).then(|| truncated_list(idle)))
    }
}

#[derive(Serialize)]
struct NotLockedOut {}

impl WaitCondition for NotLockedOut {
    fn name(&self) -> &'static str {
        "not-locked-out"
    }

    fn until(&self) -> String {
        "the caller is shown not to be locked out".into()
    }

    fn timeout(&self) -> Duration {
        Duration::from_secs(5)
    }

    fn pending(&self, live: &LiveReader) -> Result<Option<String>> {
        for check in applicable(live)?.iter().filter_map(|policy| policy.lockout) {
            if let Err(error) = live.cluster().wait(live.cluster().dry_run(&check(live)?, &Attribution::default())) {
                return Ok(Some(error.to_string()));
            }
        }
        Ok(None)
    }
}

/// Notes on each binding whether its aggregated API server ignores it, for the Rules view to show.
pub fn note_ineffective(live: &LiveReader) -> Result<Plan> {
    let mut plan = Plan::default();
    for policy in applicable(live)?.into_iter().filter(|policy| policy.aggregated) {
        let binding = live.require(&ValidatingAdmissionPolicyBinding::KIND.named(Key::global(policy.name())))?;
        let noted = binding.meta.annotations.get(INEFFECTIVE);
        // A policy that is still to be written cannot be probed, so the review shows the edit that it may need.
        let is_untried = live.assumed::<ClusterWrite>().any(|it| it.write.object.meta.name == policy.name());
        let is_ignored = if is_untried { noted.is_none() } else { prove(live, policy)? == ProbeResult::Admitted };
        if noted.is_some() != is_ignored {
            let patch = json!({"metadata": {"annotations": {INEFFECTIVE: is_ignored.then_some("true")}}});
            plan.write(Write::patch(binding, patch));
        }
        if is_untried {
            plan.note(Tone::Plain, "Only as needed", ["An edit is made only if the policy's probe calls for it."]);
        } else if is_ignored {
            plan.note(Tone::Warn, "Console only: its API server does not apply it", [policy.name()]);
        }
    }
    Ok(plan)
}
