//! The `?` page.

use super::keys;
use crate::engine::{Registry, StyledText, Tone};

const PROMPT: [(&str, &str); 10] = [
    (":VIEW [NAMESPACE] [/FILTER]", "Open a view; add @CONTEXT or term=value to narrow it"),
    (":KIND [NAMESPACE]", "List any kind that a cluster serves, such as :pods"),
    (":ctx [NAME] [+NAME] [-NAME]", "Switch to a context, add one or close one; alone, list them"),
    (":tenant NAME", "Open a tenant's page"),
    (":search TEXT", "Find anything by name, in every source"),
    (":COMMAND [ARGUMENTS]", "Open a wizard, such as :namespace move; add @CONTEXT to say where"),
    (":explain RULE", "Explain a rule"),
    (":audit verify", "Verify the audit log"),
    (":theme NAME", "Switch colours"),
    (":q", "Quit"),
];

pub struct HelpSection {
    pub title: &'static str,
    /// What to press or type, and what it does.
    pub entries: Vec<(String, &'static str)>,
}

/// All that help says, which `docs/keys.md` must say too.
pub fn reference(registry: &Registry) -> Vec<HelpSection> {
    let mut views: Vec<_> = registry.tables().filter_map(|table| Some((table.key?.to_string(), table.title))).collect();
    views.sort();
    let sections = [
        ("Tables", keys::TABLES.reference()),
        ("Views", views),
        ("The prompt", PROMPT.map(|(command, help)| (command.to_owned(), help)).into()),
        ("A wizard's form", keys::FORM.reference()),
        ("A wizard's review", keys::REVIEW.reference()),
        ("A running wizard", keys::RUNNING.reference()),
        (MATRIX, keys::MATRIX.reference()),
        ("The declaration's editor", keys::EDITOR.reference()),
    ];
    sections.map(|(title, entries)| HelpSection { title, entries }).into()
}

pub const MATRIX: &str = "The plan matrix";

/// With a title, that section comes first.
pub fn page(registry: &Registry, first: Option<&str>) -> StyledText {
    let (mut styled, mut sections) = (StyledText::default(), reference(registry));
    sections.sort_by_key(|section| Some(section.title) != first);
    for HelpSection { title, entries } in sections {
        let width = entries.iter().map(|(keys, _)| keys.len()).max().unwrap_or(0);
        styled.heading(Tone::Heading, title);
        for (keys, help) in entries {
            styled.line(Tone::Plain, format!("  {keys:<width$}  {help}"));
        }
    }
    styled
}
