//! Plans as documents, with an operation of the tests' own that spans two clusters and two repositories.

use std::path::PathBuf;
use std::sync::Arc;

use proptest::prelude::*;
use serde::{Deserialize, Serialize};
use tenure::areas::flux::GitCommit;
use tenure::engine::{
    Area, CommandDef, Consent, Engine, Form, Job, JobOutline, LiveReader, Locks, Operation, OperationList, Plan,
    PlanDocument, Registry, Result, Run, RunObserver, RunOptions, StageOutcome, operation_crd, review,
};
use tenure::sandbox::Api;
use tenure::sandbox::stand_ins::Kube;
use tenure::sources::{Action, Checkout, Cluster, Commit, Key, ObjectRef, Sources, Write};

use crate::support::objects::*;
use crate::support::*;

/// Copies a Secret to the standby cluster, notes that in each repository, and then deletes a namespace there.
#[derive(clap::Args, Serialize, Deserialize)]
struct Relay {
    /// A context on the command line, and that cluster's id once begun.
    standby: String,
    retire: String,
    repos: Vec<PathBuf>,
}

fn secret() -> ObjectRef {
    ObjectRef::new("", "Secret", Key::new("default", "login"))
}

impl Operation for Relay {
    const NAME: &'static str = "relay";
    const EXAMPLE: &'static str = "tenure relay west old";
    type Job = Self;

    fn begin(self, live: &LiveReader) -> Result<Self> {
        Ok(Self { standby: live.in_source(&self.standby)?.id()?.into(), ..self })
    }
}

impl Job for Relay {
    fn outline(&self) -> JobOutline {
        JobOutline {
            stages: ["Copy", "Note", "Retire"].map(String::from).into(),
            ..JobOutline::single("Relay".into(), secret())
        }
    }

    fn locks(&self) -> Locks {
        Locks::holding([secret()])
    }

    fn plan(&self, stage: usize, live: &LiveReader) -> Result<Plan> {
        let (standby, mut plan) = (live.with_id(&self.standby)?.unwrap(), Plan::default());
        match stage {
            0 => {
                let data = live.require(&secret())?.json["data"].clone();
                plan.write(standby.creation(object("v1 Secret", "default/login", json!({"data": data})))?);
            }
            1 => {
                plan.write(Write::patch(
                    standby.require(&secret())?,
                    json!({"metadata": {"labels": {"noted": "yes"}}}),
                ));
                for checkout in self.repos.iter().map(|root| Checkout { root: root.clone() }) {
                    let files = vec![("NOTES".into(), Some(b"relayed".into()))];
                    let commit = Commit { base: checkout.head()?, checkout, message: "Note it".into(), files };
                    plan.change(GitCommit { commit, account: "+relayed".into(), pull_request: None });
                }
            }
            _ => {
                let retired = standby.require(&ObjectRef::new("", "Namespace", Key::global(&self.retire)))?;
                plan.write(Write::new(retired, Action::Delete));
            }
        }
        Ok(plan)
    }
}

struct Pair {
    apis: [Api; 2],
    home: Home,
}

fn registry(settings: &str, home: &Home) -> Arc<Registry> {
    home.settings(settings);
    let settings = tenure::areas::SettingsFile::load(&home.folders()).unwrap().into();
    let own = Area { commands: vec![CommandDef::of::<Relay>()], ..Area::named("relay") };
    Arc::new(Registry { areas: tenure::areas::all(&settings).into_iter().chain([own]).collect(), settings })
}

impl Pair {
    fn new() -> Self {
        let (home, _context) = (Home::new(), RUNTIME.enter());
        let apis = [(); 2].map(|()| Api::new(&registry("", &home)));
        for api in &apis {
            let built_in = ["default", "kube-system", "old"].map(|name| namespace(name, ""));
            built_in.into_iter().chain([operation_crd()]).for_each(|it| drop(api.plant(it)));
        }
        apis[0].plant(catalog::broker_secret("default"));
        for name in ["one", "two"] {
            Checkout { root: home.path("") }.git(&["init", "-q", name]).unwrap();
            let commit =
                ["-c", "user.name=Test", "-c", "user.email=test@example.com", "commit", "--allow-empty", "-m."];
            Checkout { root: home.path(name) }.git(&commit).unwrap();
        }
        Self { apis, home }
    }

    /// As one person sees the two clusters, under their own names for them.
    fn engine(&self, home: &Home, user: &str, names: [&str; 2], settings: &str) -> Arc<Engine> {
        let _context = RUNTIME.enter();
        let cluster = |(api, name): (&Api, &str)| Cluster::of_client(name, name, api.client(user), RUNTIME.handle());
        let (sources, key) = Sources::of_clusters(self.apis.iter().zip(names).map(cluster).collect());
        Engine::new(registry(settings, home), sources, Some(key), home.folders())
    }

    fn begin(&self, retire: &str, settings: &str) -> Run {
        let engine = self.engine(&self.home, "kim", ["east", "west"], settings);
        let form = Form::default().with("standby", "west").with("retire", retire);
        let form = ["one", "two"].iter().fold(form, |form, name| form.with("repos", self.home.path(name).display()));
        Run::begin(&engine, "east", engine.registry.command("relay").unwrap(), &form, RunOptions::default()).unwrap()
    }

    fn standby(&self) -> User {
        let _context = RUNTIME.enter();
        User(Kube(self.apis[1].client("someone")))
    }
}

fn step(run: &mut Run, consent: Option<Consent>) -> Result<StageOutcome> {
    let observer = RunObserver { report: &|_| {}, timeout: None, detach: &Default::default() };
    run.execute(run.confirm(run.judge()?, consent)?, &observer)
}

fn named() -> Option<Consent> {
    Some(Consent::Named("login".into()))
}

#[test]
fn one_consent_covers_every_stage_in_two_clusters_and_two_repositories() {
    let pair = Pair::new();
    let mut run = pair.begin("old", "");
    let judged = run.judge().unwrap();
    let (shown, document) = (review(&run, &judged).to_string(), json!(judged.document));
    for part in
        ["create Secret default/login in west", "Stage 2 of 3", "noted: ", "+relayed", "delete Namespace old in west"]
    {
        assert!(shown.contains(part), "no {part} in\n{shown}");
    }
    assert!(!format!("{shown}{document}").contains("aHVudGVyMg"));
    let steps = judged.document.stages.iter().flat_map(|stage| &stage.steps);
    assert_eq!(steps.map(|step| &step.backend).collect::<std::collections::HashSet<_>>().len(), 3);
    assert_eq!(serde_json::from_value::<PlanDocument>(document).unwrap(), judged.document);

    // The deletion in the last stage asks for the name at the first.
    assert!(step(&mut run, Some(Consent::Given)).unwrap_err().to_string().contains("--confirm login"));
    assert_eq!(step(&mut run, named()).unwrap(), StageOutcome::NextStage);
    assert_eq!(step(&mut run, None).unwrap(), StageOutcome::NextStage);
    assert_eq!(step(&mut run, None).unwrap(), StageOutcome::End);
    assert_eq!(["one", "two"].map(|repo| pair.home.read(format!("{repo}/NOTES"))), ["relayed"; 2]);
    assert_eq!(pair.standby().find(&namespace("old", "")), None);
    let records = pair.home.audit();
    assert!(records.iter().all(|record| record["planDigest"] == judged.document.digest()));
    assert_eq!(records.last().unwrap()["lost"], json!(["Namespace old in west"]));
}

#[test]
fn a_later_stage_asks_again_if_it_would_lose_more_or_another_object() {
    let changes: [fn(&User); 2] = [
        |user| drop(user.create(config_map("old/precious"))),
        |user| {
            user.delete(&namespace("old", ""));
            user.create(namespace("old", ""));
        },
    ];
    for change in changes {
        let pair = Pair::new();
        let mut run = pair.begin("old", "");
        step(&mut run, named()).unwrap();
        change(&pair.standby());
        step(&mut run, None).unwrap();
        assert!(review(&run, &run.judge().unwrap()).to_string().contains("It needs your consent again"));
        assert!(step(&mut run, None).unwrap_err().to_string().contains("--confirm login"));
        assert!(pair.standby().find(&namespace("old", "")).is_some());
        assert_eq!(step(&mut run, named()).unwrap(), StageOutcome::End);
    }
}

#[test]
fn nothing_starts_if_a_later_stage_is_refused_or_another_cluster_is_read_only() {
    for (retire, settings, refusal) in [
        ("kube-system", "", "system-namespace: stage 3: west: "),
        ("old", "contexts.west.readonly = true", "west is read-only"),
    ] {
        let pair = Pair::new();
        let error = step(&mut pair.begin(retire, settings), named()).unwrap_err().to_string();
        assert!(error.contains(refusal), "{error}");
        assert_eq!(pair.standby().find(&catalog::broker_secret("default")), None);
    }
}

#[test]
fn a_colleague_with_other_context_names_gives_their_own_consent_and_finishes() {
    let (pair, home) = (Pair::new(), Home::new());
    step(&mut pair.begin("old", ""), named()).unwrap();
    let engine = pair.engine(&home, "sam", ["prod-a", "prod-b"], "");
    let store = engine.store_view(RUNTIME.block_on(engine.sources.load(&engine.registry.operation_kinds())));
    let mut run = Run::resume(&engine, OperationList::of(&store).find(None).unwrap(), RunOptions::default()).unwrap();
    assert!(step(&mut run, None).unwrap_err().to_string().contains("--confirm login"));
    step(&mut run, named()).unwrap();
    assert_eq!(step(&mut run, None).unwrap(), StageOutcome::End);
    assert_eq!(home.audit().pop().unwrap()["steps"], json!(["delete Namespace old in prod-b"]));
}

fn document(fields: &Value, lost: &[String]) -> PlanDocument {
    let backend = json!({"kind": "cluster", "id": "a"});
    let step =
        json!({"backend": backend, "verb": "patch", "target": "t", "preconditions": {}, "content": {"fields": fields}});
    let loss = |name: &String| json!({"backend": backend, "object": ObjectRef::new("", "Secret", Key::global(name)), "uid": name});
    let losses: Value = lost.iter().map(loss).collect();
    let stage = json!({"number": 1, "title": "", "steps": [step], "predicted": [], "losses": losses});
    serde_json::from_value(json!({"format": 1, "operation": "o", "target": secret(), "stages": [stage]})).unwrap()
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn the_digest_ignores_the_order_of_keys_and_nothing_else(fields in prop::collection::btree_map("[a-z]{1,3}", any::<u8>(), 1..6)) {
        let [forward, backward] = [Value::from_iter(fields.clone()), Value::from_iter(fields.clone().into_iter().rev())];
        prop_assert_eq!(document(&forward, &[]).digest(), document(&backward, &[]).digest());
        let changed = merged(forward.clone(), json!({fields.keys().next().unwrap(): "other"}));
        prop_assert_ne!(document(&forward, &[]).digest(), document(&changed, &[]).digest());
    }

    #[test]
    fn consent_covers_exactly_what_does_and_loses_no_more(
        fields in prop::collection::vec(prop::collection::btree_map("[ab]", 0..2u8, 0..3), 2),
        lost in prop::collection::vec(prop::collection::vec("[xy]", 0..3), 2),
    ) {
        let [shown, now] = [0, 1].map(|at| document(&json!({"spec": fields[at]}), &lost[at]));
        let does_no_more = fields[1].iter().all(|(name, value)| fields[0].get(name) == Some(value));
        prop_assert_eq!(shown.covers(&now.stages[0]), does_no_more && lost[1].iter().all(|it| lost[0].contains(it)));
    }
}
