//! Helm and the volume controller judge what goes with a release and with a claim.

use tenure::sandbox::System;

use crate::support::controllers::*;
use crate::support::objects::*;
use crate::support::*;

#[test]
#[ignore = "needs a control plane"]
fn a_volume_goes_by_its_reclaim_policy_and_only_with_its_own_claim() {
    const TYPES: [&str; 2] = ["v1 PersistentVolumeClaim", "v1 PersistentVolume"];
    let plane = Plane::start(&[]);
    let controllers = "--controllers persistentvolume-binder,pvc-protection,pv-protection";
    plane.run(
        "kube-controller-manager",
        &format!("--kubeconfig kubeconfig --secure-port 0 --leader-elect=false {controllers}"),
    );
    let (admin, home) = (plane.admin(), plane.home());
    admin.create(namespace("stored", ""));
    let claim = |name: &str, volume: &str| {
        let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}, "volumeName": volume});
        admin.create(object("v1 PersistentVolumeClaim", &format!("stored/{name}"), json!({"spec": spec})))
    };
    // The controller deletes a host path only if it is below /tmp.
    let disks = tempfile::tempdir_in("/tmp").unwrap();
    for (name, policy) in [("scratch", "Delete"), ("archive", "Retain")] {
        let spec = json!({
            "capacity": {"storage": "1Gi"},
            "accessModes": ["ReadWriteOnce"],
            "hostPath": {"path": disks.path().join(name)},
            "persistentVolumeReclaimPolicy": policy,
        });
        admin.create(object("v1 PersistentVolume", name, json!({"spec": spec})));
        let claim = claim(name, name);
        eventually("it is bound", || admin.find(&claim).unwrap()["status"]["phase"] == "Bound");
    }
    claim("impostor", "scratch");
    assert_eq!(assert_deletes_as_planned(&plane, &TYPES, "pvc stored/impostor").len(), 1);
    home.run("delete namespace stored --dry-run")
        .says("by reclaim policy Retain\n  PersistentVolume archive")
        .omits("Not known");
    let lost = assert_deletes_as_planned(&plane, &[&TYPES[..], &["v1 Namespace"]].concat(), "namespace stored");
    assert!(lost.contains("PersistentVolume scratch") && !lost.contains("PersistentVolume archive"), "{lost:?}");
}

#[test]
#[ignore = "needs a control plane"]
fn a_release_takes_what_helm_uninstalls_with_or_without_an_inventory() {
    const TYPES: [&str; 2] = ["v1 ConfigMap", "apiextensions.k8s.io/v1 CustomResourceDefinition"];
    let plane = Plane::start(&[System::Flux]);
    let (admin, home) = (plane.admin(), plane.home());
    let annotated = |name: &str, key: &str, value: &str| {
        merged(config_map(&format!("default/{name}")), json!({"metadata": {"annotations": {key: value}}}))
    };
    let crd = |index: usize| tenure::sandbox::crds(System::Gardener).remove(index);
    // helm-controller labels all that a chart has but its hooks.
    let labels = json!({"helm.toolkit.fluxcd.io/name": "db", "helm.toolkit.fluxcd.io/namespace": "default"});
    let listed = [
        ("templates/plain", config_map("default/plain")),
        ("templates/kept", annotated("kept", "helm.sh/resource-policy", "keep")),
        ("templates/loud", annotated("loud", "helm.sh/resource-policy", " Keep")),
        ("templates/odd", annotated("odd", "helm.sh/resource-policy", "delete")),
        ("templates/late", config_map("default/late")),
        ("templates/crd", crd(0)),
        ("crds/crd", crd(1)),
    ];
    for (path, object) in &listed {
        home.write(
            &format!("db/{path}.yaml"),
            merged(object.clone(), json!({"metadata": {"labels": labels}})).to_string(),
        );
    }
    home.write("db/templates/hook.yaml", annotated("hook", "helm.sh/hook", "pre-install").to_string());
    home.write("db/Chart.yaml", json!({"apiVersion": "v2", "name": "db", "version": "1.0.0"}).to_string());
    tool(&home, "helm install db ./db");
    admin.patch(&config_map("default/late"), annotated("late", "helm.sh/resource-policy", "keep"));
    let release = admin.create(object("helm.toolkit.fluxcd.io/v2 HelmRelease", "default/db", json!({"spec": {}})));

    let target = "helmreleases.helm.toolkit.fluxcd.io db";
    let by_labels = planned(&home, target);
    let objects = listed.map(|(_, object)| object);
    admin.set_status(&release, json!({"inventory": tenure::sandbox::stand_ins::flux::inventory_of(&objects)}));
    assert_eq!(planned(&home, target), by_labels);
    home.run(&format!("delete {target} --dry-run")).says("Helm leaves ConfigMap default/kept");

    let types = [&TYPES[..], &["v1 Secret", "helm.toolkit.fluxcd.io/v2 HelmRelease"]].concat();
    let before = admin.census(&types, "");
    tool(&home, "helm uninstall db");
    admin.delete(&release);
    assert_eq!(lost(&before, &admin.census(&types, "")), by_labels);
}
