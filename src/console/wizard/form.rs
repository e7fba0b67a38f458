//! The first page: one field for each of the command's arguments.

use crossterm::event::Event;
use itertools::Itertools;

use crate::console::input::{Input, completions};
use crate::engine::{CommandDef, Form, Result, World, shell_words};
use crate::misuse;

const CLUSTER: &str = "cluster";
const REASON: &str = "reason";

pub struct Field {
    id: String,
    pub label: String,
    pub help: String,
    /// A flag has no text: it is on or off.
    pub input: Option<Input>,
    pub checked: bool,
    /// Several values, separated by spaces.
    many: bool,
}

impl Field {
    fn text(id: &str, label: &str, help: &str, value: &str) -> Self {
        Self {
            id: id.into(),
            label: label.into(),
            help: help.into(),
            input: Some(Input::new(value)),
            checked: false,
            many: false,
        }
    }

    fn value(&self) -> &str {
        self.input.as_ref().map_or("", |input| input.text().trim())
    }
}

pub struct FormPage {
    pub command: CommandDef,
    pub fields: Vec<Field>,
    pub focus: usize,
    pub error: Option<String>,
    pub suggestions: Vec<String>,
    /// The source, if the rows or the lack of a choice settled it.
    pub source: Option<String>,
    /// Values that have no field, such as the UIDs that were on screen.
    given: Form,
}

impl FormPage {
    pub fn new(command: CommandDef, given: Form, source: Option<String>, world: &World) -> Self {
        let source = source.or(world.engine.venues(command.venue).into_iter().exactly_one().ok());
        let mut fields = Vec::from_iter(source.is_none().then(|| Field::text(CLUSTER, CLUSTER, "Where to do it", "")));
        for arg in command.command().get_arguments().filter(|arg| !arg.is_hide_set()) {
            let (id, help) = (arg.get_id().as_str(), arg.get_help().map(ToString::to_string).unwrap_or_default());
            let (values, many) = (given.values(id), matches!(arg.get_action(), clap::ArgAction::Append));
            let field = Field::text(
                id,
                arg.get_long().unwrap_or(id),
                &help,
                &if many { shell_words(values) } else { values.concat() },
            );
            let input = field.input.filter(|_| arg.get_action().takes_values());
            fields.push(Field { input, checked: !values.is_empty(), many, ..field });
        }
        fields.extend(command.is_operation().then(|| Field::text(REASON, REASON, "Why, for the audit log", "")));
        let focus = fields.iter().position(|field| field.value().is_empty()).unwrap_or(0);
        let mut page = Self { command, fields, focus, error: None, suggestions: Vec::new(), source, given };
        page.suggest(world);
        page
    }

    fn own(&self, id: &str) -> &str {
        self.fields.iter().find(|field| field.id == id).map_or("", Field::value)
    }

    fn form(&self) -> Result<Form> {
        let mut form = self.given.clone();
        for field in self.fields.iter().filter(|field| ![CLUSTER, REASON].contains(&&*field.id)) {
            let values = match (&field.input, field.value()) {
                (None, _) => Vec::from_iter(field.checked.then(|| "true".into())),
                (_, "") => Vec::new(),
                (_, text) if field.many => {
                    shlex::split(text).map_or_else(|| misuse!("{}: a quote is not closed", field.label), Ok)?
                }
                (_, text) => vec![text.into()],
            };
            form.0.insert(field.id.clone(), values);
        }
        Ok(form)
    }

    /// The source, the form and the reason, once they are complete.
    pub fn request(&self, world: &World) -> Result<(String, Form, String)> {
        let source = self.source.as_deref().unwrap_or(self.own(CLUSTER));
        if world.source(source).is_none() {
            match &world.engine.venues(self.command.venue)[..] {
                [] => misuse!("no source can take this; start tenure with --apic or --kubeconfig"),
                names => misuse!("choose a cluster: {}", names.join(", ")),
            }
        }
        let form = self.form()?;
        self.command.parse(&form)?;
        Ok((source.into(), form, self.own(REASON).into()))
    }

    pub fn command_line(&self) -> String {
        self.form().map(|form| self.command.command_line(&form)).unwrap_or_default()
    }

    fn suggest(&mut self, world: &World) {
        let Some(field) = self.fields.get(self.focus) else { return };
        let source = world.source(self.source.as_deref().unwrap_or(self.own(CLUSTER)));
        let candidates = match (source, self.form()) {
            _ if field.id == CLUSTER => world.engine.venues(self.command.venue),
            (Some(source), Ok(form)) => (self.command.suggest)(&field.id, &form, world, source),
            _ => Vec::new(),
        };
        self.suggestions =
            completions(field.value(), candidates.iter().map(|word| crate::text::inert(word).into_owned()).collect());
    }

    pub fn handle(&mut self, event: &Event, key: &str, world: &World) {
        let count = self.fields.len();
        let Some(field) = self.fields.get_mut(self.focus) else { return };
        self.error = None;
        let completion = self.suggestions.first().filter(|best| *best != field.value() && !field.value().is_empty());
        match (key, &mut field.input) {
            ("tab", Some(input)) if completion.is_some() => *input = Input::new(&self.suggestions[0]),
            ("right", Some(input)) if input.text().is_empty() && !self.suggestions.is_empty() => {
                *input = Input::new(&self.suggestions[0])
            }
            ("tab" | "down", _) => self.focus = (self.focus + 1) % count,
            ("shift-tab" | "up", _) => self.focus = (self.focus + count - 1) % count,
            ("space", None) => field.checked ^= true,
            (_, Some(input)) => input.edit(event),
            _ => {}
        }
        self.suggest(world);
    }
}
