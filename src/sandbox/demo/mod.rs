//! A believable platform with something to find in each area: two workload clusters, a garden and an APIC.

mod colleagues;
mod fleet;
mod garden;
mod network;
mod outage;
mod services;
mod teams;
mod tour;

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tokio::runtime::Handle;

use super::apic::Simulator;
use super::stand_ins::clusternet::Clusternet;
use super::stand_ins::flux::Flux;
use super::stand_ins::{Kube, gardener, helm};
use super::{Api, System, crds};
use crate::areas::SettingsFile;
use crate::areas::clusternet::CONTROLLER;
use crate::areas::tenancy::TenancySettings;
use crate::engine::approval::ApprovalLedger;
use crate::engine::audit::history_crd;
use crate::engine::triage::{AcceptedFinding, FindingLog};
use crate::engine::{Error, Journal, Registry, Result, operation_crd};
use crate::misuse;
use crate::sources::apic::Apic;
use crate::sources::{Cluster, Key};

const USER: &str = "ops@example.com";

pub struct Demo {
    apis: Vec<(&'static str, Api)>,
    simulator: Simulator,
    runtime: Handle,
    /// With the user's settings, and the demo's own checkout.
    pub registry: Arc<Registry>,
    _checkout: tempfile::TempDir,
    state: tempfile::TempDir,
}

impl Demo {
    pub fn start(mut file: SettingsFile, runtime: &Handle) -> Result<Self> {
        let _context = runtime.enter();
        let folder =
            || tempfile::TempDir::with_prefix("tenure-demo-").map_err(|error| Error::Incomplete(error.to_string()));
        let (checkout, state) = (folder()?, folder()?);
        file.flux.checkouts = vec![checkout.path().into()];
        let settings = file.into();
        let areas = crate::areas::all(&settings).into_iter().chain([tour::area()]).collect();
        let registry = &Arc::new(Registry { areas, settings });
        let cluster = |systems: &[System]| {
            let api = Api::new(registry);
            let built_in = ["default", "kube-system"].map(|name| object("v1 Namespace", name, 400, json!({})));
            systems
                .iter()
                .flat_map(|system| crds(*system))
                .chain([
                    operation_crd(),
                    history_crd(),
                    ApprovalLedger::crd(),
                    AcceptedFinding::crd(),
                    FindingLog::crd(),
                ])
                .chain(built_in)
                .for_each(|object| drop(api.plant(object)));
            api
        };
        let eu = cluster(&[System::Flux, System::Clusternet, System::Catalog]);
        let us = cluster(&[System::Flux, System::Capsule]);
        let garden = cluster(&[System::Gardener]);
        let revision = teams::write_checkout(checkout.path(), &registry.settings.section::<TenancySettings>().label)?;
        for (api, name) in [(&eu, "eu"), (&us, "us")] {
            teams::plant(api, checkout.path(), name, &revision)?;
            let flux =
                Flux { kube: Kube(api.client(USER)), mirrors: vec![(teams::URL.into(), checkout.path().into())] };
            runtime.spawn(flux.keep_running());
            runtime.spawn(Kube(api.client(USER)).keep_running(helm::KINDS.into(), helm::pass));
        }
        teams::plant_capsule(&us);
        outage::plant(&us);
        fleet::plant(&eu);
        services::plant(&eu, registry)?;
        garden::plant(&garden);
        colleagues::plant_history(&eu);
        colleagues::plant_new_finding(&garden);
        colleagues::plant_request(
            &us,
            &us.plant(object("v1 Namespace", "kube-system", 400, json!({})))["metadata"]["uid"],
        );
        let simulator = Simulator::start(([127, 0, 0, 1], 0).into(), &uuid::Uuid::new_v4().to_string(), runtime)
            .map_err(|error| Error::Incomplete(format!("the demo's APIC cannot start: {error}")))?;
        network::plant(&simulator, [(&eu, "eu"), (&us, "us")])?;
        runtime.spawn(Kube(garden.client(USER)).keep_running(vec![gardener::SHOOT], gardener::pass));
        runtime.spawn(Clusternet::new(Kube(eu.client(CONTROLLER)), None).keep_running());
        Ok(Self {
            apis: vec![("demo-eu", eu), ("demo-us", us), ("demo-garden", garden)],
            simulator,
            runtime: runtime.clone(),
            registry: registry.clone(),
            _checkout: checkout,
            state,
        })
    }

    /// It goes with the demo, since no later run could resume what is in it.
    pub fn journal(&self) -> Journal {
        Journal::in_folder(self.state.path())
    }

    pub fn apic(&self) -> Result<Apic> {
        let mut apic = self.simulator.client(&self.runtime)?;
        (apic.name, apic.address) = ("demo-apic".into(), "in memory".into());
        Ok(apic)
    }

    pub fn contexts(&self) -> Vec<String> {
        self.apis.iter().map(|(name, _)| (*name).into()).collect()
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
    let mut object = json!({
        "apiVersion": api_version,
        "kind": kind,
        "metadata": {"name": key.name, "creationTimestamp": days_ago(days)},
    });
    json_patch::merge(
        &mut object,
        &json!({"metadata": {"namespace": Some(&key.namespace).filter(|it| !it.is_empty())}}),
    );
    json_patch::merge(&mut object, &rest);
    object
}
