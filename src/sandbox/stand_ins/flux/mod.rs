//! source-controller and kustomize-controller: apply as the Kustomization's account, adopt silently, and prune.

mod build;
mod substitute;

use std::path::PathBuf;
use std::time::Duration;

use kube::api::{Patch, PatchParams};
use serde_json::{Value, json};

pub use build::{Built, manifests_in};

use super::{Kube, Result, Type, has_fields, is_terminating, items, key_of, text};
use crate::sources::Key;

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
    json_patch::merge(&mut object["metadata"]["labels"], &owner_labels(by));
    object
}

fn owner_labels(by: &Key) -> Value {
    json!({"kustomize.toolkit.fluxcd.io/name": by.name, "kustomize.toolkit.fluxcd.io/namespace": by.namespace})
}

fn is_marked(object: &Value, marker: &str, value: &str) -> bool {
    let pointer = |map| format!("/metadata/{map}/kustomize.toolkit.fluxcd.io~1{marker}");
    ["labels", "annotations"].into_iter().any(|map| text(object, &pointer(map)).eq_ignore_ascii_case(value))
}

fn is_ignored(object: &Value) -> bool {
    is_marked(object, "reconcile", "disabled") || is_marked(object, "ssa", "Ignore")
}

fn inventory_entry(object: &Value) -> Value {
    let (api_version, Key { namespace, name }) = (text(object, "/apiVersion"), key_of(object));
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    json!({"id": format!("{namespace}_{}_{group}_{}", name.replace(':', "__"), text(object, "/kind")), "v": version})
}

pub fn inventory_of(rendered: &[Value]) -> Value {
    json!({"entries": rendered.iter().map(inventory_entry).collect::<Value>()})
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
        let (spec, account) = (&object["spec"], Key::new(&key.namespace, text(&object, "/spec/serviceAccountName")));
        let actor = if account.name.is_empty() {
            self.kube.clone()
        } else {
            self.kube.posing_as(&format!("system:serviceaccount:{}:{}", key.namespace, account.name))
        };
        if is_terminating(&object) {
            let has_account =
                account.name.is_empty() || self.kube.get(("v1", "ServiceAccount"), &account).await?.is_some();
            let deletes = match text(spec, "/deletionPolicy") {
                "" | "MirrorPrune" => spec["prune"] == true,
                policy => policy != "Orphan",
            };
            if deletes && spec["suspend"] != true && has_account && prune(&actor, &object, &[]).await.is_err() {
                return Ok(false);
            }
            return self.kube.hold(&object, FINALIZER, false).await.map(|()| true);
        }
        self.kube.hold(&object, FINALIZER, true).await?;

        let mut status = json!({
            "observedGeneration": object["metadata"]["generation"],
            "lastHandledReconcileAt": object.pointer(REQUESTED_AT),
        });
        let artifact = if spec["suspend"] == true { None } else { self.fetch(&object).await? };
        let Some((root, commit)) = artifact else {
            return self.kube.set_status(&object, status).await.map(|()| true);
        };
        let revision = format!("main@sha1:{commit}");
        status["lastAttemptedRevision"] = revision.as_str().into();
        if !due && has_fields(&object["status"], &status) && text(&object, "/status/conditions/0/status") == "True" {
            return Ok(true);
        }
        let applied: Built = async {
            let (built, variables) =
                (build::build(&root, &commit, spec)?, substitute::variables(&self.kube, &object).await?);
            let rendered = built.into_iter().map(|it| substitute::substitute(it, &variables)).collect::<Built>()?;
            apply(&actor, &object, &rendered).await.map(|()| rendered).map_err(|error| error.to_string())
        }
        .await;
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

    /// The mirror of the Kustomization's source, and its commit.
    async fn fetch(&self, kustomization: &Value) -> Result<Option<(PathBuf, String)>> {
        let reference = &kustomization["spec"]["sourceRef"];
        let namespace = reference["namespace"].as_str().unwrap_or(text(kustomization, "/metadata/namespace"));
        let source = self.kube.get(REPOSITORY, &Key::new(namespace, text(reference, "/name"))).await?;
        let Some(source) = source.filter(|_| reference["kind"] == REPOSITORY.1) else { return Ok(None) };
        let root = self.mirrors.iter().find(|(url, _)| source["spec"]["url"] == **url).map(|(_, root)| root.clone());
        let head = root.as_ref().and_then(|root| build::run(root, "git", &["rev-parse", "HEAD"]).ok());
        let Some((root, commit)) = root.zip(head.map(|it| it.trim().to_owned())) else { return Ok(None) };
        self.kube.set_status(&source, json!({"artifact": {"revision": format!("main@sha1:{commit}")}})).await?;
        Ok(Some((root, commit)))
    }
}

async fn apply(actor: &Kube, kustomization: &Value, rendered: &[Value]) -> Result {
    let (namespaces, others): (Vec<_>, Vec<_>) = rendered.iter().partition(|object| object["kind"] == "Namespace");
    for object in namespaces.into_iter().chain(others).filter(|it| !is_ignored(it)) {
        if actor.find(object).await?.is_none_or(|live| !is_ignored(&live) && !is_marked(object, "ssa", "IfNotPresent"))
        {
            let mut object = stamped(object.clone(), &key_of(kustomization));
            if let Some(common) = kustomization["spec"].get("commonMetadata") {
                json_patch::merge(&mut object["metadata"], common);
            }
            let options = PatchParams::apply("kustomize-controller").force();
            actor.api_of(&object).patch(&key_of(&object).name, &options, &Patch::Apply(&object)).await?;
        }
    }
    if kustomization["spec"]["prune"] == true { prune(actor, kustomization, rendered).await } else { Ok(()) }
}

async fn prune(actor: &Kube, kustomization: &Value, rendered: &[Value]) -> Result {
    let kept: Vec<_> = rendered.iter().map(|it| inventory_entry(it)["id"].take()).collect();
    for entry in items(kustomization, "/status/inventory/entries").iter().filter(|it| !kept.contains(&it["id"])) {
        let [namespace, name @ .., group, kind] = &text(entry, "/id").split('_').collect::<Vec<_>>()[..] else {
            continue;
        };
        let api_version = format!("{group}/{}", text(entry, "/v"));
        let key = Key::new(namespace, &name.join("_").replace("__", ":"));
        let Some(live) = actor.get((api_version.trim_start_matches('/'), kind), &key).await? else { continue };
        let is_its_own = has_fields(&live["metadata"]["labels"], &owner_labels(&key_of(kustomization)));
        if is_its_own && !is_ignored(&live) && !is_marked(&live, "prune", "disabled") {
            actor.delete(&live).await?;
        }
    }
    Ok(())
}
