//! Where a value is really set, if that is not in the files of the Kustomization that applies it.

use itertools::Itertools;
use serde_json::{Value, json};

use super::checkouts::{Checkouts, only_changes, render};
use super::object_edit::{ObjectEdit, strings};
use crate::areas::flux::merged::variable_inputs;
use crate::areas::flux::operator::OPERATOR;
use crate::areas::flux::repo::{FieldEdit, has_word, value_at};
use crate::areas::flux::{HELM, KUSTOMIZE, Kustomization, inventory_of};
use crate::engine::{LiveReader, Result, Section, Tone};
use crate::refuse;
use crate::sources::{Key, ObjectRef, RawObject, Scope};
use crate::text::Str;

/// How many Kustomizations above an object may patch each other.
const DEEPEST: usize = 4;

/// Splits edits into those to make, and those that a patch or a variable brings about once that is edited instead.
pub fn at_their_origins(
    live: &LiveReader,
    checkouts: &Checkouts,
    edits: &[ObjectEdit],
) -> Result<[Vec<ObjectEdit>; 2]> {
    let (mut made, mut consequences): (Vec<ObjectEdit>, _) = Default::default();
    for mut edit in edits.iter().cloned() {
        let scope = edit.scope(edits);
        for _ in 0..DEEPEST {
            let Some(origin) = origin_of(live, checkouts, &edit, &scope)? else { break };
            Vec::push(&mut consequences, std::mem::replace(&mut edit, origin));
        }
        made.push(edit);
    }
    Ok([made.into_iter().unique_by(|it| json!(it).to_string()).collect(), consequences])
}

/// The edit to the spec of the Kustomization that applies the object, or to its variables, that has the same effect.
fn origin_of(live: &LiveReader, checkouts: &Checkouts, edit: &ObjectEdit, scope: &[Str]) -> Result<Option<ObjectEdit>> {
    let (ObjectEdit::Change { edit: change, .. }, Some((old, new)), Some(owner)) =
        (edit, edit.words(), edit.owner(live)?)
    else {
        return Ok(None);
    };
    let (spec, path, kustomization) = (&owner.json["spec"], change.path(), owner.read::<Kustomization>()?);
    let in_spec = |path: &[&str]| ObjectEdit::reword(owner.reference(), path, None, [old, new]);
    let is_within_scope = || kustomization.objects().all(|it| scope.contains(ObjectEdit::home_of(&it)));
    if path[0] == "metadata" && value_at(&spec["commonMetadata"], &path[1..]) == old {
        if !is_within_scope() {
            let (object, by) = (edit.object(), owner.reference());
            refuse!(
                "{} of {object} comes from the commonMetadata of {by}, which other namespaces share; set it in their files instead",
                path.join(".")
            );
        }
        let whole = [&strings(&["spec", "commonMetadata"])[..], &path[1..]].concat();
        return Ok(Some(ObjectEdit::set(&owner, &whole.iter().map(String::as_str).collect_vec(), new)));
    }

    // Each candidate is the edit, and the Kustomization as it will then render.
    let mut candidates = Vec::new();
    for field in [&["spec", "patches"][..], &["spec", "postBuild", "substitute"]] {
        if let candidate @ ObjectEdit::Change { edit, .. } = &in_spec(field)
            && !edit.holds_in(&owner.json)
        {
            candidates.push((candidate.clone(), edit.made_in(&owner.json)));
        }
    }
    for input in own_variables(live, &owner)? {
        for key in input.json["data"].as_object().into_iter().flatten().filter(|(_, it)| *it == old).map(|it| it.0) {
            let inline =
                FieldEdit::Field { path: strings(&["spec", "postBuild", "substitute", key]), value: new.into() };
            candidates.push((ObjectEdit::set(&input, &["data", key], new), inline.made_in(&owner.json)));
        }
    }
    let Some(tree) = checkouts.of(live, &kustomization).ok().map(|index| &checkouts.trees[index]) else {
        // Without its files, a patch counts if it names the field, and reaches nothing but what moves.
        let field = path.last().and_then(|it| it.rsplit('/').next()).unwrap_or_default();
        let sets_it = |patch: &Value| patch["patch"].as_str().is_some_and(|it| has_word(it, old) && it.contains(field));
        let is_patched = spec["patches"].as_array().is_some_and(|all| all.iter().any(sets_it));
        return Ok((is_patched && is_within_scope()).then(|| in_spec(&["spec", "patches"])));
    };
    let works =
        |manifest: &Value| only_changes(edit, scope, &render(live, tree, &owner.json)?, &render(live, tree, manifest)?);
    Ok(candidates.into_iter().find(|(_, manifest)| works(manifest).is_ok()).map(|(candidate, _)| candidate))
}

/// The ConfigMaps that a Kustomization takes variables from, and no other does.
fn own_variables(live: &LiveReader, owner: &RawObject) -> Result<Vec<RawObject>> {
    let mut inputs = variable_inputs(&owner.json).map(|(it, _)| it).filter(|it| it.kind == "ConfigMap").collect_vec();
    if !inputs.is_empty() {
        let neighbours = live.list_raw(KUSTOMIZE, "Kustomization", &Scope::within(&owner.meta.namespace))?;
        let others = neighbours.iter().filter(|it| it.meta.uid != owner.meta.uid);
        let shared = others.flat_map(|it| variable_inputs(&it.json)).map(|(it, _)| it).collect_vec();
        inputs.retain(|it| !shared.contains(it));
    }
    live.find_all(&inputs)
}

/// The ResourceSet, FluxInstance or HelmRelease that makes this one, and puts it back.
fn maker_of(live: &LiveReader, object: &RawObject) -> Result<Option<RawObject>> {
    let labelled = |group: &str, kind: &str, prefix: &str| {
        let [namespace, name] = ["namespace", "name"].map(|key| object.meta.labels.get(&format!("{prefix}/{key}")));
        Some(ObjectRef::new(group, kind, Key::new(namespace?, name?)))
    };
    let claimed = [
        labelled(OPERATOR, "ResourceSet", &format!("resourceset.{OPERATOR}")),
        labelled(OPERATOR, "FluxInstance", OPERATOR),
        labelled(HELM, "HelmRelease", HELM),
    ];
    // A label is only a claim. Older HelmReleases have no inventory to bear it out.
    let lists_it = |maker: &RawObject| {
        let listed = inventory_of(maker).objects().collect_vec();
        listed.contains(&object.reference()) || listed.is_empty()
    };
    Ok(live.find_all(claimed.iter().flatten())?.into_iter().find(lists_it))
}

/// Refuses edits that another controller would take back, with the edit to make at its source. A maker in one of the
/// `moved` namespaces is the tenant's own, and must not keep them from losing access, so it only gets a warning.
pub fn check_makers(live: &LiveReader, edits: &[ObjectEdit], moved: &[Str]) -> Result<Section> {
    let (mut refused, mut warned) = (Vec::new(), Vec::new());
    for edit in edits.iter().filter(|it| !it.is_in_cluster()) {
        let Some(object) = live.find(&edit.object())? else { continue };
        let Some(maker) = maker_of(live, &object)? else { continue };
        let is_addition =
            matches!(edit, ObjectEdit::Change { edit, .. } if value_at(&object.json, &edit.path()).is_null());
        let line = format!("in {}: {}", described(live, &maker)?, edit.describe(live.registry()).join(" "));
        let is_tenants_own = moved.contains(&maker.meta.namespace) && edit.words().is_none();
        if is_addition || is_tenants_own { warned.push(line) } else { refused.push(line) }
    }
    if !refused.is_empty() {
        refuse!("another controller would take these edits back. Make them at their source: {}", refused.join("; "));
    }
    Ok(Section::new(Tone::Warn, "Another controller makes these objects. Make the edits at their source too", warned))
}

fn described(live: &LiveReader, maker: &RawObject) -> Result<String> {
    let parent = super::object_edit::managing(live, maker)?.map(|it| it.read::<Kustomization>()).transpose()?;
    let place = parent.map(|it| format!(" (under {} of Kustomization {})", it.spec.path, it.metadata.key()));
    Ok(format!("{}{}", maker.reference(), place.unwrap_or_default()))
}

/// Refuses to remove a Kustomization that another controller makes, and gives the edits that rename it safely.
pub fn check_removable(live: &LiveReader, old_owner: &RawObject, to: &Key) -> Result<()> {
    let Some(maker) = maker_of(live, old_owner)? else { return Ok(()) };
    refuse!(
        "{} would come back, as it is made by {}. There, first set its spec.prune to false and its spec.deletionPolicy \
         to Orphan. Once that is applied, set its metadata.name to {}, in namespace {}, and put both fields back",
        old_owner.reference(),
        described(live, &maker)?,
        to.name,
        to.namespace
    )
}
