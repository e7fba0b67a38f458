//! The job that every change of a tenant's members is.

use std::collections::HashSet;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::members::desired;
use super::rbac::{self, Subject};
use super::revocation::Revocation;
use super::tampering::EVERYONE;
use super::{ClusterRoleBinding, Membership, Namespace, TenancySettings, ownership};
use crate::engine::{
    Cascade, ClusterWrite, DesiredChange, Error, Job, JobOutline, LiveReader, Plan, Result, Risk, Tone, reference_of,
};
use crate::refuse;
use crate::sources::{Access, Action, Key, Projection, Scope, Write};
use crate::text::{Str, truncated_list};

#[derive(Serialize, Deserialize)]
pub struct MembershipChange {
    pub tenant: Str,
    pub before: Vec<Subject>,
    pub after: Vec<Subject>,
    /// They lose their access too, and are no members.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    guests: Vec<Subject>,
    /// A second stage takes those who leave out of other bindings. Journals of earlier releases have none.
    #[serde(default)]
    sweeps: bool,
    /// The same change in other clusters, each with its id and its context's name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fleet: Vec<(Str, Str, Self)>,
}

impl MembershipChange {
    pub fn new(tenant: Str, before: Vec<Subject>, after: Vec<Subject>) -> Self {
        Self {
            tenant,
            sweeps: before.iter().any(|it| !after.contains(it)),
            before,
            after,
            guests: Vec::new(),
            fleet: Vec::new(),
        }
    }

    pub fn with_guests(self, guests: Vec<Subject>) -> Self {
        Self { sweeps: self.sweeps || !guests.is_empty(), guests, ..self }
    }

    /// One change for each cluster that `begin` finds the tenant in.
    pub fn in_each(clusters: &[LiveReader], begin: impl Fn(&LiveReader) -> Result<Self>) -> Result<Self> {
        let (mut home, mut fleet, mut missing) = (None, Vec::new(), None);
        for (at, live) in clusters.iter().enumerate() {
            match begin(live) {
                Ok(change) if at == 0 => home = Some(change),
                Ok(change) => fleet.push((live.id()?, live.name().clone(), change)),
                Err(error @ Error::NotFound(_)) => missing = Some(error),
                Err(error) if clusters.len() > 1 => return Err(error.in_source(live.name())),
                Err(error) => return Err(error),
            }
        }
        let absent =
            fleet.first().map(|(.., first): &(_, _, Self)| Self::new(first.tenant.clone(), Vec::new(), Vec::new()));
        match (home.or(absent), missing) {
            (Some(home), _) => Ok(Self { fleet, ..home }),
            (None, missing) => Err(missing.unwrap_or(Error::NotFound("no cluster is connected".into()))),
        }
    }

    /// In a fleet, the cluster that the operation starts on may not have the tenant.
    fn leading(&self) -> &Self {
        self.fleet.first().filter(|_| self.before.is_empty() && self.after.is_empty()).map_or(self, |(.., first)| first)
    }
}

impl Job for MembershipChange {
    fn outline(&self) -> JobOutline {
        let verb = match (&self.leading().before[..], &self.leading().after[..]) {
            (_, []) => "Delete",
            ([], _) => "Create",
            _ => "Set the members of",
        };
        let target = Membership::object(&self.tenant);
        let mut outline = JobOutline::single(format!("{verb} tenant {}", self.tenant), target);
        if self.sweeps || self.fleet.iter().any(|(.., it)| it.sweeps) {
            outline.stages.push("Take them out of other bindings, and ask the server what they can still do".into());
        }
        JobOutline { name: self.tenant.to_string(), ..outline }
    }

    fn plan(&self, stage: usize, live: &LiveReader) -> Result<Plan> {
        if self.fleet.is_empty() {
            return self.plan_in(stage, live);
        }
        let own = std::ptr::eq(self.leading(), self).then(|| Ok((live.clone(), self)));
        let others = self.fleet.iter().map(|(id, name, change)| Result::<_>::Ok((live.require_id(id, name)?, change)));
        let mut plan = Plan { risk: self.leading().risk(), ..Plan::default() };
        for part in own.into_iter().chain(others) {
            let (live, change) = part?;
            let mut own = change.plan_in(stage, &live).map_err(|error| error.in_source(live.name()))?;
            own.sections = own.sections.into_iter().map(|it| it.in_source(live.name())).collect();
            plan.append(own);
        }
        Ok(plan)
    }

    fn undo(&self) -> Result<Self> {
        let fleet =
            self.fleet.iter().map(|(id, name, change)| Result::<_>::Ok((id.clone(), name.clone(), change.undo()?)));
        Ok(Self {
            fleet: fleet.try_collect()?,
            ..Self::new(self.tenant.clone(), self.after.clone(), self.before.clone())
        })
    }
}

impl MembershipChange {
    /// Nothing that a member has done may make taking their access away need more than `--yes`.
    fn risk(&self) -> Risk {
        if self.after.is_empty() { Risk::High } else { Risk::Routine }
    }

    fn labelled(&self, live: &LiveReader) -> Scope {
        Scope::default().labelled(&live.settings().section::<TenancySettings>().label, &self.tenant)
    }

    pub fn revocation(&self, live: &LiveReader) -> Result<Revocation> {
        Ok(Revocation {
            leaving: self
                .before
                .iter()
                .filter(|member| !self.after.contains(member))
                .chain(&self.guests)
                .cloned()
                .collect(),
            namespaces: live
                .list::<Namespace>(&self.labelled(live))?
                .iter()
                .map(|it| it.metadata.name.clone())
                .collect(),
            leaves_no_owner: self.after.is_empty(),
        })
    }

    /// The first stage writes only what members cannot, so nothing that they do can get it refused.
    fn plan_in(&self, stage: usize, live: &LiveReader) -> Result<Plan> {
        let (revocation, mut plan) = (self.revocation(live)?, Plan { risk: self.risk(), ..Plan::default() });
        if stage > 0 {
            plan.append(revocation.unbind(live)?);
            plan.append(revocation.proof(live)?);
            return Ok(Plan { risk: Risk::Routine, ..plan });
        }
        let now = Membership::find(live, &self.tenant)?.map(|it| it.members).unwrap_or_default();
        if now != self.before && now != self.after {
            refuse!("the members of {} have changed meanwhile, to {}", self.tenant, truncated_list(&now));
        }
        let joining = self.after.iter().filter(|member| !self.before.contains(member)).collect_vec();
        let membership = Membership { tenant: self.tenant.clone(), members: self.after.clone() };
        if joining.is_empty() && !revocation.leaving.is_empty() || self.after.is_empty() {
            self.take_access(live, &membership, &revocation, &mut plan)?;
        } else {
            self.give_access(live, membership, &joining, now.is_empty(), &mut plan)?;
        }
        plan.note(Tone::Good, "Access gained", joining);
        plan.note(Tone::Warn, "Access lost", &revocation.leaving);
        plan.note(
            Tone::Plain,
            if self.after.is_empty() { "The tenant's namespaces" } else { "Where members are admins" },
            revocation.namespaces.iter().map(|name| Namespace::KIND.named(Key::global(name))),
        );
        Ok(plan)
    }

    fn give_access(
        &self,
        live: &LiveReader,
        membership: Membership,
        joining: &[&Subject],
        is_new: bool,
        plan: &mut Plan,
    ) -> Result<()> {
        if let Some(member) = joining.iter().find(|it| is_the_clusters_own(it)) {
            refuse!("{member} is too wide to be a member: it is, or holds, one of the cluster's own controllers");
        }
        if !live.enforces(live.registry().rule(ownership::ID)?)? {
            refuse!(
                "the API server does not deny under {}, so members could create any namespace; \
                 run `tenure enforce install` first",
                ownership::ID
            );
        }
        let (cluster_wide, mut own) = ([Membership::role(&self.tenant, true), membership.binding()], Plan::default());
        let namespaces = live.list::<Namespace>(&self.labelled(live))?;
        let bindings = desired(live.settings(), &[membership], namespaces.iter().map(|it| &**it));
        own.reconcile(live, cluster_wide.into_iter().chain(bindings).map(DesiredChange::Ensure))?;
        // Without the right to bind any role, the server reads the role to judge a binding, so the role must be there.
        let awaits_role = is_new && !live.allows(None, &Access::to("bind", rbac::GROUP, "clusterroles"))?;
        for ClusterWrite { write, deferred } in own.changes::<ClusterWrite>().cloned() {
            let deferred = deferred || awaits_role && ClusterRoleBinding::KIND.describes(&write.target());
            plan.change(ClusterWrite { write, deferred });
        }
        Ok(())
    }

    fn take_access(
        &self,
        live: &LiveReader,
        rest: &Membership,
        revocation: &Revocation,
        plan: &mut Plan,
    ) -> Result<()> {
        let held = Membership::held_bindings(live, &self.tenant)?;
        let (own, is_over) = (held.iter().filter(|it| it.meta.name.starts_with("tenure:")), rest.members.is_empty());
        if !is_over {
            plan.reconcile(live, [DesiredChange::Ensure(rest.binding())])?;
            own.filter_map(|it| revocation.unbinding(it)).for_each(|write| plan.write(write));
            return Ok(());
        }
        let cluster_wide = [rest.binding(), Membership::role(&self.tenant, false)];
        plan.reconcile(live, cluster_wide.iter().map(|it| DesiredChange::Remove(reference_of(it))))?;
        // A member may have made a binding the owner of their objects, which would go with it.
        let losses = Cascade::of_pruning(live, own.clone())?.losses;
        let owners: HashSet<_> = losses.iter().filter_map(|it| Some(&losses[it.cause?].meta.uid)).collect();
        for binding in own {
            if binding.meta.finalizers.is_empty() && !owners.contains(&binding.meta.uid) {
                plan.write(Write::new(binding.clone(), Action::Delete));
            } else if !binding.json["subjects"].is_null() {
                plan.write(Write::patch(binding.clone(), serde_json::json!({"subjects": null})));
            }
        }
        Ok(())
    }
}

/// Members are kept out of unlabelled namespaces, so as a member it would be locked out of its work.
fn is_the_clusters_own(subject: &Subject) -> bool {
    let user = subject.identity().username;
    (subject.is_group() && (EVERYONE.contains(&&*subject.name) || subject.name == "system:serviceaccounts:kube-system"))
        || ["system:kube-", "system:serviceaccount:kube-system:"].iter().any(|start| user.starts_with(start))
}
