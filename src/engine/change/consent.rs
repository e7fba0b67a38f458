//! A judged plan, and the consent that lets it run.

use std::sync::Arc;
use std::time::SystemTime;

use itertools::Itertools;

use super::{Verdict, VerdictKind};
use crate::engine::{Plan, PlanDocument, Result, Rule, Sharing};
use crate::sources::Actor;
use crate::text::{Str, truncated_list};

/// What the user adds to a request for a change.
#[derive(Clone, Debug, Default)]
pub struct RunOptions {
    pub reason: String,
    /// The one rule to waive.
    pub waiver: Option<String>,
    /// Only show and judge; record nothing.
    pub dry_run: bool,
}

impl RunOptions {
    /// A dry run needs no reason of the user's.
    pub fn stated_reason(&self) -> &str {
        if self.dry_run && self.reason.trim().is_empty() { "dry run" } else { self.reason.trim() }
    }
}

/// A stage after the next one, planned on the state that those before it will leave.
pub struct LaterStage {
    pub title: String,
    pub plan: Result<Plan>,
}

pub struct Judged {
    /// The next stage's.
    pub plan: Plan,
    /// Empty while the user's earlier consent covers the next stage, as there is then nothing to decide.
    pub later: Vec<LaterStage>,
    /// On all those stages.
    pub verdicts: Vec<Verdict>,
    pub actor: Arc<Actor>,
    pub document: PlanDocument,
    /// The user has consented to all that the next stage does and loses.
    pub(in crate::engine) covered: bool,
    pub(in crate::engine) sharing: Sharing,
    /// The target's name, as it must be typed.
    pub(in crate::engine) name: String,
    /// Wall-clock time, because a laptop's monotonic clock stops while it sleeps.
    pub(in crate::engine) shown: SystemTime,
}

pub enum Consent {
    /// A plain yes.
    Given,
    /// The target's name was typed.
    Named(String),
}

/// A plan that passed judging and was approved. Nothing else can be executed.
pub struct Confirmed {
    pub(super) judged: Judged,
    /// The user has just consented to the whole document.
    pub(super) is_new: bool,
}

impl Confirmed {
    /// The controller's consent was given when it was deployed, for changes to managed objects that no rule refuses.
    pub(in crate::engine) fn by_controller(judged: Judged) -> Self {
        Self { judged, is_new: false }
    }
}

impl Judged {
    /// The plans of the next stage and of those later ones that could be planned.
    pub fn plans(&self) -> impl Iterator<Item = &Plan> {
        std::iter::once(&self.plan).chain(self.later.iter().flat_map(|stage| &stage.plan))
    }

    pub fn is_refused(&self) -> bool {
        self.verdicts.iter().any(Verdict::blocks)
    }

    pub fn objections(&self) -> String {
        truncated_list(self.verdicts.iter().filter(|it| it.blocks()).map(|it| format!("{}: {}", it.check, it.message)))
    }

    /// The rule that break-glass waives in any of the stages.
    pub fn waived(&self) -> Option<&str> {
        self.verdicts.iter().find(|verdict| verdict.kind == VerdictKind::Waived).map(|verdict| verdict.check.as_str())
    }

    pub(super) fn waived_now(&self) -> Option<&Str> {
        self.document.stages.first()?.waives.as_ref()
    }

    /// The rule whose waiver would let the plan through, if there is one.
    pub fn waivable<'a>(&self, rules: impl IntoIterator<Item = &'a Rule>) -> Option<&'a Rule> {
        let blocking = self.verdicts.iter().filter(|verdict| verdict.blocks());
        let (check, kind) = blocking.map(|verdict| (&verdict.check, verdict.kind)).all_equal_value().ok()?;
        let can_be_waived = kind == VerdictKind::Refused && self.waived().is_none();
        rules.into_iter().find(|rule| rule.id == check && rule.waivable && can_be_waived)
    }

    pub fn needs_consent(&self) -> bool {
        self.name_to_type().is_some() || (!self.covered && self.plans().any(Plan::changes_anything))
    }

    /// The name that must be typed, if any stage is destructive or breaks glass.
    pub fn name_to_type(&self) -> Option<&str> {
        let is_dangerous = self.plans().any(Plan::is_destructive) || self.waived().is_some();
        (is_dangerous && !self.covered).then_some(&self.name)
    }

    /// Why this consent is not enough.
    pub fn lacks(&self, consent: Option<&Consent>, reason: &str) -> Option<String> {
        let name = &self.name;
        match consent {
            _ if self.is_refused() => Some(self.objections()),
            _ if self.waived().is_some() && !says_something(reason) => {
                Some("break-glass needs a reason that a colleague would understand, such as a ticket".into())
            }
            Some(Consent::Named(typed)) if typed != name => {
                Some(format!("\"{typed}\" is not the target's name, {name}"))
            }
            Some(Consent::Named(_)) => None,
            _ if self.name_to_type().is_some() => Some(format!("this plan needs its target's name: --confirm {name}")),
            None if self.needs_consent() => Some("this plan needs --yes".into()),
            _ => None,
        }
    }
}

/// Rules out "x", "xxxx" and "n/a". Bytes are counted because two Chinese characters make a word.
pub fn says_something(reason: &str) -> bool {
    let distinct = reason.to_lowercase().chars().filter(|c| c.is_alphanumeric()).unique().collect::<String>();
    distinct.len() > 3 || distinct.len() == 3 && reason.trim().len() > 3
}
