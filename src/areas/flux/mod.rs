//! Flux: what applies what, and what a Kustomization takes with it.

mod cascade;
mod findings;
mod health;
mod helm;
pub mod inventory;
mod kinds;
mod merged;
mod moves;
mod operator;
mod overlap;
mod preview;
pub mod repo;
mod settings;
mod tables;

pub use kinds::{
    ALLOW_DELETE, APPLIED_KINDS, FLUX_MANAGER, GENERATORS, GitRepository, HELM, Inventory, KUSTOMIZE, Kustomization,
    OWNER_NAME, OWNER_NAMESPACE, OciRepository, SOURCE, applier, flux_owns, has_marker, inventory_of, is_prunable_by,
    is_skipped, trailer_value,
};
pub use moves::GitCommit;
pub use settings::FluxSettings;

use crate::areas::tenancy::{CAPSULE, Namespace, rbac};
use crate::engine::{Area, CommandDef, SecretFields, StoreQuery};
use crate::settings::Settings;
use crate::sources::Projection;

pub fn area(_: &Settings) -> Area {
    Area {
        kinds: [APPLIED_KINDS, health::KINDS].concat().leak(),
        secrets: &[
            SecretFields {
                group: KUSTOMIZE,
                kinds: &["Kustomization"],
                paths: &["spec.postBuild.substitute.*", "spec.patches.*.patch"],
            },
            SecretFields { group: HELM, kinds: &["HelmRelease"], paths: &["spec.values", "spec.postRenderers"] },
        ],
        rules: [
            overlap::rule(),
            findings::orphan(),
            findings::stuck(),
            findings::suspension_left(),
            findings::former_tenant_source(),
        ]
        .into_iter()
        .chain(health::rules::all())
        .collect(),
        commands: vec![
            CommandDef::of::<health::Reconcile>(),
            CommandDef::of::<health::Suspend>(),
            CommandDef::of::<health::Resume>(),
            CommandDef::of::<moves::Move>(),
            CommandDef::of::<moves::HandOver>(),
            CommandDef::read_command::<preview::Preview>(),
        ],
        tables: vec![
            &tables::NAMESPACES,
            &tables::KUSTOMIZATIONS,
            &health::RELEASES,
            &health::SOURCES,
            &health::INVENTORY,
        ],
        resources: Some(StoreQuery { kinds: health::KINDS, answer: health::resources }),
        contents: health::inventory_link,
        referred_to: tables::referred_to,
        cascade: cascade::losses,
        finalizers: cascade::FINALIZERS,
        impact: cascade::undone_by_git,
        owner: |_, object| applier(object.meta()).map(|key| Kustomization::KIND.named(key)),
        gauges: tables::gauges,
        operator_rights,
        annotated_kinds: &[Namespace::KIND, Kustomization::KIND],
        ..Area::named("flux")
    }
}

/// What a move or a handover reads and rewrites.
fn operator_rights() -> Vec<rbac::PolicyRule> {
    let verbs = ["get", "list", "create", "patch", "delete"];
    vec![
        rbac::rule(KUSTOMIZE, &["kustomizations"], &["create", "patch", "delete"]),
        rbac::rule(
            SOURCE,
            &["gitrepositories", "ocirepositories", "buckets", "helmrepositories"],
            &["get", "list", "patch"],
        ),
        rbac::rule(SOURCE, &["externalartifacts", "helmcharts"], &["get", "list"]),
        rbac::rule(SOURCE, &["helmcharts"], &["patch"]),
        rbac::rule("", &["events"], &["list"]),
        rbac::rule(GENERATORS, &["artifactgenerators"], &["get", "list"]),
        rbac::rule(HELM, &["helmreleases"], &["get", "list", "patch"]),
        rbac::rule("", &["serviceaccounts"], &verbs),
        rbac::rule(rbac::GROUP, &["roles"], &["get", "list"]),
        rbac::rule("apps", &["daemonsets"], &["get", "list"]),
        rbac::rule("batch", &["cronjobs", "jobs"], &["get", "list"]),
        rbac::rule("", &["pods"], &["get", "list"]),
        rbac::rule(
            "image.toolkit.fluxcd.io",
            &["imagerepositories", "imageupdateautomations"],
            &["get", "list", "patch"],
        ),
        rbac::rule("notification.toolkit.fluxcd.io", &["providers"], &["get", "list", "patch"]),
        rbac::rule(
            operator::OPERATOR,
            &["resourcesets", "resourcesetinputproviders", "fluxinstances"],
            &["get", "list", "patch"],
        ),
        rbac::rule(CAPSULE, &["capsuleconfigurations"], &["list"]),
    ]
}
