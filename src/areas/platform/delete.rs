//! `delete`: any object, with all that goes with it shown first.

use std::time::Duration;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::areas::tenancy::{ClusterRoleBinding, Membership};
use crate::engine::{
    ENFORCEMENT, Form, Job, JobOutline, LiveReader, Operation, PART, POLICY_KINDS, Plan, Result, Row, Tone,
    WaitCondition,
};
use crate::sources::{Action, Key, ObjectRef, Projection, RawObject, Write, qualified};
use crate::text::{Str, count, truncated_list};
use crate::{misuse, not_found, refuse};

/// Delete objects, after showing all that goes with them
#[derive(clap::Args)]
pub struct Delete {
    #[command(flatten)]
    pub selection: Selection,
}

#[derive(clap::Args)]
pub struct Selection {
    /// As kubectl spells it: shoot, deploy, helmreleases.apps.clusternet.io
    kind: String,
    /// NAME or NAMESPACE/NAME
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Their namespace, if it is not the context's
    #[arg(short, long)]
    namespace: Option<String>,
    /// The UIDs that were on screen
    #[arg(long, hide = true)]
    uid: Vec<String>,
}

impl Selection {
    pub fn form(rows: &[&Row]) -> Option<Form> {
        let (group, kind) = rows.iter().map(|row| (&row.object.group, &row.object.kind)).all_equal_value().ok()?;
        let form = Form::default().with("kind", qualified(&kind.to_lowercase(), group));
        let named = rows.iter().fold(form, |form, row| form.with("names", &row.object.key));
        (!kind.is_empty())
            .then(|| rows.iter().filter(|row| !row.uid.is_empty()).fold(named, |form, row| form.with("uid", &row.uid)))
    }

    pub fn resolve(mut self, live: &LiveReader) -> Result<Vec<PinnedObject>> {
        // As for kubectl, KIND/NAME is followed by more of the same.
        if let Some((kind, first)) = self.kind.clone().split_once('/') {
            let bare = |name: &String| match name.split_once('/') {
                Some((other, _)) if other != kind => misuse!("{name} is not {kind}/NAME; give one kind at a time"),
                Some((_, name)) => Ok(name.to_owned()),
                None => Ok(name.clone()),
            };
            self.names = std::iter::once(Ok(first.into())).chain(self.names.iter().map(bare)).collect::<Result<_>>()?;
            self.kind = kind.into();
        }
        let discovered = live.discovered()?;
        let resource = match &discovered.spelled(&self.kind)[..] {
            [resource] => resource.clone(),
            [] if discovered.broken.is_empty() => {
                not_found!("{} serves no kind called {}", live.name(), self.kind)
            }
            [] => return Err(discovered.broken[0].1.clone().into()),
            // kubectl would take the first, and delete Flux's HelmRelease when Clusternet's was meant.
            several => {
                misuse!("{} is ambiguous; say {}", self.kind, several.iter().map(|it| it.qualified()).join(" or "))
            }
        };
        if self.names.is_empty() {
            misuse!("name the {} to delete", resource.kind);
        }
        let pin = |name: &String| {
            let key = if resource.namespaced { live.key(name, self.namespace.as_deref())? } else { Key::global(name) };
            let raw_object = live.require(&resource.named(key))?;
            if !self.uid.is_empty() && !self.uid.iter().any(|uid| raw_object.meta.uid == uid) {
                refuse!("{} was recreated since it was selected", raw_object.reference());
            }
            Ok(PinnedObject { object: raw_object.reference(), uid: raw_object.meta.uid })
        };
        Ok(self.names.iter().map(pin).collect::<Result<Vec<_>>>()?.into_iter().unique_by(|it| it.uid.clone()).collect())
    }
}

/// An object, and not another that has taken its name.
#[derive(Clone, Serialize, Deserialize)]
pub struct PinnedObject {
    pub object: ObjectRef,
    uid: Str,
}

impl PinnedObject {
    pub fn find(&self, live: &LiveReader) -> Result<Option<RawObject>> {
        Ok(live.find(&self.object)?.filter(|raw_object| raw_object.meta.uid == self.uid))
    }

    pub fn outline(all: &[Self], verb: &str) -> JobOutline {
        let first = all.first().map(|pinned| pinned.object.clone()).unwrap_or_default();
        if all.len() == 1 {
            return JobOutline::single(format!("{verb} {first}"), first);
        }
        let title = format!(
            "{verb} {}: {}",
            count(all.len(), &first.kind),
            truncated_list(all.iter().map(|it| &it.object.key))
        );
        JobOutline { name: format!("{}-objects", all.len()), ..JobOutline::single(title, first) }
    }
}

impl Operation for Delete {
    const NAME: &'static str = "delete";
    const EXAMPLE: &'static str = "tenure delete subscription web -n fleet --dry-run";
    type Job = Deletion;

    fn offer(rows: &[&Row]) -> Option<Form> {
        Selection::form(rows)
    }

    fn begin(self, live: &LiveReader) -> Result<Deletion> {
        Ok(Deletion { targets: self.selection.resolve(live)? })
    }
}

#[derive(Serialize, Deserialize)]
pub struct Deletion {
    targets: Vec<PinnedObject>,
}

impl Job for Deletion {
    fn outline(&self) -> JobOutline {
        PinnedObject::outline(&self.targets, "Delete")
    }

    fn plan(&self, _: usize, live: &LiveReader) -> Result<Plan> {
        let mut plan = Plan::default();
        for target in &self.targets {
            if let Some(raw_object) = target.find(live)?.filter(|raw_object| !raw_object.meta.is_terminating()) {
                plan.write(Write::new(raw_object, Action::Delete));
            }
        }
        let enforcing =
            plan.writes().map(|write| &write.object).filter_map(|it| enforcement_lost(live, it)).collect_vec();
        plan.note(Tone::Bad, "Enforcement is turned off, until `tenure enforce install` is run again", enforcing);
        let dissolved = plan.writes().filter_map(|write| tenant_dissolved(&write.object)).collect_vec();
        plan.note(Tone::Bad, "This is all of a tenant's members, whose bindings in its namespaces stay", dissolved);
        plan.wait(live, ObjectsGone { objects: self.targets.clone() });
        Ok(plan)
    }
}

#[derive(Serialize)]
struct ObjectsGone {
    objects: Vec<PinnedObject>,
}

impl WaitCondition for ObjectsGone {
    fn name(&self) -> &'static str {
        "objects-gone"
    }

    fn until(&self) -> String {
        if self.objects.len() == 1 { "it is gone" } else { "they are gone" }.into()
    }

    fn timeout(&self) -> Duration {
        Duration::from_secs(30)
    }

    fn pending(&self, live: &LiveReader) -> Result<Option<String>> {
        let remaining: Vec<_> = self.objects.iter().filter_map(|it| it.find(live).transpose()).try_collect()?;
        let why = |object: &RawObject| match &object.meta.finalizers[..] {
            [] => format!("{} is terminating", object.reference()),
            finalizers => format!("{} is held by finalizer {}", object.reference(), truncated_list(finalizers)),
        };
        Ok((!remaining.is_empty()).then(|| truncated_list(remaining.iter().map(why))))
    }
}

/// What the API server stops enforcing without one of tenure's own policies or bindings.
fn enforcement_lost(live: &LiveReader, raw_object: &RawObject) -> Option<String> {
    let object = raw_object.reference();
    if raw_object.meta.labels.get(PART) != Some(ENFORCEMENT) || !POLICY_KINDS.iter().any(|kind| kind.describes(&object))
    {
        return None;
    }
    let policy = raw_object.json["spec"]["policyName"].as_str().unwrap_or(&raw_object.meta.name);
    let rule = live.registry().rules().find(|rule| rule.policies.iter().any(|it| it.name() == policy));
    Some(rule.map_or(object.to_string(), |rule| format!("{object} enforces {}: {}", rule.id, rule.summary)))
}

fn tenant_dissolved(raw_object: &RawObject) -> Option<String> {
    let binding = ClusterRoleBinding::KIND.describes(&raw_object.reference()).then(|| raw_object.read().ok())??;
    let Membership { tenant, members } = Membership::of(&binding)?;
    Some(format!("{}; use `tenure tenant members {tenant} --remove`, or `tenant delete`", truncated_list(members)))
}
