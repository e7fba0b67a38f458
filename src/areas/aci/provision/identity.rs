//! The key and certificate with which a cluster logs in to the APIC. acc-provision reads the same two files.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use openssl::pkey::PKey;
use openssl::rsa::Rsa;
use serde::{Deserialize, Serialize};

use crate::areas::aci::ProvisionInput;
use crate::areas::aci::steps::PrivateFile;
use crate::engine::{Error, Result};
use crate::misuse;
use crate::sources::apic::rsa_key;
use crate::sources::http::self_signed;
use crate::sources::read_typed;

#[derive(Serialize, Deserialize)]
pub struct SyncUserFiles {
    key_file: PathBuf,
    certificate_file: PathBuf,
    /// For the files that do not exist yet. It is never journalled.
    #[serde(skip)]
    fresh: Option<(String, String)>,
}

impl SyncUserFiles {
    pub fn of(input: &ProvisionInput) -> Result<Self> {
        let place = |given: &Option<PathBuf>, extension: &str| {
            std::path::absolute(given.clone().unwrap_or_else(|| format!("user-{}.{extension}", input.id()).into()))
                .map_err(|error| Error::Usage(format!("aci_config.sync_login: {error}")))
        };
        let login = &input.aci_config.sync_login;
        let (key_file, certificate_file) = (place(&login.keyfile, "key")?, place(&login.certfile, "crt")?);
        let fresh = (!certificate_file.exists()).then(|| issue(input.user(), &key_file)).transpose()?;
        Ok(Self { key_file, certificate_file, fresh })
    }

    pub fn certificate(&self) -> Result<String> {
        let text = match &self.fresh {
            Some((_, certificate)) if !self.certificate_file.exists() => certificate.clone(),
            _ => read_typed(&self.certificate_file)?.replace('\r', ""),
        };
        if text.contains("PRIVATE KEY") {
            misuse!("{} holds a private key, which is never uploaded", self.certificate_file.display());
        }
        Ok(text)
    }

    pub fn missing(&self) -> impl Iterator<Item = PrivateFile> {
        let files = self
            .fresh
            .iter()
            .flat_map(|(key, certificate)| [(&self.key_file, key), (&self.certificate_file, certificate)]);
        files
            .filter(|(path, _)| !path.exists())
            .map(|(path, content)| PrivateFile { path: path.clone(), content: content.clone() })
    }
}

/// A self-signed certificate, for the key in the file or else a new one.
fn issue(user: &str, key_file: &Path) -> Result<(String, String)> {
    let failed = |cause: &dyn std::fmt::Display| {
        Error::Usage(format!("{}: no certificate can be made: {cause}", key_file.display()))
    };
    let key = match key_file.exists() {
        true => rsa_key(&read_typed(key_file)?).ok_or_else(|| failed(&"it is not an RSA key in PEM"))?,
        false => Rsa::generate(2048).and_then(PKey::from_rsa).map_err(|error| failed(&error))?,
    };
    let in_pem = || Ok([key.private_key_to_pem_pkcs8()?, self_signed(&key, &format!("User {user}"), None)?.to_pem()?]);
    let files = in_pem().map_err(|error: openssl::error::ErrorStack| failed(&error))?;
    Ok(files.map(|pem| String::from_utf8_lossy(&pem).into_owned()).into())
}

/// The APIC wants a password for every user. The cluster logs in by signature, so nobody is told it.
pub fn unused_password() -> String {
    // The APIC's strength check refuses the same character three times in a row.
    format!("Aa1-{}", uuid::Uuid::new_v4().simple()).chars().dedup().collect()
}
