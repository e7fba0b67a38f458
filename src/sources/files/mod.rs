//! The read-only source behind `--from`: dumps, manifests and folders of them.

mod documents;
mod yaml;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use rayon::prelude::*;
use serde_json::Value;

use super::input::display_name;
use super::{BadInput, Collection, Kind, ObjectRef, Source, State, without_volatile_fields};
use documents::{FileEntry, read_file};

pub const NAME: &str = "files";

/// The objects that the product has a kind for, in the order of their keys, each with its JSON text.
pub struct Files(Vec<(&'static Kind, Vec<FileEntry>)>);

impl Files {
    pub fn read(paths: &[PathBuf], kinds: &[&'static Kind]) -> Result<(Self, Source), BadInput> {
        let files = files_in(paths)?;
        let contents: Vec<_> = files.par_iter().map(|(path, named)| read_file(path, *named, kinds)).collect();
        let address = paths.iter().map(|path| display_name(path)).join(", ");
        if contents.iter().all(|found| found.as_ref().is_ok_and(Vec::is_empty)) {
            return Err(BadInput::new(address, "holds no object, which is also what kubectl prints when it fails"));
        }
        let mut by_kind: HashMap<&Kind, Vec<(FileEntry, &Path)>> = HashMap::new();
        for ((path, _), found) in files.iter().zip(contents) {
            found?.into_iter().flatten().for_each(|it| by_kind.entry(it.object.kind()).or_default().push((it, path)));
        }
        let kinds = kinds.iter().chain(by_kind.keys()).copied().unique().collect_vec();
        let by_kind = kinds.iter().map(|kind| (*kind, by_kind.remove(kind).unwrap_or_default())).collect_vec();
        let collected: Vec<_> = by_kind.into_par_iter().map(|(kind, found)| (kind, collect(found))).collect();

        let mut source = Source::new(NAME, &address);
        source.connection = State::Live;
        let mut texts = Vec::new();
        for (kind, collected) in collected {
            let (found, collection) = collected?;
            source.edit(kind).replace(collection);
            texts.push((kind, found));
        }
        Ok((Self(texts), source))
    }

    pub fn raw_object(&self, object: &ObjectRef) -> Option<Value> {
        self.0.iter().filter(|(kind, _)| kind.describes(object)).find_map(|(_, found)| {
            let at = found.binary_search_by_key(&object.key, |it| it.object.meta().key()).ok()?;
            serde_json::from_slice(&found[at].json).ok()
        })
    }
}

/// One kind's objects, each once.
fn collect(mut found: Vec<(FileEntry, &Path)>) -> Result<(Vec<FileEntry>, Collection), BadInput> {
    let key = |(it, _): &(FileEntry, &Path)| it.object.meta().key();
    found.sort_by_cached_key(key);
    let mut twins = found.iter().tuple_windows().filter(|(one, other)| key(one) == key(other));
    // Either choice could hide a finding.
    if let Some(((first, place), (_, path))) = twins.find(|((one, _), (other, _))| !same_object(&one.json, &other.json))
    {
        let (object, place) = (first.object.reference(), display_name(place));
        let cause = format!("{object} is also in {place}, and differs; give one cluster's objects at a time");
        return Err(BadInput::new(display_name(path), cause));
    }
    found.dedup_by_key(|it| key(it));
    let mut collection: Collection = found.iter().map(|(it, _)| Ok(it.object.clone())).collect();
    if found.is_empty() {
        collection.state = State::NotInstalled;
    }
    Ok((found.into_iter().map(|(it, _)| it).collect(), collection))
}

fn same_object(one: &[u8], other: &[u8]) -> bool {
    let read = |json| {
        serde_json::from_slice(json)
            .ok()
            .map(|raw_object: Value| (without_volatile_fields(&raw_object), raw_object["status"].clone()))
    };
    read(one) == read(other)
}

/// Each file to read, and whether the user named it rather than its folder.
pub fn files_in(paths: &[PathBuf]) -> Result<Vec<(PathBuf, bool)>, BadInput> {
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
