//! `kustomization preview`: what Flux would do if this checkout were merged, under every order of its runs.

mod appliers;
mod artifacts;
mod at_rest;
mod builder;
mod encrypted;
mod fates;
mod findings;
mod intended;
mod merge;
mod recreation;
mod resource_sets;
mod sources;
mod template;

use std::path::PathBuf;

use itertools::Itertools;

use super::repo::{RemoteBases, has_kustomize};
use super::{FluxSettings, KUSTOMIZE, Kustomization};
use crate::cells;
use crate::engine::{Answer, Cell, Error, Gap, LiveReader, ReadCommand, Result, Row, StoreView, Tone};
use crate::sources::{Projection, Scope, Source};
use crate::text::{count, truncated_list};
use builder::Builder;
use fates::{Fate, Prediction};
use intended::IntendedDeletions;
use merge::Merge;

/// Say what merging a checkout would create, keep, adopt and delete
#[derive(clap::Args)]
pub struct Preview {
    /// A checkout, with the change in it; repeatable
    #[arg(long, value_name = "DIR", required = true)]
    repo: Vec<PathBuf>,
    /// The source that the first checkout, or else DIR, stands for; repeatable
    #[arg(long, value_name = "[KIND/]NAMESPACE/NAME[=DIR]")]
    source: Vec<String>,
    /// This deletion is intended: list it, and do not fail; repeatable
    #[arg(long, value_name = "KIND/[NAMESPACE/]NAME")]
    allow_delete: Vec<String>,
    /// Fetch remote bases. Only for a change that you trust
    #[arg(long)]
    remote_bases: bool,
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
        let live = LiveReader::new(&store.engine, &source.name)?;
        let all = live.list_raw(KUSTOMIZE, "Kustomization", &Scope::default())?;
        let remote_bases = if self.remote_bases { RemoteBases::Fetch } else { RemoteBases::Refuse };
        let mut builder = Builder::new(self.given(&live, &all)?, remote_bases);
        if !has_kustomize() {
            return Err(Error::Incomplete("the checkout cannot be rendered: install kustomize or kubectl".into()));
        }
        let mut merge = Merge::of(&live, &mut builder, all)?;
        merge.note_other_appliers()?;
        let predictions = merge.predictions()?;
        let deleted = predictions.iter().filter(|it| it.fate == Fate::Deleted).collect_vec();
        let errors = merge.new_errors(&deleted.iter().map(|it| it.object.clone()).collect_vec())?;
        let checkouts: Vec<_> =
            builder.given.iter().map(|(name, tree)| live.find(name).map(|it| (tree, it))).try_collect()?;
        let intended = IntendedDeletions::of(&self.allow_delete, checkouts);

        let mut answer = Answer {
            columns: &["FATE", "KIND", "NAMESPACE", "NAME", "KUSTOMIZATION", "WHY"],
            gaps: merge.unknown.iter().unique().map(|why| Gap::new(source, Kustomization::KIND, why)).collect(),
            failed: !errors.is_empty() || !deleted.iter().all(|it| intended.covers(it)),
            ..Answer::default()
        };
        for prediction @ Prediction { fate, by, object, why, .. } in &predictions {
            let is_intended = *fate == Fate::Deleted && intended.covers(prediction);
            let why = if is_intended { format!("intended: {why}") } else { why.clone() };
            let cells = cells![fate.cell(), &object.kind, &object.key.namespace, &object.key.name, by.to_string(), why];
            let row = Row { source: source.name.clone(), object: object.clone(), ..Row::default() }.cells(cells);
            if *fate == Fate::Kept { answer.unchanged.push(row) } else { answer.rows.push(row) }
        }
        for error in &errors {
            let (object, why) = (&error.object, format!("{}: {}", error.rule, error.message));
            let cells = cells![
                Cell::status(Tone::Bad, "error"),
                &object.kind,
                &object.key.namespace,
                &object.key.name,
                "",
                why
            ];
            answer
                .rows
                .push(Row { source: source.name.clone(), object: object.clone(), ..Row::default() }.cells(cells));
        }
        add_remarks(&mut answer, &merge, &builder, &predictions);
        Ok(answer)
    }
}

fn add_remarks(answer: &mut Answer, merge: &Merge, builder: &Builder, predictions: &[Prediction]) {
    let rendered = merge
        .runs
        .iter()
        .map(|run| run.kustomization.metadata.key())
        .unique()
        .filter(|it| merge.now.contains_key(it))
        .count();
    let untouched = merge
        .untouched
        .iter()
        .filter(|key| merge.runs.iter().all(|run| run.kustomization.metadata.key() != **key))
        .count()
        + merge.resting.len();
    let (all, others) = (count(merge.now.len(), "Kustomization"), merge.now.len() - rendered - untouched);
    let tone = if answer.failed { Tone::Bad } else { Tone::Plain };
    answer.remarks.line(tone, format!("{all}: {rendered} rendered, {untouched} untouched, {others} not rendered"));
    let tally = predictions.iter().map(|it| it.fate).dedup_with_count().map(|(n, fate)| format!("{n} {}", fate.word()));
    answer.remarks.line(tone, format!("{}: {}", count(predictions.len(), "object"), tally.format(", ")));

    let suspended =
        merge.runs.iter().filter(|run| run.kustomization.spec.suspend).map(|run| run.kustomization.metadata.key());
    let checkouts = builder.given.values().unique_by(|tree| &tree.root);
    let untracked = checkouts.flat_map(|tree| tree.checkout().untracked().unwrap_or_default());
    for (caveat, names) in [
        ("Left out while suspended", truncated_list(suspended.unique())),
        (
            "Counted as committed, though not yet added to Git",
            truncated_list(untracked.map(|it| it.display().to_string())),
        ),
    ] {
        if !names.is_empty() {
            answer.remarks.line(Tone::Warn, format!("{caveat}: {names}"));
        }
    }
}
