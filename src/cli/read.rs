//! The commands that change nothing.

use std::path::PathBuf;

use clap::ArgMatches;
use itertools::Itertools;
use serde_json::json;

use super::ExitStatus;
use super::open::CliContext;
use super::output::{Format, Spinner, emit, print, remark, say, say_gaps};
use crate::engine::audit::{AuditLog, Verification};
use crate::engine::{
    Answer, CommandDef, Error, ErrorClass, Query, Registry, Result, Severity, StyledText, Table, Tone,
};
use crate::misuse;
use crate::sources::{BackendKind, Kind, Source};
use crate::text::count;

fn table(registry: &Registry, name: &str) -> Result<&'static Table> {
    registry.table(name).map_or_else(|| misuse!("no table is named {name}"), Ok)
}

pub fn get(context: &CliContext, name: &str, matches: &ArgMatches) -> Result<ExitStatus> {
    let table = table(&context.engine.registry, name)?;
    let given = |id: &str| matches.get_one::<String>(id).map(Into::into);
    let terms = table.terms.iter().filter_map(|term| Some((term.name.into(), given(term.name)?))).collect();
    let query = Query { namespace: given("namespace"), terms, is_for_a_screen: false };
    let store = context.load_for(table, &query);
    let data = table.build(&store, &query)?;
    context.format.print_rows(
        &data.titles(),
        &data.rows,
        store.sources.len().max(data.rows.iter().map(|row| &row.source).unique().count()),
    )?;
    context.format.repeat_in_markdown(&StyledText::default(), &data.gaps)?;
    say_gaps(&data.gaps);
    let namespace = table.namespace(&query);
    if namespace != query.namespace.as_ref() {
        say(Tone::Warn, &format!("-n does not narrow {}: this covers all namespaces.", table.name));
    }
    if data.rows.is_empty() && data.gaps.is_empty() {
        say(Tone::Plain, &data.emptiness());
        // A mistyped name must not pass for a clean bill of health.
        let namespace = namespace.iter().map(|name| format!("namespace {name}"));
        let scope = namespace.chain(query.terms.iter().map(|(term, value)| format!("{term} {value}"))).join(", ");
        if !scope.is_empty() {
            say(Tone::Warn, &format!("Only this was looked at: {scope}."));
        }
    }
    Ok(ExitStatus::of(data.rows.iter().any(|row| row.fails), !data.gaps.is_empty()))
}

/// How many objects the source holds of each kind, which may be there both lean and whole.
fn held_by_kind(source: &Source) -> impl Iterator<Item = (&'static Kind, usize)> {
    let held = source.kinds().map(|(kind, held)| (kind, held.objects.len())).filter(|(_, objects)| *objects > 0);
    held.sorted_by_key(|(kind, objects)| (kind.name, std::cmp::Reverse(*objects)))
        .unique_by(|(kind, _)| (kind.group, kind.name))
}

pub fn check(context: &CliContext) -> Result<ExitStatus> {
    let registry = &context.engine.registry;
    let store = context.load(&registry.judged_kinds());
    let report = store.report();
    if context.format.is_structured() {
        context.format.print_value(&json!(report))?;
    } else {
        let findings = table(registry, "findings")?;
        context.format.print_rows(
            findings.columns,
            &(findings.rows)(&store, &Query::default())?,
            store.sources.len(),
        )?;
    }
    context.format.repeat_in_markdown(&StyledText::default(), &report.gaps)?;
    say_gaps(&report.gaps);
    // Files do not say what was left out of them, so the reader has to.
    if let Some(files) = context.engine.sources.files().and_then(|name| store.source(name)) {
        let held = held_by_kind(files).map(|(kind, objects)| format!("{objects} {}", kind.plural)).join(", ");
        say(
            Tone::Plain,
            &format!("Judged only on what the files hold: {}", if held.is_empty() { "nothing" } else { &held }),
        );
    }
    let errors = report.findings.iter().filter(|finding| finding.severity == Severity::Error).count();
    let judged: usize = store.sources.iter().flat_map(held_by_kind).map(|(_, objects)| objects).sum();
    let tally = format!(
        "{} and {} among {}",
        count(errors, "error"),
        count(report.findings.len() - errors, "warning"),
        count(judged, "object")
    );
    let accepted = Some(report.accepted.len()).filter(|n| *n > 0).map(|n| format!(", beside {n} accepted"));
    let tally = tally + &accepted.unwrap_or_default();
    match (report.gaps.len(), report.findings.len()) {
        (0, 0) => say(Tone::Good, &tally),
        (0, _) => say(Tone::Plain, &format!("{tally}; `tenure explain RULE` gives the remedy")),
        (gaps, _) => say(Tone::Warn, &format!("{tally}, and {}: this is not an all clear", count(gaps, "gap"))),
    }
    Ok(ExitStatus::of(errors > 0, !report.gaps.is_empty()))
}

/// Asks every source. One that has no such thing stays silent if another has.
pub fn run_read_command(context: &CliContext, command: &CommandDef, matches: &ArgMatches) -> Result<ExitStatus> {
    let (form, store) = (command.form(matches), context.load(&command.reads(&context.engine.registry)));
    let spinner = Spinner::start(command.name);
    let is_one_of_several = context.engine.sources_of(BackendKind::CLUSTER).len() > 1;
    let ask = |source: &Source| match command.answer(&form, &store, source) {
        Ok(mut answer) if is_one_of_several && !answer.remarks.0.is_empty() => {
            answer.remarks = StyledText::default()
                .line(Tone::Heading, format!("In {}:", source.name))
                .append(&answer.remarks)
                .clone();
            Ok(answer)
        }
        Err(error) if is_one_of_several && !error.is_usage() => Err(error.in_source(&source.name)),
        other => other,
    };
    let (answers, mut errors): (Vec<Answer>, Vec<Error>) = store.sources.iter().map(ask).partition_result();
    drop(spinner);
    // Nothing was asked to change, so a refusal here means that something could not be seen.
    errors.sort_by_key(Error::is_usage);
    let Some(first) = answers.first() else {
        return Err(match errors.into_iter().next() {
            Some(error) if error.class() == ErrorClass::Refused => Error::Incomplete(error.to_string()),
            other => other.unwrap_or(Error::Usage("there is no source".into())),
        });
    };
    errors.retain(|error| !error.is_usage());
    let is_for_programs = !matches!(context.format, Format::Table | Format::Markdown);
    match (&first.document, answers.len()) {
        (Some(document), 1) => emit(|out| out.write_all(document.as_bytes()))?,
        (Some(_), _) => {
            misuse!("choose one cluster with --context: {}", store.sources.iter().map(|it| &it.name).join(", "))
        }
        (None, sources) => context.format.print_rows(
            first.columns,
            &answers
                .iter()
                .flat_map(|it| it.rows.iter().chain(it.unchanged.iter().filter(|_| is_for_programs)))
                .cloned()
                .collect_vec(),
            sources + errors.len(),
        )?,
    }
    errors.iter().for_each(|error| say(Tone::Warn, &format!("could not see: {error}")));
    for answer in &answers {
        context.format.repeat_in_markdown(&answer.remarks, &answer.gaps)?;
        remark(&answer.remarks);
        say_gaps(&answer.gaps);
    }
    Ok(ExitStatus::of(
        answers.iter().any(|it| it.failed),
        !errors.is_empty() || answers.iter().any(|it| !it.gaps.is_empty()),
    ))
}

pub fn explain(registry: &Registry, matches: &ArgMatches, format: Option<Format>) -> Result<ExitStatus> {
    let rule = registry.rule(matches.get_one::<String>("rule").map_or("", String::as_str))?;
    match format.filter(|format| format.is_structured()) {
        Some(format) => format.print_value(&json!({
            "rule": rule.id,
            "severity": rule.severity,
            "summary": rule.summary,
            "explanation": rule.explanation,
            "remedy": rule.remedy,
            "waivable": rule.waivable,
        }))?,
        None => print(&rule.explain().wrapped(100))?,
    }
    Ok(ExitStatus::Fine)
}

pub fn verify_audit(context: &CliContext, matches: &ArgMatches) -> Result<ExitStatus> {
    let log = match matches.get_one::<PathBuf>("log") {
        Some(path) if !path.is_file() => misuse!("{}: no such file", path.display()),
        Some(path) => AuditLog { path: path.clone() },
        None => context.engine.audit.clone(),
    };
    let spinner = Spinner::start("verifying");
    let verification = Verification::of(&context.engine, &log)?;
    drop(spinner);
    let (findings, faults) = verification.describe();
    if context.format.is_structured() {
        context.format.print_value(&verification.to_json())?;
    } else {
        print(&findings)?;
    }
    remark(&faults);
    Ok(ExitStatus::of(verification.is_broken(), verification.is_incomplete()))
}

pub fn completions(matches: &ArgMatches) -> Result<ExitStatus> {
    let mut script = Vec::new();
    for shell in matches.get_one::<clap_complete::Shell>("shell").into_iter() {
        clap_complete::generate(*shell, &mut super::command(), "tenure", &mut script);
    }
    emit(|out| out.write_all(&script)).map(|()| ExitStatus::Fine)
}
