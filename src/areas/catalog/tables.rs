//! The Plans and Instances views.

use std::collections::HashMap;

use itertools::Itertools;

use super::declaration::Viewer;
use super::offers::Market;
use super::*;
use crate::areas::tenancy::Namespace;
use crate::cells;
use crate::engine::{Cell, Estate, Gauge, Holding, Link, Query, Result, Row, Surveys, Table, Tone, World};
use crate::sources::{Key, Lean, Object, ObjectRef, Source};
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

fn plans(world: &World, query: &Query) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for source in &world.sources {
        let (market, surveys) = (Market::of(world.settings(), source), world.surveys(source, KINDS));
        let asked = query.namespace.as_deref();
        let instances =
            source.all::<ServiceInstance>().filter(|it| asked.is_none_or(|name| it.metadata.namespace == name));
        let uses = instances
            .filter_map(|it| market.resolve(it).found)
            .map(|(broker, offer)| (broker, &offer.plan_id))
            .counts();
        let namespaces = source.all::<Namespace>().map(|it| market.viewer(&it.metadata.name)).collect_vec();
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
                    .leading_to(Link::to(MATRIX).in_source(source)),
            );
        };
        for (name, broker) in &market.brokers {
            let findings = surveys.about(&PlanVisibility::KIND.named(Key::global(name)));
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
                broker.offers.iter().filter(|it| asked.is_none_or(|name| broker.shows(market.viewer(name), it)))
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
        for namespace in market.local.keys().sorted().filter(|it| asked.is_none_or(|name| *it == name)) {
            for (broker, offer) in
                market.hand_made(source, namespace).filter(|(_, offer)| asked.is_none() || !offer.removed)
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

fn state(instance: &ServiceInstance, surveys: &Surveys) -> Cell {
    let reference = instance.reference();
    match (surveys.about(&reference).iter().min_by_key(|it| it.severity), instance.status.conditions.get("Ready")) {
        _ if instance.metadata.is_terminating() => Cell::status(Tone::Warn, "deleting"),
        (Some(finding), _) => Cell::status(
            finding.severity.tone(),
            if finding.rule == rules::VISIBILITY { "plan hidden" } else { "plan removed" },
        ),
        _ if surveys.doubt(&reference).is_some() => Cell::unknown(),
        (_, Some(ready)) if ready.status == "True" => Cell::status(Tone::Good, "ready"),
        (_, Some(ready)) => Cell::status(Tone::Warn, &ready.reason),
        (_, None) => Cell::status(Tone::Muted, "pending"),
    }
}

fn instances(world: &World, _: &Query) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for source in &world.sources {
        let (market, surveys) = (Market::of(world.settings(), source), world.surveys(source, KINDS));
        let bindings = source
            .all::<ServiceBinding>()
            .map(|it| (Key::new(&it.metadata.namespace, &it.spec.instance_ref.name), &it.metadata.name));
        let bindings: HashMap<_, _> = bindings.into_group_map();
        for instance in source.all::<ServiceInstance>() {
            let (meta, used) = (&instance.metadata, market.resolve(instance));
            let (class, plan) = used.found.map_or(used.named, |(_, offer)| (&offer.class, &offer.plan));
            let (tenant, bound) =
                (market.viewer(&meta.namespace).tenant, Cell::list(bindings.get(&meta.key()).into_iter().flatten()));
            let cells = cells![
                &meta.namespace,
                &meta.name,
                tenant,
                used.found.map(|(broker, _)| broker),
                class,
                plan,
                state(instance, &surveys),
                bound,
                meta.creation_timestamp
            ];
            rows.push(Row::of(source, instance).judged(&surveys).cells(cells));
        }
    }
    Ok(rows)
}

pub fn holdings(world: &World, source: &Source, estate: &Estate) -> Vec<Holding> {
    let (market, surveys) =
        (Market::of(world.settings(), source), std::cell::LazyCell::new(|| world.surveys(source, KINDS)));
    let viewers = estate.namespaces.iter().map(|name| market.viewer(name)).collect_vec();
    let mut holdings = Vec::new();
    for (name, broker) in &market.brokers {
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
            holdings.push(Holding {
                row: Row::named(&source.name, class).leading_to(Link::to(MATRIX).in_source(source)),
                noun: "Service",
                state: name.into(),
                detail,
            });
        }
    }
    for instance in estate.namespaces.iter().flat_map(|name| source.within::<ServiceInstance>(name)) {
        let used = market.resolve(instance);
        let detail = used.found.map_or(format!("{}/{}", used.named.0, used.named.1), |(_, offer)| offer.to_string());
        holdings.push(Holding {
            row: Row::of(source, instance),
            noun: "Instance",
            state: state(instance, &surveys),
            detail,
        });
    }
    holdings
}

pub fn gauges(world: &World) -> Vec<Gauge> {
    let tones = |source| {
        let surveys = world.surveys(source, KINDS);
        Source::all(source).map(move |instance| state(instance, &surveys).tone)
    };
    vec![Gauge {
        label: "Instances without faults",
        share: world.sources.iter().flat_map(tones).collect(),
        link: Link::to("instances"),
    }]
}
