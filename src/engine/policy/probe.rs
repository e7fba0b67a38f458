//! Proof by dry run. A stored policy may still do nothing: it takes a moment to load, and an aggregated API server
//! may not run admission policies at all.

use crate::engine::{Live, Policy, Probe, Result};
use crate::sources::Sender;

#[derive(PartialEq)]
pub enum Proof {
    Bites,
    /// The server accepted what the policy should refuse.
    Toothless,
    /// The server cannot load its params, and refuses every write that it matches.
    Blocking(String),
    /// The cluster holds nothing to try it on.
    Untried,
    /// The probe failed for another reason.
    Unproved(String),
}

pub fn prove(live: &Live, policy: &Policy) -> Result<Proof> {
    let probe = match (policy.probe)(live) {
        Ok(Some(probe)) => probe,
        Ok(None) => return Ok(Proof::Untried),
        Err(crate::engine::Error::Refused(cause)) => return Ok(Proof::Unproved(cause)),
        Err(error) => return Err(error),
    };
    let Probe { write, acting_as, conclusive } = probe;
    let cluster = live.cluster();
    match cluster.wait(cluster.dry_run(&write, &Sender { acting_as, ..Sender::default() })) {
        Err(error) if error.code().is_none() => Err(error.into()),
        Err(error) if error.to_string().contains("failed to configure") => Ok(Proof::Blocking(error.to_string())),
        _ if !conclusive => Ok(Proof::Untried),
        Ok(()) => Ok(Proof::Toothless),
        Err(error) if is_denial_by(policy, &error.to_string()) => Ok(Proof::Bites),
        Err(error) => Ok(Proof::Unproved(error.to_string())),
    }
}

/// The rule's own words tell a denial from a misconfigured policy, which the server reports under the same name.
fn is_denial_by(policy: &Policy, message: &str) -> bool {
    message.contains(&format!("'{}'", policy.name())) && message.contains(&format!("denied request: {}: ", policy.rule))
}

impl Proof {
    /// What there is still to wait for.
    pub fn pending(self) -> Option<String> {
        match self {
            Self::Bites | Self::Untried => None,
            Self::Toothless => Some("it let its probe through".into()),
            Self::Unproved(why) | Self::Blocking(why) => Some(why),
        }
    }
}
