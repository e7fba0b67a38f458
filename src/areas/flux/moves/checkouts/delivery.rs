//! How a stage's edits reach Flux: as a commit or a pull request, which the stage then waits for.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::Checkouts;
use super::commit::{BranchRemoval, GitCommit, PullRequest};
use crate::areas::flux::Kustomization;
use crate::areas::flux::repo::{WorkTree, commit_of, has_kustomize};
use crate::engine::{LiveReader, Plan, Result, Tone, WaitCondition};
use crate::refuse;
use crate::sources::{Checkout, Commit, Key, Projection, RawObject};
use crate::text::{Str, truncated_list};

/// GitHub takes 65,536 characters.
const LONGEST_DIFF: usize = 50_000;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CommitDelivery {
    /// Each commit is pushed on a branch whose name starts with this. Without it, commits stay in the checkouts.
    pub branches: Option<Str>,
    /// The same, of the move that this one undoes.
    pub withdrawn: Option<Str>,
    /// The commit that each checkout had when the move began.
    pub began_at: Vec<String>,
}

impl CommitDelivery {
    pub fn new(live: &LiveReader, roots: &[PathBuf], as_pull_requests: bool) -> Result<Self> {
        let mut delivery = Self { branches: as_pull_requests.then(new_prefix), ..Self::default() };
        let began_at = roots.iter().map(|root| delivery.base(live, &Checkout { root: root.clone() }));
        // A checkout without any commit is refused when there is something to commit.
        delivery.began_at = began_at.filter(|it| it.is_ok() || as_pull_requests).try_collect()?;
        Ok(delivery)
    }

    pub fn of_the_undo(&self) -> Self {
        Self {
            branches: self.branches.as_ref().map(|_| new_prefix()),
            withdrawn: self.branches.clone(),
            ..self.clone()
        }
    }

    /// The commit that the next one goes on top of. A pull request starts from what is merged by now.
    fn base(&self, live: &LiveReader, checkout: &Checkout) -> Result<String> {
        if self.branches.is_none() {
            return Ok(checkout.head()?);
        }
        let fetched = live.remembered(format!("upstream of {}", checkout.root.display()), || {
            let upstream = checkout.upstream()?;
            Ok(checkout.fetch_branch(&upstream.remote, &upstream.branch)?)
        });
        Ok(String::clone(&*fetched?))
    }
}

fn new_prefix() -> Str {
    format!("tenure/{}-", &uuid::Uuid::new_v4().to_string()[..8]).into()
}

/// The clusters of a move, and its checkouts.
pub struct Workspace {
    pub clusters: Vec<LiveReader>,
    pub roots: Vec<PathBuf>,
    pub delivery: CommitDelivery,
}

impl Workspace {
    /// The checkouts as the stages so far leave them.
    pub fn open(&self) -> Result<Checkouts<'_>> {
        let live = &self.clusters[0];
        let read = |root: &PathBuf| -> Result<WorkTree> {
            let mut tree =
                WorkTree::clone(&*live.remembered(root.display().to_string(), || Ok(WorkTree::read(root)?))?);
            if self.delivery.branches.is_some() {
                tree = tree.at(&self.delivery.base(live, &tree.checkout())?)?;
            }
            let earlier = live.assumed::<GitCommit>().map(|it| &it.commit).filter(|it| it.checkout.root == *root);
            Ok(tree.assuming(earlier.flat_map(|commit| commit.files.clone())))
        };
        let trees = self.roots.iter().map(read).try_collect()?;
        Ok(Checkouts {
            workspace: self,
            trees,
            appliers: Vec::new(),
            repointed: BTreeMap::new(),
            this_cluster_only: false,
        })
    }

    /// An undo's first steps. Merged later, a pull request of the move would act on a state that is gone.
    pub fn withdraw_pull_requests(&self) -> Result<Plan> {
        let mut plan = Plan::default();
        for (root, prefix) in self.roots.iter().cartesian_product(&self.delivery.withdrawn) {
            let checkout = Checkout { root: root.clone() };
            let remote = checkout.upstream()?.remote;
            for branch in checkout.remote_branches(&remote, prefix)? {
                plan.change(BranchRemoval { checkout: checkout.clone(), remote: remote.clone(), branch });
            }
        }
        Ok(plan)
    }
}

impl Checkouts<'_> {
    /// Adds the commits, and the waits until Flux has applied them. `summary` says what the whole move does.
    pub fn deliver(&self, message: &str, summary: &str, plan: &mut Plan) -> Result<()> {
        let (live, mut waits) = (&self.workspace.clusters[0], Plan::default());
        for (index, tree) in self.trees.iter().enumerate() {
            let appliers = self.appliers.iter().filter(|it| it.tree == index).collect_vec();
            let is_edited = tree.pending().next().is_some();
            if !is_edited && (appliers.is_empty() || live.is_forecast()) {
                continue;
            }
            let base = self.workspace.delivery.base(live, &tree.checkout())?;
            let awaited = match &self.workspace.delivery.branches {
                Some(prefix) if is_edited => Awaited::Branch(propose(tree, base, prefix, [message, summary], plan)?),
                Some(_) => Awaited::Commit(base),
                None if is_edited => commit(tree, base, message, plan).map(|()| Awaited::Head)?,
                None => Awaited::Head,
            };
            for appliers in appliers.iter().into_group_map_by(|it| it.live.name()).into_iter().sorted_by_key(|it| it.0)
            {
                let kustomizations = appliers.1.iter().map(|it| it.kustomization.metadata.key()).collect();
                let wait = CommitApplied { kustomizations, checkout: tree.checkout(), awaited: awaited.clone() };
                if is_edited || wait.pending(&appliers.1[0].live)?.is_some() {
                    waits.wait(&appliers.1[0].live, wait);
                }
            }
            let unchecked = "Neither kustomize nor kubectl is installed, so patches were not checked.";
            plan.note(Tone::Unknown, "Not rendered", (is_edited && !has_kustomize()).then_some(unchecked));
        }
        plan.append(waits);
        Ok(())
    }
}

fn commit_of_edits(tree: &WorkTree, base: String, message: &str) -> Commit {
    let files = tree.pending().map(|(path, content)| (path.clone(), content.clone())).collect();
    Commit { base, checkout: tree.checkout(), message: message.into(), files }
}

fn commit(tree: &WorkTree, base: String, message: &str, plan: &mut Plan) -> Result<()> {
    let uncommitted = tree.checkout().uncommitted()?;
    if !uncommitted.is_empty() {
        refuse!(
            "{} has uncommitted work in {}; commit or stash it first",
            tree.root.display(),
            truncated_list(uncommitted)
        );
    }
    plan.change(GitCommit {
        commit: commit_of_edits(tree, base, message),
        account: tree.account.join("\n"),
        pull_request: None,
    });
    Ok(())
}

/// Gives the branch. It is named after the edits, so a stage that is resumed finds its own pull request.
fn propose(
    tree: &WorkTree,
    base: String,
    prefix: &str,
    [message, summary]: [&str; 2],
    plan: &mut Plan,
) -> Result<String> {
    let (account, into) = (tree.account.join("\n"), tree.checkout().upstream()?);
    let branch = format!("{prefix}{}", hex::encode(&Sha256::digest(&account)[..4]));
    let diff: String = account.lines().flat_map(|line| ["    ", line, "\n"]).collect();
    let body = format!(
        "{summary}\nThis pull request is for:\n\n{message}\n{}",
        &diff[..diff.floor_char_boundary(LONGEST_DIFF)]
    );
    let is_open = !tree.checkout().remote_branches(&into.remote, &branch)?.is_empty();
    let pull_request = Some(PullRequest { into, branch: branch.clone(), body });
    let change = GitCommit { commit: commit_of_edits(tree, base, message), account, pull_request };
    if is_open {
        plan.assume_change(change)
    } else {
        plan.change(change)
    }
    Ok(branch)
}

#[derive(Clone)]
enum Awaited {
    Head,
    Commit(String),
    /// A pull request's.
    Branch(String),
}

/// These Kustomizations have applied a revision with the checkout's commits in it, however those were merged.
#[derive(Serialize)]
struct CommitApplied {
    kustomizations: Vec<Key>,
    #[serde(skip)]
    checkout: Checkout,
    #[serde(skip)]
    awaited: Awaited,
}

impl CommitApplied {
    fn commit(&self) -> Result<String> {
        Ok(match &self.awaited {
            Awaited::Head => self.checkout.head()?,
            Awaited::Commit(commit) => commit.clone(),
            // Once it is merged, the remote may delete it.
            Awaited::Branch(branch) => {
                let remote = self.checkout.upstream()?.remote;
                let known = self.checkout.git(&["rev-parse", "--verify", &format!("refs/remotes/{remote}/{branch}")]);
                known.or_else(|_| self.checkout.fetch_branch(&remote, branch))?
            }
        })
    }

    /// `None` if the revision is no commit that the checkout can get, as with some OCI artifacts.
    fn is_in(&self, revision: &str, commit: &str) -> Option<bool> {
        let revision = commit_of(revision).filter(|_| !revision.contains("sha256:"))?;
        let is_known =
            self.checkout.has_commit(revision) || self.checkout.fetch().is_ok() && self.checkout.has_commit(revision);
        is_known.then(|| self.checkout.has_changes(revision, commit).ok())?
    }

    fn is_merged(&self, commit: &str) -> bool {
        let Ok(upstream) = self.checkout.upstream() else { return self.checkout.remote_urls().is_empty() };
        _ = self.checkout.fetch();
        self.checkout.has_changes(&format!("{}/{}", upstream.remote, upstream.branch), commit).unwrap_or(false)
    }
}

impl WaitCondition for CommitApplied {
    fn name(&self) -> &'static str {
        "commit-applied"
    }

    fn until(&self) -> String {
        "Flux has applied the commit".into()
    }

    /// Long enough for a Flux that already has the commit. A person who must still push or merge resumes later.
    fn timeout(&self) -> Duration {
        Duration::from_secs(10)
    }

    fn pending(&self, live: &LiveReader) -> Result<Option<String>> {
        let (commit, root) = (self.commit()?, self.checkout.root.display());
        let named = self.kustomizations.iter().map(|key| Kustomization::KIND.named(key.clone())).collect_vec();
        for applier in live.find_all(&named)?.iter().filter(|it| it.json["spec"]["suspend"] != true) {
            let (key, status) = (applier.meta.key(), &applier.json["status"]);
            let source = live.find(&applier.read::<Kustomization>()?.source())?;
            let fetched = source.as_ref().and_then(|it| it.json["status"]["artifact"]["revision"].as_str());
            let mut revisions =
                ["lastAppliedOriginRevision", "lastAppliedRevision"].iter().filter_map(|it| status[it].as_str());
            let is_applied = revisions.find_map(|revision| self.is_in(revision, &commit));
            if is_applied
                .unwrap_or_else(|| self.is_merged(&commit) && fetched == status["lastAppliedRevision"].as_str())
            {
                continue;
            }
            let is_fetched = fetched.and_then(|revision| self.is_in(revision, &commit)) == Some(true);
            let failure =
                source.iter().chain([applier]).find_map(failure_of).map(|it| format!("; {it}")).unwrap_or_default();
            return Ok(Some(match &self.awaited {
                _ if is_fetched || self.is_merged(&commit) => {
                    format!("waiting for Flux: {key} has yet to apply it{failure}")
                }
                Awaited::Branch(branch) => format!("waiting for Git: merge branch {branch} of {root}{failure}"),
                _ => format!("waiting for Git: push {root}, and merge it{failure}"),
            }));
        }
        Ok(None)
    }
}

/// What one of Flux's objects fails with. Only the first line is kept, as the rest can quote a manifest.
pub fn failure_of(object: &RawObject) -> Option<String> {
    let conditions = object.json["status"]["conditions"].as_array()?;
    let ready = conditions.iter().find(|it| it["type"] == "Ready" && it["status"] == "False")?;
    let [reason, message] = ["reason", "message"].map(|field| ready[field].as_str().unwrap_or_default());
    let message = message.lines().next().unwrap_or_default();
    Some(format!("{} is failing: {reason}: {}", object.reference(), &message[..message.floor_char_boundary(300)]))
}
