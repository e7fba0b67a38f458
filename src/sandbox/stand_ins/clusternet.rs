//! Clusternet's controller manager as of v0.17, for Helm charts: it generates the tree, and takes it down.

use serde_json::{Value, json};

use super::{Kube, Result, Type, is_terminating, items, key_of, text};
use crate::areas::clusternet::{CREATED_BY, FINALIZER, PARENT_UID, SUBSCRIPTION_NAMESPACE, SUBSCRIPTION_UID};

const APPS: &str = "apps.clusternet.io/v1alpha1";
pub const TYPES: [Type; 4] = [(APPS, "Subscription"), (APPS, "Base"), (APPS, "Description"), (APPS, "HelmRelease")];

/// The objects that Clusternet makes directly from this one.
pub fn children(parent: &Value) -> Vec<Value> {
    let (key, kind, uid) = (key_of(parent), text(parent, "/kind"), &parent["metadata"]["uid"]);
    let child = |child_kind: &str, namespace: &str, name: String, spec: Value, status: Value| {
        let mut meta = json!({"namespace": namespace, "name": name, "finalizers": [FINALIZER]});
        if kind == "Subscription" {
            meta["labels"] = json!({
                SUBSCRIPTION_UID: uid,
                SUBSCRIPTION_NAMESPACE: key.namespace,
                CREATED_BY: "clusternet-controller-manager",
            });
        } else {
            meta["labels"] = parent["metadata"]["labels"].clone();
            meta["ownerReferences"] =
                json!([{"apiVersion": APPS, "kind": kind, "name": key.name, "uid": uid, "controller": true}]);
        }
        meta["labels"][PARENT_UID] = uid.clone();
        let mut child = json!({"apiVersion": APPS, "kind": child_kind, "metadata": meta, "spec": spec});
        json_patch::merge(&mut child, &json!({"status": status}));
        child
    };
    match kind {
        "Subscription" => {
            let namespaces =
                items(parent, "/status/bindingClusters").iter().filter_map(|it| it.as_str()?.split('/').next());
            namespaces
                .map(|it| {
                    child("Base", it, key.name.to_string(), json!({"feeds": parent["spec"]["feeds"]}), Value::Null)
                })
                .collect()
        }
        "Base" => {
            let feeds = items(parent, "/spec/feeds").iter().filter(|feed| feed["kind"] == "HelmChart");
            let charts: Vec<_> =
                feeds.map(|feed| json!({"namespace": feed["namespace"], "name": feed["name"]})).collect();
            let spec = json!({"deployer": "Helm", "charts": charts});
            let description =
                child("Description", &key.namespace, format!("{}-helm", key.name), spec, json!({"phase": "Success"}));
            charts.first().map(|_| description).into_iter().collect()
        }
        _ => {
            let release = |chart: &Value| {
                let (namespace, name) = (text(chart, "/namespace"), text(chart, "/name"));
                let spec = json!({
                    "repo": "https://charts.example.com",
                    "chart": name,
                    "version": "1.4.2",
                    "targetNamespace": name,
                });
                child(
                    "HelmRelease",
                    &key.namespace,
                    format!("{}-{namespace}-{name}", key.name),
                    spec,
                    json!({"phase": "deployed"}),
                )
            };
            items(parent, "/spec/charts").iter().map(release).collect()
        }
    }
}

pub async fn pass(kube: Kube) -> Result<bool> {
    let mut failure = None;
    for (level, of) in TYPES.into_iter().enumerate() {
        let parents = kube.list(of).await?;
        let below = match TYPES.get(level + 1) {
            Some(next) => kube.list(*next).await?,
            None => Vec::new(),
        };
        for parent in &parents {
            let existing: Vec<_> = below
                .iter()
                .filter(|child| child["metadata"]["labels"][PARENT_UID] == parent["metadata"]["uid"])
                .collect();
            failure = tend(&kube, parent, &existing).await.err().or(failure);
        }
    }
    failure.map_or(Ok(true), Err)
}

async fn tend(kube: &Kube, parent: &Value, existing: &[&Value]) -> Result {
    // A Base no longer finds its Descriptions, so it goes first and leaves them to the garbage collector.
    if is_terminating(parent) && (existing.is_empty() || parent["kind"] == "Base") {
        return kube.hold(parent, FINALIZER, false).await;
    }
    let wanted = if is_terminating(parent) { Vec::new() } else { children(parent) };
    if !is_terminating(parent) {
        kube.hold(parent, FINALIZER, true).await?;
    }
    for surplus in
        existing.iter().filter(|child| !is_terminating(child) && !wanted.iter().any(|it| key_of(it) == key_of(child)))
    {
        kube.delete(surplus).await?;
    }
    for child in &wanted {
        match existing.iter().find(|it| key_of(it) == key_of(child)) {
            Some(it) if crate::sources::contains(&it["spec"], &child["spec"]) => {}
            Some(it) => kube.patch(it, json!({"spec": child["spec"]})).await?,
            None => match kube.create(child).await {
                // The cluster's namespace is gone or going.
                Err(kube::Error::Api(status)) if matches!(status.code, 403 | 404) => {}
                made => drop(made?),
            },
        }
    }
    Ok(())
}
