use crate::support::objects::*;
use crate::support::*;

#[track_caller]
fn denied((code, reply): (u16, Value), words: &str) {
    assert!(code == 403 && reply["message"].as_str().unwrap().contains(words), "{code} {reply}");
}

fn spec(spec: Value) -> Value {
    json!({"spec": spec})
}

#[test]
#[ignore = "needs a control plane"]
fn the_server_holds_kubectl_to_restrictions_in_either_form() {
    let admin = Plane::enforced().admin();
    for (form, restriction) in [("native", native()), ("legacy", legacy())] {
        let new = |name: &str, region, seed, spec| shoot(&format!("probed/{form}-{name}"), region, seed, spec);
        denied(
            admin.post(&new("x", "eu", "plain", restriction.clone())),
            "needs eu-access-only; seed plain does not offer it",
        );
        denied(admin.post(&new("x", "us", "eu", restriction.clone())), "region us does not comply");
        let own_profile =
            merged(restriction.clone(), json!({"cloudProfile": {"kind": "NamespacedCloudProfile", "name": "own"}}));
        denied(admin.post(&new("x", "us", "", own_profile)), "region us does not comply");

        let unbound = admin.create(new("unbound", "eu", "", restriction.clone()));
        denied(admin.patch(&unbound, spec(json!({"seedName": "plain"}))), "seed plain does not offer it");
        assert_eq!(admin.patch(&unbound, spec(json!({"seedName": "eu"}))).0, 200);
        denied(admin.patch(&unbound, spec(json!({"seedName": "plain"}))), "tenure shoot targets");
        denied(
            admin.patch(&unbound, spec(json!({"accessRestrictions": null, "seedSelector": null}))),
            "takes break-glass",
        );

        denied(
            admin.patch(&admin.create(new("wrong", "eu", "plain", json!({}))), spec(restriction.clone())),
            "migrate the control plane first",
        );
        assert_eq!(admin.patch(&admin.create(new("right", "eu", "eu", json!({}))), spec(restriction)).0, 200);
    }
    let line = "shoot unrestrict legacy-right -n probed --break-glass shoot-restriction-kept --reason test --confirm \
        legacy-right";
    Plane::enforced().home().run(line).exits(0);
}

#[test]
#[ignore = "needs a control plane"]
fn a_shoot_that_no_longer_complies_can_still_be_edited_and_deleted() {
    let admin = Plane::enforced().admin();
    let [seed, profile] = [seed("lapsing", native()), profile("lapsing")].map(|it| admin.create(it));
    let placed =
        admin.create(shoot("probed/lapsed", "eu", "lapsing", merged(native(), json!({"cloudProfileName": "lapsing"}))));
    admin.patch(&seed, spec(json!({"accessRestrictions": null})));
    admin.patch(&profile, spec(json!({"regions": []})));
    let twin = merged(placed.clone(), json!({"metadata": {"name": "twin", "uid": null, "resourceVersion": null}}));
    eventually("the server knows", || {
        admin.send("POST", &format!("{}?dryRun=All", admin.collection(&twin)), &twin).0 == 403
    });
    assert_eq!([admin.patch(&placed, spec(json!({"purpose": "testing"}))).0, admin.delete(&placed).0], [200, 200]);
}

#[test]
#[ignore = "needs a control plane"]
fn without_binding_the_shoot_itself_is_never_patched_and_a_dropped_change_is_no_success() {
    let (admin, proxy) = (Plane::enforced().admin(), Proxy::new(Plane::enforced()));
    let (home, stuck) = (proxy.home(), admin.create(shoot("probed/stuck", "eu", "plain", json!({}))));
    let migrate = || home.run("shoot migrate stuck -n probed --to eu --yes");
    migrate().exits(3).says("does not serve shoots/binding");
    assert_eq!(proxy.requests(|seen| seen.is_write && !seen.is_bookkeeping()), [""; 0]);

    proxy.on(move |seen| if seen.url.contains("/binding") { Fate::Reply(200, stuck.clone()) } else { Fate::Pass });
    migrate().exits(4).says("does not show the change");
    assert_eq!(home.outcomes().pop().unwrap(), "failed");

    proxy.on(|seen| {
        if seen.method == "PATCH" {
            Fate::Reply(422, json!({"message": "spec.seedSelector: cannot be changed"}))
        } else {
            Fate::Pass
        }
    });
    admin.create(shoot("probed/frozen", "eu", "eu", legacy()));
    home.run("shoot convert frozen -n probed --yes")
        .exits(3)
        .says("dry-run")
        .says("spec.seedSelector: cannot be changed");
}
