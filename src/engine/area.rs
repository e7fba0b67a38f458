//! What an area registers, and the questions it answers to make the joins.

use itertools::Itertools;
use k8s_openapi::api::rbac::v1::PolicyRule;
use serde_json::Value;

use super::{
    Cell, CommandDef, Link, LiveReader, Loss, MatrixDef, OperationObject, Plan, Reconciler, Result, Row, Rule,
    SecretFields, Section, StoreView, Table,
};
use crate::settings::Settings;
use crate::sources::{Kind, Meta, Object, ObjectRef, Part, Projection, Source};
use crate::text::Str;

type TenantDeclarations = fn(&StoreView, &Source) -> Vec<TenantDeclaration>;
type TenantResources = fn(&StoreView, &Source, &TenantScope) -> Vec<TenantResource>;
/// Its argument says whether enforcement only warns.
type Installs = fn(bool) -> Vec<Value>;

pub struct Area {
    pub name: &'static str,
    /// The kinds that the store holds for it.
    pub kinds: &'static [&'static Kind],
    pub secrets: &'static [SecretFields],
    pub rules: Vec<Rule>,
    pub tables: Vec<&'static Table>,
    pub matrix: Option<&'static MatrixDef>,
    /// A table that the Overview points to.
    pub overview_link: Option<&'static Table>,
    pub commands: Vec<CommandDef>,
    /// Which tenants does this system know?
    pub tenant_declarations: Option<StoreQuery<TenantDeclarations>>,
    /// What does this tenant own?
    pub resources: Option<StoreQuery<TenantResources>>,
    /// What goes with these objects, beside what they own?
    pub cascade: fn(&LiveReader, &Loss) -> Result<Vec<Loss>>,
    /// Does this object stay, though the other, which owns it, goes?
    pub spares: fn(&Loss, &Meta) -> bool,
    /// The starts of the finalizers whose clean-up it knows. Any other makes a deletion's reach unknown.
    pub finalizers: &'static [&'static str],
    /// The kinds that a controller must clean up while their namespace is still whole, in the order to delete them.
    pub deleted_before_their_namespace: &'static [&'static Kind],
    /// The steps that delete the object of this name and UID, where its system needs more than the one request.
    pub deletion: fn(&LiveReader, &ObjectRef, &str) -> Result<Option<Plan>>,
    /// What does this change do to you?
    pub impact: fn(&LiveReader, &Plan) -> Result<Vec<Section>>,
    /// What made this object? The last area to answer wins.
    pub owner: fn(&Source, &dyn Object) -> Option<ObjectRef>,
    /// What the objects loaded so far name outside their own namespaces, for a load by parts.
    pub referred_to: fn(&Source) -> Vec<Part>,
    /// The view that shows what this object runs.
    pub contents: fn(&Source, &ObjectRef) -> Option<Link>,
    pub gauges: fn(&StoreView) -> Vec<Gauge>,
    /// What `enforce install` adds beside the policies, where these kinds are served.
    pub installs: Option<StoreQuery<Installs>>,
    /// The RBAC rules that its operations need, beside reading its kinds.
    pub operator_rights: fn() -> Vec<PolicyRule>,
    /// The kinds on which release 0.1 annotated its unfinished operations.
    pub annotated_kinds: &'static [&'static Kind],
    /// What the controller keeps in place.
    pub reconciler: Option<Reconciler>,
}

impl Area {
    pub fn named(name: &'static str) -> Self {
        Self {
            name,
            kinds: &[],
            secrets: &[],
            rules: Vec::new(),
            tables: Vec::new(),
            matrix: None,
            overview_link: None,
            commands: Vec::new(),
            tenant_declarations: None,
            resources: None,
            cascade: |_, _| Ok(Vec::new()),
            spares: |_, _| false,
            finalizers: &[],
            deleted_before_their_namespace: &[],
            deletion: |_, _, _| Ok(None),
            impact: |_, _| Ok(Vec::new()),
            owner: |_, _| None,
            referred_to: |_| Vec::new(),
            contents: |_, _| None,
            gauges: |_| Vec::new(),
            installs: None,
            operator_rights: Vec::new,
            annotated_kinds: &[],
            reconciler: None,
        }
    }
}

/// A function of the store, and the kinds that it needs loaded.
#[derive(Clone, Copy)]
pub struct StoreQuery<F> {
    pub kinds: &'static [&'static Kind],
    pub answer: F,
}

/// A tenant as one system declares it.
pub struct TenantDeclaration {
    pub tenant: Str,
    pub origin: &'static str,
    pub object: Option<ObjectRef>,
    pub namespaces: Vec<Str>,
    /// Who belongs to it, and in which role.
    pub members: Vec<(String, String)>,
}

/// A tenant's namespaces in one source.
#[derive(Clone, Default)]
pub struct TenantScope {
    pub tenant: Str,
    pub namespaces: std::collections::BTreeSet<Str>,
}

/// One thing that a tenant has. The row has no cells yet: the tenant's page lays it out.
pub struct TenantResource {
    pub row: Row,
    pub noun: &'static str,
    pub state: Cell,
    pub detail: String,
}

/// How much of something complies.
pub struct Gauge {
    pub label: &'static str,
    pub share: super::Share,
    pub link: Link,
}

/// Every area, and the settings that they were built with.
pub struct Registry {
    pub areas: Vec<Area>,
    pub settings: Settings,
}

impl Registry {
    pub fn kinds(&self) -> Vec<&'static Kind> {
        self.areas.iter().flat_map(|area| area.kinds).copied().unique().collect()
    }

    pub fn rules(&self) -> impl Iterator<Item = &Rule> {
        self.areas.iter().flat_map(|area| &area.rules)
    }

    pub fn rule(&self, id: &str) -> Result<&Rule> {
        let known = || self.rules().map(|rule| rule.id).join(", ");
        let unknown = || super::Error::Usage(format!("no rule is named {id}; the rules are {}", known()));
        self.rules().find(|rule| rule.id == id).ok_or_else(unknown)
    }

    /// The kinds that `check` reads.
    pub fn judged_kinds(&self) -> Vec<&'static Kind> {
        self.rules().flat_map(|rule| rule.reads(self)).chain(super::triage::TRIAGE_KINDS).unique().collect()
    }

    /// The kinds that say which tenants there are, and whose each namespace is.
    pub fn tenant_kinds(&self) -> Vec<&'static Kind> {
        self.areas
            .iter()
            .filter_map(|area| area.tenant_declarations)
            .flat_map(|tenant_declarations| tenant_declarations.kinds)
            .copied()
            .unique()
            .collect()
    }

    pub fn annotated_kinds(&self) -> Vec<&'static Kind> {
        self.areas.iter().flat_map(|area| area.annotated_kinds).copied().collect()
    }

    /// The kinds that list operations.
    pub fn operation_kinds(&self) -> Vec<&'static Kind> {
        [OperationObject::KIND]
            .into_iter()
            .chain(super::approval::APPROVAL_KINDS)
            .chain(self.annotated_kinds())
            .collect()
    }

    /// The kinds behind the Overview and the controller's metrics.
    pub fn surveyed_kinds(&self) -> Vec<&'static Kind> {
        self.judged_kinds().into_iter().chain(self.operation_kinds()).unique().collect()
    }

    pub fn tables(&self) -> impl Iterator<Item = &'static Table> {
        self.areas.iter().flat_map(|area| &area.tables).copied()
    }

    pub fn table(&self, word: &str) -> Option<&'static Table> {
        self.tables().find(|table| table.words().any(|known| known.eq_ignore_ascii_case(word)))
    }

    pub fn matrix(&self, name: &str) -> Option<&'static MatrixDef> {
        self.areas.iter().filter_map(|area| area.matrix).find(|matrix| matrix.name == name)
    }

    /// The view in which an object has a row.
    pub fn home_of(&self, object: &ObjectRef) -> Option<Link> {
        self.tables()
            .find(|table| table.shows.iter().any(|kind| kind.describes(object)))
            .map(|table| Link::to(table.name))
    }

    pub fn commands(&self) -> impl Iterator<Item = &CommandDef> {
        self.areas.iter().flat_map(|area| &area.commands)
    }

    pub fn command(&self, name: &str) -> Option<&CommandDef> {
        self.commands().find(|command| command.name == name)
    }
}
