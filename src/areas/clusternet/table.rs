//! The Intermediates view.

use super::tree::{LEVELS, SubscriptionTree, TreeNode};
use super::{Description, HelmRelease, KINDS, ManagedCluster, Subscription};
use crate::cells;
use crate::engine::{
    Cell, Gauge, Link, Query, Result, Row, RuleResults, StoreView, Table, TenantResource, TenantScope, Term, Tone,
};
use crate::sources::Source;
use crate::text::count;

pub static TABLE: Table = Table {
    name: "intermediates",
    aliases: &["intermediate", "subscriptions", "sub"],
    title: "Intermediates",
    about: "Clusternet's tree: Subscription, Base, Description, HelmRelease",
    key: Some('4'),
    columns: &["KIND", "NAMESPACE", "NAME", "CLUSTER", "PHASE", "INTEGRITY", "SUBSCRIPTION", "AGE"],
    spare: &["SUBSCRIPTION", "AGE", "PHASE", "NAMESPACE", "CLUSTER"],
    terms: &[Term { name: "subscription", help: "Only this one's tree, as NAMESPACE/NAME" }, Link::SOURCE],
    shows: &LEVELS,
    reads: |_| KINDS.to_vec(),
    rows,
    empty: "There is no Subscription, and nothing generated.",
};

fn phase(node: TreeNode) -> Cell {
    let phase = node
        .object
        .downcast::<Description>()
        .map(|it| &it.status)
        .or(node.object.downcast::<HelmRelease>().map(|it| &it.status));
    match phase.map_or("", |status| &status.phase).to_lowercase().as_str() {
        _ if node.meta().is_terminating() => Cell::status(Tone::Warn, "deleting"),
        "" => Cell::default(),
        phase @ ("success" | "deployed") => Cell::status(Tone::Good, phase),
        phase @ ("failure" | "failed") => Cell::status(Tone::Bad, phase),
        "unknown" => Cell::unknown(),
        phase => Cell::status(Tone::Busy, phase),
    }
}

/// Never "intact": ages cannot prove that.
fn integrity(nodes: &[TreeNode], results: &RuleResults) -> Cell {
    let findings = nodes.iter().flat_map(|node| results.about(&node.object.reference()));
    match findings.min_by_key(|finding| finding.severity) {
        Some(worst) => {
            Cell::status(worst.severity.tone(), worst.rule.split_once('-').map_or(worst.rule, |(_, fault)| fault))
        }
        None if nodes.iter().any(|node| results.unevaluated(&node.object.reference()).is_some()) => Cell::unknown(),
        None => Cell::default(),
    }
}

fn tree_link(source: &Source, subscription: &str) -> Link {
    Link::to("intermediates").with("subscription", subscription).in_source(source)
}

fn rows(store: &StoreView, query: &Query) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for source in query.sources(store) {
        let (tree, results) = (SubscriptionTree::of(source), store.results(source, KINDS));
        for root in tree.nodes().filter(|node| tree.parent(*node).is_none()) {
            let subscription = tree.subscription(root).map(|it| it.meta().key().to_string()).unwrap_or_default();
            if !query.admits("subscription", &subscription) {
                continue;
            }
            for node in tree.family(root) {
                let meta = node.meta();
                let cluster = match node.object.downcast::<Subscription>() {
                    Some(subscription) => count(subscription.status.binding_clusters.len(), "cluster").into(),
                    None => {
                        Cell::from(source.within::<ManagedCluster>(&meta.namespace).next().map(|it| &it.metadata.name))
                    }
                };
                let (kind, integrity) = (node.object.kind().name, integrity(&[node], &results));
                let cells = cells![
                    kind,
                    &meta.namespace,
                    &meta.name,
                    cluster,
                    phase(node),
                    integrity,
                    &*subscription,
                    meta.creation_timestamp
                ];
                let mut row = Row { depth: (node.level - root.level) as u8, ..Row::of(source, node.object) }
                    .judged(&results)
                    .cells(cells);
                if node.level == 0 && query.term("subscription").is_none() {
                    row = row.leading_to(tree_link(source, &subscription));
                }
                rows.push(row);
            }
        }
    }
    Ok(rows)
}

pub fn resources(_: &StoreView, source: &Source, scope: &TenantScope) -> Vec<TenantResource> {
    let resource = |it: &Subscription| TenantResource {
        row: Row::of(source, it).leading_to(tree_link(source, &it.metadata.key().to_string())),
        noun: "Subscription",
        state: count(it.status.binding_clusters.len(), "cluster").into(),
        detail: count(it.spec.feeds.len(), "feed"),
    };
    scope.namespaces.iter().flat_map(|namespace| source.within(namespace)).map(resource).collect()
}

pub fn gauges(store: &StoreView) -> Vec<Gauge> {
    let tones = |source| {
        let (tree, results) = (SubscriptionTree::of(source), store.results(source, KINDS));
        let seen = KINDS.iter().all(|kind| source.collection(kind).state.gap_reason().is_none());
        let tone = |root| match integrity(&tree.family(root), &results).tone {
            Tone::Plain if !seen => Tone::Unknown,
            tone => tone,
        };
        tree.nodes().filter(|node| node.level == 0).map(tone).collect::<Vec<_>>()
    };
    vec![Gauge {
        label: "Subscriptions without findings",
        share: store.sources.iter().flat_map(tones).collect(),
        link: Link::to("intermediates"),
    }]
}
