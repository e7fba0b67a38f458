//! Driving an operation from the command line.

use std::cell::RefCell;
use std::io::{IsTerminal, Write};
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use clap::ArgMatches;
use itertools::Itertools;

use super::open::CliContext;
use super::output::{Spinner, print, remark, say};
use super::{ExitStatus, parsed};
use crate::engine::{
    CommandDef, Consent, Error, ErrorClass, FollowUp, Form, Judged, OperationList, Progress, Result, Run, RunObserver,
    RunOptions, StageOutcome, Tone, review, review_json,
};
use crate::misuse;
use crate::text::Str;

#[derive(clap::Args)]
#[command(next_help_heading = "Confirming")]
pub struct ChangeFlags {
    /// Show and judge the plan, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Confirm a routine plan
    #[arg(long)]
    yes: bool,
    /// Confirm any plan, by its target's name
    #[arg(long, value_name = "NAME")]
    confirm: Option<String>,
    /// Why, for the audit log
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// Waive this one rule; needs --reason and --confirm
    #[arg(long, value_name = "RULE")]
    break_glass: Option<String>,
    /// How long to stay for each wait, such as 0s or 10m
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    wait: Option<Duration>,
}

fn parse_duration(text: &str) -> Result<Duration, String> {
    let friendly = || text.parse::<jiff::SignedDuration>().and_then(Duration::try_from);
    text.parse().map(Duration::from_secs).or_else(|_| friendly()).map_err(|_| "write it like 90s, 10m or 2h".into())
}

impl ChangeFlags {
    fn options(&self) -> RunOptions {
        RunOptions {
            reason: self.reason.clone().unwrap_or_default(),
            waiver: self.break_glass.clone(),
            dry_run: self.dry_run,
        }
    }

    fn consent(&self, judged: &Judged, source: &str) -> Option<Consent> {
        let given = self.confirm.clone().map(Consent::Named).or(self.yes.then_some(Consent::Given));
        let can_ask = std::io::stdin().is_terminal() && std::io::stderr().is_terminal();
        if given.is_some() || !can_ask || judged.is_refused() || !judged.needs_consent() {
            return given;
        }
        let question =
            judged.name_to_type().map_or("Go ahead? [y/N]".into(), |name| format!("Type {name} to go ahead:"));
        write!(std::io::stderr(), "\n{}", crate::text::sanitize(&format!("On {source}. {question} "))).ok()?;
        let answer = std::io::stdin().lines().next()?.ok()?.trim().to_owned();
        match judged.name_to_type() {
            Some(_) => Some(Consent::Named(answer)),
            None => ["y", "yes"].contains(&answer.to_lowercase().as_str()).then_some(Consent::Given),
        }
    }
}

pub fn begin(context: &CliContext, command: &CommandDef, matches: &ArgMatches) -> Result<ExitStatus> {
    let (flags, form): (ChangeFlags, _) = (parsed(matches)?, command.form(matches));
    let spinner = Spinner::start("planning");
    let source = only_source(context, command, &form)?;
    let run = Run::begin(&context.engine, &source, command, &form, flags.options());
    drop(spinner);
    run.and_then(|run| drive(context, run, &flags)).map_err(|error| match error.class() {
        ErrorClass::Incomplete => error.in_source(&source),
        _ => error,
    })
}

/// With several sources, all but one must have said that they lack what the request names.
fn only_source(context: &CliContext, command: &CommandDef, form: &Form) -> Result<Str> {
    let names = context.engine.sources_of(command.backend);
    if names.is_empty() {
        misuse!("this needs {}: give {}", command.backend.noun, command.backend.flags);
    }
    if let [only] = &names[..] {
        return Ok(only.clone());
    }
    if form.is_for_the_fleet() {
        return Ok(names[0].clone());
    }
    let dry_run = RunOptions { dry_run: true, ..RunOptions::default() };
    let begin = |name: &Str| Run::begin(&context.engine, name, command, form, dry_run.clone()).err();
    let tried = names.iter().map(|name| (name, begin(name))).collect_vec();
    let possible = tried.iter().filter(|(_, error)| !matches!(error, Some(Error::NotFound(_)))).collect_vec();
    let telling = if possible.is_empty() { tried.iter().collect() } else { possible.clone() };
    let misuses: Option<Vec<_>> = telling.iter().map(|(_, error)| error.as_ref().filter(|it| it.is_usage())).collect();
    match (misuses, &possible[..]) {
        (Some(misuses), _) => misuse!("{}", misuses.iter().map(ToString::to_string).dedup().join("; ")),
        (None, [(only, _)]) => Ok(Str::clone(only)),
        (None, several) => {
            misuse!("a change goes to one cluster; choose with --context: {}", several.iter().map(|it| it.0).join(", "))
        }
    }
}

pub fn follow_up(context: &CliContext, follow_up: FollowUp, matches: &ArgMatches) -> Result<ExitStatus> {
    let flags: ChangeFlags = parsed(matches)?;
    let id = matches.get_one::<String>("id").map(String::as_str);
    // The journal needs no cluster. Only a colleague's operation has to be looked for there.
    let own = OperationList::of(&context.engine.store_view(Vec::new())).find(id);
    let anyones = || OperationList::of(&context.load(&context.engine.registry.operation_kinds())).find(id);
    let record = own.or_else(|_| anyones())?;
    // The command line that takes up an operation does not say which cluster it is in.
    let source = record.source.clone();
    let run = follow_up.start(&context.engine, record, flags.options());
    let run = run.map_err(|error| error.in_source(&source))?;
    // The cluster may have another name here than where the operation began.
    let source = run.record().source.clone();
    drive(context, run, &flags).map_err(|error| error.in_source(&source))
}

fn drive(context: &CliContext, mut run: Run, flags: &ChangeFlags) -> Result<ExitStatus> {
    let mut reviews = Vec::new();
    let result = drive_stages(context, &mut run, flags, &mut reviews);
    // One document, whatever the number of stages: the last plan, with those before it inside.
    if let Some(mut last) = reviews.pop() {
        last["earlier"] = reviews.into();
        context.format.print_value(&last)?;
    }
    result
}

fn drive_stages(
    context: &CliContext,
    run: &mut Run,
    flags: &ChangeFlags,
    reviews: &mut Vec<serde_json::Value>,
) -> Result<ExitStatus> {
    loop {
        let spinner = Spinner::start("planning");
        let judged = run.judge()?;
        drop(spinner);
        if !judged.plan.is_blank()
            || !judged.later.is_empty()
            || judged.is_refused()
            || flags.dry_run
            || run.record().stage == 0
        {
            if context.format.is_structured() {
                reviews.push(review_json(run, &judged));
                remark(&review(run, &judged));
            } else {
                print(review(run, &judged).line(Tone::Plain, ""))?;
            }
        }
        if let Some(rule) = judged.waivable(context.engine.registry.rules()) {
            let name = crate::engine::shell_words([run.outline().name]);
            say(
                Tone::Warn,
                &format!("To go ahead all the same, add: --break-glass {} --reason TEXT --confirm {name}", rule.id),
            );
        }
        if flags.dry_run && !judged.is_refused() {
            say(Tone::Plain, "Dry run: nothing was changed.");
            return Ok(ExitStatus::Fine);
        }
        let steps = judged.plan.steps.iter().map(|step| step.summary(&run.record().source)).collect_vec();
        let consent = flags.consent(&judged, &run.record().source);
        let confirmed = run.confirm(judged, consent)?;

        let (spinner, last_pending) =
            (Spinner::start("checking that the plan still holds"), RefCell::new(String::new()));
        let report = |progress| match progress {
            Progress::Started(step) => spinner.set(&format!("{} of {}: {}", step + 1, steps.len(), steps[step])),
            Progress::Pending(_, pending) if last_pending.replace(pending.clone()) != pending => {
                spinner.say(Tone::Busy, &format!("{}{pending}", Tone::Busy.sign()));
            }
            Progress::Pending(..) => {}
            Progress::Finished(step) => spinner.say(Tone::Good, &format!("{}{}", Tone::Good.sign(), steps[step])),
            Progress::Warning(warning) => spinner.say(Tone::Warn, &format!("warning: {warning}")),
        };
        let reached = run.execute(
            confirmed,
            &RunObserver { report: &report, timeout: flags.wait, detach: &AtomicBool::new(false) },
        )?;
        drop(spinner);
        match reached {
            StageOutcome::NextStage => {}
            StageOutcome::Waiting(what) => return Err(run.unfinished(Error::Incomplete(what))),
            StageOutcome::End => {
                say(Tone::Good, &format!("Done: {}", run.outline().title));
                return Ok(ExitStatus::Fine);
            }
        }
    }
}
