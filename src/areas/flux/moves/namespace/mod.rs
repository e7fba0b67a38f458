//! `namespace move`: the new tenant's access comes first, then accounts and labels change, and the old one's goes last.

mod changes;
mod cluster;
mod folders;
mod request;
mod sources;

use std::path::PathBuf;

use itertools::Itertools;

use super::Repos;
use super::checkouts::Workspace;
use super::custody::Custody;
use super::job::{MoveJob, MovePhase};
use crate::areas::flux::Kustomization;
use crate::areas::tenancy::{Membership, Namespace, Owners};
use crate::engine::{Form, LiveReader, Locks, Operation, Result, Row, StoreView};
use crate::sources::{Key, Projection, Source};
use crate::text::{Str, count, truncated_list};
use crate::{misuse, not_found};
use cluster::Passage;
use sources::Repointing;

/// The tenant of a namespace that has none.
const NOBODY: &str = "nobody";

/// Give namespaces to other tenants, with nothing in them recreated
#[derive(clap::Args)]
pub struct Move {
    /// The namespaces; NAME=TENANT gives one a tenant of its own
    #[arg(value_name = "NAME", required_unless_present = "file")]
    names: Vec<String>,
    /// Their new tenant
    #[arg(long, value_name = "TENANT")]
    to: Option<Str>,
    #[command(flatten)]
    repos: Repos,
    /// Move them in every connected cluster that has them
    #[arg(long)]
    fleet: bool,
    /// Point a GitRepository that applies to them at the new tenant's repository
    #[arg(long, value_name = "NAMESPACE/NAME=URL")]
    source: Vec<Repointing>,
    /// The repositories that apply to them change hands too
    #[arg(long)]
    keep_sources: bool,
    /// A group that gains access, where the new tenant's people are not known
    #[arg(long)]
    group: Vec<String>,
    /// A user who gains access
    #[arg(long)]
    user: Vec<String>,
    /// Another user, group or account that loses access
    #[arg(long, value_name = "NAME")]
    revoke: Vec<String>,
    /// A whole reorganisation, as moves: [{namespaces: [a, b], to: T, groups: [G]}]
    #[arg(short, long, conflicts_with_all = ["names", "to", "group", "user"])]
    file: Option<PathBuf>,
}

impl Operation for Move {
    const NAME: &'static str = "namespace move";
    const EXAMPLE: &'static str = "tenure namespace move shop --to green --repo ~/fleet --confirm shop";
    type Job = MoveJob;

    fn offer(rows: &[&Row]) -> Option<Form> {
        let all = !rows.is_empty() && rows.iter().all(|row| Namespace::KIND.describes(&row.object));
        all.then(|| rows.iter().fold(Form::default(), |form, row| form.with("names", &row.object.key.name)))
    }

    fn suggest(field: &str, form: &Form, store: &StoreView, source: &Source) -> Vec<String> {
        let owners = Owners::of(store, source);
        match field {
            "names" => source.all::<Namespace>().map(|it| it.metadata.name.to_string()).collect(),
            "to" => owners
                .tenants
                .keys()
                .filter(|it| !owners.of_namespace(form.value("names")).contains(it))
                .map(ToString::to_string)
                .collect(),
            _ => Vec::new(),
        }
    }

    fn begin(self, live: &LiveReader) -> Result<MoveJob> {
        let (requests, clusters) = (self.requests()?, live.fleet(self.fleet)?);
        let names = requests.iter().flat_map(|it| &it.namespaces).collect_vec();
        let passages: Vec<Vec<Passage>> =
            clusters.iter().map(|live| Passage::all(live, &requests, self.fleet)).try_collect()?;
        let is_found = |name: &&&Str| passages.iter().flatten().any(|it| it.request.namespaces.contains(name));
        if let Some(name) = names.iter().find(|name| !is_found(name)) {
            not_found!("no connected cluster has a namespace {name} to move");
        }
        // The operation is kept in this cluster even if none of the namespaces is.
        let involved =
            clusters.into_iter().zip(&passages).enumerate().filter(|(at, (_, own))| *at == 0 || !own.is_empty());
        let (clusters, passages): (Vec<_>, Vec<_>) = involved.map(|(_, it)| it).unzip();
        let workspace = self.repos.workspace(clusters)?;

        let (mut parts, mut impact) = (Vec::new(), Vec::new());
        for (live, passages) in workspace.clusters.iter().zip(&passages) {
            let (part, notes) = self.custody_in(live, passages, &workspace.open()?)?;
            impact.extend(notes.into_iter().map(|it| if self.fleet { it.in_source(live.name()) } else { it }));
            parts.push(part);
        }
        let is_used =
            |it: &&Repointing| parts.iter().flat_map(|it| &it.switches).any(|edit| edit.object().key == it.source);
        if let Some(Repointing { source, .. }) = self.source.iter().find(|it| !is_used(it)) {
            misuse!("--source {source}: no GitRepository of that name applies to these namespaces");
        }

        let all = || passages.iter().copied().flatten();
        let (from, to) = (all().map(|it| &it.from).unique(), all().map(|it| &it.request.to).unique());
        let owners = parts[0].files.iter().flat_map(|it| it.owners.clone()).flatten();
        let holds = names.iter().map(|name| Namespace::KIND.named(Key::global(name)));
        let locks = Locks {
            holds: holds.chain(owners.map(|key| Kustomization::KIND.named(key))).unique().collect(),
            needs: from.clone().chain(to.clone()).unique().map(|tenant| Membership::object(tenant)).collect(),
        };
        let custody = Custody { from: truncated_list(from), to: truncated_list(to), clusters: parts };
        let mut title = format!("Move namespace {} from {} to {}", truncated_list(&names), custody.from, custody.to);
        if custody.clusters.len() > 1 {
            title += &format!(", in {}", count(passages.iter().filter(|it| !it.is_empty()).count(), "cluster"));
        }
        let Workspace { roots: repos, delivery, .. } = workspace;
        let (target, name) = (locks.holds[0].clone(), (names.len() > 1).then(|| format!("{}-objects", names.len())));
        let phases = vec![MovePhase::Custody(custody)];
        Ok(MoveJob { title, target, name, repos, delivery, phases, impact, locks, ..MoveJob::default() })
    }
}
