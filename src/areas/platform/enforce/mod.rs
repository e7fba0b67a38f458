//! Handing the rules' policies to the API server, and telling whether it applies them.

mod controller;
mod export;
mod install;
mod intact;
mod proof;
mod roles;
mod status;

use serde_json::Value;

pub use export::Export;
pub use install::{Install, Uninstall};
pub use intact::rule;
pub use status::{EnforceStatus, rule_state};

use crate::engine::{
    ENFORCEMENT, LiveReader, PART, Policy, Registry, Result, ValidatingAdmissionPolicy,
    ValidatingAdmissionPolicyBinding, managed_scope,
};
use crate::refuse;
use crate::sources::{Kind, ObjectRef, Projection};

/// ValidatingAdmissionPolicy is stable from here on.
const OLDEST_MINOR: u32 = 30;

type Serves<'a> = &'a dyn Fn(&Kind) -> Result<bool>;

fn require_policy_support(live: &LiveReader) -> Result<()> {
    match live.minor_version()? {
        OLDEST_MINOR.. => Ok(()),
        minor => refuse!(
            "{} runs Kubernetes 1.{minor}, and admission policies need 1.{OLDEST_MINOR}; \
             tenure's own guards still apply, but kubectl is not held to them",
            live.name()
        ),
    }
}

fn policies(registry: &Registry) -> impl Iterator<Item = &Policy> {
    registry.rules().flat_map(|rule| &rule.policies)
}

fn all_served(kinds: impl IntoIterator<Item = &'static Kind>, serves: Serves) -> Result<bool> {
    kinds.into_iter().try_fold(true, |all, kind| Ok(all && serves(kind)?))
}

/// The policies for the systems that a cluster has. One whose param kind is not served would block every write.
fn applicable_where<'a>(registry: &'a Registry, serves: Serves) -> Result<Vec<&'a Policy>> {
    let served = |policy: &'a Policy| {
        Ok(all_served([policy.needs].into_iter().chain(policy.foreign_params()), serves)?.then_some(policy))
    };
    policies(registry).map(served).filter_map(Result::transpose).collect()
}

fn applicable(live: &LiveReader) -> Result<Vec<&Policy>> {
    applicable_where(live.registry(), &|kind| live.serves(kind))
}

/// All that enforcement installs, in the order to install it: rights first, so that nobody is locked out on the way.
fn objects_where(registry: &Registry, serves: Serves, warn_only: bool) -> Result<Vec<Value>> {
    let mut objects = Vec::new();
    for installs in registry.areas.iter().filter_map(|area| area.installs) {
        if all_served(installs.kinds.iter().copied(), serves)? {
            objects.extend((installs.answer)(warn_only));
        }
    }
    objects.extend(applicable_where(registry, serves)?.into_iter().flat_map(|policy| policy.objects(warn_only)));
    for object in &mut objects {
        object["metadata"]["labels"][PART] = ENFORCEMENT.into();
    }
    Ok(objects)
}

fn objects(live: &LiveReader, warn_only: bool) -> Result<Vec<Value>> {
    require_policy_support(live)?;
    objects_where(live.registry(), &|kind| live.serves(kind), warn_only)
}

/// In the order to remove them: bindings before their policies, and rights last. CRDs stay, with the users' objects.
fn installed(live: &LiveReader) -> Result<Vec<ObjectRef>> {
    let ours = managed_scope(ENFORCEMENT);
    let admission =
        [ValidatingAdmissionPolicyBinding::KIND, ValidatingAdmissionPolicy::KIND].map(|it| (it.group, it.name));
    let rbac = ["ClusterRoleBinding", "ClusterRole"].map(|kind| ("rbac.authorization.k8s.io", kind));
    let mut found = Vec::new();
    for (group, kind) in admission.into_iter().chain(rbac) {
        found
            .extend(live.list_metadata(group, kind, &ours)?.iter().map(|meta| ObjectRef::new(group, kind, meta.key())));
    }
    Ok(found)
}
