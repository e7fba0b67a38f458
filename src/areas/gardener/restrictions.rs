//! The rules on access restrictions, in native and legacy form.

use serde_json::json;

use super::GardenerSettings;
use super::{API_VERSION, CloudProfile, NamespacedCloudProfile, Seed, Shoot};
use crate::engine::{LiveReader, Params, Placeholders, Policy, Probe, Prober, Result, Rule};
use crate::settings::Settings;
use crate::sources::{Key, Kind, Object, Projection, RawObject, Scope, Write};

pub const SEED: &str = "shoot-seed-restriction";
const KEPT: &str = "shoot-restriction-kept";
/// Counts as one more restriction in a request that carries it.
/// Gardener ignores it, so a probe gets past its own checks.
const PROBE: &str = "tenure.dev/probe-restriction";
pub const REGION: &str = "shoot-region-restriction";

/// CEL for the restriction names that shoots ask for and that seeds and regions offer, in either form.
/// A probe asks only the policy over the kind that it names, as the server reports just one denial.
fn placeholders(settings: &Settings, param: &Kind) -> Placeholders {
    let is_probed = format!(
        "has(object.metadata.annotations) && '{PROBE}' in object.metadata.annotations \
         && object.metadata.annotations['{PROBE}'] == '{}'",
        param.name
    );
    let pairs = json!(settings.section::<GardenerSettings>().legacy_labels.iter().collect::<Vec<_>>());
    let names = |native: &str, is_set: &str| {
        format!("({native}.orValue([]).map(r, r.name) + {pairs}.filter(pair, {is_set}).map(pair, pair[1]))")
    };
    let asked_by = |shoot: &str| {
        let selector = format!("{shoot}.?spec.?seedSelector");
        let is_set = format!(
            "{selector}.?matchLabels[?pair[0]].orValue('') == 'true' || {selector}.?matchExpressions.orValue([])\
             .exists(e, e.key == pair[0] && e.operator == 'In' && e.?values.orValue([]) == ['true'])"
        );
        names(&format!("{shoot}.?spec.?accessRestrictions"), &is_set)
    };
    Placeholders::default()
        .code("KEPT", asked_by("object"))
        .code("WANTED", format!("({} + (!({is_probed}) ? [] : ['probe']))", asked_by("object")))
        .code("HAD", asked_by("oldObject"))
        .code(
            "SEED_OFFERS",
            names("params.?spec.?accessRestrictions", "params.metadata.?labels[?pair[0]].orValue('') == 'true'"),
        )
        .code("REGION_OFFERS", names("region.?accessRestrictions", "region.?labels[?pair[0]].orValue('') == 'true'"))
}

/// `names` is CEL for the params that a shoot names. An unrestricted shoot needs none of them.
fn policy(
    rule: &'static str,
    suffix: &str,
    yaml: &str,
    placeholders: &Placeholders,
    kind: &'static Kind,
    names: &str,
    probe: Prober,
) -> Policy {
    let names = format!("size({}) == 0 ? [] : {names}", placeholders.fill("$WANTED"));
    let mut policy = Policy::new(rule, suffix, yaml, placeholders, Shoot::KIND, probe)
        .with_params(API_VERSION, Params { kind, names: Some(names), required: true });
    policy.aggregated = true;
    // For up to 30 seconds after each start, the server cannot load a param kind. Gardener's own checks cover the native
    // form meanwhile, and refusing every write to every shoot would do more harm.
    policy.edited(|spec| spec["failurePolicy"] = "Ignore".into())
}

pub fn seed(settings: &Settings) -> Rule {
    let seeds = "[object.?spec.?seedName.orValue(''), object.?status.?seedName.orValue('')].filter(seed, seed != '')";
    let placeholders = placeholders(settings, Seed::KIND).code("SEEDS", seeds);
    Rule {
        id: SEED,
        summary: "a shoot's seed offers its access restrictions, in native or legacy form",
        explanation: "A shoot's control plane runs on its seed. Gardener checks the native field when a shoot is \
                      placed, but not the legacy seed selector, and nothing stops a seed from dropping a restriction \
                      under running shoots. A shoot in migration is judged on both seeds.",
        remedy: "Migrate the control plane to a seed that offers it: `tenure shoot targets`, then `tenure shoot \
                 migrate`.",
        policies: vec![policy(SEED, "", include_str!("seed.yaml"), &placeholders, Seed::KIND, seeds, |live| {
            probe(live, Seed::KIND)
        })],
        subject: Some(Shoot::KIND),
        ..Rule::default()
    }
}

pub fn region(settings: &Settings) -> Rule {
    let (kind, name) = ("object.?spec.?cloudProfile.?kind.orValue('')", "object.?spec.?cloudProfile.?name.orValue('')");
    let old_name = "object.?spec.?cloudProfileName.orValue('')";
    let global = format!("({kind} == 'NamespacedCloudProfile' ? [] : [{name} != '' ? {name} : {old_name}])");
    let namespaced = format!("({kind} == 'NamespacedCloudProfile' ? [{name}] : [])");
    let of = |suffix, kind, names: &str, regions: &str, probe| {
        let placeholders = placeholders(settings, kind)
            .code("PROFILES", names)
            .code("REGIONS", format!("params.{regions}.?regions.orValue([])"));
        policy(REGION, suffix, include_str!("region.yaml"), &placeholders, kind, names, probe)
    };
    Rule {
        id: REGION,
        summary: "a shoot's region offers its access restrictions, in native or legacy form",
        explanation: "A shoot's workers run in its region, and the cloud profile says what each region offers. A \
                      region can drop a restriction under running shoots, and nothing reports it.",
        remedy: "No migration helps, as a region cannot be changed. Offer the restriction there again, or rebuild the \
                 cluster in a region that does.",
        policies: vec![
            of("", CloudProfile::KIND, &global, "?spec", |live| probe(live, CloudProfile::KIND)),
            of("-namespaced", NamespacedCloudProfile::KIND, &namespaced, "?status.?cloudProfileSpec", |live| {
                probe(live, NamespacedCloudProfile::KIND)
            }),
        ],
        subject: Some(Shoot::KIND),
        ..Rule::default()
    }
}

pub fn kept(settings: &Settings) -> Rule {
    let probe = |live: &LiveReader| {
        let restricted = any_shoot(live, |shoot| {
            !shoot.spec.access_restrictions.is_empty() && shoot.restrictions(live.settings()).legacy.is_empty()
        })?;
        Ok(restricted.map(|shoot| Probe::refused(Write::patch(shoot, json!({"spec": {"accessRestrictions": null}})))))
    };
    let mut policy =
        Policy::new(KEPT, "", include_str!("kept.yaml"), &placeholders(settings, Shoot::KIND), Shoot::KIND, probe)
            .waivable();
    policy.aggregated = true;
    Rule {
        id: KEPT,
        summary: "a shoot's access restriction is not dropped",
        explanation: "Any project member can drop a restriction, and so does a client that does not know the field. \
                      The shoot then looks compliant anywhere.",
        remedy: "Migrate the shoot instead. If its data really needs no restriction, break glass with `tenure shoot \
                 unrestrict`.",
        waivable: true,
        policies: vec![policy],
        ..Rule::default()
    }
}

fn any_shoot(live: &LiveReader, fits: impl Fn(&Shoot) -> bool) -> Result<Option<RawObject>> {
    // Listed once for all the tries of a wait: a fleet's shoots are large.
    let shoots = live.long_lived().list::<Shoot>(&Scope::default().cached())?;
    let settled = shoots.iter().find(|it| !it.metadata.is_terminating() && it.migration().is_none() && fits(it));
    Ok(settled.map(|it| live.find(&it.reference())).transpose()?.flatten())
}

/// Has a shoot that names such a param ask for a restriction that nothing offers.
fn probe(live: &LiveReader, param: &'static Kind) -> Result<Option<Probe>> {
    let existing = live.list_metadata(param.group, param.name, &Scope::default().cached())?;
    let names_one = |shoot: &Shoot| {
        let named = if param == Seed::KIND { param.named(Key::global(&shoot.spec.seed_name)) } else { shoot.profile() };
        param.describes(&named) && existing.iter().any(|it| it.key() == named.key)
    };
    let asking = json!({"metadata": {"annotations": {PROBE: param.name}}});
    if let Some(shoot) = any_shoot(live, names_one)? {
        return Ok(Some(Probe::refused(Write::patch(shoot, asking))));
    }
    // This proves nothing, but fails for as long as the server cannot load the params, and so blocks every shoot.
    let blank =
        json!({"apiVersion": API_VERSION, "kind": "Shoot", "metadata": {"name": "probe", "namespace": "default"}});
    Ok(Some(Probe { conclusive: false, ..Probe::refused(live.creation(blank)?) }))
}
