//! Which file declares which object, found by following `kustomization.yaml` lists as kustomize and Flux do.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::{FieldEdit, RepoError, RepoResult, WorkTree, clean, in_file, is_yaml};
use crate::areas::flux::Kustomization;
use crate::engine::reference_of;
use crate::sources::{ObjectRef, parse_yaml};

const LIST_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
/// The YAML that source-controller leaves out by default.
const FOR_TOOLS: &str = "\
    .github .circleci .travis.yml .gitlab-ci.yml appveyor.yml .drone.yml cloudbuild.yaml codeship-services.yml \
    codeship-steps.yml .goreleaser.yml .sops.yaml .flux.yaml";
const DEEPEST: usize = 32;

/// One hop from a Kustomization's path towards a file.
#[derive(Clone, Debug, PartialEq)]
pub struct Inclusion {
    pub path: PathBuf,
    /// The list that names it, and how. Where there is no list, Flux finds it by itself.
    pub listed: Option<(PathBuf, String)>,
}

#[derive(Clone, Debug)]
pub struct FileObject {
    /// Named as it is rendered. A cluster-scoped object may be given a namespace, which means nothing.
    pub object: ObjectRef,
    pub content: Value,
    pub route: Vec<Inclusion>,
    pub file: PathBuf,
    pub index: usize,
}

impl FileObject {
    pub fn is_of(&self, object: &ObjectRef) -> bool {
        let (own, other) = (&self.object, &object.key);
        (&own.group, &own.kind, &own.key.name) == (&object.group, &object.kind, &other.name)
            && (other.namespace.is_empty() || own.key.namespace == other.namespace)
    }
}

/// What enclosing lists do to names.
#[derive(Clone, Default)]
struct Renaming {
    namespace: String,
    prefix: String,
    suffix: String,
}

impl Renaming {
    fn inside(&self, list: &Value) -> Self {
        let text = |field: &str| list[field].as_str().unwrap_or_default();
        let namespace = if self.namespace.is_empty() { text("namespace") } else { &self.namespace }.into();
        Self {
            namespace,
            prefix: format!("{}{}", self.prefix, text("namePrefix")),
            suffix: format!("{}{}", text("nameSuffix"), self.suffix),
        }
    }

    fn apply(&self, mut object: ObjectRef) -> ObjectRef {
        match (object.kind.as_str(), self.namespace.as_str()) {
            ("Namespace" | "CustomResourceDefinition", "") => {}
            ("Namespace", namespace) => object.key.name = namespace.into(),
            (_, namespace) => {
                object.key.name = format!("{}{}{}", self.prefix, object.key.name, self.suffix).into();
                if !namespace.is_empty() {
                    object.key.namespace = namespace.into();
                }
            }
        }
        object
    }
}

/// The files and folders that a list includes.
pub fn entries(list: &Value) -> impl Iterator<Item = &str> {
    ["resources", "bases", "components"]
        .iter()
        .flat_map(|field| list[field].as_array())
        .flatten()
        .flat_map(Value::as_str)
}

fn resource(entry: &str, present: bool) -> FieldEdit {
    FieldEdit::Item { list: "resources".into(), item: entry.into(), present }
}

impl WorkTree {
    pub(super) fn list_in(&self, folder: &Path) -> Option<PathBuf> {
        LIST_NAMES.iter().map(|name| folder.join(name)).find(|path| self.is_file(path))
    }

    /// Like kustomize, this reads a list's first document only.
    pub(super) fn list(&self, path: &Path) -> RepoResult<Value> {
        let documents = parse_yaml(&self.text(path)?).map_err(|cause| in_file(path, cause))?;
        Ok(documents.into_iter().next().unwrap_or_default())
    }

    /// What Flux lists for a folder that has no list: every YAML file, but a folder with a list as a whole.
    pub(super) fn discover(&self, folder: &Path) -> Vec<PathBuf> {
        let entry = |file: PathBuf| {
            let inside = file.ancestors().take_while(|it| *it != folder).filter(|it| self.list_in(it).is_some()).last();
            let is_for_tools = file.iter().any(|part| FOR_TOOLS.split_whitespace().any(|name| part == name));
            inside.or(is_yaml(&file).then_some(&file)).filter(|_| !is_for_tools).map(Path::to_owned)
        };
        itertools::Itertools::dedup(self.under(folder).into_iter().filter_map(entry)).collect()
    }

    /// The objects written out under a Kustomization's path. Generated and remote ones have no declaration.
    pub fn declarations(&self, kustomization: &Kustomization) -> RepoResult<Vec<FileObject>> {
        let spec = &kustomization.spec;
        let own =
            json!({"namespace": spec.target_namespace, "namePrefix": spec.name_prefix, "nameSuffix": spec.name_suffix});
        let mut found = Vec::new();
        self.walk(
            &[Inclusion { path: clean(&*spec.path), listed: None }],
            &Renaming::default().inside(&own),
            &mut found,
        )?;
        Ok(found)
    }

    fn walk(&self, route: &[Inclusion], renaming: &Renaming, found: &mut Vec<FileObject>) -> RepoResult<()> {
        let Some(Inclusion { path, .. }) = route.last() else { return Ok(()) };
        if route.len() > DEEPEST {
            return Err(in_file(path, "its lists include each other"));
        }
        if self.is_file(path) {
            for (index, content) in self.contents(path)?.into_iter().enumerate() {
                let object = renaming.apply(reference_of(&content));
                found.extend((!object.kind.is_empty()).then(|| FileObject {
                    object,
                    content,
                    route: route.into(),
                    file: path.clone(),
                    index,
                }));
            }
            return Ok(());
        }
        let Some(list_path) = self.list_in(path) else {
            let hops = self.discover(path).into_iter().map(|path| Inclusion { path, listed: None });
            return hops.into_iter().try_for_each(|hop| self.walk(&[route, &[hop]].concat(), renaming, found));
        };
        let list = self.list(&list_path)?;
        for entry in entries(&list) {
            let hop = Inclusion { path: clean(path.join(entry)), listed: Some((list_path.clone(), entry.into())) };
            self.walk(&[route, &[hop]].concat(), &renaming.inside(&list), found)?;
        }
        Ok(())
    }

    pub(super) fn edit_list(&mut self, list: &Path, edit: &FieldEdit) -> RepoResult<()> {
        let index = self.contents(list)?.iter().position(|it| !it.is_null());
        self.edit(list, index.ok_or(RepoError::Unsafe(format!("{} is empty", list.display())))?, edit)
    }

    pub(super) fn unlist(&mut self, hop: &Inclusion) -> RepoResult<()> {
        hop.listed.iter().try_for_each(|(list, entry)| self.edit_list(list, &resource(entry, false)))
    }

    /// Names a path in the list nearest to `folder`, up to `root`. With none, Flux finds what is inside by itself.
    pub fn enlist(&mut self, path: &Path, folder: &Path, root: &Path) -> RepoResult<()> {
        let candidates =
            folder.ancestors().take_while(|it| it.starts_with(root) || *it == folder).filter(|it| *it != path);
        match candidates.filter_map(|folder| Some((folder, self.list_in(folder)?))).next() {
            Some((folder, list)) => {
                let relative = pathdiff::diff_paths(path, folder).unwrap_or(path.into());
                self.edit_list(&list, &resource(&relative.to_string_lossy(), true))
            }
            None if path.starts_with(root) => Ok(()),
            None if !folder.starts_with(root) => Err(RepoError::Unsafe(format!(
                "{} lies outside {}, the path that Flux applies, and has to be listed there by hand",
                path.display(),
                root.display()
            ))),
            None => Err(RepoError::Unsafe(format!(
                "{} has no kustomization.yaml to name {} in",
                root.display(),
                path.display()
            ))),
        }
    }

    /// Takes an object out of its file, and an emptied file out of its list.
    pub fn undeclare(&mut self, declaration: &FileObject) -> RepoResult<String> {
        self.account.extend([format!(" {}", declaration.file.display()), format!("-{}", declaration.object)]);
        let text = self.extract(&declaration.file, declaration.index)?;
        if let Some(hop) = declaration.route.last().filter(|_| !self.is_file(&declaration.file)) {
            self.unlist(hop)?;
        }
        Ok(text)
    }
}
