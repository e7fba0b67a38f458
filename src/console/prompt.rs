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
use crate::engine::{CommandDef, Engine, Form, Link, Result, StyledText, Term, Tone, shell_words};
use crate::misuse;

impl App {
    /// What the text so far could become.
    pub(super) fn command_completions(&self, text: &str) -> Vec<String> {
        let registry = self.store.registry();
        let words =
            registry.tables().flat_map(|table| table.words()).chain(registry.commands().map(|command| command.name));
        let mut candidates: Vec<String> = words
            .chain(["audit verify", "ctx", "explain", "theme", "help", "login", "quit"])
            .map(String::from)
            .collect();
        if text.contains(' ') {
            candidates.extend(registry.rules().map(|rule| format!("explain {}", rule.id)));
            let contexts = if text.starts_with("ctx ") { self.context_names() } else { Vec::new() };
            candidates.extend(contexts.iter().map(|name| format!("ctx {}", shell_words([name]))));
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
        // A filter is not split into words, as a pattern has backslashes of its own.
        let filter_at = text.match_indices(" /").map(|(at, _)| at).find(|at| shlex::split(&text[..*at]).is_some());
        let (text, filter) = filter_at.map_or((text, ""), |at| (&text[..at], &text[at + 2..]));
        let Some(words) = shlex::split(text) else { misuse!("A quote is not closed") };
        match words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            [] => {}
            ["q" | "q!" | "quit" | "exit"] => self.act(KeyAction::Quit),
            ["help" | "?"] => self.act(KeyAction::Help),
            ["login"] => self.act(KeyAction::LogIn),
            ["ctx" | "context" | "contexts"] => self.list_contexts(0)?,
            ["ctx" | "context", ..] => self.choose_contexts(&words[1..])?,
            ["explain", id] => self.perform(MenuAction::Read(id.into(), engine.registry.rule(id)?.explain())),
            ["theme", name] => self.theme = Theme::named(name, &engine.folders)?,
            ["audit", "verify"] => {
                self.layer = Some(Layer::Page(
                    Page::fetching("audit verify".into(), &self.waker, move || verify(&engine)).into(),
                ))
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
        // Any other word may be a kind. Only the servers know, so the view says if it is none.
        let link = table.map_or_else(|| Link::to("objects").with("kind", word), |table| Link::to(table.name));
        let Some(table) = registry.table(link.table) else {
            misuse!("No view is called {word}; ctrl-a lists the views")
        };
        let (mut link, mut filter, mut labels) = (link, filter.to_owned(), Vec::new());
        let is_label = |key: &str| {
            let mut objects = self
                .store
                .sources
                .iter()
                .flat_map(|it| table.shows.iter().flat_map(|kind| it.collection(kind).objects.values()));
            !table.shows.is_empty() && key.contains(['.', '/'])
                || objects.any(|it| it.meta().labels.get(key.trim_end_matches('!')).is_some())
        };
        let takes = |term: &str| table.terms.iter().any(|known| known.name == term);
        for argument in arguments {
            match (argument.split_once('='), argument.strip_prefix('@')) {
                _ if argument.starts_with('-') => {
                    misuse!("A view takes no {argument}; write NAMESPACE, term=value or /FILTER")
                }
                (Some((term, value)), _) if takes(term) => link = link.with(term, value),
                (Some((key, _)), None) if is_label(key) => labels.push(*argument),
                (Some((key, _)), None) => {
                    let terms: Vec<_> = table.terms.iter().map(|term| term.name).collect();
                    let terms = if terms.is_empty() { "none".into() } else { terms.join(", ") };
                    misuse!("{} has no term {key}, and no row has such a label. Its terms: {terms}", table.title)
                }
                (_, Some(context)) => match self.store.source(context) {
                    Some(source) => link = link.in_source(source),
                    None => misuse!("No source called {context} is open"),
                },
                _ if takes("name") => link = link.with("name", argument),
                _ if takes(argument) => link = link.with(argument, Term::ANY),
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
