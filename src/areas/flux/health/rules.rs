//! Findings on what Flux cannot get done.

use jiff::{SignedDuration, Timestamp};

use super::{KINDS, Reconciled};
use crate::areas::flux::kinds::{FluxRelease, ServiceAccount};
use crate::areas::flux::{HELM, KUSTOMIZE, Kustomization};
use crate::engine::{Rule, RuleEvaluator, RuleResult, Severity, StoreQuery, StoreView};
use crate::sources::{Key, Object, ObjectRef, Projection, Source};
use crate::text::{for_how_long, truncated_list};

/// After each commit, whatever depends on something else is not ready for a moment.
const WAIT_FOR_DEPENDENCY: SignedDuration = SignedDuration::from_mins(5);
const LONG_SUSPENSION: SignedDuration = SignedDuration::from_hours(24);

fn warning(answer: RuleEvaluator) -> Rule {
    Rule { severity: Severity::Warning, findings: Some(StoreQuery { kinds: KINDS, answer }), ..Rule::default() }
}

fn is_younger(time: Option<Timestamp>, limit: SignedDuration) -> bool {
    time.is_some_and(|time| Timestamp::now().duration_since(time) < limit)
}

pub fn all() -> [Rule; 3] {
    [
        Rule {
            id: "flux-failing",
            summary: "no Kustomization, HelmRelease or source is failing or stalled",
            explanation: "What is in Git is then not what runs, and the application may be down. The message is \
                          Flux's own.",
            remedy: "Open it to see which of its objects fails. Fix the cause, then run `tenure reconcile`.",
            is_about_health: true,
            ..warning(failing)
        },
        Rule {
            id: "flux-reference-missing",
            summary: "the service account, source and dependencies that a Kustomization or HelmRelease names exist",
            explanation: "Flux can apply nothing without them. If it is suspended, Flux itself does not say so.",
            remedy: "Create what is missing, or correct the name in Git.",
            is_about_health: true,
            ..warning(missing_references)
        },
        Rule {
            id: "flux-suspended",
            summary: "no Kustomization, HelmRelease or source stays suspended for more than a day",
            explanation: "While it is suspended, changes in Git pile up and drift is not corrected. Resuming applies \
                          them all at once.",
            remedy: "Run `tenure resume`, or accept this finding until the suspension is meant to end.",
            ..warning(long_suspended)
        },
    ]
}

fn failing(_: &StoreView, source: &Source, result: &mut RuleResult) {
    for it in Reconciled::all(source, KINDS) {
        let Some(failure) = it.failure() else { continue };
        if failure.reason != "DependencyNotReady" || !is_younger(failure.since, WAIT_FOR_DEPENDENCY) {
            let stalled = if it.conditions.holds("Stalled") { "stalled, and not retried: " } else { "" };
            result.report(it.object, format!("{stalled}{}", failure.describe()));
        }
    }
}

fn long_suspended(_: &StoreView, source: &Source, result: &mut RuleResult) {
    for it in Reconciled::all(source, KINDS).filter(|it| it.is_suspended) {
        let meta = it.object.meta();
        // A dump has no managedFields. It cannot have been suspended before it last ran.
        let earliest = it.conditions.get("Ready").and_then(|ready| ready.since).or(meta.creation_timestamp);
        match (meta.suspension_time, earliest) {
            (since @ Some(_), _) | (None, since) if is_younger(since, LONG_SUSPENSION) => {}
            (since @ Some(_), _) => result.report(it.object, format!("has been suspended{}", for_how_long(since))),
            (None, since @ Some(_)) => {
                result.report(it.object, format!("is suspended, and unchanged{}", for_how_long(since)))
            }
            // A manifest: nothing is suspended yet.
            (None, None) => {}
        }
    }
}

fn missing_references(_: &StoreView, source: &Source, result: &mut RuleResult) {
    let is_missing = |object: &ObjectRef| {
        let kind = KINDS.iter().find(|kind| kind.describes(object) && source.knows_all(kind));
        !object.key.name.is_empty()
            && kind.is_some_and(|kind| !source.collection(kind).objects.contains_key(&object.key))
    };
    let mut check = |holder: &dyn Object, account: Option<&str>, named: Vec<ObjectRef>| {
        let account = account.map(|name| ServiceAccount::KIND.named(Key::new(&holder.meta().namespace, name)));
        let missing: Vec<_> = account.into_iter().chain(named).filter(is_missing).collect();
        if !missing.is_empty() && !holder.meta().is_terminating() {
            result.report(holder, format!("needs {}, which cannot be found", truncated_list(missing)));
        }
    };
    // With `kubeConfig`, the account is in the other cluster.
    for it in source.all::<Kustomization>() {
        let dependencies = it.spec.depends_on.iter().map(|on| on.resolve(KUSTOMIZE, "Kustomization", &it.metadata));
        check(
            it,
            (!it.is_remote()).then_some(&it.spec.service_account_name),
            dependencies.chain([it.source()]).collect(),
        );
    }
    for it in source.all::<FluxRelease>() {
        let dependencies = it.spec.depends_on.iter().map(|on| on.resolve(HELM, "HelmRelease", &it.metadata));
        let account = it.spec.kube_config.is_none().then_some(it.spec.service_account_name.as_str());
        check(it, account, dependencies.chain([it.source()]).collect());
    }
}
