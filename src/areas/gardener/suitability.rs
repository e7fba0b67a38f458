//! What Gardener's admission, migration and scheduler each ask of a shoot's seed.
//!
//! The rules on networks and providers are those of Gardener v1.124 and later. The server's dry run has the last word.

use std::collections::BTreeSet;

use ipnet::IpNet;
use itertools::Itertools;

use self::Obstacle::{Caution, NotPicked, Refused, Stalls};
use super::kinds::ExposureClass;
use super::landscape::{Candidate, Landscape};
use super::settings::Strategy;
use super::{GardenerSettings, Seed};
use crate::sources::Key;
use crate::text::{Str, truncated_list};

/// Worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Obstacle {
    Refused,
    Stalls,
    NotPicked,
    /// It can go there, but read this first.
    Caution,
}

#[derive(Clone, Debug)]
pub struct Reason(pub Obstacle, pub String);

impl std::fmt::Display for Reason {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let bar = ["would be refused", "would stall", "the scheduler would not pick it", "caution"][self.0 as usize];
        write!(f, "{bar}: {}", self.1)
    }
}

/// All that speaks against the seed, and whether it offers the shoot's restrictions.
pub fn examine(landscape: &Landscape, candidate: &Candidate, seed: &Seed, usage: usize) -> (Vec<Reason>, bool) {
    if candidate.is_placed() && candidate.shoot.spec.seed_name == seed.metadata.name {
        return (vec![Reason(Refused, "it is the shoot's seed already".into())], false);
    }
    if candidate.needs.provider.workers.iter().any(|it| it.control_plane.is_object()) {
        return (vec![Reason(Refused, "the shoot hosts its own control plane, and takes no seed".into())], false);
    }
    // Gardener merges the class into a shoot when it is created.
    let class = Some(&candidate.needs.exposure_class_name)
        .filter(|it| !it.is_empty() && candidate.shoot.metadata.uid.is_empty());
    let exposure = class.map(|name| landscape.source.get::<ExposureClass>(&Key::global(name)));
    let mut check = SeedCheck { landscape, candidate, seed, exposure: exposure.flatten(), reasons: Vec::new() };
    check.add(exposure.is_some_and(|it| it.is_none()), Refused, "the shoot's ExposureClass cannot be found");
    let circle = landscape.hosting.circle(&candidate.shoot.metadata.key(), &seed.metadata.name);
    check.reasons.extend(circle.map(|how| Reason(Stalls, how)));
    check.add(landscape.draining.contains(&seed.metadata.name), NotPicked, "it is being drained");
    let offers_restrictions = check.restrictions();
    check.admission(usage);
    if candidate.is_placed() {
        check.migration();
    }
    check.scheduler();
    (check.reasons.into_iter().unique_by(|it| it.1.clone()).collect(), offers_restrictions)
}

struct SeedCheck<'a> {
    landscape: &'a Landscape<'a>,
    candidate: &'a Candidate,
    seed: &'a Seed,
    exposure: Option<&'a ExposureClass>,
    reasons: Vec<Reason>,
}

fn is_stopped(seed: &Seed) -> bool {
    seed.metadata.annotations.get("shoot.gardener.cloud/emergency-stop-reconciliations") == Some("true")
}

impl SeedCheck<'_> {
    fn add(&mut self, applies: bool, bar: Obstacle, text: impl std::fmt::Display) {
        self.reasons.extend(applies.then(|| Reason(bar, text.to_string())));
    }

    fn serves_domain(&self, seed: &Seed) -> bool {
        seed.spec.dns.defaults.iter().any(|it| self.candidate.needs.dns.domain.ends_with(&format!(".{}", it.domain)))
    }

    fn tolerates_zone_failure(&self) -> bool {
        self.candidate.needs.control_plane.high_availability["failureTolerance"]["type"] == "zone"
    }

    /// Whether it offers them all, in either form.
    fn restrictions(&mut self) -> bool {
        let (candidate, settings) = (self.candidate, self.landscape.settings);
        let (asked, offers) = (candidate.shoot.restrictions(settings), self.seed.offers(settings));
        let required = candidate.required.iter().map(Str::as_str);
        let native: BTreeSet<&str> = asked.native.iter().copied().chain(required).collect();
        let mut offers_all = true;
        for name in (&native | &asked.legacy).into_iter().filter(|name| !offers.native.contains(name)) {
            let by_label = offers.legacy.contains(name);
            self.add(!by_label, Refused, format_args!("it does not offer {name}"));
            self.add(
                by_label && native.contains(name),
                Refused,
                format_args!("it offers {name} by its legacy label only, which Gardener does not read"),
            );
            offers_all &= by_label;
        }
        offers_all
    }

    fn admission(&mut self, usage: usize) {
        let (needs, seed) = (&self.candidate.needs, self.seed);
        self.add(seed.metadata.is_terminating(), Refused, "it is being deleted");
        for taint in &seed.spec.taints {
            let of_class = self.exposure.into_iter().flat_map(|it| &it.scheduling.tolerations);
            let mut for_key = needs.tolerations.iter().chain(of_class).filter(|it| it.key == taint.key);
            let is_tolerated = for_key.any(|it| taint.value.is_none() || it.value == taint.value);
            self.add(!is_tolerated, Refused, format_args!("the shoot does not tolerate taint {}", taint.key));
        }
        let is_full = seed.capacity().is_some_and(|capacity| usage >= capacity);
        self.add(is_full, Refused, format_args!("it is full, with {usage} shoots"));
        self.profile();
        let lacks_zones = self.tolerates_zone_failure() && seed.spec.provider.zones.len() < 3;
        self.add(lacks_zones, Refused, "it has fewer than the 3 zones that the control plane needs");
        let mut pairs = needs.networking.ranges().cartesian_product(seed.spec.networks.ranges().collect_vec());
        let overlap =
            pairs.find(|(own, seeds)| matches!(own, IpNet::V6(_)) && (own.contains(seeds) || seeds.contains(own)));
        if let Some((own, seeds)) = overlap {
            self.add(true, Refused, format_args!("its network {seeds} overlaps the shoot's {own}"));
        }
    }

    fn profile(&mut self) {
        let Some(selector) = self.landscape.profile(&self.candidate.shoot).map(|it| &it.seed_selector) else {
            return self.add(true, Refused, "the shoot's cloud profile cannot be found");
        };
        let is_selected = selector.labels.matches(&self.seed.metadata.labels);
        self.add(!is_selected, Refused, "it does not match the cloud profile's seedSelector");
        let (provider, listed) = (&self.seed.spec.provider.r#type, &selector.provider_types);
        let is_allowed = listed.is_empty() || listed.iter().any(|it| it == "*" || it == provider);
        self.add(!is_allowed, Refused, "its provider is not in the cloud profile's providerTypes");
        let is_foreign = *provider != self.candidate.needs.provider.r#type;
        if self.candidate.is_placed() {
            let risk = "another provider: Restore hangs unless it reaches the old backup store and the nodes reach it";
            self.add(is_foreign, Caution, risk);
        } else {
            self.add(is_foreign && listed.is_empty(), NotPicked, "its provider is not the shoot's");
        }
    }

    fn migration(&mut self) {
        let seed = self.seed;
        let Some(old) = self.landscape.source.get::<Seed>(&Key::global(&self.candidate.shoot.spec.seed_name)) else {
            return self.add(true, Refused, "the shoot's present seed cannot be found");
        };
        for side in [old, seed] {
            self.add(side.spec.backup.is_none(), Refused, format_args!("seed {} has no backup", side.metadata.name));
        }
        let changes_domain = old.spec.dns.internal.domain != seed.spec.dns.internal.domain;
        self.add(changes_domain, Refused, "its internal DNS domain differs from the present seed's");
        let loses_domain = self.serves_domain(old) && !self.serves_domain(seed);
        self.add(loses_domain, Refused, "it does not serve the shoot's default domain");

        let (from, to) = (&old.status.gardener.version, &seed.status.gardener.version);
        self.add(from != to, Stalls, format_args!("it runs Gardener {to}, and the present seed {from}"));
        let is_behind = seed.status.observed_generation < seed.metadata.generation;
        self.add(is_behind, Stalls, "its gardenlet has not caught up with its spec");
        let health = ["GardenletReady", "SeedSystemComponentsHealthy"];
        let failing = health.into_iter().filter(|it| !seed.status.conditions.holds(it)).collect_vec();
        self.add(!failing.is_empty(), Stalls, format_args!("it is not healthy: {}", truncated_list(&failing)));
        self.add(!old.status.conditions.holds("GardenletReady"), Stalls, "the present seed's gardenlet is down");
        for side in [old, seed] {
            self.add(is_stopped(side), Stalls, format_args!("seed {} is under an emergency stop", side.metadata.name));
        }
    }

    fn scheduler(&mut self) {
        let (seed, is_new) = (self.seed, !self.candidate.is_placed());
        let (spec, conditions) = (&seed.spec, &seed.status.conditions);
        self.add(!spec.settings.scheduling.visible, NotPicked, "it is not visible");
        let is_ready = seed.status.last_operation.is_some() && conditions.holds("GardenletReady");
        self.add(!is_ready, NotPicked, "it is not ready");
        let lacks_buckets = spec.backup.is_some() && !conditions.holds("BackupBucketsReady");
        self.add(lacks_buckets, NotPicked, "its backup buckets are not ready");
        let is_selected = self.candidate.shoot.spec.seed_selector.matches(&seed.metadata.labels);
        self.add(!is_selected, NotPicked, "it does not match the shoot's seedSelector");
        let is_exposed = self.exposure.is_none_or(|it| it.scheduling.seed_selector.matches(&seed.metadata.labels));
        self.add(!is_exposed, NotPicked, "it does not match the seedSelector of the shoot's ExposureClass");
        if is_new {
            self.strategy();
        }
        self.add(is_new && is_stopped(seed), NotPicked, "it is under an emergency stop");
        let lacks_domain =
            is_new && !self.serves_domain(seed) && self.landscape.source.all().any(|it| self.serves_domain(it));
        self.add(lacks_domain, NotPicked, "it does not serve the shoot's default domain");
        if !self.tolerates_zone_failure() {
            self.zones();
        }
    }

    fn strategy(&mut self) {
        let (needs, own) = (&self.candidate.needs, &self.seed.spec.provider);
        let is_strict = self.landscape.settings.section::<GardenerSettings>().strategy == Strategy::SameRegion;
        let is_testing = needs.purpose == "testing";
        let is_foreign = own.r#type != needs.provider.r#type;
        self.add(is_foreign && (is_strict || is_testing), NotPicked, "its provider is not the shoot's");
        let is_elsewhere = is_strict && !is_testing && own.region != self.candidate.shoot.spec.region;
        self.add(is_elsewhere, NotPicked, "it is in another region, and the setting gardener.strategy is SameRegion");
    }

    fn zones(&mut self) {
        let (needs, spec) = (&self.candidate.needs, &self.seed.spec);
        let has = |zone: &Str| spec.provider.zones.contains(zone);
        let named = &needs.control_plane.zones;
        self.add(!named.iter().all(has), NotPicked, "it lacks a zone that the control plane names");
        let of_workers = needs.provider.workers.iter().flat_map(|worker| &worker.zones).collect_vec();
        let is_apart = named.is_empty() && !of_workers.is_empty() && !of_workers.into_iter().any(has);
        for (mode, bar) in [("Enforce", NotPicked), ("Prefer", Caution)] {
            self.add(is_apart && spec.settings.zone_selection.mode == mode, bar, "it shares no zone with the workers");
        }
    }
}
