//! A grid of yes and no that an area offers beside its tables. The console draws it and lets the user edit it.

use std::collections::BTreeSet;
use std::path::Path;

use super::{Form, Result};
use crate::settings::Settings;
use crate::sources::{Kind, Source};
use crate::text::Str;

pub struct MatrixDef {
    /// What a link names to lead to it.
    pub name: &'static str,
    /// What each line is, such as "plan".
    pub line_noun: &'static str,
    /// What each line belongs to. One change edits lines of one group.
    pub group_noun: &'static str,
    /// What the columns can be, such as tenants or namespaces. Each is a singular noun.
    pub axes: &'static [&'static str],
    /// It is built anew when one of these changes.
    pub kinds: &'static [&'static Kind],
    /// For one of the axes, by index.
    pub build: fn(&Settings, &Source, usize) -> Box<dyn Matrix>,
}

pub struct MatrixLine {
    pub group: Str,
    pub label: String,
    /// Tells it from the others of its group, also after a rebuild.
    pub id: Str,
    /// The name of the object that it stands for.
    pub object: Str,
    /// Why it cannot be edited.
    pub fixed: Option<&'static str>,
}

/// A command, and its arguments.
pub type Invocation = (&'static str, Form);

pub trait Matrix {
    fn lines(&self) -> &[MatrixLine];

    fn columns(&self) -> &[Str];

    /// Whether the cell is set, and why.
    fn cell(&self, line: usize, column: usize) -> (bool, String);

    /// The cell as the commands that set and clear it spell it.
    fn spell(&self, line: usize, column: usize) -> String;

    fn toggling(&self, group: &str, cells: &BTreeSet<String>, set: bool) -> Invocation;

    /// A title, and the text that decides a group's cells.
    fn definition(&self, source: &Source, group: &str) -> (String, String);

    /// Shows what an edited definition would mean, and gives it as a file. If it is not understood, the cells stay.
    fn try_out(&mut self, group: &Str, definition: &str) -> Result<String>;

    /// Applies such a file.
    fn applying(&self, file: &Path) -> Invocation;
}
