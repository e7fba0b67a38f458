//! The access to a namespace that someone keeps once no binding in it names them.

use std::fmt;

use itertools::Itertools;

use super::rbac::{self, PolicyRule, Subject};
use super::{ClusterRole, ClusterRoleBinding, Membership, RoleBinding};
use crate::engine::{LiveReader, Result, concurrently};
use crate::sources::{Access, Key, Object, ObjectRef, Scope};
use crate::text::Str;

#[derive(Clone, PartialEq)]
pub struct KeptAccess {
    pub subject: Subject,
    /// Without one, the server grants it for a reason that no binding of theirs shows.
    pub binding: Option<ObjectRef>,
}

impl KeptAccess {
    fn through(binding: &dyn Object, subject: &Subject) -> Self {
        Self { subject: subject.clone(), binding: Some(binding.reference()) }
    }

    pub fn reaches(&self, namespace: &str) -> bool {
        self.binding.as_ref().is_none_or(|it| it.key.namespace.is_empty() || it.key.namespace == namespace)
    }

    pub fn is_through_one_of(&self, cluster_bindings: &[Str]) -> bool {
        self.binding.as_ref().is_some_and(|it| it.key.namespace.is_empty() && cluster_bindings.contains(&it.key.name))
    }
}

impl fmt::Display for KeptAccess {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.binding {
            Some(binding) => write!(f, "{}, through {binding}", self.subject),
            None => {
                write!(f, "{}, through a cluster-wide binding of everyone, or an authorizer beside RBAC", self.subject)
            }
        }
    }
}

/// Which of the rights that matter most the server grants the subject in these namespaces. The empty name is all.
pub fn granted<'a>(
    live: &LiveReader,
    subject: &Subject,
    namespaces: impl Iterator<Item = &'a Str>,
) -> Result<Vec<Access>> {
    let rights = [
        Access::to("get", "", "secrets"),
        Access::to("list", "", "pods"),
        Access::to("create", "", "pods"),
        Access::to("patch", "", "namespaces"),
        Access::to("create", rbac::GROUP, "rolebindings"),
    ];
    let asked = namespaces.cartesian_product(&rights).map(|(name, it)| it.clone().on(name, "")).collect_vec();
    let answers = concurrently(&asked, |access| live.allows(Some(&subject.identity()), access));
    asked.into_iter().zip(answers).filter_map(|(access, is)| is.map(|is| is.then_some(access)).transpose()).collect()
}

/// What those who leave keep: through a group that holds them, or across the cluster. With `with_guests`, also the
/// people whom they leave behind.
pub fn foreseen(
    live: &LiveReader,
    leaving: &[Subject],
    bindings: &[RoleBinding],
    with_guests: bool,
) -> Result<Vec<KeptAccess>> {
    let mut kept = Vec::new();
    for subject in leaving {
        let holds_them = |bound: &Subject| bound.is_group() && !bound.is_same_as(subject) && bound.includes(subject);
        let wide = bindings.iter().filter(|it| it.subjects.iter().any(holds_them));
        kept.extend(wide.map(|it| KeptAccess::through(it, subject)));
        let known = kept.len();
        for binding in live.list::<ClusterRoleBinding>(&Scope::default())? {
            let names_them = binding.subjects.iter().any(|it| it.is_same_as(subject));
            if names_them && Membership::of(&binding).is_none() && reaches_into_namespaces(live, &binding)? {
                kept.push(KeptAccess::through(&*binding, subject));
            }
        }
        if kept.len() == known && !granted(live, subject, [&Str::default()].into_iter())?.is_empty() {
            kept.push(KeptAccess { subject: subject.clone(), binding: None });
        }
    }
    let is_a_person = |it: &KeptAccess| {
        let Subject { name, .. } = &it.subject;
        !it.subject.is_account() && !name.starts_with("system:") && !name.starts_with("gotk:")
    };
    kept.extend(others(leaving, bindings).filter(|it| with_guests && is_a_person(it)));
    Ok(kept)
}

/// Everyone else whom the bindings name, but for the members who stay.
pub fn others<'a>(leaving: &'a [Subject], bindings: &'a [RoleBinding]) -> impl Iterator<Item = KeptAccess> {
    bindings.iter().filter(|it| !it.metadata.name.starts_with("tenure:")).flat_map(move |binding| {
        let bound = binding.subjects.iter().map(|it| it.bound_in(&binding.metadata.namespace));
        bound.filter(move |it| !leaving.iter().any(|one| it.includes(one))).map(|it| KeptAccess::through(binding, &it))
    })
}

/// A role over nodes, say, gives no access to a namespace.
fn reaches_into_namespaces(live: &LiveReader, binding: &ClusterRoleBinding) -> Result<bool> {
    let Some(role) = live.get::<ClusterRole>(&Key::global(&binding.role_ref.name))? else { return Ok(false) };
    let discovered = live.discovered()?;
    let is_inside = |resource: &String| {
        let plural = resource.split('/').next().unwrap_or_default();
        let mut namesakes = discovered.resources.iter().filter(|it| it.plural == plural).peekable();
        namesakes.peek().is_none() || namesakes.any(|it| it.namespaced)
    };
    let changes_namespaces = |rule: &PolicyRule| {
        rule.resources.iter().flatten().any(|it| it == "namespaces")
            && rule.verbs.iter().any(|it| ["*", "update", "patch", "delete"].contains(&it.as_str()))
    };
    Ok(role.rules.iter().any(|rule| rule.resources.iter().flatten().any(is_inside) || changes_namespaces(rule)))
}
