//! Builds the visible table in the background whenever what it reads has changed.

use std::collections::HashSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;
use std::time::{Duration, Instant};

use itertools::Itertools;
use jiff::Timestamp;
use tokio::runtime::Handle;
use tokio::sync::watch;
use unicode_width::UnicodeWidthStr;

use super::sorting::{Order, Sorting};
use super::task::Waker;
use crate::engine::{Columns, Engine, Link, Result, Sheet, World, connection_cell, this_minute};
use crate::sources::{Source, State};

/// Under churn, a table is rebuilt no more often than this, and on no more than a quarter of a core.
const LEAST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_millis(600);

/// Names a row across rebuilds: its source, object and UID.
pub type RowId = u64;

/// A sheet with all that filtering and drawing need worked out, so that a key costs little.
pub struct Prepared {
    pub sheet: Sheet,
    pub columns: Columns,
    pub ids: Vec<RowId>,
    pub texts: Vec<String>,
    pub widths: Vec<usize>,
    pub has_details: bool,
    pub sorting: Sorting,
}

impl Prepared {
    fn new(sheet: Sheet, sources: usize, order: Option<Order>) -> Self {
        let sources = sources.max(sheet.rows.iter().map(|row| &row.source).dedup().take(2).count());
        let (columns, now) = (Columns::new(sheet.table.columns, &sheet.rows, sources), Timestamp::now());
        let mut widths = vec![0; columns.titles.len()];
        let (mut ids, mut texts, mut taken) = (Vec::new(), Vec::new(), HashSet::with_capacity(sheet.rows.len()));
        for row in &sheet.rows {
            let mut text = String::new();
            for (width, (cell, _)) in widths.iter_mut().zip(columns.cells(row, now)) {
                *width = cell.width().max(*width);
                text.extend([&*cell, "\n"]);
            }
            texts.push(text.to_lowercase());
            // One object can have several rows, such as one per finding.
            let first = BuildHasherDefault::<DefaultHasher>::new().hash_one((&row.source, &row.object, &row.uid));
            ids.extend((0..).map(|nth| first.wrapping_add(nth)).find(|id| taken.insert(*id)));
        }
        let has_details = sheet.rows.iter().any(|row| !row.findings.is_empty() || !row.notes.0.is_empty());
        let sorting = Sorting::default();
        sorting.indexes(&sheet.rows, order);
        Self { sheet, columns, ids, texts, widths, has_details, sorting }
    }
}

#[derive(Clone)]
pub struct Update {
    pub world: World,
    /// The request that the table answers.
    pub ticket: u64,
    pub table: Option<Result<Arc<Prepared>>>,
    pub unfinished: usize,
}

pub struct Worker {
    wanted: watch::Sender<(u64, Link)>,
    pub updates: watch::Receiver<Update>,
}

impl Worker {
    pub fn start(engine: &Arc<Engine>, runtime: &Handle, waker: &Waker, first: Link) -> Self {
        let world = engine.world(engine.sources.store().snapshot());
        let (wanted, requests) = watch::channel((0, first));
        let (publish, updates) = watch::channel(Update { world, ticket: 0, table: None, unfinished: 0 });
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
    let mut changes = engine.sources.store().changes();
    let (mut built_from, mut counted_from, mut header, mut watched_for) = (None, None, Vec::new(), None);
    loop {
        let started = Instant::now();
        let (ticket, link) = requests.borrow_and_update().clone();
        let Some(table) = engine.registry.table(link.table) else { return };
        let kinds = (table.reads)(&engine.registry);
        if watched_for.replace(ticket) != Some(ticket) {
            engine.sources.watch(&kinds, |_| true);
        }
        let world = engine.world(changes.borrow_and_update().clone());
        let mut update = Update { world: world.clone(), ..publish.borrow().clone() };

        // Another process may have written to the audit log or the journal.
        let files =
            [&engine.audit.path, &engine.journal.folder].map(|path| path.metadata().and_then(|it| it.modified()).ok());
        let inputs = |kinds: &[_]| (world.sources.iter().map(|source| source.revisions(kinds)).collect_vec(), files);
        let now_shown = world
            .sources
            .iter()
            .map(|it| (connection_cell(it, Timestamp::UNIX_EPOCH), it.identity.clone()))
            .collect_vec();
        let table_inputs = Some((ticket, inputs(&kinds), this_minute(), now_shown.clone()));
        let mut changed = std::mem::replace(&mut header, now_shown) != header;
        if built_from != table_inputs {
            built_from = table_inputs;
            // The view is likely to want the new rows in the order that it has now.
            let order = update.table.and_then(|held| held.ok()?.sorting.order()).filter(|_| update.ticket == ticket);
            let prepare = |sheet| Prepared::new(sheet, world.sources.len(), order).into();
            update.table = Some(table.sheet(&world, &link.query).map(prepare));
            (update.ticket, changed) = (ticket, true);
        }
        let marks = Some(inputs(&engine.registry.marked_kinds()));
        if counted_from != marks {
            counted_from = marks;
            let unfinished = world.unfinished().len();
            changed |= std::mem::replace(&mut update.unfinished, unfinished) != unfinished;
        }
        publish.send_replace(update);
        if changed {
            waker.notify_one();
        }

        let pause = (3 * started.elapsed()).clamp(LEAST_PAUSE, LONGEST_PAUSE);
        let has_loaded = |it: &Source| kinds.iter().all(|kind| it.collection(kind).state != State::Loading);
        // The other kinds wait until a source's part of the table is built, so that they do not slow it.
        engine.sources.watch(&engine.registry.kinds(), |name| world.source(name).is_some_and(has_loaded));
        let is_loading = !world.sources.iter().all(has_loaded);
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
