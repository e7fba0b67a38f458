//! Rendering a Kustomization's path as kustomize-controller would, with `kustomize` on a copy of the checkout.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::confine::{Confinement, RemoteBases};
use super::variables::Variables;
use super::{RepoError, RepoResult, WorkTree, clean, in_file, is_yaml};
use crate::areas::flux::Kustomization;
use crate::engine::reference_of;
use crate::sources::{ObjectRef, from_value, parse_yaml};

pub type Rendered = BTreeMap<ObjectRef, Value>;

/// By the tree's fingerprint and the Kustomization's spec.
pub(super) type Builds = Arc<Mutex<BTreeMap<(u64, String), RepoResult<Option<Vec<Value>>>>>>;

/// A tree written to disk, to be rendered any number of times.
pub struct BuildFolder {
    tree: WorkTree,
    folder: tempfile::TempDir,
    /// YAML files that kustomize must not be given, and why. It has no limits of its own.
    withheld: Vec<(PathBuf, RepoError)>,
}

impl WorkTree {
    pub fn copy(&self) -> RepoResult<BuildFolder> {
        let folder = tempfile::tempdir().map_err(|error| RepoError::Render(error.to_string()))?;
        let mut withheld = Vec::new();
        for file in self.under(Path::new("")) {
            let to = folder.path().join(&file);
            to.parent().map_or(Ok(()), std::fs::create_dir_all).map_err(|error| in_file(&file, error))?;
            match is_yaml(&file).then(|| self.text(&file)) {
                Some(Err(cause)) => withheld.push((file, cause)),
                _ => self.write_out(&file, &to).map_err(|error| in_file(&file, error))?,
            }
        }
        Ok(BuildFolder { tree: self.clone(), folder, withheld })
    }

    fn write_out(&self, file: &Path, to: &Path) -> io::Result<()> {
        match self.edits.get(file) {
            Some(Some(edited)) => std::fs::write(to, edited),
            _ => io::copy(&mut File::open(self.root.join(file))?, &mut File::create(to)?).map(drop),
        }
    }

    /// Without kustomize installed, it is what the files say. A path that does not exist renders nothing.
    pub fn render(&self, manifest: &Value, variables: &Variables) -> RepoResult<Rendered> {
        if !has_kustomize() {
            return self.as_written(&from_value(manifest)?);
        }
        let input = (self.fingerprint(), manifest["spec"].to_string());
        let known = self.builds.lock().get(&input).cloned();
        let built = known.unwrap_or_else(|| self.copy()?.build(manifest, RemoteBases::Fetch));
        self.builds.lock().insert(input, built.clone());
        let filled = built?.into_iter().flatten().map(|it| variables.fill(it).object);
        Ok(filled.map(|it| (reference_of(&it), it)).collect())
    }

    /// The kustomization that Flux builds: the folder's own or else a list of its files, with the spec's additions.
    fn list_for(&self, path: &Path, spec: &Value) -> RepoResult<Value> {
        let own_list = self.list_in(path);
        let mut list = match &own_list {
            Some(list) => self.list(list)?,
            None => {
                let found = self.discover(path);
                json!({"resources": found.iter().filter_map(|it| it.strip_prefix(path).ok()).collect::<Vec<_>>()})
            }
        };
        if !list.is_object() && !list.is_null() {
            return Err(in_file(
                &own_list.unwrap_or(path.into()),
                "it must be a mapping, with keys such as `resources`",
            ));
        }
        let renaming = json!({
            "namespace": spec["targetNamespace"], "namePrefix": spec["namePrefix"], "nameSuffix": spec["nameSuffix"],
        });
        for (field, value) in renaming
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(_, value)| value.as_str().is_some_and(|it| !it.is_empty()))
        {
            list[field] = value.clone();
        }
        for field in ["resources", "patches", "images", "components"] {
            if !list[field].is_array() && !list[field].is_null() {
                return Err(in_file(&own_list.unwrap_or(path.into()), format!("{field} must be a list")));
            }
            let is_wanted = |it: &&Value| {
                let is_optional = field == "components" && spec["ignoreMissingComponents"] == true;
                !is_optional || self.exists(&clean(path.join(it.as_str().unwrap_or_default())))
            };
            let added = spec[field].as_array().into_iter().flatten().filter(is_wanted);
            list[field] = list[field].as_array().into_iter().flatten().chain(added).cloned().collect();
        }
        Ok(list)
    }

    /// The files and folders that a Kustomization's build may read. It fails if one is remote.
    pub fn inputs_of(&self, spec: &Value) -> RepoResult<Vec<PathBuf>> {
        let path = clean(spec["path"].as_str().unwrap_or_default());
        let named = Confinement::check(self, RemoteBases::Refuse, &path, &self.list_for(&path, spec)?)?;
        Ok(named.into_iter().chain([path]).collect())
    }

    /// The objects as they are written, with no patch or generator applied.
    pub fn as_written(&self, kustomization: &Kustomization) -> RepoResult<Rendered> {
        let named = |mut it: super::FileObject| {
            let namespace = Some(&it.object.key.namespace).filter(|name| !name.is_empty());
            json_patch::merge(
                &mut it.content,
                &json!({"metadata": {"name": it.object.key.name, "namespace": namespace}}),
            );
            (it.object, it.content)
        };
        Ok(self.declarations(kustomization)?.into_iter().map(named).collect())
    }
}

/// Ample for the largest public repositories, which take seconds.
const TIME_LIMIT: Duration = Duration::from_secs(60);

fn kustomize(folder: &Path) -> io::Result<Output> {
    let (out, err) = (tempfile::NamedTempFile::new()?, tempfile::NamedTempFile::new()?);
    let start = |program, verb| {
        let mut command = Command::new(program);
        command.args([verb, "--load-restrictor", "LoadRestrictionsNone"]).arg(folder);
        command.stdin(Stdio::null()).stdout(out.reopen()?).stderr(err.reopen()?).spawn()
    };
    let (mut process, started) =
        (start("kustomize", "build").or_else(|_| start("kubectl", "kustomize"))?, Instant::now());
    loop {
        match process.try_wait()? {
            Some(status) => return Ok(Output { status, stdout: std::fs::read(&out)?, stderr: std::fs::read(&err)? }),
            None if started.elapsed() < TIME_LIMIT => std::thread::sleep(Duration::from_millis(2)),
            None => {
                process.kill().and_then(|()| process.wait())?;
                return Err(io::Error::other(format!("it took over {} seconds", TIME_LIMIT.as_secs())));
            }
        }
    }
}

pub fn has_kustomize() -> bool {
    static FOUND: LazyLock<bool> =
        LazyLock::new(|| ["kustomize", "kubectl"].iter().any(|it| Command::new(it).arg("--help").output().is_ok()));
    *FOUND
}

impl BuildFolder {
    /// The objects before any variable is filled in. `None` if the path does not exist, which stops a Kustomization
    /// and prunes nothing.
    pub fn build(&self, manifest: &Value, remote_bases: RemoteBases) -> RepoResult<Option<Vec<Value>>> {
        let (kustomization, spec): (Kustomization, _) = (from_value(manifest)?, &manifest["spec"]);
        let path = clean(&*kustomization.spec.path);
        if !self.tree.exists(&path) {
            return Ok(None);
        }
        let (own_list, list) = (self.tree.list_in(&path), self.tree.list_for(&path, spec)?);
        Confinement::check(&self.tree, remote_bases, &path, &list)?;

        let list_path = self.folder.path().join(own_list.clone().unwrap_or(path.join("kustomization.yaml")));
        let built =
            std::fs::write(&list_path, list.to_string()).and_then(|()| kustomize(&self.folder.path().join(&path)));
        // Another Kustomization may include this folder as it is.
        let restored = match &own_list {
            Some(list) => std::fs::write(&list_path, self.tree.bytes(list)?),
            None => std::fs::remove_file(&list_path),
        };
        let output = restored
            .and(built)
            .map_err(|error| RepoError::Render(format!("kustomize or kubectl cannot be run: {error}")))?;
        if !output.status.success() {
            let complaint = String::from_utf8_lossy(&output.stderr).replace(&*self.folder.path().to_string_lossy(), "");
            let is_missed = |file: &Path| complaint.contains(&*file.to_string_lossy());
            if let Some((_, cause)) = self.withheld.iter().find(|(file, _)| is_missed(file)) {
                return Err(cause.clone());
            }
            // Past its first line, an error can quote a manifest.
            return Err(RepoError::Render(format!(
                "kustomize: {}",
                complaint.lines().find(|line| !line.starts_with('#')).unwrap_or_default()
            )));
        }
        let objects = parse_yaml(&String::from_utf8_lossy(&output.stdout));
        objects.map(Some).map_err(|error| RepoError::Render(format!("kustomize's output: {error}")))
    }
}
