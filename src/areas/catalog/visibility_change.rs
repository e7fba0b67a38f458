//! The job that every change of a declaration is: store it, then deliver it.

use std::time::Duration;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::brokers::{OPTIONAL_FIELDS, class_rules, obstacle};
use super::declaration::{CredentialsMode, Declaration, Delivery};
use super::expression::Group;
use super::offers::{Broker, CatalogIndex};
use super::policies::{VISIBILITY, new_classes_objects};
use super::sync::desired_changes;
use super::{ClusterServiceBroker, PlanVisibility, SYNCED_KINDS, ServiceInstance, crd, secret_of};
use crate::areas::tenancy::Namespace;
use crate::engine::{
    DesiredChange, ENFORCEMENT, Error, Job, JobOutline, LiveReader, Locks, PART, Plan, Result, Risk, StoreView, Tone,
    WaitCondition, prove, reference_of, replacement,
};
use crate::refuse;
use crate::sources::{Key, Projection, Scope, Source, State, Write, contains};
use crate::text::{Str, count, truncated_list_of};

#[derive(Serialize, Deserialize)]
pub struct VisibilityChange {
    pub verb: String,
    pub name: Str,
    pub before: Option<Value>,
    pub spec: Value,
    /// A stock broker to apply with it.
    pub broker: Option<Value>,
}

pub fn load(live: &LiveReader) -> Result<StoreView> {
    live.cached("catalog".into(), || live.store_view(SYNCED_KINDS, &Scope::default()))
        .map(|store| StoreView::clone(&store))
}

impl Job for VisibilityChange {
    fn outline(&self) -> JobOutline {
        let single = JobOutline::single(
            format!("{} broker {}", self.verb, self.name),
            PlanVisibility::KIND.named(Key::global(&self.name)),
        );
        JobOutline { stages: ["Store the declaration", "Deliver it"].map(String::from).into(), ..single }
    }

    fn locks(&self) -> Locks {
        Locks::holding([self.outline().target])
    }

    fn plan(&self, stage: usize, live: &LiveReader) -> Result<Plan> {
        let (store, mut plan) = (load(live)?, Plan::default());
        let (source, declaration) = (&store.sources[0], Declaration::parse(&self.spec).map_err(Error::Usage)?);
        if stage > 0 {
            if source.get::<PlanVisibility>(&Key::global(&self.name)).is_none_or(|it| it.spec != self.spec) {
                refuse!("PlanVisibility {} was changed meanwhile; `tenure ops abandon` closes this", self.name);
            }
            plan.reconcile(live, desired_changes(&store, source))?;
            plan.risk = Risk::Routine;
            if declaration.delivery == Delivery::Admission && plan.changes_anything() {
                plan.wait(live, VisibilityEnforced {});
            }
            return Ok(plan);
        }

        let (key, catalog_index) = (Key::global(&self.name), CatalogIndex::of(live.settings(), source));
        let stored = live.find(&PlanVisibility::KIND.named(key.clone()))?;
        let now = stored.as_ref().map(|it| &it.json["spec"]);
        if now != self.before.as_ref() && now != Some(&self.spec) {
            refuse!("PlanVisibility {} was changed meanwhile; start again", self.name);
        }
        let Some(broker_spec) =
            self.broker.as_ref().map(|it| &it["spec"]).or(source.get::<ClusterServiceBroker>(&key).map(|it| &it.spec))
        else {
            refuse!("there is no ClusterServiceBroker {}, and a PlanVisibility is named after its broker", self.name)
        };
        let by_brokers = declaration.delivery == Delivery::Brokers;
        plan.objections.extend(
            obstacle(source, &catalog_index, &self.name, broker_spec, &declaration)
                .filter(|_| by_brokers)
                .map(|(_, why)| why),
        );
        self.describe(source, &catalog_index, &declaration, broker_spec, &mut plan);

        plan.reconcile(
            live,
            [DesiredChange::Ensure(crd())]
                .into_iter()
                .filter(|_| source.collection(PlanVisibility::KIND).state == State::NotInstalled),
        )?;
        let manifest = PlanVisibility::manifest(&self.name, &self.spec);
        match stored {
            Some(stored) if stored.json["spec"] == self.spec => {}
            Some(stored) => plan.write(replacement(stored, &manifest)),
            None if live.serves(PlanVisibility::KIND)? => plan.write(live.creation(manifest)?),
            None => plan.deferred_write(Write::creation_of(live.name(), PlanVisibility::KIND, manifest)?),
        }
        if !by_brokers {
            let policies = [
                live.registry().rule(VISIBILITY)?.policies[0].objects(false),
                new_classes_objects(&Default::default(), false),
            ];
            for mut object in policies.into_iter().flatten() {
                object["metadata"]["labels"][PART] = ENFORCEMENT.into();
                if live.find(&reference_of(&object))?.is_none() {
                    plan.reconcile(live, [DesiredChange::Ensure(object)])?;
                }
            }
        }
        if let Some(mut broker) = self.broker.clone() {
            // Born filtered, so that its plans are never cluster-wide for a moment.
            if by_brokers {
                broker["spec"]["catalogRestrictions"]["serviceClass"] = json!(class_rules(&broker["spec"], true));
            }
            let drops_a_field = |existing: &Value| {
                OPTIONAL_FIELDS
                    .iter()
                    .any(|field| broker["spec"][field].is_null() && !existing["spec"][field].is_null())
            };
            match live.find(&reference_of(&broker))? {
                Some(existing) if contains(&existing.json, &broker) && !drops_a_field(&existing.json) => {}
                Some(existing) => plan.write(replacement(existing, &broker)),
                None => plan.write(live.creation(broker)?),
            }
        }
        Ok(plan)
    }

    fn undo(&self) -> Result<Self> {
        let Some(spec) = self.before.clone() else {
            refuse!("there was no declaration before; `tenure delete planvisibility {}` removes it", self.name)
        };
        Ok(Self {
            verb: "Restore the declaration of".into(),
            name: self.name.clone(),
            before: Some(self.spec.clone()),
            spec,
            broker: None,
        })
    }
}

#[derive(Serialize)]
struct VisibilityEnforced {}

impl WaitCondition for VisibilityEnforced {
    fn name(&self) -> &'static str {
        "visibility-enforced"
    }

    fn until(&self) -> String {
        "the API server goes by it".into()
    }

    fn timeout(&self) -> Duration {
        Duration::from_secs(60)
    }

    fn pending(&self, live: &LiveReader) -> Result<Option<String>> {
        Ok(prove(live, &live.registry().rule(VISIBILITY)?.policies[0])?.pending())
    }
}

impl VisibilityChange {
    fn describe(
        &self,
        source: &Source,
        catalog_index: &CatalogIndex,
        declaration: &Declaration,
        broker_spec: &Value,
        plan: &mut Plan,
    ) {
        let old = catalog_index.brokers.get(&self.name).cloned().unwrap_or_default();
        let new = Broker { declaration: Some(Ok(declaration.clone())), ..old.clone() };
        let namespaces = source.all::<Namespace>().map(|it| catalog_index.viewer(&it.metadata.name)).collect_vec();
        let audiences = namespaces.iter().into_group_map_by(|it| (old.audience(**it), new.audience(**it)));
        for (heading, tone, from, to) in
            [("Becomes visible", Tone::Good, &old, &new), ("Becomes hidden", Tone::Warn, &new, &old)]
        {
            let changed = old.offers.iter().filter_map(|offer| {
                let gaining = audiences.values().filter(|it| !from.shows(*it[0], offer) && to.shows(*it[0], offer));
                let total: usize = gaining.clone().map(Vec::len).sum();
                let names = gaining.map(|audience| audience.iter().map(|it| it.namespace)).kmerge();
                (total > 0)
                    .then(|| format!("{offer}, in {}: {}", count(total, "namespace"), truncated_list_of(names, total)))
            });
            plan.note(tone, heading, changed);
        }
        let is_stranded = |it: &&ServiceInstance| {
            let viewer = catalog_index.viewer(&it.metadata.namespace);
            catalog_index.resolve(it).found.is_some_and(|(broker, offer)| {
                *broker == self.name && old.shows(viewer, offer) && !new.shows(viewer, offer)
            })
        };
        plan.note(
            Tone::Warn,
            "Instances that keep running on a plan that is no longer visible",
            source.all().filter(is_stranded).map(|it| it.metadata.key()),
        );
        let absent = declaration.namespaces.iter().filter(|name| source.get::<Namespace>(&Key::global(name)).is_none());
        plan.note(Tone::Warn, "Listed, and not there: whoever creates one gets its plans", absent);
        let is_there = |group, name: &str| namespaces.iter().any(|viewer| viewer.name_as(group) == name);
        let empty = declaration.tenants.iter().filter(|name| !is_there(Group::Tenant, name));
        plan.note(Tone::Warn, "Listed tenants that have no namespace", empty);
        let unmatched = declaration.narrowed().filter(|(group, name)| !is_there(*group, name)).unique();
        plan.note(
            Tone::Warn,
            "Named after `for`, and not there: if it is misspelt, the one that was meant is not narrowed",
            unmatched.map(|(group, name)| format!("{} {name}", group.word())),
        );
        if declaration.delivery == Delivery::Brokers {
            let served = count(namespaces.iter().filter(|it| declaration.serves(**it)).count(), "namespace");
            let delivery = format!(
                "The broker is filtered to nothing. {served} get a ServiceBroker, and any others lose theirs once no \
                 instance needs it."
            );
            plan.note(Tone::Plain, "Delivery", [delivery]);
            if let Some((_, secret)) =
                secret_of(broker_spec, "").filter(|_| declaration.credentials == Some(CredentialsMode::Copy))
            {
                let exposure = "Whoever can read Secrets or start a pod there gets them, and can then call the broker \
                                directly: for any plan, and for other tenants' instances.";
                plan.note(
                    Tone::Bad,
                    format!("The credentials in Secret {secret} are copied into {served}"),
                    [exposure],
                );
            }
        }
    }
}
