//! Passing objects from one Kustomization to another: protect, adopt, verify, release.
//!
//! Flux's runs are independent, so every state on the way is safe in any order.
//! Undoing is the same with the sides swapped.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::amendment::{Amendment, managing};
use super::files::{Checkouts, Place};
use super::gate::reinstatement_pending;
use super::side::{SUSPENDED_BY, Side};
use super::stage::{PATIENCE, Stage};
use super::variables::check_inputs;
use crate::areas::flux::Kustomization;
use crate::areas::flux::repo::{Outcome, line_of};
use crate::engine::{Live, Plan, Result};
use crate::refuse;
use crate::sources::{Lean, ObjectRef, Whole, from_value};

const REQUESTED_AT: &str = "reconcile.fluxcd.io/requestedAt";

#[derive(Clone, Serialize, Deserialize)]
pub struct Transfer {
    pub from: Side,
    pub to: Side,
    pub objects: Vec<ObjectRef>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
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

    pub fn phases(&self) -> Vec<Phase> {
        let all = [Phase::Protect, Phase::Suspend, Phase::Adopt, Phase::Verify, Phase::Release, Phase::Sweep];
        all.into_iter().filter(|phase| self.from.transient || !matches!(phase, Phase::Suspend | Phase::Sweep)).collect()
    }

    pub fn title(&self, phase: Phase) -> String {
        let (from, to) = (self.from.object().key, self.to.object().key);
        match phase {
            Phase::Protect => format!("Protect: stop {from} from pruning"),
            Phase::Suspend => format!("Protect: stop {from} from applying"),
            Phase::Adopt => format!("Adopt: let {to} apply the objects"),
            Phase::Verify => format!("Verify that {to} owns every object"),
            Phase::Release if self.from.transient => format!("Release: remove {from}"),
            Phase::Release => format!("Release: let {from} prune again"),
            Phase::Sweep => format!("Release: remove {from} if its parent left it"),
        }
    }

    pub fn plan(&self, phase: Phase, live: &Live, repos: &[PathBuf], message: &str, is_undo: bool) -> Result<Plan> {
        let mut stage = Stage::new(live, repos, is_undo)?;
        stage.checkouts.this_cluster_only = true;
        let removal = self.from.presence(self.from.manifest.clone(), false, &self.to);
        match phase {
            Phase::Protect if is_undo && self.to.transient => return self.reinstate(live, stage, message),
            Phase::Protect => stage.amend(&self.from.disarm())?,
            Phase::Suspend => return self.suspend(live, stage, message),
            Phase::Adopt => self.adopt(live, &mut stage)?,
            Phase::Verify => {}
            Phase::Release | Phase::Sweep => {
                let mut amendments = vec![if self.from.transient { removal } else { self.from.restore("prune") }];
                amendments.extend(["prune", "deletionPolicy"].map(|field| self.to.restore(field)));
                stage.amend(&amendments)?;
            }
        }
        let reminder = stage.checkouts.reminder();
        let mut plan = stage.finish(message)?;
        if matches!(phase, Phase::Release | Phase::Sweep) && !plan.steps.is_empty() {
            self.release_pending(live)?;
            let transfer = self.clone();
            plan.wait("it is safe to release", PATIENCE, move |live| transfer.release_pending(live));
            plan.steps.rotate_right(1);
        }
        if matches!(phase, Phase::Adopt | Phase::Verify) && (plan.changes_anything() || self.unadopted(live)?.is_some())
        {
            let transfer = self.clone();
            let pending =
                move |live: &Live| Ok(transfer.unadopted(live)?.map(|why| format!("waiting for Git: {why}{reminder}")));
            plan.wait(format!("{} owns every object", self.to.object().key), PATIENCE, pending);
        }
        Ok(plan)
    }

    /// An undo's first stage. It takes back the commit that removed the side that is to have the objects again.
    fn reinstate(&self, live: &Live, mut stage: Stage, message: &str) -> Result<Plan> {
        let (object, giver) = (self.to.object(), live.find(&self.from.object())?);
        let taker = live.find(&object)?.filter(|it| !it.meta.is_terminating());
        let parent = live.find_all(&self.to.parent.clone().map(|key| Kustomization::KIND.named(key)))?.pop();
        let subject = self.reversed().title(Phase::Release);
        let restored = match &parent {
            Some(parent) => stage.checkouts.restore(live, parent, &object, &subject),
            None => Ok(None),
        };
        let checkout = match (restored, &taker) {
            (Ok(Some(checkout)), _) => Some(checkout),
            (Err(why), _) if taker.is_some() || self.taker_manifest(giver.as_ref()).is_err() => {
                refuse!("Git no longer declares {object}: {why}, then undo again")
            }
            (_, Some(taker)) if parent.is_some() && managing(live, taker)?.is_none() => {
                refuse!("Git no longer declares {object}: revert the commit \"{subject}\", then undo again")
            }
            (_, Some(_)) => None,
            // Adopting declares it anew from the journal, which must be possible before anything changes.
            (_, None) => self.taker_manifest(giver.as_ref()).map(|_| None)?,
        };
        stage.amend(&self.from.disarm())?;
        let Some((checkout, parent)) = checkout.zip(parent) else { return stage.finish(message) };
        stage.expect(self.to.presence(self.to.manifest.clone(), true, &self.from));
        let mut plan = stage.finish(message)?;
        plan.wait(format!("{} is here to stay", object.key), PATIENCE, move |live| {
            reinstatement_pending(live, &checkout, &parent.meta.key(), &object)
        });
        Ok(plan)
    }

    /// The echo of a request made with the suspension proves that no older run is still active.
    fn suspend(&self, live: &Live, mut stage: Stage, message: &str) -> Result<Plan> {
        let (object, user) = (self.from.object(), live.identity()?.username.clone());
        let Some(giver) = live.find(&object)? else { return stage.finish(message) };
        let token =
            format!("tenure-suspend-{}", giver.meta.generation + i64::from(giver.json["spec"]["suspend"] != true));
        stage.amend(
            &[
                self.from.suspension(Some(&user)),
                vec![Amendment::set(&giver, &["metadata", "annotations", REQUESTED_AT], &token).in_cluster()],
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

    fn adopt(&self, live: &Live, stage: &mut Stage) -> Result<()> {
        let giver = live.find(&self.from.object())?;
        if let Some(giver) = giver.as_ref().map(Whole::read::<Kustomization>).transpose()?
            && (giver.spec.prune || (self.from.transient && !giver.spec.suspend))
        {
            refuse!(
                "{} is no longer protected: its prune or suspend was put back. Undo this move and start again",
                self.from.object()
            );
        }
        let taker = match live.find(&self.to.object())? {
            Some(taker) => {
                // One that came back from Git's history has the suspension, but not its note.
                if taker.meta.annotations.get(SUSPENDED_BY).is_some() || (self.to.transient && self.to.suspend_in_git) {
                    stage.amend(&self.to.suspension(None))?;
                }
                taker.json
            }
            None if !self.to.transient => refuse!("{} no longer exists", self.to.object()),
            None => {
                let manifest = harmless(self.taker_manifest(giver.as_ref())?);
                stage.amend(&[self.to.presence(manifest.clone(), true, &self.from)])?;
                manifest
            }
        };
        // A giver that never came to exist has a manifest, and perhaps files, all the same.
        let giver_json = giver.as_ref().map_or(&self.from.manifest, |it| &it.json);
        if let (Err(why), Some(giver), Some(_)) =
            (self.move_files(live, &mut stage.checkouts, giver_json, &taker)?, &giver, self.unadopted(live)?)
        {
            let destination =
                format!("move these unchanged to {} in the source of {}:", self.to.folder.display(), self.to.object());
            stage.instruct(
                giver,
                &why,
                std::iter::once(destination).chain(self.objects.iter().map(|it| format!("  {it}"))).collect(),
            )?;
        }
        Ok(())
    }

    /// The journal holds no secret, so what was redacted comes from the giver, whose twin the taker is.
    pub fn taker_manifest(&self, giver: Option<&Whole>) -> Result<Value> {
        let mut manifest = self.to.manifest.clone();
        for (field, value) in manifest["spec"]
            .as_object_mut()
            .into_iter()
            .flatten()
            .filter(|(_, it)| it.to_string().contains("<redacted>"))
        {
            match giver.filter(|_| self.from.manifest["spec"][field] == *value) {
                Some(giver) => *value = giver.json["spec"][field].clone(),
                None => refuse!(
                    "the journal does not hold spec.{field} of {}; restore it from Git's history first",
                    self.to.object()
                ),
            }
        }
        Ok(manifest)
    }

    /// Refuses before the start what the taker would not render the same. Says why, if that cannot be told.
    pub fn rehearse(&self, live: &Live, repos: &[PathBuf], giver: &Value, taker: &Value) -> Result<Option<String>> {
        let mut checkouts = Checkouts::open(repos)?;
        if let Ok(objects) = checkouts.rendered(live, giver, &self.objects) {
            check_inputs(live, &objects, [giver, taker])?;
        }
        checkouts.this_cluster_only = true;
        let birth = self.to.presence(harmless(taker.clone()), true, &self.from);
        if self.to.transient
            && let Some(parent) = birth.declarer(live)?
            && checkouts.of(live, &parent.read()?).is_ok()
            && let Err(why) = checkouts.clone().amend(live, &parent, &birth)
        {
            refuse!("{} cannot be declared beside the giver: {why}. Settle that in Git first", self.to.object());
        }
        Ok(self.move_files(live, &mut checkouts, giver, taker)?.err())
    }

    /// The inner error says why the files must be moved by hand.
    fn move_files(&self, live: &Live, checkouts: &mut Checkouts, giver: &Value, taker: &Value) -> Result<Outcome<()>> {
        let read = |manifest| from_value::<Kustomization>(manifest).map_err(crate::engine::Error::Failed);
        let (from, to) = (read(giver)?, read(taker)?);
        if !have_one_source(live, &from, &to)? {
            return Ok(Err("the two have different sources".into()));
        }
        let index = match checkouts.of(live, &from).or_else(|_| checkouts.of(live, &to)) {
            Ok(index) => index,
            // A rename moves no file.
            Err(why) => return Ok(if self.from.folder == self.to.folder { Ok(()) } else { Err(why) }),
        };
        let (from, to) = (
            Place { manifest: giver, folder: self.from.folder.clone() },
            Place { manifest: taker, folder: self.to.folder.clone() },
        );
        match checkouts.relocate(live, index, &from, &to, &self.objects, self.from.transient) {
            Ok(()) => Ok(Ok(())),
            Err(why) => refuse!("the files cannot move unchanged: {why}. Settle that in Git first"),
        }
    }
}

/// Until the release, a new taker can neither prune nor take anything along.
fn harmless(mut manifest: Value) -> Value {
    json_patch::merge(&mut manifest, &json!({"spec": {"prune": false, "deletionPolicy": "Orphan"}}));
    manifest
}

/// Whether both render the same branch of the same repository.
pub fn have_one_source(live: &Live, one: &Kustomization, other: &Kustomization) -> Result<bool> {
    let line =
        |it: &Kustomization| Result::<_>::Ok(live.find(&it.source())?.map(|source| line_of(&source.json["spec"])));
    Ok(one.source() == other.source() || line(one)?.zip(line(other)?).is_some_and(|(one, other)| one == other))
}
