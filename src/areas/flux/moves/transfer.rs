//! Passing objects from one Kustomization to another: protect, adopt, verify, release.
//!
//! Flux's runs are independent, so every state on the way is safe in any order.
//! Undoing is the same with the sides swapped.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::files::{Checkouts, Location};
use super::gate::reinstatement_pending;
use super::object_edit::{ObjectEdit, managing};
use super::side::{SUSPENDED_BY, Side};
use super::stage::{PATIENCE, StagePlanner};
use super::variables::check_inputs;
use crate::areas::flux::Kustomization;
use crate::areas::flux::repo::{RepoResult, line_of};
use crate::engine::{LiveReader, Plan, Result};
use crate::refuse;
use crate::sources::{ObjectRef, Projection, RawObject, from_value};

const REQUESTED_AT: &str = "reconcile.fluxcd.io/requestedAt";

#[derive(Clone, Serialize, Deserialize)]
pub struct Transfer {
    pub from: Side,
    pub to: Side,
    pub objects: Vec<ObjectRef>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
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
            TransferStage::Release if self.from.transient => format!("Release: remove {from}"),
            TransferStage::Release => format!("Release: let {from} prune again"),
            TransferStage::Sweep => format!("Release: remove {from} if its parent left it"),
        }
    }

    pub fn plan(
        &self,
        phase: TransferStage,
        live: &LiveReader,
        repos: &[PathBuf],
        message: &str,
        is_undo: bool,
    ) -> Result<Plan> {
        let mut stage = StagePlanner::new(live, repos, is_undo)?;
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
        let reminder = stage.checkouts.reminder();
        let mut plan = stage.finish(message)?;
        if matches!(phase, TransferStage::Release | TransferStage::Sweep) && !plan.steps.is_empty() {
            self.release_pending(live)?;
            let transfer = self.clone();
            plan.wait("it is safe to release", PATIENCE, move |live| transfer.release_pending(live));
            plan.steps.rotate_right(1);
        }
        if matches!(phase, TransferStage::Adopt | TransferStage::Verify)
            && (plan.changes_anything() || self.unadopted(live)?.is_some())
        {
            let transfer = self.clone();
            let pending = move |live: &LiveReader| {
                Ok(transfer.unadopted(live)?.map(|why| format!("waiting for Git: {why}{reminder}")))
            };
            plan.wait(format!("{} owns every object", self.to.object().key), PATIENCE, pending);
        }
        Ok(plan)
    }

    /// An undo's first stage. It takes back the commit that removed the side that is to have the objects again.
    fn reinstate(&self, live: &LiveReader, mut stage: StagePlanner, message: &str) -> Result<Plan> {
        let (object, old_owner) = (self.to.object(), live.find(&self.from.object())?);
        let new_owner = live.find(&object)?.filter(|it| !it.meta.is_terminating());
        let parent = live.find_all(&self.to.parent.clone().map(|key| Kustomization::KIND.named(key)))?.pop();
        let subject = self.reversed().title(TransferStage::Release);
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
        plan.wait(format!("{} is here to stay", object.key), PATIENCE, move |live| {
            reinstatement_pending(live, &checkout, &parent.meta.key(), &object)
        });
        Ok(plan)
    }

    /// The echo of a request made with the suspension proves that no older run is still active.
    fn suspend(&self, live: &LiveReader, mut stage: StagePlanner, message: &str) -> Result<Plan> {
        let (object, user) = (self.from.object(), live.identity()?.username.clone());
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
        plan.wait("Flux has seen the suspension", PATIENCE, move |live| {
            let Some(now) = live.get::<Kustomization>(&object.key)? else { return Ok(None) };
            let echoed = now.metadata.annotations.get(REQUESTED_AT) == Some(&now.status.last_handled_reconcile_at);
            Ok((!(now.spec.suspend && echoed))
                .then(|| format!("kustomize-controller has not yet answered for {object}")))
        });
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
        // A old owner that never came to exist has a manifest, and perhaps files, all the same.
        let old_owner_json = old_owner.as_ref().map_or(&self.from.manifest, |it| &it.json);
        if let (Err(why), Some(old_owner), Some(_)) = (
            self.move_files(live, &mut stage.checkouts, old_owner_json, &new_owner)?,
            &old_owner,
            self.unadopted(live)?,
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

    /// The journal holds no secret, so what was redacted comes from the old owner, whose twin the new owner is.
    pub fn new_owner_manifest(&self, old_owner: Option<&RawObject>) -> Result<Value> {
        let mut manifest = self.to.manifest.clone();
        for (field, value) in manifest["spec"]
            .as_object_mut()
            .into_iter()
            .flatten()
            .filter(|(_, it)| it.to_string().contains("<redacted>"))
        {
            match old_owner.filter(|_| self.from.manifest["spec"][field] == *value) {
                Some(old_owner) => *value = old_owner.json["spec"][field].clone(),
                None => refuse!(
                    "the journal does not hold spec.{field} of {}; restore it from Git's history first",
                    self.to.object()
                ),
            }
        }
        Ok(manifest)
    }

    /// Refuses before the start what the new owner would not render the same. Says why, if that cannot be told.
    pub fn check_in_advance(
        &self,
        live: &LiveReader,
        repos: &[PathBuf],
        old_owner: &Value,
        new_owner: &Value,
    ) -> Result<Option<String>> {
        let mut checkouts = Checkouts::open(repos)?;
        if let Ok(objects) = checkouts.rendered(live, old_owner, &self.objects) {
            check_inputs(live, &objects, [old_owner, new_owner])?;
        }
        checkouts.this_cluster_only = true;
        let birth = self.to.presence(harmless(new_owner.clone()), true, &self.from);
        if self.to.transient
            && let Some(parent) = birth.owner(live)?
            && checkouts.of(live, &parent.read()?).is_ok()
            && let Err(why) = checkouts.clone().apply_edits(live, &parent, &birth)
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
        let read = |manifest| from_value::<Kustomization>(manifest).map_err(crate::engine::Error::Failed);
        let (from, to) = (read(old_owner)?, read(new_owner)?);
        if !have_one_source(live, &from, &to)? {
            return Ok(Err("the two have different sources".into()));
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

/// Whether both render the same branch of the same repository.
pub fn have_one_source(live: &LiveReader, one: &Kustomization, other: &Kustomization) -> Result<bool> {
    let line =
        |it: &Kustomization| Result::<_>::Ok(live.find(&it.source())?.map(|source| line_of(&source.json["spec"])));
    Ok(one.source() == other.source() || line(one)?.zip(line(other)?).is_some_and(|(one, other)| one == other))
}
