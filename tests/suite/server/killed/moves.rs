//! Against a real API server, with Git and the Flux stand-in. A write follows every commit, so these also stop
//! after each commit.

use std::process::Command;

use super::RESUMED;
use crate::server::moves::*;
use crate::support::gitops::*;
use crate::support::kills::*;
use crate::support::*;

const KINDS: [(&str, &str); 5] = [
    ("v1", "Namespace"),
    ("v1", "ServiceAccount"),
    ("apps/v1", "Deployment"),
    ("rbac.authorization.k8s.io/v1", "RoleBinding"),
    ("kustomize.toolkit.fluxcd.io/v1", "Kustomization"),
];

struct Fleet {
    gitops: GitOps,
    proxy: Proxy,
}

impl Fleet {
    fn after(lines: &[&str]) -> Self {
        let scene = Self { gitops: two_parents(), proxy: Proxy::new(plane()) };
        scene.home().write("proxied", scene.proxy.kubeconfig(json!({})).to_string());
        lines.iter().for_each(|line| scene.attend(&mut || drop(run_through(&scene, line).exits(0))));
        scene
    }
}

impl Scene for Fleet {
    fn home(&self) -> &Home {
        &self.gitops.home
    }

    fn proxy(&self) -> &Proxy {
        &self.proxy
    }

    fn prefix(&self) -> &str {
        &self.gitops.id
    }

    fn command(&self, line: &str) -> Command {
        let line = match line.strip_prefix("ops undo") {
            Some(flags) => format!("ops undo {}{flags}", self.home().last_operation().id),
            None => line.into(),
        };
        self.home().command(&self.gitops.patiently(&format!("{line} --kubeconfig proxied")))
    }

    fn attend(&self, work: &mut dyn FnMut()) {
        self.gitops.attended(work);
        self.gitops.settle();
    }

    /// With every file, and the subject of every commit.
    fn objects(&self) -> Vec<Value> {
        let gitops = &self.gitops;
        let all = KINDS.into_iter().flat_map(|of| RUNTIME.block_on(gitops.admin.0.list(of)).unwrap());
        let ours = all.filter(|it| tenure::engine::reference_of(it).to_string().contains(&gitops.id));
        let paths = gitops.git("ls-files");
        let files = paths.lines().map(|path| json!({"metadata": {"name": path}, "text": gitops.read(path)}));
        ours.chain(files).chain([json!({"kind": "History", "text": gitops.git("log --format=%s")})]).collect()
    }
}

cases! {
    #[ignore = "needs a control plane"]
    namespace_move: MOVE, RESUMED, Fleet::after(&[]);
    #[ignore = "needs a control plane"]
    handover: HANDOVER, RESUMED, Fleet::after(&[]);
    #[ignore = "needs a control plane"]
    undo_of_a_handover: "ops undo --confirm blue", RESUMED, Fleet::after(&[HANDOVER]);
}

/// Kills it after its first write and undoes it, then after its second, and so on. Each undo leads back to the start,
/// so one fleet serves for all.
fn is_undone_from_every_write(line: &str, name: &str, assert_at_start: impl Fn(&GitOps)) {
    let scene = Fleet::after(&[]);
    let before = scene.gitops.uids();
    for nth in 1.. {
        // An Event leaves nothing new to undo.
        let mut writes = 0;
        let mut choose = Some(move |seen: &Seen| {
            writes += usize::from(!seen.is_event());
            (!seen.is_event() && writes == nth).then_some(Moment::After)
        });
        let mut is_killed = false;
        scene.attend(&mut || match run_until(&scene, line, choose.take().unwrap()) {
            Ending::Exited(output) => drop(output.exits(0)),
            Ending::Killed(_) => {
                is_killed = true;
                run_through(&scene, &format!("ops undo --confirm {name}")).exits(0);
            }
        });
        assert_eq!(scene.gitops.uids(), before, "write {nth}");
        scene.home().run("audit verify").exits(0);
        if !is_killed {
            return assert!(nth > 5);
        }
        assert_at_start(&scene.gitops);
    }
}

#[test]
#[ignore = "needs a control plane"]
fn a_move_is_undone_from_every_write() {
    is_undone_from_every_write(MOVE, "@shop", |fleet| {
        assert_shop_is(fleet, "blue", "green");
        assert!(fleet.read("tenants/blue-team/shop.yaml").contains("blue # the owner"));
        assert!(["blue", "green"].iter().all(|key| fleet.kustomization(key).unwrap()["spec"]["prune"] == true));
    });
}

#[test]
#[ignore = "needs a control plane"]
fn a_handover_is_undone_from_every_write() {
    is_undone_from_every_write(HANDOVER, "blue", |fleet| {
        assert_eq!(fleet.applier("@search/index"), "blue");
        let old_owner = fleet.kustomization("blue").unwrap();
        let protection = ["prune", "suspend", "deletionPolicy"].map(|field| old_owner["spec"][field].clone());
        assert_eq!(protection, [json!(true), Value::Null, Value::Null]);
    });
}
