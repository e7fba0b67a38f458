//! The Plans and Instances views.

use std::collections::HashMap;

use itertools::Itertools;

use super::declaration::Viewer;
use super::matrix::MATRIX;
use super::offers::CatalogIndex;
use super::rules::FAILING;
use super::{
    ClusterServicePlan, KINDS, Offer, PlanVisibility, ServiceBinding, ServiceInstance, ServicePlan, VISIBILITY,
};
use crate::areas::tenancy::Namespace;
use crate::cells;
use crate::engine::{
    Cell, Gauge, Link, Query, Result, Row, RuleResults, StoreView, StyledText, Table, TenantResource, TenantScope,
    Term, Tone,
};
use crate::sources::{Key, Object, ObjectRef, Projection, Source};
use crate::text::{Str, count, truncated_list};

pub static PLANS: Table = Table {
    name: "plans",
    aliases: &["plan"],
    title: "Plans",
    about: "Every broker's plans; with a namespace, those that are visible there",
    key: Some('5'),
    columns: &["BROKER", "CLASS", "PLAN", "FREE", "DELIVERY", "VISIBLE IN", "INSTANCES"],
    spare: &["FREE", "INSTANCES", "DELIVERY"],
    shows: &[ClusterServicePlan::KIND, ServicePlan::KIND],
    reads: |_| KINDS.to_vec(),
    rows: plans,
    empty: "No plan is on offer here.",
    detail: Some(plan_detail),
    related: |row| {
        let narrowed = |link: Link, (term, title)| link.with(term, &row.text_under(&PLANS, title).unwrap_or_default());
        let terms = [("broker", "BROKER"), ("class", "CLASS"), ("plan", "PLAN")];
        vec![("instances", terms.into_iter().fold(Link::to("instances").beside(row), narrowed))]
    },
    ..Table::DEFAULT
};

pub static INSTANCES: Table = Table {
    name: "instances",
    aliases: &["instance", "serviceinstances"],
    title: "Instances",
    about: "Service instances and their bindings, over all namespaces and brokers",
    columns: &["NAMESPACE", "NAME", "TENANT", "BROKER", "CLASS", "PLAN", "STATE", "BINDINGS", "AGE"],
    spare: &["AGE", "BINDINGS", "BROKER", "TENANT"],
    terms: &[
        Term { name: "broker", help: "Only this broker's" },
        Term { name: "class", help: "Only those of this class" },
        Term { name: "plan", help: "Only those on this plan" },
        Link::SOURCE,
    ],
    shows: &[ServiceInstance::KIND],
    reads: |_| KINDS.to_vec(),
    rows: instances,
    empty: "There is no service instance here.",
    ..Table::DEFAULT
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

/// Who sees a plan, and who uses it.
fn plan_detail(store: &StoreView, row: &Row) -> StyledText {
    let mut page = StyledText::default();
    let Some(source) = store.source(&row.source) else { return page };
    let catalog_index = CatalogIndex::of(store.settings(), source);
    let [broker, class, plan] =
        ["BROKER", "CLASS", "PLAN"].map(|title| row.text_under(&PLANS, title).unwrap_or_default());
    let is_it = |offer: &Offer| offer.class == class && offer.plan == plan;
    let shared = catalog_index.brokers.get(&broker).filter(|_| ClusterServicePlan::KIND.describes(&row.object));
    let seen_by = match shared.and_then(|it| Some((it, it.offers.iter().find(|offer| is_it(offer))?))) {
        Some((it, offer)) if it.declaration.is_none() && !offer.removed => {
            vec!["every namespace: its broker has no PlanVisibility".into()]
        }
        Some((it, offer)) => {
            let viewers = source.all::<Namespace>().map(|it| catalog_index.viewer(&it.metadata.name));
            let by_tenant = viewers.filter(|viewer| it.shows(*viewer, offer)).into_group_map_by(|viewer| viewer.tenant);
            let line = |(tenant, viewers): (&str, Vec<Viewer>)| {
                format!(
                    "{}: {}",
                    if tenant.is_empty() { "no tenant" } else { tenant },
                    truncated_list(viewers.iter().map(|it| it.namespace))
                )
            };
            by_tenant.into_iter().sorted_by_key(|(tenant, _)| *tenant).map(line).collect()
        }
        None => vec![row.object.key.namespace.to_string()],
    };
    let uses_it = |it: &&ServiceInstance| {
        catalog_index.resolve(it).found.is_some_and(|(by, offer)| *by == broker && is_it(offer))
    };
    let users = source.all().filter(uses_it).map(|it| it.metadata.key().to_string()).collect_vec();
    for (heading, lines) in [("Seen by", seen_by), ("Used by", users)] {
        let rest = lines.len().checked_sub(8).filter(|rest| *rest > 0).map(|rest| format!("and {rest} more"));
        let lines = if lines.is_empty() { vec!["nobody".into()] } else { lines };
        page.section(heading, lines.into_iter().take(8).chain(rest).map(|line| (Tone::Plain, line)));
    }
    page
}

fn state(instance: &ServiceInstance, results: &RuleResults) -> Cell {
    let reference = instance.reference();
    match (results.about(&reference).iter().min_by_key(|it| it.severity), instance.status.conditions.get("Ready")) {
        _ if instance.metadata.is_terminating() => Cell::status(Tone::Warn, "deleting"),
        (Some(finding), _) => Cell::status(
            finding.severity.tone(),
            match finding.rule {
                VISIBILITY => "plan hidden",
                FAILING => "failed",
                _ => "plan removed",
            },
        ),
        _ if results.unevaluated(&reference).is_some() => Cell::unknown(),
        (_, Some(ready)) if ready.status == "True" => Cell::status(Tone::Good, "ready"),
        (_, Some(ready)) => Cell::status(Tone::Warn, &ready.reason),
        (_, None) => Cell::status(Tone::Muted, "pending"),
    }
}

fn instances(store: &StoreView, query: &Query) -> Result<Vec<Row>> {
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
            let broker = used.found.map_or("", |(broker, _)| broker);
            if !(query.admits("broker", broker) && query.admits("class", class) && query.admits("plan", plan)) {
                continue;
            }
            let (tenant, bound) = (
                catalog_index.viewer(&meta.namespace).tenant,
                Cell::list(bindings.get(&meta.key()).into_iter().flatten()),
            );
            let cells = cells![
                &meta.namespace,
                &meta.name,
                tenant,
                broker,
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
    for name in catalog_index.brokers.keys() {
        // One line per class, or a large catalog would bury the page.
        for (class, plans) in catalog_index.classes_seen(name, &viewers).iter() {
            resources.push(TenantResource {
                row: Row::named(&source.name, class).leading_to(Link::to(MATRIX.name).in_source(source)),
                noun: "Service class",
                state: name.into(),
                detail: plans.clone(),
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
