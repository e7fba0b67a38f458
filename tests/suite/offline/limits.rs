//! Input past the documented limits is refused, by a process that has too little memory to take it in.

use std::process::Command;

use crate::support::catalog::visibility;
use crate::support::*;

const CAP_IN_KIB: u32 = 768 << 10;
const APPLY: &str = "--demo --context demo-eu visibility apply --dry-run -f";

fn capped(home: &Home, line: &str) -> Output {
    let (tenure, mut shell) = (home.command(line), Command::new("sh"));
    shell.args(["-c", &format!("ulimit -d {CAP_IN_KIB} && exec \"$@\""), "sh"]);
    shell.arg(tenure.get_program()).args(tenure.get_args()).current_dir(home.path(""));
    shell.envs(tenure.get_envs().filter_map(|(name, value)| Some((name, value?))));
    // Each thread's stack counts against the cap.
    Home::output(shell.envs(["TOKIO_WORKER_THREADS", "RAYON_NUM_THREADS", "GOMAXPROCS"].map(|name| (name, "2"))))
}

/// A gibibyte that takes no room on disk.
fn make_huge(home: &Home, name: &str) {
    std::fs::File::create(home.write(name, "")).unwrap().set_len(1 << 30).unwrap();
}

fn alias_bomb() -> String {
    let levels = (1..12).map(|n| format!("l{n}: &l{n} [{}]\n", format!("*l{}, ", n - 1).repeat(9)));
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: a}}\nl0: &l0 x\n{}", levels.collect::<String>())
}

#[test]
fn yaml_past_the_limits_is_refused() {
    let home = Home::new();
    make_huge(&home, "huge.yaml");
    home.write("bomb.yaml", alias_bomb());
    home.write("wide.yaml", format!("a: &a {}\nb: [{}]", "x".repeat(100_000), "*a, ".repeat(40_000)));
    home.write("deep.yaml", format!("a:\n {}x", "- ".repeat(50_000)));
    home.write("flow.yaml", format!("a: {}", "[".repeat(50_000)));
    for (file, cause) in [
        ("huge.yaml", "limit of 64 MiB"),
        ("/dev/zero", "limit of 64 MiB"),
        ("bomb.yaml", "aliases pass the limit"),
        ("wide.yaml", "aliases pass the limit"),
        ("deep.yaml", "limit of 100 levels"),
        ("flow.yaml", "recursion limit"),
    ] {
        capped(&home, &format!("{APPLY} {file}")).exits(2).says(file).says(cause);
        capped(&home, &format!("apic provision -f {file}")).exits(2).says(file).says(cause);
        capped(&home, &format!("check --kubeconfig {file}")).exits(2).says(file).says(cause);
    }
}

#[test]
fn settings_and_themes_past_the_limits_are_refused() {
    for name in ["config/tenure/config.toml", "config/tenure/themes/mine.toml"] {
        let home = Home::new();
        home.settings("theme = 'mine'");
        let refused = |cause| drop(capped(&home, "--demo").exits(2).says(name).says(cause));
        for deep in [format!("a = {}", "[".repeat(50_000)), format!("{}a = 1", "a.".repeat(50_000))] {
            home.write(name, deep);
            refused("recurs");
        }
        make_huge(&home, name);
        refused("limit of 64 MiB");
        std::fs::remove_file(home.path(name)).unwrap();
        std::os::unix::fs::symlink("/dev/zero", home.path(name)).unwrap();
        refused("limit of 64 MiB");
    }
}

#[test]
fn a_restriction_does_not_nest() {
    let (home, entry) = (Home::new(), format!("name in {}a", "(".repeat(50_000)));
    home.write("nested.json", visibility("shared", json!({"servicePlan": [entry]})).to_string());
    let refusal = capped(&home, &format!("{APPLY} nested.json")).exits(2);
    refusal.says("servicePlan[0], column 10: expected a comma or )");
}

#[test]
#[ignore = "needs kustomize or kubectl"]
fn kustomize_is_never_given_a_file_past_the_limits() {
    let home = Home::new();
    home.write("repo/tenants/web.yaml", alias_bomb());
    make_huge(&home, "repo/clusters/eu/web.yaml");
    let preview = "--demo --context demo-eu kustomization preview --repo repo --source flux-system/platform";
    let report = capped(&home, preview).exits(4).says("tenants/web.yaml: its aliases pass the limit");
    report.says("clusters/eu/web.yaml: larger than the limit of 64 MiB");
}
