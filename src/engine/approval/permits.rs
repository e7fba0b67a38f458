//! What an approval lets through the API server. The policy in `areas/platform/approval` spells a request the same way.

use std::collections::HashMap;

use crate::engine::{Content, StageDocument};

/// One line for each write that these stages send to a cluster under break-glass:
/// `RULE OPERATION Kind.group [NAMESPACE/]NAME [SUBRESOURCE] UID GENERATION`.
///
/// A deletion ends its UID and an update its generation, so each line can be used only once.
pub fn permits(stages: &[StageDocument], cluster: &str) -> Vec<String> {
    let mut permits = Vec::new();
    for (stage, rule) in stages.iter().filter_map(|stage| Some((stage, stage.waives.as_ref()?))) {
        let mut earlier_updates: HashMap<_, i64> = HashMap::new();
        for step in
            stage.steps.iter().filter(|it| it.backend.id == cluster && !matches!(it.content, Content::Condition(_)))
        {
            let (target, uid) = (&step.target, step.preconditions.uid.as_deref().unwrap_or_default());
            let generation = step.preconditions.generation.as_ref().and_then(|it| it.parse::<i64>().ok());
            match (step.verb.as_str(), generation) {
                ("create", _) => permits.push(format!("{rule} CREATE {target}")),
                ("delete", _) => permits.push(format!("{rule} DELETE {target} {uid}")),
                // Each was planned on the object as it was before the stage.
                (_, Some(planned_on)) => {
                    let earlier = earlier_updates.entry(uid).or_default();
                    let generations = planned_on..=planned_on.saturating_add(*earlier);
                    permits.extend(generations.map(|it| format!("{rule} UPDATE {target} {uid} {it}")));
                    *earlier += 1;
                }
                (_, None) => {}
            }
        }
    }
    permits
}
