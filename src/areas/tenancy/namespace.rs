//! `namespace create`.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::TenancySettings;
use super::guards::system_namespaces;
use super::tenant::tenant_form;
use super::{Membership, Namespace, Owners, tenant_bindings};
use crate::engine::{DesiredChange, Form, Job, JobOutline, LiveReader, Operation, Plan, Result, Row, StoreView, Tone};
use crate::sources::{Access, Key, Projection, Scope, Source};
use crate::text::Str;
use crate::{misuse, not_found, refuse};

/// A tenant's name becomes a label value, a selector and an account's name, so it is held to a namespace's rules.
pub fn check_name(noun: &str, name: &str) -> Result<()> {
    let plain = name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-');
    if !plain || !(1..=63).contains(&name.len()) || name.starts_with('-') || name.ends_with('-') {
        misuse!("\"{name}\" cannot be a {noun}'s name: use up to 63 lower-case letters, digits and inner dashes");
    }
    Ok(())
}

/// Create a namespace for a tenant, with its members' bindings
#[derive(clap::Args, Serialize, Deserialize)]
pub struct CreateNamespace {
    /// The new namespace
    name: Str,
    /// Its tenant
    #[arg(long)]
    tenant: Str,
}

impl Operation for CreateNamespace {
    const NAME: &'static str = "namespace create";
    const EXAMPLE: &'static str = "tenure namespace create shop --tenant blue --yes";
    const TABLES: &'static [&'static str] = &["namespaces"];
    type Job = Self;

    fn offer(rows: &[&Row]) -> Option<Form> {
        tenant_form(rows, "tenant")
    }

    fn suggest(field: &str, _: &Form, store: &StoreView, source: &Source) -> Vec<String> {
        Owners::of(store, source).tenants.keys().filter(|_| field == "tenant").map(ToString::to_string).collect()
    }

    fn begin(self, live: &LiveReader) -> Result<Self> {
        check_name("namespace", &self.name)?;
        check_name("tenant", &self.tenant)?;
        if self.name.starts_with("kube-") || system_namespaces(live.settings()).contains(&&*self.name) {
            refuse!("{} is reserved for the platform", self.name);
        }
        Ok(self)
    }
}

impl Job for CreateNamespace {
    fn outline(&self) -> JobOutline {
        let target = Namespace::KIND.named(Key::global(&self.name));
        JobOutline::single(format!("Create namespace {} for tenant {}", self.name, self.tenant), target)
    }

    fn plan(&self, _: usize, live: &LiveReader) -> Result<Plan> {
        let label = live.settings().section::<TenancySettings>().label.as_str();
        let metadata = json!({"name": self.name, "labels": {label: self.tenant}});
        let creation = live.creation(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}))?;
        let mut plan = Plan::default();
        // A member may create a namespace, and read nothing of it until the controller has bound them.
        if !live.allows(None, &Access::to("get", super::rbac::GROUP, "clusterrolebindings"))? {
            plan.write(creation);
            plan.note(Tone::Plain, "Access", ["`tenure controller` binds the tenant's members within seconds."]);
            return Ok(plan);
        }
        match live.get::<Namespace>(&Key::global(&self.name))? {
            None => plan.write(creation),
            Some(it) if it.metadata.labels.get(label) == Some(&self.tenant) && !it.metadata.is_terminating() => {}
            Some(_) => refuse!("namespace {} exists already; `tenure namespace move` changes its tenant", self.name),
        }
        match Membership::find(live, &self.tenant)? {
            Some(membership) => {
                plan.reconcile(live, tenant_bindings(&membership, &self.name).map(DesiredChange::Ensure))?;
                plan.note(Tone::Good, "Access gained", &membership.members);
            }
            None if live.list::<Namespace>(&Scope::default().labelled(label, &self.tenant))?.is_empty() => {
                not_found!("there is no tenant {0}; `tenure tenant create {0}` makes one", self.tenant)
            }
            None => plan.note(
                Tone::Warn,
                "Access",
                [format!("{} exists only as a label, so nobody is bound.", self.tenant)],
            ),
        }
        Ok(plan)
    }
}
