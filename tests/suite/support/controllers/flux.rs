//! The real kustomize-controller. In source-controller's place, the test publishes each commit as an artifact.

use std::path::Path;
use std::sync::LazyLock;

use sha2::{Digest, Sha256};
use tenure::sandbox::System;
use tenure::sources::Checkout;

use crate::support::web::serve_folder;
use crate::support::*;

pub struct RealFlux {
    pub plane: Plane,
    artifacts: String,
}

/// `None` where the stand-in has to do.
pub fn real() -> Option<&'static RealFlux> {
    static REAL: LazyLock<Option<RealFlux>> = LazyLock::new(RealFlux::start);
    REAL.as_ref()
}

impl RealFlux {
    pub fn start() -> Option<Self> {
        super::is_installed("kustomize-controller").then(|| {
            let plane = Plane::start(&[System::Flux, System::Capsule]);
            plane.run(
                "kustomize-controller",
                "--metrics-addr 0 --health-addr 0 --no-remote-bases --requeue-dependency 1s",
            );
            Self { artifacts: serve_folder(plane.files.path("artifacts")), plane }
        })
    }

    /// Gives the source the repository's last commit, and returns the revision.
    pub fn publish(&self, source: &Value, repository: &Path) -> String {
        let checkout = Checkout { root: repository.into() };
        let commit = checkout.head().unwrap();
        let revision = format!("main@sha1:{commit}");
        if source["status"]["artifact"]["revision"] != revision {
            let name = format!("{}.tar.gz", uuid::Uuid::new_v4());
            let file = self.plane.files.write(&format!("artifacts/{name}"), "");
            checkout.git(&["archive", "--output", &file.to_string_lossy(), &commit]).unwrap();
            let artifact = json!({
                "url": format!("{}/{name}", self.artifacts),
                "path": name,
                "revision": revision,
                "digest": format!("sha256:{}", hex::encode(Sha256::digest(std::fs::read(file).unwrap()))),
            });
            self.plane.admin().set_status(source, json!({"artifact": artifact}));
        }
        revision
    }

    /// Says whether the Kustomization has applied the revision and has no more to do. It is asked to run again if it
    /// has failed, or if it is `due`: its intervals are too long to wait for.
    pub fn nudge(admin: &User, kustomization: &Value, revision: &str, due: bool) -> bool {
        const REQUESTED_AT: &str = "reconcile.fluxcd.io/requestedAt";
        let (meta, status) = (&kustomization["metadata"], &kustomization["status"]);
        let ready = status["conditions"].as_array().into_iter().flatten().find(|it| it["type"] == "Ready");
        let ready = ready.map_or(&Value::Null, |it| &it["status"]);
        let requested = &meta["annotations"][REQUESTED_AT];
        let is_asked = !requested.is_null() && *requested != status["lastHandledReconcileAt"];
        if !meta["deletionTimestamp"].is_null() || kustomization["spec"]["suspend"] == true {
            return meta["deletionTimestamp"].is_null();
        }
        if !is_asked && (due || ready == "False") {
            let request = json!({REQUESTED_AT: jiff::Timestamp::now().to_string()});
            admin.patch(kustomization, json!({"metadata": {"annotations": request}}));
            return false;
        }
        let is_current =
            status["observedGeneration"] == meta["generation"] && status["lastAppliedRevision"] == revision;
        is_current && !is_asked && ready == "True"
    }
}
