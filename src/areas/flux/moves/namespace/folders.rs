//! What becomes of a namespace's files in Git, and of the Kustomizations elsewhere that apply them.

use itertools::Itertools;

use super::Move;
use crate::areas::flux::Kustomization;
use crate::areas::flux::moves::access::AccessChange;
use crate::areas::flux::moves::amendment::{Amendment, managing};
use crate::areas::flux::moves::baseline::check_calm;
use crate::areas::flux::moves::files::Checkouts;
use crate::areas::flux::moves::handover::check_adoptable;
use crate::areas::flux::moves::journey::{Leg, Refiling};
use crate::areas::flux::moves::side::Side;
use crate::areas::flux::moves::transfer::{Transfer, have_one_source};
use crate::areas::flux::repo::clean;
use crate::areas::tenancy::rbac::Subject;
use crate::areas::tenancy::{People, renamed};
use crate::engine::{Live, Result, Section, Tone};
use crate::refuse;
use crate::sources::{Lean, ObjectRef, Scope, Whole};

impl Move {
    /// Where folders are named for tenants, the files follow. If another Kustomization renders the new folder,
    /// that is a handover, and above all of the Namespace itself.
    pub(super) fn refile(
        &self,
        live: &Live,
        repos: &[std::path::PathBuf],
        namespaces: &[Whole],
        from: &str,
        access: &AccessChange,
        notes: &mut Vec<Section>,
    ) -> Result<Vec<Leg>> {
        let (checkouts, mut legs) = (Checkouts::open(repos)?, Vec::new());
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
                    transfer.rehearse(live, repos, &parent.json, &whole.json)?;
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
    pub(super) fn check_no_stranded_applier(
        &self,
        live: &Live,
        people: &People,
        from: &str,
        files: &[Leg],
    ) -> Result<()> {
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
                    "Kustomization {key} applies {object} as {from}, and would lose the right to. \
                     Run `tenure kustomization handover {key} --to ...` first"
                );
            }
        }
        Ok(())
    }
}
