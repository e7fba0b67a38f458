//! The store: persistent maps behind a watch channel, so a snapshot is a cheap clone and readers never block feeds.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use imbl::OrdMap;
use itertools::Itertools;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::{BackendKind, Decoded, Identity, Key, Kind, Object, Projection};
use crate::text::{Str, truncated_list};

/// How many deleted objects of a kind are remembered, to notice their names coming back.
const REMEMBERED: usize = 2_000;

/// How much is known about one kind of one source, or about a source's connection.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum State {
    #[default]
    Loading,
    Live,
    /// Complete at `since`, and no longer kept current.
    Stale {
        since: Timestamp,
        cause: String,
    },
    /// Only these namespaces may be listed.
    Partial(Vec<Str>),
    Forbidden(String),
    NotInstalled,
    Unreachable(String),
    LoginNeeded(String),
}

impl State {
    pub fn word(&self) -> &'static str {
        match self {
            Self::Loading => "loading",
            Self::Live => "live",
            Self::Stale { .. } => "stale",
            Self::Partial(_) => "partial",
            Self::Forbidden(_) => "forbidden",
            Self::NotInstalled => "not installed",
            Self::Unreachable(_) => "unreachable",
            Self::LoginNeeded(_) => "login needed",
        }
    }

    /// Why what is held may not be all there is.
    pub fn gap_reason(&self) -> Option<String> {
        let detail = match self {
            Self::Live | Self::NotInstalled => return None,
            Self::Loading => return Some(self.word().into()),
            Self::Partial(namespaces) => &format!("may list only in {}", truncated_list(namespaces)),
            Self::Stale { cause, .. }
            | Self::Forbidden(cause)
            | Self::Unreachable(cause)
            | Self::LoginNeeded(cause) => cause,
        };
        Some(format!("{}: {detail}", self.word()))
    }
}

/// The objects of one kind in one source.
#[derive(Clone, Default)]
pub struct Collection {
    pub state: State,
    pub objects: OrdMap<Key, Arc<dyn Object>>,
    pub malformed: OrdMap<Key, String>,
    /// The last holder of each name that was seen to go.
    pub departed: OrdMap<Key, Arc<dyn Object>>,
    revision: u64,
}

impl Collection {
    pub fn put(&mut self, decoded: Decoded) {
        match decoded {
            Ok(object) => {
                let key = object.meta().key();
                self.malformed.remove(&key);
                let uid = object.meta().uid.clone();
                if let Some(old) = self.objects.insert(key, object).filter(|old| old.meta().uid != uid) {
                    self.remember(old);
                }
            }
            Err(malformed) => {
                self.objects.remove(&malformed.key);
                self.malformed.insert(malformed.key, malformed.cause);
            }
        }
    }

    pub fn remove(&mut self, key: &Key) {
        self.malformed.remove(key);
        if let Some(old) = self.objects.remove(key) {
            self.remember(old);
        }
    }

    /// Swaps in a complete list: whatever it lacks was deleted.
    pub fn replace(&mut self, listed: Self) {
        let before = std::mem::replace(&mut self.objects, listed.objects);
        (self.state, self.malformed) = (listed.state, listed.malformed);
        for (key, old) in &before {
            if self.objects.get(key).is_none_or(|new| new.meta().uid != old.meta().uid) {
                self.remember(old.clone());
            }
        }
    }

    fn remember(&mut self, object: Arc<dyn Object>) {
        if self.departed.len() >= 2 * REMEMBERED {
            // Names that came back are evidence; the rest are only candidates.
            let came_back = self.departed.iter().filter(|(key, _)| self.objects.contains_key(*key));
            self.departed = came_back.take(REMEMBERED).map(|(key, old)| (key.clone(), old.clone())).collect();
        }
        self.departed.insert(object.meta().key(), object);
    }
}

impl FromIterator<Decoded> for Collection {
    fn from_iter<I: IntoIterator<Item = Decoded>>(objects: I) -> Self {
        let mut collection = Self { state: State::Live, ..Self::default() };
        objects.into_iter().for_each(|decoded| collection.put(decoded));
        collection
    }
}

type Memo = Arc<Mutex<Option<(Vec<u64>, Arc<dyn Any + Send + Sync>)>>>;

/// All that is known of one cluster, or of the files.
#[derive(Clone, Default)]
pub struct Source {
    pub name: Str,
    pub address: Str,
    /// Files count as a cluster.
    pub backend: BackendKind,
    pub connection: State,
    pub identity: Option<Identity>,
    kinds: HashMap<&'static Kind, Collection>,
    memos: Arc<Mutex<HashMap<(TypeId, &'static str), Memo>>>,
}

impl Source {
    pub fn new(name: &str, address: &str) -> Self {
        Self { name: name.into(), address: address.into(), ..Self::default() }
    }

    pub fn of_backend(self, backend: BackendKind) -> Self {
        Self { backend, ..self }
    }

    pub fn collection(&self, kind: &Kind) -> &Collection {
        static UNLOADED: std::sync::LazyLock<Collection> = std::sync::LazyLock::new(Collection::default);
        self.kinds.get(kind).unwrap_or(&UNLOADED)
    }

    pub fn edit(&mut self, kind: &'static Kind) -> &mut Collection {
        static REVISIONS: AtomicU64 = AtomicU64::new(1);
        let collection = self.kinds.entry(kind).or_default();
        collection.revision = REVISIONS.fetch_add(1, Ordering::Relaxed);
        collection
    }

    pub fn kinds(&self) -> impl Iterator<Item = (&'static Kind, &Collection)> {
        self.kinds.iter().map(|(kind, collection)| (*kind, collection))
    }

    /// These kinds, and those that their patterns have matched here.
    pub fn with_matched<'a>(&self, kinds: &[&'a Kind]) -> Vec<&'a Kind> {
        let has_patterns = kinds.iter().any(|kind| !kind.patterns.is_empty());
        let matched = self.kinds.keys().filter(|kind| has_patterns && kind.whole_in.is_some());
        kinds.iter().copied().chain(matched.copied().sorted_by_key(|kind| (kind.group, kind.name))).collect()
    }

    pub fn needs_login(&self) -> bool {
        let mut states = std::iter::once(&self.connection).chain(self.kinds.values().map(|held| &held.state));
        states.any(|state| matches!(state, State::LoginNeeded(_)))
    }

    /// Whether an object's absence from the store means that it does not exist.
    pub fn knows_all(&self, kind: &Kind) -> bool {
        let collection = self.collection(kind);
        matches!(collection.state, State::Live | State::Stale { .. }) && collection.malformed.is_empty()
    }

    pub fn all<T: Projection>(&self) -> impl Iterator<Item = &T> {
        self.collection(T::KIND).objects.values().filter_map(|object| object.downcast())
    }

    pub fn within<'a, T: Projection>(&'a self, namespace: &'a str) -> impl Iterator<Item = &'a T> {
        self.objects_within(T::KIND, namespace).filter_map(|object| object.downcast())
    }

    pub fn objects_within<'a>(
        &'a self,
        kind: &Kind,
        namespace: &'a str,
    ) -> impl Iterator<Item = &'a dyn Object> + use<'a> {
        let from_here = self.collection(kind).objects.range(Key::new(namespace, "")..);
        from_here.take_while(move |(key, _)| key.namespace == namespace).map(|(_, object)| &**object)
    }

    pub fn get<T: Projection>(&self, key: &Key) -> Option<&T> {
        self.collection(T::KIND).objects.get(key)?.downcast()
    }

    /// Changes whenever one of the kinds does.
    pub fn revisions(&self, kinds: &[&Kind]) -> Vec<u64> {
        self.with_matched(kinds).iter().map(|kind| self.collection(kind).revision).collect()
    }

    /// Something derived from the store, built again only when its [`Self::revisions`] have changed.
    /// `build` is given the previous value, to carry over what still holds.
    pub fn derive<T: Any + Send + Sync>(
        &self,
        name: &'static str,
        revisions: Vec<u64>,
        build: impl FnOnce(Option<&T>) -> T,
    ) -> Arc<T> {
        let memo = self.memos.lock().entry((TypeId::of::<T>(), name)).or_default().clone();
        let held = memo.lock().clone().and_then(|(at, value)| Some((at, value.downcast::<T>().ok()?)));
        match held {
            Some((at, value)) if at == revisions => value,
            held => {
                let value = Arc::new(build(held.as_ref().map(|(_, value)| &**value)));
                *memo.lock() = Some((revisions, value.clone()));
                value
            }
        }
    }
}

/// Every source at one moment.
pub type Snapshot = Vec<Source>;

#[derive(Clone)]
pub struct Store(watch::Sender<Snapshot>);

impl Store {
    pub fn new(sources: impl IntoIterator<Item = Source>) -> Self {
        Self(watch::Sender::new(sources.into_iter().collect()))
    }

    pub fn snapshot(&self) -> Snapshot {
        self.0.borrow().clone()
    }

    pub fn changes(&self) -> watch::Receiver<Snapshot> {
        self.0.subscribe()
    }

    pub(super) fn add(&self, source: Source) -> Slot {
        let slot = Slot { store: self.clone(), name: source.name.clone() };
        // Clusters come before other backends.
        self.0.send_modify(|all| {
            all.insert(all.iter().take_while(|it| it.backend == BackendKind::CLUSTER).count(), source)
        });
        slot
    }

    pub(super) fn remove(&self, name: &str) {
        self.0.send_modify(|sources| sources.retain(|source| source.name != name));
    }
}

/// One feed's part of the store.
pub(super) struct Slot {
    store: Store,
    name: Str,
}

impl Slot {
    /// A source that has been closed reads as an empty one.
    pub fn read<T>(&self, read: impl FnOnce(&Source) -> T) -> T {
        match self.store.0.borrow().iter().find(|it| it.name == self.name) {
            Some(source) => read(source),
            None => read(&Source::default()),
        }
    }

    pub fn update(&self, change: impl FnOnce(&mut Source)) {
        self.store.0.send_modify(|sources| _ = sources.iter_mut().find(|it| it.name == self.name).map(change));
    }

    pub async fn until(&self, holds: impl Fn(&Source) -> bool) {
        // The channel cannot close: this slot holds a sender.
        let _ = self.store.changes().wait_for(|all| all.iter().filter(|it| it.name == self.name).all(&holds)).await;
    }
}
