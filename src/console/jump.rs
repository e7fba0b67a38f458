//! From a row to its own view, its owner and its tenant.

use std::iter::successors;

use super::app::App;
use super::keys::KeyAction;
use super::menu::Destination;
use crate::areas::tenancy::Owners;
use crate::engine::{Link, Row, Tone};
use crate::sources::apic::{ApicObject, Dn};
use crate::sources::{Object, ObjectRef, Projection, Source};

/// Owner references can form a loop.
const LONGEST_CHAIN: usize = 8;

/// A place to go, or why there is none.
type Found = Result<Destination, String>;

impl App {
    pub(super) fn open_row(&mut self) {
        let Some(row) = self.view.current() else { return };
        match (row.link.as_deref().cloned(), self.home_of(row)) {
            (Some(link), Ok(home)) if home.link == link => self.jump(home),
            (Some(link), _) => self.drill_into(link),
            (None, _) => self.act(KeyAction::Describe),
        }
    }

    pub(super) fn jump_by(&mut self, find: fn(&Self, &Row) -> Found) {
        match self.view.current().map(|row| find(self, row)) {
            Some(Ok(destination)) => self.jump(destination),
            Some(Err(why)) => self.tell(Tone::Plain, why),
            None => {}
        }
    }

    pub(super) fn jump(&mut self, destination: Destination) {
        self.drill_into(destination.link);
        self.view.seeking = destination.row;
    }

    fn row_of(&self, source: &str, object: &ObjectRef) -> Found {
        let link = self.store.registry().home_of(object).ok_or_else(|| format!("{object}, which has no view"))?;
        Ok(Destination { name: object.to_string(), link, row: Some((source.into(), object.clone())) })
    }

    pub(super) fn home_of(&self, row: &Row) -> Found {
        self.row_of(&row.source, &row.object)
    }

    fn maker_of(&self, source: &Source, object: &ObjectRef) -> Option<ObjectRef> {
        // The store holds a fabric as one tree, and not as objects.
        let in_fabric = ApicObject::KIND.describes(object).then(|| ApicObject::at(&Dn::new(&*object.key.name)));
        let held = self.store.object(&source.name, object).or(in_fabric.as_ref().map(|it| it as &dyn Object))?;
        let owner = self.store.registry().areas.iter().rev().find_map(|area| (area.owner)(source, held));
        owner.filter(|owner| owner != object)
    }

    pub(super) fn owner_of(&self, row: &Row) -> Found {
        let owner = self.store.source(&row.source).and_then(|source| self.maker_of(source, &row.object));
        self.row_of(&row.source, &owner.ok_or("No owner is known")?).map_err(|why| format!("Its owner is {why}"))
    }

    /// The tenant of the object or, failing that, of its nearest owner that has one.
    pub(super) fn tenant_of(&self, row: &Row) -> Found {
        let tenant = self.store.source(&row.source).and_then(|source| {
            let owners = Owners::of(&self.store, source);
            let chain = successors(Some(row.object.clone()), |object| self.maker_of(source, object));
            chain.take(LONGEST_CHAIN).find_map(|object| tenant_holding(&owners, &object).map(str::to_owned))
        });
        let name = tenant.ok_or("No tenant is known")?;
        Ok(Destination { link: Link::to("tenant").with("name", &name), name, row: None })
    }
}

/// By its namespace, or as the object that declares a tenant, or by lying inside an ACI tenant.
fn tenant_holding<'a>(owners: &'a Owners, object: &ObjectRef) -> Option<&'a str> {
    let key = &object.key;
    let holds = |root: &ObjectRef| {
        root == object || (root.kind == object.kind && key.name.starts_with(&format!("{}/", root.key.name)))
    };
    let declared = || {
        owners
            .tenants
            .iter()
            .find(|(_, it)| it.tenant_declarations.iter().flat_map(|declaration| &declaration.object).any(holds))
    };
    let by_namespace = owners.of_namespace(if object.kind == "Namespace" { &key.name } else { &key.namespace }).first();
    by_namespace.or_else(|| Some(declared()?.0)).map(|name| name.as_str())
}
