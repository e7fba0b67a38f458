//! A namespace's files going from one tenant's folder to another's.
//!
//! If another Kustomization renders the new folder, the old one would prune the objects. So the first merge marks them
//! not to be pruned, and the second moves them without the marker. The old owner's label then never comes without the
//! marker, whichever of the two runs first.

use std::path::PathBuf;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::areas::flux::moves::checkouts::{Checkouts, Location, find, render};
use crate::areas::flux::moves::forecast::{assume_applied, assume_dropped};
use crate::areas::flux::moves::gate::OwnerChange;
use crate::areas::flux::moves::object_edit::{ObjectEdit, managing, reverted};
use crate::areas::flux::moves::stage::StagePlanner;
use crate::areas::flux::moves::waits::MoveWait;
use crate::areas::flux::repo::{RepoError, RepoResult};
use crate::areas::flux::{Kustomization, has_marker};
use crate::engine::{LiveReader, Plan, Result, Tone};
use crate::refuse;
use crate::sources::{Key, ObjectRef, Projection, RawObject};

const MARKER: [&str; 3] = ["metadata", "annotations", "kustomize.toolkit.fluxcd.io/prune"];

#[derive(Clone, Serialize, Deserialize)]
pub struct FileMove {
    pub objects: Vec<ObjectRef>,
    pub from: PathBuf,
    pub to: PathBuf,
    /// The Kustomizations of the two folders. Without them one renders both, and nothing changes in the cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owners: Option<[Key; 2]>,
    /// Those of the objects that had the marker before, and keep it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unprunable: Vec<ObjectRef>,
}

fn mark(object: &ObjectRef) -> ObjectEdit {
    ObjectEdit::set_from(object.clone(), &MARKER, &Value::Null, "disabled")
}

impl FileMove {
    pub fn reversed(self) -> Self {
        Self { from: self.to, to: self.from, owners: self.owners.map(|[from, to]| [to, from]), ..self }
    }

    /// The objects that change owners, and so get the marker for a while.
    fn marked_objects(&self) -> impl Iterator<Item = &ObjectRef> {
        self.objects.iter().filter(|it| self.owners.is_some() && !self.unprunable.contains(it))
    }

    pub fn owner_change(&self, revocations: &[ObjectEdit]) -> Option<OwnerChange> {
        let [from, to] = self.owners.clone()?;
        let stays = |it: &&ObjectRef| !revocations.iter().any(|edit| edit.is_removal() && edit.object() == **it);
        Some(OwnerChange {
            from,
            to,
            objects: self.objects.iter().filter(stays).cloned().collect(),
            removes_old_owner: false,
        })
    }

    /// The edits that mark what the old owner still lists.
    pub fn marks(&self, live: &LiveReader, revocations: &[ObjectEdit]) -> Result<Vec<ObjectEdit>> {
        let Some(OwnerChange { from, objects, .. }) = self.owner_change(revocations) else { return Ok(Vec::new()) };
        let listed = live.get::<Kustomization>(&from)?.iter().flat_map(Kustomization::objects).collect_vec();
        Ok(self.marked_objects().filter(|it| objects.contains(it) && listed.contains(it)).map(mark).collect())
    }

    /// An object that is yet to be made has the marker from the start.
    pub fn marked(&self, mut grant: ObjectEdit) -> ObjectEdit {
        if self.marked_objects().contains(&grant.object())
            && let ObjectEdit::Presence { manifest, present: true, .. } = &mut grant
        {
            json_patch::merge(manifest, &json!({"metadata": {"annotations": {MARKER[2]: "disabled"}}}));
        }
        grant
    }

    /// A marker that someone has taken off comes back with the old owner's next run.
    pub fn await_marks(&self, live: &LiveReader, revocations: &[ObjectEdit], plan: &mut Plan) -> Result<()> {
        let (Some([old_owner, _]), mut edits) = (&self.owners, Vec::new()) else { return Ok(()) };
        for edit in reverted(live, &self.marks(live, revocations)?)? {
            edits.extend(edit.owner(live)?.filter(|it| it.meta.key() == *old_owner).map(|_| edit));
        }
        if !edits.is_empty() {
            plan.wait(live, MoveWait::Applied { edits });
        }
        Ok(())
    }

    /// Takes off the markers that tenure had to set in the cluster, where Flux passed an object over.
    pub fn leftover_marks(&self, live: &LiveReader) -> Result<Vec<ObjectEdit>> {
        let found = if live.is_forecast() { Vec::new() } else { live.find_all(self.marked_objects())? };
        let is_tenures = |it: &&RawObject| {
            has_marker(&it.meta, "prune", "disabled")
                && crate::areas::flux::flux_owns(it, &MARKER.map(Into::into)) == Some(false)
        };
        Ok(found.iter().filter(is_tenures).map(|it| mark(&it.reference()).inverse().in_cluster()).collect())
    }

    fn owners(&self, live: &LiveReader) -> Result<Vec<RawObject>> {
        self.owners.iter().flatten().map(|key| live.require(&Kustomization::KIND.named(key.clone()))).collect()
    }

    /// Has the stage wait until both owners have applied all that the checkouts hold.
    pub fn catch_up(&self, planner: &mut StagePlanner) -> Result<()> {
        for owner in self.owners(&planner.live)? {
            _ = planner.checkouts.for_editing(&planner.live, &owner);
        }
        Ok(())
    }

    /// Says why the files have to stay, if they do.
    pub fn make(&self, live: &LiveReader, checkouts: &mut Checkouts) -> Result<Option<RepoError>> {
        let mut owners = self.owners(live)?;
        if owners.is_empty() {
            let anchor = live.find_all(self.objects.first())?.pop();
            owners.extend(anchor.map(|it| managing(live, &it)).transpose()?.flatten());
        }
        let Some((from, to)) = owners.first().zip(owners.last()) else { return Ok(None) };
        let mut moved = checkouts.clone();
        let outcome = moved.for_editing(live, from).or_else(|_| moved.for_editing(live, to)).and_then(|index| {
            let place = |owner, folder: &PathBuf| Location { manifest: owner, folder: folder.clone() };
            let is_one_owner = self.owners.is_none();
            moved.relocate(
                live,
                index,
                &place(&from.json, &self.from),
                &place(&to.json, &self.to),
                &self.objects,
                is_one_owner,
            )?;
            self.set_marks(live, &mut moved, to, false)
        });
        Ok(outcome.map(|()| *checkouts = moved).err())
    }

    /// In the files of one owner, on those of the objects that it renders.
    pub fn set_marks(
        &self,
        live: &LiveReader,
        checkouts: &mut Checkouts,
        owner: &RawObject,
        on: bool,
    ) -> RepoResult<()> {
        let Some(_) = self.owners else { return Ok(()) };
        let index = checkouts.for_editing(live, owner)?;
        let rendered = render(live, &checkouts.trees[index], &owner.json)?;
        let edits = self.marked_objects().filter(|it| find(&rendered, it).is_some()).map(mark);
        edits
            .map(|it| if on { it } else { it.inverse() })
            .try_for_each(|edit| checkouts.apply_edit(live, owner, &edit, &[]))
    }

    /// The part of the second merge.
    pub fn plan(&self, planner: &mut StagePlanner, revocations: &[ObjectEdit]) -> Result<()> {
        let live = &planner.live.clone();
        let staying = self.make(live, &mut planner.checkouts)?;
        let Some(change) = self.owner_change(revocations) else {
            planner.plan.note(Tone::Warn, format!("The files stay in {}", self.from.display()), staying);
            return Ok(());
        };
        match (staying, change.unadopted(live)?) {
            (Some(why @ RepoError::NoCheckout { .. }), Some(_)) => {
                let task = format!("move these to {}, without their annotation {}:", self.to.display(), MARKER[2]);
                let lines = std::iter::once(task).chain(change.objects.iter().map(|it| format!("  {it}"))).collect();
                planner.instruct(&self.owners(live)?[0], &why, lines)?;
                self.marked_objects().for_each(|it| planner.expect(mark(it).inverse()));
            }
            (Some(why), Some(_)) => refuse!("the files cannot move unchanged: {why}. Settle that in Git first"),
            _ => {}
        }
        assume_applied(live, &mut planner.plan, &change.to, &change.objects)?;
        assume_dropped(live, &mut planner.plan, &change.from, &change.objects)
    }
}
