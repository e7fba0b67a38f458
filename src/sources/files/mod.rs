//! The read-only source behind `--from`: dumps, manifests and folders of them.

mod documents;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use rayon::prelude::*;
use serde_json::Value;

use super::input::display_name;
use super::{BadInput, Collection, Kind, ObjectRef, Source, State, essence};
use documents::{Found, read_file};

pub const NAME: &str = "files";

/// The JSON text of each object that the product has a kind for.
pub struct Files(HashMap<ObjectRef, Bytes>);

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
