//! Projects as tenants, and what deleting a project or a shoot takes along.

use itertools::Itertools;
use serde_json::json;

use super::{CORE, Member, Project, Shoot};
use crate::areas::tenancy::Namespace;
use crate::engine::{LiveReader, Loss, Plan, Result, Rule, StoreView, TenantDeclaration};
use crate::sources::{Action, Key, Meta, Object, ObjectRef, Projection, RawObject, Source, Write};
use crate::text::{count, truncated_list};

pub fn tenant_declarations(_: &StoreView, source: &Source) -> Vec<TenantDeclaration> {
    let member = |it: &Member| {
        let roles = [&it.role].into_iter().chain(&it.roles).filter(|role| !role.is_empty()).unique().join(",");
        (format!("{} {}", it.kind, it.name), if roles.is_empty() { "owner".into() } else { roles })
    };
    let declaration = |project: &Project| TenantDeclaration {
        tenant: project.metadata.name.clone(),
        origin: "Gardener",
        object: Some(project.reference()),
        namespaces: [project.spec.namespace.clone()].into_iter().filter(|name| !name.is_empty()).collect(),
        members: project.spec.owner.iter().chain(&project.spec.members).map(member).unique().collect(),
    };
    source.all().map(declaration).collect()
}

pub fn losses(live: &LiveReader, loss: &Loss) -> Result<Vec<Loss>> {
    if loss.is(CORE, "Shoot") {
        return Ok(vec![Loss::remote(
            ObjectRef::new("", "Cluster", loss.object.key.clone()),
            "its control plane, nodes and volumes",
        )]);
    }
    let project = loss.is(CORE, "Project").then(|| live.get::<Project>(&loss.object.key)).transpose()?.flatten();
    let namespace =
        project.map(|project| live.find(&Namespace::KIND.named(Key::global(&project.spec.namespace)))).transpose()?;
    // Gardener deletes only a namespace that the project has adopted.
    let is_adopted = |it: &RawObject| it.meta.owner_references.iter().any(|owner| owner.uid == loss.meta.uid);
    let lost = namespace.flatten().filter(|it| is_adopted(it) && !spares(loss, &it.meta));
    Ok(lost.iter().map(|it| Loss::of(it.reference(), &it.meta, "the project's")).collect())
}

/// Gardener takes its owner reference off a namespace that is annotated to be kept.
pub fn spares(owner: &Loss, dependent: &Meta) -> bool {
    let keep = dependent.annotations.get("namespace.gardener.cloud/keep-after-project-deletion");
    // These are the spellings that Go's ParseBool takes for true.
    owner.is(CORE, "Project") && keep.is_some_and(|it| ["1", "t", "T", "true", "True", "TRUE"].contains(&it))
}

/// Gardener refuses to delete a shoot or a project without this annotation. The typed name stands behind it.
pub fn confirmed_deletion(live: &LiveReader, object: &ObjectRef, uid: &str) -> Result<Option<Plan>> {
    const CONFIRMATION: &str = "confirmation.gardener.cloud/deletion";
    let needs_it = |it: &RawObject| {
        (Shoot::KIND.describes(object) || Project::KIND.describes(object))
            && it.meta.uid == uid
            && !it.meta.is_terminating()
            && it.meta.annotations.get(CONFIRMATION) != Some("true")
    };
    Ok(live.find(object)?.filter(needs_it).map(|found| {
        let mut plan = Plan::default();
        plan.write(Write::patch(found.clone(), json!({"metadata": {"annotations": {CONFIRMATION: "true"}}})));
        plan.deferred_write(Write::new(found, Action::Delete).pinned_by_uid());
        plan
    }))
}

pub fn rule() -> Rule {
    Rule {
        id: "shoot-deleted-singly",
        summary: "no shoot goes as a side effect of another deletion",
        explanation: "A shoot is a whole cluster. Gardener wants each deletion confirmed, and a namespace that still \
                      holds shoots hangs in Terminating with their credentials already gone.",
        remedy: "Delete each shoot on its own first.",
        waivable: true,
        guard: Some(|_, plan| {
            let swept = plan.losses.iter().filter(|loss| loss.is(CORE, "Shoot") && loss.cause.is_some()).collect_vec();
            let objection = format!(
                "it takes {} along: {}",
                count(swept.len(), "shoot"),
                truncated_list(swept.iter().map(|it| &it.object.key))
            );
            Ok(swept.first().map(|_| objection.into()).into_iter().collect())
        }),
        ..Rule::default()
    }
}
