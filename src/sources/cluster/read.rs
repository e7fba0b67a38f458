//! Getting, listing and watching objects.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::BodyExt;
use itertools::Itertools;
use kube::client::Body;
use kube::core::{Expression, Selector, SelectorExt};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::time::timeout;

use super::error::found;
use super::{ApiError, Call, Cluster, LONG_DEADLINE, ListMeta, ListStream};
use crate::sources::{Decoded, Key, Kind, Meta, MetaOnly, RawObject, Resource, prefix};
use crate::text::Str;

/// The server ends each watch after this long, which bounds how long a dead one can go unnoticed.
const WATCH_SPAN: Duration = Duration::from_secs(60);
const METADATA_ONLY: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
const METADATA_EVENTS: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";

/// Which objects of a resource to list.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    namespace: Str,
    name: Str,
    labels: Selector,
    /// A label that holds a number, and what that must be less than.
    ceiling: Option<(&'static str, i64)>,
    cached: bool,
    /// The size of a page, and the token that the one before it ended with.
    page: Option<(usize, String)>,
}

impl Scope {
    pub fn within(namespace: &str) -> Self {
        Self { namespace: namespace.into(), ..Self::default() }
    }

    /// An empty name is any.
    pub fn named(self, name: &str) -> Self {
        Self { name: name.into(), ..self }
    }

    pub fn labelled(mut self, key: &str, value: &str) -> Self {
        self.labels.extend([Expression::Equal(key.into(), value.into())]);
        self
    }

    pub fn labelled_below(self, key: &'static str, ceiling: i64) -> Self {
        Self { ceiling: Some((key, ceiling)), ..self }
    }

    /// One page, in the order of the objects' names. The first has an empty token.
    pub fn page(self, size: usize, token: &str) -> Self {
        Self { page: Some((size, token.into())), ..self }
    }

    /// Narrows it to the objects that the store loads of a kind.
    pub fn of_kind(mut self, kind: &Kind) -> Self {
        self.labels.extend(kind.only_labelled.filter(|key| !key.is_empty()).map(|key| Expression::Exists(key.into())));
        self
    }

    pub fn includes(&self, object: &Meta) -> bool {
        (self.namespace.is_empty() || self.namespace == object.namespace)
            && (self.name.is_empty() || self.name == object.name)
            && self.labels.matches(&object.labels.to_map())
    }

    /// From the API server's watch cache: several times faster than etcd, and perhaps a moment behind it.
    pub fn cached(self) -> Self {
        Self { cached: true, ..self }
    }

    fn url(&self, resource: &Resource) -> String {
        let mut query = form_urlencoded::Serializer::new(String::new());
        match &self.page {
            // A list from the cache would ignore the limit.
            Some((size, token)) => _ = query.append_pair("limit", &size.to_string()).append_pair("continue", token),
            None if self.cached => _ = query.append_pair("resourceVersion", "0"),
            None => {}
        }
        if !self.name.is_empty() {
            let escaped = self.name.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
            query.append_pair("fieldSelector", &format!("metadata.name={escaped}"));
        }
        let labels = (!self.labels.selects_all()).then(|| self.labels.to_string());
        let selector =
            labels.into_iter().chain(self.ceiling.map(|(key, ceiling)| format!("{key}<{ceiling}"))).join(",");
        if !selector.is_empty() {
            query.append_pair("labelSelector", &selector);
        }
        format!("{}?{}", resource.path(&Key::new(&self.namespace, "")), query.finish())
    }
}

crate::shapes! {
    /// A list as the server prints it for kubectl.
    struct Printed { metadata: PrintedMeta, column_definitions: Vec<PrintedColumn>, rows: Option<Vec<PrintedRow>> }
    struct PrintedMeta { r#continue: String }
    struct PrintedColumn { name: String, priority: i64 }
    struct PrintedRow { cells: Vec<Value>, object: PrintedObject }
    struct PrintedObject { metadata: Meta }
}

pub enum WatchEvent {
    Put(Decoded),
    Deleted(Key),
}

impl Cluster {
    pub async fn get(&self, resource: &Arc<Resource>, key: &Key) -> Result<Option<RawObject>, ApiError> {
        // These would address a collection, or another path altogether.
        if ["", ".", ".."].contains(&&*key.name) || (resource.namespaced && key.namespace.is_empty()) {
            return Ok(None);
        }
        found(self.fetch(&Call::get(resource.path(key))).await)?.map(|json| RawObject::new(resource, json)).transpose()
    }

    /// Lean objects, with the resource version to watch from and the token for the next page.
    pub async fn list(
        &self,
        resource: &Resource,
        kind: &'static Kind,
        scope: &Scope,
    ) -> Result<(Vec<Decoded>, ListMeta), ApiError> {
        let scope = scope.clone().of_kind(kind);
        let accept = if kind.only_metadata { METADATA_ONLY } else { "application/json" };
        self.stream_list(scope.url(resource), accept, |bytes| kind.decode(bytes)).await
    }

    pub async fn list_metadata(&self, resource: &Resource, scope: &Scope) -> Result<Vec<Meta>, ApiError> {
        let decode = |bytes: &[u8]| prefix::<MetaOnly>(bytes).map(|(only, length)| (only.metadata, length));
        Ok(self.stream_list(scope.url(resource), METADATA_ONLY, decode).await?.0)
    }

    pub async fn list_raw(&self, resource: &Arc<Resource>, scope: &Scope) -> Result<Vec<RawObject>, ApiError> {
        let (items, _) = self.stream_list(scope.url(resource), "application/json", prefix::<Value>).await?;
        items.into_iter().map(|json| RawObject::new(resource, json)).collect()
    }

    pub async fn list_printed(&self, resource: &Resource, scope: &Scope) -> Result<Printed, ApiError> {
        let headers = vec![("accept", "application/json;as=Table;g=meta.k8s.io;v=v1")];
        self.fetch(&Call { headers, deadline: LONG_DEADLINE, ..Call::get(scope.url(resource)) }).await
    }

    /// The reply is paged only if the URL has a `limit`.
    async fn stream_list<T>(
        &self,
        url: String,
        accept: &str,
        decode: impl Fn(&[u8]) -> serde_json::Result<(T, usize)>,
    ) -> Result<(Vec<T>, ListMeta), ApiError> {
        let call = Call { headers: vec![("accept", accept)], deadline: LONG_DEADLINE, ..Call::get(url) };
        let mut body = self.open(&call).await?.into_body();
        let mut list = ListStream::new(decode);
        while let Some(chunk) = next_chunk(&mut body, LONG_DEADLINE).await? {
            list.push(&chunk)?;
        }
        Ok(list.finish()?)
    }

    /// Reports changes after `version`, and advances it, until the server ends the watch.
    pub async fn watch(
        &self,
        resource: &Resource,
        kind: &'static Kind,
        version: &mut String,
        mut report: impl FnMut(WatchEvent),
    ) -> Result<(), ApiError> {
        let query = form_urlencoded::Serializer::new(String::new())
            .extend_pairs([("watch", "true"), ("allowWatchBookmarks", "true"), ("resourceVersion", version)])
            .extend_pairs(kind.only_labelled.map(|label| ("labelSelector", label)))
            .append_pair("timeoutSeconds", &WATCH_SPAN.as_secs().to_string())
            .finish();
        let url = format!("{}?{query}", resource.path(&Key::default()));
        let headers = kind.only_metadata.then_some(("accept", METADATA_EVENTS)).into_iter().collect();
        let mut body = self.open(&Call { headers, ..Call::get(url) }).await?.into_body();
        let mut pending = Vec::new();
        while let Some(chunk) = next_chunk(&mut body, WATCH_SPAN + Duration::from_secs(5)).await? {
            for piece in chunk.split_inclusive(|byte| *byte == b'\n') {
                pending.extend_from_slice(piece);
                if piece.ends_with(b"\n") {
                    read_event(&pending, kind, version)?.into_iter().for_each(&mut report);
                    pending.clear();
                }
            }
        }
        Ok(())
    }
}

async fn next_chunk(body: &mut Body, deadline: Duration) -> Result<Option<Bytes>, ApiError> {
    Ok(timeout(deadline, body.frame()).await?.transpose()?.map(|frame| frame.into_data().unwrap_or_default()))
}

fn read_event(line: &[u8], kind: &'static Kind, version: &mut String) -> Result<Option<WatchEvent>, ApiError> {
    #[derive(Deserialize)]
    struct Event<'a> {
        r#type: &'a str,
        #[serde(borrow)]
        object: &'a RawValue,
    }
    let event: Event = serde_json::from_slice(line)?;
    let json = event.object.get().as_bytes();
    if event.r#type == "ERROR" {
        let code = serde_json::from_slice::<Value>(json)?["code"].as_u64().unwrap_or(500);
        return Err(ApiError::from_reply(code as u16, json));
    }
    let decoded = kind.decode(json)?.0;
    if let Ok(object) = &decoded {
        *version = object.meta().resource_version.to_string();
    }
    Ok(match event.r#type {
        "ADDED" | "MODIFIED" => Some(WatchEvent::Put(decoded)),
        "DELETED" => {
            Some(WatchEvent::Deleted(decoded.map_or_else(|malformed| malformed.key, |object| object.meta().key())))
        }
        _ => None,
    })
}
