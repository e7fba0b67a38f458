//! The labels and annotations of a namespace that steer a platform, and so are not for a tenant's members to set.

/// Only admins change these. They take a namespace out of Flux's care, or into another tenant's network, nodes or
/// project.
pub const ADMINS_KEYS: [&str; 10] = [
    "tenure.dev/",
    "kustomize.toolkit.fluxcd.io/prune",
    "kustomize.toolkit.fluxcd.io/reconcile",
    "kustomize.toolkit.fluxcd.io/ssa",
    "kustomize.toolkit.fluxcd.io/force",
    "capsule.clastix.io/",
    "gardener.cloud/",
    "project.gardener.cloud/",
    "opflex.cisco.com/",
    "scheduler.alpha.kubernetes.io/",
];

/// Stewards change these too, as the platforms' own controllers are bound as such. Each covers its subdomains. A word
/// without a dot is a whole key.
const PLATFORM_DOMAINS: [&str; 6] = [
    // The systems that tenure knows.
    "fluxcd.io fluxcd.controlplane.io clastix.io projectcapsule.dev gardener.cloud sapcloud.io clusternet.io cisco.com",
    // Kubernetes and its distributions.
    "kubernetes.io k8s.io x-k8s.io openshift.io coreos.com ovn.org cattle.io rancher.io k3s.io rke2.io kubesphere.io \
     kubermatic.io k8c.io vmware.com amazonaws.com k8s.aws azure.com workload.identity gke.io google.com",
    // Managers of clusters and of tenants.
    "open-cluster-management.io karmada.io liqo.io loft.sh kiosk.sh stakater.com argoproj.io velero.io",
    // Meshes and networks.
    "istio.io istio-injection istio-discovery maistra.io linkerd.io kuma.io openservicemesh.io consul.hashicorp.com \
     cilium.io projectcalico.org tigera.io antrea.io",
    // Policy engines.
    "gatekeeper.sh kyverno.io kubewarden.io sigstore.dev",
    // The labels by which admission webhooks commonly skip a namespace.
    "control-plane runlevel admissions.enforcer",
];

/// Keys in those domains that only describe, or that the policy judges by their value.
pub const OPEN_KEYS: [&str; 7] = [
    "app.kubernetes.io/",
    "kubectl.kubernetes.io/",
    "kubernetes.io/metadata.name",
    "kubernetes.io/description",
    "pod-security.kubernetes.io/",
    "openshift.io/description",
    "openshift.io/display-name",
];

/// Each with a leading dot, so that `endsWith` matches whole parts of a domain only.
pub fn platform_domains() -> Vec<String> {
    PLATFORM_DOMAINS.iter().flat_map(|group| group.split(' ')).map(|domain| format!(".{domain}")).collect()
}
