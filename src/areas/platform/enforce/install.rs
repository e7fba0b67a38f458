//! `enforce install` and `enforce uninstall`.

use std::collections::HashSet;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::proof::{add_proof, note_ineffective};
use super::{installed, objects};
use crate::areas::tenancy::{ClusterRoleBinding, Membership, Namespace, RoleBinding, TenancySettings, is_fenced};
use crate::engine::{
    DesiredChange, FILLED_IN, Job, JobOutline, LiveReader, MANAGED_BY, Operation, OperationObject, Plan, Recovery,
    Result, Tone, ValidatingAdmissionPolicy, operation_crd, reference_of,
};
use crate::sources::{Access, Key, Meta, Projection, Scope};
use crate::text::Str;

/// Install or update the admission policies, so that kubectl is held to the rules too
#[derive(clap::Args)]
pub struct Install {
    /// Only warn, for a gradual roll-out
    #[arg(long)]
    warn: bool,
}

/// Remove the policies and RBAC that `enforce install` added
#[derive(clap::Args)]
pub struct Uninstall {}

#[derive(Serialize, Deserialize)]
pub struct EnforcementChange {
    context: Str,
    mode: EnforcementMode,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum EnforcementMode {
    Deny,
    Warn,
    Off,
}

impl Operation for Install {
    const NAME: &'static str = "enforce install";
    const EXAMPLE: &'static str = "tenure enforce install --dry-run";
    const TABLES: &'static [&'static str] = &["rules", "overview"];
    type Job = EnforcementChange;

    fn begin(self, live: &LiveReader) -> Result<EnforcementChange> {
        Ok(EnforcementChange {
            context: live.name().clone(),
            mode: if self.warn { EnforcementMode::Warn } else { EnforcementMode::Deny },
        })
    }
}

impl Operation for Uninstall {
    const NAME: &'static str = "enforce uninstall";
    const EXAMPLE: &'static str = "tenure enforce uninstall --confirm prod-eu";
    const TABLES: &'static [&'static str] = &["rules"];
    type Job = EnforcementChange;

    fn begin(self, live: &LiveReader) -> Result<EnforcementChange> {
        Ok(EnforcementChange { context: live.name().clone(), mode: EnforcementMode::Off })
    }
}

impl Job for EnforcementChange {
    fn outline(&self) -> JobOutline {
        let title = match self.mode {
            EnforcementMode::Deny => "Enforce the rules in the API server",
            EnforcementMode::Warn => "Have the API server warn about the rules",
            EnforcementMode::Off => "Stop enforcing the rules in the API server",
        };
        let kind = ValidatingAdmissionPolicy::KIND;
        let mut outline = JobOutline::single(title.into(), kind.named(Key::global("tenure")));
        outline
            .stages
            .extend((self.mode == EnforcementMode::Deny).then(|| "Note the policies that are ignored".into()));
        JobOutline { name: self.context.to_string(), ..outline }
    }

    fn plan(&self, stage: usize, live: &LiveReader) -> Result<Plan> {
        if stage > 0 {
            return note_ineffective(live);
        }
        let mut desired = if self.mode == EnforcementMode::Off {
            Vec::new()
        } else {
            objects(live, self.mode == EnforcementMode::Warn)?
        };
        let wanted = desired.iter().map(reference_of).collect_vec();
        let surplus = installed(live)?.into_iter().filter(|object| !wanted.contains(object));

        let recovery = if self.mode == EnforcementMode::Off { Recovery::Resume } else { Recovery::RollBack };
        let mut plan = Plan { recovery, ..Plan::default() };
        // The policies work without it, so lacking the right to add it is no reason to do without them.
        let crd = reference_of(&operation_crd());
        if !live.allows(None, &Access::to("create", &crd.group, "customresourcedefinitions"))? && wanted.contains(&crd)
        {
            desired.retain(|object| reference_of(object) != crd);
            let left_out = (!live.serves(OperationObject::KIND)?).then_some(&crd);
            plan.note(
                Tone::Warn,
                "You may not create this, so unfinished operations stay in each person's journal",
                left_out,
            );
        }
        // What the controller fills in is only ever created here, and else left as it is.
        let is_filled_in = |object: &Value| {
            object["metadata"]["annotations"][FILLED_IN] == "true" && object["kind"] == "ValidatingAdmissionPolicy"
        };
        let existing = live.find_all(&desired.iter().filter(|it| is_filled_in(it)).map(reference_of).collect_vec())?;
        desired.retain(|it| !existing.iter().any(|found| found.reference() == reference_of(it)));
        // Members' right to create namespaces goes before the policy that limits it, and comes back after it.
        let tenants = live.list::<ClusterRoleBinding>(&Scope::default())?;
        let tenants = tenants.iter().filter_map(|it| Membership::of(it)).map(|it| it.tenant).collect_vec();
        let roles = |is_fenced| tenants.iter().map(move |it| DesiredChange::Ensure(Membership::role(it, is_fenced)));
        if self.mode != EnforcementMode::Deny {
            plan.reconcile(live, roles(false))?;
            let closed = tenants.iter().filter(|_| plan.changes_anything()).collect_vec();
            plan.note(Tone::Warn, "These tenants' members can then create no namespace, until it denies again", closed);
        }
        plan.reconcile(live, desired.into_iter().map(DesiredChange::Ensure).chain(surplus.map(DesiredChange::Remove)))?;
        match self.mode {
            EnforcementMode::Deny => {
                add_proof(live, &mut plan)?;
                plan.reconcile(live, roles(true))?;
                let heading = "Members may have made these while nothing held them back. The controller will make them admins there";
                plan.note(Tone::Warn, heading, unserved_namespaces(live, &tenants)?);
            }
            EnforcementMode::Warn => plan.note(Tone::Warn, "Warn only", ["Nothing is refused, so nothing is probed."]),
            EnforcementMode::Off if plan.changes_anything() => {
                let afterwards =
                    "kubectl is no longer held to any rule. Members keep their rights inside their namespaces.";
                plan.note(Tone::Warn, "Afterwards", [afterwards]);
            }
            EnforcementMode::Off => {}
        }
        Ok(plan)
    }
}

/// The tenants' namespaces in which nobody is bound yet, if the fence is down.
fn unserved_namespaces(live: &LiveReader, tenants: &[Str]) -> Result<Vec<String>> {
    if tenants.is_empty() || is_fenced(live.registry(), &live.stored_policies()?) {
        return Ok(Vec::new());
    }
    let bindings = live.list::<RoleBinding>(&Scope::default().labelled(MANAGED_BY, "tenure"))?;
    let served: HashSet<_> = bindings.iter().map(|it| &it.metadata.namespace).collect();
    let (namespaces, label) =
        (live.list::<Namespace>(&Scope::default())?, &live.settings().section::<TenancySettings>().label);
    let is_unserved = |it: &&Meta| {
        !served.contains(&it.name) && it.labels.get(label).is_some_and(|name| tenants.contains(&name.into()))
    };
    let described = |it: &Meta| {
        format!("{}, with labels {}", it.name, it.labels.iter().map(|(key, value)| format!("{key}={value}")).join(", "))
    };
    Ok(namespaces.iter().map(|it| &it.metadata).filter(is_unserved).map(described).collect())
}
