//! Shoots whose last operation failed.

use super::Shoot;
use crate::engine::{Rule, RuleResult, Severity, StoreQuery, StoreView};
use crate::sources::{Projection, Source};
use crate::text::{excerpt, for_how_long};

pub fn rule() -> Rule {
    Rule {
        id: "shoot-failing",
        severity: Severity::Warning,
        summary: "no shoot's last operation has failed",
        explanation: "In state Error, gardenlet goes on retrying. In state Failed it has given up, and does nothing \
                      more until the shoot's spec changes or it is told to retry. The message is Gardener's own.",
        remedy: "Fix the cause. If the state is Failed, annotate the shoot with gardener.cloud/operation=retry.",
        is_about_health: true,
        findings: Some(StoreQuery { kinds: &[Shoot::KIND], answer: failing }),
        ..Rule::default()
    }
}

fn failing(_: &StoreView, source: &Source, result: &mut RuleResult) {
    for shoot in source.all::<Shoot>() {
        let last = &shoot.status.last_operation;
        if ["Error", "Failed"].contains(&last.state.as_str()) {
            let since = for_how_long(last.last_update_time);
            result.report(
                shoot,
                format!("{} is in state {}{since}: {}", last.r#type, last.state, excerpt(&last.description)),
            );
        }
    }
}
