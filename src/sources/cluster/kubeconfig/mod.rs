//! From kubeconfig files to clusters. The files are read once and never written.

pub(super) mod file;

use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde_json::Value;
use tokio::runtime::Handle;

use self::file::{ClusterEntry, Context, Kubeconfig, UserEntry, decode, resolve};
use super::login::{Connection, LendTerminal, Login};
use super::{Cluster, Identity};
use crate::sources::{BadInput, as_typed, read_typed};
use crate::text::{Str, is_typo_of, truncated_list};

const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

/// Which contexts to open, and as whom.
#[derive(Clone, Debug, Default)]
pub struct ContextSelection {
    pub kubeconfig: Option<PathBuf>,
    pub contexts: Vec<String>,
    pub all_contexts: bool,
    pub impersonate: Option<Identity>,
    /// The contexts that the settings make read-only.
    pub readonly: Vec<Str>,
    /// Without it, the terminal is taken, and credential plugins run in the background.
    pub lend_terminal: Option<LendTerminal>,
}

impl ContextSelection {
    pub fn known_contexts(&self) -> Result<Vec<String>, BadInput> {
        Ok(Merged::read(&paths(self))?.contexts())
    }

    /// Whether a cluster was asked for, or a kubeconfig has a current one.
    pub fn has_any(&self) -> bool {
        let is_asked = self.kubeconfig.is_some() || self.all_contexts || !self.contexts.is_empty();
        is_asked || Merged::read(&paths(self)).map_or(true, |merged| !merged.current_context.is_empty())
    }
}

/// The chosen clusters, and warnings about what is there twice or seems misspelt.
pub fn open_contexts(choice: &ContextSelection, runtime: &Handle) -> Result<(Vec<Cluster>, Vec<String>), BadInput> {
    let paths = paths(choice);
    let place = paths.iter().map(|path| path.display()).join(", ");
    let merged = Merged::read(&paths)?;
    if let Some(entries) = in_cluster().filter(|_| merged.entries.is_empty() && choice.contexts.is_empty()) {
        let cluster = cluster("in-cluster", entries, choice, runtime);
        return Ok((vec![cluster.map_err(|cause| BadInput::new("service account", cause))?], Vec::new()));
    }
    if paths.is_empty() {
        return Err(BadInput::new("kubeconfig", "none found; give --kubeconfig FILE or --from PATH, or try --demo"));
    }
    let (known, mut warnings) = (merged.contexts(), merged.collisions.clone());
    let names = match choice {
        ContextSelection { all_contexts: true, .. } => known.clone(),
        ContextSelection { contexts, .. } if !contexts.is_empty() => contexts.clone(),
        _ => Vec::from_iter(Some(merged.current_context.clone()).filter(|name| !name.is_empty())),
    };
    if names.is_empty() {
        return Err(BadInput::new(place, "no current context; choose one with --context"));
    }
    let open = |name: &String| {
        if !known.contains(name) {
            return Err(BadInput::new(&place, format!("no context named {name}; there is {}", truncated_list(&known))));
        }
        let opened = merged.entries_of(name).and_then(|entries| cluster(name, entries, choice, runtime));
        match opened.map_err(|cause| BadInput::new(format!("{place}: context {name}"), cause)) {
            // One broken context among many is a gap, and no reason to show none.
            Err(error) if names.len() > 1 => Ok(Cluster::of_login(name, "", Login::broken(&error), runtime)),
            opened => opened,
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

/// A cluster, user or context.
struct Entry {
    noun: &'static str,
    name: String,
    content: Value,
    file: PathBuf,
}

/// The first entry with each name, and the first current context.
#[derive(Default)]
struct Merged {
    current_context: String,
    entries: Vec<Entry>,
    collisions: Vec<String>,
}

/// What one context names.
struct ContextEntries {
    cluster: ClusterEntry,
    user: UserEntry,
    namespace: String,
}

impl Merged {
    fn contexts(&self) -> Vec<String> {
        self.entries.iter().filter(|it| it.noun == "context" && !it.name.is_empty()).map(|it| it.name.clone()).collect()
    }

    fn read(paths: &[PathBuf]) -> Result<Self, BadInput> {
        let mut merged = Self::default();
        for path in paths {
            for Kubeconfig { current_context, clusters, users, contexts } in Kubeconfig::read(path)? {
                if merged.current_context.is_empty() {
                    merged.current_context = as_typed(&current_context);
                }
                for (noun, list) in [("cluster", clusters), ("user", users), ("context", contexts)] {
                    let entry = |it: &Value| Entry {
                        noun,
                        name: as_typed(&it["name"]),
                        content: it[noun].clone(),
                        file: path.clone(),
                    };
                    list.iter().map(entry).for_each(|entry| merged.add(entry));
                }
            }
        }
        Ok(merged)
    }

    fn find(&self, noun: &str, name: &str) -> Option<&Entry> {
        self.entries.iter().find(|it| it.noun == noun && it.name == name)
    }

    fn add(&mut self, entry: Entry) {
        let Entry { noun, name, .. } = &entry;
        match self.find(noun, name) {
            None => self.entries.push(entry),
            Some(first) if first.content != entry.content => {
                let (winner, loser) = (first.file.display(), entry.file.display());
                self.collisions
                    .push(format!("{noun} {name} is defined in both {winner} and {loser}; the first is used"));
            }
            Some(_) => {}
        }
    }

    /// The entry's content, and the folder that its paths start from.
    fn content<T: serde::de::DeserializeOwned + Default>(
        &self,
        noun: &str,
        name: &str,
    ) -> Result<Option<(T, PathBuf)>, String> {
        let Some(Entry { content, file, .. }) = self.find(noun, name) else { return Ok(None) };
        let folder = std::path::absolute(file).map_err(|error| error.to_string())?.with_file_name("");
        Ok(Some((decode(content).map_err(|cause| format!("{noun} {name}: {cause}"))?, folder)))
    }

    fn entries_of(&self, context: &str) -> Result<ContextEntries, String> {
        let (context, _) = self.content::<Context>("context", context)?.unwrap_or_default();
        let (mut cluster, folder) =
            match (self.content::<ClusterEntry>("cluster", &as_typed(&context.cluster))?, as_typed(&context.cluster)) {
                (Some(found), _) => found,
                (None, name) if name.is_empty() => return Err("it names no cluster".into()),
                (None, name) => return Err(format!("its cluster {name} is not defined")),
            };
        resolve(&folder, [&mut cluster.certificate_authority]);
        // Like kubectl, go on without credentials if the user is not defined.
        let (mut user, folder) = self.content::<UserEntry>("user", &as_typed(&context.user))?.unwrap_or_default();
        resolve(&folder, [&mut user.client_certificate, &mut user.client_key, &mut user.token_file]);
        // A bare command is looked up in PATH.
        resolve(&folder, user.exec.iter_mut().map(|it| &mut it.command).filter(|it| it.components().count() > 1));
        Ok(ContextEntries { cluster, user, namespace: as_typed(&context.namespace) })
    }
}

fn in_cluster() -> Option<ContextEntries> {
    let (host, port) = (std::env::var("KUBERNETES_SERVICE_HOST").ok()?, std::env::var("KUBERNETES_SERVICE_PORT").ok()?);
    let (host, folder) = (if host.contains(':') { format!("[{host}]") } else { host }, Path::new(SERVICE_ACCOUNT));
    let (server, certificate_authority) = (format!("https://{host}:{port}"), folder.join("ca.crt"));
    Some(ContextEntries {
        cluster: ClusterEntry { server, certificate_authority, ..ClusterEntry::default() },
        user: UserEntry { token_file: Some(folder.join("token")).filter(|it| it.exists())?, ..UserEntry::default() },
        namespace: read_typed(&folder.join("namespace")).unwrap_or_default().trim().into(),
    })
}

/// As with kubectl, `--as` and `--as-group` each replace only their own field of the kubeconfig.
fn impersonated(user: &UserEntry, asked: Option<&Identity>) -> Result<Option<Identity>, String> {
    let asked = asked.cloned().unwrap_or_default();
    let identity = Identity {
        username: if asked.username.is_empty() { user.r#as.clone() } else { asked.username },
        uid: user.as_uid.clone(),
        groups: if asked.groups.is_empty() { user.as_groups.clone() } else { asked.groups },
        extra: user.as_user_extra.clone(),
    };
    match () {
        () if identity == Identity::default() => Ok(None),
        () if identity.username.is_empty() => Err("as-uid, as-groups and as-user-extra need `as` too".into()),
        () => Ok(Some(identity)),
    }
}

fn cluster(
    name: &str,
    entries: ContextEntries,
    choice: &ContextSelection,
    runtime: &Handle,
) -> Result<Cluster, String> {
    let ContextEntries { cluster, user, namespace } = entries;
    // Impersonation is sent per request, so that break-glass can replace it.
    let impersonated = impersonated(&user, choice.impersonate.as_ref())?;
    let connection = Connection::new(cluster, user, choice.lend_terminal)?;
    let mut cluster = Cluster {
        impersonated,
        ..Cluster::of_login(name, &connection.server.clone(), Login::pending(connection), runtime)
    };
    if !["", "default"].contains(&&*namespace) {
        (cluster.namespaces, cluster.default_namespace) = (vec![Str::from(&namespace)], namespace.into());
    }
    Ok(cluster)
}
