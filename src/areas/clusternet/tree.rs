//! Subscription > Base > Description > HelmRelease, joined by UID.

use std::collections::HashMap;

use super::{Base, Description, HelmRelease, SUBSCRIPTION_UID, Subscription, parent_uid};
use crate::sources::{Kind, Meta, Object, Projection, Source};

/// Each level's kind, top down.
pub const LEVELS: [&Kind; 4] = [Subscription::KIND, Base::KIND, Description::KIND, HelmRelease::KIND];

#[derive(Clone, Copy)]
pub struct TreeNode<'a> {
    pub object: &'a dyn Object,
    pub level: usize,
}

impl<'a> TreeNode<'a> {
    pub fn meta(&self) -> &'a Meta {
        self.object.meta()
    }

    pub fn parent_uid(&self) -> Option<&'a str> {
        parent_uid(self.meta(), LEVELS[self.level.checked_sub(1)?].name)
    }
}

pub struct SubscriptionTree<'a> {
    nodes: Vec<TreeNode<'a>>,
    by_uid: HashMap<&'a str, TreeNode<'a>>,
    children: HashMap<&'a str, Vec<TreeNode<'a>>>,
}

impl<'a> SubscriptionTree<'a> {
    pub fn of(source: &'a Source) -> Self {
        let level = |level: usize| {
            source.collection(LEVELS[level]).objects.values().map(move |object| TreeNode { object: &**object, level })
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
    pub fn nodes(&self) -> impl Iterator<Item = TreeNode<'a>> {
        self.nodes.iter().copied()
    }

    pub fn parent(&self, node: TreeNode) -> Option<TreeNode<'a>> {
        self.by_uid.get(node.parent_uid()?).copied().filter(|parent| parent.level + 1 == node.level)
    }

    pub fn children(&self, node: TreeNode) -> &[TreeNode<'a>] {
        self.children.get(node.meta().uid.as_str()).map_or(&[], Vec::as_slice)
    }

    pub fn subscription(&self, node: TreeNode<'a>) -> Option<TreeNode<'a>> {
        let top = std::iter::successors(Some(node), |node| self.parent(*node)).last().filter(|top| top.level == 0);
        top.or_else(|| self.by_uid.get(node.meta().labels.get(SUBSCRIPTION_UID)?).copied())
    }

    /// The node and all below it, parents first.
    pub fn family(&self, node: TreeNode<'a>) -> Vec<TreeNode<'a>> {
        std::iter::once(node).chain(self.children(node).iter().flat_map(|child| self.family(*child))).collect()
    }
}
