//! One table on screen: its filter, order, cursor and marks. Cursor and marks follow rows, never positions.

use std::collections::HashSet;
use std::sync::Arc;

use super::filter::Filter;
use super::keys::Motion;
use super::prepared::{Prepared, RowId};
use super::sorting::Order;
use crate::engine::{Link, Result, Row, StoreView, StyledText, Table, TableData, Term};
use crate::sources::ObjectRef;
use crate::text::Str;

pub struct View {
    pub table: &'static Table,
    pub link: Link,
    pub content: Option<Result<Arc<Prepared>>>,
    pub filter: String,
    pub faults_only: bool,
    pub order: Option<Order>,
    /// Indexes of the rows on show.
    pub shown: Vec<usize>,
    pub cursor: usize,
    pub scroll: usize,
    pub page: usize,
    pub marks: HashSet<RowId>,
    /// An object to put the cursor on once it has a row.
    pub seeking: Option<(String, ObjectRef)>,
    /// The row that the user went to. Until they move, the cursor stays on top.
    chosen: Option<RowId>,
    /// The chosen row or a marked one has gone, so the next key would act on what the user did not pick.
    pub has_lost_target: bool,
    /// What the pane says of one row, kept until the cursor moves or the table is built again.
    news: Option<(usize, StyledText)>,
}

impl View {
    pub fn new(table: &'static Table, link: Link) -> Self {
        Self {
            table,
            link,
            content: None,
            filter: String::new(),
            faults_only: false,
            order: None,
            shown: Vec::new(),
            cursor: 0,
            scroll: 0,
            page: 1,
            marks: HashSet::new(),
            seeking: None,
            chosen: None,
            has_lost_target: false,
            news: None,
        }
    }

    pub fn prepared(&self) -> Option<&Arc<Prepared>> {
        self.content.as_ref()?.as_ref().ok()
    }

    pub fn receive(&mut self, content: Result<Arc<Prepared>>, store: &StoreView) {
        let (marked, chosen) = (self.marks.len(), self.chosen);
        if let Ok(prepared) = &content
            && marked > 0
        {
            self.marks = prepared.ids.iter().copied().filter(|id| self.marks.contains(id)).collect();
        }
        let was_seeking = self.seeking.is_some();
        (self.content, self.news) = (Some(content), None);
        self.arrange(store);
        let has_slipped = marked == 0 && !was_seeking && chosen.is_some() && chosen != self.chosen;
        self.has_lost_target |= has_slipped || self.marks.len() < marked;
    }

    pub fn arrange(&mut self, store: &StoreView) {
        let Some(prepared) = self.prepared().cloned() else { return self.shown.clear() };
        let (rows, mut filter) = (&prepared.data.rows, Filter::parse(&self.filter));
        let labels = |row: &Row| Some(&store.object(&row.source, &row.object)?.meta().labels);
        let is_shown = |at: usize| {
            (!self.faults_only || prepared.faulty[at]) && filter.admits(&prepared.texts[at], || labels(&rows[at]))
        };
        // Rows are tried in the order in which they lie in memory, which is several times faster.
        let admitted: Vec<bool> = (0..rows.len()).map(is_shown).collect();
        self.shown = prepared.sorting.indexes(rows, self.order).iter().copied().filter(|at| admitted[*at]).collect();
        if let Some((source, object)) = &self.seeking
            && let Some(at) = rows.iter().position(|row| row.source == source && row.object == *object)
        {
            (self.chosen, self.seeking) = (Some(prepared.ids[at]), None);
        }
        let followed = self.chosen.and_then(|id| self.shown.iter().position(|at| prepared.ids[*at] == id));
        self.cursor = followed.unwrap_or(self.cursor).min(self.shown.len().saturating_sub(1));
        // While sources still load, the top row is not yet a choice.
        if followed.is_none() && (self.chosen.is_some() || !prepared.data.gaps.iter().any(|gap| gap.loading)) {
            self.chosen = self.id_at(self.cursor).or(self.chosen);
        }
    }

    /// The object that was sought, once all has loaded without it.
    pub fn give_up_seeking(&mut self) -> Option<ObjectRef> {
        let is_loading = self.prepared()?.data.gaps.iter().any(|gap| gap.loading);
        self.seeking.take_if(|_| !is_loading).map(|(_, object)| object)
    }

    /// After the user changed the filter or the order: the top row is what they are after.
    pub fn rearrange(&mut self, store: &StoreView) {
        (self.cursor, self.chosen, self.has_lost_target) = (0, None, false);
        self.arrange(store);
    }

    fn id_at(&self, position: usize) -> Option<RowId> {
        Some(self.prepared()?.ids[*self.shown.get(position)?])
    }

    pub fn go(&mut self, motion: Motion) {
        self.cursor = motion.apply(self.cursor, self.shown.len().saturating_sub(1), self.page);
        (self.chosen, self.seeking, self.has_lost_target) = (self.id_at(self.cursor), None, false);
    }

    pub fn current(&self) -> Option<&Row> {
        self.prepared()?.data.rows.get(*self.shown.get(self.cursor)?)
    }

    pub fn news(&mut self, work_out: impl FnOnce(&TableData, &Row) -> StyledText) -> StyledText {
        let Some((prepared, at)) = self.prepared().cloned().zip(self.shown.get(self.cursor).copied()) else {
            return StyledText::default();
        };
        self.news.take_if(|(held, _)| *held != at);
        self.news.get_or_insert_with(|| (at, work_out(&prepared.data, &prepared.data.rows[at]))).1.clone()
    }

    /// Whether a key would now act on another row than once the sources have answered.
    pub fn is_loading(&self) -> bool {
        self.content.is_none() || self.prepared().is_some_and(|it| it.data.gaps.iter().any(|gap| gap.loading))
    }

    pub fn toggle_mark(&mut self) {
        if let Some(id) = self.id_at(self.cursor)
            && !self.marks.remove(&id)
        {
            self.marks.insert(id);
        }
    }

    pub fn mark_range(&mut self) {
        let is_marked = |position: &usize| self.id_at(*position).is_some_and(|id| self.marks.contains(&id));
        let other =
            (0..self.cursor).rev().chain(self.cursor + 1..self.shown.len()).find(is_marked).unwrap_or(self.cursor);
        let range: Vec<_> =
            (other.min(self.cursor)..=other.max(self.cursor)).filter_map(|position| self.id_at(position)).collect();
        self.marks.extend(range);
    }

    pub fn hidden_marks(&self) -> usize {
        let Some(prepared) = self.prepared().filter(|_| !self.marks.is_empty()) else { return 0 };
        self.marks.len() - self.shown.iter().filter(|at| self.marks.contains(&prepared.ids[**at])).count()
    }

    /// How many rows lie below those in view, and how many of them are faulty.
    pub fn below(&self) -> (usize, usize) {
        let rest = self.shown.get(self.scroll + self.page..).unwrap_or_default();
        (rest.len(), self.prepared().map_or(0, |prepared| rest.iter().filter(|at| prepared.faulty[**at]).count()))
    }

    /// The marked rows, hidden ones too, or else the row under the cursor.
    pub fn targets(&self) -> Vec<&Row> {
        match self.prepared() {
            Some(prepared) if !self.marks.is_empty() => prepared
                .data
                .rows
                .iter()
                .zip(&prepared.ids)
                .filter(|(_, id)| self.marks.contains(id))
                .map(|(row, _)| row)
                .collect(),
            _ => self.current().into_iter().collect(),
        }
    }

    pub fn sort_by(&mut self, column: Option<usize>, store: &StoreView) {
        let reversed = self.order.is_some_and(|order| order.column == column && !order.reversed);
        self.order = Some(Order { column, reversed });
        self.rearrange(store);
    }

    /// `Shoots [3/10000]`. A plain count is shown only when it is complete.
    pub fn title(&self) -> String {
        let query = &self.link.query;
        let term = |(name, value): (&Str, &Str)| match name.as_str() {
            "name" | "of" | "release" | "kind" | "subscription" => value.to_string(),
            _ if value == Term::ANY => name.to_string(),
            _ => format!("{name}={value}"),
        };
        let terms = query.terms.iter().filter(|(name, _)| **name != Link::SOURCE.name).map(term);
        let scope = terms.chain(self.table.namespace(query).map(Str::to_string));
        let name =
            scope.fold(self.table.title.to_owned(), |name, part| format!("{name} {}", crate::text::sanitize(&part)));
        let data = match &self.content {
            None => return format!("{name} [loading]"),
            Some(Err(_)) => return name,
            Some(Ok(prepared)) => &prepared.data,
        };
        let narrowed =
            if self.filter.is_empty() && !self.faults_only { String::new() } else { format!("{}/", self.shown.len()) };
        match data.rows.len() {
            total if data.gaps.is_empty() => format!("{name} [{narrowed}{total}]"),
            total if data.gaps.iter().all(|gap| gap.loading) => format!("{name} [{narrowed}{total} so far]"),
            total => format!("{name} [{narrowed}{total}, incomplete]"),
        }
    }
}

/// What a row is called in titles.
pub fn label(row: &Row) -> String {
    crate::text::sanitize(row.object.to_string().trim_start()).into_owned()
}
