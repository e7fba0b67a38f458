//! A change of custody, in any number of clusters, with two merges: one adds and switches, and the other takes away.
//!
//! A switch that Flux applies before its grant only fails until the grant is there, and a run that fails prunes
//! nothing. What could destroy is all in the second merge, which is made once every cluster has applied the first.

mod file_move;
mod repointing;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

pub use file_move::FileMove;

use super::accounts::sparing_accounts_in_use;
use super::baseline::Baseline;
use super::declarers::Declarers;
use super::object_edit::{ObjectEdit, in_force, reverted};
use super::stage::{PROOF, SWEEP, StagePlanner, undone};
use super::waits::MoveWait;
use crate::areas::tenancy::Revocation;
use crate::areas::tenancy::rbac::Subject;
use crate::engine::{LiveReader, Plan, Result, Tone};
use crate::sources::ObjectRef;
use crate::text::Str;
use repointing::check_repointed;

#[derive(Clone, Serialize, Deserialize)]
pub struct Custody {
    /// The tenants, as the stages' titles name them.
    pub from: String,
    pub to: String,
    /// The first is the one that the operation is kept in.
    pub clusters: Vec<ClusterCustody>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ClusterCustody {
    pub id: Str,
    /// Its context's name where the move began.
    pub name: Str,
    pub grants: Vec<ObjectEdit>,
    /// The accounts that take over, each with what it must be able to manage.
    pub rights: Vec<(Subject, Vec<ObjectRef>)>,
    /// Accounts, labels and sources' URLs.
    pub switches: Vec<ObjectEdit>,
    /// What a switch of a patch or a variable brings about in other objects.
    pub consequences: Vec<ObjectEdit>,
    /// Ask the Kustomizations that were switched to run. One that ran before its grant would wait for its interval.
    pub requests: Vec<ObjectEdit>,
    pub revocations: Vec<ObjectEdit>,
    /// Who loses access, also through the bindings that they add during the move.
    #[serde(default)]
    pub departures: Vec<Revocation>,
    pub files: Vec<FileMove>,
    pub baseline: Baseline,
    pub declarers: Declarers,
}

#[derive(Clone, Copy, PartialEq)]
pub enum CustodyStage {
    /// Files may be on their way to another Kustomization, so an undo first lets the move's last commit arrive.
    CatchUp,
    Grant,
    Rights,
    Switch,
    Revoke,
    Sweep,
    Proof,
}

impl Custody {
    pub fn stages(&self, is_undo: bool) -> Vec<(String, CustodyStage)> {
        let Self { from, to, .. } = self;
        let titled = |title: String| if is_undo { undone(&title) } else { title };
        let changes_owners = self.clusters.iter().flat_map(|it| &it.files).any(|it| it.owners.is_some());
        let stages = [
            ("Let Flux apply the move's last commit".into(), CustodyStage::CatchUp),
            (titled(format!("Give {to} access, and switch to it")), CustodyStage::Grant),
            ("Check the rights of the new accounts".into(), CustodyStage::Rights),
            ("Switch what is not in Git".into(), CustodyStage::Switch),
            (titled(format!("Take access away from {from}")), CustodyStage::Revoke),
            (SWEEP.into(), CustodyStage::Sweep),
            (PROOF.into(), CustodyStage::Proof),
        ];
        stages.into_iter().skip(usize::from(!(is_undo && changes_owners))).collect()
    }

    pub fn readers(&self, live: &LiveReader) -> Result<Vec<LiveReader>> {
        self.clusters.iter().map(|it| live.require_id(&it.id, &it.name)).collect()
    }

    pub fn reversed(self) -> Self {
        Self {
            from: self.to,
            to: self.from,
            clusters: self.clusters.into_iter().map(ClusterCustody::reversed).collect(),
        }
    }

    pub fn plan<'a>(
        &'a self,
        stage: CustodyStage,
        mut planner: StagePlanner<'a>,
        readers: &[LiveReader],
    ) -> Result<Plan> {
        let mut steps = Surroundings::default();
        for (cluster, live) in self.clusters.iter().zip(readers) {
            planner.turn_to(live, &cluster.declarers);
            let mut own = cluster.plan(stage, &mut planner)?;
            if stage == CustodyStage::Grant && planner.is_undo() {
                own.after.sections.push(cluster.baseline.section());
            }
            if readers.len() > 1 {
                own.after.sections = own.after.sections.into_iter().map(|it| it.in_source(live.name())).collect();
            }
            steps.before.append(own.before);
            steps.after.append(own.after);
            steps.in_use.extend(own.in_use);
        }
        if stage == CustodyStage::Revoke {
            self.move_files(&mut planner, readers)?;
        }
        let Surroundings { before: mut plan, after, in_use } = steps;
        plan.append(planner.finish()?);
        plan.append(after);
        // People lose their access first, so that none of them can hold the move up for good.
        match stage == CustodyStage::Revoke && plan.changes_anything() {
            true => plan.note(Tone::Warn, "Its account stays for now", in_use),
            false => plan.objections.extend(in_use),
        }
        Ok(plan)
    }

    /// After all the clusters' edits, since those look for each file where its cluster has it now.
    fn move_files<'a>(&'a self, planner: &mut StagePlanner<'a>, readers: &[LiveReader]) -> Result<()> {
        for (cluster, live) in self.clusters.iter().zip(readers) {
            planner.turn_to(live, &cluster.declarers);
            cluster.files.iter().try_for_each(|files| files.plan(planner, &cluster.revocations))?;
        }
        if planner.is_undo() {
            let objects = |edits: &[ObjectEdit]| edits.iter().map(ObjectEdit::object).collect_vec();
            let redeclared = self.clusters.iter().flat_map(|it| objects(&it.grants)).collect_vec();
            let moved = self.clusters.iter().flat_map(|it| &it.files).flat_map(|it| it.objects.clone());
            let edited =
                self.clusters.iter().flat_map(|it| objects(&it.switches)).chain(moved).chain(redeclared.clone());
            planner.checkouts.put_back_the_layout(&redeclared, &edited.collect_vec())?;
        }
        Ok(())
    }
}

/// What a stage has around its edits.
#[derive(Default)]
struct Surroundings {
    before: Plan,
    after: Plan,
    /// Why an old account cannot go yet.
    in_use: Vec<String>,
}

impl ClusterCustody {
    fn reversed(self) -> Self {
        let inverse = |edits: &[ObjectEdit]| edits.iter().rev().map(ObjectEdit::inverse).collect();
        Self {
            grants: inverse(&self.revocations),
            // The old accounts get back the very bindings that they had.
            rights: Vec::new(),
            switches: inverse(&self.switches),
            consequences: inverse(&self.consequences),
            requests: inverse(&self.requests),
            revocations: inverse(&self.grants),
            departures: Vec::new(),
            files: self.files.into_iter().rev().map(FileMove::reversed).collect(),
            ..self
        }
    }

    fn edits_in_force(&self, with_revocations: bool) -> Vec<&ObjectEdit> {
        let revocations = self.revocations.iter().filter(|_| with_revocations);
        in_force(&self.grants.iter().chain(&self.switches).chain(revocations).collect_vec())
    }

    fn access_proof(&self, live: &LiveReader) -> Result<Plan> {
        let mut plan = Plan::default();
        for departure in &self.departures {
            plan.append(departure.unbind(live)?);
            plan.append(departure.proof(live)?);
        }
        Ok(plan)
    }

    fn plan(&self, stage: CustodyStage, planner: &mut StagePlanner) -> Result<Surroundings> {
        let (live, mut around) = (&planner.live.clone(), Surroundings::default());
        match stage {
            CustodyStage::CatchUp => self.files.iter().try_for_each(|files| files.catch_up(planner))?,
            CustodyStage::Grant => {
                around.after.sections.extend(check_repointed(live, &self.switches, &mut planner.checkouts)?);
                let marks: Vec<_> =
                    self.files.iter().map(|it| it.marks(live, &self.revocations)).flatten_ok().try_collect()?;
                let grants =
                    self.grants.iter().map(|grant| self.files.iter().fold(grant.clone(), |grant, it| it.marked(grant)));
                planner.apply_edits(&grants.chain(marks).collect_vec())?;
                planner.apply_in_git(&self.switches)?;
            }
            CustodyStage::Rights => {
                let rights = self.rights.iter().map(|(account, objects)| (account, &objects[..])).collect_vec();
                around.after = planner.await_rights(&rights, &self.grants)?;
            }
            CustodyStage::Switch => {
                planner.apply_edits(&[&reverted(live, &self.grants)?[..], &self.switches, &self.requests].concat())?;
                let mut due = Vec::new();
                for edit in reverted(live, &self.consequences)? {
                    due.extend(edit.owner(live)?.map(|owner| (owner.meta.key(), edit)));
                }
                planner.foresee(due)?;
            }
            CustodyStage::Revoke | CustodyStage::Sweep => {
                let (free, in_use) = sparing_accounts_in_use(live, &self.revocations)?;
                let mut due = reverted(live, self.edits_in_force(false))?;
                due.retain(|earlier| !self.revocations.iter().any(|edit| edit.supersedes(earlier)));
                due.extend(free);
                for files in &self.files {
                    match stage {
                        CustodyStage::Revoke => files.await_marks(live, &self.revocations, &mut around.before)?,
                        _ => due.extend(files.leftover_marks(live)?),
                    }
                }
                planner.apply_edits(&due)?;
                around.in_use = in_use;
            }
            CustodyStage::Proof if live.is_forecast() => around.after = self.access_proof(live)?,
            CustodyStage::Proof => {
                // By now no member can tell Flux to skip an object again.
                planner.settle_in_git(&self.edits_in_force(true))?;
                for change in self.files.iter().filter_map(|files| files.owner_change(&self.revocations)) {
                    if change.unadopted(live)?.is_some() {
                        around.after.wait(live, MoveWait::Adopted(change));
                    }
                }
                around.after.append(self.access_proof(live)?);
                around.after.append(self.baseline.proof(live)?);
            }
        }
        Ok(around)
    }
}
