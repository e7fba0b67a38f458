//! What other areas' changes do to brokers, instances and plans.

use std::collections::HashSet;
use std::sync::Arc;

use itertools::Itertools;

use super::ServiceBinding;
use super::brokers::{PART_NAME, is_copy};
use super::declaration::Viewer;
use super::offers::{CatalogIndex, tenant_of};
use super::{
    CATALOG, ClusterServiceBroker, GUARDED_KINDS, Offer, PlanVisibility, Secret, ServiceBroker, ServiceInstance,
    secret_of,
};
use crate::engine::{
    LiveReader, Loss, Objection, Plan, Result, Rule, Section, StoreView, Tone, if_allowed, is_managed, managed_scope,
};
use crate::sources::{Key, Object, Projection, Scope, meta_of};
use crate::text::{count, truncated_list};

pub fn rule() -> Rule {
    Rule {
        id: "broker-in-use",
        summary: "no broker, broker's Secret or namespace is deleted from under a live instance",
        explanation: "Deprovisioning needs the class, the broker and its Secret. Without them an instance hangs in \
                      Terminating, and the real service keeps running and costing.",
        remedy: "Delete the bindings and then the instances that are named, and wait for each. If the broker itself is to go, it comes after those, and its Secret last.",
        waivable: true,
        guard: Some(stranded_instances),
        ..Rule::default()
    }
}

fn load(live: &LiveReader) -> Result<Arc<StoreView>> {
    live.cached("catalog without Secrets".into(), || live.store_view(GUARDED_KINDS, &Scope::default()))
}

/// Each broker that a loss disables: itself, or one whose Secret it is.
fn disabled(live: &LiveReader, plan: &Plan, loss: &Loss) -> Result<Vec<Key>> {
    if loss.is(CATALOG, "ClusterServiceBroker") || loss.is(CATALOG, "ServiceBroker") {
        return Ok(vec![loss.object.key.clone()]);
    }
    // For someone who may not list Secrets, a namespace's are not among the losses.
    let hides_secrets = loss.is("", "Namespace") && plan.unseen.iter().any(|it| it == Secret::KIND.plural);
    let takes =
        |secret: Key| if hides_secrets { secret.namespace == loss.meta.name } else { secret == loss.object.key };
    if !loss.is("", "Secret") && !hides_secrets {
        return Ok(Vec::new());
    }
    let (cluster, local) = (
        live.list::<ClusterServiceBroker>(&Scope::default())?,
        match hides_secrets {
            true => Vec::new(),
            false => live.list::<ServiceBroker>(&Scope::within(&loss.object.key.namespace))?,
        },
    );
    let brokers =
        cluster.iter().map(|it| (&it.metadata, &it.spec)).chain(local.iter().map(|it| (&it.metadata, &it.spec)));
    Ok(brokers
        .filter(|(meta, spec)| secret_of(spec, &meta.namespace).is_some_and(|(_, key)| takes(key)))
        .map(|(meta, _)| meta.key())
        .collect())
}

fn stranded_instances(live: &LiveReader, plan: &Plan) -> Result<Vec<Objection>> {
    let swept = plan
        .losses
        .iter()
        .filter(|it| it.is(CATALOG, "ServiceInstance") && it.cause.is_some())
        .map(|it| &it.object.key)
        .collect_vec();
    let mut objections = Vec::from_iter(swept.first().map(|_| {
        let (instances, names) = (count(swept.len(), "live instance"), truncated_list(&swept));
        format!("it takes {instances} along: {names}. Delete those and their bindings first")
    }));
    for loss in &plan.losses {
        for broker in disabled(live, plan, loss)? {
            let store = load(live)?;
            let source = &store.sources[0];
            let catalog_index = CatalogIndex::of(live.settings(), source);
            // Deleting a source broker retires its managed copies too.
            let copies = source.all::<ServiceBroker>().filter(|it| {
                broker.namespace.is_empty() && it.metadata.name == broker.name && is_managed(&it.metadata)
            });
            let brokers = copies.map(|it| it.metadata.key()).chain([broker.clone()]).collect_vec();
            let users = brokers
                .iter()
                .flat_map(|it| catalog_index.users(source, it))
                // An instance whose class was never resolved was never provisioned, and so needs no broker.
                .filter(|it| {
                    catalog_index.resolve(it).found.is_some()
                        || !it.spec.cluster_service_class_ref.name.is_empty()
                        || !it.spec.service_class_ref.name.is_empty()
                })
                .map(|it| it.metadata.key())
                .filter(|it| !swept.contains(&it))
                .collect_vec();
            objections.extend(users.first().map(|_| {
                format!("{} is needed by {}: {}", loss.object, count(users.len(), "instance"), truncated_list(&users))
            }));
        }
    }
    Ok(objections.into_iter().map(Objection::from).collect())
}

pub fn losses(live: &LiveReader, loss: &Loss) -> Result<Vec<Loss>> {
    let mut losses = Vec::new();
    if loss.is(CATALOG, "ClusterServiceBroker") || loss.is("tenure.dev", "PlanVisibility") {
        losses = unused_copies(live, loss)?;
    } else if loss.is(CATALOG, "ServiceBroker") {
        losses = listed_by(live, &loss.object.key)?;
        if is_managed(&loss.meta) && loss.cause.is_some() {
            losses.extend(copied_secrets(live, loss)?);
        }
    }
    let unclaimed = loss.unclaimed || !loss.is(CATALOG, "ServiceBroker");
    Ok(losses.into_iter().map(|it| Loss { unclaimed, ..it }).collect())
}

/// tenure's controller retires a broker's copies with it.
fn unused_copies(live: &LiveReader, loss: &Loss) -> Result<Vec<Loss>> {
    let (store, mut copies) = (load(live)?, live.list::<ServiceBroker>(&managed_scope(PART_NAME))?);
    let index = CatalogIndex::of(live.settings(), &store.sources[0]);
    copies.retain(|it| {
        it.metadata.name == loss.meta.name && index.users(&store.sources[0], &it.metadata.key()).is_empty()
    });
    Ok(copies.iter().map(|it| Loss::of(it.reference(), &it.metadata, "removed by tenure's controller")).collect())
}

/// A namespaced broker does not own its classes and plans, as a cluster-wide one does. Service Catalog deletes them.
fn listed_by(live: &LiveReader, broker: &Key) -> Result<Vec<Loss>> {
    let mut losses = Vec::new();
    for kind in ["ServiceClass", "ServicePlan"] {
        let all = live.list_raw(CATALOG, kind, &Scope::within(&broker.namespace))?;
        let own = all.iter().filter(|it| it.json["spec"]["serviceBrokerName"] == *broker.name);
        losses.extend(own.map(|it| Loss::of(it.reference(), &it.meta, "")));
    }
    Ok(losses)
}

/// They go with the last copy in the namespace that needs them.
fn copied_secrets(live: &LiveReader, loss: &Loss) -> Result<Vec<Loss>> {
    let neighbours = live.list::<ServiceBroker>(&Scope::within(&loss.meta.namespace))?;
    let login = |it: &Arc<ServiceBroker>| secret_of(&it.spec, &it.metadata.namespace).map(|(_, key)| key);
    let (own, others): (Vec<_>, Vec<_>) = neighbours.iter().partition(|it| it.metadata.uid == loss.meta.uid);
    let unshared =
        own.into_iter().filter_map(login).filter(|key| others.iter().all(|it| login(it).as_ref() != Some(key)));
    let secrets = unshared.map(|key| Secret::KIND.named(key)).collect_vec();
    Ok(match if_allowed(live.find_all(&secrets))? {
        Some(found) => found
            .iter()
            .filter(|it| is_copy(&it.meta))
            .map(|it| Loss::of(it.reference(), &it.meta, "its copied credentials"))
            .collect(),
        None => secrets
            .into_iter()
            .map(|it| Loss::unknown(it, "it goes if it is tenure's copy, and you may not read it"))
            .collect(),
    })
}

/// Service Catalog does not deprovision an instance that has a binding.
fn bindings_in_the_way(live: &LiveReader, plan: &Plan) -> Result<Section> {
    let (lost, mut lines): (HashSet<_>, _) = (plan.losses.iter().map(|loss| &loss.meta.uid).collect(), Vec::new());
    for instance in plan.losses.iter().filter(|it| it.is(CATALOG, "ServiceInstance") && !it.released) {
        let Some(bindings) = if_allowed(live.list::<ServiceBinding>(&Scope::within(&instance.meta.namespace)))? else {
            lines.push(format!("any ServiceBinding of {}; you may not list them", instance.object));
            continue;
        };
        let staying = bindings
            .iter()
            .filter(|it| it.spec.instance_ref.name == instance.meta.name && !lost.contains(&it.metadata.uid));
        lines.extend(staying.map(|it| format!("{} holds {}", it.reference(), instance.object)));
    }
    Ok(Section::new(Tone::Bad, "It hangs, and the service keeps running, until these are deleted too", lines))
}

pub fn impact(live: &LiveReader, plan: &Plan) -> Result<Vec<Section>> {
    let opened = plan.losses.iter().filter(|it| it.is("tenure.dev", "PlanVisibility"));
    let opened = opened.map(|it| {
        format!(
            "{}: by Admission, all its plans become cluster-wide; by Brokers, its managed brokers are retired",
            it.object.key
        )
    });
    let mut sections =
        vec![bindings_in_the_way(live, plan)?, Section::new(Tone::Warn, "Without its PlanVisibility", opened)];
    for loss in plan.losses.iter().filter(|it| it.is("", "Secret") && it.cause.is_none()) {
        sections.push(Section::new(
            Tone::Warn,
            "Brokers that log in with it: delete them first",
            disabled(live, plan, loss).unwrap_or_default(),
        ));
    }

    for write in plan.effects().filter(|it| it.object.resource.kind == "Namespace") {
        let Some(after) = write.before().and(write.after()).and_then(|it| meta_of(&it).ok()) else { continue };
        let [from, to] = [&write.object.meta, &after]
            .map(|meta| Viewer { namespace: &after.name, tenant: tenant_of(live.settings(), meta) });
        if from == to || !live.serves(PlanVisibility::KIND)? {
            continue;
        }
        let store = load(live)?;
        let (source, catalog_index) = (&store.sources[0], CatalogIndex::of(live.settings(), &store.sources[0]));
        let only = |one, other| {
            catalog_index
                .visible(one)
                .filter(|(broker, offer)| !catalog_index.brokers[*broker].shows(other, offer))
                .collect_vec()
        };
        let line = |(broker, offer): &(&crate::text::Str, &Offer)| {
            let users = source
                .within::<ServiceInstance>(&after.name)
                .filter(|it| catalog_index.resolve(it).found.is_some_and(|(_, used)| used.plan_id == offer.plan_id));
            let users = truncated_list(users.map(|it| &it.metadata.name));
            format!("{offer} of {broker}{}{users}", if users.is_empty() { "" } else { ", in use by " })
        };
        sections.push(Section::new(
            Tone::Good,
            format!("Plans that {} gains", after.name),
            only(to, from).iter().map(line),
        ));
        sections.push(Section::new(
            Tone::Warn,
            format!("Plans that {} loses", after.name),
            only(from, to).iter().map(line),
        ));
    }
    Ok(sections)
}
