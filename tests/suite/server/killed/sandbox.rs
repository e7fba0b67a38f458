//! Against the in-memory API. Only it serves `shoots/binding`, and only there is a fresh cluster cheap enough for
//! `visibility`, whose first run installs cluster-wide policies.

use std::process::Command;

use tenure::engine::approval::{ApprovalLedger, ApprovalMode, ApprovalRequest, RequestSpec};
use tenure::engine::triage::AcceptedFinding;
use tenure::sandbox::stand_ins::{gardener as gardenlet, helm};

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

    /// With a request of a colleague's, and an accepted finding.
    fn team() -> Self {
        let plan = json!({"format": 1, "operation": "delete", "target": {"group": "", "kind": "Namespace", "namespace": "", "name": "p"}, "stages": []});
        let request = RequestSpec { requester: "colleague".into(), plan: plan.to_string(), ..RequestSpec::default() };
        let scene = Self { kinds: &[], ..Self::garden() };
        let crds = [ApprovalLedger::crd(), ApprovalRequest::crd(), AcceptedFinding::crd()];
        let objects = [ApprovalLedger::manifest(ApprovalMode::BreakGlass), ApprovalRequest::manifest("7c1e", &request)];
        crds.into_iter().chain(objects).for_each(|object| drop(scene.lab.user.create(object)));
        run_through(&scene, &ACCEPT.replace("misplaced", "astray")).exits(0);
        Self {
            kinds: &[("tenure.dev/v1alpha1", "AcceptedFinding"), ("tenure.dev/v1alpha1", "ApprovalRequest")],
            ..scene
        }
    }

    fn flux() -> Self {
        let release = |name, suspend| {
            let ready = json!({"conditions": [{"type": "Ready", "status": "True"}]});
            object(
                "helm.toolkit.fluxcd.io/v2 HelmRelease",
                name,
                json!({"spec": {"suspend": suspend}, "status": ready}),
            )
        };
        let scene = Self::new(vec![release("default/db", false), release("default/old", true)], &[]);
        RUNTIME.spawn(scene.lab.user.0.clone().keep_running(helm::KINDS.into(), helm::pass));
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
            merged(it, json!({"reached": reached, "metadata": metadata, "spec": {"uid": null}}))
        };
        all.map(comparable).collect()
    }
}

const ADMISSION: &str = "visibility apply -f shared.json --yes";
const BROKERS: &str = "visibility apply -f shared.json --delivery Brokers --credentials Copy --yes";
const GRANT: &str = "visibility grant shared --plan plan-A --tenant green --yes";
const ACCEPT: &str = "finding accept shoot-seed-restriction shoot misplaced --until 2099-01-01 --reason OPS-1 --yes";
const UNRESTRICT: &str = "shoot unrestrict held -n p --break-glass shoot-restriction-kept --reason test --confirm held";

cases! {
    shoot_migrate: "shoot migrate misplaced -n p --to eu --yes", EITHER, Sandbox::garden();
    shoot_restrict: "shoot restrict free -n p --migrate --yes", RESUMED, Sandbox::garden();
    shoot_unrestrict: UNRESTRICT, EITHER, Sandbox::garden();
    shoot_convert: "shoot convert --all --yes", EITHER, Sandbox::garden();
    finding_accept: ACCEPT, EITHER, Sandbox::team();
    finding_reopen: "finding reopen shoot-seed-restriction shoot astray --yes", RESUMED, Sandbox::team();
    ops_approve: "ops approve 7c1e --yes", EITHER, Sandbox::team();
    ops_reject: "ops reject 7c1e --yes", EITHER, Sandbox::team();
    suspend: "suspend helmrelease db --yes", EITHER, Sandbox::flux();
    resume: "resume helmrelease old --yes", EITHER, Sandbox::flux();
    reconcile: "reconcile helmrelease db --yes", RESUMED, Sandbox::flux();
    seed_drain: "seed drain plain --batch 1 --yes", RESUMED, Sandbox::garden();
    shoot_remediate: "shoot remediate --batch 1 --yes", RESUMED, Sandbox::garden();
    visibility_by_admission: ADMISSION, RESUMED, Sandbox::catalog(&[]);
    visibility_by_brokers: BROKERS, RESUMED, Sandbox::catalog(&[]);
    visibility_grant: GRANT, RESUMED, Sandbox::catalog(&[BROKERS]);
    visibility_revoke: "visibility revoke shared --plan plan-B -n shop --yes", RESUMED, Sandbox::catalog(&[ADMISSION]);
}
