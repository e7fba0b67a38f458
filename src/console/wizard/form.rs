//! The first page: one field for each of the command's arguments.

use crossterm::event::Event;
use itertools::Itertools;

use crate::console::input::{TextInput, completions};
use crate::console::keys::FormKey;
use crate::engine::{CommandDef, Form, Result, StoreView, shell_words};
use crate::misuse;
use crate::text::sanitize;

/// What a field is for. An argument may have any name, so the wizard's own fields are not told by theirs.
#[derive(PartialEq)]
enum FieldRole {
    Source,
    Argument {
        id: String,
        /// Several values, separated by spaces.
        many: bool,
    },
    Reason,
}

pub enum FieldValue {
    Text(Box<TextInput>),
    Flag(bool),
}

pub struct Field {
    role: FieldRole,
    pub label: String,
    pub help: String,
    pub required: bool,
    pub value: FieldValue,
}

impl Field {
    fn own(role: FieldRole, label: &str, help: &str, text: &str) -> Self {
        let value = FieldValue::Text(TextInput::new(text).into());
        Self { required: role == FieldRole::Source, role, label: label.into(), help: help.into(), value }
    }

    fn of(arg: &clap::Arg, given: &Form) -> Self {
        let (id, many) = (arg.get_id().as_str(), matches!(arg.get_action(), clap::ArgAction::Append));
        let values = given.values(id);
        let text = if many { shell_words(values) } else { values.concat() };
        Self {
            role: FieldRole::Argument { id: id.into(), many },
            label: arg.get_long().unwrap_or(id).into(),
            help: arg.get_help().map(ToString::to_string).unwrap_or_default(),
            required: arg.is_required_set(),
            value: match arg.get_action().takes_values() {
                true => FieldValue::Text(TextInput::new(&text).into()),
                false => FieldValue::Flag(!values.is_empty()),
            },
        }
    }

    pub fn text(&self) -> &str {
        match &self.value {
            FieldValue::Text(input) => input.text().trim(),
            FieldValue::Flag(_) => "",
        }
    }
}

/// Where a command is to run.
#[derive(Clone)]
pub enum SourceChoice {
    /// The rows that it acts on are there.
    Settled(String),
    /// The user may name another. It is empty if nothing suggests one.
    Proposed(String),
}

pub struct FormPage {
    pub command: CommandDef,
    pub fields: Vec<Field>,
    pub focus: usize,
    pub error: Option<String>,
    /// What the field in focus could hold.
    choices: Vec<String>,
    /// The source, if the rows or the lack of a choice settled it.
    pub settled: Option<String>,
    /// Values that have no field, such as the UIDs that were on screen.
    given: Form,
}

impl FormPage {
    pub fn new(command: CommandDef, given: Form, place: SourceChoice, store: &StoreView) -> Self {
        let (mut fields, only) = (Vec::new(), store.engine.sources_of(command.backend).into_iter().exactly_one());
        let settled = match (place, only) {
            (SourceChoice::Settled(source), _) => Some(source),
            (_, Ok(source)) => Some(source.into()),
            (SourceChoice::Proposed(source), _) => {
                fields.push(Field::own(FieldRole::Source, "context", "Where to do it", &source));
                None
            }
        };
        let arguments = command.command();
        fields.extend(arguments.get_arguments().filter(|arg| !arg.is_hide_set()).map(|arg| Field::of(arg, &given)));
        fields.extend(
            command.is_operation().then(|| Field::own(FieldRole::Reason, "reason", "Why, for the audit log", "")),
        );
        let first_empty =
            |required: bool| fields.iter().position(|it| it.text().is_empty() && (it.required || !required));
        let focus = first_empty(true).or(first_empty(false)).unwrap_or(0);
        let mut page = Self { command, fields, focus, error: None, choices: Vec::new(), settled, given };
        page.gather_choices(store);
        page
    }

    fn text_of(&self, role: &FieldRole) -> &str {
        self.fields.iter().find(|field| field.role == *role).map_or("", Field::text)
    }

    pub fn source(&self) -> &str {
        self.settled.as_deref().unwrap_or(self.text_of(&FieldRole::Source))
    }

    pub fn set_reason(&mut self, reason: &str) {
        for field in self.fields.iter_mut().filter(|field| field.role == FieldRole::Reason) {
            field.value = FieldValue::Text(TextInput::new(reason).into());
        }
    }

    pub fn form(&self) -> Result<Form> {
        let mut form = self.given.clone();
        for field in &self.fields {
            let FieldRole::Argument { id, many } = &field.role else { continue };
            let values = match (&field.value, field.text()) {
                (FieldValue::Flag(set), _) => Vec::from_iter(set.then(|| "true".into())),
                (_, "") => Vec::new(),
                (_, text) if *many => {
                    shlex::split(text).map_or_else(|| misuse!("{}: a quote is not closed", field.label), Ok)?
                }
                (_, text) => vec![text.into()],
            };
            form.0.insert(id.clone(), values);
        }
        Ok(form)
    }

    /// The source, the form and the reason, once they are complete. Until then, the focus goes to what is missing.
    pub fn request(&mut self, store: &StoreView) -> Result<(String, Form, String)> {
        let able = store.engine.sources_of(self.command.backend);
        // A command that only reads, such as doctor, can be put to any source.
        let can_take_it = |source: &str| match self.command.is_operation() {
            true => able.iter().any(|name| name == source),
            false => store.source(source).is_some(),
        };
        let is_placed = can_take_it(self.source());
        if !is_placed && able.is_empty() {
            misuse!("no source can take this; start tenure with --apic or --kubeconfig");
        }
        if let Some(at) = self.fields.iter().position(|field| field.required && field.text().is_empty()) {
            self.focus = at;
            self.gather_choices(store);
            misuse!("fill in \"{}\"", self.fields[at].label);
        }
        if !is_placed {
            misuse!("{} cannot take this; choose {}", self.source(), able.join(" or "));
        }
        let form = self.form()?;
        self.command.parse(&form)?;
        Ok((self.source().into(), form, self.text_of(&FieldRole::Reason).into()))
    }

    fn gather_choices(&mut self, store: &StoreView) {
        let role = self.fields.get(self.focus).map(|field| &field.role);
        let choices = match (role, store.source(self.source()), self.form()) {
            (Some(FieldRole::Source), ..) => {
                store.engine.sources_of(self.command.backend).into_iter().map(Into::into).collect()
            }
            (Some(FieldRole::Argument { id, .. }), Some(source), Ok(form)) => {
                (self.command.suggest)(id, &form, store, source)
            }
            _ => Vec::new(),
        };
        self.choices = choices.iter().map(|word| sanitize(word).into_owned()).collect();
    }

    /// The choices that fit the text, best first. Once it is one of them, those after it.
    pub fn suggestions(&self) -> Vec<String> {
        let text = self.fields.get(self.focus).map_or("", Field::text);
        match self.choices.iter().position(|choice| choice == text) {
            Some(at) => [&self.choices[at + 1..], &self.choices[..at]].concat(),
            None => completions(text, self.choices.clone()),
        }
    }

    pub fn handle(&mut self, event: &Event, key: Option<FormKey>, store: &StoreView) {
        let (count, best) = (self.fields.len(), self.suggestions().into_iter().next());
        let Some(field) = self.fields.get_mut(self.focus) else { return };
        self.error = None;
        let is_partial = !field.text().is_empty() && !self.choices.iter().any(|choice| choice == field.text());
        match (key, &mut field.value, best) {
            (Some(FormKey::Complete), FieldValue::Text(input), Some(best)) if is_partial => {
                **input = TextInput::new(&best)
            }
            (Some(FormKey::Suggest), FieldValue::Text(input), Some(best)) if input.is_at_end() => {
                **input = TextInput::new(&best)
            }
            (Some(FormKey::Complete | FormKey::Next), ..) => self.focus = (self.focus + 1) % count,
            (Some(FormKey::Previous), ..) => self.focus = (self.focus + count - 1) % count,
            (Some(FormKey::Toggle), FieldValue::Flag(set), _) => *set ^= true,
            (_, FieldValue::Text(input), _) => input.edit(event),
            _ => {}
        }
        self.gather_choices(store);
    }
}
