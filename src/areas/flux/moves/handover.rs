//! `kustomization handover`.

use std::path::PathBuf;

use itertools::Itertools;
use serde_json::{Value, json};

use super::baseline::{Baseline, check_preconditions, with_applied};
use super::checkouts::Workspace;
use super::declarers::Declarers;
use super::job::{MoveJob, MovePhase};
use super::new_owner::NewOwner;
use super::object_edit::{ObjectEdit, manifest_of};
use super::origin::check_removable;
use super::rename::InPlaceRename;
use super::side::Side;
use super::transfer::Transfer;
use super::{Repos, access};
use crate::areas::flux::{Kustomization, applier, has_marker, is_skipped};
use crate::areas::tenancy::rbac::Subject;
use crate::areas::tenancy::{Namespace, RoleBinding};
use crate::engine::{Form, LiveReader, Locks, Operation, Result, Row, Section, StoreView, Tone};
use crate::sources::{Key, ObjectRef, Projection, RawObject, Scope, Source, from_value};
use crate::text::{Str, truncated_list};
use crate::{misuse, refuse};

/// Pass a Kustomization's objects to another, existing or new, with nothing recreated
#[derive(clap::Args)]
pub struct HandOver {
    /// The Kustomization that has the objects now
    name: String,
    /// Its namespace, if it is not the context's
    #[arg(short, long)]
    namespace: Option<String>,
    /// The one that takes them; it is created if it does not exist
    #[arg(long, value_name = "NAMESPACE/NAME")]
    to: String,
    /// Only this object; repeatable. Without it all go, and the old owner is removed
    #[arg(long, value_name = "KIND/[NAMESPACE/]NAME")]
    only: Vec<String>,
    /// The path of a newly created owner, if not the old owner's
    #[arg(long)]
    path: Option<PathBuf>,
    /// The service account of a newly created owner
    #[arg(long, value_name = "NAME")]
    service_account: Option<String>,
    #[command(flatten)]
    repos: Repos,
}

impl Operation for HandOver {
    const NAME: &'static str = "kustomization handover";
    const EXAMPLE: &'static str =
        "tenure kustomization handover shop -n blue --to green/apps --repo ~/fleet --confirm shop";
    type Job = MoveJob;

    fn offer(rows: &[&Row]) -> Option<Form> {
        let [row] = rows else { return None };
        Kustomization::KIND
            .describes(&row.object)
            .then(|| Form::default().with("name", &row.object.key.name).with("namespace", &row.object.key.namespace))
    }

    fn suggest(field: &str, form: &Form, _: &StoreView, source: &Source) -> Vec<String> {
        let old_owner = Key::parse(form.value("name"), form.value("namespace"));
        match field {
            "name" | "to" => source
                .all::<Kustomization>()
                .map(|it| it.metadata.key())
                .filter(|key| *key != old_owner)
                .map(|key| key.to_string())
                .collect(),
            "only" => source
                .get::<Kustomization>(&old_owner)
                .iter()
                .flat_map(|it| it.objects())
                .map(|it| format!("{}/{}", it.kind, it.key))
                .collect(),
            _ => Vec::new(),
        }
    }

    fn begin(self, live: &LiveReader) -> Result<MoveJob> {
        let key = live.key(&self.name, self.namespace.as_deref())?;
        let raw_object = live.require(&Kustomization::KIND.named(key.clone()))?;
        let (old_owner, to): (Kustomization, _) = (raw_object.read()?, Key::parse(&self.to, &key.namespace));
        if to == key {
            misuse!("{key} cannot hand over to itself");
        }
        let objects = live.find_all(&self.chosen(&old_owner)?)?;
        if objects.is_empty() {
            refuse!("none of these objects of {key} exists, so there is nothing to hand over");
        }
        let from = Side::of(live, &raw_object, self.only.is_empty())?;
        let existing = live.find(&Kustomization::KIND.named(to.clone()))?;
        if from.transient {
            check_removable(live, &raw_object, &to)?;
        }
        let (workspace, mut phases) = (self.repos.workspace(vec![live.clone()])?, Vec::new());
        let mut source = None;
        let new_side = match &existing {
            Some(_) if self.path.is_some() || self.service_account.is_some() => {
                misuse!("{to} exists; --path and --service-account are for a new one")
            }
            Some(new_owner) => Side::of(live, new_owner, false)?,
            None if self.path.is_none() && !self.only.is_empty() => {
                misuse!("{to} does not exist, and a newly created owner of some objects needs a --path of its own")
            }
            None => {
                let (path, service_account) = (self.path.as_deref(), self.service_account.as_deref());
                let new_owner = NewOwner { live, key: &to, path, service_account };
                source = new_owner.source_twin(&old_owner, &mut phases)?;
                new_owner.side(&from, &old_owner, source.is_some())?
            }
        };
        let dependents = if from.transient { dependents(live, &key, &to)? } else { Vec::new() };
        let references = objects.iter().map(RawObject::reference).collect();
        let mut transfer = Transfer { from, to: new_side, objects: references, dependents, renaming: None };
        let new_owner_json = existing
            .as_ref()
            .map_or_else(|| transfer.new_owner_manifest(Some(&raw_object)), |it| Ok(it.json.clone()))?;
        let new_owner: Kustomization = from_value(&new_owner_json)?;

        check_adoptable(&old_owner, &new_owner, &objects, transfer.from.transient)?;
        let untouched = with_applied(live, objects.clone())?;
        check_preconditions(
            live,
            &[&untouched[..], std::slice::from_ref(&raw_object)].concat(),
            &[&old_owner, &new_owner],
        )?;
        let waiting = transfer.dependents.iter().map(ObjectEdit::object).unique().collect_vec();
        let is_a_rename = existing.is_none()
            && to.namespace == key.namespace
            && self.path.is_none()
            && self.service_account.is_none();
        if is_a_rename && !transfer.from.suspend_in_git {
            transfer.renaming =
                InPlaceRename::find(live, &workspace.open()?, &raw_object, &to, &mut transfer.dependents)?;
        }
        let by_hand = match transfer.renaming {
            Some(_) => None,
            None => transfer.check_in_advance(live, workspace.open()?, &raw_object.json, &new_owner_json)?,
        };
        let grants = grants(live, &old_owner, &new_owner, &objects)?;
        let impact = vec![
            Section::new(Tone::Plain, format!("Relabelled for {to}"), &transfer.objects),
            Section::new(Tone::Good, "Access gained", grants.iter().map(access::grant_line)),
            Section::new(
                Tone::Warn,
                "Removed at the end, taking nothing along",
                transfer.from.transient.then(|| raw_object.reference()),
            ),
            Section::new(Tone::Plain, format!("Their dependsOn or healthChecks will name {to}"), waiting),
            Section::new(
                Tone::Plain,
                format!("Added for {to}, as Flux may not follow a source across namespaces"),
                source.iter().map(ObjectEdit::object),
            ),
            Section::new(Tone::Unknown, "Not checked: that the new owner renders them unchanged", by_hand),
        ];
        let (edits, mut declarers) = (source.into_iter().chain(grants).collect_vec(), Declarers::default());
        declarers.note(live, &edits)?;
        declarers.note_new_owner(&transfer.objects, &to);
        phases.push(MovePhase::Edit { title: format!("Give {to} what it needs"), edits });
        phases.extend(
            account_of(&new_owner).map(|account| MovePhase::Rights { account, objects: transfer.objects.clone() }),
        );
        let locks = Locks { needs: homes(&transfer), ..Locks::default() };
        phases.push(MovePhase::Transfer(transfer.into()));
        let title =
            format!("Hand {} over from Kustomization {key} to {to}", crate::text::count(objects.len(), "object"));
        let (target, baseline, Workspace { roots: repos, delivery, .. }) =
            (raw_object.reference(), Baseline::of(&untouched), workspace);
        Ok(MoveJob { title, target, repos, delivery, phases, baseline, impact, locks, declarers, ..MoveJob::default() })
    }
}

impl HandOver {
    fn chosen(&self, old_owner: &Kustomization) -> Result<Vec<ObjectRef>> {
        let applied = old_owner.objects().collect_vec();
        if applied.is_empty() {
            refuse!("{} has applied nothing, so there is nothing to hand over", old_owner.metadata.key());
        }
        let pick = |text: &String| {
            let (kind, name) = text.split_once('/').unwrap_or_default();
            let is_meant = |it: &&ObjectRef| {
                it.kind.eq_ignore_ascii_case(kind) && (it.key.name == name || it.key.to_string() == name)
            };
            match applied.iter().filter(is_meant).exactly_one() {
                Ok(object) => Ok(object.clone()),
                Err(_) => misuse!(
                    "--only {text} must name one of: {}",
                    truncated_list(applied.iter().map(|it| format!("{}/{}", it.kind, it.key)))
                ),
            }
        };
        if self.only.is_empty() { Ok(applied) } else { self.only.iter().map(pick).try_collect() }
    }
}

/// The edits that have the Kustomizations that wait for one wait for its successor.
fn dependents(live: &LiveReader, from: &Key, to: &Key) -> Result<Vec<ObjectEdit>> {
    let all = live.list_raw(crate::areas::flux::KUSTOMIZE, "Kustomization", &Scope::default())?;
    let mut edits = Vec::new();
    for (dependent, field) in all.iter().cartesian_product(["dependsOn", "healthChecks"]) {
        let names = |on: &Value, key: &Key| {
            let namespace = on["namespace"].as_str().unwrap_or(&dependent.meta.namespace);
            namespace == key.namespace
                && on["name"] == *key.name
                && on.get("kind").is_none_or(|it| it == "Kustomization")
        };
        let listed = dependent.json["spec"][field].as_array().map_or(&[][..], Vec::as_slice);
        if !listed.iter().any(|on| names(on, from)) {
            continue;
        } else if dependent.meta.key() == *to {
            refuse!("{to} waits for {from}, which goes; take it out of its dependsOn or healthChecks first");
        }
        // Changing the name alone keeps the list as it is written.
        let is_unambiguous =
            listed.iter().all(|on| names(on, from) || on["name"] != *from.name && on["name"] != *to.name);
        let moved = |on: &Value| {
            let mut on = on.clone();
            if names(&on, from) {
                (on["name"], on["namespace"]) = (json!(to.name), json!(to.namespace));
            }
            on
        };
        edits.push(match from.namespace == to.namespace && is_unambiguous {
            true => ObjectEdit::reword(dependent.reference(), &["spec", field], Some("name"), [&from.name, &to.name]),
            false => ObjectEdit::set(dependent, &["spec", field], listed.iter().map(moved).collect_vec()),
        });
    }
    Ok(edits)
}

/// The namespaces that are handed over, or hold an object that is, or one of the two Kustomizations.
fn homes(transfer: &Transfer) -> Vec<ObjectRef> {
    let all = transfer.objects.iter().cloned().chain([transfer.from.object(), transfer.to.object()]);
    let names = all.map(|it| if Namespace::KIND.describes(&it) { it.key.name } else { it.key.namespace });
    names.filter(|name| !name.is_empty()).unique().map(|name| Namespace::KIND.named(Key::global(&name))).collect()
}

fn account_of(kustomization: &Kustomization) -> Option<Subject> {
    let name: &Str = &kustomization.spec.service_account_name;
    (!name.is_empty()).then(|| Subject::service_account(&kustomization.metadata.namespace, name))
}

pub fn check_adoptable(
    old_owner: &Kustomization,
    new_owner: &Kustomization,
    objects: &[RawObject],
    retires: bool,
) -> Result<()> {
    let (from, to, target) = (old_owner.metadata.key(), new_owner.metadata.key(), &new_owner.spec.target_namespace);
    if old_owner.is_remote() || new_owner.is_remote() {
        refuse!(
            "a Kustomization with kubeConfig applies to another cluster, where nothing could be verified from here"
        );
    }
    if let Some(stopped) =
        [Some(new_owner), Some(old_owner).filter(|_| !retires)].into_iter().flatten().find(|it| it.spec.suspend)
    {
        refuse!("{} is suspended, so it would never take or let go; resume it first", stopped.metadata.key());
    }
    for object in objects {
        let (reference, meta) = (object.reference(), &object.meta);
        let home = if reference.kind == "Namespace" { &meta.name } else { &meta.namespace };
        if !target.is_empty() && !home.is_empty() && home != target {
            refuse!(
                "{to} has targetNamespace {target}, so {reference} would be recreated there; \
                 no object can change its namespace. \
                 Hand over to a Kustomization without one, \
                 or give the whole namespace away with `tenure namespace move {home}`"
            );
        }
        if is_skipped(meta) || has_marker(meta, "ssa", "IfNotPresent") {
            refuse!(
                "Flux skips {reference} because of its reconcile or ssa marker, so it would never be adopted; \
                 remove the marker first"
            );
        }
        if applier(meta).as_ref() != Some(&from) {
            refuse!("{reference} is in the inventory of {from}, but was last applied by another; settle that first");
        }
        if Kustomization::KIND.describes(&reference) && [&from, &to].contains(&&reference.key) {
            refuse!("{reference} is itself among the objects; hand the others over with --only");
        }
    }
    Ok(())
}

/// The new owner's account gets what the old owner's has, in each namespace where it lacks rights.
fn grants(
    live: &LiveReader,
    old_owner: &Kustomization,
    new_owner: &Kustomization,
    objects: &[RawObject],
) -> Result<Vec<ObjectEdit>> {
    let Some(account) = account_of(new_owner) else { return Ok(Vec::new()) };
    let references = objects.iter().map(RawObject::reference).collect_vec();
    let mut grants = Vec::new();
    for lack in access::lacking(live, &account, &references)?.into_iter().unique_by(|access| access.namespace.clone()) {
        let bindings = live.list_raw(RoleBinding::KIND.group, "RoleBinding", &Scope::within(&lack.namespace))?;
        let is_old_owners = |it: &&RawObject| {
            access::subjects(it)
                .iter()
                .any(|subject| Some(subject.bound_in(&it.meta.namespace)) == account_of(old_owner))
        };
        let models = bindings.iter().filter(|_| !lack.namespace.is_empty()).filter(is_old_owners).collect_vec();
        if models.is_empty() {
            refuse!("{account} may not {lack}, and the old owner has no binding there to copy; grant it first");
        }
        for model in models {
            let mut manifest = manifest_of(model);
            let role = model.json["roleRef"]["name"].as_str().unwrap_or_default();
            let name = format!("{}-{}-{role}", account.namespace, account.name);
            manifest["metadata"] = json!({"name": name, "namespace": lack.namespace});
            manifest["subjects"] = json!([account]);
            // Beside a binding that itself moves, a new one would stay behind with the old owner.
            let beside = Some(model.reference()).filter(|model| !references.contains(model));
            grants.push(ObjectEdit::Presence { manifest, present: true, beside, parent: None });
        }
    }
    Ok(grants)
}
