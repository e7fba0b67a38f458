//! The errors that `check` would report after the merge, and does not report now.

use std::collections::HashSet;
use std::sync::Arc;

use itertools::Itertools;
use serde_json::{Value, json};

use super::merge::Merge;
use crate::areas::flux::{inventory, inventory_of};
use crate::engine::{Finding, LiveReader, Plan, Result, Severity, if_allowed};
use crate::sources::{Action, BackendKind, Kind, Object, ObjectRef, Scope, Write, contains};

impl Merge<'_> {
    pub fn new_errors(&mut self, deleted: &[ObjectRef]) -> Result<Vec<Arc<Finding>>> {
        let (registry, plan) = (self.live.registry(), self.as_plan(deleted)?);
        let is_changed = |kind: &&Kind| plan.assumed.iter().any(|write| kind.describes(&write.target()));
        let affected =
            registry.rules().filter(|rule| rule.severity == Severity::Error).map(|rule| rule.reads(registry));
        let kinds = affected.filter(|reads| reads.iter().any(is_changed)).flatten();
        let mut readable = Vec::new();
        for kind in kinds.unique().filter(|kind| kind.backend == BackendKind::CLUSTER && !kind.advisory) {
            match if_allowed(self.live.store_view(&[kind], &Scope::default()))? {
                Some(_) => readable.push(kind),
                None => self
                    .unknown
                    .push(format!("{} may not be listed, so the rules that read them were not checked", kind.plural)),
            }
        }
        let errors = |live: &LiveReader| -> Result<Vec<_>> {
            let store = live.store_view(&readable, &Scope::default())?;
            Ok(store
                .results(&store.sources[0], &readable)
                .findings()
                .filter(|it| it.severity == Severity::Error)
                .cloned()
                .collect())
        };
        let known: HashSet<_> = errors(self.live)?.iter().map(|it| (it.rule, it.object.clone())).collect();
        let after = errors(&self.live.after(&plan)?)?;
        Ok(after.into_iter().filter(|it| !known.contains(&(it.rule, it.object.clone()))).collect())
    }

    /// The writes that Flux will make to the kinds that rules read.
    fn as_plan(&self, deleted: &[ObjectRef]) -> Result<Plan> {
        let (kinds, mut plan) = (self.live.registry().judged_kinds(), Plan::default());
        let is_judged = |object: &ObjectRef| object.kind != "Secret" && kinds.iter().any(|kind| kind.describes(object));
        for (object, content) in
            self.state.rendered.iter().filter(|(it, _)| is_judged(it) && !self.state.unfilled.contains(it))
        {
            let mut content = content.clone();
            json_patch::merge(
                &mut content,
                &json!({"metadata": {"namespace": Some(&object.key.namespace).filter(|it| !it.is_empty())}}),
            );
            match self.live.find(object)? {
                Some(now) if contains(&now.json, &content) => {}
                Some(now) => plan.assumed.push(Write::patch(now, content)),
                None => plan.assumed.extend(self.live.creation(content).ok()),
            }
        }
        let after = self.live.after(&plan)?;
        for run in self.final_runs() {
            let Some(object) = after.find(&run.kustomization.reference())? else { continue };
            if !inventory_of(&object).objects().sorted().eq(run.rendered.keys().cloned()) {
                let entries: Value = run.rendered.keys().map(|it| json!({"id": inventory::id(it)})).collect();
                plan.assumed.push(Write::patch(object, json!({"status": {"inventory": {"entries": entries}}})));
            }
        }
        let deleted = self.live.find_all(deleted.iter().filter(|it| is_judged(it)))?;
        plan.assumed.extend(deleted.into_iter().map(|it| Write::new(it, Action::Delete)));
        Ok(plan)
    }
}
