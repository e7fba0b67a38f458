//! Which tenant a user, group or account belongs to. No system says it in one place, so it is read from the signs.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use itertools::Itertools;

use super::ownership::TENANT;
use super::rbac::Subject;
use super::{Owners, RoleBinding};
use crate::engine::{Registry, StoreView};
use crate::sources::{Kind, Meta, Projection, Source};
use crate::text::Str;

/// Where a tenant's name stands in another name as whole words: `blue` in `oidc:blue-team`, but not in `blueprint`.
fn spans(name: &str) -> impl Iterator<Item = (usize, usize)> {
    let edges = name.char_indices().filter(|(_, c)| !c.is_alphanumeric());
    let starts = std::iter::once(0).chain(edges.clone().map(|(at, c)| at + c.len_utf8()));
    starts.cartesian_product(edges.map(|(at, _)| at).chain([name.len()])).filter(|(start, end)| start < end)
}

/// The name with one tenant's name replaced by another's, if it holds it.
pub fn renamed(name: &str, from: &str, to: &str) -> Option<String> {
    spans(name)
        .find(|(start, end)| name[*start..*end] == *from)
        .map(|(start, end)| format!("{}{to}{}", &name[..start], &name[end..]))
}

impl Owners {
    /// The tenants whose names stand in a text as whole words.
    pub fn named_in<'a>(&'a self, text: &str) -> impl Iterator<Item = &'a str> {
        spans(text)
            .filter_map(|(start, end)| self.tenants.get_key_value(&text[start..end]))
            .map(|(name, _)| name.as_str())
    }
}

pub struct People {
    pub owners: Arc<Owners>,
    /// Members that a system declares, as they are displayed.
    declared: HashMap<String, BTreeSet<Str>>,
    /// For each subject, the tenant of each namespace that binds it (none is the empty name), and the role.
    bound: HashMap<Subject, Vec<(Str, Str)>>,
}

impl People {
    pub fn kinds(registry: &Registry) -> Vec<&'static Kind> {
        registry.tenant_kinds().into_iter().chain([RoleBinding::KIND]).collect()
    }

    pub fn of(store: &StoreView, source: &Source) -> Self {
        let mut people = Self { owners: Owners::of(store, source), declared: HashMap::new(), bound: HashMap::new() };
        for (name, tenant) in &people.owners.tenants {
            for (member, _) in tenant.tenant_declarations.iter().flat_map(|declaration| &declaration.members) {
                people.declared.entry(member.clone()).or_default().insert(name.clone());
            }
        }
        for binding in source.all::<RoleBinding>() {
            let home = &binding.metadata.namespace;
            let tenant = people.owners.of_namespace(home).first().cloned().unwrap_or_default();
            for subject in &binding.subjects {
                people
                    .bound
                    .entry(subject.bound_in(home))
                    .or_default()
                    .push((tenant.clone(), binding.role_ref.name.clone()));
            }
        }
        people
    }

    /// The tenant that one of tenure's own bindings is for.
    pub fn managed_for(binding: &Meta) -> Option<&str> {
        binding.labels.get(TENANT)
    }

    /// The tenants that a subject plainly belongs to: as a declared member, by its account's namespace, or by its name.
    pub fn tenants_of(&self, subject: &Subject) -> Vec<&str> {
        if let Some(tenants) = self.declared.get(&subject.to_string()) {
            return tenants.iter().map(Str::as_str).collect();
        }
        if subject.is_account() {
            return self.owners.of_namespace(&subject.namespace).iter().map(Str::as_str).collect();
        }
        // An address's domain, and the user that Flux names after a namespace, say nothing about a tenant.
        let name = subject
            .name
            .split('@')
            .next()
            .filter(|name| !name.starts_with("gotk:") && !name.starts_with("system:"))
            .unwrap_or_default();
        self.owners.named_in(name).max_by_key(|tenant| tenant.len()).into_iter().collect()
    }

    /// Also true of someone who is bound in several of the tenant's namespaces, and in nobody else's.
    pub fn belongs(&self, subject: &Subject, tenant: &str) -> bool {
        let only_there = |bound: &Vec<(Str, Str)>| bound.len() > 1 && bound.iter().all(|(home, _)| home == tenant);
        match &self.tenants_of(subject)[..] {
            [] => {
                !subject.is_account()
                    && !subject.name.starts_with("system:")
                    && self.bound.get(subject).is_some_and(only_there)
            }
            tenants => tenants.contains(&tenant),
        }
    }

    pub fn is_known(&self, subject: &Subject) -> bool {
        self.bound.contains_key(subject) || self.declared.contains_key(&subject.to_string())
    }

    /// The tenant's users and groups that hold a role in its namespaces.
    pub fn holding(&self, tenant: &str, role: &str) -> Vec<Subject> {
        let holders =
            self.bound.iter().filter(|(_, bound)| bound.iter().any(|(home, held)| home == tenant && held == role));
        holders
            .map(|(subject, _)| subject)
            .filter(|it| !it.is_account() && self.belongs(it, tenant))
            .sorted()
            .cloned()
            .collect()
    }
}
