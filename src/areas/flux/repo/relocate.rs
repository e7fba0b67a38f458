//! Moving declarations to another folder: a whole folder where that is possible, else a file, else one document.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::layout::Inclusion;
use super::{FieldEdit, FileObject, RepoResult, WorkTree, clean};
use crate::areas::flux::Kustomization;

pub(super) const KEEPER: &str = "# Keeps this folder in Git, so that Flux finds its path.\n";
const EMPTY_LIST: &str = "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\nresources: []\n";

impl WorkTree {
    /// Moves what `from` declares of the chosen objects out of folder `home` and into `target`, which `to` renders.
    pub fn relocate(
        &mut self,
        (from, home): (&Kustomization, &Path),
        (to, target): (&Kustomization, &Path),
        is_chosen: &dyn Fn(&FileObject) -> bool,
    ) -> RepoResult<()> {
        let to_root = clean(&*to.spec.path);
        let is_leaving = |it: &FileObject| {
            is_chosen(it) && !it.route.iter().any(|hop| hop.path.starts_with(target) && !home.starts_with(target))
        };
        // Each move shifts what is where, so the layout is read again after it.
        for _ in 0..self.declarations(from)?.len() {
            let all = self.declarations(from)?;
            let Some(next) = all.iter().find(|it| is_leaving(it)) else { break };
            let goes_whole = |hop: &&Inclusion| {
                // A home that stays in use keeps its own list, and nothing can move into itself.
                let is_movable =
                    !target.starts_with(&hop.path) && (!home.starts_with(&hop.path) || !self.exists(target));
                is_movable && all.iter().filter(|it| it.route.contains(hop)).all(is_leaving)
            };
            let arrived = match next.route.iter().find(goes_whole) {
                // A base that others share stays where it is; only the reference to it moves.
                Some(hop) if !hop.path.starts_with(home) => self.unlist(hop).map(|()| hop.path.clone())?,
                Some(hop) => self.move_whole(hop, home, target)?,
                None => {
                    let (path, text) = (self.free_name(target, &next.file), self.undeclare(next)?);
                    self.account.extend([format!(" {}", path.display()), format!("+{}", next.object)]);
                    self.append(&path, text).map(|()| path)?
                }
            };
            if !arrived.starts_with(&to_root) && !self.exists(target) {
                self.put(&target.join("kustomization.yaml"), Some(EMPTY_LIST.into()))?;
            }
            self.enlist(&arrived, target, &to_root)?;
            self.keep_namespaces(&all, to)?;
        }
        Ok(())
    }

    /// Copies what `from` declares of the chosen objects in another checkout into the path of `to`, text and all.
    pub fn take_in(
        &mut self,
        other: &Self,
        from: &Kustomization,
        to: &Kustomization,
        is_chosen: &dyn Fn(&FileObject) -> bool,
    ) -> RepoResult<()> {
        let (root, all, present) = (clean(&*to.spec.path), other.declarations(from)?, self.declarations(to)?);
        let arriving = all.iter().filter(|it| is_chosen(it) && !present.iter().any(|there| there.is_of(&it.object)));
        for (file, declarations) in &itertools::Itertools::chunk_by(arriving, |it| &it.file) {
            let (path, documents) = (self.free_name(&root, file), other.documents(file)?);
            for declaration in declarations {
                self.account.extend([format!(" {}", path.display()), format!("+{}", declaration.object)]);
                self.append(&path, documents[declaration.index].clone())?;
            }
            self.enlist(&path, &root, &root)?;
        }
        self.keep_namespaces(&all, to)
    }

    /// Git has no empty folders, and a path that is missing stops its Kustomization with its inventory as it was.
    pub fn keep_folder(&mut self, folder: &Path) -> RepoResult<()> {
        if self.exists(folder) {
            return Ok(());
        }
        // A list would hide from Flux the files that people add later, and sources often leave dotfiles out.
        let keeper = folder.join("empty.yaml");
        self.account.push(format!("+{}", keeper.display()));
        self.put(&keeper, Some(KEEPER.into()))
    }

    fn move_whole(&mut self, hop: &Inclusion, home: &Path, target: &Path) -> RepoResult<PathBuf> {
        let becomes_target = !self.is_file(&hop.path)
            && !self.exists(target)
            && (hop.path == home || hop.path.file_name() == target.file_name());
        // What Flux found by itself keeps its subfolders, unless a list in their namesakes would hide it.
        let subfolder = hop.path.parent().and_then(|it| it.strip_prefix(home).ok()).filter(|_| hop.listed.is_none());
        let is_open = |it: &PathBuf| it.ancestors().take_while(|it| *it != target).all(|it| self.list_in(it).is_none());
        let folder = subfolder.map(|it| clean(target.join(it))).filter(is_open).unwrap_or(target.into());
        let arrived = if becomes_target { target.into() } else { self.free_name(&folder, &hop.path) };
        self.unlist(hop)?;
        self.account.extend([format!("-{}", hop.path.display()), format!("+{}", arrived.display())]);
        for file in self.under(&hop.path) {
            let content = self.bytes(&file)?;
            self.put(&file, None)?;
            self.put(&clean(arrived.join(file.strip_prefix(&hop.path).unwrap_or(&file))), Some(content))?;
        }
        Ok(arrived)
    }

    /// A name that is taken gets that of the folder that the file comes from.
    fn free_name(&self, folder: &Path, like: &Path) -> PathBuf {
        let name = like.file_name().unwrap_or_default().to_string_lossy();
        let origin = like.parent().and_then(Path::file_name).unwrap_or("moved".as_ref()).to_string_lossy();
        let names = [name.to_string(), format!("{origin}-{name}")]
            .into_iter()
            .chain((2..).map(|n| format!("{origin}-{n}-{name}")));
        names.map(|name| folder.join(name)).find(|path| !self.exists(path)).unwrap_or_default()
    }

    /// A document that got its namespace from an overlay that it has left must now say it itself.
    fn keep_namespaces(&mut self, before: &[FileObject], to: &Kustomization) -> RepoResult<()> {
        for now in self
            .declarations(to)?
            .iter()
            .filter(|it| it.object.key.namespace.is_empty() && it.object.kind != "Namespace")
        {
            if let Some(earlier) =
                before.iter().find(|it| it.content == now.content && !it.object.key.namespace.is_empty())
            {
                let edit = FieldEdit::Field {
                    path: vec!["metadata".into(), "namespace".into()],
                    value: json!(earlier.object.key.namespace),
                };
                self.edit(&now.file, now.index, &edit)?;
            }
        }
        Ok(())
    }
}
