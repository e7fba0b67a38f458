//! Git checkouts as Flux reads them: what they declare, what they render, and edits that keep their layout.

mod artifact;
mod confine;
mod edit;
mod error;
mod file;
mod history;
mod layout;
mod others;
mod relocate;
mod render;
mod sharing;
mod variables;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use serde::de::IgnoredAny;
use serde_json::Value;

pub use confine::RemoteBases;
pub use edit::{FieldEdit, has_word, value_at};
pub use error::{RepoError, RepoResult};
pub use history::commit_of;
pub use layout::FileObject;
pub use others::OtherKustomization;
pub use render::{BuildFolder, Rendered, has_kustomize};
pub use variables::{Filled, Variables};

use crate::sources::{BadInput, BadYaml, Checkout, parse_yaml, read_typed};

use error::in_file;

/// A checkout's files, with edits laid over them that are not on disk.
#[derive(Clone)]
pub struct WorkTree {
    pub root: PathBuf,
    files: Arc<BTreeSet<PathBuf>>,
    pub edits: BTreeMap<PathBuf, Option<Vec<u8>>>,
    /// Those of the edits that earlier stages will have committed.
    assumed: Arc<BTreeMap<PathBuf, Option<Vec<u8>>>>,
    /// The edits as a reviewer should see them. A plain diff's context could show a secret.
    pub account: Vec<String>,
    /// What kustomize has made of this tree and of its clones.
    builds: render::Builds,
}

impl WorkTree {
    /// Leaves out what Git would not commit, and what source-controller leaves out of its artifact, such as links.
    pub fn read(root: &Path) -> Result<Self, BadInput> {
        let checkout = Checkout { root: root.into() };
        let in_git: Option<HashSet<PathBuf>> = match root.join(".git").exists() {
            true => Some(checkout.tracked()?.into_iter().chain(checkout.untracked()?).collect()),
            false => None,
        };
        let is_in_git = |file: &&Path| in_git.as_ref().is_none_or(|all| file.ancestors().any(|it| all.contains(it)));
        let mut walk = ignore::WalkBuilder::new(root);
        walk.standard_filters(false)
            .add_custom_ignore_filename(".sourceignore")
            .filter_entry(|entry| entry.file_name() != ".git");
        let mut files = BTreeSet::new();
        for entry in walk.build() {
            let entry = entry.map_err(|error| BadInput::new(root.display(), error))?;
            let file =
                entry.path().strip_prefix(root).ok().filter(|_| entry.file_type().is_some_and(|it| it.is_file()));
            files.extend(file.filter(is_in_git).map(Path::to_owned));
        }
        let (edits, assumed, account, builds) = Default::default();
        Ok(Self { root: root.into(), files: files.into(), edits, assumed, account, builds })
    }

    /// The tree as it will be once these files are committed.
    pub fn assuming(mut self, files: impl IntoIterator<Item = (PathBuf, Option<Vec<u8>>)>) -> Self {
        self.edits.extend(files);
        Self { assumed: self.edits.clone().into(), ..self }
    }

    /// The edits that are left to commit.
    pub fn pending(&self) -> impl Iterator<Item = (&PathBuf, &Option<Vec<u8>>)> {
        let is_as_it_was = |path: &PathBuf, content: &Option<Vec<u8>>| match self.assumed.get(path) {
            Some(assumed) => assumed == content,
            None => self.files.contains(path).then(|| std::fs::read(self.root.join(path)).ok()).flatten() == *content,
        };
        self.edits.iter().filter(move |(path, content)| !is_as_it_was(path, content))
    }

    /// The file at a path, or all the files below it.
    pub fn under(&self, path: &Path) -> BTreeSet<PathBuf> {
        let on_disk = self.files.range(path.to_owned()..).take_while(|file| file.starts_with(path));
        on_disk
            .chain(self.edits.keys().filter(|file| file.starts_with(path)))
            .filter(|file| self.is_file(file))
            .cloned()
            .collect()
    }

    pub fn is_file(&self, path: &Path) -> bool {
        self.edits.get(path).map_or(self.files.contains(path), Option::is_some)
    }

    pub fn exists(&self, path: &Path) -> bool {
        !self.under(path).is_empty()
    }

    fn bytes(&self, path: &Path) -> RepoResult<Vec<u8>> {
        let on_disk = || std::fs::read(self.root.join(path)).map_err(|error| in_file(path, error));
        self.edits.get(path).cloned().flatten().map_or_else(on_disk, Ok)
    }

    /// A YAML file's text, if it is within the limits.
    fn text(&self, path: &Path) -> RepoResult<String> {
        let text = match self.edits.get(path) {
            Some(Some(edited)) => String::from_utf8(edited.clone()).map_err(|_| in_file(path, NOT_UTF_8))?,
            _ => read_typed(&self.root.join(path))?,
        };
        within_alias_limit(path, &text).map(|()| text)
    }

    fn put(&mut self, path: &Path, content: Option<Vec<u8>>) -> RepoResult<()> {
        // Committing a path through a link would replace the link with a copy.
        if let Some(link) =
            path.ancestors().find(|part| !part.as_os_str().is_empty() && self.root.join(part).is_symlink())
        {
            return Err(RepoError::Unsafe(format!("{} is a symbolic link", link.display())));
        }
        self.edits.insert(path.into(), content);
        Ok(())
    }
}

const NOT_UTF_8: &str = "only UTF-8 can be edited; save the file as UTF-8";

fn is_yaml(path: &Path) -> bool {
    path.extension().is_some_and(|it| it == "yaml" || it == "yml")
}

/// The limit is the whole file's, though its documents are parsed one by one. A file without `&` has no aliases.
fn within_alias_limit(path: &Path, text: &str) -> RepoResult<()> {
    match text.contains('&').then(|| parse_yaml::<IgnoredAny>(text)) {
        Some(Err(cause @ BadYaml::TooManyAliases(_))) => Err(in_file(path, cause)),
        _ => Ok(()),
    }
}

/// A path within a checkout, with `.` and `..` resolved. Like Flux, it cannot climb out.
pub fn clean(path: impl AsRef<Path>) -> PathBuf {
    let mut cleaned = PathBuf::new();
    for component in path.as_ref().components() {
        match component {
            Component::Normal(part) => cleaned.push(part),
            Component::ParentDir => _ = cleaned.pop(),
            _ => {}
        }
    }
    cleaned
}

/// One spelling for the many URLs of a repository: host and path.
pub fn repository_id(url: &str) -> String {
    let rest = url.split_once("://").map_or(url.replacen(':', "/", 1), |(_, rest)| rest.into());
    let (authority, path) = rest.split_once('/').unwrap_or((&rest, ""));
    let host = authority.rsplit('@').next().and_then(|host| host.split(':').next()).unwrap_or_default();
    format!("{host}/{}", path.trim_matches('/').trim_end_matches(".git")).to_lowercase()
}

/// One spelling for a source's repository and the ref that it follows.
pub fn line_of(spec: &Value) -> (String, String) {
    let field = |name: &str| spec["ref"][name].as_str().filter(|it| !it.is_empty());
    // In source-controller's order of precedence.
    let pinned = ["commit", "digest", "name", "semver"].into_iter().find_map(field).map(String::from);
    let named = || match field("tag") {
        Some(tag) => format!("refs/tags/{tag}"),
        None => format!("refs/heads/{}", field("branch").unwrap_or("master")),
    };
    (repository_id(spec["url"].as_str().unwrap_or_default()), pinned.unwrap_or_else(named))
}
