//! A garden's seeds, and a shoot that is to be placed on one of them.

use std::collections::HashMap;

use itertools::Itertools;

use super::hosting::{GARDEN, Hosting};
use super::kinds::{ExposureClass, ManagedSeed};
use super::{CloudProfile, NamespacedCloudProfile, Networks, ProfileSpec, Seed, Shoot, Taint};
use crate::engine::OperationObject;
use crate::settings::Settings;
use crate::shapes;
use crate::sources::{DecodeError, Kind, Projection, Source, from_value};
use crate::text::Str;

/// What placing a shoot reads. Shoots come first, so that a reader who needs no usage can leave them out.
pub const PLACEMENT_KINDS: &[&Kind] = &[
    Shoot::KIND,
    Seed::KIND,
    CloudProfile::KIND,
    NamespacedCloudProfile::KIND,
    ManagedSeed::KIND,
    ExposureClass::KIND,
    OperationObject::KIND,
];

shapes! {
    /// What placing reads of a shoot beyond its projection. It is fetched for the few shoots that move.
    struct Needs { spec: NeedsSpec }
    struct NeedsSpec {
        provider: Provider,
        tolerations: Vec<Taint>,
        control_plane: ControlPlane,
        dns: Dns,
        networking: Networks,
        purpose: Str,
        exposure_class_name: Str,
    }
    struct Provider { r#type: Str, workers: Vec<Worker> }
    struct Worker { zones: Vec<Str>, control_plane: serde_json::Value }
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
    pub hosting: Hosting,
    /// The seeds that a `seed drain` is emptying.
    pub draining: Vec<Str>,
}

impl<'a> Landscape<'a> {
    pub fn of(source: &'a Source, settings: &'a Settings) -> Self {
        let held = OperationObject::all_in(source).into_iter().flat_map(|it| it.locks.holds);
        Self {
            source,
            settings,
            usage: source.all::<Shoot>().flat_map(Shoot::seeds).cloned().counts(),
            hosting: Hosting::of(source, source.within(GARDEN)),
            draining: held.filter(|it| Seed::KIND.describes(it)).map(|it| it.key.name).collect(),
        }
    }

    pub fn profile(&self, shoot: &Shoot) -> Option<&'a ProfileSpec> {
        let profile = shoot.profile();
        if NamespacedCloudProfile::KIND.describes(&profile) {
            return Some(&self.source.get::<NamespacedCloudProfile>(&profile.key)?.status.cloud_profile_spec);
        }
        Some(&self.source.get::<CloudProfile>(&profile.key)?.spec)
    }
}
