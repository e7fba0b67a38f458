//! Delivery by `Brokers`: a managed ServiceBroker in each served namespace, with that namespace's share of the rules.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use serde_json::{Value, json};

use super::declaration::{Credentials, Declaration, Delivery};
use super::expression::CLASS_OF_PLAN;
use super::offers::Market;
use super::sync::PART_NAME;
use super::*;
use crate::areas::tenancy::Namespace;
use crate::engine::{Chore, World, differences, is_managed, managed, reference_of};
use crate::sources::{Key, Lean, Object, Source};
use crate::text::{Str, count, some_of};

/// Two rules that no class can meet. They are added to a broker's own, and so can be taken out again.
const NOTHING: [&str; 2] = ["spec.externalID==tenure-nothing", "spec.externalID!=tenure-nothing"];
/// On a copied Secret: which version of the original it holds.
const COPY_OF: &str = "tenure.dev/copy-of";

pub type Faults = HashMap<Str, (&'static str, String)>;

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

pub fn read_secret(world: &World, source: &Source, key: &Key) -> Result<Value, String> {
    let found = world
        .engine
        .sources
        .whole(&source.name, &Secret::KIND.named(key.clone()))
        .map_err(|error| error.to_string())?;
    found.ok_or(format!("Secret {key} does not exist"))
}

/// Why a declaration cannot be delivered by brokers at all.
pub fn obstacle(
    source: &Source,
    market: &Market,
    name: &str,
    spec: &Value,
    declaration: &Declaration,
) -> Option<(&'static str, String)> {
    let key = Key::global(name);
    let users = market
        .users(source, &key)
        .into_iter()
        .filter(|it| market.resolve(it).found.is_some())
        .map(|it| it.metadata.key())
        .collect_vec();
    if !users.is_empty() {
        let cause = format!(
            "{} cluster-wide plans of it, and cannot move to namespaced ones: {}",
            count(users.len(), "instance") + " use",
            some_of(users)
        );
        return Some(("ClusterInstancesExist", cause));
    }
    let unsettled = secret_of(spec, "").is_some() && declaration.credentials.is_none();
    unsettled.then(|| {
        ("CredentialsUnsettled", "the broker has credentials: choose credentials PerNamespace, or Copy".into())
    })
}

/// The brokers that the served namespaces should have.
fn wanted(source: &Source, market: &Market, name: &str, spec: &Value, declaration: &Declaration) -> Vec<Value> {
    let served = source
        .all::<Namespace>()
        .map(|it| &it.metadata)
        .filter(|it| !it.is_terminating() && declaration.serves(market.viewer(&it.name)));
    let broker = |namespace: &str| {
        let rules = |on_class, field| {
            let declared = declaration
                .rules_for(market.viewer(namespace))
                .filter(|it| it.on_class == on_class)
                .flat_map(|it| &it.expression.clauses);
            let all = own_rules(spec, field).into_iter().chain(declared.map(ToString::to_string));
            all.map(|rule| rule.replace(CLASS_OF_PLAN, "spec.serviceClass.name")).collect_vec()
        };
        let mut own = spec.clone();
        own["catalogRestrictions"] =
            json!({"serviceClass": rules(true, "serviceClass"), "servicePlan": rules(false, "servicePlan")});
        own["authInfo"] =
            secret_of(spec, "").map(|(scheme, secret)| json!({scheme: {"secretRef": {"name": secret.name}}})).into();
        let key = Key::new(namespace, name);
        let mut copy = managed(API_VERSION, "ServiceBroker", &key, PART_NAME, json!({"spec": own}));
        // A copy may hold more than is desired, so what the source has dropped is spelled out as null.
        for field in ["authInfo", "caBundle", "insecureSkipTLSVerify", "relistDuration"] {
            if spec[field].is_null() && source.get::<ServiceBroker>(&key).is_some_and(|it| !it.spec[field].is_null()) {
                copy["spec"][field] = Value::Null;
            }
        }
        copy
    };
    served.map(|meta| broker(&meta.name)).collect()
}

pub fn is_behind(source: &Source, market: &Market, name: &str, declaration: &Declaration) -> bool {
    let wanted = source
        .get::<ClusterServiceBroker>(&Key::global(name))
        .map(|it| wanted(source, market, name, &it.spec, declaration));
    differences(source, ServiceBroker::KIND, "", wanted.unwrap_or_default())
        .iter()
        .any(|chore| matches!(chore, Chore::Ensure(_)))
}

pub fn chores(world: &World, source: &Source, market: &Market) -> (Vec<Chore>, Faults) {
    let (mut chores, mut faults, mut brokers, mut frozen) = (Vec::new(), Faults::new(), Vec::new(), HashSet::new());
    for (name, declaration) in
        market.brokers.iter().filter_map(|(name, broker)| Some((name, broker.declaration.as_ref()?)))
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
        if let Some(fault) = obstacle(source, market, name, &origin.spec, declaration).filter(|_| by_brokers) {
            faults.insert(name.clone(), fault);
            frozen.insert(name);
            continue;
        }
        let filter = json!({"spec": {"catalogRestrictions": {"serviceClass": class_rules(&origin.spec, by_brokers)}}});
        if !crate::sources::contains(&json!(origin), &filter) {
            // Opened only once the admission table is in place.
            let adjustment = Chore::Adjust {
                object: origin.reference(),
                patch: filter,
                mandate: PlanVisibility::KIND.named(Key::global(name)),
            };
            chores.push(if by_brokers { adjustment } else { Chore::Afterwards(adjustment.into()) });
        }
        if by_brokers {
            let mut wanted = wanted(source, market, name, &origin.spec, declaration);
            let skipped = credentials(world, source, &origin.spec, declaration, &mut wanted, &mut chores);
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
        if is_frozen || !market.users(source, &key).is_empty() {
            let mut kept = managed(API_VERSION, "ServiceBroker", &key, PART_NAME, json!({"spec": old.spec}));
            if !is_frozen {
                kept["spec"]["catalogRestrictions"]["serviceClass"] = json!(class_rules(&old.spec, true));
            }
            brokers.push(kept);
        }
    }
    // A copied Secret goes only after its broker is gone.
    let specs = source.all::<ServiceBroker>().map(|it| (&it.spec, it.metadata.namespace.as_str()));
    let specs =
        specs.chain(brokers.iter().map(|it| (&it["spec"], it["metadata"]["namespace"].as_str().unwrap_or_default())));
    let in_use: HashSet<Key> = specs.filter_map(|(spec, home)| secret_of(spec, home)).map(|(_, key)| key).collect();
    let copies =
        source.all::<Secret>().filter(|it| is_managed(&it.metadata) && it.metadata.annotations.get(COPY_OF).is_some());
    chores.extend(copies.filter(|it| !in_use.contains(&it.metadata.key())).map(|it| Chore::Remove(it.reference())));
    chores.extend(differences(source, ServiceBroker::KIND, PART_NAME, brokers));
    (chores, faults)
}

/// Leaves out the namespaces where a broker could not work or is somebody else's, and says which.
/// Copies Secrets where asked.
fn credentials(
    world: &World,
    source: &Source,
    spec: &Value,
    declaration: &Declaration,
    wanted: &mut Vec<Value>,
    chores: &mut Vec<Chore>,
) -> Option<String> {
    let original = secret_of(spec, "").map(|(_, key)| key);
    let version = original
        .as_ref()
        .and_then(|key| source.get::<Secret>(key))
        .map(|it| format!("{}@{}", it.metadata.uid, it.metadata.resource_version));
    let content = std::cell::LazyCell::new(|| original.as_ref().map(|key| read_secret(world, source, key)));
    let mut skipped = Vec::new();
    wanted.retain(|broker| {
        let key = reference_of(broker).key;
        let existing = source.get::<ServiceBroker>(&key);
        let local = original.as_ref().map(|it| Key::new(&key.namespace, &it.name));
        let held = local.as_ref().and_then(|key| source.get::<Secret>(key)).map(|it| &it.metadata);
        let problem = match (&local, declaration.credentials) {
            _ if existing.is_some_and(|it| !is_managed(&it.metadata)) => {
                Some("it has a hand-made broker of this name".into())
            }
            (None, _) => None,
            _ if !source.knows_all(Secret::KIND) => Some("Secrets may not be listed".into()),
            (Some(local), Some(Credentials::Copy))
                if held.is_none_or(|it| is_managed(it) && it.annotations.get(COPY_OF) != version.as_deref()) =>
            {
                match &*content {
                    Some(Ok(secret)) => {
                        let body = json!({"metadata": {"annotations": {COPY_OF: version}}, "data": secret["data"]});
                        chores.push(Chore::Ensure(managed("v1", "Secret", local, PART_NAME, body)));
                        None
                    }
                    unread => unread.clone().and_then(Result::err),
                }
            }
            (Some(local), _) => held.is_none().then(|| format!("it has no Secret {}", local.name)),
        };
        skipped.extend(problem.as_ref().map(|problem| format!("{}: {problem}", key.namespace)));
        // A broker that is already there is not taken away over its Secret.
        problem.is_none() || existing.is_some_and(|it| is_managed(&it.metadata))
    });
    (!skipped.is_empty()).then(|| some_of(skipped))
}
