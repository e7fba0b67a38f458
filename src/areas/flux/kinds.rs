//! Flux's kinds, and what its labels and fields mean.

use crate::areas::tenancy::{Namespace, RoleBinding};
use crate::sources::{Conditions, Key, Kind, Meta, ObjectRef, Projection, RawObject, Source, from_value};
use crate::text::{Str, without_url_credentials};
use crate::{kind, shapes};

pub const KUSTOMIZE: &str = "kustomize.toolkit.fluxcd.io";
pub const HELM: &str = "helm.toolkit.fluxcd.io";
pub const GENERATORS: &str = "source.extensions.fluxcd.io";
pub const SOURCE: &str = "source.toolkit.fluxcd.io";
pub const FLUX_MANAGER: &str = "kustomize-controller";
pub const OWNER_NAME: &str = "kustomize.toolkit.fluxcd.io/name";
pub const OWNER_NAMESPACE: &str = "kustomize.toolkit.fluxcd.io/namespace";

/// The kinds that are searched for orphans.
pub const APPLIED_KINDS: &[&Kind] = &[
    Kustomization::KIND,
    GitRepository::KIND,
    OciRepository::KIND,
    Namespace::KIND,
    RoleBinding::KIND,
    Deployment::KIND,
    StatefulSet::KIND,
    Service::KIND,
    PersistentVolumeClaim::KIND,
    ConfigMap::KIND,
];

shapes! {
    struct Kustomization { metadata: Meta, spec: KustomizationSpec, status: KustomizationStatus }
    struct KustomizationSpec {
        path: Str,
        components: Box<[Str]>,
        prune: bool,
        suspend: bool,
        force: bool,
        deletion_policy: Str,
        service_account_name: Str,
        target_namespace: Str,
        name_prefix: Str,
        name_suffix: Str,
        source_ref: SourceRef,
        depends_on: Box<[SourceRef]>,
        kube_config: Option<serde_json::Value>,
    }
    struct SourceRef { kind: Str, name: Str, namespace: Str }
    struct KustomizationStatus {
        conditions: Conditions,
        inventory: Inventory,
        observed_generation: i64,
        last_applied_revision: Str,
        last_handled_reconcile_at: Str,
    }
    struct Inventory { entries: Box<[InventoryEntry]> }
    struct InventoryEntry { id: Str }

    struct FluxRelease { metadata: Meta, spec: ReleaseSpec, status: ReleaseStatus }
    struct ReleaseSpec {
        suspend: bool,
        service_account_name: Str,
        target_namespace: Str,
        chart: ChartTemplate,
        chart_ref: SourceRef,
        depends_on: Box<[SourceRef]>,
        #[serde(skip_serializing)] kube_config: Option<serde::de::IgnoredAny>,
    }
    struct ChartTemplate { spec: ChartSpec }
    struct ChartSpec { chart: Str, source_ref: SourceRef }
    struct ReleaseStatus { conditions: Conditions, observed_generation: i64, last_attempted_revision: Str }

    struct GitRepository { metadata: Meta, spec: RepositorySpec, status: RepositoryStatus }
    struct OciRepository { metadata: Meta, spec: RepositorySpec, status: RepositoryStatus }
    struct HelmRepository { metadata: Meta, spec: RepositorySpec, status: RepositoryStatus }
    struct FluxChart { metadata: Meta, spec: RepositorySpec, status: RepositoryStatus }
    struct Bucket { metadata: Meta, spec: RepositorySpec, status: RepositoryStatus }
    struct RepositorySpec { #[serde(alias = "endpoint", alias = "chart")] url: Str, suspend: bool, r#type: Str }
    struct RepositoryStatus { conditions: Conditions, observed_generation: i64, artifact: FetchedArtifact }
    struct FetchedArtifact { revision: Str }

    struct ServiceAccount { metadata: Meta }
    struct Deployment { metadata: Meta }
    struct StatefulSet { metadata: Meta }
    struct Service { metadata: Meta }
    struct PersistentVolumeClaim { metadata: Meta }
    struct ConfigMap { metadata: Meta }
}
kind!(Deployment, "apps", "deployments", namespaced, labelled(OWNER_NAME));
kind!(StatefulSet, "apps", "statefulsets", namespaced, labelled(OWNER_NAME));
kind!(Service, "", "services", namespaced, labelled(OWNER_NAME));
kind!(PersistentVolumeClaim, "", "persistentvolumeclaims", namespaced, labelled(OWNER_NAME));
kind!(ConfigMap, "", "configmaps", namespaced, labelled(OWNER_NAME));
kind!(Kustomization, KUSTOMIZE, "kustomizations", namespaced);
kind!(GitRepository, SOURCE, "gitrepositories", namespaced);
kind!(OciRepository as "OCIRepository", SOURCE, "ocirepositories", namespaced);
kind!(HelmRepository, SOURCE, "helmrepositories", namespaced);
kind!(FluxChart as "HelmChart", SOURCE, "helmcharts", namespaced);
kind!(Bucket, SOURCE, "buckets", namespaced);
kind!(FluxRelease as "HelmRelease", HELM, "helmreleases", namespaced);
// Where accounts cannot be listed, Flux's own condition still tells of a missing one.
kind!(ServiceAccount, "", "serviceaccounts", namespaced, labelled(""), advisory());

impl SourceRef {
    /// Its namespace defaults to that of the object that holds it.
    pub fn resolve(&self, group: &str, kind: &str, holder: &Meta) -> ObjectRef {
        let namespace = if self.namespace.is_empty() { &holder.namespace } else { &self.namespace };
        ObjectRef::new(group, kind, Key::new(namespace, &self.name))
    }
}

impl FluxRelease {
    pub fn source(&self) -> ObjectRef {
        let named =
            if self.spec.chart_ref.name.is_empty() { &self.spec.chart.spec.source_ref } else { &self.spec.chart_ref };
        named.resolve(SOURCE, &named.kind, &self.metadata)
    }
}

impl Kustomization {
    pub fn objects(&self) -> impl Iterator<Item = ObjectRef> {
        self.status.inventory.objects()
    }

    /// With `kubeConfig`, its inventory describes another cluster.
    pub fn is_remote(&self) -> bool {
        self.spec.kube_config.is_some()
    }

    /// Whether deleting it deletes its inventory. Two of the policies do so even with `prune: false`.
    pub fn prunes_when_deleted(&self) -> bool {
        !self.spec.suspend
            && match self.spec.deletion_policy.as_str() {
                "Orphan" => false,
                "Delete" | "WaitForTermination" => true,
                _ => self.spec.prune,
            }
    }

    pub fn source(&self) -> ObjectRef {
        self.spec.source_ref.resolve(SOURCE, &self.spec.source_ref.kind, &self.metadata)
    }

    /// The source's URL where it is known, or else its name.
    pub fn origin(&self, source: &Source) -> String {
        let named = self.source();
        let url = match named.kind.as_str() {
            "GitRepository" => source.get::<GitRepository>(&named.key).map(|it| &it.spec.url),
            "OCIRepository" => source.get::<OciRepository>(&named.key).map(|it| &it.spec.url),
            _ => None,
        };
        url.map_or_else(
            || format!("{}/{}", named.kind, named.key.name),
            |url| without_url_credentials(url).into_owned(),
        )
    }
}

impl Inventory {
    pub fn of(object: &serde_json::Value) -> Self {
        from_value(&object["status"]["inventory"]).unwrap_or_default()
    }

    pub fn objects(&self) -> impl Iterator<Item = ObjectRef> {
        self.entries.iter().filter_map(|entry| super::inventory::parse(&entry.id))
    }
}

/// The Kustomization that applied the object last.
pub fn applier(meta: &Meta) -> Option<Key> {
    Some(Key::new(meta.labels.get(OWNER_NAMESPACE)?, meta.labels.get(OWNER_NAME)?))
}

/// Flux reads its markers from labels and annotations alike, and ignores their case.
pub fn has_marker(meta: &Meta, name: &str, value: &str) -> bool {
    let key = format!("{KUSTOMIZE}/{name}");
    [&meta.labels, &meta.annotations]
        .iter()
        .any(|map| map.get(&key).is_some_and(|found| found.eq_ignore_ascii_case(value)))
}

/// Whether a Kustomization that drops this object deletes it.
/// `ssa: Ignore` protects only from 1.8.5, so it is not relied on.
pub fn is_prunable_by(meta: &Meta, kustomization: &Key) -> bool {
    applier(meta).as_ref() == Some(kustomization)
        && !has_marker(meta, "prune", "disabled")
        && !has_marker(meta, "reconcile", "disabled")
}

/// Whether Flux leaves the object alone, and so neither reverts nor adopts it.
pub fn is_skipped(meta: &Meta) -> bool {
    has_marker(meta, "reconcile", "disabled") || has_marker(meta, "ssa", "Ignore")
}

/// Empty for an object that has none.
pub fn inventory_of(object: &RawObject) -> Inventory {
    Inventory::of(&object.json)
}

/// Whether Git declares a field, as far as field ownership tells. `None` if Flux has recorded no fields at all.
pub fn flux_owns(object: &RawObject, path: &[String]) -> Option<bool> {
    let entries = object.json["metadata"]["managedFields"].as_array()?;
    let applied = entries.iter().find(|entry| entry["manager"] == FLUX_MANAGER && entry["operation"] == "Apply")?;
    Some(manages(applied, path))
}

/// Whether an entry of `managedFields` has a field.
pub fn manages(entry: &serde_json::Value, path: &[impl std::fmt::Display]) -> bool {
    !path.iter().fold(&entry["fieldsV1"], |fields, key| &fields[format!("f:{key}")]).is_null()
}

/// The commit trailer that marks a deletion as intended, for the preview.
pub const ALLOW_DELETE: &str = "Tenure-Allow-Delete";

pub fn trailer_value(object: &ObjectRef) -> String {
    format!("{}/{}", object.kind, object.key)
}
