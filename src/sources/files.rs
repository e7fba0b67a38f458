//! The read-only source behind `--from`: dumps, manifests and folders of them.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use rayon::prelude::*;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

use super::input::{display_name, parse_yaml};
use super::{BadInput, Collection, Kind, Object, ObjectRef, Source, State, essence, group_of, read_text};
use crate::text::Str;

pub const NAME: &str = "files";

/// The JSON text of each object that the product has a kind for.
pub struct Files(HashMap<ObjectRef, Bytes>);

struct Found {
    object: std::sync::Arc<dyn Object>,
    json: Bytes,
}

impl Files {
    pub fn read(paths: &[PathBuf], kinds: &[&'static Kind]) -> Result<(Self, Source), BadInput> {
        let address = paths.iter().map(|path| display_name(path)).collect::<Vec<_>>().join(", ");
        let files = expand(paths)?;
        let contents: Vec<_> = files.par_iter().map(|(path, named)| read_file(path, *named, kinds)).collect();

        let mut texts: HashMap<ObjectRef, (Bytes, &Path)> = HashMap::new();
        let mut collections: HashMap<&Kind, Vec<_>> = HashMap::new();
        for ((path, _), found) in files.iter().zip(contents) {
            for Found { object, json } in found? {
                match texts.entry(object.reference()) {
                    Entry::Vacant(slot) => {
                        slot.insert((json, path));
                        collections.entry(object.kind()).or_default().push(Ok(object));
                    }
                    Entry::Occupied(first) if same_object(&first.get().0, &json) => {}
                    // Either choice could hide a finding.
                    Entry::Occupied(first) => {
                        let (object, other) = (first.key(), display_name(first.get().1));
                        let cause =
                            format!("{object} is also in {other}, and differs; give one cluster's objects at a time");
                        return Err(BadInput::new(display_name(path), cause));
                    }
                }
            }
        }

        let mut source = Source::new(NAME, &address);
        source.connection = State::Live;
        for kind in kinds {
            match collections.remove(kind) {
                Some(objects) => source.edit(kind).replace(Collection::from_iter(objects)),
                None => source.edit(kind).state = State::NotInstalled,
            }
        }
        Ok((Self(texts.into_iter().map(|(object, (json, _))| (object, json)).collect()), source))
    }

    pub fn whole(&self, object: &ObjectRef) -> Option<Value> {
        serde_json::from_slice(self.0.get(object)?).ok()
    }
}

fn same_object(one: &[u8], other: &[u8]) -> bool {
    let read = |json| serde_json::from_slice(json).ok().map(|whole: Value| (essence(&whole), whole["status"].clone()));
    read(one) == read(other)
}

/// Each file to read, and whether the user named it rather than its folder.
fn expand(paths: &[PathBuf]) -> Result<Vec<(PathBuf, bool)>, BadInput> {
    let mut files = Vec::new();
    for path in paths {
        if !path.is_dir() {
            files.push((path.clone(), true));
            continue;
        }
        let before = files.len();
        let mut walk = ignore::WalkBuilder::new(path);
        for entry in walk.standard_filters(false).hidden(true).follow_links(true).sort_by_file_name(Ord::cmp).build() {
            let entry = entry.map_err(|error| BadInput::new(path.display(), error))?;
            let extension = entry.path().extension().unwrap_or_default().to_ascii_lowercase();
            if entry.path().is_file() && ["yaml", "yml", "json"].iter().any(|known| extension == *known) {
                files.push((entry.into_path(), false));
            }
        }
        if files.len() == before {
            return Err(BadInput::new(path.display(), "holds no .yaml, .yml or .json file"));
        }
    }
    Ok(files)
}

/// Just enough of a document to tell a list from an object, and its kind.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope<'a> {
    api_version: Option<Str>,
    kind: Option<Str>,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
    #[serde(borrow)]
    metadata: Option<&'a RawValue>,
}

/// A YAML document as JSON text, so that both formats share one decoder.
struct AsJson(Bytes);

impl<'de> Deserialize<'de> for AsJson {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut json = Vec::new();
        serde_transcode::transcode(deserializer, &mut serde_json::Serializer::new(&mut json))
            .map_err(serde::de::Error::custom)?;
        Ok(Self(json.into()))
    }
}

fn read_file(path: &Path, named: bool, kinds: &[&'static Kind]) -> Result<Vec<Found>, BadInput> {
    let bad = |cause: String| BadInput::new(display_name(path), cause);
    let text = read_text(path)?;
    let looks_like_json = text.trim_start().strip_prefix('{').is_some_and(|rest| rest.trim_start().starts_with('"'));
    let streams = if looks_like_json {
        vec![Bytes::from(text)]
    } else {
        let documents: Vec<AsJson> = parse_yaml(&text).map_err(|error| bad(error.to_string()))?;
        documents.into_iter().map(|document| document.0).collect()
    };
    // An empty dump is what a failed `kubectl get > file` leaves; it must not read as all clear.
    if named && streams.is_empty() {
        return Err(bad("is empty".into()));
    }

    let mut found = Vec::new();
    let mut number = 0;
    for stream in &streams {
        if !looks_like_json && !stream.starts_with(b"{") {
            number += 1;
            if named {
                return Err(bad(format!("document {number} is not a Kubernetes object")));
            }
            continue;
        }
        let mut documents = serde_json::Deserializer::from_slice(stream).into_iter::<Envelope>();
        let mut start = 0;
        while let Some(envelope) = documents.next() {
            number += 1;
            let envelope = envelope.map_err(|error| bad(error.to_string()))?;
            let json = stream.slice(std::mem::replace(&mut start, documents.byte_offset())..documents.byte_offset());
            // Folders hold other YAML too, such as Helm values.
            if named || envelope.kind.is_some() || envelope.api_version.is_some() {
                found.extend(
                    unpack(&envelope, json, kinds).map_err(|cause| bad(format!("document {number}: {cause}")))?,
                );
            }
        }
    }
    Ok(found)
}

fn unpack(envelope: &Envelope, json: Bytes, kinds: &[&'static Kind]) -> Result<Vec<Found>, String> {
    let (Some(api_version), Some(kind)) = (&envelope.api_version, &envelope.kind) else {
        return Err("not a Kubernetes object: it needs apiVersion and kind".into());
    };
    if let Some(item_kind) = kind.strip_suffix("List").filter(|_| envelope.items.is_some()) {
        let metadata: Value = envelope.metadata.and_then(|it| serde_json::from_str(it.get()).ok()).unwrap_or_default();
        // What the other pages hold must not read as all clear.
        if metadata["continue"].as_str().is_some_and(|token| !token.is_empty()) {
            return Err("is one page of a longer list (metadata.continue is set); dump the whole list".into());
        }
        let items = envelope.items.iter().flatten().enumerate().collect::<Vec<_>>();
        let unpacked = items.into_par_iter().map(|(index, item)| {
            let unpack_item = || {
                let mut inner: Envelope = serde_json::from_str(item.get()).map_err(|_| "not a Kubernetes object")?;
                // The API's own lists, unlike kubectl's, name the kind once.
                if inner.kind.is_none() && !item_kind.is_empty() {
                    (inner.api_version, inner.kind) = (Some(api_version.clone()), Some(item_kind.into()));
                }
                unpack(&inner, json.slice_ref(item.get().as_bytes()), kinds)
            };
            unpack_item().map_err(|cause| format!("item {}: {cause}", index + 1))
        });
        return unpacked.collect::<Vec<_>>().into_iter().try_fold(Vec::new(), |mut all, found| {
            all.extend(found?);
            Ok(all)
        });
    }
    // Files hold some Secrets or none, so their absence would say nothing.
    // A dump seldom has all of an optional kind, so only those whose content is read are taken from it.
    let is_labelled = |label: &str| String::from_utf8_lossy(&json).contains(&format!("\"{label}\""));
    let Some(known) =
        kinds.iter().filter(|known| known.name == *kind && known.group == group_of(api_version)).rfind(|known| {
            known.optional.is_none() || (!known.only_metadata && known.only_labelled.is_some_and(is_labelled))
        })
    else {
        return Ok(Vec::new());
    };
    match known.decode(&json).map_err(|error| error.to_string())?.0 {
        Ok(object) if object.meta().name.is_empty() => Err(format!("{kind} has no metadata.name")),
        Ok(object) => Ok(vec![Found { object, json }]),
        Err(malformed) => Err(format!("{kind} {}: {}", malformed.key, malformed.cause)),
    }
}
