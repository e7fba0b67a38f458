//! `delete`: any object, with all that goes with it shown first.

use std::collections::HashSet;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::areas::tenancy::{ClusterRoleBinding, Membership, ObjectsGone, PinnedObject};
use crate::engine::{Cascade, Form, Job, JobOutline, LiveReader, Loss, Operation, Plan, Result, Row, Tone};
use crate::sources::{Action, Key, Projection, RawObject, Write, qualified};
use crate::text::truncated_list;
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
            Ok(PinnedObject::of(&raw_object))
        };
        Ok(self.names.iter().map(pin).collect::<Result<Vec<_>>>()?.into_iter().unique_by(|it| it.uid.clone()).collect())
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
        Deletion::of(live, self.selection.resolve(live)?)
    }
}

impl Deletion {
    pub fn of(live: &LiveReader, targets: Vec<PinnedObject>) -> Result<Self> {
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
        Ok(Self { targets, dependents })
    }
}

#[derive(Serialize, Deserialize)]
pub struct Deletion {
    pub targets: Vec<PinnedObject>,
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
            let mut own_ways =
                live.registry().areas.iter().map(|area| (area.deletion)(live, &target.object, &target.uid));
            match (own_ways.find_map(Result::transpose).transpose()?, target.find(live)?) {
                (Some(steps), _) => plan.append(steps),
                (None, Some(found)) if !found.meta.is_terminating() => plan.write(Write::new(found, Action::Delete)),
                (None, _) => {}
            }
        }
        let dissolved = plan.writes().filter_map(|write| tenant_dissolved(&write.object)).collect_vec();
        plan.note(Tone::Bad, "This is all of a tenant's members, whose bindings in its namespaces stay", dissolved);
        plan.wait(live, ObjectsGone { objects: [&self.targets[..], &self.dependents].concat() });
        Ok(plan)
    }
}

fn tenant_dissolved(raw_object: &RawObject) -> Option<String> {
    let binding = ClusterRoleBinding::KIND.describes(&raw_object.reference()).then(|| raw_object.read().ok())??;
    let Membership { tenant, members } = Membership::of(&binding)?;
    Some(format!("{}; use `tenure tenant members {tenant} --remove`, or `tenant delete`", truncated_list(members)))
}
