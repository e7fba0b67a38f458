//! Keeps one cluster's part of the store current.
//!
//! kube-runtime's watcher holds a whole list body and decodes it twice, so lists and watches are driven here.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{join_all, try_join_all};
use futures::{StreamExt, stream};
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::AbortHandle;
use tokio::time::{sleep, timeout};

use super::store::Slot;
use super::{ApiError, Cluster, Collection, Key, Kind, Resource, Scope, State, WatchEvent};

/// A quiet watch proves nothing, so the server is probed. Together these bound how long a dead link looks live.
const PROBE_EVERY: Duration = Duration::from_secs(3);
const PROBE_DEADLINE: Duration = Duration::from_secs(5);
/// How often a kind that is missing, forbidden or not watchable is tried again.
const POLL_EVERY: Duration = Duration::from_secs(10);
const DISCOVER_EVERY: Duration = Duration::from_secs(60);
const PARALLEL: usize = 8;
const FIRST_RETRY: Duration = Duration::from_millis(250);

pub struct ClusterFeed {
    pub cluster: Arc<Cluster>,
    slot: Slot,
    watched: Mutex<HashSet<&'static Kind>>,
    /// Fires when the link dies or recovers: either way, open connections cannot be trusted.
    restart: Notify,
    tasks: Mutex<Vec<AbortHandle>>,
}

/// The objects of a kind in one namespace, with one name, or both. An empty field is any.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Part(pub &'static Kind, pub Key);

impl Part {
    pub fn all(kind: &'static Kind) -> Self {
        Self(kind, Key::default())
    }

    /// Of a cluster-scoped kind, that is all.
    pub fn within(kind: &'static Kind, namespace: &str) -> Self {
        Self(kind, Key::new(if kind.namespaced { namespace } else { "" }, ""))
    }
}

impl ClusterFeed {
    pub fn new(cluster: Cluster, slot: Slot) -> Arc<Self> {
        let (watched, restart, tasks) = Default::default();
        Arc::new(Self { cluster: Arc::new(cluster), slot, watched, restart, tasks })
    }

    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.tasks.lock().push(self.cluster.spawn(task));
    }

    pub fn stop(&self) {
        self.tasks.lock().drain(..).for_each(|task| task.abort());
    }

    pub async fn load_parts(&self, parts: impl Iterator<Item = &Part>) {
        let load = async |Part(kind, key): &Part| {
            let Some(resource) = self.cluster.locate(kind.group, kind.name).await? else { return Ok(None) };
            let scope = Scope::within(&key.namespace).named(&key.name).cached();
            self.cluster.list(&resource, kind, &scope).await.map(|(objects, _)| Some(objects))
        };
        let mut lists = stream::iter(parts).map(async |part| (part.0, load(part).await)).buffer_unordered(PARALLEL);
        while let Some((kind, listed)) = lists.next().await {
            self.slot.update(|source| {
                let held = source.edit(kind);
                let state = match listed {
                    Ok(None) => State::NotInstalled,
                    Err(refusal) if ApiError::is_forbidden(&refusal) && kind.optional.is_some() => State::NotInstalled,
                    Err(error) => failed_state(&error),
                    Ok(Some(objects)) => {
                        objects.into_iter().for_each(|object| held.put(object));
                        State::Live
                    }
                };
                if matches!(held.state, State::Loading | State::Live) {
                    held.state = state;
                }
            });
        }
    }

    pub fn leave_out_unloaded(&self, kinds: &[&'static Kind]) {
        for kind in kinds.iter().filter(|kind| self.state(kind) == State::Loading) {
            self.slot.update(|source| source.edit(kind).state = State::NotInstalled);
        }
    }

    pub async fn load(&self, kinds: &[&'static Kind]) {
        let lists = kinds.iter().map(|kind| async move {
            let matched = if kind.patterns.is_empty() { vec![*kind] } else { self.match_patterns(kind).await };
            let list = async |kind| {
                if let Err(error) = self.list(kind).await {
                    self.fail(kind, &error);
                }
            };
            join_all(matched.into_iter().map(list)).await
        });
        let (_, identity) = tokio::join!(join_all(lists), self.cluster.identity());
        self.slot.update(|source| {
            source.connection = identity.as_ref().map_or_else(failed_state, |_| State::Live);
            source.identity = identity.ok();
        });
    }

    pub fn watch(self: &Arc<Self>, kinds: &[&'static Kind]) {
        let mut watched = self.watched.lock();
        if watched.is_empty() && !kinds.is_empty() {
            self.spawn(self.clone().probe());
        }
        for kind in kinds.iter().filter(|kind| watched.insert(kind)) {
            match kind.patterns.is_empty() {
                true => self.spawn(self.clone().follow(kind)),
                false => self.spawn(self.clone().follow_patterns(kind)),
            }
        }
    }

    async fn follow_patterns(self: Arc<Self>, kind: &'static Kind) {
        loop {
            self.watch(&self.match_patterns(kind).await);
            tokio::select! {
                () = sleep(if self.state(kind) == State::Live { DISCOVER_EVERY } else { POLL_EVERY }) => {}
                () = self.restart.notified() => {}
            }
        }
    }

    /// The served kinds that a kind's patterns match. They enter the store as loading, so that none passes for empty.
    async fn match_patterns(&self, kind: &'static Kind) -> Vec<&'static Kind> {
        let discovered = match self.cluster.discover().await {
            Ok(discovered) => discovered,
            Err(error) => {
                self.fail(kind, &error);
                return Vec::new();
            }
        };
        let is_wanted = |it: &&Arc<Resource>| {
            it.supports("list") && kind.patterns.iter().any(|pattern| pattern.matches(&it.group, &it.kind, &it.plural))
        };
        let whole = |it: &Arc<Resource>| Kind::whole(&it.group, &it.version, &it.kind, &it.plural, it.namespaced);
        let matched: Vec<_> = discovered.resources.iter().filter(is_wanted).map(whole).collect();
        let broken = discovered.broken.iter().find(|(group, _)| kind.patterns.iter().any(|it| it.covers_group(group)));
        self.slot.update(|source| {
            matched.iter().for_each(|kind| _ = source.edit(kind));
            source.edit(kind).state =
                broken.map_or(State::Live, |(group, error)| State::Unreachable(format!("{group}: {error}")));
        });
        matched
    }

    async fn probe(self: Arc<Self>) {
        let mut last_answer = None;
        loop {
            let (was, identified) = self.slot.read(|source| (source.connection.clone(), source.identity.is_some()));
            let outcome = async {
                self.cluster.connect().await?;
                timeout(PROBE_DEADLINE, self.cluster.version()).await??;
                if was == State::Live && identified { Ok(None) } else { self.cluster.identity().await.map(Some) }
            };
            match outcome.await {
                Ok(identity) => {
                    last_answer = Some(Timestamp::now());
                    if identity.is_some() {
                        self.slot.update(|source| (source.connection, source.identity) = (State::Live, identity));
                    }
                    if !matches!(was, State::Live | State::Loading) {
                        self.restart.notify_waiters();
                    }
                }
                Err(error) => self.lose_link(&was, &error, last_answer),
            }
            sleep(PROBE_EVERY).await;
        }
    }

    fn lose_link(&self, was: &State, error: &ApiError, last_answer: Option<Timestamp>) {
        let state = match (failed_state(error), last_answer) {
            (State::Unreachable(cause), Some(since)) => State::Stale { since, cause },
            (state, _) => state,
        };
        if *was != state {
            self.slot.update(|source| source.connection = state);
            self.restart.notify_waiters();
            let kinds: Vec<_> = self.watched.lock().iter().copied().collect();
            kinds.into_iter().for_each(|kind| self.fail(kind, error));
        }
    }

    async fn follow(self: Arc<Self>, kind: &'static Kind) {
        let mut retry = FIRST_RETRY;
        loop {
            let attempt = async {
                let pause = match self.list_and_watch(kind, &mut retry).await {
                    Ok(()) => POLL_EVERY,
                    Err(error) => {
                        self.fail(kind, &error);
                        retry = POLL_EVERY.min(retry * 2);
                        if error.is_forbidden() { POLL_EVERY } else { retry }
                    }
                };
                sleep(pause).await;
            };
            tokio::select! {
                () = attempt => {}
                () = self.restart.notified() => {}
            }
        }
    }

    /// Returns without an error when there is nothing to watch.
    async fn list_and_watch(&self, kind: &'static Kind, retry: &mut Duration) -> Result<(), ApiError> {
        let Some((resource, mut version)) = self.list(kind).await? else { return Ok(()) };
        loop {
            let apply = |change| {
                self.slot.update(|source| match change {
                    WatchEvent::Put(decoded) => source.edit(kind).put(decoded),
                    WatchEvent::Deleted(key) => source.edit(kind).remove(&key),
                });
            };
            self.cluster.watch(&resource, kind, &mut version, apply).await?;
            *retry = FIRST_RETRY;
            sleep(FIRST_RETRY).await;
        }
    }

    /// Lists a kind into the store, and says where a watch can start.
    async fn list(&self, kind: &'static Kind) -> Result<Option<(Arc<Resource>, String)>, ApiError> {
        let swap_in = |state: State, objects: Vec<_>| {
            let mut listed: Collection = objects.into_iter().collect();
            listed.state = state;
            let unchanged = listed.state == State::NotInstalled && self.state(kind) == State::NotInstalled;
            if !unchanged {
                self.slot.update(|source| source.edit(kind).replace(listed));
            }
        };
        if let Some(optional) = kind.optional {
            self.slot
                .until(|source| optional.after.iter().all(|kind| source.collection(kind).state != State::Loading))
                .await;
        }
        let is_needed = kind.optional.is_none_or(|optional| self.slot.read(optional.is_needed));
        let located = if is_needed { self.cluster.locate(kind.group, kind.name).await? } else { None };
        let Some(resource) = located else {
            swap_in(State::NotInstalled, Vec::new());
            return Ok(None);
        };
        // Another API server's cache may be behind what has been shown already, so only the first list is from one.
        let is_first = self.state(kind) == State::Loading;
        let scoped = |scope: Scope| match kind.only_first {
            Some(count) => scope.page(count, ""),
            None if is_first => scope.cached(),
            None => scope,
        };
        match self.cluster.list(&resource, kind, &scoped(Scope::default())).await {
            Ok((objects, list)) => {
                swap_in(State::Live, objects);
                Ok(resource.supports("watch").then_some((resource, list.resource_version)))
            }
            Err(refusal) if refusal.is_forbidden() && kind.optional.is_some() => {
                swap_in(State::NotInstalled, Vec::new());
                Ok(None)
            }
            Err(refusal) if refusal.is_forbidden() && kind.namespaced && !self.cluster.namespaces.is_empty() => {
                let scopes: Vec<_> = self.cluster.namespaces.iter().map(|name| scoped(Scope::within(name))).collect();
                let lists = try_join_all(scopes.iter().map(|scope| self.cluster.list(&resource, kind, scope))).await?;
                let objects = lists.into_iter().flat_map(|(objects, _)| objects).collect();
                swap_in(State::Partial(self.cluster.namespaces.clone()), objects);
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    fn state(&self, kind: &Kind) -> State {
        self.slot.read(|source| source.collection(kind).state.clone())
    }

    /// Rows that were once complete stay, marked as stale.
    fn fail(&self, kind: &'static Kind, error: &ApiError) {
        let was = self.state(kind);
        let cause = error.to_string();
        let state = match was {
            State::Live | State::Partial(_) => State::Stale { since: Timestamp::now(), cause },
            State::Stale { since, .. } => State::Stale { since, cause },
            _ => failed_state(error),
        };
        if state != was {
            self.slot.update(|source| source.edit(kind).state = state);
        }
    }
}

fn failed_state(error: &ApiError) -> State {
    match error {
        ApiError::LoginNeeded(cause) => State::LoginNeeded(cause.clone()),
        _ if error.is_forbidden() => State::Forbidden(error.to_string()),
        _ => State::Unreachable(error.to_string()),
    }
}
