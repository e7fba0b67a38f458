//! What one stage of an operation will do.

use std::path::PathBuf;
use std::time::Duration;

use rayon::prelude::*;
use sha2::{Digest, Sha256};

use super::{LiveReader, Loss};
use crate::engine::{DesiredChange, Result, Tone};
use crate::sources::apic::{ApicEdit, ManagedObject};
use crate::sources::{Action, Commit, Key, ObjectRef, Write, without_volatile_fields};
use crate::text::{Str, count};

#[derive(Default)]
pub struct Plan {
    pub steps: Vec<Step>,
    /// Writes that Git or a later stage will bring about. They are judged with the plan, and not sent by it.
    pub predicted: Vec<Write>,
    /// The operation's own reasons to refuse. They are shown with the rules' verdicts.
    pub objections: Vec<String>,
    /// The stage ends, but as a failure.
    pub failure: Option<String>,
    /// What it means, beyond the diffs.
    pub sections: Vec<Section>,
    /// Everything that goes with the deleted objects, those included. Judging fills it in.
    pub losses: Vec<Loss>,
    /// The resources that could not be looked at for more losses. Judging fills it in too.
    pub unseen: Vec<String>,
    /// Needs the target's name typed, though it deletes nothing.
    pub needs_typed_name: bool,
    /// It deletes only what the product itself keeps in place, as the controller would.
    pub routine: bool,
    /// If a step fails, those before it are taken back.
    pub all_or_nothing: bool,
    /// A write that was read back once is not made again, though someone has since reversed it.
    pub unrepeatable: bool,
    /// The cluster that it takes out of an APIC.
    pub removes: Option<Str>,
}

pub enum Step {
    Write(Box<Write>),
    /// A write that only works once the steps before it are done, so that the server cannot try it beforehand.
    DeferredWrite(Box<Write>),
    /// With an account of its edits that is safe to show.
    Commit(Commit, String),
    Apic(ApicEdit),
    /// Writes a file that only its owner can read. Its content is never shown.
    Save(PathBuf, String),
    Wait(Wait),
}

/// Says what is still missing, or nothing once the wait is over. An error ends the stage.
pub type Pending = Box<dyn Fn(&LiveReader) -> Result<Option<String>> + Send + Sync>;

pub struct Wait {
    pub until: String,
    /// How long the command line stays by default. After that the operation is left to be resumed.
    pub timeout: Duration,
    pub pending: Pending,
}

#[derive(Clone)]
pub struct Section {
    pub tone: Tone,
    pub heading: String,
    pub lines: Vec<String>,
}

impl Section {
    pub fn new(tone: Tone, heading: impl Into<String>, lines: impl IntoIterator<Item = impl ToString>) -> Self {
        Self { tone, heading: heading.into(), lines: lines.into_iter().map(|line| line.to_string()).collect() }
    }
}

impl Step {
    pub fn write(&self) -> Option<&Write> {
        match self {
            Self::Write(write) | Self::DeferredWrite(write) => Some(write),
            _ => None,
        }
    }

    pub fn summary(&self) -> String {
        match self {
            Self::Write(write) | Self::DeferredWrite(write) if write.subresource.is_empty() => {
                format!("{} {}", write.verb(), write.target())
            }
            Self::Write(write) | Self::DeferredWrite(write) => {
                format!("{} {} of {}", write.verb(), write.subresource, write.target())
            }
            Self::Commit(commit, _) => {
                format!("commit {} in {}", count(commit.files.len(), "file"), commit.checkout.root.display())
            }
            Self::Apic(edit) => edit.summary(),
            Self::Save(path, _) => format!("write {}", path.display()),
            Self::Wait(wait) => format!("wait until {}", wait.until),
        }
    }
}

impl Plan {
    pub fn write(&mut self, write: Write) {
        self.steps.push(Step::Write(write.into()));
    }

    pub fn deferred_write(&mut self, write: Write) {
        self.steps.push(Step::DeferredWrite(write.into()));
    }

    /// Adds what the chores take.
    pub fn keep(&mut self, live: &LiveReader, desired_changes: impl IntoIterator<Item = DesiredChange>) -> Result<()> {
        let mut desired_changes: Vec<_> = desired_changes.into_iter().collect();
        desired_changes.sort_by_key(|change| matches!(change, DesiredChange::Afterwards(_)));
        let created =
            self.writes().filter(|write| write.action == Action::Create && write.object.resource.kind == "Namespace");
        let new_namespaces: Vec<_> = created.map(|write| write.object.meta.name.clone()).collect();
        for writes in desired_changes.par_iter().map(|change| live.writes_for(change)).collect::<Vec<_>>() {
            for (index, write) in writes?.into_iter().enumerate() {
                let (is_new, name) = (write.action == Action::Create, write.target());
                if index > 0 || new_namespaces.contains(&name.key.namespace) {
                    self.deferred_write(write)
                } else {
                    self.write(write)
                }
                if is_new && name.kind == "CustomResourceDefinition" {
                    self.await_kind(name);
                }
            }
        }
        Ok(())
    }

    fn await_kind(&mut self, crd: ObjectRef) {
        self.wait(format!("{} is served", crd.key), Duration::from_secs(60), move |live| {
            let spec = live.find(&crd)?.map(|it| it.json["spec"].clone()).unwrap_or_default();
            let served = live.resource(
                spec["group"].as_str().unwrap_or_default(),
                spec["names"]["kind"].as_str().unwrap_or_default(),
            )?;
            Ok(served.is_none().then(|| "not yet".into()))
        });
    }

    pub fn wait(
        &mut self,
        until: impl Into<String>,
        timeout: Duration,
        pending: impl Fn(&LiveReader) -> Result<Option<String>> + Send + Sync + 'static,
    ) {
        self.steps.push(Step::Wait(Wait { until: until.into(), timeout, pending: Box::new(pending) }));
    }

    pub fn note(&mut self, tone: Tone, heading: impl Into<String>, lines: impl IntoIterator<Item = impl ToString>) {
        self.sections.push(Section::new(tone, heading, lines));
    }

    pub fn writes(&self) -> impl Iterator<Item = &Write> {
        self.steps.iter().filter_map(Step::write)
    }

    /// What the rules judge: its own writes, and those that it sets in motion.
    pub fn effects(&self) -> impl Iterator<Item = &Write> {
        self.writes().chain(&self.predicted)
    }

    pub fn lost_in_apic(&self) -> impl Iterator<Item = &ManagedObject> {
        let deleted = self
            .steps
            .iter()
            .filter_map(|step| if let Step::Apic(ApicEdit::Delete { lost, .. }) = step { Some(lost) } else { None });
        deleted.flat_map(|lost| lost.iter())
    }

    /// The named objects among those. The steps show every part of them.
    pub(super) fn apic_losses(&self) -> impl Iterator<Item = Loss> {
        let is_major = |mo: &ManagedObject| mo.dn.depth() <= 2 || ["fvAEPg", "vmmUsrCustomAggr"].contains(&&*mo.class);
        let named = self.lost_in_apic().filter(move |mo| !mo.is_implicit() && !mo.name().is_empty() && is_major(mo));
        named.map(|mo| Loss::remote(ObjectRef::new("", &mo.class, Key::global(mo.dn.as_str())), ""))
    }

    pub fn is_blank(&self) -> bool {
        self.steps.is_empty() && self.failure.is_none() && self.sections.iter().all(|section| section.lines.is_empty())
    }

    pub fn changes_anything(&self) -> bool {
        self.steps.iter().any(|step| !matches!(step, Step::Wait(_)))
    }

    pub fn is_destructive(&self) -> bool {
        self.needs_typed_name || (!self.routine && self.effects().any(|write| write.action == Action::Delete))
    }

    /// A digest of all that was approved: the steps, their targets but for status, and what is lost.
    pub(super) fn fingerprint(&self) -> Vec<u8> {
        let mut digest = Sha256::new();
        for step in &self.steps {
            digest.update(step.summary());
            if let Step::Commit(commit, _) = step {
                digest.update(format!("{commit:?}"));
            }
            if let Step::Apic(edit) = step {
                digest.update(edit.diff());
            }
            if let Some(write) = step.write() {
                let pinned = serde_json::json!([
                    write.before().map(without_volatile_fields),
                    write.after().as_ref().map(without_volatile_fields)
                ]);
                digest.update(pinned.to_string());
            }
        }
        let mut lost: Vec<_> =
            self.losses.iter().filter(|loss| !loss.transient).map(|loss| (&loss.object, &loss.meta.uid)).collect();
        lost.sort();
        digest.update(format!("{lost:?}"));
        digest.finalize().to_vec()
    }
}
