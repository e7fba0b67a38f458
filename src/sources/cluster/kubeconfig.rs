//! From kubeconfig files to clusters. The files are read once and never written.

use std::collections::HashMap;
use std::path::PathBuf;

use itertools::Itertools;
use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig};
use tokio::runtime::Handle;

use super::login::Login;
use super::{Cluster, Identity};
use crate::sources::input::{BadInput, explained, read_typed};
use crate::text::{Str, is_typo_of, truncated_list, without_url_credentials};

/// Which contexts to open, and as whom.
#[derive(Clone, Debug, Default)]
pub struct ContextSelection {
    pub kubeconfig: Option<PathBuf>,
    pub contexts: Vec<String>,
    pub all_contexts: bool,
    pub impersonate: Option<Identity>,
    /// The contexts that the settings make read-only.
    pub readonly: Vec<Str>,
}

impl ContextSelection {
    /// Whether a cluster was asked for, or a kubeconfig has a current one.
    pub fn has_any(&self) -> bool {
        let is_asked = self.kubeconfig.is_some() || self.all_contexts || !self.contexts.is_empty();
        is_asked
            || merge(&paths(self)).map_or(true, |(merged, _)| merged.current_context.is_some_and(|it| !it.is_empty()))
    }
}

/// The chosen clusters, and warnings about what is there twice or seems misspelt.
pub fn open_contexts(choice: &ContextSelection, runtime: &Handle) -> Result<(Vec<Cluster>, Vec<String>), BadInput> {
    let paths = paths(choice);
    if paths.is_empty() {
        let config = Config::incluster().map_err(|_| {
            BadInput::new("kubeconfig", "none found; give --kubeconfig FILE or --from PATH, or try --demo")
        })?;
        return Ok((vec![cluster("in-cluster", Ok(config), choice, runtime)], Vec::new()));
    }
    let place = paths.iter().map(|path| path.display()).join(", ");
    let (merged, mut warnings) = merge(&paths)?;
    let known: Vec<String> = merged.contexts.iter().map(|context| context.name.clone()).collect();
    let names = match choice {
        ContextSelection { all_contexts: true, .. } => known.clone(),
        ContextSelection { contexts, .. } if !contexts.is_empty() => contexts.clone(),
        _ => merged.current_context.iter().filter(|name| !name.is_empty()).cloned().collect(),
    };
    if names.is_empty() {
        return Err(BadInput::new(place, "no current context; choose one with --context"));
    }
    let open = |name: &String| {
        if !known.contains(name) {
            return Err(BadInput::new(&place, format!("no context named {name}; there is {}", truncated_list(&known))));
        }
        let options = KubeConfigOptions { context: Some(name.clone()), ..Default::default() };
        let config = runtime.block_on(Config::from_custom_kubeconfig(merged.clone(), &options));
        match config.map_err(|error| BadInput::new(format!("{place}: context {name}"), error)) {
            // One broken context among many is a gap, and no reason to show none.
            Err(error) if names.len() == 1 => Err(error),
            config => Ok(cluster(name, config, choice, runtime)),
        }
    };
    // Settings may be for other kubeconfigs too, so only a near miss is suspect.
    let unmatched = choice.readonly.iter().filter(|set| !known.contains(&set.to_string()));
    let writable = names.iter().filter(|name| !choice.readonly.iter().any(|set| set == *name));
    for (set, name) in unmatched.cartesian_product(writable).filter(|(set, name)| is_typo_of(set, name)) {
        warnings.push(format!("{name} is not read-only: the settings name {set}, and there is no such context"));
    }
    let clusters: Vec<Cluster> = names.iter().unique().map(open).try_collect()?;
    for server in clusters.iter().map(|it| &it.server).filter(|server| !server.is_empty()).duplicates() {
        let twins = clusters.iter().filter(|it| it.server == server).map(|it| &it.name);
        warnings.push(format!("{} are one server, which totals count once for each", truncated_list(twins)));
    }
    Ok((clusters, warnings))
}

fn paths(choice: &ContextSelection) -> Vec<PathBuf> {
    if let Some(path) = &choice.kubeconfig {
        return vec![path.clone()];
    }
    let listed: Vec<PathBuf> = match std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
        Some(list) => std::env::split_paths(&list).collect(),
        None => std::env::home_dir().map(|home| home.join(".kube/config")).into_iter().collect(),
    };
    // Like kubectl, pass over listed files that do not exist.
    listed.into_iter().filter(|path| path.exists()).unique().collect()
}

fn merge(paths: &[PathBuf]) -> Result<(Kubeconfig, Vec<String>), BadInput> {
    let mut merged = Kubeconfig::default();
    let mut first_seen = HashMap::new();
    let mut collisions = Vec::new();
    for path in paths {
        let text = read_typed(path)?;
        let bad = |error: kube::config::KubeconfigError| {
            // Further lines quote the file, and with it perhaps a token.
            BadInput::new(path.display(), explained(error.to_string().lines().next().unwrap_or_default(), &text))
        };
        // Only `read_from` resolves relative paths, and a pipe cannot be read twice.
        let file = if path.is_file() { Kubeconfig::read_from(path) } else { Kubeconfig::from_yaml(&text) };
        let file = file.map_err(bad)?;
        let clusters = file.clusters.iter().map(|entry| ("cluster", &entry.name, serde_json::json!(entry.cluster)));
        let contexts = file.contexts.iter().map(|entry| ("context", &entry.name, serde_json::json!(entry.context)));
        for (noun, name, content) in clusters.chain(contexts) {
            let (winner, kept) = first_seen.entry((noun, name.clone())).or_insert((path, content.clone()));
            if *kept != content {
                let (winner, loser) = (winner.display(), path.display());
                collisions.push(format!("{noun} {name} is defined in both {winner} and {loser}; the first is used"));
            }
        }
        merged = merged.merge(file).map_err(bad)?;
    }
    Ok((merged, collisions))
}

fn cluster(name: &str, mut config: Result<Config, BadInput>, choice: &ContextSelection, runtime: &Handle) -> Cluster {
    // Impersonation is sent per request, so that break-glass can replace it.
    let configured = config.as_mut().ok().and_then(|config| {
        let auth = &mut config.auth_info;
        auth.impersonate_uid = None;
        let extra = auth.impersonate_user_extra.take().unwrap_or_default().into_iter().collect();
        let groups = auth.impersonate_groups.take().unwrap_or_default();
        Some(Identity { username: auth.impersonate.take()?, groups, extra })
    });
    let (server, namespace) = config
        .as_ref()
        .map(|config| (config.cluster_url.to_string(), config.default_namespace.clone()))
        .unwrap_or_default();
    Cluster {
        name: name.into(),
        server: without_url_credentials(server.trim_end_matches('/')).into(),
        namespaces: [&namespace].into_iter().filter(|name| *name != "default").map(Into::into).collect(),
        default_namespace: namespace.into(),
        impersonated: choice.impersonate.clone().or(configured),
        login: Login::pending(config),
        runtime: runtime.clone(),
    }
}
