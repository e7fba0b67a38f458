//! Flux's kinds, and what its labels and fields mean.

use serde_json::Value;

use crate::areas::tenancy::{Namespace, RoleBinding};
use crate::sources::{Conditions, Key, Kind, Meta, ObjectRef, Projection, Source};
use crate::text::{Str, without_url_credentials};
use crate::{kind, shapes};

pub const KUSTOMIZE: &str = "kustomize.toolkit.fluxcd.io";
pub const HELM: &str = "helm.toolkit.fluxcd.io";
pub const SOURCE: &str = "source.toolkit.fluxcd.io";
pub const FLUX_MANAGER: &str = "kustomize-controller";
pub const OWNER_NAME: &str = "kustomize.toolkit.fluxcd.io/name";
pub const OWNER_NAMESPACE: &str = "kustomize.toolkit.fluxcd.io/namespace";

/// The kinds that Flux applies as a service account.
pub const RECONCILED: [(&str, &str); 2] = [(KUSTOMIZE, "Kustomization"), (HELM, "HelmRelease")];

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

    struct GitRepository { metadata: Meta, spec: RepositorySpec }
    struct OciRepository { metadata: Meta, spec: RepositorySpec }
    struct RepositorySpec { url: Str }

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
        let SourceRef { kind, name, namespace } = &self.spec.source_ref;
        ObjectRef::new(
            SOURCE,
            kind,
            Key::new(if namespace.is_empty() { &self.metadata.namespace } else { namespace }, name),
        )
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

/// A HelmRelease's release, its storage namespace and its chart. Changing any uninstalls and installs anew.
pub fn release_identity(release: &Value) -> (Key, Str, Str) {
    let text = |pointer| release.pointer(pointer).and_then(Value::as_str).filter(|text| !text.is_empty());
    let (home, name) = (text("/metadata/namespace").unwrap_or_default(), text("/metadata/name").unwrap_or_default());
    let target = text("/spec/targetNamespace");
    let named = text("/spec/releaseName")
        .map_or_else(|| target.map_or(name.into(), |target| format!("{target}-{name}")), String::from);
    let chart = text("/spec/chart/spec/chart")
        .filter(|_| text("/spec/upgrade/chartNameChangeStrategy") != Some("InPlaceUpdate"));
    (
        Key::new(target.unwrap_or(home), &named),
        text("/spec/storageNamespace").unwrap_or(home).into(),
        chart.unwrap_or_default().into(),
    )
}
