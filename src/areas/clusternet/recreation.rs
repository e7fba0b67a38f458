//! The `intermediate-recreated` rule: proven by a UID seen to change, or suspected from ages.

use std::collections::HashSet;

use jiff::SignedDuration;

use super::tree::{LEVELS, SubscriptionTree, TreeNode};
use super::{Base, Description, HelmChart, KINDS};
use crate::areas::tenancy::rbac;
use crate::engine::{DesiredChange, Reconciler, Rule, RuleResult, Severity, StoreQuery, StoreView};
use crate::sources::{Key, Source};
use crate::text::age;

const ID: &str = "intermediate-recreated";
/// Clusternet normally follows a parent within seconds.
pub const LAG: SignedDuration = SignedDuration::from_mins(5);

pub fn rule() -> Rule {
    Rule {
        id: ID,
        summary: "no generated object is unexplainably younger than its owner",
        explanation: "A Description or HelmRelease that was deleted comes back under the same name, and the \
                      application is reinstalled. A recreation seen while tenure watched is proven. One inferred from \
                      ages is suspected, and only a warning if the owner was edited, since a feed added later looks \
                      the same. No finding is no proof: with spec.atomic, Helm reinstalls a failed release in place.",
        remedy: "Check the application's data in the child cluster, and the API server's audit log for who deleted \
                 it. `tenure enforce install` refuses the next deletion.",
        findings: Some(StoreQuery { kinds: KINDS, answer: evaluate }),
        ..Rule::default()
    }
}

/// The controller outlives any console, so it leaves an Event for each recreation that it sees.
pub const RECONCILER: Reconciler = Reconciler {
    kinds: KINDS,
    desired_changes: |store, source| {
        let results = store.results(source, KINDS);
        let proven = results.findings().filter(|finding| finding.rule == ID && finding.witnessed);
        proven.map(|finding| DesiredChange::Announce(finding.clone())).collect()
    },
    rights: || vec![rbac::rule("", &["events"], &["get", "create"])],
};

fn evaluate(_: &StoreView, source: &Source, result: &mut RuleResult) {
    let tree = SubscriptionTree::of(source);
    // The topmost recreated object speaks for all below it.
    let mut covered = HashSet::new();
    for node in tree.nodes().filter(|node| node.level > 0) {
        let Some(parent) = tree.parent(node) else {
            let needs = LEVELS[node.level - 1];
            if node.level > 1 && node.parent_uid().is_some() && !source.knows_all(needs) {
                result.unevaluated(node.object, needs, format!("its {} cannot be found", needs.name));
            }
            continue;
        };
        let (proof, suspicion) = (proven(source, node), suspected(source, node, parent));
        let is_covered = covered.contains(&parent.meta().uid);
        if is_covered || proof.is_some() || suspicion.is_some() {
            covered.insert(&node.meta().uid);
        }
        let under = || tree.subscription(node).map(|it| format!(" (Subscription {})", it.meta().key()));
        match (proof, suspicion) {
            _ if is_covered => {}
            (Some(message), _) => result.report_witnessed(node.object, message + &under().unwrap_or_default()),
            (_, Some((severity, message))) => {
                result.report_as(severity, node.object, message + &under().unwrap_or_default())
            }
            (None, None) => {}
        }
    }
}

fn proven(source: &Source, node: TreeNode) -> Option<String> {
    let earlier = source.collection(LEVELS[node.level]).departed.get(&node.meta().key())?;
    let earlier = TreeNode { object: &**earlier, ..node };
    let message =
        format!("proven: it was deleted and made again; its UID was {} and is {}", earlier.meta().uid, node.meta().uid);
    (earlier.meta().uid != node.meta().uid && earlier.parent_uid() == node.parent_uid()).then_some(message)
}

fn suspected(source: &Source, node: TreeNode, parent: TreeNode) -> Option<(Severity, String)> {
    let born = node.meta().creation_timestamp?;
    let gap = born.duration_since(parent.meta().creation_timestamp?);
    // A Base is as young as its cluster's joining.
    if node.level < 2 || gap <= LAG {
        return None;
    }
    // Nothing is generated until its charts exist.
    let feeds =
        parent.object.downcast::<Base>().into_iter().flat_map(|base| &base.spec.feeds).filter(|feed| feed.is_chart());
    let listed = parent.object.downcast::<Description>().into_iter().flat_map(|it| &it.spec.charts);
    let charts =
        feeds.map(|it| Key::new(&it.namespace, &it.name)).chain(listed.map(|it| Key::new(&it.namespace, &it.name)));
    let mut charts_born = charts.filter_map(|key| source.get::<HelmChart>(&key)?.metadata.creation_timestamp);
    if charts_born.any(|chart| (SignedDuration::ZERO..=LAG).contains(&born.duration_since(chart))) {
        return None;
    }
    let owner = parent.object.kind().name;
    let (severity, causes) = if parent.meta().generation > 1 {
        (Severity::Warning, "which was edited since: a feed may have been added, or it was deleted and made again")
    } else {
        (
            Severity::Error,
            "which was never edited: likely deleted, by a person or the controller itself, and made again; or a chart \
             resolved late",
        )
    };
    Some((severity, format!("suspected: {} younger than its {owner}, {causes}", age(gap))))
}
