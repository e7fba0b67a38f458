//! `enforce install` and `enforce uninstall`.

use std::collections::HashSet;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::proof::{add_proof, note_ineffective};
use super::{Setup, installed, objects};
use crate::areas::tenancy::{ClusterRoleBinding, Membership, Namespace, RoleBinding, TenancySettings, is_fenced};
use crate::engine::approval::{ApprovalLedger, ApprovalMode};
use crate::engine::{
    DesiredChange, ENFORCEMENT, FILLED_IN, HOUSE, Job, JobOutline, LiveReader, MANAGED_BY, OWN_GROUP, Operation, Plan,
    Recovery, Result, Tone, ValidatingAdmissionPolicy, is_own_crd, reference_of,
};
use crate::misuse;
use crate::sources::{Access, Key, Meta, ObjectRef, Projection, Scope, Write};
use crate::text::Str;

/// Install or update the admission policies, so that kubectl is held to the rules too
#[derive(clap::Args)]
pub struct Install {
    /// Only warn, for a gradual roll-out
    #[arg(long)]
    warn: bool,
    /// Which plans wait for a second person; without this, as before
    #[arg(long, value_name = "PLANS")]
    approval: Option<ApprovalMode>,
}

/// Remove the policies and RBAC that `enforce install` added
#[derive(clap::Args)]
pub struct Uninstall {}

#[derive(Serialize, Deserialize)]
pub struct EnforcementChange {
    context: Str,
    mode: EnforcementMode,
    /// If none, it stays as it is.
    #[serde(default)]
    approval: Option<ApprovalMode>,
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
            approval: self.approval,
        })
    }
}

impl Operation for Uninstall {
    const NAME: &'static str = "enforce uninstall";
    const EXAMPLE: &'static str = "tenure enforce uninstall --confirm prod-eu";
    const TABLES: &'static [&'static str] = &["rules"];
    type Job = EnforcementChange;

    fn begin(self, live: &LiveReader) -> Result<EnforcementChange> {
        Ok(EnforcementChange {
            context: live.name().clone(),
            mode: EnforcementMode::Off,
            approval: Some(ApprovalMode::None),
        })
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
        let before = ApprovalLedger::read(live)?.mode;
        let setup = Setup { warn_only: self.mode == EnforcementMode::Warn, approval: self.approval.unwrap_or(before) };
        if setup.warn_only && setup.has_approval() {
            misuse!("--warn refuses nothing, so it cannot hold anyone to an approval; give --approval none");
        }
        let is_off = self.mode == EnforcementMode::Off;
        let mut desired = if is_off { Vec::new() } else { objects(live, setup)? };
        let wanted = desired.iter().map(reference_of).collect_vec();
        let mut plan = Plan { recovery: if is_off { Recovery::Resume } else { Recovery::RollBack }, ..Plan::default() };
        let present = [installed(live, ENFORCEMENT)?, self.house_rules_in_question(live, before, &mut plan)?].concat();
        let surplus = present.into_iter().filter(|object| !wanted.contains(object));

        // The policies work without them, so lacking the right to add them is no reason to do without the policies.
        if !live.allows(None, &Access::to("create", "apiextensions.k8s.io", "customresourcedefinitions"))?
            && !setup.has_approval()
        {
            let mut left_out = Vec::new();
            for crd in desired.extract_if(.., |object| is_own_crd(object)) {
                let kind = crd["spec"]["names"]["kind"].as_str().unwrap_or_default();
                left_out.extend(live.resource(OWN_GROUP, kind)?.is_none().then(|| reference_of(&crd)));
            }
            let heading =
                "You may not create these, so unfinished operations and audit records stay on each person's machine";
            plan.note(Tone::Warn, heading, left_out);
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
        if setup.approval != before {
            switch_approval(live, &mut plan, setup.approval)?;
            plan.needs_no_approval = !is_off && setup.approval < before;
        }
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

impl EnforcementChange {
    /// The installed house rules, unless they are to be left alone: a colleague without their files must not remove them.
    fn house_rules_in_question(
        &self,
        live: &LiveReader,
        before: ApprovalMode,
        plan: &mut Plan,
    ) -> Result<Vec<ObjectRef>> {
        let (present, rules) =
            (installed(live, HOUSE)?, live.registry().rules().flat_map(|it| &it.house).collect_vec());
        if self.mode == EnforcementMode::Off {
            return Ok(present);
        }
        for rule in &rules {
            plan.objections.extend(rule.obstacles_to_enforcing(live)?);
        }
        if !rules.is_empty() {
            return Ok(present);
        }
        if before == ApprovalMode::None && self.approval > Some(before) && !present.is_empty() {
            plan.objections
                .push("house rules are installed; give their --rules too, so that waiving them needs approval".into());
        }
        let policies = present.iter().filter(|it| ValidatingAdmissionPolicy::KIND.describes(it)).map(|it| &it.key);
        plan.note(Tone::Plain, "These house rules stay as they are, as no --rules is given", policies);
        Ok(Vec::new())
    }
}

fn switch_approval(live: &LiveReader, plan: &mut Plan, mode: ApprovalMode) -> Result<()> {
    match live.find(&ApprovalLedger::reference())? {
        // What was approved before must not come back with it.
        Some(stored) => {
            let mut patch = json!({"spec": {"mode": mode}});
            if mode == ApprovalMode::None {
                patch["spec"]["rulings"] = Value::Null;
            }
            plan.write(Write::patch(stored, patch))
        }
        None => {
            plan.deferred_write(Write::creation_of(live.name(), ApprovalLedger::KIND, ApprovalLedger::manifest(mode))?)
        }
    }
    let afterwards = match mode {
        ApprovalMode::None => "Nobody needs a second person.",
        ApprovalMode::BreakGlass => "Break-glass waits for a second person.",
        ApprovalMode::Destructive => {
            "Break-glass, and every plan that needs its target's name typed, waits for a second person."
        }
    };
    let first_time = (!live.serves(ApprovalLedger::KIND)?).then_some(
        "Until the API server notices the new kind, for up to 30 seconds, it refuses writes that could be waived.",
    );
    plan.note(Tone::Warn, "Approval", [afterwards].into_iter().chain(first_time));
    Ok(())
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
