//! What Cisco's object metadata says of attributes.

/// Never shown, compared or stored. acc-provision's copy of its input can hold the APIC's password.
pub const SECRET: [&str; 7] = ["pwd", "password", "secret", "authKey", "otpkey", "userKey", "accProvisionInput"];

/// What the APIC says about an object of any class, and refuses to be told.
const READ_ONLY: &str = "\
    childAction lcOwn modTs monPolDn uid extMngdBy status pcTag seg bcastP configIssues configSt triggerSt txId \
    vrfId pcEnfDirUpdated pcTagAllocSrc isSharedSrvMsiteEPg state stateQual forceResolve rType tCl tType tRn \
    tContextDn ctrctUpd deplInfo updateCollection accessPrivilege reevaluateAll debugMessage uniqueId";

/// The APIC reads a well-known port back by its name.
const NAMED_PORTS: [(&str, &str); 8] = [
    ("20", "ftpData"),
    ("22", "ssh"),
    ("25", "smtp"),
    ("53", "dns"),
    ("80", "http"),
    ("110", "pop3"),
    ("443", "https"),
    ("554", "rtsp"),
];

pub fn is_configurable(class: &str, attribute: &str) -> bool {
    let is_in = |list: &str| list.split_whitespace().any(|it| it == attribute);
    let is_of_every_policy = is_in("name nameAlias descr annotation ownerKey ownerTag userdom");
    match class {
        _ if is_in(READ_ONLY) => false,
        "vzFilter" => is_of_every_policy,
        "aaaUserCert" => is_of_every_policy || attribute == "data",
        "vmmCtrlrP" => {
            is_of_every_policy
                || is_in(
                    "hostOrIp aosVersion dvsVersion inventoryTrigSt mode msftConfigErrMsg msftConfigIssues \
                     n1kvStatsMode port rootContName scope seqNum statsMode vxlanDeplPref",
                )
        }
        "fvAEPg" | "fvCtx" => !is_in("scope"),
        "fvBD" => !is_in("scope mtu"),
        "l3extInstP" => !is_in("scope mcast"),
        "fvRsDomAtt" => !is_in("mode"),
        "vmmDomP" => !is_in("lagPolicyName"),
        "infraAttEntityP" => !is_in("creator"),
        _ => true,
    }
}

/// The value as the APIC reads it back.
pub fn as_stored<'a>(attribute: &str, value: &'a str) -> &'a str {
    let named = NAMED_PORTS.iter().find(|(number, _)| attribute.ends_with("Port") && *number == value);
    named.map_or(value.trim(), |(_, name)| name)
}
