//! Flux gets a source's artifact, not the checkout. A file that is moved out of it is pruned.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};

use std::sync::Arc;

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use serde_json::Value;

use super::{RepoError, RepoResult, WorkTree, clean};

impl WorkTree {
    /// Fails if a file that `before` lacks would be left out by a source with this spec.
    pub fn check_shipped(&self, before: &Self, source: &Value) -> RepoResult<()> {
        let added = self.edits.keys().filter(|file| self.is_file(file) && !before.is_file(file));
        let mut left_out = added.filter_map(|file| Some((file, self.excluder(file, source)?)));
        left_out.next().map_or(Ok(()), |(file, by)| {
            Err(RepoError::Unsafe(format!("{by} would keep {} from Flux", file.display())))
        })
    }

    /// An artifact without files, to copy into.
    pub fn empty() -> Self {
        let (root, files, edits, assumed, account, builds) = Default::default();
        Self { root, files, edits, assumed, account, builds }
    }

    /// Only the files that a source with this spec puts into its artifact.
    pub fn shipped_by(&self, source: &Value) -> Self {
        if ["ignore", "include", "sparseCheckout"].iter().all(|field| source[field].is_null()) {
            return self.clone();
        }
        let shipped = self.files.iter().filter(|file| self.excluder(file, source).is_none());
        Self { files: Arc::new(shipped.cloned().collect()), ..self.clone() }
    }

    /// The same for two trees of one run exactly if they hold the same files.
    pub fn fingerprint(&self) -> u64 {
        BuildHasherDefault::<DefaultHasher>::default().hash_one((&self.root, &self.files, &self.edits))
    }

    pub fn copy_from(&mut self, other: &Self, from: &Path, to: &Path) -> RepoResult<()> {
        self.edits.insert(clean(to), Some(other.bytes(from)?));
        Ok(())
    }

    fn excluder(&self, file: &Path, source: &Value) -> Option<&'static str> {
        let listed = |field: &str| source[field].as_array().into_iter().flatten();
        let holds_it = |folder: &Value| folder.as_str().is_some_and(|it| file.starts_with(clean(it)));
        let is_covered = |it: &Value| holds_it(it.get("toPath").unwrap_or(&it["repository"]["name"]));
        match () {
            () if listed("sparseCheckout").next().is_some() && !listed("sparseCheckout").any(holds_it) => {
                Some("the source's sparseCheckout")
            }
            () if listed("include").any(is_covered) => Some("the source's include"),
            () => self.ignorer(file, source["ignore"].as_str().unwrap_or_default()),
        }
    }

    /// The last pattern that matches decides. The source's own come last, and a deeper file's after a higher one's.
    fn ignorer(&self, file: &Path, of_source: &str) -> Option<&'static str> {
        let of_folder = |folder: &Path| {
            let text = self.text(&folder.join(".sourceignore")).unwrap_or_default();
            (folder.to_owned(), text, ".sourceignore")
        };
        let own = (PathBuf::new(), of_source.to_owned(), "the source's ignore");
        let mut rules = std::iter::once(own).chain(file.ancestors().skip(1).map(of_folder));
        rules.find_map(|(folder, text, name)| {
            let inside = file.strip_prefix(folder).ok()?;
            let mut patterns = text.lines().rev().filter_map(pattern);
            let decisive = patterns.find(|it| !it.matched_path_or_any_parents(inside, false).is_none())?;
            Some((decisive.num_ignores() > 0).then_some(name))
        })?
    }
}

fn pattern(line: &str) -> Option<Gitignore> {
    GitignoreBuilder::new("").add_line(None, line).ok()?.build().ok()
}
