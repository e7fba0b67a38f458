//! The Shoots and Seeds views.

use std::collections::HashMap;

use itertools::Itertools;

use super::compliance::{Compliance, ComplianceIndex, KINDS};
use super::{Seed, Shoot};
use crate::cells;
use crate::engine::{
    Cell, Gauge, Link, Query, Result, Row, StoreView, StyledText, Table, TenantResource, TenantScope, Term, Tone,
};
use crate::sources::{Key, Object, Part, Projection, Source};
use crate::text::{Str, ago, truncated_list};

pub static SHOOTS: Table = Table {
    name: "shoots",
    aliases: &["shoot"],
    title: "Shoots",
    about: "Shoots with their access restrictions, judged against seed and region",
    key: Some('6'),
    columns: &["NAMESPACE", "NAME", "REGION", "SEED", "RESTRICTIONS", "FORM", "COMPLIANCE", "AGE"],
    spare: &["AGE", "FORM", "RESTRICTIONS", "REGION"],
    terms: &[
        Term { name: "seed", help: "Only those on this seed, or moving to it" },
        Term { name: "restriction", help: "Only those with this access restriction" },
        Term { name: "misplaced", help: "Only those whose seed lacks a restriction of theirs" },
        Link::SOURCE,
    ],
    shows: &[Shoot::KIND],
    reads: |_| KINDS.to_vec(),
    rows: shoots,
    empty: "There is no shoot here.",
    detail: Some(shoot_detail),
    parts: shoot_parts,
    ..Table::DEFAULT
};

pub static SEEDS: Table = Table {
    name: "seeds",
    aliases: &["seed"],
    title: "Seeds",
    about: "Seeds with what they offer, their load, and the shoots that should not be there",
    columns: &["NAME", "PROVIDER", "REGION", "OFFERS", "FORM", "READY", "SHOOTS", "CAPACITY", "MISPLACED"],
    spare: &["PROVIDER", "FORM", "CAPACITY", "REGION"],
    shows: &[Seed::KIND],
    reads: |_| KINDS.to_vec(),
    rows: seeds,
    empty: "There is no seed here.",
    related: |row| {
        vec![(
            "misplaced shoots",
            Link::to("shoots").with("seed", &row.object.key.name).with("misplaced", Term::ANY).beside(row),
        )]
    },
    ..Table::DEFAULT
};

/// One namespace's shoots. Seeds and profiles are large, and matter only to shoots that have a restriction.
fn shoot_parts(store: &StoreView, source: &Source, query: &Query) -> Option<Vec<Part>> {
    let namespace = query.namespace.as_ref()?;
    let restricted = source.all::<Shoot>().filter(|it| !it.restrictions(store.settings()).all().is_empty());
    let needs = |shoot: &Shoot| {
        let profile = shoot.profile();
        let profile = KINDS.iter().find(|kind| kind.describes(&profile)).map(|kind| Part(kind, profile.key));
        shoot.seeds().map(|name| Part(Seed::KIND, Key::global(name))).chain(profile).collect_vec()
    };
    Some([Part::within(Shoot::KIND, namespace)].into_iter().chain(restricted.flat_map(needs)).collect())
}

fn shoots(store: &StoreView, query: &Query) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for source in query.sources(store) {
        let judge = ComplianceIndex::new(store, source);
        for shoot in
            source.all::<Shoot>().filter(|it| query.term("seed").is_none_or(|seed| it.seeds().any(|on| on == seed)))
        {
            let (meta, restrictions, compliance) =
                (&shoot.metadata, shoot.restrictions(judge.settings), judge.of(shoot));
            let (wanted, seeds) = (restrictions.all(), shoot.seeds().join(" → "));
            let is_misplaced = matches!(compliance, Compliance::Broken { seed: true, .. });
            if query.term("restriction").is_some_and(|it| !wanted.contains(it))
                || query.term("misplaced").is_some() && !is_misplaced
            {
                continue;
            }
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
            rows.push(Row::of(source, shoot).judged(&judge.results).cells(cells));
        }
    }
    Ok(rows)
}

/// Where a misplaced shoot could go, and what Gardener last did with it.
fn shoot_detail(store: &StoreView, row: &Row) -> StyledText {
    let mut page = StyledText::default();
    let Some((source, shoot)) = store.source(&row.source).and_then(|it| Some((it, it.get::<Shoot>(&row.object.key)?)))
    else {
        return page;
    };
    let (judge, last) = (ComplianceIndex::new(store, source), &shoot.status.last_operation);
    let wanted = shoot.restrictions(judge.settings).all();
    match (shoot.seeds().collect_tuple(), judge.of(shoot)) {
        (Some((from, to)), _) => _ = page.line(Tone::Busy, format!("Still on {from}, moving to {to}")),
        (_, Compliance::Broken { region: true, .. }) => {
            _ = page.line(Tone::Plain, "No seed can mend that: a shoot cannot change its region.")
        }
        (_, Compliance::Broken { .. }) => {
            let offering = source.all::<Seed>().filter(|seed| wanted.is_subset(&seed.offers(judge.settings).all()));
            let nearest = offering.sorted_by_key(|seed| seed.spec.provider.region != shoot.spec.region);
            let seeds =
                truncated_list(nearest.map(|seed| format!("{} ({})", seed.metadata.name, seed.spec.provider.region)));
            page.line(Tone::Plain, format!("Compliant seeds: {}", if seeds.is_empty() { "none" } else { &seeds }));
            page.line(Tone::Muted, "m, then shoot targets, says which of them can take it.");
        }
        _ => {}
    }
    if !last.state.is_empty() && !row.findings.is_empty() {
        let when = last.last_update_time.map(|it| format!(", {}", ago(it))).unwrap_or_default();
        page.line(Tone::Muted, format!("Last operation: {} {}{when}", last.r#type, last.state));
    }
    page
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
