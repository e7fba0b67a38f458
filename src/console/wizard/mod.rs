//! Every command as a wizard: a form, then for each stage a review, a confirmation and its progress.

mod answer;
mod command_line;
mod confirm;
mod form;
mod progress;

use std::sync::Arc;

use crossterm::event::Event;

pub use command_line::SourceFlags;
pub use confirm::{Confirmation, Focus};
pub use form::{Field, FormPage, Place, Value};
pub use progress::Running;

use super::keys::{Action, FORM, FormKey, RUNNING};
use super::layers::Scroll;
use super::task::{Task, Waker};
use crate::engine::{CommandDef, Engine, Entry, Form, Intent, Judged, Prose, Reached, Result, Run, Tone, World};
use confirm::Choice;

pub enum Start {
    /// With `ready`, the form says all that is needed, and is skipped.
    Command {
        command: CommandDef,
        form: Form,
        place: Place,
        ready: bool,
    },
    TakeUp {
        entry: Box<Entry>,
        undo: bool,
    },
}

enum Prepared {
    Plan(Box<(Run, Judged)>),
    Answer(Scroll),
}

pub enum Step {
    Form,
    Planning(Planning),
    Review(Box<Confirmation>),
    Running(Running),
    End(Scroll),
}

pub struct Planning(Task<Result<Prepared>>);

pub struct Wizard {
    pub title: String,
    pub step: Step,
    /// Kept while later steps show, so that going back loses nothing that was typed.
    pub form: Option<FormPage>,
    /// What the stages so far have done. Once there is any, there is no way back to the form.
    history: Prose,
    is_resumed: bool,
    copied: Option<String>,
    flags: SourceFlags,
    engine: Arc<Engine>,
    waker: Waker,
}

impl Wizard {
    pub fn new(start: Start, world: &World, flags: &SourceFlags, waker: &Waker) -> Self {
        let (engine, history) = (world.engine.clone(), Prose::default());
        let mut wizard = Self {
            title: String::new(),
            step: Step::Form,
            form: None,
            history,
            is_resumed: matches!(start, Start::TakeUp { undo: false, .. }),
            copied: None,
            flags: flags.clone(),
            engine,
            waker: waker.clone(),
        };
        match start {
            Start::Command { command, form, place, ready } => {
                wizard.title = command.name.into();
                let page = wizard.form.insert(FormPage::new(command, form, place, world));
                if ready && page.request(world).is_ok() {
                    wizard.submit(world);
                    wizard.form = None;
                }
            }
            Start::TakeUp { entry, undo } => {
                wizard.title = if undo { "ops undo" } else { "ops resume" }.into();
                let engine = wizard.engine.clone();
                wizard.plan(move || (if undo { Run::undo } else { Run::resume })(&engine, *entry, Intent::default()));
            }
        }
        wizard
    }

    /// The command line that does what the page on show would.
    pub fn command_line(&self) -> Option<String> {
        match (&self.step, &self.form) {
            (Step::Review(page), _) if !page.judged.is_refused() => {
                let has_begun = self.is_resumed || self.has_run();
                Some(self.flags.of_plan(&self.engine, &page.run, &page.judged, has_begun, page.reason()))
            }
            (Step::Form, Some(page)) => {
                Some(self.flags.aim(&self.engine, page.source(), &page.command.command_line(&page.form().ok()?), &[]))
            }
            _ => None,
        }
    }

    fn prepare(&mut self, work: impl FnOnce() -> Result<Prepared> + Send + 'static) {
        self.step = Step::Planning(Planning(Task::spawn(&self.waker, |send| send(work()))));
    }

    fn plan(&mut self, run: impl FnOnce() -> Result<Run> + Send + 'static) {
        self.prepare(|| {
            let run = run()?;
            let judged = run.judge()?;
            Ok(Prepared::Plan((run, judged).into()))
        });
    }

    fn submit(&mut self, world: &World) {
        let Some(page) = &mut self.form else { return };
        let (command, (source, form, reason)) = match page.request(world) {
            Ok(request) => (page.command, request),
            Err(error) => return page.error = Some(error.to_string()),
        };
        let (engine, world) = (self.engine.clone(), world.clone());
        if command.is_operation() {
            return self
                .plan(move || Run::begin(&engine, &source, &command, &form, Intent { reason, ..Intent::default() }));
        }
        let line = self.command_line().unwrap_or_default();
        self.prepare(move || answer::ask(&command, &form, &world, &source, &line).map(Prepared::Answer));
    }

    fn end(&mut self, tone: Tone, text: &str) {
        let mut prose = Prose::default();
        prose.block(tone, "", &format!("{}{text}", tone.sign())).line(Tone::Plain, "").append(&self.history);
        self.step = Step::End(Scroll::new(prose));
    }

    pub fn catch_up(&mut self) {
        match &mut self.step {
            Step::Planning(Planning(task)) => match task.next() {
                Some(Ok(Prepared::Answer(scroll))) => self.step = Step::End(scroll),
                Some(Ok(Prepared::Plan(planned))) => self.review(planned.0, planned.1),
                Some(Err(error)) => match &mut self.form {
                    Some(page) => (page.error, self.step) = (Some(error.to_string()), Step::Form),
                    None => self.end(Tone::Bad, &error.to_string()),
                },
                None => {}
            },
            Step::Running(running) => {
                let Some((run, reached)) = running.catch_up() else { return };
                let is_detaching = running.is_detaching();
                // Newest first, so that a closing proof is not below the fold.
                self.history = running.account().line(Tone::Plain, "").append(&self.history).clone();
                match reached {
                    Ok(Reached::NextStage) if is_detaching => _ = self.stop(),
                    Ok(Reached::NextStage) => self.plan(|| Ok(run)),
                    Ok(Reached::End) => self.end(Tone::Good, &format!("Done: {}", run.outline().title)),
                    Ok(Reached::Waiting(what)) => {
                        self.end(Tone::Busy, &format!("Not finished: {what}. Resume it from :ops"))
                    }
                    Err(error) => self.end(Tone::Bad, &error.to_string()),
                }
            }
            Step::Form | Step::Review(_) | Step::End(_) => {}
        }
    }

    fn review(&mut self, run: Run, judged: Judged) {
        // A later stage that only waits or proves has nothing to approve.
        if run.entry().stage > 0 && !judged.is_refused() && !judged.needs_consent() {
            return self.execute(run, judged, None);
        }
        self.step = Step::Review(Confirmation::new(run, judged, &self.engine.registry).into());
    }

    fn execute(&mut self, run: Run, judged: Judged, consent: Option<crate::engine::Consent>) {
        self.form = None;
        self.step = Step::Running(Running::start(run, judged, consent, &self.waker));
    }

    /// A stage that is writing is told to stop at its next wait before the console may quit.
    pub fn should_finish_first(&self) -> bool {
        matches!(&self.step, Step::Running(running) if !running.detach())
    }

    pub fn has_run(&self) -> bool {
        !self.history.0.is_empty()
    }

    pub fn take_copy(&mut self) -> Option<String> {
        self.copied.take()
    }

    /// Says whether the wizard stays open.
    pub fn handle(&mut self, event: &Event, key: &str, action: Option<Action>, world: &World) -> bool {
        match (&mut self.step, key, action) {
            (Step::Form, ..) => match FORM.action(key) {
                Some(FormKey::Cancel) => return false,
                Some(FormKey::Submit) => self.submit(world),
                key => self.form.iter_mut().for_each(|page| page.handle(event, key, world)),
            },
            (Step::Running(running), ..) if RUNNING.action(key).is_some() => _ = running.detach(),
            (Step::Planning(_) | Step::End(_), _, Some(Action::Back)) => return self.back(),
            (Step::End(_), "enter", _) => return false,
            (Step::End(scroll), _, Some(Action::Move(motion))) => scroll.go(motion),
            (Step::End(scroll), _, Some(Action::Copy)) => self.copied = Some(scroll.text()),
            (Step::Review(confirmation), ..) => match confirmation.handle(event, key, action) {
                Choice::Stay => {}
                Choice::CopyPage => self.copied = Some(confirmation.scroll.text()),
                Choice::CopyCommand => self.copied = self.command_line(),
                Choice::Back => {
                    self.form.iter_mut().for_each(|page| page.set_reason(confirmation.reason()));
                    return self.back();
                }
                Choice::Cancel => return self.stop(),
                choice => {
                    let Step::Review(confirmation) = std::mem::replace(&mut self.step, Step::Form) else { return true };
                    let (mut run, judged, consent) = confirmation.conclude();
                    match choice {
                        Choice::BreakGlass(rule) => {
                            run.intent.waiver = Some(rule.into());
                            self.plan(|| Ok(run));
                        }
                        _ => self.execute(run, judged, consent),
                    }
                }
            },
            _ => {}
        }
        true
    }

    fn back(&mut self) -> bool {
        if self.form.is_some() {
            self.step = Step::Form;
            return true;
        }
        !matches!(self.step, Step::End(_)) && self.stop()
    }

    /// Leaving between stages is said, and never passed off as a plain cancel.
    fn stop(&mut self) -> bool {
        if self.has_run() {
            self.end(Tone::Busy, "Stopped between stages. Resume or undo it from :ops");
        }
        self.has_run()
    }
}
