//! The cluster-scoped `Operation`: the copy of an unfinished operation that colleagues see and resume.

use serde_json::{Value, json};

use super::OperationRecord;
use super::record::UnreadableRecord;
use crate::engine::{
    KindServed, LiveReader, OWN_GROUP, Plan, Result, Tone, if_allowed, own_crd, own_object, reference_of, replacement,
};
use crate::sources::{Access, Action, BadInput, Key, Meta, Object, ObjectRef, Projection, RawObject, Source, Write};
use crate::{kind, shapes};

/// etcd stores 1.5 MiB at most, and the record's other fields need room too.
const LARGEST_JOB: usize = 768 << 10;
const LARGEST_PLAN: usize = 256 << 10;

shapes! {
    struct OperationObject { metadata: Meta, spec: Value }
}

kind!(OperationObject as "Operation", OWN_GROUP, "operations", global, advisory());

pub fn operation_crd() -> Value {
    let about = "An unfinished operation of tenure's, for colleagues to see and resume.";
    own_crd(OperationObject::KIND, about, &[("Title", "title"), ("User", "user"), ("Phase", "phase")], Value::Null)
}

impl OperationObject {
    /// The operations in a source that can be read.
    pub fn all_in(source: &Source) -> Vec<OperationRecord> {
        source.all::<Self>().filter_map(|object| object.record().ok()).collect()
    }

    /// Whoever wrote the object cannot consent for someone else, or point tenure at other objects to edit.
    pub fn record(&self) -> Result<OperationRecord, BadInput> {
        let decode = || {
            let record = OperationRecord::decode(self.spec.clone())?;
            if record.id != self.metadata.name {
                return Err(UnreadableRecord::Inconsistent);
            }
            let job = serde_json::from_str(record.job.as_str().unwrap_or_default())?;
            let (approval, waiver, approved_in, annotated) = Default::default();
            Ok(OperationRecord { job, shared: true, approval, waiver, approved_in, annotated, ..record })
        };
        decode().map_err(|cause| BadInput::new(self.reference(), cause))
    }

    fn manifest(record: &OperationRecord) -> Value {
        // As text, the job keeps its nulls and the order of its keys, which the API server would not.
        let job = record.job.to_string().into();
        let (steps_done, annotated) = Default::default();
        let mut spec =
            json!(OperationRecord { job, shared: true, approval: None, steps_done, annotated, ..record.clone() });
        if let Some(plan) = record.approval.as_ref().map(|it| &it.plan) {
            spec["planDigest"] = plan.digest().into();
            spec["plan"] = Some(json!(plan).to_string()).filter(|text| text.len() <= LARGEST_PLAN).into();
        }
        own_object(Self::KIND, &record.id, "operations", spec)
    }
}

/// Whether an operation is kept in the cluster, and what that takes.
#[derive(Clone, Default)]
pub struct Sharing {
    pub is_wanted: bool,
    /// The steps that add the CRD, and what the review has to say.
    pub setup: Plan,
}

impl Sharing {
    pub fn of(live: &LiveReader, record: &OperationRecord) -> Result<Self> {
        let mut sharing = Self { is_wanted: record.shared, setup: Plan::default() };
        // One that locks nothing can simply be run again, by anyone.
        if record.shared || record.stages == 1 || record.locks.is_empty() || !live.is_cluster() {
            return Ok(sharing);
        }
        let kind = OperationObject::KIND;
        let mut needed =
            Vec::from(["list", "get", "create", "update", "delete"].map(|it| Access::to(it, OWN_GROUP, kind.plural)));
        if !live.serves(kind)? {
            let crd = operation_crd();
            if if_allowed(live.find(&reference_of(&crd)))?.flatten().is_none() {
                let creation = live.creation(crd)?;
                needed.push(creation.access());
                sharing.setup.write(creation);
                let purpose =
                    "It keeps unfinished operations in the cluster, so that colleagues can see and resume them.";
                sharing.setup.note(Tone::Plain, "The Operation CRD is added first", [purpose]);
            }
            sharing.setup.wait(live, KindServed { group: OWN_GROUP.into(), kind: kind.name.into() });
        }
        let mut obstacle = (json!([record.job, record.locks]).to_string().len() > LARGEST_JOB)
            .then(|| "It is too large for the cluster to store.".to_owned());
        for access in needed {
            if obstacle.is_none() && !live.allows(None, &access)? {
                obstacle = Some(format!("You may not {access}."));
            }
        }
        sharing.is_wanted = obstacle.is_none();
        if let Some(obstacle) = obstacle {
            sharing.setup = Plan::default();
            let heading = "Colleagues cannot see or resume this operation: it stays in your journal";
            sharing.setup.note(Tone::Warn, heading, [obstacle]);
        }
        Ok(sharing)
    }
}

/// One operation's object, as it is in the cluster now.
pub struct SharedCopy(Option<RawObject>);

impl SharedCopy {
    pub fn reference(id: &str) -> ObjectRef {
        OperationObject::KIND.named(Key::global(id))
    }

    pub fn read(live: &LiveReader, id: &str) -> Result<Self> {
        live.find(&Self::reference(id)).map(Self)
    }

    pub fn record(&self) -> Result<Option<OperationRecord>> {
        let Some(object) = &self.0 else { return Ok(None) };
        let object = OperationObject { metadata: object.meta.clone(), spec: object.json["spec"].clone() };
        Ok(Some(object.record()?))
    }

    /// The write that makes it show this record, if it does not yet.
    pub fn update(self, live: &LiveReader, record: &OperationRecord) -> Result<Option<Write>> {
        let manifest = OperationObject::manifest(record);
        match self.0 {
            None => live.creation(manifest).map(Some),
            Some(stored) if stored.json["spec"] == manifest["spec"] => Ok(None),
            Some(stored) => Ok(Some(replacement(stored, &manifest))),
        }
    }

    pub fn removal(self) -> Option<Write> {
        self.0.map(|stored| Write::new(stored, Action::Delete))
    }
}
