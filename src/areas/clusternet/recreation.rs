//! The `intermediate-recreated` rule: proven by a UID seen to change, or suspected from ages.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};

use super::kinds::{FindingEvent, Manifest};
use super::reinstall::reinstalls;
use super::tree::{LEVELS, SubscriptionTree, TreeNode};
use super::{Base, HelmChart, HelmRelease, KINDS};
use crate::areas::tenancy::{Namespace, rbac};
use crate::engine::{DesiredChange, Reconciler, Rule, RuleResult, Severity, StoreQuery, StoreView};
use crate::sources::{Key, Meta, Projection, Source};
use crate::text::age;

const ID: &str = "intermediate-recreated";
/// Clusternet normally follows a parent within seconds.
pub const LAG: SignedDuration = SignedDuration::from_mins(5);
/// While a feed is missing, its controller retries ever more slowly, in the end every 1,000 seconds.
const RETRY: SignedDuration = SignedDuration::from_mins(18);

pub fn rule() -> Rule {
    Rule {
        id: ID,
        summary: "no generated object is unexplainably younger than its owner",
        explanation: "A generated object that was deleted is made again, and the application is reinstalled. A \
                      recreation that the console or the controller saw is proven. One inferred from ages is \
                      suspected, and only a warning if an edit to the feeds could explain it. One that tenure was \
                      asked for is no finding. No finding is no proof: with spec.atomic, Helm reinstalls a failed \
                      release in place.",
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
    let (mut covered, evidence) = (HashSet::new(), Evidence::of(source, &tree));
    for node in tree.nodes().filter(|node| node.level > 0) {
        let Some(parent) = tree.parent(node) else {
            let needs = LEVELS[node.level - 1];
            if node.level > 1 && node.parent_uid().is_some() && !source.knows_all(needs) {
                result.unevaluated(node.object, needs, format!("its {} cannot be found", needs.name));
            }
            continue;
        };
        let (proof, suspicion) = (evidence.proven(node), evidence.suspected(node, parent));
        let announced =
            source.get::<FindingEvent>(&Key::new(&node.meta().namespace, &format!("tenure.{}", node.meta().uid)));
        let is_covered = covered.contains(&parent.meta().uid);
        if is_covered || proof.is_some() || announced.is_some() || suspicion.is_some() {
            covered.insert(&node.meta().uid);
        }
        let under = || tree.subscription(node).map(|it| format!(" (Subscription {})", it.meta().key()));
        match (proof, suspicion) {
            _ if is_covered => {}
            (Some(message), _) => result.report_witnessed(node.object, message + &under().unwrap_or_default()),
            _ if let Some(event) = announced => {
                result.report(node.object, event.message.trim_start_matches(&format!("{ID}: ")))
            }
            (_, Some((severity, message))) => {
                result.report_as(severity, node.object, message + &under().unwrap_or_default())
            }
            (None, None) => {}
        }
    }
}

struct Evidence<'a> {
    source: &'a Source,
    tree: &'a SubscriptionTree<'a>,
    /// By the UID of each Base that they feed, which is a label of theirs.
    manifests: HashMap<&'a str, Vec<&'a Meta>>,
}

fn is_soon_after(time: Timestamp, earlier: Timestamp, most: SignedDuration) -> bool {
    (SignedDuration::ZERO..=most).contains(&time.duration_since(earlier))
}

impl<'a> Evidence<'a> {
    fn of(source: &'a Source, tree: &'a SubscriptionTree<'a>) -> Self {
        let of_bases = source.all::<Manifest>().map(|it| &it.metadata).flat_map(|meta| {
            meta.labels.iter().filter(|(_, kind)| *kind == Base::KIND.name).map(move |(uid, _)| (uid, meta))
        });
        Self { source, tree, manifests: of_bases.into_group_map() }
    }

    fn home(&self, node: TreeNode) -> Option<&'a Meta> {
        self.source.get::<Namespace>(&Key::global(&node.meta().namespace)).map(|it| &it.metadata)
    }

    fn proven(&self, node: TreeNode) -> Option<String> {
        let (meta, departed) = (node.meta(), &self.source.collection(LEVELS[node.level]).departed);
        let earlier = match departed.get(&meta.key()) {
            Some(namesake) => namesake,
            // From v0.17 a Base comes back under a new name. One that comes much later has been scheduled anew.
            None if node.level == 1 => {
                let neighbours = departed
                    .range(Key::new(&meta.namespace, "")..)
                    .take_while(|(key, _)| key.namespace == meta.namespace);
                neighbours.map(|(_, it)| it).find(|it| {
                    let times = meta.creation_timestamp.zip(it.meta().deletion_timestamp);
                    TreeNode { object: &***it, ..node }.parent_uid() == node.parent_uid()
                        && times.is_some_and(|(born, deleted)| is_soon_after(born, deleted, LAG))
                })?
            }
            None => return None,
        };
        let earlier = TreeNode { object: &**earlier, ..node };
        let (was, is) = (&earlier.meta().uid, &meta.uid);
        let is_meant = self.home(node).into_iter().flat_map(reinstalls).any(|it| it.deleted_uid == was);
        (was != is && earlier.parent_uid() == node.parent_uid() && !is_meant)
            .then(|| format!("proven: it was deleted and made again; its UID was {was} and is {is}"))
    }

    fn suspected(&self, node: TreeNode<'a>, parent: TreeNode<'a>) -> Option<(Severity, String)> {
        let born = node.meta().creation_timestamp?;
        let gap = born.duration_since(parent.meta().creation_timestamp?);
        let mut meant = self.home(node).into_iter().flat_map(reinstalls);
        if gap <= LAG || meant.any(|it| it.parent_uid == parent.meta().uid && is_soon_after(born, it.time, RETRY)) {
            return None;
        }
        if node.level == 1 {
            return self.replaced_base(node, parent);
        }
        // Clusternet rewrites a Description's spec by itself, so only the Base tells whether the feeds were edited.
        let base =
            std::iter::successors(Some(parent), |it| self.tree.parent(*it)).find_map(|it| it.object.downcast::<Base>());
        let doubt = match base {
            Some(base) if base.metadata.generation > 1 => Some("its feeds were edited since, and one may be new"),
            // A Description has all its charts at once, so no late feed explains a young HelmRelease.
            Some(base) if node.level == 2 => self.late_feed(base, born)?,
            _ => None,
        };
        let younger = format!("suspected: {} younger than its {}", age(gap), parent.object.kind().name);
        Some(match doubt {
            Some(doubt) => (Severity::Warning, format!("{younger}: it was deleted and made again, or {doubt}")),
            None => (
                Severity::Error,
                format!(
                    "{younger}, whose feeds were never edited: deleted, by a person or the controller itself, and made again"
                ),
            ),
        })
    }

    /// No Description is written until all feeds resolve. `None` if a late one explains this birth; else any doubt.
    fn late_feed(&self, base: &Base, born: Timestamp) -> Option<Option<&'static str>> {
        let (charts, others): (Vec<_>, Vec<_>) = base.spec.feeds.iter().partition(|it| it.is_chart());
        let charts = charts.iter().filter_map(|it| self.source.get::<HelmChart>(&Key::new(&it.namespace, &it.name)));
        let charts = charts.map(|it| &it.metadata).collect_vec();
        let manifests = self.manifests.get(&*base.metadata.uid).map_or(&[][..], Vec::as_slice);
        let came_late = |time| Some(time) > base.metadata.creation_timestamp && is_soon_after(born, time, RETRY);
        if charts.iter().chain(manifests).filter_map(|it| it.creation_timestamp).any(came_late) {
            return None;
        }
        Some(match () {
            // Clusternet's own defaults take a chart to generation 2.
            () if charts.iter().any(|it| it.generation > 2) => Some("a chart was not found until it was edited"),
            () if manifests.len() < others.len() => Some("a feed whose Manifest cannot be seen came late"),
            () => None,
        })
    }

    /// A young Base is ordinary, as clusters join and are relabelled. But then its releases are no older than it.
    fn replaced_base(&self, base: TreeNode<'a>, subscription: TreeNode) -> Option<(Severity, String)> {
        let (born, namespace) = (base.meta().creation_timestamp?, &base.meta().namespace);
        let is_shared = |own: &HelmRelease| {
            self.source.within::<HelmRelease>(namespace).any(|it| {
                it.metadata.uid != own.metadata.uid
                    && (&it.spec.release_name, &it.spec.target_namespace)
                        == (&own.spec.release_name, &own.spec.target_namespace)
            })
        };
        let releases = self.tree.family(base).into_iter().filter_map(|it| it.object.downcast::<HelmRelease>());
        let installed = releases.filter(|it| !is_shared(it)).filter_map(HelmRelease::first_deployed).min()?;
        let gap = born.duration_since(installed);
        (gap > LAG && Some(installed) >= subscription.meta().creation_timestamp).then(|| {
            let message = format!(
                "suspected: {} younger than its Helm release, so it replaces an earlier Base, whose uninstall may have run last",
                age(gap)
            );
            (Severity::Error, message)
        })
    }
}
