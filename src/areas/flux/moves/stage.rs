//! From a stage's edits to its plan: writes to the clusters, commits or instructions, and the waits for Git.

use itertools::Itertools;
use serde_json::{Value, json};

use super::access::lacking;
use super::checkouts::{Checkouts, Workspace};
use super::declarers::{Declarers, Route};
use super::forecast::{assume_applied, assume_dropped};
use super::object_edit::{ObjectEdit, reverted};
use super::waits::MoveWait;
use super::writes::writes;
use crate::areas::flux::repo::RepoError;
use crate::areas::flux::{ALLOW_DELETE, KUSTOMIZE, Kustomization, OWNER_NAME, OWNER_NAMESPACE, trailer_value};
use crate::areas::tenancy::rbac::Subject;
use crate::engine::{ClusterWrite, LiveReader, Plan, Result, Tone};
use crate::refuse;
use crate::sources::{Action, Key, ObjectRef, REQUESTED_AT, RawObject, Write};

pub const SWEEP: &str = "Remove what Flux left behind";
pub const PROOF: &str = "Prove that nothing was recreated";

pub fn undone(title: &str) -> String {
    title.strip_prefix("Undo: ").map_or(format!("Undo: {title}"), String::from)
}

/// What a stage knows of its move.
pub struct MoveContext {
    pub workspace: Workspace,
    pub is_undo: bool,
    /// For the stage's commits.
    pub message: String,
    /// The whole move in a few lines, for its pull requests.
    pub summary: String,
}

pub struct StagePlanner<'a> {
    context: &'a MoveContext,
    /// The cluster that edits are planned for, and who declares what in it.
    pub live: LiveReader,
    declarers: &'a Declarers,
    pub plan: Plan,
    pub checkouts: Checkouts<'a>,
    /// Edits to make by hand, each with where to make it.
    instructions: Vec<(String, Vec<String>)>,
    awaited: Vec<(LiveReader, ObjectEdit)>,
}

impl<'a> StagePlanner<'a> {
    pub fn new(context: &'a MoveContext, declarers: &'a Declarers) -> Result<Self> {
        let (live, checkouts) = (context.workspace.clusters[0].clone(), context.workspace.open()?);
        let (plan, instructions, awaited) = Default::default();
        Ok(Self { context, live, declarers, plan, checkouts, instructions, awaited })
    }

    /// All the clusters' edits go into the same commits.
    pub fn turn_to(&mut self, live: &LiveReader, declarers: &'a Declarers) {
        (self.live, self.declarers) = (live.clone(), declarers);
    }

    pub fn is_undo(&self) -> bool {
        self.context.is_undo
    }

    pub fn apply_edits(&mut self, edits: &[ObjectEdit]) -> Result<()> {
        let in_cluster = self.apply_in_git(edits)?;
        for write in writes(&self.live, &in_cluster, self.context.is_undo)? {
            let is_same = |it: &Write| it.target() == write.target() && it.object.resource.cluster == self.live.name();
            let deferred = write.action == Action::Create && self.plan.writes().any(is_same);
            self.plan.change(ClusterWrite { write, deferred });
        }
        Ok(())
    }

    /// Makes the edits that Git must say, and gives those that are left to make in the cluster. A stage that leaves
    /// them to a later one saves that one a merge.
    pub fn apply_in_git<'e>(&mut self, edits: &'e [ObjectEdit]) -> Result<Vec<&'e ObjectEdit>> {
        let (live, before, mut in_cluster) = (&self.live.clone(), self.checkouts.clone(), Vec::new());
        let (mut declarers, mut in_git) = (Vec::new(), Vec::new());
        for edit in edits {
            let (declarer, is_applied_by_flux) = match self.declarers.route(live, edit)? {
                Route::Git(declarer) => (declarer, true),
                Route::Both(declarer) => (declarer, false),
                Route::Cluster => {
                    in_cluster.push(edit);
                    continue;
                }
            };
            declarers.push(declarer.meta.key());
            // The checkout is edited even if the cluster already agrees: it may hold a commit that was never pushed.
            let edited = self.checkouts.apply_edit(live, &declarer, edit, &edit.scope(edits));
            let is_shown = is_applied_by_flux && edit.is_shown(live, true)?;
            if let Some(why) = edited.err().filter(|_| !is_shown) {
                self.instruct(&declarer, &why, edit.describe(live.registry()))?;
            }
            if !is_applied_by_flux {
                in_cluster.push(edit);
            } else if !is_shown {
                in_git.push((declarer.meta.key(), edit.clone()));
            }
        }
        // Each edit was held to its own declarer's rendering, so a lone one needs no second look.
        let lone = Vec::from_iter(declarers.into_iter().all_equal_value().ok());
        self.spare_bystanders(&before, &lone, &edits.iter().map(ObjectEdit::object).collect_vec())?;
        self.foresee(in_git)?;
        Ok(in_cluster)
    }

    /// Shows and awaits what each Kustomization will do because of the stage.
    pub fn foresee(&mut self, edits: Vec<(Key, ObjectEdit)>) -> Result<()> {
        let predicted = writes(&self.live, &edits.iter().map(|(_, edit)| edit).collect_vec(), self.context.is_undo)?;
        self.plan.predicted.extend(predicted);
        let by_declarer = edits.iter().map(|(key, edit)| ((key, edit.is_removal()), edit.object())).into_group_map();
        for ((declarer, go), objects) in by_declarer {
            (if go { assume_dropped } else { assume_applied })(&self.live, &mut self.plan, declarer, &objects)?;
        }
        edits.into_iter().for_each(|(_, edit)| self.expect(edit));
        Ok(())
    }

    /// Lets Flux apply the edits that it has passed over, and awaits all that Git is not yet shown to have.
    pub fn settle_in_git(&mut self, edits: &[&ObjectEdit]) -> Result<()> {
        let (live, mut patched, mut to_run) = (&self.live.clone(), Vec::new(), Vec::new());
        for edit in edits {
            let (declarer, is_passed_over) = match self.declarers.route(live, edit)? {
                Route::Git(declarer) if !edit.is_shown(live, true)? => (declarer, false),
                Route::Both(declarer) => (declarer, true),
                _ => continue,
            };
            if let Err(why) = self.checkouts.apply_edit(live, &declarer, edit, &[]) {
                self.instruct(&declarer, &why, edit.describe(live.registry()))?;
            }
            let found = live.find(&edit.object())?.filter(|_| is_passed_over && !edit.is_removal());
            if let Some(found) = found.filter(|it| !patched.contains(&it.reference())) {
                let mut patch = json!({"metadata": {"labels": {OWNER_NAME: declarer.meta.name, OWNER_NAMESPACE: declarer.meta.namespace}}});
                for (map, marker) in ["labels", "annotations"].into_iter().cartesian_product(["reconcile", "ssa"]) {
                    patch["metadata"][map][format!("{KUSTOMIZE}/{marker}")] = Value::Null;
                }
                patched.push(found.reference());
                to_run.push((declarer, format!("tenure-{}", found.meta.resource_version)));
                self.plan.write(Write::patch(found, patch));
            }
            self.expect((*edit).clone());
        }
        // Its next run may otherwise be hours away.
        for (declarer, token) in to_run.into_iter().unique_by(|(it, _)| it.meta.key()) {
            self.plan.write(Write::patch(declarer, json!({"metadata": {"annotations": {REQUESTED_AT: token}}})));
        }
        Ok(())
    }

    /// Gives the waits until each account may manage its objects, and makes again those of the grants that are gone.
    pub fn await_rights<'e>(
        &mut self,
        rights: &[(&Subject, &[ObjectRef])],
        grants: impl IntoIterator<Item = &'e ObjectEdit>,
    ) -> Result<Plan> {
        let (live, mut waits) = (&self.live.clone(), Plan::default());
        if live.is_forecast() {
            let lines = rights.iter().map(|(account, _)| format!("{account} may manage every object"));
            waits.note(Tone::Plain, "Checked by access reviews", lines);
            return Ok(waits);
        }
        for (account, objects) in rights {
            if !lacking(live, account, objects)?.is_empty() {
                waits.wait(live, MoveWait::Authorised { account: (*account).clone(), objects: objects.to_vec() });
            }
        }
        if !waits.steps.is_empty() {
            self.apply_edits(&reverted(live, grants)?)?;
        }
        Ok(waits)
    }

    /// Refuses edits since `before` that change what the `parties`' neighbours render, or that harm another cluster.
    /// An undo is not held to this: it puts back what was there, for the others too.
    pub fn spare_bystanders(&mut self, before: &Checkouts, parties: &[Key], objects: &[ObjectRef]) -> Result<()> {
        if self.context.is_undo {
            return Ok(());
        }
        if let Err(why) = self.checkouts.spare_bystanders(before, &self.live, parties, objects) {
            refuse!("{why}. Give it files of its own first");
        }
        let changing = match self.checkouts.spare_other_clusters(before, objects) {
            Ok(changing) => changing,
            Err(why) => {
                refuse!("{why}. Connect that cluster and move it too with --fleet, or give it files of its own")
            }
        };
        const HEADING: &str =
            "Other clusters render these files. They change too, unharmed as far as the checkout shows";
        let shown = self.plan.sections.extract_if(.., |it| it.heading == HEADING).flat_map(|it| it.lines).collect_vec();
        self.plan.note(Tone::Warn, HEADING, shown.into_iter().chain(changing).unique());
        Ok(())
    }

    /// Awaits what an edit made in the checkouts directly will bring about.
    pub fn expect(&mut self, object_edit: ObjectEdit) {
        self.awaited.push((self.live.clone(), object_edit));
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

    /// Adds the commits, and the waits until the clusters show them.
    pub fn finish(mut self) -> Result<Plan> {
        let deleted = self.plan.effects().filter(|write| write.action == Action::Delete).map(Write::target).unique();
        let trailers: String = deleted.map(|it| format!("{ALLOW_DELETE}: {}\n", trailer_value(&it))).collect();
        let message = format!("{}\n", format!("{}\n{trailers}", self.context.message).trim_end());
        self.checkouts.deliver(&message, &self.context.summary, &mut self.plan)?;
        let heading = match self.live.is_forecast() {
            true => "When this stage is reached, and not before, these edits are needed in Git",
            false => "Make these edits in Git, in one commit for this stage alone",
        };
        let instructions = self.instructions.into_iter().unique().collect_vec();
        let by_place = instructions.chunk_by(|(one, _), (other, _)| one == other).flat_map(|edits| {
            let lines = edits.iter().flat_map(|(_, lines)| lines).map(|line| format!("  {line}"));
            std::iter::once(edits[0].0.clone()).chain(lines)
        });
        self.plan.note(Tone::Warn, heading, by_place);
        for awaited in self.awaited.chunk_by(|(one, _), (other, _)| one.name() == other.name()) {
            let edits = awaited.iter().map(|(_, edit)| edit.clone().without_content()).collect();
            self.plan.wait(&awaited[0].0, MoveWait::Applied { edits });
        }
        Ok(self.plan)
    }
}
