//! The rules that keep generated objects from being deleted or gutted.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use serde_json::{Value, json};

use super::ClusternetSettings;
use super::tree::LEVELS;
use super::{APPS, Base, CONTROLLER, Description, SUBSCRIPTION_NAMESPACE, SUBSCRIPTION_UID, Subscription, parent_uid};
use crate::areas::tenancy::Namespace;
use crate::engine::{LiveReader, Loss, Objection, Params, Placeholders, Plan, Policy, Probe, Result, Rule};
use crate::settings::Settings;
use crate::sources::{Action, Identity, Key, ObjectRef, Projection, Scope, Write};
use crate::text::{Str, count, truncated_list};

const API_VERSION: &str = "apps.clusternet.io/v1alpha1";
const PROTECTED: &str = "intermediate-protected";
const STILL_WANTED: &str = "intermediate-still-wanted";

/// The hub did the controller manager's work before v0.15.
fn clusternet(settings: &Settings) -> Vec<&str> {
    let stock = [CONTROLLER, "system:serviceaccount:clusternet-system:clusternet-hub"];
    stock.into_iter().chain(settings.section::<ClusternetSettings>().controllers.iter().map(Str::as_str)).collect()
}

fn controllers(settings: &Settings) -> Vec<&str> {
    let kubernetes = [
        "system:serviceaccount:kube-system:generic-garbage-collector",
        "system:serviceaccount:kube-system:namespace-controller",
        "system:kube-controller-manager",
    ];
    clusternet(settings).into_iter().chain(kubernetes).collect()
}

fn deletion_of(live: &LiveReader, object: Option<ObjectRef>, acting_as: Option<Identity>) -> Result<Option<Probe>> {
    let found = object.map(|object| live.find(&object)).transpose()?.flatten();
    Ok(found.map(|raw_object| Probe { acting_as, ..Probe::refused(Write::new(raw_object, Action::Delete)) }))
}

pub fn protected(settings: &Settings) -> Rule {
    let others = &settings.section::<ClusternetSettings>().generated;
    let stock = ["subscriptions", "bases", "descriptions", "helmreleases", "feedinventories", "localizations"];
    let crds = stock
        .iter()
        .map(|plural| format!("{plural}.{APPS}"))
        .chain(others.iter().map(ToString::to_string))
        .collect_vec();
    let placeholders = Placeholders::default().literal("CONTROLLERS", controllers(settings)).literal("CRDS", crds);

    let any_generated = |live: &LiveReader| {
        let mut first = None;
        for kind in &LEVELS[1..] {
            let listed = || live.list_metadata(APPS, kind.name, &Scope::default().cached());
            first = if first.is_some() { first } else { listed()?.first().map(|meta| kind.named(meta.key())) };
        }
        deletion_of(live, first, None)
    };
    let add_others = |spec: &mut Value| {
        let Some(rules) = spec["matchConstraints"]["resourceRules"].as_array_mut() else { return };
        for (plural, group) in others.iter().map(|resource| resource.split_once('.').unwrap_or((resource, ""))) {
            rules.push(json!({
                "apiGroups": [group], "apiVersions": ["*"], "operations": ["UPDATE", "DELETE"], "resources": [plural],
                "scope": "*",
            }));
        }
    };
    let objects =
        Policy::new(PROTECTED, "", include_str!("protected.yaml"), &placeholders, Description::KIND, any_generated)
            .edited(add_others);
    let a_crd = |live: &LiveReader| {
        // The server reports one denial only, and no other policy protects this one.
        let key = Key::global(&format!("subscriptions.{APPS}"));
        deletion_of(live, Some(ObjectRef::new("apiextensions.k8s.io", "CustomResourceDefinition", key)), None)
    };
    let crds = Policy::new(PROTECTED, "-crds", include_str!("crds.yaml"), &placeholders, Description::KIND, a_crd);
    let a_namespace = |live: &LiveReader| {
        let all = live.list_metadata(APPS, Description::KIND.name, &Scope::default().cached())?;
        let home =
            all.iter().find(|it| !it.is_terminating()).map(|it| Namespace::KIND.named(Key::global(&it.namespace)));
        deletion_of(live, home, None)
    };
    let yaml = include_str!("namespaces.yaml");
    let namespaces = Policy::new(PROTECTED, "-namespaces", yaml, &placeholders, Description::KIND, a_namespace)
        .with_params(API_VERSION, Params { kind: Description::KIND, names: None, required: false });
    Rule {
        id: PROTECTED,
        summary: "only their controllers delete generated objects, or change what they install",
        explanation: "Clusternet turns a Subscription into a Base, Descriptions and HelmReleases for each cluster. \
                      Deleting one of those uninstalls the application in the child cluster, data included, and \
                      Clusternet then installs it afresh. A finalizer cannot stop that, and RBAC cannot stop an admin.",
        remedy: "Edit or delete the Subscription instead. To reinstall on purpose, break glass.",
        waivable: true,
        policies: vec![objects.waivable(), crds.waivable(), namespaces.waivable()],
        guard: Some(taken_from_live_subscriptions),
        ..Rule::default()
    }
}

/// The server lets Kubernetes' own cascades through. A plan that starts one is still stopped here.
fn taken_from_live_subscriptions(live: &LiveReader, plan: &Plan) -> Result<Vec<Objection>> {
    let is_generated =
        |loss: &&Loss| LEVELS[1..].iter().any(|kind| loss.is(APPS, kind.name)) && !loss.meta.is_terminating();
    let generated = plan.losses.iter().filter(is_generated).collect_vec();
    if generated.is_empty() || controllers(live.settings()).contains(&&*live.actor()?.user.username) {
        return Ok(Vec::new());
    }
    let label = |loss: &Loss, key| Str::from(loss.meta.labels.get(key).unwrap_or_default());
    let mut subscriptions = Vec::new();
    for namespace in generated.iter().map(|loss| label(loss, SUBSCRIPTION_NAMESPACE)).unique() {
        subscriptions.extend(live.list::<Subscription>(&Scope::within(&namespace))?);
    }
    let lost: HashSet<_> = plan.losses.iter().map(|loss| &loss.meta.uid).collect();
    let staying =
        subscriptions.iter().map(|it| &it.metadata).filter(|it| !it.is_terminating() && !lost.contains(&it.uid));
    let staying: HashMap<_, _> = staying.map(|it| (it.uid.clone(), it.key())).collect();
    let taken = generated.into_iter().filter_map(|loss| Some((loss, staying.get(&label(loss, SUBSCRIPTION_UID))?)));
    let (named, cascaded): (Vec<_>, Vec<_>) = taken.partition(|(loss, _)| loss.cause.is_none());

    // This stands in for the policy's message, which can give only the Subscription's UID.
    let refusal = |(loss, subscription): &(&Loss, &Key)| {
        let why = "Clusternet generated this, and deleting it uninstalls the application";
        Objection {
            object: Some(loss.object.clone()),
            message: format!("{why}; change Subscription {subscription} instead"),
        }
    };
    let is_explained = |loss: &Loss| {
        let mut causes = std::iter::successors(Some(loss), |it| plan.losses.get(it.cause?));
        causes.any(|cause| named.iter().any(|(it, _)| it.object == cause.object))
    };
    let others = cascaded.iter().filter(|(loss, _)| !is_explained(loss)).map(|(_, from)| from).collect_vec();
    let summary = others.first().map(|_| {
        let lost = count(others.len(), "generated object");
        format!("it takes {lost} from Subscription {}", truncated_list(others.iter().unique())).into()
    });
    Ok(named.iter().map(refusal).chain(summary).collect())
}

pub fn still_wanted(settings: &Settings) -> Rule {
    let placeholders = Placeholders::default().literal("CLUSTERNET", clusternet(settings));
    let names = format!(
        "!(request.userInfo.username in {}) ? [] : \
         oldObject.metadata.?ownerReferences.orValue([]).filter(owner, owner.kind == 'Base').map(owner, owner.name)",
        placeholders.fill("$CLUSTERNET")
    );
    let policy = Policy::new(
        STILL_WANTED,
        "",
        include_str!("still_wanted.yaml"),
        &placeholders,
        Description::KIND,
        wanted_description,
    );
    Rule {
        id: STILL_WANTED,
        summary: "not even Clusternet's controller deletes a Helm Description, or drops a chart from it, while its Base calls for that",
        explanation: "Clusternet v0.11 to v0.16 can take a chart that is missing from its cache for one that is no \
                      longer wanted. It then uninstalls the chart on every cluster, and installs it again.",
        remedy: "Nothing, if the controller was mistaken: it retries and finds the chart. Upgrade it to v0.17 or \
                 later.",
        policies: vec![
            policy.with_params(API_VERSION, Params { kind: Base::KIND, names: Some(names), required: false }),
        ],
        ..Rule::default()
    }
}

/// The controller's mistaken delete, sent as a dry run under its name. The group only gets it past RBAC.
fn wanted_description(live: &LiveReader) -> Result<Option<Probe>> {
    let wants_charts =
        |base: &Base| !base.metadata.is_terminating() && base.spec.feeds.iter().any(super::Feed::is_chart);
    let bases = live.list::<Base>(&Scope::default().cached())?;
    let wanting: HashSet<_> =
        bases.iter().filter(|base| wants_charts(base)).map(|base| base.metadata.uid.as_str()).collect();
    let is_wanted = |it: &Description| {
        let owned = it.metadata.owner(APPS, "Base").is_some() && !it.metadata.is_terminating();
        it.is_helm() && owned && parent_uid(&it.metadata, "Base").is_some_and(|uid| wanting.contains(uid))
    };
    let wanted = live.list::<Description>(&Scope::default().cached())?.into_iter().find(|it| is_wanted(it));
    let controller = Identity::user(CONTROLLER, &["system:masters"]);
    deletion_of(live, wanted.map(|it| Description::KIND.named(it.metadata.key())), Some(controller))
}
