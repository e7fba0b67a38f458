//! What a cluster serves. Groups are asked one by one, so that a broken aggregated API hides only itself.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use itertools::Itertools;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroup, APIGroupList, APIResourceList};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::OnceCell;

use super::error::{NOT_KUBERNETES, found};
use super::{ApiError, Call, Cluster};
use crate::sources::{Resource, path_segment};

/// Every resource in its preferred version, core first, and the groups that did not answer.
#[derive(Default)]
pub struct Discovered {
    pub resources: Vec<Arc<Resource>>,
    pub broken: Vec<(String, ApiError)>,
}

impl Discovered {
    /// The resources that kubectl would take this word for: a kind, plural or short name, perhaps with its group.
    pub fn spelled(&self, word: &str) -> Vec<Arc<Resource>> {
        let word = word.to_lowercase();
        let (name, qualifier) = word.split_once('.').map_or((&*word, None), |(name, rest)| (name, Some(rest)));
        let in_group = |resource: &&Arc<Resource>| {
            qualifier
                .is_none_or(|rest| rest == resource.group || rest == format!("{}.{}", resource.version, resource.group))
        };
        let candidates = self.resources.iter().filter(in_group);
        let by_name = candidates.clone().filter(|it| it.plural == name || it.kind.eq_ignore_ascii_case(name));
        let by_short_name = candidates.filter(|it| it.short_names.iter().any(|short| short == name));
        let matches: Vec<_> = by_name.chain(by_short_name).unique_by(|it| it.qualified()).cloned().collect();
        // The core group cannot be spelled out, so it wins a tie.
        match matches.first() {
            Some(first) if first.group.is_empty() => vec![first.clone()],
            _ => matches,
        }
    }
}

/// Discovery documents by their path. All who ask for one at about the same time share one request.
#[derive(Default)]
pub struct DiscoveryCache(Mutex<HashMap<String, (Instant, Document)>>);

/// `None` if the server has no such path.
type Document = Arc<OnceCell<Option<Arc<Value>>>>;

/// Short enough for a wait to notice a new CRD.
const FRESH_FOR: Duration = Duration::from_secs(1);

impl DiscoveryCache {
    pub fn clear(&self) {
        self.0.lock().clear();
    }

    fn entry(&self, path: &str) -> Document {
        let mut entries = self.0.lock();
        entries.retain(|_, (asked, _)| asked.elapsed() < FRESH_FOR);
        entries.entry(path.into()).or_insert_with(|| (Instant::now(), Document::default())).1.clone()
    }
}

impl Cluster {
    async fn describe<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>, ApiError> {
        let document = self.discovery.entry(path);
        let fetch = async || found(self.fetch::<Value>(&Call::get(path)).await).map(|it| it.map(Arc::new));
        Ok(document.get_or_try_init(fetch).await?.as_deref().map(T::deserialize).transpose()?)
    }

    /// The resource that serves a kind, or `None` if the kind is not installed.
    pub async fn locate(&self, group: &str, kind: &str) -> Result<Option<Arc<Resource>>, ApiError> {
        let versions = if group.is_empty() {
            vec!["v1".into()]
        } else {
            let path = format!("/apis/{}", path_segment(group));
            match self.describe::<APIGroup>(&path).await? {
                Some(served) if served.name != group => return Err(odd(group)),
                Some(served) => versions(&served),
                // A wrong path in the server's URL has no groups either.
                None => self.minor_version.get_or_try_init(|| self.version()).await.map(|_| Vec::new())?,
            }
        };
        for version in versions {
            if let Some(resource) = self.resources(group, &version).await?.into_iter().find(|it| it.kind == kind) {
                return Ok(Some(resource));
            }
        }
        Ok(None)
    }

    pub async fn discover(&self) -> Result<Discovered, ApiError> {
        let list: APIGroupList = self.fetch(&Call::get("/apis")).await?;
        let named = list.groups.iter().flat_map(|group| versions(group).into_iter().map(|it| (group.name.clone(), it)));
        let asked: Vec<_> = std::iter::once((String::new(), "v1".to_owned())).chain(named).collect();
        let answers = stream::iter(asked)
            .map(|(group, version)| async move { (self.resources(&group, &version).await, group) })
            .buffered(8);
        let mut all = Discovered::default();
        for (answer, group) in answers.collect::<Vec<_>>().await {
            match answer {
                Ok(resources) => all.resources.extend(resources),
                Err(error) => all.broken.push((group, error)),
            }
        }
        all.resources = all.resources.into_iter().unique_by(|resource| resource.qualified()).collect();
        Ok(all)
    }

    async fn resources(&self, group: &str, version: &str) -> Result<Vec<Arc<Resource>>, ApiError> {
        let path = if group.is_empty() { format!("/api/{version}") } else { format!("/apis/{group}/{version}") };
        let list = match self.describe::<APIResourceList>(&path).await? {
            Some(list) if list.group_version.ends_with(version) => list,
            // Every server has the core group.
            None if !group.is_empty() => APIResourceList::default(),
            _ => return Err(odd(&path)),
        };
        let main_resources = list.resources.into_iter().filter(|resource| !resource.name.contains('/'));
        let describe = |it: k8s_openapi::apimachinery::pkg::apis::meta::v1::APIResource| Resource {
            cluster: self.name.clone(),
            group: group.into(),
            version: version.into(),
            kind: it.kind.into(),
            plural: it.name.into(),
            namespaced: it.namespaced,
            short_names: it.short_names.unwrap_or_default(),
            verbs: it.verbs,
        };
        Ok(main_resources.map(describe).map(Arc::new).collect())
    }
}

fn odd(asked: &str) -> ApiError {
    ApiError::Unreachable(format!("{NOT_KUBERNETES}: it does not describe {asked}"))
}

/// The preferred version first.
fn versions(group: &APIGroup) -> Vec<String> {
    group.preferred_version.iter().chain(&group.versions).map(|it| it.version.clone()).unique().collect()
}
