//! An ArtifactGenerator often only copies some folders of one repository. Its artifact is then edited in that checkout.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde_json::{Value, json};

use crate::areas::flux::repo::clean;
use crate::areas::flux::{GENERATORS, Kustomization};
use crate::engine::{LiveReader, Result};
use crate::sources::{Scope, from_value};

/// The Kustomization's manifest as if it read the repository itself. Any other comes back as it is.
pub fn manifest_in_repository(live: &LiveReader, manifest: &Value) -> Result<Value> {
    let mut manifest = manifest.clone();
    if let Some(spec) = origin(live, &from_value(&manifest)?)? {
        json_patch::merge(&mut manifest["spec"], &spec);
    }
    Ok(manifest)
}

pub fn in_repository(live: &LiveReader, kustomization: &Kustomization) -> Result<Kustomization> {
    let mut kustomization = kustomization.clone();
    if let Some(spec) = origin(live, &kustomization)? {
        (kustomization.spec.path, kustomization.spec.source_ref) =
            (from_value(&spec["path"])?, from_value(&spec["sourceRef"])?);
    }
    Ok(kustomization)
}

pub fn is_generated(kustomization: &Kustomization) -> bool {
    kustomization.source().kind == "ExternalArtifact"
}

/// Its `path` and `sourceRef` in the repository, if the copies keep the folders as they are to each other.
fn origin(live: &LiveReader, kustomization: &Kustomization) -> Result<Option<Value>> {
    if !is_generated(kustomization) {
        return Ok(None);
    }
    let artifact = kustomization.source().key;
    let generators = live.list_raw(GENERATORS, "ArtifactGenerator", &Scope::within(&artifact.namespace))?;
    Ok(generators.iter().find_map(|generator| {
        let spec = &generator.json["spec"];
        let recipe = spec["artifacts"].as_array()?.iter().find(|it| it["name"] == *artifact.name)?;
        let (alias, from, to) = recipe["copy"].as_array()?.iter().map(shift).all_equal_value().ok()??;
        let source = spec["sources"].as_array()?.iter().find(|it| it["alias"] == alias)?;
        let namespace = source["namespace"].as_str().unwrap_or(&artifact.namespace);
        Some(json!({
            "path": from.join(clean(&*kustomization.spec.path).strip_prefix(to).ok()?),
            "sourceRef": {"kind": source["kind"], "name": source["name"], "namespace": namespace},
        }))
    }))
}

/// For a plain copy of a folder: its source's alias, and its two ends without the folders that they end in alike.
fn shift(copy: &Value) -> Option<(&str, PathBuf, PathBuf)> {
    let (alias, from) = copy["from"].as_str()?.strip_prefix('@')?.strip_suffix("**")?.split_once('/')?;
    let (mut from, mut to) = (clean(from), clean(Path::new(copy["to"].as_str()?.strip_prefix("@artifact")?)));
    while from.file_name().is_some() && from.file_name() == to.file_name() {
        _ = (from.pop(), to.pop());
    }
    let is_plain = copy["exclude"].is_null() && copy["strategy"].as_str().is_none_or(|it| it == "Overwrite");
    is_plain.then_some((alias, from, to))
}
