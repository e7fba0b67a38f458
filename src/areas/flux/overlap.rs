//! The `inventory-overlap` rule.

use std::collections::{BTreeMap, HashMap};

use super::{Kustomization, inventory};
use crate::engine::{OperationObject, OperationRecord, Rule, RuleResult, StoreQuery, StoreView};
use crate::sources::{Object, Projection, Source};
use crate::text::truncated_list;

pub fn rule() -> Rule {
    Rule {
        id: "inventory-overlap",
        summary: "no object is in two Kustomizations' inventories",
        explanation: "Whichever Kustomization ran last owns the object, and drops the fields that only the other \
                      rendered, a prune marker among them. When the owner of the moment stops rendering the object \
                      it deletes it, and a Namespace takes everything inside along.",
        remedy: "Let one Kustomization render it. Turn prune off in the other before removing the manifest there.",
        findings: Some(StoreQuery { kinds: &[Kustomization::KIND, OperationObject::KIND], answer: evaluate }),
        ..Rule::default()
    }
}

fn evaluate(_: &StoreView, source: &Source, result: &mut RuleResult) {
    let all: Vec<&Kustomization> = source.all().collect();
    // Equal ids in different target clusters are different objects.
    let cluster =
        |it: &Kustomization| it.spec.kube_config.as_ref().map(|config| format!("{} {config}", it.metadata.namespace));
    let clusters: Vec<_> = all.iter().map(|it| cluster(it)).collect();
    let mut first_lister = HashMap::new();
    let mut shared: BTreeMap<(usize, usize), Vec<&str>> = BTreeMap::new();
    for (index, kustomization) in all.iter().enumerate() {
        for entry in &kustomization.status.inventory.entries {
            let first = *first_lister.entry((&clusters[index], &entry.id)).or_insert(index);
            if first != index {
                [(first, index), (index, first)]
                    .into_iter()
                    .for_each(|pair| shared.entry(pair).or_default().push(&entry.id));
            }
        }
    }
    let operations = OperationObject::all_in(source);
    for ((one, other), ids) in shared {
        let holds_both =
            |it: &&OperationRecord| [one, other].iter().all(|at| it.locks.holds.contains(&all[*at].reference()));
        let progress = operations.iter().find(holds_both).map(OperationRecord::in_progress_hint).unwrap_or_default();
        let mut objects: Vec<_> = ids.into_iter().filter_map(inventory::parse).collect();
        objects.sort_by_key(|object| object.kind != "Namespace");
        let has_namespace = objects.first().is_some_and(|object| object.kind == "Namespace");
        let stakes =
            if has_namespace { "; critical: pruning a Namespace deletes all in it, and no marker is safe" } else { "" };
        result.report(
            all[one],
            format!(
                "shares {} with Kustomization {}{stakes}{progress}",
                truncated_list(objects),
                all[other].metadata.key()
            ),
        );
    }
}
