//! The console's state, and where input goes.

use std::sync::Arc;

use crossterm::event::{Event, KeyEventKind, MouseEventKind};
use tokio::runtime::Handle;

use super::help;
use super::keys::{self, KeyAction, Motion};
use super::layers::{Layer, Page};
use super::matrix::{MatrixPage, Next};
use super::menu::MenuAction;
use super::task::Waker;
use super::theme::Theme;
use super::view::View;
use super::wizard::SourceFlags;
use super::worker::Worker;
use crate::areas::catalog::MATRIX;
use crate::engine::{Engine, Line, Link, OperationList, StoreView, StyledText, Tone};
use crate::sources::State;

/// What only the owner of the terminal can do.
pub enum Request {
    Quit,
    Copy(String),
    LogIn(String),
}

/// How the console was started.
pub struct Launch {
    pub start: Link,
    pub warnings: Vec<String>,
    pub flags: SourceFlags,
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
    beneath: Option<Layer>,
    pub(super) notice: Option<Line>,
    pub(super) operations: Arc<OperationList>,
    pub(super) wide: bool,
    pub(super) request: Option<Request>,
    pub(super) flags: SourceFlags,
    pub(super) waker: Waker,
    pub(super) worker: Worker,
}

impl App {
    pub fn new(engine: Arc<Engine>, runtime: &Handle, theme: Theme, launch: Launch) -> Self {
        let (Launch { start, warnings, flags }, waker) = (launch, Waker::default());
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
            layer: (!warnings.is_empty()).then(|| Layer::Page(Page::new("Before you start", warned))),
            beneath: None,
            notice: None,
            operations: Arc::default(),
            wide: false,
            request: None,
            flags,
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

    /// Says whether the screen may have changed.
    pub fn handle(&mut self, event: Event) -> bool {
        let key = match &event {
            Event::Key(key) if key.kind != KeyEventKind::Release => keys::name(*key),
            Event::Mouse(mouse) if mouse.kind == MouseEventKind::ScrollDown => "wheel-down".into(),
            Event::Mouse(mouse) if mouse.kind == MouseEventKind::ScrollUp => "wheel-up".into(),
            Event::Paste(_) => String::new(),
            other => return matches!(other, Event::Resize(..)),
        };
        let action = match key.as_str() {
            "wheel-down" => Some(KeyAction::Move(Motion::Lines(3))),
            "wheel-up" => Some(KeyAction::Move(Motion::Lines(-3))),
            key => keys::TABLES.action(key),
        };
        self.notice = None;
        if action == Some(KeyAction::Quit)
            && !matches!(&self.layer, Some(Layer::Wizard(wizard)) if wizard.should_finish_first())
        {
            self.request = Some(Request::Quit);
            return true;
        }
        match self.layer.take() {
            None => self.on_table(&key, action),
            Some(layer) => self.on_layer(layer, &event, &key, action),
        }
        true
    }

    fn numbered_view(&self, key: &str) -> Option<Link> {
        let mut tables = self.store.registry().tables();
        tables.find(|table| table.key.is_some_and(|digit| key.chars().eq([digit]))).map(|table| Link::to(table.name))
    }

    fn on_table(&mut self, key: &str, action: Option<KeyAction>) {
        match (action, self.numbered_view(key)) {
            (Some(action), _) => self.act(action),
            (_, Some(link)) => self.switch_to(link),
            _ => {}
        }
    }

    /// The layer has been taken off. It is put back unless the input closes it.
    fn on_layer(&mut self, mut layer: Layer, event: &Event, key: &str, action: Option<KeyAction>) {
        // The tabs stay on show, so their keys work wherever nothing typed or toggled would be lost.
        let is_idle = match &layer {
            Layer::Menu(_) | Layer::Page(_) => self.beneath.is_none(),
            Layer::Matrix(page) => page.is_idle(),
            Layer::Filter(_) | Layer::Command(_) | Layer::Wizard(_) => false,
        };
        if is_idle && (action == Some(KeyAction::Command) || self.numbered_view(key).is_some()) {
            return self.on_table(key, action);
        }
        match (&mut layer, key, action) {
            (Layer::Wizard(wizard), ..) => {
                if !wizard.handle(event, key, action, &self.store) {
                    self.layer = self.beneath.take();
                    if let Some(Layer::Matrix(page)) = self.layer.as_mut().filter(|_| wizard.has_run()) {
                        (page.toggles, page.editor) = Default::default();
                    }
                    return self.worker.show(self.view.link.clone());
                }
                if let Some(text) = wizard.take_copy() {
                    self.copy(text, "to the clipboard");
                }
            }
            (Layer::Matrix(page), ..) => match page.handle(event, key, action, &self.store) {
                Next::Stay => {}
                Next::Close => return,
                Next::Help => {
                    self.perform(MenuAction::Read(
                        "Keys".into(),
                        help::page(self.store.registry(), Some(help::MATRIX)),
                    ));
                    return self.beneath = Some(layer);
                }
                Next::Wizard(start) => {
                    self.perform(MenuAction::Wizard(start));
                    return self.beneath = Some(layer);
                }
            },
            (Layer::Filter(_), "enter", _) | (Layer::Command(_), "esc", _) => return,
            (Layer::Filter(_), "esc", _) => return self.set_filter(""),
            (Layer::Filter(_), "up" | "down", Some(KeyAction::Move(motion))) => self.view.go(motion),
            (Layer::Filter(input), ..) => {
                input.edit(event);
                self.set_filter(input.text());
            }
            (Layer::Command(input), "enter", _) => return self.run_command(input.text()),
            (Layer::Command(input), "tab", _) => self.complete_command(input),
            (Layer::Command(input), ..) => input.edit(event),
            (_, _, Some(KeyAction::Back))
            | (Layer::Menu(_), _, Some(KeyAction::Menu))
            | (Layer::Page(_), _, Some(KeyAction::Open)) => return self.layer = self.beneath.take(),
            (Layer::Menu(menu), _, Some(KeyAction::Move(motion))) => {
                menu.cursor = motion.apply(menu.cursor, menu.items.len().saturating_sub(1), 10)
            }
            (Layer::Menu(menu), _, Some(KeyAction::Open)) if menu.cursor < menu.items.len() => {
                return self.perform(menu.items.swap_remove(menu.cursor).action);
            }
            (Layer::Page(page), _, Some(KeyAction::Move(motion))) => page.scroll.go(motion),
            (Layer::Page(page), _, Some(KeyAction::Copy)) => self.copy(page.scroll.text(), "the page"),
            _ => {}
        }
        self.layer = Some(layer);
    }

    pub(super) fn set_filter(&mut self, text: &str) {
        if self.view.filter != text {
            self.view.filter = text.into();
            // Clearing a filter keeps the row that it led to.
            if text.is_empty() { self.view.arrange(&self.store) } else { self.view.rearrange(&self.store) }
        }
    }

    pub(super) fn drill_into(&mut self, link: Link) {
        if link.table == MATRIX {
            let (source, plan) = (link.query.term(Link::SOURCE.name), self.view.current().map(|row| &row.object.key));
            let page = source.and_then(|source| MatrixPage::open(&self.store, source, plan));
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
        let Some(cluster) = self.store.engine.sources.cluster(source).cloned() else { return };
        eprintln!("Logging in to {}", crate::text::sanitize(source));
        match cluster.wait(cluster.log_in()) {
            Ok(()) => self.tell(Tone::Good, format!("Logged in to {source}")),
            Err(error) => self.tell(Tone::Bad, format!("{source}: {error}")),
        }
    }
}
