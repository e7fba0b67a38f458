//! Changing the fabric. One edit is one transaction there, and is confirmed by reading back.

use http::Method;
use itertools::Itertools;

use super::{Apic, Dn, FabricTree, ManagedObject};
use crate::sources::{ApiError, WriteKey};

pub enum ApicEdit {
    /// Creates or merges the objects, which all lie within the root. `before` has those that exist.
    Post { root: Dn, objects: FabricTree, before: FabricTree },
    /// Removes the root and all inside it.
    Delete { root: Dn, lost: FabricTree },
}

impl ApicEdit {
    pub fn delete(fabric: &FabricTree, root: &Dn) -> Self {
        Self::Delete { root: root.clone(), lost: fabric.subtree(root).cloned().collect() }
    }

    /// The posts that add `objects`, in their order. Parents come before children.
    pub fn posts(fabric: &FabricTree, objects: Vec<ManagedObject>) -> Vec<Self> {
        let mut posts: Vec<(Dn, FabricTree)> = Vec::new();
        for mo in objects {
            let parent = mo.dn.parent();
            // A whole tenant could pass the APIC's limit on a request. Only its tags must never be apart from it.
            let is_apart = parent.depth() == 1 && parent.tenant_name().is_some() && !mo.class.starts_with("tag");
            match posts.iter_mut().rev().find(|(_, objects)| !is_apart && objects.has(&parent)) {
                Some((_, objects)) => objects.insert(mo),
                None => posts.push((mo.dn.clone(), [mo].into_iter().collect())),
            }
        }
        let before = |objects: &FabricTree| objects.iter().filter_map(|mo| fabric.get(&mo.dn)).cloned().collect();
        posts.into_iter().map(|(root, objects)| Self::Post { root, before: before(&objects), objects }).collect()
    }

    pub fn root(&self) -> &Dn {
        let (Self::Post { root, .. } | Self::Delete { root, .. }) = self;
        root
    }

    pub fn is_creation(&self) -> bool {
        matches!(self, Self::Post { root, before, .. } if !before.has(root))
    }

    pub fn verb(&self) -> &'static str {
        match self {
            Self::Post { .. } if self.is_creation() => "create",
            Self::Post { .. } => "update",
            Self::Delete { .. } => "delete",
        }
    }

    /// One line for each object, without secrets. Its annotation is given only if it is not its parent's.
    pub fn diff(&self) -> String {
        let (Self::Post { objects: all, .. } | Self::Delete { lost: all, .. }) = self;
        let line = |sign: char, root: &Dn, mo: &ManagedObject, keys: &ManagedObject| {
            let (shown, annotation) = (mo.redacted(), mo.get("annotation"));
            let inherited = all.get(&mo.dn.parent()).map_or("", |parent| parent.get("annotation"));
            let is_news = |key: &str| !shown.get(key).is_empty() && (key != "annotation" || annotation != inherited);
            let fields = keys.attributes.keys().filter(|key| is_news(key)).map(|key| match shown.get(key) {
                text if text.contains('\n') => format!("{key}=({} lines)", text.lines().count()),
                text => format!("{key}={text}"),
            });
            let bare = (annotation.is_empty() && !inherited.is_empty()).then(|| "(no annotation)".into());
            let indent = "  ".repeat(mo.dn.depth() - root.depth());
            format!("{sign}{indent}{} {}\n", mo.class, fields.chain(bare).join(" "))
        };
        match self {
            Self::Post { root, objects, before } => objects
                .iter()
                .flat_map(|mo| {
                    before.get(&mo.dn).map(|old| line('-', root, old, mo)).into_iter().chain([line('+', root, mo, mo)])
                })
                .collect(),
            Self::Delete { root, lost } => {
                let configured = lost.iter().filter(|mo| !mo.is_implicit());
                configured.map(|mo| line('-', root, mo, &mo.configuration())).collect()
            }
        }
    }
}

impl Apic {
    pub async fn edit(&self, _: &WriteKey, edit: &ApicEdit) -> Result<(), ApiError> {
        let unconfirmed = |what: String| ApiError::Garbled(format!("the APIC accepted it, but {what}"));
        match edit {
            ApicEdit::Delete { root, .. } => {
                self.request(Method::DELETE, &format!("mo/{root}"), "", "").await?;
                let remains = self.object(root, "no").await?.has(root);
                if remains { Err(unconfirmed("it is still there".into())) } else { Ok(()) }
            }
            ApicEdit::Post { root, objects, .. } => {
                let body = objects.get(root).map(|mo| objects.nested(mo, usize::MAX)).unwrap_or_default();
                self.request(Method::POST, &format!("mo/{root}"), "", &body.to_string()).await?;
                let is_deep = objects.iter().any(|mo| mo.dn.depth() > root.depth() + 1);
                let now = self.object(root, if is_deep { "full" } else { "children" }).await?;
                match objects.iter().find(|wanted| !now.get(&wanted.dn).is_some_and(|mo| mo.fulfils(wanted))) {
                    Some(wanted) => Err(unconfirmed(format!("{} does not read back as it was sent", wanted.dn))),
                    None => Ok(()),
                }
            }
        }
    }
}
