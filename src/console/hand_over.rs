//! Pods, logs and shells are k9s's and kubectl's job, so one key lends them the terminal.

use super::app::{App, Request};
use super::pod_viewer::PodViewer;
use crate::engine::Tone;

/// The kinds that `kubectl logs` takes.
const WITH_LOGS: [&str; 6] = ["Pod", "Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "Job"];

impl App {
    pub(super) fn hand_over(&mut self) {
        let (engine, row) = (&self.store.engine, self.view.current());
        let named = row.map(|row| row.source.as_str()).or(self.view.link.query.term("source"));
        let only = || itertools::Itertools::exactly_one(engine.sources.clusters()).ok();
        let Some(cluster) = named.and_then(|name| engine.sources.cluster(name)).or_else(only) else {
            return self.tell(Tone::Warn, "Select a row of one cluster first");
        };
        if self.flags.access.iter().any(|flag| flag == "--demo") {
            return self
                .tell(Tone::Warn, "The demo's clusters are in this process, so k9s and kubectl cannot reach them");
        }
        let object = row.map(|row| &row.object).cloned().unwrap_or_default();
        let own = if object.kind == "Namespace" { &object.key.name } else { &object.key.namespace };
        let namespace = Some(own).filter(|it| !it.is_empty()).or(self.view.link.query.namespace.as_ref());

        // Names come from the cluster, so each is joined to its flag and cannot be taken for another.
        let passed =
            self.flags.access.windows(2).filter(|pair| ["--kubeconfig", "--as", "--as-group"].contains(&&*pair[0]));
        let mut shared: Vec<_> = passed.map(|pair| pair.join("=")).collect();
        shared.push(format!("--context={}", cluster.name));
        shared.push(format!("--namespace={}", namespace.unwrap_or(&cluster.default_namespace)));
        let words =
            |words: &[&str]| shared.iter().cloned().chain(words.iter().map(|word| (*word).to_owned())).collect();
        let k9s = words(if engine.is_readonly(&cluster.name) {
            &["--command=pods", "--readonly"]
        } else {
            &["--command=pods"]
        });
        let kubectl = match WITH_LOGS.contains(&object.kind.as_str()) {
            true => words(&[
                "logs",
                "--all-containers",
                "--tail=200",
                &format!("{}/{}", object.kind.to_lowercase(), object.key.name),
            ]),
            false => words(&["get", "pods", "--output=wide"]),
        };
        self.request = Some(Request::HandOver(PodViewer { k9s, kubectl }));
    }
}
