//! The plan matrix: toggled cells become one grant or revoke, and edited entries show their effect as they are typed.

use std::collections::BTreeSet;

use crossterm::event::Event;
use tui_textarea::TextArea;

use super::keys::{Action, Motion};
use super::wizard::Start;
use crate::areas::catalog::{Axis, Matrix};
use crate::engine::{Form, World, replace_file, to_yaml};
use crate::text::Str;

pub struct Editor {
    pub broker: Str,
    pub text: TextArea<'static>,
}

/// Cells of one broker that all change the same way.
#[derive(Default)]
pub struct Toggles {
    broker: Str,
    pub granting: bool,
    pub cells: BTreeSet<String>,
}

pub struct MatrixPage {
    pub source: String,
    pub matrix: Matrix,
    /// The line and the column.
    pub cursor: [usize; 2],
    pub scroll: [usize; 2],
    pub toggles: Toggles,
    pub editor: Option<Editor>,
    pub complaint: Option<String>,
    revisions: Vec<u64>,
}

pub enum Next {
    Stay,
    Close,
    Wizard(Start),
}

impl MatrixPage {
    pub fn open(world: &World, source: &str) -> Option<Self> {
        let matrix = Matrix::new(world.settings(), world.source(source)?, Axis::Tenant);
        let (cursor, scroll, toggles) = Default::default();
        let mut page = Self {
            source: source.into(),
            matrix,
            cursor,
            scroll,
            toggles,
            editor: None,
            complaint: None,
            revisions: Vec::new(),
        };
        if page.matrix.columns.is_empty() {
            page.rebuild(world, Axis::Namespace);
        }
        Some(page)
    }

    pub fn catch_up(&mut self, world: &World) {
        let revisions =
            world.source(&self.source).map(|source| source.revisions(crate::areas::catalog::KINDS)).unwrap_or_default();
        if std::mem::replace(&mut self.revisions, revisions) != self.revisions {
            self.rebuild(world, self.matrix.axis);
        }
    }

    /// The cursor stays on its plan and its column, wherever they now are.
    fn rebuild(&mut self, world: &World, axis: Axis) {
        let Some(source) = world.source(&self.source) else { return };
        let old = std::mem::replace(&mut self.matrix, Matrix::new(world.settings(), source, axis));
        let (plan, column) =
            (old.lines.get(self.cursor[0]).map(|it| (&it.broker, &it.offer.plan_id)), old.columns.get(self.cursor[1]));
        let line = self.matrix.lines.iter().position(|it| Some((&it.broker, &it.offer.plan_id)) == plan);
        self.cursor =
            [line, self.matrix.columns.iter().position(|it| Some(it) == column)].map(Option::unwrap_or_default);
        let _ = self.try_out();
    }

    pub fn has_cells(&self) -> bool {
        !self.matrix.lines.is_empty() && !self.matrix.columns.is_empty()
    }

    fn try_out(&mut self) -> Option<serde_json::Value> {
        let editor = self.editor.as_ref()?;
        let outcome = self.matrix.try_out(&editor.broker, &editor.text.lines().join("\n"));
        self.complaint = outcome.as_ref().err().cloned();
        outcome.ok()
    }

    fn wizard(&self, world: &World, name: &str, form: Form) -> Next {
        let start =
            |command: &_| Start::Command { command: *command, form, source: Some(self.source.clone()), ready: true };
        world.registry().command(name).map(start).map_or(Next::Stay, Next::Wizard)
    }

    pub fn handle(&mut self, event: &Event, key: &str, action: Option<Action>, world: &World) -> Next {
        if self.editor.is_some() {
            return self.edit(event, key, world);
        }
        self.complaint = None;
        let ([line, column], matrix) = (self.cursor, &self.matrix);
        match (key, action) {
            (_, Some(Action::Back)) => return Next::Close,
            ("t", _) => self.rebuild(world, if matrix.axis == Axis::Tenant { Axis::Namespace } else { Axis::Tenant }),
            _ if !self.has_cells() => {}
            ("h" | "left" | "l" | "right", _) => {
                self.cursor[1] = Motion::Lines(if ["h", "left"].contains(&key) { -1 } else { 1 }).apply(
                    column,
                    matrix.columns.len() - 1,
                    1,
                );
            }
            ("H" | "L", _) => {
                self.cursor[1] =
                    Motion::Pages(if key == "H" { -1 } else { 1 }).apply(column, matrix.columns.len() - 1, 10)
            }
            (_, Some(Action::Move(motion))) => self.cursor[0] = motion.apply(line, matrix.lines.len() - 1, 10),
            ("space" | "e", _) if world.engine.is_readonly(&self.source) => {
                self.complaint = Some("This source is read-only".into())
            }
            ("space" | "e", _) if !matrix.is_declarable(line) => {
                self.complaint = Some("This plan is from hand-made brokers, which tenure leaves alone".into())
            }
            ("space", _) => self.toggle(),
            ("e", _) => {
                let broker = matrix.lines[line].broker.clone();
                let text =
                    world.source(&self.source).map(|source| Matrix::spec_text(source, &broker)).unwrap_or_default();
                self.editor = Some(Editor {
                    broker,
                    text: text.lines().map(|line| crate::text::inert(line).into_owned()).collect(),
                });
            }
            ("enter", _) if !self.toggles.cells.is_empty() => {
                let name = if self.toggles.granting { "visibility grant" } else { "visibility revoke" };
                return self.wizard(world, name, Matrix::form(&self.toggles.broker, &self.toggles.cells));
            }
            _ => {}
        }
        Next::Stay
    }

    fn toggle(&mut self) {
        let [line, column] = self.cursor;
        let (broker, granting, cell) =
            (&self.matrix.lines[line].broker, !self.matrix.cell(line, column).0, self.matrix.spell(line, column));
        if self.toggles.cells.is_empty() {
            (self.toggles.broker, self.toggles.granting) = (broker.clone(), granting);
        }
        if (broker, granting) != (&self.toggles.broker, self.toggles.granting) {
            self.complaint =
                Some("One plan either grants or revokes, for one broker; enter plans what is toggled so far".into());
        } else if !self.toggles.cells.remove(&cell) {
            self.toggles.cells.insert(cell);
        }
    }

    fn edit(&mut self, event: &Event, key: &str, world: &World) -> Next {
        match (key, event, &mut self.editor) {
            ("esc", ..) => {
                (self.editor, self.complaint) = (None, None);
                self.rebuild(world, self.matrix.axis);
            }
            (_, Event::Paste(text), Some(editor)) => {
                _ = editor.text.insert_str(text.lines().map(crate::text::inert).collect::<Vec<_>>().join("\n"))
            }
            (_, Event::Key(pressed), Some(editor)) if key != "ctrl-s" => _ = editor.text.input(*pressed),
            _ => {}
        }
        let Some(manifest) = self.try_out().filter(|_| key == "ctrl-s") else { return Next::Stay };
        let path = world.engine.folders.state.join("exports/planvisibility.yaml");
        match replace_file(&path, to_yaml(&manifest).as_bytes()) {
            Ok(()) => return self.wizard(world, "visibility apply", Form::default().with("file", path.display())),
            Err(error) => self.complaint = Some(format!("{}: {error}", path.display())),
        }
        Next::Stay
    }
}
