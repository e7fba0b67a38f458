//! acc-provision's published inputs, expected requests and recorded replies, and the program itself.

use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use serde_json::{Value, json};
use tenure::areas::aci::{Ownership, ProvisionInput, Removal, blueprint};
use tenure::sources::apic::{Dn, FabricTree, ManagedObject};

use crate::support::Home;
use crate::support::fabric::{Fabric, PASSWORD, in_tenant, input};

fn samples(folder: &str, suffix: &str) -> Vec<PathBuf> {
    let folder = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../shared/upstream/samples/apic").join(folder);
    let files = std::fs::read_dir(folder).unwrap().map(|file| file.unwrap().path());
    files.filter(|path| path.to_str().unwrap().ends_with(suffix)).collect()
}

/// The objects that a file of requests posts.
fn expected(text: &str) -> FabricTree {
    let mut tree = FabricTree::default();
    for request in format!("\n{text}").split("\n/api/").skip(1) {
        let (path, body) = request.split_once('\n').unwrap();
        let Ok(body) = serde_json::from_str::<Value>(body) else { continue };
        let url = Dn::new(path.split_once("mo/").unwrap().1.trim_end_matches(".json"));
        let itself = FabricTree::flatten(&body, &url.parent()).unwrap();
        for mut mo in if itself[0].dn == url { itself } else { FabricTree::flatten(&body, &url).unwrap() } {
            mo.attributes.extend(tree.get(&mo.dn).map(|it| it.attributes.clone()).unwrap_or_default());
            tree.insert(mo);
        }
    }
    tree
}

#[test]
#[ignore = "needs the public samples"]
fn each_sample_input_gives_the_expected_objects_but_for_the_documented_differences() {
    let inputs = samples("provision", ".inp.yaml");
    assert_eq!(inputs.len(), 10);
    for path in inputs {
        let text = std::fs::read_to_string(path.to_str().unwrap().replace(".inp.yaml", ".apic.txt")).unwrap();
        let version = if text.contains("leafOpflexp") { (5, 2, 7) } else { (1, 0, 0) };
        let planned: FabricTree =
            blueprint(&ProvisionInput::read(&path).unwrap(), version, 4093, "dummy\n").into_iter().collect();
        let comparable = |tree: &FabricTree| -> Vec<ManagedObject> {
            let skipped = ["fvTenant", "infraAttEntityP", "vmmInjectedClusterDetails"];
            tree.iter().filter(|mo| !skipped.contains(&mo.class.as_str())).map(ManagedObject::configuration).collect()
        };
        let (ours, theirs) = (comparable(&planned), comparable(&expected(&text)));
        let odd: Vec<_> = ours.iter().chain(&theirs).filter(|mo| ours.contains(mo) != theirs.contains(mo)).collect();
        assert!(odd.is_empty() && ours.len() > 100, "{}: {odd:#?}", path.display());
    }
}

#[test]
#[ignore = "needs the public samples"]
fn recorded_replies_parse_and_nothing_unmarked_in_them_is_removed() {
    let (mut objects, mut removed) = (0, 0);
    for path in samples("recorded", ".json") {
        let recording: Value = serde_json::from_str(&std::fs::read_to_string(&path).unwrap()).unwrap();
        let replies = recording["gets"].as_object().unwrap().values();
        let nodes = replies.flat_map(|reply| reply["imdata"].as_array().unwrap());
        // The hand-written recordings leave out even the names of some objects.
        let is_named = |node: &&Value| node.to_string().contains("\"dn\"");
        let tree: FabricTree =
            nodes.filter(is_named).flat_map(|node| FabricTree::flatten(node, &Dn::default()).unwrap()).collect();
        objects += tree.iter().count();
        for root in Removal::of(&Ownership::of(Arc::new(tree.clone())), "kube", false, false).roots {
            assert!(tree.subtree(&root).all(|mo| mo.is_implicit() || !mo.get("annotation").is_empty()), "{root}");
            removed += 1;
        }
    }
    assert!(objects > 50 && removed > 0, "{objects} objects, {removed} removed");
}

#[test]
#[ignore = "needs the public samples"]
fn generated_manifests_identify_their_cluster() {
    let fabric = Fabric::new();
    fabric.provision("kube", 1, in_tenant("pre_existing_tenant"));
    let manifests = &samples("kubernetes", ".yaml")[0];
    fabric.run(&format!("get apic --from {}", manifests.display())).exits(0).says("in pre_existing_tenant, context");
}

#[test]
#[ignore = "needs acc-provision"]
fn acc_provision_works_against_the_simulator_and_tenure_removes_what_it_made() {
    let fabric = Fabric::new();
    std::fs::remove_file(fabric.home.path("user.crt")).unwrap();
    let acc_provision = |id: &str, n, patch: Value, flag: &str| {
        let mut input = input(id, n, patch);
        input["aci_config"]["apic_hosts"] = json!([fabric.simulator.address.to_string()]);
        input["aci_config"]["sync_login"] = json!({"certfile": format!("{id}.crt"), "keyfile": format!("{id}.key")});
        let file = fabric.home.write(&format!("{id}.yaml"), input.to_string());
        // It pastes the password into JSON as it is.
        let escaped = PASSWORD.escape_default().to_string();
        let mut command = Command::new("acc-provision");
        command.args(["-f", "kubernetes-1.35", "-o", "out.yaml", "-u", "admin", "-p", &escaped, flag, "-c"]).arg(file);
        Home::output(command.current_dir(fabric.home.path("")).env("NO_PROXY", "127.0.0.1")).exits(0).omits("ERR");
    };
    acc_provision("first", 1, json!({}), "-a");
    assert!(fabric.has("uni/tn-first/ap-aci-containers-first"));
    acc_provision("first", 1, json!({}), "-d");
    assert_eq!(fabric.mentioning("first"), [""; 0]);

    let before = fabric.tree();
    let legacy = json!({"aci_config": {"use_legacy_kube_naming_convention": true}});
    for (id, patch) in [("second", json!({})), ("third", in_tenant("common")), ("fourth", legacy)] {
        acc_provision(id, 2, patch, "-a");
        let key = fabric.home.read(format!("{id}.key"));
        let secret = key.lines().nth(2).unwrap();
        // All that tenure would add is its tag.
        fabric.run(&format!("apic provision -f {id}.yaml --dry-run")).exits(0).says("1. create uni/tn-").omits("  2. ");
        fabric.run(&format!("apic unprovision {id} --confirm {id}")).exits(0).says("userKey").omits(secret);
        assert_eq!(fabric.tree(), before, "{id}");
        for stored in walkdir::WalkDir::new(fabric.home.path("state")) {
            assert!(!std::fs::read_to_string(stored.unwrap().path()).unwrap_or_default().contains(secret));
        }
    }

    // The input named the tenant, and only acc-provision's copy of the input says so.
    acc_provision("fifth", 2, in_tenant("fifth"), "-a");
    fabric.make("uni", "fvTenant", &[("name", "fifth"), ("annotation", crate::support::fabric::MARKER)]);
    fabric.run("apic unprovision fifth --confirm fifth").exits(0);
    assert!(fabric.has("uni/tn-fifth"));
}
