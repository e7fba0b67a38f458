//! Clusternet: three applications on four edge clusters. One was recreated everywhere a week ago.

use serde_json::{Value, json};

use super::{days_ago, object};
use crate::sandbox::Api;
use crate::sandbox::stand_ins::clusternet::children;

const CLUSTERS: [(&str, &str); 4] = [
    ("clusternet-5l82l", "edge-berlin"),
    ("clusternet-9jpn4", "edge-lyon"),
    ("clusternet-q7w2x", "edge-porto"),
    ("clusternet-t4m6c", "edge-turin"),
];

pub fn plant(api: &Api) {
    api.plant(object("v1 Namespace", "fleet", 200, json!({})));
    for (namespace, name) in CLUSTERS {
        api.plant(object("v1 Namespace", namespace, 180, json!({})));
        api.plant(object(
            "clusters.clusternet.io/v1beta1 ManagedCluster",
            &format!("{namespace}/{name}"),
            180,
            json!({"spec": {"syncMode": "Pull"}}),
        ));
    }
    for (name, chart, days, clusters) in
        [("checkout", "checkout", 90, 2), ("internal", "postgres", 153, 4), ("telemetry", "collector", 61, 3)]
    {
        api.plant(object("apps.clusternet.io/v1alpha1 HelmChart", &format!("fleet/{chart}"), 170, json!({})));
        let feed = json!({
            "apiVersion": "apps.clusternet.io/v1alpha1",
            "kind": "HelmChart",
            "namespace": "fleet",
            "name": chart,
        });
        let bound: Value = CLUSTERS[..clusters].iter().map(|(namespace, name)| format!("{namespace}/{name}")).collect();
        let rest = json!({"spec": {"feeds": [feed]}, "status": {"bindingClusters": bound}});
        grow(api, object("apps.clusternet.io/v1alpha1 Subscription", &format!("fleet/{name}"), days, rest));
    }
}

fn grow(api: &Api, parent: Value) {
    let parent = api.plant(parent);
    for mut child in children(&parent) {
        let recreated = child["metadata"]["name"] == "internal-helm";
        child["metadata"]["creationTimestamp"] =
            if recreated { days_ago(7) } else { parent["metadata"]["creationTimestamp"].clone() };
        grow(api, child);
    }
}
