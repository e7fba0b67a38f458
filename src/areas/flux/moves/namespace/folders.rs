//! What becomes of a namespace's files in Git, and of the Kustomizations elsewhere that apply them.

use itertools::Itertools;

use super::request::MoveRequest;
use crate::areas::flux::moves::access::AccessChange;
use crate::areas::flux::moves::baseline::check_preconditions;
use crate::areas::flux::moves::checkouts::{Checkouts, is_generated};
use crate::areas::flux::moves::custody::FileMove;
use crate::areas::flux::moves::handover::check_adoptable;
use crate::areas::flux::moves::object_edit::{ObjectEdit, managing};
use crate::areas::flux::moves::side::have_one_source;
use crate::areas::flux::moves::variables::check_inputs;
use crate::areas::flux::repo::{RepoError, clean};
use crate::areas::flux::{Kustomization, has_marker};
use crate::areas::tenancy::rbac::Subject;
use crate::areas::tenancy::{People, renamed};
use crate::engine::{LiveReader, Result, Section, Tone};
use crate::refuse;
use crate::sources::{ObjectRef, Projection, RawObject, Scope};

impl MoveRequest {
    /// Where folders are named for tenants, the files follow. If another Kustomization renders the new folder,
    /// that is a handover, and above all of the Namespace itself.
    pub(super) fn move_tenant_files(
        &self,
        live: &LiveReader,
        checkouts: &Checkouts,
        namespaces: &[RawObject],
        from: &str,
        access: &AccessChange,
        notes: &mut Vec<Section>,
    ) -> Result<Vec<FileMove>> {
        let mut moves = Vec::new();
        let rename = |name: &str| renamed(name, from, &self.to);
        for namespace in namespaces {
            let Some(parent) = managing(live, namespace)? else { continue };
            let old_owner: Kustomization = parent.read()?;
            // Another folder might not be among those that its generator copies.
            if is_generated(&old_owner) {
                continue;
            }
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
            let new_owner = new_owners.into_iter().flatten().next().filter(|_| clean(&*old_owner.spec.path) == home);
            if new_owner.is_none() && in_checkout.is_none() {
                continue;
            }
            let mut file_move = FileMove { objects, from: home, to: target, owners: None, unprunable: Vec::new() };
            if let Some(new_owner) = new_owner {
                let (found, keys) = (live.find_all(&existing)?, [old_owner.metadata.key(), new_owner.metadata.key()]);
                check_adoptable(&old_owner, new_owner, &found, false)?;
                check_preconditions(live, &[], &[new_owner])?;
                if let Ok(rendered) = checkouts.rendered(live, &parent.json, &existing) {
                    check_inputs(
                        live,
                        &rendered,
                        [&parent.json, &live.require(&Kustomization::KIND.named(keys[1].clone()))?.json],
                    )?;
                }
                let unprunable = found.iter().filter(|it| has_marker(&it.meta, "prune", "disabled"));
                (file_move.owners, file_move.unprunable) = (Some(keys), unprunable.map(RawObject::reference).collect());
            }
            let mut trial = checkouts.clone();
            let unmarkable = file_move.set_marks(live, &mut trial, &parent, true).err();
            match unmarkable
                .or(file_move.make(live, &mut trial)?)
                .filter(|why| !matches!(why, RepoError::NoCheckout { .. }))
            {
                Some(why) => notes.push(Section::new(
                    Tone::Warn,
                    format!("The files stay in {}", file_move.from.display()),
                    [why],
                )),
                None => {
                    let heading =
                        file_move.owners.iter().map(|[from, to]| format!("Handed from Kustomization {from} to {to}"));
                    notes.extend(heading.map(|heading| Section::new(Tone::Plain, heading, &existing)));
                    moves.push(file_move);
                }
            }
        }
        Ok(moves)
    }

    /// A Kustomization elsewhere that runs as the old tenant would lose its rights here, and fail for good.
    pub(super) fn check_no_stranded_applier(
        &self,
        live: &LiveReader,
        people: &People,
        from: &str,
        files: &[FileMove],
    ) -> Result<()> {
        let handed = files.iter().filter(|it| it.owners.is_some()).flat_map(|it| &it.objects).collect_vec();
        let is_moved = |namespace: &str| self.namespaces.iter().any(|name| name == namespace);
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
