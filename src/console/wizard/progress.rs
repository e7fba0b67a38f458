//! A stage as it runs.

use std::cmp;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crate::console::task::{Task, Waker};
use crate::engine::{
    Consent, Judged, Progress, Recovery, Result, Run, RunObserver, StageOutcome, StyledText, Tone, checklist,
};

enum Message {
    Progress(Progress),
    Ended(Box<(Run, Result<StageOutcome>)>),
}

pub struct Running {
    heading: StyledText,
    closing: StyledText,
    stages: StyledText,
    steps: Vec<String>,
    finished: usize,
    pending: String,
    detach: Arc<AtomicBool>,
    task: Task<Message>,
}

impl Running {
    pub fn start(mut run: Run, judged: Judged, consent: Option<Consent>, waker: &Waker) -> Self {
        let (outline, record) = (run.outline(), run.record());
        let (mut heading, mut closing) = (StyledText::default(), StyledText::default());
        let number = if record.stages > 1 {
            format!("Stage {} of {}: ", record.stage + 1, record.stages)
        } else {
            String::new()
        };
        heading.line(Tone::Heading, format!("{number}{} on {}", outline.stages[record.stage], record.source));
        let stages = if record.stages > 1 { checklist(&run, &judged) } else { StyledText::default() };
        // A stage that needed no consent has had no review page, so what it has to say is shown here.
        for section in judged.plan.sections.iter().filter(|section| consent.is_none() && !section.lines.is_empty()) {
            closing.line(section.tone, format!("  {}", section.heading));
            for line in &section.lines {
                closing.line(Tone::Plain, format!("    {line}"));
            }
        }
        let (steps, detach) = (
            judged.plan.steps.iter().map(|step| step.summary(&record.source)).collect(),
            Arc::new(AtomicBool::new(false)),
        );
        // A stage that rolls back when it times out must be allowed to.
        let (flag, timeout) = (detach.clone(), (judged.plan.recovery != Recovery::RollBack).then_some(Duration::MAX));
        let task = Task::spawn(waker, move |send| {
            let observer =
                RunObserver { report: &|progress| send(Message::Progress(progress)), timeout, detach: &flag };
            let reached = run.confirm(judged, consent).and_then(|confirmed| run.execute(confirmed, &observer));
            send(Message::Ended((run, reached).into()));
        });
        Self { heading, closing, stages, steps, finished: 0, pending: String::new(), detach, task }
    }

    /// Asks it to stop at its next wait, and says whether that had been asked before.
    pub fn detach(&self) -> bool {
        self.detach.swap(true, Ordering::Relaxed)
    }

    pub fn is_detaching(&self) -> bool {
        self.detach.load(Ordering::Relaxed)
    }

    pub fn catch_up(&mut self) -> Option<(Run, Result<StageOutcome>)> {
        loop {
            match self.task.next()? {
                Message::Progress(Progress::Started(_)) => self.pending.clear(),
                Message::Progress(Progress::Pending(_, pending)) => self.pending = pending,
                Message::Progress(Progress::Finished(step)) => self.finished = step + 1,
                Message::Progress(Progress::Warning(warning)) => {
                    _ = self.closing.line(Tone::Warn, format!("  {}{warning}", Tone::Warn.sign()))
                }
                Message::Ended(ended) => return Some(*ended),
            }
        }
    }

    /// The steps from a few before the current one on, then where the stage stands among the others.
    pub fn window(&self, height: usize) -> StyledText {
        let mut styled = self.lines(self.finished.saturating_sub(height / 4), height);
        styled.append(&self.stages);
        styled
    }

    pub fn account(&self) -> StyledText {
        self.lines(0, usize::MAX)
    }

    fn lines(&self, skip: usize, take: usize) -> StyledText {
        let mut styled = self.heading.clone();
        for (index, step) in self.steps.iter().enumerate().skip(skip).take(take) {
            let tone = tone_at(index, self.finished);
            styled.line(tone, format!("  {:<2}{step}", tone.sign()));
            if tone == Tone::Busy && !self.pending.is_empty() {
                styled.line(Tone::Plain, format!("      {}", self.pending));
            }
        }
        if self.steps.is_empty() && self.closing.0.is_empty() {
            styled.line(Tone::Good, "  ✓ nothing to change");
        }
        styled.append(&self.closing);
        styled
    }
}

fn tone_at(index: usize, current: usize) -> Tone {
    match index.cmp(&current) {
        cmp::Ordering::Less => Tone::Good,
        cmp::Ordering::Equal => Tone::Busy,
        cmp::Ordering::Greater => Tone::Muted,
    }
}
