//! What keys and menu items do on a table.

use itertools::Itertools;
use jiff::Timestamp;

use super::app::{App, Request};
use super::draw::details;
use super::input::Input;
use super::keys::{self, Action};
use super::layers::{Item, Layer, Menu, Page};
use super::wizard::{Start, Wizard};
use crate::areas::tenancy::Owners;
use crate::engine::{Link, Prose, Row, Tone, replace_file, write_csv};
use crate::sources::{ObjectRef, State};
use crate::text::count;

/// What a menu item stands for. Its targets were copied when the menu opened, so later changes cannot shift them.
pub enum Deed {
    Show(Link),
    Read(String, Prose),
    Wizard(Start),
}

impl App {
    pub(super) fn act(&mut self, action: Action) {
        let view = &mut self.view;
        match action {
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
            Action::Help => self.perform(Deed::Read("Keys".into(), help())),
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
            Action::Delete => match self.offers().into_iter().find(|item| item.label == "delete") {
                Some(item) => self.perform(item.deed),
                None if view_is_readonly(self) => self.tell(Tone::Warn, "This source is read-only"),
                None => self.tell(Tone::Warn, "Delete needs objects of one kind, in one source"),
            },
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
            Action::Owner => self.jump_to_owner(),
            Action::Tenant => self.jump_to_tenant(),
            Action::Previous => self.previous.clone().into_iter().for_each(|link| self.switch_to(link)),
            Action::LogIn => {
                match self.world.sources.iter().find(|source| matches!(source.connection, State::LoginNeeded(_))) {
                    Some(source) => self.request = Some(Request::LogIn(source.name.to_string())),
                    None => self.tell(Tone::Muted, "No source needs a login"),
                }
            }
        }
    }

    pub(super) fn perform(&mut self, deed: Deed) {
        match deed {
            Deed::Show(link) => self.switch_to(link),
            Deed::Read(title, prose) => self.layer = Some(Layer::Page(Page::new(title, prose))),
            Deed::Wizard(start) => {
                self.layer = Some(Layer::Wizard(Wizard::new(start, &self.world, &self.waker).into()))
            }
        }
    }

    pub(super) fn copy(&mut self, text: String, what: &str) {
        self.tell(Tone::Good, format!("Copied {what}"));
        self.request = Some(Request::Copy(text));
    }

    /// The commands that apply to the targeted rows, then those that the view always has.
    fn offers(&self) -> Vec<Item> {
        let (engine, rows) = (&self.world.engine, self.view.targets());
        let source = rows.iter().map(|row| row.source.as_str()).all_equal_value().ok();
        let known = source.filter(|name| self.world.source(name).is_some());
        let mut items = Vec::new();
        for command in engine.registry.commands() {
            // A row of several sources, such as a tenant's, leaves the cluster to be chosen.
            let fits = known.is_none_or(|name| engine.venues(command.venue).iter().any(|it| it == name));
            let offered = source.filter(|_| fits).and_then(|_| (command.offer)(&rows));
            let is_listed = offered.is_some() || command.tables.contains(&self.view.table.name);
            let writable = known.map_or(self.world.sources.iter().any(|it| !engine.is_readonly(&it.name)), |name| {
                !engine.is_readonly(name)
            });
            if is_listed && (writable || !command.is_operation()) {
                let source = known.filter(|_| offered.is_some()).map(str::to_owned);
                let start = Start::Command {
                    command: *command,
                    ready: offered.is_some() && command.name == "delete",
                    form: offered.unwrap_or_default(),
                    source,
                };
                items.push(Item { label: command.name.into(), about: command.about(), deed: Deed::Wizard(start) });
            }
        }
        // Deleting is never what a stray Enter opens.
        items.sort_by_key(|item| {
            (
                matches!(&item.deed, Deed::Wizard(Start::Command { form, .. }) if form.0.is_empty()),
                item.label.ends_with("delete"),
            )
        });
        items
    }

    fn open_menu(&mut self) {
        let rows = self.view.targets();
        let mut items = Vec::new();
        let entries =
            if self.view.table.name == "operations" { self.world.operations().unwrap_or_default() } else { Vec::new() };
        for entry in entries.into_iter().filter(|entry| rows.len() == 1 && rows[0].uid == entry.id) {
            for (label, undo) in [("ops resume", false), ("ops undo", true)]
                .into_iter()
                .filter(|(_, undo)| *undo || entry.phase.is_open())
            {
                items.push(Item {
                    label: label.into(),
                    about: entry.title.clone(),
                    deed: Deed::Wizard(Start::TakeUp { entry: entry.clone().into(), undo }),
                });
            }
        }
        items.extend(self.offers());
        for rule in rows
            .iter()
            .flat_map(|row| &row.findings)
            .map(|finding| finding.rule)
            .unique()
            .filter_map(|id| self.world.registry().rule(id).ok())
        {
            items.push(Item {
                label: "explain".into(),
                about: rule.id.into(),
                deed: Deed::Read(rule.id.into(), rule.explain()),
            });
        }
        let title = match rows[..] {
            [] => self.view.table.title.into(),
            [row] => label(row),
            _ => count(rows.len(), "marked row"),
        };
        match items.is_empty() {
            true => self.tell(
                Tone::Muted,
                if view_is_readonly(self) { "This source is read-only" } else { "Nothing can be done with this row" },
            ),
            false => self.layer = Some(Layer::Menu(Menu { title, items, cursor: 0 })),
        }
    }

    fn list_views(&mut self) {
        let item = |table: &crate::engine::Table| Item {
            label: table.words().join(", "),
            about: table.about.into(),
            deed: Deed::Show(Link::to(table.name)),
        };
        self.layer = Some(Layer::Menu(Menu {
            title: "Views".into(),
            items: self.world.registry().tables().map(item).collect(),
            cursor: 0,
        }));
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

    fn open_row(&mut self) {
        let Some(row) = self.view.current() else { return };
        match row.link.as_deref().cloned() {
            Some(link) if self.world.registry().home_of(&row.object).as_ref() == Some(&link) => {
                self.jump_to(row.source.to_string(), row.object.clone())
            }
            Some(link) => self.drill_into(link),
            None => self.act(Action::Describe),
        }
    }

    fn jump_to_owner(&mut self) {
        let Some(row) = self.view.current() else { return };
        let areas = &self.world.registry().areas;
        let held = self.world.source(&row.source).zip(self.world.object(&row.source, &row.object));
        match held.and_then(|(source, object)| areas.iter().rev().find_map(|area| (area.owner)(source, object))) {
            Some(owner) => self.jump_to(row.source.to_string(), owner),
            None => self.tell(Tone::Muted, "No owner is known"),
        }
    }

    fn jump_to(&mut self, source: String, object: ObjectRef) {
        let Some(link) = self.world.registry().home_of(&object) else {
            return self.tell(Tone::Plain, format!("Its owner is {object}, which has no view"));
        };
        self.drill_into(link);
        self.view.seeking = Some((source, object));
    }

    fn jump_to_tenant(&mut self) {
        let tenant = self.view.current().and_then(|row| {
            let key = &row.object.key;
            let owners = Owners::of(&self.world, self.world.source(&row.source)?);
            owners
                .of_namespace(if row.object.kind == "Namespace" { &key.name } else { &key.namespace })
                .first()
                .cloned()
        });
        match tenant {
            Some(tenant) => self.drill_into(Link::to("tenant").with("name", &tenant)),
            None => self.tell(Tone::Muted, "No tenant is known"),
        }
    }
}

fn view_is_readonly(app: &App) -> bool {
    app.view.current().is_some_and(|row| app.world.engine.is_readonly(&row.source))
}

pub fn label(row: &Row) -> String {
    crate::text::inert(row.object.to_string().trim_start()).into_owned()
}

fn help() -> Prose {
    let mut prose = Prose::default();
    prose.line(Tone::Heading, "Tables").line(Tone::Plain, format!("  {:<18}Open the numbered view", "1 to 9"));
    for (keys, help) in keys::reference() {
        prose.line(Tone::Plain, format!("  {keys:<18}{help}"));
    }
    prose.heading(Tone::Heading, "Commands");
    for (command, help) in super::prompt::REFERENCE {
        prose.line(Tone::Plain, format!("  {command:<30}{help}"));
    }
    prose
        .heading(Tone::Heading, "Wizards")
        .line(Tone::Plain, "  Tab moves between fields and buttons, enter presses a button, and esc goes back.");
    prose.line(Tone::Plain, "  A confirmation starts on Cancel. Pasted or typed-ahead input never confirms.");
    prose
}
