//! What becomes of a volume when its claim is deleted.

use crate::engine::{LiveReader, Loss, Plan, Result, Section, Tone, if_allowed};
use crate::sources::{Key, ObjectRef, RawObject};

/// The finalizers of Kubernetes itself and of its storage add-ons. None deletes what the plan does not list.
pub const FINALIZERS: &[&str] = &[
    "orphan",
    "foregroundDeletion",
    "kubernetes",
    "batch.kubernetes.io/",
    "customresourcecleanup.apiextensions.k8s.io",
    "external-attacher/",
    "external-provisioner.volume.kubernetes.io/",
];

enum Volume {
    None,
    /// The caller may not read it.
    Hidden(ObjectRef),
    Bound(Box<RawObject>),
}

fn volume_of(live: &LiveReader, loss: &Loss) -> Result<Volume> {
    let claim = loss.is("", "PersistentVolumeClaim").then(|| if_allowed(live.find(&loss.object))).transpose()?;
    let Some(claim) = claim.flatten().flatten() else { return Ok(Volume::None) };
    let Some(name) = claim.json["spec"]["volumeName"].as_str().filter(|it| !it.is_empty()) else {
        return Ok(Volume::None);
    };
    let volume = ObjectRef::new("", "PersistentVolume", Key::global(name));
    Ok(match if_allowed(live.find(&volume))? {
        None => Volume::Hidden(volume),
        // A tenant can name any volume in a claim, so the volume must name the claim too.
        Some(Some(found)) if found.json["spec"]["claimRef"]["uid"] == *claim.meta.uid => Volume::Bound(found.into()),
        Some(_) => Volume::None,
    })
}

fn reclaim_policy(volume: &RawObject) -> &str {
    volume.json["spec"]["persistentVolumeReclaimPolicy"].as_str().unwrap_or("Retain")
}

pub fn losses(live: &LiveReader, loss: &Loss) -> Result<Vec<Loss>> {
    Ok(Vec::from_iter(match volume_of(live, loss)? {
        Volume::None => None,
        Volume::Hidden(volume) => Some(Loss::unknown(volume, "you may not read its reclaim policy")),
        Volume::Bound(volume) => match reclaim_policy(&volume) {
            "Retain" => None,
            "Recycle" => Some(Loss::remote(volume.reference(), "emptied of all its data, by reclaim policy Recycle")),
            policy => Some(Loss::of(
                volume.reference(),
                &volume.meta,
                format!("with all its data, by reclaim policy {policy}"),
            )),
        },
    }))
}

pub fn impact(live: &LiveReader, plan: &Plan) -> Result<Vec<Section>> {
    let mut retained = Vec::new();
    for loss in &plan.losses {
        if let Volume::Bound(volume) = volume_of(live, loss)? {
            retained.extend((reclaim_policy(&volume) == "Retain").then(|| volume.reference()));
        }
    }
    Ok(vec![Section::new(Tone::Plain, "Released and kept with their data, by reclaim policy Retain", retained)])
}
