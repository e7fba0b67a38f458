//! Deletions that the change's author means, named on the command line or in a commit's trailer.

use std::collections::BTreeSet;

use super::fates::Prediction;
use crate::areas::flux::repo::{WorkTree, commit_of};
use crate::areas::flux::{ALLOW_DELETE, trailer_value};
use crate::sources::RawObject;

pub struct IntendedDeletions(BTreeSet<String>);

impl IntendedDeletions {
    /// Only commits that the source has yet to fetch count, so that an old trailer allows nothing.
    pub fn of<'a>(named: &[String], checkouts: impl IntoIterator<Item = (&'a WorkTree, Option<RawObject>)>) -> Self {
        let mut all: BTreeSet<_> = named.iter().map(|it| it.to_lowercase()).collect();
        for (tree, source) in checkouts {
            let fetched = source.as_ref().and_then(|it| commit_of(it.json["status"]["artifact"]["revision"].as_str()?));
            let format = format!("--format=%(trailers:key={ALLOW_DELETE},valueonly)");
            let log = |commits: &str| tree.checkout().git(&["log", &format, commits]).ok();
            let trailers = fetched.and_then(|commit| log(&format!("{commit}..HEAD"))).or_else(|| log("-1"));
            all.extend(trailers.iter().flat_map(|text| text.split_whitespace()).map(str::to_lowercase));
        }
        Self(all)
    }

    /// Naming an object covers all that goes with it.
    pub fn covers(&self, deletion: &Prediction) -> bool {
        [&deletion.object, &deletion.root].iter().any(|it| self.0.contains(&trailer_value(it).to_lowercase()))
    }
}
