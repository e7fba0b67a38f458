//! Clusternet as of v0.18: the controller manager generates the tree and takes it down, and an agent ships it.

use std::collections::HashSet;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{Kube, Result, Type, has_fields, is_terminating, items, key_of, text};

const APPS: &str = "apps.clusternet.io/v1alpha1";
const TYPES: [Type; 4] = [(APPS, "Subscription"), (APPS, "Base"), (APPS, "Description"), (APPS, "HelmRelease")];
const CLUSTER: Type = ("clusters.clusternet.io/v1beta1", "ManagedCluster");
const FINALIZER: &str = "apps.clusternet.io/finalizer";
const PARENT_UID: &str = "apps.clusternet.io/config.uid";

#[derive(Clone)]
pub struct Clusternet {
    parent: Kube,
    /// The one cluster behind every ManagedCluster. Without it, nothing is shipped.
    child: Option<Kube>,
    /// The UID, generation and labels of what has been handled. What is deleted below it then stays missing.
    handled: Arc<Mutex<HashSet<String>>>,
}

fn version_of(object: &Value) -> String {
    let meta = &object["metadata"];
    format!("{} {} {}", meta["uid"], meta["generation"], meta["labels"])
}

fn child_of(parent: &Value, kind: &str, (namespace, name): (&str, String), rest: Value) -> Value {
    let (key, uid) = (key_of(parent), &parent["metadata"]["uid"]);
    let mut meta = json!({"namespace": namespace, "name": name, "finalizers": [FINALIZER]});
    if parent["kind"] == "Subscription" {
        meta["labels"] = json!({
            "apps.clusternet.io/subs.uid": uid,
            "apps.clusternet.io/subs.namespace": key.namespace,
            "clusternet.io/created-by": "clusternet-controller-manager",
        });
    } else {
        meta["labels"] = parent["metadata"]["labels"].clone();
        meta["ownerReferences"] =
            json!([{"apiVersion": APPS, "kind": parent["kind"], "name": key.name, "uid": uid, "controller": true}]);
    }
    meta["labels"][PARENT_UID] = uid.clone();
    let mut child = json!({"apiVersion": APPS, "kind": kind, "metadata": meta});
    json_patch::merge(&mut child, &rest);
    child
}

/// The objects that Clusternet makes directly from this one, for Helm charts. A Base has the name that it had up to
/// v0.16, and keeps through upgrades.
pub fn children(parent: &Value) -> Vec<Value> {
    let key = key_of(parent);
    match text(parent, "/kind") {
        "Subscription" => {
            let namespaces =
                items(parent, "/status/bindingClusters").iter().filter_map(|it| it.as_str()?.split('/').next());
            let rest = json!({"spec": {"feeds": parent["spec"]["feeds"]}});
            namespaces.map(|it| child_of(parent, "Base", (it, key.name.to_string()), rest.clone())).collect()
        }
        "Base" => {
            let feeds = items(parent, "/spec/feeds").iter().filter(|feed| feed["kind"] == "HelmChart");
            let charts: Vec<_> =
                feeds.map(|feed| json!({"namespace": feed["namespace"], "name": feed["name"]})).collect();
            let rest = json!({"spec": {"deployer": "Helm", "charts": charts}, "status": {"phase": "Success"}});
            let description = child_of(parent, "Description", (&key.namespace, format!("{}-helm", key.name)), rest);
            charts.first().map(|_| description).into_iter().collect()
        }
        _ => {
            let release = |chart: &Value| {
                let (namespace, name) = (text(chart, "/namespace"), text(chart, "/name"));
                let spec = json!({
                    "repo": "https://charts.example.com",
                    "chart": name,
                    "version": "1.4.2",
                    "releaseName": name,
                    "targetNamespace": name,
                });
                let place = (&*key.namespace, format!("{}-{namespace}-{name}", key.name));
                child_of(parent, "HelmRelease", place, json!({"spec": spec, "status": {"phase": "deployed"}}))
            };
            items(parent, "/spec/charts").iter().map(release).collect()
        }
    }
}

/// What a generated object puts into its cluster. Of a release, that is only the Secret in which Helm records it.
fn workloads(generated: &Value) -> Vec<Value> {
    if generated["kind"] == "HelmRelease" {
        let (name, namespace) = (text(generated, "/spec/releaseName"), &generated["spec"]["targetNamespace"]);
        let meta = json!({"name": format!("sh.helm.release.v1.{name}.v1"), "namespace": namespace});
        return vec![json!({"apiVersion": "v1", "kind": "Secret", "metadata": meta})];
    }
    let raw = items(generated, "/spec/raw").iter().filter(|_| generated["spec"]["deployer"] == "Generic");
    raw.filter_map(|it| serde_json::from_slice(&BASE64_STANDARD.decode(it.as_str()?).ok()?).ok()).collect()
}

impl Clusternet {
    pub fn new(parent: Kube, child: Option<Kube>) -> Self {
        Self { parent, child, handled: Arc::default() }
    }

    pub async fn keep_running(self) {
        self.parent.clone().keep_running([&TYPES[..], &[CLUSTER]].concat(), move |_| self.clone().pass()).await;
    }

    async fn pass(self) -> Result<bool> {
        let mut failure = None;
        for (level, of) in TYPES.into_iter().enumerate() {
            let parents = self.parent.list(of).await?;
            let below = match TYPES.get(level + 1) {
                Some(next) => self.parent.list(*next).await?,
                None => Vec::new(),
            };
            for parent in &parents {
                let is_its_own = |child: &&Value| child["metadata"]["labels"][PARENT_UID] == parent["metadata"]["uid"];
                let existing: Vec<_> = below.iter().filter(is_its_own).collect();
                failure = self.tend(parent, &existing).await.err().or(failure);
            }
        }
        failure.map_or(Ok(true), Err)
    }

    async fn tend(&self, parent: &Value, existing: &[&Value]) -> Result {
        let (kube, is_base) = (&self.parent, parent["kind"] == "Base");
        if !self.ship(parent).await? {
            return Ok(());
        }
        // A Base no longer finds its Descriptions, so it goes first and leaves them to the garbage collector.
        if is_terminating(parent) && (existing.is_empty() || is_base) {
            return kube.hold(parent, FINALIZER, false).await;
        }
        let version = version_of(parent);
        if is_base && self.handled.lock().contains(&version) {
            return Ok(());
        }
        let mut wanted = Vec::new();
        if !is_terminating(parent) {
            kube.hold(parent, FINALIZER, true).await?;
            wanted = [children(parent), self.generic_description(parent).await?].concat();
        }
        let is_same = |one: &Value, other: &Value| match text(one, "/kind") {
            "Base" => key_of(one).namespace == key_of(other).namespace,
            _ => key_of(one) == key_of(other),
        };
        for surplus in
            existing.iter().filter(|it| !is_terminating(it) && !wanted.iter().any(|child| is_same(it, child)))
        {
            kube.delete(surplus).await?;
        }
        for child in wanted {
            match existing.iter().find(|it| is_same(it, &child)) {
                Some(it) if has_fields(&it["spec"], &child["spec"]) => {}
                Some(it) => kube.patch(it, json!({"spec": child["spec"]})).await?,
                None => self.generate(child).await?,
            }
        }
        self.handled.lock().extend(is_base.then_some(version));
        Ok(())
    }

    async fn generate(&self, mut child: Value) -> Result {
        if child["kind"] == "Base" {
            let random = uuid::Uuid::new_v4().simple().to_string();
            child["metadata"]["name"] = format!("{}-{}", key_of(&child).name, &random[..5]).into();
        }
        match self.parent.create(&child).await {
            // The cluster's namespace is gone or going.
            Err(kube::Error::Api(status)) if matches!(status.code, 403 | 404) => Ok(()),
            // The real one soon writes the spec again, and so raises the generation.
            Ok(made) if made["spec"]["deployer"] == "Helm" => {
                self.parent.patch(&made, json!({"spec": {"raw": vec![""; items(&made, "/spec/charts").len()]}})).await
            }
            made => made.map(drop),
        }
    }

    /// For a Base's feeds that are not charts. The hub keeps those as Manifests.
    async fn generic_description(&self, base: &Value) -> Result<Vec<Value>> {
        let feeds = items(base, "/spec/feeds").iter().filter(|it| base["kind"] == "Base" && it["kind"] != "HelmChart");
        let mut raw = Vec::new();
        for feed in feeds {
            let is_fed = |it: &Value| it["kind"] == feed["kind"] && it["metadata"]["name"] == feed["name"];
            let manifests = self.parent.list((APPS, "Manifest")).await?;
            let templates = manifests.iter().map(|it| &it["template"]).filter(|it| is_fed(it));
            raw.extend(templates.map(|it| BASE64_STANDARD.encode(it.to_string())));
        }
        let (key, rest) =
            (key_of(base), json!({"spec": {"deployer": "Generic", "raw": raw}, "status": {"phase": "Success"}}));
        let description = || child_of(base, "Description", (&key.namespace, format!("{}-generic", key.name)), rest);
        Ok(raw.first().map(|_| description()).into_iter().collect())
    }

    /// Installs or removes an object's workloads, whoever else ships them too. False while that waits for an agent.
    async fn ship(&self, generated: &Value) -> Result<bool> {
        let (workloads, namespace) = (workloads(generated), key_of(generated).namespace);
        let Some(child) = self.child.as_ref().filter(|_| !workloads.is_empty()) else { return Ok(true) };
        let clusters = self.parent.list(CLUSTER).await?;
        let is_lost = |it: &&Value| items(it, "/status/conditions").iter().any(|it| it["status"] != "True");
        // A lost cluster is given up, with all that runs in it.
        let Some(cluster) = clusters.iter().find(|it| key_of(it).namespace == namespace).filter(|it| !is_lost(it))
        else {
            return Ok(true);
        };
        if cluster["status"]["appPusher"] != true {
            return Ok(false);
        }
        let version = version_of(generated);
        for workload in &workloads {
            if is_terminating(generated) {
                child.delete(workload).await?;
            } else if !self.handled.lock().contains(&version) && child.find(workload).await?.is_none() {
                child.create(workload).await?;
            }
        }
        self.handled.lock().insert(version);
        Ok(true)
    }
}
