//! What kustomize-controller makes of a commit, before it fills in variables.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::sandbox::stand_ins::{items, text};

/// The objects, or the message of the failed run.
pub type Built = Result<Vec<Value>, String>;

const LIST: &str = "kustomization.yaml";

/// What a program prints.
pub fn run(folder: &Path, program: &str, arguments: &[&str]) -> Result<String, String> {
    let output = Command::new(program).args(arguments).current_dir(folder).output().map_err(|it| it.to_string())?;
    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout).into()),
        false => Err(String::from_utf8_lossy(&output.stderr).into()),
    }
}

/// Most runs find the commit and the spec as they were, and kustomize is slow to say the same again.
pub fn build(repository: &Path, commit: &str, spec: &Value) -> Built {
    const MOST_KEPT: usize = 256;
    static KNOWN: Mutex<BTreeMap<(String, String), Built>> = Mutex::new(BTreeMap::new());
    let input = (commit.to_owned(), spec.to_string());
    if let Some(built) = KNOWN.lock().get(&input) {
        return built.clone();
    }
    let built = build_afresh(repository, commit, spec);
    let mut known = KNOWN.lock();
    if known.len() >= MOST_KEPT {
        known.clear();
    }
    known.insert(input, built.clone());
    built
}

fn build_afresh(repository: &Path, commit: &str, spec: &Value) -> Built {
    let scratch = tempfile::tempdir().map_err(|it| it.to_string())?;
    let archive = scratch.path().join(".artifact.tar").display().to_string();
    run(repository, "git", &["archive", "--output", &archive, commit])?;
    run(scratch.path(), "tar", &["-xf", &archive])?;
    let folder = scratch.path().join(text(spec, "/path").trim_start_matches('/'));
    if !folder.is_dir() {
        return Err("kustomization path not found".into());
    }
    let mut list = match std::fs::read_to_string(folder.join(LIST)) {
        Ok(own) => serde_saphyr::from_str(&own).map_err(|it| it.to_string())?,
        Err(_) => json!({"resources": scan(&folder, Path::new(""), true)}),
    };
    for (from, to) in [("targetNamespace", "namespace"), ("namePrefix", "namePrefix"), ("nameSuffix", "nameSuffix")] {
        if spec[from].is_string() {
            list[to] = spec[from].clone();
        }
    }
    for field in ["resources", "patches", "images", "components"] {
        let pointer = format!("/{field}");
        list[field] = [items(&list, &pointer), items(spec, &pointer)].concat().into();
    }
    std::fs::write(folder.join(LIST), list.to_string()).map_err(|it| it.to_string())?;
    let options = ["--load-restrictor", "LoadRestrictionsNone"];
    match [["kustomize", "build"], ["kubectl", "kustomize"]].iter().find(|[program, _]| is_installed(program)) {
        Some([program, verb]) => parse(&run(&folder, program, &[&[*verb][..], &options].concat())?),
        // The demo's repository needs no more.
        None => manifests_in(&folder),
    }
}

fn is_installed(program: &str) -> bool {
    std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).any(|it| it.join(program).is_file())
}

/// Every object in the files below a folder, as it is written.
pub fn manifests_in(folder: &Path) -> Built {
    let read = |file: PathBuf| parse(&std::fs::read_to_string(folder.join(file)).map_err(|it| it.to_string())?);
    Ok(scan(folder, Path::new(""), false).into_iter().map(read).collect::<Result<Vec<_>, _>>()?.concat())
}

fn parse(yaml: &str) -> Built {
    let documents: Vec<Value> = serde_saphyr::from_multiple(yaml).map_err(|it| it.to_string())?;
    Ok(documents.into_iter().filter(Value::is_object).collect())
}

/// The YAML files below `root/folder`. With `stops_at_lists`, a folder that has a list stands for all in it.
fn scan(root: &Path, folder: &Path, stops_at_lists: bool) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in std::fs::read_dir(root.join(folder)).into_iter().flatten().flatten() {
        let (path, name) = (folder.join(entry.file_name()), entry.file_name().to_string_lossy().into_owned());
        if name == LIST {
            continue;
        } else if name.ends_with(".yaml")
            || name.ends_with(".yml")
            || stops_at_lists && entry.path().join(LIST).exists()
        {
            found.push(path);
        } else {
            found.extend(scan(root, &path, stops_at_lists));
        }
    }
    found.sort();
    found
}
