//! The job that every change of a declaration is: store it, then deliver it.

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::brokers::{OPTIONAL_FIELDS, class_rules, obstacle};
use super::declaration::{CredentialsMode, Declaration, Delivery};
use super::delivered::{Delivered, is_another_brokers};
use super::expression::Group;
use super::offers::{Broker, CatalogIndex};
use super::policies::{VISIBILITY, new_classes_objects};
use super::sync::desired_changes;
use super::{ClusterServiceBroker, PlanVisibility, SYNCED_KINDS, ServiceInstance, crd, secret_of};
use crate::areas::tenancy::Namespace;
use crate::engine::{
    ClusterWrite, DesiredChange, ENFORCEMENT, Error, Job, JobOutline, LiveReader, Locks, PART, Plan, PolicyState,
    Result, Risk, StoreView, Tone, concurrently, reference_of, replacement,
};
use crate::refuse;
use crate::sources::{Key, Projection, Scope, Source, State, Write, contains};
use crate::text::{Str, count, truncated_list, truncated_list_of};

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

    /// One that is unfinished must not hold up a revocation. Each stage sees whether another has come between.
    fn locks(&self) -> Locks {
        Locks { needs: vec![self.outline().target], ..Locks::default() }
    }

    fn plan(&self, stage: usize, live: &LiveReader) -> Result<Plan> {
        let (store, mut plan) = (load(live)?, Plan::default());
        let (source, declaration) = (&store.sources[0], Declaration::parse(&self.spec).map_err(Error::Usage)?);
        if stage > 0 {
            return self.deliver(live, &store);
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
        let was =
            self.before.as_ref().and_then(|it| Declaration::parse(it).ok()).map(|it| (it.delivery, it.credentials));
        if by_brokers && (was != Some((declaration.delivery, declaration.credentials)) || self.broker.is_some()) {
            plan.objections
                .extend(obstacle(source, &catalog_index, &self.name, broker_spec, &declaration).map(|it| it.1));
        }
        let policy = &live.registry().rule(VISIBILITY)?.policies[0];
        if !by_brokers && !declaration.grants.is_empty() && policy.state(source) == PolicyState::Edited {
            plan.objections
                .push("the installed policy does not know grantedPlans; run `tenure enforce install` first".into());
        }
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

impl VisibilityChange {
    /// Neither another broker nor one namespace holds up the rest, since this may be a revocation.
    fn deliver(&self, live: &LiveReader, store: &StoreView) -> Result<Plan> {
        let (source, mut due) = (&store.sources[0], Plan::default());
        if source.get::<PlanVisibility>(&Key::global(&self.name)).is_none_or(|it| it.spec != self.spec) {
            refuse!("PlanVisibility {} was changed meanwhile; `tenure ops abandon` closes this", self.name);
        }
        due.reconcile(
            live,
            desired_changes(store, source).into_iter().filter(|it| !is_another_brokers(it, &self.name)),
        )?;
        let (writes, mut plan) =
            (due.changes::<ClusterWrite>().collect_vec(), Plan { risk: Risk::Routine, ..Plan::default() });
        let is_a_tenants = |it: &ClusterWrite| !it.deferred && !it.write.object.meta.namespace.is_empty();
        let refusals = concurrently(&writes, |it| if is_a_tenants(it) { live.refusal(&it.write) } else { Ok(None) });
        let mut left_out = Vec::new();
        for (ClusterWrite { write, deferred }, refusal) in writes.into_iter().cloned().zip(refusals) {
            match refusal? {
                Some(why) => left_out.push((write.target(), why)),
                None => plan.change(ClusterWrite { write: Write { may_be_overtaken: true, ..write }, deferred }),
            }
        }
        let refused = left_out.iter().map(|(object, why)| format!("{object}: {why}")).collect_vec();
        plan.failure = refused.first().map(|_| format!("it is delivered, but for {}", truncated_list(&refused)));
        plan.note(Tone::Bad, "Left out, as the server refuses it", refused);
        plan.wait(
            live,
            Delivered { broker: self.name.clone(), left_out: left_out.into_iter().map(|it| it.0).collect() },
        );
        Ok(plan)
    }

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
