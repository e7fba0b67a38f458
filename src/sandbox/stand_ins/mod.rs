//! Stand-ins for upstream controllers. Each is one idempotent pass through a `kube::Client`, so the same code runs
//! against the in-memory API and, in tests, against a real API server. They take no logic from the rest of tenure,
//! so that they can disagree with it.

pub mod catalog;
pub mod clusternet;
pub mod flux;
pub mod gardener;
pub mod helm;

use std::time::Duration;

use futures::StreamExt;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client};
use serde_json::{Value, json};

use crate::sources::Key;

pub type Result<T = ()> = kube::Result<T>;

/// An apiVersion and a kind.
pub type Type<'a> = (&'a str, &'a str);

/// A client for objects as plain JSON.
#[derive(Clone)]
pub struct Kube(pub Client);

pub fn text<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

pub fn items<'a>(object: &'a Value, pointer: &str) -> &'a [Value] {
    object.pointer(pointer).and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

pub fn key_of(object: &Value) -> Key {
    Key::new(text(object, "/metadata/namespace"), text(object, "/metadata/name"))
}

pub fn is_terminating(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

/// Whether merging these fields into the value would change nothing.
pub fn has_fields(value: &Value, fields: &Value) -> bool {
    let mut merged = value.clone();
    json_patch::merge(&mut merged, fields);
    merged == *value
}

impl Kube {
    pub fn api(&self, (api_version, kind): Type, namespace: &str) -> Api<DynamicObject> {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let gvk = GroupVersionKind::gvk(group, version, kind);
        let resource = ApiResource::from_gvk_with_plural(&gvk, &super::crds::plural(kind));
        match namespace {
            "" => Api::all_with(self.0.clone(), &resource),
            _ => Api::namespaced_with(self.0.clone(), namespace, &resource),
        }
    }

    /// The same connection, impersonating a user.
    pub fn posing_as(&self, user: &str) -> Self {
        let (client, user) =
            (self.0.clone(), http::HeaderValue::from_str(user).unwrap_or(http::HeaderValue::from_static("nobody")));
        let service = tower::service_fn(move |mut request: http::Request<kube::client::Body>| {
            request.headers_mut().insert("impersonate-user", user.clone());
            let client = client.clone();
            async move { client.send(request).await }
        });
        Self(Client::new(service, "default"))
    }

    pub async fn find(&self, object: &Value) -> Result<Option<Value>> {
        self.get((text(object, "/apiVersion"), text(object, "/kind")), &key_of(object)).await
    }

    pub fn api_of(&self, object: &Value) -> Api<DynamicObject> {
        self.api((text(object, "/apiVersion"), text(object, "/kind")), text(object, "/metadata/namespace"))
    }

    pub async fn list(&self, of: Type<'_>) -> Result<Vec<Value>> {
        let typed = |object: DynamicObject| {
            let mut object = json!(object);
            (object["apiVersion"], object["kind"]) = (of.0.into(), of.1.into());
            object
        };
        Ok(self.api(of, "").list(&Default::default()).await?.into_iter().map(typed).collect())
    }

    pub async fn get(&self, of: Type<'_>, key: &Key) -> Result<Option<Value>> {
        Ok(self.api(of, &key.namespace).get_opt(&key.name).await?.map(|object| json!(object)))
    }

    /// Creates the object, and then gives it its status.
    pub async fn create(&self, object: &Value) -> Result<Value> {
        let typed = serde_json::from_value(object.clone()).map_err(kube::Error::SerdeError)?;
        let made = json!(self.api_of(object).create(&Default::default(), &typed).await?);
        if !object["status"].is_null() {
            self.set_status(&made, object["status"].clone()).await?;
        }
        Ok(made)
    }

    pub async fn patch(&self, object: &Value, patch: Value) -> Result {
        self.api_of(object).patch(&key_of(object).name, &Default::default(), &Patch::Merge(patch)).await.map(drop)
    }

    pub async fn set_status(&self, object: &Value, status: Value) -> Result {
        if has_fields(&object["status"], &status) {
            return Ok(());
        }
        let patch = Patch::Merge(json!({"status": status}));
        self.api_of(object).patch_status(&key_of(object).name, &Default::default(), &patch).await.map(drop)
    }

    pub async fn delete(&self, object: &Value) -> Result {
        match self.api_of(object).delete(&key_of(object).name, &kube::api::DeleteParams::background()).await {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
            result => result.map(drop),
        }
    }

    /// Adds or takes off one finalizer.
    pub async fn hold(&self, object: &Value, finalizer: &str, held: bool) -> Result {
        let before = items(object, "/metadata/finalizers");
        if before.contains(&finalizer.into()) == held {
            return Ok(());
        }
        let after: Value =
            before.iter().filter(|other| *other != finalizer).cloned().chain(held.then(|| finalizer.into())).collect();
        self.patch(object, json!({"metadata": {"finalizers": after}})).await
    }

    /// Runs a pass whenever an object of these types changes, and again soon after one that failed or left work.
    pub async fn keep_running<F: Future<Output = Result<bool>>>(
        self,
        types: Vec<Type<'static>>,
        pass: impl Fn(Self) -> F,
    ) {
        let watch = |of: &Type| watcher(self.api(*of, ""), Default::default()).default_backoff().boxed();
        let mut changes = futures::stream::select_all(types.iter().map(watch)).ready_chunks(1024);
        while changes.next().await.is_some() {
            while !pass(self.clone()).await.unwrap_or(false) {
                tokio::time::sleep(Duration::from_millis(250)).await;
            }
        }
    }
}
