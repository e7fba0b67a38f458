//! `delete`: any object, with all that goes with it shown first.

use std::collections::HashSet;
use std::time::Duration;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::areas::tenancy::{ClusterRoleBinding, Membership, Namespace};
use crate::engine::{
    Cascade, ENFORCEMENT, Form, Job, JobOutline, LiveReader, Loss, Operation, PART, POLICY_KINDS, Plan, Result, Row,
    Tone, WaitCondition,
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
        let targets = self.selection.resolve(live)?;
        let found: Vec<_> = targets.iter().filter_map(|target| target.find(live).transpose()).try_collect()?;
        let roots = found.into_iter().filter_map(|it| Loss::of_write(&Write::new(it, Action::Delete)));
        let losses = Cascade::from_roots(live, roots.collect())?.losses;
        // A namespace is not gone until all that it holds is, so its contents need no look of their own.
        let emptied: HashSet<_> =
            losses.iter().filter(|it| it.is("", "Namespace")).map(|it| &it.object.key.name).collect();
        let dependents =
            losses.iter().filter(|it| it.cause.is_some() && !it.remote && !emptied.contains(&it.object.key.namespace));
        let dependents =
            dependents.map(|it| PinnedObject { object: it.object.clone(), uid: it.meta.uid.clone() }).collect();
        Ok(Deletion { targets, dependents })
    }
}

#[derive(Serialize, Deserialize)]
pub struct Deletion {
    targets: Vec<PinnedObject>,
    /// What goes with them. It is noted at the start, since it cannot be found once they are gone.
    #[serde(default)]
    dependents: Vec<PinnedObject>,
}

impl Job for Deletion {
    fn outline(&self) -> JobOutline {
        PinnedObject::outline(&self.targets, "Delete")
    }

    fn plan(&self, _: usize, live: &LiveReader) -> Result<Plan> {
        let mut plan = Plan::default();
        for target in &self.targets {
            if let Some(raw_object) = target.find(live)?.filter(|raw_object| !raw_object.meta.is_terminating()) {
                match live.registry().areas.iter().find_map(|area| (area.deletion_consent)(&raw_object)) {
                    None => plan.write(Write::new(raw_object, Action::Delete)),
                    Some(patch) => {
                        plan.write(Write::patch(raw_object.clone(), patch));
                        plan.deferred_write(Write::new(raw_object, Action::Delete).pinned_by_uid());
                    }
                }
            }
        }
        let enforcing =
            plan.writes().map(|write| &write.object).filter_map(|it| enforcement_lost(live, it)).collect_vec();
        plan.note(Tone::Bad, "Enforcement is turned off, until `tenure enforce install` is run again", enforcing);
        let dissolved = plan.writes().filter_map(|write| tenant_dissolved(&write.object)).collect_vec();
        plan.note(Tone::Bad, "This is all of a tenant's members, whose bindings in its namespaces stay", dissolved);
        plan.wait(live, ObjectsGone { objects: [&self.targets[..], &self.dependents].concat() });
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
        let uids: HashSet<_> = self.objects.iter().map(|it| &it.uid).collect();
        let mut remaining = live.find_all(self.objects.iter().map(|it| &it.object))?;
        remaining.retain(|it| uids.contains(&it.meta.uid));
        // What holds the others up is usually the last of them.
        Ok((!remaining.is_empty()).then(|| truncated_list(remaining.iter().rev().map(why_it_remains))))
    }
}

fn why_it_remains(object: &RawObject) -> String {
    let (name, finalizers) = (object.reference(), truncated_list(&object.meta.finalizers));
    let namespace = Namespace::KIND.describes(&name).then(|| object.read::<Namespace>().ok()).flatten();
    match namespace.and_then(|it| it.held_by()) {
        _ if !object.meta.is_terminating() => format!("{name} has not been deleted yet by its controller"),
        Some(holders) => format!("{name} is held: {holders}"),
        None if finalizers.is_empty() => format!("{name} is terminating"),
        None => format!("{name} is held by finalizer {finalizers}"),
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
