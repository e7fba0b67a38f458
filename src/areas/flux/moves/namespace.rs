//! `namespace move`: the new tenant's access comes first, then accounts and labels change, and the old one's goes last.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde_json::json;

use super::access::{AccessChange, Custody, grant_line};
use super::amendment::{Amendment, managing};
use super::baseline::{Baseline, check_calm, pod_template, with_applied};
use super::files::Checkouts;
use super::handover::check_adoptable;
use super::journey::{Journey, Leg, Refiling};
use super::transfer::{Side, Transfer, have_one_source};
use super::{Repos, capsule, impact};
use crate::areas::flux::repo::clean;
use crate::areas::flux::{HELM, KUSTOMIZE, Kustomization, SOURCE, applier};
use crate::areas::tenancy::rbac::{self, Subject};
use crate::areas::tenancy::{
    CAPSULE_LABEL, MOVING, Membership, Namespace, Owners, People, check_name, renamed, system_namespaces,
};
use crate::engine::{Claims, Form, Live, Operation, Result, Row, Section, Tone, World};
use crate::sources::{Key, Kind, Lean, ObjectRef, Scope, Source, Whole};
use crate::text::{Str, some_of};
use crate::{misuse, refuse};

/// What must not notice the move, beside all that Flux applies.
const WORKLOADS: [(&str, &str); 6] = [
    ("apps", "Deployment"),
    ("apps", "StatefulSet"),
    ("apps", "DaemonSet"),
    ("batch", "CronJob"),
    ("", "Service"),
    ("", "PersistentVolumeClaim"),
];
const RECONCILED: [(&str, &str); 2] = [(KUSTOMIZE, "Kustomization"), (HELM, "HelmRelease")];
/// The kinds that follow the tenant label. On a workload it may have reached a selector, which cannot change.
const PLUMBING: [(&str, &str); 4] =
    [("", "ServiceAccount"), (rbac::GROUP, "Role"), (rbac::GROUP, "RoleBinding"), (SOURCE, "GitRepository")];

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

/// The amendments of all the namespaces, stage by stage.
#[derive(Default)]
struct Changes {
    access: AccessChange,
    rights: Vec<Leg>,
    switches: Vec<Amendment>,
    labels: Vec<Amendment>,
    untouched: Vec<Whole>,
    notes: Vec<Section>,
}

impl Operation for Move {
    const NAME: &'static str = "namespace move";
    const EXAMPLE: &'static str = "tenure namespace move shop --to green --repo ~/fleet --confirm shop";
    const MARKS: Option<&'static Kind> = Some(Namespace::KIND);
    type Job = Journey;

    fn offer(rows: &[&Row]) -> Option<Form> {
        let all = !rows.is_empty() && rows.iter().all(|row| Namespace::KIND.describes(&row.object));
        all.then(|| rows.iter().fold(Form::default(), |form, row| form.with("names", &row.object.key.name)))
    }

    fn suggest(field: &str, form: &Form, world: &World, source: &Source) -> Vec<String> {
        let owners = Owners::of(world, source);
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

    fn begin(self, live: &Live) -> Result<Journey> {
        check_name("tenant", &self.to)?;
        let namespaces: Vec<Whole> = self
            .names
            .iter()
            .unique()
            .map(|name| live.require(&Namespace::KIND.named(Key::global(name))))
            .try_collect()?;
        let from = self.old_tenant(live, &namespaces)?;
        let world = live.world(&People::kinds(live.registry()), &Scope::default())?;
        let (source, people) = (&world.sources[0], People::of(&world, &world.sources[0]));
        if !Owners::of(&world, source).tenants.contains_key(&self.to) && self.group.is_empty() && self.user.is_empty() {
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
            .filter(|it| matches!(it, Amendment::Presence { .. }))
            .map(Amendment::object)
            .collect_vec();
        let repos = self.repos.roots(live)?;
        let files = self.refile(live, &Checkouts::open(&repos)?, &repos, &namespaces, &from, &access, &mut notes)?;
        self.check_no_stranded_applier(live, &people, &from, &files)?;
        untouched.retain(|object| !removed.contains(&object.reference()));

        let mut impact = vec![
            Section::new(
                Tone::Plain,
                format!("Relabelled for {}", self.to),
                labels.iter().map(Amendment::object).unique(),
            ),
            Section::new(Tone::Plain, "Switched to the new account", switches.iter().map(Amendment::object)),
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
            impact::selecting(live, &[&live.settings().tenancy.label, CAPSULE_LABEL], [&from, &self.to])?,
        ];
        impact.extend(notes);

        // While both tenants have access, the controller must not tidy either's bindings away.
        let is_served = Membership::find(live, &from)?.or(Membership::find(live, &self.to)?).is_some();
        let moving = namespaces
            .iter()
            .filter(|_| is_served)
            .map(|it| Amendment::set(it, &["metadata", "annotations", MOVING], &self.to).in_cluster())
            .collect_vec();
        let amend = |title: String, amendments| Leg::Amend { title, amendments };
        let (transfers, refilings): (Vec<_>, Vec<_>) =
            files.into_iter().partition(|leg| matches!(leg, Leg::Transfer(_)));
        let mut legs = vec![amend(format!("Give {} access", self.to), [moving.clone(), access.grants].concat())];
        legs.extend(rights);
        legs.extend([
            amend(format!("Switch to {}'s account", self.to), switches),
            amend(format!("Label it for {}", self.to), labels),
        ]);
        legs.extend(transfers);
        legs.push(amend(
            format!("Take {from}'s access away"),
            access.revocations.into_iter().chain(moving.iter().map(Amendment::inverse)).collect(),
        ));
        legs.extend(refilings);
        let title = format!("Move namespace {} from {from} to {}", some_of(&self.names), self.to);
        Ok(Journey {
            title,
            target: namespaces[0].reference(),
            repos,
            legs,
            baseline: Baseline::of(&untouched),
            impact,
            is_undo: false,
            claims: Claims {
                holds: namespaces.iter().map(Whole::reference).collect(),
                needs: [&from, &self.to].map(|tenant| Membership::object(tenant)).into(),
            },
        })
    }
}

fn list(live: &Live, kinds: &[(&str, &str)], namespace: &str) -> Result<Vec<Whole>> {
    kinds.iter().map(|(group, kind)| live.list_whole(group, kind, &Scope::within(namespace))).flatten_ok().collect()
}

impl Move {
    fn old_tenant(&self, live: &Live, namespaces: &[Whole]) -> Result<Str> {
        if let Some(name) = self.names.iter().find(|name| system_namespaces(live.settings()).contains(&name.as_str())) {
            refuse!("{name} is a system namespace, and belongs to no tenant");
        }
        let tenant_of = |it: &Whole| {
            Str::from(
                it.meta
                    .labels
                    .get(&live.settings().tenancy.label)
                    .or(it.meta.labels.get(CAPSULE_LABEL))
                    .unwrap_or("nobody"),
            )
        };
        match namespaces.iter().map(tenant_of).all_equal_value() {
            Ok(from) if from == self.to => refuse!("{} belongs to {from} already", some_of(&self.names)),
            Ok(from) => Ok(from),
            Err(_) => misuse!("these namespaces belong to different tenants; move each tenant's on their own"),
        }
    }

    fn add_namespace(
        &self,
        live: &Live,
        source: &Source,
        people: &People,
        namespace: &Whole,
        from: &str,
        changes: &mut Changes,
    ) -> Result<()> {
        let (name, label) = (&namespace.meta.name, live.settings().tenancy.label.as_str());
        let (reconciled, plumbing) = (list(live, &RECONCILED, name)?, list(live, &PLUMBING, name)?);
        let inside =
            with_applied(live, [vec![namespace.clone()], reconciled.clone(), list(live, &WORKLOADS, name)?].concat())?;
        let parent = managing(live, namespace)?;
        let own: Vec<Kustomization> =
            reconciled.iter().filter(|it| it.resource.group == KUSTOMIZE).map(Whole::read).try_collect()?;
        let parent_lean: Option<Kustomization> = parent.as_ref().map(Whole::read).transpose()?;
        check_calm(live, &inside, &own.iter().chain(&parent_lean).collect_vec())?;
        let applied = own.iter().filter(|it| !it.is_remote()).flat_map(Kustomization::objects).collect_vec();
        let applied_in: BTreeSet<Str> =
            applied.iter().map(|it| it.key.namespace.clone()).filter(|it| !it.is_empty()).collect();
        if let Some(other) = applied_in.iter().find(|it| {
            !self.names.iter().any(|moved| moved == *it)
                && people.owners.of_namespace(it).iter().any(|owner| owner == from)
        }) {
            refuse!(
                "a Kustomization in {name} applies objects in {other}, which stays {from}'s. Move both together, or hand those objects over first"
            );
        }

        // An account that is named for the tenant is replaced. Any other belongs to the namespace, and stays.
        let account_name = |it: &Whole| it.json["spec"]["serviceAccountName"].as_str().map(Str::from);
        let candidates = reconciled.iter().filter_map(account_name).chain(
            plumbing
                .iter()
                .filter(|it| it.resource.kind == "ServiceAccount" && it.meta.name == from)
                .map(|it| it.meta.name.clone()),
        );
        let account = |name_in: &str| Subject::service_account(name, name_in);
        let accounts = candidates
            .unique()
            .filter_map(|old| Some((account(&old), account(&renamed(&old, from, &self.to)?))))
            .collect_vec();
        let joining = self
            .group
            .iter()
            .map(|it| Subject::group(it))
            .chain(self.user.iter().map(|it| Subject::user(it)))
            .collect_vec();
        let custody = Custody {
            live,
            source,
            people,
            namespace,
            from,
            to: &self.to,
            accounts: &accounts,
            applied_in: &applied_in,
            joining: &joining,
            leaving: &self.revoke,
        };
        let mut access = custody.change()?;

        for (old, new) in &accounts {
            let existing = |it: &Subject| {
                plumbing.iter().find(|found| found.resource.kind == "ServiceAccount" && found.meta.name == it.name)
            };
            let runs_pods = inside
                .iter()
                .filter(|it| {
                    it.meta.namespace == name
                        && pod_template(it).is_some_and(|pod| pod["spec"]["serviceAccountName"] == *old.name)
                })
                .collect_vec();
            if existing(new).is_none() {
                let blank = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": new.name, "namespace": name}});
                let (manifest, beside) = existing(old)
                    .map_or((blank, None), |model| (custody.twin(model, &new.name), Some(model.reference())));
                access.grants.insert(0, Amendment::Presence { manifest, present: true, beside, parent: None });
            }
            if let Some(retired) = existing(old).filter(|_| runs_pods.is_empty()) {
                access.revocations.push(
                    custody.removal(retired, Some(ObjectRef::new("", "ServiceAccount", Key::new(name, &new.name))))?,
                );
            }
            changes.notes.push(Section::new(
                Tone::Warn,
                format!("{old} stays for these pods, without its bindings"),
                runs_pods.iter().map(|it| it.reference()),
            ));
            let users = reconciled.iter().filter(|it| account_name(it).as_ref() == Some(&old.name));
            changes.switches.extend(users.map(|it| Amendment::set(it, &["spec", "serviceAccountName"], &new.name)));
            let objects = own
                .iter()
                .filter(|it| it.spec.service_account_name == old.name && !it.is_remote())
                .flat_map(Kustomization::objects);
            changes.rights.push(Leg::Rights {
                account: new.clone(),
                objects: objects.unique_by(|it| (it.kind.clone(), it.key.namespace.clone())).collect(),
            });
        }

        let goes = |object: &Whole| {
            access
                .revocations
                .iter()
                .any(|it| matches!(it, Amendment::Presence { .. }) && it.object() == object.reference())
        };
        let follows = |it: &&Whole| {
            it.meta.labels.get(label) == Some(from)
                && !goes(it)
                && applier(&it.meta).is_none_or(|key| Some(key) == applier(&namespace.meta))
        };
        let is_only_capsules =
            namespace.meta.labels.get(CAPSULE_LABEL).is_some() && namespace.meta.labels.get(label).is_none();
        let relabelled = [namespace]
            .into_iter()
            .filter(|_| !is_only_capsules)
            .chain(plumbing.iter().chain(&reconciled).filter(follows));
        changes.labels.extend(relabelled.map(|it| Amendment::set(it, &["metadata", "labels", label], &self.to)));

        changes.notes.push(impact::secrets(live, name, from));
        changes.untouched.extend(inside);
        changes.access.grants.extend(access.grants);
        changes.access.revocations.extend(access.revocations);
        changes.access.staying.extend(access.staying);
        changes.access.residual.extend(access.residual);
        Ok(())
    }

    /// Where folders are named for tenants, the files follow. If another Kustomization renders the new folder,
    /// that is a handover, and above all of the Namespace itself.
    #[expect(clippy::too_many_arguments, reason = "one step of `begin`")]
    fn refile(
        &self,
        live: &Live,
        checkouts: &Checkouts,
        repos: &[std::path::PathBuf],
        namespaces: &[Whole],
        from: &str,
        access: &AccessChange,
        notes: &mut Vec<Section>,
    ) -> Result<Vec<Leg>> {
        let mut legs = Vec::new();
        let rename = |name: &str| renamed(name, from, &self.to);
        for namespace in namespaces {
            let Some(parent) = managing(live, namespace)? else { continue };
            let giver: Kustomization = parent.read()?;
            let in_checkout = checkouts
                .of(live, &giver)
                .ok()
                .and_then(|index| checkouts.tenant_folders(index, &giver, &namespace.reference(), &rename));
            let by_path = || Some((clean(&*giver.spec.path), clean(rename(&giver.spec.path)?)));
            let Some((home, target)) = in_checkout.clone().or_else(by_path) else { continue };
            let is_inside = |it: &ObjectRef| it.key.namespace == namespace.meta.name;
            let existing =
                std::iter::once(namespace.reference()).chain(giver.objects().filter(is_inside)).collect_vec();
            let twins = access
                .grants
                .iter()
                .filter(|it| matches!(it, Amendment::Presence { beside: Some(model), .. } if existing.contains(model)));
            let objects = existing.iter().cloned().chain(twins.map(Amendment::object)).collect_vec();

            let all = live.list::<Kustomization>(&Scope::default())?;
            let renders_target = |it: &&std::sync::Arc<Kustomization>| {
                clean(&*it.spec.path) == target && !objects.contains(&Kustomization::KIND.named(it.metadata.key()))
            };
            let others = all.iter().filter(renders_target).filter(|it| it.metadata.key() != giver.metadata.key());
            let takers: Vec<_> =
                others.map(|it| have_one_source(live, it, &giver).map(|same| same.then_some(it))).try_collect()?;
            match takers.into_iter().flatten().next() {
                Some(taker) if clean(&*giver.spec.path) == home => {
                    let whole = live.require(&Kustomization::KIND.named(taker.metadata.key()))?;
                    check_adoptable(&giver, taker, &live.find_all(&existing)?, false)?;
                    check_calm(live, &[], &[taker])?;
                    let transfer =
                        Transfer { from: Side::of(live, &parent, false)?, to: Side::of(live, &whole, false)?, objects };
                    let _ = transfer.move_files(live, &mut Checkouts::open(repos)?, &parent.json, &whole.json)?;
                    notes.push(Section::new(
                        Tone::Plain,
                        format!("Handed from Kustomization {} to {}", giver.metadata.key(), taker.metadata.key()),
                        &existing,
                    ));
                    legs.push(Leg::Transfer(transfer.into()));
                }
                _ if in_checkout.is_some() => {
                    let refiling = Refiling { objects, from: home, to: target };
                    match refiling.make(live, &mut Checkouts::open(repos)?)? {
                        None => legs.push(Leg::Refile(refiling)),
                        Some(why) => notes.push(Section::new(
                            Tone::Warn,
                            format!("The files stay in {}", refiling.from.display()),
                            [why],
                        )),
                    }
                }
                _ => {}
            }
        }
        Ok(legs)
    }

    /// A Kustomization elsewhere that runs as the old tenant would lose its rights here, and fail for good.
    fn check_no_stranded_applier(&self, live: &Live, people: &People, from: &str, files: &[Leg]) -> Result<()> {
        let handed = files
            .iter()
            .flat_map(|leg| if let Leg::Transfer(transfer) = leg { &transfer.objects[..] } else { &[] })
            .collect_vec();
        let is_moved = |namespace: &str| self.names.iter().any(|name| name == namespace);
        for it in live
            .list::<Kustomization>(&Scope::default())?
            .iter()
            .filter(|it| !is_moved(&it.metadata.namespace) && !it.is_remote())
        {
            let (key, account) =
                (it.metadata.key(), Subject::service_account(&it.metadata.namespace, &it.spec.service_account_name));
            let left = it.objects().find(|object| is_moved(&object.key.namespace) && !handed.contains(&object));
            if let Some(object) = left.filter(|_| !account.name.is_empty() && people.belongs(&account, from)) {
                refuse!(
                    "Kustomization {key} applies {object} as {from}, and would lose the right to. Run `tenure kustomization handover {key} --to ...` first"
                );
            }
        }
        Ok(())
    }
}
