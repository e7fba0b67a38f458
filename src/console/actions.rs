//! What keys do on a table.

use itertools::Itertools;
use jiff::Timestamp;

use super::app::{App, Request};
use super::draw::details;
use super::help;
use super::input::TextInput;
use super::keys::KeyAction;
use super::layers::Layer;
use super::menu::MenuAction;
use super::page::Page;
use super::task::Task;
use super::view::label;
use crate::engine::{Line, StyledText, Tone, replace_file, write_csv};

impl App {
    pub(super) fn act(&mut self, action: KeyAction) {
        let view = &mut self.view;
        match action {
            KeyAction::Menu | KeyAction::Delete | KeyAction::Accept if std::mem::take(&mut view.has_lost_target) => {
                self.tell(Tone::Warn, "A row that you had selected is gone; check the selection, and press again")
            }
            KeyAction::Move(motion) => view.go(motion),
            KeyAction::Open => self.open_row(),
            KeyAction::Back if !view.filter.is_empty() => self.set_filter(""),
            KeyAction::Back if view.faults_only => self.act(KeyAction::Faults),
            KeyAction::Back => match self.trail.pop() {
                Some(view) => {
                    self.worker.show(view.link.clone());
                    self.view = view;
                }
                None => self.tell(Tone::Muted, "This is the top; :q or ctrl-c quits"),
            },
            KeyAction::Quit => self.request = Some(Request::Quit),
            KeyAction::Filter => self.layer = Some(Layer::Filter(TextInput::new(&view.filter))),
            KeyAction::Command => self.layer = Some(Layer::Command(TextInput::new(""))),
            KeyAction::Help => self.perform(MenuAction::Read("Keys".into(), help::page(self.store.registry(), None))),
            KeyAction::Menu => self.open_menu(),
            KeyAction::Views => self.list_views(),
            KeyAction::Describe => {
                if let Some((prepared, row)) = view.prepared().zip(view.current()) {
                    let action = MenuAction::Read(label(row), details(&self.store, &prepared.data, row));
                    self.perform(action);
                }
            }
            KeyAction::Yaml => self.show_yaml(),
            KeyAction::Copy => {
                let names = view.targets().iter().map(|row| crate::text::sanitize(&row.object.key.name)).join(" ");
                self.copy(names.clone(), &names);
            }
            KeyAction::Export => self.export(),
            KeyAction::Delete => self.plan_deletion(),
            KeyAction::Accept => self.triage_finding(),
            KeyAction::Mark => view.toggle_mark(),
            KeyAction::MarkRange => view.mark_range(),
            KeyAction::ClearMarks => view.marks.clear(),
            KeyAction::Faults => {
                view.faults_only ^= true;
                view.arrange(&self.store);
            }
            KeyAction::Wide => self.wide ^= true,
            KeyAction::AllNamespaces => {
                view.link.query.namespace = None;
                self.act(KeyAction::Reload);
            }
            KeyAction::SortBy([]) => view.sort_by(None, &self.store),
            KeyAction::SortBy(titles) => {
                if let Some(column) =
                    view.prepared().and_then(|it| it.data.titles().iter().position(|title| titles.contains(title)))
                {
                    view.sort_by(Some(column), &self.store);
                }
            }
            KeyAction::SortNext(step) => {
                let columns = view.prepared().map_or(1, |prepared| prepared.columns.titles.len().max(1)) as isize;
                let next = |at: usize| (at as isize + step).rem_euclid(columns) as usize;
                view.sort_by(
                    view.order.map_or(Some(0), |order| order.column.map(next).or((step != 0).then_some(0))),
                    &self.store,
                );
            }
            KeyAction::Reload => self.worker.show(view.link.clone()),
            KeyAction::Owner => self.jump_by(Self::owner_of),
            KeyAction::Tenant => self.jump_by(Self::tenant_of),
            KeyAction::Previous => self.previous.clone().into_iter().for_each(|link| self.switch_to(link)),
            KeyAction::HandOver => self.hand_over(),
            KeyAction::LogIn => match self.store.sources.iter().find(|source| source.needs_login()) {
                Some(source) => self.request = Some(Request::LogIn(source.name.to_string())),
                None => self.tell(Tone::Muted, "No source needs a login"),
            },
        }
    }

    pub(super) fn copy(&mut self, text: String, what: &str) {
        self.tell(Tone::Good, format!("Copied {what}"));
        self.request = Some(Request::Copy(text));
    }

    fn show_yaml(&mut self) {
        let Some(row) = self.view.current().filter(|row| row.is_object()).cloned() else {
            return self.tell(Tone::Muted, "This row is not an object");
        };
        let engine = self.store.engine.clone();
        let page = Page::fetching(format!("{} in {}", label(&row), row.source), &self.waker, move || {
            let mut styled = StyledText::default();
            match engine.sources.raw_object(&row.source, &row.object) {
                Ok(Some(object)) => styled.block(Tone::Plain, "", &engine.registry.redacted_yaml(&object)),
                Ok(None) => styled.line(Tone::Warn, format!("{} is not in {}", row.object, row.source)),
                Err(error) => styled.line(Tone::Bad, format!("{}{error}", Tone::Bad.sign())),
            };
            styled
        });
        self.layer = Some(Layer::Page(page.into()));
    }

    fn export(&mut self) {
        let Some(data) = self.view.prepared().map(|prepared| &prepared.data) else { return };
        // A file outlives the banner that says what it lacks.
        let caveat = if data.gaps.is_empty() { "" } else { "-incomplete" };
        let name = format!("{}-{}{caveat}.csv", data.table.name, Timestamp::now().strftime("%Y%m%dT%H%M%SZ"));
        let (path, mut csv) = (self.store.engine.folders.state.join("exports").join(name), Vec::new());
        let rows = self.view.shown.iter().map(|at| &data.rows[*at]);
        let written = write_csv(&mut csv, &data.titles(), rows);
        self.export = Some(Task::spawn(&self.waker, move |send| {
            send(match written.and_then(|()| replace_file(&path, &csv)) {
                Ok(()) => Line::new(Tone::Good, format!("Saved {}", path.display())),
                Err(error) => Line::new(Tone::Bad, format!("{}: {error}", path.display())),
            })
        }));
    }
}
