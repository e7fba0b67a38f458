//! `tenant delete`: its members' access, and on request its namespaces with all that must go before them.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::delete::Deletion;
use crate::areas::tenancy::{MembershipChange, Namespace, PinnedObject, tenant_form};
use crate::engine::{Form, Job, JobOutline, LiveReader, Locks, Operation, Plan, Result, Risk, Row};
use crate::sources::{Key, Projection, RawObject, Scope};
use crate::text::{Str, count, truncated_list};
use crate::{misuse, not_found, refuse};

/// Take away a tenant's members and their access
#[derive(clap::Args)]
pub struct DeleteTenant {
    /// The tenant
    name: Str,
    /// Delete its namespaces too, after the service instances in them
    #[arg(long)]
    with_namespaces: bool,
}

#[derive(Serialize, Deserialize)]
pub struct TenantDeletion {
    #[serde(flatten)]
    members: MembershipChange,
    /// The groups and kinds to delete from the namespaces first, in this order.
    #[serde(default)]
    first: Vec<(Str, Str)>,
    #[serde(default)]
    namespaces: Option<Deletion>,
}

impl Operation for DeleteTenant {
    const NAME: &'static str = "tenant delete";
    const EXAMPLE: &'static str = "tenure tenant delete blue --with-namespaces --dry-run";
    type Job = TenantDeletion;

    fn offer(rows: &[&Row]) -> Option<Form> {
        tenant_form(rows, "name")
    }

    fn begin(self, live: &LiveReader) -> Result<TenantDeletion> {
        let (name, members) = (&self.name, MembershipChange::dissolving(live, &self.name)?);
        let nobody = MembershipChange::new(name.clone(), Vec::new(), Vec::new());
        let labelled = nobody.revocation(live)?.namespaces;
        match &members {
            None if labelled.is_empty() => not_found!("{name} has neither members nor labelled namespaces here"),
            None if !self.with_namespaces => misuse!(
                "{name} is only a label on {}, and has no members to take away; --with-namespaces deletes those",
                truncated_list(&labelled)
            ),
            _ => {}
        }
        let mut job = TenantDeletion { members: members.unwrap_or(nobody), first: Vec::new(), namespaces: None };
        if self.with_namespaces && !labelled.is_empty() {
            let found =
                live.find_all(&labelled.iter().map(|it| Namespace::KIND.named(Key::global(it))).collect_vec())?;
            job.namespaces = Some(Deletion::of(live, found.iter().map(PinnedObject::of).collect())?);
            let kinds = live.registry().areas.iter().flat_map(|area| area.deleted_before_their_namespace);
            for kind in kinds.map(|kind| (kind.group.into(), kind.name.into())) {
                let is_there = !job.contents(live, &kind)?.is_empty();
                job.first.extend(is_there.then_some(kind));
            }
        }
        Ok(job)
    }
}

impl TenantDeletion {
    /// Read anew at each stage, as members can add more until they have lost their access.
    fn contents(&self, live: &LiveReader, (group, kind): &(Str, Str)) -> Result<Vec<RawObject>> {
        let mut all = Vec::new();
        for namespace in self.namespaces.iter().flat_map(|it| &it.targets) {
            if namespace.find(live)?.is_some() {
                all.extend(live.list_raw(group, kind, &Scope::within(&namespace.object.key.name))?);
            }
        }
        Ok(all)
    }
}

impl Job for TenantDeletion {
    fn outline(&self) -> JobOutline {
        let mut outline = self.members.outline();
        if let Some(namespaces) = &self.namespaces {
            outline.title += &format!(" and {}", count(namespaces.targets.len(), "namespace"));
            outline.stages.extend(self.first.iter().map(|(_, kind)| format!("Delete its {kind}s")));
            outline.stages.push(namespaces.outline().title);
        }
        outline
    }

    /// Taking access away holds nothing, so that it never has to wait.
    fn locks(&self) -> Locks {
        let namespaces = self.namespaces.iter().flat_map(|it| &it.targets).map(|it| it.object.clone());
        Locks::holding(namespaces.chain(self.namespaces.as_ref().map(|_| self.members.outline().target)))
    }

    fn plan(&self, stage: usize, live: &LiveReader) -> Result<Plan> {
        let Some(namespaces) = &self.namespaces else { return self.members.plan(stage, live) };
        let labelled = self.members.revocation(live)?.namespaces;
        for namespace in namespaces.targets.iter().filter(|it| !labelled.contains(&it.object.key.name)) {
            if namespace.find(live)?.is_some() {
                refuse!(
                    "{} is no longer {}'s; `tenure ops abandon` closes this",
                    namespace.object,
                    self.members.tenant
                );
            }
        }
        match stage.checked_sub(self.members.outline().stages.len()).map(|at| self.first.get(at)) {
            None if stage == 0 => self.members.plan(stage, live),
            // What access is left goes with the namespaces.
            None => Ok(Plan { risk: Risk::Routine, ..self.members.revocation(live)?.unbind(live)? }),
            Some(Some(kind)) => {
                Deletion::of(live, self.contents(live, kind)?.iter().map(PinnedObject::of).collect())?.plan(0, live)
            }
            Some(None) => namespaces.plan(0, live),
        }
    }

    fn undo(&self) -> Result<Self> {
        if self.namespaces.is_some() {
            refuse!("{} cannot be undone", self.outline().title);
        }
        Ok(Self { members: self.members.undo()?, first: Vec::new(), namespaces: None })
    }
}
