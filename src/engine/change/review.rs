//! A judged plan as the user reads it before confirming, in either front end.

use serde_json::{Value, json};
use similar::TextDiff;

use super::{Judged, Loss, Ruling, Run, Section, Step, loss_tree};
use crate::engine::{Prose, Registry, Tone};
use crate::sources::{Action, Write, essence};
use crate::text::{count, inert, some_of};

impl Run {
    pub fn review(&self, judged: &Judged) -> Prose {
        let (outline, registry) = (self.outline(), self.live.registry());
        let mut prose = Prose::default();
        prose.line(Tone::Heading, &outline.title);
        prose
            .line(Tone::Plain, format!("on {} ({}) as {}", self.entry.source, self.entry.server, judged.user.username));
        if outline.stages.len() > 1 {
            let (number, stages) = (judged.stage + 1, outline.stages.len());
            prose.line(Tone::Plain, format!("stage {number} of {stages}: {}", outline.stages[judged.stage]));
        }
        // A refusal is the news. Otherwise what is lost is, and a small screen shows only the top.
        if judged.is_refused() {
            add_verdicts(&mut prose, judged, registry);
        }
        let losses = &judged.plan.losses;
        if !losses.is_empty() {
            let unseen = &judged.plan.unseen;
            let more = unseen.first().map(|_| format!(", and perhaps unseen {}", some_of(unseen))).unwrap_or_default();
            prose.heading(Tone::Bad, format!("Would be DELETED: {}{more}", count(losses.len(), "object")));
            for line in loss_tree(losses) {
                prose.line(Tone::Plain, format!("  {line}"));
            }
        }
        if !judged.is_refused() {
            add_verdicts(&mut prose, judged, registry);
        }
        for section in judged.plan.sections.iter().filter(|section| !section.lines.is_empty()) {
            prose.heading(if section.tone == Tone::Plain { Tone::Heading } else { section.tone }, &section.heading);
            for line in &section.lines {
                prose.line(Tone::Plain, format!("  {line}"));
            }
        }
        prose.heading(Tone::Heading, if judged.plan.steps.is_empty() { "Nothing to do" } else { "Steps" });
        for (index, step) in judged.plan.steps.iter().enumerate() {
            let untried = if matches!(step, Step::Sequel(_)) { " (no dry run)" } else { "" };
            prose.line(Tone::Plain, format!("  {}. {}{untried}", index + 1, step.summary()));
            for line in step_diff(registry, step).lines() {
                let tone = match line.chars().next() {
                    Some('+') => Tone::Good,
                    Some('-') => Tone::Bad,
                    _ => Tone::Muted,
                };
                prose.line(tone, format!("     {line}"));
            }
        }
        prose
    }

    pub fn review_json(&self, judged: &Judged) -> Value {
        let (outline, registry) = (self.outline(), self.live.registry());
        let step = |step: &Step| json!({"summary": inert(&step.summary()), "diff": step_diff(registry, step)});
        let loss = |loss: &Loss| json!({"object": loss.object, "note": inert(&loss.note)});
        let section = |section: &Section| {
            let lines: Vec<_> = section.lines.iter().map(|line| inert(line)).collect();
            json!({"heading": section.heading, "lines": lines})
        };
        let plan = &judged.plan;
        let shown = plan.sections.iter().filter(|section| !section.lines.is_empty());
        json!({
            "id": self.entry.id,
            "title": outline.title,
            "source": self.entry.source,
            "user": judged.user.username,
            "stages": outline.stages,
            "stage": judged.stage + 1,
            "refused": judged.is_refused(),
            "verdicts": judged.verdicts,
            "deleted": plan.losses.iter().map(loss).collect::<Value>(),
            "impact": shown.map(section).collect::<Value>(),
            "steps": plan.steps.iter().map(step).collect::<Value>(),
        })
    }
}

fn add_verdicts(prose: &mut Prose, judged: &Judged, registry: &Registry) {
    if !judged.verdicts.is_empty() {
        prose.heading(Tone::Heading, "Verdicts");
    }
    for verdict in &judged.verdicts {
        let (tone, waived) = match verdict.ruling {
            Ruling::Passed => (Tone::Good, ""),
            Ruling::Refused => (Tone::Bad, ""),
            Ruling::Unknown | Ruling::Untested => (Tone::Unknown, ""),
            Ruling::Waived => (Tone::Warn, " WAIVED"),
        };
        prose.line(tone, format!("  {}{}{waived}: {}", tone.sign(), verdict.check, verdict.message));
    }
    for rule in registry.rules().filter(|rule| judged.verdicts.iter().any(|it| it.blocks() && it.check == rule.id)) {
        prose.line(Tone::Plain, format!("  Next: {}", rule.remedy));
    }
}

fn step_diff(registry: &Registry, step: &Step) -> String {
    match step {
        Step::Write(write) | Step::Sequel(write) => write_diff(registry, write),
        Step::Commit(_, account) => account.clone(),
        Step::Apic(edit) => edit.diff(),
        Step::Save(..) | Step::Wait(_) => String::new(),
    }
}

fn write_diff(registry: &Registry, write: &Write) -> String {
    if write.action == Action::Delete {
        return String::new();
    }
    let yaml = |object: &Value| {
        let mut object = essence(object);
        object.sort_all_objects();
        registry.redacted_yaml(&object)
    };
    text_diff(&write.before().map(yaml).unwrap_or_default(), &write.after().as_ref().map(yaml).unwrap_or_default())
}

fn text_diff(before: &str, after: &str) -> String {
    let diff = TextDiff::from_lines(before, after);
    let mut unified = diff.unified_diff();
    let hunks = unified.context_radius(2).iter_hunks().map(|hunk| {
        hunk.iter_changes().map(|change| format!("{}{}\n", change.tag(), change.value().trim_end())).collect::<String>()
    });
    hunks.collect::<Vec<_>>().join(" ...\n")
}
