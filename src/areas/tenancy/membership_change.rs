//! The job that every change of a tenant's members is.

use std::collections::HashSet;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::TenancySettings;
use super::members::{PART_NAME, desired};
use super::rbac::{self, Subject};
use super::{ClusterRoleBinding, Membership, Namespace, RoleBinding, ownership};
use crate::engine::{
    ClusterWrite, DesiredChange, Error, Job, JobOutline, LiveReader, Locks, Plan, Result, Tone, differences,
    is_managed, reference_of,
};
use crate::refuse;
use crate::sources::{Access, Object, ObjectRef, Projection, Scope};
use crate::text::{Str, truncated_list};

#[derive(Serialize, Deserialize)]
pub struct MembershipChange {
    pub tenant: Str,
    pub before: Vec<Subject>,
    pub after: Vec<Subject>,
    /// The same change in other clusters, each with its id and its context's name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fleet: Vec<(Str, Str, Self)>,
}

impl MembershipChange {
    pub fn new(tenant: Str, before: Vec<Subject>, after: Vec<Subject>) -> Self {
        Self { tenant, before, after, fleet: Vec::new() }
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
    /// A move would go on to bind a deleted tenant's members. Taking one member out must never have to wait.
    fn locks(&self) -> Locks {
        Locks::holding(self.leading().after.is_empty().then(|| Membership::object(&self.tenant)))
    }

    fn outline(&self) -> JobOutline {
        let verb = match (&self.leading().before[..], &self.leading().after[..]) {
            (_, []) => "Delete",
            ([], _) => "Create",
            _ => "Set the members of",
        };
        let target = Membership::object(&self.tenant);
        JobOutline {
            name: self.tenant.to_string(),
            ..JobOutline::single(format!("{verb} tenant {}", self.tenant), target)
        }
    }

    fn plan(&self, _: usize, live: &LiveReader) -> Result<Plan> {
        if self.fleet.is_empty() {
            return self.plan_in(live);
        }
        let own = std::ptr::eq(self.leading(), self).then(|| Ok((live.clone(), self)));
        let others = self.fleet.iter().map(|(id, name, change)| Result::<_>::Ok((live.require_id(id, name)?, change)));
        let mut plan = Plan::default();
        for part in own.into_iter().chain(others) {
            let (live, change) = part?;
            let mut own = change.plan_in(&live).map_err(|error| error.in_source(live.name()))?;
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
    fn plan_in(&self, live: &LiveReader) -> Result<Plan> {
        let now = Membership::find(live, &self.tenant)?.map(|it| it.members).unwrap_or_default();
        if now != self.before && now != self.after {
            refuse!("the members of {} have changed meanwhile, to {}", self.tenant, truncated_list(&now));
        }
        let joining = self.after.iter().filter(|member| !self.before.contains(member)).collect_vec();
        if let Some(member) = joining.iter().find(|it| is_the_clusters_own(it)) {
            refuse!("{member} is too wide to be a member: it is, or holds, one of the cluster's own controllers");
        }
        if !joining.is_empty() && !live.enforces(live.registry().rule(ownership::ID)?)? {
            refuse!(
                "the API server does not deny under {}, so members could create any namespace; \
                 run `tenure enforce install` first",
                ownership::ID
            );
        }
        let membership = Membership { tenant: self.tenant.clone(), members: self.after.clone() };
        let labelled = Scope::default().labelled(&live.settings().section::<TenancySettings>().label, &self.tenant);
        let namespaces = live.list::<Namespace>(&labelled)?;
        let held = Membership::held_bindings(live, &self.tenant)?;

        let cluster_objects = membership.cluster_objects().into_iter();
        let (cluster_changes, tenants): (Vec<_>, _) = match self.after.is_empty() {
            true => {
                (cluster_objects.rev().map(|object| DesiredChange::Remove(reference_of(&object))).collect(), Vec::new())
            }
            false => (cluster_objects.map(DesiredChange::Ensure).collect(), vec![membership]),
        };
        let bindings = desired(live.settings(), &tenants, namespaces.iter().map(|it| &**it));
        let mut plan = Plan::default();
        plan.reconcile(
            live,
            cluster_changes.into_iter().chain(differences(&held, RoleBinding::KIND, PART_NAME, bindings)),
        )?;
        // Without the right to bind any role, the server reads the role to judge a binding, so the role must be there.
        if now.is_empty() && !live.allows(None, &Access::to("bind", rbac::GROUP, "clusterroles"))? {
            let writes = plan.changes::<ClusterWrite>().cloned().collect_vec();
            plan.steps.clear();
            for ClusterWrite { write, deferred } in writes {
                let deferred = deferred || ClusterRoleBinding::KIND.describes(&write.target());
                plan.change(ClusterWrite { write, deferred });
            }
        }

        let names = || namespaces.iter().map(|it| ObjectRef::new("", "Namespace", it.metadata.key()));
        plan.note(Tone::Good, "Access gained", joining);
        let leaving = self.before.iter().filter(|member| !self.after.contains(member)).collect_vec();
        plan.note(Tone::Warn, "Access lost", &leaving);
        let homes: HashSet<_> = namespaces.iter().map(|it| &it.metadata.name).collect();
        plan.note(Tone::Bad, "Access kept, by bindings that are not tenure's", other_grants(live, &leaving, &homes));
        plan.note(
            Tone::Plain,
            if self.after.is_empty() { "Kept, with their label and contents" } else { "Where members are admins" },
            names(),
        );
        Ok(plan)
    }
}

/// Members are kept out of unlabelled namespaces, so as a member it would be locked out of its work.
fn is_the_clusters_own(subject: &Subject) -> bool {
    let too_wide = [
        "system:authenticated",
        "system:unauthenticated",
        "system:serviceaccounts",
        "system:serviceaccounts:kube-system",
    ];
    let user = subject.identity().username;
    (subject.kind == "Group" && too_wide.contains(&&*subject.name))
        || ["system:kube-", "system:serviceaccount:kube-system:"].iter().any(|start| user.starts_with(start))
}

fn other_grants(live: &LiveReader, subjects: &[&Subject], namespaces: &HashSet<&Str>) -> Vec<String> {
    let bindings = match subjects.first().map(|_| live.list::<RoleBinding>(&Scope::default().cached())) {
        Some(Err(error)) => return vec![format!("cannot be told: {error}")],
        Some(Ok(bindings)) => bindings,
        None => Vec::new(),
    };
    let others = bindings.iter().filter(|it| namespaces.contains(&it.metadata.namespace) && !is_managed(&it.metadata));
    let grants = others.flat_map(|it| it.subjects.iter().map(move |who| (who.bound_in(&it.metadata.namespace), it)));
    grants.filter(|(who, _)| subjects.contains(&who)).map(|(who, it)| format!("{who}: {}", it.reference())).collect()
}
