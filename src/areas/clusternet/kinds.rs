//! Clusternet's kinds. None holds `raw` or `overrides`, which can be secret.

use crate::areas::tenancy::Namespace;
use crate::engine::FINDING;
use crate::sources::{Conditions, Key, Kind, Meta, Projection};
use crate::text::Str;
use crate::{kind, shapes};

pub const APPS: &str = "apps.clusternet.io";
pub const SUBSCRIPTION_UID: &str = "apps.clusternet.io/subs.uid";
pub const SUBSCRIPTION_NAMESPACE: &str = "apps.clusternet.io/subs.namespace";
pub const PARENT_UID: &str = "apps.clusternet.io/config.uid";
pub const CREATED_BY: &str = "clusternet.io/created-by";
pub const FINALIZER: &str = "apps.clusternet.io/finalizer";
pub const CONTROLLER: &str = "system:serviceaccount:clusternet-system:clusternet-controller-manager";

pub const KINDS: &[&Kind] = &[
    Description::KIND,
    Subscription::KIND,
    Base::KIND,
    HelmRelease::KIND,
    HelmChart::KIND,
    ManagedCluster::KIND,
    Namespace::KIND,
    Manifest::KIND,
    FindingEvent::KIND,
];

shapes! {
    struct Subscription { metadata: Meta, spec: Feeds, status: SubscriptionStatus }
    struct SubscriptionStatus { binding_clusters: Box<[Str]> }
    struct Base { metadata: Meta, spec: Feeds }
    struct Feeds { feeds: Box<[Feed]> }
    struct Feed { api_version: Str, kind: Str, namespace: Str, name: Str }

    struct Description { metadata: Meta, spec: DescriptionSpec, status: PhaseStatus }
    struct DescriptionSpec { deployer: Str, charts: Box<[ChartRef]> }
    struct ChartRef { namespace: Str, name: Str }
    struct HelmRelease { metadata: Meta, spec: ReleaseSpec, status: PhaseStatus }
    struct ReleaseSpec { chart: Str, version: Str, target_namespace: Str, release_name: Str }
    struct PhaseStatus { phase: Str, first_deployed: Str }

    struct HelmChart { metadata: Meta }
    struct Manifest { metadata: Meta }
    struct FindingEvent { metadata: Meta, message: Str }
    struct ManagedCluster { metadata: Meta, status: ClusterStatus }
    struct ClusterStatus { conditions: Conditions }
}
kind!(Subscription, APPS, "subscriptions", namespaced);
kind!(Base, APPS, "bases", namespaced);
kind!(Description, APPS, "descriptions", namespaced);
kind!(HelmRelease, APPS, "helmreleases", namespaced);
kind!(HelmChart, APPS, "helmcharts", namespaced);
kind!(Manifest, APPS, "manifests", namespaced, labelled(""), advisory());
kind!(
    FindingEvent as "Event",
    "",
    "events",
    namespaced,
    labelled(FINDING),
    with_content(),
    advisory(),
    optional(&[Subscription::KIND], |source| source.all::<Subscription>().next().is_some())
);
kind!(ManagedCluster, "clusters.clusternet.io", "managedclusters", namespaced);

impl Subscription {
    pub fn bound_clusters(&self) -> impl Iterator<Item = Key> {
        self.status.binding_clusters.iter().map(|binding| Key::parse(binding, ""))
    }
}

impl ManagedCluster {
    /// Clusternet then drops its records of the cluster without removing anything from it.
    pub fn is_lost(&self) -> bool {
        self.status.conditions.get("Ready").is_some_and(|it| it.status != "True")
    }
}

impl HelmRelease {
    /// Helm's own record, which is written as Go prints a time.
    pub fn first_deployed(&self) -> Option<jiff::Timestamp> {
        let words: Vec<_> = self.status.first_deployed.split(' ').take(3).collect();
        jiff::Timestamp::strptime("%Y-%m-%d %H:%M:%S%.f %z", words.join(" ")).ok()
    }
}

impl Feed {
    pub fn is_chart(&self) -> bool {
        self.kind == "HelmChart"
    }
}

impl Description {
    pub fn is_helm(&self) -> bool {
        self.spec.deployer == "Helm"
    }
}

/// The UID of a generated object's parent. Name labels are empty or absent from v0.17, so joins never use names.
pub fn parent_uid<'a>(meta: &'a Meta, parent_kind: &str) -> Option<&'a str> {
    let by_label =
        || meta.labels.get(SUBSCRIPTION_UID).filter(|_| parent_kind == "Subscription").or(meta.labels.get(PARENT_UID));
    meta.owner(APPS, parent_kind).map(|owner| owner.uid.as_str()).or_else(by_label).filter(|uid| !uid.is_empty())
}
