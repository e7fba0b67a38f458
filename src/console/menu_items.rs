//! What the menus list for the rows at hand, and what choosing an item does.

use itertools::Itertools;

use super::app::App;
use super::layers::Layer;
use super::menu::{Destination, Menu, MenuAction, MenuItem};
use super::page::Page;
use super::view::label;
use super::wizard::{SourceChoice, Start, Wizard};
use crate::engine::{CommandDef, FollowUp, Link, OperationRecord, Phase, Row, Run, StyledText, Table, Tone};
use crate::text::count;

const DELETE: &str = "delete";

impl App {
    pub(super) fn perform(&mut self, action: MenuAction) {
        match action {
            MenuAction::Show(link) => self.switch_to(link),
            MenuAction::Context(name) => {
                self.choose_contexts(&[name]).unwrap_or_else(|error| self.tell(Tone::Bad, error.to_string()))
            }
            MenuAction::Jump(destination) => self.jump(destination),
            MenuAction::Read(title, styled) => self.layer = Some(Layer::Page(Page::new(title, styled).into())),
            MenuAction::Wizard(start) => {
                self.layer = Some(Layer::Wizard(Wizard::new(start, &self.store, &self.flags, &self.waker).into()))
            }
        }
    }

    pub(super) fn plan_deletion(&mut self) {
        let delete = self.store.registry().command(DELETE);
        match delete.and_then(|command| self.offer(command, &self.view.targets())) {
            Some((_, item)) => self.perform(item.action),
            None if !self.view.targets().iter().any(|row| row.is_object()) => {
                self.decline("This row is not an object; m lists what can be done with it")
            }
            None => self.decline("Delete needs objects of one kind, in one source"),
        }
    }

    pub(super) fn triage_finding(&mut self) {
        let (registry, rows) = (self.store.registry(), self.view.targets());
        let mut commands = ["finding accept", "finding reopen"].into_iter().filter_map(|name| registry.command(name));
        match commands.find_map(|command| self.offer(command, &rows).filter(|(applies, _)| *applies)) {
            Some((_, item)) => self.perform(item.action),
            None => self.decline("Accept needs one row with one finding; 8 lists them one by one"),
        }
    }

    fn decline(&mut self, why: &str) {
        let is_readonly = self.view.current().is_some_and(|row| self.store.engine.is_readonly(&row.source));
        self.tell(Tone::Warn, if is_readonly { "This source is read-only" } else { why });
    }

    /// The command's item if it applies to the rows, or else if the view always has it, and which of the two it is.
    fn offer(&self, command: &CommandDef, rows: &[&Row]) -> Option<(bool, MenuItem)> {
        let engine = &self.store.engine;
        let source = rows.iter().map(|row| row.source.as_str()).all_equal_value().ok();
        // A row of several sources, such as a tenant's, leaves the cluster to be chosen.
        let known = source.filter(|name| self.store.source(name).is_some());
        let able = known.filter(|name| engine.sources_of(command.backend).iter().any(|it| it == name));
        // Any cluster can keep what the team says of another backend's finding.
        let form = source
            .filter(|_| able == known || command.name.starts_with("finding "))
            .and_then(|_| (command.offer)(rows));
        let applies = form.is_some();
        let writable = match known {
            Some(name) => !engine.is_readonly(name),
            None => self.store.sources.iter().any(|it| !engine.is_readonly(&it.name)),
        };
        let place = match able {
            Some(name) if applies => SourceChoice::Settled(name.into()),
            name => SourceChoice::Proposed(name.unwrap_or_default().into()),
        };
        let start =
            Start::Command { command: *command, form: form.unwrap_or_default(), place, ready: command.name == DELETE };
        ((applies || command.tables.contains(&self.view.table.name)) && (writable || !command.is_operation()))
            .then(|| (applies, MenuItem::new(command.name, command.about(), MenuAction::Wizard(start))))
    }

    /// What can be done with the operation, if the row is one.
    fn operation_items(&self, row: &Row) -> Vec<MenuItem> {
        let is_its_row = |record: &&OperationRecord| record.id == row.uid && !row.is_object();
        let Some(record) = self.operations.records.iter().find(is_its_row) else { return Vec::new() };
        let item = |follow_up: FollowUp| {
            let start = Start::FollowUp(follow_up, record.clone().into());
            MenuItem::new(format!("ops {}", follow_up.verb()), follow_up.about(), MenuAction::Wizard(start))
        };
        let is_taken_back = matches!(record.phase, Phase::Undone | Phase::Abandoned | Phase::Requested);
        let undo = (!is_taken_back).then(|| match Run::why_no_undo(self.store.registry(), record) {
            None => item(FollowUp::Undo),
            Some(_) if let Some((command, form)) = Run::way_back(self.store.registry(), record) => {
                let start = Start::Command {
                    command,
                    form,
                    place: SourceChoice::Settled(record.source.to_string()),
                    ready: true,
                };
                MenuItem::new(command.name, "Undo it, from its snapshot", MenuAction::Wizard(start))
            }
            Some(why) => {
                let page = StyledText::default().line(Tone::Plain, why.to_string()).clone();
                MenuItem::new("no undo", why.to_string(), MenuAction::Read(record.title.clone(), page))
            }
        });
        let resume = record.phase.can_resume().then(|| item(FollowUp::Resume));
        [resume, undo, record.phase.is_open().then(|| item(FollowUp::Abandon))].into_iter().flatten().collect()
    }

    fn jumps(&self, row: &Row) -> impl Iterator<Item = MenuItem> {
        let home = self.home_of(row).ok().filter(|home| home.link.table != self.view.table.name);
        [("go to", home), ("go to owner", self.owner_of(row).ok()), ("go to tenant", self.tenant_of(row).ok())]
            .into_iter()
            .filter_map(|(label, place)| {
                place.map(|place| MenuItem::new(label, place.name.clone(), MenuAction::Jump(place)))
            })
    }

    pub(super) fn open_menu(&mut self) {
        let (registry, rows) = (self.store.registry(), self.view.targets());
        let only = rows.iter().exactly_one().ok();
        let mut items = only.map(|row| self.operation_items(row)).unwrap_or_default();
        let related = only.into_iter().flat_map(|row| (self.view.table.related)(row));
        let destination = |(name, link): (&str, Link)| Destination { name: name.into(), link, row: None };
        let related =
            related.map(destination).map(|it| MenuItem::new(format!("show {}", it.name), "", MenuAction::Jump(it)));
        let related = related.collect_vec();
        let offers = registry.commands().filter_map(|command| self.offer(command, &rows));
        items.extend(offers.sorted_by_key(|(applies, _)| !applies).map(|(_, item)| item));
        let broken = rows.iter().flat_map(|row| &row.findings).map(|finding| finding.rule).unique();
        for rule in broken.filter_map(|id| registry.rule(id).ok()) {
            items.push(MenuItem::new("explain", rule.id, MenuAction::Read(rule.id.into(), rule.explain())));
        }
        items.extend(related.into_iter().chain(only.into_iter().flat_map(|row| self.jumps(row))));
        // Deleting comes last, so that a stray Enter opens anything else first.
        items.sort_by_key(|item| (item.label.ends_with(DELETE), item.label.starts_with("finding ")));
        let title = match rows[..] {
            [] => self.view.table.title.into(),
            [row] if self.store.source(&row.source).is_some() && row.is_object() => {
                format!("{} in {}", label(row), row.source)
            }
            [row] => label(row),
            _ => count(rows.len(), "marked row"),
        };
        match items.is_empty() {
            true => self.decline("Nothing can be done with this row"),
            false => self.layer = Some(Layer::Menu(Menu { title, items, cursor: 0 })),
        }
    }

    /// The objects in a command's answer, to go to.
    pub(super) fn list_answered(&mut self, rows: &[Row]) {
        let item = |place: Destination| MenuItem::new("go to", place.name.clone(), MenuAction::Jump(place));
        let items = rows.iter().filter_map(|row| self.home_of(row).ok()).map(item).collect();
        self.layer = Some(Layer::Menu(Menu { title: "In the answer".into(), items, cursor: 0 }));
    }

    pub(super) fn list_views(&mut self) {
        let item = |table: &Table| {
            let label = format!("{} {}", table.key.unwrap_or(' '), table.name);
            let aliases = table.aliases.iter().map(|alias| format!("  :{alias}")).join("");
            MenuItem::new(label, format!("{}{aliases}", table.about), MenuAction::Show(Link::to(table.name)))
        };
        let tables = self.store.registry().tables().sorted_by_key(|table| (table.key.is_none(), table.key));
        self.layer = Some(Layer::Menu(Menu { title: "Views".into(), items: tables.map(item).collect(), cursor: 0 }));
    }
}
