//! All that a move changes in one cluster.

use itertools::Itertools;

use super::changes::Changes;
use super::request::MoveRequest;
use super::{Move, NOBODY};
use crate::areas::flux::Kustomization;
use crate::areas::flux::moves::access::grant_line;
use crate::areas::flux::moves::baseline::Baseline;
use crate::areas::flux::moves::checkouts::Checkouts;
use crate::areas::flux::moves::custody::ClusterCustody;
use crate::areas::flux::moves::object_edit::ObjectEdit;
use crate::areas::flux::moves::origin::{at_their_origins, check_makers};
use crate::areas::flux::moves::{capsule, impact};
use crate::areas::tenancy::{
    CAPSULE_LABEL, MOVING, Membership, Namespace, People, Revocation, TenancySettings, system_namespaces,
};
use crate::engine::{LiveReader, Result, Section, Tone};
use crate::sources::{Key, Projection, REQUESTED_AT, RawObject, Scope};
use crate::text::{Str, truncated_list};
use crate::{misuse, refuse};

/// The namespaces of one cluster that pass from one tenant to one other.
pub struct Passage {
    pub from: Str,
    pub request: MoveRequest,
    namespaces: Vec<RawObject>,
}

impl Passage {
    /// In a fleet, a cluster may lack a namespace, or have moved it already.
    pub fn all(live: &LiveReader, requests: &[MoveRequest], is_in_a_fleet: bool) -> Result<Vec<Self>> {
        let (label, mut passages) = (&live.settings().section::<TenancySettings>().label, Vec::new());
        let tenant_of = |it: &RawObject| {
            Str::from(it.meta.labels.get(label).or(it.meta.labels.get(CAPSULE_LABEL)).unwrap_or(NOBODY))
        };
        for request in requests {
            if let Some(name) =
                request.namespaces.iter().find(|it| system_namespaces(live.settings()).contains(&it.as_str()))
            {
                refuse!("{name} is a system namespace, and belongs to no tenant");
            }
            let named = request.namespaces.iter().map(|name| Namespace::KIND.named(Key::global(name))).collect_vec();
            let found = if is_in_a_fleet {
                live.find_all(&named)?
            } else {
                named.iter().map(|it| live.require(it)).try_collect()?
            };
            for (from, namespaces) in
                found.into_iter().into_group_map_by(tenant_of).into_iter().sorted_by_key(|it| it.0.clone())
            {
                let mut request = request.clone();
                request.namespaces = namespaces.iter().map(|it| it.meta.name.clone()).collect();
                match from == request.to {
                    true if is_in_a_fleet => {}
                    true => refuse!("{} belongs to {from} already", truncated_list(&request.namespaces)),
                    false => passages.push(Self { from, request, namespaces }),
                }
            }
        }
        Ok(passages)
    }
}

impl Move {
    /// Also gives what the plan says of it.
    pub(super) fn custody_in(
        &self,
        live: &LiveReader,
        passages: &[Passage],
        checkouts: &Checkouts,
    ) -> Result<(ClusterCustody, Vec<Section>)> {
        let store = live.store_view(&People::kinds(live.registry()), &Scope::default())?;
        let (source, people) = (&store.sources[0], People::of(&store, &store.sources[0]));
        let mut custody = ClusterCustody { id: live.id()?, name: live.name().clone(), ..ClusterCustody::default() };
        let (mut switches, mut untouched, mut notes) = (Vec::new(), Vec::new(), Vec::new());
        for Passage { from, request, namespaces } in passages {
            let to = &request.to;
            if !people.owners.tenants.contains_key(to) && request.joining().is_empty() {
                misuse!(
                    "there is no tenant {to} in {}; for a new one, name its people with --group or --user",
                    source.name
                );
            }
            let mut changes = Changes { labels: capsule::relabelling(live, namespaces, to)?, ..Changes::default() };
            for namespace in namespaces {
                let (edits, about_sources) = self.source_changes(live, namespace, [from, to])?;
                request.add_namespace(live, source, &people, namespace, from, &mut changes)?;
                switches.extend(edits);
                changes.notes.extend(about_sources);
            }
            let files =
                request.move_tenant_files(live, checkouts, namespaces, from, &changes.access, &mut changes.notes)?;
            request.check_no_stranded_applier(live, &people, from, &files)?;
            notes.extend(sections(live, &changes, [from, to])?);

            // While both tenants have access, the controller must not tidy either's bindings away.
            let is_served = Membership::find(live, from)?.or(Membership::find(live, to)?).is_some();
            let served = namespaces.iter().filter(|_| is_served);
            let moving = served.map(|it| ObjectEdit::set(it, &["metadata", "annotations", MOVING], to).in_cluster());
            let leaving = changes.access.leaving.into_iter().unique().collect();
            let namespaces =
                request.namespaces.iter().filter(|name| namespaces.iter().any(|it| it.meta.name == **name));
            custody.departures.push(Revocation {
                leaving,
                namespaces: namespaces.cloned().collect(),
                leaves_no_owner: false,
            });
            custody.grants.extend(moving.clone().chain(changes.access.grants));
            custody.revocations.extend(changes.access.revocations.into_iter().chain(moving.map(|it| it.inverse())));
            custody.rights.extend(changes.rights);
            custody.files.extend(files);
            switches.extend(changes.switches.into_iter().chain(changes.labels));
            untouched.extend(changes.untouched);
        }
        [custody.switches, custody.consequences] = at_their_origins(live, checkouts, &switches)?;
        custody.requests = requests(live, &switches, &custody.consequences)?;
        let edits = [&custody.grants[..], &custody.switches, &custody.revocations].concat();
        let moved = passages.iter().flat_map(|it| it.request.namespaces.clone()).collect_vec();
        notes.push(check_makers(live, &edits, &moved)?);

        custody.declarers.note(live, &edits)?;
        for files in &custody.files {
            custody.declarers.note(live, &files.marks(live, &custody.revocations)?)?;
            files.owners.iter().for_each(|[_, to]| custody.declarers.note_new_owner(&files.objects, to));
        }
        untouched
            .retain(|it| !custody.revocations.iter().any(|edit| edit.is_removal() && edit.object() == it.reference()));
        custody.baseline = Baseline::of(untouched.iter().unique_by(|it| &it.meta.uid));
        notes.insert(0, custody.baseline.section());
        Ok((custody, joined(notes)))
    }
}

/// Asks each Kustomization to run that gets another account, or whose patches or variables change.
fn requests(live: &LiveReader, switches: &[ObjectEdit], consequences: &[ObjectEdit]) -> Result<Vec<ObjectEdit>> {
    let is_of_the_spec = |it: &&ObjectEdit| matches!(it, ObjectEdit::Change { edit, .. } if edit.path()[0] == "spec");
    let switched =
        switches.iter().filter(is_of_the_spec).map(ObjectEdit::object).filter(|it| Kustomization::KIND.describes(it));
    let mut all = live.find_all(&switched.collect_vec())?;
    for consequence in consequences {
        all.extend(consequence.owner(live)?);
    }
    let request = |it: &RawObject| {
        let token = |way: &str| format!("tenure-{way}-{}", it.meta.generation);
        let path = ["metadata", "annotations", REQUESTED_AT];
        ObjectEdit::set_from(it.reference(), &path, &token("undo").into(), token("move")).in_cluster()
    };
    Ok(all.iter().unique_by(|it| it.meta.key()).map(request).collect())
}

fn sections(live: &LiveReader, changes: &Changes, [from, to]: [&str; 2]) -> Result<Vec<Section>> {
    let Changes { access, switches, labels, notes, .. } = changes;
    let own = [
        Section::new(Tone::Plain, format!("Relabelled for {to}"), labels.iter().map(ObjectEdit::object).unique()),
        Section::new(Tone::Plain, "Switched to the new account", switches.iter().map(ObjectEdit::object).unique()),
        Section::new(Tone::Good, "Access gained", access.grants.iter().map(grant_line)),
        Section::new(Tone::Warn, "Access lost", access.revocations.iter().map(grant_line)),
        Section::new(
            Tone::Warn,
            format!("Keeps access, as nothing ties them to {from}; --revoke takes it"),
            &access.staying,
        ),
        impact::selecting(live, &[&live.settings().section::<TenancySettings>().label, CAPSULE_LABEL], [from, to])?,
    ];
    Ok([&own[..], notes].concat())
}

/// One section for each heading, however many namespaces move.
fn joined(sections: Vec<Section>) -> Vec<Section> {
    let mut joined: Vec<Section> = Vec::new();
    for section in sections {
        match joined.iter_mut().find(|it| it.heading == section.heading) {
            Some(earlier) => earlier.lines = earlier.lines.drain(..).chain(section.lines).unique().collect(),
            None => joined.push(section),
        }
    }
    joined
}
