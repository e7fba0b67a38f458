//! What the controller does by the clock: it ends approvals, notes new findings, and prunes the history.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{PassResults, Reporter, report_results};
use crate::areas::tenancy::controller_user;
use crate::engine::approval::expired_approvals;
use crate::engine::audit::overdue_records;
use crate::engine::triage::FindingLog;
use crate::engine::{DesiredChange, Engine, LiveReader, StoreView, run_controller_pass};
use crate::sources::{Projection, Source};

/// Each deletion is a step in the audit record of its pass.
const PRUNED_AT_ONCE: usize = 400;

pub struct Chore {
    name: &'static str,
    every: Duration,
    work: fn(&LiveReader, &StoreView, &Source) -> PassResults,
}

pub const CHORES: [Chore; 3] = [
    Chore {
        name: "approvals",
        every: Duration::from_secs(1),
        work: |live, _, source| run_controller_pass(live, "approvals", expired_approvals(source)),
    },
    Chore { name: "findings", every: Duration::from_secs(10), work: note_findings },
    Chore { name: "history", every: Duration::from_secs(3600), work: prune },
];

fn note_findings(live: &LiveReader, store: &StoreView, source: &Source) -> PassResults {
    if source.knows_all(FindingLog::KIND) {
        FindingLog::update(live, source, &store.narrowed_to(&source.name)?.report())?;
    }
    Ok(Vec::new())
}

fn prune(live: &LiveReader, _: &StoreView, _: &Source) -> PassResults {
    let mut results = Vec::new();
    // The API server lets nobody else prune.
    if live.actor()?.user.username == controller_user() {
        for batch in overdue_records(live)?.chunks(PRUNED_AT_ONCE) {
            let removals = batch.iter().cloned().map(DesiredChange::Remove).collect();
            results.extend(run_controller_pass(&live.uncached(), "history", removals)?);
        }
    }
    Ok(results)
}

impl Chore {
    /// Says whether it went through.
    pub fn run(&self, store: &StoreView, source: &Source, log: Reporter) -> bool {
        let done = LiveReader::new(&store.engine, &source.name).and_then(|live| (self.work)(&live, store, source));
        report_results(done, source, self.name, log)
    }

    /// Each chore has a thread, so that pruning a long history does not keep an approval alive.
    pub fn keep_running(&self, engine: &Arc<Engine>, is_leading: impl Fn() -> bool, log: Reporter) {
        let mut due = Instant::now();
        loop {
            if is_leading() && Instant::now() >= due {
                let store = engine.store_view(engine.sources.store().snapshot());
                let has_worked = self.run(&store, &store.sources[0], log);
                due = Instant::now() + if has_worked { self.every } else { super::RETRY.max(self.every / 60) };
            }
            std::thread::sleep(Duration::from_millis(250));
        }
    }
}
