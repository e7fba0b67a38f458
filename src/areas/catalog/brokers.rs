//! Delivery by `Brokers`: a managed ServiceBroker in each served namespace, with that namespace's share of the rules.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use serde_json::{Value, json};

use super::declaration::{CredentialsMode, Declaration, Delivery};
use super::expression::{CLASS_OF_PLAN, CLASS_PROPERTIES, Expression, PLAN_PROPERTIES};
use super::offers::CatalogIndex;
use super::{API_VERSION, ClusterServiceBroker, Offer, PlanVisibility, Secret, ServiceBroker, secret_of};
use crate::areas::tenancy::Namespace;
use crate::engine::{DesiredChange, StoreView, differences, is_managed, managed, reference_of};
use crate::sources::{Key, Meta, Object, Projection, Source};
use crate::text::{Str, count, truncated_list};

pub const PART_NAME: &str = "visibility";
/// Two rules that no class can meet. They are added to a broker's own, and so can be taken out again.
const NOTHING: [&str; 2] = ["spec.externalID==tenure-nothing", "spec.externalID!=tenure-nothing"];
/// On a copied Secret: which version of the original it holds.
const COPY_OF: &str = "tenure.dev/copy-of";

/// The fields of a broker's spec that the server does not fill in.
pub const OPTIONAL_FIELDS: [&str; 4] = ["authInfo", "caBundle", "insecureSkipTLSVerify", "relistDuration"];

pub type DeliveryFaults = HashMap<Str, (&'static str, String)>;

pub fn is_copy(secret: &Meta) -> bool {
    is_managed(secret) && secret.annotations.get(COPY_OF).is_some()
}

fn own_rules(spec: &Value, field: &str) -> Vec<String> {
    let rules = spec["catalogRestrictions"][field].as_array().into_iter().flatten().filter_map(Value::as_str);
    rules.filter(|rule| !NOTHING.contains(rule)).map(String::from).collect()
}

pub fn class_rules(spec: &Value, closed: bool) -> Vec<String> {
    own_rules(spec, "serviceClass")
        .into_iter()
        .chain(NOTHING.map(String::from).into_iter().filter(|_| closed))
        .collect()
}

/// What a broker's own restrictions let through. Its copies carry them too.
pub fn within_own_rules(spec: &Value, mut offers: Vec<Offer>) -> Vec<Offer> {
    for (field, properties) in [("serviceClass", CLASS_PROPERTIES), ("servicePlan", PLAN_PROPERTIES)] {
        for rule in own_rules(spec, field).iter().filter_map(|text| Expression::parse(text, properties).ok()) {
            offers.retain(|offer| rule.admits(|property| offer.property(field == "serviceClass", property)));
        }
    }
    offers
}

fn is_closed(spec: &Value) -> bool {
    spec["catalogRestrictions"]["serviceClass"] == json!(class_rules(spec, true))
}

pub fn read_secret(store: &StoreView, source: &Source, key: &Key) -> Result<Value, String> {
    let found = store
        .engine
        .sources
        .raw_object(&source.name, &Secret::KIND.named(key.clone()))
        .map_err(|error| error.to_string())?;
    found.ok_or(format!("Secret {key} does not exist"))
}

/// Why a declaration cannot be delivered by brokers at all.
pub fn obstacle(
    source: &Source,
    catalog_index: &CatalogIndex,
    name: &str,
    spec: &Value,
    declaration: &Declaration,
) -> Option<(&'static str, String)> {
    let key = Key::global(name);
    // Once the broker offers nothing, an instance that names its plans is never provisioned, and is in nobody's way.
    let is_open = source.get::<ClusterServiceBroker>(&key).is_none_or(|it| !is_closed(&it.spec));
    let users = catalog_index
        .users(source, &key)
        .into_iter()
        .filter(|it| is_open && catalog_index.resolve(it).found.is_some())
        .map(|it| it.metadata.key())
        .collect_vec();
    if !users.is_empty() {
        let cause = format!(
            "{} cluster-wide plans of it, and cannot move to namespaced ones: {}",
            count(users.len(), "instance") + " use",
            truncated_list(users)
        );
        return Some(("ClusterInstancesExist", cause));
    }
    let unsettled = secret_of(spec, "").is_some() && declaration.credentials.is_none();
    unsettled.then(|| {
        ("CredentialsUnsettled", "the broker has credentials: choose credentials PerNamespace, or Copy".into())
    })
}

/// A copy's share of the rules. Service Catalog has no exceptions, so where a grant makes one, the plans are listed.
fn restrictions_for(catalog_index: &CatalogIndex, copy: &Key, origin: &Value, declaration: &Declaration) -> Value {
    let viewer = catalog_index.viewer(&copy.namespace);
    let is_listed = declaration.grants.iter().any(|it| it.applies_to(viewer));
    let rules = |on_class, field| {
        let declared = declaration.rules_for(viewer).filter(|it| it.on_class == on_class && !is_listed);
        let all = own_rules(origin, field)
            .into_iter()
            .chain(declared.flat_map(|it| &it.expression.clauses).map(ToString::to_string));
        all.map(|rule| rule.replace(CLASS_OF_PLAN, "spec.serviceClass.name")).collect_vec()
    };
    let (classes, mut plans) = (rules(true, "serviceClass"), rules(false, "servicePlan"));
    if is_listed {
        let shown = catalog_index.brokers[&copy.name].offers.iter().filter(|it| declaration.shows(viewer, it));
        plans.push(format!("name in ({})", shown.map(|it| &it.plan_object).join(", ")));
    }
    json!({"serviceClass": classes, "servicePlan": plans})
}

/// The brokers that the served namespaces should have.
fn wanted(
    source: &Source,
    catalog_index: &CatalogIndex,
    name: &str,
    spec: &Value,
    declaration: &Declaration,
) -> Vec<Value> {
    let served = source
        .all::<Namespace>()
        .map(|it| &it.metadata)
        .filter(|it| !it.is_terminating() && declaration.serves(catalog_index.viewer(&it.name)));
    let broker = |namespace: &str| {
        let (key, mut own) = (Key::new(namespace, name), spec.clone());
        own["catalogRestrictions"] = restrictions_for(catalog_index, &key, spec, declaration);
        // Service Catalog refuses a lower count, and anyone in the namespace may ask the copy to relist.
        let counts = [spec].into_iter().chain(source.get::<ServiceBroker>(&key).map(|it| &it.spec));
        if let Some(highest) = counts.filter_map(|it| it["relistRequests"].as_i64()).max() {
            own["relistRequests"] = highest.into();
        }
        own["authInfo"] =
            secret_of(spec, "").map(|(scheme, secret)| json!({scheme: {"secretRef": {"name": secret.name}}})).into();
        let mut copy = managed(API_VERSION, "ServiceBroker", &key, PART_NAME, json!({"spec": own}));
        // A copy may hold more than is desired, so what the source has dropped is spelled out as null.
        for field in OPTIONAL_FIELDS {
            if spec[field].is_null() && source.get::<ServiceBroker>(&key).is_some_and(|it| !it.spec[field].is_null()) {
                copy["spec"][field] = Value::Null;
            }
        }
        copy
    };
    served.map(|meta| broker(&meta.name)).collect()
}

/// Whether a copy is missing or differs, or the source broker or a surplus copy still offers plans.
pub fn is_behind(source: &Source, catalog_index: &CatalogIndex, name: &str, declaration: &Declaration) -> bool {
    let Some(origin) = source.get::<ClusterServiceBroker>(&Key::global(name)) else { return false };
    let is_open_surplus = |copy: &ServiceBroker| {
        let namespace = &copy.metadata.namespace;
        copy.metadata.name == name
            && is_managed(&copy.metadata)
            && source.get::<Namespace>(&Key::global(namespace)).is_some()
            && !declaration.serves(catalog_index.viewer(namespace))
            && !is_closed(&copy.spec)
    };
    let wanted = wanted(source, catalog_index, name, &origin.spec, declaration);
    !is_closed(&origin.spec)
        || source.all().any(is_open_surplus)
        || differences(source, ServiceBroker::KIND, "", wanted)
            .iter()
            .any(|change| matches!(change, DesiredChange::Ensure(_)))
}

/// For each Secret that a managed broker logs in with, the original that it stands for.
fn secrets_in_use(source: &Source) -> HashMap<Key, Key> {
    let mut originals = HashMap::new();
    for copy in source.all::<ServiceBroker>().filter(|it| is_managed(&it.metadata)) {
        let origin = source.get::<ClusterServiceBroker>(&Key::global(&copy.metadata.name));
        let original = origin.and_then(|it| secret_of(&it.spec, ""));
        if let Some(((_, local), (_, original))) = secret_of(&copy.spec, &copy.metadata.namespace).zip(original) {
            originals.entry(local).or_insert(original);
        }
    }
    originals
}

pub fn desired_changes(
    store: &StoreView,
    source: &Source,
    catalog_index: &CatalogIndex,
) -> (Vec<DesiredChange>, DeliveryFaults) {
    let (mut desired_changes, mut faults, mut brokers, mut frozen) =
        (Vec::new(), DeliveryFaults::new(), Vec::new(), HashSet::new());
    let mut originals = secrets_in_use(source);
    for (name, declaration) in
        catalog_index.brokers.iter().filter_map(|(name, broker)| Some((name, broker.declaration.as_ref()?)))
    {
        let Ok(declaration) = declaration else {
            frozen.insert(name);
            continue;
        };
        let Some(origin) =
            source.get::<ClusterServiceBroker>(&Key::global(name)).filter(|it| !it.metadata.is_terminating())
        else {
            continue;
        };
        let by_brokers = declaration.delivery == Delivery::Brokers;
        if let Some(fault) = obstacle(source, catalog_index, name, &origin.spec, declaration).filter(|_| by_brokers) {
            faults.insert(name.clone(), fault);
            frozen.insert(name);
            continue;
        }
        let filter = json!({"spec": {"catalogRestrictions": {"serviceClass": class_rules(&origin.spec, by_brokers)}}});
        if !crate::sources::contains(&json!(origin), &filter) {
            // Opened only once the admission table is in place.
            let adjustment = DesiredChange::Adjust {
                object: origin.reference(),
                patch: filter,
                mandate: PlanVisibility::KIND.named(Key::global(name)),
            };
            desired_changes.push(if by_brokers { adjustment } else { DesiredChange::Afterwards(adjustment.into()) });
        }
        if by_brokers {
            let mut wanted = wanted(source, catalog_index, name, &origin.spec, declaration);
            let skipped = credentials(
                store,
                source,
                &origin.spec,
                declaration,
                &mut originals,
                &mut wanted,
                &mut desired_changes,
            );
            faults.extend(skipped.map(|cause| (name.clone(), ("NamespacesSkipped", cause))));
            brokers.extend(wanted);
        }
    }

    // A broker that is no longer wanted stays, offering nothing, for as long as an instance needs it to deprovision.
    let wanted_keys: HashSet<Key> = brokers.iter().map(|it| reference_of(it).key).collect();
    for old in
        source.all::<ServiceBroker>().filter(|it| is_managed(&it.metadata) && !wanted_keys.contains(&it.metadata.key()))
    {
        let (key, is_frozen) = (old.metadata.key(), frozen.contains(&old.metadata.name));
        if is_frozen || !catalog_index.users(source, &key).is_empty() {
            let mut kept = managed(API_VERSION, "ServiceBroker", &key, PART_NAME, json!({"spec": old.spec}));
            let origin = source.get::<ClusterServiceBroker>(&Key::global(&key.name));
            let declaration = catalog_index.brokers.get(&key.name).and_then(|it| it.declaration.as_ref());
            match (declaration, origin) {
                (Some(Err(_)), _) => {}
                // What keeps new copies from being made keeps no revocation from those that exist.
                (Some(Ok(declaration)), Some(origin))
                    if is_frozen && declaration.serves(catalog_index.viewer(&key.namespace)) =>
                {
                    kept["spec"]["catalogRestrictions"] =
                        restrictions_for(catalog_index, &key, &origin.spec, declaration)
                }
                _ => kept["spec"]["catalogRestrictions"]["serviceClass"] = json!(class_rules(&old.spec, true)),
            }
            brokers.push(kept);
        }
    }
    // A copied Secret goes only after its broker is gone.
    let specs = source.all::<ServiceBroker>().map(|it| (&it.spec, it.metadata.namespace.as_str()));
    let specs =
        specs.chain(brokers.iter().map(|it| (&it["spec"], it["metadata"]["namespace"].as_str().unwrap_or_default())));
    let in_use: HashSet<Key> = specs.filter_map(|(spec, home)| secret_of(spec, home)).map(|(_, key)| key).collect();
    let copies = source.all::<Secret>().filter(|it| is_copy(&it.metadata));
    desired_changes.extend(
        copies.filter(|it| !in_use.contains(&it.metadata.key())).map(|it| DesiredChange::Remove(it.reference())),
    );
    desired_changes.extend(differences(source, ServiceBroker::KIND, PART_NAME, brokers));
    (desired_changes, faults)
}

/// Leaves out the namespaces where a broker could not work or is somebody else's, and says which.
/// Copies Secrets where asked.
fn credentials(
    store: &StoreView,
    source: &Source,
    spec: &Value,
    declaration: &Declaration,
    originals: &mut HashMap<Key, Key>,
    wanted: &mut Vec<Value>,
    desired_changes: &mut Vec<DesiredChange>,
) -> Option<String> {
    let original = secret_of(spec, "").map(|(_, key)| key);
    let version = original
        .as_ref()
        .and_then(|key| source.get::<Secret>(key))
        .map(|it| format!("{}@{}", it.metadata.uid, it.metadata.resource_version));
    let content = std::cell::LazyCell::new(|| original.as_ref().map(|key| read_secret(store, source, key)));
    let mut skipped = Vec::new();
    wanted.retain_mut(|broker| {
        let key = reference_of(broker).key;
        let existing = source.get::<ServiceBroker>(&key);
        let local = original.as_ref().map(|it| Key::new(&key.namespace, &it.name));
        let held = local.as_ref().and_then(|key| source.get::<Secret>(key)).map(|it| &it.metadata);
        let is_anothers = local
            .clone()
            .zip(original.as_ref())
            .is_some_and(|(local, original)| originals.entry(local).or_insert_with(|| original.clone()) != original);
        let problem = match (&local, declaration.credentials) {
            _ if existing.is_some_and(|it| !is_managed(&it.metadata)) => {
                Some("it has a hand-made broker of this name".into())
            }
            (None, _) => None,
            _ if !source.knows_all(Secret::KIND) => Some("Secrets may not be listed".into()),
            (Some(local), Some(CredentialsMode::Copy)) if is_anothers => {
                Some(format!("another broker logs in there with a Secret {}; rename one of the two", local.name))
            }
            (Some(local), Some(CredentialsMode::PerNamespace)) if held.is_some_and(is_copy) => {
                Some(format!("its Secret {} is tenure's copy; delete it, and create the namespace's own", local.name))
            }
            (Some(local), Some(CredentialsMode::Copy))
                if held.is_none_or(|it| is_managed(it) && it.annotations.get(COPY_OF) != version.as_deref()) =>
            {
                match &*content {
                    Some(Ok(secret)) => {
                        let body = json!({"metadata": {"annotations": {COPY_OF: version}}, "data": secret["data"]});
                        desired_changes.push(DesiredChange::Ensure(managed("v1", "Secret", local, PART_NAME, body)));
                        None
                    }
                    unread => unread.clone().and_then(Result::err),
                }
            }
            (Some(local), _) => held.is_none().then(|| format!("it has no Secret {}", local.name)),
        };
        if let Some(existing) = existing.filter(|_| is_anothers && problem.is_some()) {
            broker["spec"]["authInfo"] = existing.spec["authInfo"].clone();
        }
        skipped.extend(problem.as_ref().map(|problem| format!("{}: {problem}", key.namespace)));
        // A broker that is already there is not taken away over its Secret.
        problem.is_none() || existing.is_some_and(|it| is_managed(&it.metadata))
    });
    (!skipped.is_empty()).then(|| truncated_list(skipped))
}
