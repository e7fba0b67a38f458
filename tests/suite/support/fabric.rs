//! The APIC simulator, and the binary pointed at it.

use std::sync::LazyLock;

use serde_json::{Value, json};
use tenure::sandbox::apic::{Simulator, merge};
use tenure::sandbox::tls::TlsServer;
use tenure::sources::apic::{Dn, FabricTree, ManagedObject};

use super::{Home, Output, Proxy, RUNTIME, merged, pki};

pub const PASSWORD: &str = r#"s3"cr\et"#;
pub const MARKER: &str = "orchestrator:aci-containers-controller";

/// Making an RSA key is slow, so most tests bring a certificate.
static CERTIFICATE: LazyLock<String> = LazyLock::new(|| pki::request("user", None).issue().pem());

pub struct Fabric {
    pub home: Home,
    pub simulator: Simulator,
}

/// Cluster number `n` has VLANs and subnets of its own.
pub fn input(id: &str, n: usize, patch: Value) -> Value {
    let base = json!({
        "aci_config": {
            "system_id": id, "apic_hosts": ["127.0.0.1:1"], "aep": "kube-aep",
            "vrf": {"name": "kube", "tenant": "common"},
            "l3out": {"name": "l3out", "external_networks": ["default"]},
            "sync_login": {"certfile": "user.crt", "keyfile": "user.key"},
        },
        "net_config": {
            "node_subnet": format!("10.{n}.0.1/24"), "pod_subnet": format!("10.{n}.16.1/20"),
            "extern_dynamic": "172.16.0.1/24", "extern_static": "172.16.1.1/24", "node_svc_subnet": "172.16.2.1/24",
            "kubeapi_vlan": 100 + 2 * n, "service_vlan": 101 + 2 * n, "infra_vlan": 4093,
        },
    });
    merged(base, patch)
}

pub fn in_tenant(name: &str) -> Value {
    json!({"aci_config": {"tenant": {"name": name}}})
}

impl Fabric {
    pub fn new() -> Self {
        let simulator = Simulator::start(([127, 0, 0, 1], 0).into(), PASSWORD, RUNTIME.handle()).unwrap();
        let home = Home::new();
        home.write("apic.pem", &simulator.certificate);
        home.write("user.crt", &*CERTIFICATE);
        Self { home, simulator }
    }

    /// A proxy in front of the simulator. Its certificate is written to `proxy.pem`.
    pub fn proxy(&self) -> Proxy {
        self.proxy_showing(pki::for_host("127.0.0.1", None).issue())
    }

    pub fn proxy_showing(&self, issued: pki::Issued) -> Proxy {
        self.home.write("proxy.pem", issued.pem());
        let mut upstream = kube::Config::new(format!("https://{}", self.simulator.address).parse().unwrap());
        let root = openssl::x509::X509::from_pem(self.simulator.certificate.as_bytes()).unwrap();
        upstream.root_cert = Some(vec![root.to_der().unwrap()]);
        let upstream = RUNTIME.block_on(async { upstream.try_into().unwrap() });
        Proxy::before(upstream, TlsServer::new(issued.certificate, issued.key).ok())
    }

    pub fn command(&self, line: &str) -> std::process::Command {
        self.command_at(&format!("https://{}", self.simulator.address), line)
    }

    pub fn command_at(&self, url: &str, line: &str) -> std::process::Command {
        let mut command = self.home.command(&format!("{line} --apic {url}"));
        command.env("ACI_USERNAME", "admin").env("ACI_PASSWORD", PASSWORD);
        command
    }

    pub fn run(&self, line: &str) -> Output {
        Home::output(&mut self.command(&format!("{line} --apic-ca apic.pem")))
    }

    pub fn try_provision(&self, id: &str, n: usize, patch: Value) -> Output {
        self.home.write(&format!("{id}.yaml"), input(id, n, patch).to_string());
        self.run(&format!("apic provision -f {id}.yaml --yes"))
    }

    #[track_caller]
    pub fn provision(&self, id: &str, n: usize, patch: Value) -> Output {
        self.try_provision(id, n, patch).exits(0)
    }

    pub fn unprovision(&self, id: &str, flags: &str) -> Output {
        self.run(&format!("apic unprovision -f {id}.yaml --confirm {id} {flags}"))
    }

    /// As a person would in the APIC's own interface.
    pub fn make(&self, parent: &str, class: &str, attributes: &[(&str, &str)]) {
        merge(&mut self.simulator.state.lock().tree, ManagedObject::under(&Dn::new(parent), class, attributes));
    }

    pub fn remove(&self, dn: &str) {
        self.simulator.state.lock().tree.remove(&Dn::new(dn));
    }

    pub fn tree(&self) -> FabricTree {
        self.simulator.state.lock().tree.clone()
    }

    pub fn has(&self, dn: &str) -> bool {
        self.tree().has(&Dn::new(dn))
    }

    /// The DNs that have this text in them.
    pub fn mentioning(&self, text: &str) -> Vec<String> {
        self.tree().iter().map(|mo| mo.dn.to_string()).filter(|dn| dn.contains(text)).collect()
    }

    pub fn requests(&self, start: &str) -> usize {
        self.simulator.state.lock().requests.iter().filter(|request| request.starts_with(start)).count()
    }
}
