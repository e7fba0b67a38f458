//! What could not be seen, and what to do about it.

use itertools::Itertools;

use crate::engine::{Gap, StyledText, Tone};

/// One line for each source and cause.
pub fn describe(gaps: &[Gap]) -> StyledText {
    let mut styled = StyledText::default();
    let sorted = gaps.iter().sorted_by_key(|gap| (gap.loading, &gap.source, &gap.reason));
    for (Gap { loading, needs_login, source, reason, .. }, kinds) in Gap::by_cause(sorted) {
        let tone = if *loading { Tone::Busy } else { Tone::Warn };
        let next_step = if *needs_login { "; press L to log in" } else { "" };
        styled.line(tone, format!("{}{source}: {reason}{next_step} ({kinds})", tone.sign()));
    }
    styled
}
