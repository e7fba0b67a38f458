//! Distinguished names, and how a class names its objects.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::text::Str;

/// A path of relative names. Slashes inside brackets, which may nest, do not separate.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Dn(String);

impl Dn {
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    pub fn tenant(name: &str) -> Self {
        Self(format!("uni/tn-{name}"))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn child(&self, rn: &str) -> Self {
        Self(if self.0.is_empty() { rn.into() } else { format!("{}/{rn}", self.0) })
    }

    fn separators(&self) -> impl Iterator<Item = usize> {
        let mut depth = 0;
        self.0.bytes().enumerate().filter_map(move |(at, byte)| {
            depth += i32::from(byte == b'[') - i32::from(byte == b']');
            (byte == b'/' && depth == 0).then_some(at)
        })
    }

    /// Empty for a root.
    pub fn parent(&self) -> Self {
        Self::new(&self.0[..self.separators().last().unwrap_or(0)])
    }

    pub fn rn(&self) -> &str {
        &self.0[self.separators().last().map_or(0, |at| at + 1)..]
    }

    /// The name in its relative name, as `web` is in `epg-web` and in `vlanns-[web]-static`.
    pub fn name(&self) -> &str {
        let name = self.rn().split_once('-').map_or("", |(_, name)| name);
        name.strip_prefix('[').and_then(|it| it.rsplit_once(']')).map_or(name, |(name, _)| name)
    }

    pub fn depth(&self) -> usize {
        self.separators().count()
    }

    /// Whether it is `root` or lies below it.
    pub fn is_within(&self, root: &Self) -> bool {
        self.0.strip_prefix(&root.0).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }

    /// For what lies under a VMM controller in `comp`, that controller's domain.
    pub fn injected_by(&self) -> Option<Self> {
        let (provider, rest) = self.0.strip_prefix("comp/prov-")?.split_once("/ctrlr-[")?;
        Some(Self(format!("uni/vmmp-{provider}/dom-{}", rest.split_once(']')?.0)))
    }

    /// The name of the tenant that it is or lies in.
    pub fn tenant_name(&self) -> Option<&str> {
        self.0.strip_prefix("uni/tn-")?.split('/').next()
    }
}

impl std::fmt::Display for Dn {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

fn rn_pattern(class: &str) -> Option<&'static str> {
    Some(match class {
        "aaaUser" => "user-{name}",
        "aaaUserCert" => "usercert-{name}",
        "aaaUserDomain" => "userdomain-{name}",
        "aaaUserRole" => "role-{name}",
        "bgpAsP" => "as",
        "bgpBestPathCtrlPol" => "bestpath-{name}",
        "bgpCtxAfPol" => "bgpCtxAfP-{name}",
        "bgpCtxPol" => "bgpCtxP-{name}",
        "bgpExtP" => "bgpExtP",
        "bgpPeerP" => "peerP-[{addr}]",
        "bgpPeerPfxPol" => "bgpPfxP-{name}",
        "bgpProtP" => "protp",
        "bgpRsBestPathCtrlPol" => "rsBestPathCtrlPol",
        "bgpRsBgpNodeCtxPol" => "rsbgpNodeCtxPol",
        "bgpRsPeerPfxPol" => "rspeerPfxPol",
        "dhcpInfraProvP" => "infraprovp",
        "dhcpLbl" => "dhcplbl-{name}",
        "fvAEPg" => "epg-{name}",
        "fvAEPgLagPolAtt" => "epglagpolatt",
        "fvAp" => "ap-{name}",
        "fvBD" => "BD-{name}",
        "fvCEp" => "cep-{name}",
        "fvCtx" => "ctx-{name}",
        "fvEpTags" => "eptags",
        "fvnsEncapBlk" => "from-[{from}]-to-[{to}]",
        "fvnsMcastAddrBlk" => "fromaddr-[{from}]-toaddr-[{to}]",
        "fvnsMcastAddrInstP" => "maddrns-{name}",
        "fvnsVlanInstP" => "vlanns-[{name}]-{allocMode}",
        "fvRsBd" => "rsbd",
        "fvRsBDToOut" => "rsBDToOut-{tnL3extOutName}",
        "fvRsCons" => "rscons-{tnVzBrCPName}",
        "fvRsConsIf" => "rsconsIf-{tnVzCPIfName}",
        "fvRsCtx" => "rsctx",
        "fvRsCtxToBgpCtxAfPol" => "rsctxToBgpCtxAfPol-[{tnBgpCtxAfPolName}]-{af}",
        "fvRsDomAtt" => "rsdomAtt-[{tDn}]",
        "fvRsNdPfxPol" => "rsNdPfxPol",
        "fvRsPathAtt" => "rspathAtt-[{tDn}]",
        "fvRsProv" => "rsprov-{tnVzBrCPName}",
        "fvRsTenantMonPol" => "rsTenantMonPol",
        "fvRsVmmVSwitchEnhancedLagPol" => "rsvmmVSwitchEnhancedLagPol",
        "fvSubnet" => "subnet-[{ip}]",
        "fvTenant" => "tn-{name}",
        "infraAttEntityP" => "attentp-{name}",
        "infraGeneric" => "gen-{name}",
        "infraProvAcc" => "provacc",
        "infraRsDomP" => "rsdomP-[{tDn}]",
        "infraRsFuncToEpg" => "rsfuncToEpg-[{tDn}]",
        "infraRsVlanNs" => "rsvlanNs",
        "infraSetPol" => "settings",
        "l3extDomP" => "l3dom-{name}",
        "l3extInstP" => "instP-{name}",
        "l3extIp" => "addr-[{addr}]",
        "l3extLIfP" => "lifp-{name}",
        "l3extLNodeP" => "lnodep-{name}",
        "l3extOut" => "out-{name}",
        "l3extRsDynPathAtt" => "rsdynPathAtt-[{tDn}]",
        "l3extRsEctx" => "rsectx",
        "l3extRsL3DomAtt" => "rsl3DomAtt",
        "l3extRsNodeL3OutAtt" => "rsnodeL3OutAtt-[{tDn}]",
        "l3extSubnet" => "extsubnet-[{ip}]",
        "l3extVirtualLIfP" => "vlifp-[{nodeDn}]-[{encap}]",
        "ndPfxPol" => "ndpfxpol-{name}",
        "physDomP" => "phys-{name}",
        "rtctrlCtxP" => "ctx-{name}",
        "rtctrlMatchRtDest" => "dest-[{ip}]",
        "rtctrlProfile" => "prof-{name}",
        "rtctrlRsCtxPToSubjP" => "rsctxPToSubjP-{tnRtctrlSubjPName}",
        "rtctrlSubjP" => "subj-{name}",
        "tagAnnotation" => "annotationKey-{key}",
        "tagInst" => "tag-{name}",
        "tagTag" => "tagKey-{key}",
        "vmmCtrlrP" => "ctrlr-{name}",
        "vmmDomP" => "dom-{name}",
        "vmmInjectedClusterDetails" => "details",
        "vmmInjectedClusterInfo" => "info",
        "vmmProvP" => "vmmp-{vendor}",
        "vmmRsDomMcastAddrNs" => "rsdomMcastAddrNs",
        "vmmRsUsrCustomAggrLagPolAtt" => "rsUsrCustomAggrLagPolAtt",
        "vmmUsrCustomAggr" => "usrcustomaggr-{name}",
        "vnsSvcCont" => "svcCont",
        "vzBrCP" => "brc-{name}",
        "vzCPIf" => "cif-{name}",
        "vzEntry" => "e-{name}",
        "vzFilter" => "flt-{name}",
        "vzInTerm" => "intmnl",
        "vzOutTerm" => "outtmnl",
        "vzRsFiltAtt" => "rsfiltAtt-{tnVzFilterName}",
        "vzRsIf" => "rsif",
        "vzRsSubjFiltAtt" => "rssubjFiltAtt-{tnVzFilterName}",
        "vzSubj" => "subj-{name}",
        _ => return None,
    })
}

/// The relative name that these attributes give an object, if its class is known and they include its keys.
pub(super) fn rn_of(class: &str, attributes: &BTreeMap<Str, Str>) -> Option<String> {
    let parts = rn_pattern(class)?.split(['{', '}']).enumerate();
    parts.map(|(index, part)| if index % 2 == 0 { Some(part) } else { attributes.get(part).map(Str::as_str) }).collect()
}
