//! What could not be seen, and what to do about it.

use itertools::Itertools;

use crate::engine::{Gap, Prose, Tone};
use crate::text::some_of;

/// One line for each source and cause.
pub fn describe(gaps: &[Gap]) -> Prose {
    let mut prose = Prose::default();
    let causes = gaps.iter().into_group_map_by(|gap| (gap.loading, &gap.source, &gap.reason));
    for ((loading, source, reason), gaps) in causes.into_iter().sorted_by_key(|(cause, _)| *cause) {
        let tone = if loading { Tone::Busy } else { Tone::Warn };
        let way_out = if reason.starts_with("login needed") { "; press L to log in" } else { "" };
        let kinds = some_of(gaps.iter().map(|gap| gap.kind));
        prose.line(tone, format!("{}{source}: {reason}{way_out} ({kinds})", tone.sign()));
    }
    prose
}
