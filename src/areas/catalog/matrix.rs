//! Plans against tenants or namespaces. Cells are worked out when asked for, so its size costs nothing.

use std::collections::BTreeSet;
use std::sync::Arc;

use itertools::Itertools;
use serde_json::Value;

use super::declaration::{Declaration, Viewer};
use super::expression::Group;
use super::offers::{Broker, CatalogIndex};
use super::{Offer, PlanVisibility};
use crate::areas::tenancy::Namespace;
use crate::engine::{Form, to_yaml};
use crate::settings::Settings;
use crate::sources::{Key, Source, parse_yaml};
use crate::text::Str;

pub type Axis = Group;

pub struct MatrixRow {
    pub broker: Str,
    pub offer: Offer,
    /// The namespaces that have it from a hand-made broker of this name. Empty for a cluster broker's plan.
    hand_made: BTreeSet<Str>,
}

pub struct Matrix {
    pub axis: Axis,
    pub lines: Vec<MatrixRow>,
    pub columns: Vec<Str>,
    catalog_index: Arc<CatalogIndex>,
    /// A broker under a declaration that is being typed.
    draft: Option<(Str, Broker)>,
}

impl Matrix {
    pub fn new(settings: &Settings, source: &Source, axis: Axis) -> Self {
        let catalog_index = CatalogIndex::of(settings, source);
        let line = |broker: &Str, offer: &Offer, hand_made| MatrixRow {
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
            lines,
            columns: columns.sorted().dedup().map(Str::from).collect(),
            catalog_index: catalog_index.clone(),
            draft: None,
        }
    }

    /// Whether the plan is visible there, and why.
    pub fn cell(&self, line: usize, column: usize) -> (bool, String) {
        let (MatrixRow { broker, offer, hand_made }, name) = (&self.lines[line], &self.columns[column]);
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

    pub fn is_declarable(&self, line: usize) -> bool {
        self.lines[line].hand_made.is_empty()
    }

    /// A cell as `visibility grant` and `revoke` spell it.
    pub fn spell(&self, line: usize, column: usize) -> String {
        format!("{}:{}={}", self.axis.word(), self.columns[column], self.lines[line].offer)
    }

    pub fn form(broker: &str, cells: &BTreeSet<String>) -> Form {
        cells.iter().fold(Form::default().with("broker", broker), |form, cell| form.with("cells", cell))
    }

    /// A broker's declaration, to be edited.
    pub fn spec_text(source: &Source, broker: &str) -> String {
        to_yaml(
            &source
                .get::<PlanVisibility>(&Key::global(broker))
                .map_or(Declaration::default().to_spec(), |it| it.spec.clone()),
        )
    }

    /// Shows what the text would mean, and gives it as a manifest. If it cannot be understood, the matrix stays.
    pub fn try_out(&mut self, broker: &Str, text: &str) -> Result<Value, String> {
        let spec = parse_yaml::<Value>(text).map_err(|error| error.to_string())?.pop().unwrap_or_default();
        let offers = self.catalog_index.brokers.get(broker).map(|it| it.offers.clone()).unwrap_or_default();
        self.draft = Some((broker.clone(), Broker { offers, declaration: Some(Ok(Declaration::parse_typed(&spec)?)) }));
        Ok(PlanVisibility::manifest(broker, &spec))
    }
}
