//! acc-provision's published inputs, expected requests and recorded replies.

use std::path::PathBuf;
use std::sync::Arc;

use serde_json::Value;
use tenure::areas::aci::{FabricFacts, Flavor, Ownership, ProvisionInput, Removal, RemovalOptions, blueprint};
use tenure::sources::apic::{Dn, FabricTree, ManagedObject};

use crate::support::fabric::{Fabric, in_tenant};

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
        let (flavor, facts) = (Flavor::default(), FabricFacts { version, infra_vlan: 4093, vmware_pool: None });
        let planned: FabricTree =
            blueprint(&ProvisionInput::read(&path, Some(&flavor)).unwrap(), &flavor, &facts, "dummy\n")
                .into_iter()
                .collect();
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
        for root in Removal::of(&Ownership::of(Arc::new(tree.clone())), "kube", &RemovalOptions::default()).roots {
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
