//! From a stage's amendments to its plan: live writes, commits or instructions, and the wait for Git.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use itertools::Itertools;
use serde_json::{Value, json};

use super::files::Checkouts;
use super::object_edit::ObjectEdit;
use crate::areas::flux::Kustomization;
use crate::engine::{LiveReader, Plan, Result, Tone};
use crate::refuse;
use crate::sources::{Action, Key, ObjectRef, RawObject, Write};
use crate::text::truncated_list;

/// Long enough for a Flux that already has the commit. A person who must still push resumes later.
pub const PATIENCE: Duration = Duration::from_secs(10);

/// The writes that would make the amendments in the cluster, one per object.
pub fn writes(live: &LiveReader, edits: &[&ObjectEdit]) -> Result<Vec<Write>> {
    let mut patches: BTreeMap<ObjectRef, (RawObject, Value, Value)> = BTreeMap::new();
    let mut writes = Vec::new();
    for object_edit in edits {
        match (object_edit, live.find(&object_edit.object())?) {
            (ObjectEdit::Change { object, edit, .. }, Some(found)) => {
                let (_, edited, patch) =
                    patches.entry(object.clone()).or_insert_with(|| (found.clone(), found.json, json!({})));
                if !edit.holds_in(edited) {
                    let part = edit.merge_patch(edited);
                    json_patch::merge(edited, &part);
                    combine(patch, part);
                }
            }
            (ObjectEdit::Presence { manifest, present: true, .. }, None) => {
                writes.push(live.creation(manifest.clone())?)
            }
            (ObjectEdit::Presence { present: false, .. }, Some(found)) if !found.meta.is_terminating() => {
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

pub struct StagePlanner<'a> {
    live: &'a LiveReader,
    pub plan: Plan,
    pub checkouts: Checkouts,
    instructions: Vec<String>,
    awaited: Vec<ObjectEdit>,
    is_undo: bool,
}

impl<'a> StagePlanner<'a> {
    pub fn new(live: &'a LiveReader, repos: &[PathBuf], is_undo: bool) -> Result<Self> {
        Ok(Self {
            live,
            plan: Plan::default(),
            checkouts: Checkouts::open(repos)?,
            instructions: Vec::new(),
            awaited: Vec::new(),
            is_undo,
        })
    }

    pub fn apply_edits(&mut self, edits: &[ObjectEdit]) -> Result<()> {
        let (before, mut in_cluster, mut in_git) = (self.checkouts.clone(), Vec::new(), Vec::new());
        let mut owners = Vec::new();
        for object_edit in edits {
            let Some(owner) = object_edit.owner(self.live)? else {
                in_cluster.push(object_edit);
                continue;
            };
            owners.push(owner.meta.key());
            // The checkout is edited even if the cluster already agrees: it may hold a commit that was never pushed.
            let edited = self.checkouts.apply_edits(self.live, &owner, object_edit);
            if !object_edit.is_shown(self.live, true)? {
                if let Err(why) = edited {
                    self.instruct(&owner, &why, object_edit.describe(self.live.registry()))?;
                }
                in_git.push(object_edit);
            }
        }
        // Each edit was held to its own declarer's rendering, so a lone one needs no second look.
        let lone = Vec::from_iter(owners.into_iter().all_equal_value().ok());
        self.spare_bystanders(&before, &lone, edits)?;
        writes(self.live, &in_cluster)?.into_iter().for_each(|write| self.plan.write(write));
        self.plan.predicted.extend(writes(self.live, &in_git)?);
        self.awaited.extend(in_git.into_iter().cloned());
        Ok(())
    }

    /// Tries later stages' edits as far as they can be made now, for what they would do to others.
    pub fn check_in_advance(mut self, edits: &[&ObjectEdit]) -> Result<()> {
        let before = self.checkouts.clone();
        for object_edit in edits.iter().filter(|_| !before.trees.is_empty()) {
            if let Some(owner) = object_edit.owner(self.live)?
                && before.is_read_by_others(self.live, &owner, &object_edit.object())?
            {
                let _ = self.checkouts.apply_edits(self.live, &owner, object_edit);
            }
        }
        self.spare_bystanders(&before, &[], edits.iter().copied())
    }

    /// An undo is not held to this: it puts back what was there, for the others too.
    fn spare_bystanders<'b>(
        &self,
        before: &Checkouts,
        but: &[Key],
        made: impl IntoIterator<Item = &'b ObjectEdit>,
    ) -> Result<()> {
        let objects = made.into_iter().map(ObjectEdit::object).collect_vec();
        match (!self.is_undo).then(|| self.checkouts.spare_bystanders(before, self.live, but, &objects)) {
            Some(Err(why)) => refuse!("{why}. Give it files of its own first"),
            _ => Ok(()),
        }
    }

    /// Awaits what an edit made in the checkouts directly will bring about.
    pub fn expect(&mut self, object_edit: ObjectEdit) {
        self.awaited.push(object_edit);
    }

    /// Asks for an edit by hand, in the Git that a Kustomization applies.
    pub fn instruct(&mut self, owner: &RawObject, why: &str, edit: Vec<String>) -> Result<()> {
        let kustomization: Kustomization = owner.read()?;
        let url = self
            .live
            .find(&kustomization.source())?
            .and_then(|source| source.json["spec"]["url"].as_str().map(String::from));
        let origin =
            crate::text::without_url_credentials(&url.unwrap_or(kustomization.source().to_string())).into_owned();
        let place =
            format!("In {origin}, under {} (Kustomization {}; {why}):", kustomization.spec.path, owner.meta.key());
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
            for object_edit in &awaited {
                missing.extend((!object_edit.is_shown(live, true)?).then(|| object_edit.object()));
            }
            Ok((!missing.is_empty())
                .then(|| format!("waiting for Git on {}{unpushed}", truncated_list(missing.iter().unique()))))
        });
        Ok(self.plan)
    }
}
