//! Times the product on generated input, at one size and at ten times that size. It needs no cluster.
//!
//! Arguments name the parts to run, by default all. A number gives the seconds of churn, by default 600.

mod audit;
mod binary;
mod console;
mod fabric;
mod landscape;
mod server;

use std::time::Duration;

use serde_json::json;
use tenure::sandbox::apic::Simulator;
use tokio::runtime::Runtime;

use binary::Binary;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;
/// Its number is the scale.
type Part = fn(usize, &Runtime) -> Result;

const PARTS: [(&str, Part); 6] = [
    ("files", files),
    ("views", console::views),
    ("changes", changes),
    ("contexts", contexts),
    ("audit", audit),
    ("apic", apic),
];

/// Every table that the landscape fills, as `get` takes it.
const TABLES: [&str; 15] = [
    "overview",
    "findings",
    "rules",
    "search 0042",
    "tenants",
    "tenant big",
    "namespaces",
    "kustomizations",
    "inventory --of big-0/all",
    "intermediates",
    "plans",
    "instances",
    "shoots",
    "seeds",
    "compliance",
];

fn main() -> Result {
    let runtime = Runtime::new()?;
    let words: Vec<String> = std::env::args().skip(1).filter(|word| word.starts_with(char::is_alphabetic)).collect();
    let is_wanted = |part: &str| words.is_empty() || words.iter().any(|word| word == part);
    // It reads this process's memory, so it comes before the parts that leave a large heap.
    if is_wanted("churn") {
        let seconds = std::env::args().find_map(|argument| argument.parse().ok()).unwrap_or(600);
        println!("\n{seconds} s of churn, in five periods");
        console::churn(Duration::from_secs(seconds), &runtime)?;
    }
    for (name, part) in PARTS.into_iter().filter(|(name, _)| is_wanted(name)) {
        for scale in [1, 10] {
            println!("\n{name}, scale {scale}");
            part(scale, &runtime)?;
        }
    }
    Ok(())
}

fn files(scale: usize, _: &Runtime) -> Result {
    let tenure = Binary::new("--from dump.json")?;
    let dump = json!({"apiVersion": "v1", "kind": "List", "items": landscape::objects(scale)});
    tenure.write("dump.json", &dump)?;
    tenure.time("check")?;
    TABLES.iter().try_for_each(|table| tenure.time(&format!("get {table}")))?;
    let tenure = Binary::new("")?;
    tenure.write("dump.yaml", tenure::engine::to_yaml(&dump))?;
    tenure.time("check --from dump.yaml")
}

/// The in-memory API answers over loopback, so its time is part of each figure.
fn changes(scale: usize, runtime: &Runtime) -> Result {
    let tenure = Binary::new("")?;
    tenure.write("kubeconfig", server::serve(&landscape::api(landscape::objects(scale)), 1, runtime)?)?;
    let spec = json!({"catalogRestrictions": {"tenants": ["big"], "servicePlan": ["spec.free==true"]}});
    let declaration = json!({
        "apiVersion": "tenure.dev/v1alpha1", "kind": "PlanVisibility", "metadata": {"name": "shared"}, "spec": spec,
    });
    tenure.write("shared.json", declaration)?;
    tenure.time("enforce install --dry-run")?;
    tenure.time_once("enforce install --yes")?;
    tenure.time("tenant create big --group big-team --dry-run")?;
    tenure.time_once("tenant create big --group big-team --yes")?;
    tenure.time("visibility apply -f shared.json --dry-run")?;
    tenure.time_once("visibility apply -f shared.json --confirm shared")?;
    let plans = [
        "tenant members big --user ann",
        "tenant delete big",
        "namespace create new --tenant big",
        "namespace move big-1 --to team-0001 --group team-0001",
        "namespace move team-0002-1 --to big",
        "kustomization handover all -n big-0 --to big-0/next",
        "delete kustomization all -n big-0",
        "suspend kustomization all -n big-0",
        "delete namespace big-0",
        "delete subscription app-0001 -n fleet",
        "visibility grant shared --plan service-1/tier-1 --tenant team-0001",
        "visibility revoke shared --plan service-1/tier-0 --tenant big",
        "shoot migrate s0 -n garden-p0",
        "shoot restrict s4 -n garden-p4",
        "shoot convert --all",
        "shoot unrestrict s3 -n garden-p3 --break-glass shoot-restriction-kept --reason benchmark",
        "shoot remediate",
        "release configmap stuck -n big-2 --break-glass finalizer-kept --reason benchmark",
        "enforce uninstall",
    ];
    plans.iter().try_for_each(|plan| tenure.time(&format!("{plan} --dry-run")))?;
    let others = ["shoot targets s0 -n garden-p0", "shoot whatif --seed seed-1", "doctor", "controller --once"];
    let narrow = ["get shoots -n garden-p0", "get kustomizations -n big-1", "get tenant team-0001", "get tenants"];
    others.iter().chain(&narrow).try_for_each(|command| tenure.time(command))
}

/// Two contexts, then twenty, each with 10,000 shoots.
fn contexts(scale: usize, runtime: &Runtime) -> Result {
    let tenure = Binary::new("--all-contexts")?;
    tenure.write("kubeconfig", server::serve(&landscape::api(landscape::garden(1)), 2 * scale, runtime)?)?;
    ["check", "get tenants", "get shoots"].iter().try_for_each(|command| tenure.time(command))
}

fn audit(scale: usize, _: &Runtime) -> Result {
    let tenure = Binary::new("")?;
    audit::write_log(&tenure.home().join("tenure"), 100_000 * scale)?;
    ["audit verify", "audit list", "audit list --user nobody"].iter().try_for_each(|command| tenure.time(command))
}

fn apic(scale: usize, runtime: &Runtime) -> Result {
    let apic = Simulator::start(([127, 0, 0, 1], 0).into(), binary::PASSWORD, runtime.handle())?;
    fabric::fill(&apic, 10_000 * scale)?;
    let tenure = Binary::new(&format!("--apic {} --apic-fingerprint {}", apic.address, apic.fingerprint))?;
    tenure.write("new.json", fabric::input(30))?;
    tenure.time("get apic")?;
    tenure.time("apic provision -f new.json --dry-run")?;
    tenure.time("apic unprovision c1 --dry-run")?;
    tenure.time_once("apic unprovision c1 --confirm c1")?;
    tenure.time("apic restore --dry-run")
}
