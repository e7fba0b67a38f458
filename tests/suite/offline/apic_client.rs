//! The APIC client against the simulator: logins, trust, paging and faults.

use proptest::prelude::*;
use serde_json::json;
use tenure::sources::apic::Dn;

use crate::support::fabric::{Fabric, PASSWORD};
use crate::support::{Home, RUNTIME, eventually, pki, seeded};

#[test]
fn an_untrusted_certificate_shows_its_fingerprint_which_can_be_pinned() {
    let fabric = Fabric::new();
    let pin = &fabric.simulator.fingerprint;
    Home::output(&mut fabric.command("get apic")).exits(4).says("not trusted").says(pin);
    Home::output(&mut fabric.command(&format!("get apic --apic-fingerprint {}", "ab".repeat(32)))).exits(4).says(pin);
    assert_eq!(fabric.requests(""), 0);
    Home::output(&mut fabric.command(&format!("get apic --apic-fingerprint {pin}"))).exits(0).says("common");
    fabric.run("get apic --apic http://127.0.0.1:1").exits(2).says("https only");
}

#[test]
fn an_old_appliances_certificate_can_be_pinned_and_is_not_trusted_otherwise() {
    let fabric = Fabric::new();
    let old = pki::Request { is_v1: true, is_expired: true, key: pki::rsa(1024), ..pki::request("APIC", None) };
    let proxy = fabric.proxy_showing(old.issue());
    Home::output(&mut fabric.command_at(&proxy.url, "get apic --apic-ca apic.pem")).exits(4).says("not trusted");
    assert_eq!(fabric.requests(""), 0);
    Home::output(&mut fabric.command_at(&proxy.url, "get apic --apic-ca proxy.pem")).exits(0).says("common");
}

#[test]
fn a_wrong_password_is_tried_once_and_never_shown() {
    let fabric = Fabric::new();
    let mut command = fabric.command("get apic --apic-ca apic.pem");
    Home::output(command.env("ACI_PASSWORD", "hunter2")).exits(4).says("incorrect").omits("hunter2");
    assert_eq!(fabric.requests("POST /api/aaaLogin"), 1);
    let mut command = fabric.command("apic restore --apic-ca apic.pem");
    Home::output(command.env("ACI_LOGIN_DOMAIN", "corp")).exits(2).says("no snapshot").omits(PASSWORD);
    let mut command = fabric.command("get apic --apic-ca apic.pem");
    Home::output(command.env("ACI_LOGIN_DOMAIN", "corp")).exits(0).says("common");
}

#[test]
fn a_dead_controller_is_passed_over() {
    let fabric = Fabric::new();
    fabric.run("get apic --apic https://127.0.0.1:1").exits(0).says("common");
}

#[test]
fn the_key_that_provisioning_makes_stays_private_and_signs_requests() {
    let fabric = Fabric::new();
    std::fs::remove_file(fabric.home.path("user.crt")).unwrap();
    let output = fabric.provision("kube", 1, json!({}));
    let key = fabric.home.read("user.key");
    let line = key.lines().nth(3).unwrap();
    output.omits(line);
    assert!(!format!("{:?}{:?}", fabric.tree(), fabric.home.audit()).contains(line));

    let logins = fabric.requests("POST /api/aaaLogin");
    let signed = |user: &str, line: &str| {
        let mut command = fabric.command(&format!("{line} --apic-ca apic.pem"));
        Home::output(command.env("ACI_USERNAME", user).env("ACI_PRIVATE_KEY", "user.key").env_remove("ACI_PASSWORD"))
    };
    fabric.home.write("b.yaml", crate::support::fabric::input("second", 2, json!({})).to_string());
    signed("kube", "apic provision -f b.yaml --yes").exits(0);
    signed("admin", "get apic").exits(4).says("forbidden");
    assert_eq!(fabric.requests("POST /api/aaaLogin"), logins);

    fabric.home.write("user.crt", key);
    fabric.try_provision("third", 3, json!({})).exits(2).says("never uploaded");
}

#[test]
fn a_large_fabric_is_read_in_ordered_pages_and_a_short_list_feeds_no_plan() {
    let fabric = Fabric::new();
    fabric.provision("kube", 1, json!({}));
    fabric.make("uni/tn-common", "fvAp", &[("name", "big")]);
    (0..1200).for_each(|n| fabric.make("uni/tn-common/ap-big", "fvAEPg", &[("name", &format!("e{n}"))]));
    let raw_object = fabric.run("get apic -o json").exits(0).out;
    fabric.simulator.state.lock().faults.largest_reply = Some(1000);
    assert_eq!(fabric.run("get apic -o json").exits(0).out, raw_object);
    assert!(
        raw_object.contains("epg-e1199")
            && fabric.simulator.state.lock().requests.iter().any(|it| it.ends_with("page=1"))
    );

    fabric.simulator.state.lock().faults.loses_objects = true;
    fabric.unprovision("kube", "").exits(4).says("incomplete");
    assert_eq!(fabric.requests("DELETE"), 0);
}

#[test]
fn throttling_is_waited_out_with_one_login_and_then_named() {
    let fabric = Fabric::new();
    fabric.simulator.state.lock().faults.throttled = 2;
    fabric.run("get apic").exits(0).says("common");
    assert_eq!(fabric.simulator.state.lock().tokens.len(), 1);
    fabric.simulator.state.lock().faults.throttled = 1000;
    fabric.run("get apic").exits(4).says("throttling");
}

#[test]
fn a_refresh_replaces_the_token_and_an_expired_one_leads_to_one_more_login() {
    let fabric = Fabric::new();
    fabric.simulator.state.lock().token_seconds = 4;
    let apic = fabric.simulator.client(RUNTIME.handle()).unwrap();
    let read = || apic.wait(apic.object(&Dn::tenant("common"), "no")).unwrap();
    eventually("a refresh", || read().iter().count() == 1 && fabric.requests("GET /api/aaaRefresh") > 0);
    fabric.simulator.state.lock().token_seconds = 600;
    let logins = fabric.requests("POST /api/aaaLogin");
    read();
    assert_eq!(fabric.requests("POST /api/aaaLogin"), logins, "the simulator has dropped the first token");
    fabric.simulator.state.lock().tokens.clear();
    read();
    assert_eq!(fabric.requests("POST /api/aaaLogin"), logins + 1);
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn a_dn_splits_only_outside_brackets(
        rns in prop::collection::vec(r"[a-z]{1,4}(-\[[a-z/]{0,6}(\[[a-z/]{0,4}\])?\])?", 1..5),
        junk in ".*",
    ) {
        let mut dn = Dn::new(rns.join("/"));
        for rn in rns.iter().rev() {
            prop_assert_eq!(dn.rn(), rn);
            dn = dn.parent();
        }
        prop_assert_eq!(dn.as_str(), "");
        prop_assert!(junk.ends_with(Dn::new(&junk).rn()));
    }
}
