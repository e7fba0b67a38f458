//! source-controller and kustomize-controller: apply as the Kustomization's account, adopt silently, and prune.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use kube::api::{Patch, PatchParams};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{Kube, Result, Type, is_terminating, items, key_of, text};
use crate::areas::flux::repo::{Rendered, RepoResult, WorkTree};
use crate::areas::flux::{
    Kustomization, OWNER_NAME, OWNER_NAMESPACE, has_marker, inventory, is_prunable_by, is_skipped,
};
use crate::sources::{Checkout, Key, from_value, meta_of};

pub const KUSTOMIZATION: Type = ("kustomize.toolkit.fluxcd.io/v1", "Kustomization");
const REPOSITORY: Type = ("source.toolkit.fluxcd.io/v1", "GitRepository");
const FINALIZER: &str = "finalizers.fluxcd.io";
const REQUESTED_AT: &str = "/metadata/annotations/reconcile.fluxcd.io~1requestedAt";

#[derive(Clone)]
pub struct Flux {
    pub kube: Kube,
    /// For each repository URL, a work tree that holds what was pushed to it.
    pub mirrors: Vec<(String, PathBuf)>,
}

/// The object with the labels by which Flux knows its own.
pub fn stamped(mut object: Value, by: &Key) -> Value {
    json_patch::merge(
        &mut object,
        &json!({"metadata": {"labels": {OWNER_NAME: by.name, OWNER_NAMESPACE: by.namespace}}}),
    );
    object
}

pub fn inventory_of(rendered: &Rendered) -> Value {
    let entry =
        |(object, content)| json!({"id": inventory::id(object), "v": text(content, "/apiVersion").rsplit('/').next()});
    json!({"entries": rendered.iter().map(entry).collect::<Value>()})
}

impl Flux {
    /// Runs whenever a Kustomization changes or a mirror gets a commit.
    pub async fn keep_running(self) {
        let flux = self.clone();
        let on_change = self.kube.clone().keep_running(vec![KUSTOMIZATION], move |_| flux.clone().pass());
        let on_commit = async {
            let stamps = || {
                self.mirrors
                    .iter()
                    .map(|(_, root)| root.join(".git/logs/HEAD").metadata().map(|it| it.len()).ok())
                    .collect::<Vec<_>>()
            };
            let mut seen = stamps();
            loop {
                tokio::time::sleep(Duration::from_millis(300)).await;
                let now = stamps();
                if now != seen && self.clone().pass().await.unwrap_or(false) {
                    seen = now;
                }
            }
        };
        tokio::join!(on_change, on_commit);
    }

    /// Runs each Kustomization that has a reason to.
    pub async fn pass(self) -> Result<bool> {
        let mut all_ready = true;
        for kustomization in self.kube.list(KUSTOMIZATION).await? {
            all_ready &= self.run(&key_of(&kustomization), false).await?;
        }
        Ok(all_ready)
    }

    /// One run. With `due`, its interval is up, so it runs even if nothing has changed. Says whether it went through.
    pub async fn run(&self, key: &Key, due: bool) -> Result<bool> {
        let Some(object) = self.kube.get(KUSTOMIZATION, key).await? else { return Ok(true) };
        let projected: Kustomization = from_value(&object).unwrap_or_default();
        let account = Key::new(&key.namespace, &projected.spec.service_account_name);
        let actor = if account.name.is_empty() {
            self.kube.clone()
        } else {
            self.kube.posing_as(&format!("system:serviceaccount:{}:{}", key.namespace, account.name))
        };
        if is_terminating(&object) {
            let has_account =
                account.name.is_empty() || self.kube.get(("v1", "ServiceAccount"), &account).await?.is_some();
            if projected.prunes_when_deleted() && has_account && prune(&actor, &object, &Rendered::new()).await.is_err()
            {
                return Ok(false);
            }
            return self.kube.hold(&object, FINALIZER, false).await.map(|()| true);
        }
        self.kube.hold(&object, FINALIZER, true).await?;

        let mut status = json!({
            "observedGeneration": projected.metadata.generation,
            "lastHandledReconcileAt": object.pointer(REQUESTED_AT),
        });
        let artifact = if projected.spec.suspend { None } else { self.fetch(&projected).await? };
        let Some((root, revision)) = artifact else {
            return self.kube.set_status(&object, status).await.map(|()| true);
        };
        status["lastAttemptedRevision"] = revision.as_str().into();
        if !due && crate::sources::contains(&object["status"], &status) && projected.status.conditions.holds("Ready") {
            return Ok(true);
        }
        let applied = match render(&root, &revision, &object) {
            Ok(Some(rendered)) => {
                apply(&actor, &object, &rendered).await.map(|()| rendered).map_err(|error| error.to_string())
            }
            Ok(None) => Err("kustomization path not found".into()),
            Err(cause) => Err(cause.to_string()),
        };
        let (ready, reason) =
            if applied.is_ok() { ("True", "ReconciliationSucceeded") } else { ("False", "ReconciliationFailed") };
        let message = applied.as_ref().err().cloned().unwrap_or_default();
        status["conditions"] = json!([{
            "type": "Ready",
            "status": ready,
            "reason": reason,
            "message": message,
            "lastTransitionTime": "2020-01-01T00:00:00Z",
        }]);
        if let Ok(rendered) = &applied {
            (status["inventory"], status["lastAppliedRevision"]) = (inventory_of(rendered), revision.into());
        }
        self.kube.set_status(&object, status).await.map(|()| applied.is_ok())
    }

    async fn fetch(&self, kustomization: &Kustomization) -> Result<Option<(PathBuf, String)>> {
        let Some(source) = self.kube.get(REPOSITORY, &kustomization.source().key).await? else { return Ok(None) };
        let root = self.mirrors.iter().find(|(url, _)| source["spec"]["url"] == **url).map(|(_, root)| root.clone());
        let Some((head, root)) = root.and_then(|root| Some((Checkout { root: root.clone() }.head().ok()?, root)))
        else {
            return Ok(None);
        };
        let revision = format!("main@sha1:{head}");
        self.kube.set_status(&source, json!({"artifact": {"revision": revision}})).await?;
        Ok(Some((root, revision)))
    }
}

/// Most runs find the commit and the spec as they were, and kustomize is slow to say the same again.
fn render(root: &Path, revision: &str, kustomization: &Value) -> RepoResult<Option<Rendered>> {
    type Input = (PathBuf, String, String);
    const MOST_KEPT: usize = 256;
    static KNOWN: Mutex<BTreeMap<Input, Option<Rendered>>> = Mutex::new(BTreeMap::new());
    let input = (root.to_owned(), revision.to_owned(), kustomization["spec"].to_string());
    if let Some(rendered) = KNOWN.lock().get(&input) {
        return Ok(rendered.clone());
    }
    let rendered = WorkTree::read(root)?.render(kustomization)?;
    let mut known = KNOWN.lock();
    if known.len() >= MOST_KEPT {
        known.clear();
    }
    known.insert(input, rendered.clone());
    Ok(rendered)
}

async fn apply(actor: &Kube, kustomization: &Value, rendered: &Rendered) -> Result {
    let (namespaces, others): (Vec<_>, Vec<_>) = rendered.values().partition(|object| object["kind"] == "Namespace");
    for object in namespaces.into_iter().chain(others) {
        let live = actor.find(object).await?.and_then(|live| meta_of(&live).ok());
        let is_create_only = meta_of(object).is_ok_and(|meta| has_marker(&meta, "ssa", "IfNotPresent"));
        if live.is_none_or(|live| !is_skipped(&live) && !is_create_only) {
            let (options, stamped) =
                (PatchParams::apply("kustomize-controller").force(), stamped(object.clone(), &key_of(kustomization)));
            actor.api_of(object).patch(&key_of(object).name, &options, &Patch::Apply(stamped)).await?;
        }
    }
    if kustomization["spec"]["prune"] == true { prune(actor, kustomization, rendered).await } else { Ok(()) }
}

async fn prune(actor: &Kube, kustomization: &Value, rendered: &Rendered) -> Result {
    for entry in items(kustomization, "/status/inventory/entries") {
        let Some(object) = inventory::parse(text(entry, "/id")).filter(|object| !rendered.contains_key(object)) else {
            continue;
        };
        let api_version = format!("{}/{}", object.group, text(entry, "/v"));
        let live = actor.get((api_version.trim_start_matches('/'), &object.kind), &object.key).await?;
        if let Some(live) =
            live.filter(|live| meta_of(live).is_ok_and(|meta| is_prunable_by(&meta, &key_of(kustomization))))
        {
            actor.delete(&live).await?;
        }
    }
    Ok(())
}
