//! Broken links in the tree: what is missing, bound to nothing, or stuck.

use itertools::Itertools;
use jiff::Timestamp;

use super::recreation::LAG;
use super::tree::{LEVELS, SubscriptionTree, TreeNode};
use super::{Base, Description, KINDS, ManagedCluster, Subscription};
use crate::engine::{Rule, RuleEvaluator, RuleResult, Severity, StoreQuery, StoreView};
use crate::sources::{Projection, Source};
use crate::text::{age, count, truncated_list};

fn warning(id: &'static str, answer: RuleEvaluator) -> Rule {
    Rule { id, severity: Severity::Warning, findings: Some(StoreQuery { kinds: KINDS, answer }), ..Rule::default() }
}

pub fn missing() -> Rule {
    Rule {
        summary: "every link from a Subscription down to its releases exists",
        explanation: "From v0.17 Clusternet does not notice a deleted Description, so the application stays \
                      uninstalled. A feed that cannot be resolved has the same look.",
        remedy: "Check that the feeds exist. Then change any label of the Base, which has Clusternet look at it again.",
        ..warning("intermediate-missing", missing_links)
    }
}

pub fn stale_binding() -> Rule {
    Rule {
        summary: "a Subscription is bound only to clusters that exist",
        explanation: "The ManagedCluster is gone, yet the Subscription still counts it. No Base was deleted by \
                      mistake, and the workloads may still run in that cluster.",
        remedy: "Have the Subscription rescheduled by editing its subscribers, or register the cluster again.",
        ..warning("subscription-stale-binding", |_, source, result| {
            for subscription in source.all::<Subscription>().filter(|_| source.knows_all(ManagedCluster::KIND)) {
                for gone in subscription.bound_clusters().filter(|key| source.get::<ManagedCluster>(key).is_none()) {
                    result.report(subscription, format!("is bound to cluster {gone}, which no longer exists"));
                }
            }
        })
    }
}

pub fn duplicate() -> Rule {
    Rule {
        summary: "a Subscription has one Base in each cluster",
        explanation: "Under load Clusternet can make two. Both then manage the same workloads, and only one follows \
                      later edits to the Subscription. Deleting either uninstalls the application.",
        remedy: "At a quiet time, break glass to delete both, so that Clusternet installs the application once.",
        ..warning("intermediate-duplicate", |_, source, result| {
            let tree = SubscriptionTree::of(source);
            for subscription in tree.nodes().filter(|node| node.level == 0) {
                let bases = tree.children(subscription).iter().filter(|it| !it.meta().is_terminating());
                for (one, other) in
                    bases.tuple_windows().filter(|(one, other)| one.meta().namespace == other.meta().namespace)
                {
                    let name = subscription.meta().key();
                    result.report(other.object, format!("is a twin of Base {} (Subscription {name})", one.meta().name));
                }
            }
        })
    }
}

pub fn lost() -> Rule {
    Rule {
        summary: "every child cluster is Ready",
        explanation: "Clusternet uninstalls nothing from a cluster that is not Ready. When FailOver moves its \
                      applications to others, it drops its records, and the old copies go on running unmanaged.",
        remedy: "Bring the cluster or its agent back, and remove there what Clusternet no longer lists.",
        ..warning("cluster-lost", |_, source, result| {
            for cluster in source.all::<ManagedCluster>().filter(|it| it.is_lost()) {
                let bases = count(source.within::<Base>(&cluster.metadata.namespace).count(), "Base");
                result.report(
                    cluster,
                    format!("is not Ready, and has {bases} left; what was taken from it may still run there"),
                );
            }
        })
    }
}

pub fn stuck() -> Rule {
    Rule {
        summary: "no deletion waits on a finalizer for long",
        explanation: "Finalizers are released from the bottom up, so the lowest object holds all above it. Often its \
                      ManagedCluster went first, and nobody is left to clean up.",
        remedy: "Bring the cluster or its agent back. If it is gone for good, `tenure release` the object.",
        ..warning("intermediate-stuck", stuck_objects)
    }
}

fn is_past(time: Option<Timestamp>) -> bool {
    time.is_some_and(|time| Timestamp::now().duration_since(time) > LAG)
}

fn missing_links(_: &StoreView, source: &Source, result: &mut RuleResult) {
    let tree = SubscriptionTree::of(source);
    for node in tree.nodes().filter(|node| is_past(node.meta().creation_timestamp) && !node.meta().is_terminating()) {
        if LEVELS.get(node.level + 1).is_some_and(|kind| source.knows_all(kind)) {
            lacks(source, node, tree.children(node))
                .into_iter()
                .for_each(|what| result.report(node.object, format!("has no {what}")));
        }
        if node.level > 0 && tree.parent(node).is_none() && source.knows_all(LEVELS[node.level - 1]) {
            result.report(node.object, format!("its {} no longer exists", LEVELS[node.level - 1].name));
        }
    }
}

fn lacks(source: &Source, node: TreeNode, children: &[TreeNode]) -> Vec<String> {
    if let Some(subscription) = node.object.downcast::<Subscription>() {
        let existing = subscription.bound_clusters().filter(|key| source.get::<ManagedCluster>(key).is_some());
        let bare = existing.filter(|key| !children.iter().any(|base| base.meta().namespace == key.namespace));
        return bare.map(|cluster| format!("Base for cluster {cluster}")).collect();
    }
    if let Some(base) = node.object.downcast::<Base>() {
        let described =
            |helm| children.iter().filter_map(|it| it.object.downcast::<Description>()).any(|it| it.is_helm() == helm);
        let wanted = [(true, "Helm"), (false, "Generic")]
            .into_iter()
            .filter(|(helm, _)| base.spec.feeds.iter().any(|it| it.is_chart() == *helm));
        return wanted
            .filter(|(helm, _)| !described(*helm))
            .map(|(_, deployer)| format!("{deployer} Description"))
            .collect();
    }
    let charts = node.object.downcast::<Description>().filter(|it| it.is_helm()).map_or(0, |it| it.spec.charts.len());
    (children.len() < charts)
        .then(|| format!("HelmRelease for {} of its {charts} charts", charts - children.len()))
        .into_iter()
        .collect()
}

fn stuck_objects(_: &StoreView, source: &Source, result: &mut RuleResult) {
    let tree = SubscriptionTree::of(source);
    let is_stuck = |node: &TreeNode| is_past(node.meta().deletion_timestamp) && !node.meta().finalizers.is_empty();
    for node in tree.nodes().filter(|node| is_stuck(node) && !tree.family(*node)[1..].iter().any(is_stuck)) {
        let meta = node.meta();
        let waited = age(Timestamp::now().duration_since(meta.deletion_timestamp.unwrap_or_default()));
        let unmanaged = node.level > 0
            && source.knows_all(ManagedCluster::KIND)
            && source.within::<ManagedCluster>(&meta.namespace).next().is_none();
        let cause =
            if unmanaged { format!("; the ManagedCluster of {} is missing", meta.namespace) } else { String::new() };
        result.report(
            node.object,
            format!("has waited {waited} on finalizer {}{cause}", truncated_list(&meta.finalizers)),
        );
    }
}
