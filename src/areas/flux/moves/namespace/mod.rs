//! `namespace move`: the new tenant's access comes first, then accounts and labels change, and the old one's goes last.

mod changes;
mod folders;

use itertools::Itertools;

use super::access::grant_line;
use super::baseline::Baseline;
use super::job::{MoveJob, MovePhase};
use super::object_edit::ObjectEdit;
use super::{Repos, capsule, impact};
use crate::areas::tenancy::TenancySettings;
use crate::areas::tenancy::{
    CAPSULE_LABEL, MOVING, Membership, Namespace, Owners, People, check_name, system_namespaces,
};
use crate::engine::{Form, LiveReader, Locks, Operation, Result, Row, Section, StoreView, Tone};
use crate::sources::{Key, Projection, RawObject, Scope, Source};
use crate::text::{Str, truncated_list};
use crate::{misuse, refuse};
use changes::Changes;

/// Give namespaces to another tenant, with nothing in them recreated
#[derive(clap::Args)]
pub struct Move {
    /// The namespaces, all of one tenant
    #[arg(required = true, value_name = "NAME")]
    names: Vec<String>,
    /// Their new tenant
    #[arg(long, value_name = "TENANT")]
    to: Str,
    #[command(flatten)]
    repos: Repos,
    /// A group that gains access, where the new tenant's people are not known
    #[arg(long)]
    group: Vec<String>,
    /// A user who gains access
    #[arg(long)]
    user: Vec<String>,
    /// Another user, group or account that loses access
    #[arg(long, value_name = "NAME")]
    revoke: Vec<String>,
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
        check_name("tenant", &self.to)?;
        let namespaces: Vec<RawObject> = self
            .names
            .iter()
            .unique()
            .map(|name| live.require(&Namespace::KIND.named(Key::global(name))))
            .try_collect()?;
        let from = self.old_tenant(live, &namespaces)?;
        let store = live.store_view(&People::kinds(live.registry()), &Scope::default())?;
        let (source, people) = (&store.sources[0], People::of(&store, &store.sources[0]));
        if !Owners::of(&store, source).tenants.contains_key(&self.to) && self.group.is_empty() && self.user.is_empty() {
            misuse!(
                "there is no tenant {} in {}; for a new one, name its people with --group or --user",
                self.to,
                source.name
            );
        }

        let mut changes = Changes { labels: capsule::relabelling(live, &namespaces, &self.to)?, ..Changes::default() };
        for namespace in &namespaces {
            self.add_namespace(live, source, &people, namespace, &from, &mut changes)?;
        }
        let Changes { access, rights, switches, labels, mut untouched, mut notes } = changes;
        let removed = access
            .revocations
            .iter()
            .filter(|it| matches!(it, ObjectEdit::Presence { .. }))
            .map(ObjectEdit::object)
            .collect_vec();
        let repos = self.repos.roots(live)?;
        let files = self.move_tenant_files(live, &repos, &namespaces, &from, &access, &mut notes)?;
        self.check_no_stranded_applier(live, &people, &from, &files)?;
        untouched.retain(|object| !removed.contains(&object.reference()));

        let mut impact = vec![
            Section::new(
                Tone::Plain,
                format!("Relabelled for {}", self.to),
                labels.iter().map(ObjectEdit::object).unique(),
            ),
            Section::new(Tone::Plain, "Switched to the new account", switches.iter().map(ObjectEdit::object)),
            Section::new(Tone::Good, "Access gained", access.grants.iter().map(grant_line)),
            Section::new(Tone::Warn, "Access lost", access.revocations.iter().map(grant_line)),
            Section::new(
                Tone::Warn,
                format!("Keeps access, as nothing ties them to {from}; --revoke takes it"),
                access.staying,
            ),
            Section::new(
                Tone::Warn,
                format!("Of {from}, and bound cluster-wide, which a move does not change"),
                access.residual.iter().unique(),
            ),
            impact::selecting(
                live,
                &[&live.settings().section::<TenancySettings>().label, CAPSULE_LABEL],
                [&from, &self.to],
            )?,
        ];
        impact.extend(notes);

        // While both tenants have access, the controller must not tidy either's bindings away.
        let is_served = Membership::find(live, &from)?.or(Membership::find(live, &self.to)?).is_some();
        let moving = namespaces
            .iter()
            .filter(|_| is_served)
            .map(|it| ObjectEdit::set(it, &["metadata", "annotations", MOVING], &self.to).in_cluster())
            .collect_vec();
        let edit_phase = |title: String, edits| MovePhase::Edit { title, edits };
        let (transfers, file_moves): (Vec<_>, Vec<_>) =
            files.into_iter().partition(|phase| matches!(phase, MovePhase::Transfer(_)));
        let mut phases = vec![edit_phase(format!("Give {} access", self.to), [moving.clone(), access.grants].concat())];
        phases.extend(rights);
        phases.extend([
            edit_phase(format!("Switch to {}'s account", self.to), switches),
            edit_phase(format!("Label it for {}", self.to), labels),
        ]);
        phases.extend(transfers);
        phases.push(edit_phase(
            format!("Take {from}'s access away"),
            access.revocations.into_iter().chain(moving.iter().map(ObjectEdit::inverse)).collect(),
        ));
        phases.extend(file_moves);
        let title = format!("Move namespace {} from {from} to {}", truncated_list(&self.names), self.to);
        let job = MoveJob {
            declarers: Default::default(),
            title,
            target: namespaces[0].reference(),
            repos,
            phases,
            baseline: Baseline::of(&untouched),
            impact,
            is_undo: false,
            locks: Locks {
                holds: namespaces.iter().map(RawObject::reference).collect(),
                needs: [&from, &self.to].map(|tenant| Membership::object(tenant)).into(),
            },
        };
        job.pinned(live)
    }
}

impl Move {
    fn old_tenant(&self, live: &LiveReader, namespaces: &[RawObject]) -> Result<Str> {
        if let Some(name) = self.names.iter().find(|name| system_namespaces(live.settings()).contains(&name.as_str())) {
            refuse!("{name} is a system namespace, and belongs to no tenant");
        }
        let tenant_of = |it: &RawObject| {
            Str::from(
                it.meta
                    .labels
                    .get(&live.settings().section::<TenancySettings>().label)
                    .or(it.meta.labels.get(CAPSULE_LABEL))
                    .unwrap_or("nobody"),
            )
        };
        match namespaces.iter().map(tenant_of).all_equal_value() {
            Ok(from) if from == self.to => refuse!("{} belongs to {from} already", truncated_list(&self.names)),
            Ok(from) => Ok(from),
            Err(_) => misuse!("these namespaces belong to different tenants; move each tenant's on their own"),
        }
    }
}
