//! Everything that goes when objects are deleted: what they own, what they contain, and what each area adds.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;

use crate::engine::{Error, LiveReader, Result, concurrently};
use crate::refuse;
use crate::sources::{Action, Key, Meta, ObjectRef, Owner, RawObject, Resource, Scope, Write, group_of};
use crate::text::Str;

/// Past this many namespaces, one list per kind across the cluster is quicker.
const SCANNED_SINGLY: usize = 6;
/// Even where a controller made them, they hold what cannot be made again.
const HOLDING_DATA: [&str; 3] = ["Secret", "ConfigMap", "PersistentVolumeClaim"];

#[derive(Clone, Default)]
pub struct Loss {
    /// The source in which the plan brings it about. Judging fills it in.
    pub source: Str,
    pub object: ObjectRef,
    pub meta: Meta,
    /// How it goes, or what goes with it.
    pub note: String,
    /// It lives outside this cluster, so nothing here follows from it.
    pub remote: bool,
    /// The loss that brings it about, by index.
    pub cause: Option<usize>,
    /// Controllers make and remove it all the time, so a plan does not pin it.
    pub transient: bool,
    /// It goes by losing a finalizer, and so without its controller's clean-up.
    pub released: bool,
    /// What it owns stays. tenure's own delete honours the `orphan` finalizer; controllers' deletes do not.
    pub orphans: bool,
    /// It is in a tenant's namespace, but the platform put it there and the tenant does not use it.
    pub unclaimed: bool,
    /// What more may go with it, that could not be followed.
    pub unknown: Option<String>,
}

impl Loss {
    pub fn of(object: ObjectRef, meta: &Meta, note: impl Into<String>) -> Self {
        Self { object, meta: meta.clone(), note: note.into(), ..Self::default() }
    }

    pub fn remote(object: ObjectRef, note: impl Into<String>) -> Self {
        Self { object, note: note.into(), remote: true, ..Self::default() }
    }

    /// Something that may be lost, where tenure cannot tell.
    pub fn unknown(object: ObjectRef, why: impl Into<String>) -> Self {
        Self { unknown: Some(why.into()), ..Self::remote(object, "perhaps") }
    }

    /// The object itself, if the write deletes it or releases its finalizer.
    pub fn of_write(write: &Write) -> Option<Self> {
        let released = write.releases();
        let orphans = !released && write.object.meta.orphans();
        (released || write.action == Action::Delete).then(|| Self {
            released,
            orphans,
            ..Self::of(write.target(), &write.object.meta, "")
        })
    }

    /// It names its source unless that is `home`, the one that the operation was started on.
    pub fn summary(&self, home: &str) -> String {
        if self.source == home { self.object.to_string() } else { format!("{} in {}", self.object, self.source) }
    }

    pub fn is(&self, group: &str, kind: &str) -> bool {
        !self.remote && self.object.group == group && self.object.kind == kind
    }
}

/// The metadata of what has been looked at so far.
#[derive(Default)]
struct MetadataIndex {
    objects: Vec<(Arc<Resource>, Meta)>,
    by_uid: HashMap<Str, usize>,
    by_owner: HashMap<Str, Vec<usize>>,
    by_namespace: HashMap<Str, Vec<usize>>,
    /// The empty name stands for the whole cluster.
    scanned: HashSet<Str>,
    unseen: Vec<String>,
}

impl MetadataIndex {
    /// Looks at all that the losses could own or contain.
    fn cover(&mut self, live: &LiveReader, losses: &[Loss]) -> Result<()> {
        let local = || losses.iter().filter(|loss| !loss.remote);
        let emptied: HashSet<&Str> =
            local().filter(|it| it.is("", "Namespace")).map(|it| &it.object.key.name).collect();
        let mut places: HashSet<&Str> = local().map(|loss| &loss.object.key.namespace).collect();
        places.retain(|place| !self.scanned.contains(*place) && !self.scanned.contains(""));
        // A namespace's contents are read exactly, and first, so that the cache's view never replaces them.
        for namespace in &emptied {
            self.scan(live, namespace, true)?;
        }
        if places.len() > SCANNED_SINGLY || places.iter().any(|place| place.is_empty()) {
            return self.scan(live, "", false);
        }
        places.into_iter().try_for_each(|namespace| self.scan(live, namespace, false))
    }

    fn scan(&mut self, live: &LiveReader, namespace: &str, emptied: bool) -> Result<()> {
        self.scanned.insert(namespace.into());
        let discovered = live.discovered()?;
        let judged = live.registry().kinds();
        let is_judged = |group: &str, kind: Option<&str>| {
            emptied
                && judged.iter().any(|it| {
                    it.only_labelled.is_none() && it.group == group && kind.is_none_or(|kind| kind == it.name)
                })
        };
        for (group, error) in &discovered.broken {
            if is_judged(group, None) {
                refuse!("cannot tell what namespace {namespace} holds: {group} does not answer: {error}");
            }
            self.unseen.push(group.clone());
        }
        let is_event = |it: &Resource| it.kind == "Event" && ["", "events.k8s.io"].contains(&&*it.group);
        let holds_objects = |it: &&Arc<Resource>| it.supports("list") && it.supports("delete") && !is_event(it);
        let resources = discovered.resources.iter().filter(holds_objects);
        let resources = resources.filter(|resource| resource.namespaced || namespace.is_empty()).collect_vec();
        let scope = if namespace.is_empty() { Scope::default().cached() } else { Scope::within(namespace) };
        let lists = concurrently(&resources, |resource| live.metadata_of(resource, &scope));
        for (resource, list) in resources.into_iter().zip(lists) {
            match list {
                Ok(metas) => metas.into_iter().for_each(|meta| self.add(resource, meta)),
                Err(Error::Api(error)) if error.code().is_none() => return Err(error.into()),
                Err(error) if is_judged(&resource.group, Some(&resource.kind)) => {
                    refuse!("cannot tell what namespace {namespace} holds: {error}")
                }
                Err(_) => self.unseen.push(resource.qualified()),
            }
        }
        Ok(())
    }

    fn add(&mut self, resource: &Arc<Resource>, meta: Meta) {
        let index = self.objects.len();
        if *self.by_uid.entry(meta.uid.clone()).or_insert(index) != index {
            return;
        }
        for owner in &meta.owner_references {
            self.by_owner.entry(owner.uid.clone()).or_default().push(index);
        }
        self.by_namespace.entry(meta.namespace.clone()).or_default().push(index);
        self.objects.push((resource.clone(), meta));
    }

    /// What Kubernetes itself removes with a loss.
    fn dependents(&self, live: &LiveReader, loss: &Loss, gone: &HashSet<Str>) -> Result<Vec<Loss>> {
        let pick = |indexes: Option<&Vec<usize>>| {
            indexes.into_iter().flatten().map(|index| &self.objects[*index]).collect_vec()
        };
        let lose = |(resource, meta): &(Arc<Resource>, Meta)| Loss {
            transient: (!meta.owner_references.is_empty() && !HOLDING_DATA.contains(&&*resource.kind))
                || ["Endpoints", "Lease"].contains(&&*resource.kind),
            ..Loss::of(resource.named(meta.key()), meta, "")
        };
        // The garbage collector spares an object while one of its owners remains.
        let remains = |owner: &Owner, home: &str| {
            let counted = self.by_uid.get(&owner.uid).map(|index| !self.objects[*index].1.is_terminating());
            !gone.contains(&owner.uid) && counted.unwrap_or_else(|| is_seen_to_stay(live, owner, home))
        };
        let mut dependents = pick(self.by_owner.get(&loss.meta.uid).filter(|_| !loss.orphans));
        dependents.retain(|(_, meta)| !meta.owner_references.iter().any(|owner| remains(owner, &meta.namespace)));
        dependents.retain(|(_, meta)| !live.registry().areas.iter().any(|area| (area.spares)(loss, meta)));
        let name = &loss.object.key.name;
        if loss.is("", "Namespace") {
            dependents.extend(pick(self.by_namespace.get(name)));
        }
        if loss.is("apiextensions.k8s.io", "CustomResourceDefinition") {
            let group = name.split_once('.').map_or("", |(_, group)| group);
            if self.unseen.iter().any(|unseen| unseen == name || unseen == group) {
                refuse!("{}: its objects cannot be listed; check your rights, and its conversion webhook", loss.object);
            }
            dependents.extend(self.objects.iter().filter(|(resource, _)| resource.qualified() == *name));
        }
        Ok(dependents.into_iter().map(lose).collect())
    }
}

fn is_seen_to_stay(live: &LiveReader, owner: &Owner, home: &str) -> bool {
    let Ok(Some(resource)) = live.resource(group_of(&owner.api_version), &owner.kind) else { return false };
    let key = Key::new(if resource.namespaced { home } else { "" }, &owner.name);
    let found = live.find(&resource.named(key)).ok().flatten();
    found.is_some_and(|it| it.meta.uid == owner.uid && !it.meta.is_terminating())
}

pub struct Cascade {
    /// The roots first. A loss always comes after its cause.
    pub losses: Vec<Loss>,
    /// Resources that could not be looked at, and may hold more. Those that hold data come first.
    pub unseen: Vec<String>,
    /// What the clean-up of a released object would have taken.
    pub abandoned: Vec<ObjectRef>,
}

impl Cascade {
    /// As a controller deletes them: in the background, whatever their `orphan` finalizers say.
    pub fn of_pruning<'a>(live: &LiveReader, roots: impl IntoIterator<Item = &'a RawObject>) -> Result<Self> {
        Self::from_roots(live, roots.into_iter().map(|root| Loss::of(root.reference(), &root.meta, "")).collect())
    }

    pub fn from_roots(live: &LiveReader, mut losses: Vec<Loss>) -> Result<Self> {
        let mut gone: HashSet<Str> = losses.iter().map(|loss| loss.meta.uid.clone()).collect();
        let (mut index, mut skipped) = (MetadataIndex::default(), Vec::new());
        let mut done = 0;
        while done < losses.len() {
            let generation = std::mem::replace(&mut done, losses.len())..losses.len();
            index.cover(live, &losses[generation.clone()])?;
            for cause in generation {
                if losses[cause].remote {
                    continue;
                }
                let mut next = Vec::new();
                for area in &live.registry().areas {
                    next.extend((area.cascade)(live, &losses[cause])?);
                }
                if losses[cause].released {
                    skipped.append(&mut next);
                }
                next.extend(index.dependents(live, &losses[cause], &gone)?);
                next.retain(|loss| loss.remote || gone.insert(loss.meta.uid.clone()));
                losses.extend(next.into_iter().map(|loss| Loss { cause: Some(cause), ..loss }));
            }
        }
        let known = live.registry().areas.iter().flat_map(|area| area.finalizers).collect_vec();
        for loss in losses.iter_mut().filter(|loss| !loss.released && loss.unknown.is_none()) {
            let foreign = loss.meta.finalizers.iter().filter(|it| !known.iter().any(|start| it.starts_with(**start)));
            let foreign = Some(foreign.format(", ").to_string()).filter(|names| !names.is_empty());
            loss.unknown = foreign.map(|names| format!("tenure does not know what finalizer {names} cleans up"));
        }
        let abandoned =
            skipped.into_iter().filter(|it| it.remote || !gone.contains(&it.meta.uid)).map(|it| it.object).collect();
        let is_plain = |name: &String| !HOLDING_DATA.iter().any(|kind| *name == format!("{}s", kind.to_lowercase()));
        let unseen = index.unseen.into_iter().sorted().dedup().sorted_by_key(is_plain).collect();
        Ok(Self { losses, abandoned, unseen })
    }
}

/// A line for each loss that was not followed to its end.
pub fn unknown_losses(losses: &[Loss]) -> impl Iterator<Item = String> {
    losses.iter().filter_map(|loss| Some(format!("{}: {}", loss.object, loss.unknown.as_ref()?)))
}

/// The losses as an indented tree.
pub fn loss_tree(losses: &[Loss], home: &str) -> Vec<String> {
    let children = losses.iter().enumerate().into_group_map_by(|(_, loss)| loss.cause);
    let below = |cause, depth| children.get(&cause).into_iter().flatten().rev().map(move |(index, _)| (*index, depth));
    let mut lines = Vec::new();
    let mut stack = below(None, 0).collect_vec();
    while let Some((index, depth)) = stack.pop() {
        let (object, note) = (losses[index].summary(home), &losses[index].note);
        let colon = if note.is_empty() { "" } else { ": " };
        lines.push(format!("{}{object}{colon}{note}", "  ".repeat(depth)));
        stack.extend(below(Some(index), depth + 1));
    }
    lines
}
