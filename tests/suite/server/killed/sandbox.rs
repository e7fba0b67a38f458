//! Against the in-memory API. Only it serves `shoots/binding`, and only there is a fresh cluster cheap enough for
//! `visibility`, whose first run installs cluster-wide policies.

use std::process::Command;

use tenure::sandbox::stand_ins::gardener as gardenlet;

use super::{EITHER, RESUMED};
use crate::support::catalog::*;
use crate::support::kills::*;
use crate::support::objects::*;
use crate::support::*;

struct Sandbox {
    lab: Lab,
    proxy: Proxy,
    kinds: &'static [(&'static str, &'static str)],
}

impl Sandbox {
    fn new(objects: Vec<Value>, kinds: &'static [(&str, &str)]) -> Self {
        let lab = Lab::new(objects);
        let proxy = Proxy::before(lab.user.0.0.clone(), None);
        lab.home.write("kubeconfig", proxy.kubeconfig(json!({})).to_string());
        Self { lab, proxy, kinds }
    }

    fn garden() -> Self {
        let eu = merged(seed("eu", native()), json!({"metadata": {"labels": {LEGACY: "true"}}}));
        let mut objects = vec![namespace("p", ""), eu, seed("plain", json!({})), profile("aws")];
        objects.extend(["misplaced", "astray"].map(|name| shoot(&format!("p/{name}"), "eu", "plain", native())));
        objects.extend(["old", "older"].map(|name| shoot(&format!("p/{name}"), "eu", "eu", legacy())));
        objects.extend([shoot("p/free", "eu", "plain", json!({})), shoot("p/held", "eu", "eu", native())]);
        let scene = Self::new(objects, &[gardenlet::SHOOT]);
        RUNTIME.spawn(scene.lab.user.0.clone().keep_running(vec![gardenlet::SHOOT], gardenlet::pass));
        scene
    }

    fn catalog(lines: &[&str]) -> Self {
        let mut objects = stocked(broker("shared", locked()), &two_plans());
        objects.extend([namespace("shop", "blue"), namespace("crm", "green"), broker_secret("default")]);
        let kinds = &[
            ("tenure.dev/v1alpha1", "PlanVisibility"),
            ("servicecatalog.k8s.io/v1beta1", "ClusterServiceBroker"),
            ("servicecatalog.k8s.io/v1beta1", "ServiceBroker"),
            ("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy"),
            ("v1", "Secret"),
        ];
        let scene = Self::new([vec![tenure::areas::catalog::crd()], objects].concat(), kinds);
        scene.lab.home.write("shared.json", visibility("shared", json!({"tenants": ["blue"]})).to_string());
        lines.iter().for_each(|line| drop(run_through(&scene, line).exits(0)));
        scene
    }
}

impl Scene for Sandbox {
    fn home(&self) -> &Home {
        &self.lab.home
    }

    fn proxy(&self) -> &Proxy {
        &self.proxy
    }

    fn command(&self, line: &str) -> Command {
        self.lab.home.command(line)
    }

    /// A shoot's seed and a declaration's effect are in their status. UIDs differ from scene to scene.
    fn objects(&self) -> Vec<Value> {
        let all = self.kinds.iter().flat_map(|of| RUNTIME.block_on(self.lab.user.0.list(*of)).unwrap());
        let comparable = |it: Value| {
            let reached = ["seedName", "lookup"].map(|field| it["status"][field].clone());
            let metadata = json!({"ownerReferences": null, "annotations": {"tenure.dev/copy-of": null}});
            merged(it, json!({"reached": reached, "metadata": metadata}))
        };
        all.map(comparable).collect()
    }
}

const ADMISSION: &str = "visibility apply -f shared.json --yes";
const BROKERS: &str = "visibility apply -f shared.json --delivery Brokers --credentials Copy --yes";
const GRANT: &str = "visibility grant shared --plan plan-A --tenant green --yes";
const UNRESTRICT: &str = "shoot unrestrict held -n p --break-glass shoot-restriction-kept --reason test --confirm held";

cases! {
    shoot_migrate: "shoot migrate misplaced -n p --to eu --yes", EITHER, Sandbox::garden();
    shoot_restrict: "shoot restrict free -n p --migrate --yes", RESUMED, Sandbox::garden();
    shoot_unrestrict: UNRESTRICT, EITHER, Sandbox::garden();
    shoot_convert: "shoot convert --all --yes", EITHER, Sandbox::garden();
    seed_drain: "seed drain plain --batch 1 --yes", RESUMED, Sandbox::garden();
    shoot_remediate: "shoot remediate --batch 1 --yes", RESUMED, Sandbox::garden();
    visibility_by_admission: ADMISSION, RESUMED, Sandbox::catalog(&[]);
    visibility_by_brokers: BROKERS, RESUMED, Sandbox::catalog(&[]);
    visibility_grant: GRANT, RESUMED, Sandbox::catalog(&[BROKERS]);
    visibility_revoke: "visibility revoke shared --plan plan-B -n shop --yes", RESUMED, Sandbox::catalog(&[ADMISSION]);
}
