//! SIGKILL for the real binary at its writes, as they pass the proxy.

use std::collections::BTreeMap;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};

use itertools::Itertools;
use serde_json::{Value, json};
use tenure::engine::{Phase, reference_of};
use tenure::sources::without_volatile_fields;

use super::{Fate, Home, Output, Proxy, Seen, merged};

/// A cluster that is ready for an operation, behind a proxy.
pub trait Scene {
    fn home(&self) -> &Home;
    fn proxy(&self) -> &Proxy;
    /// The binary, pointed at the proxy.
    fn command(&self, line: &str) -> Command;
    /// All that the operation changes, and bystanders that it must not.
    fn objects(&self) -> Vec<Value>;

    /// The prefix of its names, if it shares a server with others.
    fn prefix(&self) -> &str {
        "@"
    }

    /// Runs the work while whatever the operation waits for goes on.
    fn attend(&self, work: &mut dyn FnMut()) {
        work();
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Moment {
    /// The write never reaches the server.
    Before,
    /// The server has taken it, and its reply never comes.
    After,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Recovery {
    Resume,
    /// The same command is given again.
    Rerun,
}

pub struct Case {
    /// With the flags that confirm it at the end, from `--yes`, `--confirm` or `--break-glass` on.
    pub line: &'static str,
    pub scene: fn() -> Box<dyn Scene>,
    pub recoveries: &'static [Recovery],
}

impl Seen {
    pub fn is_event(&self) -> bool {
        self.body["kind"] == "Event"
    }

    /// Whether it writes an operation's own object, or a copy of its audit record.
    pub fn is_bookkeeping(&self) -> bool {
        self.url.contains("/tenure.dev/v1alpha1/operations") || self.is_history()
    }

    fn is_history(&self) -> bool {
        self.url.contains("/tenure.dev/v1alpha1/auditrecords")
    }

    fn is_change(&self) -> bool {
        self.is_write && !self.is_event() && !self.is_bookkeeping()
    }

    fn object(&self) -> String {
        let path = percent_encoding::percent_decode_str(self.url.split('?').next().unwrap()).decode_utf8_lossy();
        format!("{}/{}", path.trim_end_matches(".json"), self.body["metadata"]["name"].as_str().unwrap_or_default())
    }

    /// The same for the same change in any run.
    fn signature(&self) -> String {
        let unguarded = merged(self.body.clone(), json!({"metadata": {"uid": null, "resourceVersion": null}}));
        let patch = if self.method == "PATCH" { unguarded } else { Value::Null }.to_string();
        let timeless = regex::Regex::new(r"\d{4}-\d\d-\d\dT[\d:.]+Z").unwrap().replace_all(&patch, "TIME");
        format!("{} {} {timeless}", self.method, self.object())
    }
}

/// A change must be a step of the log's last record, an intent. Operations and Events need only some intent before them.
fn is_recorded(write: &Seen, log: &str) -> bool {
    let records: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    if !write.is_change() {
        return records.iter().any(|record| record["outcome"] == "intent");
    }
    let names_it =
        |step: &Value| write.object().split('/').contains(&step.as_str().unwrap().rsplit([' ', '/']).next().unwrap());
    records
        .last()
        .is_some_and(|last| last["outcome"] == "intent" && last["steps"].as_array().unwrap().iter().any(names_it))
}

pub enum Ending {
    Killed(Seen),
    Exited(Output),
}

/// Runs a command, and kills it at the first write for which `choose` names a moment.
pub fn run_until(
    scene: &dyn Scene,
    line: &str,
    mut choose: impl FnMut(&Seen) -> Option<Moment> + Send + 'static,
) -> Ending {
    #[derive(Default)]
    struct Watch {
        process: Option<Child>,
        fatal: Option<Seen>,
        unrecorded: Vec<String>,
    }
    let (home, watch) = (scene.home(), Arc::new(Mutex::new(Watch::default())));
    let (shared, log) = (watch.clone(), home.path("state/tenure/audit.jsonl"));
    scene.proxy().on(move |seen| {
        if !seen.is_write {
            return Fate::Pass;
        }
        if !is_recorded(seen, &std::fs::read_to_string(&log).unwrap_or_default()) {
            shared.lock().unwrap().unrecorded.push(seen.signature());
        }
        let (shared, fatal) = (shared.clone(), seen.clone());
        let kill = move || {
            let mut watch = shared.lock().unwrap();
            watch.process.as_mut().unwrap().kill().unwrap();
            watch.fatal = Some(fatal);
        };
        match choose(seen) {
            Some(Moment::Before) => {
                kill();
                Fate::Hang
            }
            Some(Moment::After) => Fate::PassThenCut(Box::new(kill)),
            None => Fate::Pass,
        }
    });

    let file = |name| Stdio::from(std::fs::File::create(home.path(name)).unwrap());
    let mut starting = watch.lock().unwrap();
    starting.process = Some(scene.command(line).stdout(file("out")).stderr(file("err")).spawn().unwrap());
    drop(starting);
    let status = loop {
        if let Some(status) = watch.lock().unwrap().process.as_mut().unwrap().try_wait().unwrap() {
            break status;
        }
        std::thread::sleep(std::time::Duration::from_millis(5));
    };
    scene.proxy().on(|_| Fate::Pass);
    let mut watch = watch.lock().unwrap();
    assert_eq!(watch.unrecorded, [""; 0], "sent with no intent on disk, by {line}");
    assert_eq!(status.signal().is_some(), watch.fatal.is_some(), "{}", home.read("err"));
    let exited =
        || Ending::Exited(Output { code: status.code().unwrap(), out: home.read("out"), err: home.read("err") });
    watch.fatal.take().map_or_else(exited, Ending::Killed)
}

#[track_caller]
pub fn run_through(scene: &dyn Scene, line: &str) -> Output {
    match run_until(scene, line, |_| None) {
        Ending::Exited(output) => output,
        Ending::Killed(_) => panic!("{line} was killed"),
    }
}

/// What a run came to, in a form that is the same in every scene of its case.
struct EndState {
    /// Each object, and whether it is the very one that was there at the start.
    objects: BTreeMap<String, String>,
    changes: Vec<String>,
    /// With those of the Operation.
    writes: usize,
}

impl EndState {
    fn of(scene: &dyn Scene, mut work: impl FnMut()) -> Self {
        let uids = scene.objects().iter().map(|it| it["metadata"]["uid"].clone()).collect_vec();
        let earlier = scene.proxy().applied().len();
        scene.attend(&mut work);
        let plain = |text: String| text.replace(scene.prefix(), "@");
        let describe = |object: Value| {
            let is_original = uids.contains(&object["metadata"]["uid"]);
            let mut content = merged(without_volatile_fields(&object), json!({"metadata": {"uid": null}}));
            content.sort_all_objects();
            (plain(reference_of(&object).to_string()), plain(format!("original: {is_original}, {content}")))
        };
        let writes = scene
            .proxy()
            .applied()
            .into_iter()
            .skip(earlier)
            .filter(|it| !it.is_event() && !it.is_history())
            .collect_vec();
        let changes = writes.iter().filter(|it| it.is_change()).map(|it| plain(it.signature())).sorted().collect();
        scene.home().run("audit verify").exits(0);
        let stored = |method| writes.iter().filter(|it| it.is_bookkeeping() && it.method == method).count();
        assert_eq!(stored("POST"), stored("DELETE"), "an Operation is left behind");
        Self { objects: scene.objects().into_iter().map(describe).collect(), changes, writes: writes.len() }
    }
}

impl Case {
    /// Killed just before and just after each of its writes, it still comes to what an undisturbed run does, by the
    /// same writes, each made once and under its record.
    pub fn survives(&self) {
        let undisturbed = {
            let scene = (self.scene)();
            EndState::of(&*scene, || drop(run_through(&*scene, self.line).exits(0)))
        };
        assert!(undisturbed.writes > 0, "{} writes nothing", self.line);
        for recovery in self.recoveries {
            let (scene, mut kills) = ((self.scene)(), 0);
            let killed = EndState::of(&*scene, || kills = self.kill_at_each_write(&*scene, *recovery));
            for name in killed.objects.keys().chain(undisturbed.objects.keys()) {
                assert_eq!(killed.objects.get(name), undisturbed.objects.get(name), "{name}, after {recovery:?}");
            }
            assert_eq!(killed.changes, undisturbed.changes, "after {recovery:?}");
            assert!(kills >= 2 * killed.writes, "only {kills} kills, with {recovery:?}");
        }
    }

    /// Each process dies at its first write, in turn before and after it, and the next takes over. So one scene
    /// serves for every kill, and the cost grows with the number of writes and not with its square.
    fn kill_at_each_write(&self, scene: &dyn Scene, recovery: Recovery) -> usize {
        let consent = ["--yes", "--confirm", "--break-glass"].iter().filter_map(|it| self.line.find(it)).min();
        let resume = || format!("ops resume {} {}", scene.home().last_operation().id, &self.line[consent.unwrap()..]);
        let (mut line, mut moment) = (self.line.to_owned(), Moment::Before);
        for kills in 0..200 {
            // Every rerun ends with an Event of its own, so it would never get past one.
            // Every run also starts with a copy of its intent, so only the first two die there.
            let is_spared =
                move |seen: &Seen| seen.is_event() && recovery != Recovery::Resume || seen.is_history() && kills >= 2;
            match run_until(scene, &line, move |seen| (!is_spared(seen)).then_some(moment)) {
                // Nothing has begun yet, so there is nothing to resume.
                Ending::Killed(write) if write.is_history() && line == self.line => {
                    moment = if moment == Moment::After { Moment::Before } else { Moment::After };
                    continue;
                }
                Ending::Killed(write) => {
                    let is_next = moment == Moment::After || write.is_event();
                    moment = if is_next { Moment::Before } else { Moment::After };
                }
                Ending::Exited(output) if recovery == Recovery::Resume => {
                    if output.code != 0 {
                        output.exits(2).says("is already finished");
                    }
                    assert_eq!(scene.home().last_operation().phase, Phase::Done);
                    let outcomes = scene.home().outcomes();
                    assert_eq!(outcomes.last().unwrap(), "done", "{outcomes:?}");
                    return kills;
                }
                // With nothing left to do, a rerun may say that it has no object.
                Ending::Exited(output) => {
                    assert!([0, 2].contains(&output.code), "{}{}", output.out, output.err);
                    return kills;
                }
            }
            if recovery == Recovery::Resume {
                line = resume();
            }
        }
        panic!("{} makes no progress", self.line);
    }
}
