//! Gardener: shoots in the right place, on the wrong seed, and in the wrong region.

use serde_json::{Value, json};

use super::object;
use crate::sandbox::Api;

const EU: &str = "eu-access-only";
const LEGACY: &str = "seed.gardener.cloud/eu-access";

pub fn plant(api: &Api) {
    let core = |kind: &str| format!("core.gardener.cloud/v1beta1 {kind}");
    let offer = |offered: bool| if offered { json!([{"name": EU}]) } else { json!([]) };
    let regions: Value = ["eu-west-1", "eu-central-1", "us-east-1"]
        .iter()
        .map(|name| json!({"name": name, "accessRestrictions": offer(name.starts_with("eu"))}))
        .collect();
    api.plant(object(&core("CloudProfile"), "aws", 400, json!({"spec": {"type": "aws", "regions": regions}})));

    let reconciled = json!({"type": "Reconcile", "state": "Succeeded", "progress": 100});
    for (name, region, eu) in [
        ("aws-eu1", "eu-west-1", true),
        ("aws-eu2", "eu-central-1", true),
        ("aws-eu3", "eu-west-1", false),
        ("aws-us1", "us-east-1", false),
    ] {
        let healthy = ["GardenletReady", "BackupBucketsReady", "SeedSystemComponentsHealthy"]
            .map(|it| json!({"type": it, "status": "True"}));
        let provider =
            json!({"type": "aws", "region": region, "zones": (["a", "b", "c"].map(|zone| format!("{region}{zone}")))});
        api.plant(object(
            &core("Seed"),
            name,
            380,
            json!({
                "metadata": {"labels": {LEGACY: eu.then_some("true")}},
                "spec": {
                    "provider": provider,
                    "accessRestrictions": offer(eu),
                    "backup": {"provider": "aws"},
                    "settings": {"scheduling": {"visible": true}},
                },
                "status": {
                    "observedGeneration": 1,
                    "gardener": {"version": "v1.140.0"},
                    "allocatable": {"shoots": "250"},
                    "conditions": healthy,
                    "lastOperation": reconciled,
                },
            }),
        ));
    }

    for project in ["blue", "green", "pay"] {
        let namespace = format!("garden-{project}");
        api.plant(object("v1 Namespace", &namespace, 300, json!({})));
        let members = json!([{"kind": "Group", "name": format!("{project}-team"), "role": "admin"}]);
        api.plant(object(
            &core("Project"),
            project,
            300,
            json!({"spec": {"namespace": namespace, "members": members}}),
        ));
    }
    let (native, legacy, none) = (
        json!({"accessRestrictions": offer(true)}),
        json!({"seedSelector": {"matchLabels": {LEGACY: "true"}}}),
        json!({}),
    );
    let shoots = [
        ("garden-pay/ledger", "eu-west-1", "aws-us1", &native, 210),
        ("garden-pay/cards", "eu-west-1", "aws-eu1", &native, 190),
        ("garden-pay/reports", "eu-central-1", "aws-eu2", &legacy, 288),
        ("garden-pay/fraud", "us-east-1", "aws-eu1", &native, 45),
        ("garden-blue/shop", "eu-west-1", "aws-eu1", &native, 120),
        ("garden-blue/search", "eu-west-1", "aws-eu3", &legacy, 275),
        ("garden-blue/staging", "eu-west-1", "aws-eu3", &none, 30),
        ("garden-green/analytics", "us-east-1", "aws-us1", &none, 77),
        ("garden-green/crm", "eu-central-1", "aws-eu2", &native, 14),
    ];
    for (key, region, seed, restriction, days) in shoots {
        let mut spec = json!({
            "cloudProfile": {"kind": "CloudProfile", "name": "aws"},
            "region": region,
            "seedName": seed,
            "provider": {"type": "aws"},
        });
        json_patch::merge(&mut spec, restriction);
        api.plant(object(
            &core("Shoot"),
            key,
            days,
            json!({"spec": spec, "status": {"seedName": seed, "lastOperation": reconciled}}),
        ));
    }
}
