//! A believable platform with something to find in each area: two workload clusters and a garden.

mod fleet;
mod garden;
mod teams;

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tokio::runtime::Handle;

use super::stand_ins::{Kube, clusternet};
use super::{Api, System, crds};
use crate::areas::clusternet::CONTROLLER;
use crate::engine::{Registry, Result};
use crate::misuse;
use crate::sources::{Cluster, Key};

const USER: &str = "ops@example.com";

pub struct Demo {
    apis: Vec<(&'static str, Api)>,
    runtime: Handle,
}

impl Demo {
    pub fn start(registry: &Arc<Registry>, runtime: &Handle) -> Result<Self> {
        let _context = runtime.enter();
        let cluster = |systems: &[System]| {
            let api = Api::new(registry);
            let built_in = ["default", "kube-system"].map(|name| object("v1 Namespace", name, 400, json!({})));
            systems.iter().flat_map(|system| crds(*system)).chain(built_in).for_each(|object| drop(api.plant(object)));
            api
        };
        let eu = cluster(&[System::Flux, System::Clusternet]);
        let us = cluster(&[System::Flux, System::Capsule]);
        let garden = cluster(&[System::Gardener]);
        let label = &registry.settings.tenancy.label;
        teams::plant_eu(&eu, label);
        teams::plant_us(&us, label);
        fleet::plant(&eu);
        garden::plant(&garden);
        runtime.spawn(Kube(eu.client(CONTROLLER)).keep_running(clusternet::TYPES.into(), clusternet::pass));
        Ok(Self { apis: vec![("demo-eu", eu), ("demo-us", us), ("demo-garden", garden)], runtime: runtime.clone() })
    }

    /// The named clusters, or all of them.
    pub fn clusters(&self, names: &[String]) -> Result<Vec<Cluster>> {
        let _context = self.runtime.enter();
        let known: Vec<&str> = self.apis.iter().map(|(name, _)| *name).collect();
        if let Some(unknown) = names.iter().find(|name| !known.contains(&name.as_str())) {
            misuse!("the demo has no context named {unknown}; there is {}", known.join(", "));
        }
        let chosen = self.apis.iter().filter(|(name, _)| names.is_empty() || names.iter().any(|chosen| chosen == name));
        Ok(chosen.map(|(name, api)| Cluster::of_client(name, "in memory", api.client(USER), &self.runtime)).collect())
    }
}

fn days_ago(days: i64) -> Value {
    format!("{:.0}", Timestamp::now() - SignedDuration::from_hours(24 * days + 5)).into()
}

/// An object from "apiVersion Kind", "namespace/name", its age in days, and the rest of it.
fn object(of: &str, key: &str, days: i64, rest: Value) -> Value {
    let ((api_version, kind), key) = (of.split_once(' ').unwrap_or_default(), Key::parse(key, ""));
    let mut object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": key.name, "creationTimestamp": days_ago(days)}});
    json_patch::merge(
        &mut object,
        &json!({"metadata": {"namespace": Some(&key.namespace).filter(|it| !it.is_empty())}}),
    );
    json_patch::merge(&mut object, &rest);
    object
}
