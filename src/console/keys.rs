//! The one key table: it drives dispatch, the hint bar, help and the manual. Keys follow k9s.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use itertools::Itertools;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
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
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Motion {
    Lines(isize),
    Pages(isize),
    Top,
    Bottom,
}

impl Motion {
    /// Where it leads from `at`, among positions 0 to `last`.
    pub fn apply(self, at: usize, last: usize, page: usize) -> usize {
        match self {
            Self::Lines(lines) => at.saturating_add_signed(lines),
            Self::Pages(pages) => at.saturating_add_signed(pages * page.max(1) as isize),
            Self::Top => 0,
            Self::Bottom => last,
        }
        .min(last)
    }
}

pub struct Binding {
    pub keys: &'static [&'static str],
    pub action: Action,
    pub help: &'static str,
    /// Its word in the hint bar, if it is shown there.
    pub hint: &'static str,
}

const fn bind(keys: &'static [&'static str], action: Action, hint: &'static str, help: &'static str) -> Binding {
    Binding { keys, action, help, hint }
}

pub const BINDINGS: &[Binding] = &[
    bind(&["m"], Action::Menu, "actions", "List what can be done with the row, or the marked rows"),
    bind(&["enter"], Action::Open, "open", "Drill down, or describe the row"),
    bind(
        &["/"],
        Action::Filter,
        "filter",
        "Filter: regular expressions that must all match, !not, -f fuzzy, -l labels",
    ),
    bind(&[":"], Action::Command, "command", "Open a view or run a command; tab completes"),
    bind(&["?"], Action::Help, "help", "Show the keys"),
    bind(&["y"], Action::Yaml, "yaml", "Show the object as YAML, with secrets redacted"),
    bind(&["d"], Action::Describe, "describe", "Show the row in full, with its findings"),
    bind(&["esc", "q"], Action::Back, "back", "Clear the filter, or go back"),
    bind(&["ctrl-c"], Action::Quit, "", "Quit, as does :q"),
    bind(&["j", "down"], Action::Move(Motion::Lines(1)), "", "Down"),
    bind(&["k", "up"], Action::Move(Motion::Lines(-1)), "", "Up"),
    bind(&["ctrl-f", "pagedown"], Action::Move(Motion::Pages(1)), "", "Page down"),
    bind(&["ctrl-b", "pageup"], Action::Move(Motion::Pages(-1)), "", "Page up"),
    bind(&["g", "home"], Action::Move(Motion::Top), "", "Top"),
    bind(&["G", "end"], Action::Move(Motion::Bottom), "", "Bottom"),
    bind(&["space"], Action::Mark, "", "Mark the row"),
    bind(&["ctrl-space"], Action::MarkRange, "", "Mark from the last mark to here"),
    // Terminals send ctrl-\ as ctrl-4.
    bind(&["ctrl-\\", "ctrl-4"], Action::ClearMarks, "", "Clear the marks"),
    bind(&["ctrl-d"], Action::Delete, "", "Plan a deletion; nothing happens until you confirm"),
    bind(&["J"], Action::Owner, "", "Jump to the owner"),
    bind(&["T"], Action::Tenant, "", "Jump to the tenant"),
    bind(&["c"], Action::Copy, "", "Copy the name, or the page"),
    bind(&["ctrl-s"], Action::Export, "", "Save the table as CSV"),
    bind(&["N"], Action::SortBy(&["NAME"]), "", "Sort by name; again to reverse"),
    bind(&["P"], Action::SortBy(&["NAMESPACE"]), "", "Sort by namespace"),
    bind(&["A"], Action::SortBy(&["AGE", "TIME", "STARTED"]), "", "Sort by age"),
    bind(&["S"], Action::SortBy(&[]), "", "Sort by status, worst first"),
    bind(&["shift-right", ">"], Action::SortNext(1), "", "Sort by the next column"),
    bind(&["shift-left", "<"], Action::SortNext(-1), "", "Sort by the previous column"),
    bind(&["O"], Action::SortNext(0), "", "Reverse the order"),
    bind(&["ctrl-z"], Action::Faults, "", "Show only rows with a fault or an unknown"),
    bind(&["ctrl-w"], Action::Wide, "", "Hide the detail pane, for more columns"),
    bind(&["0"], Action::AllNamespaces, "", "Show all namespaces"),
    bind(&["ctrl-a"], Action::Views, "", "List the views"),
    bind(&["-"], Action::Previous, "", "Return to the previous view"),
    bind(&["ctrl-r"], Action::Reload, "", "Build the view again"),
    bind(&["L"], Action::LogIn, "", "Log in to a source that needs it"),
];

/// A key as the table spells it.
pub fn name(key: KeyEvent) -> String {
    let held = |modifier, prefix| if key.modifiers.contains(modifier) { prefix } else { "" };
    let (control, alt) = (held(KeyModifiers::CONTROL, "ctrl-"), held(KeyModifiers::ALT, "alt-"));
    match key.code {
        KeyCode::Char(' ') => format!("{control}{alt}space"),
        KeyCode::Char(c) => format!("{control}{alt}{c}"),
        KeyCode::BackTab => "shift-tab".into(),
        code => format!("{control}{alt}{}{}", held(KeyModifiers::SHIFT, "shift-"), format!("{code:?}").to_lowercase()),
    }
}

pub fn action(key: &str) -> Option<Action> {
    BINDINGS.iter().find(|binding| binding.keys.contains(&key)).map(|binding| binding.action)
}

pub fn hints() -> Vec<(&'static str, &'static str)> {
    BINDINGS.iter().filter(|binding| !binding.hint.is_empty()).map(|binding| (binding.keys[0], binding.hint)).collect()
}

/// Each binding's keys, and what they do.
pub fn reference() -> impl Iterator<Item = (String, &'static str)> {
    BINDINGS.iter().map(|binding| (binding.keys.iter().join(", "), binding.help))
}
