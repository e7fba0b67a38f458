//! Where objects come from. Clusters, an APIC and files feed one [`Store`] of indexed projections.
//!
//! Each kind of each source has a [`State`], so that unknown is never mistaken for empty.

pub mod apic;
mod backend;
mod cluster;
mod feed;
mod files;
mod git;
pub mod http;
mod input;
mod model;
mod store;

use std::sync::Arc;
use std::time::Instant;

use futures::future::join_all;
use parking_lot::RwLock;

pub use backend::{Actor, Backend, BackendKind};
pub use cluster::{
    Access, Action, ApiError, Attribution, Cluster, ContextSelection, DirectWaiver, Discovered, Identity, ListStream,
    Printed, Scope, WatchEvent, Write, contains, error_cause, open_contexts,
};
pub use files::files_in;
pub use git::{Checkout, Commit, Upstream};
pub use input::{BadInput, BadYaml, as_typed, parse_yaml, read_documents, read_text, read_toml, read_typed};
pub use model::{
    Condition, Conditions, DecodeError, Decoded, Key, Kind, KindPattern, LAST_APPLIED, Labels, Malformed, Meta,
    MetaOnly, Named, OPERATION_ANNOTATION, Object, ObjectRef, Owner, Projection, REQUESTED_AT, RawObject, Requirement,
    Resource, Selector, WholeObject, from_value, group_of, likely_plurals, meta_of, path_segment, prefix, qualified,
    without_volatile_fields,
};
pub use store::{Collection, Snapshot, Source, State, Store};

use crate::text::Str;
use apic::feed::Poll;
use apic::{Apic, Dn, Fabric};
use feed::ClusterFeed;
pub use feed::Part;
use files::Files;

/// The right to write. [`Sources::of_clusters`] makes the only one, and the engine keeps it from the areas.
pub struct WriteKey(());

pub struct Sources {
    store: Store,
    feeds: RwLock<Vec<Arc<ClusterFeed>>>,
    poll: Option<Arc<Poll>>,
    files: Option<Files>,
}

impl Sources {
    /// Sends nothing until [`Self::load`] or [`Self::watch`] is called.
    pub fn of_clusters(clusters: Vec<Cluster>) -> (Self, WriteKey) {
        let sources = Self { store: Store::new([]), feeds: RwLock::default(), poll: None, files: None };
        clusters.into_iter().for_each(|cluster| sources.open(cluster));
        (sources, WriteKey(()))
    }

    pub fn open(&self, cluster: Cluster) {
        let slot = self.store.add(Source::new(&cluster.name, &cluster.server));
        self.feeds.write().push(ClusterFeed::new(cluster, slot));
    }

    pub fn close(&self, name: &str) {
        self.feeds.write().extract_if(.., |feed| feed.cluster.name == name).for_each(|feed| feed.stop());
        self.store.remove(name);
    }

    fn feeds(&self) -> Vec<Arc<ClusterFeed>> {
        self.feeds.read().clone()
    }

    pub fn of_files(paths: &[std::path::PathBuf], kinds: &[&'static Kind]) -> Result<Self, BadInput> {
        let (files, source) = Files::read(paths, kinds)?;
        Ok(Self { store: Store::new([source]), feeds: RwLock::default(), poll: None, files: Some(files) })
    }

    pub fn with_apic(self, apic: Option<Apic>) -> Self {
        let poll = apic.map(|apic| {
            let slot = self.store.add(Source::new(&apic.name, &apic.address).of_backend(apic::APIC));
            Poll::new(apic, slot)
        });
        Self { poll, ..self }
    }

    /// The name of the source that was read from files, if there is one.
    pub fn files(&self) -> Option<&'static str> {
        self.files.as_ref().map(|_| files::NAME)
    }

    pub fn backend(&self, name: &str) -> Option<Arc<dyn Backend>> {
        let clusters = self.clusters().map(|cluster| cluster as Arc<dyn Backend>);
        clusters.chain(self.poll.iter().map(|poll| poll.apic.clone() as _)).find(|backend| backend.name() == name)
    }

    /// Has a source that is polled read again now. Watched sources need no such hint.
    pub fn refresh(&self, name: &str) {
        self.poll.iter().filter(|poll| poll.apic.name == name).for_each(|poll| poll.now.notify_one());
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn clusters(&self) -> impl Iterator<Item = Arc<Cluster>> + use<> {
        self.feeds().into_iter().map(|feed| feed.cluster.clone())
    }

    pub fn cluster(&self, name: &str) -> Option<Arc<Cluster>> {
        self.feeds.read().iter().find(|feed| feed.cluster.name == name).map(|feed| feed.cluster.clone())
    }

    /// Lists the kinds once in every source. The snapshot says what could not be had.
    pub async fn load(&self, kinds: &[&'static Kind]) -> Snapshot {
        let feeds = self.feeds();
        tokio::join!(
            join_all(feeds.iter().map(|feed| feed.load(kinds))),
            join_all(self.poll.iter().map(|poll| poll.load(kinds)))
        );
        self.store.snapshot()
    }

    /// Adds these parts to the clusters that they are named with. A store that is loaded so can answer only the
    /// question that they were chosen for.
    pub async fn load_parts(&self, parts: &[(Str, Part)]) {
        let of_cluster = |feed: Arc<ClusterFeed>| async move {
            let own = parts.iter().filter(|(source, _)| *source == feed.cluster.name);
            feed.load_parts(own.map(|(_, part)| part)).await
        };
        join_all(self.feeds().into_iter().map(of_cluster)).await;
    }

    /// Ends a load by parts: the kinds of which no part was wanted count as absent. Other backends load them all.
    pub async fn leave_out_unloaded(&self, kinds: &[&'static Kind]) -> Snapshot {
        self.feeds().iter().for_each(|feed| feed.leave_out_unloaded(kinds));
        join_all(self.poll.iter().map(|poll| poll.load(kinds))).await;
        self.store.snapshot()
    }

    /// Keeps the kinds current from now on, in the sources that are chosen by name.
    pub fn watch(&self, kinds: &[&'static Kind], is_chosen: impl Fn(&str) -> bool) {
        self.feeds().iter().filter(|feed| is_chosen(&feed.cluster.name)).for_each(|feed| feed.watch(kinds));
        self.poll.iter().filter(|poll| is_chosen(&poll.apic.name)).for_each(|poll| poll.watch(kinds));
    }

    /// Fetches one object with all its fields. It blocks.
    pub fn raw_object(&self, source: &str, object: &ObjectRef) -> Result<Option<serde_json::Value>, ApiError> {
        if let Some(tree) = self.store.snapshot().iter().find(|it| it.name == source).and_then(Fabric::of) {
            let dn = Dn::new(object.key.name.as_str());
            let shown: apic::FabricTree = tree.subtree(&dn).map(apic::ManagedObject::redacted).collect();
            return Ok(shown.get(&dn).map(|mo| shown.nested(mo, usize::MAX)));
        }
        let Some(cluster) = self.cluster(source) else {
            return Ok(self.files.as_ref().and_then(|files| files.raw_object(object)));
        };
        cluster.wait(async {
            let Some(resource) = cluster.locate(&object.group, &object.kind).await? else { return Ok(None) };
            Ok(cluster.get(&resource, &object.key).await?.map(|raw_object| raw_object.json))
        })
    }
}

/// Logs one request. Headers and bodies are left out, because they hold credentials and Secrets.
fn trace_request(source: &str, method: &::http::Method, path: &str, started: Instant, status: Result<u16, &ApiError>) {
    let millis = started.elapsed().as_millis();
    match status {
        Ok(status @ (..400 | 404)) if method == ::http::Method::GET => {
            tracing::debug!(source, status, millis, "{method} {path}")
        }
        Ok(status) => tracing::info!(source, status, millis, "{method} {path}"),
        Err(error) => tracing::warn!(source, millis, "{method} {path}: {error}"),
    }
}
