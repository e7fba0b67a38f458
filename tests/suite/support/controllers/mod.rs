//! The controllers that judge tenure's predictions: the real ones where they are on `PATH`, and else the stand-ins.

pub mod catalog;
pub mod clusternet;
pub mod flux;

use std::collections::{BTreeMap, BTreeSet};

use super::{Home, Plane, RUNTIME, Value, eventually};

fn is_installed(program: &str) -> bool {
    std::env::split_paths(&std::env::var_os("PATH").unwrap()).any(|folder| folder.join(program).is_file())
}

/// A control plane with a system's controllers at work.
pub struct Running {
    pub plane: Plane,
    stand_in: Option<tokio::task::JoinHandle<()>>,
}

impl Running {
    fn real(plane: Plane) -> Self {
        Self { plane, stand_in: None }
    }

    fn stand_in(plane: Plane, controller: impl Future<Output = ()> + Send + 'static) -> Self {
        Self { plane, stand_in: Some(RUNTIME.spawn(controller)) }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.stand_in.iter().for_each(|task| task.abort());
    }
}

/// What a census had, and a later one lacks or has anew.
pub fn lost(before: &BTreeMap<String, Value>, after: &BTreeMap<String, Value>) -> BTreeSet<String> {
    before.iter().filter(|(name, uid)| after.get(*name) != Some(uid)).map(|(name, _)| name.clone()).collect()
}

/// An object of a plan or a preview, as a census names it.
pub fn census_name(object: &Value) -> String {
    let [kind, namespace, name] = ["kind", "namespace", "name"].map(|field| object[field].as_str().unwrap_or_default());
    match kind {
        "Helm release" => format!("Secret {namespace}/sh.helm.release.v1.{name}.v1"),
        _ => format!("{kind} {}", tenure::sources::Key::new(namespace, name)),
    }
}

/// What `delete` lists as certain to go.
pub fn planned(home: &Home, target: &str) -> BTreeSet<String> {
    let plan = home.run(&format!("delete {target} --dry-run -o json")).json();
    let certain = plan["deleted"].as_array().unwrap().iter().filter(|it| it["note"] != "perhaps");
    certain.map(|it| census_name(&it["object"])).collect()
}

/// Runs `delete`, and requires that of the objects of these types exactly those go that it listed.
#[track_caller]
pub fn assert_deletes_as_planned(plane: &Plane, types: &[&str], target: &str) -> BTreeSet<String> {
    let (admin, home) = (plane.admin(), plane.home());
    let (before, planned) = (admin.census(types, ""), planned(&home, target));
    home.run(&format!("delete {target} --confirm {} --wait 90s", target.rsplit(['/', ' ']).next().unwrap())).exits(0);
    eventually("all that was listed is gone", || lost(&before, &admin.census(types, "")).is_superset(&planned));
    assert_eq!(lost(&before, &admin.census(types, "")), planned);
    planned
}
