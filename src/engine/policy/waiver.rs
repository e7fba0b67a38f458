//! How a request tells the API server that it breaks glass, and how a policy knows.
//!
//! It impersonates its own caller, with the rule's group and the reason added. On AKS and EKS that loses an admin's
//! rights, and Teleport refuses it. There the request goes as it is, with a mark in its options.

use itertools::Itertools;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::engine::{LiveReader, Policy, Result, Rule};
use crate::sources::{Access, Attribution, DirectWaiver, Identity, as_typed, qualified};
use crate::text::sanitize;

pub const REASON_EXTRA: &str = "tenure.dev/reason";

pub(super) const CONDITION: &str = "no-break-glass";

pub fn waiver_group(rule: &str) -> String {
    format!("tenure:break-glass:{rule}")
}

/// A delete has no option that takes text, so its mark is a grace period that nobody would choose: 31 to 63 years.
fn grace_period(rule: &str) -> u32 {
    const BILLION: u32 = 1_000_000_000;
    let digest = Sha256::digest(rule);
    BILLION + u32::from_be_bytes([digest[0], digest[1], digest[2], digest[3]]) % BILLION
}

/// A policy cannot see the reason of a direct waiver. So that is only for those who could switch the policy off anyway.
pub fn right_to_waive_directly() -> Access {
    Access::to("delete", "admissionregistration.k8s.io", "validatingadmissionpolicybindings")
}

/// The CEL that is true of a request that does not waive the rule.
pub fn unwaived(rule: &str) -> String {
    let (group, seconds) = (waiver_group(rule), grace_period(rule));
    let Access { verb, group: api, resource, .. } = right_to_waive_directly();
    format!(
        "!('{group}' in request.userInfo.?groups.orValue([]) && \
         request.userInfo.?extra[?'{REASON_EXTRA}'].orValue([]).exists(reason, reason != '')) && \
         !((request.?options.?fieldManager.orValue('') == '{group}' || \
         request.?options.?gracePeriodSeconds.orValue(0) == {seconds}) && \
         authorizer.group('{api}').resource('{resource}').check('{verb}').allowed())"
    )
}

/// Makes a policy's `spec` let through a request that breaks glass for the rule.
pub fn add_waiver(spec: &mut Value, rule: &str) {
    let mut conditions = spec["matchConditions"].as_array().cloned().unwrap_or_default();
    conditions.push(json!({"name": CONDITION, "expression": unwaived(rule)}));
    spec["matchConditions"] = conditions.into();
}

/// The resources that a rule's policies name, where a waiver lets their deletion through. A pod would wait out the mark.
fn guarded_resources(rule: &Rule) -> Vec<String> {
    let built_in = rule.policies.iter().filter(|policy| policy.is_waivable()).map(Policy::spec);
    let specs = built_in.chain(rule.house.iter().map(|house| house.spec()));
    let texts = |list: &Value| list.as_array().into_iter().flatten().map(as_typed).collect_vec();
    let rules = specs.flat_map(|spec| spec["matchConstraints"]["resourceRules"].as_array()).flatten();
    let named = rules.flat_map(|it| texts(&it["resources"]).into_iter().cartesian_product(texts(&it["apiGroups"])));
    named.map(|(plural, group)| qualified(&plural, &group)).filter(|resource| resource != "pods").collect()
}

/// Who a write is sent as under a waiver: the caller, with the rule's group and the reason added.
pub fn with_waiver(user: &Identity, rule: &str, reason: &str) -> Identity {
    // Impersonation drops the caller's groups, and the server adds `system:authenticated` by itself.
    let own = user.groups.iter().filter(|group| *group != "system:authenticated").cloned();
    let groups = own.chain([waiver_group(rule)]).collect();
    let extra = [(REASON_EXTRA.to_owned(), vec![sanitize(reason.trim()).into_owned()])].into();
    Identity { username: user.username.clone(), groups, extra, ..Identity::default() }
}

/// How this caller's writes waive a rule in this source. An admin goes directly if impersonation would make them less.
pub fn waiving(live: &LiveReader, rule: &str, reason: &str) -> Result<Attribution> {
    let identity = with_waiver(&live.actor()?.user, rule, reason);
    let loses_rights = live.cached(format!("direct waiver {rule}"), || {
        let right = right_to_waive_directly();
        if !live.is_cluster() || !live.allows(None, &right)? {
            return Ok(false);
        }
        match live.cluster().wait(live.cluster().allows_impersonated(&identity, &right)) {
            Err(error) if error.code().is_none() => Err(error.into()),
            kept => Ok(kept != Ok(true)),
        }
    })?;
    if !*loses_rights {
        return Ok(Attribution { acting_as: Some(identity), ..Attribution::default() });
    }
    let field_manager = waiver_group(rule);
    let remark = format!("{field_manager}: {}", sanitize(reason.trim()));
    let marked_resources = guarded_resources(live.registry().rule(rule)?);
    let direct_waiver =
        Some(DirectWaiver { field_manager, grace_period: grace_period(rule), marked_resources, remark });
    Ok(Attribution { direct_waiver, ..Attribution::default() })
}
