//! Planning and judging an operation's next stage and, where the user has yet to consent, all the stages after it.

use std::time::SystemTime;

use itertools::Itertools;

use super::judge::{access_verdicts, judge_by_servers};
use super::{AnyJob, Cascades, Check, Judged, LaterStage, RunOptions, Verdict, VerdictKind, judge_by_rules};
use crate::engine::approval::{Gate, has_standing_approval};
use crate::engine::{
    LiveReader, OperationRecord, Plan, PlanDocument, Recovery, Result, SharedCopy, Sharing, StageDocument, Tone,
    if_allowed, lock_verdicts,
};
use crate::refuse;
use crate::sources::OPERATION_ANNOTATION;
use crate::text::Str;

pub struct Planner<'a> {
    /// With nothing remembered.
    pub live: LiveReader,
    pub record: &'a OperationRecord,
    pub job: &'a dyn AnyJob,
    pub options: &'a RunOptions,
}

fn waived(verdicts: &[Verdict]) -> Option<Str> {
    verdicts.iter().find(|verdict| verdict.kind == VerdictKind::Waived).map(|verdict| verdict.check.clone())
}

impl Planner<'_> {
    fn waiver(&self) -> Option<&str> {
        self.options.waiver.as_deref().or(self.job.waiver())
    }

    /// Judges the next stage, and the later ones unless the user's consent covers it.
    pub fn judge(&self, has_begun: bool) -> Result<Judged> {
        let mut judged = self.judge_next_stage()?;
        if !judged.covered || self.options.dry_run {
            self.add_later_stages(&mut judged, has_begun)?;
        }
        if !judged.is_refused() {
            judged.verdicts.extend(Gate::of(&self.live, &judged)?.verdicts);
        }
        let is_by_rule = |verdict: &Verdict| self.live.registry().rule(&verdict.check).is_ok();
        if !judged.is_refused() && !judged.verdicts.iter().any(is_by_rule) && judged.plans().any(Plan::changes_anything)
        {
            judged.verdicts.insert(0, Verdict::new(Check::RULES, VerdictKind::Passed, "the plan breaks no rule"));
        }
        Ok(judged)
    }

    pub fn judge_next_stage(&self) -> Result<Judged> {
        let (live, record, outline) = (&self.live, self.record, self.job.outline());
        if let Some(waiver) = self.waiver()
            && !live.registry().rule(waiver)?.waivable
        {
            refuse!("{waiver} can never be waived");
        }
        self.check_still_ours()?;
        let (mut plan, sharing) = (self.job.plan(record.stage, live)?, Sharing::of(live, record)?);
        plan.steps.splice(0..0, sharing.setup.steps.iter().cloned());
        plan.sections.splice(0..0, sharing.setup.sections.iter().cloned());
        self.check_earlier_runs(&mut plan)?;

        let (mut verdicts, impact) = judge_by_rules(live, &mut plan, self.waiver(), Cascades::Followed)?;
        plan.sections.extend(impact);
        verdicts.extend(lock_verdicts(live, record, &plan.losses)?);
        verdicts.extend(judge_by_servers(live, &plan, &verdicts, self.options)?);

        let (actor, title) = (live.actor()?, &outline.stages[record.stage]);
        let stage = StageDocument::of(live, record.stage + 1, title, &plan, waived(&verdicts))?;
        let approval = record.approval.as_ref().filter(|approval| approval.user == actor.user.username);
        // An operation of one stage has no later stage for its consent to carry over to.
        let covered = record.stages > 1 && approval.is_some_and(|approval| approval.plan.covers(&stage));
        let covered = covered && (stage.waives.is_none() || has_standing_approval(live, record, &stage)?);
        if approval.is_some() && record.stages > 1 && !covered {
            let news = "This stage does or loses something that the plan that you confirmed did not show.";
            plan.sections.insert(0, crate::engine::Section::new(Tone::Warn, "It needs your consent again", [news]));
        }
        let document = PlanDocument::new(record.operation.clone(), outline.target, vec![stage]);
        let (later, name, shown) = (Vec::new(), outline.name, SystemTime::now());
        Ok(Judged { plan, later, verdicts, actor, document, covered, sharing, name, shown })
    }

    fn check_still_ours(&self) -> Result<()> {
        if self.live.id()? != self.record.cluster {
            refuse!("{} is no longer the cluster that this was planned on", self.record.source);
        }
        let shared = self.record.shared.then(|| SharedCopy::read(&self.live, &self.record.id)?.record()).transpose()?;
        match shared {
            Some(Some(shared)) if shared.stage > self.record.stage => {
                refuse!("someone else has taken this operation further; resume it again")
            }
            Some(None) if !self.record.ending => refuse!("someone else has finished or undone this operation"),
            _ => Ok(()),
        }
    }

    /// Adds what the user must know about what became of earlier attempts.
    fn check_earlier_runs(&self, plan: &mut Plan) -> Result<()> {
        let repeats = plan.writes().filter(|write| self.record.written.contains(&write.object.meta.key()));
        let repeats = repeats.filter(|_| plan.recovery == Recovery::ResumeWithoutRepeats).map(|write| {
            format!(
                "the change to {} was made, and has been reversed since; `tenure ops abandon` closes this",
                write.target()
            )
        });
        plan.objections.extend(repeats.collect_vec());
        let annotated = if_allowed(self.live.find_all(&self.record.annotated))?.unwrap_or_default();
        if !annotated.is_empty() && annotated.iter().all(|it| it.meta.annotations.get(OPERATION_ANNOTATION).is_none()) {
            let advice =
                "A colleague may have finished or undone it with release 0.1. Check that the steps still apply.";
            plan.note(Tone::Warn, "Its target no longer has the annotation that it was given", [advice]);
        }
        Ok(())
    }

    /// Plans each later stage on the state that those before it will leave. An operation that cannot finish does not
    /// start, but one that has begun is not held up by a forecast.
    fn add_later_stages(&self, judged: &mut Judged, has_begun: bool) -> Result<()> {
        let mut live = self.live.after(&judged.plan)?;
        for (index, title) in self.job.outline().stages.into_iter().enumerate().skip(self.record.stage + 1) {
            let number = index + 1;
            let planned = self.job.plan(index, &live).and_then(|mut plan| {
                let (mut verdicts, impact) = judge_by_rules(&live, &mut plan, self.waiver(), Cascades::Followed)?;
                for source in plan.sources(live.name()) {
                    let (live, part) = (live.in_source(&source)?, plan.within(&source, live.name()));
                    if part.writes().next().is_some() {
                        let found = access_verdicts(&live, &part, waived(&verdicts).as_deref())?;
                        verdicts.extend(found.into_iter().filter(Verdict::blocks));
                    }
                }
                if !plan.losses.is_empty() {
                    verdicts.extend(lock_verdicts(&live, self.record, &plan.losses)?);
                }
                let document = StageDocument::of(&live, number, &title, &plan, waived(&verdicts))?;
                live = live.after(&plan)?;
                Ok((plan, verdicts, impact, document))
            });
            let place = format!("stage {number}");
            let plan = match planned {
                Ok((plan, verdicts, impact, document)) => {
                    let soften = |it: Verdict| {
                        if has_begun && it.blocks() { Verdict { kind: VerdictKind::Untested, ..it } } else { it }
                    };
                    let news = verdicts.into_iter().filter(|it| !judged.verdicts.contains(it)).collect_vec();
                    judged.verdicts.extend(news.into_iter().map(|it| soften(it).about(&place)));
                    judged.plan.sections.extend(impact);
                    judged.document.stages.push(document);
                    Ok(plan)
                }
                Err(error) => {
                    let message = format!("{place} cannot be planned yet, and will ask again: {error}");
                    judged.verdicts.push(Verdict::new(Check::READINESS, VerdictKind::Untested, &message));
                    let unknown = Some(crate::text::sanitize(&error.to_string()).into_owned());
                    judged.document.stages.push(StageDocument {
                        number,
                        title: title.clone(),
                        unknown,
                        ..Default::default()
                    });
                    Err(error)
                }
            };
            // What follows a stage that cannot run would only repeat its objections.
            let is_dead_end = !has_begun && plan.as_ref().is_ok_and(|it| !it.objections.is_empty());
            judged.later.push(LaterStage { title, plan });
            if is_dead_end {
                break;
            }
        }
        Ok(())
    }
}
