//! The objects in one file: YAML or JSON, alone, in a stream or in lists.

use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use itertools::Itertools;
use rayon::prelude::*;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::sources::input::display_name;
use crate::sources::{BadInput, Kind, Object, group_of, likely_plurals, read_text};
use crate::text::{Str, is_typo_of};

const MAX_NESTED_LISTS: usize = 10;

pub struct FileEntry {
    pub object: Arc<dyn Object>,
    pub json: Bytes,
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

/// An object of a kind that nothing reads is `None`.
pub fn read_file(path: &Path, named: bool, kinds: &[&'static Kind]) -> Result<Vec<Option<FileEntry>>, BadInput> {
    let bad = |cause: String| BadInput::new(display_name(path), cause);
    let text = read_text(path)?;
    // That is what a failed `kubectl get > file` can leave; it must not read as all clear.
    if text.is_empty() {
        return Err(
            bad("is empty, as a failed dump is; in a folder, a file with only a comment is passed over".into()),
        );
    }
    // JSON is YAML too, but its own parser is ten times as fast. That one does not know the `---` between documents.
    let opening = text.trim_start().strip_prefix('{').map(str::trim_start);
    let looks_like_json = opening.is_some_and(|rest| rest.starts_with('"')) && !text.contains("\n---");
    let streams = if looks_like_json {
        vec![Bytes::from(text)]
    } else {
        super::yaml::documents(&text).map_err(|error| bad(error.to_string()))?
    };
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
                    unpack(&envelope, json, kinds, 0).map_err(|cause| bad(format!("document {number}: {cause}")))?,
                );
            }
        }
    }
    Ok(found)
}

fn unpack(
    envelope: &Envelope,
    json: Bytes,
    kinds: &[&'static Kind],
    depth: usize,
) -> Result<Vec<Option<FileEntry>>, String> {
    let (Some(api_version), Some(kind)) = (&envelope.api_version, &envelope.kind) else {
        return Err("not a Kubernetes object: it needs apiVersion and kind".into());
    };
    // As for kubectl, whatever has items is a list.
    let Some(items) = &envelope.items else {
        if kind == "List" {
            return Err("the List has no items".into());
        }
        if kind == "Status" && api_version == "v1" {
            return Err("is the API server's answer to a request that failed".into());
        }
        let whole = decode_whole(api_version, kind, &json, kinds)?;
        return Ok(vec![decode(group_of(api_version), kind, json, kinds)?, whole]);
    };
    let metadata: Value = envelope.metadata.and_then(|it| serde_json::from_str(it.get()).ok()).unwrap_or_default();
    // What the other pages hold must not read as all clear.
    if metadata["continue"].as_str().is_some_and(|token| !token.is_empty()) {
        return Err("is one page of a longer list (metadata.continue is set); dump the whole list".into());
    }
    if depth == MAX_NESTED_LISTS {
        return Err(format!("lists are nested deeper than the limit of {MAX_NESTED_LISTS}"));
    }
    let unpack_item = |item: &RawValue| {
        let mut inner: Envelope = serde_json::from_str(item.get()).map_err(|_| "not a Kubernetes object")?;
        // The API's own lists, unlike kubectl's, name the kind once.
        if let Some(item_kind) = kind.strip_suffix("List").filter(|it| !it.is_empty() && inner.kind.is_none()) {
            (inner.api_version, inner.kind) = (Some(api_version.clone()), Some(item_kind.into()));
        }
        unpack(&inner, json.slice_ref(item.get().as_bytes()), kinds, depth + 1)
    };
    let unpacked: Vec<_> = items.par_iter().map(|item| unpack_item(item)).collect();
    let numbered = unpacked.into_iter().zip(1..).map(|(found, n)| found.map_err(|cause| format!("item {n}: {cause}")));
    numbered.flatten_ok().collect()
}

/// `None` for an object that no rule or view reads.
fn decode(group: &str, kind: &str, json: Bytes, kinds: &[&'static Kind]) -> Result<Option<FileEntry>, String> {
    let mut named = kinds.iter().filter(|known| known.name == kind && known.group == group).peekable();
    if named.peek().is_none() {
        return match kinds.iter().find(|known| misspells(known, group, kind)) {
            Some(meant) => {
                Err(format!("{} is unknown; is {} meant?", spelled(group, kind), spelled(meant.group, meant.name)))
            }
            None if !(group.is_ascii() && kind.is_ascii()) => Err(format!("{} is not ASCII", spelled(group, kind))),
            None => Ok(None),
        };
    }
    // Files seldom hold all of an optional kind, such as Secrets, so only those whose content is read are taken.
    let is_labelled = |label: &str| String::from_utf8_lossy(&json).contains(&format!("\"{label}\""));
    let is_read = |known: &Kind| !known.only_metadata && known.only_labelled.is_some_and(is_labelled);
    let Some(known) = named.rfind(|known| known.optional.is_none() || is_read(known)) else { return Ok(None) };
    entry(known, json)
}

/// The object with all its fields, if a pattern asks for its kind.
fn decode_whole(api_version: &str, kind: &str, json: &Bytes, kinds: &[&Kind]) -> Result<Option<FileEntry>, String> {
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let patterns = kinds.iter().flat_map(|known| known.patterns).filter(|it| it.covers_group(group)).collect_vec();
    // A kustomization.yaml is for kustomize, and never reaches a server.
    if patterns.is_empty() || group == "kustomize.config.k8s.io" {
        return Ok(None);
    }
    let plurals = likely_plurals(kind);
    let plural = plurals.iter().find(|plural| patterns.iter().any(|it| it.name == **plural)).unwrap_or(&plurals[0]);
    match patterns.iter().any(|pattern| pattern.matches(group, kind, plural)) {
        true => entry(Kind::whole(group, version, kind, plural, true), json.clone()),
        false => Ok(None),
    }
}

fn entry(known: &'static Kind, json: Bytes) -> Result<Option<FileEntry>, String> {
    let kind = known.name;
    match known.decode(&json).map_err(|error| error.to_string())?.0 {
        Ok(object) if object.meta().name.is_empty() => Err(format!("{kind} has no metadata.name")),
        Ok(object) => Ok(Some(FileEntry { object, json })),
        Err(malformed) => Err(format!("{kind} {}: {}", malformed.key, malformed.cause)),
    }
}

/// Whether it is a known kind's plural, or a keystroke from it. Passed over, it would read as all clear.
fn misspells(known: &Kind, group: &str, kind: &str) -> bool {
    match group == known.group {
        true => is_typo_of(kind, known.name) || kind.eq_ignore_ascii_case(known.plural),
        false => kind == known.name && is_typo_of(group, known.group),
    }
}

fn spelled(group: &str, kind: &str) -> String {
    format!("kind {kind:?} of {}", if group.is_empty() { "the core group" } else { group })
}
