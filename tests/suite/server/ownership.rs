use std::sync::Once;

use crate::support::objects::*;
use crate::support::*;

/// The enforced plane, with tenants blue and green.
pub fn fenced() -> &'static Plane {
    static TENANTS: Once = Once::new();
    TENANTS.call_once(|| enrol(Plane::enforced()));
    Plane::enforced()
}

fn enrol(plane: &Plane) {
    for tenant in ["blue", "green"] {
        plane.home().run(&format!("tenant create {tenant} --group {tenant}-team --yes")).exits(0);
        eventually("members may create", || plane.user(tenant).can("create", "", "namespaces", ""));
    }
}

#[track_caller]
fn refused((code, reply): (u16, Value), words: &str) {
    assert!(code == 403 && reply["message"].as_str().unwrap().contains(words), "{code} {reply}");
}

fn labels(labels: Value) -> Value {
    json!({"metadata": {"labels": labels}})
}

#[test]
#[ignore = "needs a control plane"]
fn a_members_own_namespace_is_created_used_and_deleted_to_the_end() {
    let (plane, blue) = (fenced(), fenced().user("blue"));
    let own =
        merged(namespace("blue-own", "blue"), labels(json!({"pod-security.kubernetes.io/enforce": "restricted"})));
    assert_eq!(blue.post(&own).0, 201);
    refused(blue.post(&config_map("blue-own/map")), "cannot create");
    plane.home().run("controller --once").exits(0).says("create RoleBinding blue-own/tenure:tenant:blue:admin");
    eventually("blue is bound", || {
        blue.can("delete", "", "namespaces", "blue-own") && blue.can("create", "", "configmaps", "blue-own")
    });
    assert_eq!(blue.post(&config_map("blue-own/map")).0, 201);
    assert_eq!(blue.patch(&own, labels(json!({"colour": "navy"}))).0, 200);
    assert_eq!(blue.delete(&own).0, 200);
    eventually("it is gone", || plane.admin().find(&own).is_none());
}

#[test]
#[ignore = "needs a control plane"]
fn no_verb_or_subresource_gets_a_member_past_the_rule() {
    let (plane, admin, green) = (fenced(), fenced().admin(), fenced().user("green"));
    let strict = labels(json!({"pod-security.kubernetes.io/enforce": "baseline"}));
    let [own, theirs, nobodys] =
        [merged(namespace("g-own", "green"), strict), namespace("g-theirs", "blue"), namespace("g-nobodys", "")]
            .map(|it| admin.create(it));
    // The home-made grant that makes RBAC alone useless.
    let resources = ["namespaces", "namespaces/status", "namespaces/finalize"];
    admin.grant("green-wide", "green-team", json!([{"apiGroups": [""], "resources": resources, "verbs": ["*"]}]));
    eventually("the grant applies", || green.can("delete", "", "namespaces", "g-theirs"));

    let dangling =
        json!({"metadata": {"ownerReferences": [{"apiVersion": "v1", "kind": "Namespace", "name": "x", "uid": "0"}]}});
    for (target, patch, words) in [
        (&theirs, labels(json!({"a": "b"})), "not a member of tenant blue"),
        (&theirs, labels(json!({TENANT: "green"})), "not a member of tenant blue"),
        (&nobodys, labels(json!({TENANT: "green"})), "belongs to no tenant"),
        (&nobodys, labels(json!({"a": "b"})), "belongs to no tenant"),
        (&own, labels(json!({TENANT: "blue"})), "only an admin changes"),
        (&own, labels(json!({TENANT: null})), "only an admin changes"),
        (&own, labels(json!({"pod-security.kubernetes.io/enforce": "privileged"})), "pod security"),
        (&own, labels(json!({"pod-security.kubernetes.io/enforce": null})), "pod security"),
        (&own, labels(json!({"kustomize.toolkit.fluxcd.io/reconcile": "disabled"})), "steers"),
        (&own, labels(json!({"kustomize.toolkit.fluxcd.io/name": "any"})), "steers"),
        (&own, labels(json!({"istio-injection": "disabled"})), "steers"),
        (&own, json!({"metadata": {"annotations": {"field.cattle.io/projectId": "c:p"}}}), "steers"),
        (&own, dangling.clone(), "owner reference"),
    ] {
        refused(green.patch(target, patch.clone()), words);
        for subresource in ["", "/status", "/finalize"] {
            refused(
                green.send(
                    "PUT",
                    &format!("{}{subresource}", green.path(target)),
                    &merged(admin.find(target).unwrap(), patch.clone()),
                ),
                words,
            );
        }
    }
    let harmless = labels(json!({"app.kubernetes.io/part-of": "shop", "notistio.io/a": "b", "team": "x"}));
    assert_eq!(green.patch(&own, harmless).0, 200);
    refused(green.delete(&theirs), "namespace-ownership");
    refused(green.delete(&nobodys), "namespace-ownership");
    refused(green.post(&namespace("g-new", "blue")), "not a member of tenant blue");
    refused(
        green.post(&namespace("g-new", "")),
        "{apiVersion: v1, kind: Namespace, metadata: {name: g-new, labels: {toolkit.fluxcd.io/tenant:",
    );
    refused(green.post(&namespace("kube-new", "green")), "reserved");
    refused(green.post(&merged(namespace("g-new", "green"), dangling)), "owner reference");
    plane.home().run("--context green namespace create g-new --tenant blue --yes").exits(3).says("namespace-ownership");

    for context in ["admin", "operator"] {
        let (admin, made) = (plane.user(context), namespace(&format!("kube-{context}"), "blue"));
        let edit = labels(json!({TENANT: "green", "pod-security.kubernetes.io/enforce": "privileged"}));
        assert_eq!([admin.post(&made).0, admin.patch(&made, edit).0, admin.delete(&made).0], [201, 200, 200]);
    }
}

#[test]
#[ignore = "needs a control plane"]
fn tenants_need_the_policy_and_stay_apart_without_it() {
    let plane = Plane::start(&[]);
    let (home, blue) = (plane.home(), plane.user("blue"));
    let theirs = plane.admin().create(namespace("labelled-first", "green"));
    home.run("tenant create blue --group blue-team --yes").exits(3).says("enforce install");
    home.run("enforce install --warn --yes").exits(0);
    home.run("tenant create blue --group blue-team --yes").exits(3);
    home.run("enforce install --yes").exits(0);
    enrol(&plane);
    eventually("a labelled namespace is served at once", || {
        plane.user("green").can("create", "", "secrets", "labelled-first")
    });

    home.run("namespace create shop --tenant bleu --yes").exits(2).says("there is no tenant bleu");
    home.run("namespace create labelled-first --tenant blue --yes").exits(3).says("exists already");
    home.run("namespace create shop --tenant blue --yes").exits(0);
    home.run("tenant members blue --user viewer --service-account shop:ci --yes")
        .exits(0)
        .says("ServiceAccount shop/ci");
    eventually("the new member is bound", || plane.user("viewer").can("create", "", "secrets", "shop"));
    home.run("tenant members blue --user viewer --remove --yes").exits(0);
    eventually("the member is unbound", || !plane.user("viewer").can("create", "", "secrets", "shop"));

    // The account of a tenant's own Flux labels what it applies, and nothing for another Flux.
    let account = super::revocation::posing(&plane, "system:serviceaccount:shop:ci");
    let applied = |by: &str| merged(namespace("applied", "blue"), applied_by(by));
    refused(account.post(&applied("flux-system/apps")), "steers");
    assert_eq!(account.post(&applied("shop/apps")).0, 201);

    let bindings = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings";
    plane.admin().send("DELETE", &format!("{bindings}/tenure-namespace-ownership"), &json!({}));
    home.run("check").exits(1).says("lets members create any namespace");
    home.run("controller --once").exits(4).says("nobody gains access").omits("create RoleBinding");
    home.run("enforce install --yes").exits(0).says("applied, with labels");
    home.run("controller --once").exits(0).says("create RoleBinding applied/");

    home.run("enforce uninstall --confirm admin").exits(0).says("can then create no namespace");
    eventually("the door is shut", || !blue.can("create", "", "namespaces", ""));
    home.run("tenant members blue --service-account shop:ci --remove --yes").exits(0);
    assert!(!blue.can("create", "", "namespaces", ""));
    home.run("check").exits(0);
    refused(blue.delete(&theirs), "cannot delete");
    refused(blue.patch(&theirs, labels(json!({TENANT: "blue"}))), "cannot patch");

    home.run("tenant delete blue --confirm blue").exits(0).says("Namespace shop");
    eventually("blue has nothing", || {
        !blue.can("create", "", "secrets", "shop") && !blue.can("create", "", "namespaces", "")
    });
    assert!(plane.admin().find(&namespace("shop", "")).is_some());
}
