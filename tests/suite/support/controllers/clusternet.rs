//! Clusternet's controller manager, pushing to one child cluster, which is the parent's own API server. The test does
//! the scheduler's and the agent's part: it binds Subscriptions, and reports on the cluster.

use tenure::sandbox::System;
use tenure::sandbox::stand_ins::clusternet::Clusternet;

use super::Running;
use crate::support::objects::*;
use crate::support::web::serve_folder;
use crate::support::*;

const PROGRAM: &str = "clusternet-controller-manager";
/// Each is in namespace `charts`, and installs into the namespace of its own name.
pub const CHARTS: [&str; 2] = ["web", "db"];

pub fn start() -> Running {
    let plane = Plane::start(&[System::Clusternet]);
    let admin = plane.admin();
    let repository = serve_folder(plane.files.path("charts"));
    admin.create_all(["charts", "clusternet-reserved", "clusternet-system"].map(|name| namespace(name, "")));
    for name in CHARTS {
        plane.files.write(
            &format!("{name}/Chart.yaml"),
            json!({"apiVersion": "v2", "name": name, "version": "1.4.2"}).to_string(),
        );
        let spec = json!({"repo": repository, "chart": name, "version": "1.4.2", "targetNamespace": name});
        admin.create_all([
            namespace(name, ""),
            clusternet("HelmChart", &format!("charts/{name}"), json!({"spec": spec})),
        ]);
    }
    if !super::is_installed(PROGRAM) {
        let stand_in = Clusternet::new(plane.user("clusternet").0, Some(admin.0));
        return Running::stand_in(plane, stand_in.keep_running());
    }
    tool(&plane.files, &format!("helm package {} --destination charts", CHARTS.join(" ")));
    tool(&plane.files, "helm repo index charts");
    plane
        .files
        .write("clusternet.json", merged(plane.kubeconfig(), json!({"current-context": "clusternet"})).to_string());
    let arguments = format!(
        "--kubeconfig clusternet.json --leader-elect=false --controllers '*' --bind-address 127.0.0.1 --secure-port {} \
         --feature-gates Deployer=true,FeedInUseProtection=true,FeedInventory=true",
        free_port()
    );
    plane.run(PROGRAM, &arguments);
    Running::real(plane)
}

/// Registers a cluster with this namespace, and returns its ManagedCluster.
pub fn register(plane: &Plane, name: &str) -> Value {
    let id = uuid::Uuid::new_v4();
    let labels = json!({"clusters.clusternet.io/cluster-id": id, "clusters.clusternet.io/cluster-name": "child"});
    let login =
        json!({"apiserver-advertise-url": plane.url(), "token": "admin-token", "ca.crt": plane.files.read("tls.crt")});
    let ready =
        json!({"type": "Ready", "status": "True", "lastTransitionTime": format!("{:.0}", jiff::Timestamp::now())});
    let status = json!({"appPusher": true, "conditions": [ready], "lastObservedTime": ready["lastTransitionTime"]});
    let cluster = json!({"spec": {"clusterId": id, "syncMode": "Push"}, "status": status});
    let objects = [
        namespace(name, ""),
        object("v1 Secret", &format!("{name}/child-cluster-deployer"), json!({"stringData": login})),
        merged(managed_cluster(name), cluster),
    ];
    plane.admin().create_all(objects.map(|it| merged(it, json!({"metadata": {"labels": labels}})))).pop().unwrap()
}

/// Stores an object as the hub's shadow API does, and returns the feed that names it.
pub fn feed(admin: &User, object: Value) -> Value {
    let (kind, meta) = (&object["kind"], &object["metadata"]);
    let labels = json!({
        "apps.clusternet.io/config.group": "",
        "apps.clusternet.io/config.version": "v1",
        "apps.clusternet.io/config.kind": kind,
        "apps.clusternet.io/config.name": meta["name"],
        "apps.clusternet.io/config.namespace": meta["namespace"],
    });
    let key = format!("clusternet-reserved/{}", meta["name"].as_str().unwrap());
    admin.create(clusternet("Manifest", &key, json!({"metadata": {"labels": labels}, "template": object})));
    json!({"apiVersion": "v1", "kind": kind, "name": meta["name"], "namespace": meta["namespace"]})
}
