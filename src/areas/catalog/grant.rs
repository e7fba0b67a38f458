//! `visibility grant` and `visibility revoke`.

use itertools::Itertools;

use super::declaration::{Declaration, Viewer};
use super::expression::Group;
use super::offers::CatalogIndex;
use super::visibility_change::{VisibilityChange, load};
use super::{Offer, PlanVisibility};
use crate::areas::tenancy::{Namespace, check_name};
use crate::engine::{Error, Form, LiveReader, Operation, Result, StoreView};
use crate::sources::{Key, Source};
use crate::text::{Str, truncated_list};
use crate::{misuse, not_found, refuse};

#[derive(clap::Args)]
pub struct Cells {
    /// The ClusterServiceBroker
    broker: Str,
    /// A plan, as CLASS/PLAN; repeatable
    #[arg(long = "plan", value_name = "CLASS/PLAN")]
    plans: Vec<String>,
    /// A namespace; repeatable
    #[arg(short, long = "namespace", value_name = "NAMESPACE")]
    namespaces: Vec<String>,
    /// A tenant, with every namespace of it; repeatable
    #[arg(long = "tenant", value_name = "TENANT")]
    tenants: Vec<String>,
    /// One plan for one of them, as namespace:NAME=CLASS/PLAN or tenant:NAME=CLASS/PLAN; repeatable
    #[arg(long = "cell", value_name = "CELL")]
    cells: Vec<String>,
}

/// Make plans visible to namespaces or tenants
#[derive(clap::Args)]
pub struct Grant {
    #[command(flatten)]
    cells: Cells,
}

/// Hide plans from namespaces or tenants; their instances keep running
#[derive(clap::Args)]
pub struct Revoke {
    #[command(flatten)]
    cells: Cells,
}

impl Cells {
    fn each(&self) -> Result<Vec<(Group, &str, &str)>> {
        let audiences = self
            .namespaces
            .iter()
            .map(|it| (Group::Namespace, it))
            .chain(self.tenants.iter().map(|it| (Group::Tenant, it)));
        let mut cells = audiences
            .cartesian_product(&self.plans)
            .map(|((group, name), plan)| (group, name.as_str(), plan.as_str()))
            .collect_vec();
        for text in &self.cells {
            let parts = text.split_once('=').and_then(|(who, plan)| Some((who.split_once(':')?, plan)));
            let group = |word: &str| [Group::Namespace, Group::Tenant].into_iter().find(|group| group.word() == word);
            let Some(cell) = parts.and_then(|((word, name), plan)| Some((group(word)?, name, plan))) else {
                misuse!("--cell {text}: write it as namespace:NAME=CLASS/PLAN or tenant:NAME=CLASS/PLAN")
            };
            cells.push(cell);
        }
        if cells.is_empty() {
            misuse!("give a --plan, and a --namespace or --tenant");
        }
        Ok(cells)
    }

    fn begin(&self, live: &LiveReader, visible: bool) -> Result<VisibilityChange> {
        let store = load(live)?;
        let (source, catalog_index) = (&store.sources[0], CatalogIndex::of(live.settings(), &store.sources[0]));
        let Some(broker) = catalog_index.brokers.get(&self.broker) else {
            not_found!("{} has no ClusterServiceBroker {}", source.name, self.broker)
        };
        let before = broker
            .declaration
            .clone()
            .transpose()
            .map_err(|cause| Error::Refused(format!("mend the PlanVisibility first: {cause}")))?
            .unwrap_or_default();
        let (mut after, mut toggled) = (before.clone(), Vec::new());
        for (group, name, plan) in self.each()? {
            check_name(group.word(), name)?;
            let viewer = if group == Group::Namespace { catalog_index.viewer(name) } else { Viewer::of(group, name) };
            // Many classes have a plan of the same name, so a bare one counts only if it is unique.
            let offer = match broker.offers.iter().filter(|it| it.to_string() == plan || it.plan == plan).exactly_one()
            {
                Ok(offer) => offer,
                Err(mut matches) if matches.size_hint().0 > 0 => {
                    misuse!("say which {plan}: {}", truncated_list(matches.by_ref()))
                }
                Err(_) => {
                    misuse!("broker {} has no plan {plan}; it has {}", self.broker, truncated_list(&broker.offers))
                }
            };
            after.toggle(viewer, offer, visible, &broker.offers).map_err(Error::Refused)?;
            // Entries that name one of a tenant's namespaces may still say otherwise.
            let namespaces = source.all::<Namespace>().map(|it| catalog_index.viewer(&it.metadata.name));
            for member in namespaces.filter(|it| group == Group::Tenant && it.tenant == name) {
                after.toggle(member, offer, visible, &broker.offers).map_err(Error::Refused)?;
            }
            toggled.push((viewer, offer));
        }
        check_nothing_else_changes(source, &catalog_index, [&before, &after], &broker.offers, &toggled)?;
        let stored = source.get::<PlanVisibility>(&Key::global(&self.broker)).map(|it| it.spec.clone());
        let spec = stored.clone().filter(|_| after == before).unwrap_or(after.to_spec());
        let verb = format!(
            "{} {} of",
            if visible { "Grant" } else { "Revoke" },
            truncated_list(toggled.iter().map(|(_, offer)| offer.to_string()).unique())
        );
        Ok(VisibilityChange { verb, name: self.broker.clone(), before: stored, spec, broker: None })
    }
}

/// A tenant's entries cover its namespaces, so some cells cannot be set apart from their neighbours.
fn check_nothing_else_changes(
    source: &Source,
    catalog_index: &CatalogIndex,
    [before, after]: [&Declaration; 2],
    offers: &[Offer],
    toggled: &[(Viewer, &Offer)],
) -> Result<()> {
    let meant_for = |viewer: Viewer| {
        let whole_tenant = Viewer { namespace: "", ..viewer };
        toggled.iter().positions(|(meant, _)| *meant == viewer || *meant == whole_tenant).collect_vec()
    };
    let viewers = source.all::<Namespace>().map(|it| catalog_index.viewer(&it.metadata.name));
    for viewer in viewers.unique_by(|it| (before.audience(*it), after.audience(*it), meant_for(*it))) {
        let is_meant = |offer: &Offer| meant_for(viewer).into_iter().any(|at| toggled[at].1 == offer);
        if let Some(offer) =
            offers.iter().find(|it| before.shows(viewer, it) != after.shows(viewer, it) && !is_meant(it))
        {
            refuse!(
                "that would also change {offer} for namespace {}; set it for namespaces one by one, or edit the \
                 entries",
                viewer.namespace
            );
        }
    }
    Ok(())
}

fn suggestions(field: &str, form: &Form, store: &StoreView, source: &Source) -> Vec<String> {
    let catalog_index = CatalogIndex::of(store.settings(), source);
    let namespaces = source.all::<Namespace>().map(|it| catalog_index.viewer(&it.metadata.name));
    match field {
        "broker" => catalog_index.brokers.keys().map(ToString::to_string).collect(),
        "plans" => catalog_index
            .brokers
            .get(form.value("broker"))
            .iter()
            .flat_map(|it| &it.offers)
            .map(ToString::to_string)
            .collect(),
        "namespaces" => namespaces.map(|it| it.namespace.into()).collect(),
        "tenants" => namespaces.map(|it| it.tenant).filter(|it| !it.is_empty()).unique().map(String::from).collect(),
        _ => Vec::new(),
    }
}

macro_rules! toggling {
    ($type:ty, $verb:literal, $visible:literal) => {
        impl Operation for $type {
            const NAME: &'static str = concat!("visibility ", $verb);
            const EXAMPLE: &'static str =
                concat!("tenure visibility ", $verb, " shared --plan postgres/large --tenant green --yes");
            const TABLES: &'static [&'static str] = &["plans", "instances"];
            type Job = VisibilityChange;

            fn suggest(field: &str, form: &Form, store: &StoreView, source: &Source) -> Vec<String> {
                suggestions(field, form, store, source)
            }

            fn begin(self, live: &LiveReader) -> Result<VisibilityChange> {
                self.cells.begin(live, $visible)
            }
        }
    };
}
toggling!(Grant, "grant", true);
toggling!(Revoke, "revoke", false);
