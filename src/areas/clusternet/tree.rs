//! Subscription > Base > Description > HelmRelease, joined by UID.

use std::collections::HashMap;

use super::{Base, Description, HelmRelease, SUBSCRIPTION_UID, Subscription, parent_uid};
use crate::sources::{Kind, Lean, Meta, Object, Source};

/// Each level's kind, top down.
pub const LEVELS: [&Kind; 4] = [Subscription::KIND, Base::KIND, Description::KIND, HelmRelease::KIND];

#[derive(Clone, Copy)]
pub struct Node<'a> {
    pub object: &'a dyn Object,
    pub level: usize,
}

impl<'a> Node<'a> {
    pub fn meta(&self) -> &'a Meta {
        self.object.meta()
    }

    pub fn parent_uid(&self) -> Option<&'a str> {
        parent_uid(self.meta(), LEVELS[self.level.checked_sub(1)?].name)
    }
}

pub struct Tree<'a> {
    nodes: Vec<Node<'a>>,
    by_uid: HashMap<&'a str, Node<'a>>,
    children: HashMap<&'a str, Vec<Node<'a>>>,
}

impl<'a> Tree<'a> {
    pub fn of(source: &'a Source) -> Self {
        let level = |level: usize| {
            source.collection(LEVELS[level]).objects.values().map(move |object| Node { object: &**object, level })
        };
        let nodes: Vec<_> = (0..LEVELS.len()).flat_map(level).collect();
        let by_uid = nodes.iter().map(|node| (node.meta().uid.as_str(), *node)).collect();
        let mut tree = Self { nodes: Vec::new(), by_uid, children: HashMap::new() };
        for node in &nodes {
            if let Some(parent) = tree.parent(*node) {
                tree.children.entry(&parent.meta().uid).or_default().push(*node);
            }
        }
        Self { nodes, ..tree }
    }

    /// Top down.
    pub fn nodes(&self) -> impl Iterator<Item = Node<'a>> {
        self.nodes.iter().copied()
    }

    pub fn parent(&self, node: Node) -> Option<Node<'a>> {
        self.by_uid.get(node.parent_uid()?).copied().filter(|parent| parent.level + 1 == node.level)
    }

    pub fn children(&self, node: Node) -> &[Node<'a>] {
        self.children.get(node.meta().uid.as_str()).map_or(&[], Vec::as_slice)
    }

    pub fn subscription(&self, node: Node<'a>) -> Option<Node<'a>> {
        let top = std::iter::successors(Some(node), |node| self.parent(*node)).last().filter(|top| top.level == 0);
        top.or_else(|| self.by_uid.get(node.meta().labels.get(SUBSCRIPTION_UID)?).copied())
    }

    /// The node and all below it, parents first.
    pub fn family(&self, node: Node<'a>) -> Vec<Node<'a>> {
        std::iter::once(node).chain(self.children(node).iter().flat_map(|child| self.family(*child))).collect()
    }
}
