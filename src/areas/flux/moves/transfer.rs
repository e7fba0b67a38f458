//! Passing objects from one Kustomization to another: protect, adopt, verify, release.
//!
//! Flux's runs are independent, so every state on the way is safe in any order.
//! Undoing is the same with the sides swapped.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::files::{Checkouts, Location};
use super::forecast::{assume_applied, assume_dropped};
use super::gate::{OwnerChange, REQUESTED_AT};
use super::object_edit::{ObjectEdit, managing};
use super::side::{SUSPENDED_BY, Side, have_one_source};
use super::stage::{MoveContext, StagePlanner};
use super::variables::check_inputs;
use super::waits::MoveWait;
use crate::areas::flux::Kustomization;
use crate::areas::flux::repo::{RepoError, RepoResult};
use crate::engine::{LiveReader, Plan, Result};
use crate::refuse;
use crate::sources::{Key, ObjectRef, Projection, RawObject, from_value};

#[derive(Clone, Serialize, Deserialize)]
pub struct Transfer {
    pub from: Side,
    pub to: Side,
    pub objects: Vec<ObjectRef>,
}

#[derive(Clone, Copy)]
pub enum TransferStage {
    Protect,
    Suspend,
    Adopt,
    Verify,
    Release,
    Sweep,
}

impl Transfer {
    pub fn reversed(&self) -> Self {
        Self { from: self.to.clone(), to: self.from.clone(), objects: self.objects.clone() }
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
        all.into_iter()
            .filter(|phase| self.from.transient || !matches!(phase, TransferStage::Suspend | TransferStage::Sweep))
            .collect()
    }

    pub fn title(&self, phase: TransferStage) -> String {
        let (from, to) = (self.from.object().key, self.to.object().key);
        match phase {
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

    pub fn plan(&self, phase: TransferStage, context: &MoveContext, message: &str) -> Result<Plan> {
        let (live, is_undo, mut stage) = (context.live, context.is_undo, StagePlanner::new(context)?);
        stage.checkouts.this_cluster_only = true;
        let removal = self.from.presence(self.from.manifest.clone(), false, &self.to);
        match phase {
            TransferStage::Protect if is_undo && self.to.transient => return self.reinstate(live, stage, message),
            TransferStage::Protect => stage.apply_edits(&self.from.disarm())?,
            TransferStage::Suspend => return self.suspend(live, stage, message),
            TransferStage::Adopt => self.adopt(live, &mut stage)?,
            TransferStage::Verify => {}
            TransferStage::Release | TransferStage::Sweep => {
                let mut edits = vec![if self.from.transient { removal } else { self.from.restore("prune") }];
                edits.extend(["prune", "deletionPolicy"].map(|field| self.to.restore(field)));
                stage.apply_edits(&edits)?;
            }
        }
        let (change, checkouts) = (self.owner_change(), stage.checkouts.roots());
        let mut plan = stage.finish(message)?;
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
                plan.wait(live, MoveWait::Adopted { change, checkouts });
            }
            _ => {}
        }
        Ok(plan)
    }

    /// An undo's first stage. It takes back the commit that removed the side that is to have the objects again.
    fn reinstate(&self, live: &LiveReader, mut stage: StagePlanner, message: &str) -> Result<Plan> {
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
        let Some((checkout, parent)) = checkout.zip(parent) else { return stage.finish(message) };
        stage.expect(self.to.presence(self.to.manifest.clone(), true, &self.from));
        let mut plan = stage.finish(message)?;
        if new_owner.is_none() {
            plan.assumed.push(live.creation(harmless(self.to.manifest.clone()))?);
        }
        assume_applied(live, &mut plan, &parent.meta.key(), std::slice::from_ref(&object))?;
        plan.wait(live, MoveWait::Reinstated { object, parent: parent.meta.key(), checkout });
        Ok(plan)
    }

    /// The echo of a request made with the suspension proves that no older run is still active.
    fn suspend(&self, live: &LiveReader, mut stage: StagePlanner, message: &str) -> Result<Plan> {
        let (object, user) = (self.from.object(), live.actor()?.user.username.clone());
        let Some(old_owner) = live.find(&object)? else { return stage.finish(message) };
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
        let mut plan = stage.finish(message)?;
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

    pub fn new_owner_manifest(&self, old_owner: Option<&RawObject>) -> Result<Value> {
        self.to.full_manifest(&self.from, old_owner)
    }

    /// Refuses before the start what the new owner would not render the same. Says why, if that cannot be told.
    pub fn check_in_advance(
        &self,
        live: &LiveReader,
        repos: &[PathBuf],
        old_owner: &Value,
        new_owner: &Value,
    ) -> Result<Option<RepoError>> {
        let mut checkouts = Checkouts::open(live, repos)?;
        if let Ok(objects) = checkouts.rendered(live, old_owner, &self.objects) {
            check_inputs(live, &objects, [old_owner, new_owner])?;
        }
        checkouts.this_cluster_only = true;
        let creation = self.to.presence(harmless(new_owner.clone()), true, &self.from);
        if self.to.transient
            && let Some(parent) = creation.owner(live)?
            && checkouts.of(live, &parent.read()?).is_ok()
            && let Err(why) = checkouts.clone().apply_edits(live, &parent, &creation)
        {
            refuse!("{} cannot be declared beside the old owner: {why}. Settle that in Git first", self.to.object());
        }
        Ok(self.move_files(live, &mut checkouts, old_owner, new_owner)?.err())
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
        if !have_one_source(live, &from, &to)? {
            return Ok(Err(RepoError::Unsafe("the two have different sources".into())));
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
