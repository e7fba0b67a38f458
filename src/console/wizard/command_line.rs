//! The command line that does what a wizard does.

use crate::engine::{Engine, Judged, Run, shell_words};
use crate::sources::BackendKind;

/// How the console was told its sources. A command line without these would reach others, or act as someone else.
#[derive(Clone, Default)]
pub struct SourceFlags {
    /// All of them but those that choose contexts.
    pub access: Vec<String>,
    pub contexts: Vec<String>,
}

impl SourceFlags {
    /// Aims a command at one source, and adds the options.
    pub(super) fn for_source(&self, engine: &Engine, source: &str, command: &str, options: &[&str]) -> String {
        let mut words: Vec<&str> = self.access.iter().map(String::as_str).collect();
        if command.contains(" --fleet") {
            words.extend(self.contexts.iter().map(String::as_str));
        } else if engine.sources.cluster(source).is_some() {
            words.extend(["--context", source]);
        } else if engine.sources.backend(source).is_some_and(|it| it.kind() != BackendKind::CLUSTER) {
            // Any other backend's plans are judged against the connected clusters.
            words.extend(self.contexts.iter().map(String::as_str));
        }
        let words = shell_words(words.iter().chain(options));
        match command.split_once(" -- ") {
            _ if words.is_empty() => command.into(),
            Some((start, positionals)) => format!("{start} {words} -- {positionals}"),
            None => format!("{command} {words}"),
        }
    }

    /// Once an operation has begun, its own command would begin another.
    pub(super) fn of_plan(&self, engine: &Engine, run: &Run, judged: &Judged, has_begun: bool, reason: &str) -> String {
        let (record, mut options) = (run.record(), Vec::new());
        options.extend(judged.waived().into_iter().flat_map(|rule| ["--break-glass", rule]));
        match reason.trim() {
            "" if judged.waived().is_none() => {}
            "" => options.extend(["--reason", "TEXT"]),
            reason => options.extend(["--reason", reason]),
        }
        options.extend(judged.name_to_type().map_or(vec!["--yes"], |name| vec!["--confirm", name]));
        let command =
            if has_begun { format!("tenure ops resume {}", record.short_id()) } else { record.command.clone() };
        if has_begun && record.command.contains(" --fleet") {
            options.extend(self.contexts.iter().map(String::as_str));
        }
        self.for_source(engine, &record.source, &command, &options)
    }
}
