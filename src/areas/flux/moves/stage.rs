//! From a stage's edits to its plan: writes to the cluster, commits or instructions, and the wait for Git.

use std::collections::BTreeMap;
use std::path::PathBuf;

use itertools::Itertools;
use serde_json::{Value, json};

use super::access::{subjects, subjects_in};
use super::declarers::{Declarers, Route};
use super::files::Checkouts;
use super::forecast::{assume_applied, assume_dropped};
use super::object_edit::ObjectEdit;
use super::waits::MoveWait;
use crate::areas::flux::repo::RepoError;
use crate::areas::flux::{ALLOW_DELETE, KUSTOMIZE, Kustomization, OWNER_NAME, OWNER_NAMESPACE, trailer_value};
use crate::engine::{ClusterWrite, LiveReader, Plan, Result, Tone};
use crate::refuse;
use crate::sources::{Action, Key, ObjectRef, RawObject, Write};

/// The writes that would make the edits in the cluster.
fn writes(live: &LiveReader, edits: &[&ObjectEdit], is_undo: bool) -> Result<Vec<Write>> {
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
            // A finalizer keeps a deleted binding in force, and whoever the binding lets in can add one.
            (ObjectEdit::Presence { present: false, .. }, Some(found)) if !subjects(&found).is_empty() => {
                writes.push(Write::patch(found, json!({"subjects": null})))
            }
            // The name was free when the move began, so someone has taken it since.
            (ObjectEdit::Presence { manifest, present: true, .. }, Some(found))
                if !is_undo
                    && (found.json["roleRef"]["name"] != manifest["roleRef"]["name"]
                        || subjects(&found) != subjects_in(manifest)) =>
            {
                writes.extend([Write::new(found, Action::Delete), live.creation(manifest.clone())?])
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

/// What all the stages of one move share.
pub struct MoveContext<'a> {
    pub live: &'a LiveReader,
    pub repos: Vec<PathBuf>,
    pub declarers: &'a Declarers,
    pub is_undo: bool,
}

pub struct StagePlanner<'a> {
    live: &'a LiveReader,
    context: &'a MoveContext<'a>,
    pub plan: Plan,
    pub checkouts: Checkouts,
    /// Edits to make by hand, each with where to make it.
    instructions: Vec<(String, Vec<String>)>,
    awaited: Vec<ObjectEdit>,
    /// Some edit is made in the cluster too, so the cluster does not show whether Git has it.
    awaits_push: bool,
}

impl<'a> StagePlanner<'a> {
    pub fn new(context: &'a MoveContext) -> Result<Self> {
        let (checkouts, (plan, instructions, awaited, awaits_push)) =
            (Checkouts::open(context.live, &context.repos)?, Default::default());
        Ok(Self { live: context.live, context, plan, checkouts, instructions, awaited, awaits_push })
    }

    pub fn apply_edits(&mut self, edits: &[ObjectEdit]) -> Result<()> {
        let (before, mut in_cluster, mut in_git) = (self.checkouts.clone(), Vec::new(), Vec::new());
        let mut declarers = Vec::new();
        for edit in edits {
            let (declarer, is_applied_by_flux) = match self.context.declarers.route(self.live, edit)? {
                Route::Git(declarer) => (declarer, true),
                Route::Both(declarer) => (declarer, false),
                Route::Cluster => {
                    in_cluster.push(edit);
                    continue;
                }
            };
            declarers.push(declarer.meta.key());
            // The checkout is edited even if the cluster already agrees: it may hold a commit that was never pushed.
            let edited = self.checkouts.apply_edits(self.live, &declarer, edit);
            let is_shown = is_applied_by_flux && edit.is_shown(self.live, true)?;
            if let Some(why) = edited.err().filter(|_| !is_shown) {
                self.instruct(&declarer, &why, edit.describe(self.live.registry()))?;
            }
            if !is_applied_by_flux {
                self.awaits_push = true;
                in_cluster.push(edit);
            } else if !is_shown {
                in_git.push((declarer.meta.key(), edit));
            }
        }
        // Each edit was held to its own declarer's rendering, so a lone one needs no second look.
        let lone = Vec::from_iter(declarers.into_iter().all_equal_value().ok());
        self.spare_bystanders(&before, &lone, edits)?;
        for write in writes(self.live, &in_cluster, self.context.is_undo)? {
            let deferred = write.action == Action::Create && self.plan.writes().any(|it| it.target() == write.target());
            self.plan.change(ClusterWrite { write, deferred });
        }
        let by_flux = in_git.iter().map(|(_, edit)| *edit).collect_vec();
        self.plan.predicted.extend(writes(self.live, &by_flux, self.context.is_undo)?);
        self.awaited.extend(by_flux.into_iter().cloned());
        for ((declarer, go), objects) in
            in_git.into_iter().map(|(key, edit)| ((key, edit.is_removal()), edit.object())).into_group_map()
        {
            (if go { assume_dropped } else { assume_applied })(self.live, &mut self.plan, &declarer, &objects)?;
        }
        Ok(())
    }

    /// Lets Flux apply the edits that it has passed over, and awaits all that Git is not yet shown to have.
    pub fn settle_in_git(&mut self, edits: &[&ObjectEdit]) -> Result<()> {
        for edit in edits {
            let (declarer, is_passed_over) = match self.context.declarers.route(self.live, edit)? {
                Route::Git(declarer) if !edit.is_shown(self.live, true)? => (declarer, false),
                Route::Both(declarer) => (declarer, true),
                _ => continue,
            };
            if let Err(why) = self.checkouts.apply_edits(self.live, &declarer, edit) {
                self.instruct(&declarer, &why, edit.describe(self.live.registry()))?;
            }
            let found = self.live.find(&edit.object())?.filter(|_| is_passed_over && !edit.is_removal());
            if let Some(found) = found.filter(|it| self.plan.writes().all(|write| write.target() != it.reference())) {
                let mut patch = json!({"metadata": {"labels": {OWNER_NAME: declarer.meta.name, OWNER_NAMESPACE: declarer.meta.namespace}}});
                for (map, marker) in ["labels", "annotations"].into_iter().cartesian_product(["reconcile", "ssa"]) {
                    patch["metadata"][map][format!("{KUSTOMIZE}/{marker}")] = Value::Null;
                }
                self.plan.write(Write::patch(found, patch));
            }
            self.awaited.push((*edit).clone());
        }
        Ok(())
    }

    /// An undo is not held to this: it puts back what was there, for the others too.
    fn spare_bystanders(&self, before: &Checkouts, but: &[Key], made: &[ObjectEdit]) -> Result<()> {
        let objects = made.iter().map(ObjectEdit::object).collect_vec();
        match (!self.context.is_undo).then(|| self.checkouts.spare_bystanders(before, self.live, but, &objects)) {
            Some(Err(why)) => refuse!("{why}. Give it files of its own first"),
            _ => Ok(()),
        }
    }

    /// Awaits what an edit made in the checkouts directly will bring about.
    pub fn expect(&mut self, object_edit: ObjectEdit) {
        self.awaited.push(object_edit);
    }

    /// Asks for an edit by hand, in the Git that a Kustomization applies.
    pub fn instruct(&mut self, owner: &RawObject, why: &RepoError, edit: Vec<String>) -> Result<()> {
        let kustomization: Kustomization = owner.read()?;
        let url = self
            .live
            .find(&kustomization.source())?
            .and_then(|source| source.json["spec"]["url"].as_str().map(String::from));
        let origin =
            crate::text::without_url_credentials(&url.unwrap_or(kustomization.source().to_string())).into_owned();
        let place =
            format!("In {origin}, under {} (Kustomization {}; {why}):", kustomization.spec.path, owner.meta.key());
        self.instructions.push((place, edit));
        Ok(())
    }

    /// Adds the commits, and the wait until the cluster shows them.
    pub fn finish(mut self, message: &str) -> Result<Plan> {
        let deleted = self.plan.effects().filter(|write| write.action == Action::Delete);
        let trailers: String = deleted.map(|it| format!("{ALLOW_DELETE}: {}\n", trailer_value(&it.target()))).collect();
        self.checkouts.commit(&format!("{}\n", format!("{message}\n{trailers}").trim_end()), &mut self.plan)?;
        let heading = match self.live.is_forecast() {
            true => "When this stage is reached, and not before, these edits are needed in Git",
            false => "Make these edits in Git, in one commit for this stage alone",
        };
        let by_place = self.instructions.chunk_by(|(one, _), (other, _)| one == other).flat_map(|edits| {
            let lines = edits.iter().flat_map(|(_, lines)| lines).map(|line| format!("  {line}"));
            std::iter::once(edits[0].0.clone()).chain(lines)
        });
        self.plan.note(Tone::Warn, heading, by_place);
        if self.awaits_push && !self.checkouts.roots().is_empty() {
            self.plan.wait(self.live, MoveWait::Pushed { checkouts: self.checkouts.roots() });
        }
        if !self.awaited.is_empty() {
            let edits = self.awaited.into_iter().map(ObjectEdit::without_content).collect();
            self.plan.wait(self.live, MoveWait::Applied { edits, checkouts: self.checkouts.roots() });
        }
        Ok(self.plan)
    }
}
