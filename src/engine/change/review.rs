//! A judged plan as the user reads it before confirming, in either front end.

use serde_json::{Value, json};
use similar::TextDiff;

use super::{Judged, Loss, Run, Section, Step, VerdictKind, loss_tree};
use crate::engine::{Registry, StyledText, Tone};
use crate::sources::{Action, Write, without_volatile_fields};
use crate::text::{count, sanitize, truncated_list};

impl Run {
    pub fn review(&self, judged: &Judged) -> StyledText {
        let (outline, registry) = (self.outline(), self.live.registry());
        let mut page = StyledText::default();
        page.line(Tone::Heading, &outline.title);
        page.line(Tone::Plain, format!("on {} ({}) as {}", self.entry.source, self.entry.server, judged.user.username));
        if outline.stages.len() > 1 {
            let (number, stages) = (judged.stage + 1, outline.stages.len());
            page.line(Tone::Plain, format!("stage {number} of {stages}: {}", outline.stages[judged.stage]));
        }
        // A refusal is the news. Otherwise what is lost is, and a small screen shows only the top.
        if judged.is_refused() {
            add_verdicts(&mut page, judged, registry);
        }
        let losses = &judged.plan.losses;
        if !losses.is_empty() {
            let unseen = &judged.plan.unseen;
            let more =
                unseen.first().map(|_| format!(", and perhaps unseen {}", truncated_list(unseen))).unwrap_or_default();
            page.heading(Tone::Bad, format!("Would be DELETED: {}{more}", count(losses.len(), "object")));
            for line in loss_tree(losses) {
                page.line(Tone::Plain, format!("  {line}"));
            }
        }
        if !judged.is_refused() {
            add_verdicts(&mut page, judged, registry);
        }
        for section in judged.plan.sections.iter().filter(|section| !section.lines.is_empty()) {
            page.heading(if section.tone == Tone::Plain { Tone::Heading } else { section.tone }, &section.heading);
            for line in &section.lines {
                page.line(Tone::Plain, format!("  {line}"));
            }
        }
        page.heading(Tone::Heading, if judged.plan.steps.is_empty() { "Nothing to do" } else { "Steps" });
        for (index, step) in judged.plan.steps.iter().enumerate() {
            let untried = if matches!(step, Step::DeferredWrite(_)) { " (no dry run)" } else { "" };
            page.line(Tone::Plain, format!("  {}. {}{untried}", index + 1, step.summary()));
            for line in step_diff(registry, step).lines() {
                let tone = match line.chars().next() {
                    Some('+') => Tone::Good,
                    Some('-') => Tone::Bad,
                    _ => Tone::Muted,
                };
                page.line(tone, format!("     {line}"));
            }
        }
        page
    }

    pub fn review_json(&self, judged: &Judged) -> Value {
        let (outline, registry) = (self.outline(), self.live.registry());
        let step = |step: &Step| json!({"summary": sanitize(&step.summary()), "diff": step_diff(registry, step)});
        let loss = |loss: &Loss| json!({"object": loss.object, "note": sanitize(&loss.note)});
        let section = |section: &Section| {
            let lines: Vec<_> = section.lines.iter().map(|line| sanitize(line)).collect();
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

fn add_verdicts(page: &mut StyledText, judged: &Judged, registry: &Registry) {
    if !judged.verdicts.is_empty() {
        page.heading(Tone::Heading, "Verdicts");
    }
    for verdict in &judged.verdicts {
        let (tone, waived) = match verdict.ruling {
            VerdictKind::Passed => (Tone::Good, ""),
            VerdictKind::Refused => (Tone::Bad, ""),
            VerdictKind::Unknown | VerdictKind::Untested => (Tone::Unknown, ""),
            VerdictKind::Waived => (Tone::Warn, " WAIVED"),
        };
        page.line(tone, format!("  {}{}{waived}: {}", tone.sign(), verdict.check, verdict.message));
    }
    for rule in registry.rules().filter(|rule| judged.verdicts.iter().any(|it| it.blocks() && it.check == rule.id)) {
        page.line(Tone::Plain, format!("  Next: {}", rule.remedy));
    }
}

fn step_diff(registry: &Registry, step: &Step) -> String {
    match step {
        Step::Write(write) | Step::DeferredWrite(write) => write_diff(registry, write),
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
        let mut object = without_volatile_fields(object);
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
