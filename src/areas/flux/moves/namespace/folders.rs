//! What becomes of a namespace's files in Git, and of the Kustomizations elsewhere that apply them.

use itertools::Itertools;

use super::Move;
use crate::areas::flux::Kustomization;
use crate::areas::flux::moves::access::AccessChange;
use crate::areas::flux::moves::baseline::check_preconditions;
use crate::areas::flux::moves::files::Checkouts;
use crate::areas::flux::moves::handover::check_adoptable;
use crate::areas::flux::moves::job::{FileMove, MovePhase};
use crate::areas::flux::moves::object_edit::{ObjectEdit, managing};
use crate::areas::flux::moves::side::{Side, have_one_source};
use crate::areas::flux::moves::transfer::Transfer;
use crate::areas::flux::repo::clean;
use crate::areas::tenancy::rbac::Subject;
use crate::areas::tenancy::{People, renamed};
use crate::engine::{LiveReader, Result, Section, Tone};
use crate::refuse;
use crate::sources::{ObjectRef, Projection, RawObject, Scope};

impl Move {
    /// Where folders are named for tenants, the files follow. If another Kustomization renders the new folder,
    /// that is a handover, and above all of the Namespace itself.
    pub(super) fn move_tenant_files(
        &self,
        live: &LiveReader,
        repos: &[std::path::PathBuf],
        namespaces: &[RawObject],
        from: &str,
        access: &AccessChange,
        notes: &mut Vec<Section>,
    ) -> Result<Vec<MovePhase>> {
        let (checkouts, mut phases) = (Checkouts::open(live, repos)?, Vec::new());
        let rename = |name: &str| renamed(name, from, &self.to);
        for namespace in namespaces {
            let Some(parent) = managing(live, namespace)? else { continue };
            let old_owner: Kustomization = parent.read()?;
            let in_checkout = checkouts
                .of(live, &old_owner)
                .ok()
                .and_then(|index| checkouts.tenant_folders(index, &old_owner, &namespace.reference(), &rename));
            let by_path = || Some((clean(&*old_owner.spec.path), clean(rename(&old_owner.spec.path)?)));
            let Some((home, target)) = in_checkout.clone().or_else(by_path) else { continue };
            let is_inside = |it: &ObjectRef| it.key.namespace == namespace.meta.name;
            let existing =
                std::iter::once(namespace.reference()).chain(old_owner.objects().filter(is_inside)).collect_vec();
            let twins = access.grants.iter().filter(
                |it| matches!(it, ObjectEdit::Presence { beside: Some(model), .. } if existing.contains(model)),
            );
            let objects = existing.iter().cloned().chain(twins.map(ObjectEdit::object)).collect_vec();

            let all = live.list::<Kustomization>(&Scope::default())?;
            let renders_target = |it: &&std::sync::Arc<Kustomization>| {
                clean(&*it.spec.path) == target && !objects.contains(&Kustomization::KIND.named(it.metadata.key()))
            };
            let others = all.iter().filter(renders_target).filter(|it| it.metadata.key() != old_owner.metadata.key());
            let new_owners: Vec<_> =
                others.map(|it| have_one_source(live, it, &old_owner).map(|same| same.then_some(it))).try_collect()?;
            match new_owners.into_iter().flatten().next() {
                Some(new_owner) if clean(&*old_owner.spec.path) == home => {
                    let raw_object = live.require(&Kustomization::KIND.named(new_owner.metadata.key()))?;
                    check_adoptable(&old_owner, new_owner, &live.find_all(&existing)?, false)?;
                    check_preconditions(live, &[], &[new_owner])?;
                    let transfer = Transfer {
                        from: Side::of(live, &parent, false)?,
                        to: Side::of(live, &raw_object, false)?,
                        objects,
                    };
                    transfer.check_in_advance(live, repos, &parent.json, &raw_object.json)?;
                    notes.push(Section::new(
                        Tone::Plain,
                        format!(
                            "Handed from Kustomization {} to {}",
                            old_owner.metadata.key(),
                            new_owner.metadata.key()
                        ),
                        &existing,
                    ));
                    phases.push(MovePhase::Transfer(transfer.into()));
                }
                _ if in_checkout.is_some() => {
                    let file_move = FileMove { objects, from: home, to: target };
                    match file_move.make(live, &mut Checkouts::open(live, repos)?)? {
                        None => phases.push(MovePhase::MoveFiles(file_move)),
                        Some(why) => notes.push(Section::new(
                            Tone::Warn,
                            format!("The files stay in {}", file_move.from.display()),
                            [why],
                        )),
                    }
                }
                _ => {}
            }
        }
        Ok(phases)
    }

    /// A Kustomization elsewhere that runs as the old tenant would lose its rights here, and fail for good.
    pub(super) fn check_no_stranded_applier(
        &self,
        live: &LiveReader,
        people: &People,
        from: &str,
        files: &[MovePhase],
    ) -> Result<()> {
        let handed = files
            .iter()
            .flat_map(|phase| if let MovePhase::Transfer(transfer) = phase { &transfer.objects[..] } else { &[] })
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
                    "Kustomization {key} applies {object} as {from}, and would lose the right to. \
                     Run `tenure kustomization handover {key} --to ...` first"
                );
            }
        }
        Ok(())
    }
}
