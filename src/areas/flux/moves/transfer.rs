//! Passing objects from one Kustomization to another: protect, adopt, verify, release.
//!
//! Flux's runs are independent, so every state on the way is safe in any order.
//! Undoing is the same with the sides swapped.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::checkouts::{Checkouts, Location, is_generated};
use super::forecast::{assume_applied, assume_dropped};
use super::gate::OwnerChange;
use super::object_edit::{ObjectEdit, managing, reverted};
use super::rename::InPlaceRename;
use super::side::{SUSPENDED_BY, Side, have_one_source};
use super::stage::StagePlanner;
use super::variables::check_inputs;
use super::waits::MoveWait;
use crate::areas::flux::Kustomization;
use crate::areas::flux::repo::{RepoError, RepoResult};
use crate::engine::{LiveReader, Plan, Result};
use crate::refuse;
use crate::sources::{Key, ObjectRef, Projection, REQUESTED_AT, RawObject, from_value};

#[derive(Clone, Serialize, Deserialize)]
pub struct Transfer {
    pub from: Side,
    pub to: Side,
    pub objects: Vec<ObjectRef>,
    /// Point what waits for an old owner that goes at the new one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dependents: Vec<ObjectEdit>,
    /// The new owner is the old one under another name, and not a copy of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub renaming: Option<InPlaceRename>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum TransferStage {
    /// An undo of a rename first lets its last commit arrive, to know which name there is to protect.
    CatchUp,
    Protect,
    Suspend,
    Adopt,
    Verify,
    Release,
    Sweep,
}

impl Transfer {
    pub fn reversed(&self) -> Self {
        let Self { from, to, objects, dependents, mut renaming } = self.clone();
        renaming.iter_mut().for_each(|it| it.is_reversed ^= true);
        Self { from: to, to: from, objects, dependents: dependents.iter().map(ObjectEdit::inverse).collect(), renaming }
    }

    pub fn phases(&self) -> Vec<TransferStage> {
        let all = [
            TransferStage::Protect,
            TransferStage::Suspend,
            TransferStage::Adopt,
            TransferStage::Verify,
            TransferStage::Release,
            TransferStage::Sweep,
        ];
        let is_needed = |phase: &TransferStage| {
            self.from.transient || !matches!(phase, TransferStage::Suspend | TransferStage::Sweep)
        };
        let catch_up = self.renaming.iter().filter(|it| it.is_reversed).map(|_| TransferStage::CatchUp);
        catch_up.chain(all.into_iter().filter(is_needed)).collect()
    }

    pub fn title(&self, phase: TransferStage) -> String {
        let (from, to) = (self.from.object().key, self.to.object().key);
        match phase {
            TransferStage::CatchUp => "Let Flux apply the rename's last commit".into(),
            TransferStage::Adopt if self.renaming.is_some() => format!("Rename {from} to {to}"),
            TransferStage::Protect => format!("Protect: stop {from} from pruning"),
            TransferStage::Suspend => format!("Protect: stop {from} from applying"),
            TransferStage::Adopt => format!("Adopt: let {to} apply the objects"),
            TransferStage::Verify => format!("Verify that {to} owns every object"),
            TransferStage::Release if self.from.transient => removal_subject(&from),
            TransferStage::Release => format!("Release: let {from} prune again"),
            TransferStage::Sweep => format!("Release: remove {from} if its parent left it"),
        }
    }

    fn owner_change(&self) -> OwnerChange {
        let (from, to) = (self.from.object().key, self.to.object().key);
        OwnerChange { from, to, objects: self.objects.clone(), removes_old_owner: self.from.transient }
    }

    /// Commits the old owner's protection with an earlier stage.
    pub fn protect_ahead(&self, stage: &mut StagePlanner) -> Result<()> {
        stage.checkouts.this_cluster_only = true;
        stage.apply_in_git(&[self.from.disarm(), self.suspension_in_git()].concat()).map(drop)
    }

    /// Git would undo a live suspension, so where it declares the field, the suspension comes with the protection.
    fn suspension_in_git(&self) -> Vec<ObjectEdit> {
        let edits = self.from.suspension(Some("")).into_iter().filter(|it| !it.is_in_cluster());
        edits.filter(|_| self.from.transient).collect()
    }

    pub fn plan(&self, phase: TransferStage, mut stage: StagePlanner) -> Result<Plan> {
        let live = &stage.live.clone();
        stage.checkouts.this_cluster_only = true;
        let removal = self.from.presence(self.from.manifest.clone(), false, &self.to);
        match (phase, &self.renaming) {
            (TransferStage::CatchUp, renaming) => {
                for parent in
                    live.find_all(&renaming.as_ref().map(|it| Kustomization::KIND.named(it.parent().clone())))?
                {
                    _ = stage.checkouts.for_editing(live, &parent);
                }
            }
            (TransferStage::Protect, Some(renaming)) => {
                renaming.plan_protection(&mut stage)?;
                let due = reverted(live, &self.from.disarm())?;
                stage.foresee(due.into_iter().map(|edit| (renaming.parent().clone(), edit)).collect())?;
            }
            (TransferStage::Protect, None) if stage.is_undo() && self.to.transient => {
                return self.reinstate(live, stage);
            }
            (TransferStage::Protect, None) => {
                stage.apply_edits(&[self.from.disarm(), self.suspension_in_git()].concat())?
            }
            (TransferStage::Suspend, _) => return self.suspend(live, stage),
            (TransferStage::Adopt, _) => self.adopt(live, &mut stage)?,
            (TransferStage::Verify, _) => {}
            (TransferStage::Release | TransferStage::Sweep, renaming) => {
                let mut edits = self.dependents.clone();
                edits.push(if self.from.transient { removal } else { self.from.restore("prune") });
                match renaming {
                    Some(renaming) => edits.extend(renaming.unprotection()),
                    None => edits.extend(["prune", "deletionPolicy"].map(|field| self.to.restore(field))),
                }
                stage.apply_edits(&edits)?;
            }
        }
        let is_last_commit =
            if self.renaming.is_some() { phase == TransferStage::Adopt } else { phase == TransferStage::Release };
        if stage.is_undo() && is_last_commit {
            let owners = [self.from.object(), self.to.object()];
            live.find_all(&owners)?.iter().for_each(|owner| _ = stage.checkouts.for_editing(live, owner));
            stage.checkouts.put_back_the_layout(&[], &[&owners[..], &self.objects].concat())?;
        }
        let (change, mut plan) = (self.owner_change(), stage.finish()?);
        match phase {
            TransferStage::Release | TransferStage::Sweep if !plan.steps.is_empty() => {
                // What can never pass is refused now. A forecast leaves that to the stage itself.
                if !live.is_forecast() {
                    change.release_pending(live)?;
                }
                plan.wait(live, MoveWait::Releasable(change));
                plan.steps.rotate_right(1);
            }
            TransferStage::Adopt | TransferStage::Verify
                if plan.changes_anything() || change.unadopted(live)?.is_some() =>
            {
                assume_applied(live, &mut plan, &change.to, &self.objects)?;
                assume_dropped(live, &mut plan, &change.from, &self.objects)?;
                plan.wait(live, MoveWait::Adopted(change));
            }
            _ => {}
        }
        Ok(plan)
    }

    /// An undo's first stage. It takes back the commit that removed the side that is to have the objects again.
    fn reinstate(&self, live: &LiveReader, mut stage: StagePlanner) -> Result<Plan> {
        let (object, old_owner) = (self.to.object(), live.find(&self.from.object())?);
        let new_owner = live.find(&object)?.filter(|it| !it.meta.is_terminating());
        let parent = live.find_all(&self.to.parent.clone().map(|key| Kustomization::KIND.named(key)))?.pop();
        let subject = removal_subject(&object.key);
        let restored = match &parent {
            Some(parent) => stage.checkouts.restore(live, parent, &object, &subject),
            None => Ok(None),
        };
        let checkout = match (restored, &new_owner) {
            (Ok(Some(checkout)), _) => Some(checkout),
            (Err(why), _) if new_owner.is_some() || self.new_owner_manifest(old_owner.as_ref()).is_err() => {
                refuse!("Git no longer declares {object}: {why}, then undo again")
            }
            (_, Some(new_owner)) if parent.is_some() && managing(live, new_owner)?.is_none() => {
                refuse!("Git no longer declares {object}: revert the commit \"{subject}\", then undo again")
            }
            (_, Some(_)) => None,
            // Adopting declares it anew from the journal, which must be possible before anything changes.
            (_, None) => self.new_owner_manifest(old_owner.as_ref()).map(|_| None)?,
        };
        stage.apply_edits(&self.from.disarm())?;
        let Some(parent) = checkout.and(parent) else { return stage.finish() };
        stage.expect(self.to.presence(self.to.manifest.clone(), true, &self.from));
        let mut plan = stage.finish()?;
        if new_owner.is_none() {
            plan.assumed.push(live.creation(harmless(self.to.manifest.clone()))?);
        }
        assume_applied(live, &mut plan, &parent.meta.key(), std::slice::from_ref(&object))?;
        plan.wait(live, MoveWait::Reinstated { object, parent: parent.meta.key() });
        Ok(plan)
    }

    /// The echo of a request made with the suspension proves that no older run is still active.
    fn suspend(&self, live: &LiveReader, mut stage: StagePlanner) -> Result<Plan> {
        let (object, user) = (self.from.object(), live.actor()?.user.username.clone());
        let Some(old_owner) = live.find(&object)? else { return stage.finish() };
        let token = format!(
            "tenure-suspend-{}",
            old_owner.meta.generation + i64::from(old_owner.json["spec"]["suspend"] != true)
        );
        stage.apply_edits(
            &[
                self.from.suspension(Some(&user)),
                vec![ObjectEdit::set(&old_owner, &["metadata", "annotations", REQUESTED_AT], &token).in_cluster()],
            ]
            .concat(),
        )?;
        let mut plan = stage.finish()?;
        plan.wait(live, MoveWait::Suspended { kustomization: object });
        Ok(plan)
    }

    fn adopt(&self, live: &LiveReader, stage: &mut StagePlanner) -> Result<()> {
        let old_owner = live.find(&self.from.object())?;
        if let Some(old_owner) = old_owner.as_ref().map(RawObject::read::<Kustomization>).transpose()?
            && (old_owner.spec.prune || (self.from.transient && !old_owner.spec.suspend))
        {
            refuse!(
                "{} is no longer protected: its prune or suspend was put back. Undo this move and start again",
                self.from.object()
            );
        }
        if let Some(renaming) = &self.renaming {
            return self.rename(renaming, old_owner.as_ref(), stage);
        }
        let new_owner = match live.find(&self.to.object())? {
            Some(new_owner) => {
                // One that came back from Git's history has the suspension, but not its note.
                if new_owner.meta.annotations.get(SUSPENDED_BY).is_some()
                    || (self.to.transient && self.to.suspend_in_git)
                {
                    stage.apply_edits(&self.to.suspension(None))?;
                }
                new_owner.json
            }
            None if !self.to.transient => refuse!("{} no longer exists", self.to.object()),
            None => {
                let manifest = harmless(self.new_owner_manifest(old_owner.as_ref())?);
                stage.apply_edits(&[self.to.presence(manifest.clone(), true, &self.from)])?;
                manifest
            }
        };
        // An old owner that never came to exist has a manifest, and perhaps files, all the same.
        let old_owner_json = old_owner.as_ref().map_or(&self.from.manifest, |it| &it.json);
        if let (Err(why), Some(old_owner), Some(_)) = (
            self.move_files(live, &mut stage.checkouts, old_owner_json, &new_owner)?,
            &old_owner,
            self.owner_change().unadopted(live)?,
        ) {
            let destination =
                format!("move these unchanged to {} in the source of {}:", self.to.folder.display(), self.to.object());
            stage.instruct(
                old_owner,
                &why,
                std::iter::once(destination).chain(self.objects.iter().map(|it| format!("  {it}"))).collect(),
            )?;
        }
        Ok(())
    }

    /// The parent prunes the old name, which takes nothing along, and the new name adopts the objects.
    fn rename(&self, renaming: &InPlaceRename, old_owner: Option<&RawObject>, stage: &mut StagePlanner) -> Result<()> {
        renaming.plan_rename(stage)?;
        stage.apply_in_git(&self.dependents)?;
        let mut due = Vec::new();
        match stage.live.find(&self.to.object())? {
            // An undo of a rename that was never made.
            Some(kept) => {
                due = reverted(&stage.live, &["prune", "deletionPolicy"].map(|field| self.to.restore(field)))?;
                due.retain(|_| renaming.unprotection().is_empty());
                if kept.meta.annotations.get(SUSPENDED_BY).is_some() {
                    stage.apply_edits(&self.to.suspension(None))?;
                }
            }
            None if old_owner.is_some() => {
                due.push(self.to.presence(self.new_owner_manifest(old_owner)?, true, &self.from))
            }
            None => stage.expect(self.to.presence(self.to.manifest.clone(), true, &self.from)),
        }
        due.extend(old_owner.map(|_| self.from.presence(self.from.manifest.clone(), false, &self.to)));
        stage.foresee(due.into_iter().map(|edit| (renaming.parent().clone(), edit)).collect())
    }

    pub fn new_owner_manifest(&self, old_owner: Option<&RawObject>) -> Result<Value> {
        self.to.full_manifest(&self.from, old_owner)
    }

    /// Refuses before the start what the new owner would not render the same. Says why, if that cannot be told.
    pub fn check_in_advance(
        &self,
        live: &LiveReader,
        mut checkouts: Checkouts,
        old_owner: &Value,
        new_owner: &Value,
    ) -> Result<Option<RepoError>> {
        if let Ok(objects) = checkouts.rendered(live, old_owner, &self.objects) {
            check_inputs(live, &objects, [old_owner, new_owner])?;
        }
        checkouts.this_cluster_only = true;
        let creation = self.to.presence(harmless(new_owner.clone()), true, &self.from);
        if self.to.transient
            && let Some(parent) = creation.owner(live)?
            && checkouts.of(live, &parent.read()?).is_ok()
            && let Err(why) = checkouts.clone().apply_edit(live, &parent, &creation, &[])
        {
            refuse!("{} cannot be declared beside the old owner: {why}. Settle that in Git first", self.to.object());
        }
        Ok(self.move_files(live, &mut checkouts, old_owner, new_owner)?.err())
    }

    fn move_files_between_repositories(
        &self,
        live: &LiveReader,
        checkouts: &mut Checkouts,
        owners: [&Value; 2],
    ) -> Result<RepoResult<()>> {
        let [from, to] = owners.map(|it| checkouts.of(live, &from_value(it)?));
        let (from, to) = match from.and_then(|from| Ok((from, to?))) {
            Ok((from, to)) if from != to => (from, to),
            Ok(_) => return Ok(Err(RepoError::Unsafe("the two follow different branches".into()))),
            Err(why) => return Ok(Err(why)),
        };
        match checkouts.carry(live, [(from, owners[0]), (to, owners[1])], &self.objects, self.from.transient) {
            Ok(()) => Ok(Ok(())),
            Err(why) => refuse!("the files cannot move unchanged: {why}. Settle that in Git first"),
        }
    }

    /// The inner error says why the files must be moved by hand.
    fn move_files(
        &self,
        live: &LiveReader,
        checkouts: &mut Checkouts,
        old_owner: &Value,
        new_owner: &Value,
    ) -> Result<RepoResult<()>> {
        let (from, to): (Kustomization, Kustomization) = (from_value(old_owner)?, from_value(new_owner)?);
        // Only the generator's author knows which folders reach which artifact.
        if is_generated(&from) || is_generated(&to) {
            let stay = from.source() == to.source() && self.from.folder == self.to.folder;
            return Ok(if stay { Ok(()) } else { Err(RepoError::Unsafe("an ArtifactGenerator copies them".into())) });
        }
        // A source that does not exist yet is the twin that the handover makes.
        if !have_one_source(live, &from, &to)? && live.find(&to.source())?.is_some() {
            return self.move_files_between_repositories(live, checkouts, [old_owner, new_owner]);
        }
        let index = match checkouts.of(live, &from).or_else(|_| checkouts.of(live, &to)) {
            Ok(index) => index,
            // A rename moves no file.
            Err(why) => return Ok(if self.from.folder == self.to.folder { Ok(()) } else { Err(why) }),
        };
        let (from, to) = (
            Location { manifest: old_owner, folder: self.from.folder.clone() },
            Location { manifest: new_owner, folder: self.to.folder.clone() },
        );
        match checkouts.relocate(live, index, &from, &to, &self.objects, self.from.transient) {
            Ok(()) => Ok(Ok(())),
            Err(why) => refuse!("the files cannot move unchanged: {why}. Settle that in Git first"),
        }
    }
}

/// Until the release, a newly created owner can neither prune nor take anything along.
fn harmless(mut manifest: Value) -> Value {
    json_patch::merge(&mut manifest, &json!({"spec": {"prune": false, "deletionPolicy": "Orphan"}}));
    manifest
}

/// An undo finds the commit that removed a Kustomization by this subject, so it is a stored format and cannot change.
fn removal_subject(kustomization: &Key) -> String {
    format!("Release: remove {kustomization}")
}
