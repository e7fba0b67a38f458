//! `tenure controller`: keeps in place what the areas say should exist. While it is down, nothing opens up.
//!
//! The store is its cache, so a pass sees what the console sees. kube-runtime's scheduler is its work queue.

mod chores;
mod health;
mod lease;
mod metrics;

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::StreamExt;
use itertools::Itertools;
use kube::runtime::scheduler::{ScheduleRequest, debounced_scheduler};
use tokio::runtime::Runtime;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::Instant;

use crate::areas::tenancy::CONTROLLER_NAMESPACE;
use crate::engine::{Area, Engine, Error, LiveReader, Result, StoreView, Tone, run_controller_pass};
use crate::sources::{Kind, Source, State};
use crate::{misuse, refuse};
use chores::CHORES;
use lease::Lease;

const DEBOUNCE: Duration = Duration::from_millis(100);
const RETRY: Duration = Duration::from_secs(5);
/// For what no watch can report, such as a broker's catalog.
const RESYNC: Duration = Duration::from_secs(300);

/// Keep tenants' bindings and plan visibility in place, end approvals, prune the history and serve metrics
#[derive(clap::Args)]
pub struct Options {
    /// Run one pass and exit, without leader election
    #[arg(long)]
    once: bool,
    /// Where the leader's Lease lives
    #[arg(long, value_name = "NAMESPACE", default_value = CONTROLLER_NAMESPACE)]
    lease_namespace: String,
    /// Serve /healthz, /readyz and /metrics here, such as 127.0.0.1:8081
    #[arg(long, value_name = "ADDRESS")]
    health: Option<SocketAddr>,
}

/// A line for each write, or why it failed.
type PassResults = Result<Vec<Result<String>>>;
type Reporter = fn(Tone, &str);

/// Says whether every pass that it ran went through.
pub fn run(engine: &Arc<Engine>, runtime: &Runtime, options: &Options, log: Reporter) -> Result<bool> {
    let areas = engine.registry.areas.iter().filter(|area| area.reconciler.is_some()).collect_vec();
    let kinds = areas.iter().flat_map(|area| kinds_of(area)).copied().unique().collect_vec();
    let all_kinds = kinds.iter().copied().chain(engine.registry.surveyed_kinds()).unique().collect_vec();
    if let Some(source) = engine.sources.store().snapshot().iter().find(|source| engine.is_readonly(&source.name)) {
        refuse!("{} is read-only", source.name);
    }
    if options.once {
        let store = engine.store_view(runtime.block_on(engine.sources.load(&all_kinds)));
        let passes =
            store.sources.iter().cartesian_product(&areas).map(|(source, area)| pass(&store, source, area, log));
        let chores = store.sources.iter().cartesian_product(&CHORES).map(|(source, it)| it.run(&store, source, log));
        return Ok(passes.chain(chores).filter(|converged| !converged).count() == 0);
    }
    let Ok(cluster) = engine.sources.clusters().exactly_one() else {
        misuse!("a controller serves one cluster; choose with --context")
    };

    let _context = runtime.enter();
    let failed = |error: std::io::Error| Error::Incomplete(error.to_string());
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate()).map_err(failed)?, signal(SignalKind::interrupt()).map_err(failed)?);
    if let Some(address) = options.health {
        let listener = runtime.block_on(tokio::net::TcpListener::bind(address));
        let listener = listener.map_err(|error| Error::Usage(format!("--health {address}: {error}")))?;
        runtime.spawn(health::serve(listener, engine.clone(), kinds.clone()));
    }
    engine.sources.watch(&all_kinds, |_| true);
    let lease = Arc::new(Lease::new(cluster.clone(), &options.lease_namespace));
    let leading = Arc::new(AtomicBool::new(false));
    let (queue, requests) = futures::channel::mpsc::unbounded();
    let schedule = move |area: usize, after| {
        drop(queue.unbounded_send(ScheduleRequest { message: area, run_at: Instant::now() + after }))
    };
    let (notices, mut news) = tokio::sync::mpsc::unbounded_channel();
    let election = runtime.spawn(lease.clone().contend(leading.clone(), notices));
    for chore in CHORES {
        let (engine, leading) = (engine.clone(), leading.clone());
        std::thread::spawn(move || chore.keep_running(&engine, || leading.load(Ordering::Relaxed), log));
    }

    let mut work = Box::pin(debounced_scheduler(requests, DEBOUNCE));
    let mut changes = engine.sources.store().changes();
    let mut seen = vec![Vec::new(); areas.len()];
    let mut queued = vec![false; areas.len()];
    loop {
        let next = runtime.block_on(async {
            loop {
                for (index, area) in areas.iter().enumerate() {
                    let revisions = changes.borrow_and_update()[0].revisions(kinds_of(area));
                    // Queued once only: under steady churn, a debounce that starts over would never end.
                    if std::mem::replace(&mut seen[index], revisions) != seen[index]
                        && !std::mem::replace(&mut queued[index], true)
                    {
                        schedule(index, Duration::ZERO);
                    }
                }
                tokio::select! {
                    index = work.next() => break index,
                    _ = changes.changed() => {}
                    Some(notice) = news.recv() => {
                        log(Tone::Plain, &notice);
                        seen.iter_mut().for_each(Vec::clear);
                    }
                    _ = terminate.recv() => break None,
                    _ = interrupt.recv() => break None,
                }
            }
        });
        let Some(index) = next else { break };
        queued[index] = false;
        if leading.load(Ordering::Relaxed) {
            let store = engine.store_view(engine.sources.store().snapshot());
            schedule(index, if pass(&store, &store.sources[0], areas[index], log) { RESYNC } else { RETRY });
        }
    }
    election.abort();
    runtime.block_on(lease.resign());
    Ok(true)
}

fn kinds_of(area: &Area) -> &'static [&'static Kind] {
    area.reconciler.map_or(&[], |reconciler| reconciler.kinds)
}

/// One area's desired changes in one cluster. It acts only on a complete view: what it cannot see, it might take for deleted.
fn pass(store: &StoreView, source: &Source, area: &Area, log: Reporter) -> bool {
    let Some(reconciler) = area.reconciler else { return true };
    for kind in reconciler.kinds {
        let held = source.collection(kind);
        let malformed = held.malformed.iter().next().map(|(key, cause)| format!("{key} cannot be read: {cause}"));
        if let Some(lack) = held.state.gap_reason().or(malformed) {
            if held.state != State::Loading {
                log(Tone::Warn, &log_line(source, area.name, &format!("waiting for {kind:?}: {lack}")));
            }
            return false;
        }
    }
    let done = LiveReader::new(&store.engine, &source.name)
        .and_then(|live| run_controller_pass(&live, area.name, (reconciler.desired_changes)(store, source)));
    report_results(done, source, area.name, log)
}

fn log_line(source: &Source, work: &str, text: &str) -> String {
    format!("{:.0} {} {work}: {text}", jiff::Timestamp::now(), source.name)
}

/// Logs each write and each failure, and says whether there was no failure.
fn report_results(done: PassResults, source: &Source, work: &str, log: Reporter) -> bool {
    let results = done.unwrap_or_else(|error| vec![Err(error)]);
    for result in &results {
        match result {
            Ok(summary) => log(Tone::Plain, &log_line(source, work, summary)),
            Err(error) => log(Tone::Bad, &log_line(source, work, &error.to_string())),
        }
    }
    results.iter().all(Result::is_ok)
}
