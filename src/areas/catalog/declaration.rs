//! What a PlanVisibility means.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Offer;
use super::expression::{CLASS_PROPERTIES, Expression, Fault, Group, PLAN_PROPERTIES, is_label_value};
use crate::sources::{DecodeError, from_value};
use crate::text::Str;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[value(rename_all = "verbatim")]
pub enum Delivery {
    #[default]
    Admission,
    Brokers,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[value(rename_all = "verbatim")]
pub enum CredentialsMode {
    Copy,
    PerNamespace,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct VisibilitySpec {
    delivery: Delivery,
    credentials: Option<CredentialsMode>,
    catalog_restrictions: CatalogRestrictions,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct CatalogRestrictions {
    namespaces: BTreeSet<Str>,
    tenants: BTreeSet<Str>,
    service_class: Vec<String>,
    service_plan: Vec<String>,
    granted_plans: Vec<String>,
}

/// A namespace and its tenant. Without a namespace, it is any of the tenant's that no entry names.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Viewer<'a> {
    pub namespace: &'a str,
    pub tenant: &'a str,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Restriction {
    pub on_class: bool,
    pub expression: Expression,
}

impl Restriction {
    pub fn applies_to(&self, viewer: Viewer) -> bool {
        self.expression
            .audience
            .as_ref()
            .is_none_or(|(group, names)| names.iter().any(|name| name == viewer.name_as(*group)))
    }

    pub fn is_for_namespaces(&self) -> bool {
        matches!(self.expression.audience, Some((Group::Namespace, _)))
    }

    pub fn admits(&self, offer: &Offer) -> bool {
        self.expression.admits(|property| offer.property(self.on_class, property))
    }
}

impl<'a> Viewer<'a> {
    pub fn of(group: Group, name: &'a str) -> Self {
        if group == Group::Namespace {
            Self { namespace: name, tenant: "" }
        } else {
            Self { namespace: "", tenant: name }
        }
    }

    pub fn name_as(&self, group: Group) -> &'a str {
        if group == Group::Namespace { self.namespace } else { self.tenant }
    }

    pub fn group(&self) -> Group {
        if self.namespace.is_empty() { Group::Tenant } else { Group::Namespace }
    }

    pub fn name(&self) -> &'a str {
        self.name_as(self.group())
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Declaration {
    pub delivery: Delivery,
    pub credentials: Option<CredentialsMode>,
    pub namespaces: BTreeSet<Str>,
    pub tenants: BTreeSet<Str>,
    /// It has one of the two lists, if only an empty one, and serves nobody else.
    pub is_limited: bool,
    pub rules: Vec<Restriction>,
    /// Exceptions to the rules. One for a tenant gives way to a rule for a namespace.
    pub grants: Vec<Restriction>,
}

impl Declaration {
    pub fn parse(spec: &Value) -> Result<Self, String> {
        // Any namespace might belong to a listed tenant, and any tenant own a listed namespace.
        Self::parse_with(spec, |declaration, group, _| {
            !declaration.listed(if group == Group::Tenant { Group::Namespace } else { Group::Tenant }).is_empty()
        })
    }

    /// Also refuses the blanks that a slip or an unfilled template leaves.
    pub fn parse_typed(spec: &Value) -> Result<Self, String> {
        let (declaration, lists) = (Self::parse(spec)?, &spec["catalogRestrictions"]);
        if spec.get("catalogRestrictions") == Some(&Value::Null) {
            return Err("spec.catalogRestrictions has no value; to restrict nothing, write {}".into());
        }
        for (field, list) in lists.as_object().into_iter().flatten() {
            let is_audience = ["namespaces", "tenants"].contains(&field.as_str());
            let fault = match () {
                () if is_audience && declaration.namespaces.is_empty() && declaration.tenants.is_empty() => {
                    "is empty, which would serve nobody"
                }
                () if !is_audience && list.is_null() => "has no value, which would hide nothing",
                () => continue,
            };
            return Err(format!(
                "spec.catalogRestrictions.{field} {fault}; fill it in, or leave it out to restrict nothing"
            ));
        }
        Ok(declaration)
    }

    /// `is_served` says whether a name after `for` gets the catalog though it is not listed itself.
    pub fn parse_with(spec: &Value, is_served: impl Fn(&Self, Group, &str) -> bool) -> Result<Self, String> {
        let VisibilitySpec { delivery, credentials, catalog_restrictions: lists } =
            from_value(spec).map_err(|DecodeError { field, cause }| {
                format!("{}: {cause}", ["spec".into()].into_iter().chain(field).join("."))
            })?;
        let is_limited = ["namespaces", "tenants"].iter().any(|list| spec["catalogRestrictions"].get(list).is_some());
        let (namespaces, tenants) = (lists.namespaces, lists.tenants);
        let mut declaration = Self { delivery, credentials, namespaces, tenants, is_limited, ..Self::default() };
        if let Some(name) = declaration
            .namespaces
            .iter()
            .chain(&declaration.tenants)
            .find(|name| name.is_empty() || !is_label_value(name))
        {
            return Err(format!("spec.catalogRestrictions: {name:?} is no namespace's or tenant's name"));
        }
        if delivery == Delivery::Brokers && declaration.is_open() {
            return Err("spec.catalogRestrictions: delivery by Brokers needs namespaces or tenants".into());
        }
        for (field, entries, properties) in [
            ("serviceClass", &lists.service_class, CLASS_PROPERTIES),
            ("servicePlan", &lists.service_plan, PLAN_PROPERTIES),
            ("grantedPlans", &lists.granted_plans, PLAN_PROPERTIES),
        ] {
            for (index, text) in entries.iter().enumerate() {
                let place =
                    |fault: Fault| format!("spec.catalogRestrictions.{field}[{index}], {}", fault.pointing_at(text));
                let expression = Expression::parse(text, properties).map_err(place)?;
                for (group, name) in
                    expression.audience.iter().flat_map(|(group, names)| names.iter().map(|name| (*group, name)))
                {
                    if !declaration.is_open()
                        && !declaration.listed(group).contains(name)
                        && !is_served(&declaration, group, name)
                    {
                        let is_gap = |c: char| c.is_whitespace() || "[,]".contains(c);
                        let is_whole =
                            |at: &usize| text[..*at].ends_with(is_gap) && text[at + name.len()..].starts_with(is_gap);
                        let at = text.rmatch_indices(name.as_str()).map(|(at, _)| at).find(is_whole).unwrap_or(0);
                        return Err(place(Fault {
                            at,
                            cause: format!(
                                "{0} {name} is not listed, and `for` only narrows; add it to {0}s",
                                group.word()
                            ),
                        }));
                    }
                }
                let entries = if field == "grantedPlans" { &mut declaration.grants } else { &mut declaration.rules };
                entries.push(Restriction { on_class: field == "serviceClass", expression });
            }
        }
        Ok(declaration)
    }

    pub fn to_spec(&self) -> Value {
        let entries = |on_class| {
            self.rules.iter().filter(|it| it.on_class == on_class).map(|it| it.expression.to_string()).collect_vec()
        };
        let lists = [
            ("namespaces", json!(self.namespaces)),
            ("tenants", json!(self.tenants)),
            ("serviceClass", json!(entries(true))),
            ("servicePlan", json!(entries(false))),
            ("grantedPlans", self.grants.iter().map(|it| it.expression.to_string()).collect()),
        ];
        let mut spec = json!({"delivery": self.delivery});
        json_patch::merge(&mut spec, &json!({"credentials": self.credentials}));
        spec["catalogRestrictions"] = lists.into_iter().filter(|(_, list)| *list != json!([])).collect();
        if self.is_limited && self.namespaces.is_empty() && self.tenants.is_empty() {
            spec["catalogRestrictions"]["tenants"] = json!([]);
        }
        spec
    }

    /// Everyone that a `for` names.
    pub fn narrowed(&self) -> impl Iterator<Item = (Group, &Str)> {
        let audiences = self.rules.iter().chain(&self.grants).flat_map(|rule| &rule.expression.audience);
        audiences.flat_map(|(group, names)| names.iter().map(|name| (*group, name)))
    }

    pub fn listed(&self, group: Group) -> &BTreeSet<Str> {
        if group == Group::Namespace { &self.namespaces } else { &self.tenants }
    }

    /// With neither list, the broker stays cluster-wide.
    pub fn is_open(&self) -> bool {
        !self.is_limited
    }

    pub fn serves(&self, viewer: Viewer) -> bool {
        self.is_open() || self.namespaces.contains(viewer.namespace) || self.tenants.contains(viewer.tenant)
    }

    /// Equal for viewers to whom the same entries apply, and who therefore see the same plans.
    pub fn audience(&self, viewer: Viewer) -> Vec<bool> {
        self.rules.iter().chain(&self.grants).map(|rule| rule.applies_to(viewer)).chain([self.serves(viewer)]).collect()
    }

    pub fn rules_for<'a>(&'a self, viewer: Viewer<'a>) -> impl Iterator<Item = &'a Restriction> {
        self.rules.iter().filter(move |rule| rule.applies_to(viewer))
    }

    /// The first entry that hides the plan from the viewer, were it served.
    pub fn hiding<'a>(&'a self, viewer: Viewer<'a>, offer: &Offer) -> Option<&'a Restriction> {
        let gives_way = |rule: &Restriction| {
            self.granting(viewer, offer).any(|grant| grant.is_for_namespaces() || !rule.is_for_namespaces())
        };
        self.rules_for(viewer).find(|rule| !rule.admits(offer) && !gives_way(rule))
    }

    pub fn granting<'a>(&'a self, viewer: Viewer<'a>, offer: &'a Offer) -> impl Iterator<Item = &'a Restriction> {
        self.grants.iter().filter(move |grant| grant.applies_to(viewer) && grant.admits(offer))
    }

    pub fn shows(&self, viewer: Viewer, offer: &Offer) -> bool {
        !offer.removed && self.serves(viewer) && self.hiding(viewer, offer).is_none()
    }
}
