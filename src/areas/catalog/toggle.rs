//! Granting or revoking one plan. It edits only sets of IDs that are one viewer's alone, so the other entries stay rules
//! that go on covering plans to come.

use super::Offer;
use super::declaration::{Declaration, Restriction, Viewer};
use super::expression::{Clause, Expression, Group, Operator, is_label_value};
use crate::text::Str;

/// One viewer's entries of the form `ID in (…)` and `ID notin (…)`.
struct OwnSets<'a> {
    viewer: Viewer<'a>,
    property: &'static str,
    id: Str,
}

impl OwnSets<'_> {
    fn entry(&self, operator: Operator, values: Vec<Str>) -> Restriction {
        let clauses = vec![Clause { property: self.property.into(), operator, values }];
        let audience = Some((self.viewer.group(), vec![self.viewer.name().into()]));
        Restriction { on_class: false, expression: Expression { clauses, audience } }
    }

    /// An empty set is written as one that holds only the empty text.
    fn empty(&self, operator: Operator) -> Restriction {
        self.entry(operator, vec![Str::default()])
    }

    /// Puts the ID into those of the entries that are such a set, or takes it out. Says whether there is one.
    fn edit(&self, entries: &mut [Restriction], operator: Operator, is_member: bool) -> bool {
        let mut is_found = false;
        for entry in entries {
            let Some(mut values) = entry.expression.clauses.first().map(|it| it.values.clone()) else { continue };
            if *entry == self.entry(operator, values.clone()) {
                values.retain(|it| *it != self.id && !it.is_empty());
                values.extend(is_member.then(|| self.id.clone()));
                *entry = if values.is_empty() { self.empty(operator) } else { self.entry(operator, values) };
                is_found = true;
            }
        }
        is_found
    }

    fn insert(&self, entries: &mut Vec<Restriction>, operator: Operator) {
        if !self.edit(entries, operator, true) {
            entries.push(self.entry(operator, vec![self.id.clone()]));
        }
    }

    /// For a set that says nothing once it is empty.
    fn remove(&self, entries: &mut Vec<Restriction>, operator: Operator) {
        self.edit(entries, operator, false);
        entries.retain(|it| *it != self.empty(operator));
    }
}

impl Declaration {
    pub fn toggle(&mut self, viewer: Viewer, offer: &Offer, visible: bool, catalog: &[Offer]) -> Result<(), String> {
        if self.shows(viewer, offer) == visible {
            return Ok(());
        }
        if offer.removed {
            return Err(format!("{offer} has been removed from the broker's catalog"));
        }
        // An ID need not be a label value. The Kubernetes name always is.
        let property = if catalog.iter().all(|it| is_label_value(&it.plan_id)) { "spec.externalID" } else { "name" };
        let own = OwnSets { viewer, property, id: offer.property(false, property).into() };
        if visible {
            self.grant(&own, offer)
        } else {
            self.revoke(&own, offer)
        }
        match self.granting(viewer, offer).next().filter(|_| self.shows(viewer, offer) != visible) {
            Some(grant) => {
                Err(format!("\"{}\" grants {offer} to more than {}; edit that entry", grant.expression, viewer.name()))
            }
            None => Ok(()),
        }
    }

    fn list_of(&mut self, group: Group) -> &mut std::collections::BTreeSet<Str> {
        if group == Group::Namespace { &mut self.namespaces } else { &mut self.tenants }
    }

    fn grant(&mut self, own: &OwnSets, offer: &Offer) {
        own.remove(&mut self.rules, Operator::NotIn);
        own.edit(&mut self.rules, Operator::In, true);
        if !self.serves(own.viewer) {
            // It gets this plan, and not the whole catalog.
            self.list_of(own.viewer.group()).insert(own.viewer.name().into());
            self.rules.push(own.entry(Operator::In, vec![own.id.clone()]));
        }
        if !self.shows(own.viewer, offer) {
            own.insert(&mut self.grants, Operator::In);
        }
    }

    fn revoke(&mut self, own: &OwnSets, offer: &Offer) {
        own.remove(&mut self.grants, Operator::In);
        own.edit(&mut self.rules, Operator::In, false);
        if self.shows(own.viewer, offer) {
            own.insert(&mut self.rules, Operator::NotIn);
        }
        // Its last plan takes it off the list again, unless it could be served as part of the other list.
        let (group, name, nothing) = (own.viewer.group(), own.viewer.name(), own.empty(Operator::In));
        let other_list = self.listed(if group == Group::Tenant { Group::Namespace } else { Group::Tenant });
        let is_named_once = self.narrowed().filter(|(of, it)| *of == group && *it == name).count() == 1;
        if self.is_limited && other_list.is_empty() && is_named_once && self.rules.contains(&nothing) {
            self.rules.retain(|it| *it != nothing);
            self.list_of(group).remove(name);
        }
    }
}
