//! Who the APIC is asked as. Secrets come from the environment or an input file, never from flags.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use openssl::hash::MessageDigest;
use openssl::pkey::{Id, PKey, Private};
use openssl::sign::Signer;

use crate::sources::http::private_key;
use crate::sources::{BadInput, read_typed};

pub struct Credentials {
    pub user: String,
    pub domain: Option<String>,
    pub proof: AuthMethod,
}

pub enum AuthMethod {
    Password(String),
    /// Every request is signed, and there is no session.
    Signature {
        key: PKey<Private>,
        certificate: String,
    },
}

/// The only kind that an APIC takes.
pub fn rsa_key(pem: &str) -> Option<PKey<Private>> {
    private_key(pem.trim().as_bytes()).ok().filter(|key| key.id() == Id::RSA)
}

impl Credentials {
    /// The environment wins over what an input file gives.
    pub fn from_environment(user: Option<&str>, password: Option<&str>) -> Result<Self, BadInput> {
        let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        let user = variable("ACI_USERNAME").or(user.map(Into::into));
        let user =
            user.ok_or_else(|| BadInput::new("ACI_USERNAME", "not set, so there is no APIC user to log in as"))?;
        let proof = match (variable("ACI_PRIVATE_KEY"), variable("ACI_PASSWORD").or(password.map(Into::into))) {
            (Some(key), _) => {
                let pem = if key.contains("-----BEGIN") { key } else { read_typed(Path::new(&key))? };
                let key = rsa_key(&pem).ok_or_else(|| BadInput::new("ACI_PRIVATE_KEY", "not an RSA key in PEM"))?;
                let certificate = variable("ACI_CERTIFICATE_NAME").unwrap_or_else(|| format!("{user}.crt"));
                AuthMethod::Signature { key, certificate }
            }
            (None, Some(password)) => AuthMethod::Password(password),
            (None, None) => return Err(BadInput::new("ACI_PASSWORD", "not set, and neither is ACI_PRIVATE_KEY")),
        };
        Ok(Self { user, domain: variable("ACI_LOGIN_DOMAIN"), proof })
    }

    pub(super) fn login_name(&self) -> String {
        self.domain.as_ref().map_or(self.user.clone(), |domain| format!("apic#{domain}\\{}", self.user))
    }

    /// The cookies that prove a request, whose method, decoded path with query, and body are given joined.
    pub(super) fn signature_cookies(&self, request: &str) -> Option<String> {
        let AuthMethod::Signature { key, certificate } = &self.proof else { return None };
        let signature = Signer::new(MessageDigest::sha256(), key).ok()?.sign_oneshot_to_vec(request.as_bytes()).ok()?;
        Some(format!(
            "APIC-Request-Signature={}; APIC-Certificate-Algorithm=v1.0; APIC-Certificate-Fingerprint=fingerprint; \
             APIC-Certificate-DN=uni/userext/user-{}/usercert-{certificate}",
            BASE64_STANDARD.encode(signature),
            self.user
        ))
    }
}
