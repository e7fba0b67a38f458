//! Plans against tenants or namespaces. Cells are worked out when asked for, so its size costs nothing.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use itertools::Itertools;
use serde_json::Value;

use super::apply::Apply;
use super::declaration::{Declaration, Viewer};
use super::expression::Group;
use super::grant::{Grant, Revoke};
use super::offers::{Broker, CatalogIndex};
use super::{KINDS, Offer, PlanVisibility};
use crate::areas::tenancy::Namespace;
use crate::engine::{Error, Form, Invocation, Matrix, MatrixDef, MatrixLine, Operation, Result, to_yaml};
use crate::settings::Settings;
use crate::sources::{Key, Source, parse_yaml};
use crate::text::Str;

pub static MATRIX: MatrixDef = MatrixDef {
    name: "matrix",
    line_noun: "plan",
    group_noun: "broker",
    axes: &["tenant", "namespace"],
    kinds: KINDS,
    build: |settings, source, axis| {
        Box::new(PlanMatrix::new(settings, source, [Group::Tenant, Group::Namespace][axis]))
    },
};

struct PlanLine {
    broker: Str,
    offer: Offer,
    /// The namespaces that have it from a hand-made broker of this name. Empty for a cluster broker's plan.
    hand_made: BTreeSet<Str>,
}

impl PlanLine {
    fn heading(&self) -> MatrixLine {
        let fixed = self.hand_made.first().map(|_| "This plan is from hand-made brokers, which tenure leaves alone");
        let Offer { plan_id, plan_object, .. } = self.offer.clone();
        MatrixLine {
            group: self.broker.clone(),
            label: self.offer.to_string(),
            id: plan_id,
            object: plan_object,
            fixed,
        }
    }
}

struct PlanMatrix {
    axis: Group,
    lines: Vec<PlanLine>,
    headings: Vec<MatrixLine>,
    columns: Vec<Str>,
    catalog_index: Arc<CatalogIndex>,
    /// A broker under a declaration that is being typed.
    draft: Option<(Str, Broker)>,
}

impl PlanMatrix {
    fn new(settings: &Settings, source: &Source, axis: Group) -> Self {
        let catalog_index = CatalogIndex::of(settings, source);
        let line = |broker: &Str, offer: &Offer, hand_made| PlanLine {
            broker: broker.clone(),
            offer: offer.clone(),
            hand_made,
        };
        let mut lines = catalog_index
            .brokers
            .iter()
            .flat_map(|(name, it)| it.offers.iter().map(|offer| line(name, offer, BTreeSet::new())))
            .collect_vec();
        let local = catalog_index.local.keys().flat_map(|home| {
            catalog_index
                .hand_made(source, home)
                .filter(|(_, offer)| !offer.removed)
                .map(move |(broker, offer)| ((broker, &offer.class, &offer.plan), (offer, home)))
        });
        for ((broker, ..), copies) in local.into_group_map().into_iter().sorted_by_key(|(plan, _)| *plan) {
            lines.push(line(broker, copies[0].0, copies.iter().map(|(_, home)| (*home).clone()).collect()));
        }
        let viewers = source.all::<Namespace>().map(|it| catalog_index.viewer(&it.metadata.name));
        let columns = viewers
            .map(|it| if axis == Group::Tenant { it.tenant } else { it.namespace })
            .filter(|name| !name.is_empty());
        Self {
            axis,
            headings: lines.iter().map(PlanLine::heading).collect(),
            lines,
            columns: columns.sorted().dedup().map(Str::from).collect(),
            catalog_index: catalog_index.clone(),
            draft: None,
        }
    }
}

impl Matrix for PlanMatrix {
    fn lines(&self) -> &[MatrixLine] {
        &self.headings
    }

    fn columns(&self) -> &[Str] {
        &self.columns
    }

    fn cell(&self, line: usize, column: usize) -> (bool, String) {
        let (PlanLine { broker, offer, hand_made }, name) = (&self.lines[line], &self.columns[column]);
        let viewer =
            if self.axis == Group::Tenant { Viewer::of(self.axis, name) } else { self.catalog_index.viewer(name) };
        if !hand_made.is_empty() {
            let has = hand_made.iter().any(|home| {
                if self.axis == Group::Tenant { self.catalog_index.viewer(home).tenant == name } else { home == name }
            });
            return (
                has,
                format!(
                    "{}: from hand-made ServiceBrokers, in {}",
                    if has { "visible" } else { "hidden" },
                    crate::text::truncated_list(hand_made)
                ),
            );
        }
        let broker = self
            .draft
            .as_ref()
            .filter(|(name, _)| name == broker)
            .map_or(&self.catalog_index.brokers[broker], |(_, draft)| draft);
        (broker.shows(viewer, offer), broker.why(viewer, offer))
    }

    fn spell(&self, line: usize, column: usize) -> String {
        format!("{}:{}={}", self.axis.word(), self.columns[column], self.lines[line].offer)
    }

    fn toggling(&self, broker: &str, cells: &BTreeSet<String>, set: bool) -> Invocation {
        let form = cells.iter().fold(Form::default().with("broker", broker), |form, cell| form.with("cells", cell));
        (if set { Grant::NAME } else { Revoke::NAME }, form)
    }

    fn definition(&self, source: &Source, broker: &str) -> (String, String) {
        let stored = source.get::<PlanVisibility>(&Key::global(broker));
        let spec = stored.map_or(Declaration::default().to_spec(), |it| it.spec.clone());
        (format!("spec of PlanVisibility {broker}"), to_yaml(&spec))
    }

    fn try_out(&mut self, broker: &Str, text: &str) -> Result<String> {
        let spec =
            parse_yaml::<Value>(text).map_err(|error| Error::Usage(error.to_string()))?.pop().unwrap_or_default();
        let declaration = Declaration::parse_typed(&spec).map_err(Error::Usage)?;
        let offers = self.catalog_index.brokers.get(broker).map(|it| it.offers.clone()).unwrap_or_default();
        self.draft = Some((broker.clone(), Broker { offers, declaration: Some(Ok(declaration)) }));
        Ok(to_yaml(&PlanVisibility::manifest(broker, &spec)))
    }

    fn applying(&self, file: &Path) -> Invocation {
        (Apply::NAME, Form::default().with("file", file.display()))
    }
}
