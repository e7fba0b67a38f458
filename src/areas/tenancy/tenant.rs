//! `tenant create`, `tenant members` and `tenant delete`.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::membership_change::MembershipChange;
use super::rbac::{self, Subject};
use super::{Membership, RoleBinding, check_name};
use crate::engine::{Error, Form, LiveReader, Operation, Result, Row};
use crate::sources::ObjectRef;
use crate::text::{Str, truncated_list};
use crate::{misuse, not_found, refuse};

#[derive(clap::Args)]
pub struct Members {
    /// The tenant
    name: Str,
    /// A group that belongs to it
    #[arg(long)]
    group: Vec<String>,
    /// A user who belongs to it
    #[arg(long)]
    user: Vec<String>,
    /// A service account that belongs to it, as NAMESPACE:NAME
    #[arg(long)]
    service_account: Vec<String>,
    /// Do it in every connected cluster
    #[arg(long)]
    fleet: bool,
}

impl Members {
    fn subjects(&self) -> Result<Vec<Subject>> {
        let account = |text: &String| match text.split_once([':', '/']) {
            Some((namespace, name)) if !namespace.is_empty() && !name.is_empty() => {
                Ok(Subject::service_account(namespace, name))
            }
            _ => misuse!("--service-account {text}: write it as NAMESPACE:NAME"),
        };
        let named =
            self.group.iter().map(|it| Ok(Subject::group(it))).chain(self.user.iter().map(|it| Ok(Subject::user(it))));
        named.chain(self.service_account.iter().map(account)).collect()
    }
}

/// Create a tenant whose members manage their own namespaces with plain kubectl
#[derive(clap::Args)]
pub struct CreateTenant {
    #[command(flatten)]
    members: Members,
}

/// Add members to a tenant, or remove them
#[derive(clap::Args)]
pub struct ChangeMembers {
    #[command(flatten)]
    members: Members,
    /// Remove the named members instead of adding them
    #[arg(long)]
    remove: bool,
}

/// Take away a tenant's members and their bindings; its namespaces stay
#[derive(clap::Args)]
pub struct DeleteTenant {
    /// The tenant
    name: Str,
}

pub fn tenant_form(rows: &[&Row], field: &str) -> Option<Form> {
    let [row] = rows else { return None };
    Some(Form::default().with(field, row.link.as_ref().filter(|link| link.table == "tenant")?.query.term("name")?))
}

fn existing(live: &LiveReader, tenant: &str) -> Result<Membership> {
    Membership::find(live, tenant)?
        .map_or_else(|| not_found!("tenant {tenant} has no members here; `tenure tenant create` gives it some"), Ok)
}

impl Operation for CreateTenant {
    const NAME: &'static str = "tenant create";
    const EXAMPLE: &'static str = "tenure tenant create blue --group blue-team --yes";
    const TABLES: &'static [&'static str] = &["tenants"];
    type Job = MembershipChange;

    fn offer(rows: &[&Row]) -> Option<Form> {
        tenant_form(rows, "name")
    }

    fn begin(self, live: &LiveReader) -> Result<MembershipChange> {
        MembershipChange::in_each(&live.fleet(self.members.fleet)?, |live| self.begin_in(live))
    }
}

impl CreateTenant {
    fn begin_in(&self, live: &LiveReader) -> Result<MembershipChange> {
        let (tenant, after) = (self.members.name.clone(), self.members.subjects()?.into_iter().unique().collect_vec());
        check_name("tenant", &tenant)?;
        if after.is_empty() {
            misuse!("a tenant needs a member: give --group, --user or --service-account");
        }
        let before = Membership::find(live, &tenant)?.map(|it| it.members).unwrap_or_default();
        if !before.is_empty() && BTreeSet::from_iter(&before) != BTreeSet::from_iter(&after) {
            refuse!("tenant {tenant} exists, with {}; `tenure tenant members` changes them", truncated_list(&before));
        }
        Ok(MembershipChange::new(tenant, before, after))
    }
}

impl Operation for ChangeMembers {
    const NAME: &'static str = "tenant members";
    const EXAMPLE: &'static str = "tenure tenant members blue --user kim@example.com --yes";
    type Job = MembershipChange;

    fn offer(rows: &[&Row]) -> Option<Form> {
        // A member's row is no object, and has its tenant as its owner.
        let mut tenants = rows.iter().map(|row| row.owner.as_ref().filter(|_| !row.is_object()));
        let tenant = tenants.all_equal_value().ok().flatten();
        tenant.map(|name| Form::default().with("name", name)).or_else(|| tenant_form(rows, "name"))
    }

    fn begin(self, live: &LiveReader) -> Result<MembershipChange> {
        MembershipChange::in_each(&live.fleet(self.members.fleet)?, |live| self.begin_in(live))
    }
}

impl ChangeMembers {
    fn begin_in(&self, live: &LiveReader) -> Result<MembershipChange> {
        let Membership { tenant, members: before } = existing(live, &self.members.name)?;
        let named = self.members.subjects()?;
        if named.is_empty() {
            misuse!("name a --group, --user or --service-account; the members are {}", truncated_list(&before));
        }
        // An interrupted removal leaves someone bound in namespaces who is a member no more.
        let held = Membership::held_bindings(live, &tenant)?;
        let is_known =
            |it: &Subject| before.contains(it) || held.all::<RoleBinding>().any(|bound| bound.subjects.contains(it));
        if let Some(stranger) = named.iter().find(|subject| self.remove && !is_known(subject)) {
            misuse!("{stranger} is not a member of {tenant}; the members are {}", truncated_list(&before));
        }
        let after = before
            .iter()
            .chain(&named)
            .filter(|it| !(self.remove && named.contains(it)))
            .unique()
            .cloned()
            .collect_vec();
        if after.is_empty() {
            refuse!("that would leave {tenant} with no member; `tenure tenant delete` does that");
        }
        Ok(MembershipChange::new(tenant, before, after))
    }
}

impl Operation for DeleteTenant {
    const NAME: &'static str = "tenant delete";
    const EXAMPLE: &'static str = "tenure tenant delete blue --confirm blue";
    type Job = MembershipChange;

    fn offer(rows: &[&Row]) -> Option<Form> {
        tenant_form(rows, "name")
    }

    fn begin(self, live: &LiveReader) -> Result<MembershipChange> {
        let before = match existing(live, &self.name) {
            Err(Error::NotFound(_)) if has_remains(live, &self.name)? => Vec::new(),
            found => found?.members,
        };
        Ok(MembershipChange::new(self.name, before, Vec::new()))
    }
}

/// An interrupted deletion leaves the role, or bindings that still give access.
fn has_remains(live: &LiveReader, tenant: &str) -> Result<bool> {
    check_name("tenant", tenant)?;
    let role = live.find(&ObjectRef::new(rbac::GROUP, "ClusterRole", Membership::object(tenant).key))?;
    Ok(role.is_some() || Membership::held_bindings(live, tenant)?.all::<RoleBinding>().next().is_some())
}
