//! A reorganisation of two clusters that share a base, on a protected main branch.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use itertools::Itertools;
use tenure::sources::ContextSelection;

use super::moves::system;
use crate::support::gitops::*;
use crate::support::objects::*;
use crate::support::*;

const TENANTS: [&str; 3] = ["blue", "green", "pay"];
const FLAGS: &str = "--all-contexts --fleet --repo repo --pull-request";

struct Fleet {
    first: GitOps,
    second: GitOps,
    /// Each namespace, with its tenant before and after.
    moves: Vec<(String, &'static str, &'static str)>,
}

impl Fleet {
    /// With `by_tenant`, each tenant's folder has a Kustomization of its own.
    fn new(namespaces: usize, by_tenant: bool) -> Self {
        let moves =
            (0..namespaces).map(|n| (format!("ns{n}"), TENANTS[n % 3], TENANTS[(n + 1 + n / 3 % 2) % 3])).collect_vec();
        let parents = |cluster: &str| match by_tenant {
            true => TENANTS.map(|tenant| sync(tenant, &format!("base/{tenant}"), "")).concat(),
            false => sync("tenants", cluster, ""),
        };
        let mut files = vec![
            ("clusters/tenants.yaml".to_owned(), parents("staging")),
            ("others/tenants.yaml".into(), parents("production")),
            ("base/kustomization.yaml".into(), list(&TENANTS)),
        ];
        files.extend(
            ["staging", "production"]
                .iter()
                .filter(|_| !by_tenant)
                .map(|it| (format!("{it}/kustomization.yaml"), list(&["../base"]))),
        );
        files.retain(|(path, _)| !by_tenant || path != "base/kustomization.yaml");
        for tenant in TENANTS {
            let own = moves.iter().filter(|it| it.1 == tenant).map(|it| format!("{}.yaml", it.0));
            let own = own.chain(["home.yaml".into()]).collect_vec();
            files.push((
                format!("base/{tenant}/kustomization.yaml"),
                list(&own.iter().map(String::as_str).collect_vec()),
            ));
            files.push((format!("base/{tenant}/home.yaml"), tenancy(tenant, &format!("@{tenant}"))));
        }
        for (name, from, _) in &moves {
            files.push((format!("base/{from}/{name}.yaml"), system(from, name)));
            files.push((format!("apps/{name}/web.yaml"), deployment(&format!("@{name}/web"))));
        }
        let first = GitOps::new(&files.iter().map(|(path, text)| (path.as_str(), text.clone())).collect_vec());
        let by_target = moves.iter().into_group_map_by(|it| it.2).into_iter().sorted();
        let listed = by_target
            .map(|(to, all)| json!({"namespaces": all.iter().map(|it| format!("@{}", it.0)).collect_vec(), "to": to}));
        first.home.write("reorg.yaml", first.fill(&json!({"moves": listed.collect::<Value>()}).to_string()));
        Self { second: first.with_second_cluster("others"), first, moves }
    }

    fn merge(&self) -> usize {
        let merges = self.first.merge_pull_requests();
        std::thread::scope(|scope| {
            [&self.first, &self.second].map(|it| scope.spawn(|| it.settle())).map(|it| it.join().unwrap())
        });
        merges
    }

    /// Merges and resumes, with no further consent, until it is done. Gives the number of merges.
    fn finish(&self) -> usize {
        let mut merges = 0;
        eventually("it is done", || {
            merges += self.merge();
            let output = self.first.run("ops resume --all-contexts --wait 0").omits("consent again");
            output.code == 0 || output.exits(4).says("waiting").code == 0
        });
        merges
    }

    fn uids(&self) -> Value {
        json!([&self.first, &self.second].map(|it| it.uids().into_values().collect_vec()))
    }

    #[track_caller]
    fn assert_is_moved(&self, is_moved: bool) {
        for (cluster, (name, from, to)) in [&self.first, &self.second].into_iter().cartesian_product(&self.moves) {
            let (has, had) = if is_moved { (to, from) } else { (from, to) };
            let subjects = |tenant| {
                cluster.get("rbac.authorization.k8s.io/v1 RoleBinding", &format!("@{name}/{tenant}-reconciler"))
            };
            assert_eq!(cluster.get("v1 Namespace", &format!("@{name}")).unwrap()["metadata"]["labels"][TENANT], *has);
            assert_eq!(cluster.kustomization(&format!("@{name}/apps")).unwrap()["spec"]["serviceAccountName"], *has);
            assert_eq!(subjects(has).unwrap()["subjects"][1]["name"], format!("{has}-team"));
            assert_eq!([subjects(had), cluster.get("v1 ServiceAccount", &format!("@{name}/{had}"))], [None, None]);
            assert!(self.first.home.path(&format!("origin/base/{has}/{name}.yaml")).exists());
        }
    }

    fn undo(&self, name: &str) -> usize {
        let id = self.first.home.last_operation().id;
        self.first.run(&format!("ops undo {id} --all-contexts --confirm {name} --wait 0")).exits(4);
        self.finish()
    }

    #[track_caller]
    fn assert_files_are_as_at_first(&self) {
        self.first.git("fetch -q");
        assert_eq!(self.first.git("diff HEAD origin/main -- . :!NOTES"), "");
    }
}

#[test]
#[ignore = "needs a control plane"]
fn ten_namespaces_move_in_two_clusters_with_two_squash_merges_and_back() {
    let fleet = Fleet::new(10, false);
    let (before, home) = (fleet.uids(), &fleet.first.home);
    let gh = home.write("bin/gh", format!("#!/bin/sh\necho \"$@\" >>{}\n", home.path("opened").display()));
    std::fs::set_permissions(&gh, PermissionsExt::from_mode(0o755)).unwrap();
    let mut command = home.command(&format!("namespace move -f reorg.yaml {FLAGS} --confirm 10-objects --wait 0"));
    command.env("PATH", format!("{}:{}", home.path("bin").display(), std::env::var("PATH").unwrap()));
    Home::output(&mut command).exits(4).says("merge branch tenure/").omits("Other clusters render");
    let opened = home.read("opened");
    assert!(
        opened.starts_with("pr create --head tenure/") && opened.contains("+  serviceAccountName: green"),
        "{opened}"
    );
    fleet.first.run("ops resume --all-contexts --wait 0").exits(4).omits("push ");
    fleet.first.run("ops resume").exits(3).says("also changes the cluster second");

    // The second merge is proposed only once every cluster has applied the first.
    assert_eq!(fleet.first.merge_pull_requests(), 1);
    fleet.first.settle();
    fleet.first.run("ops resume --all-contexts --wait 0").exits(4).says("waiting for Flux");
    assert_eq!(fleet.finish(), 1);
    fleet.assert_is_moved(true);

    assert_eq!(fleet.undo("10-objects"), 2);
    fleet.assert_is_moved(false);
    fleet.assert_files_are_as_at_first();
    assert_eq!(fleet.uids(), before);
}

#[test]
#[ignore = "needs a control plane"]
fn killed_after_every_step_a_change_of_parents_loses_nothing() {
    let fleet = Fleet::new(3, true);
    let (before, mut merges) = (fleet.uids(), 0);
    let mut line = format!("namespace move -f reorg.yaml {FLAGS} --confirm 3-objects --wait 0");
    // Each run is killed as soon as it reports a step that no earlier run did.
    let mut done = Vec::new();
    let ending = (0..80).find_map(|_| {
        let mut process = fleet.first.home.command(&line).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let mut said = BufReader::new(process.stderr.take().unwrap()).lines().map_while(Result::ok);
        let step = said.find(|it| it.starts_with('✓') && !done.contains(it));
        step.iter().for_each(|_| process.kill().unwrap());
        let status = process.wait().unwrap();
        done.extend(step);
        merges += fleet.merge();
        assert_eq!(fleet.uids(), before, "after {done:?}");
        line = "ops resume --all-contexts --confirm 3-objects --wait 0".into();
        // The last kill can come after the end.
        status.code().filter(|code| *code != 4)
    });
    assert!(
        matches!(ending, Some(0 | 2)) && done.len() > 5 && merges == 2,
        "{ending:?} after {merges} merges and {done:#?}"
    );
    fleet.assert_is_moved(true);
    assert_eq!(
        fleet.second.kustomization("@ns0/apps").unwrap()["metadata"]["labels"]["kustomize.toolkit.fluxcd.io/name"],
        "green"
    );

    assert_eq!(fleet.undo("3-objects"), 2);
    fleet.assert_files_are_as_at_first();
    assert_eq!(fleet.uids(), before);
}

#[test]
#[ignore = "needs a control plane"]
fn an_undo_withdraws_the_open_pull_request() {
    let fleet = Fleet::new(1, false);
    fleet.first.run(&format!("namespace move -f reorg.yaml {FLAGS} --confirm @ns0 --wait 0")).exits(4);
    fleet.first.run("ops undo --all-contexts --confirm @ns0").exits(0).says("closes its pull request");
    assert_eq!(fleet.merge(), 0);
    fleet.assert_is_moved(false);
}

#[test]
#[ignore = "needs a control plane"]
fn the_wizard_moves_marked_rows_to_several_tenants() {
    let fleet = Fleet::new(2, false);
    let (home, before) = (&fleet.first.home, fleet.uids());
    let mut console = Console::with(home, ContextSelection { all_contexts: true, ..Default::default() }, "namespaces");
    console.filter(&fleet.first.fill("^@ns ^admin$")).shows("[2/").press("space down space").choose("namespace move");
    console
        .press("up")
        .types("=pay")
        .press("home")
        .press(&vec!["right"; fleet.first.id.len() + 3].join(" "))
        .types("=green");
    console.press("down down").types(&home.path("repo").display().to_string()).press("down space down space enter");
    console.shows("Type 2-objects:").confirm("2-objects");
    let mut merges = 0;
    eventually("it is done", || {
        merges += fleet.merge();
        console.screen().contains("› result")
    });
    console.shows("Done: Move namespace");
    fleet.assert_is_moved(true);
    assert_eq!((merges, fleet.uids()), (2, before));
}

#[test]
#[ignore = "needs a control plane"]
fn a_tenant_is_made_and_changed_in_every_cluster() {
    let planes = [(); 2].map(|()| Plane::start(&[]));
    let home = planes[0].home();
    let second = planes[1]
        .kubeconfig()
        .to_string()
        .replace("\"local\"", "\"far\"")
        .replace("\"name\":\"viewer\",\"context\"", "\"name\":\"far\",\"context\"");
    let second = second.replace("\"user\":\"viewer\"", "\"user\":\"admin\"");
    let both = format!("{}:{}", home.kubeconfig, home.write("far", second).display());
    let run = |line: &str| {
        Home::output(home.command(&format!("{line} --context admin --context far")).env("KUBECONFIG", &both))
    };
    planes.iter().for_each(|plane| drop(plane.home().run("enforce install --yes").exits(0)));
    let can_join = |who: &str| planes.each_ref().map(|plane| plane.user(who).can("create", "", "namespaces", ""));

    run("tenant create blue --group blue-team --yes").exits(2).says("choose with --context");
    run("tenant create blue --group blue-team --fleet --yes").exits(0).says("far: Access gained");
    run("tenant members blue --group green-team --fleet --yes").exits(0);
    eventually("both are members of both", || [can_join("blue"), can_join("green")] == [[true; 2]; 2]);
    run(&format!("ops undo {} --yes", home.last_operation().id)).exits(0);
    eventually("green has left both", || [can_join("blue"), can_join("green")] == [[true; 2], [false; 2]]);
}
