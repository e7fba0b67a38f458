//! Builds the visible table in the background whenever what it reads has changed.

use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use itertools::Itertools;
use jiff::Timestamp;
use tokio::runtime::Handle;
use tokio::sync::watch;

use super::prepared::Prepared;
use super::sorting::Order;
use super::task::Waker;
use crate::engine::{Engine, Link, OperationList, Query, Result, StoreView, connection_cell, this_minute};
use crate::sources::{Source, State};

/// Under churn, a table is rebuilt no more often than this, and on no more than a quarter of a core.
const LEAST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_millis(600);

#[derive(Clone)]
pub struct Update {
    pub store: StoreView,
    /// The request that the table answers.
    pub ticket: u64,
    pub table: Option<Result<Arc<Prepared>>>,
    pub operations: Arc<OperationList>,
}

impl Update {
    /// The view is likely to want its new rows in the order that it has now.
    fn order_for(&self, ticket: u64) -> Option<Order> {
        self.table.as_ref()?.as_ref().ok()?.sorting.order().filter(|_| self.ticket == ticket)
    }
}

/// A table that asks the server is built on a thread of its own, so that a slow one holds up no other view.
struct Refresh {
    ticket: u64,
    thread: JoinHandle<()>,
    stale_from: Arc<OnceLock<Instant>>,
}

impl Refresh {
    fn start(ticket: u64, every: Duration, build: impl FnOnce() + Send + 'static) -> Self {
        let stale_from = Arc::new(OnceLock::new());
        let (ended, started) = (stale_from.clone(), Instant::now());
        // The longer the server takes, the less often it is asked.
        let thread = std::thread::spawn(move || {
            build();
            ended.get_or_init(|| Instant::now() + every.max(10 * started.elapsed()));
        });
        Self { ticket, thread, stale_from }
    }

    fn is_stale(&self) -> bool {
        self.stale_from.get().is_some_and(|time| *time <= Instant::now())
    }
}

pub struct Worker {
    wanted: watch::Sender<(u64, Link)>,
    pub updates: watch::Receiver<Update>,
}

impl Worker {
    pub fn start(engine: &Arc<Engine>, runtime: &Handle, waker: &Waker, first: Link) -> Self {
        let store = engine.store_view(engine.sources.store().snapshot());
        let (wanted, requests) = watch::channel((0, first));
        let (publish, updates) = watch::channel(Update { store, ticket: 0, table: None, operations: Arc::default() });
        let (engine, runtime, waker) = (engine.clone(), runtime.clone(), waker.clone());
        std::thread::spawn(move || work(&engine, &runtime, &waker, requests, &publish));
        Self { wanted, updates }
    }

    pub fn show(&self, link: Link) {
        self.wanted.send_modify(|wanted| *wanted = (wanted.0 + 1, link));
    }

    pub fn ticket(&self) -> u64 {
        self.wanted.borrow().0
    }
}

fn work(
    engine: &Arc<Engine>,
    runtime: &Handle,
    waker: &Waker,
    mut requests: watch::Receiver<(u64, Link)>,
    publish: &watch::Sender<Update>,
) {
    let (all_kinds, operation_kinds) = (engine.registry.kinds(), engine.registry.operation_kinds());
    let mut changes = engine.sources.store().changes();
    let (mut built_from, mut listed_from, mut header, mut watched_for) = (None, None, Vec::new(), None);
    let mut polling = None;
    loop {
        let started = Instant::now();
        let (ticket, link) = requests.borrow_and_update().clone();
        let Some(table) = engine.registry.table(link.table) else { return };
        let kinds = (table.reads)(&engine.registry);
        if watched_for.replace(ticket) != Some(ticket) {
            engine.sources.watch(&kinds, |_| true);
        }
        let store = engine.store_view(changes.borrow_and_update().clone());
        let order = publish.borrow().order_for(ticket);
        publish.send_modify(|update| update.store = store.clone());

        // Another process may have written to the audit log or the journal.
        let files =
            [&engine.audit.path, &engine.journal.folder].map(|path| path.metadata().and_then(|it| it.modified()).ok());
        let inputs = |kinds: &[_]| (store.sources.iter().map(|source| source.revisions(kinds)).collect_vec(), files);
        let now_shown = store
            .sources
            .iter()
            .map(|it| (it.name.clone(), connection_cell(it, Timestamp::UNIX_EPOCH), it.identity.clone()))
            .collect_vec();
        let table_inputs = Some((ticket, inputs(&kinds), this_minute(), now_shown.clone()));
        let mut changed = std::mem::replace(&mut header, now_shown) != header;
        let is_due = polling.as_ref().is_none_or(|poll: &Refresh| poll.ticket != ticket || poll.thread.is_finished());
        let is_outdated =
            built_from != table_inputs || polling.as_ref().is_some_and(|poll| poll.ticket == ticket && poll.is_stale());
        if is_outdated && is_due {
            built_from = table_inputs;
            let (store, publish, waker) = (store.clone(), publish.clone(), waker.clone());
            let build = move || {
                let built = table.build(&store, &Query { is_for_a_screen: true, ..link.query });
                let built = Some(built.map(|data| Prepared::new(data, store.sources.len(), order).into()));
                // A slow server may answer after the user has moved on.
                publish.send_if_modified(|it| {
                    (it.ticket <= ticket).then(|| (it.ticket, it.table) = (ticket, built)).is_some()
                });
                waker.notify_one();
            };
            match table.poll {
                Some(every) => polling = Some(Refresh::start(ticket, every, build)),
                None => build(),
            }
        }
        let operation_inputs = Some(inputs(&operation_kinds));
        if listed_from != operation_inputs {
            listed_from = operation_inputs;
            let operations = Arc::new(OperationList::of(&store));
            changed |= publish.borrow().operations.unfinished(&store).count() != operations.unfinished(&store).count();
            publish.send_modify(|update| update.operations = operations);
        }
        if changed {
            waker.notify_one();
        }

        let pause = (3 * started.elapsed()).clamp(LEAST_PAUSE, LONGEST_PAUSE);
        let has_loaded = |it: &Source| kinds.iter().all(|kind| it.collection(kind).state != State::Loading);
        // The other kinds wait until a source's part of the table is built, so that they do not slow it.
        engine.sources.watch(&all_kinds, |name| store.source(name).is_some_and(has_loaded));
        let is_loading = !store.sources.iter().all(has_loaded);
        let store_or_files_changed = async {
            tokio::time::sleep(if is_loading { Duration::from_millis(5) } else { pause }).await;
            tokio::time::timeout(Duration::from_secs(1), changes.changed()).await
        };
        let go_on = runtime.block_on(async {
            tokio::select! {
                biased;
                request = requests.changed() => request.is_ok(),
                _ = store_or_files_changed => true,
            }
        });
        if !go_on {
            return;
        }
    }
}
