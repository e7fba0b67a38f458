//! `tenant create` and `tenant members`.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::membership_change::MembershipChange;
use super::rbac::{self, Subject};
use super::{Membership, Revocation, RoleBinding, check_name};
use crate::engine::{Form, LiveReader, Operation, Result, Row};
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
    /// Take them out of the tenant, and out of every binding in its namespaces
    #[arg(long)]
    remove: bool,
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
        // A guest whom a member has let in, or someone whose removal was interrupted, is bound and no member.
        let guests = named.iter().filter(|it| self.remove && !before.contains(it)).cloned().collect_vec();
        let change = MembershipChange::new(tenant, before, after).with_guests(guests.clone());
        for guest in guests {
            let own = Revocation { leaving: vec![guest.clone()], ..change.revocation(live)? };
            if !own.unbind(live)?.changes_anything() {
                let MembershipChange { tenant, before, .. } = &change;
                misuse!(
                    "{guest} is not a member of {tenant}, nor bound there; the members are {}",
                    truncated_list(before)
                );
            }
        }
        Ok(change)
    }
}

impl MembershipChange {
    /// The change that takes all of a tenant's members away. `None` if nothing is left of any.
    pub fn dissolving(live: &LiveReader, tenant: &Str) -> Result<Option<Self>> {
        check_name("tenant", tenant)?;
        if let Some(Membership { members, .. }) = Membership::find(live, tenant)? {
            return Ok(Some(Self::new(tenant.clone(), members, Vec::new())));
        }
        // An interrupted deletion leaves the role, or bindings that still give access.
        let role = live.find(&ObjectRef::new(rbac::GROUP, "ClusterRole", Membership::object(tenant).key))?;
        let held: Vec<RoleBinding> =
            Membership::held_bindings(live, tenant)?.iter().map(|it| it.read()).try_collect()?;
        let bound = held.into_iter().flat_map(|it| it.subjects).unique().collect_vec();
        Ok((role.is_some() || !bound.is_empty()).then(|| Self::new(tenant.clone(), bound, Vec::new())))
    }
}
