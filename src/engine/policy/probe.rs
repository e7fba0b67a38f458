//! Proof by dry run. A stored policy may still do nothing: it takes a moment to load, and an aggregated API server
//! may not run admission policies at all.

use crate::engine::{ErrorClass, LiveReader, Policy, Probe, Result};
use crate::sources::Attribution;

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
    match cluster.wait(cluster.dry_run(&write, &Attribution { acting_as, ..Attribution::default() })) {
        Err(error) if error.code().is_none() => Err(error.into()),
        Err(error) if error.to_string().contains("failed to configure") => Ok(ProbeResult::Blocking(error.to_string())),
        _ if !conclusive => Ok(ProbeResult::Untried),
        Ok(()) => Ok(ProbeResult::Admitted),
        Err(error) if is_denial_by(policy, &error.to_string()) => Ok(ProbeResult::Denied),
        Err(error) => Ok(ProbeResult::Unproved(error.to_string())),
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
