//! An area's matrix: toggled cells become one grant or revoke, and edited entries show their effect as they are typed.

use std::collections::BTreeSet;

use crossterm::event::Event;
use tui_textarea::TextArea;

use super::input::TextInput;
use super::keys::{EDITOR, EditorKey, KeyAction, MATRIX, MatrixKey};
use super::wizard::{SourceChoice, Start};
use crate::engine::{Invocation, Matrix, MatrixDef, StoreView};
use crate::sources::Key;
use crate::text::Str;

pub struct Editor {
    pub group: Str,
    pub title: String,
    pub text: TextArea<'static>,
}

/// Cells of one group that all change the same way.
#[derive(Default)]
pub struct Toggles {
    group: Str,
    pub granting: bool,
    pub cells: BTreeSet<String>,
}

pub struct MatrixPage {
    pub source: String,
    pub def: &'static MatrixDef,
    axis: usize,
    pub matrix: Box<dyn Matrix>,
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
    Wizard(Box<Start>),
}

impl MatrixPage {
    /// The cursor starts on the line whose object has this key.
    pub fn open(def: &'static MatrixDef, store: &StoreView, source: &str, object: Option<&Key>) -> Option<Self> {
        let matrix = (def.build)(store.settings(), store.source(source)?, 0);
        let line = matrix.lines().iter().position(|line| object.is_some_and(|key| key.name == line.object));
        let (cursor, (scroll, toggles)) = ([line.unwrap_or(0), 0], Default::default());
        let mut page = Self {
            source: source.into(),
            def,
            axis: 0,
            matrix,
            cursor,
            scroll,
            toggles,
            editor: None,
            sought: None,
            complaint: None,
            revisions: Vec::new(),
        };
        if page.matrix.columns().is_empty() {
            page.turn(store);
        }
        Some(page)
    }

    pub fn catch_up(&mut self, store: &StoreView) {
        let revisions = store.source(&self.source).map(|source| source.revisions(self.def.kinds)).unwrap_or_default();
        if std::mem::replace(&mut self.revisions, revisions) != self.revisions {
            self.rebuild(store);
        }
    }

    /// What the columns are.
    pub fn axis(&self) -> &'static str {
        self.def.axes[self.axis]
    }

    fn turn(&mut self, store: &StoreView) {
        self.axis = (self.axis + 1) % self.def.axes.len();
        self.rebuild(store);
    }

    /// The cursor stays on its line and its column, wherever they now are.
    fn rebuild(&mut self, store: &StoreView) {
        let Some(source) = store.source(&self.source) else { return };
        let old = std::mem::replace(&mut self.matrix, (self.def.build)(store.settings(), source, self.axis));
        let (held, column) =
            (old.lines().get(self.cursor[0]).map(|it| (&it.group, &it.id)), old.columns().get(self.cursor[1]));
        let line = self.matrix.lines().iter().position(|it| Some((&it.group, &it.id)) == held);
        self.cursor =
            [line, self.matrix.columns().iter().position(|it| Some(it) == column)].map(Option::unwrap_or_default);
        let _ = self.try_out();
    }

    pub fn has_cells(&self) -> bool {
        !self.matrix.lines().is_empty() && !self.matrix.columns().is_empty()
    }

    pub fn is_idle(&self) -> bool {
        self.toggles.cells.is_empty() && self.editor.is_none() && self.sought.is_none()
    }

    fn try_out(&mut self) -> Option<String> {
        let editor = self.editor.as_ref()?;
        let outcome = self.matrix.try_out(&editor.group, &editor.text.lines().join("\n"));
        self.complaint = outcome.as_ref().err().map(ToString::to_string);
        outcome.ok()
    }

    fn wizard(&self, store: &StoreView, (name, form): Invocation) -> Next {
        let start = |command: &_| Start::Command {
            command: *command,
            form,
            place: SourceChoice::Settled(self.source.clone()),
            ready: true,
        };
        store.registry().command(name).map(start).map(Box::new).map_or(Next::Stay, Next::Wizard)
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
            (Some(MatrixKey::Turn), _) => self.turn(store),
            _ if !self.has_cells() => {}
            (Some(MatrixKey::Find), _) => self.sought = Some(TextInput::new("")),
            (Some(MatrixKey::Across(motion)), _) => {
                self.cursor[1] = motion.apply(column, matrix.columns().len() - 1, 1)
            }
            (_, Some(KeyAction::Move(motion))) => self.cursor[0] = motion.apply(line, matrix.lines().len() - 1, 10),
            (Some(MatrixKey::Toggle | MatrixKey::Edit), _) if store.engine.is_readonly(&self.source) => {
                self.complaint = Some("This source is read-only".into())
            }
            (Some(MatrixKey::Toggle | MatrixKey::Edit), _) if let Some(why) = matrix.lines()[line].fixed => {
                self.complaint = Some(why.into())
            }
            (Some(MatrixKey::Toggle), _) => self.toggle(),
            (Some(MatrixKey::Edit), _) => {
                let group = matrix.lines()[line].group.clone();
                let definition = store.source(&self.source).map(|source| matrix.definition(source, &group));
                let (title, text) = definition.unwrap_or_default();
                self.editor = Some(Editor {
                    group,
                    title,
                    text: text.lines().map(|line| crate::text::sanitize(line).into_owned()).collect(),
                });
            }
            (Some(MatrixKey::Plan), _) if self.is_idle() => {
                self.complaint = Some("Toggle a cell with space first".into())
            }
            (Some(MatrixKey::Plan), _) => {
                let Toggles { group, cells, granting } = &self.toggles;
                return self.wizard(store, matrix.toggling(group, cells, *granting));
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
        let (text, columns) = (input.text(), self.matrix.columns().iter().enumerate());
        let best = columns.filter(|(_, name)| name.contains(text)).min_by_key(|(_, name)| !name.starts_with(text));
        self.complaint = best.is_none().then(|| format!("No {} has {text} in its name", self.def.axes[self.axis]));
        self.cursor[1] = best.map_or(self.cursor[1], |(at, _)| at);
    }

    fn toggle(&mut self) {
        let [line, column] = self.cursor;
        let (group, granting, cell) =
            (&self.matrix.lines()[line].group, !self.matrix.cell(line, column).0, self.matrix.spell(line, column));
        if self.toggles.cells.is_empty() {
            (self.toggles.group, self.toggles.granting) = (group.clone(), granting);
        }
        if (group, granting) != (&self.toggles.group, self.toggles.granting) {
            self.complaint = Some(format!(
                "One plan either grants or revokes, for one {}; enter plans what is toggled so far",
                self.def.group_noun
            ));
        } else if !self.toggles.cells.remove(&cell) {
            self.toggles.cells.insert(cell);
        }
    }

    fn edit(&mut self, event: &Event, key: &str, store: &StoreView) -> Next {
        let key = EDITOR.action(key);
        match (key, event, &mut self.editor) {
            (Some(EditorKey::Discard), ..) => {
                (self.editor, self.complaint) = (None, None);
                self.rebuild(store);
            }
            (_, Event::Paste(text), Some(editor)) => {
                _ = editor.text.insert_str(text.lines().map(crate::text::sanitize).collect::<Vec<_>>().join("\n"))
            }
            (None, Event::Key(pressed), Some(editor)) => _ = editor.text.input(*pressed),
            _ => {}
        }
        let Some(content) = self.try_out().filter(|_| key == Some(EditorKey::Plan)) else { return Next::Stay };
        let path = store.engine.folders.state.join(format!("exports/{}.yaml", self.def.name));
        let (name, form) = self.matrix.applying(&path);
        let start =
            |command: &_| Start::Draft { command: *command, form, source: self.source.clone(), file: (path, content) };
        store.registry().command(name).map(start).map(Box::new).map_or(Next::Stay, Next::Wizard)
    }
}
