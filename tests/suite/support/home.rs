//! Runs the binary as a user would, with folders of its own.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;
use tenure::engine::{Journal, OperationRecord};
use tenure::settings::Folders;

pub struct Home {
    folder: tempfile::TempDir,
    pub kubeconfig: String,
}

pub struct Output {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Output {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "\n{}{}", self.out, self.err);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.out.contains(text) || self.err.contains(text), "no {text:?} in\n{}{}", self.out, self.err);
        self
    }

    #[track_caller]
    pub fn omits(self, text: &str) -> Self {
        assert!(!self.out.contains(text) && !self.err.contains(text), "{text:?} in\n{}{}", self.out, self.err);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|error| panic!("{error}:\n{}{}", self.out, self.err))
    }

    /// `namespace/name` of each finding of a rule.
    pub fn findings(&self, rule: &str) -> Vec<String> {
        let findings = self.json()["findings"].as_array().unwrap().clone();
        let name = |it: &Value| format!("{}/{}", it["namespace"].as_str().unwrap(), it["name"].as_str().unwrap());
        findings.iter().filter(|it| it["rule"] == rule).map(name).collect()
    }
}

impl Home {
    pub fn new() -> Self {
        Self::in_folder(tempfile::tempdir().unwrap())
    }

    /// For what a static holds, and so never cleans up: `cargo clean` does.
    pub fn in_target() -> Self {
        Self::in_folder(tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap())
    }

    fn in_folder(folder: tempfile::TempDir) -> Self {
        Self { kubeconfig: folder.path().join("kubeconfig").display().to_string(), folder }
    }

    pub fn with_kubeconfig(kubeconfig: &Value) -> Self {
        let home = Self::new();
        home.write("kubeconfig", kubeconfig.to_string());
        home
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn folders(&self) -> Folders {
        Folders { config: self.path("config/tenure"), state: self.path("state/tenure") }
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
        self.path(name)
    }

    pub fn read(&self, name: impl AsRef<Path>) -> String {
        std::fs::read_to_string(self.folder.path().join(name)).unwrap_or_default()
    }

    pub fn settings(&self, toml: &str) {
        self.write("config/tenure/config.toml", toml);
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tenure"));
        command.args(shlex::split(line).unwrap()).current_dir(self.folder.path()).stdin(Stdio::null());
        command.env("XDG_CONFIG_HOME", self.path("config")).env("XDG_STATE_HOME", self.path("state"));
        command.env("XDG_CACHE_HOME", self.path("cache"));
        command.env("KUBECONFIG", &self.kubeconfig).env_remove("KUBERNETES_SERVICE_HOST").env("NO_PROXY", "127.0.0.1");
        command
    }

    pub fn run(&self, line: &str) -> Output {
        Self::output(&mut self.command(line))
    }

    pub fn output(command: &mut Command) -> Output {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Output { code: output.status.code().unwrap_or(-1), out: text(output.stdout), err: text(output.stderr) }
    }

    /// Runs a command on a dump of these objects.
    pub fn run_on(&self, objects: &[Value], line: &str) -> Output {
        self.write("dump.json", serde_json::json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string());
        self.run(&format!("--from dump.json {line}"))
    }

    pub fn audit(&self) -> Vec<Value> {
        self.records_in("state/tenure/audit.jsonl")
    }

    pub fn demo_audit(&self) -> Vec<Value> {
        self.records_in("cache/tenure/demo/audit.jsonl")
    }

    fn records_in(&self, log: &str) -> Vec<Value> {
        self.read(log).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The journal's newest entry.
    pub fn last_operation(&self) -> OperationRecord {
        Journal::in_folder(&self.folders().state).read().records.remove(0)
    }

    pub fn outcomes(&self) -> Vec<String> {
        self.audit().iter().map(|record| record["outcome"].as_str().unwrap().to_owned()).collect()
    }
}
