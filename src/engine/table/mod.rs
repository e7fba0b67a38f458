//! A table is defined once, and is both a view and `get`.

mod cell;
mod export;
mod layout;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use serde_json::{Value, json};

pub use cell::{Cell, CellValue, Share};
pub use export::{markdown_text, write_csv, write_markdown};
pub use layout::{Columns, usual_width};

use super::{Finding, Gap, Registry, Result, RuleResults, StoreView, StyledText, Tone};
use crate::sources::{BackendKind, Key, Kind, Object, ObjectRef, Part, Source, State};
use crate::text::{Str, sanitize};

pub struct Table {
    pub name: &'static str,
    pub aliases: &'static [&'static str],
    pub title: &'static str,
    /// For its tab on a narrow screen, if the title is long.
    pub short_title: Option<&'static str>,
    pub about: &'static str,
    /// The digit that opens it in the console.
    pub key: Option<char>,
    /// If there are none, its first row has their titles.
    pub columns: &'static [&'static str],
    /// The columns that give way on a narrow screen, first to last.
    pub spare: &'static [&'static str],
    /// What it can be narrowed by: a flag of `get`, and `name=value` in the console.
    pub terms: &'static [Term],
    /// The kinds whose objects are its rows. Where a source has none of them, their system is not installed.
    pub shows: &'static [&'static Kind],
    /// The kinds it needs loaded.
    pub reads: fn(&Registry) -> Vec<&'static Kind>,
    pub rows: fn(&StoreView, &Query) -> Result<Vec<Row>>,
    /// What to say when it is complete and has no rows.
    pub empty: &'static str,
    /// If its rows ask the server themselves, how often the console builds it again.
    pub poll: Option<Duration>,
    /// What the pane says of one row. It is worked out only for the row under the cursor, from the store alone.
    pub detail: Option<fn(&StoreView, &Row) -> StyledText>,
    /// The views behind a row's counts, each with what it shows.
    pub related: fn(&Row) -> Vec<(&'static str, Link)>,
    /// For `get`: the parts of its kinds that this query needs, given those loaded so far. It is asked until it wants
    /// nothing new. `None` is all of everything.
    pub parts: fn(&StoreView, &Source, &Query) -> Option<Vec<Part>>,
}

pub struct Term {
    pub name: &'static str,
    pub help: &'static str,
}

impl Term {
    /// The value of a term that is given without one.
    pub const ANY: &str = "any";
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Query {
    pub namespace: Option<Str>,
    pub terms: BTreeMap<Str, Str>,
    /// The console asks, so a table without end may stop early if it says so.
    pub is_for_a_screen: bool,
}

impl Query {
    pub fn term(&self, name: &str) -> Option<&str> {
        self.terms.get(name).map(Str::as_str)
    }

    pub fn sources<'a>(&self, store: &'a StoreView) -> impl Iterator<Item = &'a Source> {
        store.sources.iter().filter(|source| self.admits(Link::SOURCE.name, &source.name))
    }

    /// Whether a term is absent or has this value.
    pub fn admits(&self, name: &str, value: &str) -> bool {
        self.term(name).is_none_or(|wanted| wanted == value)
    }
}

/// Where a row leads.
#[derive(Clone, Debug, PartialEq)]
pub struct Link {
    pub table: &'static str,
    pub query: Query,
}

impl Link {
    /// Keeps a link within the source of the row that it came from.
    pub const SOURCE: Term = Term { name: "source", help: "Only in this source" };

    pub fn in_source(self, source: &Source) -> Self {
        self.with(Self::SOURCE.name, &source.name)
    }

    pub fn beside(self, row: &Row) -> Self {
        self.with(Self::SOURCE.name, &row.source)
    }

    pub fn within(mut self, namespace: &str) -> Self {
        self.query.namespace = Some(namespace.into());
        self
    }

    pub fn to(table: &'static str) -> Self {
        Self { table, query: Query::default() }
    }

    pub fn with(mut self, term: &str, value: &str) -> Self {
        self.query.terms.insert(term.into(), value.into());
        self
    }
}

/// A table's rows, and what they may be missing.
pub struct TableData {
    pub table: &'static Table,
    pub columns: Vec<Str>,
    pub rows: Vec<Row>,
    pub gaps: Vec<Gap>,
    /// How many sources were looked at.
    pub sources: usize,
    /// The source that it was narrowed to.
    only: Option<Str>,
    /// No source has the table's subject.
    not_installed: Option<&'static Kind>,
}

impl TableData {
    pub fn titles(&self) -> Vec<&str> {
        self.columns.iter().map(Str::as_str).collect()
    }

    /// What to say when it has no rows and no gaps.
    pub fn emptiness(&self) -> String {
        match self.not_installed {
            Some(kind) if kind.backend != BackendKind::CLUSTER => kind.backend.not_connected.into(),
            Some(kind) if let Some(source) = &self.only => format!("Not installed: {source} has no {kind:?}."),
            Some(kind) => format!("Not installed: no source has {kind:?}."),
            None => self.table.empty.into(),
        }
    }
}

impl Table {
    pub const DEFAULT: Self = Self {
        name: "",
        aliases: &[],
        title: "",
        short_title: None,
        about: "",
        key: None,
        columns: &[],
        spare: &[],
        terms: &[],
        shows: &[],
        reads: |_| Vec::new(),
        rows: |_, _| Ok(Vec::new()),
        empty: "",
        poll: None,
        detail: None,
        related: |_| Vec::new(),
        parts: |_, _, _| None,
    };

    pub fn words(&self) -> impl Iterator<Item = &'static str> {
        std::iter::once(self.name).chain(self.aliases.iter().copied())
    }

    /// The namespace that a query narrows it to. As in kubectl, a table of the whole cluster ignores one.
    pub fn namespace<'a>(&self, query: &'a Query) -> Option<&'a Str> {
        let is_namespaced = self.columns.is_empty()
            || self.columns.contains(&"NAMESPACE")
            || self.shows.iter().any(|kind| kind.namespaced);
        query.namespace.as_ref().filter(|_| is_namespaced)
    }

    pub fn build(&'static self, store: &StoreView, query: &Query) -> Result<TableData> {
        let kinds = (self.reads)(store.registry());
        let only = query.term(Link::SOURCE.name);
        let store = &only.map_or_else(|| Ok(store.clone()), |name| store.narrowed_to(name))?;
        let mut rows = (self.rows)(store, query)?;
        let columns = match self.columns {
            [] => rows
                .drain(..rows.len().min(1))
                .flat_map(|row| row.cells)
                .map(|it| it.text(jiff::Timestamp::now()))
                .collect(),
            fixed => fixed.iter().copied().map(Str::from).collect(),
        };
        if let Some(source) = only {
            // A row can be of no source, or of several.
            rows.retain(|row| {
                row.gap.is_some() || ["", source].contains(&&*row.source) || row.source.split(',').contains(&source)
            });
        }
        let mut gaps = store.gaps(&kinds);
        if let Some(namespace) = self.namespace(query) {
            if self.columns.contains(&"NAMESPACE") {
                rows.retain(|row| row.gap.is_some() || row.object.key.namespace == namespace);
            }
            // Rights in the one namespace asked for are enough, unless rows hang on objects elsewhere.
            for (source, kind) in store.sources.iter().cartesian_product(&kinds) {
                let state = &source.collection(kind).state;
                if matches!(state, State::Partial(visible) if visible.contains(namespace)) {
                    let covered = state.gap_reason().map(|reason| Gap::new(source, kind, &reason));
                    gaps.retain(|gap| Some(gap) != covered.as_ref());
                }
            }
        }
        gaps.extend(rows.extract_if(.., |row| row.gap.is_some()).filter_map(|row| row.gap.map(|gap| *gap)));
        let absent = |kind: &Kind| match kind.backend {
            BackendKind::CLUSTER => store.sources.iter().all(|it| it.collection(kind).state == State::NotInstalled),
            other => store.sources.iter().all(|source| source.backend != other),
        };
        Ok(TableData {
            table: self,
            columns,
            rows,
            gaps,
            sources: store.sources.len(),
            only: only.map(Into::into),
            not_installed: self.shows.first().copied().filter(|_| self.shows.iter().all(|kind| absent(kind))),
        })
    }
}

#[derive(Clone, Default)]
pub struct Row {
    pub source: Str,
    /// Its kind is empty for a row that stands for no API object.
    pub object: ObjectRef,
    pub uid: Str,
    pub terminating: bool,
    /// What it reports makes `get` exit 1.
    pub fails: bool,
    /// Whose it is, where commands act on the owner and not on the object.
    pub owner: Option<Str>,
    /// Its level in a tree, shown by indenting the first cell.
    pub depth: u8,
    pub cells: Vec<Cell>,
    pub findings: Vec<Arc<Finding>>,
    pub notes: StyledText,
    pub link: Option<Box<Link>>,
    /// It stands for rows that could not be read, and is shown as a gap of its table.
    pub gap: Option<Box<Gap>>,
}

impl Row {
    pub fn of(source: &Source, object: &dyn Object) -> Self {
        let (uid, terminating) = (object.meta().uid.clone(), object.meta().is_terminating());
        Self { source: source.name.clone(), object: object.reference(), uid, terminating, ..Self::default() }
    }

    pub fn named(source: &str, name: &str) -> Self {
        Self { source: source.into(), object: ObjectRef::new("", "", Key::global(name)), ..Self::default() }
    }

    pub fn unseen(gap: Gap) -> Self {
        Self { source: gap.source.clone(), gap: Some(gap.into()), ..Self::default() }
    }

    pub fn cells<const N: usize>(self, cells: [Cell; N]) -> Self {
        Self { cells: cells.into(), ..self }
    }

    /// Attaches what the rules say of its object.
    pub fn judged(mut self, results: &RuleResults) -> Self {
        self.findings = results.about(&self.object);
        if let Some(unevaluated) = results.unevaluated(&self.object) {
            self.notes.line(Tone::Unknown, format!("{}Cannot be judged: {unevaluated}", Tone::Unknown.sign()));
        }
        self
    }

    pub fn leading_to(self, link: Link) -> Self {
        Self { link: Some(link.into()), ..self }
    }

    /// The text of the cell in this column of its table.
    pub fn text_under(&self, table: &Table, title: &str) -> Option<Str> {
        let cell = self.cells.get(table.columns.iter().position(|column| *column == title)?)?;
        (cell.value != CellValue::Nothing).then(|| cell.text(jiff::Timestamp::now()))
    }

    pub fn is_object(&self) -> bool {
        !self.object.kind.is_empty()
    }

    /// The worst tone among its cells.
    pub fn tone(&self) -> Tone {
        self.cells.iter().map(|cell| cell.tone).min().unwrap_or_default()
    }

    pub fn to_json(&self, columns: &[&str]) -> Value {
        let Key { namespace, name } = &self.object.key;
        let mut row =
            json!({"source": sanitize(&self.source), "namespace": sanitize(namespace), "name": sanitize(name)});
        for (column, cell) in columns.iter().zip(&self.cells) {
            let field = column.to_lowercase().replace(' ', "_");
            if row.get(&field).is_none() {
                row[field] = cell.to_json();
            }
        }
        row
    }
}
