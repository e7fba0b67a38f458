//! The Plans and Instances views.

use std::collections::HashMap;

use itertools::Itertools;

use super::declaration::Viewer;
use super::matrix::MATRIX;
use super::offers::CatalogIndex;
use super::{
    ClusterServicePlan, KINDS, Offer, PlanVisibility, ServiceBinding, ServiceInstance, ServicePlan, VISIBILITY,
};
use crate::areas::tenancy::Namespace;
use crate::cells;
use crate::engine::{
    Cell, Gauge, Link, Query, Result, Row, RuleResults, StoreView, Table, TenantResource, TenantScope, Tone,
};
use crate::sources::{Key, Object, ObjectRef, Projection, Source};
use crate::text::{Str, count};

pub static PLANS: Table = Table {
    name: "plans",
    aliases: &["plan"],
    title: "Plans",
    about: "Every broker's plans; with a namespace, those that are visible there",
    key: Some('5'),
    columns: &["BROKER", "CLASS", "PLAN", "FREE", "DELIVERY", "VISIBLE IN", "INSTANCES"],
    spare: &["FREE", "INSTANCES", "DELIVERY"],
    terms: &[],
    shows: &[ClusterServicePlan::KIND, ServicePlan::KIND],
    reads: |_| KINDS.to_vec(),
    rows: plans,
    empty: "No plan is on offer here.",
};

pub static INSTANCES: Table = Table {
    name: "instances",
    aliases: &["instance", "serviceinstances"],
    title: "Instances",
    about: "Service instances and their bindings, over all namespaces and brokers",
    key: None,
    columns: &["NAMESPACE", "NAME", "TENANT", "BROKER", "CLASS", "PLAN", "STATE", "BINDINGS", "AGE"],
    spare: &["AGE", "BINDINGS", "BROKER", "TENANT"],
    terms: &[],
    shows: &[ServiceInstance::KIND],
    reads: |_| KINDS.to_vec(),
    rows: instances,
    empty: "There is no service instance here.",
};

fn plans(store: &StoreView, query: &Query) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for source in &store.sources {
        let (catalog_index, results) = (CatalogIndex::of(store.settings(), source), store.results(source, KINDS));
        let asked = query.namespace.as_deref();
        let instances =
            source.all::<ServiceInstance>().filter(|it| asked.is_none_or(|name| it.metadata.namespace == name));
        let uses = instances
            .filter_map(|it| catalog_index.resolve(it).found)
            .map(|(broker, offer)| (broker, &offer.plan_id))
            .counts();
        let namespaces = source.all::<Namespace>().map(|it| catalog_index.viewer(&it.metadata.name)).collect_vec();
        let mut add = |broker: &Str, offer: &Offer, object: ObjectRef, delivery: Cell, reach: Cell, findings| {
            let used = uses.get(&(broker, &offer.plan_id)).copied().unwrap_or(0);
            let cells = cells![
                broker,
                &offer.class,
                &offer.plan,
                Cell::flag(offer.free).toned(Tone::Plain),
                delivery,
                reach,
                used
            ];
            rows.push(
                Row { source: source.name.clone(), object, findings, ..Row::default() }
                    .cells(cells)
                    .leading_to(Link::to(MATRIX.name).in_source(source)),
            );
        };
        for (name, broker) in &catalog_index.brokers {
            let findings = results.about(&PlanVisibility::KIND.named(Key::global(name)));
            let delivery = match &broker.declaration {
                None => "cluster-wide".into(),
                Some(Ok(declaration)) if findings.is_empty() => format!("{:?}", declaration.delivery).into(),
                Some(declaration) => {
                    Cell::status(Tone::Bad, if declaration.is_ok() { "not synced" } else { "invalid" })
                }
            };
            let served = namespaces
                .iter()
                .filter(|it| matches!(&broker.declaration, Some(Ok(declaration)) if declaration.serves(**it)))
                .collect_vec();
            for offer in
                broker.offers.iter().filter(|it| asked.is_none_or(|name| broker.shows(catalog_index.viewer(name), it)))
            {
                let reach = match (asked, &broker.declaration) {
                    _ if offer.removed => Cell::status(Tone::Warn, "removed"),
                    (Some(name), _) => name.into(),
                    (None, None) => "all".into(),
                    (None, Some(_)) => {
                        count(served.iter().filter(|it| broker.shows(***it, offer)).count(), "namespace").into()
                    }
                };
                add(
                    name,
                    offer,
                    ClusterServicePlan::KIND.named(Key::global(&offer.plan_object)),
                    delivery.clone(),
                    reach,
                    findings.clone(),
                );
            }
        }
        for namespace in catalog_index.local.keys().sorted().filter(|it| asked.is_none_or(|name| *it == name)) {
            for (broker, offer) in
                catalog_index.hand_made(source, namespace).filter(|(_, offer)| asked.is_none() || !offer.removed)
            {
                let reach = if offer.removed { Cell::status(Tone::Warn, "removed") } else { namespace.into() };
                add(
                    broker,
                    offer,
                    ServicePlan::KIND.named(Key::new(namespace, &offer.plan_object)),
                    "hand-made".into(),
                    reach,
                    Vec::new(),
                );
            }
        }
    }
    Ok(rows)
}

fn state(instance: &ServiceInstance, results: &RuleResults) -> Cell {
    let reference = instance.reference();
    match (results.about(&reference).iter().min_by_key(|it| it.severity), instance.status.conditions.get("Ready")) {
        _ if instance.metadata.is_terminating() => Cell::status(Tone::Warn, "deleting"),
        (Some(finding), _) => Cell::status(
            finding.severity.tone(),
            if finding.rule == VISIBILITY { "plan hidden" } else { "plan removed" },
        ),
        _ if results.unevaluated(&reference).is_some() => Cell::unknown(),
        (_, Some(ready)) if ready.status == "True" => Cell::status(Tone::Good, "ready"),
        (_, Some(ready)) => Cell::status(Tone::Warn, &ready.reason),
        (_, None) => Cell::status(Tone::Muted, "pending"),
    }
}

fn instances(store: &StoreView, _: &Query) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for source in &store.sources {
        let (catalog_index, results) = (CatalogIndex::of(store.settings(), source), store.results(source, KINDS));
        let bindings = source
            .all::<ServiceBinding>()
            .map(|it| (Key::new(&it.metadata.namespace, &it.spec.instance_ref.name), &it.metadata.name));
        let bindings: HashMap<_, _> = bindings.into_group_map();
        for instance in source.all::<ServiceInstance>() {
            let (meta, used) = (&instance.metadata, catalog_index.resolve(instance));
            let (class, plan) = used.found.map_or(used.named, |(_, offer)| (&offer.class, &offer.plan));
            let (tenant, bound) = (
                catalog_index.viewer(&meta.namespace).tenant,
                Cell::list(bindings.get(&meta.key()).into_iter().flatten()),
            );
            let cells = cells![
                &meta.namespace,
                &meta.name,
                tenant,
                used.found.map(|(broker, _)| broker),
                class,
                plan,
                state(instance, &results),
                bound,
                meta.creation_timestamp
            ];
            rows.push(Row::of(source, instance).judged(&results).cells(cells));
        }
    }
    Ok(rows)
}

pub fn resources(store: &StoreView, source: &Source, scope: &TenantScope) -> Vec<TenantResource> {
    let (catalog_index, results) =
        (CatalogIndex::of(store.settings(), source), std::cell::LazyCell::new(|| store.results(source, KINDS)));
    let viewers = scope.namespaces.iter().map(|name| catalog_index.viewer(name)).collect_vec();
    let mut resources = Vec::new();
    for (name, broker) in &catalog_index.brokers {
        let is_served = |it: &&Viewer| broker.declaration.iter().flatten().all(|declaration| declaration.serves(**it));
        let served = viewers.iter().filter(is_served).unique_by(|it| broker.audience(**it)).collect_vec();
        // One line per class, or a large catalog would bury the page.
        for (class, offers) in &broker
            .offers
            .iter()
            .filter(|offer| served.iter().any(|it| broker.shows(**it, offer)))
            .chunk_by(|offer| &offer.class)
        {
            let detail = offers.map(|offer| &offer.plan).join(", ");
            resources.push(TenantResource {
                row: Row::named(&source.name, class).leading_to(Link::to(MATRIX.name).in_source(source)),
                noun: "Service",
                state: name.into(),
                detail,
            });
        }
    }
    for instance in scope.namespaces.iter().flat_map(|name| source.within::<ServiceInstance>(name)) {
        let used = catalog_index.resolve(instance);
        let detail = used.found.map_or(format!("{}/{}", used.named.0, used.named.1), |(_, offer)| offer.to_string());
        resources.push(TenantResource {
            row: Row::of(source, instance),
            noun: "Instance",
            state: state(instance, &results),
            detail,
        });
    }
    resources
}

pub fn gauges(store: &StoreView) -> Vec<Gauge> {
    let tones = |source| {
        let results = store.results(source, KINDS);
        Source::all(source).map(move |instance| state(instance, &results).tone)
    };
    vec![Gauge {
        label: "Instances without faults",
        share: store.sources.iter().flat_map(tones).collect(),
        link: Link::to("instances"),
    }]
}
