//! From flags to sources. This is the only code that knows whether they are the demo's.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use clap::ArgMatches;
use tokio::runtime::Runtime;

use super::flags::Global;
use super::output::{Format, Spinner, say};
use crate::areas::SettingsFile;
use crate::console::Contexts;
use crate::engine::{Engine, Journal, Query, Registry, Result, StoreView, Table, Tone};
use crate::sandbox::Demo;
use crate::settings::Folders;
use crate::sources::{Cluster, ContextSelection, Kind, Part, Sources, State, open_contexts};
use crate::text::Str;

pub struct CliContext<'a> {
    pub engine: Arc<Engine>,
    pub runtime: &'a Runtime,
    pub format: Format,
    pub warnings: Vec<String>,
    /// Its temporary folders last as long as the command.
    demo: Option<Arc<Demo>>,
}

impl<'a> CliContext<'a> {
    pub fn offline(global: &Global, registry: &Arc<Registry>, folders: &Folders, runtime: &'a Runtime) -> Self {
        let engine = Engine::new(registry.clone(), Sources::of_clusters(Vec::new()).0, None, folders.clone());
        Self { engine, runtime, format: global.output.unwrap_or_default(), warnings: Vec::new(), demo: None }
    }

    pub fn open(
        global: &Global,
        matches: &ArgMatches,
        input_file: Option<&PathBuf>,
        registry: &Arc<Registry>,
        settings: &SettingsFile,
        folders: &Folders,
        runtime: &'a Runtime,
    ) -> Result<Self> {
        let mut context = Self::offline(global, registry, folders, runtime);
        let mut apic = if global.demo { None } else { super::apic::connect(global, input_file, runtime)? };
        if !global.from.is_empty() {
            let _spinner = Spinner::start("reading files");
            let sources = Sources::of_files(&global.from, &registry.kinds())?.with_apic(apic);
            return Ok(Self { engine: Engine::new(registry.clone(), sources, None, folders.clone()), ..context });
        }
        let mut registry = registry.clone();
        let mut clusters = if global.demo {
            let demo = context.demo.insert(Demo::start(settings.clone(), runtime.handle())?.into());
            (registry, apic) = (demo.registry.clone(), Some(demo.apic()?));
            demo.clusters(&global.context)?
        } else {
            let choice = ContextSelection { readonly: registry.settings.readonly_contexts(), ..global.contexts() };
            let mut clusters = Vec::new();
            if apic.is_none() || choice.has_any() {
                (clusters, context.warnings) = open_contexts(&choice, runtime.handle())?;
            }
            clusters
        };
        context.warnings.iter().for_each(|warning| say(Tone::Warn, &format!("warning: {warning}")));

        let asked = matches.try_get_one::<String>("namespace").ok().flatten();
        clusters.iter_mut().for_each(|cluster| choose_namespaces(cluster, asked, &registry));
        let (sources, key) = Sources::of_clusters(clusters);
        let journal = context.demo.as_deref().map_or_else(|| Journal::in_folder(&folders.state), Demo::journal);
        let (sources, key) = (sources.with_apic(apic), (!global.readonly).then_some(key));
        Ok(Self { engine: Engine::with_journal(registry, sources, key, folders.clone(), journal), ..context })
    }

    /// For the console's `:ctx`.
    pub fn contexts(&self, global: &Global) -> Option<Box<dyn Contexts>> {
        let (registry, runtime) = (self.engine.registry.clone(), self.runtime.handle().clone());
        let contexts = KnownContexts { choice: global.contexts(), demo: self.demo.clone(), registry, runtime };
        global.from.is_empty().then(|| Box::new(contexts) as _)
    }

    /// Loads no more than the table says that this query needs.
    pub fn load_for(&self, table: &Table, query: &Query) -> StoreView {
        let (sources, kinds) = (&self.engine.sources, (table.reads)(&self.engine.registry));
        let mut loaded: HashSet<(Str, Part)> = HashSet::new();
        loop {
            let store = self.engine.store_view(sources.store().snapshot());
            let mut missing = Vec::new();
            for source in store.sources.iter().filter(|it| sources.cluster(&it.name).is_some()) {
                let Some(parts) = (table.parts)(&store, source, query) else { return self.load(&kinds) };
                missing.extend(
                    parts.into_iter().map(|it| (source.name.clone(), it)).filter(|it| loaded.insert(it.clone())),
                );
            }
            if missing.is_empty() {
                return self.engine.store_view(self.runtime.block_on(sources.leave_out_unloaded(&kinds)));
            }
            let _spinner = Spinner::start("loading");
            self.runtime.block_on(sources.load_parts(&missing));
        }
    }

    pub fn load(&self, kinds: &[&'static Kind]) -> StoreView {
        let (spinner, mut changes) = (Spinner::start("loading"), self.engine.sources.store().changes());
        let progress = async {
            while changes.changed().await.is_ok() {
                let sources = changes.borrow_and_update();
                let states = sources.iter().flat_map(|it| kinds.iter().map(|kind| &it.collection(kind).state));
                let done = states.filter(|state| **state != State::Loading).count();
                spinner.set(&format!("loading: {done} of {} lists", sources.len() * kinds.len()));
            }
            std::future::pending().await
        };
        self.engine.store_view(self.runtime.block_on(async {
            tokio::select! {
                snapshot = self.engine.sources.load(kinds) => snapshot,
                never = progress => never,
            }
        }))
    }
}

/// Where to look if a list across the cluster is forbidden.
fn choose_namespaces(cluster: &mut Cluster, asked: Option<&String>, registry: &Registry) {
    let configured =
        registry.settings.contexts.get(&cluster.name).map(|it| it.namespaces.clone()).filter(|it| !it.is_empty());
    cluster.namespaces =
        asked.map(|name| vec![name.into()]).or(configured).unwrap_or(std::mem::take(&mut cluster.namespaces));
}

struct KnownContexts {
    choice: ContextSelection,
    demo: Option<Arc<Demo>>,
    registry: Arc<Registry>,
    runtime: tokio::runtime::Handle,
}

impl Contexts for KnownContexts {
    fn names(&self) -> Result<Vec<String>> {
        self.demo.as_ref().map_or_else(|| Ok(self.choice.known_contexts()?), |demo| Ok(demo.contexts()))
    }

    fn open(&self, name: &str) -> Result<Cluster> {
        let choice = ContextSelection { contexts: vec![name.into()], all_contexts: false, ..self.choice.clone() };
        let mut cluster = match &self.demo {
            Some(demo) => demo.clusters(&choice.contexts)?.remove(0),
            None => open_contexts(&choice, &self.runtime)?.0.remove(0),
        };
        choose_namespaces(&mut cluster, None, &self.registry);
        Ok(cluster)
    }
}
