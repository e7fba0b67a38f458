//! A judged plan as the user reads it before confirming, in either front end.

use std::cmp::Ordering;

use itertools::Itertools;
use serde_json::{Value, json};

use super::{Judged, Run, VerdictKind};
use crate::engine::{ClusterWrite, Loss, Plan, Registry, Section, Step, StyledText, Tone, is_own_crd, loss_tree};
use crate::text::{count, sanitize, truncated_list};

pub fn review(run: &Run, judged: &Judged) -> StyledText {
    let (outline, record, registry) = (run.outline(), run.record(), run.registry());
    let caller =
        judged.actor.caller.as_ref().map(|it| format!(", impersonated by {}", it.username)).unwrap_or_default();
    let mut page = StyledText::default();
    page.line(Tone::Heading, &outline.title);
    page.line(
        Tone::Plain,
        format!("on {} ({}) as {}{caller}", record.source, record.server, judged.actor.user.username),
    );
    if record.stages > 1 {
        page.line(
            Tone::Plain,
            format!("stage {} of {}: {}", record.stage + 1, record.stages, outline.stages[record.stage]),
        );
    }
    // A small screen shows only the top.
    add_verdicts(&mut page, judged, registry);
    add_losses(&mut page, judged, &record.source);
    if record.stages > 1 {
        page.line(Tone::Plain, "");
        page.append(&checklist(run, judged));
    }
    let mut shown = Vec::new();
    for section in new_sections(&judged.plan, &mut shown) {
        page.heading(if section.tone == Tone::Plain { Tone::Heading } else { section.tone }, &section.heading);
        section.lines.iter().for_each(|line| _ = page.line(Tone::Plain, format!("  {line}")));
    }
    if judged.later.is_empty() {
        page.heading(Tone::Heading, if judged.plan.steps.is_empty() { "Nothing to do" } else { "Steps" });
        add_steps(&mut page, run, &judged.plan);
        return page;
    }
    let heading = |offset: usize| {
        let index = record.stage + offset;
        format!("Stage {} of {}: {}", index + 1, record.stages, outline.stages[index])
    };
    add_steps(page.heading(Tone::Heading, heading(0)), run, &judged.plan);
    for (offset, stage) in (1..).zip(&judged.later) {
        page.heading(Tone::Heading, heading(offset));
        match &stage.plan {
            Ok(plan) if plan.is_blank() && !plan.objections.is_empty() => _ = page.line(Tone::Bad, "  Refused."),
            Ok(plan) if plan.is_blank() => _ = page.line(Tone::Muted, "  No change is expected."),
            Ok(plan) => {
                for section in new_sections(plan, &mut shown) {
                    page.line(section.tone, format!("  {}", section.heading));
                    section.lines.iter().for_each(|line| _ = page.line(Tone::Plain, format!("    {line}")));
                }
                add_steps(&mut page, run, plan);
            }
            Err(error) => _ = page.line(Tone::Unknown, format!("  {}Not known yet: {error}", Tone::Unknown.sign())),
        }
    }
    page
}

/// Every stage, done or to come, with the clusters that it changes if there are several.
pub fn checklist(run: &Run, judged: &Judged) -> StyledText {
    let (record, mut page) = (run.record(), StyledText::default());
    let plans = [Some(&judged.plan)].into_iter().chain(judged.later.iter().map(|it| it.plan.as_ref().ok()));
    let sources_of = |plan: &Plan| plan.steps.iter().filter_map(Step::source).unique().cloned().collect_vec();
    let places = plans.map(|plan| plan.map(sources_of).unwrap_or_default()).collect_vec();
    let spans_clusters = places.iter().flatten().any(|source| *source != record.source);
    page.heading(Tone::Heading, "Stages");
    for (index, title) in run.outline().stages.iter().enumerate() {
        let (tone, sign) = match index.cmp(&record.stage) {
            Ordering::Less => (Tone::Good, Tone::Good.sign()),
            Ordering::Equal => (Tone::Busy, Tone::Busy.sign()),
            Ordering::Greater => (Tone::Plain, "○ "),
        };
        let place =
            index.checked_sub(record.stage).and_then(|at| places.get(at)).filter(|it| spans_clusters && !it.is_empty());
        page.line(
            tone,
            format!("  {sign}{title}{}", place.map(|it| format!(" ({})", it.join(", "))).unwrap_or_default()),
        );
    }
    page
}

pub fn review_json(run: &Run, judged: &Judged) -> Value {
    let (outline, record, registry) = (run.outline(), run.record(), run.registry());
    let steps = |plan: &Plan| -> Value {
        let step = |it: &Step| json!({"summary": sanitize(&it.summary(&record.source)), "diff": safe_lines(&it.diff(registry))});
        plan.steps.iter().map(step).collect()
    };
    let impact = |plan: &Plan| -> Value {
        let lines = |section: &Section| section.lines.iter().map(|line| sanitize(line).into_owned()).collect_vec();
        new_sections(plan, &mut Vec::new())
            .iter()
            .map(|it| json!({"heading": it.heading, "lines": lines(it)}))
            .collect()
    };
    let later = judged.later.iter().map(|stage| match &stage.plan {
        Ok(plan) => json!({"title": stage.title, "impact": impact(plan), "steps": steps(plan)}),
        Err(error) => json!({"title": stage.title, "unknown": sanitize(&error.to_string())}),
    });
    let loss = |loss: &Loss| json!({"object": loss.object, "note": sanitize(&loss.note)});
    json!({
        "id": record.id,
        "title": outline.title,
        "source": record.source,
        "user": judged.actor.user.username,
        "stages": outline.stages,
        "stage": record.stage + 1,
        "refused": judged.is_refused(),
        "verdicts": judged.verdicts,
        "deleted": judged.plans().flat_map(|plan| &plan.losses).map(loss).collect::<Value>(),
        "impact": impact(&judged.plan),
        "steps": steps(&judged.plan),
        "later": later.collect::<Value>(),
        "digest": judged.document.digest(),
        "plan": judged.document,
    })
}

fn safe_lines(text: &str) -> String {
    text.lines().map(|line| format!("{}\n", sanitize(line))).collect()
}

/// Those of its sections that say something, and that no earlier stage has said already.
fn new_sections<'a>(plan: &'a Plan, shown: &mut Vec<&'a Section>) -> Vec<&'a Section> {
    let start = shown.len();
    for section in plan.sections.iter().filter(|section| !section.lines.is_empty()) {
        if !shown.contains(&section) {
            shown.push(section);
        }
    }
    shown[start..].into()
}

fn add_losses(page: &mut StyledText, judged: &Judged, home: &str) {
    let lines = judged.plans().flat_map(|plan| loss_tree(&plan.losses, home)).collect_vec();
    let unseen = truncated_list(judged.plans().flat_map(|plan| &plan.unseen).unique());
    let more = if unseen.is_empty() { unseen } else { format!(", and perhaps unseen {unseen}") };
    if !lines.is_empty() {
        page.heading(Tone::Bad, format!("Would be DELETED: {}{more}", count(lines.len(), "object")));
    }
    lines.iter().for_each(|line| _ = page.line(Tone::Plain, format!("  {line}")));
}

fn add_steps(page: &mut StyledText, run: &Run, plan: &Plan) {
    for (number, step) in (1..).zip(&plan.steps) {
        let untried = if step.change().is_some_and(|it: &ClusterWrite| it.deferred) { " (no dry run)" } else { "" };
        page.line(Tone::Plain, format!("  {number}. {}{untried}", step.summary(&run.record().source)));
        // Its schema would push the changes that matter off the screen.
        let is_schema = step.change().is_some_and(|it: &ClusterWrite| is_own_crd(&it.write.object.json));
        for line in step.diff(run.registry()).lines().filter(|_| !is_schema) {
            let tone = match line.chars().next() {
                Some('+') => Tone::Good,
                Some('-') => Tone::Bad,
                _ => Tone::Muted,
            };
            page.line(tone, format!("     {line}"));
        }
    }
    for write in &plan.predicted {
        page.line(Tone::Muted, format!("  → its controller will then {} {}", write.verb(), write.target()));
    }
}

fn add_verdicts(page: &mut StyledText, judged: &Judged, registry: &Registry) {
    if !judged.verdicts.is_empty() {
        page.heading(Tone::Heading, "Verdicts");
    }
    for verdict in &judged.verdicts {
        let (tone, waived) = match verdict.kind {
            VerdictKind::Passed => (Tone::Good, ""),
            VerdictKind::Refused => (Tone::Bad, ""),
            VerdictKind::Unknown | VerdictKind::Untested => (Tone::Unknown, ""),
            VerdictKind::Warned => (Tone::Warn, ""),
            VerdictKind::Waived => (Tone::Warn, " WAIVED"),
        };
        page.line(tone, format!("  {}{}{waived}: {}", tone.sign(), verdict.check, verdict.message));
    }
    for rule in registry.rules().filter(|rule| judged.verdicts.iter().any(|it| it.blocks() && it.check == rule.id)) {
        page.line(Tone::Plain, format!("  Next: {}", rule.remedy));
    }
}
