//! Which APIC a command speaks to, and serving the simulator.

use std::net::SocketAddr;
use std::path::PathBuf;

use tokio::runtime::Runtime;

use super::ExitStatus;
use super::flags::Global;
use super::output::say;
use crate::areas::aci::ApicAccess;
use crate::engine::{Error, Result, Tone};
use crate::misuse;
use crate::sandbox::apic::Simulator;
use crate::sources::BadInput;
use crate::sources::apic::{Apic, Credentials, Endpoint, controller_trust};

/// Flags win over the input file, if the command has one.
pub fn connect(global: &Global, input_file: Option<&PathBuf>, runtime: &Runtime) -> Result<Option<Apic>> {
    let input = input_file.map(|path| ApicAccess::read(path)).transpose()?.unwrap_or_default();
    let hosts = if global.apic.is_empty() { input.apic_hosts } else { global.apic.clone() };
    if hosts.is_empty() {
        return Ok(None);
    }
    let (ca_file, login) = (global.apic_ca.as_deref().or(input.apic_tls_cert.as_deref()), input.apic_login);
    let credentials = Credentials::from_environment(login.username.as_deref(), login.password().as_deref())?;
    let trust = controller_trust(ca_file, &global.apic_fingerprint)?;
    Ok(Some(Apic::new(Endpoint { hosts, trust, credentials }, runtime.handle())?))
}

/// Serve the APIC simulator over HTTPS, for user admin with the password in ACI_PASSWORD
#[derive(clap::Args)]
pub struct Serve {
    /// Port 0 picks a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8443")]
    listen: SocketAddr,
    /// Write its certificate here, for --apic-ca
    #[arg(long, value_name = "FILE")]
    cert: PathBuf,
}

impl Serve {
    pub fn run(self, runtime: &Runtime) -> Result<ExitStatus> {
        let Some(password) = std::env::var("ACI_PASSWORD").ok().filter(|it| !it.is_empty()) else {
            misuse!("set ACI_PASSWORD to the password that admin is to have")
        };
        let simulator = Simulator::start(self.listen, &password, runtime.handle());
        let simulator = simulator.map_err(|error| BadInput::new(self.listen, error))?;
        std::fs::write(&self.cert, &simulator.certificate)
            .map_err(|error| BadInput::new(self.cert.display(), error))?;
        say(Tone::Good, &format!("Serving https://{} until interrupted", simulator.address));
        runtime.block_on(tokio::signal::ctrl_c()).map_err(|error| Error::Incomplete(error.to_string()))?;
        Ok(ExitStatus::Fine)
    }
}
