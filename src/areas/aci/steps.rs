//! The APIC as a backend of plans: edits to its fabric, and the local files that go with them.

use std::path::PathBuf;

use crate::engine::{
    BackendRef, Change, Content, Error, LiveReader, Loss, Plan, Preconditions, Registry, Result, StepDocument,
    WriteAccess, replace_file,
};
use crate::sources::apic::{Apic, ApicEdit, Dn, FabricTree, ManagedObject};
use crate::sources::{Key, ObjectRef};
use crate::text::Str;

pub struct FabricChange {
    source: Str,
    edit: ApicEdit,
    unprovisions: Option<Unprovisioned>,
}

/// The cluster that a change helps to take out of the fabric.
#[derive(Clone)]
pub struct Unprovisioned {
    pub id: Str,
    /// The user that its input file names.
    pub user: Option<Dn>,
}

impl FabricChange {
    pub fn add_posts(plan: &mut Plan, live: &LiveReader, fabric: &FabricTree, objects: Vec<ManagedObject>) {
        for edit in ApicEdit::posts(fabric, objects) {
            plan.change(Self { source: live.name().clone(), edit, unprovisions: None });
        }
    }

    pub fn unprovisioning(live: &LiveReader, cluster: Unprovisioned, edit: ApicEdit) -> Self {
        Self { source: live.name().clone(), edit, unprovisions: Some(cluster) }
    }

    fn deleted(&self) -> impl Iterator<Item = &ManagedObject> {
        let lost = if let ApicEdit::Delete { lost, .. } = &self.edit { Some(lost) } else { None };
        lost.into_iter().flat_map(FabricTree::iter)
    }
}

/// Every managed object that a plan deletes.
pub fn deleted_by(plan: &Plan) -> impl Iterator<Item = &ManagedObject> {
    plan.changes().flat_map(FabricChange::deleted)
}

pub fn unprovisioned_by(plan: &Plan) -> Option<&Unprovisioned> {
    plan.changes().find_map(|it: &FabricChange| it.unprovisions.as_ref())
}

impl Change for FabricChange {
    fn source(&self) -> Option<&Str> {
        Some(&self.source)
    }

    fn summary(&self) -> String {
        format!("{} {}", self.edit.verb(), self.edit.root())
    }

    fn diff(&self, _: &Registry) -> String {
        self.edit.diff()
    }

    fn document(&self, live: &LiveReader) -> Result<StepDocument> {
        Ok(StepDocument {
            backend: BackendRef::of(live)?,
            verb: self.edit.verb().into(),
            target: self.edit.root().to_string(),
            preconditions: Preconditions { absent: self.edit.is_creation(), ..Preconditions::default() },
            content: Content::Lines(self.edit.diff().lines().map(Into::into).collect()),
        })
    }

    /// Only the named objects near the top. The diff shows every part of them.
    fn losses(&self) -> Vec<Loss> {
        let is_major = |mo: &ManagedObject| mo.dn.depth() <= 2 || ["fvAEPg", "vmmUsrCustomAggr"].contains(&&*mo.class);
        let named = self.deleted().filter(|mo| !mo.is_implicit() && !mo.name().is_empty() && is_major(mo));
        named.map(|mo| Loss::remote(ObjectRef::new("", &mo.class, Key::global(mo.dn.as_str())), "")).collect()
    }

    fn no_dry_run(&self) -> Option<&'static str> {
        Some("an APIC offers none")
    }

    fn apply(&self, live: &LiveReader, access: &WriteAccess) -> Result<()> {
        let apic: &Apic = live.client();
        Ok(apic.wait(apic.edit(access.key, &self.edit))?)
    }
}

/// Writes a file that only its owner can read. Its content is never shown.
pub struct PrivateFile {
    pub path: PathBuf,
    pub content: String,
}

impl Change for PrivateFile {
    fn source(&self) -> Option<&Str> {
        None
    }

    fn summary(&self) -> String {
        format!("write {}", self.path.display())
    }

    fn diff(&self, _: &Registry) -> String {
        String::new()
    }

    fn document(&self, _: &LiveReader) -> Result<StepDocument> {
        Ok(StepDocument {
            backend: BackendRef { kind: "file".into(), id: Str::default() },
            verb: "write".into(),
            target: self.path.display().to_string(),
            preconditions: Preconditions { absent: !self.path.exists(), ..Preconditions::default() },
            content: Content::None,
        })
    }

    fn apply(&self, _: &LiveReader, _: &WriteAccess) -> Result<()> {
        replace_file(&self.path, self.content.as_bytes()).map_err(Error::io("it cannot be written"))
    }
}
