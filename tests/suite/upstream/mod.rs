//! Tests on public CRDs and samples, which are kept outside the project in `../shared/upstream`.

mod apic;
mod catalog;
mod flux;

use std::path::PathBuf;

use crate::support::objects::*;
use crate::support::*;

fn path(relative: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../shared/upstream").join(relative)
}

/// A control plane with the published CRDs, schemas and all.
fn plane(systems: &[&str]) -> Plane {
    let files = systems
        .iter()
        .flat_map(|system| std::fs::read_dir(path(&format!("crds/{system}"))).unwrap())
        .map(|file| file.unwrap().path());
    let files = files.filter(|file| file.extension().is_some_and(|it| it == "yaml"));
    Plane::with_crds(files.flat_map(|file| tenure::sources::read_documents(&file).unwrap()).collect())
}

#[test]
#[ignore = "needs ../shared/upstream"]
fn the_published_examples_load() {
    let rows = |table: &str, sample: &str| {
        Home::new().run(&format!("get {table} -o json --from {}", path(sample).display())).exits(0).json()
    };
    for version in ["current", "v1.106.0"] {
        assert_eq!(rows("shoots", &format!("samples/gardener/{version}/90-shoot.yaml"))[0]["name"], "crazy-botany");
        assert_eq!(rows("seeds", &format!("samples/gardener/{version}/50-seed.yaml"))[0]["name"], "my-seed");
    }
    assert_eq!(rows("tenants", "samples/gardener/current/05-project-dev.yaml")[0]["name"], "dev");
    assert_eq!(rows("intermediates", "samples/clusternet/replication-scheduling")[0]["name"], "app-demo");
    assert_eq!(rows("tenants", "samples/flux/flux2-multi-tenancy/tenants/base")[0]["name"], "dev-team");
    for file in walkdir::WalkDir::new(path("samples/gardener")).into_iter().map(|it| it.unwrap().into_path()) {
        if file.extension().is_some_and(|it| it == "yaml") {
            Home::new().run(&format!("check --from {}", file.display())).exits(0);
        }
    }
}

#[test]
#[ignore = "needs ../shared/upstream and a control plane"]
fn the_policies_hold_with_clusternets_own_schemas() {
    let plane = plane(&["clusternet"]);
    let (admin, home) = (plane.admin(), plane.home());
    let [_, generated @ ..] = plant_tree(&admin, "typed");
    home.run("enforce install --yes").exits(0);
    home.run("enforce status").exits(0).omits("unproved");
    for object in &generated {
        assert_eq!(
            [admin.delete(object).0, admin.patch(object, json!({"metadata": {"labels": {"a": "b"}}})).0],
            [403, 200]
        );
    }
}
