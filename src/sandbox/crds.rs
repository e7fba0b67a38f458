//! Schemaless CRDs for the systems that the product knows, for the demo and for tests.

use serde_json::{Value, json};

#[derive(Clone, Copy)]
pub enum System {
    Flux,
    Capsule,
    Clusternet,
    Gardener,
    Catalog,
}

/// Each line is an apiVersion and its kinds. A `*` marks cluster scope.
fn kinds(system: System) -> &'static [&'static str] {
    match system {
        System::Flux => &[
            "kustomize.toolkit.fluxcd.io/v1 Kustomization",
            "source.toolkit.fluxcd.io/v1 GitRepository HelmRepository OCIRepository Bucket",
            "source.extensions.fluxcd.io/v1beta1 ArtifactGenerator",
            "helm.toolkit.fluxcd.io/v2 HelmRelease",
        ],
        System::Capsule => &["capsule.clastix.io/v1beta2 *Tenant"],
        System::Clusternet => &[
            "apps.clusternet.io/v1alpha1 Subscription Base Description HelmRelease",
            "apps.clusternet.io/v1alpha1 HelmChart FeedInventory Localization *Globalization Manifest",
            "clusters.clusternet.io/v1beta1 ManagedCluster *ClusterRegistrationRequest",
        ],
        System::Gardener => &[
            "core.gardener.cloud/v1beta1 Shoot *Seed *CloudProfile NamespacedCloudProfile *Project *ExposureClass",
            "seedmanagement.gardener.cloud/v1alpha1 ManagedSeed",
        ],
        System::Catalog => &[
            "servicecatalog.k8s.io/v1beta1 *ClusterServiceBroker *ClusterServiceClass *ClusterServicePlan",
            "servicecatalog.k8s.io/v1beta1 ServiceBroker ServiceClass ServicePlan ServiceInstance ServiceBinding",
        ],
    }
}

pub(super) fn plural(kind: &str) -> String {
    let [likeliest, ..] = crate::sources::likely_plurals(kind);
    likeliest
}

/// The apiVersion, kind and whether it is namespaced, for each kind of such lines.
pub(super) fn parse(lines: &'static [&'static str]) -> impl Iterator<Item = (&'static str, &'static str, bool)> {
    let split = lines.iter().filter_map(|line| line.split_once(' '));
    split.flat_map(|(api_version, kinds)| {
        kinds.split(' ').map(move |kind| (api_version, kind.trim_start_matches('*'), !kind.starts_with('*')))
    })
}

pub fn crds(system: System) -> Vec<Value> {
    let crd = |(api_version, kind, namespaced): (&str, &str, bool)| {
        let (group, version) = api_version.split_once('/').unwrap_or_default();
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {
                "name": format!("{}.{group}", plural(kind)),
                "annotations": {"api-approved.kubernetes.io": "unapproved, a stand-in"},
            },
            "spec": {
                "group": group,
                "scope": if namespaced { "Namespaced" } else { "Cluster" },
                "names": {"kind": kind, "plural": plural(kind)},
                "versions": [{
                    "name": version,
                    "served": true,
                    "storage": true,
                    "schema": schema,
                    "subresources": {"status": {}},
                }],
            },
        })
    };
    parse(kinds(system)).map(crd).collect()
}
