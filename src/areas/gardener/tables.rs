//! The Shoots and Seeds views.

use std::collections::HashMap;

use itertools::Itertools;

use super::compliance::{Compliance, ComplianceIndex, KINDS};
use super::{Seed, Shoot};
use crate::cells;
use crate::engine::{Cell, Gauge, Link, Query, Result, Row, StoreView, Table, TenantResource, TenantScope, Term, Tone};
use crate::sources::{Object, Projection, Source};
use crate::text::{Str, truncated_list};

pub static SHOOTS: Table = Table {
    name: "shoots",
    aliases: &["shoot"],
    title: "Shoots",
    about: "Shoots with their access restrictions, judged against seed and region",
    key: Some('6'),
    columns: &["NAMESPACE", "NAME", "REGION", "SEED", "RESTRICTIONS", "FORM", "COMPLIANCE", "AGE"],
    spare: &["AGE", "FORM", "RESTRICTIONS", "REGION"],
    terms: &[Term { name: "seed", help: "Only those on this seed, or moving to it" }, Link::SOURCE],
    shows: &[Shoot::KIND],
    reads: |_| KINDS.to_vec(),
    rows: shoots,
    empty: "There is no shoot here.",
};

pub static SEEDS: Table = Table {
    name: "seeds",
    aliases: &["seed"],
    title: "Seeds",
    about: "Seeds with what they offer, their load, and the shoots that should not be there",
    key: None,
    columns: &["NAME", "PROVIDER", "REGION", "OFFERS", "FORM", "READY", "SHOOTS", "CAPACITY", "MISPLACED"],
    spare: &["PROVIDER", "FORM", "CAPACITY", "REGION"],
    terms: &[],
    shows: &[Seed::KIND],
    reads: |_| KINDS.to_vec(),
    rows: seeds,
    empty: "There is no seed here.",
};

fn shoots(store: &StoreView, query: &Query) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for source in query.sources(store) {
        let judge = ComplianceIndex::new(store, source);
        let offers =
            source.all::<Seed>().map(|seed| (&seed.metadata.name, seed.offers(judge.settings).all())).collect_vec();
        for shoot in
            source.all::<Shoot>().filter(|it| query.term("seed").is_none_or(|seed| it.seeds().any(|on| on == seed)))
        {
            let (meta, restrictions, compliance) =
                (&shoot.metadata, shoot.restrictions(judge.settings), judge.of(shoot));
            let (wanted, seeds) = (restrictions.all(), shoot.seeds().join(" → "));
            let cells = cells![
                &meta.namespace,
                &meta.name,
                &shoot.spec.region,
                seeds,
                Cell::list(&wanted),
                restrictions.form(),
                compliance.cell(),
                meta.creation_timestamp
            ];
            let mut row = Row::of(source, shoot).judged(&judge.results).cells(cells);
            if let Some((from, to)) = shoot.seeds().collect_tuple() {
                row.notes.line(Tone::Busy, format!("Still on {from}, moving to {to}"));
            } else if compliance == (Compliance::Broken { seed: true, region: false }) {
                let offering = truncated_list(
                    offers.iter().filter(|(_, offered)| wanted.is_subset(offered)).map(|(name, _)| name),
                );
                row.notes.line(
                    Tone::Plain,
                    format!("Compliant seeds: {}", if offering.is_empty() { "none" } else { &offering }),
                );
            }
            rows.push(row);
        }
    }
    Ok(rows)
}

fn seeds(store: &StoreView, _: &Query) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for source in &store.sources {
        let judge = ComplianceIndex::new(store, source);
        let hosted: HashMap<&Str, Vec<&Shoot>> =
            source.all::<Shoot>().flat_map(|it| it.seeds().map(move |seed| (seed, it))).into_group_map();
        for seed in source.all::<Seed>() {
            let (offers, shoots) =
                (seed.offers(judge.settings), hosted.get(&seed.metadata.name).map_or(&[][..], Vec::as_slice));
            // A shoot that is leaving a wrong seed is misplaced there, and not on its target.
            let is_misplaced = |shoot: &Shoot| {
                matches!(judge.of(shoot), Compliance::Broken { seed: true, .. })
                    && !shoot.restrictions(judge.settings).all().is_subset(&offers.all())
            };
            let (load, misplaced) = match shoots.iter().filter(|shoot| is_misplaced(shoot)).count() {
                _ if !source.knows_all(Shoot::KIND) => (Cell::unknown(), Cell::unknown()),
                misplaced => (
                    shoots.len().into(),
                    Cell::from(misplaced).toned(if misplaced > 0 { Tone::Bad } else { Tone::Plain }),
                ),
            };
            let ready = if seed.status.conditions.holds("GardenletReady") {
                Cell::status(Tone::Good, "ready")
            } else {
                Cell::status(Tone::Bad, "not ready")
            };
            let (name, provider) = (&seed.metadata.name, &seed.spec.provider);
            let cells = cells![
                name,
                &provider.r#type,
                &provider.region,
                Cell::list(offers.all()),
                offers.form(),
                ready,
                load,
                seed.capacity(),
                misplaced
            ];
            rows.push(
                Row::of(source, seed).cells(cells).leading_to(Link::to("shoots").with("seed", name).in_source(source)),
            );
        }
    }
    Ok(rows)
}

pub fn resources(store: &StoreView, source: &Source, scope: &TenantScope) -> Vec<TenantResource> {
    let judge = std::cell::LazyCell::new(|| ComplianceIndex::new(store, source));
    let resource = |shoot: &Shoot| TenantResource {
        row: Row::of(source, shoot as &dyn Object),
        noun: "Shoot",
        state: judge.of(shoot).cell(),
        detail: format!("{} on {}", shoot.spec.region, shoot.seeds().join(" → ")),
    };
    scope.namespaces.iter().flat_map(|namespace| source.within(namespace)).map(resource).collect()
}

pub fn gauges(store: &StoreView) -> Vec<Gauge> {
    let tones = |source| {
        let judge = ComplianceIndex::new(store, source);
        let restricted =
            Source::all::<Shoot>(source).filter(|shoot| !shoot.restrictions(store.settings()).all().is_empty());
        restricted.map(move |shoot| judge.of(shoot).cell().tone)
    };
    vec![Gauge {
        label: "Restricted shoots compliant",
        share: store.sources.iter().flat_map(tones).collect(),
        link: Link::to("shoots"),
    }]
}
