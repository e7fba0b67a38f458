//! Any kind that a cluster serves, with the columns that kubectl prints for it.

use std::time::Duration;

use itertools::Itertools;

use crate::engine::{Cell, Error, Gap, Link, LiveReader, Query, Result, Row, StoreView, Table, Term, concurrently};
use crate::sources::{Printed, Resource, Scope, Source, as_typed};
use crate::{misuse, not_found};

/// It is listed anew every few seconds, so a longer list is cut.
const MOST: usize = 5000;

pub static TABLE: Table = Table {
    name: "objects",
    title: "Objects",
    about: "Any kind that a cluster serves, as kubectl prints it; :pods opens one",
    terms: &[
        Term { name: "kind", help: "As kubectl spells it: pods, deploy, certificates.cert-manager.io" },
        Link::SOURCE,
    ],
    rows,
    empty: "There is none here.",
    poll: Some(Duration::from_secs(3)),
    ..Table::DEFAULT
};

fn list(store: &StoreView, source: &Source, word: &str, namespace: &str) -> Result<(Resource, Printed)> {
    let live = LiveReader::new(&store.engine, &source.name)?;
    let resource = live.resource_spelled(word, |_| true)?;
    let printed =
        live.cluster().wait(live.cluster().list_printed(&resource, &Scope::within(namespace).page(MOST, "")))?;
    Ok((Resource::clone(&resource), printed))
}

fn rows(store: &StoreView, query: &Query) -> Result<Vec<Row>> {
    let Some(word) = query.term("kind") else { misuse!("say which kind, as in `:pods` or `--kind pods`") };
    let clusters = query.sources(store).filter(|it| store.engine.sources.cluster(&it.name).is_some()).collect_vec();
    let lists =
        concurrently(&clusters, |source| list(store, source, word, query.namespace.as_deref().unwrap_or_default()));
    if lists.iter().all(|list| matches!(list, Err(Error::NotFound(_)))) {
        not_found!("no view, command or kind of a connected cluster is called {word}; ctrl-a lists the views");
    }
    let columns = lists.iter().flatten().flat_map(|(_, it)| &it.column_definitions).filter(|it| it.priority == 0);
    let titles = columns.map(|it| it.name.clone()).unique().collect_vec();
    let is_namespaced = lists.iter().flatten().any(|(resource, _)| resource.namespaced);
    let heading = is_namespaced.then(|| "Namespace".to_owned()).into_iter().chain(titles.clone());
    let mut rows = vec![Row { cells: heading.map(|title| title.to_uppercase().into()).collect(), ..Row::default() }];

    for (source, list) in clusters.into_iter().zip(lists) {
        let gap = |reason: &str| Row::unseen(Gap::of_objects(source, reason));
        let (resource, printed) = match list {
            Ok(list) => list,
            Err(Error::NotFound(_)) => continue,
            Err(error) if error.is_usage() => return Err(error),
            Err(error) => {
                rows.push(gap(&error.to_string()));
                continue;
            }
        };
        let is_cut = !printed.metadata.r#continue.is_empty();
        rows.extend(is_cut.then(|| gap(&format!("only the first {MOST} are listed; name a namespace"))));
        let places =
            titles.iter().map(|title| printed.column_definitions.iter().position(|it| it.name == *title)).collect_vec();
        for row in printed.rows.into_iter().flatten() {
            let meta = row.object.metadata;
            let cell = |(title, place): (&String, &Option<usize>)| match place.and_then(|at| row.cells.get(at)) {
                _ if title == "Age" => meta.creation_timestamp.into(),
                Some(value) if let Some(count) = value.as_u64() => Cell::from(count as usize),
                value => value.map(as_typed).into(),
            };
            let cells = is_namespaced
                .then(|| Cell::from(&meta.namespace))
                .into_iter()
                .chain(titles.iter().zip(&places).map(cell));
            let (source, object, terminating) =
                (source.name.clone(), resource.named(meta.key()), meta.is_terminating());
            rows.push(Row {
                source,
                object,
                terminating,
                cells: cells.collect(),
                uid: meta.uid.clone(),
                ..Row::default()
            });
        }
    }
    Ok(rows)
}
