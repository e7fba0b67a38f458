//! Proof by dry run. A stored policy may still do nothing: it takes a moment to load, and an aggregated API server
//! may not run admission policies at all.

use serde_json::json;

use crate::engine::{ErrorClass, LiveReader, Policy, Probe, Result, Rule, waiving};
use crate::sources::{Access, Attribution};

#[derive(PartialEq)]
pub enum ProbeResult {
    Denied,
    /// The server accepted what the policy should refuse.
    Admitted,
    /// The server cannot load its params, and refuses every write that it matches.
    Blocking(String),
    /// The cluster holds nothing to try it on.
    Untried,
    /// The probe failed for another reason.
    Unproved(String),
}

pub fn prove(live: &LiveReader, policy: &Policy) -> Result<ProbeResult> {
    let probe = match (policy.probe)(live) {
        Ok(Some(probe)) => probe,
        Ok(None) => return Ok(ProbeResult::Untried),
        Err(error) if error.class() == ErrorClass::Refused => return Ok(ProbeResult::Unproved(error.to_string())),
        Err(error) => return Err(error),
    };
    let Probe { write, acting_as, conclusive } = probe;
    let cluster = live.cluster();
    let attribution = match policy.on_waiver_of {
        Some(rule) => waiving(live, rule, "dry run")?,
        None => Attribution { acting_as, ..Attribution::default() },
    };
    match cluster.wait(cluster.dry_run(&write, &attribution)) {
        Err(error) if error.code().is_none() => Err(error.into()),
        Err(error) if error.to_string().contains("failed to configure") => Ok(ProbeResult::Blocking(error.to_string())),
        _ if !conclusive => Ok(ProbeResult::Untried),
        Ok(()) => Ok(ProbeResult::Admitted),
        Err(error) if is_denial_by(policy, &error.to_string()) => Ok(ProbeResult::Denied),
        Err(error) => Ok(ProbeResult::Unproved(error.to_string())),
    }
}

/// Breaks glass for a rule in a dry run, and gives what the server holds against that. Where a rule has no probe
/// that the caller may send, an Event is tried: break-glass writes one.
pub fn prove_waiver(live: &LiveReader, rule: &Rule) -> Result<Option<String>> {
    let (cluster, attribution) = (live.cluster(), waiving(live, rule.id, "dry run")?);
    let waivable = rule.policies.iter().filter(|policy| policy.is_waivable());
    let probes = waivable.filter_map(|policy| (policy.probe)(live).ok().flatten());
    let metadata = json!({"name": "tenure.probe", "namespace": "default"});
    let event = json!({"apiVersion": "v1", "kind": "Event", "metadata": metadata, "involvedObject": metadata});
    let writes = probes.filter(|it| it.acting_as.is_none()).map(|it| it.write).chain(live.creation(event).ok());
    let refusal = match writes.into_iter().find(|write| live.allows(None, &write.access()).unwrap_or(false)) {
        Some(write) => cluster.wait(cluster.dry_run(&write, &attribution)).err(),
        // That still shows whether the server takes the impersonation.
        None => attribution
            .acting_as
            .and_then(|it| cluster.wait(cluster.allows_impersonated(&it, &Access::to("get", "", "namespaces"))).err()),
    };
    // A probe may break another rule too, or be gone, taken or invalid. Any other refusal counts.
    let is_of_another_rule = |message: &str| {
        message.contains("denied request: ") && !rule.policies.iter().any(|it| is_denial_by(it, message))
    };
    match refusal {
        Some(error) if error.code().is_none() => Err(error.into()),
        Some(error) if !matches!(error.code(), Some(404 | 409 | 422)) && !is_of_another_rule(&error.to_string()) => {
            Ok(Some(error.to_string()))
        }
        _ => Ok(None),
    }
}

/// The rule's own words tell a denial from a misconfigured policy, which the server reports under the same name.
fn is_denial_by(policy: &Policy, message: &str) -> bool {
    message.contains(&format!("'{}'", policy.name())) && message.contains(&format!("denied request: {}: ", policy.rule))
}

impl ProbeResult {
    /// What there is still to wait for.
    pub fn pending(self) -> Option<String> {
        match self {
            Self::Denied | Self::Untried => None,
            Self::Admitted => Some("it let its probe through".into()),
            Self::Unproved(why) | Self::Blocking(why) => Some(why),
        }
    }
}
