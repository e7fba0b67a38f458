//! Every broker's plans and who sees them, joined once for tables, rules and operations.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use itertools::Itertools;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::declaration::{Declaration, Delivery, Viewer};
use super::expression::CLASS_OF_PLAN;
use super::{
    ClusterServiceBroker, ClusterServiceClass, ClusterServicePlan, MARKET_KINDS, OfferSpec, OfferStatus,
    PlanVisibility, ServiceBroker, ServiceClass, ServiceInstance, ServicePlan,
};
use crate::areas::tenancy::TenancySettings;
use crate::areas::tenancy::{CAPSULE_LABEL, Namespace};
use crate::engine::is_managed;
use crate::settings::Settings;
use crate::sources::{Key, Meta, Source, from_value};
use crate::text::Str;

/// A plan. Its name is unique only within its class.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Offer {
    pub class: Str,
    pub class_id: Str,
    pub class_object: Str,
    pub plan: Str,
    pub plan_id: Str,
    pub plan_object: Str,
    pub free: bool,
    pub removed: bool,
}

impl Offer {
    fn new((class_meta, class): (&Meta, &OfferSpec), meta: &Meta, plan: &OfferSpec, status: &OfferStatus) -> Self {
        Self {
            class: class.external_name.clone(),
            class_id: class.external_id.clone(),
            class_object: class_meta.name.clone(),
            plan: plan.external_name.clone(),
            plan_id: plan.external_id.clone(),
            plan_object: meta.name.clone(),
            free: plan.free,
            removed: status.removed_from_broker_catalog,
        }
    }

    pub fn property(&self, of_class: bool, name: &str) -> &str {
        match (of_class, name) {
            (true, "name") | (_, CLASS_OF_PLAN) => &self.class_object,
            (true, "spec.externalName") => &self.class,
            (true, _) => &self.class_id,
            (false, "name") => &self.plan_object,
            (false, "spec.externalName") => &self.plan,
            (false, "spec.free") => ["false", "true"][usize::from(self.free)],
            (false, _) => &self.plan_id,
        }
    }
}

impl std::fmt::Display for Offer {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}/{}", self.class, self.plan)
    }
}

#[derive(Clone, Default)]
pub struct Broker {
    pub offers: Vec<Offer>,
    pub declaration: Option<Result<Declaration, String>>,
}

impl Broker {
    pub fn shows(&self, viewer: Viewer, offer: &Offer) -> bool {
        match &self.declaration {
            None => !offer.removed,
            Some(declaration) => declaration.as_ref().is_ok_and(|it| it.shows(viewer, offer)),
        }
    }

    pub fn audience(&self, viewer: Viewer) -> Vec<bool> {
        self.declaration.iter().flatten().flat_map(|it| it.audience(viewer)).collect()
    }

    pub fn why(&self, viewer: Viewer, offer: &Offer) -> String {
        match &self.declaration {
            _ if offer.removed => "hidden: it was removed from the broker's catalog".into(),
            None => "visible: the broker has no PlanVisibility, so it is cluster-wide".into(),
            Some(Err(cause)) => format!("hidden: the PlanVisibility cannot be understood: {cause}"),
            Some(Ok(it)) if !it.serves(viewer) => {
                format!("hidden: {} is not among the listed namespaces or tenants", viewer.name())
            }
            Some(Ok(it)) => match it.hiding(viewer, offer) {
                Some(rule) => format!("hidden by \"{}\"", rule.expression),
                None if let Some(grant) = it.granting(viewer, offer).next() => {
                    format!("visible: granted by \"{}\"", grant.expression)
                }
                None => format!("visible: {} gets the catalog, and no entry hides this plan", viewer.name()),
            },
        }
    }
}

/// How an instance names its plan, and which plan that is.
pub struct PlanUse<'a> {
    pub is_namespaced: bool,
    pub named: (&'a str, &'a str),
    /// The broker, and the plan.
    pub found: Option<(&'a Str, &'a Offer)>,
}

#[derive(Default)]
pub struct CatalogIndex {
    pub brokers: BTreeMap<Str, Broker>,
    /// The plans of namespaced brokers, by namespace, each with its broker's name.
    pub local: HashMap<Str, Vec<(Str, Offer)>>,
    tenants: HashMap<Str, Str>,
    /// Each cluster broker's name and its plan's position, under every name of the plan's class.
    by_class: HashMap<Str, Vec<(Str, usize)>>,
    /// By broker and audiences. Many tenants share one audience, so each plan is tried once for them all.
    classes_seen: Mutex<HashMap<(Str, Audiences), ClassesSeen>>,
}

type Audiences = Vec<Vec<bool>>;
/// Each class, with the names of its plans.
type ClassesSeen = Arc<[(Str, String)]>;

/// The admission policy reads these two labels, so aliases and Gardener projects do not count here.
pub fn tenant_of<'a>(settings: &Settings, namespace: &'a Meta) -> &'a str {
    namespace
        .labels
        .get(&settings.section::<TenancySettings>().label)
        .or(namespace.labels.get(CAPSULE_LABEL))
        .unwrap_or_default()
}

impl CatalogIndex {
    pub fn of(settings: &Settings, source: &Source) -> Arc<Self> {
        source.derive("market", source.revisions(MARKET_KINDS), |_| Self::build(settings, source))
    }

    /// What any of the viewers sees of a broker.
    pub fn classes_seen(&self, name: &Str, viewers: &[Viewer]) -> ClassesSeen {
        let broker = &self.brokers[name];
        let distinct: BTreeMap<_, _> = viewers.iter().map(|it| (broker.audience(*it), *it)).collect();
        let key = (name.clone(), distinct.keys().cloned().collect());
        if let Some(known) = self.classes_seen.lock().get(&key) {
            return known.clone();
        }
        let seen = broker.offers.iter().filter(|offer| distinct.values().any(|it| broker.shows(*it, offer)));
        let by_class = seen.chunk_by(|offer| &offer.class);
        let classes: ClassesSeen =
            by_class.into_iter().map(|(class, offers)| (class.clone(), offers.map(|it| &it.plan).join(", "))).collect();
        self.classes_seen.lock().insert(key, classes.clone());
        classes
    }

    fn build(settings: &Settings, source: &Source) -> Self {
        let tenants = source
            .all::<Namespace>()
            .map(|it| (it.metadata.name.clone(), tenant_of(settings, &it.metadata).into()))
            .collect();
        let brokers =
            source.all::<ClusterServiceBroker>().map(|it| (it.metadata.name.clone(), Broker::default())).collect();
        let mut catalog_index = Self { brokers, tenants, ..Self::default() };
        for plan in source.all::<ClusterServicePlan>() {
            let Some(class) = source.get::<ClusterServiceClass>(&Key::global(&plan.spec.service_class_ref.name)) else {
                continue;
            };
            let offer = Offer::new((&class.metadata, &class.spec), &plan.metadata, &plan.spec, &plan.status);
            catalog_index.brokers.entry(plan.spec.service_broker_name.clone()).or_default().offers.push(offer);
        }
        for plan in source.all::<ServicePlan>() {
            let Some(class) =
                source.get::<ServiceClass>(&Key::new(&plan.metadata.namespace, &plan.spec.service_class_ref.name))
            else {
                continue;
            };
            let offer = Offer::new((&class.metadata, &class.spec), &plan.metadata, &plan.spec, &plan.status);
            catalog_index
                .local
                .entry(plan.metadata.namespace.clone())
                .or_default()
                .push((plan.spec.service_broker_name.clone(), offer));
        }
        for visibility in source.all::<PlanVisibility>() {
            let (name, declaration) = (&visibility.metadata.name, Declaration::parse(&visibility.spec));
            let broker = catalog_index.brokers.entry(name.clone()).or_default();
            if declaration.as_ref().is_ok_and(|it| it.delivery == Delivery::Brokers) {
                // The source broker is filtered to nothing. The controller has read its catalog, or else the copies
                // show it.
                let copies = || {
                    catalog_index
                        .local
                        .values()
                        .flatten()
                        .filter(|(broker, _)| broker == name)
                        .map(|(_, offer)| offer.clone())
                };
                let read: Vec<Offer> = from_value(&visibility.status["catalog"]).unwrap_or_default();
                let known =
                    if read.is_empty() { copies().chain(std::mem::take(&mut broker.offers)).collect() } else { read };
                broker.offers = known.into_iter().unique_by(|offer| offer.plan_id.clone()).collect();
            }
            broker.declaration = Some(declaration);
        }
        for (name, broker) in &mut catalog_index.brokers {
            broker.offers.sort_by(|a, b| (&a.class, &a.plan).cmp(&(&b.class, &b.plan)));
            for (at, offer) in broker.offers.iter().enumerate() {
                for class in [&offer.class, &offer.class_id, &offer.class_object].into_iter().unique() {
                    catalog_index.by_class.entry(class.clone()).or_default().push((name.clone(), at));
                }
            }
        }
        catalog_index
    }

    pub fn viewer<'a>(&'a self, namespace: &'a str) -> Viewer<'a> {
        Viewer { namespace, tenant: self.tenants.get(namespace).map_or("", Str::as_str) }
    }

    /// The plans of a namespace's brokers that somebody made by hand.
    pub fn hand_made<'a>(&'a self, source: &'a Source, namespace: &'a str) -> impl Iterator<Item = &'a (Str, Offer)> {
        let is_ours = |broker: &str| {
            source.get::<ServiceBroker>(&Key::new(namespace, broker)).is_some_and(|it| is_managed(&it.metadata))
        };
        self.local.get(namespace).into_iter().flatten().filter(move |(broker, _)| !is_ours(broker))
    }

    pub fn visible<'a>(&'a self, viewer: Viewer<'a>) -> impl Iterator<Item = (&'a Str, &'a Offer)> {
        self.brokers.iter().flat_map(move |(name, broker)| {
            broker.offers.iter().filter(move |it| broker.shows(viewer, it)).map(move |it| (name, it))
        })
    }

    /// Resolved refs come first, as they do for the catalog's controller: a broker may rename its plans.
    pub fn resolve<'a>(&'a self, instance: &'a ServiceInstance) -> PlanUse<'a> {
        type Fields = fn(&Offer) -> (&Str, &Str);
        let [by_object, by_name, by_id]: [Fields; 3] =
            [|it| (&it.class_object, &it.plan_object), |it| (&it.class, &it.plan), |it| (&it.class_id, &it.plan_id)];
        let spec = &instance.spec;
        let refs = [
            (false, &spec.cluster_service_class_ref.name, &spec.cluster_service_plan_ref.name, by_object),
            (true, &spec.service_class_ref.name, &spec.service_plan_ref.name, by_object),
        ];
        let styles = [
            (false, &spec.cluster_service_class_external_name, &spec.cluster_service_plan_external_name, by_name),
            (false, &spec.cluster_service_class_external_id, &spec.cluster_service_plan_external_id, by_id),
            (false, &spec.cluster_service_class_name, &spec.cluster_service_plan_name, by_object),
            (true, &spec.service_class_external_name, &spec.service_plan_external_name, by_name),
            (true, &spec.service_class_external_id, &spec.service_plan_external_id, by_id),
            (true, &spec.service_class_name, &spec.service_plan_name, by_object),
        ];
        let resolved = refs.into_iter().filter(|(_, _, plan, _)| !plan.is_empty());
        let (is_namespaced, class, plan, fields) =
            resolved.chain(styles).find(|(_, class, ..)| !class.is_empty()).unwrap_or(styles[0]);
        let is_it =
            |(_, offer): &(&Str, &Offer)| fields(offer).0 == class && (plan.is_empty() || fields(offer).1 == plan);
        let found = match is_namespaced {
            true => self
                .local
                .get(&instance.metadata.namespace)
                .into_iter()
                .flatten()
                .map(|(broker, offer)| (broker, offer))
                .find(is_it),
            false => {
                let of_class = self.by_class.get(class).into_iter().flatten();
                of_class.map(|(name, at)| (name, &self.brokers[name].offers[*at])).find(is_it)
            }
        };
        PlanUse { is_namespaced, named: (class, plan), found }
    }

    /// For an instance of a namespaced plan: that plan in the whole catalog of a broker that is delivered by copies.
    pub fn in_shared_catalog(&self, used: &PlanUse) -> Option<(&Str, &Offer)> {
        let (class, plan) = used.named;
        let named = self.by_class.get(class).filter(|_| used.is_namespaced)?.iter();
        named.map(|(name, at)| (name, &self.brokers[name].offers[*at])).find(|(name, offer)| {
            self.brokers[*name].declaration.iter().flatten().any(|it| it.delivery == Delivery::Brokers)
                && used.found.is_none_or(|(by, _)| by == *name)
                && !offer.removed
                && [&offer.plan, &offer.plan_id, &offer.plan_object].iter().any(|it| *it == plan)
        })
    }

    /// The instances that need a broker. One whose plan cannot be told might, and so counts.
    pub fn users<'a>(&'a self, source: &'a Source, broker: &'a Key) -> Vec<&'a ServiceInstance> {
        let needs = |instance: &&ServiceInstance| {
            let used = self.resolve(instance);
            used.is_namespaced != broker.namespace.is_empty() && used.found.is_none_or(|(name, _)| *name == broker.name)
        };
        if broker.namespace.is_empty() {
            source.all().filter(needs).collect()
        } else {
            source.within(&broker.namespace).filter(needs).collect()
        }
    }
}
