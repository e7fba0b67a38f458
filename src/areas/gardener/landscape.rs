//! A garden's seeds, and a shoot that is to be placed on one of them.

use std::collections::HashMap;

use itertools::Itertools;

use super::{CloudProfile, NamespacedCloudProfile, Networks, ProfileSpec, Shoot, Taint};
use crate::settings::Settings;
use crate::shapes;
use crate::sources::{DecodeError, Projection, Source, from_value};
use crate::text::Str;

shapes! {
    /// What placing reads of a shoot beyond its projection. It is fetched for the few shoots that move.
    struct Needs { spec: NeedsSpec }
    struct NeedsSpec {
        provider: Provider,
        tolerations: Vec<Taint>,
        control_plane: ControlPlane,
        dns: Dns,
        networking: Networks,
    }
    struct Provider { r#type: Str, workers: Vec<Zoned> }
    struct Zoned { zones: Vec<Str> }
    struct ControlPlane { zones: Vec<Str>, high_availability: serde_json::Value }
    struct Dns { domain: Str }
}

pub struct Candidate {
    pub shoot: Shoot,
    pub needs: NeedsSpec,
    /// Restrictions that it is about to get.
    pub required: Vec<Str>,
}

impl Candidate {
    pub fn of(raw_object: &serde_json::Value) -> Result<Self, DecodeError> {
        Ok(Self { shoot: from_value(raw_object)?, needs: from_value::<Needs>(raw_object)?.spec, required: Vec::new() })
    }

    pub fn is_placed(&self) -> bool {
        !self.shoot.metadata.uid.is_empty() && !self.shoot.spec.seed_name.is_empty()
    }
}

pub struct Landscape<'a> {
    pub source: &'a Source,
    pub settings: &'a Settings,
    /// Shoots per seed. A migrating shoot counts on both.
    pub usage: HashMap<Str, usize>,
}

impl<'a> Landscape<'a> {
    pub fn of(source: &'a Source, settings: &'a Settings) -> Self {
        Self { source, settings, usage: source.all::<Shoot>().flat_map(Shoot::seeds).cloned().counts() }
    }

    pub fn profile(&self, shoot: &Shoot) -> Option<&'a ProfileSpec> {
        let profile = shoot.profile();
        if NamespacedCloudProfile::KIND.describes(&profile) {
            return Some(&self.source.get::<NamespacedCloudProfile>(&profile.key)?.status.cloud_profile_spec);
        }
        Some(&self.source.get::<CloudProfile>(&profile.key)?.spec)
    }
}
