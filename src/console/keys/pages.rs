//! The keys of the wizards and the plan matrix. Any other key types, or moves as it does in a table.

use super::{Keymap, Motion, bind};

#[derive(Clone, Copy, PartialEq)]
pub enum FormKey {
    Submit,
    Complete,
    Suggest,
    Next,
    Previous,
    Toggle,
    Cancel,
}

pub const FORM: Keymap<FormKey> = Keymap(&[
    bind(&["enter"], FormKey::Submit, "enter go on", "Show the plan or the answer; nothing changes yet"),
    bind(&["down"], FormKey::Next, "↑↓ field", "Next field"),
    bind(&["up", "shift-tab"], FormKey::Previous, "", "Previous field"),
    bind(&["tab"], FormKey::Complete, "tab complete", "Complete the text, or go to the next field"),
    bind(&["right"], FormKey::Suggest, "→ next choice", "Take the next of the choices"),
    bind(&["space"], FormKey::Toggle, "space toggle", "Toggle a flag"),
    bind(&["esc"], FormKey::Cancel, "esc cancel", "Cancel"),
]);

#[derive(Clone, Copy, PartialEq)]
pub enum ReviewKey {
    Scroll(Motion),
    Next,
    Previous,
    Press,
    Back,
    BreakGlass,
    Reason,
    CopyCommand,
}

pub const REVIEW: Keymap<ReviewKey> = Keymap(&[
    bind(&["down"], ReviewKey::Scroll(Motion::Lines(1)), "↑↓ scroll", "Scroll down; pagedown and end go further"),
    bind(&["up"], ReviewKey::Scroll(Motion::Lines(-1)), "", "Scroll up"),
    bind(&["tab"], ReviewKey::Next, "tab next", "Next field or button"),
    bind(&["shift-tab"], ReviewKey::Previous, "", "Previous field or button"),
    bind(&["enter"], ReviewKey::Press, "enter press", "Press the button; pasted or typed-ahead input never confirms"),
    bind(&["esc"], ReviewKey::Back, "esc back", "Go back, keeping what was typed in the form"),
    bind(
        &["b"],
        ReviewKey::BreakGlass,
        "b break glass",
        "Break glass, if the plan is refused by a rule that allows it",
    ),
    bind(&["ctrl-r"], ReviewKey::Reason, "ctrl-r reason", "Give a reason for the audit log"),
    bind(&["ctrl-y"], ReviewKey::CopyCommand, "ctrl-y copy command", "Copy the command line that does the same"),
]);

#[derive(Clone, Copy, PartialEq)]
pub struct Detach;

pub const RUNNING: Keymap<Detach> = Keymap(&[bind(
    &["esc"],
    Detach,
    "esc stop waiting; resume later from :ops",
    "Stop waiting; resume later from :ops",
)]);

#[derive(Clone, Copy, PartialEq)]
pub enum MatrixKey {
    Toggle,
    Plan,
    Edit,
    Turn,
    Help,
    Back,
    Find,
    Across(Motion),
}

pub const MATRIX: Keymap<MatrixKey> = Keymap(&[
    bind(&["space"], MatrixKey::Toggle, "space toggle", "Toggle the cell"),
    bind(&["enter"], MatrixKey::Plan, "enter plan it", "Plan the toggled cells"),
    bind(&["e"], MatrixKey::Edit, "e edit", "Edit the declaration"),
    bind(&["t"], MatrixKey::Turn, "t tenants/namespaces", "Switch between tenants and namespaces"),
    bind(&["?"], MatrixKey::Help, "? help", "Show the keys"),
    bind(&["esc", "q"], MatrixKey::Back, "esc back", "Take the toggles back, or leave"),
    bind(&["/"], MatrixKey::Find, "/ find", "Go to a tenant or namespace by name"),
    bind(&["l", "right"], MatrixKey::Across(Motion::Lines(1)), "", "Right"),
    bind(&["h", "left"], MatrixKey::Across(Motion::Lines(-1)), "", "Left"),
    bind(&["L"], MatrixKey::Across(Motion::Lines(10)), "", "Ten columns right"),
    bind(&["H"], MatrixKey::Across(Motion::Lines(-10)), "", "Ten columns left"),
]);

#[derive(Clone, Copy, PartialEq)]
pub enum EditorKey {
    Plan,
    Discard,
}

pub const EDITOR: Keymap<EditorKey> = Keymap(&[
    bind(&["ctrl-s"], EditorKey::Plan, "ctrl-s plan it", "Plan the edited declaration"),
    bind(&["esc"], EditorKey::Discard, "esc discard", "Discard the edits"),
]);
