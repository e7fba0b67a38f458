//! A shoot's standing under the rules in a word, and the fleet's as a picture.

use std::collections::BTreeMap;

use super::restrictions::{REGION, SEED};
use super::{CloudProfile, NamespacedCloudProfile, Seed, Shoot};
use crate::areas::tenancy::Owners;
use crate::cells;
use crate::engine::{Cell, Link, Query, Result, Row, RuleResults, Share, StoreView, Table, Tone};
use crate::settings::Settings;
use crate::sources::{Kind, Object, Projection, Source};

pub const KINDS: &[&Kind] = &[Shoot::KIND, Seed::KIND, CloudProfile::KIND, NamespacedCloudProfile::KIND];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Compliance {
    Unrestricted,
    Compliant,
    Unscheduled,
    Moving(i64),
    Unknown,
    Broken { seed: bool, region: bool },
}

/// Reads the rules' findings over one source.
pub struct ComplianceIndex<'a> {
    pub settings: &'a Settings,
    pub results: RuleResults,
}

impl<'a> ComplianceIndex<'a> {
    pub fn new(store: &'a StoreView, source: &Source) -> Self {
        Self { settings: store.settings(), results: store.results(source, KINDS) }
    }

    pub fn of(&self, shoot: &Shoot) -> Compliance {
        let reference = shoot.reference();
        let findings = self.results.about(&reference);
        let [seed, region] = [SEED, REGION].map(|rule| findings.iter().any(|finding| finding.rule == rule));
        match shoot.migration() {
            _ if seed || region => Compliance::Broken { seed, region },
            _ if self.results.unevaluated(&reference).is_some() => Compliance::Unknown,
            Some(percent) => Compliance::Moving(percent),
            None if shoot.restrictions(self.settings).all().is_empty() => Compliance::Unrestricted,
            None if shoot.spec.seed_name.is_empty() => Compliance::Unscheduled,
            None => Compliance::Compliant,
        }
    }
}

impl Compliance {
    pub fn cell(self) -> Cell {
        match self {
            Self::Unrestricted => Cell::status(Tone::Muted, "unrestricted"),
            Self::Compliant => Cell::status(Tone::Good, "compliant"),
            Self::Unscheduled => Cell::status(Tone::Busy, "unscheduled"),
            Self::Moving(percent) => Cell::status(Tone::Busy, format!("moving {percent}%")),
            Self::Unknown => Cell::unknown(),
            Self::Broken { seed: true, region: true } => Cell::status(Tone::Bad, "seed+region"),
            Self::Broken { seed, .. } => Cell::status(Tone::Bad, if seed { "seed" } else { "region" }),
        }
    }
}

pub static TABLE: Table = Table {
    name: "compliance",
    title: "Compliance",
    about: "Restricted shoots by restriction, seed and project, for an auditor",
    columns: &["SECTION", "NAME", "SHARE", "COMPLIANT", "NOT", "UNKNOWN"],
    spare: &["UNKNOWN"],
    reads: |registry| KINDS.iter().copied().chain(registry.tenant_kinds()).collect(),
    rows: tally,
    empty: "No shoot has an access restriction.",
    ..Table::DEFAULT
};

fn tally(store: &StoreView, _: &Query) -> Result<Vec<Row>> {
    const SECTIONS: [&str; 3] = ["Restriction", "Seed", "Project"];
    let mut rows = Vec::new();
    for source in &store.sources {
        let (judge, owners) = (ComplianceIndex::new(store, source), Owners::of(store, source));
        let mut groups: BTreeMap<(usize, &str), Vec<Tone>> = BTreeMap::new();
        for shoot in source.all::<Shoot>() {
            let (wanted, home) = (shoot.restrictions(judge.settings).all(), &shoot.metadata.namespace);
            let seeds = shoot.seeds().map(|seed| (1, seed.as_str()));
            let project = (2, owners.of_namespace(home).first().unwrap_or(home).as_str());
            for group in
                wanted.iter().map(|name| (0, *name)).chain(seeds).chain([project]).filter(|_| !wanted.is_empty())
            {
                groups.entry(group).or_default().push(judge.of(shoot).cell().tone);
            }
        }
        for ((section, name), tones) in groups {
            let share = Share::from_iter(tones);
            let faults = Cell::from(share.bad).toned(if share.bad > 0 { Tone::Bad } else { Tone::Plain });
            let row = Row::named(&source.name, name).cells(cells![
                SECTIONS[section],
                name,
                share,
                share.good,
                faults,
                share.unknown
            ]);
            let links = [
                Link::to("shoots").with("restriction", name),
                Link::to("shoots").with("seed", name),
                Link::to("tenant").with("name", name),
            ];
            rows.push(row.leading_to(links[section].clone()));
        }
    }
    Ok(rows)
}
