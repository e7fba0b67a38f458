//! The Intermediates view.

use itertools::Itertools;

use super::reinstall::reinstalls;
use super::tree::{LEVELS, SubscriptionTree, TreeNode};
use super::{Description, HelmRelease, KINDS, ManagedCluster, Subscription};
use crate::areas::tenancy::Namespace;
use crate::cells;
use crate::engine::audit::recent_changes;
use crate::engine::{
    Cell, Gauge, Link, Query, Result, Row, RuleResults, StoreView, StyledText, Table, TenantResource, TenantScope,
    Term, Tone,
};
use crate::sources::{Key, Source};
use crate::text::{ago, count};

pub static TABLE: Table = Table {
    name: "intermediates",
    aliases: &["intermediate", "subscriptions", "sub"],
    title: "Intermediates",
    short_title: Some("Subs"),
    about: "Clusternet's tree: Subscription, Base, Description, HelmRelease",
    key: Some('4'),
    columns: &["KIND", "NAMESPACE", "NAME", "CLUSTER", "PHASE", "INTEGRITY", "SUBSCRIPTION", "AGE"],
    spare: &["SUBSCRIPTION", "AGE", "PHASE", "NAMESPACE", "CLUSTER"],
    terms: &[Term { name: "subscription", help: "Only this one's tree, as NAMESPACE/NAME" }, Link::SOURCE],
    shows: &LEVELS,
    reads: |_| KINDS.to_vec(),
    rows,
    empty: "There is no Subscription, and nothing generated.",
    detail: Some(detail),
    ..Table::DEFAULT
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

/// What an object was generated from and what it generates, and what has happened to it.
fn detail(store: &StoreView, row: &Row) -> StyledText {
    let mut page = StyledText::default();
    let Some((source, object)) = store.source(&row.source).zip(store.object(&row.source, &row.object)) else {
        return page;
    };
    let Some(level) = LEVELS.iter().position(|kind| kind.describes(&row.object)) else { return page };
    let (tree, node) = (SubscriptionTree::of(source), TreeNode { object, level });
    let above = std::iter::successors(tree.parent(node), |it| tree.parent(*it)).collect_vec();
    let link = |it: TreeNode| {
        let age = it.meta().creation_timestamp.map(|made| format!(", made {}", ago(made))).unwrap_or_default();
        (
            if it.level == level { Tone::Heading } else { Tone::Plain },
            format!("{}{}{age}", " ".repeat(it.level), it.object.reference()),
        )
    };
    page.section("Chain", above.into_iter().rev().chain(tree.family(node).into_iter().take(7)).map(link));

    let home = source.get::<Namespace>(&Key::global(&node.meta().namespace));
    let on_purpose =
        home.iter().flat_map(|it| reinstalls(&it.metadata)).filter(|it| Some(it.parent_uid) == node.parent_uid());
    let on_purpose = on_purpose.map(|it| (it.time, "reinstalled on purpose".to_owned()));
    let name = row.object.to_string();
    let changes = on_purpose.chain(recent_changes(source, |target| target == name)).sorted().rev();
    page.section("History", changes.map(|(time, change)| (Tone::Plain, format!("{}: {change}", ago(time)))));
    page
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
