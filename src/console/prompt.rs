//! The `:` prompt.

use std::sync::Arc;

use super::app::App;
use super::input::{TextInput, completions};
use super::keys::KeyAction;
use super::layers::Layer;
use super::menu::MenuAction;
use super::page::Page;
use super::theme::Theme;
use super::wizard::{SourceChoice, Start};
use crate::engine::audit::Verification;
use crate::engine::{CommandDef, Engine, Form, Link, Result, StyledText, Tone};
use crate::misuse;

impl App {
    /// What the text so far could become.
    pub(super) fn command_completions(&self, text: &str) -> Vec<String> {
        let registry = self.store.registry();
        let words =
            registry.tables().flat_map(|table| table.words()).chain(registry.commands().map(|command| command.name));
        let mut candidates: Vec<String> =
            words.chain(["audit verify", "explain", "theme", "help", "login", "quit"]).map(String::from).collect();
        if text.contains(' ') {
            candidates.extend(registry.rules().map(|rule| format!("explain {}", rule.id)));
            candidates.extend(Theme::built_in().map(|name| format!("theme {name}")));
        }
        completions(text, candidates)
    }

    pub(super) fn complete_command(&self, input: &mut TextInput) {
        if let Some(best) = self.command_completions(input.text()).into_iter().find(|word| word != input.text()) {
            *input = TextInput::new(&best);
        }
    }

    pub(super) fn run_command(&mut self, text: &str) {
        if let Err(error) = self.interpret(text.trim()) {
            self.tell(Tone::Bad, error.to_string());
        }
    }

    fn interpret(&mut self, text: &str) -> Result<()> {
        let engine = self.store.engine.clone();
        // A remedy's command can be typed as it is printed.
        let text = text.strip_prefix("tenure ").unwrap_or(text);
        for command in engine.registry.commands() {
            if let Some(rest) = text.strip_prefix(command.name).filter(|rest| rest.is_empty() || rest.starts_with(' '))
            {
                return start(command, rest).map(|start| self.perform(MenuAction::Wizard(start)));
            }
        }
        let (text, filter) = text.split_once(" /").unwrap_or((text, ""));
        match text.split_whitespace().collect::<Vec<_>>()[..] {
            [] => {}
            ["q" | "q!" | "quit" | "exit"] => self.act(KeyAction::Quit),
            ["help" | "?"] => self.act(KeyAction::Help),
            ["login"] => self.act(KeyAction::LogIn),
            ["ctx" | "context" | "contexts" | "sources"] => self.switch_to(Link::to("overview")),
            ["explain", id] => self.perform(MenuAction::Read(id.into(), engine.registry.rule(id)?.explain())),
            ["theme", name] => self.theme = Theme::named(name, &engine.folders)?,
            ["audit", "verify"] => {
                self.layer =
                    Some(Layer::Page(Page::fetching("audit verify".into(), &self.waker, move || verify(&engine))))
            }
            [word @ ("audit" | "ops"), "list"] => self.interpret(word)?,
            ["ops", "resume" | "undo" | "abandon", ref id @ ..] => {
                self.open_view("ops", &[], &id.concat())?;
                self.tell(Tone::Plain, "Press m on the operation to resume or undo it");
            }
            [word, ref arguments @ ..] => self.open_view(word, arguments, filter)?,
        }
        Ok(())
    }

    fn open_view(&mut self, word: &str, arguments: &[&str], filter: &str) -> Result<()> {
        let registry = self.store.registry();
        let table = registry.table(word).or_else(|| registry.tables().find(|table| table.name.starts_with(word)));
        let Some(table) = table else { misuse!("No view or command is called {word}; ctrl-a lists the views") };
        let (mut link, mut filter, mut labels) = (Link::to(table.name), filter.to_owned(), Vec::new());
        let takes = |term: &str| table.terms.iter().any(|known| known.name == term);
        for argument in arguments {
            match (argument.split_once('='), argument.strip_prefix('@')) {
                _ if argument.starts_with('-') => {
                    misuse!("A view takes no {argument}; write NAMESPACE, term=value or /FILTER")
                }
                (Some((term, value)), _) if takes(term) => link = link.with(term, value),
                (Some(_), _) => labels.push(*argument),
                (_, Some(context)) => match self.store.source(context) {
                    Some(source) => link = link.in_source(source),
                    None => misuse!("No source called {context} is open"),
                },
                _ if takes("name") => link = link.with("name", argument),
                _ if takes(argument) => link = link.with(argument, "any"),
                _ => link = link.within(argument),
            }
        }
        match (labels.is_empty(), filter.is_empty()) {
            (true, _) => {}
            (false, true) => filter = format!("-l {}", labels.join(" ")),
            (false, false) => misuse!("{} is taken as a label, which goes with no other filter", labels[0]),
        }
        self.switch_to(link);
        self.set_filter(filter.trim());
        Ok(())
    }
}

/// The command's form, filled in with as many arguments as were typed.
fn start(command: &CommandDef, arguments: &str) -> Result<Start> {
    let Some(words) = shlex::split(arguments) else { misuse!("A quote is not closed") };
    let (contexts, words): (Vec<_>, Vec<_>) = words.into_iter().partition(|word| word.starts_with('@'));
    let place = match contexts.last() {
        Some(context) => SourceChoice::Settled(context[1..].into()),
        None => SourceChoice::Proposed(String::new()),
    };
    let form = if words.is_empty() { Form::default() } else { command.partial_form(words)? };
    Ok(Start::Command { command: *command, form, place, ready: false })
}

fn verify(engine: &Arc<Engine>) -> StyledText {
    match Verification::of(engine, &engine.audit).map(|it| it.describe()) {
        Ok((mut findings, faults)) => findings.append(&faults).clone(),
        Err(error) => StyledText::default().line(Tone::Bad, format!("{}{error}", Tone::Bad.sign())).clone(),
    }
}
