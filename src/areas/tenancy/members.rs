//! Tenants with members. Cluster-wide they may only create namespaces; all else comes from bindings inside each one,
//! so that removing the policy or stopping the controller opens nothing.

use std::collections::{BTreeSet, HashMap};

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::guards::system_namespaces;
use super::ownership::{self, OWNER_ROLE, tenants_rule};
use super::rbac::{self, Subject};
use super::{ClusterRoleBinding, Namespace, RoleBinding, check_name};
use crate::engine::{
    Chore, Form, Job, Live, MANAGED_BY, Operation, Outline, PART, Plan, Result, Row, Step, Tone, Upkeep, World,
    differences, is_managed, reference_of,
};
use crate::settings::Settings;
use crate::sources::{Access, Key, Lean, ObjectRef, Scope, Source};
use crate::text::{Str, some_of};
use crate::{misuse, refuse};

const PREFIX: &str = "tenure:tenant:";
const PART_NAME: &str = "tenants";
pub const TENANT: &str = "tenure.dev/tenant";
const ROLES: [&str; 2] = ["admin", OWNER_ROLE];

/// A tenant's members. It is stored as the ClusterRoleBinding that gives them their rights.
#[derive(Clone, Serialize, Deserialize)]
pub struct Membership {
    pub tenant: Str,
    pub members: Vec<Subject>,
}

impl Membership {
    pub fn of(binding: &ClusterRoleBinding) -> Option<Self> {
        let tenant = binding.metadata.name.strip_prefix(PREFIX).filter(|_| is_managed(&binding.metadata))?;
        Some(Self { tenant: tenant.into(), members: binding.subjects.to_vec() })
    }

    pub fn find(live: &Live, tenant: &str) -> Result<Option<Self>> {
        Ok(live.get(&Self::key(tenant))?.as_ref().and_then(Self::of))
    }

    fn key(tenant: &str) -> Key {
        Key::global(&format!("{PREFIX}{tenant}"))
    }

    fn cluster_objects(&self) -> [Value; 2] {
        let key = Self::key(&self.tenant);
        let rules = json!([
            rbac::named(tenants_rule(&["manage"]), [&self.tenant]),
            tenants_rule(&["belong"]),
            rbac::rule("", &["namespaces"], &["create"]),
        ]);
        [rbac::role(&key, PART_NAME, rules), rbac::binding(&key, PART_NAME, "ClusterRole", &key.name, &self.members)]
    }
}

/// The bindings that a tenant's namespace gets.
pub fn tenant_bindings(membership: &Membership, namespace: &str) -> [Value; 2] {
    ROLES.map(|role| {
        let name = format!("{PREFIX}{}:{}", membership.tenant, role.trim_start_matches("tenure:"));
        let mut binding =
            rbac::binding(&Key::new(namespace, &name), PART_NAME, "ClusterRole", role, &membership.members);
        binding["metadata"]["labels"][TENANT] = json!(membership.tenant);
        binding
    })
}

/// The bindings that should exist, given the tenants and the namespaces.
fn desired<'a>(
    settings: &Settings,
    tenants: &[Membership],
    namespaces: impl Iterator<Item = &'a Namespace>,
) -> Vec<Value> {
    let by_name: HashMap<&str, _> = tenants.iter().map(|membership| (membership.tenant.as_str(), membership)).collect();
    let system = system_namespaces(settings);
    let served =
        namespaces.map(|it| &it.metadata).filter(|meta| !meta.is_terminating() && !system.contains(&&*meta.name));
    let bindings = served
        .filter_map(|meta| Some(tenant_bindings(by_name.get(meta.labels.get(&settings.tenancy.label)?)?, &meta.name)));
    bindings.flatten().collect()
}

pub const UPKEEP: Upkeep = Upkeep {
    kinds: &[Namespace::KIND, ClusterRoleBinding::KIND, RoleBinding::KIND],
    chores,
    rights: || {
        json!([
            rbac::rule(rbac::GROUP, &["rolebindings"], &["create", "update", "delete"]),
            rbac::named(rbac::rule(rbac::GROUP, &["clusterroles"], &["bind"]), ROLES),
        ])
    },
};

/// RBAC lets nobody grant a right that they lack, so an operator holds all that a tenant's role does.
pub fn operator_rights() -> Value {
    json!([
        tenants_rule(&["administer", "manage", "belong"]),
        rbac::rule("", &["namespaces"], &["create", "patch", "delete"]),
        rbac::rule(rbac::GROUP, &["rolebindings", "clusterrolebindings"], &["create", "update", "patch", "delete"]),
        rbac::rule(rbac::GROUP, &["clusterroles"], &["get", "create", "update", "delete"]),
        rbac::named(rbac::rule(rbac::GROUP, &["clusterroles"], &["bind"]), ROLES),
    ])
}

fn chores(world: &World, source: &Source) -> Vec<Chore> {
    let tenants = source.all().filter_map(Membership::of).collect_vec();
    let mut chores =
        differences(source, RoleBinding::KIND, PART_NAME, desired(world.settings(), &tenants, source.all()));
    // A terminating namespace is the namespace controller's to empty. One that a move is under way in is the move's:
    // there both tenants have access for a while.
    let is_left_alone = |name: &str| {
        let namespace = source.get::<Namespace>(&Key::global(name)).map(|it| &it.metadata);
        namespace.is_none_or(|meta| meta.is_terminating() || meta.annotations.get(super::MOVING).is_some())
    };
    chores.retain(|chore| !matches!(chore, Chore::Remove(binding) if is_left_alone(&binding.key.namespace)));
    chores
}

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
}

impl Members {
    fn subjects(&self) -> Result<Vec<Subject>> {
        let account = |text: &String| match text.split_once([':', '/']) {
            Some((namespace, name)) if !namespace.is_empty() && !name.is_empty() => {
                Ok(Subject::service_account(namespace, name))
            }
            _ => misuse!("--service-account {text}: write it as NAMESPACE:NAME"),
        };
        // Members are kept out of unlabelled namespaces, so these would lock out Kubernetes' own controllers.
        let too_wide = [
            "system:authenticated",
            "system:unauthenticated",
            "system:serviceaccounts",
            "system:serviceaccounts:kube-system",
        ];
        if let Some(group) = self.group.iter().find(|group| too_wide.contains(&group.as_str())) {
            refuse!("group {group} is too wide to be a tenant: it holds the cluster's own controllers or everyone");
        }
        let named =
            self.group.iter().map(|it| Ok(Subject::group(it))).chain(self.user.iter().map(|it| Ok(Subject::user(it))));
        named.chain(self.service_account.iter().map(account)).collect()
    }
}

/// Create a tenant whose members manage their own namespaces with plain kubectl
#[derive(clap::Args)]
pub struct Create {
    #[command(flatten)]
    members: Members,
}

/// Add members to a tenant, or remove them
#[derive(clap::Args)]
pub struct Change {
    #[command(flatten)]
    members: Members,
    /// Remove the named members instead of adding them
    #[arg(long)]
    remove: bool,
}

/// Take away a tenant's members and their bindings; its namespaces stay
#[derive(clap::Args)]
pub struct Dissolve {
    /// The tenant
    name: Str,
}

pub fn tenant_form(rows: &[&Row], field: &str) -> Option<Form> {
    let [row] = rows else { return None };
    Some(Form::default().with(field, row.link.as_ref().filter(|link| link.table == "tenant")?.query.term("name")?))
}

fn existing(live: &Live, tenant: &str) -> Result<Membership> {
    Membership::find(live, tenant)?
        .map_or_else(|| misuse!("tenant {tenant} has no members here; `tenure tenant create` gives it some"), Ok)
}

impl Operation for Create {
    const NAME: &'static str = "tenant create";
    const EXAMPLE: &'static str = "tenure tenant create blue --group blue-team --yes";
    const TABLES: &'static [&'static str] = &["tenants"];
    type Job = Enrolment;

    fn offer(rows: &[&Row]) -> Option<Form> {
        tenant_form(rows, "name")
    }

    fn begin(self, live: &Live) -> Result<Enrolment> {
        let (tenant, after) = (self.members.name.clone(), self.members.subjects()?.into_iter().unique().collect_vec());
        check_name("tenant", &tenant)?;
        if after.is_empty() {
            misuse!("a tenant needs a member: give --group, --user or --service-account");
        }
        let before = Membership::find(live, &tenant)?.map(|it| it.members).unwrap_or_default();
        if !before.is_empty() && BTreeSet::from_iter(&before) != BTreeSet::from_iter(&after) {
            refuse!("tenant {tenant} exists, with {}; `tenure tenant members` changes them", some_of(&before));
        }
        Ok(Enrolment { tenant, before, after })
    }
}

impl Operation for Change {
    const NAME: &'static str = "tenant members";
    const EXAMPLE: &'static str = "tenure tenant members blue --user kim@example.com --yes";
    type Job = Enrolment;

    fn offer(rows: &[&Row]) -> Option<Form> {
        tenant_form(rows, "name")
    }

    fn begin(self, live: &Live) -> Result<Enrolment> {
        let Membership { tenant, members: before } = existing(live, &self.members.name)?;
        let named = self.members.subjects()?;
        if named.is_empty() {
            misuse!("name a --group, --user or --service-account; the members are {}", some_of(&before));
        }
        if let Some(stranger) = named.iter().find(|subject| self.remove && !before.contains(subject)) {
            misuse!("{stranger} is not a member of {tenant}; the members are {}", some_of(&before));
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
        Ok(Enrolment { tenant, before, after })
    }
}

impl Operation for Dissolve {
    const NAME: &'static str = "tenant delete";
    const EXAMPLE: &'static str = "tenure tenant delete blue --confirm blue";
    type Job = Enrolment;

    fn offer(rows: &[&Row]) -> Option<Form> {
        tenant_form(rows, "name")
    }

    fn begin(self, live: &Live) -> Result<Enrolment> {
        let Membership { tenant, members } = existing(live, &self.name)?;
        Ok(Enrolment { tenant, before: members, after: Vec::new() })
    }
}

#[derive(Serialize, Deserialize)]
pub struct Enrolment {
    tenant: Str,
    before: Vec<Subject>,
    after: Vec<Subject>,
}

impl Job for Enrolment {
    fn outline(&self) -> Outline {
        let verb = match (&self.before[..], &self.after[..]) {
            (_, []) => "Delete",
            ([], _) => "Create",
            _ => "Set the members of",
        };
        let target = ClusterRoleBinding::KIND.named(Membership::key(&self.tenant));
        Outline { name: self.tenant.to_string(), ..Outline::single(format!("{verb} tenant {}", self.tenant), target) }
    }

    fn plan(&self, _: usize, live: &Live) -> Result<Plan> {
        let now = Membership::find(live, &self.tenant)?.map(|it| it.members).unwrap_or_default();
        if now != self.before && now != self.after {
            refuse!("the members of {} have changed meanwhile, to {}", self.tenant, some_of(&now));
        }
        let joining = self.after.iter().filter(|member| !self.before.contains(member)).collect_vec();
        if !joining.is_empty() && !live.enforces(live.registry().rule(ownership::ID)?)? {
            refuse!(
                "the API server does not deny under {}, so members could create any namespace; run `tenure enforce install` first",
                ownership::ID
            );
        }
        let membership = Membership { tenant: self.tenant.clone(), members: self.after.clone() };
        let labelled = Scope::default().labelled(format!("{}={}", live.settings().tenancy.label, self.tenant));
        let namespaces = live.list::<Namespace>(&labelled)?;
        let ours =
            Scope::default().labelled(format!("{MANAGED_BY}=tenure,{PART}={PART_NAME},{TENANT}={}", self.tenant));
        let held = live.world(&[RoleBinding::KIND], &ours)?.sources.remove(0);

        let cluster_objects = membership.cluster_objects().into_iter();
        let (cluster_chores, tenants): (Vec<_>, _) = match self.after.is_empty() {
            true => (cluster_objects.rev().map(|object| Chore::Remove(reference_of(&object))).collect(), Vec::new()),
            false => (cluster_objects.map(Chore::Ensure).collect(), vec![membership]),
        };
        let bindings = desired(live.settings(), &tenants, namespaces.iter().map(|it| &**it));
        let mut plan = Plan::default();
        plan.keep(live, cluster_chores.into_iter().chain(differences(&held, RoleBinding::KIND, PART_NAME, bindings)))?;
        // Without the right to bind any role, the server reads the role to judge a binding, so the role must be there.
        if now.is_empty() && !live.allows(None, &Access::to("bind", rbac::GROUP, "clusterroles"))? {
            let defer = |step| match step {
                Step::Write(write) if ClusterRoleBinding::KIND.describes(&write.object.reference()) => {
                    Step::Sequel(write)
                }
                step => step,
            };
            plan.steps = plan.steps.into_iter().map(defer).collect();
        }

        let names = || namespaces.iter().map(|it| ObjectRef::new("", "Namespace", it.metadata.key()));
        plan.note(Tone::Good, "Access gained", joining);
        plan.note(Tone::Warn, "Access lost", self.before.iter().filter(|member| !self.after.contains(member)));
        plan.note(
            Tone::Plain,
            if self.after.is_empty() { "Kept, with their label and contents" } else { "Where members are admins" },
            names(),
        );
        Ok(plan)
    }

    fn undo(&self, _: &Live) -> Result<Self> {
        Ok(Self { tenant: self.tenant.clone(), before: self.after.clone(), after: self.before.clone() })
    }
}
