//! Keeping kustomize inside the checkout. Flux runs it without load restrictions, on a file system of its own; here
//! it runs on the user's, and a pull request may be anyone's.

use std::collections::HashSet;
use std::path::{Component, Path, PathBuf};

use serde_json::Value;

use super::{RepoError, RepoResult, WorkTree, in_file};
use crate::sources::parse_yaml;

/// The keys under which a kustomization or a builtin plugin names files. Go reads keys in any case.
const NAMING_FILES: [&str; 12] = [
    "resources",
    "bases",
    "components",
    "crds",
    "configurations",
    "patchesstrategicmerge",
    "path",
    "paths",
    "files",
    "envs",
    "env",
    "targetfilepath",
];
/// The keys under which a kustomization names or holds plugins' settings, which name files in turn.
const NAMING_PLUGINS: [&str; 3] = ["generators", "transformers", "validators"];
/// Under these keys, a `path` or an `env` is a field's or a label's name.
const NAMING_FIELDS: [&str; 8] =
    ["fields", "fieldspecs", "metadata", "labels", "annotations", "commonlabels", "commonannotations", "options"];

#[derive(Clone, Copy, PartialEq)]
pub enum RemoteBases {
    Fetch,
    Refuse,
}

pub(super) struct Confinement<'a> {
    tree: &'a WorkTree,
    remote_bases: RemoteBases,
    named: HashSet<PathBuf>,
}

impl<'a> Confinement<'a> {
    /// The paths that the kustomization names, itself or through those that it includes. Fails if one is outside.
    pub fn check(
        tree: &'a WorkTree,
        remote_bases: RemoteBases,
        folder: &Path,
        list: &Value,
    ) -> RepoResult<HashSet<PathBuf>> {
        let mut confinement = Self { tree, remote_bases, named: HashSet::new() };
        confinement.visit(folder, "", list).map(|()| confinement.named)
    }

    fn visit(&mut self, folder: &Path, key: &str, value: &Value) -> RepoResult<()> {
        match value {
            Value::Array(items) => items.iter().try_for_each(|item| self.visit(folder, key, item)),
            Value::Object(_) if NAMING_FIELDS.contains(&key) => Ok(()),
            Value::Object(fields) => fields.iter().try_for_each(|(key, it)| self.visit(folder, &folded(key), it)),
            Value::String(text) if NAMING_PLUGINS.contains(&key) => self.plugin(folder, text),
            // Such a patch may be written in place.
            Value::String(text) if ["patchesstrategicmerge", "paths"].contains(&key) && is_manifest(text) => Ok(()),
            Value::String(text) if key == "files" => {
                self.entry(folder, text.split_once('=').map_or(text, |it| it.1)).map(drop)
            }
            Value::String(text) if NAMING_FILES.contains(&key) => self.entry(folder, text).map(drop),
            _ => Ok(()),
        }
    }

    /// Gives where it is in the tree, unless it is remote.
    fn entry(&mut self, folder: &Path, entry: &str) -> RepoResult<Option<PathBuf>> {
        let place = folder.join("kustomization.yaml");
        let is_file = !entry.contains("://") && inside(&folder.join(entry)).is_some_and(|it| self.tree.is_file(&it));
        if !is_file && (entry.contains([':', '@', '?']) || entry.to_lowercase().starts_with("github.com")) {
            return match self.remote_bases {
                RemoteBases::Fetch => Ok(None),
                RemoteBases::Refuse => Err(in_file(&place, format!("{entry} is remote; --remote-bases fetches it"))),
            };
        }
        let path =
            inside(&folder.join(entry)).ok_or_else(|| in_file(&place, format!("{entry} is outside the checkout")))?;
        if self.named.insert(path.clone())
            && let Some(list) = self.tree.list_in(&path)
        {
            self.visit(&path, "", &self.tree.list(&list)?)?;
        }
        Ok(Some(path))
    }

    fn plugin(&mut self, folder: &Path, entry: &str) -> RepoResult<()> {
        let settings = match is_manifest(entry) {
            true => entry.to_owned(),
            false => match self.entry(folder, entry)? {
                Some(file) if self.tree.is_file(&file) => self.tree.text(&file)?,
                // What a kustomization makes of such settings is known only after it has run.
                _ => return Err(RepoError::Unsafe(format!("plugin settings {entry} must be a file of the checkout"))),
            },
        };
        let documents: Vec<Value> = parse_yaml(&settings).map_err(|cause| in_file(&folder.join(entry), cause))?;
        documents.iter().try_for_each(|document| self.visit(folder, "", document))
    }
}

/// Go also takes the long s and the Kelvin sign for `s` and `k`.
fn folded(key: &str) -> String {
    key.to_uppercase().to_lowercase()
}

fn is_manifest(text: &str) -> bool {
    let is_object = |it: &Value| it["kind"].is_string() && it["metadata"].is_object();
    !text.contains("../") && parse_yaml(text).is_ok_and(|all: Vec<Value>| all.first().is_some_and(is_object))
}

/// With `..` resolved. `None` if it is absolute or climbs out.
fn inside(path: &Path) -> Option<PathBuf> {
    path.components().try_fold(PathBuf::new(), |mut resolved, part| match part {
        Component::Normal(name) => Some(resolved.join(name)),
        Component::CurDir => Some(resolved),
        Component::ParentDir => resolved.pop().then_some(resolved),
        Component::RootDir | Component::Prefix(_) => None,
    })
}
