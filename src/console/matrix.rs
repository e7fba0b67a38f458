//! The plan matrix: toggled cells become one grant or revoke, and edited entries show their effect as they are typed.

use std::collections::BTreeSet;

use crossterm::event::Event;
use tui_textarea::TextArea;

use super::input::TextInput;
use super::keys::{EDITOR, EditorKey, KeyAction, MATRIX, MatrixKey};
use super::wizard::{SourceChoice, Start};
use crate::areas::catalog::{Axis, Matrix};
use crate::engine::{Form, StoreView, replace_file, to_yaml};
use crate::sources::Key;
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
    /// The name of a column, while it is typed.
    pub sought: Option<TextInput>,
    pub complaint: Option<String>,
    revisions: Vec<u64>,
}

pub enum Next {
    Stay,
    Close,
    Help,
    Wizard(Start),
}

impl MatrixPage {
    /// The cursor starts on the plan whose object has this key.
    pub fn open(store: &StoreView, source: &str, plan: Option<&Key>) -> Option<Self> {
        let matrix = Matrix::new(store.settings(), store.source(source)?, Axis::Tenant);
        let line = matrix.lines.iter().position(|line| plan.is_some_and(|key| key.name == line.offer.plan_object));
        let (cursor, (scroll, toggles)) = ([line.unwrap_or(0), 0], Default::default());
        let mut page = Self {
            source: source.into(),
            matrix,
            cursor,
            scroll,
            toggles,
            editor: None,
            sought: None,
            complaint: None,
            revisions: Vec::new(),
        };
        if page.matrix.columns.is_empty() {
            page.rebuild(store, Axis::Namespace);
        }
        Some(page)
    }

    pub fn catch_up(&mut self, store: &StoreView) {
        let revisions =
            store.source(&self.source).map(|source| source.revisions(crate::areas::catalog::KINDS)).unwrap_or_default();
        if std::mem::replace(&mut self.revisions, revisions) != self.revisions {
            self.rebuild(store, self.matrix.axis);
        }
    }

    /// The cursor stays on its plan and its column, wherever they now are.
    fn rebuild(&mut self, store: &StoreView, axis: Axis) {
        let Some(source) = store.source(&self.source) else { return };
        let old = std::mem::replace(&mut self.matrix, Matrix::new(store.settings(), source, axis));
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

    pub fn is_idle(&self) -> bool {
        self.toggles.cells.is_empty() && self.editor.is_none() && self.sought.is_none()
    }

    fn try_out(&mut self) -> Option<serde_json::Value> {
        let editor = self.editor.as_ref()?;
        let outcome = self.matrix.try_out(&editor.broker, &editor.text.lines().join("\n"));
        self.complaint = outcome.as_ref().err().cloned();
        outcome.ok()
    }

    fn wizard(&self, store: &StoreView, name: &str, form: Form) -> Next {
        let start = |command: &_| Start::Command {
            command: *command,
            form,
            place: SourceChoice::Settled(self.source.clone()),
            ready: true,
        };
        store.registry().command(name).map(start).map_or(Next::Stay, Next::Wizard)
    }

    pub fn handle(&mut self, event: &Event, key: &str, action: Option<KeyAction>, store: &StoreView) -> Next {
        if self.editor.is_some() {
            return self.edit(event, key, store);
        }
        if self.sought.is_some() {
            self.seek(event, key);
            return Next::Stay;
        }
        self.complaint = None;
        let ([line, column], matrix) = (self.cursor, &self.matrix);
        match (MATRIX.action(key), action) {
            (Some(MatrixKey::Back), _) if self.is_idle() => return Next::Close,
            (Some(MatrixKey::Back), _) => self.toggles.cells.clear(),
            (Some(MatrixKey::Help), _) => return Next::Help,
            (Some(MatrixKey::Turn), _) => {
                self.rebuild(store, if matrix.axis == Axis::Tenant { Axis::Namespace } else { Axis::Tenant })
            }
            _ if !self.has_cells() => {}
            (Some(MatrixKey::Find), _) => self.sought = Some(TextInput::new("")),
            (Some(MatrixKey::Across(motion)), _) => self.cursor[1] = motion.apply(column, matrix.columns.len() - 1, 1),
            (_, Some(KeyAction::Move(motion))) => self.cursor[0] = motion.apply(line, matrix.lines.len() - 1, 10),
            (Some(MatrixKey::Toggle | MatrixKey::Edit), _) if store.engine.is_readonly(&self.source) => {
                self.complaint = Some("This source is read-only".into())
            }
            (Some(MatrixKey::Toggle | MatrixKey::Edit), _) if !matrix.is_declarable(line) => {
                self.complaint = Some("This plan is from hand-made brokers, which tenure leaves alone".into())
            }
            (Some(MatrixKey::Toggle), _) => self.toggle(),
            (Some(MatrixKey::Edit), _) => {
                let broker = matrix.lines[line].broker.clone();
                let text =
                    store.source(&self.source).map(|source| Matrix::spec_text(source, &broker)).unwrap_or_default();
                self.editor = Some(Editor {
                    broker,
                    text: text.lines().map(|line| crate::text::sanitize(line).into_owned()).collect(),
                });
            }
            (Some(MatrixKey::Plan), _) if self.is_idle() => {
                self.complaint = Some("Toggle a cell with space first".into())
            }
            (Some(MatrixKey::Plan), _) => {
                let name = if self.toggles.granting { "visibility grant" } else { "visibility revoke" };
                return self.wizard(store, name, Matrix::form(&self.toggles.broker, &self.toggles.cells));
            }
            _ => {}
        }
        Next::Stay
    }

    fn seek(&mut self, event: &Event, key: &str) {
        let Some(input) = self.sought.as_mut().filter(|_| !["enter", "esc"].contains(&key)) else {
            return self.sought = None;
        };
        input.edit(event);
        let (text, columns) = (input.text(), self.matrix.columns.iter().enumerate());
        let best = columns.filter(|(_, name)| name.contains(text)).min_by_key(|(_, name)| !name.starts_with(text));
        self.complaint = best.is_none().then(|| format!("No {} has {text} in its name", self.matrix.axis.word()));
        self.cursor[1] = best.map_or(self.cursor[1], |(at, _)| at);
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

    fn edit(&mut self, event: &Event, key: &str, store: &StoreView) -> Next {
        let key = EDITOR.action(key);
        match (key, event, &mut self.editor) {
            (Some(EditorKey::Discard), ..) => {
                (self.editor, self.complaint) = (None, None);
                self.rebuild(store, self.matrix.axis);
            }
            (_, Event::Paste(text), Some(editor)) => {
                _ = editor.text.insert_str(text.lines().map(crate::text::sanitize).collect::<Vec<_>>().join("\n"))
            }
            (None, Event::Key(pressed), Some(editor)) => _ = editor.text.input(*pressed),
            _ => {}
        }
        let Some(manifest) = self.try_out().filter(|_| key == Some(EditorKey::Plan)) else { return Next::Stay };
        let path = store.engine.folders.state.join("exports/planvisibility.yaml");
        match replace_file(&path, to_yaml(&manifest).as_bytes()) {
            Ok(()) => return self.wizard(store, "visibility apply", Form::default().with("file", path.display())),
            Err(error) => self.complaint = Some(format!("{}: {error}", path.display())),
        }
        Next::Stay
    }
}
