//! The objects that an input file calls for: those of acc-provision's base Kubernetes flavor.

use std::net::Ipv4Addr;

use super::ProvisionInput;
use super::input::{Encap, Range};
use super::names::{MARKER, vmm_domain};
use crate::sources::apic::{Dn, ManagedObject};

const INFRA_EPG: &str = "uni/tn-infra/ap-access/epg-default";
const MULTICAST: Range<Ipv4Addr> = Range { start: Ipv4Addr::new(225, 20, 1, 1), end: Ipv4Addr::new(225, 20, 255, 255) };
const MATCH: [(&str, &str); 2] = [("consMatchT", "AtleastOne"), ("provMatchT", "AtleastOne")];
const METRICS: &str = "prometheus-opflex-agent";
/// Stands for the contract with the L3Out, which lives beside the VRF.
const OUTSIDE: &str = "l3out-allow-all";

/// Each standard EPG: its bridge domain, and the contracts that it provides and consumes.
const EPGS: [(&str, &str, &[&str], &[&str]); 4] = [
    ("default", "pod-bd", &["health-check"], &["dns", "icmp", "istio", "api", METRICS]),
    ("system", "pod-bd", &["dns", "icmp", "health-check"], &["icmp", "api", OUTSIDE, METRICS]),
    ("nodes", "node-bd", &["dns", "api", "icmp", METRICS], &["health-check", OUTSIDE]),
    ("istio", "pod-bd", &["istio", "health-check"], &["api", "icmp", "dns"]),
];

/// Each entry of the Istio filter: whether its ports are source or destination ones, and their range.
const ISTIO: [(&str, char, &str, &str); 5] = [
    ("istio-9080", 's', "9080", "9080"),
    ("istio-mixer-9090:91", 'd', "9090", "9091"),
    ("istio-prometheus-15090", 's', "15090", "15090"),
    ("istio-pilot-15010:12", 'd', "15010", "15012"),
    ("istio-pilot2-15014", 'd', "15014", "15014"),
];

struct Draft<'a> {
    input: &'a ProvisionInput,
    objects: Vec<ManagedObject>,
}

/// Parents come first, and what is referred to comes before what refers to it, where the APIC cares.
pub fn blueprint(
    input: &ProvisionInput,
    version: (u32, u32, u32),
    infra_vlan: u16,
    certificate: &str,
) -> Vec<ManagedObject> {
    let mut draft = Draft { input, objects: Vec::new() };
    draft.domains(infra_vlan);
    let [authenticate, encrypt] = match version >= (5, 2, 3) {
        true => ["leafOpflexpAuthenticateClients", "leafOpflexpUseSsl"],
        false => ["opflexpAuthenticateClients", "opflexpUseSsl"],
    };
    draft.add(&Dn::new("uni/infra"), "infraSetPol", &[(authenticate, "no"), (encrypt, "yes")]);
    if version >= (5, 0, 0) {
        let injected = Dn::new(format!("comp/prov-Kubernetes/ctrlr-[{0}]-{0}/injcont", input.id()));
        let attributes = [("name", input.id()), ("accountName", input.tenant()), ("type", ""), ("provider", "")];
        draft.objects.push(ManagedObject::under(&injected, "vmmInjectedClusterInfo", &attributes));
    }
    let tenant = draft.named(&Dn::new("uni"), "fvTenant", input.tenant());
    draft.bridge_domains(&tenant);
    draft.filters(&tenant);
    draft.contracts(&tenant);
    draft.outside();
    let nodes = draft.profile(&tenant);
    draft.access(&nodes, infra_vlan);
    draft.user(certificate);
    draft.objects
}

fn vlan(number: u16) -> String {
    format!("vlan-{number}")
}

impl Draft<'_> {
    fn add(&mut self, parent: &Dn, class: &str, attributes: &[(&str, &str)]) -> Dn {
        let mo = ManagedObject::under(parent, class, attributes).with("annotation", MARKER);
        let dn = mo.dn.clone();
        self.objects.push(mo);
        dn
    }

    fn named(&mut self, parent: &Dn, class: &str, name: &str) -> Dn {
        self.add(parent, class, &[("name", name)])
    }

    fn physical_domain(&self) -> String {
        format!("uni/phys-{}-pdom", self.input.id())
    }

    fn vlan_pool(&mut self, suffix: &str, mode: &str, blocks: &[(u16, u16)]) -> Dn {
        let name = format!("{}-{suffix}", self.input.id());
        let pool = self.add(&Dn::new("uni/infra"), "fvnsVlanInstP", &[("name", &name), ("allocMode", mode)]);
        for &(from, to) in blocks {
            self.add(&pool, "fvnsEncapBlk", &[("allocMode", mode), ("from", &vlan(from)), ("to", &vlan(to))]);
        }
        pool
    }

    fn domains(&mut self, infra_vlan: u16) {
        let (id, net, vmm) = (self.input.id(), &self.input.net_config, &self.input.aci_config.vmm_domain);
        let singles = [net.kubeapi_vlan, net.service_vlan].map(|vlan| (vlan, vlan));
        let pool = self.vlan_pool("pool", "static", &singles);
        let physical = self.named(&Dn::new("uni"), "physDomP", &format!("{id}-pdom"));
        self.add(&physical, "infraRsVlanNs", &[("tDn", pool.as_str())]);

        let range = vmm.vlan_range.filter(|_| vmm.encap_type == Encap::Vlan).map(|it| (it.start, it.end));
        let dynamic = range.map(|range| self.vlan_pool("vpool", "dynamic", &[range]));
        let multicast = self.named(&Dn::new("uni/infra"), "fvnsMcastAddrInstP", &format!("{id}-mpool"));
        let Range { start, end } = vmm.mcast_range.unwrap_or(MULTICAST);
        self.add(&multicast, "fvnsMcastAddrBlk", &[("from", &start.to_string()), ("to", &end.to_string())]);

        let encap = if dynamic.is_some() { "vlan" } else { "vxlan" };
        let group = vmm.mcast_fabric.unwrap_or(Ipv4Addr::new(225, 1, 2, 3)).to_string();
        let attributes = [
            ("name", id),
            ("mode", "k8s"),
            ("enfPref", "sw"),
            ("encapMode", encap),
            ("prefEncapMode", encap),
            ("mcastAddr", &group),
        ];
        let domain = self.add(&vmm_domain(id).parent(), "vmmDomP", &attributes);
        self.add(
            &domain,
            "vmmCtrlrP",
            &[("name", id), ("mode", "k8s"), ("scope", "kubernetes"), ("hostOrIp", "1.1.1.1")],
        );
        self.add(&domain, "vmmRsDomMcastAddrNs", &[("tDn", multicast.as_str())]);
        if let Some(dynamic) = dynamic {
            self.add(&domain, "infraRsVlanNs", &[("tDn", dynamic.as_str())]);
        }

        if let Some(nested) = &vmm.nested_inside {
            let host = Dn::new(format!("uni/vmmp-VMware/dom-{}", nested.name));
            let name = nested.portgroup.as_deref().unwrap_or(id);
            let trunk = self.add(&host, "vmmUsrCustomAggr", &[("name", name), ("promMode", "Enabled")]);
            for (from, to) in singles.into_iter().chain([(infra_vlan, infra_vlan)]).chain(range) {
                self.add(&trunk, "fvnsEncapBlk", &[("from", &vlan(from)), ("to", &vlan(to))]);
            }
        }
    }

    fn access(&mut self, nodes: &Dn, infra_vlan: u16) {
        let aep = self.input.aep();
        self.add(&aep, "infraRsDomP", &[("tDn", vmm_domain(self.input.id()).as_str())]);
        self.add(&aep, "infraRsDomP", &[("tDn", &self.physical_domain())]);
        let infra = self.named(&aep, "infraProvAcc", "provacc");
        self.add(&infra, "infraRsFuncToEpg", &[("tDn", INFRA_EPG), ("encap", &vlan(infra_vlan)), ("mode", "regular")]);
        self.add(&infra, "dhcpInfraProvP", &[("mode", "controller")]);
        let (generic, encap) = (self.named(&aep, "infraGeneric", "default"), vlan(self.input.net_config.kubeapi_vlan));
        self.add(&generic, "infraRsFuncToEpg", &[("tDn", nodes.as_str()), ("encap", &encap), ("mode", "regular")]);
    }

    fn bridge_domains(&mut self, tenant: &Dn) {
        let (input, net) = (self.input, &self.input.net_config);
        let policy = input.name("nd-ra-policy");
        if net.node_subnet.0.iter().chain(&net.pod_subnet.0).any(|subnet| subnet.addr().is_ipv6()) {
            let lifetimes = [("lifetime", "2592000"), ("prefLifetime", "604800")];
            self.add(
                tenant,
                "ndPfxPol",
                &[&[("name", &*policy), ("ctrl", "on-link,router-address")], &lifetimes[..]].concat(),
            );
        }
        for (role, subnets) in [("node-bd", &net.node_subnet), ("pod-bd", &net.pod_subnet)] {
            let (name, is_for_nodes) = (input.name(role), role == "node-bd");
            let attributes = [("name", &*name), ("arpFlood", "yes")];
            let domain = self.add(tenant, "fvBD", if is_for_nodes { &attributes } else { &attributes[..1] });
            self.add(&domain, "fvRsCtx", &[("tnFvCtxName", &input.aci_config.vrf.name)]);
            if is_for_nodes || input.kube_config.allow_pods_external_access {
                self.add(&domain, "fvRsBDToOut", &[("tnL3extOutName", &input.aci_config.l3out.name)]);
            }
            for subnet in &subnets.0 {
                if subnet.addr().is_ipv4() {
                    self.add(&domain, "fvSubnet", &[("ip", &subnet.to_string())]);
                } else {
                    let subnet = self.add(&domain, "fvSubnet", &[("ip", &subnet.to_string()), ("ctrl", "nd")]);
                    self.add(&subnet, "fvRsNdPfxPol", &[("tnNdPfxPolName", &policy)]);
                }
            }
        }
    }

    fn tcp(&mut self, filter: &Dn, name: &str, rules: &str, ports: &[(&str, &str)]) {
        let common = [("name", name), ("etherT", "ip"), ("prot", "tcp"), ("stateful", "no"), ("tcpRules", rules)];
        self.add(filter, "vzEntry", &[&common, ports].concat());
    }

    fn filters(&mut self, tenant: &Dn) {
        let input = self.input;
        let filter = |draft: &mut Self, role: &str| draft.named(tenant, "vzFilter", &input.name(role));
        let to = |port| [("dFromPort", port), ("dToPort", port)];

        let icmp = filter(self, "icmp-filter");
        self.add(&icmp, "vzEntry", &[("name", "icmp"), ("etherT", "ipv4"), ("prot", "icmp")]);
        self.add(&icmp, "vzEntry", &[("name", "icmp6"), ("etherT", "ipv6"), ("prot", "icmpv6")]);
        for (role, rules) in [("health-check-filter-in", ""), ("health-check-filter-out", "est")] {
            let health = filter(self, role);
            self.tcp(&health, "health-check", rules, &[]);
        }
        let dns = filter(self, "dns-filter");
        self.add(
            &dns,
            "vzEntry",
            &[&[("name", "dns-udp"), ("etherT", "ip"), ("prot", "udp")], &to("dns")[..]].concat(),
        );
        self.tcp(&dns, "dns-tcp", "", &to("dns"));
        let api = filter(self, "api-filter");
        self.tcp(&api, &input.inner_name("api"), "", &to("6443"));
        self.tcp(&api, &input.inner_name("api2"), "", &to("8443"));
        let istio = filter(self, "istio-filter");
        for (name, end, first, last) in ISTIO {
            self.tcp(&istio, name, "", &[(&format!("{end}FromPort"), first), (&format!("{end}ToPort"), last)]);
        }
        let metrics = filter(self, &format!("{METRICS}-filter"));
        self.tcp(&metrics, METRICS, "", &to("9612"));
    }

    fn contract(&mut self, tenant: &Dn, name: &str, subject: &[(&str, &str)]) -> Dn {
        let contract = self.named(tenant, "vzBrCP", name);
        self.add(&contract, "vzSubj", &[subject, &MATCH].concat())
    }

    fn contracts(&mut self, tenant: &Dn) {
        let input = self.input;
        for role in ["api", "dns", "icmp", "istio", METRICS] {
            let subject = if role == "api" { input.inner_name("api-subj") } else { format!("{role}-subj") };
            let subject = self.contract(tenant, &input.name(role), &[("name", &subject)]);
            self.add(&subject, "vzRsSubjFiltAtt", &[("tnVzFilterName", &input.name(&format!("{role}-filter")))]);
        }
        let attributes = [("name", "health-check-subj"), ("revFltPorts", "yes")];
        let subject = self.contract(tenant, &input.name("health-check"), &attributes);
        for (class, role) in [("vzInTerm", "health-check-filter-in"), ("vzOutTerm", "health-check-filter-out")] {
            let terminal = self.named(&subject, class, "");
            self.add(&terminal, "vzRsFiltAtt", &[("tnVzFilterName", &input.name(role))]);
        }
    }

    fn contract_name(&self, role: &str) -> String {
        if role == OUTSIDE { format!("{}-{OUTSIDE}", self.input.id()) } else { self.input.name(role) }
    }

    fn outside(&mut self) {
        let (tenant, contract) = (self.input.vrf().parent(), self.contract_name(OUTSIDE));
        let name = format!("{}-allow-all-filter", self.input.id());
        let filter = self.named(&tenant, "vzFilter", &name);
        self.named(&filter, "vzEntry", "allow-all");
        let subject = self.contract(&tenant, &contract, &[("name", "allow-all-subj")]);
        self.add(&subject, "vzRsSubjFiltAtt", &[("tnVzFilterName", &name)]);
        for network in self.input.external_networks() {
            self.add(&network, "fvRsProv", &[("matchT", "AtleastOne"), ("tnVzBrCPName", &contract)]);
        }
    }

    /// Returns the nodes' EPG.
    fn profile(&mut self, tenant: &Dn) -> Dn {
        let input = self.input;
        let profile = self.named(tenant, "fvAp", &input.profile_name());
        let standard = EPGS.iter().map(|epg| (input.inner_name(epg.0), epg));
        let custom = input.aci_config.custom_epgs.iter().map(|name| (name.clone(), &EPGS[0]));
        for (name, (_, bridge, provided, consumed)) in standard.chain(custom) {
            let epg = self.named(&profile, "fvAEPg", &name);
            self.add(&epg, "fvRsBd", &[("tnFvBDName", &input.name(bridge))]);
            self.add(&epg, "fvRsDomAtt", &[("tDn", vmm_domain(input.id()).as_str())]);
            for (class, roles) in [("fvRsProv", provided), ("fvRsCons", consumed)] {
                for role in *roles {
                    self.add(&epg, class, &[("tnVzBrCPName", &self.contract_name(role))]);
                }
            }
        }
        let nodes = profile.child(&format!("epg-{}", input.inner_name("nodes")));
        self.add(
            &nodes,
            "fvRsDomAtt",
            &[("tDn", &self.physical_domain()), ("encap", &vlan(input.net_config.kubeapi_vlan))],
        );
        nodes
    }

    fn user(&mut self, certificate: &str) {
        let name = self.input.user();
        let user = self.add(&Dn::new("uni/userext"), "aaaUser", &[("name", name), ("accountStatus", "active")]);
        let domain = self.named(&user, "aaaUserDomain", "all");
        self.add(&domain, "aaaUserRole", &[("name", "admin"), ("privType", "writePriv")]);
        self.add(&user, "aaaUserCert", &[("name", &format!("{name}.crt")), ("data", certificate)]);
    }
}
