//! What a PlanVisibility means, and how one cell of it is toggled.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Offer;
use super::expression::{
    CLASS_PROPERTIES, Clause, Expression, Fault, Group, Operator, PLAN_PROPERTIES, is_label_value,
};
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
    fn applies_to(&self, viewer: Viewer) -> bool {
        self.expression
            .audience
            .as_ref()
            .is_none_or(|(group, names)| names.iter().any(|name| name == viewer.name_as(*group)))
    }

    fn admits(&self, offer: &Offer) -> bool {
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
    pub rules: Vec<Restriction>,
}

impl Declaration {
    pub fn parse(spec: &Value) -> Result<Self, String> {
        // Any namespace might belong to a listed tenant, and any tenant own a listed namespace.
        Self::parse_with(spec, |declaration, group, _| {
            !declaration.listed(if group == Group::Tenant { Group::Namespace } else { Group::Tenant }).is_empty()
        })
    }

    /// Also refuses the blanks that a slip or an unfilled template leaves. Stored, they restrict nothing.
    pub fn parse_typed(spec: &Value) -> Result<Self, String> {
        let (declaration, lists) = (Self::parse(spec)?, &spec["catalogRestrictions"]);
        if spec.get("catalogRestrictions") == Some(&Value::Null) {
            return Err("spec.catalogRestrictions has no value; to restrict nothing, write {}".into());
        }
        for (field, list) in lists.as_object().into_iter().flatten() {
            let is_audience = ["namespaces", "tenants"].contains(&field.as_str());
            let fault = match () {
                () if is_audience && declaration.is_open() => "is empty, which would serve every namespace",
                () if !is_audience && list.is_null() => "has no value, which would hide nothing",
                () => continue,
            };
            return Err(format!("spec.catalogRestrictions.{field} {fault}; if that is meant, leave it out"));
        }
        Ok(declaration)
    }

    /// `is_served` says whether a name after `for` gets the catalog though it is not listed itself.
    pub fn parse_with(spec: &Value, is_served: impl Fn(&Self, Group, &str) -> bool) -> Result<Self, String> {
        let VisibilitySpec { delivery, credentials, catalog_restrictions: lists } =
            from_value(spec).map_err(|DecodeError { field, cause }| {
                format!("{}: {cause}", ["spec".into()].into_iter().chain(field).join("."))
            })?;
        let mut declaration =
            Self { delivery, credentials, namespaces: lists.namespaces, tenants: lists.tenants, rules: Vec::new() };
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
                declaration.rules.push(Restriction { on_class: field == "serviceClass", expression });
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
        ];
        let mut spec = json!({"delivery": self.delivery});
        json_patch::merge(&mut spec, &json!({"credentials": self.credentials}));
        spec["catalogRestrictions"] = lists.into_iter().filter(|(_, list)| *list != json!([])).collect();
        spec
    }

    /// Everyone that a `for` names.
    pub fn narrowed(&self) -> impl Iterator<Item = (Group, &Str)> {
        let audiences = self.rules.iter().flat_map(|rule| &rule.expression.audience);
        audiences.flat_map(|(group, names)| names.iter().map(|name| (*group, name)))
    }

    pub fn listed(&self, group: Group) -> &BTreeSet<Str> {
        if group == Group::Namespace { &self.namespaces } else { &self.tenants }
    }

    /// With neither list, the broker stays cluster-wide.
    pub fn is_open(&self) -> bool {
        self.namespaces.is_empty() && self.tenants.is_empty()
    }

    pub fn serves(&self, viewer: Viewer) -> bool {
        self.is_open() || self.namespaces.contains(viewer.namespace) || self.tenants.contains(viewer.tenant)
    }

    /// Equal for viewers to whom the same entries apply, and who therefore see the same plans.
    pub fn audience(&self, viewer: Viewer) -> Vec<bool> {
        self.rules.iter().map(|rule| rule.applies_to(viewer)).chain([self.serves(viewer)]).collect()
    }

    pub fn rules_for<'a>(&'a self, viewer: Viewer<'a>) -> impl Iterator<Item = &'a Restriction> {
        self.rules.iter().filter(move |rule| rule.applies_to(viewer))
    }

    /// The first entry that hides the plan from the viewer, were it served.
    pub fn hiding<'a>(&'a self, viewer: Viewer<'a>, offer: &Offer) -> Option<&'a Restriction> {
        self.rules_for(viewer).find(|rule| !rule.admits(offer))
    }

    pub fn shows(&self, viewer: Viewer, offer: &Offer) -> bool {
        !offer.removed && self.serves(viewer) && self.hiding(viewer, offer).is_none()
    }

    /// Makes one plan visible to a viewer, or not, by editing sets of IDs that are the viewer's alone.
    pub fn toggle(&mut self, viewer: Viewer, offer: &Offer, visible: bool, catalog: &[Offer]) -> Result<(), String> {
        if self.shows(viewer, offer) == visible {
            return Ok(());
        }
        if offer.removed {
            return Err(format!("{offer} has been removed from the broker's catalog"));
        }
        // An ID need not be a label value. The Kubernetes name always is.
        let property = if catalog.iter().all(|it| is_label_value(&it.plan_id)) { "spec.externalID" } else { "name" };
        let audience = Some((viewer.group(), vec![Str::from(viewer.name())]));
        let own_set = |operator, values| Restriction {
            on_class: false,
            expression: Expression {
                clauses: vec![Clause { property: property.into(), operator, values }],
                audience: audience.clone(),
            },
        };
        let id = Str::from(offer.property(false, property));
        let shown_after = catalog
            .iter()
            .filter(|it| *it == offer || self.shows(viewer, it))
            .map(|it| it.property(false, property).into())
            .collect_vec();

        let mut is_settled = false;
        for rule in self.rules.iter_mut().filter(|it| !it.on_class && it.expression.audience == audience) {
            if let [Clause { property: own, operator: operator @ (Operator::In | Operator::NotIn), values }] =
                &mut rule.expression.clauses[..]
                && own == property
            {
                values.retain(|it| *it != id && !it.is_empty());
                values.extend((visible == (*operator == Operator::In)).then(|| id.clone()));
                values.extend(values.is_empty().then(Str::default));
                is_settled = true;
            }
        }
        self.rules.retain(|rule| *rule != own_set(Operator::NotIn, vec![Str::default()]));
        if !visible {
            self.rules.extend((!is_settled).then(|| own_set(Operator::NotIn, vec![id])));
        } else if !self.shows(viewer, offer) {
            // Whatever else hid it is lifted for this viewer, and a set of its own keeps the rest hidden.
            self.rules = self.rules.iter().map(|rule| self.lifted(rule, viewer, offer)).flatten_ok().try_collect()?;
            if !self.serves(viewer) {
                (if viewer.group() == Group::Namespace { &mut self.namespaces } else { &mut self.tenants })
                    .insert(viewer.name().into());
            }
            self.rules.push(own_set(Operator::In, shown_after));
        }
        Ok(())
    }

    /// The rule, or what stands for it, with the viewer left out if it hides the plan from them.
    fn lifted(&self, rule: &Restriction, viewer: Viewer, offer: &Offer) -> Result<Vec<Restriction>, String> {
        if !rule.applies_to(viewer) || rule.admits(offer) {
            return Ok(vec![rule.clone()]);
        }
        let everyone =
            [Group::Namespace, Group::Tenant].map(|group| (group, self.listed(group).iter().cloned().collect_vec()));
        let audiences = rule.expression.audience.clone().map_or(everyone.into(), |audience| vec![audience]);
        let narrow = |(group, mut names): (Group, Vec<Str>)| {
            names.retain(|name| group != viewer.group() || name != viewer.name());
            (!names.is_empty()).then(|| Restriction {
                expression: Expression { audience: Some((group, names)), ..rule.expression.clone() },
                ..rule.clone()
            })
        };
        let others = audiences.into_iter().filter_map(narrow).collect_vec();
        if (self.is_open() && rule.expression.audience.is_none()) || others.iter().any(|it| it.applies_to(viewer)) {
            return Err(format!(
                "\"{}\" hides {offer} from more than {}, and no entry can make an exception; edit that entry",
                rule.expression,
                viewer.name()
            ));
        }
        Ok(others)
    }
}
