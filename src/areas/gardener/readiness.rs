//! What Gardener's validator asks of an edit to a shoot's restrictions. It reads their native form only.

use super::landscape::Landscape;
use super::{Seed, Shoot};
use crate::sources::Key;

/// Why Gardener would refuse to turn one shoot into the other, on this seed.
pub fn refusal(landscape: &Landscape, [before, after]: [&Shoot; 2], seed: &str) -> Option<String> {
    let settings = landscape.settings;
    let seed = landscape.source.get::<Seed>(&Key::global(seed));
    let region = landscape.profile(after).and_then(|it| it.regions.iter().find(|it| it.name == after.spec.region));
    // If the names change at all, each that remains is checked.
    let [had, has] = [before, after].map(|it| it.restrictions(settings).native);
    let checked = || has.iter().filter(|_| had != has);
    let offers = [
        region.map(|it| (format!("region {}", it.name), it.offers(settings))),
        seed.map(|it| (format!("seed {}", it.metadata.name), it.offers(settings))),
    ];
    // Where neither form offers it, the rules say so.
    let by_label_only = offers.into_iter().flatten().find_map(|(place, offers)| {
        let name = checked()
            .find(|name| !offers.native.contains(*name) && (offers.legacy.contains(*name) || had.contains(*name)))?;
        Some(format!("{place} lacks {name} in its accessRestrictions, and Gardener reads no label"))
    });
    let selector = &after.spec.seed_selector;
    let is_edited = serde_json::json!(selector) != serde_json::json!(before.spec.seed_selector);
    match seed {
        _ if before.metadata.is_terminating() => Some("it is being deleted".into()),
        Some(seed) if seed.metadata.is_terminating() => Some(format!("seed {} is being deleted", seed.metadata.name)),
        Some(seed) if is_edited && !selector.matches(&seed.metadata.labels) => {
            Some(format!("the rest of its seedSelector no longer matches seed {}", seed.metadata.name))
        }
        _ => by_label_only,
    }
}
