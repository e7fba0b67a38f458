//! The objects that an input file calls for in a flavor: the same as acc-provision makes.

use std::net::Ipv4Addr;

use itertools::Itertools;

use super::Flavor;
use super::contracts::{Contract, ContractNaming, EPGS, Epg, HEALTH_CHECK, OUTSIDE, Traffic};
use crate::areas::aci::ProvisionInput;
use crate::areas::aci::input::{Encap, Range};
use crate::areas::aci::names::{MARKER, OUTSIDE_SUFFIX, vlan};
use crate::sources::apic::{Dn, ManagedObject};

const INFRA_EPG: &str = "uni/tn-infra/ap-access/epg-default";
const MULTICAST: Range<Ipv4Addr> = Range { start: Ipv4Addr::new(225, 20, 1, 1), end: Ipv4Addr::new(225, 20, 255, 255) };
const MATCH: [(&str, &str); 2] = [("consMatchT", "AtleastOne"), ("provMatchT", "AtleastOne")];

/// What the objects depend on in the fabric that they are for.
pub struct FabricFacts {
    pub version: (u32, u32, u32),
    pub infra_vlan: u16,
    /// The VMware domain's VLAN pool, unless a range in it has the nodes' VLAN already.
    pub vmware_pool: Option<Dn>,
}

struct Draft<'a> {
    input: &'a ProvisionInput,
    flavor: &'a Flavor,
    fabric: &'a FabricFacts,
    contracts: Vec<Contract>,
    objects: Vec<ManagedObject>,
}

/// Parents come first, and what is referred to comes before what refers to it, where the APIC cares.
pub fn blueprint(
    input: &ProvisionInput,
    flavor: &Flavor,
    fabric: &FabricFacts,
    certificate: &str,
) -> Vec<ManagedObject> {
    let mut draft = Draft { input, flavor, fabric, contracts: flavor.contracts(input), objects: Vec::new() };
    let (physical, vmm) = (draft.physical_domain(), draft.vmm_domain());
    draft.vmware_trunk();
    draft.opflex_settings();
    let tenant = draft.named(&Dn::new("uni"), "fvTenant", input.tenant());
    draft.bridge_domains(&tenant);
    draft.contracts(&tenant);
    draft.health_check(&tenant);
    draft.outside();
    let nodes = draft.profile(&tenant, &vmm);
    draft.attach_nodes(&nodes, &physical);
    draft.access(&nodes, [&vmm, &physical]);
    draft.user(certificate);
    draft.objects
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

    fn custom_or(&self, custom: &Option<String>, suffix: &str) -> String {
        custom.clone().unwrap_or_else(|| format!("{}{suffix}", self.input.id()))
    }

    fn vlan_pool(&mut self, name: &str, mode: &str, blocks: impl IntoIterator<Item = (u16, u16)>) -> Dn {
        let pool = self.add(&Dn::new("uni/infra"), "fvnsVlanInstP", &[("name", name), ("allocMode", mode)]);
        blocks.into_iter().for_each(|block| self.block(&pool, &[("allocMode", mode)], block));
        pool
    }

    fn block(&mut self, parent: &Dn, more: &[(&str, &str)], (from, to): (u16, u16)) {
        self.add(parent, "fvnsEncapBlk", &[more, &[("from", &vlan(from)), ("to", &vlan(to))]].concat());
    }

    fn has_physical_nodes(&self) -> bool {
        !self.input.aci_config.no_physdom_for_node_epg.unwrap_or(self.flavor.has_nodes_in_port_group)
    }

    /// The VLANs of pods, if they are not in VXLAN.
    fn pod_vlans(&self) -> Option<(u16, u16)> {
        let vmm = &self.input.aci_config.vmm_domain;
        vmm.vlan_range.filter(|_| vmm.encap_type == Encap::Vlan).map(|it| (it.start, it.end))
    }

    fn physical_domain(&mut self) -> Dn {
        let (net, names) = (&self.input.net_config, &self.input.aci_config.physical_domain);
        let vlans = self.has_physical_nodes().then_some(net.kubeapi_vlan).into_iter().chain([net.service_vlan]);
        let pool = self.vlan_pool(&self.custom_or(&names.vlan_pool, "-pool"), "static", vlans.map(|it| (it, it)));
        let domain = self.named(&Dn::new("uni"), "physDomP", &self.custom_or(&names.domain, "-pdom"));
        self.add(&domain, "infraRsVlanNs", &[("tDn", pool.as_str())]);
        domain
    }

    fn vmm_domain(&mut self) -> Dn {
        let (input, flavor, version) = (self.input, self.flavor, self.fabric.version);
        let (vmm, (kind, vendor)) = (&input.aci_config.vmm_domain, flavor.distribution);
        let (name, pool) = (&self.custom_or(&vmm.domain, ""), self.custom_or(&vmm.vlan_pool, "-vpool"));
        let dynamic = self.pod_vlans().map(|range| self.vlan_pool(&pool, "dynamic", [range]));
        let multicast =
            self.named(&Dn::new("uni/infra"), "fvnsMcastAddrInstP", &self.custom_or(&vmm.mcast_pool, "-mpool"));
        let Range { start, end } = vmm.mcast_range.unwrap_or(MULTICAST);
        self.add(&multicast, "fvnsMcastAddrBlk", &[("from", &start.to_string()), ("to", &end.to_string())]);

        let (mode, scope) = match () {
            () if flavor.is_openshift() => ("openshift", "openshift"),
            () if vendor == "Rancher" && version >= (5, 1, 0) => ("rancher", "kubernetes"),
            () => ("k8s", "kubernetes"),
        };
        let encap = if dynamic.is_some() { "vlan" } else { "vxlan" };
        let group = vmm.mcast_fabric.unwrap_or(Ipv4Addr::new(225, 1, 2, 3)).to_string();
        let attributes = [
            ("name", &**name),
            ("mode", mode),
            ("enfPref", "sw"),
            ("encapMode", encap),
            ("prefEncapMode", encap),
            ("mcastAddr", &group),
        ];
        let domain = self.add(&Dn::new(format!("uni/vmmp-{}", flavor.provider)), "vmmDomP", &attributes);
        let host = input.kube_config.controller.as_deref().unwrap_or("1.1.1.1");
        self.add(&domain, "vmmCtrlrP", &[("name", name), ("mode", mode), ("scope", scope), ("hostOrIp", host)]);
        self.add(&domain, "vmmRsDomMcastAddrNs", &[("tDn", multicast.as_str())]);
        if let Some(dynamic) = dynamic {
            self.add(&domain, "infraRsVlanNs", &[("tDn", dynamic.as_str())]);
        }
        if version >= (5, 0, 0) {
            let injected = Dn::new(format!("comp/prov-{}/ctrlr-[{name}]-{name}/injcont", flavor.provider));
            let attributes = [("name", &**name), ("accountName", input.tenant()), ("type", kind), ("provider", vendor)];
            self.objects.push(ManagedObject::under(&injected, "vmmInjectedClusterInfo", &attributes));
        }
        domain
    }

    fn vmware_trunk(&mut self) {
        let (input, net) = (self.input, &self.input.net_config);
        let Some((host, nested)) = input.vmware_domain().zip(input.aci_config.vmm_domain.nested_inside.as_ref()) else {
            return;
        };
        let promiscuous = if self.pod_vlans().is_some() { "Enabled" } else { "Disabled" };
        let name = self.custom_or(&nested.portgroup, "");
        let trunk = self.add(&host, "vmmUsrCustomAggr", &[("name", &name), ("promMode", promiscuous)]);
        let singles = [net.kubeapi_vlan, net.service_vlan, self.fabric.infra_vlan].map(|it| (it, it));
        singles.into_iter().chain(self.pod_vlans()).for_each(|block| self.block(&trunk, &[], block));
        if let Some(lag) = input.enhanced_lag() {
            self.add(&trunk, "vmmRsUsrCustomAggrLagPolAtt", &[("tDn", lag.as_str())]);
        }
    }

    fn opflex_settings(&mut self) {
        let [authenticate, encrypt] = match self.fabric.version >= (5, 2, 3) {
            true => ["leafOpflexpAuthenticateClients", "leafOpflexpUseSsl"],
            false => ["opflexpAuthenticateClients", "opflexpUseSsl"],
        };
        let (aci, word) = (&self.input.aci_config, |is_on| if is_on { "yes" } else { "no" });
        let settings =
            [(authenticate, word(aci.client_cert == Some(true))), (encrypt, word(aci.client_ssl != Some(false)))];
        self.add(&Dn::new("uni/infra"), "infraSetPol", &settings);
    }

    fn attach_nodes(&mut self, nodes: &Dn, physical: &Dn) {
        let (input, net) = (self.input, &self.input.net_config);
        let encap = vlan(net.kubeapi_vlan);
        if self.has_physical_nodes() {
            self.add(nodes, "fvRsDomAtt", &[("tDn", physical.as_str()), ("encap", &encap)]);
        }
        let Some(host) = input.vmware_domain().filter(|_| self.flavor.gives_port_group(input)) else { return };
        let name = format!("{}_vlan_{}", input.id(), net.kubeapi_vlan);
        let attributes = [
            ("tDn", host.as_str()),
            ("encap", &encap),
            ("customEpgName", &name),
            ("resImedcy", "immediate"),
            ("instrImedcy", "immediate"),
        ];
        let attachment = self.add(nodes, "fvRsDomAtt", &attributes);
        if let Some(lag) = input.enhanced_lag() {
            let policy = self.add(&attachment, "fvAEPgLagPolAtt", &[("userdom", ":all:")]);
            self.add(&policy, "fvRsVmmVSwitchEnhancedLagPol", &[("tDn", lag.as_str()), ("userdom", ":all:")]);
        }
        if let Some(pool) = &self.fabric.vmware_pool {
            self.block(pool, &[("allocMode", "static")], (net.kubeapi_vlan, net.kubeapi_vlan));
        }
    }

    fn access(&mut self, nodes: &Dn, domains: [&Dn; 2]) {
        let (aep, net) = (self.input.aep(), &self.input.net_config);
        for domain in domains {
            self.add(&aep, "infraRsDomP", &[("tDn", domain.as_str())]);
        }
        let (infra, encap) = (self.named(&aep, "infraProvAcc", "provacc"), vlan(self.fabric.infra_vlan));
        self.add(&infra, "infraRsFuncToEpg", &[("tDn", INFRA_EPG), ("encap", &encap), ("mode", "regular")]);
        self.add(&infra, "dhcpInfraProvP", &[("mode", "controller")]);
        let (generic, encap) = (self.named(&aep, "infraGeneric", "default"), vlan(net.kubeapi_vlan));
        let mode = net.kubeapi_vlan_mode.unwrap_or(self.flavor.node_vlan_mode).name();
        self.add(&generic, "infraRsFuncToEpg", &[("tDn", nodes.as_str()), ("encap", &encap), ("mode", mode)]);
    }

    fn bridge_domains(&mut self, tenant: &Dn) {
        let (input, net) = (self.input, &self.input.net_config);
        let policy = input.name("nd-ra-policy");
        let (has_policy, is_public) =
            (net.pod_subnet.0.iter().any(|it| it.addr().is_ipv6()), self.flavor.lets_pods_out(input));
        if has_policy {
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
            if is_for_nodes || is_public {
                self.add(&domain, "fvRsBDToOut", &[("tnL3extOutName", &input.aci_config.l3out.name)]);
            }
            if let Some(label) = input.aci_config.dhcp_relay_label.as_ref().filter(|_| is_for_nodes) {
                self.add(&domain, "dhcpLbl", &[("name", label), ("owner", "infra")]);
            }
            for subnet in &subnets.0 {
                let (ip, is_v6) = (subnet.to_string(), subnet.addr().is_ipv6());
                let optional = [is_public.then_some(("scope", "public")), is_v6.then_some(("ctrl", "nd"))];
                let attributes = optional.into_iter().flatten().chain([("ip", &*ip)]).collect_vec();
                let subnet = self.add(&domain, "fvSubnet", &attributes);
                if is_v6 && has_policy {
                    self.add(&subnet, "fvRsNdPfxPol", &[("tnNdPfxPolName", &policy)]);
                }
            }
        }
    }

    fn entry(&mut self, filter: &Dn, name: &str, traffic: Traffic) {
        let stateless = [("stateful", "no"), ("tcpRules", "")];
        let (ether, protocol, more): (_, _, &[_]) = match traffic {
            Traffic::Tcp(_) | Traffic::TcpFrom(_) => ("ip", "tcp", &stateless),
            Traffic::StatelessUdp(_) => ("ip", "udp", &stateless),
            Traffic::Udp(_) => ("ip", "udp", &[]),
            Traffic::Icmp(ether, protocol) => (ether, protocol, &[]),
        };
        let keys = if let Traffic::TcpFrom(_) = traffic { ["sFromPort", "sToPort"] } else { ["dFromPort", "dToPort"] };
        let ports = traffic.ports().into_iter().flat_map(|ports| keys.into_iter().zip(ports)).collect_vec();
        self.add(filter, "vzEntry", &[&[("name", name), ("etherT", ether), ("prot", protocol)], more, &ports].concat());
    }

    fn contract(&mut self, tenant: &Dn, name: &str, subject: &[(&str, &str)]) -> Dn {
        let contract = self.named(tenant, "vzBrCP", name);
        self.add(&contract, "vzSubj", &[subject, &MATCH].concat())
    }

    fn contract_name(&self, contract: &Contract) -> String {
        match contract.naming {
            _ if contract.role == OUTSIDE => format!("{}{OUTSIDE_SUFFIX}", self.input.id()),
            ContractNaming::ByScheme => self.input.name(contract.role),
            ContractNaming::OpenShift | ContractNaming::Rancher(_) => self.input.cluster_prefix() + contract.role,
        }
    }

    /// Each contract's first part, with all its parts.
    fn by_role(&self) -> Vec<(Contract, Vec<Contract>)> {
        let parts = |role| self.contracts.iter().copied().filter(|it| it.role == role).collect();
        self.contracts.iter().unique_by(|it| it.role).map(|first| (*first, parts(first.role))).collect()
    }

    fn contracts(&mut self, tenant: &Dn) {
        let input = self.input;
        for (first, parts) in self.by_role().into_iter().filter(|(first, _)| !first.entries.is_empty()) {
            let (name, role) = (self.contract_name(&first), first.role);
            let (filter_name, subject) = match first.naming {
                ContractNaming::ByScheme if role == "api" => (input.name("api-filter"), input.inner_name("api-subj")),
                ContractNaming::ByScheme => (input.name(&format!("{role}-filter")), format!("{role}-subj")),
                ContractNaming::OpenShift => (format!("{name}-filter"), format!("{name}-subj")),
                ContractNaming::Rancher(filter) => (input.cluster_prefix() + filter, format!("{name}-subj")),
            };
            let filter = self.named(tenant, "vzFilter", &filter_name);
            for &(entry, traffic) in parts.iter().flat_map(|it| it.entries) {
                let entry = match traffic.ports() {
                    Some([first, _]) if entry.is_empty() => format!("{name}-{first}"),
                    _ => entry.replace("{scheme}", &input.inner_name("")).replace("{cluster}", &input.cluster_prefix()),
                };
                self.entry(&filter, &entry, traffic);
            }
            let subject = self.contract(tenant, &name, &[("name", &subject)]);
            self.add(&subject, "vzRsSubjFiltAtt", &[("tnVzFilterName", &filter_name)]);
        }
    }

    fn health_check(&mut self, tenant: &Dn) {
        let attributes = [("name", "health-check-subj"), ("revFltPorts", "yes")];
        let subject = self.contract(tenant, &self.input.name(HEALTH_CHECK), &attributes);
        for (class, direction, rules) in [("vzInTerm", "in", ""), ("vzOutTerm", "out", "est")] {
            let (terminal, name) =
                (self.named(&subject, class, ""), self.input.name(&format!("{HEALTH_CHECK}-filter-{direction}")));
            self.add(&terminal, "vzRsFiltAtt", &[("tnVzFilterName", &name)]);
            let filter = self.named(tenant, "vzFilter", &name);
            let entry =
                [("name", HEALTH_CHECK), ("etherT", "ip"), ("prot", "tcp"), ("stateful", "no"), ("tcpRules", rules)];
            self.add(&filter, "vzEntry", &entry);
        }
    }

    fn outside(&mut self) {
        let (tenant, contract) = (self.input.vrf().parent(), format!("{}{OUTSIDE_SUFFIX}", self.input.id()));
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
    fn profile(&mut self, tenant: &Dn, vmm: &Dn) -> Dn {
        let input = self.input;
        let profile = self.named(tenant, "fvAp", &input.profile_name());
        let standard = EPGS.map(|(role, name)| (input.inner_name(name), role));
        let custom = input.aci_config.custom_epgs.iter().map(|name| (name.clone(), Epg::Default));
        // acc-provision gives Rancher's contract only to EPGs with the new names.
        let mut contracts = self.by_role();
        contracts.retain(|(first, _)| !(input.is_legacy() && matches!(first.naming, ContractNaming::Rancher(_))));
        for (name, role) in standard.into_iter().chain(custom) {
            let epg = self.named(&profile, "fvAEPg", &name);
            let bridge = input.name(if role == Epg::Nodes { "node-bd" } else { "pod-bd" });
            self.add(&epg, "fvRsBd", &[("tnFvBDName", &bridge)]);
            self.add(&epg, "fvRsDomAtt", &[("tDn", vmm.as_str())]);
            for (first, parts) in &contracts {
                let contract = [("tnVzBrCPName", &*self.contract_name(first))];
                if parts.iter().any(|it| it.providers.contains(&role)) {
                    self.add(&epg, "fvRsProv", &contract);
                }
                if parts.iter().any(|it| it.consumers.contains(&role)) {
                    self.add(&epg, "fvRsCons", &contract);
                }
            }
        }
        profile.child(&format!("epg-{}", input.inner_name("nodes")))
    }

    fn user(&mut self, certificate: &str) {
        let name = self.input.user();
        let user = self.add(&Dn::new("uni/userext"), "aaaUser", &[("name", name), ("accountStatus", "active")]);
        let domain = self.named(&user, "aaaUserDomain", "all");
        self.add(&domain, "aaaUserRole", &[("name", "admin"), ("privType", "writePriv")]);
        self.add(&user, "aaaUserCert", &[("name", &format!("{name}.crt")), ("data", certificate)]);
    }
}
