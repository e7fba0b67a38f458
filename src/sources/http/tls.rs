//! TLS as Go's standard library does it, so that what works with kubectl works here.

use std::net::IpAddr;
use std::pin::Pin;
use std::sync::LazyLock;

use itertools::Itertools;
use openssl::error::ErrorStack;
use openssl::pkey::{PKey, Private};
use openssl::ssl::{Ssl, SslContext, SslMethod, SslMode, SslOptions, SslVerifyMode, SslVersion};
use openssl::x509::store::X509StoreBuilder;
use openssl::x509::verify::{X509CheckFlags, X509VerifyFlags};
use openssl::x509::{X509, X509Ref, X509VerifyResult};
use sha2::{Digest, Sha256};
use tokio_openssl::SslStream;

use super::Stream;
use crate::sources::error_cause;

/// `SSL_OP_IGNORE_UNEXPECTED_EOF`. Many servers just close the socket, and HTTP notices a reply that is cut short.
const CLOSING_IS_ENOUGH: SslOptions = SslOptions::from_bits_retain(1 << 7);
/// Takes RSA keys from 1024 bits, and no certificate that is signed with SHA-1.
const SECURITY_LEVEL: u32 = 1;

static SYSTEM_AUTHORITIES: LazyLock<Vec<X509>> = LazyLock::new(|| {
    rustls_native_certs::load_native_certs().certs.iter().filter_map(|der| X509::from_der(der).ok()).collect()
});

#[derive(Clone, Default)]
pub enum Trust {
    #[default]
    System,
    /// Authorities, or the server's own certificate. Its name and dates are checked either way.
    Issuers(Vec<X509>),
    /// As `Issuers`, and also any certificate with one of these fingerprints, whatever it says.
    Pins { issuers: Vec<X509>, fingerprints: Vec<String> },
    /// Only where the user's own settings say so.
    Anything,
}

#[derive(Clone, Default)]
pub struct TlsSettings {
    pub trust: Trust,
    pub client: Option<ClientCertificate>,
    /// The name to ask for and to check, if it is not the URL's.
    pub server_name: Option<String>,
}

#[derive(Clone)]
pub struct ClientCertificate {
    chain: Vec<X509>,
    key: PKey<Private>,
}

pub fn certificates(pem: &[u8]) -> Result<Vec<X509>, &'static str> {
    X509::stack_from_pem(pem).ok().filter(|all| !all.is_empty()).ok_or("holds no PEM certificate")
}

pub fn private_key(pem: &[u8]) -> Result<PKey<Private>, &'static str> {
    // Without a passphrase to try, OpenSSL would ask for one on the terminal.
    PKey::private_key_from_pem_passphrase(pem, b"").map_err(|_| "holds no unencrypted PEM key")
}

/// The SHA-256 of a certificate, as OpenSSL and browsers print it.
pub fn fingerprint(certificate: &X509Ref) -> String {
    spell_fingerprint(&Sha256::digest(certificate.to_der().unwrap_or_default()))
}

pub fn spell_fingerprint(digest: &[u8]) -> String {
    digest.iter().map(|byte| format!("{byte:02X}")).join(":")
}

pub fn system_authorities() -> Vec<X509> {
    SYSTEM_AUTHORITIES.clone()
}

impl ClientCertificate {
    pub fn new(certificate: &[u8], key: &[u8]) -> Result<Self, String> {
        let chain = certificates(certificate).map_err(|cause| format!("the client certificate {cause}"))?;
        let key = private_key(key).map_err(|cause| format!("the client key {cause}"))?;
        match chain[0].public_key().is_ok_and(|public| public.public_eq(&key)) {
            true => Ok(Self { chain, key }),
            false => Err("the client key does not belong to the client certificate".into()),
        }
    }
}

pub(super) struct Tls {
    context: SslContext,
    settings: TlsSettings,
}

impl Tls {
    pub fn new(settings: TlsSettings) -> Result<Self, ErrorStack> {
        let mut context = SslContext::builder(SslMethod::tls_client())?;
        context.set_min_proto_version(Some(SslVersion::TLS1_2))?;
        context.set_security_level(SECURITY_LEVEL);
        context.set_options(CLOSING_IS_ENOUGH);
        context.set_mode(SslMode::ACCEPT_MOVING_WRITE_BUFFER | SslMode::ENABLE_PARTIAL_WRITE);
        context.set_read_ahead(true);
        context.set_alpn_protos(b"\x08http/1.1")?;
        let (issuers, mode) = match &settings.trust {
            Trust::System => (&*SYSTEM_AUTHORITIES, SslVerifyMode::PEER),
            Trust::Issuers(issuers) => (issuers, SslVerifyMode::PEER),
            // OpenSSL still checks the chain, and `connect` reads its verdict.
            Trust::Pins { issuers, .. } => (issuers, SslVerifyMode::NONE),
            Trust::Anything => (&Vec::new(), SslVerifyMode::NONE),
        };
        let mut store = X509StoreBuilder::new()?;
        issuers.iter().try_for_each(|issuer| store.add_cert(issuer.clone()))?;
        // Whatever is given is trusted, though it may not be self-signed.
        store.set_flags(X509VerifyFlags::PARTIAL_CHAIN)?;
        context.set_cert_store(store.build());
        context.set_verify(mode);
        if let Some(ClientCertificate { chain, key }) = &settings.client {
            context.set_certificate(&chain[0])?;
            chain[1..].iter().try_for_each(|issuer| context.add_extra_chain_cert(issuer.clone()))?;
            context.set_private_key(key)?;
        }
        Ok(Self { context: context.build(), settings })
    }

    fn session_for(&self, name: &str) -> Result<Ssl, ErrorStack> {
        let mut session = Ssl::new(&self.context)?;
        session.param_mut().set_hostflags(X509CheckFlags::NO_PARTIAL_WILDCARDS | X509CheckFlags::NEVER_CHECK_SUBJECT);
        match name.parse::<IpAddr>() {
            Ok(address) => session.param_mut().set_ip(address)?,
            Err(_) => {
                session.set_hostname(name)?;
                session.param_mut().set_host(name)?;
            }
        }
        Ok(session)
    }

    pub async fn connect(&self, host: &str, stream: Box<dyn Stream>) -> Result<Box<dyn Stream>, String> {
        let name = self.settings.server_name.as_deref().unwrap_or(host).trim_end_matches('.');
        // OpenSSL takes an empty name for none to check, and a leading dot for any subdomain.
        if name.is_empty() || name.starts_with('.') || name.contains('\0') {
            return Err(format!("{name:?} is not a server's name"));
        }
        let stream = self.session_for(name).and_then(|session| SslStream::new(session, stream));
        let mut stream = stream.map_err(|error| error_cause(&error))?;
        let handshake = Pin::new(&mut stream).connect().await;
        let (verdict, seen) =
            (stream.ssl().verify_result(), stream.ssl().peer_certificate().map(|it| fingerprint(&it)));
        match (&self.settings.trust, handshake, seen) {
            (Trust::Anything, Ok(()), _) => Ok(Box::new(stream)),
            (_, Ok(()), Some(_)) if verdict == X509VerifyResult::OK => Ok(Box::new(stream)),
            (Trust::Pins { fingerprints, .. }, Ok(()), Some(seen)) if fingerprints.contains(&seen) => {
                Ok(Box::new(stream))
            }
            (Trust::Pins { .. }, Ok(()), Some(seen)) => Err(format!(
                "its certificate is not trusted ({verdict}). Its SHA-256 fingerprint is {seen}; if that is your \
                 controller's, give it as --apic-fingerprint, or give its authority as --apic-ca"
            )),
            (Trust::System | Trust::Issuers(_), ..) if verdict != X509VerifyResult::OK => {
                Err(format!("the server's certificate is not trusted for {name}: {verdict}"))
            }
            (_, Err(error), _) => Err(format!("the TLS handshake failed: {}", error_cause(&error))),
            (_, Ok(()), _) => Err("the server showed no certificate".into()),
        }
    }
}
