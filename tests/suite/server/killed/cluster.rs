//! Against a real API server.

use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::{EITHER, RESUMED};
use crate::support::kills::*;
use crate::support::objects::*;
use crate::support::*;

const KINDS: [(&str, &str); 7] = [
    ("v1", "Namespace"),
    ("v1", "ConfigMap"),
    ("rbac.authorization.k8s.io/v1", "RoleBinding"),
    ("rbac.authorization.k8s.io/v1", "ClusterRole"),
    ("rbac.authorization.k8s.io/v1", "ClusterRoleBinding"),
    ("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy"),
    ("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicyBinding"),
];

/// Tenant `@blue` has two namespaces, and `@shop` has ConfigMaps.
struct Cluster {
    home: Home,
    proxy: Proxy,
    admin: User,
    prefix: String,
}

impl Cluster {
    fn unenforced() -> Self {
        Self::after(UNINSTALL)
    }

    /// CRDs outlast an uninstall, so every scene must start with them.
    fn once_enforced() -> Self {
        let scene = Self::enforced();
        run_through(&scene, UNINSTALL).exits(0);
        scene
    }

    fn enforced() -> Self {
        Self::after(INSTALL)
    }

    fn enrolled() -> Self {
        let scene = Self::enforced();
        run_through(&scene, ENROL).exits(0);
        scene
    }

    /// The scene before leaves its policies behind, so each must set enforcement one way or the other.
    fn after(enforcement: &str) -> Self {
        // Enforcement is cluster-wide, so only scenes that run one after another can share a plane.
        thread_local!(static PLANE: Plane = Plane::start(&[]));
        static SCENES: AtomicUsize = AtomicUsize::new(0);
        let prefix = format!("k{}-", SCENES.fetch_add(1, Ordering::SeqCst));
        let (proxy, admin) = PLANE.with(|plane| (Proxy::new(plane), plane.admin()));
        admin
            .create_all(["shop", "search"].map(|name| namespace(&format!("{prefix}{name}"), &format!("{prefix}blue"))));
        admin.create_all(["a", "b", "bystander"].map(|name| config_map(&format!("{prefix}shop/{name}"))));
        let scene = Self { home: proxy.home(), proxy, admin, prefix };
        run_through(&scene, enforcement).exits(0);
        scene
    }

    /// A binding's role cannot be changed, so the controller deletes this one and then creates it.
    fn with_a_wrong_role() -> Self {
        let scene = Self::enrolled();
        run_through(&scene, "controller --once").exits(0);
        let key = "@shop/tenure:tenant:@blue:admin".replace('@', &scene.prefix);
        let binding = scene.admin.find(&object("rbac.authorization.k8s.io/v1 RoleBinding", &key, json!({}))).unwrap();
        scene.admin.delete(&binding);
        scene
            .admin
            .create(merged(tenure::sources::without_volatile_fields(&binding), json!({"roleRef": {"name": "view"}})));
        scene
    }

    fn with_stuck_deletions() -> Self {
        let scene = Self::unenforced();
        for stuck in ["a", "b"].map(|name| config_map(&format!("{}shop/{name}", scene.prefix))) {
            scene.admin.patch(&stuck, json!({"metadata": {"finalizers": ["example.com/hold"]}}));
            scene.admin.delete(&stuck);
        }
        scene
    }
}

impl Scene for Cluster {
    fn home(&self) -> &Home {
        &self.home
    }

    fn proxy(&self) -> &Proxy {
        &self.proxy
    }

    fn prefix(&self) -> &str {
        &self.prefix
    }

    fn command(&self, line: &str) -> Command {
        self.home.command(&line.replace('@', &self.prefix))
    }

    fn objects(&self) -> Vec<Value> {
        let is_ours = |it: &Value| {
            tenure::engine::reference_of(it).to_string().contains(&self.prefix)
                || it["metadata"]["labels"][tenure::engine::PART] == tenure::engine::ENFORCEMENT
        };
        KINDS.into_iter().flat_map(|of| RUNTIME.block_on(self.admin.0.list(of)).unwrap()).filter(is_ours).collect()
    }
}

const INSTALL: &str = "enforce install --yes";
const UNINSTALL: &str = "enforce uninstall --confirm proxied";
const ENROL: &str = "tenant create @blue --group blue-team --user kim --yes";
const RELEASE: &str = "release configmap a b -n @shop --break-glass finalizer-kept --reason gone --confirm 2-objects";

cases! {
    #[ignore = "needs a control plane"]
    delete: "delete configmap a b -n @shop --confirm 2-objects", RESUMED, Cluster::unenforced();
    #[ignore = "needs a control plane"]
    release: RELEASE, RESUMED, Cluster::with_stuck_deletions();
    #[ignore = "needs a control plane"]
    enforce_install: INSTALL, EITHER, Cluster::once_enforced();
    #[ignore = "needs a control plane"]
    enforce_uninstall: UNINSTALL, EITHER, Cluster::enforced();
    #[ignore = "needs a control plane"]
    tenant_create: ENROL, EITHER, Cluster::enforced();
    #[ignore = "needs a control plane"]
    tenant_members: "tenant members @blue --user kim --remove --yes", EITHER, Cluster::enrolled();
    #[ignore = "needs a control plane"]
    tenant_delete: "tenant delete @blue --confirm @blue", EITHER, Cluster::enrolled();
    #[ignore = "needs a control plane"]
    namespace_create: "namespace create @new --tenant @blue --yes", EITHER, Cluster::enrolled();
    #[ignore = "needs a control plane"]
    controller: "controller --once", &[Recovery::Rerun], Cluster::with_a_wrong_role();
}

#[test]
#[ignore = "needs a control plane"]
fn a_resumed_install_that_fails_does_not_claim_to_have_rolled_everything_back() {
    let scene = Cluster::unenforced();
    assert!(matches!(run_until(&scene, INSTALL, |_| Some(Moment::After)), Ending::Killed(_)));
    let left = scene.objects().len();
    scene.proxy.on(|seen| match seen.is_write && seen.url.contains("policybindings") {
        true => Fate::Reply(403, json!({"message": "not today"})),
        false => Fate::Pass,
    });
    scene.home.run("ops resume --yes").exits(4).says("since it was resumed").omits("everything was rolled back");
    assert_eq!((scene.objects().len(), scene.home.outcomes().pop().unwrap()), (left, "failed".into()));
}
