use crate::support::objects::*;
use crate::support::*;

#[test]
#[ignore = "needs a control plane"]
fn rows_go_stale_while_the_server_is_down_and_follow_it_again_after() {
    let plane = Plane::start(&[]);
    let (admin, home) = (plane.admin(), plane.home());
    admin.create(namespace("restart-before", ""));
    let mut console = Console::open(&home, "namespaces");
    console.filter("restart-").shows("restart-before").shows("admin ✓ live");
    plane.kill_api();
    console.shows("admin ! stale").shows("restart-before");
    plane.start_api();
    admin.create(namespace("restart-after", ""));
    console.shows("restart-after").shows("admin ✓ live").hides("stale");
}

/// Rows stay, as stale, while the fault lasts. What changed meanwhile shows afterwards.
fn recovers_from(name: &str, fault: impl FnOnce(&Proxy)) {
    let (admin, proxy) = (Plane::shared().admin(), Proxy::new(Plane::shared()));
    let sync = |which: &str| kustomization(&format!("{name}/{which}"), json!({}), &[]);
    admin.create_all([namespace(name, ""), sync("ghost")]);
    let home = proxy.home();
    let mut console = Console::open(&home, "kustomizations");
    console.filter(name).shows("ghost").shows("proxied ✓ live").hides("loading");
    fault(&proxy);
    console.shows("proxied ! stale").shows("ghost");
    admin.delete(&sync("ghost"));
    admin.create(sync("meanwhile"));
    proxy.on(|_| Fate::Pass);
    console.shows("meanwhile").hides("ghost").shows("proxied ✓ live");
}

#[test]
#[ignore = "needs a control plane"]
fn a_silently_dead_connection_is_noticed_and_leaves_no_ghost() {
    recovers_from("silenced", Proxy::freeze);
}

#[test]
#[ignore = "needs a control plane"]
fn a_server_that_sheds_load_is_waited_for() {
    for code in [429, 503] {
        recovers_from(&format!("shed-{code}"), |proxy| {
            proxy.on(move |_| Fate::Reply(code, json!({"message": "try again later"})));
        });
    }
}

#[test]
#[ignore = "needs a control plane"]
fn a_write_whose_reply_is_lost_is_read_back_and_not_made_twice() {
    let (admin, proxy) = (Plane::shared().admin(), Proxy::new(Plane::shared()));
    let home = proxy.home();
    let target = admin.create_all([namespace("unanswered", ""), config_map("unanswered/settings")]).remove(1);
    let is_deletion = |seen: &Seen| seen.is_write && seen.method == "DELETE";
    proxy.on(move |seen| if is_deletion(seen) { Fate::PassThenCut(Box::new(|| {})) } else { Fate::Pass });
    home.run("delete configmap settings -n unanswered --confirm settings").exits(0);
    assert_eq!(admin.find(&target), None);
    assert_eq!(proxy.requests(is_deletion).len(), 1);
    assert_eq!(home.outcomes(), ["intent", "done"]);
    home.run("audit verify").exits(0);
}

#[test]
#[ignore = "needs a control plane"]
fn of_two_operators_on_one_target_the_later_is_refused() {
    let plane = Plane::start(&[tenure::sandbox::System::Catalog]);
    let (admin, first, second) = (plane.admin(), plane.home(), plane.home());
    let declared = catalog::visibility("shared", json!({"tenants": ["blue", "green"]}));
    admin.create_all(catalog::stocked(catalog::broker("shared", json!({})), &catalog::two_plans()));
    admin.create_all([namespace("shop", "blue"), namespace("crm", "green")]);
    first.write("shared.json", declared.to_string());
    first.run("visibility apply -f shared.json --yes").exits(0);

    let mut console = Console::open(&first, "plans");
    console.shows("Plans [2]").hides("loading").press("enter").shows("for blue is visible");
    console.press("space enter").shows("[ Confirm ]");
    second.run("--context operator visibility revoke shared --plan plan-B --tenant green --yes").exits(0);
    let spec = admin.find(&declared).unwrap()["spec"].clone();
    console.confirm("").shows("was changed meanwhile");
    assert_eq!(admin.find(&declared).unwrap()["spec"], spec);
    assert_eq!(first.outcomes().pop().unwrap(), "refused");
}

#[test]
#[ignore = "needs a control plane"]
fn kinds_that_come_and_go_are_followed_past_a_malformed_object_and_a_broken_aggregated_api() {
    let plane = Plane::start(&[]);
    let (admin, home) = (plane.admin(), plane.home());
    let service = json!({"name": "none", "namespace": "default"});
    let spec = json!({
        "group": "broken.example",
        "version": "v1",
        "service": service,
        "groupPriorityMinimum": 1,
        "versionPriority": 1,
    });
    admin.create(object("apiregistration.k8s.io/v1 APIService", "v1.broken.example", json!({"spec": spec})));
    let mut console = Console::open(&home, "kustomizations");
    console.shows("Not installed");

    let crds = tenure::sandbox::crds(tenure::sandbox::System::Flux);
    plane.install(crds.clone());
    admin.create(kustomization("default/sound", json!({}), &[]));
    admin.create(kustomization("default/odd", json!({"prune": "perhaps"}), &[]));
    console.shows("sound").shows("default/odd cannot be read");
    home.run("get kustomizations").exits(4).says("sound").says("default/odd cannot be read");

    crds.iter().for_each(|crd| drop(admin.delete(crd)));
    console.shows("Not installed").hides("sound");
}

#[test]
#[ignore = "needs a control plane"]
fn an_expired_watch_is_listed_again_and_leaves_no_ghost() {
    let (admin, proxy) = (Plane::shared().admin(), Proxy::new(Plane::shared()));
    let sync = |which: &str| kustomization(&format!("expired/{which}"), json!({}), &[]);
    admin.create_all([namespace("expired", ""), sync("ghost")]);
    let gone =
        json!({"type": "ERROR", "object": {"kind": "Status", "code": 410, "message": "too old resource version"}});
    proxy.on(move |seen| if seen.url.contains("watch=") { Fate::Reply(200, gone.clone()) } else { Fate::Pass });
    let home = proxy.home();
    let mut console = Console::open(&home, "kustomizations");
    console.filter("^expired").shows("ghost");
    admin.delete(&sync("ghost"));
    admin.create(sync("meanwhile"));
    console.shows("meanwhile").hides("ghost");
    proxy.on(|_| Fate::Pass);
    console.shows("proxied ✓ live");
}

#[test]
#[ignore = "needs a control plane"]
fn with_a_full_disk_under_the_audit_log_nothing_is_sent() {
    let (admin, home) = (Plane::shared().admin(), Plane::shared().home());
    let target = admin.create_all([namespace("full-disk", ""), config_map("full-disk/settings")]).remove(1);
    std::fs::create_dir_all(home.path("state/tenure")).unwrap();
    std::os::unix::fs::symlink("/dev/full", home.path("state/tenure/audit.jsonl")).unwrap();
    home.run("delete configmap settings -n full-disk --confirm settings").exits(3).says("so nothing was sent");
    assert!(admin.is_intact(&target));
}

#[test]
#[ignore = "needs a control plane"]
fn throttling_is_waited_out_for_every_verb() {
    let (proxy, admin) = (Proxy::new(Plane::shared()), Plane::shared().admin());
    let target = admin.create(config_map("default/throttled"));
    let mut turn = 0;
    proxy.on(move |seen| {
        turn += usize::from(seen.method != "GET");
        if seen.method != "GET" && turn % 6 != 0 { Fate::Throttle(0) } else { Fate::Pass }
    });
    proxy.home().run("delete cm/throttled -n default --confirm throttled").exits(0);
    assert_eq!(admin.find(&target), None);
    let events = admin.get("/api/v1/namespaces/default/events?fieldSelector=involvedObject.name=throttled").1;
    assert_eq!(events["items"][0]["involvedObject"]["uid"], target["metadata"]["uid"]);
}
