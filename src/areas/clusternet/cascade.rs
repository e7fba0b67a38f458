//! What a deletion takes along, here and in the child clusters.

use std::collections::HashSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use itertools::Itertools;
use serde_json::Value;

use super::{
    APPS, Base, Description, HelmRelease, ManagedCluster, SUBSCRIPTION_NAMESPACE, SUBSCRIPTION_UID, Subscription,
};
use crate::engine::{LiveReader, Loss, Plan, Result, Section, Tone, reference_of};
use crate::sources::{Key, Meta, ObjectRef, Projection, Scope};
use crate::text::count;

/// Descriptions and HelmReleases have owner references, so the engine finds those.
pub fn losses(live: &LiveReader, loss: &Loss) -> Result<Vec<Loss>> {
    let key = &loss.object.key;
    if loss.is(APPS, "Subscription") {
        let bases = live.list_metadata(APPS, "Base", &Scope::default().labelled(SUBSCRIPTION_UID, &loss.meta.uid))?;
        Ok(bases.iter().map(|meta| Loss::of(Base::KIND.named(meta.key()), meta, "")).collect())
    } else if loss.is(APPS, "Description") {
        let (raw_object, cluster) = (live.find(&loss.object)?, ChildCluster::of(live, &key.namespace)?);
        let generic = raw_object.iter().filter(|raw_object| raw_object.json["spec"]["deployer"] != "Helm");
        let raw = generic.flat_map(|raw_object| raw_object.json["spec"]["raw"].as_array()).flatten();
        Ok(raw.map(|raw| shipped(raw, &cluster)).collect())
    } else if loss.is(APPS, "HelmRelease") {
        let Some(HelmRelease { spec, .. }) = live.get(key)? else { return Ok(Vec::new()) };
        let name = if spec.release_name.is_empty() { &key.name } else { &spec.release_name };
        let release = ObjectRef::new("", "Helm release", Key::new(&spec.target_namespace, name));
        let fate = format!("chart {} {}, uninstalled", spec.chart, spec.version);
        Ok(vec![ChildCluster::of(live, &key.namespace)?.loses(release, &fate, "")])
    } else {
        Ok(Vec::new())
    }
}

/// The cluster that a namespace's Descriptions and HelmReleases are for.
enum ChildCluster {
    Ready(Key),
    /// Clusternet drops its records of such a cluster without removing anything from it.
    Lost(String),
}

impl ChildCluster {
    fn of(live: &LiveReader, namespace: &str) -> Result<Self> {
        Ok(match live.list::<ManagedCluster>(&Scope::within(namespace))?.first() {
            Some(cluster) if cluster.is_lost() => {
                Self::Lost(format!("cluster {} is not Ready", cluster.metadata.key()))
            }
            Some(cluster) => Self::Ready(cluster.metadata.key()),
            None => Self::Lost(format!("namespace {namespace} has no ManagedCluster")),
        })
    }

    fn loses(&self, object: ObjectRef, fate: &str, extent: &str) -> Loss {
        match self {
            Self::Ready(cluster) => Loss::remote(object, format!("{fate} in cluster {cluster}{extent}")),
            Self::Lost(why) => {
                Loss::unknown(object, format!("{why}, so Clusternet will likely leave this running there"))
            }
        }
    }
}

/// Only the identity leaves this function: the rest can be a Secret.
fn shipped(raw: &Value, cluster: &ChildCluster) -> Loss {
    let decoded = raw.as_str().and_then(|text| BASE64_STANDARD.decode(text).ok());
    let object = match decoded.and_then(|json| serde_json::from_slice(&json).ok()) {
        Some(object) => reference_of(&object),
        None => ObjectRef::new("", "Object", Key::global("that cannot be decoded")),
    };
    let contents = if object.kind == "Namespace" { ", with everything in it" } else { "" };
    cluster.loses(object, "deleted", contents)
}

pub fn impact(live: &LiveReader, plan: &Plan) -> Result<Vec<Section>> {
    Ok([vec![shared_workloads(live, plan)?], clusters_reached(live, plan)?, subscriptions_affected(live, plan)?]
        .concat())
}

/// Clusternet does not count who else ships a release or an object to a cluster, so it removes it for them too.
fn shared_workloads(live: &LiveReader, plan: &Plan) -> Result<Section> {
    let lost: HashSet<_> = plan.losses.iter().map(|loss| &loss.meta.uid).collect();
    let shipped_by = |loss: &Loss| Some(&plan.losses[loss.cause?]).filter(|it| it.object.group == APPS && loss.remote);
    let removed = plan.losses.iter().filter_map(|loss| Some((&shipped_by(loss)?.object.key.namespace, &loss.object)));
    let mut lines = Vec::new();
    for (cluster, removed) in removed.into_group_map().into_iter().sorted() {
        for kind in [Description::KIND, HelmRelease::KIND] {
            let others = live.list_metadata(APPS, kind.name, &Scope::within(cluster))?;
            for other in others.iter().filter(|it| !lost.contains(&it.uid) && !it.is_terminating()) {
                let workloads = losses(live, &Loss::of(kind.named(other.key()), other, ""))?;
                for shared in workloads.iter().filter(|it| removed.contains(&&it.object)) {
                    lines.push(format!(
                        "{} in {cluster}, which {} needs too",
                        shared.object,
                        subscription_of(live, other)?
                    ));
                }
            }
        }
    }
    Ok(Section::new(Tone::Bad, "Taken from other Subscriptions", lines))
}

fn subscription_of(live: &LiveReader, generated: &Meta) -> Result<String> {
    let [namespace, uid] =
        [SUBSCRIPTION_NAMESPACE, SUBSCRIPTION_UID].map(|key| generated.labels.get(key).unwrap_or_default());
    let found =
        live.list_metadata(APPS, "Subscription", &Scope::within(namespace))?.into_iter().find(|it| it.uid == uid);
    Ok(found.map_or_else(|| generated.key().to_string(), |it| format!("Subscription {}", it.key())))
}

/// The Subscriptions that stay, and lose a chart or a cluster.
fn subscriptions_affected(live: &LiveReader, plan: &Plan) -> Result<Vec<Section>> {
    let mut sections = Vec::new();
    let is_needed = |it: &&Loss| it.is(APPS, "HelmChart") || it.is(ManagedCluster::KIND.group, "ManagedCluster");
    for Loss { object, .. } in plan.losses.iter().filter(is_needed) {
        let is_chart = object.group == APPS;
        let needs_it = |it: &Subscription| match is_chart {
            true => {
                it.spec.feeds.iter().any(|feed| feed.is_chart() && Key::new(&feed.namespace, &feed.name) == object.key)
            }
            false => it.bound_clusters().contains(&object.key),
        };
        let goes = |it: &Subscription| plan.losses.iter().any(|loss| loss.meta.uid == it.metadata.uid);
        let all = live.list::<Subscription>(&Scope::default())?;
        let affected = all.iter().filter(|it| needs_it(it) && !goes(it));
        let fate = match is_chart {
            true => {
                "is in use: feed protection holds it in Terminating, or else it is uninstalled from every cluster of"
            }
            false => "counts as lost: its Bases go, and workloads are likely left running there unmanaged, for",
        };
        let lines = affected.map(|it| Subscription::KIND.named(it.metadata.key()));
        sections.push(Section::new(Tone::Bad, format!("{object} {fate}"), lines));
    }
    Ok(sections)
}

fn clusters_reached(live: &LiveReader, plan: &Plan) -> Result<Vec<Section>> {
    let mut sections = Vec::new();
    for loss in plan.losses.iter().filter(|loss| loss.is(APPS, "Subscription") && !loss.released) {
        let Some(subscription) = live.get::<Subscription>(&loss.object.key)? else { continue };
        let bound = subscription.bound_clusters().map(|key| ManagedCluster::KIND.named(key)).collect_vec();
        let clusters = live.find_all(&bound)?.into_iter().map(|cluster| cluster.meta.key().to_string()).collect_vec();
        let feeds = subscription.spec.feeds.iter().map(|feed| {
            let contents = if feed.kind == "Namespace" { ", with everything in it, whoever put it there" } else { "" };
            format!("{} {}{contents}", feed.kind, Key::new(&feed.namespace, &feed.name))
        });
        let heading = format!("{} is uninstalled from {}", loss.object, count(clusters.len(), "cluster"));
        sections.push(Section::new(Tone::Bad, heading, clusters.iter().map(|name| format!("cluster {name}"))));
        let heading = "What each of those clusters loses; the feeds themselves stay here";
        sections.push(Section::new(Tone::Bad, heading, feeds.filter(|_| !clusters.is_empty())));
    }
    Ok(sections)
}
