//! The Intermediates view.

use super::tree::{LEVELS, Node, Tree};
use super::{Description, HelmRelease, KINDS, ManagedCluster, Subscription};
use crate::cells;
use crate::engine::{Cell, Estate, Gauge, Holding, Link, Query, Result, Row, Surveys, Table, Term, Tone, World};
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

fn phase(node: Node) -> Cell {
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
fn integrity(nodes: &[Node], surveys: &Surveys) -> Cell {
    let findings = nodes.iter().flat_map(|node| surveys.about(&node.object.reference()));
    match findings.min_by_key(|finding| finding.severity) {
        Some(worst) => {
            Cell::status(worst.severity.tone(), worst.rule.split_once('-').map_or(worst.rule, |(_, fault)| fault))
        }
        None if nodes.iter().any(|node| surveys.doubt(&node.object.reference()).is_some()) => Cell::unknown(),
        None => Cell::default(),
    }
}

fn tree_link(source: &Source, subscription: &str) -> Link {
    Link::to("intermediates").with("subscription", subscription).in_source(source)
}

fn rows(world: &World, query: &Query) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for source in query.sources(world) {
        let (tree, surveys) = (Tree::of(source), world.surveys(source, KINDS));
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
                let (kind, integrity) = (node.object.kind().name, integrity(&[node], &surveys));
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
                    .judged(&surveys)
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

pub fn holdings(_: &World, source: &Source, estate: &Estate) -> Vec<Holding> {
    let holding = |it: &Subscription| Holding {
        row: Row::of(source, it).leading_to(tree_link(source, &it.metadata.key().to_string())),
        noun: "Subscription",
        state: count(it.status.binding_clusters.len(), "cluster").into(),
        detail: count(it.spec.feeds.len(), "feed"),
    };
    estate.namespaces.iter().flat_map(|namespace| source.within(namespace)).map(holding).collect()
}

pub fn gauges(world: &World) -> Vec<Gauge> {
    let tones = |source| {
        let (tree, surveys) = (Tree::of(source), world.surveys(source, KINDS));
        let seen = KINDS.iter().all(|kind| source.collection(kind).state.shortfall().is_none());
        let tone = |root| match integrity(&tree.family(root), &surveys).tone {
            Tone::Plain if !seen => Tone::Unknown,
            tone => tone,
        };
        tree.nodes().filter(|node| node.level == 0).map(tone).collect::<Vec<_>>()
    };
    vec![Gauge {
        label: "Subscriptions without findings",
        share: world.sources.iter().flat_map(tones).collect(),
        link: Link::to("intermediates"),
    }]
}
