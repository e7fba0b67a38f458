//! A Git repository, a checkout of it, and Flux applying it to a real API server.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use kube::ResourceExt;
use serde_json::{Value, json};
use tenure::sandbox::System;
use tenure::sandbox::stand_ins::flux::{Flux, KUSTOMIZATION};
use tenure::sandbox::stand_ins::key_of;
use tenure::sources::{Checkout, Key};

use super::controllers::flux::{RealFlux, real};
use super::objects::*;
use super::{Home, Output, Plane, RUNTIME, User, eventually, merged};

pub const URL: &str = "https://git.example.com/@fleet.git";

/// Where `GitOps::new` works.
pub fn plane() -> &'static Plane {
    real().map_or_else(stand_ins_plane, |flux| &flux.plane)
}

fn stand_ins_plane() -> &'static Plane {
    static PLANE: LazyLock<Plane> = LazyLock::new(|| Plane::start(&[System::Flux, System::Capsule]));
    &PLANE
}

/// In files and command lines, `@` stands for a prefix that no other test has.
pub struct GitOps {
    pub id: String,
    pub home: Home,
    pub admin: User,
    flux: Flux,
    /// It runs instead of the stand-in.
    real: Option<&'static RealFlux>,
    is_attended: AtomicBool,
}

pub fn sync(key: &str, path: &str, extra: &str) -> String {
    let key = Key::parse(key, "@flux");
    format!(
        "---\napiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\n\
         metadata:\n  name: {}\n  namespace: {}\nspec:\n  interval: 10m\n  \
         path: ./{path}\n  prune: true # keep it tidy\n  \
         sourceRef: {{kind: GitRepository, name: fleet, namespace: @flux}}\n{extra}",
        key.name, key.namespace
    )
}

pub fn list(entries: &[&str]) -> String {
    let entries: String = entries.iter().map(|entry| format!("  - {entry}\n")).collect();
    format!("apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\n# Keep sorted.\nresources:\n{entries}")
}

pub fn deployment(key: &str) -> String {
    let template =
        json!({"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [{"name": "web", "image": "web:1"}]}});
    let key = Key::parse(key, "");
    format!(
        "---\napiVersion: apps/v1\nkind: Deployment\nmetadata:\n  name: {}\n  namespace: {}\n\
         spec:\n  selector: {{matchLabels: {{app: web}}}}\n  template: {template}\n",
        key.name, key.namespace
    )
}

/// What `flux create tenant` writes, with the tenant's people bound too.
pub fn tenancy(tenant: &str, namespace: &str) -> String {
    format!(
        "# The {namespace} system.\napiVersion: v1\nkind: Namespace\n\
         metadata:\n  name: {namespace}\n  labels:\n    {TENANT}: {tenant} # the owner\n\
         ---\napiVersion: v1\nkind: ServiceAccount\nmetadata:\n  name: {tenant}\n  namespace: {namespace}\n\
         ---\napiVersion: rbac.authorization.k8s.io/v1\nkind: RoleBinding\n\
         metadata:\n  name: {tenant}-reconciler\n  namespace: {namespace}\n\
         roleRef: {{apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}}\n\
         subjects:\n  - kind: ServiceAccount\n    name: {tenant}\n    namespace: {namespace}\n  - kind: Group\n    \
         name: {tenant}-team\n"
    )
}

impl GitOps {
    /// With the real kustomize-controller, where it is installed.
    pub fn new(files: &[(&str, String)]) -> Self {
        Self::started(real(), files)
    }

    /// Always with the stand-in, for a test that decides when each Kustomization runs.
    pub fn stepped(files: &[(&str, String)]) -> Self {
        Self::started(None, files)
    }

    fn started(real: Option<&'static RealFlux>, files: &[(&str, String)]) -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let plane = real.map_or_else(stand_ins_plane, |flux| &flux.plane);
        let mut gitops = Self::on(plane, &format!("t{}-", COUNT.fetch_add(1, Ordering::SeqCst)), URL);
        gitops.real = real;
        gitops.write(files);
        gitops.bootstrap("clusters");
        gitops
    }

    pub fn on(plane: &Plane, id: &str, url: &str) -> Self {
        let (home, admin) = (plane.home(), plane.admin());
        let flux = Flux { kube: admin.0.clone(), mirrors: vec![(url.replace('@', id), home.path("origin"))] };
        let gitops = Self { id: id.into(), home, admin, flux, real: None, is_attended: AtomicBool::new(false) };
        let scratch = Checkout { root: gitops.home.path("") };
        scratch.git(&["init", "-q", "-b", "main", "origin"]).unwrap();
        scratch.git(&["-C", "origin", "config", "receive.denyCurrentBranch", "updateInstead"]).unwrap();
        scratch
            .git(&["clone", "-q", "origin", "repo", "-c", "user.name=Test", "-c", "user.email=test@example.com"])
            .unwrap();
        gitops
    }

    /// Has the stand-in apply another repository too.
    pub fn mirror(&mut self, url: &str, work_tree: &Path) {
        self.flux.mirrors.push((url.into(), work_tree.into()));
    }

    /// A second control plane that applies a path of the same repository. Its context is named `second` from now on.
    pub fn with_second_cluster(&self, path: &str) -> Self {
        static REAL: LazyLock<Option<RealFlux>> = LazyLock::new(RealFlux::start);
        static STAND_INS: LazyLock<Plane> = LazyLock::new(|| Plane::start(&[System::Flux]));
        let plane = REAL.as_ref().map_or_else(|| &*STAND_INS, |flux| &flux.plane);
        let mut second = Self::on(plane, &self.id, URL);
        (second.real, second.flux.mirrors) = (REAL.as_ref(), self.flux.mirrors.clone());
        second.follow(path);
        let mut kubeconfig: Value = serde_json::from_str(&self.home.read("kubeconfig")).unwrap();
        let cluster = merged(plane.kubeconfig()["clusters"][0].take(), json!({"name": "second"}));
        kubeconfig["clusters"].as_array_mut().unwrap().push(cluster);
        let context = json!({"name": "second", "context": {"cluster": "second", "user": "admin"}});
        kubeconfig["contexts"] = json!([kubeconfig["contexts"][0], context]);
        self.home.write("kubeconfig", kubeconfig.to_string());
        second
    }

    pub fn bootstrap(&self, path: &str) {
        self.push();
        self.follow(path);
    }

    fn follow(&self, path: &str) {
        let source = object(
            "source.toolkit.fluxcd.io/v1 GitRepository",
            &self.fill("@flux/fleet"),
            json!({"spec": {"url": self.flux.mirrors[0].0}}),
        );
        self.admin.create_all([
            namespace(&self.fill("@flux"), ""),
            source,
            super::yaml(&self.fill(&sync("root", path, ""))),
        ]);
        self.settle();
    }

    pub fn fill(&self, text: &str) -> String {
        text.replace('@', &self.id)
    }

    pub fn git(&self, line: &str) -> String {
        Checkout { root: self.home.path("repo") }.git(&line.split(' ').collect::<Vec<_>>()).unwrap()
    }

    pub fn write(&self, files: &[(&str, String)]) {
        files.iter().for_each(|(path, text)| drop(self.home.write(&format!("repo/{path}"), self.fill(text))));
    }

    pub fn read(&self, path: &str) -> String {
        self.home.read(Path::new("repo").join(path)).replace(&self.id, "@")
    }

    pub fn commit(&self) {
        self.git("add --all");
        self.git("commit -q --allow-empty -m Change");
    }

    pub fn push(&self) {
        self.commit();
        self.git("push -q -u origin HEAD:main");
    }

    /// Squashes each of tenure's branches into main, after an unrelated commit, and deletes it. Gives how many.
    pub fn merge_pull_requests(&self) -> usize {
        let origin = Checkout { root: self.home.path("origin") };
        let git = |line: &str| {
            origin
                .git(&format!("-c user.name=A -c user.email=a@example.com {line}").split(' ').collect::<Vec<_>>())
                .unwrap()
        };
        let branches = git("branch --list tenure/* --format=%(refname:short)");
        for branch in branches.lines() {
            self.home.write("origin/NOTES", git("rev-parse HEAD"));
            for line in
                ["add NOTES", "commit -qm Unrelated", &format!("merge -q --squash {branch}"), "commit -qm Squashed"]
            {
                git(line);
            }
            git(&format!("branch -qD {branch}"));
        }
        branches.lines().count()
    }

    /// The id of its unfinished operation, as someone sees it who has only the cluster to go by.
    pub fn shared_operation(&self, colleague: &Home) -> String {
        let rows = colleague.run("ops list -o json").json();
        let ours = rows.as_array().unwrap().iter().find(|it| it["operation"].as_str().unwrap().contains(&self.id));
        ours.unwrap_or_else(|| panic!("none is in the cluster: {rows}"))["name"].as_str().unwrap().into()
    }

    /// Its Operation objects.
    pub fn operations(&self) -> Vec<Value> {
        let all = self.admin.get("/apis/tenure.dev/v1alpha1/operations").1["items"].as_array().unwrap().clone();
        let is_ours = |it: &Value| it["spec"]["target"].to_string().contains(&format!("\"{}", self.id));
        all.into_iter().filter(is_ours).collect()
    }

    /// The resourceVersion of each of its Kustomizations.
    fn versions(&self) -> Vec<(Key, Option<String>)> {
        let all = RUNTIME.block_on(self.flux.kube.api(KUSTOMIZATION, "").list_metadata(&Default::default())).unwrap();
        let all = all.iter().map(|it| (Key::new(&it.namespace().unwrap(), &it.name_any()), it.resource_version()));
        all.filter(|(key, _)| key.namespace.starts_with(&self.id)).collect()
    }

    fn keys(&self) -> Vec<Key> {
        self.versions().into_iter().map(|(key, _)| key).collect()
    }

    /// Runs these Kustomizations once, in this order.
    pub fn reconcile(&self, keys: &[&str]) {
        assert!(self.real.is_none(), "only `GitOps::stepped` decides the order");
        keys.iter().for_each(|key| {
            _ = RUNTIME.block_on(self.flux.run(&Key::parse(&self.fill(key), &self.fill("@flux")), true)).unwrap()
        });
    }

    fn round(&self, reversed: bool, due: bool) -> bool {
        if let Some(real) = self.real {
            let source = self.get("source.toolkit.fluxcd.io/v1 GitRepository", "@flux/fleet");
            let revision = source.map(|it| real.publish(&it, &self.flux.mirrors[0].1)).unwrap_or_default();
            let all = RUNTIME.block_on(self.flux.kube.list(KUSTOMIZATION)).unwrap();
            let ours = all.iter().filter(|it| key_of(it).namespace.starts_with(&self.id));
            return ours.filter(|it| !RealFlux::nudge(&self.admin, it, &revision, due)).count() == 0;
        }
        let keys = if reversed { self.keys().into_iter().rev().collect() } else { self.keys() };
        keys.iter().filter(|key| !RUNTIME.block_on(self.flux.run(key, due)).unwrap_or(false)).count() == 0
    }

    /// Runs every Kustomization in both orders, until all go through and no new one appears.
    pub fn settle(&self) {
        if self.real.is_some() {
            let is_idle = || self.round(false, false) && self.round(false, false);
            eventually("Flux applies the commit", is_idle);
            self.round(false, true);
            return eventually("Flux settles", is_idle);
        }
        eventually("Flux settles", || {
            let before = self.keys();
            self.round(false, true) & self.round(true, true) && before == self.keys()
        });
    }

    /// Meanwhile every commit is pushed, Flux runs in changing order, and now and then its interval comes round.
    pub fn attended<T>(&self, work: impl FnOnce() -> T) -> T {
        struct Stop<'a>(&'a AtomicBool);
        impl Drop for Stop<'_> {
            fn drop(&mut self) {
                self.0.store(false, Ordering::SeqCst);
            }
        }
        self.is_attended.store(true, Ordering::SeqCst);
        std::thread::scope(|scope| {
            let _stop = Stop(&self.is_attended);
            scope.spawn(|| {
                let (mut pushed, mut handled) = (None, None);
                for round in (1..).take_while(|_| self.is_attended.load(Ordering::SeqCst)) {
                    let history = Some(self.home.read("repo/.git/logs/HEAD"));
                    if history != pushed {
                        self.git("push -q origin HEAD:main");
                        pushed = history;
                    }
                    // Until its interval is up, Flux has nothing to do unless something changed or failed.
                    let (due, state) =
                        (round % 25 == 0, Some((self.home.read("origin/.git/logs/HEAD"), self.versions())));
                    if due || state != handled {
                        handled = if self.round(round % 2 == 0, due) { state } else { None };
                    }
                    std::thread::sleep(std::time::Duration::from_millis(60));
                }
            });
            work()
        })
    }

    pub fn run(&self, line: &str) -> Output {
        self.home.run(&self.patiently(line))
    }

    /// While Flux is attended every wait ends, though on a busy machine not within the default time.
    pub fn patiently(&self, line: &str) -> String {
        let waits = self.is_attended.load(Ordering::SeqCst) && line.contains("--confirm") && !line.contains("--wait");
        self.fill(line) + if waits { " --wait 90s" } else { "" }
    }

    pub fn get(&self, of: &str, key: &str) -> Option<Value> {
        self.admin
            .find(&object(of, &self.fill(key), json!({})))
            .filter(|it| it["metadata"]["deletionTimestamp"].is_null())
    }

    pub fn kustomization(&self, key: &str) -> Option<Value> {
        self.get("kustomize.toolkit.fluxcd.io/v1 Kustomization", &Key::parse(key, "@flux").to_string())
    }

    /// The UID of each of its namespaces and Deployments.
    pub fn uids(&self) -> BTreeMap<Key, Value> {
        let all = [("v1", "Namespace"), ("apps/v1", "Deployment")]
            .map(|of| RUNTIME.block_on(self.flux.kube.list(of)).unwrap())
            .concat();
        let ours = all
            .into_iter()
            .filter(|it| key_of(it).to_string().starts_with(&self.id) && it["metadata"]["deletionTimestamp"].is_null());
        ours.map(|it| (key_of(&it), it["metadata"]["uid"].clone())).collect()
    }

    pub fn applier(&self, deployment: &str) -> Value {
        self.get("apps/v1 Deployment", deployment).unwrap()["metadata"]["labels"]["kustomize.toolkit.fluxcd.io/name"]
            .clone()
    }
}

/// Every move reads all Kustomizations of the shared plane, so those left behind would slow each later test.
impl Drop for GitOps {
    fn drop(&mut self) {
        if std::thread::panicking() {
            return;
        }
        for key in self.keys() {
            let kustomization = object("kustomize.toolkit.fluxcd.io/v1 Kustomization", &key.to_string(), json!({}));
            self.admin.patch(&kustomization, json!({"metadata": {"finalizers": null}}));
            self.admin.delete(&kustomization);
        }
    }
}
