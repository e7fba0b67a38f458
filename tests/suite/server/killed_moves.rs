use std::sync::{Arc, Mutex};

use super::moves::*;
use crate::support::gitops::*;
use crate::support::*;

/// Runs a command, and kills it once the server has taken its nth write. Says whether it came to that.
fn killed_at(fleet: &GitOps, line: &str, nth: usize) -> bool {
    let (proxy, process) = (Proxy::new(plane()), Arc::new(Mutex::new(None::<std::process::Child>)));
    fleet.home.write("proxied", proxy.kubeconfig(json!({})).to_string());
    let (victim, mut writes) = (process.clone(), 0);
    proxy.on(move |seen| {
        writes += usize::from(seen.is_write);
        let victim = victim.clone();
        if seen.is_write && writes == nth {
            Fate::PassThenCut(Box::new(move || victim.lock().unwrap().as_mut().unwrap().kill().unwrap()))
        } else {
            Fate::Pass
        }
    });
    let log = std::fs::File::create(fleet.home.path("log")).unwrap();
    let mut command = fleet.home.command(&fleet.patiently(&format!("{line} --kubeconfig proxied")));
    *process.lock().unwrap() = Some(command.stdout(std::process::Stdio::null()).stderr(log).spawn().unwrap());
    loop {
        match process.lock().unwrap().as_mut().unwrap().try_wait().unwrap().map(|status| status.code()) {
            Some(Some(0)) => break false,
            Some(Some(_)) => panic!("{}", fleet.home.read("log")),
            Some(None) => break true,
            None => {}
        }
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
}

/// Every commit is followed by a write, so this also stops after each commit.
fn survives_a_kill_at_every_write(line: &str, name: &str, check: impl Fn(&GitOps, bool)) {
    for nth in 1.. {
        for verb in ["resume", "undo"] {
            let fleet = two_parents();
            let before = fleet.uids();
            if !fleet.attended(|| killed_at(&fleet, line, nth)) {
                return assert!(nth > 10);
            }
            let entry = fleet
                .run("ops list -o json")
                .json()
                .as_array()
                .unwrap()
                .iter()
                .find(|it| it["operation"].as_str().unwrap().contains(&fleet.id))
                .cloned()
                .unwrap();
            let taken_up = fleet
                .attended(|| fleet.run(&format!("ops {verb} {} --confirm {name}", entry["name"].as_str().unwrap())));
            assert!(
                taken_up.code == 0 || (verb == "resume" && taken_up.err.contains("finished")),
                "write {nth}, {verb}:\n{}{}",
                taken_up.out,
                taken_up.err
            );
            fleet.settle();
            check(&fleet, verb == "resume");
            assert_eq!(fleet.uids(), before, "write {nth}, {verb}");
            fleet.run("audit verify").exits(0);
        }
    }
}

#[test]
#[ignore = "needs a control plane"]
fn a_killed_move_resumes_to_the_same_end_or_is_undone_to_the_start() {
    survives_a_kill_at_every_write(MOVE, "@shop", |fleet, resumed| {
        let (tenant, other) = if resumed { ("green", "blue") } else { ("blue", "green") };
        assert_shop_is(fleet, tenant, other);
        assert!(fleet.read(&format!("tenants/{tenant}-team/shop.yaml")).contains(&format!("{tenant} # the owner")));
        assert!(["blue", "green"].iter().all(|key| fleet.kustomization(key).unwrap()["spec"]["prune"] == true));
    });
}

#[test]
#[ignore = "needs a control plane"]
fn a_killed_handover_resumes_to_the_same_end_or_is_undone_to_the_start() {
    survives_a_kill_at_every_write(HANDOVER, "blue", |fleet, resumed| {
        assert_eq!(fleet.applier("@search/index"), if resumed { "green" } else { "blue" });
        let giver = fleet
            .kustomization("blue")
            .map(|it| ["prune", "suspend", "deletionPolicy"].map(|field| it["spec"][field].clone()));
        assert_eq!(giver, (!resumed).then_some([json!(true), Value::Null, Value::Null]));
    });
}
