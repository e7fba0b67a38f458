//! Flux gets a source's artifact, not the checkout. A file that is moved out of it is pruned.

use std::path::{Path, PathBuf};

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
