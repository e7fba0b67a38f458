//! Gardener's kinds. Fields that no policy reads are not serialised, which keeps judging quick.

use std::collections::BTreeSet;

use serde::de::IgnoredAny;

use super::GardenerSettings;
use crate::settings::Settings;
use crate::sources::{Conditions, Key, Labels, Meta, Named, ObjectRef, Projection, Selector};
use crate::text::Str;
use crate::{kind, shapes};

pub const CORE: &str = "core.gardener.cloud";
pub const API_VERSION: &str = "core.gardener.cloud/v1beta1";

shapes! {
    struct Shoot { metadata: Meta, spec: ShootSpec, status: ShootStatus }
    struct ShootSpec {
        region: Str,
        seed_name: Str,
        cloud_profile: ProfileRef,
        cloud_profile_name: Str,
        access_restrictions: Box<[Named]>,
        seed_selector: Selector,
    }
    struct ProfileRef { kind: Str, name: Str }
    struct ShootStatus { seed_name: Str, #[serde(skip_serializing)] last_operation: LastOperation }
    struct LastOperation { r#type: Str, state: Str, progress: i64, description: Box<str>, last_update_time: Option<jiff::Timestamp> }

    struct Seed { metadata: Meta, spec: SeedSpec, #[serde(skip_serializing)] status: SeedStatus }
    struct SeedSpec {
        access_restrictions: Box<[Named]>,
        #[serde(skip_serializing)] provider: SeedProvider,
        #[serde(skip_serializing)] backup: Option<IgnoredAny>,
        #[serde(skip_serializing)] taints: Vec<Taint>,
        #[serde(skip_serializing)] networks: Networks,
        #[serde(skip_serializing)] dns: SeedDns,
        #[serde(skip_serializing)] settings: SeedSettings,
    }
    struct SeedProvider { r#type: Str, region: Str, zones: Box<[Str]> }
    struct Taint { key: Str, value: Option<Str> }
    struct Networks { nodes: Str, pods: Str, services: Str }
    struct SeedDns { internal: Domain, defaults: Vec<Domain> }
    struct Domain { domain: Str }
    struct SeedSettings { scheduling: Scheduling, zone_selection: ZoneSelection }
    struct Scheduling { visible: bool }
    struct ZoneSelection { mode: Str }
    struct SeedStatus {
        conditions: Conditions,
        allocatable: Allocatable,
        observed_generation: i64,
        gardener: GardenerVersion,
        last_operation: Option<LastOperation>,
    }
    struct GardenerVersion { version: Str }
    struct Allocatable { shoots: serde_json::Value }

    struct CloudProfile { metadata: Meta, spec: ProfileSpec }
    struct ProfileSpec { regions: Box<[Region]>, #[serde(skip_serializing)] seed_selector: SeedSelector }
    struct SeedSelector { #[serde(flatten)] labels: Selector, provider_types: Vec<Str> }
    struct Region { name: Str, labels: Labels, access_restrictions: Box<[Named]> }
    struct NamespacedCloudProfile { metadata: Meta, status: MergedProfile }
    struct MergedProfile { cloud_profile_spec: ProfileSpec }

    struct ManagedSeed { metadata: Meta, spec: ManagedSeedSpec }
    struct ManagedSeedSpec { shoot: Named }
    struct ExposureClass { metadata: Meta, scheduling: ExposureScheduling }
    struct ExposureScheduling { seed_selector: Selector, tolerations: Vec<Taint> }

    struct Project { metadata: Meta, spec: ProjectSpec }
    struct ProjectSpec { namespace: Str, owner: Option<Member>, members: Vec<Member> }
    struct Member { kind: Str, name: Str, role: Str, roles: Vec<Str> }
}
kind!(Shoot, CORE, "shoots", namespaced);
kind!(Seed, CORE, "seeds", global);
kind!(CloudProfile, CORE, "cloudprofiles", global);
kind!(NamespacedCloudProfile, CORE, "namespacedcloudprofiles", namespaced);
kind!(ManagedSeed, "seedmanagement.gardener.cloud", "managedseeds", namespaced, advisory());
kind!(ExposureClass, CORE, "exposureclasses", global, advisory());
kind!(Project, CORE, "projects", global);

/// Restrictions for display and for planning. Whether a shoot complies is the policies' to say.
pub struct Restrictions<'a> {
    pub native: BTreeSet<&'a str>,
    pub legacy: BTreeSet<&'a str>,
}

impl<'a> Restrictions<'a> {
    fn new(settings: &'a Settings, native: &'a [Named], is_set: impl Fn(&str) -> bool) -> Self {
        let legacy = settings
            .section::<GardenerSettings>()
            .legacy_labels
            .iter()
            .filter(|(label, _)| is_set(label))
            .map(|(_, name)| name.as_str());
        Self { native: native.iter().map(|it| it.name.as_str()).collect(), legacy: legacy.collect() }
    }

    pub fn all(&self) -> BTreeSet<&'a str> {
        &self.native | &self.legacy
    }

    pub fn form(&self) -> &'static str {
        match (self.native.is_empty(), self.legacy.is_empty()) {
            (true, true) => "",
            (false, true) => "native",
            (true, false) => "legacy",
            (false, false) => "native+legacy",
        }
    }
}

impl Shoot {
    pub fn restrictions<'a>(&'a self, settings: &'a Settings) -> Restrictions<'a> {
        let Selector { match_labels, match_expressions } = &self.spec.seed_selector;
        Restrictions::new(settings, &self.spec.access_restrictions, |label| {
            let demands =
                |it: &crate::sources::Requirement| it.key == label && it.operator == "In" && *it.values == ["true"];
            match_labels.get(label) == Some("true") || match_expressions.iter().any(demands)
        })
    }

    /// During a migration a shoot counts on both seeds.
    pub fn seeds(&self) -> impl Iterator<Item = &Str> {
        let leaving = Some(&self.status.seed_name).filter(|seed| **seed != self.spec.seed_name);
        leaving.into_iter().chain([&self.spec.seed_name]).filter(|seed| !seed.is_empty())
    }

    pub fn profile(&self) -> ObjectRef {
        let (named, old_field) = (&self.spec.cloud_profile, &self.spec.cloud_profile_name);
        if named.kind == NamespacedCloudProfile::KIND.name {
            return NamespacedCloudProfile::KIND.named(Key::new(&self.metadata.namespace, &named.name));
        }
        CloudProfile::KIND.named(Key::global(if named.name.is_empty() { old_field } else { &named.name }))
    }

    /// How far a migration has come, in percent of both its phases. `Migrate` succeeding is only half way.
    pub fn migration(&self) -> Option<i64> {
        let LastOperation { r#type, state, progress, .. } = &self.status.last_operation;
        let progress = progress.clamp(&0, &100);
        match r#type.as_str() {
            "Migrate" | "LiveMigrate" if *r#type == "Migrate" || state != "Succeeded" => Some(progress / 2),
            "Restore" if state != "Succeeded" => Some(50 + progress / 2),
            _ => (self.seeds().count() > 1).then_some(0),
        }
    }
}

impl Networks {
    pub fn ranges(&self) -> impl Iterator<Item = ipnet::IpNet> {
        [&self.nodes, &self.pods, &self.services].into_iter().filter_map(|range| range.parse().ok())
    }
}

impl Region {
    pub fn offers<'a>(&'a self, settings: &'a Settings) -> Restrictions<'a> {
        Restrictions::new(settings, &self.access_restrictions, |label| self.labels.get(label) == Some("true"))
    }
}

impl Seed {
    pub fn offers<'a>(&'a self, settings: &'a Settings) -> Restrictions<'a> {
        Restrictions::new(settings, &self.spec.access_restrictions, |label| {
            self.metadata.labels.get(label) == Some("true")
        })
    }

    /// `None` is unlimited.
    pub fn capacity(&self) -> Option<usize> {
        let shoots = &self.status.allocatable.shoots;
        let text = shoots.as_str().map_or_else(|| shoots.to_string(), str::to_owned);
        // A quantity: the server writes 1000 as "1k". One that cannot be read offers no room.
        let (digits, scale) = text.strip_suffix('k').map_or((&*text, 1), |digits| (digits, 1000));
        (!shoots.is_null()).then(|| digits.parse().map_or(0, |count: usize| count.saturating_mul(scale)))
    }
}
