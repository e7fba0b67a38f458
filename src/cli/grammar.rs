//! The command line's grammar. Tables and commands come from the areas.

use std::path::PathBuf;

use clap::builder::NonEmptyStringValueParser;
use clap::{Arg, ArgAction, Args, Command, value_parser};
use itertools::Itertools;

use super::change::ChangeFlags;
use super::flags::{ConsoleFlags, Global};
use crate::engine::{CommandDef, FollowUp, Registry, Table, Term};
use crate::{areas, controller};

const EXIT_STATUS: &str = "\
Exit status:
  0  fine
  1  findings of severity error, or a broken audit chain
  2  bad usage or input
  3  refused or not confirmed, with nothing changed
  4  could not see everything, or could not finish

Examples:
  tenure --demo                      the console, on a made-up platform
  tenure --all-contexts              the console, on every cluster at once
  tenure check --from dump.yaml      every finding in a kubectl dump";

fn table_command(name: &'static str, table: &'static Table) -> Command {
    let term = |term: &Term| {
        let arg = Arg::new(term.name).long(term.name).help(term.help).value_name("TEXT");
        match term.name {
            "name" => arg.long(None).value_name("NAME"),
            "break-glass" => arg.num_args(0..=1).default_missing_value(Term::ANY).value_name("RULE"),
            "misplaced" => arg.action(ArgAction::Set).num_args(0).default_missing_value(Term::ANY),
            _ => arg,
        }
    };
    let namespace = Arg::new("namespace").short('n').long("namespace").help("Only this namespace");
    let everywhere = Arg::new("all-namespaces").short('A').long("all-namespaces").action(ArgAction::SetTrue).hide(true);
    let command = Command::new(name).about(table.about).args(table.terms.iter().map(term));
    command.arg(namespace.value_parser(NonEmptyStringValueParser::new())).arg(everywhere.conflicts_with("namespace"))
}

fn group(name: &'static str, about: impl Into<clap::builder::StyledStr>) -> Command {
    Command::new(name).about(about).subcommand_required(true).arg_required_else_help(true)
}

fn with_example(command: Command, example: &str) -> Command {
    command.after_help(format!("Example:\n  {example}"))
}

fn with_globals(command: Command) -> Command {
    // The flags' own doc comment would replace the command's.
    let about = command.get_about().cloned().unwrap_or_default();
    Global::augment_args(command).about(about).long_about(None).mut_subcommands(with_globals)
}

pub fn command() -> Command {
    let registry = areas::registry(areas::SettingsFile::default());
    let root = ConsoleFlags::augment_args(Command::new("tenure"))
        .version(env!("CARGO_PKG_VERSION"))
        .about("Admin console for shared Kubernetes platforms. With no command it opens the console.")
        .after_help(EXIT_STATUS);
    let commands = [reading(&registry), of_areas(&registry), records(&registry), serving()];
    with_globals(root.subcommands(commands.concat()))
}

fn reading(registry: &Registry) -> Vec<Command> {
    let tables = registry.tables().map(|table| table_command(table.name, table).aliases(table.aliases));
    let get = group("get", "Print one of the console's tables").subcommands(tables);
    let check = Command::new("check").about("Print every finding, and every gap in what could be seen");
    let rule = Arg::new("rule").value_name("RULE").required(true).help("Its id, as `tenure get rules` lists it");
    let explain = Command::new("explain").about("Say what a rule holds, why, and its remedy").arg(rule);
    vec![
        with_example(get, "tenure get shoots -n garden-pay -o csv"),
        with_example(check, "tenure check --all-contexts -o json"),
        with_example(explain, "tenure explain inventory-overlap"),
    ]
}

fn first_word(name: &'static str) -> &'static str {
    name.split(' ').next().unwrap_or(name)
}

/// The commands whose names start with this word.
fn members(registry: &Registry, word: &str) -> Vec<Command> {
    let member = |it: &CommandDef| {
        let command = with_example(it.command(), it.example);
        if it.is_operation() { changing(command) } else { command }
    };
    registry.commands().filter(|it| first_word(it.name) == word).map(member).collect()
}

/// Commands that share their first word form a group.
fn of_areas(registry: &Registry) -> Vec<Command> {
    let named = |word| match &members(registry, word)[..] {
        [only] if only.get_name() == word => only.clone(),
        members => group(word, members.iter().map(Command::get_name).join(", ")).subcommands(members),
    };
    registry.commands().map(|it| first_word(it.name)).unique().filter(|word| *word != "ops").map(named).collect()
}

fn changing(command: Command) -> Command {
    let about = command.get_about().cloned().unwrap_or_default();
    ChangeFlags::augment_args(command).about(about)
}

fn records(registry: &Registry) -> Vec<Command> {
    let list = |name, example| registry.table(name).map(|table| with_example(table_command("list", table), example));
    let follow_up = |follow_up: FollowUp| {
        let id =
            Arg::new("id").value_name("ID").help("Its id, or the start of it; not needed if only one is unfinished");
        let repo = Arg::new("repo").long("repo").value_name("DIR").action(ArgAction::Append);
        let repo = repo.value_parser(value_parser!(PathBuf)).help("For a move: commit here, and not where it began");
        let command = Command::new(follow_up.verb()).about(follow_up.about()).arg(id);
        let command = command.args((follow_up != FollowUp::Abandon).then_some(repo));
        with_example(changing(command), &format!("tenure ops {} 3f2a --dry-run", follow_up.verb()))
    };
    let log = Arg::new("log").value_name("FILE").value_parser(value_parser!(PathBuf));
    let local = Arg::new("local").long("local").action(ArgAction::SetTrue).help("Ask no cluster");
    let verify = Command::new("verify")
        .about("Check that no record was edited, removed or reordered, here or in the clusters' copy")
        .arg(&local)
        .arg(log.help("A colleague's log, with its .head file beside it"));
    vec![
        group("ops", "List, resume, undo, abandon and approve operations")
            .subcommands(list("operations", "tenure ops list --all-contexts"))
            .subcommands(FollowUp::ALL.map(follow_up))
            .subcommands(members(registry, "ops")),
        group("audit", "Read and verify the audit log")
            .subcommands(list("audit", "tenure audit list --break-glass --since 31d -o csv").map(|it| it.arg(&local)))
            .subcommand(with_example(verify, "tenure audit verify")),
    ]
}

fn serving() -> Vec<Command> {
    let apic = super::apic::Serve::augment_args(Command::new("apic"));
    let shell = Arg::new("shell").required(true).value_parser(value_parser!(clap_complete::Shell));
    let completions = Command::new("completions").about("Print a shell's completion script").arg(shell);
    vec![
        group("sandbox", "Serve a stand-in for trials")
            .subcommand(with_example(apic, "tenure sandbox apic --cert apic.pem")),
        with_example(controller::Options::augment_args(Command::new("controller")), "tenure controller --once"),
        with_example(completions, "tenure completions zsh"),
    ]
}
