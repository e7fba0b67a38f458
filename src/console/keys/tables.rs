//! The keys of every table. They follow k9s.

use super::{Keymap, Motion, bind};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum KeyAction {
    Move(Motion),
    Open,
    Back,
    Quit,
    Filter,
    Command,
    Help,
    Menu,
    Views,
    Describe,
    Yaml,
    Copy,
    Export,
    Delete,
    Accept,
    Mark,
    MarkRange,
    ClearMarks,
    Faults,
    Wide,
    AllNamespaces,
    SortBy(&'static [&'static str]),
    SortNext(isize),
    Reload,
    Owner,
    Tenant,
    Previous,
    LogIn,
    HandOver,
}

impl KeyAction {
    pub fn needs_a_row(self) -> bool {
        use KeyAction::*;
        matches!(
            self,
            Move(_) | Open | Menu | Describe | Yaml | Copy | Delete | Accept | Mark | Owner | Tenant | HandOver
        )
    }
}

pub const TABLES: Keymap<KeyAction> = Keymap(&[
    bind(&["m"], KeyAction::Menu, "m actions", "List what can be done with the row, or the marked rows"),
    bind(&["enter"], KeyAction::Open, "enter open", "Drill down, or describe the row"),
    bind(
        &["/"],
        KeyAction::Filter,
        "/ filter",
        "Filter: patterns or 'phrases' that must all match, !not, -f fuzzy, -l labels",
    ),
    bind(&[":"], KeyAction::Command, ": command", "Open a view or run a command; tab completes"),
    bind(&["?"], KeyAction::Help, "? help", "Show the keys"),
    bind(&["esc", "q"], KeyAction::Back, "esc back", "Clear the filter, or go back"),
    bind(&["ctrl-c"], KeyAction::Quit, ":q quit", "Quit, as does :q"),
    bind(&["y"], KeyAction::Yaml, "y yaml", "Show the object as YAML, with secrets redacted"),
    bind(&["d"], KeyAction::Describe, "d describe", "Show the row in full, with its findings"),
    bind(&["j", "down"], KeyAction::Move(Motion::Lines(1)), "", "Down"),
    bind(&["k", "up"], KeyAction::Move(Motion::Lines(-1)), "", "Up"),
    bind(&["ctrl-f", "pagedown"], KeyAction::Move(Motion::Pages(1)), "", "Page down"),
    bind(&["ctrl-b", "pageup"], KeyAction::Move(Motion::Pages(-1)), "", "Page up"),
    bind(&["g", "home"], KeyAction::Move(Motion::Top), "", "Top"),
    bind(&["G", "end"], KeyAction::Move(Motion::Bottom), "", "Bottom"),
    bind(&["space"], KeyAction::Mark, "space mark", "Mark the row"),
    bind(&["ctrl-space"], KeyAction::MarkRange, "", "Mark from the last mark to here"),
    // Terminals send ctrl-\ as ctrl-4.
    bind(&["ctrl-\\", "ctrl-4"], KeyAction::ClearMarks, "", "Clear the marks"),
    bind(&["ctrl-d"], KeyAction::Delete, "", "Plan a deletion; nothing happens until you confirm"),
    bind(&["a"], KeyAction::Accept, "", "Accept the row's finding until a date, or reopen it"),
    bind(&["J"], KeyAction::Owner, "J owner", "Jump to the owner"),
    bind(&["T"], KeyAction::Tenant, "T tenant", "Jump to the tenant"),
    bind(&["K"], KeyAction::HandOver, "K k9s", "Open k9s, or else kubectl, on the row's context and namespace"),
    bind(&["c"], KeyAction::Copy, "", "Copy the name, or the page"),
    bind(&["ctrl-s"], KeyAction::Export, "", "Save the table as CSV"),
    bind(&["N"], KeyAction::SortBy(&["NAME"]), "", "Sort by name; again to reverse"),
    bind(&["P"], KeyAction::SortBy(&["NAMESPACE"]), "", "Sort by namespace"),
    bind(&["A"], KeyAction::SortBy(&["AGE", "TIME", "STARTED"]), "", "Sort by age"),
    bind(&["S"], KeyAction::SortBy(&[]), "", "Sort by status, worst first"),
    bind(&["shift-right", ">"], KeyAction::SortNext(1), "", "Sort by the next column"),
    bind(&["shift-left", "<"], KeyAction::SortNext(-1), "", "Sort by the previous column"),
    bind(&["O"], KeyAction::SortNext(0), "", "Reverse the order"),
    bind(&["ctrl-z"], KeyAction::Faults, "ctrl-z faults", "Show only rows with a fault or an unknown"),
    bind(&["ctrl-w"], KeyAction::Wide, "", "Hide the detail pane, for more columns"),
    bind(&["0"], KeyAction::AllNamespaces, "", "Show all namespaces"),
    bind(&["ctrl-a"], KeyAction::Views, "ctrl-a views", "List the views"),
    bind(&["-"], KeyAction::Previous, "", "Return to the previous view"),
    bind(&["ctrl-r"], KeyAction::Reload, "", "Build the view again"),
    bind(&["L"], KeyAction::LogIn, "", "Log in to a source that needs it"),
]);
