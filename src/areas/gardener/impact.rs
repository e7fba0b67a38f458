//! What depends on a seed that a plan deletes.

use super::{CORE, Shoot};
use crate::engine::{Live, Plan, Result, Section, Tone};
use crate::sources::{Lean, Scope};

pub fn shoots_hosted(live: &Live, plan: &Plan) -> Result<Vec<Section>> {
    let mut sections = Vec::new();
    for seed in plan.losses.iter().filter(|loss| loss.is(CORE, "Seed")).map(|loss| &loss.object) {
        let shoots = live.list::<Shoot>(&Scope::default())?;
        let hosted = shoots.iter().filter(|shoot| shoot.seeds().any(|name| *name == seed.key.name));
        sections.push(Section::new(
            Tone::Bad,
            format!("{seed} hosts the control planes of these shoots; migrate them first"),
            hosted.map(|shoot| Shoot::KIND.named(shoot.metadata.key())),
        ));
    }
    Ok(sections)
}
