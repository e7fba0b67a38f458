//! Where input goes: to the topmost layer, or else to the table.

use std::time::{Duration, Instant};

use crossterm::event::{Event, KeyEventKind, MouseEventKind};

use super::app::{App, Request};
use super::help;
use super::keys::{self, KeyAction, Motion};
use super::layers::Layer;
use super::matrix::Next;
use super::menu::MenuAction;
use crate::engine::{Link, Tone};

const TYPE_AHEAD: Duration = Duration::from_secs(10);

impl App {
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
        if self.layer.is_none() && self.keeps_for_later(&event, &key, action) {
            return true;
        }
        match self.layer.take() {
            None => self.on_table(&key, action),
            Some(layer) => self.on_layer(layer, &event, &key, action),
        }
        true
    }

    /// A key for a row that has yet to come is kept until it has, and so is all that follows it.
    fn keeps_for_later(&mut self, event: &Event, key: &str, action: Option<KeyAction>) -> bool {
        let needs_a_row =
            action.is_some_and(KeyAction::needs_a_row) && self.view.is_loading() && self.view.shown.is_empty();
        if action == Some(KeyAction::Back) || self.typed_ahead.is_empty() && self.numbered_view(key).is_some() {
            self.typed_ahead.clear();
            return false;
        }
        let keeps = needs_a_row || !self.typed_ahead.is_empty();
        self.typed_ahead.extend(keeps.then(|| (Instant::now(), event.clone())));
        keeps
    }

    /// After a long wait they are dropped: the user no longer expects them to act.
    pub(super) fn play_typed_ahead(&mut self) {
        let waited = self.typed_ahead.first().map(|(typed, _)| typed.elapsed()).unwrap_or_default();
        if waited > TYPE_AHEAD {
            self.typed_ahead.clear();
            self.tell(Tone::Warn, "This view is slow to load, so the keys that you typed ahead were dropped");
        } else if !self.view.is_loading() || waited > TYPE_AHEAD / 5 && !self.view.shown.is_empty() {
            std::mem::take(&mut self.typed_ahead).into_iter().for_each(|(_, event)| _ = self.handle(event));
        }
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
        if let Layer::Page(page) = &mut layer
            && page.search(event, key)
        {
            return self.layer = Some(layer);
        }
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
            (Layer::Wizard(wizard), _, Some(KeyAction::Menu)) if !wizard.answered_rows().is_empty() => {
                return self.list_answered(wizard.answered_rows());
            }
            (Layer::Wizard(wizard), ..) => {
                if !wizard.handle(event, key, action, &self.store) {
                    self.layer = self.beneath.take();
                    if wizard.has_run() {
                        self.view.marks.clear();
                    }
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
                    self.perform(MenuAction::Wizard(*start));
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
            (Layer::Menu(menu), _, Some(KeyAction::Mark))
                if let Some(MenuAction::Context(name)) = menu.items.get(menu.cursor).map(|item| &item.action) =>
            {
                return self.toggle_context(name, menu.cursor);
            }
            (Layer::Page(page), _, Some(KeyAction::Move(motion))) => page.scroll.go(motion),
            (Layer::Page(page), _, Some(KeyAction::Copy)) => self.copy(page.scroll.text(), "the page"),
            _ => {}
        }
        self.layer = Some(layer);
    }
}
