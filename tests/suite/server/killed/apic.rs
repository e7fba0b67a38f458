//! Against the simulator, in a tenant that another cluster shares.

use std::process::Command;

use super::EITHER;
use crate::support::fabric::*;
use crate::support::kills::*;
use crate::support::*;

struct Shared {
    fabric: Fabric,
    proxy: Proxy,
}

impl Shared {
    fn after(lines: &[&str]) -> Self {
        let fabric = Fabric::new();
        fabric.provision("other", 2, in_tenant("blue"));
        fabric.home.write("c1.yaml", input("c1", 1, in_tenant("blue")).to_string());
        let scene = Self { proxy: fabric.proxy(), fabric };
        lines.iter().for_each(|line| drop(run_through(&scene, line).exits(0)));
        scene
    }
}

impl Scene for Shared {
    fn home(&self) -> &Home {
        &self.fabric.home
    }

    fn proxy(&self) -> &Proxy {
        &self.proxy
    }

    fn command(&self, line: &str) -> Command {
        self.fabric.command_at(&self.proxy.url, &format!("{line} --apic-ca proxy.pem"))
    }

    /// With what the snapshots hold, since those are the way back.
    fn objects(&self) -> Vec<Value> {
        let tree = self.fabric.tree();
        let held = tree.iter().map(|mo| json!({"metadata": {"name": mo.dn.as_str()}, "spec": mo.configuration()}));
        let files = std::fs::read_dir(self.home().path("state/tenure/apic")).into_iter().flatten().flatten();
        let saved = files.map(|file| serde_json::from_str::<Value>(&self.home().read(file.path())).unwrap());
        held.chain(saved.map(|it| json!({"kind": "Snapshot", "spec": it["objects"]}))).collect()
    }
}

const PROVISION: &str = "apic provision -f c1.yaml --yes";
const UNPROVISION: &str = "apic unprovision -f c1.yaml --confirm c1";

cases! {
    provision: PROVISION, EITHER, Shared::after(&[]);
    unprovision: UNPROVISION, EITHER, Shared::after(&[PROVISION]);
    restore: "apic restore --yes", EITHER, Shared::after(&[PROVISION, UNPROVISION]);
}
