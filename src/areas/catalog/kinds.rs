//! Service Catalog's kinds. Cluster-scoped and namespaced ones have the same shape under other field names.

use serde_json::{Value, json};

use crate::areas::tenancy::Namespace;
use crate::engine::{ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding};
use crate::sources::{Conditions, Key, Kind, Meta, Named, Projection, Source};
use crate::text::Str;
use crate::{kind, shapes};

pub const CATALOG: &str = "servicecatalog.k8s.io";
pub const API_VERSION: &str = "servicecatalog.k8s.io/v1beta1";
pub const VISIBILITY_VERSION: &str = "tenure.dev/v1alpha1";

/// The kinds that say who sees which plan, and these.
macro_rules! market_and {
    ($($more:ty),*) => {&[
        ClusterServiceBroker::KIND,
        ClusterServiceClass::KIND,
        ClusterServicePlan::KIND,
        ServiceBroker::KIND,
        ServiceClass::KIND,
        ServicePlan::KIND,
        PlanVisibility::KIND,
        Namespace::KIND,
        $(<$more>::KIND),*
    ]};
}

pub const KINDS: &[&Kind] = market_and![ServiceInstance, ServiceBinding, Secret];
pub const MARKET_KINDS: &[&Kind] = market_and![];
pub const GUARDED_KINDS: &[&Kind] = market_and![ServiceInstance];
pub const SYNCED_KINDS: &[&Kind] =
    market_and![ServiceInstance, Secret, ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding];

shapes! {
    struct ClusterServiceBroker { metadata: Meta, spec: Value, status: BrokerStatus }
    struct ServiceBroker { metadata: Meta, spec: Value, status: BrokerStatus }
    struct BrokerStatus { conditions: Conditions, reconciled_generation: i64 }

    struct ClusterServiceClass { metadata: Meta, spec: OfferSpec }
    struct ServiceClass { metadata: Meta, spec: OfferSpec }
    struct ClusterServicePlan { metadata: Meta, spec: OfferSpec, status: OfferStatus }
    struct ServicePlan { metadata: Meta, spec: OfferSpec, status: OfferStatus }
    struct OfferSpec {
        external_name: Str,
        #[serde(rename = "externalID")] external_id: Str,
        #[serde(alias = "clusterServiceBrokerName")] service_broker_name: Str,
        #[serde(alias = "clusterServiceClassRef")] service_class_ref: Named,
        free: bool,
    }
    struct OfferStatus { removed_from_broker_catalog: bool }

    struct ServiceInstance { metadata: Meta, spec: InstanceSpec, status: BrokerStatus }
    struct InstanceSpec {
        cluster_service_class_external_name: Str,
        cluster_service_plan_external_name: Str,
        #[serde(rename = "clusterServiceClassExternalID")] cluster_service_class_external_id: Str,
        #[serde(rename = "clusterServicePlanExternalID")] cluster_service_plan_external_id: Str,
        cluster_service_class_name: Str,
        cluster_service_plan_name: Str,
        cluster_service_class_ref: Named,
        cluster_service_plan_ref: Named,
        service_class_external_name: Str,
        service_plan_external_name: Str,
        #[serde(rename = "serviceClassExternalID")] service_class_external_id: Str,
        #[serde(rename = "servicePlanExternalID")] service_plan_external_id: Str,
        service_class_name: Str,
        service_plan_name: Str,
        service_class_ref: Named,
        service_plan_ref: Named,
    }
    struct ServiceBinding { metadata: Meta, spec: BindingSpec }
    struct BindingSpec { instance_ref: Named }

    /// The spec stays JSON, so that one that cannot be understood is still seen, and reported.
    struct PlanVisibility { metadata: Meta, spec: Value, status: Value }
    struct Secret { metadata: Meta }
}
kind!(ClusterServiceBroker, CATALOG, "clusterservicebrokers", global);
kind!(ClusterServiceClass, CATALOG, "clusterserviceclasses", global);
kind!(ClusterServicePlan, CATALOG, "clusterserviceplans", global);
kind!(ServiceBroker, CATALOG, "servicebrokers", namespaced);
kind!(ServiceClass, CATALOG, "serviceclasses", namespaced);
kind!(ServicePlan, CATALOG, "serviceplans", namespaced);
kind!(ServiceInstance, CATALOG, "serviceinstances", namespaced);
kind!(ServiceBinding, CATALOG, "servicebindings", namespaced);
kind!(PlanVisibility, "tenure.dev", "planvisibilities", global);
kind!(
    Secret,
    "",
    "secrets",
    namespaced,
    labelled(""),
    optional(&[ClusterServiceBroker::KIND, ServiceBroker::KIND], has_credentials)
);

impl PlanVisibility {
    pub fn manifest(name: &str, spec: &Value) -> Value {
        json!({"apiVersion": VISIBILITY_VERSION, "kind": Self::KIND.name, "metadata": {"name": name}, "spec": spec})
    }
}

fn has_credentials(source: &Source) -> bool {
    let specs =
        source.all::<ClusterServiceBroker>().map(|it| &it.spec).chain(source.all::<ServiceBroker>().map(|it| &it.spec));
    specs.into_iter().any(|spec| secret_of(spec, "").is_some())
}

/// A broker's way to log in, and its Secret. Basic wins if both are set.
pub fn secret_of(spec: &Value, home: &str) -> Option<(&'static str, Key)> {
    ["basic", "bearer"].into_iter().find_map(|scheme| {
        let reference = &spec["authInfo"][scheme]["secretRef"];
        let namespace = if home.is_empty() { reference["namespace"].as_str().unwrap_or_default() } else { home };
        Some((scheme, Key::new(namespace, reference["name"].as_str()?)))
    })
}
