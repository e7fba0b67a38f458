//! Taking people's access to namespaces away, and asking the API server what they can still do.

use std::collections::HashSet;
use std::time::Duration;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::former_members::{FormerMembers, KEPT_ACCESS};
use super::kept_access::{self, KeptAccess};
use super::rbac::{self, Subject};
use super::{Namespace, RoleBinding, TenancySettings};
use crate::engine::{LiveReader, Plan, Result, Tone, WaitCondition, is_managed};
use crate::sources::{Access, Action, Key, Projection, RawObject, Scope, Write};
use crate::text::{Str, truncated_list};

/// Past this many namespaces, one list across the cluster is quicker.
const LISTED_SINGLY: usize = 6;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Revocation {
    pub leaving: Vec<Subject>,
    pub namespaces: Vec<Str>,
    /// Nobody is left to answer for the guests that the members have let in.
    #[serde(default)]
    pub leaves_no_owner: bool,
}

impl Revocation {
    /// Every binding in the namespaces, whatever its name and labels say.
    fn bindings(&self, live: &LiveReader) -> Result<Vec<RawObject>> {
        let scopes = match self.namespaces.len() > LISTED_SINGLY {
            true => vec![Scope::default()],
            false => self.namespaces.iter().map(|name| Scope::within(name)).collect(),
        };
        let lists = scopes.iter().map(|scope| live.list_raw(rbac::GROUP, RoleBinding::KIND.name, scope));
        let homes: HashSet<_> = self.namespaces.iter().collect();
        lists.flatten_ok().filter_ok(|it| homes.contains(&it.meta.namespace)).collect()
    }

    /// The write that takes those who leave out of a binding. An edit, unlike a deletion, is held up by no finalizer
    /// and takes nothing along.
    pub fn unbinding(&self, binding: &RawObject) -> Option<Write> {
        let is_leaving = |bound: &Value| {
            let bound = Subject::deserialize(bound).unwrap_or_default().bound_in(&binding.meta.namespace);
            self.leaving.iter().any(|it| it.is_same_as(&bound))
        };
        let (leaving, staying): (Vec<_>, Vec<_>) =
            binding.json["subjects"].as_array()?.iter().partition(|it| is_leaving(it));
        let staying = Some(staying).filter(|it| !it.is_empty());
        leaving.first().map(|_| Write::patch(binding.clone(), json!({"subjects": staying})))
    }

    /// Takes them out of every binding that names them.
    pub fn unbind(&self, live: &LiveReader) -> Result<Plan> {
        let mut plan = Plan::default();
        for write in self.bindings(live)?.iter().filter_map(|it| self.unbinding(it)) {
            let (binding, role) = (&write.object, write.object.read::<RoleBinding>()?.role_ref);
            let roles = format!("{}s", role.kind.to_lowercase());
            if live.allows(None, &Access::to("bind", rbac::GROUP, &roles).on(&binding.meta.namespace, &role.name))? {
                plan.write(write);
                continue;
            }
            // RBAC lets only those who may grant a role edit its binding's subjects. Deleting it takes no such right.
            if !binding.meta.finalizers.is_empty() && !binding.meta.is_terminating() {
                plan.write(Write::patch(binding.clone(), json!({"metadata": {"finalizers": null}})));
            }
            plan.write(Write::new(binding.clone(), Action::Delete).pinned_by_uid());
        }
        let foreign = plan.writes().filter(|it| !is_managed(&it.object.meta)).map(Write::target).unique().collect_vec();
        plan.note(
            Tone::Warn,
            "They leave these too. If Git declares one, take them out there, or it comes back",
            foreign,
        );
        Ok(plan)
    }

    /// What is left once `unbind` has run: named, recorded for `check`, and held against the server's own answers.
    pub fn proof(&self, live: &LiveReader) -> Result<Plan> {
        let (mut plan, bindings) = (Plan::default(), self.bindings(live)?);
        if self.leaving.is_empty() || self.namespaces.is_empty() {
            return Ok(plan);
        }
        let bound: Vec<RoleBinding> = bindings.iter().map(RawObject::read).try_collect()?;
        let lasting = &live.settings().section::<TenancySettings>().lasting_bindings;
        let kept = kept_access::foreseen(live, &self.leaving, &bound, self.leaves_no_owner)?;
        let (meant, unmeant): (Vec<_>, Vec<_>) = kept.iter().partition(|it| it.is_through_one_of(lasting));
        plan.note(Tone::Bad, "Access kept", &unmeant);
        plan.note(Tone::Plain, "Access kept, as the settings' lasting-bindings intend", meant);
        let others = kept_access::others(&self.leaving, &bound).filter(|it| !kept.contains(it));
        plan.note(Tone::Unknown, "Not known: they may be in these groups, or hold these logins or tokens", others);

        let may_come_back = |it: &&RawObject| !is_managed(&it.meta) && self.unbinding(it).is_some();
        let unbound = bindings.iter().filter(may_come_back).map(|it| &it.meta.namespace).collect_vec();
        let is_watched = |name: &&Str| unbound.contains(name) || unmeant.iter().any(|it| it.reaches(name));
        let watched = self.namespaces.iter().filter(is_watched).map(|it| Namespace::KIND.named(Key::global(it)));
        for namespace in live.find_all(&watched.collect_vec())?.into_iter().filter(|it| !it.meta.is_terminating()) {
            let record = FormerMembers::with(live.settings(), &namespace.meta, &self.leaving, &unmeant);
            if namespace.meta.annotations.get(KEPT_ACCESS) != Some(&record) {
                plan.write(Write::patch(namespace, json!({"metadata": {"annotations": {KEPT_ACCESS: record}}})));
            }
        }
        plan.failure =
            unmeant.first().map(|_| format!("the change is made, and access is kept: {}", truncated_list(&unmeant)));
        plan.wait(live, AccessGone { revocation: self.clone(), kept });
        Ok(plan)
    }
}

#[derive(Serialize)]
struct AccessGone {
    #[serde(flatten)]
    revocation: Revocation,
    /// What the plan has named.
    #[serde(skip)]
    kept: Vec<KeptAccess>,
}

impl WaitCondition for AccessGone {
    fn name(&self) -> &'static str {
        "access-gone"
    }

    fn until(&self) -> String {
        "the API server grants them nothing that is not named here".into()
    }

    /// The server's authorizer follows a change of bindings within moments.
    fn timeout(&self) -> Duration {
        Duration::from_secs(10)
    }

    fn pending(&self, live: &LiveReader) -> Result<Option<String>> {
        let Revocation { leaving, namespaces, .. } = &self.revocation;
        let bindings = self.revocation.bindings(live)?;
        let naming = bindings.iter().filter(|it| self.revocation.unbinding(it).is_some());
        let mut left = naming.map(|it| format!("{} still names them", it.reference())).collect_vec();
        for subject in leaving {
            let is_named = |name: &&Str| self.kept.iter().any(|it| it.subject == *subject && it.reaches(name));
            let granted = kept_access::granted(live, subject, namespaces.iter().filter(|name| !is_named(name)))?;
            left.extend(granted.iter().map(|access| format!("{subject} may still {access}")));
        }
        Ok(left.first().map(|_| truncated_list(&left)))
    }
}
