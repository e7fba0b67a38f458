//! Times the release binary on generated input, at one size and at ten times that size. It needs no cluster.
//!
//! An argument gives the seconds of churn, by default 600.

mod churn;

use std::error::Error;
use std::fmt::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tenure::areas::aci::blueprint;
use tenure::engine::audit::Record;
use tenure::sandbox::apic::{Simulator, merge};
use tenure::sources::apic::{Dn, Mo};
use tenure::sources::from_value;

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

const RUNS: usize = 3;
const PASSWORD: &str = "benchmark";

fn main() -> Result {
    let runtime = tokio::runtime::Runtime::new()?;
    for scale in [1, 10] {
        let folder = tempfile::tempdir()?;
        let home = folder.path();

        println!("\n{} shoots, {} namespaces of one tenant, one inventory of as many", 10_000 * scale, 5_000 * scale);
        std::fs::write(
            home.join("dump.json"),
            json!({"apiVersion": "v1", "kind": "List", "items": objects(scale)}).to_string(),
        )?;
        for command in [
            "check",
            "get shoots",
            "get seeds",
            "get namespaces",
            "get tenants",
            "get tenant big",
            "get kustomizations",
        ] {
            time(home, command, "--from dump.json")?;
        }

        println!("\n{} audit records", 100_000 * scale);
        write_log(&home.join("tenure"), 100_000 * scale)?;
        time(home, "audit verify", "")?;
        time(home, "audit list --user nobody", "")?;

        println!("\n{} APIC objects", 10_000 * scale);
        let apic = Simulator::start(([127, 0, 0, 1], 0).into(), PASSWORD, runtime.handle())?;
        fill(&apic, 10_000 * scale)?;
        let source = format!("--apic {} --apic-fingerprint {}", apic.address, apic.fingerprint);
        for command in ["get apic", "apic unprovision c1 --dry-run"] {
            time(home, command, &source)?;
        }
    }
    let seconds = std::env::args().find_map(|argument| argument.parse().ok()).unwrap_or(600);
    println!("\n{seconds} s of churn, in five periods");
    churn::run(&objects(1), Duration::from_secs(seconds), &runtime)
}

/// Prints the median.
fn time(home: &Path, command: &str, source: &str) -> Result {
    let mut seconds = Vec::new();
    for _ in 0..RUNS {
        let mut tenure = Command::new(env!("CARGO_BIN_EXE_tenure"));
        tenure.args(command.split(' ').chain(source.split_whitespace())).current_dir(home).stdout(Stdio::null());
        tenure.env("XDG_STATE_HOME", home).env("XDG_CONFIG_HOME", home).env("KUBECONFIG", home.join("none"));
        tenure.env("ACI_USERNAME", "admin").env("ACI_PASSWORD", PASSWORD).env_remove("ACI_PRIVATE_KEY");
        let start = Instant::now();
        let output = tenure.env("NO_PROXY", "127.0.0.1").output()?;
        seconds.push(start.elapsed().as_secs_f64());
        // Only `check` is meant to find something.
        if output.status.code() != Some(i32::from(command == "check")) {
            return Err(format!("{command}: {}: {}", output.status, String::from_utf8_lossy(&output.stderr)).into());
        }
    }
    seconds.sort_by(f64::total_cmp);
    println!("{:8.3} s  {command}", seconds[RUNS / 2]);
    Ok(())
}

fn objects(scale: usize) -> Vec<Value> {
    let gardener = |kind: &str, metadata: Value, spec: Value| json!({"apiVersion": "core.gardener.cloud/v1beta1", "kind": kind, "metadata": metadata, "spec": spec});
    let restricted = |is_so: bool| if is_so { json!([{"name": "eu-access-only"}]) } else { json!([]) };
    let (seeds, namespaces) = (50 * scale, 5_000 * scale);
    let mut items = vec![gardener(
        "CloudProfile",
        json!({"name": "aws"}),
        json!({"regions": [{"name": "eu", "accessRestrictions": restricted(true)}]}),
    )];
    items.extend((0..seeds).map(|n| {
        let spec = json!({"provider": {"type": "aws", "region": "eu"}, "accessRestrictions": restricted(n % 10 > 0)});
        gardener("Seed", json!({"name": format!("seed-{n}")}), spec)
    }));
    items.extend((0..10_000 * scale).map(|n| {
        let spec = json!({"cloudProfileName": "aws", "region": "eu", "seedName": format!("seed-{}", n % seeds), "accessRestrictions": restricted(n % 3 == 0)});
        gardener("Shoot", json!({"name": format!("s{n}"), "namespace": format!("n{}", n % namespaces)}), spec)
    }));
    items.extend((0..namespaces).map(|n| {
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": format!("n{n}"), "labels": {"toolkit.fluxcd.io/tenant": "big"}}})
    }));
    let entries: Value = (0..namespaces).map(|n| json!({"id": format!("_n{n}__Namespace"), "v": "v1"})).collect();
    items.push(json!({
        "apiVersion": "kustomize.toolkit.fluxcd.io/v1", "kind": "Kustomization", "metadata": {"name": "all", "namespace": "n0"},
        "spec": {"prune": true}, "status": {"inventory": {"entries": entries}},
    }));
    items
}

/// In the documented format. Appending through the product would wait for the disk on every record.
fn write_log(folder: &Path, records: usize) -> Result {
    let record = json!(Record {
        id: "0".into(),
        user: "ops".into(),
        command: "tenure delete namespace shop".into(),
        ..Record::default()
    })
    .to_string();
    let (mut log, mut hash) = (String::new(), String::new());
    for seq in 1..=records {
        let sealed = format!(r#"{{"format":1,"seq":{seq},{},"prev":"{hash}""#, &record[1..record.len() - 1]);
        hash = hex::encode(Sha256::digest(&sealed));
        writeln!(log, r#"{sealed},"hash":"{hash}"}}"#)?;
    }
    std::fs::create_dir_all(folder)?;
    std::fs::write(folder.join("audit.head"), json!({"seq": records, "hash": hash}).to_string())?;
    Ok(std::fs::write(folder.join("audit.jsonl"), log)?)
}

/// Twenty clusters in `common`, and hand-made EPGs for the rest.
fn fill(apic: &Simulator, objects: usize) -> Result {
    let tree = &mut apic.state.lock().tree;
    for n in 0..20 {
        let input = from_value(&json!({
            "aci_config": {
                "system_id": format!("c{n}"), "tenant": {"name": "common"}, "aep": "kube-aep",
                "vrf": {"name": "kube", "tenant": "common"}, "l3out": {"name": "l3out", "external_networks": ["default"]},
            },
            "net_config": {"node_subnet": "10.0.0.1/24", "pod_subnet": "10.0.1.1/24", "kubeapi_vlan": n + 1, "service_vlan": n + 101},
        }))?;
        blueprint(&input, (6, 0, 8), 4093, "").into_iter().for_each(|mo| merge(tree, mo));
    }
    for n in 0..objects.saturating_sub(tree.iter().count()) / 2 {
        let tenant = Mo::under(&Dn::new("uni"), "fvTenant", &[("name", &format!("t{}", n / 500))]);
        let profile = Mo::under(&tenant.dn, "fvAp", &[("name", "app")]);
        let epg = Mo::under(&profile.dn, "fvAEPg", &[("name", &format!("e{n}"))]);
        let bridge = Mo::under(&epg.dn, "fvRsBd", &[("tnFvBDName", "web")]);
        [tenant, profile, epg, bridge].into_iter().for_each(|mo| merge(tree, mo));
    }
    Ok(())
}
