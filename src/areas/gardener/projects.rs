//! Projects as tenants, and what deleting a project or a shoot takes along.

use itertools::Itertools;

use super::{CORE, Member, Project};
use crate::areas::tenancy::Namespace;
use crate::engine::{LiveReader, Loss, Result, Rule, StoreView, TenantDeclaration};
use crate::sources::{Key, Object, ObjectRef, Projection, Source};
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
    Ok(namespace.flatten().iter().map(|it| Loss::of(it.reference(), &it.meta, "the project's")).collect())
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
