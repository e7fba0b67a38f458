//! Objects that stay in the inventory, and are destroyed all the same.

use serde_json::Value;

use super::merge::Run;
use crate::areas::flux::{HELM, has_marker, release_identity};
use crate::sources::{Whole, contains, meta_of};

/// The fields that Kubernetes does not let change, for the kinds of which that is known.
fn immutable_fields(live: &Whole) -> Option<&'static str> {
    Some(match (&*live.resource.group, &*live.resource.kind) {
        ("", "ConfigMap" | "Secret") if live.json["immutable"] == true => {
            "/type /immutable /data /binaryData /stringData"
        }
        ("", "Secret") => "/type",
        ("", "Service") => "/spec/clusterIP /spec/clusterIPs",
        ("", "PersistentVolumeClaim") => {
            "/spec/accessModes /spec/storageClassName /spec/volumeMode /spec/volumeName /spec/selector \
             /spec/dataSource /spec/dataSourceRef"
        }
        ("apps", "Deployment" | "DaemonSet") => "/spec/selector",
        ("apps", "StatefulSet") => {
            "/spec/selector /spec/serviceName /spec/volumeClaimTemplates /spec/podManagementPolicy"
        }
        ("batch", "Job") => "/spec/selector /spec/template /spec/completions /spec/completionMode",
        ("rbac.authorization.k8s.io", _) => "/roleRef",
        ("", "ConfigMap" | "Namespace" | "ServiceAccount" | "LimitRange")
        | ("batch", "CronJob")
        | ("networking.k8s.io", "Ingress" | "NetworkPolicy")
        | ("autoscaling" | "policy", _) => "",
        (group, _) if group.ends_with(".toolkit.fluxcd.io") => "",
        _ => return None,
    })
}

fn is_forced(run: &Run, live: &Whole, rendered: &Value) -> bool {
    let is_marked = |meta| has_marker(meta, "force", "enabled");
    run.kustomization.spec.force || is_marked(&live.meta) || meta_of(rendered).as_ref().is_ok_and(is_marked)
}

/// Why it is certain to be.
pub fn recreation(run: &Run, live: &Whole, rendered: &Value) -> Option<&'static str> {
    if live.resource.group == HELM && release_identity(&live.json) != release_identity(rendered) {
        return Some("uninstalled and installed anew: its release name, target or storage namespace, or chart changes");
    }
    // The server fills in defaults, except in a workload's selector and in data.
    let changes = |pointer: &str| match (live.json.pointer(pointer).unwrap_or(&Value::Null), rendered.pointer(pointer))
    {
        (old, Some(new)) if ["/spec/selector", "/data"].contains(&pointer) && live.resource.kind != "Job" => old != new,
        (old, new) => new.is_some_and(|new| !contains(old, new)),
    };
    (is_forced(run, live, rendered) && immutable_fields(live)?.split_whitespace().any(changes))
        .then_some("recreated: an immutable field changes while force is on")
}

/// Whether force is on for a changing object whose kind may have immutable fields.
pub fn may_be_recreated(run: &Run, live: &Whole, rendered: &Value) -> bool {
    let mut content = rendered.as_object().into_iter().flatten();
    immutable_fields(live).is_none()
        && is_forced(run, live, rendered)
        && content
            .any(|(field, new)| !["apiVersion", "metadata"].contains(&&**field) && !contains(&live.json[field], new))
}
