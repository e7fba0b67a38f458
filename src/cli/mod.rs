//! The command line. Data goes to standard output, and all else to standard error.

mod apic;
mod change;
mod flags;
mod grammar;
mod logging;
mod open;
mod output;
mod read;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{ArgMatches, FromArgMatches};
use tokio::runtime::Runtime;

pub use grammar::command;

use crate::areas::SettingsFile;
use crate::engine::{Error, ErrorClass, FollowUp, Result, Tone};
use crate::settings::Folders;
use crate::{areas, console, controller, misuse};
use flags::{ConsoleFlags, Global};
use open::CliContext;

/// The exit statuses that scripts can rely on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ExitStatus {
    Fine = 0,
    Findings = 1,
    BadUsage = 2,
    Refused = 3,
    Incomplete = 4,
}

impl From<ExitStatus> for ExitCode {
    fn from(status: ExitStatus) -> Self {
        Self::from(status as u8)
    }
}

impl ExitStatus {
    /// Not seeing everything outranks what was seen.
    fn of(faults: bool, gaps: bool) -> Self {
        match (faults, gaps) {
            (_, true) => Self::Incomplete,
            (true, false) => Self::Findings,
            (false, false) => Self::Fine,
        }
    }
}

pub fn run(arguments: impl IntoIterator<Item = OsString>) -> std::io::Result<ExitStatus> {
    let matches = command().get_matches_from(arguments);
    let runtime = Runtime::new()?;
    let status = dispatch(&matches, &runtime).unwrap_or_else(|error| {
        let (word, status) = match error.class() {
            ErrorClass::Usage => ("error", ExitStatus::BadUsage),
            ErrorClass::Refused => ("nothing was changed", ExitStatus::Refused),
            ErrorClass::Incomplete => ("incomplete", ExitStatus::Incomplete),
        };
        tracing::error!("{error}");
        output::say(Tone::Bad, &format!("{word}: {error}"));
        status
    });
    // A hung connection must not keep the process alive.
    runtime.shutdown_timeout(std::time::Duration::from_millis(100));
    Ok(status)
}

fn parsed<T: FromArgMatches>(matches: &ArgMatches) -> Result<T> {
    T::from_arg_matches(matches).map_err(|error| Error::Usage(error.to_string()))
}

fn dispatch(root: &ArgMatches, runtime: &Runtime) -> Result<ExitStatus> {
    let (mut path, mut matches) = (Vec::new(), root);
    while let Some((word, inner)) = matches.subcommand() {
        path.push(word);
        matches = inner;
    }
    let (global, start): (Global, ConsoleFlags) = (Global::gather(root)?, parsed(root)?);
    if !path.is_empty() && (start.view.is_some() || start.namespace.is_some()) {
        misuse!("--view is for the console, and -n goes after the subcommand");
    }
    let folders = Folders::of_user(global.demo)?;
    logging::start(&global, &folders, path.is_empty())?;
    tracing::info!("command: {}", path.join(" "));
    let mut settings = SettingsFile::load(&folders)?.with_rules(&global.rules)?;
    let follow_up = FollowUp::ALL.into_iter().find(|it| path == ["ops", it.verb()]);
    if follow_up.is_some() {
        settings.flux.resumed_in =
            matches.try_get_many::<PathBuf>("repo").into_iter().flatten().flatten().cloned().collect();
    }
    let registry = areas::registry(settings.clone());
    let input_file = (path.first() == Some(&"apic")).then(|| matches.try_get_one("file").ok().flatten()).flatten();
    let open = || CliContext::open(&global, matches, input_file, &registry, &settings, &folders, runtime);

    match path[..] {
        [] => {
            let context = open()?;
            let (start, warnings) = (start.link(&context.engine.registry)?, context.warnings.clone());
            let launch =
                console::Launch { start, warnings, flags: global.source_flags(), contexts: context.contexts(&global) };
            console::run(context.engine.clone(), runtime, launch).map(|()| ExitStatus::Fine)
        }
        ["explain"] => read::explain(&registry, matches, global.output),
        ["sandbox", _] => parsed::<apic::Serve>(matches)?.run(runtime),
        ["completions"] => read::completions(matches),
        ["audit", _] | ["get", "audit"] => {
            // This user's own log can be read without any cluster.
            let is_local = matches.try_get_one("local").ok().flatten() == Some(&true) || !global.names_a_cluster();
            let context = if is_local { CliContext::offline(&global, &registry, &folders, runtime) } else { open()? };
            if path[1] == "verify" {
                read::verify_audit(&context, matches)
            } else {
                read::get(&context, "audit", matches)
            }
        }
        ["ops", "list"] => read::get(&open()?, "operations", matches),
        ["get", table] => read::get(&open()?, table, matches),
        ["check"] => read::check(&open()?),
        _ if let Some(follow_up) = follow_up => change::follow_up(&open()?, follow_up, matches),
        ["controller"] => {
            let converged = controller::run(&open()?.engine, runtime, &parsed(matches)?, output::say)?;
            Ok(ExitStatus::of(false, !converged))
        }
        _ => match registry.command(&path.join(" ")) {
            Some(command) if command.is_operation() => change::begin(&open()?, command, matches),
            Some(command) => read::run_read_command(&open()?, command, matches),
            None => misuse!("no such command"),
        },
    }
}
