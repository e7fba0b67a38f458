//! Generated changes: what the preview says is deleted must be what Flux then deletes.

use std::collections::BTreeSet;

use itertools::Itertools;
use tenure::sandbox::stand_ins::{key_of, text};

use super::generator::{Repository, TYPES};
use crate::support::controllers::{census_name, lost};
use crate::support::gitops::*;
use crate::support::*;

const CHANGES_PER_REPOSITORY: u64 = 5;

#[derive(Debug, Default)]
struct Tally {
    changes: usize,
    deleting: usize,
    unknown: Vec<String>,
    deletions: usize,
    /// Deletions that the preview said depend on the order of Flux's runs, and those of them that happened.
    racy: (usize, usize),
    disagreements: Vec<String>,
}

fn check_out(fleet: &GitOps, repository: &Repository) {
    fleet.git("rm -rq .");
    fleet.write(&repository.files().iter().map(|(path, text)| (path.as_str(), text.clone())).collect_vec());
}

fn start(repository: &Repository) -> GitOps {
    GitOps::new(&repository.files().iter().map(|(path, text)| (path.as_str(), text.clone())).collect_vec())
}

/// Previews what is checked out, merges it, and compares.
fn merge(fleet: &GitOps, what: &str, tally: &mut Tally) {
    let (before, preview) = (
        fleet.admin.census(&TYPES, &fleet.id),
        fleet.run("kustomization preview --repo repo --source @flux/fleet -o json"),
    );
    let rows = preview.json().as_array().unwrap().iter().filter(|it| it["fate"] == "deleted").cloned().collect_vec();
    let (racy, certain): (Vec<_>, Vec<_>) =
        rows.iter().partition(|it| text(it, "/why").starts_with("depends on the order"));
    let [racy, certain] = [racy, certain].map(|rows| rows.into_iter().map(census_name).collect::<BTreeSet<_>>());
    fleet.push();
    fleet.settle();
    eventually("namespaces are emptied", || {
        let extra = fleet.admin.find(&objects::namespace(&fleet.fill("@extra"), ""));
        extra.is_none_or(|it| it["metadata"]["deletionTimestamp"].is_null())
    });
    let deleted = lost(&before, &fleet.admin.census(&TYPES, &fleet.id));

    let missed = deleted.iter().filter(|it| !certain.contains(*it) && !racy.contains(*it)).collect_vec();
    let invented = certain.difference(&deleted).collect_vec();
    if !missed.is_empty() || !invented.is_empty() || (preview.code == 0 && !rows.is_empty()) {
        tally.disagreements.push(format!("{what}: missed {missed:?}, invented {invented:?}\n{}", preview.err));
    }
    tally.changes += 1;
    tally.deleting += usize::from(!deleted.is_empty());
    tally.unknown.extend((preview.code == 4).then(|| format!("{what}: {}", preview.err)));
    tally.deletions += deleted.len();
    tally.racy = (tally.racy.0 + racy.len(), tally.racy.1 + racy.intersection(&deleted).count());
}

/// `TENURE_TEST_SEEDS=100..140` tries 200 other changes.
#[test]
#[ignore = "needs a control plane"]
fn over_generated_changes_no_deletion_is_missed_or_invented() {
    let seeds = std::env::var("TENURE_TEST_SEEDS").unwrap_or("0..3".into());
    let (first, end) = seeds.split("..").map(|it| it.parse::<u64>().unwrap()).collect_tuple().unwrap();
    let mut tally = Tally::default();
    for seed in first..end {
        let mut dice = Dice::new(seed);
        let mut repository = Repository::new(&mut dice);
        let fleet = start(&repository);
        for step in 0..CHANGES_PER_REPOSITORY {
            let edits = (0..dice.pick(&[1, 1, 2, 3])).map(|_| repository.change(&mut dice)).join(", ");
            check_out(&fleet, &repository);
            merge(&fleet, &format!("seed {seed}, change {step} ({edits})"), &mut tally);
        }
    }
    println!("{tally:#?}");
    assert!(
        tally.disagreements.is_empty()
            && tally.deleting * 3 > tally.changes
            && tally.unknown.len() * 20 < tally.changes
    );
}

/// `flux build` has the controller's own generator. Where no controller is installed, it keeps the stand-in honest.
#[test]
#[ignore = "needs a control plane"]
fn the_preview_renders_what_flux_build_does() {
    for seed in 0..3 {
        let mut dice = Dice::new(1000 + seed);
        let mut repository = Repository::new(&mut dice);
        (0..20).for_each(|_| _ = repository.change(&mut dice));
        let fleet = start(&repository);
        let rows = fleet.run("kustomization preview --repo repo --source @flux/fleet -o json").exits(0).json();
        for (key, rows) in rows.as_array().unwrap().iter().into_group_map_by(|it| text(it, "/kustomization")) {
            let kustomization = fleet.kustomization(key).unwrap();
            let (key, path) = (key_of(&kustomization), text(&kustomization, "/spec/path"));
            let built = tool(
                &fleet.home,
                &format!("flux build kustomization {} -n {} --path repo/{path}", key.name, key.namespace),
            );
            let built = serde_saphyr::from_multiple::<Value>(&built).unwrap();
            let built: BTreeSet<_> = built.iter().map(|it| format!("{} {}", text(it, "/kind"), key_of(it))).collect();
            assert_eq!(rows.into_iter().map(census_name).collect::<BTreeSet<_>>(), built, "seed {seed}, {key}");
        }
    }
}
