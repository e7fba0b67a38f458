//! The requests for approval in the store, and how each stands.

use crate::engine::approval::{ApprovalLedger, ApprovalRequest, Ruling};
use crate::engine::{Cell, StoreView, Tone};
use crate::sources::Source;

pub struct RequestState<'a> {
    pub source: &'a Source,
    pub request: &'a ApprovalRequest,
    pub ruling: Option<&'a Ruling>,
}

/// Those that have not expired.
pub fn requests(store: &StoreView) -> impl Iterator<Item = RequestState<'_>> {
    let all = store.sources.iter().flat_map(|source| {
        let ruling = |request: &ApprovalRequest| ApprovalLedger::in_source(source)?.rulings.get(request.id());
        source.all().map(move |request| RequestState { source, request, ruling: ruling(request) })
    });
    all.filter(|it| !it.ruling.map_or(it.request.has_lapsed(), Ruling::has_expired))
}

impl RequestState<'_> {
    pub fn is_own(&self) -> bool {
        self.source.identity.as_ref().is_some_and(|me| me.username == self.request.spec.requester)
    }

    pub fn cell(&self) -> Cell {
        match self.ruling {
            None if self.is_own() => Cell::status(Tone::Busy, "awaits approval"),
            None => Cell::status(Tone::Warn, "needs approval"),
            Some(it) if it.approved => Cell::status(Tone::Good, "approved"),
            Some(_) => Cell::status(Tone::Bad, "rejected"),
        }
    }

    pub fn detail(&self) -> String {
        match self.ruling {
            None => self.request.spec.reason.clone(),
            Some(it) if it.approved => format!("by {}, until {:.0}", it.by, it.expires),
            Some(it) => format!("by {}: {}", it.by, it.reason).trim_end_matches(": ").into(),
        }
    }
}
