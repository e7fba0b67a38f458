//! A menu, and what its items stand for.

use super::wizard::Start;
use crate::engine::{Link, StyledText};
use crate::sources::ObjectRef;

pub struct Menu {
    pub title: String,
    pub items: Vec<MenuItem>,
    pub cursor: usize,
}

pub struct MenuItem {
    pub label: String,
    pub about: String,
    pub action: MenuAction,
}

/// What a menu item stands for. Its targets were copied when the menu opened, so later changes cannot shift them.
pub enum MenuAction {
    Show(Link),
    Context(String),
    Jump(Destination),
    Read(String, StyledText),
    Wizard(Start),
}

impl MenuItem {
    pub fn new(label: impl Into<String>, about: impl Into<String>, action: MenuAction) -> Self {
        Self { label: label.into(), about: about.into(), action }
    }
}

pub struct Destination {
    pub name: String,
    pub link: Link,
    /// The source and object to put the cursor on.
    pub row: Option<(String, ObjectRef)>,
}
