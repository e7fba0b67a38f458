//! Service Catalog: which namespace may use which plan of a broker, declared once in a PlanVisibility.

mod apply;
mod broker_api;
mod brokers;
pub mod declaration;
mod delivered;
pub mod expression;
mod grant;
mod guards;
mod kinds;
mod manifest;
mod matrix;
mod offers;
mod policies;
mod rules;
mod sync;
mod tables;
mod toggle;
mod visibility_change;

pub use broker_api::{kubernetes_name, parse_catalog};
pub use kinds::{
    API_VERSION, CATALOG, ClusterServiceBroker, ClusterServiceClass, ClusterServicePlan, GUARDED_KINDS, KINDS,
    MARKET_KINDS, OfferSpec, OfferStatus, PlanVisibility, SYNCED_KINDS, Secret, ServiceBinding, ServiceBroker,
    ServiceClass, ServiceInstance, ServicePlan, VISIBILITY_VERSION, secret_of,
};
pub use offers::Offer;
pub use policies::VISIBILITY;
pub use sync::lookup;

use crate::areas::tenancy::rbac;
use crate::engine::{Area, CommandDef, SecretFields, StoreQuery};
use crate::settings::Settings;
use crate::sources::Projection;

pub fn crd() -> serde_json::Value {
    serde_saphyr::from_str(include_str!("crd.yaml")).expect("the built-in CRD is valid YAML")
}

/// An operation delivers its declaration at once, so it needs the controller's rights too.
fn operator_rights() -> Vec<rbac::PolicyRule> {
    let own = [
        rbac::rule("tenure.dev", &["planvisibilities"], &["create", "update", "patch", "delete"]),
        rbac::rule(CATALOG, &["clusterservicebrokers"], &["create", "update"]),
        // Delivery is confirmed by a dry run of a new instance.
        rbac::rule(CATALOG, &["serviceinstances"], &["create"]),
        rbac::rule(CATALOG, &["serviceinstances", "servicebindings"], &["patch", "delete"]),
        rbac::named(
            rbac::rule("apiextensions.k8s.io", &["customresourcedefinitions"], &["get"]),
            ["planvisibilities.tenure.dev"],
        ),
    ];
    own.into_iter().chain((sync::RECONCILER.rights)()).collect()
}

pub fn area(settings: &Settings) -> Area {
    Area {
        kinds: KINDS,
        secrets: &[SecretFields {
            group: CATALOG,
            kinds: &["ServiceInstance", "ServiceBinding"],
            paths: &[
                "spec.parameters",
                "spec.secretTransforms",
                "status.externalProperties.parameters",
                "status.inProgressProperties.parameters",
            ],
        }],
        rules: vec![
            rules::visibility(settings),
            rules::removed(),
            rules::failing(),
            rules::secret_missing(),
            guards::rule(),
        ],
        tables: vec![&tables::PLANS, &tables::INSTANCES],
        matrix: Some(&matrix::MATRIX),
        commands: vec![
            CommandDef::of::<grant::Grant>(),
            CommandDef::of::<grant::Revoke>(),
            CommandDef::of::<apply::Apply>(),
        ],
        resources: Some(StoreQuery { kinds: KINDS, answer: tables::resources }),
        cascade: guards::losses,
        finalizers: &["kubernetes-incubator/service-catalog"],
        deleted_before_their_namespace: &[ServiceBinding::KIND, ServiceInstance::KIND],
        impact: guards::impact,
        gauges: tables::gauges,
        installs: Some(StoreQuery {
            kinds: &[ServiceInstance::KIND],
            answer: |warn_only| {
                [crd()].into_iter().chain(policies::new_classes_objects(&Default::default(), warn_only)).collect()
            },
        }),
        operator_rights,
        annotated_kinds: &[PlanVisibility::KIND],
        reconciler: Some(sync::RECONCILER),
        ..Area::named("catalog")
    }
}
