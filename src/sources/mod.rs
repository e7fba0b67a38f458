//! Where objects come from. Clusters and files feed one [`Store`] of lean, indexed objects.
//!
//! Each kind of each source has a [`State`], so that unknown is never mistaken for empty.

mod cluster;
mod feed;
mod files;
mod git;
mod input;
mod model;
mod store;

use std::sync::Arc;

pub use cluster::*;
pub use git::{Checkout, Commit};
pub use input::{BadInput, parse_yaml, read_documents, read_text};
pub use model::*;
pub use store::*;

use feed::Feed;
use files::Files;

const USER_AGENT: &str = concat!("tenure/", env!("CARGO_PKG_VERSION"));

/// The right to write. [`Sources::of_clusters`] makes the only one, and the engine keeps it from the areas.
pub struct WriteKey(());

pub struct Sources {
    store: Store,
    feeds: Vec<Arc<Feed>>,
    files: Option<Files>,
}

impl Sources {
    /// Sends nothing until [`Self::load`] or [`Self::watch`] is called.
    pub fn of_clusters(clusters: Vec<Cluster>) -> (Self, WriteKey) {
        let store = Store::new(clusters.iter().map(|cluster| Source::new(&cluster.name, &cluster.server)));
        let feeds = clusters.into_iter().enumerate().map(|(index, cluster)| Feed::new(cluster, store.slot(index)));
        (Self { feeds: feeds.collect(), store, files: None }, WriteKey(()))
    }

    pub fn of_files(paths: &[std::path::PathBuf], kinds: &[&'static Kind]) -> Result<Self, BadInput> {
        let (files, source) = Files::read(paths, kinds)?;
        Ok(Self { store: Store::new([source]), feeds: Vec::new(), files: Some(files) })
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn clusters(&self) -> impl Iterator<Item = &Arc<Cluster>> {
        self.feeds.iter().map(|feed| &feed.cluster)
    }

    pub fn cluster(&self, name: &str) -> Option<&Arc<Cluster>> {
        self.clusters().find(|cluster| cluster.name == name)
    }

    /// Lists the kinds once in every source. The snapshot says what could not be had.
    pub async fn load(&self, kinds: &[&'static Kind]) -> Snapshot {
        futures::future::join_all(self.feeds.iter().map(|feed| feed.load(kinds))).await;
        self.store.snapshot()
    }

    /// Keeps the kinds current from now on. Each source starts on `later` once `first` has settled.
    pub fn watch(&self, first: &[&'static Kind], later: &[&'static Kind]) {
        for feed in &self.feeds {
            feed.watch(first.to_vec(), later.to_vec());
        }
    }

    /// Fetches one object whole. Blocks.
    pub fn whole(&self, source: &str, object: &ObjectRef) -> Result<Option<serde_json::Value>, ApiError> {
        let Some(cluster) = self.cluster(source) else {
            return Ok(self.files.as_ref().and_then(|files| files.whole(object)));
        };
        cluster.wait(async {
            let Some(resource) = cluster.locate(&object.group, &object.kind).await? else { return Ok(None) };
            Ok(cluster.get(&resource, &object.key).await?.map(|whole| whole.json))
        })
    }
}

/// The start of a client for what is not Kubernetes. It follows no redirect, which would take credentials elsewhere.
pub fn http_client() -> reqwest::ClientBuilder {
    // Fails only if it is installed already.
    let _ = rustls::crypto::ring::default_provider().install_default();
    reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).user_agent(USER_AGENT)
}
