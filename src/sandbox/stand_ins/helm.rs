//! helm-controller and source-controller, only as far as answering a request to reconcile. Nothing is fetched or
//! installed, so whatever failed before fails again.

use serde_json::json;

use super::{Kube, Result, Type};

pub const KINDS: [Type; 3] = [
    ("helm.toolkit.fluxcd.io/v2", "HelmRelease"),
    ("source.toolkit.fluxcd.io/v1", "HelmRepository"),
    ("source.toolkit.fluxcd.io/v1", "GitRepository"),
];

pub async fn pass(kube: Kube) -> Result<bool> {
    for kind in KINDS {
        for object in kube.list(kind).await? {
            let request = &object["metadata"]["annotations"]["reconcile.fluxcd.io/requestedAt"];
            if !request.is_null() {
                kube.set_status(&object, json!({"lastHandledReconcileAt": request})).await?;
            }
        }
    }
    Ok(true)
}
