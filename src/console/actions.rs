//! What keys do on a table.

use itertools::Itertools;
use jiff::Timestamp;

use super::app::{App, Request};
use super::draw::details;
use super::help;
use super::input::Input;
use super::keys::Action;
use super::layers::{Layer, Page};
use super::menu::Deed;
use super::view::label;
use crate::engine::{Prose, Tone, replace_file, write_csv};

impl App {
    pub(super) fn act(&mut self, action: Action) {
        let view = &mut self.view;
        match action {
            Action::Menu | Action::Delete if std::mem::take(&mut view.has_lost_target) => {
                self.tell(Tone::Warn, "A row that you had selected is gone; check the selection, and press again")
            }
            Action::Move(motion) => view.go(motion),
            Action::Open => self.open_row(),
            Action::Back if !view.filter.is_empty() => self.set_filter(""),
            Action::Back if view.faults_only => self.act(Action::Faults),
            Action::Back => match self.trail.pop() {
                Some(view) => {
                    self.worker.show(view.link.clone());
                    self.view = view;
                }
                None => self.tell(Tone::Muted, "This is the top; :q or ctrl-c quits"),
            },
            Action::Quit => self.request = Some(Request::Quit),
            Action::Filter => self.layer = Some(Layer::Filter(Input::new(&view.filter))),
            Action::Command => self.layer = Some(Layer::Command(Input::new(""))),
            Action::Help => self.perform(Deed::Read("Keys".into(), help::page(self.world.registry(), None))),
            Action::Menu => self.open_menu(),
            Action::Views => self.list_views(),
            Action::Describe => {
                if let Some((prepared, row)) = view.prepared().zip(view.current()) {
                    let deed = Deed::Read(label(row), details(prepared.sheet.table, row, Some(self.world.registry())));
                    self.perform(deed);
                }
            }
            Action::Yaml => self.show_yaml(),
            Action::Copy => {
                let names = view.targets().iter().map(|row| crate::text::inert(&row.object.key.name)).join(" ");
                self.copy(names.clone(), &names);
            }
            Action::Export => self.export(),
            Action::Delete => self.plan_deletion(),
            Action::Mark => view.toggle_mark(),
            Action::MarkRange => view.mark_range(),
            Action::ClearMarks => view.marks.clear(),
            Action::Faults => {
                view.faults_only ^= true;
                view.arrange(&self.world);
            }
            Action::Wide => self.wide ^= true,
            Action::AllNamespaces => {
                view.link.query.namespace = None;
                self.act(Action::Reload);
            }
            Action::SortBy([]) => view.sort_by(None, &self.world),
            Action::SortBy(titles) => {
                if let Some(column) = view.table.columns.iter().position(|title| titles.contains(title)) {
                    view.sort_by(Some(column), &self.world);
                }
            }
            Action::SortNext(step) => {
                let columns = view.prepared().map_or(1, |prepared| prepared.columns.titles.len()) as isize;
                let next = |at: usize| (at as isize + step).rem_euclid(columns) as usize;
                view.sort_by(
                    view.order.map_or(Some(0), |order| order.column.map(next).or((step != 0).then_some(0))),
                    &self.world,
                );
            }
            Action::Reload => self.worker.show(view.link.clone()),
            Action::Owner => self.jump_by(Self::owner_of),
            Action::Tenant => self.jump_by(Self::tenant_of),
            Action::Previous => self.previous.clone().into_iter().for_each(|link| self.switch_to(link)),
            Action::LogIn => match self.world.sources.iter().find(|source| source.needs_login()) {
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
        let engine = self.world.engine.clone();
        let page = Page::fetching(format!("{} in {}", label(&row), row.source), &self.waker, move || {
            let mut prose = Prose::default();
            match engine.sources.whole(&row.source, &row.object) {
                Ok(Some(object)) => prose.block(Tone::Plain, "", &engine.registry.redacted_yaml(&object)),
                Ok(None) => prose.line(Tone::Warn, format!("{} is not in {}", row.object, row.source)),
                Err(error) => prose.line(Tone::Bad, format!("{}{error}", Tone::Bad.sign())),
            };
            prose
        });
        self.layer = Some(Layer::Page(page));
    }

    fn export(&mut self) {
        let Some(sheet) = self.view.prepared().map(|prepared| &prepared.sheet) else { return };
        // A file outlives the banner that says what it lacks.
        let caveat = if sheet.gaps.is_empty() { "" } else { "-incomplete" };
        let name = format!("{}-{}{caveat}.csv", sheet.table.name, Timestamp::now().strftime("%Y%m%dT%H%M%SZ"));
        let (path, mut csv) = (self.world.engine.folders.state.join("exports").join(name), Vec::new());
        let rows = self.view.shown.iter().map(|at| &sheet.rows[*at]);
        match write_csv(&mut csv, sheet.table.columns, rows).and_then(|()| replace_file(&path, &csv)) {
            Ok(()) => self.tell(Tone::Good, format!("Saved {}", path.display())),
            Err(error) => self.tell(Tone::Bad, format!("{}: {error}", path.display())),
        }
    }
}
