//! What could not be seen, and what to do about it.

use itertools::Itertools;

use crate::engine::{Gap, Prose, Tone};

/// One line for each source and cause.
pub fn describe(gaps: &[Gap]) -> Prose {
    let mut prose = Prose::default();
    let sorted = gaps.iter().sorted_by_key(|gap| (gap.loading, &gap.source, &gap.reason));
    for (Gap { loading, needs_login, source, reason, .. }, kinds) in Gap::by_cause(sorted) {
        let tone = if *loading { Tone::Busy } else { Tone::Warn };
        let way_out = if *needs_login { "; press L to log in" } else { "" };
        prose.line(tone, format!("{}{source}: {reason}{way_out} ({kinds})", tone.sign()));
    }
    prose
}
