//! Where a shoot's control plane can go: what Gardener's admission, migration and scheduler each ask of a seed.
//!
//! The rules on networks and providers are those of Gardener v1.124 and later. The server's dry run has the last word.

use std::collections::{BTreeSet, HashMap};

use ipnet::IpNet;
use itertools::Itertools;

use super::{CloudProfile, NamespacedCloudProfile, ProfileSpec, Seed, Shoot, Taint};
use crate::settings::Settings;
use crate::shapes;
use crate::sources::{Key, Source, from_value};
use crate::text::{Str, some_of};

const EMERGENCY_STOP: &str = "shoot.gardener.cloud/emergency-stop-reconciliations";

shapes! {
    /// What placing reads of a shoot beyond its lean form. It is fetched for the few shoots that move.
    struct Needs { spec: NeedsSpec }
    struct NeedsSpec { provider: Provider, tolerations: Vec<Taint>, control_plane: ControlPlane, dns: Dns, networking: super::Networks }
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
    pub fn of(whole: &serde_json::Value) -> Result<Self, String> {
        Ok(Self { shoot: from_value(whole)?, needs: from_value::<Needs>(whole)?.spec, required: Vec::new() })
    }

    fn is_placed(&self) -> bool {
        !self.shoot.metadata.uid.is_empty() && !self.shoot.spec.seed_name.is_empty()
    }
}

/// Worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Bar {
    Refused,
    Stalls,
    NotPicked,
    /// It can go there, but read this first.
    Caution,
}

#[derive(Clone, Debug)]
pub struct Reason(pub Bar, pub String);

impl std::fmt::Display for Reason {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let bar = ["would be refused", "would stall", "the scheduler would not pick it", "caution"][self.0 as usize];
        write!(f, "{bar}: {}", self.1)
    }
}

pub struct Target<'a> {
    pub seed: &'a Seed,
    pub usage: usize,
    pub reasons: Vec<Reason>,
}

impl Target<'_> {
    pub fn is_eligible(&self) -> bool {
        self.reasons.iter().all(|reason| reason.0 == Bar::Caution)
    }
}

pub struct Landscape<'a> {
    source: &'a Source,
    settings: &'a Settings,
    /// Shoots per seed. A migrating shoot counts on both.
    pub usage: HashMap<Str, usize>,
}

#[derive(Default)]
struct Reasons(Vec<Reason>);

impl Reasons {
    fn add(&mut self, applies: bool, bar: Bar, text: impl std::fmt::Display) {
        self.0.extend(applies.then(|| Reason(bar, text.to_string())));
    }
}

impl<'a> Landscape<'a> {
    pub fn of(source: &'a Source, settings: &'a Settings) -> Self {
        Self { source, settings, usage: source.all::<Shoot>().flat_map(Shoot::seeds).cloned().counts() }
    }

    pub fn profile(&self, shoot: &Shoot) -> Option<&'a ProfileSpec> {
        let (named, old_field) = (&shoot.spec.cloud_profile, &shoot.spec.cloud_profile_name);
        if named.kind == "NamespacedCloudProfile" {
            return Some(
                &self
                    .source
                    .get::<NamespacedCloudProfile>(&Key::new(&shoot.metadata.namespace, &named.name))?
                    .status
                    .cloud_profile_spec,
            );
        }
        Some(
            &self
                .source
                .get::<CloudProfile>(&Key::global(if named.name.is_empty() { old_field } else { &named.name }))?
                .spec,
        )
    }

    /// Every seed, best first: eligible, without cautions, near the shoot's region, and least used.
    pub fn targets(&self, candidate: &Candidate) -> Vec<Target<'a>> {
        let mut distances = HashMap::new();
        let mut targets = self.source.all().map(|seed| self.assess(candidate, seed)).collect_vec();
        targets.sort_by_cached_key(|it| {
            let region = &it.seed.spec.provider.region;
            let distance = *distances.entry(region).or_insert_with(|| distance(region, &candidate.shoot.spec.region));
            (!it.is_eligible(), it.reasons.len(), distance, it.usage)
        });
        targets
    }

    pub fn assess(&self, candidate: &Candidate, seed: &'a Seed) -> Target<'a> {
        let (mut reasons, usage) = (Reasons::default(), self.usage.get(&seed.metadata.name).copied().unwrap_or(0));
        if candidate.is_placed() && candidate.shoot.spec.seed_name == seed.metadata.name {
            reasons.add(true, Bar::Refused, "it is the shoot's seed already");
        } else {
            self.restrictions(candidate, seed, &mut reasons);
            self.admission(candidate, seed, usage, &mut reasons);
            if candidate.is_placed() {
                self.migration(candidate, seed, &mut reasons);
            }
            self.scheduler(candidate, seed, &mut reasons);
        }
        Target { seed, usage, reasons: reasons.0 }
    }

    fn restrictions(&self, candidate: &Candidate, seed: &Seed, reasons: &mut Reasons) {
        let (asked, offers) = (candidate.shoot.restrictions(self.settings), seed.offers(self.settings));
        let native: BTreeSet<&str> =
            asked.native.iter().copied().chain(candidate.required.iter().map(Str::as_str)).collect();
        for name in &native | &asked.legacy {
            let by_label = offers.legacy.contains(name);
            reasons.add(
                !offers.native.contains(name) && !by_label,
                Bar::Refused,
                format_args!("it does not offer {name}"),
            );
            let only_by_label = by_label && native.contains(name) && !offers.native.contains(name);
            reasons.add(
                only_by_label,
                Bar::Refused,
                format_args!("it offers {name} by its legacy label only, which Gardener does not read"),
            );
        }
    }

    fn admission(&self, candidate: &Candidate, seed: &Seed, usage: usize, reasons: &mut Reasons) {
        let (needs, spec) = (&candidate.needs, &seed.spec);
        reasons.add(seed.metadata.is_terminating(), Bar::Refused, "it is being deleted");
        for taint in &spec.taints {
            let tolerated = needs
                .tolerations
                .iter()
                .any(|it| it.key == taint.key && (taint.value.is_none() || it.value == taint.value));
            reasons.add(!tolerated, Bar::Refused, format_args!("the shoot does not tolerate taint {}", taint.key));
        }
        reasons.add(
            seed.capacity().is_some_and(|capacity| usage >= capacity),
            Bar::Refused,
            format_args!("it is full, with {usage} shoots"),
        );
        match self.profile(&candidate.shoot).map(|profile| &profile.seed_selector) {
            None => reasons.add(true, Bar::Refused, "the shoot's cloud profile cannot be found"),
            Some(selector) => {
                reasons.add(
                    !selector.labels.matches(&seed.metadata.labels),
                    Bar::Refused,
                    "it does not match the cloud profile's seedSelector",
                );
                let is_listed = selector.provider_types.iter().any(|it| it == "*" || *it == spec.provider.r#type);
                reasons.add(
                    !selector.provider_types.is_empty() && !is_listed,
                    Bar::Refused,
                    "its provider is not in the cloud profile's providerTypes",
                );
                let is_foreign = spec.provider.r#type != needs.provider.r#type;
                if candidate.is_placed() {
                    reasons.add(
                        is_foreign,
                        Bar::Caution,
                        "another provider: Restore hangs unless it reaches the old backup store and the nodes reach it",
                    );
                } else {
                    reasons.add(
                        is_foreign && selector.provider_types.is_empty(),
                        Bar::NotPicked,
                        "its provider is not the shoot's",
                    );
                }
            }
        }
        reasons.add(
            needs.tolerates_zone_failure() && spec.provider.zones.len() < 3,
            Bar::Refused,
            "it has fewer than the 3 zones that the control plane needs",
        );
        let overlap = needs
            .networking
            .ranges()
            .cartesian_product(spec.networks.ranges().collect_vec())
            .find(|(own, seeds)| matches!(own, IpNet::V6(_)) && (own.contains(seeds) || seeds.contains(own)));
        overlap.into_iter().for_each(|(own, seeds)| {
            reasons.add(true, Bar::Refused, format_args!("its network {seeds} overlaps the shoot's {own}"))
        });
    }

    fn migration(&self, candidate: &Candidate, seed: &Seed, reasons: &mut Reasons) {
        let Some(old) = self.source.get::<Seed>(&Key::global(&candidate.shoot.spec.seed_name)) else {
            return reasons.add(true, Bar::Refused, "the shoot's present seed cannot be found");
        };
        for side in [old, seed] {
            reasons.add(
                side.spec.backup.is_none(),
                Bar::Refused,
                format_args!("seed {} has no backup", side.metadata.name),
            );
        }
        reasons.add(
            old.spec.dns.internal.domain != seed.spec.dns.internal.domain,
            Bar::Refused,
            "its internal DNS domain differs from the present seed's",
        );
        let serves = |seed: &Seed| {
            seed.spec.dns.defaults.iter().any(|it| candidate.needs.dns.domain.ends_with(&format!(".{}", it.domain)))
        };
        reasons.add(serves(old) && !serves(seed), Bar::Refused, "it does not serve the shoot's default domain");

        let (from, to) = (&old.status.gardener.version, &seed.status.gardener.version);
        reasons.add(from != to, Bar::Stalls, format_args!("it runs Gardener {to}, and the present seed {from}"));
        reasons.add(
            seed.status.observed_generation < seed.metadata.generation,
            Bar::Stalls,
            "its gardenlet has not caught up with its spec",
        );
        let unhealthy = ["GardenletReady", "SeedSystemComponentsHealthy"]
            .into_iter()
            .filter(|it| !seed.status.conditions.holds(it))
            .collect_vec();
        reasons.add(!unhealthy.is_empty(), Bar::Stalls, format_args!("it is not healthy: {}", some_of(&unhealthy)));
        reasons.add(
            !old.status.conditions.holds("GardenletReady"),
            Bar::Stalls,
            "the present seed's gardenlet is down",
        );
        for side in [old, seed].into_iter().filter(|it| it.metadata.annotations.get(EMERGENCY_STOP) == Some("true")) {
            reasons.add(true, Bar::Stalls, format_args!("seed {} is under an emergency stop", side.metadata.name));
        }
    }

    fn scheduler(&self, candidate: &Candidate, seed: &Seed, reasons: &mut Reasons) {
        let (needs, spec, conditions) = (&candidate.needs, &seed.spec, &seed.status.conditions);
        let mut bar = |applies, text| reasons.add(applies, Bar::NotPicked, text);
        bar(!spec.settings.scheduling.visible, "it is not visible");
        bar(seed.status.last_operation.is_none() || !conditions.holds("GardenletReady"), "it is not ready");
        bar(spec.backup.is_some() && !conditions.holds("BackupBucketsReady"), "its backup buckets are not ready");
        bar(
            !candidate.shoot.spec.seed_selector.matches(&seed.metadata.labels),
            "it does not match the shoot's seedSelector",
        );
        bar(
            !candidate.is_placed() && seed.metadata.annotations.get(EMERGENCY_STOP) == Some("true"),
            "it is under an emergency stop",
        );
        let is_default = |seed: &Seed| {
            seed.spec.dns.defaults.iter().any(|it| needs.dns.domain.ends_with(&format!(".{}", it.domain)))
        };
        bar(
            !candidate.is_placed() && !is_default(seed) && self.source.all().any(is_default),
            "it does not serve the shoot's default domain",
        );
        if needs.tolerates_zone_failure() {
            return;
        }
        bar(
            !needs.control_plane.zones.iter().all(|zone| spec.provider.zones.contains(zone)),
            "it lacks a zone that the control plane names",
        );
        let zones = needs.provider.workers.iter().flat_map(|worker| &worker.zones).collect_vec();
        let apart = needs.control_plane.zones.is_empty()
            && !zones.is_empty()
            && !zones.iter().any(|zone| spec.provider.zones.contains(zone));
        bar(apart && spec.settings.zone_selection.mode == "Enforce", "it shares no zone with the workers");
        reasons.add(
            apart && spec.settings.zone_selection.mode == "Prefer",
            Bar::Caution,
            "it shares no zone with the workers",
        );
    }
}

impl NeedsSpec {
    fn tolerates_zone_failure(&self) -> bool {
        self.control_plane.high_availability["failureTolerance"]["type"] == "zone"
    }
}

/// The scheduler's distance between region names, when it has no table of them.
fn distance(one: &str, other: &str) -> usize {
    let split = |name: &str| {
        let direction = ["north", "south", "east", "west", "central"].into_iter().find(|it| name.contains(it));
        (direction.map_or(name.into(), |it| name.replacen(it, ":", 1)), direction)
    };
    let ((one, one_way), (other, other_way)) = (split(one), split(other));
    let turn = if one_way == other_way { 0 } else { usize::from(one_way.is_some()) + usize::from(other_way.is_some()) };
    2 * strsim::levenshtein(&one, &other) + turn
}
