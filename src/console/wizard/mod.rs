//! Every command as a wizard: a form, a review with its confirmation, and the progress of each stage.

mod answer;
mod command_line;
mod confirm;
mod form;
mod progress;

use std::path::PathBuf;
use std::sync::Arc;

use crossterm::event::Event;

pub use command_line::SourceFlags;
pub use confirm::{Confirmation, Focus};
pub use form::{Field, FieldValue, FormPage, SourceChoice};
pub use progress::Running;

use super::keys::{FORM, FormKey, KeyAction, RUNNING};
use super::page::Scroll;
use super::task::{Task, Waker};
use crate::engine::{
    CommandDef, Engine, Error, FollowUp, Form, Judged, OperationRecord, Result, Row, Run, RunOptions, StageOutcome,
    StoreView, StyledText, Tone, replace_file,
};
use confirm::ReviewChoice;

pub enum Start {
    /// With `ready`, the form says all that is needed, and is skipped.
    Command {
        command: CommandDef,
        form: Form,
        place: SourceChoice,
        ready: bool,
    },
    /// Saves what was typed as the file that the command reads, and plans it.
    Draft {
        command: CommandDef,
        form: Form,
        source: String,
        file: (PathBuf, String),
    },
    FollowUp(FollowUp, Box<OperationRecord>),
}

enum Planned {
    Plan(Box<(Run, Judged)>),
    Answer(Box<(Scroll, Vec<Row>)>),
}

pub enum WizardPage {
    Form,
    Planning(Planning),
    Review(Box<Confirmation>),
    Running(Running),
    End(Scroll),
}

pub struct Planning(Task<Result<Planned>>);

pub struct Wizard {
    pub title: String,
    pub step: WizardPage,
    /// Kept while later steps show, so that going back loses nothing that was typed.
    pub form: Option<FormPage>,
    /// What the stages so far have done. Once there is any, there is no way back to the form.
    history: StyledText,
    /// The objects that a command's answer lists.
    answered: Vec<Row>,
    is_resumed: bool,
    copied: Option<String>,
    flags: SourceFlags,
    engine: Arc<Engine>,
    waker: Waker,
}

impl Wizard {
    pub fn new(start: Start, store: &StoreView, flags: &SourceFlags, waker: &Waker) -> Self {
        let (engine, history) = (store.engine.clone(), StyledText::default());
        let mut wizard = Self {
            title: String::new(),
            step: WizardPage::Form,
            form: None,
            history,
            answered: Vec::new(),
            is_resumed: matches!(start, Start::FollowUp(FollowUp::Resume, _)),
            copied: None,
            flags: flags.clone(),
            engine,
            waker: waker.clone(),
        };
        match start {
            Start::Command { command, form, place, ready } => {
                wizard.title = command.name.into();
                let page = wizard.form.insert(FormPage::new(command, form, place, store));
                if ready && page.request(store).is_ok() {
                    wizard.submit(store);
                    wizard.form = None;
                }
            }
            Start::Draft { command, form, source, file: (path, content) } => {
                wizard.title = command.name.into();
                let engine = wizard.engine.clone();
                wizard.plan(move || {
                    replace_file(&path, content.as_bytes()).map_err(Error::io(path.display()))?;
                    Run::begin(&engine, &source, &command, &form, RunOptions::default())
                });
            }
            Start::FollowUp(follow_up, record) => {
                wizard.title = format!("ops {}", follow_up.verb());
                let engine = wizard.engine.clone();
                wizard.plan(move || follow_up.start(&engine, *record, RunOptions::default()));
            }
        }
        wizard
    }

    /// The command line that does what the page on show would.
    pub fn command_line(&self) -> Option<String> {
        match (&self.step, &self.form) {
            (WizardPage::Review(page), _) if !page.judged.is_refused() => {
                let has_begun = self.is_resumed || self.has_run();
                Some(self.flags.of_plan(&self.engine, &page.run, &page.judged, has_begun, page.reason()))
            }
            (WizardPage::Form, Some(page)) => Some(self.flags.for_source(
                &self.engine,
                page.source(),
                &page.command.command_line(&page.form().ok()?),
                &[],
            )),
            _ => None,
        }
    }

    fn prepare(&mut self, work: impl FnOnce() -> Result<Planned> + Send + 'static) {
        self.step = WizardPage::Planning(Planning(Task::spawn(&self.waker, |send| send(work()))));
    }

    fn plan(&mut self, run: impl FnOnce() -> Result<Run> + Send + 'static) {
        self.prepare(|| {
            let run = run()?;
            let judged = run.judge()?;
            Ok(Planned::Plan((run, judged).into()))
        });
    }

    fn submit(&mut self, store: &StoreView) {
        let Some(page) = &mut self.form else { return };
        let (command, (source, form, reason)) = match page.request(store) {
            Ok(request) => (page.command, request),
            Err(error) => return page.error = Some(error.to_string()),
        };
        let (engine, store) = (self.engine.clone(), store.clone());
        if command.is_operation() {
            return self.plan(move || {
                Run::begin(&engine, &source, &command, &form, RunOptions { reason, ..RunOptions::default() })
            });
        }
        let line = self.command_line().unwrap_or_default();
        self.prepare(move || answer::ask(&command, &form, &store, &source, &line).map(|it| Planned::Answer(it.into())));
    }

    fn end(&mut self, tone: Tone, text: &str) {
        let mut styled = StyledText::default();
        styled.block(tone, "", &format!("{}{text}", tone.sign())).line(Tone::Plain, "").append(&self.history);
        self.step = WizardPage::End(Scroll::new(styled));
    }

    pub fn catch_up(&mut self) {
        match &mut self.step {
            WizardPage::Planning(Planning(task)) => match task.next() {
                Some(Ok(Planned::Answer(answer))) => (self.step, self.answered) = (WizardPage::End(answer.0), answer.1),
                Some(Ok(Planned::Plan(planned))) => self.review(planned.0, planned.1),
                Some(Err(error)) => match &mut self.form {
                    Some(page) => (page.error, self.step) = (Some(error.to_string()), WizardPage::Form),
                    None => self.end(Tone::Bad, &error.to_string()),
                },
                None => {}
            },
            WizardPage::Running(running) => {
                let Some((run, reached)) = running.catch_up() else { return };
                let is_detaching = running.is_detaching();
                // Newest first, so that a closing proof is not below the fold.
                self.history = running.account().line(Tone::Plain, "").append(&self.history).clone();
                match reached {
                    Ok(StageOutcome::NextStage) if is_detaching => _ = self.stop(),
                    Ok(StageOutcome::NextStage) => self.plan(|| Ok(run)),
                    Ok(StageOutcome::End) => self.end(Tone::Good, &format!("Done: {}", run.outline().title)),
                    Ok(StageOutcome::Waiting(what)) => {
                        self.end(Tone::Busy, &format!("Not finished: {what}. Resume it from :ops"))
                    }
                    Err(error) => self.end(Tone::Bad, &error.to_string()),
                }
            }
            WizardPage::Form | WizardPage::Review(_) | WizardPage::End(_) => {}
        }
    }

    fn review(&mut self, run: Run, judged: Judged) {
        // A later stage is reviewed only if it does or loses more than the user has consented to.
        if self.has_run() && !judged.is_refused() && !judged.needs_consent() {
            return self.execute(run, judged, None);
        }
        self.step = WizardPage::Review(Confirmation::new(run, judged, &self.engine.registry).into());
    }

    fn execute(&mut self, run: Run, judged: Judged, consent: Option<crate::engine::Consent>) {
        self.form = None;
        self.step = WizardPage::Running(Running::start(run, judged, consent, &self.waker));
    }

    /// A stage that is writing is told to stop at its next wait before the console may quit.
    pub fn should_finish_first(&self) -> bool {
        matches!(&self.step, WizardPage::Running(running) if !running.detach())
    }

    pub fn answered_rows(&self) -> &[Row] {
        if matches!(self.step, WizardPage::End(_)) { &self.answered } else { &[] }
    }

    pub fn has_run(&self) -> bool {
        !self.history.0.is_empty()
    }

    pub fn take_copy(&mut self) -> Option<String> {
        self.copied.take()
    }

    /// Says whether the wizard stays open.
    pub fn handle(&mut self, event: &Event, key: &str, action: Option<KeyAction>, store: &StoreView) -> bool {
        match (&mut self.step, key, action) {
            (WizardPage::Form, ..) => match FORM.action(key) {
                Some(FormKey::Cancel) => return false,
                Some(FormKey::Submit) => self.submit(store),
                key => self.form.iter_mut().for_each(|page| page.handle(event, key, store)),
            },
            (WizardPage::Running(running), ..) if RUNNING.action(key).is_some() => _ = running.detach(),
            (WizardPage::Planning(_) | WizardPage::End(_), _, Some(KeyAction::Back)) => return self.back(),
            (WizardPage::End(_), "enter", _) => return false,
            (WizardPage::End(scroll), _, Some(KeyAction::Move(motion))) => scroll.go(motion),
            (WizardPage::End(scroll), _, Some(KeyAction::Copy)) => self.copied = Some(scroll.text()),
            (WizardPage::Review(confirmation), ..) => match confirmation.handle(event, key, action) {
                ReviewChoice::Stay => {}
                ReviewChoice::CopyPage => self.copied = Some(confirmation.scroll.text()),
                ReviewChoice::CopyCommand => self.copied = self.command_line(),
                ReviewChoice::Back => {
                    self.form.iter_mut().for_each(|page| page.set_reason(confirmation.reason()));
                    return self.back();
                }
                ReviewChoice::Cancel => return self.stop(),
                choice => {
                    let WizardPage::Review(confirmation) = std::mem::replace(&mut self.step, WizardPage::Form) else {
                        return true;
                    };
                    let (mut run, judged, consent) = confirmation.conclude();
                    match choice {
                        ReviewChoice::BreakGlass(rule) => {
                            run.options.waiver = Some(rule.into());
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
            self.step = WizardPage::Form;
            return true;
        }
        !matches!(self.step, WizardPage::End(_)) && self.stop()
    }

    /// Leaving between stages is said, and never passed off as a plain cancel.
    fn stop(&mut self) -> bool {
        if self.has_run() {
            self.end(Tone::Busy, "Stopped between stages. Resume or undo it from :ops");
        }
        self.has_run()
    }
}
