//! The `:` prompt.

use super::actions::Deed;
use super::app::App;
use super::input::{Input, completions};
use super::keys::Action;
use super::theme::Theme;
use super::wizard::Start;
use crate::engine::{Form, Link, Result, Tone};
use crate::misuse;

pub const REFERENCE: [(&str, &str); 7] = [
    (":VIEW [NAMESPACE] [/FILTER]", "Open a view; add @CONTEXT or term=value to narrow it"),
    (":tenant NAME", "Open a tenant's page"),
    (":search TEXT", "Find anything by name, in every source"),
    (":COMMAND", "Open a wizard, such as :namespace move"),
    (":explain RULE", "Explain a rule"),
    (":theme NAME", "Switch colours"),
    (":q", "Quit"),
];

impl App {
    /// What the text so far could become.
    pub(super) fn command_completions(&self, text: &str) -> Vec<String> {
        let registry = self.world.registry();
        let words =
            registry.tables().flat_map(|table| table.words()).chain(registry.commands().map(|command| command.name));
        let mut candidates: Vec<String> =
            words.chain(["explain", "theme", "help", "login", "quit"]).map(String::from).collect();
        if text.contains(' ') {
            candidates.extend(registry.rules().map(|rule| format!("explain {}", rule.id)));
            candidates.extend(Theme::built_in().map(|name| format!("theme {name}")));
        }
        completions(text, candidates)
    }

    pub(super) fn complete_command(&self, input: &mut Input) {
        if let Some(best) = self.command_completions(input.text()).into_iter().find(|word| word != input.text()) {
            *input = Input::new(&best);
        }
    }

    pub(super) fn run_command(&mut self, text: &str) {
        if let Err(error) = self.interpret(text.trim()) {
            self.tell(Tone::Bad, error.to_string());
        }
    }

    fn interpret(&mut self, text: &str) -> Result<()> {
        let engine = self.world.engine.clone();
        if let Some(command) = engine.registry.command(text) {
            self.perform(Deed::Wizard(Start::Command {
                command: *command,
                form: Form::default(),
                source: None,
                ready: false,
            }));
            return Ok(());
        }
        let (text, filter) = text.split_once(" /").unwrap_or((text, ""));
        match text.split_whitespace().collect::<Vec<_>>()[..] {
            [] => {}
            ["q" | "q!" | "quit" | "exit"] => self.act(Action::Quit),
            ["help" | "?"] => self.act(Action::Help),
            ["login"] => self.act(Action::LogIn),
            ["ctx" | "context" | "contexts" | "sources"] => self.switch_to(Link::to("overview")),
            ["explain", id] => self.perform(Deed::Read(id.into(), engine.registry.rule(id)?.explain())),
            ["theme", name] => self.theme = Theme::named(name, &engine.folders)?,
            [word, ref arguments @ ..] => {
                let abbreviated = || engine.registry.tables().find(|table| table.name.starts_with(word));
                let Some(table) = engine.registry.table(word).or_else(abbreviated) else {
                    misuse!("No view or command is called {word}; ctrl-a lists the views")
                };
                let (mut link, mut filter) = (Link::to(table.name), filter.to_owned());
                let takes = |term: &str| table.terms.iter().any(|known| known.name == term);
                for argument in arguments {
                    match (argument.split_once('='), argument.strip_prefix('@')) {
                        (Some((term, value)), _) if takes(term) => link = link.with(term, value),
                        (Some(_), _) => filter = format!("-l {argument}"),
                        (_, Some(context)) => filter = format!("^{}$ {filter}", regex::escape(context)),
                        _ if takes("name") => link = link.with("name", argument),
                        _ if takes(argument) => link = link.with(argument, "any"),
                        _ => link = link.within(argument),
                    }
                }
                self.switch_to(link);
                self.set_filter(filter.trim());
            }
        }
        Ok(())
    }
}
