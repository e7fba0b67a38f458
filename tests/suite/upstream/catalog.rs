use tenure::areas::catalog::parse_catalog;

use super::{path, plane};
use crate::support::catalog::*;
use crate::support::objects::*;
use crate::support::*;

const NAMESPACES: [&str; 4] = ["namespace-1", "namespace-2", "namespace-3", "namespace-4"];
const SHARES: [&[&str]; 4] = [&["plan-A"], &["plan-A"], &["plan-A", "plan-B"], &[]];

fn names(rows: &Value, pointer: &str) -> Vec<String> {
    rows.as_array().unwrap().iter().map(|it| it.pointer(pointer).unwrap().as_str().unwrap().into()).collect()
}

fn the_tables_show_the_example(home: &Home) {
    for (name, share) in NAMESPACES.into_iter().zip(SHARES) {
        assert_eq!(names(&home.run(&format!("get plans -n {name} -o json")).exits(0).json(), "/plan"), share);
    }
    home.run("check").exits(0);
}

#[test]
#[ignore = "needs ../shared/upstream and a control plane"]
fn admission_gives_the_example_in_every_style() {
    let plane = plane(&["servicecatalog"]);
    let (admin, home, offers) = (plane.admin(), plane.home(), two_plans());
    admin.create_all(NAMESPACES.map(|name| namespace(name, "")));
    admin.create_all(stocked(broker("shared", json!({})), &offers));
    let older = admin.create(instance("namespace-4/older", &offers[1]));
    home.write("shared.json", visibility("shared", example()).to_string());
    home.run("visibility apply -f shared.json --yes").exits(0).says("Becomes hidden").says("namespace-4/older");

    for ((name, share), offer) in itertools::iproduct!(NAMESPACES.into_iter().zip(SHARES), &offers) {
        for spec in styles(offer) {
            let asked = service("ServiceInstance", &format!("{name}/new"), spec);
            assert_eq!(admin.admits(&asked), share.contains(&offer.plan.as_str()), "{asked}");
        }
    }
    assert_eq!(home.run("check -o json").exits(1).findings("plan-visibility"), ["namespace-4/older"]);
    assert_eq!(
        [admin.patch(&older, json!({"spec": {"parameters": {"a": "b"}}})).0, admin.delete(&older).0],
        [200, 200]
    );
    the_tables_show_the_example(&home);
    home.run("visibility apply -f shared.json --yes").exits(0).omits("create ").omits("update ");
}

#[test]
#[ignore = "needs ../shared/upstream and a control plane"]
fn a_broker_with_the_extra_fields_gives_the_example_by_managed_brokers() {
    let plane = plane(&["servicecatalog"]);
    let (admin, home, offers) = (plane.admin(), plane.home(), two_plans());
    admin.create_all(NAMESPACES.map(|name| namespace(name, "")));
    let source = broker("shared", json!({"catalogRestrictions": example(), "insecureSkipTLSVerify": true}));
    home.write("shared.json", source.to_string());
    home.run("visibility apply -f shared.json --yes").exits(0);

    let all = |plural: &str| admin.get(&format!("/apis/servicecatalog.k8s.io/v1beta1/{plural}")).1["items"].clone();
    let copy = |name: &str| service("ServiceBroker", &format!("{name}/shared"), json!({}));
    assert_eq!(names(&all("servicebrokers"), "/metadata/namespace"), NAMESPACES[..3]);
    NAMESPACES[..3].iter().map(|name| copy(name)).chain([source.clone()]).for_each(|it| admin.relist(&it, &offers));
    assert_eq!(all("clusterserviceplans"), json!([]));
    for (name, share) in NAMESPACES.into_iter().zip(SHARES) {
        assert_eq!(names(&all(&format!("namespaces/{name}/serviceplans")), "/spec/externalName"), share);
    }
    the_tables_show_the_example(&home);

    admin.patch(&source, json!({"spec": {"insecureSkipTLSVerify": null}}));
    home.run("controller --once").exits(0);
    assert!(!all("servicebrokers").to_string().contains("insecureSkipTLSVerify"));
    admin.patch(&source, json!({"spec": {"relistBehavior": "Manual"}}));
    home.run("controller --once").exits(0);
    assert_eq!(names(&all("servicebrokers"), "/spec/relistBehavior"), ["Manual"; 3]);

    let spec = json!({"serviceClassExternalName": "db", "servicePlanExternalName": "plan-A"});
    let live = admin.create(service("ServiceInstance", "namespace-2/live", spec));
    home.run("delete clusterservicebroker shared --confirm shared").exits(3).says("namespace-2/live");
    admin.delete(&source);
    home.run("controller --once").exits(0);
    assert_eq!(names(&all("servicebrokers"), "/metadata/namespace"), ["namespace-2"]);
    admin.delete(&live);
    home.run("controller --once").exits(0);
    assert_eq!(all("servicebrokers"), json!([]));
}

#[test]
#[ignore = "needs ../shared/upstream"]
fn the_published_catalogs_and_objects_load() {
    for file in std::fs::read_dir(path("samples/servicecatalog/catalogs")).unwrap() {
        let offers = parse_catalog(&std::fs::read(file.unwrap().path()).unwrap()).unwrap();
        assert!(offers.len() > 1 && offers.iter().all(|it| it.plan_object.len() <= 63));
    }
    let folder = path("samples/servicecatalog/svcat-responses");
    Home::new().run(&format!("get instances --from {}", folder.display())).exits(0).says("ups-instance");
}
