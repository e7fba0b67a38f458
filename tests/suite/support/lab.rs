//! The in-memory API, with commands run on it in this process.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use serde_json::{Value, json};
use tenure::engine::{
    CommandDef, Consent, Engine, Form, Registry, Run, RunObserver, RunOptions, StageOutcome, operation_crd, review,
};
use tenure::sandbox::stand_ins::Kube;
use tenure::sandbox::{Api, crds};
use tenure::sources::{Cluster, Sources};

use super::{Console, Home, Proxy, RUNTIME, SYSTEMS, User};

pub struct Lab {
    api: Api,
    registry: Arc<Registry>,
    pub user: User,
    pub home: Home,
}

impl Lab {
    pub fn new(objects: Vec<Value>) -> Self {
        let (_context, registry) = (RUNTIME.enter(), tenure::areas::registry(Default::default()));
        let api = Api::new(&registry);
        let built_in =
            SYSTEMS.into_iter().flat_map(crds).chain([super::objects::namespace("default", ""), operation_crd()]);
        built_in.chain(objects).for_each(|object| drop(api.plant(object)));
        Self { user: User(Kube(api.client("kim"))), api, registry, home: Home::new() }
    }

    /// With the kubeconfig of its home pointed at it, for the binary to run on.
    pub fn with_proxy(objects: Vec<Value>) -> (Self, Proxy) {
        let lab = Self::new(objects);
        let proxy = Proxy::before(lab.user.0.0.clone(), None);
        lab.home.write("kubeconfig", proxy.kubeconfig(json!({})).to_string());
        (lab, proxy)
    }

    fn clusters(&self) -> Vec<Cluster> {
        let _context = RUNTIME.enter();
        vec![Cluster::of_client("lab", "in memory", self.api.client("kim"), RUNTIME.handle())]
    }

    pub fn console(&self, home: &Home, view: &'static str) -> Console {
        Console::on_clusters(home, self.registry.clone(), self.clusters(), view)
    }

    pub fn engine(&self) -> Arc<Engine> {
        let (sources, key) = Sources::of_clusters(self.clusters());
        Engine::new(self.registry.clone(), sources, Some(key), self.home.folders())
    }

    fn parse(&self, line: &str) -> (CommandDef, Form) {
        let command = *self.registry.commands().find(|it| line.starts_with(it.name)).unwrap();
        (
            command,
            command.form(
                &command
                    .command()
                    .no_binary_name(true)
                    .get_matches_from(shlex::split(&line[command.name.len()..]).unwrap()),
            ),
        )
    }

    pub fn begin(&self, line: &str, waiver: Option<&str>) -> Result<Run, String> {
        let ((command, form), options) =
            (self.parse(line), RunOptions { reason: "testing".into(), waiver: waiver.map(Into::into), dry_run: false });
        Run::begin(&self.engine(), "lab", &command, &form, options).map_err(|error| error.to_string())
    }

    /// Approves every stage. Gives the plans as shown, or what stopped it and the plans so far.
    pub fn drive(mut run: Run, timeout: Option<Duration>) -> Result<String, String> {
        let mut shown = String::new();
        loop {
            let observer = RunObserver { report: &|_| {}, timeout, detach: &AtomicBool::new(false) };
            let stage = run.judge().and_then(|judged| {
                shown += &review(&run, &judged).to_string();
                run.execute(run.confirm(judged, Some(Consent::Named(run.outline().name)))?, &observer)
            });
            match stage {
                Ok(StageOutcome::NextStage) => {}
                Ok(StageOutcome::End) => return Ok(shown),
                Ok(StageOutcome::Waiting(what)) => return Err(what),
                Err(error) => return Err(format!("{error}\n{shown}")),
            }
        }
    }

    pub fn run(&self, line: &str) -> Result<String, String> {
        Self::drive(self.begin(line, None)?, Some(super::PATIENCE))
    }

    #[track_caller]
    pub fn refuses(&self, line: &str, words: &str) {
        let refusal = self.run(line).unwrap_err();
        assert!(refusal.contains(words), "{refusal}");
    }
}
