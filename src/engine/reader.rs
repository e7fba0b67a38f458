//! Fresh reads for planning and judging. Plans are never made from the store, which may lag.
//!
//! The calls block, so that areas are plain sequential code. One reader asks for each thing once.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use futures::{StreamExt, stream};
use parking_lot::Mutex;
use rayon::prelude::*;
use serde_json::Value;

use super::{Authorizer, Change, Engine, Error, Forecast, Plan, Registry, Result, StoreView};
use crate::settings::Settings;
use crate::sources::{
    Access, Action, Actor, ApiError, Attribution, Backend, BackendKind, Cluster, Collection, Discovered, Identity, Key,
    Kind, Meta, Object, ObjectRef, Projection, RawObject, Resource, Scope, Source, State, Write, group_of,
};
use crate::text::Str;
use crate::{misuse, not_found, refuse};

/// How many requests are in flight at once.
const PARALLEL: usize = 8;

/// Values by their source, their type and what was asked.
type Cache = Arc<Mutex<HashMap<(Str, TypeId, String), Arc<dyn Any + Send + Sync>>>>;

#[derive(Clone)]
pub struct LiveReader {
    engine: Arc<Engine>,
    backend: Arc<dyn Backend>,
    /// What the servers answered.
    replies: Cache,
    /// What areas worked out from that, and from the forecast.
    derived: Cache,
    long_lived: Cache,
    forecast: Option<Arc<Forecast>>,
}

/// Runs blocking requests a few at a time, and keeps their order. They have threads of their own, so that a slow
/// server never holds up the threads that build tables.
pub fn concurrently<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    static THREADS: LazyLock<rayon::ThreadPool> =
        LazyLock::new(|| rayon::ThreadPoolBuilder::new().num_threads(PARALLEL).build().expect("threads can start"));
    THREADS.install(|| items.par_iter().map(&work).collect())
}

impl LiveReader {
    pub fn new(engine: &Arc<Engine>, source: &str) -> Result<Self> {
        Self::of_kind(engine, source, BackendKind::CLUSTER)
    }

    pub fn of_kind(engine: &Arc<Engine>, source: &str, kind: BackendKind) -> Result<Self> {
        let backend = match engine.sources.backend(source) {
            Some(backend) if backend.kind() == kind => backend,
            _ if kind != BackendKind::CLUSTER => misuse!("this needs {}: give {}", kind.noun, kind.flags),
            Some(other) => misuse!("this needs a cluster, and {source} is {}", other.kind().noun),
            None => refuse!("{source} is read-only: this needs a cluster, and --from gives none"),
        };
        let (replies, derived, long_lived) = Default::default();
        Ok(Self { engine: engine.clone(), backend, replies, derived, long_lived, forecast: None })
    }

    /// The same reader, turned to another connected source.
    pub fn in_source(&self, name: &str) -> Result<Self> {
        let Some(backend) = self.engine.sources.backend(name) else { not_found!("no source is named {name}") };
        Ok(Self { backend, ..self.clone() })
    }

    /// The same reader, turned to the backend with this id. Jobs store ids, because colleagues name contexts
    /// differently. `None` if it is not connected.
    pub fn with_id(&self, id: &str) -> Result<Option<Self>> {
        let others = self.engine.sources_of(self.backend.kind()).into_iter().filter(|name| name != self.name());
        let mut unreachable = None;
        for reader in std::iter::once(self.clone()).chain(others.filter_map(|name| self.in_source(&name).ok())) {
            match reader.id() {
                Ok(found) if found == id => return Ok(Some(reader)),
                Ok(_) => {}
                Err(error) => unreachable = Some(error),
            }
        }
        unreachable.map_or(Ok(None), Err)
    }

    /// The same, for a cluster, from a reader of any backend.
    pub fn cluster_with_id(&self, id: &str) -> Result<Option<Self>> {
        match self.engine.sources_of(BackendKind::CLUSTER).first() {
            Some(first) if !self.is_cluster() => self.in_source(first)?.with_id(id),
            _ => self.with_id(id),
        }
    }

    /// The cluster with this id, which a job needs.
    pub fn require_id(&self, id: &str, name: &str) -> Result<Self> {
        self.with_id(id)?.map_or_else(|| refuse!("it also changes the cluster {name}; give its --context too"), Ok)
    }

    /// This cluster and, with `whole_fleet`, each other one that is connected. One with two contexts counts once.
    pub fn fleet(&self, whole_fleet: bool) -> Result<Vec<Self>> {
        let mut clusters = vec![(self.id()?, self.clone())];
        for name in self.engine.sources_of(BackendKind::CLUSTER).iter().filter(|_| whole_fleet) {
            let cluster = self.in_source(name)?;
            let id = cluster.id().map_err(|error| error.in_source(name))?;
            if clusters.iter().all(|(known, _)| *known != id) {
                clusters.push((id, cluster));
            }
        }
        Ok(clusters.into_iter().map(|(_, cluster)| cluster).collect())
    }

    /// The clusters that a change to these sources concerns, and whether each is one of them. A change to another
    /// backend concerns all that are connected.
    pub fn clusters_concerned(&self, changed: &[Str]) -> Result<Vec<(Self, bool)>> {
        let clusters = self.engine.sources_of(BackendKind::CLUSTER).into_iter();
        let concerned = clusters.filter(|name| !self.is_cluster() || changed.contains(name));
        concerned.map(|name| Ok((self.in_source(&name)?, changed.contains(&name)))).collect()
    }

    /// The same source as it is now, with nothing remembered.
    pub fn uncached(&self) -> Self {
        Self { replies: Cache::default(), derived: Cache::default(), forecast: None, ..self.clone() }
    }

    /// Remembers across [`Self::uncached`], for what is costly to read and decides no write.
    pub fn long_lived(&self) -> Self {
        Self { replies: self.long_lived.clone(), ..self.clone() }
    }

    /// Reads as if the plan had been carried out, so that the next stage can be planned ahead.
    pub fn after(&self, plan: &Plan) -> Result<Self> {
        let forecast = self.forecast.as_deref().cloned().unwrap_or_default().after(plan)?;
        Ok(Self { derived: Cache::default(), forecast: Some(forecast.into()), ..self.clone() })
    }

    /// Whether it reads a state that earlier stages have yet to bring about.
    pub fn is_forecast(&self) -> bool {
        self.forecast.is_some()
    }

    /// The changes of those earlier stages, for a backend to lay over its own reads.
    pub fn assumed<C: Change>(&self) -> impl Iterator<Item = &C> {
        self.forecast.iter().flat_map(|forecast| forecast.changes())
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

    pub fn backend(&self) -> &dyn Backend {
        &*self.backend
    }

    /// The client of its backend. An operation or a rule says which kind of backend it is given.
    pub fn client<B: Backend>(&self) -> &B {
        (self.backend() as &dyn Any).downcast_ref().expect("operations and rules run on their own kind of backend")
    }

    pub fn cluster(&self) -> &Cluster {
        self.client()
    }

    pub fn is_cluster(&self) -> bool {
        self.backend.kind() == BackendKind::CLUSTER
    }

    pub fn name(&self) -> &Str {
        self.backend.name()
    }

    pub fn address(&self) -> &Str {
        self.backend.address()
    }

    pub fn id(&self) -> Result<Str> {
        Ok(Str::clone(&*self.remember(&self.replies, "id".into(), || Ok(self.backend.id()?))?))
    }

    pub fn actor(&self) -> Result<Arc<Actor>> {
        self.remember(&self.replies, String::new(), || Ok(self.backend.actor()?))
    }

    /// Does the work once for the life of this reader.
    pub fn cached<T: Any + Send + Sync>(&self, what: String, work: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
        self.remember(&self.derived, what, work)
    }

    /// The same, for work that no forecast changes, such as reading a file.
    pub fn remembered<T: Any + Send + Sync>(&self, what: String, work: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
        self.remember(&self.replies, what, work)
    }

    fn remember<T: Any + Send + Sync>(
        &self,
        cache: &Cache,
        what: String,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<Arc<T>> {
        let key = (self.name().clone(), TypeId::of::<T>(), what);
        if let Some(known) = cache.lock().get(&key).and_then(|known| known.clone().downcast().ok()) {
            return Ok(known);
        }
        let value = Arc::new(work()?);
        cache.lock().insert(key, value.clone());
        Ok(value)
    }

    fn ask<T: Any + Send + Sync>(
        &self,
        what: String,
        request: impl Future<Output = Result<T, ApiError>>,
    ) -> Result<Arc<T>> {
        self.remember(&self.replies, what, || Ok(self.cluster().wait(request)?))
    }

    /// Runs requests a few at a time, and keeps their order.
    pub fn in_parallel<T>(&self, requests: impl IntoIterator<Item = impl Future<Output = T>>) -> Vec<T> {
        self.cluster().wait(stream::iter(requests).buffered(PARALLEL).collect())
    }

    pub fn minor_version(&self) -> Result<u32> {
        Ok(*self.ask("version".into(), self.cluster().version())?)
    }

    pub fn discovered(&self) -> Result<Arc<Discovered>> {
        self.ask(String::new(), self.cluster().discover())
    }

    /// The one resource that kubectl would take this word for, among those that are wanted.
    pub fn resource_spelled(&self, word: &str, is_wanted: impl Fn(&Resource) -> bool) -> Result<Arc<Resource>> {
        let discovered = self.discovered()?;
        match &Vec::from_iter(discovered.spelled(word).into_iter().filter(|it| is_wanted(it)))[..] {
            [resource] => Ok(resource.clone()),
            [] if discovered.broken.is_empty() => not_found!("{} serves no kind called {word}", self.name()),
            [] => Err(discovered.broken[0].1.clone().into()),
            // kubectl would take the first, which may be another system's kind of the same name.
            several => misuse!(
                "{word} is ambiguous; say {}",
                Vec::from_iter(several.iter().map(|it| it.qualified())).join(" or ")
            ),
        }
    }

    fn served(&self, group: &str, kind: &str) -> Result<Option<Arc<Resource>>> {
        if !self.is_cluster() {
            return Ok(None);
        }
        Ok(Option::clone(&*self.ask(format!("{group} {kind}"), self.cluster().locate(group, kind))?))
    }

    pub fn resource(&self, group: &str, kind: &str) -> Result<Option<Arc<Resource>>> {
        let assumed = || self.forecast.as_ref()?.resource(self.name(), group, kind);
        Ok(self.served(group, kind)?.or_else(assumed))
    }

    pub fn serves(&self, kind: &Kind) -> Result<bool> {
        Ok(self.resource(kind.group, kind.name)?.is_some())
    }

    pub fn find(&self, object: &ObjectRef) -> Result<Option<RawObject>> {
        if let Some(assumed) = self.forecast.as_ref().and_then(|forecast| forecast.object(self.name(), object)) {
            return Ok(assumed.cloned());
        }
        let Some(resource) = self.served(&object.group, &object.kind)? else { return Ok(None) };
        Ok(Option::clone(&*self.ask(format!("{object:?}"), self.cluster().get(&resource, &object.key))?))
    }

    /// Those of the objects that exist.
    pub fn find_all<'a>(&self, objects: impl IntoIterator<Item = &'a ObjectRef>) -> Result<Vec<RawObject>> {
        let objects: Vec<_> = objects.into_iter().collect();
        // Discovery comes first, or every thread would repeat it.
        objects.iter().try_for_each(|object| self.served(&object.group, &object.kind).map(drop))?;
        concurrently(&objects, |object| self.find(object)).into_iter().filter_map(Result::transpose).collect()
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
        self.find(object)?.map_or_else(|| not_found!("{object} does not exist in {}", self.name()), Ok)
    }

    pub fn get<T: Projection>(&self, key: &Key) -> Result<Option<T>> {
        Ok(self.find(&T::KIND.named(key.clone()))?.map(|object| object.read()).transpose()?)
    }

    /// A list as it will be once the stages that the forecast assumes have run.
    fn with_forecast<T>(
        &self,
        (group, kind, scope): (&str, &str, &Scope),
        listed: Vec<T>,
        meta: impl Fn(&T) -> &Meta,
        convert: impl Fn(&RawObject) -> Result<T>,
    ) -> Result<Vec<T>> {
        let Some(forecast) = &self.forecast else { return Ok(listed) };
        let is_unchanged =
            |it: &T| forecast.object(self.name(), &ObjectRef::new(group, kind, meta(it).key())).is_none();
        let changed = forecast.objects(self.name(), group, kind).filter(|it| scope.includes(&it.meta));
        let mut all: Vec<T> =
            listed.into_iter().filter(is_unchanged).map(Ok).chain(changed.map(convert)).collect::<Result<_>>()?;
        all.sort_by_cached_key(|it| meta(it).key());
        Ok(all)
    }

    fn objects(&self, kind: &'static Kind, scope: &Scope) -> Result<Vec<Arc<dyn Object>>> {
        let listed = self.remember(&self.replies, format!("{kind:?} {:?} {scope:?}", kind.only_labelled), || {
            let Some(resource) = self.served(kind.group, kind.name)? else { return Ok(Vec::new()) };
            let (objects, _) = self.cluster().wait(self.cluster().list(&resource, kind, scope))?;
            let malformed =
                |it: crate::sources::Malformed| Error::Malformed { object: kind.named(it.key).into(), cause: it.cause };
            objects.into_iter().map(|decoded| decoded.map_err(malformed)).collect()
        })?;
        let list = (kind.group, kind.name, &scope.clone().of_kind(kind));
        self.with_forecast(list, Vec::clone(&listed), |it| it.meta(), |it| Ok(kind.project(&it.json)?))
    }

    /// Empty where the kind is not installed.
    pub fn list<T: Projection>(&self, scope: &Scope) -> Result<Vec<Arc<T>>> {
        let objects = self.objects(T::KIND, scope)?.into_iter();
        Ok(objects.filter_map(|object| (object as Arc<dyn Any + Send + Sync>).downcast().ok()).collect())
    }

    pub fn list_raw(&self, group: &str, kind: &str, scope: &Scope) -> Result<Vec<RawObject>> {
        let Some(resource) = self.served(group, kind)? else { return Ok(Vec::new()) };
        let listed = self.ask(format!("{group} {kind} {scope:?}"), self.cluster().list_raw(&resource, scope))?;
        self.with_forecast((group, kind, scope), Vec::clone(&listed), |it| &it.meta, |it| Ok(it.clone()))
    }

    pub fn list_metadata(&self, group: &str, kind: &str, scope: &Scope) -> Result<Vec<Meta>> {
        self.served(group, kind)?.map_or(Ok(Vec::new()), |resource| self.metadata_of(&resource, scope))
    }

    pub fn metadata_of(&self, resource: &Resource, scope: &Scope) -> Result<Vec<Meta>> {
        let listed =
            self.ask(format!("{} {scope:?}", resource.qualified()), self.cluster().list_metadata(resource, scope))?;
        self.with_forecast(
            (&resource.group, &resource.kind, scope),
            Vec::clone(&listed),
            |it| it,
            |it| Ok(it.meta.clone()),
        )
    }

    /// These kinds as they are now, for code that is written against the store.
    pub fn store_view(&self, kinds: &[&'static Kind], scope: &Scope) -> Result<StoreView> {
        let mut source = Source::new(self.name(), self.address());
        for kind in kinds {
            let is_needed = kind.optional.is_none_or(|optional| (optional.is_needed)(&source));
            let listed = match (is_needed && self.serves(kind)?).then(|| self.objects(kind, scope)) {
                Some(Err(error)) if error.is_forbidden() && (kind.optional.is_some() || kind.advisory) => None,
                objects => objects.transpose()?,
            };
            let state = if listed.is_some() { State::Live } else { State::NotInstalled };
            let mut listed: Collection = listed.into_iter().flatten().map(Ok).collect();
            listed.state = state;
            source.edit(kind).replace(listed);
        }
        Ok(self.engine.store_view(vec![source]))
    }

    /// The store without the other clusters, once it has these kinds. That is what findings are made from, so it is
    /// for acting on a finding as the user saw it.
    pub fn loaded(&self, kinds: &[&'static Kind]) -> Result<StoreView> {
        let sources = &self.engine.sources;
        let held = sources.store().snapshot();
        let is_unread =
            |kind: &&Kind| held.iter().any(|it| it.name == self.name() && it.collection(kind).state == State::Loading);
        let unread: Vec<_> = kinds.iter().copied().filter(is_unread).collect();
        let snapshot = if unread.is_empty() { held } else { self.cluster().wait(sources.load(&unread)) };
        self.engine.store_view(snapshot).narrowed_to(self.name())
    }

    /// Whether `who`, or else the caller, is authorised.
    pub fn allows(&self, who: Option<&Identity>, access: &Access) -> Result<bool> {
        let review = |access: &Access| self.ask(format!("{who:?} {access:?}"), self.cluster().allows(who, access));
        // A right over all objects answers for each of them, and saves a request per step.
        Ok(*review(&access.clone().on("", ""))? || *review(access)?)
    }

    pub fn authorizer(&self, who: Option<Identity>) -> Authorizer {
        let live = self.clone();
        Arc::new(move |access| live.allows(who.as_ref(), access))
    }

    /// Why the server would refuse the write, so that a batch can go on without it. What the caller lacks the right
    /// for, and what a forecast cannot try, is left to the plan's own verdicts.
    pub fn refusal(&self, write: &Write) -> Result<Option<String>> {
        if self.is_forecast() || !self.allows(None, &write.access())? {
            return Ok(None);
        }
        match self.cluster().wait(self.cluster().dry_run(write, &Attribution::default())) {
            Err(error) if error.code().is_none() => Err(error.into()),
            Err(error) if matches!(error.code(), Some(400 | 403 | 422)) => Ok(Some(error.to_string())),
            _ => Ok(None),
        }
    }

    /// The write that creates this object.
    pub fn creation(&self, object: Value) -> Result<Write> {
        let text = |field: &str| object[field].as_str().unwrap_or_default().to_owned();
        let (api_version, kind) = (text("apiVersion"), text("kind"));
        let Some(served) = self.resource(group_of(&api_version), &kind)? else {
            refuse!("{} does not serve {kind} ({api_version})", self.name())
        };
        let version = api_version.rsplit('/').next().unwrap_or_default().into();
        let resource = Arc::new(Resource { version, ..Resource::clone(&served) });
        Ok(Write::new(RawObject::new(&resource, object)?, Action::Create))
    }
}
