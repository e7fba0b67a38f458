//! One search over every source. Areas do not know each other, so it asks their tables.

use itertools::Itertools;

use crate::engine::{Cell, Link, Query, Registry, Result, Row, StoreView, Table, Term};
use crate::{cells, misuse};

pub static TABLE: Table = Table {
    name: "search",
    title: "Search",
    about: "Find a tenant, namespace, shoot, plan, EPG or other object by name, in every source",
    columns: &["KIND", "NAMESPACE", "NAME", "DETAIL"],
    spare: &["DETAIL"],
    terms: &[Term { name: "name", help: "Any part of the name, in either case" }],
    reads: |registry| searched(registry).flat_map(|table| (table.reads)(registry)).unique().collect(),
    rows,
    empty: "Nothing has this text in its name.",
    ..Table::DEFAULT
};

/// The columns that hold what people call a row. A plan's key is an id, and an APIC object's is its DN.
const NAMING: [&str; 3] = ["NAME", "PLAN", "OBJECT"];
/// The columns that tell rows of one name apart.
const TELLING: [&str; 7] = ["TENANT", "BROKER", "CLASS", "REGION", "CLUSTER", "OWNER", "HOLDS"];

/// The tenants, and the first table to show each kind.
fn searched(registry: &Registry) -> impl Iterator<Item = &'static Table> {
    let homes = registry.tables().filter(|table| !table.shows.is_empty()).unique_by(|table| table.shows[0]);
    registry.table("tenants").into_iter().chain(homes)
}

fn rows(store: &StoreView, query: &Query) -> Result<Vec<Row>> {
    let Some(text) = query.term("name").map(str::to_lowercase) else {
        misuse!("say what to look for, as in `search pay`")
    };
    let mut found = Vec::new();
    for table in searched(store.registry()) {
        for row in (table.rows)(store, &Query::default())? {
            let under = |title: &&str| row.text_under(table, title);
            let name = NAMING.iter().find_map(under).unwrap_or_else(|| row.object.key.name.clone());
            let lowered = name.to_lowercase();
            if !lowered.contains(&text) && !row.object.key.name.eq_ignore_ascii_case(&text) {
                continue;
            }
            let (kind, link) = match row.is_object() {
                true => (under(&"KIND").unwrap_or_else(|| row.object.kind.clone()), Some(Link::to(table.name).into())),
                false => (table.title.trim_end_matches('s').into(), row.link.clone()),
            };
            let detail = Cell::from(TELLING.iter().filter_map(under).join(", "));
            let cells = cells![&kind, &row.object.key.namespace, &name, detail];
            found.push((lowered != text, Row { depth: 0, link, ..row.cells(cells) }));
        }
    }
    Ok(found.into_iter().sorted_by_key(|(is_partial, _)| *is_partial).map(|(_, row)| row).collect())
}
