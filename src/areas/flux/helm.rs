//! When helm-controller uninstalls a release, and what Helm then deletes.

use itertools::Itertools;
use serde_json::Value;

use super::kinds::manages;
use super::{HELM, inventory_of};
use crate::engine::{LiveReader, Loss, Result, concurrently, if_allowed};
use crate::sources::{Key, Meta, ObjectRef, RawObject, Scope};
use crate::text::{Str, truncated_list};

const RESOURCE_POLICY: &str = "helm.sh/resource-policy";

/// Changing either uninstalls the release and installs it anew.
#[derive(PartialEq)]
pub struct ReleaseIdentity {
    pub release: Key,
    storage_namespace: Str,
}

impl ReleaseIdentity {
    pub fn of(release: &Value) -> Self {
        let text = |pointer| release.pointer(pointer).and_then(Value::as_str).filter(|text| !text.is_empty());
        let (home, name) =
            (text("/metadata/namespace").unwrap_or_default(), text("/metadata/name").unwrap_or_default());
        let target = text("/spec/targetNamespace");
        let default_name = || target.map_or(name.into(), |target| format!("{target}-{name}"));
        Self {
            release: Key::new(
                target.unwrap_or(home),
                &text("/spec/releaseName").map_or_else(default_name, String::from),
            ),
            storage_namespace: text("/spec/storageNamespace").unwrap_or(home).into(),
        }
    }
}

pub fn uninstalled(live: &LiveReader, release: &RawObject) -> Result<Vec<Loss>> {
    if release.json["spec"]["suspend"] == true {
        return Ok(Vec::new());
    }
    let name = ObjectRef::new("", "Helm release", ReleaseIdentity::of(&release.json).release);
    if !release.json["spec"]["kubeConfig"].is_null() {
        return Ok(vec![Loss::remote(
            name,
            "uninstalled from the cluster that it deploys to, with all that its chart made",
        )]);
    }
    let inventory = inventory_of(release).objects().collect_vec();
    let (made, unseen) = match inventory.is_empty() {
        true => labelled_objects(live, &release.meta)?,
        false => (live.find_all(&inventory)?.into_iter().map(|it| (it.reference(), it.meta)).collect(), Vec::new()),
    };
    let annotated = made.iter().filter(|(_, meta)| meta.annotations.get(RESOURCE_POLICY).is_some());
    let spared = live.find_all(annotated.map(|(object, _)| object))?;
    let spared = spared.iter().filter(|it| has_charted_policy(it)).map(RawObject::reference).collect_vec();
    // Helm also leaves the CRDs from a chart's crds folder, which it does not annotate.
    let (kept, deleted): (Vec<_>, Vec<_>) = made.iter().partition(|(object, meta)| {
        spared.contains(object) || (object.kind == "CustomResourceDefinition" && !is_templated(meta))
    });
    let leaving = kept.first().map(|_| format!("; Helm leaves {}", truncated_list(kept.iter().map(|(it, _)| it))));
    let unknown =
        unseen.first().map(|_| format!("it has no inventory, and you may not list {}", truncated_list(&unseen)));
    let itself = Loss { unknown, ..Loss::remote(name, format!("uninstalled{}", leaving.unwrap_or_default())) };
    let objects = deleted.into_iter().map(|(object, meta)| Loss::of(object.clone(), meta, "uninstalled by Helm"));
    Ok([itself].into_iter().chain(objects).collect())
}

/// An uninstall skips an object with any resource policy. It reads the chart's manifest, so an annotation that was
/// added by hand keeps nothing.
fn has_charted_policy(object: &RawObject) -> bool {
    let entries = object.json["metadata"]["managedFields"].as_array().into_iter().flatten();
    let (helms, others): (Vec<_>, Vec<_>) =
        entries.partition(|entry| ["helm", "helm-controller"].iter().any(|it| entry["manager"] == *it));
    let holds = |entry: &&Value| manages(entry, &["metadata", "annotations", RESOURCE_POLICY]);
    helms.is_empty() || helms.iter().any(holds) || !others.iter().any(holds)
}

fn is_templated(meta: &Meta) -> bool {
    meta.annotations.get("meta.helm.sh/release-name").is_some()
}

type Labelled = (Vec<(ObjectRef, Meta)>, Vec<String>);

/// Older helm-controllers keep no inventory, but label all that they install. Also gives what could not be listed.
fn labelled_objects(live: &LiveReader, release: &Meta) -> Result<Labelled> {
    let discovered = live.discovered()?;
    let resources = discovered.resources.iter().filter(|it| it.supports("list") && it.supports("delete")).collect_vec();
    // One list per kind serves every release in the plan.
    let scope = Scope::default().labelled("app.kubernetes.io/managed-by", "Helm").cached();
    let is_its_own = |meta: &Meta| {
        let [namespace, name] = ["namespace", "name"].map(|key| meta.labels.get(&format!("{HELM}/{key}")));
        is_templated(meta) && namespace == Some(&release.namespace) && name == Some(&release.name)
    };
    let (mut made, mut unseen) = Labelled::default();
    for (resource, listed) in
        resources.iter().zip(concurrently(&resources, |it| if_allowed(live.metadata_of(it, &scope))))
    {
        match listed? {
            Some(all) => made.extend(all.into_iter().filter(is_its_own).map(|meta| (resource.named(meta.key()), meta))),
            None => unseen.push(resource.qualified()),
        }
    }
    Ok((made, unseen))
}
