//! Keeps an APIC's part of the store current, by polling.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use tokio::sync::Notify;

use super::{Apic, Fabric};
use crate::sources::store::Slot;
use crate::sources::{Identity, Kind, Projection, State};

const POLL_EVERY: Duration = Duration::from_secs(10);
/// A large fabric is read for at most one part of the time in this many.
const REST: u32 = 10;

pub struct Poll {
    pub apic: Arc<Apic>,
    slot: Slot,
    is_running: AtomicBool,
    /// Fires after an edit.
    pub now: Notify,
}

impl Poll {
    pub fn new(apic: Apic, slot: Slot) -> Arc<Self> {
        Arc::new(Self { apic: apic.into(), slot, is_running: AtomicBool::new(false), now: Notify::new() })
    }

    fn lack(&self, kinds: &[&'static Kind]) {
        for kind in kinds.iter().filter(|kind| **kind != Fabric::KIND) {
            if self.slot.read(|source| source.collection(kind).state == State::Loading) {
                self.slot.update(|source| source.edit(kind).state = State::NotInstalled);
            }
        }
    }

    pub async fn load(&self, kinds: &[&'static Kind]) {
        self.lack(kinds);
        if !kinds.contains(&Fabric::KIND) {
            return;
        }
        let read = self.apic.fabric().await;
        self.slot.update(|source| {
            let (known, was) = (Fabric::of(source).cloned(), source.connection.clone());
            source.connection = match (&read, &was) {
                (Ok(_), _) => State::Live,
                (Err(error), State::Live) => State::Stale { since: Timestamp::now(), cause: error.to_string() },
                (Err(error), State::Stale { since, .. }) => State::Stale { since: *since, cause: error.to_string() },
                (Err(error), _) if matches!(error.code(), Some(401 | 403)) => State::Forbidden(error.to_string()),
                (Err(error), _) => State::Unreachable(error.to_string()),
            };
            if let Some(tree) = read.ok().filter(|tree| known.as_deref() != Some(tree)) {
                source.identity = Some(Identity::user(&self.apic.user(), &[]));
                source.edit(Fabric::KIND).put(Ok(Arc::new(Fabric { tree: tree.into(), ..Fabric::default() })));
            }
            if source.connection != was {
                source.edit(Fabric::KIND).state = source.connection.clone();
            }
        });
    }

    pub fn watch(self: &Arc<Self>, kinds: &[&'static Kind]) {
        self.lack(kinds);
        if self.is_running.swap(true, Ordering::Relaxed) {
            return;
        }
        let poll = self.clone();
        self.apic.runtime.spawn(async move {
            loop {
                let start = Instant::now();
                poll.load(&[Fabric::KIND]).await;
                let _ = tokio::time::timeout(POLL_EVERY.max(start.elapsed() * REST), poll.now.notified()).await;
            }
        });
    }
}
