//! All the operations that this user can see.

use itertools::Itertools;

use super::{AnnotatedOperation, OperationObject, OperationRecord};
use crate::engine::{Gap, Result, StoreView};
use crate::sources::{Projection, Source, State};
use crate::text::sanitize;
use crate::{misuse, refuse};

#[derive(Default)]
pub struct OperationList {
    /// Unfinished ones come first.
    pub records: Vec<OperationRecord>,
    /// Those that neither the journal nor an Operation knows of.
    pub annotated: Vec<AnnotatedOperation>,
    /// Damaged journal entries, and clusters whose Operations cannot be read.
    pub gaps: Vec<Gap>,
}

impl OperationList {
    pub fn of(store: &StoreView) -> Self {
        let (journal, kind) = (store.engine.journal.read(), OperationObject::KIND);
        let in_journal = Source::new("journal", "");
        let gaps = journal.damaged.iter().map(|damage| Gap::new(&in_journal, kind, &damage.to_string())).collect();
        let mut list = Self { records: journal.records, annotated: Vec::new(), gaps };
        for source in &store.sources {
            list.add_cluster(source);
        }
        let kinds = store.registry().annotated_kinds();
        let annotated = store.sources.iter().flat_map(|source| AnnotatedOperation::all_in(source, &kinds));
        list.annotated = annotated.filter(|it| list.records.iter().all(|record| record.id != it.id)).collect();
        list.records.sort_by_key(|record| !record.phase.can_resume());
        list
    }

    fn add_cluster(&mut self, source: &Source) {
        let (kind, mut shared) = (OperationObject::KIND, Vec::new());
        let state = &source.collection(kind).state;
        let unseen = state.gap_reason().map(|reason| Gap::new(source, kind, &reason));
        self.gaps.extend(unseen.map(|gap| Gap { loading: *state == State::Loading, ..gap }));
        for object in source.all::<OperationObject>() {
            match object.record() {
                Ok(record) => shared.push(record),
                Err(error) => self.gaps.push(Gap::new(source, kind, &error.to_string())),
            }
        }
        for own in self.records.iter_mut().filter(|it| it.phase.is_open()) {
            let is_missing = source.get::<OperationObject>(&crate::sources::Key::global(&own.id)).is_none();
            let is_expected =
                own.shared && own.source == source.name && own.server == source.address && *state == State::Live;
            match shared.iter().find(|it| it.id == own.id) {
                Some(shared) => own.catch_up(shared),
                None if is_expected && is_missing && !own.ending => *own = own.clone().ended_elsewhere(),
                None => {}
            }
        }
        shared.retain(|it| self.records.iter().all(|own| own.id != it.id));
        let here = |it| OperationRecord { source: source.name.clone(), server: source.address.clone(), ..it };
        self.records.extend(shared.into_iter().map(here));
    }

    /// The unfinished operations that concern the sources at hand.
    pub fn unfinished<'a>(&'a self, store: &'a StoreView) -> impl Iterator<Item = &'a OperationRecord> {
        let is_here = |it: &OperationRecord| store.source(&it.source).is_some_and(|source| source.address == it.server);
        self.records.iter().filter(move |record| record.phase.is_open() && is_here(record))
    }

    /// The operation whose id starts so, or else the only unfinished one.
    pub fn find(self, id: Option<&str>) -> Result<OperationRecord> {
        let is_meant = |record: &OperationRecord| id.map_or(record.phase.can_resume(), |id| record.id.starts_with(id));
        let annotated = self.annotated.iter().find(|it| id.is_none_or(|id| it.id.starts_with(id)));
        match (self.records.into_iter().filter(is_meant).at_most_one(), annotated, self.gaps.first()) {
            (Ok(Some(record)), ..) => Ok(record),
            (Err(several), ..) => {
                misuse!("say which: {}", several.map(|it| format!("{} ({})", it.short_id(), it.title)).join(", "))
            }
            (_, Some(it), _) => refuse!("{} is not run: {}", sanitize(&it.short_id()), it.explanation()),
            (.., Some(gap)) => Err(crate::engine::Error::Incomplete(format!("no such operation can be seen: {gap}"))),
            _ if let Some(id) = id => misuse!("no operation has the id {id}; `tenure ops list` shows them"),
            _ => misuse!("no operation is unfinished; `tenure ops list` shows the finished ones"),
        }
    }
}
