//! The shoots that depend on a seed or a cloud profile that a plan deletes.

use super::{CORE, Shoot};
use crate::engine::{LiveReader, Plan, Result, Section, Tone};
use crate::sources::{Object, Scope};

pub fn shoots_affected(live: &LiveReader, plan: &Plan) -> Result<Vec<Section>> {
    let mut sections = Vec::new();
    for loss in &plan.losses {
        let (lost, is_seed) = (&loss.object, loss.is(CORE, "Seed"));
        let heading = match () {
            () if is_seed => format!("{lost} hosts the control planes of these shoots; migrate them first"),
            () if loss.is(CORE, "CloudProfile") || loss.is(CORE, "NamespacedCloudProfile") => {
                format!("{lost} is the profile of these shoots")
            }
            () => continue,
        };
        let depends = |shoot: &Shoot| match is_seed {
            true => shoot.seeds().any(|name| *name == lost.key.name),
            false => shoot.profile() == *lost,
        };
        let shoots = live.list::<Shoot>(&Scope::within(&lost.key.namespace))?;
        let affected = shoots.iter().filter(|shoot| depends(shoot)).map(|shoot| shoot.reference());
        sections.push(Section::new(Tone::Bad, heading, affected));
    }
    Ok(sections)
}
