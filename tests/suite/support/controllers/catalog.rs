//! Service Catalog's controller manager and webhook.

use base64::prelude::{BASE64_STANDARD, Engine};
use tenure::sandbox::System;
use tenure::sandbox::stand_ins::catalog;

use super::Running;
use crate::support::catalog::{broker, catalog_of, two_plans};
use crate::support::objects::*;
use crate::support::*;

const PROGRAM: &str = "service-catalog";

pub fn start() -> Running {
    let plane = Plane::start(&[System::Catalog]);
    let admin = plane.admin();
    if !super::is_installed(PROGRAM) {
        admin.create_all(catalog::webhook());
        return Running::stand_in(plane, catalog::keep_running(admin.0, catalog_of(&two_plans())));
    }
    // Both programs wait for CRDs with this label.
    for crd in tenure::sandbox::crds(System::Catalog) {
        admin.patch(&crd, json!({"metadata": {"labels": {"svcat": "true"}}}));
    }
    let [webhook, health, metrics, manager] = [(); 4].map(|()| free_port());
    let arguments = format!(
        "webhook --bind-address 127.0.0.1 --cert-dir . --secure-port {webhook} --healthz-server-bind-port {health} \
         --controller-manager-metrics-bind-port {metrics}"
    );
    plane.run(PROGRAM, &arguments);
    for (kind, verb) in [("Mutating", "mutating"), ("Validating", "validating")] {
        let hook = |plural: &str| {
            let rule = json!({
                "apiGroups": ["servicecatalog.k8s.io"],
                "apiVersions": ["v1beta1"],
                "operations": ["CREATE", "UPDATE"],
                "resources": [plural],
            });
            let url = format!("https://127.0.0.1:{webhook}/{verb}-{plural}");
            json!({
                "name": format!("{plural}.servicecatalog.k8s.io"),
                "clientConfig": {"url": url, "caBundle": BASE64_STANDARD.encode(plane.files.read("tls.crt"))},
                "rules": [rule],
                "sideEffects": "None",
                "admissionReviewVersions": ["v1"],
            })
        };
        let both_scopes =
            ["servicebrokers", "serviceclasses", "serviceplans"].map(|it| [it.into(), format!("cluster{it}")]);
        let plurals = both_scopes.concat().into_iter().chain(["serviceinstances".into(), "servicebindings".into()]);
        let hooks = json!({"webhooks": plurals.map(|it| hook(&it)).collect::<Value>()});
        admin.create(object(&format!("admissionregistration.k8s.io/v1 {kind}WebhookConfiguration"), "catalog", hooks));
    }
    eventually("the webhook answers", || {
        let probe = broker("probe", json!({}));
        admin.send("POST", &format!("{}?dryRun=All", admin.collection(&probe)), &probe).1["metadata"]["finalizers"]
            .is_array()
    });
    let arguments = format!(
        "controller-manager --k8s-kubeconfig kubeconfig --service-catalog-kubeconfig kubeconfig --leader-elect=false \
         --bind-address 127.0.0.1 --secure-port {manager} --cert-dir manager"
    );
    plane.run(PROGRAM, &arguments);
    Running::real(plane)
}
