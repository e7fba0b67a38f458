//! A command is defined once, as clap arguments, and is both a subcommand and a wizard.

use std::collections::BTreeMap;

use clap::{Arg, ArgMatches, Command};
use serde_json::Value;

use super::{AnyJob, Error, Gap, LiveReader, Operation, Registry, Result, Row, StoreView, StyledText};
use crate::sources::{BackendKind, Kind, Source};

/// A command that changes nothing. Its items mean what [`Operation`]'s do.
pub trait ReadCommand: clap::Args + clap::FromArgMatches {
    const NAME: &'static str;
    const EXAMPLE: &'static str;
    const TABLES: &'static [&'static str] = &[];
    /// The kinds to load before it is answered.
    const READS: fn(&Registry) -> Vec<&'static Kind> = |_| Vec::new();

    fn offer(_rows: &[&Row]) -> Option<Form> {
        None
    }

    fn suggest(_field: &str, _form: &Form, _store: &StoreView, _source: &Source) -> Vec<String> {
        Vec::new()
    }

    fn answer(self, store: &StoreView, source: &Source) -> Result<Answer>;
}

#[derive(Default)]
pub struct Answer {
    pub columns: &'static [&'static str],
    pub rows: Vec<Row>,
    /// Rows that say only that all is as it was. They are for JSON, YAML and CSV, and not for people.
    pub unchanged: Vec<Row>,
    /// A document in place of rows.
    pub document: Option<String>,
    pub remarks: StyledText,
    pub gaps: Vec<Gap>,
    /// It found something wrong.
    pub failed: bool,
}

#[derive(Clone, Copy)]
enum Work {
    Change {
        begin: fn(&ArgMatches, &LiveReader) -> Result<Box<dyn AnyJob>>,
        restore: fn(Value) -> serde_json::Result<Box<dyn AnyJob>>,
    },
    Ask {
        reads: fn(&Registry) -> Vec<&'static Kind>,
        answer: fn(&ArgMatches, &StoreView, &Source) -> Result<Answer>,
    },
}

/// The values of an operation's arguments, by argument id. A set flag has the value `true`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Form(pub BTreeMap<String, Vec<String>>);

impl Form {
    pub fn with(mut self, field: &str, value: impl ToString) -> Self {
        self.0.entry(field.into()).or_default().push(value.to_string());
        self
    }

    pub fn values(&self, field: &str) -> &[String] {
        self.0.get(field).map_or(&[], Vec::as_slice)
    }

    /// Whether it asks for every connected cluster.
    pub fn is_for_the_fleet(&self) -> bool {
        !self.values("fleet").is_empty()
    }

    pub fn value(&self, field: &str) -> &str {
        self.values(field).first().map_or("", String::as_str)
    }
}

/// An [`Operation`] or [`ReadCommand`] with its types erased.
#[derive(Clone, Copy)]
pub struct CommandDef {
    pub name: &'static str,
    pub example: &'static str,
    pub tables: &'static [&'static str],
    pub backend: BackendKind,
    pub offer: fn(&[&Row]) -> Option<Form>,
    pub suggest: fn(&str, &Form, &StoreView, &Source) -> Vec<String>,
    arguments: fn(Command) -> Command,
    work: Work,
}

impl CommandDef {
    pub fn of<O: Operation>() -> Self {
        Self {
            name: O::NAME,
            example: O::EXAMPLE,
            tables: O::TABLES,
            backend: O::BACKEND,
            offer: O::offer,
            suggest: O::suggest,
            arguments: O::augment_args,
            work: Work::Change {
                begin: |matches, live| Ok(Box::new(O::from_arg_matches(matches).map_err(usage)?.begin(live)?)),
                restore: |json| Ok(Box::new(serde_json::from_value::<O::Job>(json)?)),
            },
        }
    }

    pub fn read_command<I: ReadCommand>() -> Self {
        let answer = |matches: &ArgMatches, store: &StoreView, source: &Source| {
            I::from_arg_matches(matches).map_err(usage)?.answer(store, source)
        };
        let (name, example, tables, work) = (I::NAME, I::EXAMPLE, I::TABLES, Work::Ask { reads: I::READS, answer });
        Self {
            name,
            example,
            tables,
            backend: BackendKind::CLUSTER,
            offer: I::offer,
            suggest: I::suggest,
            arguments: I::augment_args,
            work,
        }
    }

    pub fn is_operation(&self) -> bool {
        matches!(self.work, Work::Change { .. })
    }

    pub fn command(&self) -> Command {
        (self.arguments)(Command::new(self.name.rsplit(' ').next().unwrap_or(self.name)))
    }

    pub fn about(&self) -> String {
        self.command().get_about().map(ToString::to_string).unwrap_or_default()
    }

    /// What was given on a command line.
    pub fn form(&self, matches: &ArgMatches) -> Form {
        let given = |arg: &Arg| {
            let id = arg.get_id().as_str();
            let typed = matches.value_source(id) == Some(clap::parser::ValueSource::CommandLine);
            let values = matches.get_raw(id).filter(|_| typed)?;
            Some((id.to_owned(), values.map(|value| value.to_string_lossy().into_owned()).collect()))
        };
        Form(self.command().get_arguments().filter_map(given).collect())
    }

    /// What these arguments say, though some that are required may be missing.
    pub fn partial_form(&self, words: Vec<String>) -> Result<Form> {
        let lenient = self.command().no_binary_name(true).disable_help_flag(true).mut_args(|arg| arg.required(false));
        Ok(self.form(&lenient.try_get_matches_from(words).map_err(usage)?))
    }

    /// The arguments that say what the form says. `plain` spells them as a person would.
    fn words(&self, form: &Form, plain: bool) -> Vec<String> {
        let (mut positionals, mut options) = (Vec::new(), Vec::new());
        for arg in self.command().get_arguments().filter(|arg| !(plain && arg.is_hide_set())) {
            for value in form.values(arg.get_id().as_str()) {
                match arg.get_long() {
                    None => positionals.push(value.clone()),
                    Some(long) if !arg.get_action().takes_values() => options.push(format!("--{long}")),
                    Some(long) if value.starts_with('-') => options.push(format!("--{long}={value}")),
                    Some(long) => options.extend([format!("--{long}"), value.clone()]),
                }
            }
        }
        if positionals.iter().any(|word| word.starts_with('-')) {
            [options, vec!["--".into()], positionals].concat()
        } else {
            [positionals, options].concat()
        }
    }

    /// The command line that does what the form says.
    pub fn command_line(&self, form: &Form) -> String {
        format!("tenure {} {}", self.name, shell_words(self.words(form, true))).trim_end().to_owned()
    }

    pub fn parse(&self, form: &Form) -> Result<ArgMatches> {
        self.command().no_binary_name(true).try_get_matches_from(self.words(form, false)).map_err(usage)
    }

    pub(super) fn begin(&self, form: &Form, live: &LiveReader) -> Result<Box<dyn AnyJob>> {
        let Work::Change { begin, .. } = self.work else { crate::misuse!("{} changes nothing", self.name) };
        begin(&self.parse(form)?, live)
    }

    pub(super) fn restore(&self, job: Value) -> Option<Box<dyn AnyJob>> {
        let Work::Change { restore, .. } = self.work else { return None };
        restore(job).ok()
    }

    pub fn reads(&self, registry: &Registry) -> Vec<&'static Kind> {
        if let Work::Ask { reads, .. } = self.work { reads(registry) } else { Vec::new() }
    }

    pub fn answer(&self, form: &Form, store: &StoreView, source: &Source) -> Result<Answer> {
        let Work::Ask { answer, .. } = self.work else { crate::misuse!("{} is an operation", self.name) };
        let mut answer = answer(&self.parse(form)?, store, source)?;
        answer
            .gaps
            .extend(store.gaps(&self.reads(store.registry())).into_iter().filter(|gap| gap.source == source.name));
        Ok(answer)
    }
}

/// Quotes words for a POSIX shell.
pub fn shell_words(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let quote = |word: &str| shlex::try_quote(&crate::text::sanitize(word)).unwrap_or_default().into_owned();
    words.into_iter().map(|word| quote(word.as_ref())).collect::<Vec<_>>().join(" ")
}

fn usage(error: clap::Error) -> Error {
    let text = error.to_string();
    let cause = text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default();
    Error::Usage(cause.split_whitespace().collect::<Vec<_>>().join(" "))
}
