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
pub use intact::{crd_of, rule};
pub use roles::rights_to_record_and_ask;
pub use status::{EnforceStatus, rule_state};

use crate::engine::approval::{ApprovalLedger, ApprovalMode, ApprovalRequest};
use crate::engine::{
    ENFORCEMENT, HOUSE, LiveReader, PART, Policy, Registry, Result, ValidatingAdmissionPolicy,
    ValidatingAdmissionPolicyBinding, if_allowed, managed_scope,
};
use crate::refuse;
use crate::sources::{Kind, ObjectRef, Projection, Source};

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

/// How enforcement is set up, beside which systems a cluster has.
#[derive(Clone, Copy, Default)]
struct Setup {
    warn_only: bool,
    approval: ApprovalMode,
}

impl Setup {
    /// With the approval that the cluster has now. Whoever may not read that sees the policies that need none.
    fn of(live: &LiveReader) -> Result<Self> {
        Ok(Self { warn_only: false, approval: if_allowed(ApprovalLedger::read(live))?.unwrap_or_default().mode })
    }

    fn in_source(source: &Source) -> Self {
        Self { warn_only: false, approval: ApprovalLedger::in_source(source).map(|it| it.mode).unwrap_or_default() }
    }

    fn has_approval(self) -> bool {
        self.approval != ApprovalMode::None
    }
}

/// The policies for the systems that a cluster has. One whose param kind is not served would block every write.
fn applicable_where<'a>(registry: &'a Registry, serves: Serves, setup: Setup) -> Result<Vec<&'a Policy>> {
    // Switching approval on brings the CRD of its requests along.
    let serves = |kind: &Kind| Ok(kind == ApprovalRequest::KIND && setup.has_approval() || serves(kind)?);
    let served = |policy: &'a Policy| {
        Ok(all_served([policy.needs].into_iter().chain(policy.foreign_params()), &serves)?.then_some(policy))
    };
    let wanted = policies(registry).filter(|policy| policy.on_waiver_of.is_none() || setup.has_approval());
    wanted.map(served).filter_map(Result::transpose).collect()
}

fn applicable(live: &LiveReader) -> Result<Vec<&Policy>> {
    applicable_where(live.registry(), &|kind| live.serves(kind), Setup::of(live)?)
}

/// All that enforcement installs, in the order to install it: rights first, so that nobody is locked out on the way.
fn objects_where(registry: &Registry, serves: Serves, setup: Setup) -> Result<Vec<Value>> {
    let mut objects = Vec::from_iter(setup.has_approval().then(ApprovalRequest::crd));
    for installs in registry.areas.iter().filter_map(|area| area.installs) {
        if all_served(installs.kinds.iter().copied(), serves)? {
            objects.extend((installs.answer)(setup.warn_only));
        }
    }
    let labelled = |part: &'static str| {
        move |mut object: Value| {
            object["metadata"]["labels"][PART] = part.into();
            object
        }
    };
    let mut objects: Vec<_> = objects.into_iter().map(labelled(ENFORCEMENT)).collect();
    for policy in applicable_where(registry, serves, setup)? {
        let is_for_house_rule =
            policy.on_waiver_of.is_some_and(|id| registry.rule(id).is_ok_and(|it| it.house.is_some()));
        objects.extend(policy.objects(setup.warn_only).map(labelled(if is_for_house_rule {
            HOUSE
        } else {
            ENFORCEMENT
        })));
    }
    Ok(objects)
}

fn house_objects(registry: &Registry, setup: Setup) -> impl Iterator<Item = Value> {
    registry.rules().flat_map(|rule| &rule.house).flat_map(move |house| house.objects(setup.warn_only))
}

fn objects(live: &LiveReader, setup: Setup) -> Result<Vec<Value>> {
    require_policy_support(live)?;
    let built_in = objects_where(live.registry(), &|kind| live.serves(kind), setup)?;
    Ok(built_in.into_iter().chain(house_objects(live.registry(), setup)).collect())
}

/// In the order to remove them: bindings before their policies, and rights last. CRDs stay, with the users' objects.
fn installed(live: &LiveReader, part: &str) -> Result<Vec<ObjectRef>> {
    let ours = managed_scope(part);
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
