//! The console's state.

use std::sync::Arc;
use std::time::Instant;

use crossterm::event::Event;
use tokio::runtime::Handle;

use super::layers::Layer;
use super::matrix::MatrixPage;
use super::page::Page;
use super::pod_viewer::PodViewer;
use super::task::{Task, Waker};
use super::theme::Theme;
use super::view::View;
use super::wizard::SourceFlags;
use super::worker::Worker;
use crate::engine::{Engine, Line, Link, OperationList, Result, StoreView, StyledText, Tone};
use crate::sources::{Cluster, State};

/// What only the owner of the terminal can do.
pub enum Request {
    Quit,
    Copy(String),
    LogIn(String),
    HandOver(PodViewer),
}

/// Where contexts come from. They are opened as the first ones were, with the same kubeconfig and `--as`.
pub trait Contexts {
    fn names(&self) -> Result<Vec<String>>;
    fn open(&self, name: &str) -> Result<Cluster>;
}

/// How the console was started.
pub struct Launch {
    pub start: Link,
    pub warnings: Vec<String>,
    pub flags: SourceFlags,
    /// None for files.
    pub contexts: Option<Box<dyn Contexts>>,
}

pub struct App {
    pub(super) store: StoreView,
    pub(super) theme: Theme,
    pub(super) view: View,
    /// The views that were drilled down from.
    pub(super) trail: Vec<View>,
    pub(super) previous: Option<Link>,
    pub(super) layer: Option<Layer>,
    /// The matrix, while a wizard or help lies over it.
    pub(super) beneath: Option<Layer>,
    pub(super) notice: Option<Line>,
    /// The export that is being written. It ends with a notice.
    pub(super) export: Option<Task<Line>>,
    pub(super) operations: Arc<OperationList>,
    pub(super) wide: bool,
    pub(super) request: Option<Request>,
    pub(super) flags: SourceFlags,
    pub(super) contexts: Option<Box<dyn Contexts>>,
    /// Keys for a view that is still loading, and when each was typed.
    pub(super) typed_ahead: Vec<(Instant, Event)>,
    pub(super) waker: Waker,
    pub(super) worker: Worker,
}

impl App {
    pub fn new(engine: Arc<Engine>, runtime: &Handle, theme: Theme, launch: Launch) -> Self {
        let (Launch { start, warnings, flags, contexts }, waker) = (launch, Waker::default());
        let mut warned = StyledText::default();
        for warning in &warnings {
            warned.line(Tone::Warn, format!("{}{warning}", Tone::Warn.sign()));
        }
        Self {
            store: engine.store_view(engine.sources.store().snapshot()),
            theme,
            view: View::new(engine.registry.table(start.table).expect("a link names a table"), start.clone()),
            trail: Vec::new(),
            previous: None,
            layer: (!warnings.is_empty()).then(|| Layer::Page(Page::new("Before you start", warned).into())),
            beneath: None,
            notice: None,
            export: None,
            operations: Arc::default(),
            wide: false,
            request: None,
            flags,
            contexts,
            typed_ahead: Vec::new(),
            worker: Worker::start(&engine, runtime, &waker, start),
            waker,
        }
    }

    pub async fn woken(&self) {
        self.waker.notified().await;
    }

    pub fn take_request(&mut self) -> Option<Request> {
        self.request.take()
    }

    /// Whether the screen changes by itself: a stale source shows its age in seconds.
    pub(super) fn shows_a_clock(&self) -> bool {
        self.store.sources.iter().any(|source| matches!(source.connection, State::Stale { .. }))
            || !self.typed_ahead.is_empty()
    }

    /// Takes in what background work has produced.
    pub fn catch_up(&mut self) {
        let update = self.worker.updates.borrow().clone();
        (self.store, self.operations) = (update.store, update.operations);
        if let Some(table) = update.table.filter(|_| update.ticket == self.worker.ticket()) {
            let is_held =
                table.as_ref().ok().zip(self.view.prepared()).is_some_and(|(new, held)| Arc::ptr_eq(new, held));
            if !is_held {
                self.view.receive(table, &self.store);
            }
            // Left unsaid, the row under the cursor would pass for the one that was sought.
            if let Some(object) = self.view.give_up_seeking() {
                self.tell(Tone::Warn, format!("{object} has no row here"));
            }
        }
        self.play_typed_ahead();
        if let Some(notice) = self.export.as_ref().and_then(Task::next) {
            (self.notice, self.export) = (Some(notice), None);
        }
        match &mut self.layer {
            Some(Layer::Page(page)) => page.catch_up(),
            Some(Layer::Wizard(wizard)) => wizard.catch_up(),
            Some(Layer::Matrix(page)) => page.catch_up(&self.store),
            _ => {}
        }
    }

    pub(super) fn tell(&mut self, tone: Tone, text: impl AsRef<str>) {
        self.notice = Some(Line::new(tone, text));
    }

    pub(super) fn set_filter(&mut self, text: &str) {
        if self.view.filter != text {
            self.view.filter = text.into();
            // Clearing a filter keeps the row that it led to.
            if text.is_empty() { self.view.arrange(&self.store) } else { self.view.rearrange(&self.store) }
        }
    }

    pub(super) fn drill_into(&mut self, link: Link) {
        if let Some(matrix) = self.store.registry().matrix(link.table) {
            let (source, object) = (link.query.term(Link::SOURCE.name), self.view.current().map(|row| &row.object.key));
            let page = source.and_then(|source| MatrixPage::open(matrix, &self.store, source, object));
            return self.layer = page.map(|page| Layer::Matrix(page.into()));
        }
        let Some(table) = self.store.registry().table(link.table) else { return };
        self.worker.show(link.clone());
        self.trail.push(std::mem::replace(&mut self.view, View::new(table, link)));
    }

    pub(super) fn switch_to(&mut self, link: Link) {
        self.previous = Some(self.view.link.clone());
        self.drill_into(link);
        self.trail.clear();
    }

    /// Runs with the terminal handed over, so that a credential plugin can prompt.
    pub(super) fn log_in(&mut self, source: &str) {
        let Some(cluster) = self.store.engine.sources.cluster(source) else { return };
        eprintln!("Logging in to {}", crate::text::sanitize(source));
        match cluster.wait(cluster.log_in()) {
            Ok(()) => self.tell(Tone::Good, format!("Logged in to {source}")),
            Err(error) => self.tell(Tone::Bad, format!("{source}: {error}")),
        }
    }
}
