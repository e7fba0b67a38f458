//! From a stage's amendments to its plan: live writes, commits or instructions, and the wait for Git.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use itertools::Itertools;
use serde_json::{Value, json};

use super::amendment::Amendment;
use super::files::Checkouts;
use crate::areas::flux::Kustomization;
use crate::engine::{Live, Plan, Result, Tone};
use crate::refuse;
use crate::sources::{Action, Key, ObjectRef, Whole, Write};
use crate::text::some_of;

/// Long enough for a Flux that already has the commit. A person who must still push resumes later.
pub const PATIENCE: Duration = Duration::from_secs(10);

/// The writes that would make the amendments in the cluster, one per object.
pub fn writes(live: &Live, amendments: &[&Amendment]) -> Result<Vec<Write>> {
    let mut patches: BTreeMap<ObjectRef, (Whole, Value, Value)> = BTreeMap::new();
    let mut writes = Vec::new();
    for amendment in amendments {
        match (amendment, live.find(&amendment.object())?) {
            (Amendment::Change { object, edit, .. }, Some(found)) => {
                let (_, edited, patch) =
                    patches.entry(object.clone()).or_insert_with(|| (found.clone(), found.json, json!({})));
                if !edit.holds_in(edited) {
                    let part = edit.merge_patch(edited);
                    json_patch::merge(edited, &part);
                    combine(patch, part);
                }
            }
            (Amendment::Presence { manifest, present: true, .. }, None) => {
                writes.push(live.creation(manifest.clone())?)
            }
            (Amendment::Presence { present: false, .. }, Some(found)) if !found.meta.is_terminating() => {
                writes.push(Write::new(found, Action::Delete))
            }
            _ => {}
        }
    }
    let patches = patches
        .into_values()
        .filter(|(.., patch)| *patch != json!({}))
        .map(|(object, _, patch)| Write::patch(object, patch));
    Ok(patches.chain(writes).collect())
}

/// Joins merge patches. Merging one into the other would lose the nulls that remove fields.
fn combine(patch: &mut Value, part: Value) {
    match part {
        Value::Object(fields) if patch.is_object() => {
            fields.into_iter().for_each(|(name, part)| combine(&mut patch[name], part))
        }
        part => *patch = part,
    }
}

pub struct Stage<'a> {
    live: &'a Live,
    pub plan: Plan,
    pub checkouts: Checkouts,
    instructions: Vec<String>,
    awaited: Vec<Amendment>,
    is_undo: bool,
}

impl<'a> Stage<'a> {
    pub fn new(live: &'a Live, repos: &[PathBuf], is_undo: bool) -> Result<Self> {
        Ok(Self {
            live,
            plan: Plan::default(),
            checkouts: Checkouts::open(repos)?,
            instructions: Vec::new(),
            awaited: Vec::new(),
            is_undo,
        })
    }

    pub fn amend(&mut self, amendments: &[Amendment]) -> Result<()> {
        let (before, mut in_cluster, mut in_git) = (self.checkouts.clone(), Vec::new(), Vec::new());
        let mut declarers = Vec::new();
        for amendment in amendments {
            let Some(declarer) = amendment.declarer(self.live)? else {
                in_cluster.push(amendment);
                continue;
            };
            declarers.push(declarer.meta.key());
            // The checkout is edited even if the cluster already agrees: it may hold a commit that was never pushed.
            let edited = self.checkouts.amend(self.live, &declarer, amendment);
            if !amendment.is_shown(self.live, true)? {
                if let Err(why) = edited {
                    self.instruct(&declarer, &why, amendment.describe(self.live.registry()))?;
                }
                in_git.push(amendment);
            }
        }
        // Each edit was held to its own declarer's rendering, so a lone one needs no second look.
        let lone = Vec::from_iter(declarers.into_iter().all_equal_value().ok());
        self.spare_bystanders(&before, &lone, amendments)?;
        writes(self.live, &in_cluster)?.into_iter().for_each(|write| self.plan.write(write));
        self.plan.foreseen.extend(writes(self.live, &in_git)?);
        self.awaited.extend(in_git.into_iter().cloned());
        Ok(())
    }

    /// Tries later stages' edits as far as they can be made now, for what they would do to others.
    pub fn rehearse(mut self, amendments: &[&Amendment]) -> Result<()> {
        let before = self.checkouts.clone();
        for amendment in amendments.iter().filter(|_| !before.trees.is_empty()) {
            if let Some(declarer) = amendment.declarer(self.live)?
                && before.is_read_by_others(self.live, &declarer, &amendment.object())?
            {
                let _ = self.checkouts.amend(self.live, &declarer, amendment);
            }
        }
        self.spare_bystanders(&before, &[], amendments.iter().copied())
    }

    /// An undo is not held to this: it puts back what was there, for the others too.
    fn spare_bystanders<'b>(
        &self,
        before: &Checkouts,
        but: &[Key],
        made: impl IntoIterator<Item = &'b Amendment>,
    ) -> Result<()> {
        let objects = made.into_iter().map(Amendment::object).collect_vec();
        match (!self.is_undo).then(|| self.checkouts.spare_bystanders(before, self.live, but, &objects)) {
            Some(Err(why)) => refuse!("{why}. Give it files of its own first"),
            _ => Ok(()),
        }
    }

    /// Awaits what an edit made in the checkouts directly will bring about.
    pub fn expect(&mut self, amendment: Amendment) {
        self.awaited.push(amendment);
    }

    /// Asks for an edit by hand, in the Git that a Kustomization applies.
    pub fn instruct(&mut self, declarer: &Whole, why: &str, edit: Vec<String>) -> Result<()> {
        let kustomization: Kustomization = declarer.read()?;
        let url = self
            .live
            .find(&kustomization.source())?
            .and_then(|source| source.json["spec"]["url"].as_str().map(String::from));
        let origin =
            crate::text::without_url_credentials(&url.unwrap_or(kustomization.source().to_string())).into_owned();
        let place =
            format!("In {origin}, under {} (Kustomization {}; {why}):", kustomization.spec.path, declarer.meta.key());
        if self.instructions.iter().rfind(|line| line.starts_with("In ")) != Some(&place) {
            self.instructions.push(place);
        }
        self.instructions.extend(edit.into_iter().map(|line| format!("  {line}")));
        Ok(())
    }

    /// Adds the commits, and the wait until the cluster shows them.
    pub fn finish(mut self, message: &str) -> Result<Plan> {
        self.checkouts.commit(message, &mut self.plan)?;
        self.plan.note(Tone::Warn, "Make these edits in Git, in one commit for this stage alone", self.instructions);
        if self.awaited.is_empty() {
            return Ok(self.plan);
        }
        let (awaited, unpushed) = (self.awaited, self.checkouts.reminder());
        self.plan.wait("Git has it and Flux has applied it", PATIENCE, move |live| {
            let mut missing = Vec::new();
            for amendment in &awaited {
                missing.extend((!amendment.is_shown(live, true)?).then(|| amendment.object()));
            }
            Ok((!missing.is_empty())
                .then(|| format!("waiting for Git on {}{unpushed}", some_of(missing.iter().unique()))))
        });
        Ok(self.plan)
    }
}
