//! Fresh reads for planning and judging. Plans are never made from the store, which may lag.
//!
//! The calls block, so that areas are plain sequential code. One `LiveReader` reads each thing once.

use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;

use futures::{StreamExt, stream};
use parking_lot::Mutex;
use serde_json::Value;

use crate::engine::{Authorizer, Engine, Error, Registry, Result, StoreView};
use crate::settings::Settings;
use crate::sources::apic::{Apic, FabricTree};
use crate::sources::{
    Access, Action, ApiError, Cluster, Collection, Discovered, Identity, Key, Kind, Meta, Object, ObjectRef,
    Projection, RawObject, Resource, Scope, Source, State, Write, group_of,
};
use crate::text::Str;
use crate::{absent, misuse, refuse};

/// How many requests are in flight at once.
const PARALLEL: usize = 8;

type Cache = HashMap<String, Arc<dyn Any + Send + Sync>>;

/// The kind of source that an operation changes and a guard reads.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Venue {
    #[default]
    Cluster,
    Apic,
}

#[derive(Clone)]
enum Link {
    Cluster(Arc<Cluster>),
    Apic(Arc<Apic>),
}

#[derive(Clone)]
pub struct LiveReader {
    engine: Arc<Engine>,
    link: Link,
    cache: Arc<Mutex<Cache>>,
    lasting: Arc<Mutex<Cache>>,
}

impl LiveReader {
    pub fn new(engine: &Arc<Engine>, source: &str) -> Result<Self> {
        Self::at(engine, source, Venue::Cluster)
    }

    pub(super) fn at(engine: &Arc<Engine>, source: &str, venue: Venue) -> Result<Self> {
        let link = match (venue, engine.sources.cluster(source), engine.sources.apic().filter(|it| it.name == source)) {
            (Venue::Cluster, Some(cluster), _) => Link::Cluster(cluster.clone()),
            (Venue::Apic, _, Some(apic)) => Link::Apic(apic.clone()),
            (Venue::Apic, ..) => misuse!("this needs an APIC: give --apic URL"),
            (Venue::Cluster, _, Some(_)) => misuse!("this needs a cluster, and {source} is an APIC"),
            (Venue::Cluster, ..) => refuse!("{source} is read-only: this needs a cluster, and --from gives none"),
        };
        Ok(Self { engine: engine.clone(), link, cache: Arc::default(), lasting: Arc::default() })
    }

    /// The same cluster, with nothing remembered.
    pub fn uncached(&self) -> Self {
        Self { cache: Arc::default(), ..self.clone() }
    }

    /// Remembers across [`Self::uncached`], for what is costly to read and decides no write.
    pub fn long_lived(&self) -> Self {
        Self { cache: self.lasting.clone(), ..self.clone() }
    }

    pub fn engine(&self) -> &Arc<Engine> {
        &self.engine
    }

    pub fn registry(&self) -> &Registry {
        &self.engine.registry
    }

    pub fn settings(&self) -> &Settings {
        &self.registry().settings
    }

    pub fn venue(&self) -> Venue {
        self.apic().map_or(Venue::Cluster, |_| Venue::Apic)
    }

    pub fn cluster(&self) -> &Cluster {
        let Link::Cluster(cluster) = &self.link else { unreachable!("operations and guards run at their own venue") };
        cluster
    }

    pub(super) fn apic(&self) -> Option<&Apic> {
        if let Link::Apic(apic) = &self.link { Some(apic) } else { None }
    }

    pub fn name(&self) -> &Str {
        self.apic().map_or_else(|| &self.cluster().name, |apic| &apic.name)
    }

    pub fn address(&self) -> &Str {
        self.apic().map_or_else(|| &self.cluster().server, |apic| &apic.address)
    }

    /// All of an APIC's configuration.
    pub fn fabric(&self) -> Result<Arc<FabricTree>> {
        let Some(apic) = self.apic() else { misuse!("{} is not an APIC", self.name()) };
        self.cached("fabric".into(), || Ok(apic.wait(apic.fabric())?))
    }

    /// Does the work once for the life of this `LiveReader`.
    pub fn cached<T: Any + Send + Sync>(&self, what: String, work: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
        if let Some(known) = self.cache.lock().get(&what).and_then(|known| known.clone().downcast().ok()) {
            return Ok(known);
        }
        let value = Arc::new(work()?);
        self.cache.lock().insert(what, value.clone());
        Ok(value)
    }

    fn ask<T: Any + Send + Sync>(
        &self,
        what: String,
        request: impl Future<Output = Result<T, ApiError>>,
    ) -> Result<Arc<T>> {
        self.cached(what, || Ok(self.cluster().wait(request)?))
    }

    /// Runs requests a few at a time, and keeps their order.
    pub fn in_parallel<T>(&self, requests: impl IntoIterator<Item = impl Future<Output = T>>) -> Vec<T> {
        self.cluster().wait(stream::iter(requests).buffered(PARALLEL).collect())
    }

    pub fn identity(&self) -> Result<Arc<Identity>> {
        match self.apic() {
            Some(apic) => Ok(Identity::user(&apic.user(), &[]).into()),
            None => self.ask("identity".into(), self.cluster().identity()),
        }
    }

    pub fn minor_version(&self) -> Result<u32> {
        Ok(*self.ask("version".into(), self.cluster().version())?)
    }

    /// What tells this cluster from another behind the same name: the UID of `kube-system`, where it may be read.
    pub fn cluster_id(&self) -> Result<String> {
        match self.find(&ObjectRef::new("", "Namespace", Key::global("kube-system"))) {
            Ok(Some(namespace)) => Ok(namespace.meta.uid.to_string()),
            Ok(None) | Err(Error::Refused(_)) => Ok(self.address().to_string()),
            Err(error) => Err(error),
        }
    }

    pub fn discovered(&self) -> Result<Arc<Discovered>> {
        self.ask("discovery".into(), self.cluster().discover())
    }

    pub fn resource(&self, group: &str, kind: &str) -> Result<Option<Arc<Resource>>> {
        if self.venue() == Venue::Apic {
            return Ok(None);
        }
        Ok(Option::clone(&*self.ask(format!("locate {group} {kind}"), self.cluster().locate(group, kind))?))
    }

    pub fn serves(&self, kind: &Kind) -> Result<bool> {
        Ok(self.resource(kind.group, kind.name)?.is_some())
    }

    pub fn find(&self, object: &ObjectRef) -> Result<Option<RawObject>> {
        let Some(resource) = self.resource(&object.group, &object.kind)? else { return Ok(None) };
        Ok(Option::clone(&*self.ask(format!("get {object:?}"), self.cluster().get(&resource, &object.key))?))
    }

    /// Those of the objects that exist.
    pub fn find_all<'a>(&self, objects: impl IntoIterator<Item = &'a ObjectRef>) -> Result<Vec<RawObject>> {
        let mut located = Vec::new();
        for object in objects {
            located.extend(self.resource(&object.group, &object.kind)?.map(|resource| (resource, &object.key)));
        }
        let replies = self.in_parallel(located.iter().map(|(resource, key)| self.cluster().get(resource, key)));
        Ok(replies.into_iter().filter_map(Result::transpose).collect::<Result<_, _>>()?)
    }

    /// What `NAME` or `NAMESPACE/NAME` means, beside a `--namespace`.
    pub fn key(&self, name: &str, namespace: Option<&str>) -> Result<Key> {
        match (Key::parse(name, namespace.unwrap_or(&self.cluster().default_namespace)), namespace) {
            (key, Some(other)) if key.namespace != other => {
                misuse!("{name} is not in namespace {other}; give only one")
            }
            (key, _) => Ok(key),
        }
    }

    /// An object that the user named.
    pub fn require(&self, object: &ObjectRef) -> Result<RawObject> {
        self.find(object)?.map_or_else(|| absent!("{object} does not exist in {}", self.cluster().name), Ok)
    }

    pub fn get<T: Projection>(&self, key: &Key) -> Result<Option<T>> {
        Ok(self.find(&T::KIND.named(key.clone()))?.map(|raw_object| raw_object.read()).transpose()?)
    }

    fn objects(&self, kind: &Kind, scope: &Scope) -> Result<Arc<Vec<Arc<dyn Object>>>> {
        self.cached(format!("list {kind:?} {:?} {scope:?}", kind.only_labelled), || {
            let Some(resource) = self.resource(kind.group, kind.name)? else { return Ok(Vec::new()) };
            let (objects, _) = self.cluster().wait(self.cluster().list(&resource, kind, scope))?;
            let unreadable = |it: crate::sources::Malformed| {
                Error::Refused(format!("{} cannot be read: {}", kind.named(it.key), it.cause))
            };
            objects.into_iter().map(|decoded| decoded.map_err(unreadable)).collect()
        })
    }

    /// Empty where the kind is not installed.
    pub fn list<T: Projection>(&self, scope: &Scope) -> Result<Vec<Arc<T>>> {
        let objects = self.objects(T::KIND, scope)?;
        Ok(objects.iter().filter_map(|object| (object.clone() as Arc<dyn Any + Send + Sync>).downcast().ok()).collect())
    }

    pub fn list_raw(&self, group: &str, kind: &str, scope: &Scope) -> Result<Vec<RawObject>> {
        let Some(resource) = self.resource(group, kind)? else { return Ok(Vec::new()) };
        Ok(self.cluster().wait(self.cluster().list_raw(&resource, scope))?)
    }

    pub fn list_metadata(&self, group: &str, kind: &str, scope: &Scope) -> Result<Arc<Vec<Meta>>> {
        let Some(resource) = self.resource(group, kind)? else { return Ok(Arc::default()) };
        self.ask(format!("metadata {group} {kind} {scope:?}"), self.cluster().list_metadata(&resource, scope))
    }

    /// These kinds as they are now, for code that is written against the store.
    pub fn store_view(&self, kinds: &[&'static Kind], scope: &Scope) -> Result<StoreView> {
        let mut source = Source::new(&self.cluster().name, &self.cluster().server);
        for kind in kinds {
            let is_needed = kind.optional.is_none_or(|optional| (optional.is_needed)(&source));
            let listed = match (is_needed && self.serves(kind)?).then(|| self.objects(kind, scope)) {
                Some(Err(Error::Refused(_))) if kind.optional.is_some() => None,
                objects => objects.transpose()?,
            };
            let state = if listed.is_some() { State::Live } else { State::NotInstalled };
            let mut listed: Collection = listed.iter().flat_map(|objects| objects.iter().cloned().map(Ok)).collect();
            listed.state = state;
            source.edit(kind).replace(listed);
        }
        Ok(self.engine.store_view(vec![source]))
    }

    /// Whether `who`, or else the caller, is authorised.
    pub fn allows(&self, who: Option<&Identity>, access: &Access) -> Result<bool> {
        let review =
            |access: &Access| self.ask(format!("review {who:?} {access:?}"), self.cluster().allows(who, access));
        // A right over all objects answers for each of them, and saves a request per step.
        Ok(*review(&access.clone().on("", ""))? || *review(access)?)
    }

    pub fn authorizer(&self, who: Option<Identity>) -> Authorizer {
        let live = self.clone();
        Arc::new(move |access| live.allows(who.as_ref(), access).map_err(|error| error.to_string()))
    }

    /// The write that creates this object.
    pub fn creation(&self, object: Value) -> Result<Write> {
        let text = |field: &str| object[field].as_str().unwrap_or_default().to_owned();
        let (api_version, kind) = (text("apiVersion"), text("kind"));
        let Some(served) = self.resource(group_of(&api_version), &kind)? else {
            refuse!("{} does not serve {kind} ({api_version})", self.cluster().name)
        };
        let version = api_version.rsplit('/').next().unwrap_or_default().into();
        Ok(Write::new(
            RawObject::new(&Arc::new(Resource { version, ..Resource::clone(&served) }), object)?,
            Action::Create,
        ))
    }
}
