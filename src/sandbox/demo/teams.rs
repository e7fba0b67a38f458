//! Flux and Capsule tenants. Flux's objects come from a real Git checkout, so that moves can be made in it.

use std::path::Path;

use serde_json::{Value, json};

use super::{days_ago, object};
use crate::areas::tenancy::CAPSULE_LABEL;
use crate::engine::{Error, Result};
use crate::sandbox::Api;
use crate::sandbox::stand_ins::flux::{inventory_of, manifests_in, stamped};
use crate::sandbox::stand_ins::{key_of, text};
use crate::sources::Checkout;

pub const URL: &str = "https://git.example.com/platform.git";
const SYSTEM: &str = include_str!("system.yaml");
const WORKLOAD: &str = include_str!("workload.yaml");

fn sync(name: &str, path: &str) -> String {
    include_str!("sync.yaml").replace("$NAME", name).replace("$PATH", path)
}

/// Returns the revision. Without Git installed the demo still opens, and a move says what it lacks.
pub fn write_checkout(root: &Path, label: &str) -> Result<String> {
    let mut files = vec![
        ("clusters/eu/tenants.yaml".to_owned(), sync("tenants", "tenants")),
        (
            "clusters/us/tenants.yaml".into(),
            sync("infrastructure", "us/infrastructure") + &sync("tenants", "us/tenants"),
        ),
        // Two Kustomizations render this Namespace.
        (
            "us/infrastructure/shop.yaml".into(),
            format!("apiVersion: v1\nkind: Namespace\nmetadata:\n  name: shop\n  labels:\n    {label}: blue\n"),
        ),
    ];
    for (folder, tenant, systems) in [
        ("tenants", "blue", &["search", "shop"][..]),
        ("tenants", "green", &["crm"]),
        ("tenants", "pay", &["ledger"]),
        ("us/tenants", "blue", &["shop"]),
    ] {
        let fill = |template: &str, name| {
            template.replace("$LABEL", label).replace("$TENANT", tenant).replace("$NAME", name).replace("$URL", URL)
        };
        let listed: String = systems.iter().map(|name| format!("  - {name}.yaml\n")).collect();
        files.push((
            format!("{folder}/{tenant}-team/kustomization.yaml"),
            format!("apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\nresources:\n{listed}"),
        ));
        for name in systems {
            files.extend([
                (format!("{folder}/{tenant}-team/{name}.yaml"), fill(SYSTEM, name)),
                (format!("apps/{name}/web.yaml"), fill(WORKLOAD, name)),
            ]);
        }
    }
    for (path, content) in files.iter().map(|(path, content)| (root.join(path), content)) {
        let written =
            path.parent().map_or(Ok(()), std::fs::create_dir_all).and_then(|()| std::fs::write(&path, content));
        written.map_err(|error| Error::Incomplete(format!("{}: {error}", path.display())))?;
    }
    let checkout = Checkout { root: root.into() };
    let setup = [
        "init --quiet",
        "config commit.gpgSign false",
        "add .",
        "-c user.name=demo -c user.email=demo@example.com commit --quiet --no-verify --message=Start",
    ];
    let committed = setup.iter().try_for_each(|line| checkout.git(&line.split(' ').collect::<Vec<_>>()).map(drop));
    Ok(format!("main@sha1:{}", committed.and_then(|()| checkout.head()).unwrap_or_default()))
}

/// Plants a cluster as Flux would have left it long ago.
pub fn plant(api: &Api, root: &Path, cluster: &str, revision: &str) -> Result<()> {
    api.plant(object("v1 Namespace", "flux-system", 400, json!({})));
    api.plant(object(
        "source.toolkit.fluxcd.io/v1 GitRepository",
        "flux-system/platform",
        400,
        json!({"spec": {"url": URL}, "status": fetched(revision)}),
    ));
    let top = serde_saphyr::from_str(&sync("flux-system", &format!("clusters/{cluster}")))
        .map_err(|error| Error::Incomplete(error.to_string()))?;
    grow(api, root, top, revision).map_err(Error::Incomplete)
}

fn fetched(revision: &str) -> Value {
    json!({"observedGeneration": 1, "conditions": [{"type": "Ready", "status": "True"}], "artifact": {"revision": revision}})
}

fn grow(api: &Api, root: &Path, mut object: Value, revision: &str) -> Result<(), String> {
    object["metadata"]["creationTimestamp"] = days_ago(120);
    match text(&object, "/kind") {
        "GitRepository" => object["status"] = fetched(revision),
        "Deployment" => object["status"] = json!({"readyReplicas": 1}),
        _ => {}
    }
    if object["kind"] == "Kustomization" {
        let rendered = manifests_in(&root.join(text(&object, "/spec/path")))?;
        object["status"] = json!({
            "observedGeneration": 1,
            "lastAttemptedRevision": revision,
            "lastAppliedRevision": revision,
            "conditions": [{"type": "Ready", "status": "True"}],
            "inventory": inventory_of(&rendered),
        });
        rendered.into_iter().try_for_each(|child| grow(api, root, stamped(child, &key_of(&object)), revision))?;
    }
    api.plant(object);
    Ok(())
}

pub fn plant_capsule(api: &Api) {
    for (name, namespace) in [("green", "analytics"), ("violet", "labs")] {
        let rest = json!({"spec": {"owners": [{"kind": "Group", "name": format!("{name}-team")}]}});
        let tenant = api.plant(object("capsule.clastix.io/v1beta2 Tenant", name, 250, rest));
        let owner = json!({
            "apiVersion": tenant["apiVersion"],
            "kind": "Tenant",
            "name": name,
            "uid": tenant["metadata"]["uid"],
        });
        api.plant(object(
            "v1 Namespace",
            namespace,
            250,
            json!({"metadata": {"labels": {CAPSULE_LABEL: name}, "ownerReferences": [owner]}}),
        ));
    }
}
