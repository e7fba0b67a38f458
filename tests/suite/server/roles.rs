//! Each exported role, held by someone who has no other.

use crate::support::catalog::*;
use crate::support::objects::*;
use crate::support::*;

#[test]
#[ignore = "needs a control plane"]
fn a_viewer_reads_an_operator_changes_and_only_an_admin_on_call_breaks_glass() {
    // A plane of its own, since other tests give these people other rights.
    let plane = Plane::start(&SYSTEMS);
    let (admin, home) = (plane.admin(), plane.home());
    plant_probe_material(&admin);
    home.run("--context operator enforce install --yes").exits(0);
    let [.., description, _] = plant_tree(&admin, "roles");
    home.run("--context viewer doctor").exits(4).says("ask for tenure:viewer");

    admin.apply_all(&home.run("enforce export --roles --break-glass-for oncall=sre").exits(0).out);
    admin.bind("viewers", "tenure:viewer", "viewers");
    admin.bind("green", "tenure:operator", "green-team");
    admin.bind("sre", "tenure:operator", "sre");
    eventually("the roles apply", || plane.user("oncall").can("create", "", "namespaces", ""));
    let [viewer, operator, on_call] = ["viewer", "green", "oncall"]
        .map(|context| (context, &home))
        .map(|(context, home)| move |line: &str| home.run(&format!("--context {context} {line}")));

    viewer("get search roles").exits(0).says("roles-child");
    viewer("doctor").exits(0).says("ask for tenure:operator").omits("tenure enforce install");
    viewer("tenant create shop --group shoppers --yes").exits(3).says("viewer may not create");
    viewer("delete subscription app -n roles --confirm app").exits(3).says("viewer may not delete");

    operator("doctor").exits(0).omits("ask for tenure:operator").says("--break-glass-for");
    admin.create_all(stocked(broker("shared", json!({})), &two_plans()));
    admin.create(shoot("probed/open", "eu", "eu", json!({})));
    home.write("admitted.json", visibility("shared", json!({"tenants": ["shop"]})).to_string());
    home.write("copied.json", broker("copied", json!({"catalogRestrictions": {"tenants": ["shop"]}})).to_string());
    let operations = [
        "tenant create shop --group shoppers --yes",
        "tenant create mall --group mall-team --yes",
        "namespace create till --tenant shop --yes",
        "tenant members shop --user kim --yes",
        "visibility apply -f admitted.json --yes --wait 15s",
        "visibility apply -f copied.json --yes --wait 15s",
        "shoot restrict open -n probed eu-access-only --yes",
        "namespace move till --to mall --confirm till",
        "delete subscription app -n roles --dry-run",
        "delete namespace till --dry-run",
        "tenant delete shop --confirm shop",
    ];
    let failures = operations.map(|line| (line, operator(line))).into_iter().filter(|(_, output)| output.code != 0);
    let failures: Vec<_> = failures.map(|(line, output)| format!("{line}\n{}", output.err)).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    home.run("enforce install --warn --dry-run").exits(0).says("ights over").omits("till/tenure:tenant:");
    assert!(!plane.user("green").can("delete", "admissionregistration.k8s.io", "validatingadmissionpolicies", ""));

    // An operator may not list Secrets, nor the objects of a kind that tenure does not read.
    admin.create_all([namespace("brokers", ""), broker_secret("brokers")]);
    let login = json!({"authInfo": {"bearer": {"secretRef": {"namespace": "brokers"}}}});
    let used = offers(&["queue"], &["small"]);
    admin.create_all(stocked(broker("locked", merged(locked(), login)), &used));
    admin.create(instance("roles/orders", &used[0]));
    operator("delete namespace brokers --confirm brokers").exits(3).says("broker-in-use").says("roles/orders");
    let crds = json!([{"apiGroups": ["apiextensions.k8s.io"], "resources": ["*"], "verbs": ["get", "delete"]}]);
    admin.grant("crds", "blue-team", crds);
    eventually("blue may delete CRDs", || {
        plane.user("blue").can("delete", "apiextensions.k8s.io", "customresourcedefinitions", "")
    });
    let blind = home.run("--context blue delete crd serviceinstances.servicecatalog.k8s.io --dry-run");
    blind.exits(3).says("its objects cannot be listed");
    viewer("enforce status").exits(4).says("tenure-namespace-ownership is unproved");

    operator("tenant members mall --service-account kube-system:namespace-controller --yes").exits(3).says("too wide");
    operator("tenant members mall --user kim --yes").exits(0);
    let grant =
        json!({"roleRef": {"kind": "ClusterRole", "name": "edit"}, "subjects": [{"kind": "User", "name": "kim"}]});
    admin.create(object("rbac.authorization.k8s.io/v1 RoleBinding", "till/by-hand", grant));
    // The operator may not grant this role, so its binding is deleted and not edited.
    let odd = json!({"roleRef": {"kind": "ClusterRole", "name": "system:aggregate-to-edit"}, "subjects": [{"kind": "User", "name": "kim"}]});
    let held = json!({"metadata": {"finalizers": ["example.com/keep"]}});
    let odd = admin.create(merged(object("rbac.authorization.k8s.io/v1 RoleBinding", "till/odd", odd), held));
    operator("tenant members mall --user kim --remove --yes").exits(0).says("patch RoleBinding till/by-hand");
    assert_eq!(admin.find(&odd), None);
    home.run("enforce uninstall --dry-run").exits(0).says("until it denies again\n  mall");

    let glass = "delete description app-helm -n roles-child --break-glass intermediate-protected --confirm app-helm \
                 --reason paged";
    operator(glass).exits(3).says("green may not impersonate");
    assert_eq!(admin.find(&description).map(|_| plane.user("green").delete(&description).0), Some(403));
    on_call("doctor").exits(0).omits("--break-glass-for");
    on_call(glass).exits(0);
    assert_eq!(admin.find(&description), None);
}

#[test]
#[ignore = "needs a control plane"]
fn an_operator_migrates_shoots_and_on_call_releases_finalizers() {
    let plane = Plane::start(&SYSTEMS);
    let (admin, home) = (plane.admin(), plane.home());
    plant_probe_material(&admin);
    admin.apply_all(&home.run("enforce export --roles --break-glass-for oncall=sre").exits(0).out);
    admin.bind("viewers", "tenure:viewer", "viewers");
    admin.bind("sre", "tenure:operator", "sre");
    eventually("the roles apply", || plane.user("oncall").can("create", "", "namespaces", ""));

    // A CRD has no `binding`. The server authorizes a request before it looks for one, so 404 means allowed.
    let open = admin.create(shoot("probed/open", "eu", "plain", json!({})));
    let bind = |context| plane.user(context).send("PATCH", &format!("{}/binding", admin.path(&open)), &json!({})).0;
    assert_eq!([bind("viewer"), bind("oncall")], [403, 404]);
    let migrate = |context: &str| home.run(&format!("--context {context} shoot migrate open -n probed --dry-run"));
    migrate("viewer").exits(3).says("viewer may not patch");
    migrate("oncall").exits(0).says("plain → eu").says("oncall has the rights");

    let [subscription, base, description, release] = plant_tree(&admin, "stuck");
    let of_flux = admin.create(kustomization("stuck/apps", json!({}), &[]));
    let of_catalog = admin.create(instance("stuck/orders", &two_plans()[0]));
    let stuck = [subscription, base, description, release, of_flux, of_catalog, open];
    for object in &stuck {
        admin.patch(object, json!({"metadata": {"finalizers": ["example.com/held"]}}));
    }
    for object in stuck {
        eventually("it is being deleted", || plane.user("clusternet").delete(&object).0 == 200);
        let target = tenure::engine::reference_of(&object);
        let (kind, namespace, name) =
            (format!("{}.{}", target.kind, target.group), target.key.namespace, target.key.name);
        let release = |context: &str| {
            let glass = "--break-glass finalizer-kept --reason gone";
            home.run(&format!("--context {context} release {kind} {name} -n {namespace} --confirm {name} {glass}"))
        };
        release("viewer").exits(3);
        release("oncall").exits(0);
        assert_eq!(admin.find(&object), None);
    }
}

#[test]
#[ignore = "needs a control plane"]
fn the_controller_copies_a_brokers_secret_only_with_the_rights_exported_for_it() {
    let plane = Plane::start(&[tenure::sandbox::System::Catalog]);
    let (admin, home) = (plane.admin(), plane.home());
    home.run("enforce install --yes").exits(0);
    let copied = json!({"spec": {"delivery": "Brokers", "credentials": "Copy"}});
    admin.create_all([namespace("shop", "blue"), broker_secret("default"), broker("shared", locked())]);
    admin.create(merged(visibility("shared", json!({"tenants": ["blue"]})), copied));
    let grant = |flag: &str, resource| {
        admin.apply_all(&home.run(&format!("enforce export --controller tenure:test {flag}")).exits(0).out);
        eventually("the role applies", || plane.user("controller").can("list", "", resource, ""));
    };
    let copy_after_a_pass = || {
        home.run("--context controller controller --once").exits(0);
        admin.find(&broker_secret("shop")).map(|copy| copy["data"].clone())
    };

    grant("", "namespaces");
    assert_eq!(copy_after_a_pass(), None);
    home.run("check").exits(1).says("Secrets may not be listed");

    admin.delete(&object("rbac.authorization.k8s.io/v1 ClusterRole", "tenure-controller", json!({})));
    grant("--with-secrets", "secrets");
    assert_eq!(copy_after_a_pass(), Some(broker_secret("default")["data"].clone()));
    admin.patch(&broker_secret("default"), json!({"data": {"spare": "YQ=="}}));
    eventually("the copy follows", || copy_after_a_pass().unwrap()["spare"] == "YQ==");
    admin.patch(&namespace("shop", ""), json!({"metadata": {"labels": {TENANT: "green"}}}));
    eventually("the copy goes", || copy_after_a_pass().is_none());
}
