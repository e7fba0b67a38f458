//! Credential plugins: the programs that a kubeconfig's `exec` names.

use std::io::IsTerminal;
use std::process::Stdio;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::credential::{Credential, bearer};
use crate::sources::cluster::kubeconfig::file::{ClusterEntry, Exec};
use crate::sources::http::ClientCertificate;

/// For a plugin that cannot ask anybody. It is long enough for a browser round trip.
const DEADLINE: Duration = Duration::from_secs(90);

/// Held by the plugin that has the terminal.
static TERMINAL: Mutex<()> = Mutex::const_new(());

/// Told `true` before a plugin gets the terminal and `false` after, so that nothing is drawn over its prompt.
pub type LendTerminal = fn(bool);

pub struct Plugin {
    exec: Exec,
    cluster_info: Option<Value>,
    lend_terminal: Option<LendTerminal>,
}

#[derive(Deserialize)]
struct ExecCredential {
    status: ExecStatus,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ExecStatus {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
    expiration_timestamp: Option<Timestamp>,
}

impl Plugin {
    pub fn new(
        exec: Exec,
        cluster: &ClusterEntry,
        authority: Option<&[u8]>,
        lend_terminal: Option<LendTerminal>,
    ) -> Self {
        let config = cluster.extensions.iter().find(|it| it["name"] == "client.authentication.k8s.io/exec");
        let cluster_info = exec.provide_cluster_info.then(|| {
            json!({
                "server": cluster.server,
                "tls-server-name": cluster.tls_server_name,
                "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
                "certificate-authority-data": authority.map(|pem| BASE64_STANDARD.encode(pem)),
                "proxy-url": cluster.proxy_url,
                "config": config.map(|it| &it["extension"]),
            })
        });
        Self { exec, cluster_info, lend_terminal }
    }

    /// With `has_terminal`, the user has handed it over for this.
    pub async fn credential(&self, has_terminal: bool) -> Result<Credential, String> {
        let printed = match self.lend_terminal.or(has_terminal.then_some(drop)) {
            Some(lend) => {
                let _turn = TERMINAL.lock().await;
                lend(true);
                let printed = self.run(true).await;
                lend(false);
                printed
            }
            None => self.run(false).await,
        };
        let credential = printed.and_then(|printed| credential_in(&printed));
        credential.map_err(|cause| format!("credential plugin {}: {cause}", self.exec.command.display()))
    }

    async fn run(&self, has_terminal: bool) -> Result<Vec<u8>, String> {
        let exec = &self.exec;
        let is_interactive = has_terminal && exec.interactive_mode != "Never" && std::io::stdin().is_terminal();
        if exec.interactive_mode == "Always" && !is_interactive {
            return Err("it needs a terminal, as its interactiveMode is Always".into());
        }
        let mut spec = json!({"interactive": is_interactive});
        if let Some(cluster) = &self.cluster_info {
            spec["cluster"] = cluster.clone();
        }
        let info = json!({"apiVersion": exec.api_version, "kind": "ExecCredential", "spec": spec});
        let mut command = tokio::process::Command::new(&exec.command);
        command.args(&exec.args).envs(exec.env.iter().map(|it| (&it.name, &it.value)));
        command.env("KUBERNETES_EXEC_INFO", info.to_string()).stdout(Stdio::piped()).kill_on_drop(true);
        if !is_interactive {
            command.stdin(Stdio::null());
        }
        if !has_terminal {
            // Outside the foreground process group it cannot take the user's keys, even through /dev/tty.
            command.stderr(Stdio::null()).process_group(0);
        }
        let child = command.spawn().map_err(|error| format!("{error} {}", exec.install_hint).trim_end().to_owned())?;
        let is_watched = has_terminal && std::io::stderr().is_terminal();
        let deadline = if is_interactive || is_watched { Duration::MAX } else { DEADLINE };
        let output =
            tokio::time::timeout(deadline, child.wait_with_output()).await.map_err(|_| "gave no answer in time")?;
        let output = output.map_err(|error| error.to_string())?;
        if output.status.success() { Ok(output.stdout) } else { Err(format!("failed ({})", output.status)) }
    }
}

/// Errors never quote what the plugin printed, which may hold a credential.
fn credential_in(printed: &[u8]) -> Result<Credential, String> {
    let ExecCredential { status } = serde_saphyr::from_slice(printed).map_err(|_| "did not print an ExecCredential")?;
    let (certificate, key) =
        (status.client_certificate_data.unwrap_or_default(), status.client_key_data.unwrap_or_default());
    let certificate = (!certificate.is_empty()).then(|| ClientCertificate::new(certificate.as_bytes(), key.as_bytes()));
    match (status.token.as_deref().and_then(bearer), certificate.transpose()?) {
        (None, None) => Err("gave neither a token nor a certificate".into()),
        (authorization, certificate) => {
            Ok(Credential { authorization, certificate, expires_at: status.expiration_timestamp })
        }
    }
}
