//! How far a deletion may reach.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::TenancySettings;
use super::{CAPSULE, CapsuleTenant, Namespace, Owners};
use crate::engine::{LiveReader, Loss, Objection, Plan, Result, Rule};
use crate::settings::Settings;
use crate::sources::{Key, Projection, Scope};
use crate::text::{Str, truncated_list};

pub const CONTROLLER_NAMESPACE: &str = "tenure-system";
pub const CONTROLLER_NAME: &str = "tenure-controller";

pub fn system_namespaces(settings: &Settings) -> Vec<&str> {
    let own = ["default", "kube-system", "kube-public", "kube-node-lease", CONTROLLER_NAMESPACE];
    own.into_iter().chain(settings.section::<TenancySettings>().system_namespaces.iter().map(Str::as_str)).collect()
}

pub fn system_namespace() -> Rule {
    Rule {
        id: "system-namespace",
        summary: "no plan deletes a system namespace, directly or through a cascade",
        explanation: "A system namespace holds the controllers that the platform runs on. Once they are gone, nothing \
                      is left to clear finalizers or to put things back.",
        remedy: "Take the namespace out of the cascade first, for example out of the Kustomization that lists it.",
        guard: Some(|live, plan| {
            let system = system_namespaces(live.settings());
            let lost =
                plan.losses.iter().filter(|loss| loss.is("", "Namespace") && system.contains(&&*loss.object.key.name));
            Ok(lost.map(|loss| format!("{} would be deleted", loss.object).into()).collect())
        }),
        ..Rule::default()
    }
}

pub fn foreign_tenant() -> Rule {
    Rule {
        id: "cascade-crosses-tenants",
        summary: "a deletion's cascade takes nothing from another tenant",
        explanation: "A Kustomization, a Capsule Tenant or a CRD can reach far beyond its own namespace. Whoever \
                      deletes it rarely means to take other teams' workloads along.",
        remedy: "Hand the other tenants' objects over first, or delete them on purpose, one tenant at a time.",
        waivable: true,
        guard: Some(reaches_other_tenants),
        ..Rule::default()
    }
}

fn home(loss: &Loss) -> &Str {
    if loss.is("", "Namespace") { &loss.object.key.name } else { &loss.object.key.namespace }
}

fn reaches_other_tenants(live: &LiveReader, plan: &Plan) -> Result<Vec<Objection>> {
    let mut roots: Vec<&Loss> = Vec::new();
    for loss in &plan.losses {
        roots.push(loss.cause.map_or(loss, |cause| roots[cause]));
    }
    let abroad =
        plan.losses.iter().zip(roots).filter(|(loss, root)| {
            !loss.remote && !loss.unclaimed && !home(loss).is_empty() && home(loss) != home(root)
        });
    let abroad = abroad.collect_vec();
    if abroad.is_empty() {
        return Ok(Vec::new());
    }
    let store = live.store_view(&live.registry().tenant_kinds(), &Scope::default())?;
    let owners = Owners::of(&store, &store.sources[0]);
    let speaks_for = |root: &Loss, tenant: &Str| {
        owners.of_namespace(home(root)).contains(tenant)
            || root.meta.labels.get(&live.settings().section::<TenancySettings>().label) == Some(tenant)
            || owners.tenants[tenant]
                .tenant_declarations
                .iter()
                .any(|declaration| declaration.object.as_ref() == Some(&root.object))
    };
    let mut foreign = BTreeSet::new();
    for (loss, root) in abroad {
        foreign.extend(
            owners
                .of_namespace(home(loss))
                .iter()
                .filter(|tenant| !speaks_for(root, tenant))
                .map(|it| (it, home(loss))),
        );
    }
    let by_tenant = foreign.into_iter().chunk_by(|(tenant, _)| *tenant);
    let objection = |(tenant, homes): (&Str, String)| format!("it reaches tenant {tenant}, in {homes}").into();
    Ok(by_tenant
        .into_iter()
        .map(|(tenant, homes)| (tenant, truncated_list(homes.map(|(_, home)| home))))
        .map(objection)
        .collect())
}

/// Capsule deletes the namespaces that a Tenant lists, by name.
pub fn capsule_cascade(live: &LiveReader, loss: &Loss) -> Result<Vec<Loss>> {
    let Some(tenant) =
        loss.is(CAPSULE, "Tenant").then(|| live.get::<CapsuleTenant>(&loss.object.key)).transpose()?.flatten()
    else {
        return Ok(Vec::new());
    };
    let listed = tenant.listed_namespaces().unique().map(|name| Namespace::KIND.named(Key::global(name))).collect_vec();
    Ok(live
        .find_all(&listed)?
        .iter()
        .map(|it| Loss::of(it.reference(), &it.meta, "listed in the Tenant's status"))
        .collect())
}

/// The user name of the controller's service account.
pub fn controller_user() -> String {
    crate::sources::Identity::service_account(CONTROLLER_NAMESPACE, CONTROLLER_NAME).username
}
