//! The traffic that each flavor allows between a cluster's EPGs.

use Epg::{Default, Istio, Nodes, System};
use Traffic::{Icmp, StatelessUdp, Tcp, TcpFrom, Udp};

#[derive(Clone, Copy, PartialEq)]
pub enum Epg {
    Default,
    System,
    Nodes,
    Istio,
}

/// Each standard EPG, with what follows the prefix in its name.
pub const EPGS: [(Epg, &str); 4] = [(Default, "default"), (System, "system"), (Nodes, "nodes"), (Istio, "istio")];

/// Ports are one port, or a range such as `8080-8081`.
#[derive(Clone, Copy)]
pub enum Traffic {
    Tcp(&'static str),
    /// By source port.
    TcpFrom(&'static str),
    Udp(&'static str),
    /// As `Udp`, with the APIC's defaults spelt out.
    StatelessUdp(&'static str),
    /// With its EtherType and protocol.
    Icmp(&'static str, &'static str),
}

impl Traffic {
    /// The first and the last.
    pub fn ports(self) -> Option<[&'static str; 2]> {
        let (Tcp(ports) | TcpFrom(ports) | Udp(ports) | StatelessUdp(ports)) = self else { return None };
        Some(ports.split_once('-').map_or([ports; 2], Into::into))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum ContractNaming {
    /// Without the system id, if the input asks for legacy names.
    ByScheme,
    /// Always with the system id. Entries are named after the contract and their first port.
    OpenShift,
    /// Always with the system id, and with a filter that has this name.
    Rancher(&'static str),
}

/// A second contract with the same role adds to the first.
#[derive(Clone, Copy)]
pub struct Contract {
    pub role: &'static str,
    pub naming: ContractNaming,
    /// In a name, `{scheme}` is the naming scheme's prefix, and `{cluster}` the prefix with the system id.
    pub entries: &'static [(&'static str, Traffic)],
    pub providers: &'static [Epg],
    pub consumers: &'static [Epg],
}

const fn contract(role: &'static str, providers: &'static [Epg], consumers: &'static [Epg]) -> Contract {
    Contract { role, naming: ContractNaming::ByScheme, entries: &[], providers, consumers }
}

impl Contract {
    const fn allowing(self, entries: &'static [(&'static str, Traffic)]) -> Self {
        Self { entries, ..self }
    }

    const fn named(self, naming: ContractNaming) -> Self {
        Self { naming, ..self }
    }
}

/// The contract with the L3Out, which lives beside the VRF.
pub const OUTSIDE: &str = "l3out-allow-all";
/// Its filters differ by direction.
pub const HEALTH_CHECK: &str = "health-check";

pub const BASE: &[Contract] = &[
    contract("api", &[Nodes], &[System, Istio])
        .allowing(&[("{scheme}api", Tcp("6443")), ("{scheme}api2", Tcp("8443"))]),
    contract("dns", &[System, Nodes], &[Default, Istio]).allowing(&[("dns-udp", Udp("dns")), ("dns-tcp", Tcp("dns"))]),
    contract("icmp", &[System, Nodes], &[Default, System, Istio])
        .allowing(&[("icmp", Icmp("ipv4", "icmp")), ("icmp6", Icmp("ipv6", "icmpv6"))]),
    contract("istio", &[Istio], &[Default]).allowing(&[
        ("istio-9080", TcpFrom("9080")),
        ("istio-mixer-9090:91", Tcp("9090-9091")),
        ("istio-prometheus-15090", TcpFrom("15090")),
        ("istio-pilot-15010:12", Tcp("15010-15012")),
        ("istio-pilot2-15014", Tcp("15014")),
    ]),
    contract("prometheus-opflex-agent", &[Nodes], &[Default, System])
        .allowing(&[("prometheus-opflex-agent", Tcp("9612"))]),
    contract(HEALTH_CHECK, &[Default, System, Istio], &[Nodes]),
    contract(OUTSIDE, &[], &[System, Nodes]),
];

pub const PODS_REACH_API: Contract = contract("api", &[], &[Default]);
pub const PODS_SERVE_API: Contract = contract("api", &[Default], &[]);
pub const PODS_REACH_OUTSIDE: Contract = contract(OUTSIDE, &[], &[Default]);
pub const ISTIO_REACHES_OUTSIDE: &[Contract] = &[contract(OUTSIDE, &[], &[Istio])];
pub const HUBBLE: Contract = contract("hubble-peer", &[Nodes], &[System]).allowing(&[("hubble-peer", Tcp("4244"))]);

pub const RKE2: &[Contract] = &[
    contract("api", &[], &[]).allowing(&[
        ("{cluster}metrics-kubelet", Tcp("10250")),
        ("{cluster}monitoring-node", Tcp("9796")),
        ("{cluster}monitoring-ingress", Tcp("10254")),
        ("{cluster}rancher-ui", Tcp("443")),
    ]),
    contract("prometheus-monitoring", &[System], &[Istio])
        .named(ContractNaming::Rancher("access-prometheus"))
        .allowing(&[("http", Tcp("8080"))]),
];

/// Entries that take their names from their ports.
macro_rules! tcp {
    ($($ports:literal)*) => { &[$(("", Tcp($ports))),*] };
}

pub const OPENSHIFT: &[Contract] = &[
    contract("api", &[System], &[]).allowing(&[("openshift-http", Tcp("http")), ("openshift-https", Tcp("https"))]),
    contract("dns", &[], &[System, Nodes]).allowing(&[
        ("dns-multicast-tcp", Tcp("5353")),
        ("dns-multicast-udp", StatelessUdp("5353")),
        ("dns-coreDNS-tcp", Tcp("9153")),
        ("dns-coreDNS-udp", StatelessUdp("9153")),
    ]),
    contract("openshift-svc-catalog", &[Nodes], &[System]).named(ContractNaming::OpenShift).allowing(tcp!("2379")),
    contract("openshift-monitoring", &[Default, System, Nodes], &[Default, System]).named(ContractNaming::OpenShift).allowing(tcp!(
        "1936" "2112" "3000" "8080-8081" "8383" "8441-8442" "8686" "9001" "9091" "9094" "9095" "9099-9101" "9192" "9393"
        "9537" "10250" "10257" "10259" "17698" "60000"
    )),
];

pub const ETCD_ON_BARE_METAL: &[Contract] =
    &[contract("api", &[], &[])
        .allowing(&[("openshift-etcd1", Tcp("2379-2380")), ("openshift-etcd2", Tcp("9978-9979"))])];
pub const ETCD_ON_ESX: &[Contract] =
    &[contract("api", &[], &[]).allowing(&[("openshift-etcd1", Tcp("2379")), ("openshift-etcd2", Tcp("9979"))])];

pub const AGENT_BASED_INSTALLER: &[Contract] = &[
    contract("openshift-monitoring", &[], &[]).allowing(tcp!("9102" "9104")),
    contract("metal3-provisioning", &[Default, System, Nodes], &[Default, System, Nodes])
        .named(ContractNaming::OpenShift)
        .allowing(tcp!("4343" "5050" "5051" "6180" "6183" "6385" "6388" "9443")),
];
