//! Delivering each declaration: what the controller keeps in place, and the operations that change one too.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use itertools::Itertools;
use jiff::SignedDuration;
use serde_json::{Value, json};

use super::broker_api::fetch_catalog;
use super::brokers::{PART_NAME, obstacle, within_own_rules};
use super::declaration::{Declaration, Delivery, Restriction, Viewer};
use super::delivered::{concerns, unready_copies};
use super::expression::Group;
use super::offers::CatalogIndex;
use super::policies::{VISIBILITY, new_classes_objects};
use super::{
    CATALOG, ClusterServiceBroker, ClusterServicePlan, Offer, PlanVisibility, SYNCED_KINDS, ServiceBroker,
    ServiceInstance, secret_of,
};
use crate::areas::tenancy::rbac;
use crate::engine::{
    ADMISSION, DesiredChange, Reconciler, StoreView, ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding,
    differences, reference_of,
};
use crate::sources::{Key, Object, Projection, Source, State};
use crate::text::Str;

/// It passes by itself, so `check` goes by the brokers and not by this reason.
const NOT_READY: &str = "BrokersNotReady";

pub const RECONCILER: Reconciler = Reconciler {
    kinds: SYNCED_KINDS,
    desired_changes,
    rights: || {
        let policies = ["validatingadmissionpolicies", "validatingadmissionpolicybindings"];
        vec![
            rbac::rule("tenure.dev", &["planvisibilities/status"], &["update"]),
            rbac::rule(CATALOG, &["servicebrokers"], &["create", "update", "delete"]),
            rbac::rule(CATALOG, &["clusterservicebrokers"], &["patch"]),
            rbac::named(
                rbac::rule(ADMISSION, &policies[..1], &["update"]),
                [format!("tenure-{VISIBILITY}-new-classes")],
            ),
        ]
    },
};

/// What the table says of one plan, for a namespace or a tenant alone. `visibility.yaml` puts the two together.
fn flag(declaration: &Declaration, viewer: Viewer, offer: &Offer) -> char {
    let is_own = |entry: &Restriction| entry.is_for_namespaces() || viewer.namespace.is_empty();
    let hides_it_here = |rule: &Restriction| rule.is_for_namespaces() && !rule.admits(offer);
    match declaration.hiding(viewer, offer) {
        None if declaration.granting(viewer, offer).any(is_own) => '2',
        None => '1',
        Some(_) if !declaration.grants.is_empty() && declaration.rules_for(viewer).any(hides_it_here) => 'n',
        Some(_) => '0',
    }
}

/// The table that the admission policy reads. It depends on no namespace, so a new one is served at once.
pub fn lookup(declaration: Option<&Declaration>, offers: &[Offer]) -> Value {
    let mut audiences = Vec::new();
    let mut audience = |viewer: Viewer| {
        let flag = |offer: &Offer| declaration.filter(|_| !offer.removed).map_or('0', |it| flag(it, viewer, offer));
        let is_listed = if declaration.is_some_and(|it| it.serves(viewer)) { '1' } else { '0' };
        let flags: String = [is_listed].into_iter().chain(offers.iter().map(flag)).collect();
        audiences.iter().position(|known| *known == flags).unwrap_or_else(|| {
            audiences.push(flags);
            audiences.len() - 1
        })
    };
    audience(Viewer::default());
    let mut table = json!({"names": {}, "ids": {}, "objects": {}, "plans": {}, "namespaces": {}, "tenants": {}});
    for (group, field, declaration) in
        declaration.into_iter().flat_map(|it| [(Group::Namespace, "namespaces", it), (Group::Tenant, "tenants", it)])
    {
        let narrowed = declaration.narrowed().filter(|(of, _)| *of == group).map(|(_, name)| name);
        for name in declaration.listed(group).iter().chain(narrowed).collect::<BTreeSet<_>>() {
            table[field][name.as_str()] = audience(Viewer::of(group, name)).into();
        }
    }
    for (position, offer) in (1..).zip(offers) {
        table["names"][&*offer.class][&*offer.plan] = position.into();
        table["ids"][&*offer.class_id][&*offer.plan_id] = position.into();
        table["objects"][&*offer.class_object] = true.into();
        table["plans"][&*offer.plan_object] = position.into();
    }
    table["audiences"] = audiences.into();
    table
}

/// Why the cluster does not go by this declaration.
pub fn fault(source: &Source, catalog_index: &CatalogIndex, visibility: &PlanVisibility) -> Option<String> {
    let (broker, status) = (&catalog_index.brokers[&visibility.metadata.name], &visibility.status);
    let declaration = match broker.declaration.as_ref()? {
        Ok(declaration) => declaration,
        Err(cause) => {
            return Some(format!(
                "cannot be understood, so what was last synced still holds: {}",
                cause.lines().next().unwrap_or_default()
            ));
        }
    };
    let is_behind = match declaration.delivery {
        Delivery::Admission => {
            source.knows_all(ClusterServicePlan::KIND) && status["lookup"] != lookup(Some(declaration), &broker.offers)
        }
        Delivery::Brokers => {
            source.knows_all(ServiceBroker::KIND)
                && super::brokers::is_behind(source, catalog_index, &visibility.metadata.name, declaration)
        }
    };
    match &status["conditions"][0] {
        // A manifest that was never applied has nothing to be synced with.
        _ if visibility.metadata.uid.is_empty() => None,
        ready
            if ready["status"] == "False"
                && ready["reason"] != NOT_READY
                && status["observedGeneration"] == visibility.metadata.generation =>
        {
            Some(format!("is not delivered: {}", ready["message"].as_str().unwrap_or_default()))
        }
        _ if status["observedGeneration"] != visibility.metadata.generation || is_behind => {
            Some("is not synced with its spec or its broker's catalog".into())
        }
        _ => unready_copies(source, catalog_index, &visibility.metadata.name, SignedDuration::from_mins(1))
            .map(|why| format!("is not delivered: {why}")),
    }
}

fn condition(old: &Value, index: usize, name: &str, fault: Option<(&str, String)>) -> Value {
    let (status, (reason, message)) =
        if let Some(fault) = fault { ("False", fault) } else { ("True", ("Synced", String::new())) };
    let before = &old["conditions"][index];
    let since = if before["status"] == status {
        before["lastTransitionTime"].clone()
    } else {
        format!("{:.0}", jiff::Timestamp::now()).into()
    };
    json!({"type": name, "status": status, "reason": reason, "message": message, "lastTransitionTime": since})
}

pub fn desired_changes(store: &StoreView, source: &Source) -> Vec<DesiredChange> {
    if source.collection(ServiceInstance::KIND).state == State::NotInstalled {
        return Vec::new();
    }
    let catalog_index = CatalogIndex::of(store.settings(), source);
    let (mut desired_changes, mut faults) = super::brokers::desired_changes(store, source, &catalog_index);
    let main_binding = source.get::<ValidatingAdmissionPolicyBinding>(&Key::global(&format!("tenure-{VISIBILITY}")));
    let warns_only = main_binding.is_some_and(|it| it.spec["validationActions"][0] != "Deny");
    let mut judged: BTreeMap<&Str, Vec<String>> = BTreeMap::new();
    for visibility in source.all::<PlanVisibility>() {
        let (name, old) = (&visibility.metadata.name, &visibility.status);
        let (broker, mut status) =
            (&catalog_index.brokers[name], json!({"observedGeneration": visibility.metadata.generation}));
        let spec = source.get::<ClusterServiceBroker>(&Key::global(name)).map(|it| &it.spec);
        let mut fault = spec.is_none().then(|| ("BrokerMissing", format!("there is no ClusterServiceBroker {name}")));
        let mut catalog_fault = None;
        match broker.declaration.as_ref().map(Result::as_ref) {
            Some(Ok(declaration)) if declaration.delivery == Delivery::Brokers => {
                let read = spec.map(|spec| read_catalog(store, source, spec).map(|all| within_own_rules(spec, all)));
                status["catalog"] =
                    read.clone().and_then(Result::ok).map_or(old["catalog"].clone(), |offers| json!(offers));
                // Until the source broker is filtered to nothing and its plans are gone, admission stands in.
                let is_on_offer = |plan: &ClusterServicePlan| {
                    plan.spec.service_broker_name == name && !plan.status.removed_from_broker_catalog
                };
                if source.all().any(is_on_offer)
                    || spec.is_some_and(|spec| obstacle(source, &catalog_index, name, spec, declaration).is_some())
                {
                    status["lookup"] = lookup(Some(declaration), &broker.offers);
                }
                catalog_fault = Some(read.and_then(Result::err).map(|cause| ("CatalogUnread", cause)));
            }
            Some(Ok(declaration)) => {
                status["lookup"] = lookup(Some(declaration), &broker.offers);
                let is_enforced = main_binding.is_some() && !warns_only;
                fault = fault.or((!is_enforced).then(|| {
                    (
                        "NotEnforced",
                        "the API server does not deny under plan-visibility; run `tenure enforce install`".into(),
                    )
                }));
            }
            unreadable => {
                status["lookup"] =
                    if old["lookup"].is_object() { old["lookup"].clone() } else { lookup(None, &broker.offers) };
                fault = unreadable.and_then(Result::err).map(|cause| ("Invalid", cause.clone()));
            }
        }
        if let Some(classes) = status["lookup"]["objects"].as_object() {
            let is_known = |it: &&Offer| {
                classes.contains_key(&*it.class_object) && status["lookup"]["names"].get(&*it.class).is_some()
            };
            let known = broker.offers.iter().filter(is_known).map(|it| format!("{}/{}", it.class_object, it.class));
            judged.insert(name, known.sorted().dedup().collect());
        }
        let is_rewritten = desired_changes.iter().any(|it| concerns(it, name));
        let unready = || {
            let rewritten = is_rewritten.then(|| "its brokers are being updated".to_owned());
            let why = rewritten.filter(|_| status["catalog"].is_array()).or(unready_copies(
                source,
                &catalog_index,
                name,
                SignedDuration::ZERO,
            ));
            why.map(|why| (NOT_READY, why))
        };
        let ready = condition(old, 0, "Ready", fault.or(faults.remove(name)).or_else(unready));
        status["conditions"] =
            [ready].into_iter().chain(catalog_fault.map(|fault| condition(old, 1, "CatalogRead", fault))).collect();
        status.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
        desired_changes.extend((status != *old).then(|| DesiredChange::Report(visibility.reference(), status)));
    }

    // Updated last, so that a class is never let through before the table knows it. The controller may not create it.
    let [policy, _] = new_classes_objects(&judged, warns_only);
    if source.get::<ValidatingAdmissionPolicy>(&reference_of(&policy).key).is_some() {
        let outdated = differences(source, ValidatingAdmissionPolicy::KIND, PART_NAME, vec![policy]);
        desired_changes.extend(outdated.into_iter().map(|change| DesiredChange::Afterwards(change.into())));
    }
    desired_changes
}

/// Asked at most once a minute for each broker, however often a pass runs.
fn read_catalog(store: &StoreView, source: &Source, spec: &Value) -> Result<Vec<Offer>, String> {
    type Catalogs = parking_lot::Mutex<BTreeMap<String, Arc<OnceLock<Result<Vec<Offer>, String>>>>>;
    let fetch = || {
        let cluster =
            store.engine.sources.cluster(&source.name).ok_or("there is no cluster to read its Secret from")?;
        let login = secret_of(spec, "")
            .map(|(scheme, key)| super::brokers::read_secret(store, source, &key).map(|secret| (scheme, secret)))
            .transpose()?;
        cluster.wait(fetch_catalog(spec, login.as_ref().map(|(scheme, secret)| (*scheme, secret))))
    };
    let catalogs = source.derive("catalogs", vec![crate::engine::this_minute()], |_| Catalogs::default());
    // The lock is not held during the request, so a slow broker delays only those who ask for that broker.
    let catalog = catalogs.lock().entry(spec.to_string()).or_default().clone();
    catalog.get_or_init(fetch).clone()
}
