//! `kustomization preview`: what Flux would do if this checkout were merged, under every order of its runs.

mod fates;
mod merge;
mod recreation;
mod sources;
mod variables;

use std::path::PathBuf;

use itertools::Itertools;

use super::repo::WorkTree;
use super::{KUSTOMIZE, Kustomization};
use crate::areas::flux::FluxSettings;
use crate::engine::{Answer, Gap, LiveReader, ReadCommand, Result, Row, StoreView, Tone};
use crate::sources::{Checkout, Projection, Scope, Source};
use crate::text::{count, truncated_list};
use crate::{cells, misuse};
use fates::Fate;
use merge::Merge;

/// Say what merging a checkout would create, keep, adopt and delete
#[derive(clap::Args)]
pub struct Preview {
    /// The checkout, with the change in it
    #[arg(long, value_name = "DIR")]
    repo: PathBuf,
    /// The GitRepository that it stands for, if its remotes do not tell
    #[arg(long, value_name = "NAMESPACE/NAME")]
    source: Vec<String>,
}

impl ReadCommand for Preview {
    const NAME: &'static str = "kustomization preview";
    const EXAMPLE: &'static str = "tenure kustomization preview --repo .";
    const TABLES: &'static [&'static str] = &["kustomizations"];

    fn suggest(field: &str, _: &crate::engine::Form, store: &StoreView, _: &Source) -> Vec<String> {
        store
            .settings()
            .section::<FluxSettings>()
            .checkouts
            .iter()
            .filter(|_| field == "repo")
            .map(|path| path.display().to_string())
            .collect()
    }

    fn answer(self, store: &StoreView, source: &Source) -> Result<Answer> {
        if !self.repo.is_dir() {
            misuse!("--repo {}: no such folder", self.repo.display());
        }
        let live = LiveReader::new(&store.engine, &source.name)?;
        let tree = WorkTree::read(&Checkout::open(&self.repo).map_or(self.repo.clone(), |checkout| checkout.root))?;
        let all = live.list_raw(KUSTOMIZE, "Kustomization", &Scope::default())?;
        let mut merge = Merge::of(&live, &tree, self.sources(&live, &tree, &all)?, all)?;
        let verdicts = merge.verdicts()?;

        let mut answer =
            Answer { columns: &["FATE", "KIND", "NAMESPACE", "NAME", "KUSTOMIZATION", "WHY"], ..Answer::default() };
        answer.gaps.extend(
            merge.unevaluated.iter().unique().map(|unevaluated| Gap::new(source, Kustomization::KIND, unevaluated)),
        );
        let tally = verdicts
            .iter()
            .map(|(fate, ..)| *fate)
            .dedup_with_count()
            .map(|(n, fate)| format!("{n} {}", fate.cell().to_json().as_str().unwrap_or_default()));
        answer.failed = verdicts.iter().any(|(fate, ..)| *fate == Fate::Deleted);
        answer.remarks.line(
            if answer.failed { Tone::Bad } else { Tone::Plain },
            format!("{}: {}", count(merge.now.len(), "Kustomization"), tally.format(", ")),
        );
        let suspended = merge.runs.iter().filter(|run| run.kustomization.spec.suspend);
        let untracked = Checkout { root: tree.root.clone() }.untracked().unwrap_or_default();
        for (caveat, names) in [
            (
                "Left out while suspended",
                truncated_list(suspended.map(|run| run.kustomization.metadata.key()).unique()),
            ),
            (
                "Counted as committed, though not yet added to Git",
                truncated_list(untracked.iter().map(|it| it.display())),
            ),
        ] {
            if !names.is_empty() {
                answer.remarks.line(Tone::Warn, format!("{caveat}: {names}"));
            }
        }
        for (fate, by, object, why) in verdicts {
            let cells = cells![fate.cell(), &object.kind, &object.key.namespace, &object.key.name, by.to_string(), why];
            answer.rows.push(Row { source: source.name.clone(), object, ..Row::default() }.cells(cells));
        }
        Ok(answer)
    }
}
