//! Break-glass for admins whose rights do not come from RBAC, on a real API server that is set up as each service does.

use crate::support::objects::*;
use crate::support::*;

const OID: &str = "62103f2e-051d-48cc-af47-b1ff3deec630";
const RULE: &str = "intermediate-protected";

fn authenticate(mut review: Value) -> Value {
    let user = match review["spec"]["token"].as_str() {
        Some("aks") => json!({"username": "ada@example.com", "extra": {"oid": [OID]}}),
        Some("eks") => json!({"username": "arn:aws:sts::1:assumed-role/admin/eve", "uid": "aws-iam-authenticator:1:A"}),
        _ => Value::Null,
    };
    review["status"] = json!({"authenticated": !user.is_null(), "user": user});
    review
}

/// Azure's guard fails without the `oid` extra. EKS applies its access policies only to the caller that it authenticated.
fn authorize(mut review: Value) -> (u16, Value) {
    let spec = review["spec"].clone();
    let is_azures = spec["user"].as_str().unwrap().contains('@');
    if is_azures && spec["extra"]["oid"][0] != OID {
        return (
            400,
            json!({"kind": "Status", "code": 400, "message": "oid info not sent from authentication module"}),
        );
    }
    review["status"] = json!({"allowed": is_azures || spec["uid"] == "aws-iam-authenticator:1:A"});
    (200, review)
}

/// Teleport impersonates each user itself. It takes only the user and groups of their roles, and no other such header.
fn teleport(plane: &Plane, group: &'static str) -> Proxy {
    let proxy = Proxy::with_tls(plane);
    proxy.on(move |seen| {
        let is_allowed = |name: &str, value| {
            matches!((name, value), ("impersonate-user", "tom")) || (name, value) == ("impersonate-group", group)
        };
        let mut asked = seen.headers.iter().map(|(name, value)| (name.as_str(), value.to_str().unwrap_or_default()));
        if let Some((name, _)) =
            asked.find(|(name, value)| name.starts_with("impersonate-") && !is_allowed(name, *value))
        {
            let message = format!("impersonation request has been denied, unsupported impersonation header {name:?}");
            return Fate::Reply(403, json!({"kind": "Status", "code": 403, "message": message}));
        }
        Fate::Rewrite(Box::new(move |request| {
            request.headers.insert("impersonate-user", "tom".parse().unwrap());
            request.headers.insert("impersonate-group", group.parse().unwrap());
        }))
    });
    proxy
}

fn break_glass_row(home: &Home) -> String {
    home.run("doctor -o csv").out.lines().find(|line| line.contains("break glass")).unwrap().to_owned()
}

#[test]
#[ignore = "needs a control plane and kubectl"]
fn an_admin_breaks_glass_behind_aks_eks_and_teleport_and_the_server_records_who_and_why() {
    let plane = Plane::start(&SYSTEMS);
    let hooks =
        serve_json(
            |_, review| if review["kind"] == "TokenReview" { (200, authenticate(review)) } else { authorize(review) },
        );
    let hooks = json!({
        "current-context": "hooks",
        "clusters": [{"name": "hooks", "cluster": {"server": hooks}}],
        "contexts": [{"name": "hooks", "context": {"cluster": "hooks"}}],
    });
    plane.files.write("hooks", hooks.to_string());
    plane.add_flags(
        "--authentication-token-webhook-config-file hooks --authentication-token-webhook-version v1 \
         --authorization-mode Webhook --authorization-webhook-config-file hooks --authorization-webhook-version v1",
    );
    let admin = plane.admin();
    plant_probe_material(&admin);
    plane.home().run("enforce install --yes").exits(0);
    let with_user = |user: Value| {
        let mut config = plane.kubeconfig();
        config["users"][0]["user"] = user;
        Home::with_kubeconfig(&config)
    };
    let proxy = teleport(&plane, "operators");
    for (service, home, user) in [
        ("aks", with_user(json!({"token": "aks"})), "ada@example.com"),
        ("eks", with_user(json!({"token": "eks"})), "arn:aws:sts::1:assumed-role/admin/eve"),
        ("teleport", proxy.home(), "tom"),
    ] {
        assert!(break_glass_row(&home).contains("a dry run passes, directly"), "{}", break_glass_row(&home));
        let [_, base, description, _] = plant_tree(&admin, service);
        let delete = format!("delete description app-helm -n {service}-child --confirm app-helm");
        home.run(&delete).exits(3);
        home.run(&format!("{delete} --break-glass {RULE} --reason '{service} is wedged, señor'")).exits(0);
        assert!(admin.find(&description).is_none() && admin.delete(&base).0 == 403);
        let is_it = |it: &Value| it["verb"] == "delete" && it["auditID"] == home.audit().pop().unwrap()["id"];
        eventually("the server's audit log has it", || plane.audit_log().iter().any(is_it));
        let record = plane.audit_log().into_iter().find(is_it).unwrap();
        assert!(record["userAgent"].as_str().unwrap().ends_with(&format!("{RULE}: {service} is wedged, señor)")));
        assert!([&record["user"], &record["impersonatedUser"]].iter().any(|it| it["username"] == user), "{record}");

        // An update carries its mark in another option than a delete.
        admin.create(seed(service, native()));
        admin.create(shoot(&format!("{service}/kept"), "eu", service, native()));
        let glass = "--break-glass shoot-restriction-kept --reason 'no EU data' --confirm kept";
        home.run(&format!("shoot unrestrict kept -n {service} {glass}")).exits(0);
    }

    // The marks do nothing for whoever could not switch the policy off.
    let [.., description, _] = plant_tree(&admin, "rota");
    admin.grant(
        "rota",
        "sre",
        json!([{"apiGroups": ["", "apps.clusternet.io"], "resources": ["*"], "verbs": ["get", "list", "delete"]}]),
    );
    let used = proxy.applied().into_iter().find(|it| it.method == "DELETE").unwrap().body["gracePeriodSeconds"].clone();
    let marked = |user: &User| {
        user.send("DELETE", &admin.path(&description), &json!({"gracePeriodSeconds": used, "dryRun": ["All"]}))
    };
    eventually("the right applies", || marked(&plane.user("oncall")).1.to_string().contains("denied request"));
    assert_eq!(marked(&admin).0, 200);

    admin.apply_all(&plane.home().run("enforce export --break-glass-for tom=sre").exits(0).out);
    let on_call = teleport(&plane, "sre").home();
    eventually("doctor says what to grant", || {
        break_glass_row(&on_call).contains("right to delete validatingadmission")
    });
    assert!(break_glass_row(&plane.home()).contains("a dry run passes, by impersonation"));

    // A refusal that tenure has never heard of is no proof that break-glass works.
    let gateway = Proxy::new(&plane);
    gateway
        .on(|seen| if seen.url.contains("dryRun") { Fate::Reply(418, json!({"message": "odd"})) } else { Fate::Pass });
    assert!(break_glass_row(&gateway.home()).contains(",no,odd"));

    let groups = ["system:masters".to_owned(), format!("tenure:break-glass:{RULE}")];
    let recipe = json!({"token": "admin-token", "as": "admin", "as-groups": groups, "as-user-extra": {"tenure.dev/reason": ["why"]}});
    tool(&with_user(recipe), "kubectl delete description app-helm -n rota-child --wait=false");
    assert!(!admin.is_intact(&description));
}
